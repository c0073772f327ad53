//! Estimates how far loops run, to tell whether a restructuring could cost far more than the source.

use hetc_dialects::{Kind, Loop, Op, Value};

use crate::analysis::linear::{Linear, Ranges};

/// A range that comes within this of an axis's size goes through about all of it.
const MARGIN: u64 = 16;

/// About how many iterations a range has, if it goes in steps of one.
pub fn length(trips: Value, ranges: &Ranges) -> Option<Linear> {
    let Some(range) = trips.defined_by(Kind::Trips) else { return Some(ranges.expansion(trips)) };
    let step = range.operand(2).as_int().filter(|step| step.unsigned_abs() == 1)?;
    let [start, end] = [0, 1].map(|position| ranges.expansion(range.operand(position)));
    Some(Linear::default().plus(&end, step).plus(&start, -step))
}

/// Whether a counter takes about `size` values in a run of `nest`, or is a side of a triangle that large.
pub fn spans(counter: Value, size: Value, nest: Op, ranges: &Ranges) -> bool {
    let Some(mut fixed) = Loop::counting(counter).and_then(|(_, trips)| length(trips, ranges)) else { return false };
    let outer: Vec<_> = fixed.terms.extract_if(.., |term| Loop::counting(term.0).is_some()).map(|it| it.0).collect();
    let is_small = |form: Linear| form.as_constant().is_some_and(|gap| gap.unsigned_abs() <= MARGIN);
    let is_side = |outer: &Value| spans(*outer, size, nest, ranges);
    if is_small(fixed.clone().plus(&ranges.expansion(size), -1)) {
        outer.iter().all(|outer| outer.is_defined_inside(nest) || is_side(outer))
    } else {
        is_small(fixed) && !outer.is_empty() && outer.iter().all(is_side)
    }
}
