//! What is known on reaching an operation: the loops and branches around it, and the checks before it.

use hetc_dialects::{Block, Kind, Loop, Op, Predicate, Value};
use indexmap::IndexSet;

use super::effects::between;
use super::linear::{Interval, Ranges};
use super::problem::{Instance, Problem};
use crate::marks;

/// How far to look for checks, in operations and in checks found: back, and on from the function's start.
const MAX_LOOK: usize = 400;
const MAX_CHECKS: usize = 32;
/// How many of them one question may use.
const MAX_ASSUMED_CHECKS: usize = 8;
/// How many parts of one condition are looked at.
const MAX_CONJUNCTS: usize = 48;

/// On a conjunction of tests that would only crowd out the facts that matter.
pub const OPAQUE: &str = "opaque";

pub struct Facts {
    pub ranges: Ranges,
    path: Path,
    /// Newest first.
    checked: Vec<Value>,
}

/// The counters of the loops around an operation, and the conditions of the branches, with their truth.
#[derive(Default)]
pub struct Path {
    pub counters: Vec<Value>,
    pub conditions: Vec<(Value, bool)>,
}

impl Path {
    /// The way from inside `outer` to `op`.
    pub fn to(op: Op, outer: Op) -> Self {
        let mut path = Self::default();
        for inner in std::iter::once(op).chain(between(op, outer)) {
            let (block, owner) = (inner.parent_block(), inner.parent_block().owner());
            match owner.kind() {
                Kind::If if !marks::knows_condition(owner, block == owner.block(0)) => {}
                Kind::If => path.conditions.push((owner.operand(0), block == owner.block(0))),
                _ => path.counters.extend(Loop::of(owner).into_iter().flat_map(Loop::counters)),
            }
        }
        path
    }
}

impl Facts {
    pub fn at(op: Op) -> Self {
        let function = op.ancestors().take_while(|outer| outer.kind() != Kind::Module).last().unwrap_or(op);
        let earlier = std::iter::once(op)
            .chain(between(op, function))
            .flat_map(|op| std::iter::successors(op.previous(), |op| op.previous()));
        let statement = between(op, function).last().unwrap_or(op);
        let opening = function.blocks().into_iter().flat_map(Block::iter).take_while(|first| *first != statement);
        let (mut earlier, is_check) = (earlier.peekable(), |op: &Op| op.kind() == Kind::Check);
        let mut checks: IndexSet<_> = earlier.by_ref().take(MAX_LOOK).filter(is_check).take(MAX_CHECKS).collect();
        if earlier.peek().is_some() {
            checks.extend(opening.take(MAX_LOOK).filter(is_check).take(MAX_CHECKS / 2));
        }
        let (checked, path): (Vec<_>, _) =
            (checks.iter().map(|check| check.operand(0)).collect(), Path::to(op, function));
        let mut ranges = Ranges::default();
        for (condition, truth) in
            checked.iter().map(|condition| (*condition, true)).rev().chain(path.conditions.iter().rev().copied())
        {
            conjuncts(condition, truth).for_each(|(part, truth)| refine(&mut ranges, part, truth));
        }
        Self { ranges, path, checked }
    }

    /// Whether the condition is sure to hold here.
    pub fn proves(&self, condition: Value) -> bool {
        if is_plainly_true(&self.ranges, condition) {
            return true;
        }
        let mut problem = Problem::new(&self.ranges);
        problem.assume_failure_of(condition);
        self.add_to(&mut problem);
        problem.is_impossible() == Some(true)
    }

    /// Adds the facts, leaving out checks that have no bearing on the problem.
    pub fn add_to(&self, problem: &mut Problem) {
        problem.assume_path(&self.path, Instance::SHARED);
        self.checked
            .iter()
            .filter(|condition| problem.assume_if_relevant(**condition))
            .take(MAX_ASSUMED_CHECKS)
            .for_each(drop);
    }
}

/// Whether intervals alone, or a loop's own bound, decide a comparison.
pub fn is_plainly_true(ranges: &Ranges, condition: Value) -> bool {
    let Some((predicate, lhs, rhs)) = comparison(condition, true) else { return condition.as_int() == Some(-1) };
    let (x, y) = (ranges.interval(lhs), ranges.interval(rhs));
    let counts_up_to = Loop::counting(lhs).is_some_and(|(_, trips)| trips == rhs);
    match predicate {
        Predicate::Ult => counts_up_to || x.low >= 0 && x.high < y.low,
        Predicate::Ule => x.low >= 0 && x.high <= y.low,
        Predicate::Slt => x.high < y.low,
        Predicate::Sle => x.high <= y.low,
        Predicate::Ne => x.high < y.low || y.high < x.low,
        _ => false,
    }
}

/// A condition of the given truth, as an integer comparison that says "less" rather than "greater".
pub fn comparison(condition: Value, truth: bool) -> Option<(Predicate, Value, Value)> {
    let op = condition
        .defined_by(Kind::CmpI)
        .filter(|op| op.operand(0).ty().is_integer() && op.operand(0).ty().bits() <= 64)?;
    let predicate = if truth { Predicate::of(op) } else { Predicate::of(op).negated() };
    Some(match predicate {
        Predicate::Sgt | Predicate::Sge | Predicate::Ugt | Predicate::Uge => {
            (predicate.swapped(), op.operand(1), op.operand(0))
        }
        _ => (predicate, op.operand(0), op.operand(1)),
    })
}

/// Conditions, each with its truth, that follow from a condition's having this truth.
pub fn conjuncts(condition: Value, truth: bool) -> impl Iterator<Item = (Value, bool)> {
    let mut pending = vec![(condition, truth)];
    let visit = move || {
        let (condition, truth) = pending.pop()?;
        let both = condition.defined_by(if truth { Kind::AndI } else { Kind::OrI }).filter(|op| !op.has(OPAQUE));
        match (condition.negation_of(), both) {
            (Some(positive), _) => pending.push((positive, !truth)),
            (_, Some(both)) => pending.extend([(both.operand(1), truth), (both.operand(0), truth)]),
            _ => return Some(Some((condition, truth))),
        }
        Some(None)
    };
    std::iter::from_fn(visit).take(2 * MAX_CONJUNCTS).flatten()
}

fn refine(ranges: &mut Ranges, condition: Value, truth: bool) {
    let Some((predicate, lhs, rhs)) = comparison(condition, truth) else { return };
    let (x, y) = (ranges.interval(lhs), ranges.interval(rhs));
    let gap = i128::from(matches!(predicate, Predicate::Slt | Predicate::Ult));
    let (left, right) = match predicate {
        Predicate::Eq => (y, x),
        Predicate::Slt | Predicate::Sle => (Interval { high: y.high - gap, ..x }, Interval { low: x.low + gap, ..y }),
        Predicate::Ult | Predicate::Ule if y.low >= 0 => {
            (Interval { low: 0, high: y.high - gap }, Interval { low: gap, ..y })
        }
        _ => return,
    };
    ranges.refine(lhs, left);
    ranges.refine(rhs, right);
}
