//! Proves inequalities between the values that a counter takes within one iteration.
//!
//! A linear form loses its atoms from the last to the first. A branch splits the proof into cases, and an inner loop
//! that never lowers the counter gives way to what it started from. The forms speak of a counter that never wraps,
//! to which the real one is congruent.

use std::cell::Cell;
use std::collections::HashMap;

use hetc_dialects::{Block, Kind, Loop, Op, Type, Value};

use super::accumulators::Route;
use super::influence::{Influence, Slot, maker};
use crate::analysis::effects::between;
use crate::analysis::facts::Path;
use crate::analysis::linear::{Interval, Linear, Ranges};
use crate::marks;

/// The most atoms that the proofs about one counter may remove.
const BUDGET: u32 = 4000;
/// A 64-bit sum of such terms does not wrap in any time that a program runs.
const MODEST: Interval = Interval { low: -(1 << 32), high: 1 << 32 };

/// A carried integer to which iterations only add.
pub struct Counter {
    nest: Loop,
    pub slot: usize,
    influence: Influence,
    ranges: Ranges,
    /// The order in which the body's values come into being.
    ranks: HashMap<Value, usize>,
    budget: Cell<u32>,
}

impl Counter {
    pub fn new(nest: Loop, slot: usize) -> Self {
        fn rank(block: Block, ranks: &mut HashMap<Value, usize>) {
            for op in block.iter() {
                for inner in op.blocks() {
                    inner.arguments().into_iter().for_each(|argument| _ = ranks.insert(argument, ranks.len()));
                    rank(inner, ranks);
                }
                op.results().into_iter().for_each(|result| _ = ranks.insert(result, ranks.len()));
            }
        }
        let (mut ranks, influence) = (HashMap::new(), Influence::of(nest, [nest.carried()[slot]]));
        rank(nest.body(), &mut ranks);
        Self { nest, slot, influence, ranges: Ranges::default(), ranks, budget: Cell::new(BUDGET) }
    }

    pub fn bits(&self) -> u32 {
        self.nest.carried()[self.slot].ty().bits()
    }

    pub fn feeds(&self, value: Value) -> bool {
        self.influence.reaches(value)
    }

    /// A form that is congruent to the value, in as many bits as the counter has.
    pub fn form(&self, value: Value) -> Linear {
        let outer = self.ranges.expansion(value);
        let deeper = |atom: Value| match atom.definition().map(|op| (op, op.kind())) {
            Some((op, Kind::ExtUI)) if op.operand(0).ty().bits() >= self.bits() => self.form(op.operand(0)),
            _ if atom != value && atom.ty().bits() >= self.bits() => self.form(atom),
            _ => Linear::atom(atom),
        };
        outer.terms.iter().fold(constant(outer.constant), |sum, (atom, factor)| sum.plus(&deeper(*atom), *factor))
    }

    /// What an iteration adds.
    pub fn step(&self) -> Linear {
        self.form(self.nest.body().yielded()[self.slot]).plus(&Linear::atom(self.nest.carried()[self.slot]), -1)
    }

    pub fn has_steps_within(&self, most: i64) -> bool {
        [1, -1].into_iter().all(|sign| self.is_never_negative(constant(most).plus(&self.step(), sign), None))
    }

    pub fn cannot_wrap(&self) -> bool {
        let is_modest = |route: Route| route.terms.iter().all(|term| self.ranges.interval(*term).is_within(MODEST));
        self.bits() == 64 && Route::of(self.nest, self.slot, &self.influence).is_some_and(is_modest)
    }

    /// Whether an iteration in which `op` does not run adds nothing above zero.
    pub fn rises_only_with(&self, op: Op) -> bool {
        let (path, fall) = (Path::to(op, self.nest.op()), constant(0).plus(&self.step(), -1));
        between(op, self.nest.op()).all(|outer| outer.kind() == Kind::If && !outer.has(marks::VERSIONED))
            && path.conditions.iter().all(|(condition, truth)| self.holds(fall.clone(), None, &[(*condition, !truth)]))
    }

    /// Whether the form is at least zero in every iteration; or whenever `at` runs, for the values that it sees.
    pub fn is_never_negative(&self, form: Linear, at: Option<Op>) -> bool {
        self.holds(form, at, &at.map(|op| Path::to(op, self.nest.op()).conditions).unwrap_or_default())
    }

    fn holds(&self, form: Linear, at: Option<Op>, known: &[(Value, bool)]) -> bool {
        let inner = form.terms.iter().filter(|term| self.ranks.contains_key(&term.0));
        let is_maximum = |(atom, factor): &&(Value, i64)| *factor > 0 && atom.defined_by(Kind::MaxSI).is_some();
        let last = inner.max_by_key(|term| self.ranks[&term.0]).or(form.terms.iter().find(is_maximum));
        let Some((atom, factor)) = last.copied() else { return self.ranges.interval_of(&form).low >= 0 };
        let Some(left) = self.budget.get().checked_sub(1) else { return false };
        self.budget.set(left);
        let with = |value: Linear, known: &[(Value, bool)]| {
            self.holds(form.clone().plus(&Linear::atom(atom), factor.wrapping_neg()).plus(&value, factor), at, known)
        };
        if let Some((condition, sides)) = self.cases(atom) {
            let is_possible = |truth: &bool| truth_of(condition, known) != Some(!truth);
            let case = |truth: bool| with(sides[usize::from(!truth)].clone(), &[known, &[(condition, truth)]].concat());
            return [true, false].into_iter().filter(is_possible).all(case);
        }
        if let Some((_, trips)) = Loop::counting(atom) {
            let bounds = if factor > 0 { vec![constant(0)] } else { self.last_of(trips) };
            return bounds.into_iter().any(|bound| with(bound, known));
        }
        if self.feeds(atom) {
            return factor > 0 && self.floor(atom, at).is_some_and(|floor| with(floor, known));
        }
        let operands = atom.defined_by(Kind::MaxSI).filter(|_| factor > 0).into_iter().flat_map(Op::operands);
        if operands.into_iter().any(|operand| with(self.form(operand), known)) {
            return true;
        }
        let Interval { low, high } = self.ranges.interval(atom);
        let end = Interval::point(if factor > 0 { low } else { high });
        end.is_within(MODEST) && with(constant(end.low as i64), known)
    }

    /// The condition that decides between two values of an atom.
    fn cases(&self, atom: Value) -> Option<(Value, [Linear; 2])> {
        let op = atom.definition()?;
        let sides = match op.kind() {
            Kind::ExtUI if op.operand(0).ty() == Type::bool() => return Some((op.operand(0), [1, 0].map(constant))),
            _ if atom.ty().bits() < self.bits() => return None,
            Kind::Select => [1, 2].map(|side| op.operand(side)),
            Kind::If => [0, 1].map(|side| op.block(side).yielded()[atom.position()]),
            _ => return None,
        };
        Some((op.operand(0), sides.map(|side| self.form(side))))
    }

    /// Ways to state the greatest value of a counter with so many trips.
    fn last_of(&self, trips: Value) -> Vec<Linear> {
        let by_range = trips.defined_by(Kind::Trips).filter(|op| op.operand(2).as_int() == Some(1)).map(|op| {
            let span = self.form(op.operand(1)).plus(&self.form(op.operand(0)), -1);
            span.plus(&constant(i64::from(!op.has("inclusive"))), -1)
        });
        by_range.into_iter().chain([self.form(trips).plus(&constant(1), -1)]).collect()
    }

    /// A lower bound on the counter in or after an inner loop, if that never lowers it.
    fn floor(&self, atom: Value, at: Option<Op>) -> Option<Linear> {
        let Slot { owner, receivers, .. } = maker(atom).kind().is_loop().then(|| Slot::of(atom))?;
        let sent = Slot::of(atom).sent();
        let (start, current, next) = (sent[0], receivers[receivers.len() - 2], sent[sent.len() - 1]);
        let only_passes_on = owner.kind() != Kind::While || sent[1] == receivers[0];
        let rises = self.is_never_negative(self.form(next).plus(&Linear::atom(current), -1), None);
        let has_run = atom.definition().is_some() && at.is_some_and(|op| op.ancestor_in(current.block()).is_some());
        (only_passes_on && rises).then(|| self.form(if has_run { next } else { start }))
    }
}

pub fn constant(constant: i64) -> Linear {
    Linear { constant, terms: Vec::new() }
}

fn truth_of(condition: Value, known: &[(Value, bool)]) -> Option<bool> {
    if let Some(positive) = condition.negation_of() {
        return truth_of(positive, known).map(|truth| !truth);
    }
    let says = |(fact, truth): &(Value, bool)| match fact.negation_of() {
        Some(positive) => (positive == condition).then_some(!truth),
        None => (*fact == condition).then_some(*truth),
    };
    let both = || {
        let parts = condition.defined_by(Kind::AndI)?.operands();
        parts.into_iter().all(|part| known.contains(&(part, true))).then_some(true)
    };
    known.iter().find_map(says).or_else(both)
}
