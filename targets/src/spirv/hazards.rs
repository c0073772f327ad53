//! The integers that NVIDIA's compiler gets wrong if it sees how they were made.

use hetc_dialects::{Kind, Op, Value};

/// It can lose a narrow negation, as `hetc_abi::ptx` describes. It makes 0 of shifts that swap two bytes, with which a
/// reversal of bits starts. It makes `y` of `(x & 1) * y` for most even `x`. And it computes a difference that stops at
/// zero in 32 bits, whatever the type, and leaves any others undefined.
pub fn must_hide(op: Op, bits: u32) -> bool {
    let is_number = bits > 1 && op.result(0).ty().lane().is_integer();
    matches!(bits, 8..=32) && may_negate(op)
        || may_swap(op)
        || may_reverse(op)
        || is_number && (may_be_one_bit(op) || bits != 32 && may_saturate(op))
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

/// Whether it is the first half of `max(a, b) - b`, of `if a > b { a - b } else { 0 }`, or of their like.
fn may_saturate(op: Op) -> bool {
    use Kind::*;
    let is_choice = |op: Op| matches!(op.kind(), MinSI | MinUI | MaxSI | MaxUI | Select);
    let is_sum = |op: Op| matches!(op.kind(), AddI | SubI);
    let chooses_constant = |(user, position): (Op, usize)| match user.parent().filter(|_| user.kind() == Yield) {
        Some(branch) => branch.kind() == If && branch.blocks().iter().any(|arm| arm.yielded()[position].is_constant()),
        None => is_choice(user) && user.operands().into_iter().any(Value::is_constant),
    };
    is_choice(op) && op.result(0).users().into_iter().any(is_sum)
        || is_sum(op) && op.result(0).uses().into_iter().any(chooses_constant)
}

fn takes(op: Op, constant: i64) -> bool {
    op.operands().iter().any(|operand| operand.as_int() == Some(constant))
}
