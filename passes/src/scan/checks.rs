//! What becomes of a loop's checks in a copy that runs on some wrong values.
//!
//! A check of such values cannot stay. But it may be all that keeps a later access in bounds, whose own check it proved.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Value};

use super::influence::Influence;
use crate::analysis::effects::{between, dominates};
use crate::analysis::facts::{Facts, conjuncts};
use crate::outline;

/// The part of a check's condition that can still be tested, as `k < m` of `k < m && total >= 0`.
pub fn sure_part(b: Builder, check: Op, nest: Loop, influence: &Influence) -> Value {
    let can_report = !influence.reaches_any(check.operands().split_off(1))
        && !between(check, nest.op()).any(|outer| influence.steers(outer));
    let parts = conjuncts(check.operand(0), true).filter(|(part, _)| can_report && !influence.reaches(*part));
    b.all(parts.map(|(part, truth)| if truth { part } else { b.invert(part) }))
}

/// Whether an access that the influence does not affect is in bounds only by a check that it does.
pub fn would_be_missed(nest: Loop, influence: &Influence) -> bool {
    let is_lost = |op: &Op| op.kind() == Kind::Check && influence.affects(*op);
    let lost: Vec<_> = nest.op().descendants().into_iter().filter(is_lost).collect();
    let is_exposed = |op: Op| !influence.affects(op) && lost.iter().any(|check| dominates(*check, op));
    let exposed: Vec<_> = Access::within(nest.op()).into_iter().filter(|access| is_exposed(access.op)).collect();
    if exposed.is_empty() {
        return false;
    }
    let (mut is_missed, conditions): (_, Vec<_>) = (false, lost.iter().map(|check| check.operand(0)).collect());
    let trial = outline::group(Builder::before(nest.op()), |b| {
        let bounds = exposed.iter().flat_map(|access| {
            let axes = access.address.indices.iter().zip(&access.address.shape);
            axes.map(|(index, size)| (access.op, b.compare(Predicate::Ult, *index, *size)))
        });
        let is_proved = |(op, bound): &(Op, Value)| Facts::at(*op).proves(*bound);
        lost.iter().for_each(|check| check.set_operand(0, sure_part(b, *check, nest, influence)));
        let open: Vec<_> = bounds.filter(|bound| !is_proved(bound)).collect();
        lost.iter().zip(conditions).for_each(|(check, condition)| check.set_operand(0, condition));
        is_missed = open.iter().any(is_proved);
    });
    trial.erase();
    is_missed
}
