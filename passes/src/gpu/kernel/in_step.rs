//! Runs a few of a lane's iterations in step, an operation at a time, so that their loads are in flight together.
//!
//! No assembler could do this, since it may move no load above an earlier iteration's check or store. Iterations past
//! the end skip their accesses, so a short loop takes one round and no remainder.

use hetc_dialects::plan::{POLL, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Value};

use super::team::{combine_all, keep_if};
use crate::gpu::exchange::Lanes;
use crate::gpu::wide_access;

pub const STEPS: i64 = 4;
/// A heavier body is not bound by latency, and would swell the code.
const MAX_WEIGHT: usize = 48;

pub fn suits(inner: Loop) -> bool {
    let is_plain = |kind: Kind| !kind.is_loop() && kind != Kind::Alloc;
    wide_access::weight(inner) <= MAX_WEIGHT && inner.op().descendants().iter().all(|op| is_plain(op.kind()))
}

/// Runs this lane's share of the loop's first `count` iterations, and returns their totals.
pub fn share(b: Builder, inner: Loop, count: Value, lanes: Lanes, mapping: &Mapping) -> Vec<Value> {
    let (trips, steps) = (mapping.get_all(&inner.trips()), if suits(inner) { STEPS } else { 1 });
    let (slots, log_round) = (inner.op().result_count(), b.plus(lanes.log_count, b.i64(steps.ilog2().into())));
    let spare = b.minus(b.minus(b.shift_left(b.i64(1), log_round), b.i64(1)), lanes.lane);
    let neutrals = b.neutrals(&inner.reductions(), &inner.inits()).repeat(steps as usize);
    let each = b.for_(b.shift_right(b.plus(count, spare), log_round), &neutrals, |b, round, carried| {
        let first = b.plus(b.shift_left(round, log_round), lanes.lane);
        let begin = |step: i64| {
            let (position, mut own) = (b.plus(first, b.shift_left(b.i64(step), lanes.log_count)), mapping.clone());
            own.set_all(&inner.counters(), &b.delinearize(position, &trips));
            own.set_all(&inner.carried(), &carried[step as usize * slots..][..slots]);
            (if step == 0 { b.bool(true) } else { b.less(position, count) }, own)
        };
        let mut iterations: Vec<_> = (0..steps).map(begin).collect();
        run(b, inner, &mut iterations);
        let totals = |(exists, own): &(Value, Mapping)| {
            keep_if(b, *exists, own.get_all(&inner.body().yielded()), &own.get_all(&inner.carried()))
        };
        iterations.iter().flat_map(totals).collect()
    });
    each.op().with_flag(POLL, true).set_attr(UNROLL, Attr::i64(1));
    combine_all(b, inner, &each.op().results())
}

/// Copies the loop's body for each iteration, which is whether it exists and its values so far.
pub fn run(b: Builder, inner: Loop, iterations: &mut [(Value, Mapping)]) {
    for op in inner.body().statements() {
        for (exists, own) in &mut *iterations {
            if op.kind().is_pure() {
                b.clone_op(op, own);
            } else if op.kind() == Kind::Check {
                let condition = b.or(own.get(op.operand(0)), b.invert(*exists));
                b.clone_op(op, own).set_operand(0, condition);
            } else {
                let results = b.or_zeros(*exists, |b| b.clone_op(op, own).results());
                own.set_all(&op.results(), &results);
            }
        }
    }
}
