//! The stores of a filter, whose places follow from a counter.
//!
//! A *stream* has a *position*, a linear form of the counter and the loop's own. If the position never falls, and each
//! iteration stores only from its own up to the next iteration's, no two store to one place. A stream that runs
//! backwards has its indices negated.

use hetc_dialects::par::{Access, Address, Reduction};
use hetc_dialects::plan::UNCLEARED;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::accumulators::Scan;
use super::monoid::Accumulator;
use super::positions::{Counter, constant};
use crate::analysis::linear::Linear;

/// Bounds on a position's rise in one iteration, which are tried in turn.
const RISES: [i64; 3] = [1, 8, 1 << 12];

pub struct Stream {
    nest: Loop,
    counter: Counter,
    /// With any loads of the iteration's own places.
    stores: Vec<Access>,
    pub axis: usize,
    pub direction: i64,
    position: Linear,
    /// The most by which the position rises in an iteration, if it surely does not fall.
    pub most: Option<i64>,
    /// Whether every iteration stores at its position, so that the next overwrites that unless the position rises.
    is_eager: bool,
}

/// Sorts all of a buffer's stores into streams along one axis.
pub fn of(scan: &Scan, stores: &[Access]) -> Option<Vec<Stream>> {
    let counts = |it: &&Accumulator| {
        it.reduction() == Some(Reduction::Add) && it.types[0].is_integer() && it.types[0].bits() >= 32
    };
    let slots: Vec<_> = scan.accumulators().filter(counts).map(|accumulator| accumulator.slots[0]).collect();
    let counters: Vec<_> = slots.into_iter().map(|slot| Counter::new(scan.nest, slot)).collect();
    let is_counted = |index: &Value| counters.iter().any(|counter| counter.feeds(*index));
    let axis = stores[0].address.indices.iter().position(is_counted)?;
    let mut groups: Vec<(usize, Linear, Vec<Access>)> = Vec::new();
    for store in stores {
        let (shape, first) = (&store.address.shape, &stores[0].address.shape);
        // The fields of a struct differ only in the size of their last axis.
        let is_alike = shape == first
            || shape.len() == first.len()
                && axis + 1 < shape.len()
                && store.ty != stores[0].ty
                && shape[..shape.len() - 1] == first[..shape.len() - 1];
        let index = *store.address.indices.get(axis).filter(|_| is_alike)?;
        let counter = counters.iter().rfind(|counter| counter.feeds(index))?;
        let origin = origin(scan.nest, counter, index);
        let is_home = |(slot, known, _): &&mut (usize, Linear, _)| {
            *slot == counter.slot && known.clone().plus(&origin, -1).as_constant().is_some()
        };
        match groups.iter_mut().find(is_home) {
            Some(group) => group.2.push(store.clone()),
            None => groups.push((counter.slot, origin, vec![store.clone()])),
        }
    }
    let stream = |(slot, origin, stores): (usize, Linear, Vec<Access>)| {
        [1, -1].into_iter().find_map(|direction| Stream::of(scan.nest, slot, &origin, &stores, axis, direction))
    };
    let streams: Vec<_> = groups.into_iter().map(stream).collect::<Option<_>>()?;
    (streams.len() == 1 || streams.iter().all(|stream| !stream.is_eager)).then_some(streams)
}

/// An index without its constant and what comes from inside the iteration, as if the counter had not moved yet.
fn origin(nest: Loop, counter: &Counter, index: Value) -> Linear {
    counter.form(index).terms.into_iter().fold(constant(0), |sum, (atom, factor)| match atom {
        _ if counter.feeds(atom) => sum.plus(&Linear::atom(nest.carried()[counter.slot]), factor),
        _ if atom == nest.counters()[0] || !atom.is_defined_inside(nest.op()) => sum.plus(&Linear::atom(atom), factor),
        _ => sum,
    })
}

impl Stream {
    fn of(nest: Loop, slot: usize, origin: &Linear, stores: &[Access], axis: usize, direction: i64) -> Option<Self> {
        let (counter, directed) = (Counter::new(nest, slot), |form: &Linear| constant(0).plus(form, direction));
        let indices: Vec<_> = stores.iter().map(|store| directed(&counter.form(store.address.indices[axis]))).collect();
        let (origin, least) = (directed(origin), indices.iter().map(|index| index.constant).min()?);
        let factor = origin.coefficient(nest.carried()[slot]);
        let rise = constant(origin.coefficient(nest.counters()[0])).plus(&counter.step(), factor);
        let is_small = |it: i64| it.unsigned_abs() < 1 << 12;
        if !is_small(factor) || !is_small(origin.coefficient(nest.counters()[0])) {
            return None;
        }
        let is_within = |most: &i64| counter.is_never_negative(constant(*most).plus(&rise, -1), None);
        let never_falls = counter.is_never_negative(rise.clone(), None);
        let most = RISES.into_iter().filter(|_| never_falls).find(is_within);
        let offsets = |position: &Linear| indices.iter().map(|it| it.clone().plus(position, -1)).collect::<Vec<_>>();
        let is_enclosed = |position: &Linear| {
            stores.iter().zip(offsets(position)).all(|(store, offset)| {
                let room = rise.clone().plus(&offset, -1).plus(&constant(1), -1);
                [offset, room].into_iter().all(|form| counter.is_never_negative(form, Some(store.op)))
            })
        };
        let at = |shift: i64| origin.clone().plus(&constant(least.wrapping_add(shift)), 1);
        let enclosing = [0, factor.abs()].into_iter().map(at).find(is_enclosed);
        let is_steady = |store: &Access| {
            let mut others = store.address.indices.iter().enumerate().filter(|(at, _)| *at != axis);
            store.writes()
                && store.op.parent() == Some(nest.op())
                && others.all(|(_, index)| !index.is_defined_inside(nest.op()))
        };
        let is_eager = enclosing.is_none()
            && most == Some(1)
            && stores.iter().all(is_steady)
            && offsets(&at(0)).iter().all(|offset| offset.as_constant() == Some(0));
        let position = enclosing.or(is_eager.then(|| at(0)))?;
        let most = most.or((never_falls && counter.cannot_wrap()).then_some(i64::MAX));
        Some(Self { nest, counter, stores: stores.to_vec(), axis, direction, position, most, is_eager })
    }

    /// The most iterations in which the counter cannot come round to where it was.
    pub fn longest_run(&self) -> i64 {
        self.most.filter(|_| self.counter.bits() < 64).map_or(i64::MAX, |most| (1 << self.counter.bits()) / most - 1)
    }

    pub fn slot(&self) -> usize {
        self.counter.slot
    }

    /// The position before the loop.
    pub fn start(&self, b: Builder) -> Value {
        self.position.evaluate_with(b, |atom| match atom {
            _ if atom == self.nest.counters()[0] => b.i64(0),
            _ if atom == self.nest.carried()[self.slot()] => self.nest.inits()[self.slot()],
            _ => atom,
        })
    }

    /// Leaves out the stores that the next iteration would overwrite.
    pub fn drop_overwritten(&self) {
        if self.is_eager {
            let (b, slot) = (Builder::before(self.nest.body().terminator()), self.slot());
            let step = b.minus(self.nest.body().yielded()[slot], self.nest.carried()[slot]);
            let is_last = b.equal(b.plus(self.nest.counters()[0], b.i64(1)), self.nest.trips()[0]);
            b.when(b.or(b.less(b.i64(0), self.rise(b, step)), is_last), |b| {
                self.stores.iter().for_each(|store| b.insert(store.op))
            });
        }
    }

    /// Lets a new array go uncleared if the stream fills it from the start, and nothing reads beyond the final count.
    pub fn spare_clearing(&self) {
        let (count, buffer) = (self.nest.carried()[self.slot()], self.stores[0].buffer());
        let is_own = |access: &Access| access.op.kind() == Kind::Store && self.nest.op().contains(access.op);
        let is_filled = |load: &Access| {
            let is_within = Loop::counting(load.address.indices[0])
                .is_some_and(|(_, trips)| trips == self.nest.op().result(self.slot()));
            let fills = |store: &Access| {
                let Address { indices, shape, .. } = &store.address;
                (store.ty, shape, &indices[1..]) == (load.ty, &load.address.shape, &load.address.indices[1..])
                    && self.counter.form(indices[0]).plus(&Linear::atom(count), -1).as_constant() == Some(0)
                    && self.counter.rises_only_with(store.op)
            };
            load.op.kind() == Kind::Load && is_within && self.stores.iter().filter(|it| it.writes()).any(fills)
        };
        let is_served = |user: Op| {
            Access::of(user).is_some_and(|it| is_own(&it) || !it.address.indices.is_empty() && is_filled(&it))
        };
        if let Some(alloc) = buffer.defined_by(Kind::Alloc)
            && (self.axis, self.most, self.counter.bits()) == (0, Some(1), 64)
            && self.position.coefficient(count) == 1
            && self.position.coefficient(self.nest.counters()[0]) == 0
            && self.nest.inits()[self.slot()].as_int() == Some(0)
        {
            alloc.with_flag(UNCLEARED, buffer.users().into_iter().all(is_served));
        }
    }

    fn rise(&self, b: Builder, step: Value) -> Value {
        let [own, counted] = [self.nest.counters()[0], self.nest.carried()[self.slot()]]
            .map(|atom| b.i64(self.position.coefficient(atom)));
        b.plus(b.times(b.convert(Kind::ExtSI, step, Type::i64()), counted), own)
    }
}

/// Tests, by a pass over the loop's input, that the streams of one buffer neither fall, nor wrap, nor meet.
/// Their counters are of the first level.
pub fn measure(b: Builder, scan: &Scan, streams: &[Stream]) -> Value {
    let (summary, monoid) = (scan.summary(0), &scan.levels[0]);
    let reductions = [Reduction::Add, Reduction::UnsignedMax].repeat(streams.len());
    let totals = b.par_for(&scan.nest.trips(), &reductions, &vec![b.i64(0); reductions.len()], |b, counter, totals| {
        let steps = b.clone_block(summary.body(), &[counter, &monoid.neutral(b)].concat(), &mut Mapping::default());
        let step = |stream: &Stream| monoid.slots().into_iter().position(|slot| slot == stream.slot());
        let rises = streams.iter().flat_map(|it| [it.rise(b, steps[step(it).expect("of the first level")]); 2]);
        b.combine(&reductions, totals, &rises.collect::<Vec<_>>())
    });
    summary.op().erase();
    let bits = streams.iter().map(|stream| stream.counter.bits()).min().unwrap_or(64);
    let (mask, at_most) = (b.i64((u64::MAX >> (64 - bits)) as i64), |x, y| b.compare(Predicate::Ule, x, y));
    let (mut tests, mut spans) = (Vec::new(), Vec::new());
    for (stream, totals) in streams.iter().zip(totals.op().results().chunks(2)) {
        let (length, start) = (totals[0], stream.start(b));
        tests.extend([at_most(totals[1], b.i64(i32::MAX.into())), at_most(length, mask)]);
        let lowest = if stream.direction > 0 { start } else { b.minus(b.minus(b.i64(1), start), length) };
        for (other, other_length) in spans.iter().copied() {
            let ends_before = |length, from, to| at_most(length, b.and(b.minus(to, from), mask));
            let is_empty = b.equal(b.min(length, other_length), b.i64(0));
            tests.push(
                b.or(is_empty, b.and(ends_before(length, lowest, other), ends_before(other_length, other, lowest))),
            );
        }
        spans.push((lowest, length));
    }
    b.all(tests)
}
