//! Unrolls the short loops that walk a thread's own arrays, since only constant indices let those live in registers.

use hetc_dialects::par::Access;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Kind, Loop, Op, Value};

use crate::analysis::effects::{holds, slice};

const MAX_TRIPS: i64 = 32;
const MAX_UNROLLED_OPERATIONS: i64 = 1500;

pub fn unroll_loops_over_arrays(kernel: Op) {
    for each in kernel.descendants().into_iter().filter(|op| op.kind() == Kind::For).filter_map(Loop::of) {
        let is_small = unrolled_size(each.op()) <= MAX_UNROLLED_OPERATIONS && !holds(each.op(), &[Kind::Barrier]);
        let trips = each.trips()[0].as_int().filter(|trips| (2..=MAX_TRIPS).contains(trips));
        if let Some(trips) = trips.filter(|_| !each.op().has(UNROLL) && is_small && walks_own_array(each)) {
            each.op().set_attr(UNROLL, Attr::i64(trips));
        }
    }
}

fn walks_own_array(each: Loop) -> bool {
    let counter = each.counters()[0];
    let moves =
        |index: &Value| *index == counter || slice(*index, each.op()).iter().any(|op| op.operands().contains(&counter));
    let is_own = |access: &&Access| access.buffer().defined_by(Kind::Alloc).is_some_and(|alloc| !alloc.has("shared"));
    Access::within(each.op()).iter().filter(is_own).any(|access| access.address.indices.iter().any(moves))
}

fn unrolled_size(op: Op) -> i64 {
    let copies = Loop::of(op).and_then(|each| each.trips()[0].as_int()).map_or(1, |trips| trips.clamp(1, MAX_TRIPS));
    let inside = op.blocks().into_iter().flat_map(|block| block.ops()).map(unrolled_size);
    inside.fold(1, i64::saturating_add).saturating_mul(copies)
}
