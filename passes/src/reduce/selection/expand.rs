//! Restates a selection as passes that find the winner, and a *replay* of the source's body for it.
//!
//! The last pass is a maximum of words that hold a 32-bit rank above the iteration's number. Each earlier key, and a key
//! of 64 bits, costs a pass before it. A loop of more than 2^32 iterations loses the number's low bits, so the replay
//! covers a *window* around the winner. Any window will do that holds it.

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::offers::{self, Offer};
use super::{Selection, rehearsal};
use crate::analysis::effects::holds;
use crate::analysis::facts::Facts;
use crate::reduce::rank::least;
use crate::reduce::rewrite::{Workshop, effects, is_likely_to_fail, is_on_host, keep_in_order};
use crate::{marks, outline};

/// Inside a parallel loop, one with no more iterations than this is only replayed.
const SHORT: i64 = 48;
/// A block has at least so many light iterations, and a loop has about two to this power of them at most.
const LIGHT_BLOCK: i64 = 4096;
const LOG_MAX_BLOCKS: i64 = 16;

/// Restates one of the loop's selections, and returns what holds the result.
pub fn expand(op: Op) -> Option<Op> {
    let nest = Loop::of(op).filter(|_| op.has(marks::INDEPENDENT))?;
    let selection = Selection::all(nest).pop()?;
    let (plan, is_on_host) = (Plan::of(&selection), is_on_host(op));
    let is_short = nest.trips()[0].as_int().is_some_and(|trips| trips <= SHORT);
    let repeats_loops = plan.passes() > 1 && selection.contest.site.iter().any(has_loop);
    if is_likely_to_fail(op) || outline::is_tiny(nest) || !is_on_host && (is_short || repeats_loops) {
        op.remove_attr(marks::INDEPENDENT);
        return None;
    }
    let Selection { slots, contest, order } = &selection;
    let is_alone = effects(op).is_empty() && slots.len() == op.result_count();
    let is_flat = contest.site == nest.body();
    let mut shop = Workshop::around(op);
    let (b, source) = (Builder::before(op), rehearsal::build(nest, slots));
    let (total, doubt) = (b.max(nest.trips()[0], b.i64(0)), shop.total(b, Reduction::Or, Type::bool()));
    offers::restate(&mut shop, &selection, &doubt);
    let is_short = b.and(b.bool(!is_on_host && is_alone), b.less(total, b.i64(SHORT + 1)));
    op.set_operand(1, b.select(is_short, b.i64(0), op.operand(1)));
    let early = (is_on_host && is_alone).then(|| offers::align(nest)).flatten();

    let (passes, own) = (rehearsal::build(nest, &[]), Offer::take(nest));
    // The state's first change follows other rules than the rest.
    let is_first_apart = order.start.is_some() && !order.keys.is_empty() || order.takes_nan;
    let earliest = (is_first_apart && (order.is_gated || !is_flat)).then(|| shop.total(b, Reduction::Min, Type::i64()));
    earliest
        .iter()
        .for_each(|it| it.add(own.b, own.b.select(own.is_eligible, nest.counters()[0], own.b.i64(i64::MAX))));
    let in_blocks = is_on_host && plan.widths == [64] && (plan.has_spare_rank || !order.is_gated && is_flat);
    let [mut start, mut window] =
        if in_blocks { plan.by_blocks(&mut shop, passes) } else { plan.by_passes(&mut shop, nest, own, passes) };
    passes.op().erase();

    let b = shop.end();
    let (is_doubtful, inits) = (doubt.get(b), nest.inits());
    let mut first = is_first_apart.then(|| match earliest {
        Some(earliest) => {
            let number = b.minus(earliest.get(b), early.unwrap_or_else(|| b.i64(0)));
            b.binary(Kind::MinUI, number, b.minus(total, b.i64(1)))
        }
        None => b.i64(0),
    });
    if let Some(early) = early {
        (start, window) = (b.max(b.minus(start, early), b.i64(0)), b.min(window, total));
    }
    if !is_on_host {
        let is_whole = b.or(is_short, is_doubtful);
        (start, window) = (b.select(is_whole, b.i64(0), start), b.select(is_whole, total, window));
        first = first.map(|first| b.select(is_whole, b.i64(0), first));
    }
    let replay = |b: Builder| replay(b, source, slots, first, [start, window]);
    let results = match is_on_host {
        false => replay(b),
        true => b.branch(is_doubtful, |b, is_doubtful| match is_doubtful {
            true => {
                let in_order = b.clone_op(source.op(), &mut Mapping::default());
                keep_in_order(in_order);
                slots.iter().map(|slot| in_order.result(*slot)).collect()
            }
            // An inner loop that selects wants the whole device.
            false if !is_flat => replay(b),
            false => as_task(b, &slots.iter().map(|slot| inits[*slot].ty()).collect::<Vec<_>>(), replay),
        }),
    };
    source.op().erase();
    slots.iter().zip(results).for_each(|(slot, result)| shop.set_result(*slot, result));
    Some(shop.finish())
}

struct Plan {
    /// The bits in each rank that matters.
    widths: Vec<u32>,
    prefers_last: bool,
    /// Whether no value of the last key has the least rank.
    has_spare_rank: bool,
}

impl Plan {
    fn of(Selection { contest, order, .. }: &Selection) -> Self {
        let (mut keys, mut prefers_last, nest) = (&order.keys[..], order.takes_ties, contest.nest);
        // Breaking ties by the loop's own variable only says which end to prefer.
        if let [earlier @ .., (last, is_minimum)] = keys
            && let key = &contest.keys[*last]
            && !earlier.is_empty()
            && key.is_unsigned == Some(false)
            && key.offered.ty().is_integer()
            && contest.site == nest.body()
        {
            let mut form = Facts::at(nest.op()).ranges.exact(key.offered);
            form.terms.retain(|term| term.0.is_defined_inside(nest.op()));
            if let [(atom, step)] = form.terms[..]
                && atom == nest.counters()[0]
            {
                (keys, prefers_last) = (earlier, (step > 0) != *is_minimum);
            }
        }
        let types: Vec<_> = keys.iter().map(|(key, _)| contest.keys[*key].offered.ty()).collect();
        let mut widths: Vec<_> = types.iter().map(|ty| ty.bits().max(32)).collect();
        widths.extend(types.is_empty().then_some(32));
        Self { widths, prefers_last, has_spare_rank: types.last().is_none_or(|ty| ty.is_float()) }
    }

    fn passes(&self) -> usize {
        self.widths.len() + usize::from(self.widths.last() == Some(&64))
    }

    /// The first pass is the loop itself. Returns the window's start and length.
    fn by_passes(&self, shop: &mut Workshop, nest: Loop, own: Offer, copy: Loop) -> [Value; 2] {
        let (mut pass, mut offer, mut floors) = (nest, own, Vec::new());
        for key in 0..self.passes() - 1 {
            floors.push(greatest(shop, pass, &offer, key));
            pass = run(shop.end(), copy, shop.end().i64(0), nest.trips()[0]);
            offer = Offer::take(pass);
            for (rank, floor) in offer.ranks.iter().zip(&floors).take(self.widths.len() - 1) {
                offer.competes = offer.b.and(offer.competes, offer.b.compare(Predicate::Sge, *rank, *floor));
            }
        }
        self.locate(shop, pass, &offer, floors.get(self.widths.len() - 1).copied())
    }

    /// For one key of 64 bits: notes each block's best rank, so that the last pass covers only one block.
    fn by_blocks(&self, shop: &mut Workshop, copy: Loop) -> [Value; 2] {
        let b = shop.end();
        let total = b.max(copy.trips()[0], b.i64(0));
        let shortest = if copy.body().iter().any(has_loop) { 1 } else { LIGHT_BLOCK };
        let length = b.max(b.shift_right(total, b.i64(LOG_MAX_BLOCKS)), b.i64(shortest));
        let (blocks, count) = (b.divide_up(total, length), b.min(length, total));
        let start_of = |b: Builder, block| b.min(b.times(block, length), b.minus(total, count));
        let tops = b.alloc("best of each block", &[blocks], 8);
        let independent = |each: Loop| each.op().with_flag(marks::INDEPENDENT, true).result(0);
        let mut passes = Vec::new();
        let best = independent(b.for_(blocks, &[least(b, Type::i64())], |b, block, best| {
            passes.push(run(b, copy, start_of(b, block), count));
            vec![best[0]]
        }));
        let (pass, each) = (passes[0], passes[0].op().parent().and_then(Loop::of).expect("the blocks' loop"));
        let (top, end) = (greatest(shop, pass, &Offer::take(pass), 0), each.body().terminator());
        Builder::before(end).store(top, &Address::new(tops, &each.counters(), &[blocks]));
        end.set_operand(0, Builder::before(end).max(each.carried()[0], top));

        let (choice, none) = if self.prefers_last { (Kind::MaxSI, b.i64(0)) } else { (Kind::MinSI, blocks) };
        let block = independent(b.for_(blocks, &[none], |b, block, chosen| {
            let is_best = b.equal(b.load(&Address::new(tops, &[block], &[blocks]), Type::i64()), best);
            vec![b.binary(choice, chosen[0], b.select(is_best, block, none))]
        }));
        let first = start_of(b, block);
        let pass = run(b, copy, first, count);
        let [start, window] = self.locate(shop, pass, &Offer::take(pass), Some(best));
        [b.plus(first, start), window]
    }

    /// The last pass. A rank of 64 bits counts by how far it falls short of the `best`.
    fn locate(&self, shop: &mut Workshop, pass: Loop, offer: &Offer, best: Option<Value>) -> [Value; 2] {
        let (b, word) = (Builder::before(pass.op()), Type::int(32));
        let count = b.max(pass.trips()[0], b.i64(0));
        let lost = b.max(b.minus(b.i64(32), b.unary(Kind::Ctlz, count)), b.i64(0));
        let favoured = |b: Builder, number| {
            b.and(if self.prefers_last { number } else { b.invert(number) }, b.i64(u32::MAX.into()))
        };
        let (winner, b, mut rank) =
            (shop.total(b, Reduction::Max, Type::i64()), offer.b, offer.ranks[self.widths.len() - 1]);
        if let Some(best) = best {
            let gap = b.binary(Kind::MinUI, b.minus(best, b.min(rank, best)), b.i64(i32::MAX.into()));
            rank = b.minus(b.zero(word), b.convert(Kind::TruncI, gap, word));
        }
        let pack = |rank| {
            let high = b.shift_left(b.convert(Kind::ExtUI, rank, Type::i64()), b.i64(32));
            b.or(high, favoured(b, b.shift_right(pass.counters()[0], lost)))
        };
        let term = match self.has_spare_rank || best.is_some() {
            true => pack(b.select(offer.competes, rank, least(b, word))),
            false => b.select(offer.competes, pack(rank), least(b, Type::i64())),
        };
        winner.add(b, term);
        let b = shop.end();
        let window = b.min(b.shift_left(b.i64(1), lost), count);
        [b.min(b.shift_left(favoured(b, winner.get(b)), lost), b.minus(count, window)), window]
    }
}

fn has_loop(op: Op) -> bool {
    holds(op, &[Kind::For, Kind::ParFor, Kind::While])
}

/// Makes a pass find the greatest of one rank.
fn greatest(shop: &mut Workshop, pass: Loop, offer: &Offer, key: usize) -> Value {
    let (b, rank) = (offer.b, offer.ranks[key]);
    let total = shop.total(Builder::before(pass.op()), Reduction::Max, rank.ty());
    total.add(b, b.select(offer.competes, rank, least(b, rank.ty())));
    total.get(Builder::after(pass.op()))
}

/// A pass over some iterations of a rehearsal that has no state.
fn run(b: Builder, copy: Loop, start: Value, count: Value) -> Loop {
    let pass = b.repeat(count, |b, step| {
        b.clone_block(copy.body(), &[vec![b.plus(start, step)], copy.inits()].concat(), &mut Mapping::default());
    });
    pass.op().with_flag(marks::INDEPENDENT, true);
    pass
}

/// Runs the iteration `first`, if there is one, and those of the window that come after it.
fn replay(b: Builder, source: Loop, slots: &[usize], first: Option<Value>, [start, window]: [Value; 2]) -> Vec<Value> {
    let pick = |values: Vec<Value>| slots.iter().map(|slot| values[*slot]).collect::<Vec<_>>();
    let iteration = |b: Builder, number, state: &[Value]| {
        let mut carried = source.inits();
        slots.iter().zip(state).for_each(|(slot, value)| carried[*slot] = *value);
        pick(b.clone_block(source.body(), &[vec![number], carried].concat(), &mut Mapping::default()))
    };
    let Some(first) = first else {
        return b.fold(window, &pick(source.inits()), |b, step, state| iteration(b, b.plus(start, step), state));
    };
    b.fold(b.plus(window, b.min(window, b.i64(1))), &pick(source.inits()), |b, step, state| {
        let is_first = b.equal(step, b.i64(0));
        let number = b.select(is_first, first, b.plus(start, b.minus(step, b.i64(1))));
        b.branch(
            b.or(is_first, b.less(first, number)),
            |b, runs| {
                if runs { iteration(b, number, state) } else { state.to_vec() }
            },
        )
    })
}

/// Computes values where the arrays are, so that the host need not wait to learn which elements to fetch.
fn as_task(b: Builder, types: &[Type], compute: impl FnOnce(Builder) -> Vec<Value>) -> Vec<Value> {
    let cells = outline::allocate_cells(b, "selected", types);
    b.par_for(&[b.i64(1)], &[], &[], |b, _, _| {
        compute(b).into_iter().zip(&cells).for_each(|(value, cell)| _ = b.store(value, cell));
        Vec::new()
    });
    cells.iter().zip(types).map(|(cell, ty)| b.load(cell, *ty)).collect()
}
