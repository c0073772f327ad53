//! Makes a histogram's updates atomic. Each target later gives them private copies of the bins, where that pays.
//!
//! Where devices have no such atomic, the terms are *staged*: gathered in an array of wider bins, which is then merged.
//! A float's minimum or maximum by comparison is staged as a rank. The order of its terms shows only with -0, and with
//! NaN in some spellings; meeting those leaves the bins untouched, and the loop runs again in order.

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::bins::{Bins, update_atomically};
use super::rank::{farthest, float_of, is_nan, is_negative_zero, least, rank, wide_float, widen, word};
use super::rewrite::{Total, Workshop, effects, is_likely_to_fail, keep_in_order, work};
use crate::analysis::accumulator::Update;
use crate::analysis::effects::{between, holds, is_on_host, slice};
use crate::analysis::stride::Variation;
use crate::parallelize::verdict::{Scatter, discard, take_histograms};
use crate::{marks, nest, outline};

/// On an `scf.for` whose iterations may run at once, given that its updates of elements become atomic.
pub const MARK: &str = "histogram";

/// Staging pays if the bins are this few, or are at most so many for each update.
const FEW_BINS: i64 = 1 << 16;
const BINS_FOR_EACH_UPDATE: i64 = 16;

/// Why a loop with these updates stays in order, if it does.
pub fn obstacle(nest: Loop, scatters: &[Scatter]) -> Option<&'static str> {
    let is_possible = |scatter: &Scatter| {
        let can_stage = scatter.plain.len() == scatter.accesses.iter().filter(|access| access.writes()).count()
            && Bins::of(&scatter.accesses, nest.op()).is_some();
        scatter.has_terms() && (scatter.native().is_some() || can_stage)
    };
    let is_staged = |op: &Op| {
        let staged = scatters.iter().filter(|scatter| scatter.native().is_none());
        staged.flat_map(|scatter| &scatter.accesses).any(|access| access.op == *op)
    };
    let may_rerun = scatters.iter().any(|scatter| matches!(scatter.update, Update::Compared(_)));
    if scatters.is_empty() {
        None
    } else if !scatters.iter().all(is_possible) || !scatters.iter().any(|scatter| is_keyed(scatter, nest)) {
        Some("it reduces into the elements of an array")
    } else if may_rerun && (holds(nest.op(), &[Kind::Swap, Kind::Move]) || !effects(nest.op()).iter().all(is_staged)) {
        Some("a -0 or a NaN would restart its minimum or maximum")
    } else {
        None
    }
}

/// Returns what holds the restated loop.
pub fn expand(op: Op, strict_float: bool) -> Option<Op> {
    let nest = Loop::of(op).filter(|_| op.has(MARK))?;
    op.remove_attr(MARK);
    let is_on_host = is_on_host(op);
    if is_likely_to_fail(op) || outline::is_tiny(nest) || outline::obstacle(op).is_some() {
        return None;
    }
    let suits = |scatters: &[Scatter]| is_on_host || scatters.iter().all(|scatter| is_row(scatter, nest));
    let scatters = take_histograms(nest, strict_float, suits)?;
    let (native, staged): (Vec<_>, Vec<_>) = scatters.into_iter().partition(|scatter| scatter.native().is_some());
    let mut shop = Workshop::around(op);
    let in_order = (!staged.is_empty()).then(|| Builder::before(op).clone_op(op, &mut Mapping::default()));
    native.into_iter().for_each(Scatter::make_atomic);
    op.with_flag(marks::INDEPENDENT, true);
    if let Some(in_order) = in_order {
        keep_in_order(in_order);
        let (is_done, results) = stage(&mut shop, nest, &staged);
        let results = shop.end().branch(is_done, |b, is_done| {
            if is_done {
                return results.clone();
            }
            b.insert(in_order);
            in_order.results()
        });
        results.into_iter().enumerate().for_each(|(slot, result)| shop.set_result(slot, result));
    }
    Some(shop.finish())
}

/// Whether more than sums and products of counters choose the bin. A dense update does better without atomics.
fn is_keyed(scatter: &Scatter, nest: Loop) -> bool {
    use Kind::*;
    let is_linear = |op: &Op| matches!(op.kind(), AddI | SubI | MulI | ShlI | ExtSI | ExtUI | TruncI | MinSI | MaxSI);
    scatter.accesses.iter().any(|access| {
        let loops = between(access.op, nest.op()).filter_map(Loop::of).chain([nest]);
        let walks: Vec<_> = loops.flat_map(Loop::counters).map(Variation::of).collect();
        let varies = |op: &Op| op.results().into_iter().any(|value| walks.iter().any(|walk| walk.contains(value)));
        let sources: Vec<_> = access.address.indices.iter().flat_map(|index| slice(*index, nest.op())).collect();
        let is_carried = |value: Value| {
            value.definition().is_none() && value.is_defined_inside(nest.op()) && Loop::counting(value).is_none()
        };
        sources.iter().any(|op| !is_linear(op) && varies(op))
            || sources.iter().flat_map(|op| op.operands()).chain(access.address.indices.clone()).any(is_carried)
    })
}

/// Inside a parallel loop, atomics only pay if they let neighbouring threads share one row of the input.
fn is_row(scatter: &Scatter, nest: Loop) -> bool {
    let mut around = nest.op().ancestors().filter(|outer| outer.kind() == Kind::ParFor);
    let (Some(outer), None) = (around.next(), around.next()) else { return false };
    let is_fixed = |value: Value| !value.is_defined_inside(outer);
    let is_direct = nest.op().parent() == Some(outer);
    scatter.native().is_some() && is_direct && is_fixed(scatter.accesses[0].buffer()) && is_fixed(nest.trips()[0])
}

/// Puts the loop between the making and the merging of its stages. Returns whether that has done the work, and the
/// loop's results if so.
fn stage(shop: &mut Workshop, nest: Loop, scatters: &[Scatter]) -> (Value, Vec<Value>) {
    let (op, b) = (nest.op(), Builder::before(nest.op()));
    let bins: Vec<_> = scatters.iter().map(|it| Bins::of(&it.accesses, op).expect("no obstacle")).collect();
    let most = nest::iterations(b, &[nest.trips()[0], work(b, op), b.i64(BINS_FOR_EACH_UPDATE)]);
    let pays = |bins: &Bins| {
        let count = bins.count(b);
        b.or(b.less(count, b.i64(FEW_BINS + 1)), b.less(count, most))
    };
    let mut results = shop.end().or_zeros(b.all(bins.iter().map(pays)), |b| {
        let doubt = shop.total(b, Reduction::Or, Type::bool());
        let stages: Vec<_> = scatters.iter().zip(bins).map(|(scatter, bins)| Stage::new(b, scatter, bins)).collect();
        b.insert(op);
        if scatters.iter().any(|scatter| matches!(scatter.update, Update::Compared(_))) {
            // The doubt must pass through them.
            for inner in op.descendants().into_iter().rev().filter_map(Loop::parallel) {
                nest::make_sequential(inner).into_iter().for_each(|it| _ = it.op().with_flag(marks::INDEPENDENT, true));
            }
        }
        stages.iter().for_each(|stage| stage.gather(&doubt));
        let is_sure = b.invert(doubt.get(b));
        b.when(is_sure, |b| stages.iter().for_each(|stage| stage.merge(b)));
        [op.results(), vec![is_sure]].concat()
    });
    (results.pop().expect("the flag"), results)
}

struct Stage<'a> {
    scatter: &'a Scatter,
    bins: Bins,
    buffer: Value,
    reduction: Reduction,
    /// What the terms become, and the integer that holds their bits.
    wide: Type,
    word: Type,
}

impl<'a> Stage<'a> {
    fn new(b: Builder, scatter: &'a Scatter, bins: Bins) -> Self {
        let (ty, word) = (scatter.ty(), word(scatter.ty()));
        let (reduction, wide) = match scatter.update {
            Update::Plain(reduction) => (reduction, if ty.is_float() { wide_float(ty) } else { word }),
            _ => (Reduction::Max, word),
        };
        let stage =
            Self { scatter, buffer: b.alloc("staged", &bins.shape(), word.bytes()), bins, reduction, wide, word };
        if reduction.neutral_bits(wide) != 0 {
            stage.each_bin(b, |b, indices| {
                b.store(b.constant(stage.stored(), reduction.neutral_bits(wide)), &stage.home(indices));
            });
        }
        stage
    }

    fn gather(&self, doubt: &Total) {
        for update in &self.scatter.plain {
            let store = update.isolate_term(|b, like| match self.scatter.update {
                Update::Compared(extreme) => farthest(b, extreme, like.ty()),
                _ => b.neutrals(&[self.reduction], &[like])[0],
            });
            let (b, term) = (Builder::before(store.op), store.op.operand(0));
            let term = match self.scatter.update {
                Update::Compared(extreme) => {
                    doubt.add(b, is_negative_zero(b, term));
                    if extreme.takes_nan {
                        doubt.add(b, is_nan(b, b.load(&store.address, store.ty)));
                        for (user, offer) in &update.offers {
                            let b = Builder::before(*user);
                            doubt.add(b, is_nan(b, *offer));
                        }
                    }
                    b.select(is_nan(b, term), least(b, self.word), rank(b, term, extreme.is_minimum, false))
                }
                _ if term.ty().is_float() => widen(b, term),
                _ if matches!(self.reduction, Reduction::Min | Reduction::Max) => {
                    b.convert(Kind::ExtSI, term, self.wide)
                }
                _ => b.convert(Kind::ExtUI, term, self.wide),
            };
            update_atomically(b, self.reduction, term, &self.home(&self.bins.indices(&store.address)));
            update.load.into_iter().chain([store.op]).for_each(discard);
        }
    }

    fn merge(&self, b: Builder) {
        self.each_bin(b, |b, indices| {
            let (total, ty) = (b.load(&self.home(indices), self.stored()), self.scatter.ty());
            let neutral = b.constant(self.word, self.reduction.neutral_bits(self.wide));
            b.when(b.compare(Predicate::Ne, b.convert(Kind::Bitcast, total, self.word), neutral), |b| {
                let (address, total) = (self.bins.address(indices), b.convert(Kind::Bitcast, total, self.wide));
                let (old, combine) = (b.load(&address, ty), |x, y| b.combine(&[self.reduction], &[x], &[y])[0]);
                let new = match self.scatter.update {
                    Update::Compared(extreme) => {
                        let best = float_of(b, total, extreme.is_minimum, ty);
                        b.select(b.compare_floats(extreme.predicate(), best, old), best, old)
                    }
                    _ if ty.is_float() => b.convert(Kind::TruncF, combine(widen(b, old), total), ty),
                    _ => combine(old, b.convert(Kind::TruncI, total, ty)),
                };
                b.store(new, &address);
            });
        });
    }

    fn stored(&self) -> Type {
        if self.reduction == Reduction::Mul { self.word } else { self.wide }
    }

    fn home(&self, indices: &[Value]) -> Address {
        Address::new(self.buffer, indices, &self.bins.shape())
    }

    fn each_bin(&self, b: Builder, body: impl FnOnce(Builder, &[Value])) {
        let shape = self.bins.shape();
        b.par_for(&if shape.is_empty() { vec![b.i64(1)] } else { shape.clone() }, &[], &[], |b, indices, _| {
            body(b, &indices[..shape.len()]);
            Vec::new()
        });
    }
}
