//! Questions about the program's integers, put as Presburger formulas.
//!
//! Each atom is a variable, bound by its interval and, where that is affine, by its definition. Whatever is not
//! understood is left unconstrained, so only the answer "impossible" is ever a proof.

mod definition;
mod lemmas;

use hetc_abi::MAX_ARRAY_SIZE;
use hetc_dialects::{Kind, Loop, Op, Predicate, Value};
use indexmap::IndexSet;

use super::effects::is_repeatable;
use super::facts::{OPAQUE, Path, comparison};
pub use super::isl::{Formula, Sum};
use super::linear::{Interval, Linear, Ranges};

/// Subscripts are taken not to wrap in the first 2^40 iterations of a loop.
const MAX_COUNTER: i128 = 1 << 40;
const MAX_VARIABLES: usize = 48;
const MAX_CONDITION_DEPTH: u32 = 6;
/// An assumption is dropped if it would split the problem into more cases than this.
const MAX_CASES: u64 = 64;

/// One execution of the code in `scope`, which has its own copy of each value that varies there.
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub number: usize,
    /// The operation, and the buffers that it writes.
    pub scope: Option<(Op, &'a IndexSet<Value>)>,
}

impl Instance<'_> {
    pub const SHARED: Self = Self { number: 0, scope: None };

    pub fn varies(&self, value: Value) -> bool {
        self.varies_within(value, MAX_CONDITION_DEPTH)
    }

    /// The number of the instance that has the value.
    fn copy_of(&self, value: Value) -> usize {
        if self.varies(value) { self.number } else { 0 }
    }

    fn varies_within(&self, value: Value, depth: u32) -> bool {
        let Some((_, written)) = self.scope.filter(|(scope, _)| value.is_defined_inside(*scope)) else { return false };
        let repeatable = value.definition().filter(|op| depth > 0 && is_repeatable(*op, written));
        repeatable.is_none_or(|op| op.operands().into_iter().any(|operand| self.varies_within(operand, depth - 1)))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Symbol {
    Atom(Value, usize),
    /// The quotient that goes with a remainder.
    Quotient(Value, usize),
    /// A sum of invariant atoms, after wrapping.
    Wrapped(Sum),
    /// How often a value's expansion wraps.
    Wraps(Value, usize),
    /// What this operation gives for two values, whether or not the program computes it.
    Result(Kind, [Value; 2], usize),
}

pub struct Problem<'a> {
    ranges: &'a Ranges,
    symbols: IndexSet<Symbol>,
    assumptions: Vec<Formula>,
    cases: u64,
}

impl<'a> Problem<'a> {
    pub fn new(ranges: &'a Ranges) -> Self {
        Self { ranges, symbols: IndexSet::new(), assumptions: Vec::new(), cases: 1 }
    }

    /// `None` if the problem is too hard. The question uses up the assumptions.
    pub fn is_impossible(&mut self) -> Option<bool> {
        Formula::All(std::mem::take(&mut self.assumptions)).refute(self.symbols.len())
    }

    /// Adds what the question is about.
    pub fn require(&mut self, formula: Formula) {
        self.assumptions.push(formula);
    }

    pub fn assume_path(&mut self, path: &Path, instance: Instance) {
        path.counters.iter().for_each(|counter| _ = self.exact(*counter, instance));
        for (condition, truth) in &path.conditions {
            let formula = self.condition(*condition, *truth, instance, MAX_CONDITION_DEPTH);
            self.assume(formula);
        }
    }

    /// Returns whether the condition bears on the problem.
    pub fn assume_if_relevant(&mut self, condition: Value) -> bool {
        let mentions = |value| {
            self.ranges.expansion(value).terms.iter().any(|term| self.symbols.contains(&Symbol::Atom(term.0, 0)))
        };
        let is_relevant = comparison(condition, true).is_none_or(|(_, lhs, rhs)| mentions(lhs) || mentions(rhs));
        if is_relevant && self.symbols.len() < MAX_VARIABLES / 2 {
            let formula = self.condition(condition, true, Instance::SHARED, MAX_CONDITION_DEPTH);
            self.assume(formula);
        }
        is_relevant
    }

    /// An index whose expansion is proved to be in bounds cannot have wrapped.
    pub fn assume_failure_of(&mut self, condition: Value) {
        let formula = match comparison(condition, true) {
            Some((predicate @ (Predicate::Ult | Predicate::Ule), index, size)) => {
                let index = self.sum(&self.ranges.expansion(index), Instance::SHARED);
                let size = self.exact(size, Instance::SHARED);
                let beyond = if predicate == Predicate::Ult { size.at_most(&index) } else { size.below(&index) };
                Formula::Any(vec![index.below(&Sum::constant(0)), beyond])
            }
            _ => self.condition(condition, false, Instance::SHARED, MAX_CONDITION_DEPTH),
        };
        self.require(formula);
    }

    pub fn exact(&mut self, value: Value, instance: Instance) -> Sum {
        self.sum(&self.ranges.exact(value), instance)
    }

    /// An index that is known to be in bounds.
    pub fn subscript(&mut self, index: Value, instance: Instance) -> Sum {
        let expansion = self.ranges.expansion(index);
        if cannot_wrap_into_bounds(self.ranges, &expansion, 0) {
            return self.sum(&expansion, instance);
        }
        let (varying, fixed) = expansion.terms.iter().partition(|term| instance.varies(term.0));
        let varying = Linear { constant: expansion.constant, terms: varying };
        if !cannot_wrap_into_bounds(self.ranges, &varying, 1 << 63) {
            return self.exact(index, instance);
        }
        let mut fixed = self.sum(&Linear { constant: 0, terms: fixed }, instance);
        fixed.terms.sort_unstable();
        let wrapped = self.variable(Symbol::Wrapped(fixed));
        self.sum(&varying, instance).plus(&wrapped, 1)
    }

    /// A counter's variable, with none of its bounds assumed.
    pub fn unbound_counter(&mut self, counter: Value, instance: Instance) -> usize {
        self.symbols.insert_full(Symbol::Atom(counter, instance.number)).0
    }

    /// What bounds a counter. It is exact if the loop's step is constant.
    pub fn counter_bounds(&mut self, counter: &Sum, trips: Value, instance: Instance) -> Formula {
        Formula::All(vec![Sum::constant(0).at_most(counter), self.is_below_trips(counter, trips, instance)])
    }

    fn is_below_trips(&mut self, counter: &Sum, trips: Value, instance: Instance) -> Formula {
        let source_range =
            trips.defined_by(Kind::Trips).and_then(|op| Some((op, op.operand(2).as_int().filter(|step| *step != 0)?)));
        match source_range {
            Some((op, step)) => {
                let position = self.exact(op.operand(0), instance).plus(counter, step.into());
                let end = self.exact(op.operand(1), instance);
                let (lesser, greater) = if step > 0 { (position, end) } else { (end, position) };
                if op.has("inclusive") { lesser.at_most(&greater) } else { lesser.below(&greater) }
            }
            None => counter.below(&self.exact(trips, instance)),
        }
    }

    fn assume(&mut self, formula: Formula) {
        let cases = self.cases.saturating_mul(formula.cases().max(1));
        if cases <= MAX_CASES {
            self.cases = cases;
            self.assumptions.push(formula);
        }
    }

    fn variable(&mut self, symbol: Symbol) -> Sum {
        Sum::variable(self.symbols.insert_full(symbol).0)
    }

    fn sum(&mut self, form: &Linear, instance: Instance) -> Sum {
        form.terms.iter().fold(Sum::constant(form.constant), |sum, (atom, coefficient)| {
            sum.plus(&self.atom(*atom, instance), (*coefficient).into())
        })
    }

    fn atom(&mut self, atom: Value, instance: Instance) -> Sum {
        let copy = instance.copy_of(atom);
        let (number, is_new) = self.symbols.insert_full(Symbol::Atom(atom, copy));
        let variable = Sum::variable(number);
        if is_new && number < MAX_VARIABLES {
            let Interval { low, high } = self.ranges.interval(atom);
            let is_telling = |bound: i128| bound.abs() <= MAX_ARRAY_SIZE.into();
            self.assumptions.extend(is_telling(low).then(|| Sum::constant(low).at_most(&variable)));
            self.assumptions.extend(is_telling(high).then(|| variable.at_most(&Sum::constant(high))));
            if let Some(definition) = self.definition(atom, &variable, copy, instance) {
                self.assume(definition);
            }
        }
        variable
    }

    /// Something that follows from the condition's having this truth.
    fn condition(&mut self, condition: Value, truth: bool, instance: Instance, depth: u32) -> Formula {
        if let Some(known) = condition.as_int() {
            return if (known != 0) == truth { Formula::TRUE } else { Formula::Any(Vec::new()) };
        }
        if let Some((predicate, lhs, rhs)) = comparison(condition, truth) {
            return self.comparison(predicate, lhs, rhs, instance);
        }
        let Some(op) = condition.definition().filter(|op| depth > 0 && !op.has(OPAQUE)) else { return Formula::TRUE };
        let mut part = |value, truth| self.condition(value, truth, instance, depth - 1);
        let (test, then, otherwise) = match op.kind() {
            Kind::XorI => return condition.negation_of().map_or(Formula::TRUE, |positive| part(positive, !truth)),
            Kind::AndI | Kind::OrI => {
                let parts = vec![part(op.operand(0), truth), part(op.operand(1), truth)];
                return if (op.kind() == Kind::AndI) == truth { Formula::All(parts) } else { Formula::Any(parts) };
            }
            Kind::Select => (op.operand(0), op.operand(1), op.operand(2)),
            Kind::If => (
                op.operand(0),
                op.block(0).yielded()[condition.position()],
                op.block(1).yielded()[condition.position()],
            ),
            _ => return Formula::TRUE,
        };
        choice(part(test, true), part(then, truth), part(test, false), part(otherwise, truth))
    }

    fn comparison(&mut self, predicate: Predicate, lhs: Value, rhs: Value, instance: Instance) -> Formula {
        let is_unsigned = matches!(predicate, Predicate::Ult | Predicate::Ule);
        if is_unsigned && self.ranges.interval(rhs).low < 0 {
            return Formula::TRUE;
        }
        let (x, y) = (self.exact(lhs, instance), self.exact(rhs, instance));
        let order = match predicate {
            Predicate::Eq => x.equals(&y),
            Predicate::Ne => x.differs(&y),
            Predicate::Slt | Predicate::Ult => x.below(&y),
            _ => x.at_most(&y),
        };
        if is_unsigned { Formula::All(vec![Sum::constant(0).at_most(&x), order]) } else { order }
    }
}

/// Whether the form, give or take `slack`, is too small to be congruent to a valid index other than itself.
pub fn cannot_wrap_into_bounds(ranges: &Ranges, form: &Linear, slack: i128) -> bool {
    let reach = form.interval(|atom| match Loop::counting(atom) {
        Some(_) => ranges.interval(atom).meet(Interval { low: 0, high: MAX_COUNTER }),
        None => ranges.interval(atom),
    });
    let limit = (1 << 64) - i128::from(MAX_ARRAY_SIZE) - slack;
    -limit < reach.low && reach.high < limit
}

fn choice(yes: Formula, then: Formula, no: Formula, otherwise: Formula) -> Formula {
    Formula::Any(vec![Formula::All(vec![yes, then]), Formula::All(vec![no, otherwise])])
}
