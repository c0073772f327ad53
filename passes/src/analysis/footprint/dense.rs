//! Code that finds whether a [`Cover`] is one unbroken range of bytes, and which.
//!
//! The range may come out too small, never too large, unless a store is out of bounds; and then the call fails.

use hetc_dialects::{Builder, Kind, Op, Predicate, Value};

use super::cover::{Axis, Cover};
use super::interleave::Run;
use super::ragged::Ragged;
use super::{Extent, bytes_between};
use crate::analysis::facts::comparison;

const MAX_DEPTH: u32 = 8;

/// An index as a start and a stride for each counter. The arithmetic wraps as the index's own does.
struct Affine {
    start: Value,
    strides: Vec<(Value, Value)>,
}

/// Bytes that `scope` is sure to store, and whether they are all that the cover's stores store.
pub fn stored_bytes(b: Builder, cover: &Cover, run: Option<Run>, scope: Op) -> Option<(Extent, bool)> {
    let is_fixed = |value: &Value| !value.is_defined_inside(scope);
    cover.shape.iter().all(is_fixed).then_some(())?;
    let (mut counters, mut ragged) = (cover.counters.clone(), Vec::new());
    for (counter, trips) in counters.iter_mut().filter(|(_, trips)| !is_fixed(trips)) {
        let found = Ragged::of(b, *counter, *trips, cover, scope).filter(|_| run.is_none())?;
        *trips = found.trips;
        ragged.push(found);
    }
    let (mut shape, mut unit, mut unused) = (cover.shape.clone(), cover.unit, counters.clone());
    let (mut is_dense, mut spans) = (b.bool(true), Vec::new());
    for (position, (axis, size)) in cover.axes.iter().zip(&mut shape).enumerate() {
        spans.push(match *axis {
            Axis::Whole => [b.i64(0), *size],
            Axis::Bytes(start, end) => {
                (*size, unit) = (b.i64(cover.row_bytes()? as i64), 1);
                [start, end].map(|offset| b.i64(offset as i64))
            }
            Axis::At(index) => {
                let Affine { mut start, mut strides } = affine(b, index, cover, scope, MAX_DEPTH)?;
                let depth = |counter: Value| cover.counters.iter().position(|(known, _)| *known == counter);
                strides.sort_by_key(|(counter, by)| (by.as_int().map_or(u64::MAX, i64::unsigned_abs), depth(*counter)));
                let mut count = b.i64(run.filter(|run| run.axis == position).map_or(1, |run| run.length));
                for (counter, stride) in strides {
                    let (_, trips) = unused.remove(unused.iter().position(|(known, _)| *known == counter)?);
                    let follows_on = b.equal(b.max(stride, b.minus(b.i64(0), stride)), count);
                    is_dense = b.and(is_dense, b.or(follows_on, b.equal(trips, b.i64(1))));
                    start = b.plus(start, b.times(b.min(stride, b.i64(0)), b.minus(trips, b.i64(1))));
                    count = b.times(count, trips);
                }
                [start, b.plus(start, count)]
            }
        });
    }
    let mut runs = b.all(counters.iter().map(|(_, trips)| b.less(b.i64(0), *trips)));
    let (mut conditions, mut is_clipped) = (cover.conditions.clone(), !ragged.is_empty());
    for Ragged { axis, limit, is_valid, .. } in ragged {
        spans[axis] = [b.max(spans[axis][0], b.i64(0)), b.min(spans[axis][1], limit)];
        runs = b.and(runs, is_valid);
    }
    while let Some((condition, truth)) = conditions.pop() {
        if is_fixed(&condition) {
            runs = b.and(runs, if truth { condition } else { b.invert(condition) });
        } else if let Some(positive) = condition.negation_of() {
            conditions.push((positive, !truth));
        } else if let Some(both) = condition.defined_by(if truth { Kind::AndI } else { Kind::OrI }) {
            conditions.extend(both.operands().into_iter().map(|part| (part, truth)));
        } else {
            // A bound on a run's first element says nothing of the others.
            clip(b, comparison(condition, truth).filter(|_| run.is_none())?, cover, scope, &mut spans)?;
            is_clipped = true;
        }
    }
    if cover.is_whole() {
        return Some((Extent::whole_if(b, runs), true));
    }
    let mut is_full = b.bool(true);
    for ((&[start, end], size), axis) in spans.iter().zip(&shape).zip(&cover.axes).rev() {
        // An index that no counter moves is one element.
        let is_single = matches!(axis, Axis::At(index) if is_fixed(index));
        is_dense = b.and(is_dense, b.or(b.or(is_full, b.bool(is_single)), b.equal(b.minus(end, start), b.i64(1))));
        is_full = b.all([is_full, b.equal(start, b.i64(0)), b.equal(end, *size)]);
        runs = b.and(runs, b.less(start, end));
    }
    let corners: Vec<_> = spans.iter().map(|[start, end]| [*start, b.minus(*end, b.i64(1))]).collect();
    let extent = bytes_between(b, &corners, &shape, unit).only_if(b, b.and(runs, is_dense));
    (is_dense.as_int() != Some(0)).then_some((extent, is_dense.is_constant() && !is_clipped))
}

/// Narrows an axis to where a comparison of its index with a fixed bound holds.
fn clip(
    b: Builder,
    (predicate, lesser, greater): (Predicate, Value, Value),
    cover: &Cover,
    scope: Op,
    spans: &mut [[Value; 2]],
) -> Option<()> {
    let is_below = !greater.is_defined_inside(scope);
    let (index, bound) = if is_below { (lesser, greater) } else { (greater, lesser) };
    let axis = cover.axes.iter().position(|axis| matches!(axis, Axis::At(at) if *at == index));
    let [start, end] = &mut spans[axis.filter(|_| !bound.is_defined_inside(scope))?];
    // Neither step past the bound can wrap, and the range only ever shrinks.
    match (predicate, is_below) {
        (Predicate::Slt, true) => *end = b.min(*end, bound),
        (Predicate::Ult, true) => (*start, *end) = (b.max(*start, b.i64(0)), b.min(*end, bound)),
        (Predicate::Sle, true) => *end = b.select(b.less(bound, *end), b.plus(bound, b.i64(1)), *end),
        (Predicate::Sle, false) => *start = b.max(*start, bound),
        (Predicate::Slt, false) => *start = b.select(b.less(bound, *end), b.max(*start, b.plus(bound, b.i64(1))), *end),
        _ => return None,
    }
    Some(())
}

fn affine(b: Builder, value: Value, cover: &Cover, scope: Op, depth: u32) -> Option<Affine> {
    if !value.is_defined_inside(scope) {
        return Some(Affine { start: value, strides: Vec::new() });
    }
    if cover.counters.iter().any(|(counter, _)| *counter == value) {
        return Some(Affine { start: b.i64(0), strides: vec![(value, b.i64(1))] });
    }
    let op = value.definition().filter(|op| depth > 0 && matches!(op.kind(), Kind::AddI | Kind::SubI | Kind::MulI))?;
    let [x, y] = [0, 1].map(|position| affine(b, op.operand(position), cover, scope, depth - 1));
    let (x, y) = (x?, y?);
    match op.kind() {
        Kind::AddI => Some(x.plus(b, y)),
        Kind::SubI => Some(x.plus(b, y.times(b, b.i64(-1)))),
        _ if y.strides.is_empty() => Some(x.times(b, y.start)),
        _ => x.strides.is_empty().then(|| y.times(b, x.start)),
    }
}

impl Affine {
    fn plus(mut self, b: Builder, other: Self) -> Self {
        for (counter, stride) in other.strides {
            match self.strides.iter_mut().find(|(known, _)| *known == counter) {
                Some((_, own)) => *own = b.plus(*own, stride),
                None => self.strides.push((counter, stride)),
            }
        }
        Self { start: b.plus(self.start, other.start), ..self }
    }

    fn times(self, b: Builder, factor: Value) -> Self {
        let strides = self.strides.into_iter().map(|(counter, stride)| (counter, b.times(stride, factor))).collect();
        Self { start: b.times(self.start, factor), strides }
    }
}
