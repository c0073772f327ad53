//! A scan whose iterations are too heavy for one thread each, or that has several levels.
//!
//! For each level, an ordinary nest leaves every iteration's partial in memory, and a light scan of those leaves the
//! state before each. A last nest runs the iterations. These nests are mapped like any other, so the loops in an
//! iteration are shared out too.

use hetc_dialects::{Builder, Loop, Mapping, Value};

use super::passes::Job;
use super::tile::{self, Work};
use super::{Kernels, map};
use crate::scan::{Frame, Monoid, Scan, Table};
use crate::simplify::simplify;

/// Given a place in the tables, the carried values and the partial there, it gives the next carried values.
type Step<'a> = &'a dyn Fn(Builder, &[Value], &[Value], &[Value]) -> Vec<Value>;

pub fn build(frame: &Frame, scan: &Scan, kernels: &mut Kernels) {
    let (b, shape) = (Builder::before(frame.nest.op()), [frame.rows, frame.length]);
    let mut states: Vec<Table> = Vec::new();
    let known =
        |b: Builder, states: &[Table], at: &[Value]| states.iter().flat_map(|it| it.load(b, at)).collect::<Vec<_>>();
    for (level, monoid) in scan.levels.iter().enumerate() {
        let (summary, partials) = (scan.summary(level), Table::scratch(b, "partials", &monoid.partial_types(), &shape));
        each_iteration(frame, kernels, |b, at, mapping| {
            let known = known(b, &states, at);
            let next = b.clone_block(summary.body(), &[&at[1..], &known, &monoid.neutral(b)].concat(), mapping);
            partials.store(b, at, &next[known.len()..]);
        });
        states.push(Table::scratch(b, "states", &monoid.state_types(), &shape));
        scan_partials(frame, scan, level, [&partials, &states[level]], kernels);
        partials.free(b);
    }
    if scan.needs_second_pass() {
        each_iteration(frame, kernels, |b, at, mapping| {
            let (mut carried, slots) = (scan.nest.inits(), scan.levels.iter().flat_map(Monoid::slots));
            slots.zip(known(b, &states, at)).for_each(|(slot, state)| carried[slot] = state);
            b.clone_block(scan.nest.body(), &[&at[1..], &carried].concat(), mapping);
        });
    }
    states.iter().for_each(|table| table.free(b));
}

/// `body` gets the row and the iteration.
fn each_iteration(frame: &Frame, kernels: &mut Kernels, body: impl FnOnce(Builder, &[Value], &mut Mapping)) {
    let (b, is_single) = (Builder::before(frame.nest.op()), frame.rows.as_int() == Some(1));
    let each = b.par_for(&[frame.rows, frame.length][usize::from(is_single)..], &[], &[], |b, counters, _| {
        let at = [if is_single { b.i64(0) } else { counters[0] }, counters[counters.len() - 1]];
        body(b, &at, &mut frame.begin(b, at[0]));
        Vec::new()
    });
    simplify(each.op());
    map(each, kernels);
}

fn scan_partials(frame: &Frame, scan: &Scan, level: usize, [partials, states]: [&Table; 2], kernels: &mut Kernels) {
    let (b, monoid) = (Builder::before(scan.nest.op()), &scan.levels[level]);
    let inits = monoid.pick(&scan.nest.inits());
    let pattern = |inits: &[Value], step: Step| -> Loop {
        let each = b.for_(frame.length, inits, |b, counter, carried| {
            let at = [b.linearize(&frame.nest.counters(), &frame.nest.trips()), counter];
            step(b, &at, carried, &partials.load(b, &at))
        });
        tile::number_inputs(each);
        each
    };
    let summary = pattern(&monoid.neutral(b), &|_, _, _, partial| partial.to_vec());
    let body = pattern(&inits, &|b, at, state, partial| {
        states.store(b, at, state);
        monoid.advance(b, state, partial)
    });
    let work = Work { monoid, summary, body, order: (0..inits.len()).collect() };
    Job { frame, work, inits, has_effects: scan.needs_second_pass() || level + 1 < scan.levels.len() }.build(kernels);
}
