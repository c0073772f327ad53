//! Moves a parallel loop outside the loop that holds it.
//!
//! In a triangle, the moved loop runs over all that it ever covered, and a test inside skips what is not due.

use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Value};

use super::report::Verdict;
use crate::analysis::dependence::Dependences;
use crate::analysis::effects::{holds, slice};
use crate::analysis::linear::{Linear, Ranges};
use crate::nest::extent::length;
use crate::{marks, nest, outline};

/// So many iterations with nothing to do are not worth a more complex range.
const MAX_IDLE: i64 = 16;

/// Returns the new outer and inner loops.
pub fn with_inner_loop(outer: Loop, verdict: Verdict) -> Option<(Loop, Loop)> {
    let inner = nest::only_inner_loop(outer).filter(|inner| inner.op().has(marks::INDEPENDENT))?;
    let carries = outer.op().result_count() + inner.op().result_count() > 0;
    let is_worthwhile = verdict == Verdict::Reduction || !outline::is_tiny(inner);
    if carries || !is_worthwhile || holds(outer.op(), &[Kind::Print, Kind::Swap, Kind::Move, Kind::While]) {
        return None;
    }
    let dependences = Dependences::of(outer);
    let triangle = match inner.trips()[0].is_defined_inside(outer.op()) {
        true => Some(Triangle::of(outer, inner, &dependences.facts.ranges)?),
        false => None,
    };
    // The inner loop must be parallel across all iterations of the outer one, not just within each.
    let variable = triangle.as_ref().map_or(inner.counters()[0], |triangle| triangle.variable);
    if dependences.accesses.keys().any(|buffer| dependences.conflicts(*buffer, variable).next().is_some()) {
        return None;
    }
    let (b, mut new_inner) = (Builder::before(outer.op()).at(inner.op().location()), outer);
    let (least, trips) = triangle.as_ref().map_or((b.i64(0), inner.trips()[0]), |triangle| triangle.hull(b));
    let (first, count) = match triangle.as_ref().and_then(|triangle| triangle.idle_end(&dependences.facts.ranges)) {
        // The inner range shrinks by at least one at each step from its widest, so the other steps have nothing to do.
        Some(end) => {
            let count = b.min(outer.trips()[0], trips);
            (if end == End::First { b.minus(outer.trips()[0], count) } else { b.i64(0) }, count)
        }
        None => (b.i64(0), outer.trips()[0]),
    };
    let new_outer = b.repeat(trips, |b, counter| {
        let value = b.plus(least, counter);
        new_inner = b.at(outer.op().location()).repeat(count, |b, outer_counter| match &triangle {
            Some(triangle) => triangle.clone_body(b, b.plus(first, outer_counter), value),
            None => {
                nest::clone_perfect_nest(b, [outer, inner], [&[outer_counter], &[value]], &mut Mapping::default());
            }
        });
    });
    outer.op().erase();
    Some((new_outer, new_inner))
}

/// A nest whose inner range has one fixed end, and one that only rises or only falls.
struct Triangle {
    loops: [Loop; 2],
    ends: [Value; 2],
    /// Which end moves.
    edge: usize,
    is_inclusive: bool,
    /// The inner counter, plus the start if that moves.
    variable: Value,
}

#[derive(PartialEq, Eq)]
enum End {
    First,
    Last,
}

impl Triangle {
    fn of(outer: Loop, inner: Loop, ranges: &Ranges) -> Option<Self> {
        let (scope, trips, counter) = (outer.op(), inner.trips()[0], inner.counters()[0]);
        let range = trips.defined_by(Kind::Trips);
        range.is_none_or(|range| range.operand(2).as_int() == Some(1)).then_some(())?;
        let ends = range.map_or_else(|| [Builder::before(scope).i64(0), trips], |it| [it.operand(0), it.operand(1)]);
        let edge = usize::from(!ends[0].is_defined_inside(scope));
        let is_plain = !ends[1 - edge].is_defined_inside(scope)
            && slice(ends[edge], scope).iter().all(|op| op.kind().is_pure())
            && is_monotonic(ends[edge], outer, ranges);
        let is_variable = |user: &Op| user.kind() == Kind::AddI && user.operands().contains(&ends[0]);
        let variable = match counter.users()[..] {
            _ if edge == 1 => counter,
            [sum] if is_variable(&sum) => sum.result(0),
            _ => return None,
        };
        let is_inclusive = range.is_some_and(|range| range.has("inclusive"));
        is_plain.then_some(Self { loops: [outer, inner], ends, edge, is_inclusive, variable })
    }

    /// The variable's least value, and how many it takes in all.
    fn hull(&self, b: Builder) -> (Value, Value) {
        let last = b.minus(b.max(self.loops[0].trips()[0], b.i64(1)), b.i64(1));
        let ([x, y], mut ends) = ([b.i64(0), last].map(|counter| self.edge_at(b, counter)), self.ends);
        ends[self.edge] = if self.edge == 0 { b.min(x, y) } else { b.max(x, y) };
        (if self.edge == 0 { ends[0] } else { b.i64(0) }, b.trips(ends[0], ends[1], b.i64(1), self.is_inclusive))
    }

    /// The end of the outer loop at which any number of iterations may have an empty range, as in a tall matrix.
    fn idle_end(&self, ranges: &Ranges) -> Option<End> {
        let [outer, inner] = self.loops;
        let (counter, width) = (outer.counters()[0], length(inner.trips()[0], ranges)?);
        let slope = ranges.exact(self.ends[self.edge]).coefficient(counter);
        let end = if (slope > 0) == (self.edge == 1) { End::First } else { End::Last };
        let position = if end == End::First { Some(Linear::default()) } else { length(outer.trips()[0], ranges) };
        let narrowest = position.and_then(|position| {
            let shift = position.plus(&Linear::atom(counter), -1);
            width.clone().plus(&shift, width.coefficient(counter)).as_constant()
        });
        (slope != 0 && narrowest.is_none_or(|width| width < -MAX_IDLE)).then_some(end)
    }

    fn clone_body(&self, b: Builder, outer_counter: Value, value: Value) {
        let edge = self.edge_at(b, outer_counter);
        let is_due = match (self.edge, self.is_inclusive) {
            (0, _) => b.compare(Predicate::Sle, edge, value),
            (_, true) => b.compare(Predicate::Sle, b.plus(self.ends[0], value), edge),
            (_, false) => b.less(b.plus(self.ends[0], value), edge),
        };
        // The old nest is about to go, so its counter can stand for the variable.
        self.variable.replace_uses(self.loops[1].counters()[0]);
        b.when(is_due, |b| {
            nest::clone_perfect_nest(b, self.loops, [&[outer_counter], &[value]], &mut Mapping::default());
        });
    }

    fn edge_at(&self, b: Builder, outer_counter: Value) -> Value {
        let mut mapping = Mapping::default();
        mapping.set(self.loops[0].counters()[0], outer_counter);
        b.clone_ops(&slice(self.ends[self.edge], self.loops[0].op()), &mut mapping);
        mapping.get(self.ends[self.edge])
    }
}

fn is_monotonic(value: Value, nest: Loop, ranges: &Ranges) -> bool {
    let is_clamp = |op: Op| {
        let moving: Vec<_> = op.operands().into_iter().filter(|part| part.is_defined_inside(nest.op())).collect();
        matches!((op.kind(), &moving[..]), (Kind::MinSI | Kind::MaxSI, [part]) if is_monotonic(*part, nest, ranges))
    };
    ranges.exact(value).terms.iter().all(|term| term.0 == nest.counters()[0] || !term.0.is_defined_inside(nest.op()))
        || value.definition().is_some_and(is_clamp)
}
