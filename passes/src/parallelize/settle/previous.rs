//! Frees a loop that only hands on something which it could compute again, as in `d[i] = a[i] - last; last = a[i];`.
//! The first iteration takes the variable's start, and each other one computes what its predecessor did.

use hetc_dialects::{Builder, Kind, Loop, Mapping, Op};

use crate::analysis::accumulator::Chain;
use crate::analysis::dependence::Dependences;
use crate::analysis::effects::{captured, holds, is_repeatable, slice};
use crate::outline;

const MAX_OPERATIONS: usize = 24;
/// How many iterations back a value may come from.
const MAX_DELAYS: usize = 4;

/// Returns whether the loop changed.
pub fn recompute(nest: Loop) -> bool {
    let (op, carried) = (nest.op(), nest.carried());
    let mut pending: Vec<_> = (0..carried.len()).filter(|slot| Chain::of_carried(nest, *slot).is_err()).collect();
    let is_plain = !holds(op, &[Kind::Check, Kind::Swap, Kind::Move]) && !outline::is_tiny(nest);
    if pending.is_empty() || pending.len() > MAX_DELAYS || !is_plain {
        return false;
    }
    let (dependences, mut order) = (Dependences::of(nest), Vec::<usize>::new());
    let can_repeat = |slot: usize, done: &[usize]| {
        let (next, ops) = (nest.body().yielded()[slot], sources(nest, slot));
        let inputs = captured(&ops).into_iter().chain([next]);
        let mut slots = inputs.filter_map(|input| carried.iter().position(|value| *value == input));
        ops.len() <= MAX_OPERATIONS
            && ops.iter().all(|op| is_repeatable(*op, &dependences.written))
            && slots.all(|slot| done.contains(&slot))
    };
    while let Some(at) = pending.iter().position(|slot| can_repeat(*slot, &order)) {
        order.push(pending.remove(at));
    }
    let meet = |buffer| dependences.conflicts(buffer, nest.counters()[0]).next().is_some();
    if !pending.is_empty() || dependences.accesses.keys().copied().any(meet) {
        return false;
    }
    for slot in order {
        let (b, counter, mut mapping) = (Builder::at_start(nest.body()), nest.counters()[0], Mapping::default());
        let ops = sources(nest, slot);
        mapping.set(counter, b.max(b.minus(counter, b.i64(1)), b.i64(0)));
        b.clone_ops(&ops, &mut mapping);
        let earlier = mapping.get(nest.body().yielded()[slot]);
        carried[slot].replace_uses(b.select(b.equal(counter, b.i64(0)), nest.inits()[slot], earlier));
    }
    true
}

fn sources(nest: Loop, slot: usize) -> Vec<Op> {
    slice(nest.body().yielded()[slot], nest.op())
}
