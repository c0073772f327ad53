//! What depends on some values within one iteration of a loop: through data, choices and private arrays.

use std::collections::HashSet;

use hetc_dialects::{Kind, Loop, Op, Value};

use crate::analysis::effects::{between, written_buffers};

pub struct Influence {
    scope: Op,
    values: HashSet<Value>,
}

impl Influence {
    pub fn of(scope: Op, sources: impl IntoIterator<Item = Value>) -> Self {
        Self::up_to(scope, sources, &[])
    }

    /// It neither reaches nor passes through `limits`.
    pub fn up_to(scope: Op, sources: impl IntoIterator<Item = Value>, limits: &[Value]) -> Self {
        let (mut values, mut pending): (_, Vec<_>) = (HashSet::new(), sources.into_iter().collect());
        while let Some(value) = pending.pop() {
            if limits.contains(&value) || !values.insert(value) {
                continue;
            }
            for (user, position) in value.uses() {
                let owner = if user.kind().is_terminator() { user.parent_block().owner() } else { user };
                if owner == scope || !scope.contains(owner) {
                    continue;
                }
                let receivers = owner.blocks().into_iter().map(|block| block.arguments()).chain([owner.results()]);
                if owner.region_count() == 0 || controls(owner).contains(&value) {
                    pending.extend(receivers.flatten());
                    pending.extend(written_buffers(owner).into_iter().filter(|it| it.is_defined_inside(scope)));
                } else {
                    let from_end = user.operand_count() - position;
                    pending.extend(receivers.filter_map(|all| all.len().checked_sub(from_end).map(|at| all[at])));
                }
            }
        }
        Self { scope, values }
    }

    pub fn reaches(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    /// Whether it decides which side of a branch runs, or how often a loop does.
    pub fn decides(&self, op: Op) -> bool {
        controls(op).into_iter().any(|value| self.reaches(value))
    }

    /// Whether it decides if the operation runs.
    pub fn steers(&self, op: Op) -> bool {
        between(op, self.scope).any(|outer| self.decides(outer))
    }

    /// Whether it bears on an operation in any way, apart from what a loop carries.
    pub fn touches(&self, op: Op) -> bool {
        let is_fed = op.region_count() == 0 && op.operands().into_iter().any(|operand| self.reaches(operand));
        is_fed || self.decides(op) || self.steers(op)
    }
}

fn controls(op: Op) -> Vec<Value> {
    match op.kind() {
        Kind::If => op.operands(),
        Kind::While => vec![op.block(0).terminator().operand(0)],
        _ => Loop::of(op).map(Loop::trips).unwrap_or_default(),
    }
}
