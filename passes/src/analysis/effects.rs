//! What an operation reads, writes and needs, with all that it holds.

use hetc_dialects::par::Access;
use hetc_dialects::{Kind, Loop, Op, Value};
use indexmap::IndexSet;

use crate::marks;

pub fn written_buffers(op: Op) -> IndexSet<Value> {
    let writers = op.with_descendants().into_iter().filter(|op| op.kind() != Kind::Load && op.region_count() == 0);
    writers.flat_map(Op::operands).filter(|operand| operand.ty().is_buffer()).collect()
}

pub fn holds(op: Op, kinds: &[Kind]) -> bool {
    op.with_descendants().iter().any(|op| kinds.contains(&op.kind()))
}

/// Whether running the operation twice could be told from running it once.
pub fn has_side_effects(op: Op) -> bool {
    holds(op, &[Kind::Print, Kind::Kernel, Kind::Barrier, Kind::Shuffle])
        || written_buffers(op).iter().any(|buffer| !buffer.is_defined_inside(op))
}

/// Whether it holds a loop whose length depends on what arrays hold.
pub fn is_steered_by_data(op: Op) -> bool {
    let function = op.ancestors().find(|outer| outer.kind() == Kind::Func).unwrap_or(op);
    let is_data = |trips: Value| slice(trips, function).iter().any(|source| !source.kind().is_pure());
    op.with_descendants().into_iter().any(|inner| {
        inner.kind() == Kind::While || Loop::of(inner).is_some_and(|found| found.trips().into_iter().any(is_data))
    })
}

/// Whether it stands in no parallel loop or kernel.
pub fn is_on_host(op: Op) -> bool {
    !op.ancestors().any(|outer| matches!(outer.kind(), Kind::ParFor | Kind::Kernel))
}

/// Whether it stands in a function of which some part is `@unchecked`.
pub fn lacks_checks(op: Op) -> bool {
    op.ancestors().any(|outer| outer.has(marks::HAS_UNCHECKED))
}

/// The values that some operations use and do not define, in order of first use.
pub fn captured(ops: &[Op]) -> IndexSet<Value> {
    let all: IndexSet<_> = ops.iter().flat_map(|op| op.with_descendants()).collect();
    let is_inner = |value: &Value| all.contains(&value.definition().unwrap_or_else(|| value.block().owner()));
    all.iter().flat_map(|op| op.operands()).filter(|value| !is_inner(value)).collect()
}

/// Whether the operation gives the same results anywhere in a loop that writes these buffers.
pub fn is_repeatable(op: Op, written: &IndexSet<Value>) -> bool {
    op.kind().is_pure() || Access::of(op).is_some_and(|access| !access.writes() && !written.contains(&access.buffer()))
}

/// Whether the operation only computes its results, with branches perhaps.
pub fn is_computation(op: Op) -> bool {
    let is_inside = |op: Op| op.kind() == Kind::Yield || is_computation(op);
    op.kind().is_pure() || op.kind() == Kind::If && op.blocks().into_iter().flat_map(|it| it.iter()).all(is_inside)
}

/// Whether two values are one, or are equal integer constants.
pub fn same_value(lhs: Value, rhs: Value) -> bool {
    lhs == rhs || lhs.as_int().is_some_and(|constant| rhs.as_int() == Some(constant))
}

pub fn same_values(lhs: &[Value], rhs: &[Value]) -> bool {
    lhs.len() == rhs.len() && lhs.iter().zip(rhs).all(|(lhs, rhs)| same_value(*lhs, *rhs))
}

/// The operations between `op` and `outer`, nearest first.
pub fn between(op: Op, outer: Op) -> impl Iterator<Item = Op> {
    op.ancestors().take_while(move |ancestor| *ancestor != outer)
}

/// Whether `earlier` has run whenever `later` does.
pub fn dominates(earlier: Op, later: Op) -> bool {
    later.ancestor_in(earlier.parent_block()).is_some_and(|statement| earlier.is_before(statement))
}

/// Whether only counted loops stand between `op` and `outer`.
pub fn is_unconditional(op: Op, outer: Op) -> bool {
    between(op, outer).all(|ancestor| matches!(ancestor.kind(), Kind::For | Kind::ParFor | Kind::Kernel))
}

/// The operations inside `scope` from which a value is computed, in an order in which they can run.
pub fn slice(value: Value, scope: Op) -> Vec<Op> {
    fn visit(value: Value, scope: Op, found: &mut IndexSet<Op>) {
        if let Some(op) = value.definition().filter(|op| value.is_defined_inside(scope) && !found.contains(op)) {
            op.operands().into_iter().for_each(|operand| visit(operand, scope, found));
            found.insert(op);
        }
    }
    let mut found = IndexSet::new();
    visit(value, scope, &mut found);
    found.into_iter().collect()
}
