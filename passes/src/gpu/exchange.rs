//! Combines one set of partial results from each lane, through shared memory, in a fixed order.

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Loop, Type, Value};

use super::kernel::THREADS;

/// How many accumulators share the memory at once; one more joins if it follows the last.
const BATCH: usize = 4;

/// Some threads of a group, evenly spaced, whose number is a power of two.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub lane: Value,
    pub log_count: Value,
    pub spacing: Value,
}

pub struct Exchange {
    memory: Value,
    slots: Value,
    thread: Value,
}

impl Lanes {
    pub fn are_several(&self, b: Builder) -> Value {
        b.less(b.i64(0), self.log_count)
    }
}

impl Exchange {
    /// Makes room for the reductions of a nest and of the loops in it.
    pub fn new(b: Builder, thread: Value, nest: Loop) -> Self {
        let most = nest
            .op()
            .with_descendants()
            .into_iter()
            .filter_map(Loop::parallel)
            .map(|inner| inner.op().result_count())
            .max();
        let slots = b.i64(most.unwrap_or(0).min(BATCH + 1) as i64);
        Self { memory: b.shared("exchange", &[slots, b.i64(THREADS)], Type::i64()), slots, thread }
    }

    /// Every thread of the group must come here. Each lane gets the totals.
    pub fn combine(&self, b: Builder, reductions: &[Reduction], values: &[Value], lanes: Lanes) -> Vec<Value> {
        b.branch(lanes.are_several(b), |b, are_several| {
            let mut totals = if are_several { Vec::new() } else { values.to_vec() };
            while totals.len() < values.len() {
                let end = (totals.len() + BATCH).min(values.len());
                let batch = totals.len()..end + usize::from(reductions.get(end) == Some(&Reduction::Follow));
                totals.extend(self.tree(b, &reductions[batch.clone()], &values[batch], lanes));
            }
            totals
        })
    }

    fn tree(&self, b: Builder, reductions: &[Reduction], values: &[Value], lanes: Lanes) -> Vec<Value> {
        let home = |b: Builder, slot: usize, thread| {
            Address::new(
                self.memory,
                &[b.i64(slot as i64), thread],
                &[self.slots, b.i64(THREADS * 8 / values[slot].ty().bytes() as i64)],
            )
        };
        let read = |b: Builder, thread| {
            (0..values.len()).map(|slot| b.load(&home(b, slot, thread), values[slot].ty())).collect::<Vec<_>>()
        };
        let write = |b: Builder, values: &[Value]| {
            values.iter().enumerate().for_each(|(slot, value)| _ = b.store(*value, &home(b, slot, self.thread)))
        };
        write(b, values);
        b.barrier();
        let halving = b.repeat(lanes.log_count, |b, level| {
            let half = b.shift_left(b.i64(1), b.minus(b.minus(lanes.log_count, level), b.i64(1)));
            b.when(b.less(lanes.lane, half), |b| {
                let partner = b.plus(self.thread, b.times(half, lanes.spacing));
                write(b, &b.combine(reductions, &read(b, self.thread), &read(b, partner)));
            });
            b.barrier();
        });
        halving.op().set_attr(UNROLL, Attr::i64(1));
        let totals = read(b, b.minus(self.thread, b.times(lanes.lane, lanes.spacing)));
        b.barrier();
        totals
    }
}
