//! What an atom's own operation says of it.

use hetc_dialects::{Kind, Loop, Op, Value};

use super::{Formula, Instance, Problem, Sum, Symbol, choice};
use crate::analysis::linear::{Induction, Interval, start_and_next, stepped_range};

/// A sum with a greater coefficient is meant to wrap.
const MAX_COEFFICIENT: u64 = 1 << 10;

impl Problem<'_> {
    pub(super) fn definition(
        &mut self,
        atom: Value,
        variable: &Sum,
        copy: usize,
        instance: Instance,
    ) -> Option<Formula> {
        if let Some((_, trips)) = Loop::counting(atom) {
            return Some(self.counter_bounds(variable, trips, instance));
        }
        if let Some(induction) = Induction::of(atom, self.ranges) {
            return Some(self.induction_bounds(variable, &induction, instance));
        }
        let op = atom.definition().filter(|_| (2..=64).contains(&atom.ty().bits()))?;
        let constant = || op.operand(1).as_int().map(i128::from).filter(|constant| *constant > 0);
        let (divisor, truncates) = match op.kind() {
            Kind::MinSI | Kind::MaxSI => {
                let [x, y] = [0, 1].map(|position| self.exact(op.operand(position), instance));
                let (if_less, otherwise) = if op.kind() == Kind::MinSI { (&x, &y) } else { (&y, &x) };
                return Some(choice(x.below(&y), variable.equals(if_less), y.at_most(&x), variable.equals(otherwise)));
            }
            Kind::Select => {
                let [yes, no] = [true, false].map(|truth| self.condition(op.operand(0), truth, instance, 2));
                let [x, y] = [1, 2].map(|position| self.exact(op.operand(position), instance));
                return Some(choice(yes, variable.equals(&x), no, variable.equals(&y)));
            }
            Kind::MulI => {
                let range = stepped_range(op).filter(|_| self.ranges.is_exact_product(op))?;
                let [low, high, step] = [0, 1, 2].map(|position| self.exact(range.operand(position), instance));
                let (position, zero) = (low.clone().plus(variable, 1), Sum::constant(0));
                let before = |x: &Sum, y: &Sum| if range.has("inclusive") { x.at_most(y) } else { x.below(y) };
                let rising = Formula::All(vec![low.at_most(&position), before(&position, &high)]);
                let falling = Formula::All(vec![position.at_most(&low), before(&high, &position)]);
                return Some(choice(zero.below(&step), rising, step.below(&zero), falling));
            }
            Kind::Trips if self.ranges.interval(atom).high < i64::MAX.into() => {
                op.operand(2).as_int().filter(|step| *step != 0)?;
                // It is the first value that the counter does not take.
                let (zero, last) = (Sum::constant(0), variable.clone().plus(&Sum::constant(1), -1));
                let ran = Formula::Any(vec![variable.equals(&zero), self.counter_bounds(&last, atom, instance)]);
                let Formula::NotNegative(room) = self.is_below_trips(variable, atom, instance) else { return None };
                return Some(Formula::All(vec![ran, room.below(&zero)]));
            }
            Kind::RemSI if !op.operand(1).is_constant() => {
                let divisor = self.exact(op.operand(1), instance);
                return Some(Formula::Any(vec![variable.below(&divisor), divisor.at_most(&Sum::constant(0))]));
            }
            Kind::DivSI | Kind::RemSI => (constant()?, self.ranges.interval(op.operand(0)).low < 0),
            Kind::DivUI | Kind::RemUI if self.ranges.interval(op.operand(0)).low >= 0 => (constant()?, false),
            Kind::RemUI => (constant().filter(|modulus| modulus.count_ones() == 1)?, false),
            Kind::ShrSI => (1 << constant().filter(|count| *count < 63)?, false),
            Kind::AndI if constant().is_some_and(|mask| (mask + 1).count_ones() == 1) => (constant()? + 1, false),
            Kind::AndI | Kind::OrI | Kind::XorI => {
                return Some(variable.equals(&self.bitwise(op.kind(), op, instance)?));
            }
            _ => return None,
        };
        let dividend = self.unwrapped(op.operand(0), instance);
        let is_remainder = matches!(op.kind(), Kind::RemSI | Kind::RemUI | Kind::AndI);
        let quotient = if is_remainder { self.variable(Symbol::Quotient(atom, copy)) } else { variable.clone() };
        let (rest, zero) = (dividend.clone().plus(&quotient, -divisor), Sum::constant(0));
        let mut rounding = Formula::All(vec![zero.at_most(&rest), rest.below(&Sum::constant(divisor))]);
        if truncates {
            let upwards = Formula::All(vec![Sum::constant(-divisor).below(&rest), rest.at_most(&zero)]);
            rounding = choice(zero.at_most(&dividend), rounding, dividend.below(&zero), upwards);
        }
        Some(if is_remainder { Formula::All(vec![rounding, variable.equals(&rest)]) } else { rounding })
    }

    /// As [`Problem::exact`], but a value that may wrap stays tied to its expansion, and so keeps its parity.
    pub(super) fn unwrapped(&mut self, value: Value, instance: Instance) -> Sum {
        let (exact, expansion) = (self.exact(value, instance), self.ranges.expansion(value));
        let wraps = Symbol::Wraps(value, instance.copy_of(value));
        let is_small = expansion.terms.iter().all(|term| term.1.unsigned_abs() <= MAX_COEFFICIENT);
        if is_small && self.ranges.exact(value).terms != expansion.terms && !self.symbols.contains(&wraps) {
            let Interval { low, high } = Interval::of_type(value.ty());
            let wrapped = self.sum(&expansion, instance).plus(&self.variable(wraps), 2 * low);
            let parts =
                [exact.equals(&wrapped), Sum::constant(low).at_most(&exact), exact.at_most(&Sum::constant(high))];
            self.assumptions.extend(parts);
        }
        exact
    }

    /// An and, or or xor of the operation's operands, in terms of the bits that they share.
    pub(super) fn bitwise(&mut self, kind: Kind, op: Op, instance: Instance) -> Option<Sum> {
        let mut operands = [op.operand(0), op.operand(1)];
        // Nothing would come of following a hash function.
        let mut atoms = operands.iter().flat_map(|operand| self.ranges.expansion(*operand).terms);
        atoms.all(|(atom, _)| atom.definition().is_none() || !instance.varies(atom)).then_some(())?;
        operands.sort_by_key(|operand| !instance.varies(*operand));
        let symbol = Symbol::Result(Kind::AndI, operands, instance.copy_of(operands[0]));
        let is_new = !self.symbols.contains(&symbol);
        let shared = self.variable(symbol);
        if is_new && self.has_one_bit_at_most(operands[1]) {
            let bit = self.exact(operands[1], instance);
            self.assume(Formula::Any(vec![shared.equals(&Sum::constant(0)), shared.equals(&bit)]));
        }
        if kind == Kind::AndI {
            return Some(shared);
        }
        let [x, y] = operands.map(|operand| self.exact(operand, instance));
        Some(x.plus(&y, 1).plus(&shared, if kind == Kind::OrI { -1 } else { -2 }))
    }

    /// As in `1 << s`, or a `while` variable that starts so and is doubled or halved.
    fn has_one_bit_at_most(&self, value: Value) -> bool {
        let is_power = |value: Value| value.as_int().is_some_and(|it| it > 0 && it.count_ones() == 1);
        let shifted = |value: Value| {
            let op = value.definition()?;
            let keeps_bit = match op.kind() {
                Kind::ShlI | Kind::ShrUI => true,
                Kind::AddI => op.operand(0) == op.operand(1),
                Kind::MulI => is_power(op.operand(1)),
                Kind::ShrSI => self.ranges.interval(op.operand(0)).low >= 0,
                Kind::DivSI => is_power(op.operand(1)) && self.ranges.interval(op.operand(0)).low >= 0,
                _ => false,
            };
            keeps_bit.then(|| op.operand(0))
        };
        let source = |value: Value| std::iter::successors(Some(value), |it| shifted(*it)).last().unwrap_or(value);
        let first = source(value);
        is_power(first)
            || start_and_next(first).is_some_and(|[start, next]| is_power(source(start)) && source(next) == first)
    }

    fn induction_bounds(&mut self, variable: &Sum, induction: &Induction, instance: Instance) -> Formula {
        let mut parts = Vec::new();
        for (floor, gap) in &induction.floors {
            parts.push(self.exact(*floor, instance).plus(&Sum::constant(*gap), 1).at_most(variable));
        }
        for (ceiling, gap) in &induction.ceilings {
            parts.push(match *gap == 1 && induction.interval.low >= 0 {
                true => self.counter_bounds(variable, *ceiling, instance),
                false => variable.clone().plus(&Sum::constant(*gap), 1).at_most(&self.exact(*ceiling, instance)),
            });
        }
        Formula::All(parts)
    }
}
