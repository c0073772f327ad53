//! Finds the stores that fill each other's gaps, as `a[2 * i]` and `a[2 * i + 1]` do.

use hetc_dialects::Value;

use super::cover::{Axis, Cover};
use crate::analysis::effects::same_values;
use crate::analysis::linear::Ranges;

/// So many neighbouring elements along an axis, from a cover's own on.
#[derive(Clone, Copy)]
pub struct Run {
    pub axis: usize,
    pub length: i64,
}

/// If `covers` has one for each gap that `first` leaves after its elements: the run, and `first` with all their stores.
pub fn starting_at(first: &Cover, covers: &[Cover], ranges: &Ranges) -> Option<(Cover, Run)> {
    first.axes.iter().enumerate().find_map(|(axis, selection)| {
        let Axis::At(index) = *selection else { return None };
        let form = ranges.expansion(index);
        let strides = first.counters.iter().map(|(counter, _)| form.coefficient(*counter).saturating_abs());
        let length = strides.filter(|stride| *stride > 0).min().filter(|stride| *stride > 1)?;
        let mut joined = first.clone();
        for gap in 1..length {
            joined.stores.extend(&covers.iter().find(|other| is_shifted(other, first, (axis, gap), ranges))?.stores);
        }
        Some((joined, Run { axis, length }))
    })
}

fn is_shifted(cover: &Cover, origin: &Cover, (shifted, by): (usize, i64), ranges: &Ranges) -> bool {
    let distance = |x: Value, y: Value| ranges.expansion(x).plus(&ranges.expansion(y), -1).as_constant();
    let fits = |(axis, pair): (usize, (&Axis, &Axis))| match pair {
        (Axis::At(x), Axis::At(y)) => distance(*x, *y) == Some(if axis == shifted { by } else { 0 }),
        (Axis::Bytes(start, end), Axis::Bytes(from, to)) => (start, end) == (from, to),
        pair => matches!(pair, (Axis::Whole, Axis::Whole)),
    };
    cover.unit == origin.unit
        && same_values(&cover.shape, &origin.shape)
        && cover.counters == origin.counters
        && cover.conditions == origin.conditions
        && cover.axes.iter().zip(&origin.axes).enumerate().all(fits)
}
