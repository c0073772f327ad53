//! Gives a loop whose indices are clamped a copy without the clamps, for the threads that are far from any edge.
//!
//! A clamp of 64 bits takes eight instructions, and keeps an address from moving by a fixed step.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Value};

use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::holds;
use crate::rows::{as_clamp, is_long_loop};

/// For each innermost loop of a kernel.
pub fn skip_clamps(kernel: Op) {
    use Kind::*;
    let is_innermost = |op: &Op| !op.block(0).iter().any(|inner| holds(inner, &[For, While, Barrier, Shuffle]));
    let loops = kernel.descendants().into_iter().filter(|op| op.kind() == For && is_long_loop(*op) && is_innermost(op));
    loops.collect::<Vec<_>>().into_iter().filter_map(Loop::of).for_each(add_copy);
}

/// The clamps of a loop's indices by limits that are fixed in it, each with the position of what it clamps.
fn clamps(inner: Op) -> Vec<(Op, usize)> {
    let clamp_of = |value: Value| {
        let op = as_clamp(value).filter(|_| value.is_defined_inside(inner))?;
        let side = (0..2).find(|side| !op.operand(1 - side).is_defined_inside(inner))?;
        can_bound(op.operand(side), inner).then_some((op, side))
    };
    let mut found = Vec::new();
    for index in Access::within(inner).into_iter().flat_map(|access| access.address.indices) {
        for clamp in std::iter::successors(clamp_of(index), |(op, side)| clamp_of(op.operand(*side))) {
            found.extend((!found.contains(&clamp)).then_some(clamp));
        }
    }
    found
}

fn add_copy(inner: Loop) {
    let (op, found) = (inner.op(), clamps(inner.op()));
    if found.is_empty() {
        return;
    }
    let b = Builder::before(op);
    let mut bounds = Bounds::new(b, op);
    let is_idle = |(clamp, side): (Op, usize)| {
        let ((least, most), limit) = (bounds.of(clamp.operand(side)), clamp.operand(1 - side));
        let (low, high) = if clamp.kind() == Kind::MinSI { (most, limit) } else { (limit, least) };
        b.compare(Predicate::Sle, low, high)
    };
    let are_idle = b.all(found.into_iter().map(is_idle));
    let results = b.branch(b.and(are_idle, bounds.are_valid), |b, is_inside| {
        let copy = b.clone_op(op, &mut Mapping::default());
        for (clamp, side) in if is_inside { clamps(copy) } else { Vec::new() } {
            clamp.replace_with(&[clamp.operand(side)]);
        }
        copy.results()
    });
    op.replace_with(&results);
}
