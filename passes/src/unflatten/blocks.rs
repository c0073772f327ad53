//! Loops over blocks of a run-time length, as in `for i in b * s..min((b + 1) * s, n)`. Their indices stay flat.

use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Value};

use super::guard::Guard;
use super::polynomial::Polynomial;
use crate::analysis::effects::slice;
use crate::analysis::facts::comparison;

/// Spells each block's end as the minimum of a limit and of its start plus a length.
pub fn spell_ends(guard: &Guard) {
    let ranges = guard.ops().into_iter().filter_map(Loop::of).flat_map(Loop::trips);
    for range in
        ranges.filter_map(|trips| trips.defined_by(Kind::Trips)).filter(|it| guard.algebra.varies(it.operand(0)))
    {
        let (b, start) = (Builder::before(range), range.operand(0));
        let Some(ends) = lesser_of(range.operand(1)) else { continue };
        let [first, second] = ends.map(|end| {
            let length = guard.algebra.of(end).plus(&guard.algebra.of(start), -1);
            let is_fixed = guard.algebra.atoms(&length).iter().all(|atom| !guard.algebra.varies(*atom));
            (is_fixed && length.as_constant().is_none()).then(|| b.plus(start, guard.algebra.emit_fixed(&length)))
        });
        if first.or(second).is_some() {
            range.set_operand(1, b.min(first.unwrap_or(ends[0]), second.unwrap_or(ends[1])));
        }
    }
}

/// Whether a loop goes through one of the blocks of this length, the last of which `min` may cut short. They are no rows.
pub fn is_cut_short(trips: Value, pitch: &Polynomial, guard: &Guard) -> bool {
    let ends = slice(trips, guard.branch).into_iter().filter(|op| op.kind() == Kind::MinSI).flat_map(Op::operands);
    let mut blocks = ends.map(|end| guard.algebra.of(end).divide(pitch).0);
    blocks.any(|block| guard.algebra.atoms(&block).iter().any(|atom| guard.algebra.varies(*atom)))
}

/// The two numbers of which the value is the minimum, also as an `if`.
fn lesser_of(value: Value) -> Option<[Value; 2]> {
    let op = value.definition()?;
    if op.kind() == Kind::MinSI {
        return Some([op.operand(0), op.operand(1)]);
    }
    let (predicate, lesser, greater) = comparison(value.defined_by(Kind::Select)?.operand(0), true)?;
    let is_least = matches!(predicate, Predicate::Slt | Predicate::Sle) && op.operands()[1..] == [lesser, greater];
    is_least.then_some([lesser, greater])
}
