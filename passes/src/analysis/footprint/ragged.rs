//! A loop whose range varies, but stops where its index reaches a fixed limit: over a block that `min` cuts short, or over
//! a thread's share of a grid. It stores what a loop of fixed length would, up to that limit.

use hetc_abi::MAX_ARRAY_SIZE;
use hetc_dialects::{Builder, Kind, Op, Predicate, Value};

use super::cover::{Axis, Cover};
use crate::analysis::effects::same_value;
use crate::analysis::linear::{Linear, Ranges};

pub struct Ragged {
    pub trips: Value,
    /// The axis that the loop walks, and the index there that it stays below.
    pub axis: usize,
    pub limit: Value,
    /// Whether nothing can have wrapped.
    pub is_valid: Value,
}

impl Ragged {
    pub fn of(b: Builder, counter: Value, trips: Value, cover: &Cover, scope: Op) -> Option<Self> {
        let range = trips.defined_by(Kind::Trips);
        let [low, high, step] = range.map_or([b.i64(0), trips, b.i64(1)], |op| [0, 1, 2].map(|at| op.operand(at)));
        (!step.is_defined_inside(scope)).then_some(())?;
        let ranges = Ranges::default();
        let is_progress = |(atom, factor): &(Value, i64)| match atom.defined_by(Kind::MulI) {
            Some(op) => *factor == 1 && op.operand(0) == counter && same_value(op.operand(1), step),
            None => *atom == counter && step.as_int() == Some(*factor),
        };
        let first_index = |(axis, selection): (usize, &Axis)| {
            let Axis::At(index) = selection else { return None };
            let mut form = ranges.expansion(*index);
            form.terms.remove(form.terms.iter().position(is_progress)?);
            Some((axis, form))
        };
        let (axis, first) = cover.axes.iter().enumerate().find_map(first_index)?;

        let fixed = |form: Linear| form.terms.iter().all(|it| !it.0.is_defined_inside(scope)).then(|| form.evaluate(b));
        let start = ranges.expansion(low);
        let mut inputs = vec![step, fixed(first.clone().plus(&start, -1)).or_else(|| fixed(start.clone()))?];
        let (mut ends, mut limits, mut lengths) = (vec![high], Vec::new(), Vec::new());
        let gap = Linear { constant: range.is_some_and(|op| op.has("inclusive")).into(), terms: Vec::new() };
        while let Some(end) = ends.pop() {
            let length = ranges.expansion(end).plus(&start, -1).plus(&gap, 1);
            match (fixed(length.clone().plus(&first, 1)), fixed(length)) {
                (Some(limit), _) => limits.push(limit),
                (_, Some(length)) => lengths.push(length),
                _ => ends.extend(end.defined_by(Kind::MinSI)?.operands()),
            }
        }
        inputs.extend(limits.iter().chain(&lengths));
        let least = |values: Vec<Value>| values.into_iter().reduce(|x, y| b.min(x, y));
        let limit = least(limits)?;
        let is_small = |value| b.compare(Predicate::Ule, value, b.i64(MAX_ARRAY_SIZE));
        let is_valid = b.and(b.all(inputs.into_iter().map(is_small)), b.less(b.i64(0), step));
        let trips = b.trips(b.i64(0), least(lengths).unwrap_or(limit), b.max(step, b.i64(1)), false);
        Some(Self { trips, axis, limit, is_valid })
    }
}
