//! Runs both sides of a branch that tests a carried value, where that is harmless. A minimum or maximum with
//! further conditions, as in `if a[i] > best && mask[i]`, then becomes one selection.
//! Other spellings that hide a reduction go here too.

use hetc_dialects::par::Access;
use hetc_dialects::{Block, Builder, Kind, Loop, Op, Predicate, Value};

use super::updates::drop_idle_stores;
use crate::analysis::effects::same_values;
use crate::analysis::facts::Facts;
use crate::reduce::run_both_sides;
use crate::reduce::selection::opposites;
use crate::simplify::simplify;

const MAX_OPERATIONS: usize = 16;

pub fn flatten_tests_of_carried_values(nest: Loop) {
    let carried = nest.carried();
    let tests_carried = |branch: &Op| {
        let test = branch.operand(0).definition().filter(|test| matches!(test.kind(), Kind::CmpI | Kind::CmpF));
        test.is_some_and(|test| test.operands().iter().any(|operand| carried.contains(operand)))
    };
    let mut changed = false;
    for branch in nest.op().descendants().into_iter().rev().filter(|op| op.kind() == Kind::If) {
        if tests_carried(&branch) && is_harmless(branch) {
            run_both_sides(branch);
            changed = true;
        }
    }
    if opposites::separate(nest) | drop_idle_stores(nest) | align_first_stores(nest) | changed {
        simplify(nest.op());
    }
}

/// Gives the store in `if i == 0 { s[0] = … } else { s[i] = s[i - 1] … }` the indices of the other. Returns whether any changed.
fn align_first_stores(nest: Loop) -> bool {
    let align = |branch: Op, side: usize| {
        let [own, other] =
            [side, 1 - side].map(|side| branch.block(side).iter().filter_map(Access::of).collect::<Vec<_>>());
        let is_recurrent =
            |store: &&Access| store.writes() && other.iter().any(|it| it.reads() && it.buffer() == store.buffer());
        let model = &other.iter().find(is_recurrent)?.address;
        let first = own.iter().find(|it| it.writes() && it.buffer() == model.buffer && it.address != *model)?;
        let is_at_hand = model.indices.iter().all(|index| !index.is_defined_inside(branch));
        (is_at_hand && same_values(&first.address.shape, &model.shape)).then_some(())?;
        let (b, facts) = (Builder::before(branch), Facts::at(first.op));
        let is_equal =
            |(own, other): (&Value, &Value)| !own.is_defined_inside(branch) && facts.proves(b.equal(*own, *other));
        first.address.indices.iter().zip(&model.indices).all(is_equal).then(|| first.redirect(model))
    };
    let branches = nest.body().ops().into_iter().filter(|op| op.kind() == Kind::If);
    branches.filter_map(|branch| align(branch, 0).or_else(|| align(branch, 1))).count() > 0
}

fn is_harmless(branch: Op) -> bool {
    let (work, b): (Vec<_>, _) =
        (branch.blocks().into_iter().flat_map(Block::statements).collect(), Builder::before(branch));
    let is_in_bounds = |load: Access| {
        let facts = Facts::at(branch);
        !load.address.operands().iter().any(|value| value.is_defined_inside(branch))
            && load
                .address
                .indices
                .iter()
                .zip(&load.address.shape)
                .all(|(index, size)| facts.proves(b.compare(Predicate::Ult, *index, *size)))
    };
    work.len() <= MAX_OPERATIONS
        && work
            .into_iter()
            .all(|op| op.kind().is_pure() || op.kind() == Kind::Load && Access::of(op).is_some_and(is_in_bounds))
}
