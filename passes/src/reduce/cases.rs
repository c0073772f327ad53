//! Proves claims about a loop's body by trying both outcomes of each condition that they turn out to depend on.

use std::cell::RefCell;
use std::collections::HashMap;

use hetc_dialects::{Kind, Op, Type, Value};

use crate::analysis::effects::between;

const MAX_CASES: usize = 256;

/// The outcomes of the conditions that have been asked about.
pub type Assumed = HashMap<Value, bool>;
/// An answer, or the condition on which it depends.
pub type Answer<T> = Result<T, Value>;

/// How to take a value.
#[derive(Clone, Copy)]
pub enum Reading {
    /// As its operation says.
    Plain,
    /// Without looking into the choices that give it.
    Whole,
    Known(bool),
    Same(Value),
    /// The first if the condition holds, and else the second.
    Choice(Value, [Value; 2]),
}

/// What is left of a value once its choices are made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Value(Value),
    Truth(bool),
}

pub struct Case<'a, F> {
    assumed: &'a Assumed,
    read: F,
    known: RefCell<Assumed>,
}

/// False too if there are too many cases.
pub fn always(mut claim: impl FnMut(&Assumed) -> Answer<bool>) -> bool {
    let mut pending = vec![Assumed::new()];
    for _ in 0..MAX_CASES {
        let Some(assumed) = pending.pop() else { return true };
        match claim(&assumed) {
            Ok(true) => {}
            Ok(false) => return false,
            Err(condition) => pending
                .extend([false, true].map(|truth| assumed.clone().into_iter().chain([(condition, truth)]).collect())),
        }
    }
    false
}

impl<'a, F: Fn(Value) -> Reading> Case<'a, F> {
    pub fn new(assumed: &'a Assumed, read: F) -> Self {
        Self { assumed, read, known: RefCell::default() }
    }

    pub fn truth(&self, condition: Value) -> Answer<bool> {
        let known = self.known.borrow().get(&condition).copied();
        if let Some(truth) = known.or(condition.as_int().map(|constant| constant != 0)) {
            return Ok(truth);
        }
        let part = |position| self.truth(condition.definition().expect("a connective").operand(position));
        let truth = match ((self.read)(condition), self.chosen(condition)?, condition.definition().map(Op::kind)) {
            (Reading::Known(truth), ..) => truth,
            (_, Some(side), _) => self.truth(side)?,
            (.., Some(Kind::AndI)) => part(0)? && part(1)?,
            (.., Some(Kind::OrI)) => part(0)? || part(1)?,
            (.., Some(Kind::XorI)) => part(0)? != part(1)?,
            _ => *self.assumed.get(&condition).ok_or(condition)?,
        };
        self.known.borrow_mut().insert(condition, truth);
        Ok(truth)
    }

    pub fn outcome(&self, value: Value) -> Answer<Outcome> {
        if let Some(side) = self.chosen(value)? {
            return self.outcome(side);
        }
        let is_open = |_: &Op| value.ty() == Type::bool() && matches!((self.read)(value), Reading::Plain);
        // A choice between a flag and a constant is spelt with the condition first.
        match value.definition().filter(is_open).filter(|op| matches!(op.kind(), Kind::AndI | Kind::OrI)) {
            Some(op) if self.truth(op.operand(0))? == (op.kind() == Kind::AndI) => self.outcome(op.operand(1)),
            Some(op) => Ok(Outcome::Truth(op.kind() == Kind::OrI)),
            None => Ok(match value.as_int().filter(|_| value.ty() == Type::bool()) {
                Some(constant) => Outcome::Truth(constant != 0),
                None => Outcome::Value(value),
            }),
        }
    }

    /// Whether the branches between `scope` and the operation lead to it.
    pub fn reaches(&self, op: Op, scope: Op) -> Answer<bool> {
        let branches: Vec<_> = between(op, scope).filter(|outer| outer.kind() == Kind::If).collect();
        for branch in branches.into_iter().rev() {
            if self.truth(branch.operand(0))? != op.ancestor_in(branch.block(0)).is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The value for which this one stands, if it is a choice.
    fn chosen(&self, value: Value) -> Answer<Option<Value>> {
        let (condition, sides) = match ((self.read)(value), value.definition()) {
            (Reading::Same(other), _) => return Ok(Some(other)),
            (Reading::Choice(condition, sides), _) => (condition, sides),
            (Reading::Plain, Some(op)) if op.kind() == Kind::Select => (op.operand(0), [op.operand(1), op.operand(2)]),
            (Reading::Plain, Some(op)) if op.kind() == Kind::If => {
                (op.operand(0), [0, 1].map(|side| op.block(side).yielded()[value.position()]))
            }
            _ => return Ok(None),
        };
        Ok(Some(sides[usize::from(!self.truth(condition)?)]))
    }
}
