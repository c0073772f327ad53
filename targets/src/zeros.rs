//! Optimisers for NVIDIA's GPUs turn `x < y ? x : y` into a minimum, which may give the other zero. An emitter prevents
//! that by comparing a copy of one operand that no optimiser can recognise.

use hetc_dialects::{FloatPredicate, Kind, Op, Value};

/// Which operand of a float comparison to hide: none if it is no order, or a constant rules out that both are zeros.
pub fn side_to_hide(comparison: Op) -> Option<usize> {
    let is_order = !matches!(FloatPredicate::of(comparison)?, FloatPredicate::Oeq | FloatPredicate::Une);
    let is_exposed = is_order && !comparison.operands().into_iter().any(is_nonzero_constant);
    is_exposed.then(|| usize::from(!comparison.operand(0).is_constant()))
}

fn is_nonzero_constant(float: Value) -> bool {
    let bits = float.defined_by(Kind::Constant).and_then(|constant| constant.get("value").try_bits());
    bits.is_some_and(|bits| bits << (65 - float.ty().lane().bits()) != 0)
}
