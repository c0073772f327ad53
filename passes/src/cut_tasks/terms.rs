//! A task's integers as formulas in its arguments, over which the runtime does interval arithmetic.

use std::collections::HashMap;

use hetc_abi::task::{Operator, Term, TermId};
use hetc_dialects::{Kind, Loop, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use crate::analysis::facts::comparison;

const MAX_DEPTH: u32 = 24;

pub struct Terms {
    pub all: IndexSet<Term>,
    task: Op,
    row: Option<Value>,
    known: HashMap<Value, Option<TermId>>,
    /// For each term.
    follows_row: Vec<bool>,
}

impl Terms {
    /// `row` is the counter of the loop that is cut.
    pub fn new(task: Op, row: Option<Value>) -> Self {
        Self { all: IndexSet::new(), task, row, known: HashMap::new(), follows_row: Vec::new() }
    }

    /// `None` for what depends on the contents of arrays.
    pub fn of(&mut self, value: Value) -> Option<TermId> {
        self.within(value, MAX_DEPTH)
    }

    pub fn follows_row(&self, term: TermId) -> bool {
        self.follows_row[term]
    }

    pub fn constant(&mut self, value: i64) -> TermId {
        self.add(Term::Constant(value))
    }

    pub fn apply(&mut self, operator: Operator, lhs: TermId, rhs: TermId) -> TermId {
        self.add(Term::Apply(operator, lhs, rhs))
    }

    pub fn apply_constant(&mut self, operator: Operator, lhs: TermId, rhs: i64) -> TermId {
        let rhs = self.constant(rhs);
        self.apply(operator, lhs, rhs)
    }

    fn within(&mut self, value: Value, depth: u32) -> Option<TermId> {
        let bits = Some(value.ty()).filter(|ty| ty.is_integer()).map(Type::bits).filter(|it| (2..=64).contains(it))?;
        if let Some(known) = self.known.get(&value) {
            return *known;
        }
        let depth = depth.checked_sub(1)?;
        let term = match value.definition() {
            _ if Some(value) == self.row => Some(self.add(Term::Row)),
            None if value.block().owner() == self.task => Some(self.add(Term::Word(value.position(), bits))),
            None => {
                let trips = Loop::counting(value).and_then(|(_, trips)| self.within(trips, depth));
                trips.map(|trips| self.add(Term::Below(trips)))
            }
            Some(op) if bits == 64 => self.formula(op, value, depth),
            Some(op) => self.formula(op, value, depth).map(|wide| self.add(Term::Narrow(wide, bits))),
        };
        self.known.insert(value, term);
        term
    }

    fn formula(&mut self, op: Op, value: Value, depth: u32) -> Option<TermId> {
        use Operator::*;
        if let Some(range) = self.source_range(op) {
            let [low, high] = [0, 1].map(|end| self.within(range.operand(end), depth));
            return Some(self.apply(Between, low?, high?));
        }
        let mut operand = |position| self.within(op.operand(position), depth);
        let operator = match op.kind() {
            Kind::Constant => return value.as_int().map(|constant| self.constant(constant)),
            Kind::ExtSI | Kind::TruncI => return operand(0),
            Kind::ExtUI => return operand(0).map(|signed| self.unless_negative(signed, signed)),
            Kind::Select | Kind::If => {
                let side = |at| match op.kind() {
                    Kind::If => op.block(at).yielded()[value.position()],
                    _ => op.operand(at + 1),
                };
                let (then, otherwise) = (self.within(side(0), depth)?, self.within(side(1), depth)?);
                let condition = self.condition(op.operand(0), depth);
                return Some(self.add(Term::Choose(condition, then, otherwise)));
            }
            Kind::Trips => {
                let (low, high, step) = (operand(0)?, operand(1)?, operand(2)?);
                let span = self.apply(Subtract, high, low);
                let steps = self.apply(Divide, span, step);
                // Never too few, which is all that a counter's bounds need.
                let trips = self.apply_constant(Add, steps, 1);
                let none = self.constant(0);
                return Some(self.apply(Between, none, trips));
            }
            kind @ (Kind::ShlI | Kind::ShrSI | Kind::ShrUI) => {
                let (input, count) = (operand(0)?, op.operand(1).as_int()?);
                let factor = (0..i64::from(value.ty().bits()) - 1).contains(&count).then(|| 1 << count)?;
                let result = self.apply_constant(if kind == Kind::ShlI { Multiply } else { Divide }, input, factor);
                return Some(if kind == Kind::ShlI { result } else { self.unless_negative(input, result) });
            }
            kind @ (Kind::DivUI | Kind::RemUI) => {
                let (lhs, rhs) = (operand(0)?, operand(1)?);
                let result = self.apply(if kind == Kind::DivUI { Divide } else { Remainder }, lhs, rhs);
                let least = self.apply(Min, lhs, rhs);
                return Some(self.unless_negative(least, result));
            }
            Kind::AddI => Add,
            Kind::SubI => Subtract,
            Kind::MulI => Multiply,
            Kind::DivSI => Divide,
            Kind::RemSI => Remainder,
            Kind::MinSI => Min,
            Kind::MaxSI => Max,
            _ => return None,
        };
        let (lhs, rhs) = (operand(0)?, operand(1)?);
        Some(self.apply(operator, lhs, rhs))
    }

    /// The `par.trips` of the inner source loop whose variable this is. Its ends bound it better than its counter does.
    fn source_range(&self, sum: Op) -> Option<Op> {
        let range_of = |side: usize| {
            let counter = Some(sum.operand(side)).filter(|counter| Some(*counter) != self.row)?;
            let trips = Loop::counting(counter)?.1.defined_by(Kind::Trips)?;
            (trips.operand(0) == sum.operand(1 - side) && trips.operand(2).as_int() == Some(1)).then_some(trips)
        };
        (sum.kind() == Kind::AddI).then(|| range_of(0).or_else(|| range_of(1))).flatten()
    }

    /// 0, 1, or either.
    fn condition(&mut self, value: Value, depth: u32) -> TermId {
        let known = depth.checked_sub(1).and_then(|depth| self.known_condition(value, depth));
        known.unwrap_or_else(|| {
            let two = self.constant(2);
            self.add(Term::Below(two))
        })
    }

    fn known_condition(&mut self, value: Value, depth: u32) -> Option<TermId> {
        if let Some(positive) = value.negation_of() {
            let positive = self.condition(positive, depth);
            return Some(self.apply_constant(Operator::Equal, positive, 0));
        }
        if let Some(both) = value.definition().filter(|op| matches!(op.kind(), Kind::AndI | Kind::OrI)) {
            // Conditions are not remembered, so a shared one is not followed far.
            let [lhs, rhs] = [0, 1].map(|side| self.condition(both.operand(side), depth / 2));
            return Some(self.apply(if both.kind() == Kind::AndI { Operator::Min } else { Operator::Max }, lhs, rhs));
        }
        let (predicate, lhs, rhs) = comparison(value, true)?;
        let (lhs, rhs) = (self.within(lhs, depth)?, self.within(rhs, depth)?);
        let test = match predicate {
            Predicate::Eq | Predicate::Ne => self.apply(Operator::Equal, lhs, rhs),
            Predicate::Slt => self.apply(Operator::Less, lhs, rhs),
            Predicate::Sle => self.apply(Operator::Less, rhs, lhs),
            _ => return None,
        };
        let is_negated = matches!(predicate, Predicate::Ne | Predicate::Sle);
        Some(if is_negated { self.apply_constant(Operator::Equal, test, 0) } else { test })
    }

    /// Unsigned arithmetic is signed arithmetic, on numbers that are not negative.
    fn unless_negative(&mut self, input: TermId, result: TermId) -> TermId {
        let (is_negative, any) = (self.apply_constant(Operator::Less, input, 0), self.add(Term::Any));
        self.add(Term::Choose(is_negative, any, result))
    }

    fn add(&mut self, term: Term) -> TermId {
        let (id, is_new) = self.all.insert_full(term);
        if is_new {
            let follows = |id: TermId| self.follows_row[id];
            self.follows_row.push(match term {
                Term::Row => true,
                Term::Below(input) | Term::Narrow(input, _) => follows(input),
                Term::Choose(_, lhs, rhs) | Term::Apply(_, lhs, rhs) => follows(lhs) || follows(rhs),
                Term::Constant(_) | Term::Word(..) | Term::Any => false,
            });
        }
        id
    }
}
