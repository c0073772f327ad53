//! The comparisons, clamps and remainders of a nest whose outcome is known once a counter is far enough from its ends.

use std::collections::HashMap;

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use crate::analysis::linear::{Linear, Ranges};
use crate::simplify::table_entries;

/// The periods that may have been added to keep a dividend positive.
const MAX_PERIODS: i64 = 4;
/// The furthest that a constant puts an edge from an end.
const MAX_REACH: u64 = 64;
/// No sum of a few such terms overflows.
const MAX_FACTOR: u64 = 1 << 8;
const MAX_TERM: i64 = 1 << 44;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Low,
    High,
}

pub struct Rule {
    op: Op,
    pub axis: usize,
    /// The counter plus each of these is positive past a low edge, and negative short of a high one.
    distances: Vec<(Side, Sum)>,
    /// The operands are their linear forms only while all of these are modest.
    terms: Vec<Value>,
    outcome: Outcome,
}

enum Outcome {
    Truth(bool),
    Operand(usize),
    LessPeriods(i64),
}

/// A constant, and multiples of what can be bounded before the nest.
struct Sum {
    constant: i64,
    terms: Vec<(Term, i64)>,
}

#[derive(Clone, Copy)]
enum Term {
    Fixed(Value),
    /// A counter, by its trip count.
    Below(Value),
    /// An entry of a constant table, such as one of directions.
    Between(i64, i64),
}

/// Those for the axes along which the nest reads neighbours or wraps, in the order of their operations.
pub fn of(nest: Loop) -> Vec<Rule> {
    let (finder, rules) = Finder::run(nest, (0..nest.depth()).collect());
    if rules.is_empty() {
        return rules;
    }
    let indices: Vec<_> = Access::within(nest.op()).into_iter().flat_map(|access| access.address.indices).collect();
    let is_stencil = |axis: usize| {
        let forms = indices.iter().map(|index| finder.form(*index));
        let mut walks = forms.filter(|form| form.coefficient(nest.counters()[axis]) == 1);
        let first = walks.next();
        let is_window =
            |form: &Linear| form.terms.iter().filter(|term| term.0.is_defined_inside(nest.op())).count() > 1;
        first.is_some_and(|first| is_window(&first) || walks.any(|form| form.plus(&first, -1).as_constant() != Some(0)))
    };
    let wraps = |axis: usize| rules.iter().any(|it| it.axis == axis && matches!(it.outcome, Outcome::LessPeriods(_)));
    let axes: Vec<_> = (0..nest.depth()).filter(|axis| wraps(*axis) || is_stencil(*axis)).collect();
    // A rule may rest on an earlier one, so none can simply be left out.
    if rules.iter().all(|rule| axes.contains(&rule.axis)) { rules } else { Finder::run(nest, axes).1 }
}

/// Whether the sizes let no arithmetic of the rules wrap.
pub fn are_exact(b: Builder, rules: &[Rule]) -> Value {
    let terms: IndexSet<_> = rules.iter().flat_map(|rule| rule.terms.iter().copied()).collect();
    b.all(terms.into_iter().map(|it| b.compare(Predicate::Ult, b.plus(it, b.i64(MAX_TERM)), b.i64(2 * MAX_TERM))))
}

impl Rule {
    /// The first iteration past each low edge, and the first of each high one.
    pub fn limits(&self, b: Builder) -> Vec<(Side, Value)> {
        let limit =
            |(side, sum): &(Side, Sum)| (*side, b.minus(b.i64((*side == Side::Low).into()), sum.bound(b, *side)));
        self.distances.iter().map(limit).collect()
    }

    pub fn apply(&self) {
        let (op, b) = (self.op, Builder::before(self.op));
        op.replace_with(&[match self.outcome {
            Outcome::Truth(truth) => b.bool(truth),
            Outcome::Operand(side) => op.operand(side),
            Outcome::LessPeriods(periods) => b.minus(op.operand(0), b.times(op.operand(1), b.i64(periods))),
        }]);
    }
}

impl Sum {
    fn bound(&self, b: Builder, side: Side) -> Value {
        self.terms.iter().fold(b.i64(self.constant), |sum, (term, factor)| {
            let value = match (*term, (side == Side::Low) == (*factor > 0)) {
                (Term::Fixed(value), _) => value,
                (Term::Below(_), true) => b.i64(0),
                (Term::Below(trips), false) => b.minus(trips, b.i64(1)),
                (Term::Between(least, most), is_least) => b.i64(if is_least { least } else { most }),
            };
            b.plus(sum, b.times(value, b.i64(*factor)))
        })
    }
}

struct Finder {
    nest: Loop,
    axes: Vec<usize>,
    /// What is added to a window's counter, other than a size of the nest.
    radii: IndexSet<Value>,
    ranges: Ranges,
    /// What the clamps and remainders so far come to in the interior.
    known: HashMap<Value, Linear>,
}

impl Finder {
    fn run(nest: Loop, axes: Vec<usize>) -> (Self, Vec<Rule>) {
        let (ranges, mut radii) = (Ranges::default(), IndexSet::new());
        let is_inner =
            |atom: Value| Loop::counting(atom).is_some_and(|it| it.0 != nest && nest.op().contains(it.0.op()));
        for index in Access::within(nest.op()).into_iter().flat_map(|access| access.address.indices) {
            let terms = ranges.expansion(index.defined_by(Kind::RemSI).map_or(index, |op| op.operand(0))).terms;
            if terms.iter().any(|term| is_inner(term.0)) {
                radii.extend(terms.into_iter().map(|term| term.0).filter(|atom| !nest.trips().contains(atom)));
            }
        }
        let mut finder = Self { nest, axes, radii, ranges, known: HashMap::new() };
        let rules = nest.op().descendants().into_iter().filter_map(|op| finder.rule(op)).collect();
        (finder, rules)
    }

    fn form(&self, value: Value) -> Linear {
        let Linear { constant, terms } = self.ranges.expansion(value);
        terms.into_iter().fold(Linear { constant, terms: Vec::new() }, |sum, (atom, factor)| {
            sum.plus(self.known.get(&atom).unwrap_or(&Linear::atom(atom)), factor)
        })
    }

    fn rule(&mut self, op: Op) -> Option<Rule> {
        use Kind::*;
        (matches!(op.kind(), CmpI | MinSI | MaxSI | RemSI | RemUI) && op.operand(0).ty() == Type::i64())
            .then_some(())?;
        let forms = [0, 1].map(|side| self.form(op.operand(side)));
        let sums = [self.sum(&forms[0])?, self.sum(&forms[1])?];
        let counters = self.nest.counters();
        let used: Vec<_> =
            (0..counters.len()).filter(|at| forms.iter().any(|it| it.coefficient(counters[*at]) != 0)).collect();
        let [axis] = used[..] else { return None };
        self.axes.contains(&axis).then_some(())?;
        let (distances, outcome) =
            if matches!(op.kind(), RemSI | RemUI) { self.wrap(&forms, axis) } else { self.test(op, &forms, axis) }?;
        match outcome {
            Outcome::Truth(_) => {}
            Outcome::Operand(side) => _ = self.known.insert(op.result(0), forms[side].clone()),
            Outcome::LessPeriods(periods) => {
                _ = self.known.insert(op.result(0), forms[0].clone().plus(&forms[1], -periods))
            }
        }
        let terms = sums.iter().flat_map(|sum| &sum.terms).filter_map(|(term, _)| match term {
            Term::Fixed(value) | Term::Below(value) => Some(*value),
            Term::Between(..) => None,
        });
        Some(Rule { op, axis, distances, terms: terms.collect(), outcome })
    }

    fn wrap(&self, [dividend, period]: &[Linear; 2], axis: usize) -> Option<(Vec<(Side, Sum)>, Outcome)> {
        let counter = self.nest.counters()[axis];
        let is_whole_axis = period.clone().plus(&self.form(self.nest.trips()[axis]), -1).as_constant() == Some(0);
        (is_whole_axis && dividend.coefficient(counter) == 1).then_some(())?;
        let offset = |periods: i64| dividend.clone().plus(&Linear::atom(counter), -1).plus(period, -periods);
        let readings = (0..=MAX_PERIODS).filter(|periods| self.is_near(&offset(*periods), true));
        let periods = readings.min_by_key(|periods| offset(*periods).constant.unsigned_abs())?;
        let distances = vec![(Side::Low, self.sum(&offset(periods))?), (Side::High, self.sum(&offset(periods + 1))?)];
        Some((distances, Outcome::LessPeriods(periods)))
    }

    fn test(&self, op: Op, [lhs, rhs]: &[Linear; 2], axis: usize) -> Option<(Vec<(Side, Sum)>, Outcome)> {
        let (counter, difference) = (self.nest.counters()[axis], lhs.clone().plus(rhs, -1));
        let sign = Some(difference.coefficient(counter)).filter(|sign| sign.unsigned_abs() == 1)?;
        let from_start = Linear::default().plus(&difference, sign).plus(&Linear::atom(counter), -1);
        let length = self.form(self.nest.trips()[axis]);
        // A task gets `n - 1` as an argument of its own, so whatever is subtracted may stand for the end.
        let limits = from_start.terms.iter().filter(|term| term.1 == -1 && self.is_limit(term.0));
        let ends = limits.map(|term| Linear::atom(term.0)).chain([length]);
        let readings = ends.map(|end| (Side::High, from_start.clone().plus(&end, 1)));
        // The targets have ways of their own with a clamped window whose size is not constant.
        let readings = readings.chain([(Side::Low, from_start.clone())]);
        let readings = readings.filter(|(_, offset)| self.is_near(offset, op.kind() == Kind::CmpI));
        let (side, _) = readings.min_by_key(|(_, offset)| offset.constant.unsigned_abs())?;
        let is_lhs_greater = (side == Side::Low) == (sign == 1);
        let outcome = match op.kind() {
            Kind::CmpI => Outcome::Truth(match Predicate::of(op) {
                Predicate::Eq => false,
                Predicate::Ne => true,
                Predicate::Sgt | Predicate::Sge => is_lhs_greater,
                Predicate::Slt | Predicate::Sle => !is_lhs_greater,
                _ => return None,
            }),
            kind => Outcome::Operand((is_lhs_greater == (kind == Kind::MinSI)).into()),
        };
        Some((vec![(side, self.sum(&from_start)?)], outcome))
    }

    /// Whether an offset is likely to be small beside the axis. A wrong guess only leaves no interior.
    fn is_near(&self, offset: &Linear, may_be_wide: bool) -> bool {
        let is_small = |(term, _): &(Term, i64)| match *term {
            Term::Fixed(value) => may_be_wide && self.radii.contains(&value),
            Term::Below(trips) => may_be_wide || trips.is_constant(),
            Term::Between(..) => true,
        };
        self.sum(offset).is_some_and(|sum| sum.constant.unsigned_abs() <= MAX_REACH && sum.terms.iter().all(is_small))
    }

    fn is_limit(&self, value: Value) -> bool {
        !value.is_defined_inside(self.nest.op()) && !self.radii.contains(&value)
    }

    fn sum(&self, form: &Linear) -> Option<Sum> {
        let is_fixed = |value: &Value| value.is_constant() || !value.is_defined_inside(self.nest.op());
        let term = |(atom, factor): &(Value, i64)| {
            let term = match Loop::counting(*atom) {
                _ if is_fixed(atom) => (atom.ty() == Type::i64()).then_some(Term::Fixed(*atom)),
                Some((_, trips)) => Some(trips).filter(|it| !it.is_defined_inside(self.nest.op())).map(Term::Below),
                None => table_range(*atom),
            };
            term.filter(|_| factor.unsigned_abs() <= MAX_FACTOR).map(|term| (term, *factor))
        };
        let terms = form.terms.iter().map(term).collect::<Option<_>>()?;
        (form.constant.unsigned_abs() <= MAX_TERM as u64).then_some(Sum { constant: form.constant, terms })
    }
}

fn table_range(value: Value) -> Option<Term> {
    let load = value.defined_by(Kind::Load).filter(|_| value.ty() != Type::bool())?;
    let entries = table_entries(load.operand(0), value.ty(), 0..usize::MAX)?;
    let is_near = entries.iter().all(|entry| entry.unsigned_abs() <= MAX_REACH);
    is_near.then_some(Term::Between(*entries.iter().min()?, *entries.iter().max()?))
}
