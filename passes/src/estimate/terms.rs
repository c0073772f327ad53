//! The typical value of each integer and condition of a plan, as a formula in the entry point's arguments.

use std::collections::HashMap;

use hetc_abi::estimate::{Operator, Term, TermId};
use hetc_dialects::{Block, Kind, Op, Predicate, Value};
use indexmap::IndexSet;

use crate::analysis::facts::comparison;
use crate::marks;

/// Terms are `f64`, so adding this rounds to a whole number.
const NO_FRACTION: i64 = 3 << 51;

#[derive(Default)]
pub struct Terms {
    pub all: IndexSet<Term>,
    /// What depends on the contents of arrays has no entry.
    typical: HashMap<Value, Typical>,
}

#[derive(Clone, Copy)]
struct Typical {
    term: TermId,
    /// Whether it is the same in every iteration.
    is_exact: bool,
}

impl Terms {
    pub fn new(entry: Block) -> Self {
        let mut terms = Self::default();
        for (word, argument) in entry.arguments().into_iter().enumerate().filter(|(_, it)| it.ty().is_integer()) {
            let mut term = terms.add(Term::Argument { word, bits: argument.ty().bits() });
            if argument.ty().bits() == 1 {
                term = terms.apply(Operator::Multiply, term, term);
            }
            terms.typical.insert(argument, Typical { term, is_exact: true });
        }
        terms
    }

    pub fn of(&self, value: Value) -> Option<TermId> {
        self.typical.get(&value).map(|typical| typical.term)
    }

    pub fn constant(&mut self, value: i64) -> TermId {
        self.add(Term::Constant(value))
    }

    pub fn apply(&mut self, operator: Operator, lhs: TermId, rhs: TermId) -> TermId {
        match (operator, self.all[lhs], self.all[rhs]) {
            (Operator::Multiply, Term::Constant(1), _) | (Operator::Add, Term::Constant(0), _) => rhs,
            (Operator::Multiply, _, Term::Constant(1)) | (Operator::Add, _, Term::Constant(0)) => lhs,
            _ => self.add(Term::Apply(operator, lhs, rhs)),
        }
    }

    pub fn apply_constant(&mut self, operator: Operator, lhs: TermId, rhs: i64) -> TermId {
        let rhs = self.constant(rhs);
        self.apply(operator, lhs, rhs)
    }

    pub fn times(&mut self, lhs: TermId, rhs: TermId) -> TermId {
        self.apply(Operator::Multiply, lhs, rhs)
    }

    pub fn on_gpu_else_one(&mut self, count: i64) -> TermId {
        let is_gpu = self.add(Term::IsGpu);
        let on_gpu = self.apply_constant(Operator::Multiply, is_gpu, count);
        self.apply_constant(Operator::Max, on_gpu, 1)
    }

    /// The chances of a branch's two sides.
    pub fn chances(&mut self, branch: Op) -> [TermId; 2] {
        let then = if branch.has(marks::VERSIONED) { self.constant(1) } else { self.chance(branch.operand(0)) };
        [then, self.complement(then)]
    }

    /// A counter is typically half way.
    pub fn set_counter(&mut self, counter: Value, trips: TermId) {
        let last = self.apply_constant(Operator::Subtract, trips, 1);
        let term = self.apply_constant(Operator::Divide, last, 2);
        self.typical.insert(counter, Typical { term, is_exact: false });
    }

    pub fn pass(&mut self, from: &[Value], to: &[Value]) {
        for (from, to) in from.iter().zip(to) {
            self.typical.extend(self.typical.get(from).map(|typical| (*to, *typical)));
        }
    }

    /// Notes the result of an operation with no region, whose operands were noted before.
    pub fn note(&mut self, op: Op) {
        let is_integer = op.result_count() == 1 && op.result(0).ty().is_integer();
        if let Some(term) = is_integer.then(|| self.formula(op)).flatten() {
            let is_exact = op.operands().iter().all(|it| self.typical.get(it).is_none_or(|known| known.is_exact));
            self.typical.insert(op.result(0), Typical { term, is_exact });
        }
    }

    fn formula(&mut self, op: Op) -> Option<TermId> {
        use Operator::*;
        let is_condition = op.result(0).ty().bits() == 1;
        let operator = match op.kind() {
            Kind::Constant => {
                return op.result(0).as_int().map(|value| self.constant(if is_condition { -value } else { value }));
            }
            Kind::Size | Kind::ExtSI | Kind::TruncI => return self.of(op.operand(0)),
            Kind::ExtUI => {
                let signed = self.of(op.operand(0))?;
                let is_negative = self.apply_constant(Less, signed, 0);
                let modulus = self.apply_constant(Multiply, is_negative, 1 << op.operand(0).ty().bits().min(62));
                return Some(self.apply(Add, signed, modulus));
            }
            Kind::IsAway => return Some(self.add(Term::IsGpu)),
            Kind::Processors => {
                let exists = self.add(if op.has(marks::GPU_ONLY) { Term::IsGpu } else { Term::Constant(1) });
                let count = self.add(Term::Processors);
                return Some(self.times(exists, count));
            }
            Kind::CmpI => return self.comparison(op),
            Kind::Trips => {
                let span = self.apply(Subtract, self.of(op.operand(1))?, self.of(op.operand(0))?);
                let steps = self.apply(Divide, span, self.of(op.operand(2))?);
                return Some(self.apply_constant(Add, steps, op.has("inclusive").into()));
            }
            Kind::Select => {
                let (chance, then, otherwise) =
                    (self.chance(op.operand(0)), self.of(op.operand(1))?, self.of(op.operand(2))?);
                let rest = self.complement(chance);
                let (then, otherwise) = (self.times(chance, then), self.times(rest, otherwise));
                return Some(self.apply(Add, then, otherwise));
            }
            Kind::XorI if is_condition => {
                let chance = self.chance(op.result(0).negation_of()?);
                return Some(self.complement(chance));
            }
            kind @ (Kind::AndI | Kind::OrI) if is_condition => {
                let [x, y] = [0, 1].map(|side| self.chance(op.operand(side)));
                return Some(self.apply(if kind == Kind::AndI { Min } else { Max }, x, y));
            }
            kind @ (Kind::ShlI | Kind::ShrSI | Kind::ShrUI) => {
                let factor = 1 << op.operand(1).as_int().filter(|count| (0..63).contains(count))?;
                let (value, factor) = (self.of(op.operand(0))?, self.constant(factor));
                return Some(if kind == Kind::ShlI { self.times(value, factor) } else { self.quotient(value, factor) });
            }
            Kind::DivSI | Kind::DivUI => return Some(self.quotient(self.of(op.operand(0))?, self.of(op.operand(1))?)),
            Kind::RemSI | Kind::RemUI => return Some(self.remainder(self.of(op.operand(0))?, self.of(op.operand(1))?)),
            Kind::AndI => {
                let (value, mask) = (self.of(op.operand(0))?, op.operand(1).as_int()?);
                let modulus = if mask < 0 { mask.checked_neg() } else { mask.checked_add(1) };
                let modulus = self.constant(modulus.filter(|it| it.count_ones() == 1)?);
                let low = self.remainder(value, modulus);
                return Some(if mask < 0 { self.apply(Subtract, value, low) } else { low });
            }
            Kind::XorI if op.operand(1).as_int() == Some(-1) => {
                return Some(self.apply(Subtract, self.of(op.operand(1))?, self.of(op.operand(0))?));
            }
            Kind::AddI => Add,
            Kind::SubI => Subtract,
            Kind::MulI => Multiply,
            Kind::MinSI | Kind::MinUI => Min,
            Kind::MaxSI | Kind::MaxUI => Max,
            _ => return None,
        };
        Some(self.apply(operator, self.of(op.operand(0))?, self.of(op.operand(1))?))
    }

    /// Rounds down.
    fn quotient(&mut self, dividend: TermId, divisor: TermId) -> TermId {
        let spare = self.apply_constant(Operator::Subtract, divisor, 1);
        let half = self.apply_constant(Operator::Divide, spare, 2);
        let lowered = self.apply(Operator::Subtract, dividend, half);
        let near = self.apply(Operator::Divide, lowered, divisor);
        let whole = self.apply_constant(Operator::Add, near, NO_FRACTION);
        self.apply_constant(Operator::Subtract, whole, NO_FRACTION)
    }

    fn remainder(&mut self, dividend: TermId, divisor: TermId) -> TermId {
        let quotient = self.quotient(dividend, divisor);
        let multiple = self.times(quotient, divisor);
        self.apply(Operator::Subtract, dividend, multiple)
    }

    fn comparison(&mut self, test: Op) -> Option<TermId> {
        let (predicate, lhs, rhs) = comparison(test.result(0), true)?;
        // Whether a product of sizes fits in 64 bits, which `nest::iterations` asks.
        if rhs.defined_by(Kind::AddI).is_some_and(|sum| sum.operand(0).defined_by(Kind::Ctlz).is_some()) {
            return Some(self.constant(1));
        }
        let [x, y] = [*self.typical.get(&lhs)?, *self.typical.get(&rhs)?];
        let (below, above) = (self.apply(Operator::Less, x.term, y.term), self.apply(Operator::Less, y.term, x.term));
        let differs = self.apply(Operator::Add, below, above);
        // Most iterations agree with the typical one, unless it has a tie between two values that vary.
        if !x.is_exact && !y.is_exact && !matches!(predicate, Predicate::Eq | Predicate::Ne) {
            let ties = self.complement(differs);
            let half = self.apply_constant(Operator::Divide, ties, 2);
            return Some(self.apply(Operator::Add, below, half));
        }
        Some(match predicate {
            Predicate::Slt | Predicate::Ult => below,
            Predicate::Ne => differs,
            Predicate::Eq => self.complement(differs),
            _ => self.complement(above),
        })
    }

    fn chance(&mut self, condition: Value) -> TermId {
        let one = self.constant(1);
        self.of(condition).unwrap_or_else(|| self.apply_constant(Operator::Divide, one, 2))
    }

    fn complement(&mut self, chance: TermId) -> TermId {
        let one = self.constant(1);
        self.apply(Operator::Subtract, one, chance)
    }

    fn add(&mut self, term: Term) -> TermId {
        self.all.insert_full(term).0
    }
}
