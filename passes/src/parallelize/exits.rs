//! Loops that can leave early.

use hetc_dialects::Op;

use super::judgement::Judgement;

/// Decides an `scf.while` whose inner loops are settled.
pub fn settle(_op: Op, _strict_float: bool) -> Judgement {
    Judgement::sequential("it can leave early, by `break` or `return`")
}
