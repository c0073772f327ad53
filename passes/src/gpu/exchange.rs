//! Combines one set of partial results from each lane, by shuffles or through shared memory, in a fixed order.

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Loop, Type, Value};

use super::kernel::THREADS;
use crate::shuffle::shuffle;

/// How many accumulators share the memory at once; one more joins if it follows the last.
const BATCH: usize = 4;
const LOG_WARP: i64 = 5;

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
                let (reductions, values) = (&reductions[batch.clone()], &values[batch]);
                let in_warps = match lanes.spacing.as_int() {
                    Some(1) => b.value(Kind::HasWarps, &[], Type::bool(), &[]),
                    _ => b.bool(false),
                };
                totals.extend(b.branch(in_warps, |b, by_shuffles| match by_shuffles && !in_warps.is_constant() {
                    true => self.by_warps(b, reductions, values, lanes),
                    false => self.tree(b, reductions, values, lanes),
                }));
            }
            totals
        })
    }

    /// For adjacent lanes: combines within each warp, and then the warps' totals.
    fn by_warps(&self, b: Builder, reductions: &[Reduction], values: &[Value], lanes: Lanes) -> Vec<Value> {
        let (own, levels) = (b.and(self.thread, b.i64(31)), b.min(lanes.log_count, b.i64(LOG_WARP)));
        let from =
            |b: Builder, values: &[Value], lane| values.iter().map(|it| shuffle(b, *it, lane)).collect::<Vec<_>>();
        let totals = b.fold(levels, values, |b, level, totals| {
            b.combine(reductions, totals, &from(b, totals, b.binary(Kind::XorI, own, b.shift_left(b.i64(1), level))))
        });
        let first = b.minus(self.thread, lanes.lane);
        b.branch(b.less(b.i64(LOG_WARP), lanes.log_count), |b, spans_warps| {
            // The lanes' totals could differ in a zero's sign, so all take the first's.
            if !spans_warps {
                return from(b, &totals, b.and(first, b.i64(31)));
            }
            b.when(b.equal(own, b.i64(0)), |b| self.write(b, &totals));
            b.barrier();
            let others = b.minus(b.shift_left(b.i64(1), b.minus(lanes.log_count, b.i64(LOG_WARP))), b.i64(1));
            let each = b.for_(others, &self.read(b, values, first), |b, warp, totals| {
                let thread = b.plus(first, b.shift_left(b.plus(warp, b.i64(1)), b.i64(LOG_WARP)));
                b.combine(reductions, totals, &self.read(b, values, thread))
            });
            each.op().set_attr(UNROLL, Attr::i64(1));
            b.barrier();
            each.op().results()
        })
    }

    fn tree(&self, b: Builder, reductions: &[Reduction], values: &[Value], lanes: Lanes) -> Vec<Value> {
        let read = |b: Builder, thread| self.read(b, values, thread);
        self.write(b, values);
        b.barrier();
        let halving = b.repeat(lanes.log_count, |b, level| {
            let half = b.shift_left(b.i64(1), b.minus(b.minus(lanes.log_count, level), b.i64(1)));
            b.when(b.less(lanes.lane, half), |b| {
                let partner = b.plus(self.thread, b.times(half, lanes.spacing));
                self.write(b, &b.combine(reductions, &read(b, self.thread), &read(b, partner)));
            });
            b.barrier();
        });
        halving.op().set_attr(UNROLL, Attr::i64(1));
        let totals = read(b, b.minus(self.thread, b.times(lanes.lane, lanes.spacing)));
        b.barrier();
        totals
    }

    fn read(&self, b: Builder, like: &[Value], thread: Value) -> Vec<Value> {
        (0..).zip(like).map(|(slot, value)| b.load(&self.home(b, slot, thread, value.ty()), value.ty())).collect()
    }

    fn write(&self, b: Builder, values: &[Value]) {
        (0..).zip(values).for_each(|(slot, value)| _ = b.store(*value, &self.home(b, slot, self.thread, value.ty())));
    }

    fn home(&self, b: Builder, slot: i64, thread: Value, ty: Type) -> Address {
        Address::new(self.memory, &[b.i64(slot), thread], &[self.slots, b.i64(THREADS * 8 / ty.bytes() as i64)])
    }
}
