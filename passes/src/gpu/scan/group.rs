//! Scans one partial from each thread of a group, in order, through shared memory.
//!
//! A few threads each walk one *line* of neighbouring threads' partials, and the first thread walks the lines' totals.
//! That needs no warps and no barrier under a branch, so every device runs the same code.

use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Value};

use crate::scan::{Monoid, Table};

pub struct Group<'a> {
    pub thread: Value,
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
