//! Where each stage of a row lies along their common axis.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Loop, Op, Value};
use indexmap::IndexSet;

use super::{Stage, Sweeps};
use crate::analysis::dependence::{Dependences, Meeting};
use crate::analysis::effects::{between, written_buffers};
use crate::analysis::isl::Sum;
use crate::analysis::isl::schedule::{COUNTERS, MAX_FACTOR, Statement, Touch, outermost_band};
use crate::analysis::linear::{Linear, Ranges};
use crate::wavefront::forms::{Affine, Forms, MAX_INPUT, length};
use crate::wavefront::skewing::exact;

const MAX_ACCESSES: usize = 48;
/// So many empty positions in a row never matter.
const MARGIN: i64 = 32;

/// A stage's position is `fixed + slope * row + direction * counter`.
pub struct Place {
    pub fixed: Linear,
    pub slope: i64,
    pub direction: i64,
    /// The last value of its counter, for each row.
    last: Affine,
}

pub struct Placement {
    pub places: Vec<Place>,
    /// How far the first position moves with each row, and how much further the last.
    pub slope: i64,
    pub growth: i64,
}

/// Numbers a nest's integers for the scheduler.
struct Model<'a> {
    sweeps: &'a Sweeps,
    parameters: IndexSet<Value>,
    written: IndexSet<Value>,
    ranges: Ranges,
}

impl Placement {
    pub fn find(sweeps: &Sweeps, inputs: &mut IndexSet<Value>) -> Option<Self> {
        let mut last = |stage: &Stage| {
            let Some(sweep) = stage.sweep else { return Some(Affine { factors: vec![0], fixed: Linear::default() }) };
            let last = length(sweep.trips()[0]).plus(&Linear { constant: 1, terms: Vec::new() }, -1);
            let [last] = Forms::new(&[sweeps.outer], &[sweep]).ceilings(&last, inputs)?.try_into().ok()?;
            Some(last)
        };
        let lasts: Vec<_> = sweeps.stages.iter().map(&mut last).collect::<Option<_>>()?;
        let model = Model::of(sweeps)?;
        let statements: Vec<_> = sweeps.stages.iter().map(|stage| model.statement(stage)).collect();
        let places = outermost_band(&statements, model.parameters.len()).into_iter().find_map(|functions| {
            let all = functions.iter().zip(&sweeps.stages).zip(&lasts);
            all.map(|((function, stage), last)| model.place(function, stage, last)).collect::<Option<Vec<_>>>()
        })?;
        inputs.extend(places.iter().flat_map(|place| &place.fixed.terms).map(|term| term.0));
        let slopes = || places.iter().flat_map(|it| [it.slope, it.slope + it.direction * it.last.factors[0]]);
        let (slope, growth) = (slopes().min()?, slopes().max()? - slopes().min()?);
        keeps_order_in_rows(sweeps, &places).then_some(Self { places, slope, growth })
    }

    /// Whether the first row and the last are at most twice as wide as their stages are long.
    pub fn is_dense(&self, b: Builder, rows: Value) -> Value {
        let [_, width] = self.first_row(b);
        b.all([b.i64(0), rows].map(|row| {
            let at_row = |start: Value, slope: i64| b.plus(start, b.times(row, b.i64(slope)));
            let length = |it: &Place| at_row(b.plus(it.last.fixed.evaluate(b), b.i64(1)), it.last.factors[0]);
            let total = self.places.iter().fold(b.i64(MARGIN), |total, it| b.plus(total, b.max(length(it), b.i64(0))));
            b.less(at_row(width, self.growth), b.plus(total, total))
        }))
    }

    /// Its least position, and its width.
    pub fn first_row(&self, b: Builder) -> [Value; 2] {
        let ends = |it: &Place| [it.fixed.clone(), it.fixed.clone().plus(&it.last.fixed, it.direction)];
        let [first, last] = [-1, 1].map(|side: i64| {
            let mut outermost: Vec<Linear> = Vec::new();
            for end in self.places.iter().flat_map(ends) {
                let beyond = |known: &Linear| end.clone().plus(known, -1).as_constant().map(|it| it * side > 0);
                match outermost.iter_mut().find(|known| beyond(known).is_some()) {
                    Some(known) if beyond(known) == Some(true) => *known = end,
                    Some(_) => {}
                    None => outermost.push(end),
                }
            }
            let values = outermost.iter().map(|end| end.evaluate(b));
            values.reduce(|x, y| if side < 0 { b.min(x, y) } else { b.max(x, y) }).expect("a stage")
        });
        [first, b.plus(b.minus(last, first), b.i64(1))]
    }
}

impl<'a> Model<'a> {
    fn of(sweeps: &'a Sweeps) -> Option<Self> {
        let (root, ranges) = (sweeps.outer.op(), Ranges::default());
        let mut written = written_buffers(root);
        written.retain(|buffer| !buffer.is_defined_inside(root));
        let accesses: Vec<_> = Access::within(root).into_iter().filter(|it| written.contains(&it.buffer())).collect();
        (accesses.len() <= MAX_ACCESSES).then_some(())?;
        let lengths = root.descendants().into_iter().filter_map(Loop::of).flat_map(Loop::trips).map(length);
        let values = lengths.flat_map(|it| it.terms).map(|term| term.0);
        let values = values.chain(accesses.into_iter().flat_map(|access| access.address.indices));
        let atoms = values.flat_map(|value| ranges.expansion(value).terms).map(|term| term.0);
        let parameters = atoms.filter(|atom| !atom.is_defined_inside(root)).collect();
        Some(Self { sweeps, parameters, written, ranges })
    }

    /// Conditions are left out, and the outer loop has no end.
    fn statement(&self, stage: &Stage) -> Statement {
        let (own, is_first) = (Sum::variable(1), Sum::constant(0).plus(&Sum::variable(1), -1));
        let end = stage.sweep.and_then(|sweep| self.room(sweep, stage, &[]));
        let domain = vec![Sum::variable(0), own, end.unwrap_or(is_first.clone())];
        let touch = |access: Access| {
            let top = stage.sweep.map(Loop::op).filter(|sweep| sweep.contains(access.op));
            let within: Vec<_> =
                between(access.op, top.unwrap_or(self.sweeps.outer.op())).filter_map(Loop::of).collect();
            let locals: Vec<_> = within.iter().flat_map(|inner| inner.counters()).collect();
            let starts = locals.iter().filter_map(|local| self.sum(&Linear::atom(*local), stage, &locals));
            let ends = within.iter().filter_map(|inner| self.room(*inner, stage, &locals));
            let index = |index: &Value| self.sum(&Linear::atom(*index), stage, &locals);
            Some(Touch {
                array: self.written.get_index_of(&access.buffer())?,
                writes: access.writes(),
                indices: access.address.indices.iter().map(index).collect(),
                bounds: starts.chain(ends).chain(top.is_none().then(|| is_first.clone())).collect(),
            })
        };
        let accesses = stage.ops().into_iter().flat_map(Op::with_descendants).filter_map(Access::of);
        Statement { domain, touches: accesses.filter_map(touch).collect() }
    }

    /// How many iterations of a loop are still to come.
    fn room(&self, inner: Loop, stage: &Stage, locals: &[Value]) -> Option<Sum> {
        let left = length(inner.trips()[0]).plus(&Linear { constant: 1, terms: vec![(inner.counters()[0], 1)] }, -1);
        self.sum(&left, stage, locals)
    }

    fn sum(&self, form: &Linear, stage: &Stage, locals: &[Value]) -> Option<Sum> {
        let counters = [Some(self.sweeps.outer), stage.sweep].map(|level| level.map(|it| it.counters()[0]));
        let variables = || counters.into_iter().chain(self.parameters.iter().chain(locals).copied().map(Some));
        let start = Linear { constant: form.constant, terms: Vec::new() };
        let form =
            form.terms.iter().fold(start, |sum, (value, factor)| sum.plus(&self.ranges.expansion(*value), *factor));
        form.terms.iter().try_fold(Sum::constant(form.constant), |sum, (atom, factor)| {
            Some(sum.plus(&Sum::variable(variables().position(|it| it == Some(*atom))?), (*factor).into()))
        })
    }

    /// A sweep must take one position for each iteration, and go backwards only if it is parallel.
    fn place(&self, function: &Sum, stage: &Stage, last: &Affine) -> Option<Place> {
        let is_small = function.terms.iter().all(|term| term.1.abs() <= MAX_FACTOR.into());
        (is_small && function.constant.abs() <= MAX_INPUT.into()).then_some(())?;
        let factor = |variable| function.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1 as i64);
        let terms = (COUNTERS..).zip(&self.parameters).map(|(number, parameter)| (*parameter, factor(number)));
        let fixed = Linear { constant: function.constant as i64, terms: terms.filter(|term| term.1 != 0).collect() };
        let direction = match (stage.sweep, factor(1)) {
            (None, _) | (_, 1) => 1,
            (Some(sweep), -1) if sweep.is_parallel() && stage.head.is_empty() => -1,
            _ => return None,
        };
        Some(Place { fixed, slope: factor(0), direction, last: last.clone() })
    }
}

/// Whether nothing that a stage touches comes at a lower position in a later stage of the same row.
fn keeps_order_in_rows(sweeps: &Sweeps, places: &[Place]) -> bool {
    let (dependences, row) = (Dependences::of(sweeps.outer), sweeps.outer.counters()[0]);
    let located = |access: &Access| {
        let at =
            sweeps.stages.iter().position(|it| it.ops().iter().any(|op| *op == access.op || op.contains(access.op)));
        let at = at.expect("a free statement touches nothing that is written");
        let (Place { fixed, slope, direction, .. }, sweep) = (&places[at], sweeps.stages[at].sweep);
        let own = sweep.filter(|it| it.op().contains(access.op)).map(|it| (it.counters()[0], *direction));
        (at, fixed.clone().plus(&Linear { constant: 0, terms: own.into_iter().chain([(row, *slope)]).collect() }, 1))
    };
    let is_kept = |first: &Access, second: &Access| {
        let [(earlier, from), (later, to)] = [first, second].map(located);
        earlier >= later
            || !first.writes() && !second.writes()
            || Meeting::Never
                == dependences.meeting_where(first, second, |problem, [one, other]| {
                    let rows = [one, other].map(|instance| problem.exact(row, instance));
                    let positions = [exact(problem, &from, one), exact(problem, &to, other)];
                    problem.require(rows[0].equals(&rows[1]));
                    problem.require(positions[1].below(&positions[0]));
                })
    };
    dependences.accesses.values().all(|same| same.iter().all(|first| same.iter().all(|it| is_kept(first, it))))
}
