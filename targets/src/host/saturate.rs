//! Casts of floats to integers, spelt so that x86's vectors can make them. LLVM's own intrinsic goes lane by lane.

use hetc_dialects::Op;

use crate::llvm::{Function, compute, type_name};

/// Few processors have vectors that convert to 64 bits.
pub fn saturate(f: &mut Function, op: Op) -> Option<String> {
    let (from, bits) = (op.operand(0).ty(), op.result(0).ty().bits());
    (from == from.lane() && from.bits() >= 32 && bits <= 32).then_some(())?;
    let (x, to) = (f.typed(op.operand(0)), type_name(op.result(0).ty()));
    let (cast, least, end): (_, i64, i64) =
        if op.has("is_unsigned") { ("fptoui", 0, 1 << bits) } else { ("fptosi", -1 << (bits - 1), 1 << (bits - 1)) };
    // It is poison only where a limit replaces it.
    let plain = compute!(f, "{cast} {x} to {to}");
    let limits = [("olt", least, least), ("oge", end, end - 1), ("uno", 0, 0)];
    Some(limits.into_iter().fold(plain, |result, (predicate, bound, limit)| {
        let is_beyond = compute!(f, "fcmp {predicate} {x}, {bound}.0");
        compute!(f, "select i1 {is_beyond}, {to} {limit}, {to} {result}")
    }))
}
