//! Stencils that treat the edges of their grid apart: by a test, by a clamp, or by wrapping as `(i + n - 1) % n` does.
//!
//! Each of those keeps a nest from vectors and tiles, and changes nothing away from the edges. So a large nest becomes
//! one for the *interior*, which has none, and one for the two edges of each axis.

mod rules;

use hetc_dialects::{Builder, Kind, Loop, Mapping, Value};
use rules::Side;

use crate::analysis::effects::holds;
use crate::rows::{Uneven, may_outrun_failure};
use crate::simplify::simplify;
use crate::{join_launches, marks, nest};

const MAX_AXES: usize = 4;
const MAX_OPERATIONS: usize = 400;
/// Shorter rows would lose much of their vectors with their ends.
const MIN_ROW: i64 = 24;

/// Some of an axis's iterations: `count` of them, which leave out `length` from `start` on.
#[derive(Clone, Copy)]
struct Part {
    count: Value,
    start: Value,
    length: Value,
}

/// Returns the nests that stand for a task's. It stays for the sizes whose interior has no more than `fewest` iterations,
/// or than half of all.
pub fn peel(nest: Loop, fewest: i64) -> Vec<Loop> {
    let is_plain = nest.is_parallel()
        && nest.op().result_count() == 0
        && nest.depth() <= MAX_AXES
        && nest.op().descendants().len() <= MAX_OPERATIONS
        && !nest.op().has(marks::LIKELY_TO_FAIL)
        && !join_launches::is_joined(nest)
        && Uneven::of(nest).is_none()
        && !may_outrun_failure(nest.op(), nest)
        // A built-in takes longer than the edges' arithmetic, and may fill its vectors across rows.
        && !holds(nest.op(), &[Kind::Call]);
    let found = if is_plain { rules::of(nest) } else { Vec::new() };
    if found.is_empty() {
        return vec![nest];
    }
    let (b, trips) = (Builder::before(nest.op()), nest.trips());
    let mut ranges: Vec<_> = trips.iter().map(|trips| [b.i64(0), *trips]).collect();
    for rule in &found {
        let [first, end] = &mut ranges[rule.axis];
        for (side, limit) in rule.limits(b) {
            match side {
                Side::Low => *first = b.max(*first, limit),
                Side::High => *end = b.min(*end, limit),
            }
        }
    }
    let counts: Vec<_> = ranges.iter().map(|[first, end]| b.minus(b.max(*end, *first), *first)).collect();
    let half = b.shift_right(nest::iterations(b, &trips), b.i64(1));
    let is_large = b.less(b.max(half, b.i64(fewest)), nest::iterations(b, &counts));
    let last = nest.depth() - 1;
    let has_long_rows = b.or(b.equal(counts[last], trips[last]), b.less(b.i64(MIN_ROW), counts[last]));

    let mut nests = Vec::new();
    b.branch(b.all([rules::are_exact(b, &found), is_large, has_long_rows]), |b, peels| {
        if !peels {
            b.insert(nest.op());
            nests.push(nest);
            return Vec::new();
        }
        let mut parts: Vec<_> =
            trips.iter().map(|trips| Part { count: *trips, start: b.i64(0), length: b.i64(0) }).collect();
        for axis in (0..nest.depth()).filter(|axis| found.iter().any(|rule| rule.axis == *axis)) {
            let (first, count) = (ranges[axis][0], counts[axis]);
            parts[axis] = Part { count: b.minus(trips[axis], count), start: first, length: count };
            nests.push(restrict(copy(b, nest), &parts));
            parts[axis] = Part { count, start: b.i64(0), length: first };
        }
        let interior = copy(b, nest);
        rules::of(interior).iter().for_each(rules::Rule::apply);
        simplify(restrict(interior, &parts).op());
        nests.push(interior);
        Vec::new()
    });
    nests
}

fn copy(b: Builder, nest: Loop) -> Loop {
    Loop::of(b.clone_op(nest.op(), &mut Mapping::default())).expect("a loop")
}

fn restrict(nest: Loop, parts: &[Part]) -> Loop {
    let b = Builder::at_start(nest.body());
    for (axis, (counter, part)) in nest.counters().into_iter().zip(parts).enumerate() {
        let uses = counter.uses();
        let is_before = if part.start.as_int() == Some(0) { b.bool(false) } else { b.less(counter, part.start) };
        let position = b.select(is_before, counter, b.plus(counter, part.length));
        uses.into_iter().for_each(|(user, operand)| user.set_operand(operand, position));
        nest.op().set_operand(axis, part.count);
    }
    nest
}
