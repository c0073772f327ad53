//! Once a size is checked to equal `m * n`, `simplify` lets it stand for the product. This leads back.

use std::collections::HashMap;
use std::rc::Rc;

use hetc_dialects::{Kind, Op, Predicate, Value};

use crate::analysis::facts::comparison;

/// What the checks so far say.
#[derive(Clone, Default)]
pub struct Sizes(Rc<HashMap<Value, Value>>);

impl Sizes {
    pub fn note(&mut self, op: Op) {
        let test = (op.kind() == Kind::Check).then(|| comparison(op.operand(0), true)).flatten();
        let Some((Predicate::Eq, lhs, rhs)) = test else { return };
        let is_size = |value: Value| value.defined_by(Kind::Size).is_some();
        for (size, other) in [(lhs, rhs), (rhs, lhs)].into_iter().filter(|(x, y)| is_size(*x) && !is_size(*y)) {
            Rc::make_mut(&mut self.0).entry(size).or_insert(other);
        }
    }

    pub fn declared(&self, size: Value) -> Option<Value> {
        self.0.get(&size).copied()
    }
}
