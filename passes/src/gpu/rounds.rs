//! Runs the steps of a light reduction a few at a time. It is bound by latency unless several loads are in flight.

use std::collections::HashSet;

use hetc_dialects::par::Access;
use hetc_dialects::plan::{POLL, RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Op, Value};

use super::exchange::Lanes;
use super::{kernel, wide_access};
use crate::analysis::effects::{has_side_effects, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::tuning::{GPU_NARROW_GROUPS, GPU_NARROW_STEPS, Tuning};

pub const STEPS: i64 = 4;
/// The lanes whose packs fill a cache line.
pub const RUN: i64 = 8;
/// Three groups on a multiprocessor leave each thread 80 registers, which is enough for a nest of this weight.
const MAX_WEIGHT: usize = 128;

/// Whether a step is a straight line of code without effects.
pub fn suits(inner: Loop) -> bool {
    !has_side_effects(inner.op()) && inner.body().iter().all(|op| op.region_count() == 0)
}

/// Unpacking narrow values takes registers, so a nest that does little else runs best with few groups in flight.
pub fn is_narrow(nest: Loop) -> bool {
    let [inner] = kernel::shared_loops(nest)[..] else { return false };
    let sums = inner.op().result_count();
    // Two sums of three operands take as many registers in half the steps, and have as many loads in flight.
    let are_few = sums == 1 || (sums, Access::within(inner.op()).len()) == (2, 3);
    are_few && kernel::is_light(inner) && wide_access::lanes(inner) > 4 && wide_access::weight(nest) <= MAX_WEIGHT
}

/// Those in one round of a narrow nest.
pub fn narrow_steps(nest: Loop, tuning: &Tuning) -> i64 {
    tuning.get(&GPU_NARROW_STEPS) / kernel::shared_loops(nest)[0].op().result_count() as i64
}

/// Unless it knows that it has the registers, the assembler holds loads back.
pub fn allow_registers(kernel: Op, tuning: &Tuning) {
    kernel.set_attr(RESIDENT_GROUPS, Attr::i64(tuning.get(&GPU_NARROW_GROUPS)));
}

/// Marks the loads in `code` from arrays of which the nest reads no element twice, so that they displace nothing.
/// A repeat that comes only after a pass over the array's rows, as for each of a few vectors, is too late to count.
pub fn mark_streams(code: Op, nest: Loop) {
    let (written, inner) = (written_buffers(nest.op()), kernel::shared_loops(nest)[0]);
    let counters = [nest, inner].into_iter().flat_map(|each| each.counters().into_iter().zip(each.trips()));
    let walks: Vec<_> = counters.filter(|(_, trips)| trips.as_int() != Some(1)).map(|it| Variation::of(it.0)).collect();
    let is_read_once = |load: &Access| {
        let changes_row = |walk: &Variation| load.address.indices.iter().rev().skip(1).any(|it| walk.contains(*it));
        let pass = &walks[walks.iter().position(changes_row).unwrap_or(0)..];
        pass.iter().all(|walk| walk.stride(load) != Stride::Fixed)
    };
    let streams: HashSet<_> =
        Access::within(inner.op()).into_iter().filter(is_read_once).map(|it| it.buffer()).collect();
    for load in Access::within(code).into_iter().filter(|it| it.op.has("aligned") && !written.contains(&it.buffer())) {
        load.op.with_flag("streaming", streams.contains(&load.buffer()));
    }
}

/// Shares out as much of `0..count` as fills whole rounds, and returns how much that is. A *run* of lanes has one
/// stretch of a round to itself, so a lane's packs lie at constant distances and need no registers for addresses.
pub fn fold_runs(
    b: Builder,
    count: Value,
    Lanes { lane, log_count, .. }: Lanes,
    steps: i64,
    inits: &[Value],
    mut step: impl FnMut(Builder, Value, &[Value]) -> Vec<Value>,
) -> (Value, Vec<Value>) {
    let log_round = b.plus(log_count, b.i64(steps.ilog2().into()));
    let rounds = b.select(b.less(log_count, b.i64(RUN.ilog2().into())), b.i64(0), b.shift_right(count, log_round));
    let within = b.and(lane, b.i64(RUN - 1));
    let start = b.plus(b.times(b.minus(lane, within), b.i64(steps)), within);
    let whole = b.for_(rounds, inits, |b, round, carried| {
        let first = b.plus(b.shift_left(round, log_round), start);
        (0..steps).fold(carried.to_vec(), |totals, own| step(b, b.plus(first, b.i64(own * RUN)), &totals))
    });
    load_first(whole.body());
    whole.op().with_flag(POLL, true).set_attr(UNROLL, Attr::i64(1));
    (b.shift_left(rounds, log_round), whole.op().results())
}

/// A loop over `0..steps`, in order.
pub fn fold(
    b: Builder,
    steps: Value,
    inits: &[Value],
    mut step: impl FnMut(Builder, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let rounds = b.shift_right(steps, b.i64(STEPS.ilog2().into()));
    let whole = b.for_(rounds, inits, |b, round, carried| {
        let first = b.times(round, b.i64(STEPS));
        (0..STEPS).fold(carried.to_vec(), |totals, own| step(b, b.plus(first, b.i64(own)), &totals))
    });
    load_first(whole.body());
    let done = b.times(rounds, b.i64(STEPS));
    let rest = b.for_(b.minus(steps, done), &whole.op().results(), |b, own, totals| step(b, b.plus(done, own), totals));
    [whole, rest].iter().for_each(|each| each.op().with_flag(POLL, true).set_attr(UNROLL, Attr::i64(1)));
    rest.op().results()
}

/// Moves all that uses a load to the end. After a plain unrolling, assemblers wait for each step's loads in turn.
fn load_first(block: Block) {
    let (end, mut late) = (Builder::before(block.terminator()), HashSet::new());
    for op in block.statements() {
        let waits = op.operands().iter().any(|operand| late.contains(operand));
        if waits {
            end.insert(op);
        }
        if waits || op.kind() == Kind::Load {
            late.extend(op.results());
        }
    }
}
