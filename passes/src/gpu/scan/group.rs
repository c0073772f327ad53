//! Scans one partial from each thread of a group, in order, through shared memory.
//!
//! A few threads each walk one *line* of neighbouring threads' partials, and the first thread walks the lines' totals.
//! That needs no warps and no barrier under a branch, so every device can run it. A kernel for CUDA alone shuffles.

use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Value};

use crate::scan::{Monoid, Table};
use crate::shuffle::shuffle;

const WARP: i64 = 32;

pub struct Group<'a> {
    pub thread: Value,
    pub has_warps: bool,
    monoid: &'a Monoid,
    width: i64,
    lines: i64,
    /// Whether the operator is short enough to write out for each step.
    unrolls: bool,
    /// Each line ends in a spare entry, which keeps the lines in different banks.
    threads: Table,
    /// The lines' entries, then the group's total.
    totals: Table,
}

impl<'a> Group<'a> {
    pub fn new(b: Builder, monoid: &'a Monoid, threads: i64, unrolls: bool) -> Self {
        let (width, types) = (1 << threads.ilog2().div_ceil(2), monoid.partial_types());
        let lines = threads / width;
        Self {
            thread: b.grid_position(Kind::ThreadId),
            has_warps: false,
            monoid,
            width,
            lines,
            unrolls,
            threads: Table::shared(b, "threads", &types, threads + lines),
            totals: Table::shared(b, "lines", &types, lines + 1),
        }
    }

    /// The partial of the threads before this one, and that of all. Every thread must come here.
    pub fn scan(&self, b: Builder, own: &[Value]) -> (Vec<Value>, Vec<Value>) {
        if self.has_warps {
            return self.scan_warps(b, own);
        }
        let line = b.shift_right(self.thread, b.i64(self.width.ilog2().into()));
        let (home, end) = ([b.plus(self.thread, line)], [b.i64(self.lines)]);
        self.threads.store(b, &home, own);
        b.barrier();
        b.when(b.less(self.thread, b.i64(self.lines)), |b| {
            let total = self.walk(b, &self.threads, b.times(self.thread, b.i64(self.width + 1)), self.width);
            self.totals.store(b, &[self.thread], &total);
        });
        b.barrier();
        b.when(self.is_first(b), |b| self.totals.store(b, &end, &self.walk(b, &self.totals, b.i64(0), self.lines)));
        b.barrier();
        (self.monoid.combine(b, &self.totals.load(b, &[line]), &self.threads.load(b, &home)), self.totals.load(b, &end))
    }

    fn scan_warps(&self, b: Builder, own: &[Value]) -> (Vec<Value>, Vec<Value>) {
        let (monoid, warps) = (self.monoid, self.width * self.lines / WARP);
        let (warp, lane) = (b.quotient(self.thread, b.i64(WARP)), b.and(self.thread, b.i64(WARP - 1)));
        let from_below = |b: Builder, values: &[Value], distance| {
            let source = b.and(b.minus(lane, distance), b.i64(WARP - 1));
            values.iter().map(|value| shuffle(b, *value, source)).collect::<Vec<_>>()
        };
        let through = self.fold(b, WARP.ilog2().into(), own, |b, level, later| {
            let distance = b.shift_left(b.i64(1), level);
            let earlier = from_below(b, later, distance);
            b.branch(
                b.less(lane, distance),
                |b, is_done| if is_done { later.to_vec() } else { monoid.combine(b, &earlier, later) },
            )
        });
        let totals = Table::shared(b, "warps", &monoid.partial_types(), warps);
        b.when(b.equal(lane, b.i64(WARP - 1)), |b| totals.store(b, &[warp], &through));
        let choose = |b: Builder, condition, then: &[Value], otherwise: &[Value]| {
            then.iter().zip(otherwise).map(|(x, y)| b.select(condition, *x, *y)).collect::<Vec<_>>()
        };
        let within = choose(b, b.equal(lane, b.i64(0)), &monoid.neutral(b), &from_below(b, &through, b.i64(1)));
        b.barrier();
        let mut before = self.fold(b, warps, &monoid.neutral(b).repeat(2), |b, other, both| {
            let (before, total) = both.split_at(own.len());
            [choose(b, b.equal(other, warp), total, before), monoid.combine(b, total, &totals.load(b, &[other]))]
                .concat()
        });
        let total = before.split_off(own.len());
        (monoid.combine(b, &before, &within), total)
    }

    pub fn is_first(&self, b: Builder) -> Value {
        b.equal(self.thread, b.i64(0))
    }

    /// A loop of a few steps.
    pub fn fold(
        &self,
        b: Builder,
        count: i64,
        inits: &[Value],
        body: impl FnOnce(Builder, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let each = b.for_(b.i64(count), inits, body).op();
        each.set_attr(UNROLL, Attr::i64(if self.unrolls { count } else { 1 }));
        each.results()
    }

    /// Replaces each of some entries by the total of those before it, and returns the total of all.
    fn walk(&self, b: Builder, table: &Table, first: Value, count: i64) -> Vec<Value> {
        self.fold(b, count, &self.monoid.neutral(b), |b, step, before| {
            let at = [b.plus(first, step)];
            let own = table.load(b, &at);
            table.store(b, &at, before);
            self.monoid.combine(b, before, &own)
        })
    }
}
