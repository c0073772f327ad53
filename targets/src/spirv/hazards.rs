//! The integers that NVIDIA's compiler gets wrong if it sees how they were made.

use hetc_dialects::{Kind, Op, Value};

/// It can lose a narrow negation, as `hetc_abi::ptx` describes. It makes 0 of shifts that swap two bytes, with which a
/// reversal of bits starts. And it makes `y` of `(x & 1) * y` for most even `x`.
pub fn must_hide(op: Op, bits: u32) -> bool {
    matches!(bits, 8..=32) && may_negate(op) || may_swap(op) || may_reverse(op) || bits > 1 && may_be_one_bit(op)
}

fn may_negate(op: Op) -> bool {
    match op.kind() {
        Kind::SubI => true,
        Kind::MulI => takes(op, -1),
        Kind::AddI => op.operands().iter().filter_map(|it| it.defined_by(Kind::XorI)).any(|it| takes(it, -1)),
        _ => false,
    }
}

/// Whether it could be one half of a narrow rotation, also in a wider type.
fn may_swap(op: Op) -> bool {
    op.kind() == Kind::ShlI && (op.result(0).ty().bits() <= 16 || op.operand(1).as_int() == Some(8))
}

/// Whether it joins bits that were moved up to others.
fn may_reverse(op: Op) -> bool {
    let is_shifted = |value: &Value| value.defined_by(Kind::ShlI).is_some();
    let is_masked = |value: &Value| value.defined_by(Kind::AndI).is_some_and(|it| it.operands().iter().any(is_shifted));
    let joins =
        op.kind() == Kind::OrI || matches!(op.kind(), Kind::AddI | Kind::XorI) && op.result(0).ty().bits() == 16;
    joins && op.operands().iter().any(|value| is_shifted(value) || is_masked(value))
}

/// Whether it could be one bit of another integer, in any spelling.
fn may_be_one_bit(op: Op) -> bool {
    use Kind::*;
    let is_made_by = |value: Value, kinds: &[Kind]| value.definition().is_some_and(|it| kinds.contains(&it.kind()));
    let is_made_even = |op: Op| match op.kind() {
        AndI => takes(op, -2),
        MulI | ShlI => {
            (if op.kind() == MulI { takes(op, 2) || takes(op, -2) } else { takes(op, 1) })
                && op.operands().into_iter().any(|half| is_made_by(half, &[DivSI, DivUI, ShrSI, ShrUI]))
        }
        _ => false,
    };
    match op.kind() {
        // Unrolling a loop may show a mask to be one.
        AndI => takes(op, 1) || !op.operands().into_iter().any(Value::is_constant),
        RemSI | RemUI => takes(op, 2),
        DivSI | DivUI | ShrSI | ShrUI => is_made_by(op.operand(0), &[AndI, ShlI, RemSI, RemUI]),
        AddI | SubI | XorI => op.operands().into_iter().filter_map(Value::definition).any(is_made_even),
        _ => false,
    }
}

fn takes(op: Op, constant: i64) -> bool {
    op.operands().iter().any(|operand| operand.as_int() == Some(constant))
}
