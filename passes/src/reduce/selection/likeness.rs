//! Whether two values in a loop are computed alike.

use std::collections::HashMap;

use hetc_dialects::{Kind, Loop, Op, Value};
use indexmap::IndexSet;

use crate::analysis::effects::{same_value, written_buffers};

pub struct Likeness {
    nest: Loop,
    written: IndexSet<Value>,
    /// What stands on the right for each value on the left.
    pairs: HashMap<Value, Value>,
    /// Whether the left is computed in a later iteration, so that the two may share only what never changes.
    is_later: bool,
    /// Each widening on the left that is taken to undo a truncation, and that truncation.
    pub undone: Vec<(Kind, Op)>,
}

impl Likeness {
    pub fn within_iteration(nest: Loop) -> Self {
        Self { nest, written: written_buffers(nest.op()), pairs: HashMap::new(), is_later: false, undone: Vec::new() }
    }

    /// The left is computed once the state has taken these values.
    pub fn after_taking(nest: Loop, taken: impl IntoIterator<Item = (Value, Value)>) -> Self {
        Self { pairs: taken.into_iter().collect(), is_later: true, ..Self::within_iteration(nest) }
    }

    pub fn holds(&mut self, left: Value, right: Value) -> bool {
        if let Some(known) = self.pairs.get(&left).copied() {
            return known == right || self.is_later && Self::within_iteration(self.nest).holds(known, right);
        }
        if !left.is_defined_inside(self.nest.op()) || left == right && !self.is_later {
            return same_value(left, right);
        }
        let Some(op) = left.definition().filter(|_| left.ty() == right.ty()) else { return false };
        let is_alike = self.undoes_truncation(op, right)
            || left.position() == right.position()
                && right.definition().is_some_and(|other| self.operations(op, other));
        self.pairs.extend(is_alike.then_some((left, right)));
        is_alike
    }

    fn operations(&mut self, left: Op, right: Op) -> bool {
        let is_repeatable = match left.kind() {
            Kind::Load => !self.written.contains(&left.operand(0)),
            kind => kind.is_pure() || matches!(kind, Kind::If | Kind::For),
        };
        let meaning =
            |op: Op| ["predicate", "callee", "value", "inclusive", "is_unsigned", "bytes"].map(|it| op.attr(it));
        is_repeatable
            && (left.kind(), meaning(left), left.result_types()) == (right.kind(), meaning(right), right.result_types())
            && self.all(&left.operands(), &right.operands())
            && left.blocks().into_iter().zip(right.blocks()).all(|(left, right)| {
                self.pairs.extend(left.arguments().into_iter().zip(right.arguments()));
                self.all(&left.yielded(), &right.yielded())
            })
    }

    fn all(&mut self, left: &[Value], right: &[Value]) -> bool {
        left.len() == right.len() && left.iter().zip(right).all(|(left, right)| self.holds(*left, *right))
    }

    /// As in `best = i as i32`, and later `a[best]`.
    fn undoes_truncation(&mut self, widening: Op, right: Value) -> bool {
        let taken = matches!(widening.kind(), Kind::ExtSI | Kind::ExtUI).then(|| self.pairs.get(&widening.operand(0)));
        let truncation = taken.flatten().and_then(|taken| taken.defined_by(Kind::TruncI));
        let truncation = truncation.filter(|truncation| self.is_later && truncation.operand(0) == right);
        self.undone.extend(truncation.map(|truncation| (widening.kind(), truncation)));
        truncation.is_some()
    }
}
