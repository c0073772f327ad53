//! Runs short parallel loops, the *passes*, on one group of a GPU, with no loop left.
//!
//! A *slice* is one iteration for each thread. A thread has the same iterations in every pass, so an array that they
//! touch only at their own element can stay in its registers. Several *rows* may make the same pass at once. They then
//! share what does not depend on the row, and the barriers of a reduction.

mod totals;

use std::collections::HashMap;

use hetc_dialects::par::{Access, Address, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};
use totals::Totals;

use crate::analysis::effects::slice;
use crate::analysis::linear::Ranges;
use crate::analysis::stride::Variation;
use crate::division;
use crate::nest::kernel::narrow;

pub const THREADS: i64 = 256;
pub const MAX_ROWS: i64 = 8;
const MAX_WEIGHT: usize = 32;

pub struct Slices {
    pub thread: Value,
    pub count: i64,
    /// So many run in step, or are skipped together.
    batch: i64,
    totals: Totals,
    /// Whether a register's value matters to a later pass where this one has no iteration.
    pub keeps_rest: bool,
    pub strict_float: bool,
}

pub struct Row {
    pub mapping: Mapping,
    /// If it holds, it holds of all earlier rows.
    pub exists: Value,
}

/// The register that an access means in a row and a slice, if any.
pub type Registers<'a> = &'a dyn Fn(Builder, &Access, usize, i64) -> Option<Address>;

/// One row's iteration in one slice.
struct Iteration {
    row: usize,
    slice: i64,
    is_in_range: Value,
    exists: Value,
    mapping: Mapping,
}

pub fn suits(pass: Loop) -> bool {
    let ops = pass.body().statements();
    pass.depth() == 1
        && !pass.reductions().contains(&Reduction::Follow)
        && ops.len() <= MAX_WEIGHT
        && ops.iter().all(|op| op.kind() != Kind::Call && is_plain(*op))
}

/// Whether it only computes, loads or stores a scalar.
pub fn is_plain(op: Op) -> bool {
    op.kind().is_pure() || matches!(op.kind(), Kind::Load | Kind::Store)
}

/// If the operation computes an index that goes forwards or backwards with the counter alone: its step.
fn slope_of(op: Op, pass: Loop) -> Option<i64> {
    let is_sum = |op: &Op| matches!(op.kind(), Kind::AddI | Kind::SubI | Kind::Constant);
    let index =
        op.results().pop().filter(|index| index.ty() == Type::i64() && slice(*index, pass.op()).iter().all(is_sum))?;
    let (form, counter) = (Ranges::default().expansion(index), pass.counters()[0]);
    // A part of a long sum stays one term, which may hold the counter too.
    let is_whole = form.terms.iter().all(|(term, _)| *term == counter || !term.is_defined_inside(pass.op()));
    Some(form.coefficient(counter)).filter(|slope| is_whole && slope.unsigned_abs() == 1)
}

impl Slices {
    /// `b` stands at the start of the kernel.
    pub fn new(b: Builder, thread: Value, [count, batch]: [i64; 2], rows: i64) -> Self {
        Self { thread, count, batch, totals: Totals::new(b, thread, rows), keeps_rest: true, strict_float: true }
    }

    pub fn element(&self, b: Builder, slice: i64) -> Value {
        b.plus(self.thread, b.i64(slice * THREADS))
    }

    /// Whether the thread's element of a slice is among so many.
    pub fn is_within(&self, b: Builder, slice: i64, count: Value) -> Value {
        let left = narrow(b, b.minus(b.max(count, b.i64(0)), self.thread));
        b.less(b.int(left.ty(), slice * THREADS), left)
    }

    /// Runs passes of so many trips, and plain statements between them. The first thread makes the stores of those.
    pub fn run_all(&self, b: Builder, statements: &[Op], trips: Value, rows: &mut [Row], registers: Registers) {
        for op in statements {
            if let Some(pass) = Loop::parallel(*op) {
                self.run(b, pass, trips, rows, registers);
                continue;
            }
            let is_due = if op.kind() == Kind::Store { b.equal(self.thread, b.i64(0)) } else { b.bool(true) };
            b.when(is_due, |b| {
                for Row { mapping, exists } in rows.iter_mut() {
                    let runs = if op.kind().is_pure() { b.bool(true) } else { *exists };
                    let results = b.or_zeros(runs, |b| b.clone_op(*op, mapping).results());
                    mapping.set_all(&op.results(), &results);
                }
            });
        }
    }

    /// Runs a pass that has at most `count` slices, and gives each row its results. All threads come here.
    pub fn run(&self, b: Builder, pass: Loop, trips: Value, rows: &mut [Row], registers: Registers) {
        let (reductions, slots) = (pass.reductions(), pass.op().result_count());
        let mut sums = b.neutrals(&reductions, &pass.inits()).repeat(rows.len());
        for first in (0..self.count).step_by(self.batch as usize) {
            let is_due = if first == 0 { b.bool(true) } else { b.less(b.i64(first * THREADS), trips) };
            let batch = |b: Builder, trips: Option<Value>| {
                self.in_step(b, pass, &mut self.begin(b, pass, first, trips, rows), sums.clone(), registers)
            };
            let is_full = b.less(b.i64((first + self.batch) * THREADS - 1), trips);
            sums = b.branch(is_due, |b, is_due| match is_due {
                false => sums.clone(),
                // Several rows share their tests, and would swell the code.
                true if rows.len() > 1 || self.count == self.batch => batch(b, Some(trips)),
                true => b.branch(is_full, |b, is_full| batch(b, (!is_full).then_some(trips))),
            });
        }
        for (slot, reduction) in reductions.into_iter().enumerate() {
            let own: Vec<_> = sums.iter().skip(slot).step_by(slots).copied().collect();
            for (Row { mapping, .. }, total) in rows.iter_mut().zip(self.totals.of(b, reduction, &own)) {
                let start = mapping.get(pass.inits()[slot]);
                mapping.set(pass.op().result(slot), b.combine(&[reduction], &[start], &[total])[0]);
            }
        }
    }

    /// The iterations of a batch, slice by slice. Without trips, all are in range.
    fn begin(&self, b: Builder, pass: Loop, first: i64, trips: Option<Value>, rows: &[Row]) -> Vec<Iteration> {
        let of_slice = |slice: i64| {
            let (element, is_in_range) =
                (self.element(b, slice), trips.map_or(b.bool(true), |it| self.is_within(b, slice, it)));
            rows.iter().enumerate().map(move |(row, Row { mapping, exists })| {
                let mut mapping = mapping.clone();
                mapping.set(pass.counters()[0], element);
                Iteration { row, slice, is_in_range, exists: b.and(is_in_range, *exists), mapping }
            })
        };
        (first..first + self.batch).flat_map(of_slice).collect()
    }

    /// An operation at a time, so that the loads are in flight together. The accumulators come last.
    fn in_step(
        &self,
        b: Builder,
        pass: Loop,
        all: &mut [Iteration],
        mut sums: Vec<Value>,
        registers: Registers,
    ) -> Vec<Value> {
        let carried: Vec<_> = pass.carried().into_iter().map(Variation::of).collect();
        let accumulates = |op: &Op| op.operands().into_iter().any(|it| carried.iter().any(|sum| sum.contains(it)));
        // With the terms in it, a slice's branch stays one, where selections would cost more than the sums.
        let is_term = |op: &Op| op.kind() == Kind::MulF && op.result(0).users().iter().all(accumulates);
        let (late, early): (Vec<_>, Vec<_>) =
            pass.body().statements().into_iter().partition(|op| accumulates(op) || is_term(op));
        for op in early {
            if let Some(slope) = slope_of(op, pass) {
                self.shift(b, pass, op.result(0), slope, all);
                continue;
            }
            let divisor = division::suits(op, self.strict_float).then(|| all[0].mapping.get(op.operand(1)));
            match divisor.filter(|divisor| all.iter().all(|it| it.mapping.get(op.operand(1)) == *divisor)) {
                Some(divisor) => {
                    let quotients = division::attempt(b, |b, attempt| {
                        let quick = attempt.map(|attempt| (attempt, division::reciprocal(b, divisor)));
                        let divide = |it: &Iteration| match (quick, it.mapping.get(op.operand(0))) {
                            (Some((attempt, reciprocal)), x) => attempt.divide(b, [x, divisor, reciprocal], it.exists),
                            (None, x) => b.binary(Kind::DivF, x, divisor),
                        };
                        all.iter().map(divide).collect()
                    });
                    all.iter_mut().zip(quotients).for_each(|(it, quotient)| it.mapping.set(op.result(0), quotient));
                }
                None => all.chunk_by_mut(|x, y| x.slice == y.slice).for_each(|rows| self.copy(b, op, rows, registers)),
            }
        }
        for rows in all.chunk_by_mut(|x, y| x.slice == y.slice).filter(|_| !carried.is_empty()) {
            sums = b.branch(rows[0].is_in_range, |b, is_in_range| {
                let add = |(Iteration { mapping, .. }, own): (&mut Iteration, &[Value])| {
                    mapping.set_all(&pass.carried(), own);
                    b.clone_ops(&late, mapping);
                    mapping.get_all(&pass.body().yielded())
                };
                if is_in_range {
                    rows.iter_mut().zip(sums.chunks(carried.len())).flat_map(add).collect()
                } else {
                    sums.clone()
                }
            });
        }
        sums
    }

    /// Spells an index as the first slice's and a constant, which then becomes part of an instruction.
    fn shift(&self, b: Builder, pass: Loop, index: Value, slope: i64, all: &mut [Iteration]) {
        let mut firsts = HashMap::new();
        for Iteration { row, slice: number, mapping, .. } in all {
            let inputs = slice(index, pass.op());
            let first = *firsts.entry(*row).or_insert_with(|| {
                let mut first = mapping.clone();
                first.set(pass.counters()[0], self.thread);
                b.clone_ops(&inputs, &mut first);
                first.get(index)
            });
            mapping.set(index, b.plus(first, b.i64(slope * *number * THREADS)));
        }
    }

    /// Copies an operation for the rows of one slice.
    fn copy(&self, b: Builder, op: Op, rows: &mut [Iteration], registers: Registers) {
        let (b, inputs, mut shared) = (b.at(op.location()), rows[0].mapping.get_all(&op.operands()), None);
        for Iteration { row, slice, is_in_range, exists, mapping } in rows {
            let access = Access::of(op);
            let register = access.as_ref().and_then(|access| Some((registers(b, access, *row, *slice)?, access.ty)));
            let results = match register {
                Some((register, ty)) if op.kind() == Kind::Load => vec![b.load(&register, ty)],
                Some((register, ty)) => {
                    let is_new = if self.keeps_rest { *is_in_range } else { b.bool(true) };
                    b.store(b.select(is_new, mapping.get(op.operand(0)), b.load(&register, ty)), &register).results()
                }
                None => match shared.clone().filter(|_| mapping.get_all(&op.operands()) == inputs) {
                    Some(results) => results,
                    None if access.is_none() => b.clone_op(op, mapping).results(),
                    None => b.or_zeros(*exists, |b| b.clone_op(op, mapping).results()),
                },
            };
            mapping.set_all(&op.results(), &results);
            shared.get_or_insert(results);
        }
    }
}
