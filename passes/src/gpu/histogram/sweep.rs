//! How all the threads of a kernel share a nest without waiting for each other.
//!
//! The nest is seen as rows, and a row has any number of *lanes*, up to every thread there is. They share out its inner
//! loops and all compute what lies between those, where only the first lane has an effect.

use hetc_dialects::par::Access;
use hetc_dialects::plan::{POLL, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::IndexSet;

use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{has_side_effects, holds, slice, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::gpu::wide_access;
use crate::reduce::bins::{Tally, peel_counters};
use crate::{nest, rows};

const PACK_BYTES: u64 = 16;
/// The most packs that a lane loads before it uses any.
const MAX_IN_FLIGHT: i64 = 4;
/// The most operations that one turn of a lane's loop may come to.
const MAX_TURN_WEIGHT: i64 = 320;
/// A long row has at least a warp, and one whose length the data decides has so many lanes.
const MIN_LANES: i64 = 32;
const UNKNOWN_LENGTH: i64 = 8;

pub struct Sweep {
    pub nest: Loop,
    /// Whether neighbouring lanes update neighbouring bins.
    pub walks_bins: bool,
    shared: Vec<Shared>,
    rows: Value,
    lanes: Value,
    /// How many rows run at once.
    teams: Value,
}

/// An inner loop whose iterations a lane takes in *packs* of `width` neighbours, so many of which it loads at once.
#[derive(Clone, Copy)]
struct Shared {
    inner: Loop,
    width: i64,
    in_flight: i64,
}

impl Sweep {
    /// May replace the nest. `threads` says how many there are, told whether each has several wide loads in flight.
    pub fn plan(mut nest: Loop, tallies: &[Tally], threads: impl FnOnce(Builder, bool) -> Value) -> Self {
        if shared_loops(nest).is_empty() {
            nest = peel_counters(nest, &(0..nest.depth() - 1).collect::<Vec<_>>());
        }
        let (b, shared) = (Builder::before(nest.op()), shared_loops(nest));
        let walks_bins = shared.iter().any(|inner| {
            let along = Variation::of(inner.counters()[0]);
            let updates = tallies.iter().flat_map(|tally| &tally.accesses).filter_map(|access| Access::of(access.op));
            { updates }.any(|access| inner.op().contains(access.op) && along.stride(&access) == Stride::Unit)
        });
        let shared: Vec<_> = shared.into_iter().map(|inner| Shared::of(inner, walks_bins)).collect();
        let (rows, threads) =
            (nest::iterations(b, &nest.trips()), threads(b, shared.iter().any(|it| it.in_flight > 1)));
        let packs = |it: &Shared| {
            longest(b, it.inner, nest).map_or(b.i64(UNKNOWN_LENGTH), |length| b.divide_up(length, b.i64(it.width)))
        };
        let useful = shared.iter().map(packs).fold(b.i64(1), |most, packs| b.max(most, packs));
        let lanes = b.min(useful, b.max(b.quotient(threads, b.max(rows, b.i64(1))), b.i64(MIN_LANES)));
        Self { nest, walks_bins, shared, rows, lanes, teams: b.quotient(threads, lanes) }
    }

    pub fn first_row(&self, b: Builder, thread: Value) -> Value {
        b.quotient(thread, self.lanes)
    }

    /// Builds the work of one of the kernel's threads, and returns its totals.
    pub fn build(&self, b: Builder, thread: Value) -> Vec<Value> {
        let (nest, first) = (self.nest, self.first_row(b, thread));
        let lane = b.minus(thread, b.times(first, self.lanes));
        let rows = b.select(b.less(first, self.teams), self.rows, b.i64(0));
        let neutrals = b.neutrals(&nest.reductions(), &nest.inits());
        strided(b, [first, self.teams, rows], &neutrals, |b, row, carried| {
            let (mut mapping, is_first) = (Mapping::default(), b.equal(lane, b.i64(0)));
            mapping.set_all(&nest.body().arguments(), &[&b.delinearize(row, &nest.trips()), carried].concat());
            for op in nest.body().statements() {
                match self.shared.iter().find(|shared| shared.inner.op() == op) {
                    Some(shared) => {
                        let totals = self.share(b, *shared, lane, &mapping);
                        mapping.set_all(&op.results(), &totals);
                    }
                    None if has_side_effects(op) => {
                        let results = b.or_zeros(is_first, |b| b.clone_op(op, &mut mapping).results());
                        mapping.set_all(&op.results(), &results);
                    }
                    None => _ = b.clone_op(op, &mut mapping),
                }
            }
            let next = mapping.get_all(&nest.body().yielded());
            match self.shared.iter().any(|shared| shared.inner.op().result_count() > 0) {
                true => next,
                false => next.iter().zip(carried).map(|(new, old)| b.select(is_first, *new, *old)).collect(),
            }
        })
    }

    /// Runs this lane's iterations: whole turns of packs, then single packs, then single elements.
    fn share(&self, b: Builder, shared: Shared, lane: Value, mapping: &Mapping) -> Vec<Value> {
        let (inner, width, in_flight) = (shared.inner, shared.width as usize, shared.in_flight);
        let count = nest::iterations(b, &mapping.get_all(&inner.trips()));
        let (mut done, mut totals) = (b.i64(0), mapping.get_all(&inner.inits()));
        let step = |b: Builder, pack: Value, carried: Vec<Value>| {
            let first = b.times(pack, b.i64(width as i64));
            let neutrals = b.neutrals(&inner.reductions(), &carried).repeat(width - 1);
            let (starts, mut mappings) = ([carried, neutrals].concat(), vec![mapping.clone(); width]);
            let each = wide_access::clone_iterations(b, inner, first, &starts, &mut mappings);
            let sets = each.chunks(inner.op().result_count().max(1)).map(<[_]>::to_vec);
            sets.reduce(|lhs, rhs| b.combine(&inner.reductions(), &lhs, &rhs)).unwrap_or_default()
        };
        if width > 1 {
            let is_aligned = wide_access::is_aligned(b, inner, width, mapping);
            let packs = b.select(is_aligned, b.quotient(count, b.i64(width as i64)), b.i64(0));
            if in_flight > 1 {
                let turn = b.times(self.lanes, b.i64(in_flight));
                done = b.times(b.quotient(packs, turn), turn);
                totals = strided(b, [lane, turn, done], &totals, |b, first, carried| {
                    let pack = |own| b.plus(first, b.times(self.lanes, b.i64(own)));
                    let next = (0..in_flight).fold(carried.to_vec(), |totals, own| step(b, pack(own), totals));
                    load_first(b, inner);
                    next
                });
            }
            let range = [b.plus(done, lane), self.lanes, packs];
            totals = strided(b, range, &totals, |b, pack, carried| step(b, pack, carried.to_vec()));
            done = b.times(packs, b.i64(width as i64));
        }
        strided(b, [b.plus(done, lane), self.lanes, count], &totals, |b, position, carried| {
            b.clone_block(inner.body(), &[&[position], carried].concat(), &mut mapping.clone())
        })
    }
}

/// Whether the nest can keep more than so many threads busy, or all that it could in any other kernel.
pub fn fills(b: Builder, nest: Loop, threads: Value) -> Value {
    let shared = shared_loops(nest);
    if rows::shared_loops(nest).iter().all(|inner| shared.contains(inner)) {
        return b.bool(true);
    }
    let lanes = shared.iter().filter_map(|inner| longest(b, *inner, nest));
    let lanes = lanes.reduce(|most, lanes| b.max(most, lanes));
    b.less(threads, nest::iterations(b, &[nest.trips(), Vec::from_iter(lanes)].concat()))
}

/// Whether the loop's iterations are spread over all groups, as the nest's are.
pub fn is_spread(op: Op, nest: Loop) -> bool {
    shared_loops(nest).iter().any(|inner| inner.op() == op && can_bound(inner.trips()[0], nest.op()))
}

/// The most iterations of a shared loop, unless the data decides.
fn longest(b: Builder, inner: Loop, nest: Loop) -> Option<Value> {
    Bounds::new(b, nest.op()).greatest(inner.trips()[0]).map(|most| nest::iterations(b, &[most]))
}

impl Shared {
    fn of(inner: Loop, walks_bins: bool) -> Self {
        let along = Variation::of(inner.counters()[0]);
        let is_stream = |access: &Access| access.ty != Type::bool() && along.stride(access) == Stride::Unit;
        let streams = inner.body().iter().filter_map(Access::of).filter(is_stream);
        let widest = streams.map(|access| PACK_BYTES / access.ty.bytes()).min().unwrap_or(1) as i64;
        let is_simple = !inner.body().iter().any(|op| holds(op, &[Kind::For, Kind::ParFor, Kind::While, Kind::Alloc]));
        let most = (MAX_TURN_WEIGHT / wide_access::weight(inner) as i64).max(1);
        let width = if is_simple && !walks_bins { widest.min(1 << most.ilog2()) } else { 1 };
        Self { inner, width, in_flight: if width > 1 { (most / width).min(MAX_IN_FLIGHT) } else { 1 } }
    }
}

/// The inner loops that lanes can share with no barrier. There are none if a row must stay in one thread.
fn shared_loops(nest: Loop) -> Vec<Loop> {
    let (statements, written) = (nest.body().statements(), written_buffers(nest.op()));
    let can_share = |inner: &Loop| {
        inner.depth() == 1 && (inner.op().result_count() == 0 || nest::shares_carried_values(nest, *inner))
    };
    let shared: Vec<_> = statements.iter().copied().filter_map(Loop::parallel).filter(can_share).collect();
    let stands_alone = |op: Op| {
        let is_atomic = |access: &Access| access.reads() && access.writes();
        let plain = Access::within(op).into_iter().filter(|it| written.contains(&it.buffer()) && !is_atomic(it));
        let mut users = plain.flat_map(|access| access.buffer().users()).filter(|user| nest.op().contains(*user));
        users.all(|user| op.contains(user))
    };
    let is_light = |op: Op| {
        let is_repeated = holds(op, &[Kind::For, Kind::ParFor, Kind::Alloc]);
        shared.iter().any(|inner| inner.op() == op) || !is_repeated && (op.is_unused() || !has_side_effects(op))
    };
    if statements.into_iter().all(|op| stands_alone(op) && is_light(op)) { shared } else { Vec::new() }
}

/// A loop from `first` up to `end`.
fn strided(
    b: Builder,
    [first, stride, end]: [Value; 3],
    inits: &[Value],
    body: impl FnOnce(Builder, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let steps = b.divide_up(b.max(b.minus(end, first), b.i64(0)), stride);
    let each = b.for_(steps, inits, |b, step, carried| body(b, b.plus(first, b.times(step, stride)), carried));
    each.op().with_flag(POLL, true).set_attr(UNROLL, Attr::i64(1));
    each.op().results()
}

/// Moves to the start of a turn its loads of packs, from arrays that `inner` reads before it checks anything.
fn load_first(b: Builder, inner: Loop) {
    let written = written_buffers(inner.op());
    let late = inner.body().iter().skip_while(|op| !holds(*op, &[Kind::Check])).filter_map(Access::of);
    let late: Vec<_> = late.map(|access| access.buffer()).collect();
    let is_early =
        |load: &Access| load.op.has("aligned") && !written.contains(&load.buffer()) && !late.contains(&load.buffer());
    let turn = b.block();
    let loads = turn.iter().filter_map(Access::of).filter(is_early);
    let early: IndexSet<_> = loads.flat_map(|load| slice(load.op.result(0), turn.owner())).collect();
    turn.ops().into_iter().filter(|op| !early.contains(op)).for_each(|op| b.insert(op));
}
