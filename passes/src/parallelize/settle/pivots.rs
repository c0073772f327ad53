//! Index-set splitting: cuts a loop's range into parts within which no two iterations meet.
//!
//! That works where each meeting involves one *pivot* iteration, such as the row that all others read, or lies between
//! the two halves of a reversal. The parts run in their order, so the result is exactly the sequential one.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use crate::analysis::accumulator::Chain;
use crate::analysis::dependence::{Conflict, Dependences};
use crate::analysis::effects::same_values;
use crate::analysis::facts::{Path, comparison};
use crate::analysis::linear::Linear;
use crate::marks;

/// Each part is a copy of the loop.
const MAX_PLACES: usize = 2;
const MAX_OPERATIONS: usize = 300;
/// A shorter loop has too few iterations to share out.
const MIN_TRIPS: i64 = 17;

/// The forms wrap as the indices do.
enum Place {
    Pivot(Linear),
    /// What the counters of two iterations that meet add up to.
    Mirror(Linear),
}

pub fn suits(nest: Loop) -> bool {
    places(nest).is_some()
}

/// Returns the parts.
pub fn cut(nest: Loop) -> Option<Vec<Op>> {
    let (places, b) = (places(nest)?, Builder::before(nest.op()));
    let (zero, one) = (b.i64(0), b.i64(1));
    let end = b.max(nest.trips()[0], zero);
    let after = |counter| b.plus(b.min(counter, b.minus(end, one)), one);
    let mut edges: Vec<Value> = Vec::new();
    for place in &places {
        let own = match place {
            Place::Pivot(form) if form.as_constant() == Some(0) => vec![after(zero)],
            Place::Pivot(form) => vec![b.min(form.evaluate(b), end), after(form.evaluate(b))],
            Place::Mirror(form) => vec![after(b.shift_right(form.evaluate(b), one))],
        };
        for mut edge in own.into_iter().map(|edge| b.max(edge, zero)) {
            for sorted in &mut edges {
                (*sorted, edge) = (b.min(*sorted, edge), b.max(*sorted, edge));
            }
            edges.push(edge);
        }
    }
    let (edges, mut values) = ([&[zero], &edges[..], &[end]].concat(), nest.inits());
    let part = |range: &[Value]| {
        let part = b.for_(b.minus(range[1], range[0]), &values, |b, counter, carried| {
            b.clone_block(nest.body(), &[&[b.plus(range[0], counter)], carried].concat(), &mut Mapping::default())
        });
        values = part.op().results();
        part.op().with_flag(marks::INDEPENDENT, true)
    };
    let parts = edges.windows(2).map(part).collect();
    nest.op().replace_with(&values);
    Some(parts)
}

/// The dependences of a loop that only loads and stores, and whose variables can combine in any order.
pub fn plain_dependences(nest: Loop) -> Option<Dependences> {
    let is_exact = |slot| Chain::of_carried(nest, slot).is_ok_and(|chain| !chain.values[0].ty().is_float());
    let is_plain = |op: &Op| !matches!(op.kind(), Kind::Swap | Kind::Move | Kind::Atomic | Kind::Cas);
    ((0..nest.op().result_count()).all(is_exact) && nest.op().descendants().iter().all(is_plain))
        .then(|| Dependences::of(nest))
}

fn places(nest: Loop) -> Option<Vec<Place>> {
    let is_short = nest.trips()[0].as_int().is_some_and(|trips| trips < MIN_TRIPS);
    if is_short || nest.op().descendants().len() > MAX_OPERATIONS {
        return None;
    }
    let (dependences, mut found) = (plain_dependences(nest)?, Vec::<Place>::new());
    for conflict in dependences.accesses.keys().flat_map(|buffer| dependences.conflicts(*buffer, nest.counters()[0])) {
        let offers = explanations(&conflict, &dependences);
        if !offers.iter().any(|offer| found.iter().any(|known| known.is_same_as(offer))) {
            found.push(offers.into_iter().next().filter(|_| found.len() < MAX_PLACES)?);
        }
    }
    (!found.is_empty()).then_some(found)
}

/// The places of which each alone keeps the two accesses apart.
fn explanations(Conflict { write, other, .. }: &Conflict, dependences: &Dependences) -> Vec<Place> {
    let (nest, counter) = (dependences.nest.op(), dependences.nest.counters()[0]);
    // A value as a multiple of the counter, plus something fixed.
    let line = |value: Value| {
        let form = dependences.facts.ranges.expansion(value);
        let slope = form.coefficient(counter);
        let rest = form.plus(&Linear::atom(counter), slope.wrapping_neg());
        (value.ty() == Type::i64() && rest.terms.iter().all(|term| !term.0.is_defined_inside(nest)))
            .then_some((slope, rest))
    };
    let solve = |x: Value, y: Value| {
        let ((own, from), (theirs, to)) = (line(x)?, line(y)?);
        let gap = |sign| Linear::default().plus(&to, sign).plus(&from, -sign);
        match (own, theirs) {
            (1 | -1, 0) => Some(Place::Pivot(gap(own))),
            (0, 1 | -1) => Some(Place::Pivot(gap(-theirs))),
            (1, -1) | (-1, 1) => Some(Place::Mirror(gap(own))),
            _ => None,
        }
    };
    let tests = [write, other].map(|access: &Access| Path::to(access.op, nest).conditions).concat();
    let tests = tests.into_iter().filter_map(|(condition, truth)| comparison(condition, truth));
    let by_test = tests.filter(|test| test.0 == Predicate::Eq).filter_map(|(_, x, y)| solve(x, y));
    let (one, two) = (&write.address, &other.address);
    let axes = one.indices.iter().zip(&two.indices).filter(|_| same_values(&one.shape, &two.shape));
    let by_test = by_test.filter(|place| matches!(place, Place::Pivot(_)));
    by_test.chain(axes.filter_map(|(x, y)| solve(*x, *y))).collect()
}

impl Place {
    fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Pivot(x), Self::Pivot(y)) | (Self::Mirror(x), Self::Mirror(y)) => {
                x.clone().plus(y, -1).as_constant() == Some(0)
            }
            _ => false,
        }
    }
}
