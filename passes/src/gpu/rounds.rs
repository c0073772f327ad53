//! Runs the steps of a light reduction a few at a time. It is bound by latency unless several loads are in flight.

use std::collections::HashSet;

use hetc_dialects::plan::{POLL, RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Op, Value};

use super::{kernel, wide_access};
use crate::analysis::effects::has_side_effects;

pub const STEPS: i64 = 4;
/// So many groups on a multiprocessor leave each thread 80 registers, which is enough for a nest of this weight.
const RESIDENT: i64 = 3;
const MAX_WEIGHT: usize = 128;

/// Whether a step is a straight line of code without effects.
pub fn suits(inner: Loop) -> bool {
    !has_side_effects(inner.op()) && inner.body().iter().all(|op| op.region_count() == 0)
}

/// Unpacking narrow values takes registers, so a nest that does little else runs best with few groups in flight.
pub fn resident_groups(nest: Loop) -> Option<i64> {
    let [inner] = kernel::shared_loops(nest)[..] else { return None };
    let is_narrow = inner.op().result_count() == 1 && kernel::is_light(inner) && wide_access::lanes(inner) > 4;
    (is_narrow && wide_access::weight(nest) <= MAX_WEIGHT).then_some(RESIDENT)
}

/// Unless it knows that it has the registers, the assembler holds loads back.
pub fn allow_registers(kernel: Op, nest: Loop) {
    resident_groups(nest).into_iter().for_each(|groups| kernel.set_attr(RESIDENT_GROUPS, Attr::i64(groups)));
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
