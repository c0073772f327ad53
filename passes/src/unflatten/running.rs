//! Rewrites the other ways of walking along rows: an index that runs on from one iteration to the next, and a range or
//! a slice such as `i * n..(i + 1) * n`.

use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use super::guard::Guard;
use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::slice;
use crate::analysis::facts::comparison;
use crate::analysis::linear::{Linear, Ranges};

/// Whether the value runs on through a nest, or by a step that is not constant. Simpler ones need no guard.
pub fn is_running_index(value: Value) -> bool {
    let Some((found, slot)) = carrier(value) else { return false };
    step_of(found, slot, found.op())
        .is_some_and(|step| !step.terms.is_empty() || carrier(found.inits()[slot]).is_some())
}

/// Computes running indices from the counters. Returns whether there was one.
pub fn close_indices(guard: &mut Guard) -> bool {
    let (b, branch, mut has_changed) = (guard.b, guard.branch, false);
    for found in
        guard.ops().into_iter().rev().filter(|op| op.kind() == Kind::For && op.result_count() > 0).filter_map(Loop::of)
    {
        let indices = guard.accesses().into_iter().flat_map(|access| access.address.indices);
        let inputs: IndexSet<_> = indices
            .flat_map(|index| slice(index, found.op()).into_iter().flat_map(Op::operands).chain([index]))
            .collect();
        let trips = found.trips()[0];
        for (slot, (index, start)) in found.carried().into_iter().zip(found.inits()).enumerate() {
            let is_due = inputs.contains(&index) && !trips.is_defined_inside(branch);
            let Some(step) = step_of(found, slot, branch).filter(|_| is_due) else { continue };
            let resize = |b: Builder, value: Value| match value.ty().bits() < index.ty().bits() {
                true => b.convert(Kind::ExtSI, value, index.ty()),
                false => b.convert(Kind::TruncI, value, index.ty()),
            };
            let term = |(atom, factor): &(Value, i64)| b.times(resize(b, *atom), b.int(index.ty(), *factor));
            let step =
                step.terms.iter().map(term).fold(b.int(index.ty(), step.constant), |sum, term| b.plus(sum, term));
            let inside = Builder::at_start(found.body());
            index.replace_uses(inside.plus(start, inside.times(resize(inside, found.counters()[0]), step)));
            found.body().terminator().set_operand(slot, index);
            guard.assume(b.compare(Predicate::Sle, b.i64(0), trips));
            found
                .op()
                .result(slot)
                .replace_uses(Builder::before(found.op()).plus(start, b.times(resize(b, trips), step)));
            has_changed = true;
        }
    }
    guard.algebra.forget();
    has_changed
}

/// Gives a fixed length to each range and slice whose ends move together. Returns whether there was one.
pub fn fix_lengths(guard: &mut Guard) -> bool {
    let (b, branch) = (guard.b, guard.branch);
    let (mut bounds, mut has_changed) = (Bounds::new(b, branch), false);
    for op in guard.ops() {
        let (low, high) = match op.kind() {
            Kind::Trips if !guard.algebra.varies(op.operand(2)) => (op.operand(0), op.operand(1)),
            Kind::SubI => (op.operand(1), op.operand(0)),
            Kind::Check => match comparison(op.operand(0), true) {
                Some((Predicate::Ule, low, high)) => (low, high),
                _ => continue,
            },
            _ => continue,
        };
        let moves = |end: &Value| guard.algebra.varies(*end) && end.ty() == Type::i64() && can_bound(*end, branch);
        if ![low, high].iter().all(moves) {
            continue;
        }
        let length = guard.algebra.of(high).plus(&guard.algebra.of(low), -1);
        if guard.algebra.atoms(&length).iter().any(|atom| guard.algebra.varies(*atom)) {
            continue;
        }
        let (length, zero) = (guard.algebra.emit_fixed(&length), b.i64(0));
        has_changed = true;
        if op.kind() == Kind::SubI {
            op.replace_with(&[length]);
            continue;
        }
        let [low, high] = [low, high].map(|end| bounds.of(end));
        if op.kind() == Kind::Trips {
            // The length is the true difference if that does not wrap.
            let is_small = |end| b.compare(Predicate::Ult, b.plus(end, b.i64(1 << 61)), b.i64(1 << 62));
            guard.test(b.all([low.0, low.1, high.0, high.1].map(is_small)));
            op.replace_with(&[b.trips(zero, length, op.operand(2), op.has("inclusive"))]);
        } else {
            guard.test(b.all([low.0, high.0, length].map(|value| b.compare(Predicate::Sle, zero, value))));
            op.erase();
        }
    }
    guard.test(bounds.are_valid);
    guard.algebra.forget();
    has_changed
}

/// The `scf.for` that carries a value, and in which slot.
fn carrier(value: Value) -> Option<(Loop, usize)> {
    let owner = Some(value.block().owner()).filter(|op| op.kind() == Kind::For && value.definition().is_none());
    Loop::of(owner?).zip(value.position().checked_sub(1))
}

/// What each iteration adds to a carried integer, if that is fixed throughout `scope`.
fn step_of(found: Loop, slot: usize, scope: Op) -> Option<Linear> {
    let index = Some(found.carried()[slot]).filter(|index| index.ty().is_integer() && index.ty().bits() >= 32)?;
    let step = Ranges::default().expansion(found.body().yielded()[slot]).plus(&Linear::atom(index), -1);
    step.terms.iter().all(|term| !term.0.is_defined_inside(scope)).then_some(step)
}
