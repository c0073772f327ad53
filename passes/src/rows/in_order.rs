//! Searches in which every row goes through the same data, as for the nearest centre or the first thing in a ray's way.
//!
//! Where the rows alone fill the device, sharing out such a search only adds work. It is better run in order, with
//! neighbouring rows in step, so that they read each element together.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Op, Value};

use crate::analysis::effects::slice;
use crate::reduce::bins::alternative;
use crate::simplify::remove_dead_code;
use crate::{marks, nest};

/// Whether the loop stands in a parallel nest, and walks the same elements in each of its iterations.
pub fn is_shared_search(search: Op) -> bool {
    let Some(nest) = search.ancestors().filter(|outer| outer.kind() == Kind::ParFor).last() else { return false };
    let is_shared = |access: &Access| {
        let indices = access.address.indices.iter().copied();
        let inputs = indices.clone().flat_map(|index| slice(index, nest)).flat_map(Op::operands).chain(indices);
        let sources: Vec<_> = inputs.filter(|it| it.definition().is_none() && it.is_defined_inside(nest)).collect();
        sources.iter().all(|it| it.block().owner() != search) || sources.iter().all(|it| it.is_defined_inside(search))
    };
    Access::within(search).iter().all(is_shared)
}

/// Notes that the first side of the branch with these results runs a shared search in order.
pub fn mark(results: &[Value]) {
    results.first().and_then(|result| result.defined_by(Kind::If)).inspect(|it| _ = it.with_flag(marks::EITHER, true));
}

pub fn has_shared_search(nest: Loop) -> bool {
    nest.op().descendants().iter().any(|op| op.has(marks::EITHER))
}

/// If the nest has such searches: a copy that runs them in order, and takes the calls with more than so many `rows`.
pub fn split_off(nest: Loop, rows: impl FnOnce(Builder) -> Value) -> Option<Loop> {
    if !has_shared_search(nest) {
        return None;
    }
    let b = Builder::before(nest.op());
    let copy = alternative(nest, b.less(rows(b), nest::iterations(b, &nest.trips())));
    while let Some(branch) = copy.op().descendants().into_iter().find(|op| op.has(marks::EITHER)) {
        branch.replace_with(&Builder::before(branch).absorb_block(branch.block(0), &[]));
    }
    remove_dead_code(copy.op());
    Some(copy)
}
