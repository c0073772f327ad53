//! Runs short parallel loops, the *passes*, on one group of a GPU, with no loop left.
//!
//! A *slice* is one iteration for each thread. A thread has the same iterations in every pass, so an array that they
//! touch only at their own element can stay in its registers. Several *rows* may make the same pass at once. They then
//! share what does not depend on the row, and the barriers of a reduction.

mod totals;

use hetc_dialects::par::{Access, Address, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};
use totals::Totals;

use crate::analysis::stride::Variation;
use crate::division;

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
        let left = b.convert(Kind::TruncI, b.minus(b.max(count, b.i64(0)), self.thread), Type::int(32));
        b.less(b.int(left.ty(), slice * THREADS), left)
    }

    /// Runs a pass that has at most `count` slices, and gives each row its results. All threads come here.
    pub fn run(&self, b: Builder, pass: Loop, trips: Value, rows: &mut [Row], registers: Registers) {
        let (reductions, slots) = (pass.reductions(), pass.op().result_count());
        let mut sums = b.neutrals(&reductions, &pass.inits()).repeat(rows.len());
        for first in (0..self.count).step_by(self.batch as usize) {
            let is_due = if first == 0 { b.bool(true) } else { b.less(b.i64(first * THREADS), trips) };
            sums = b.branch(is_due, |b, is_due| match is_due {
                true => self.in_step(b, pass, &mut self.begin(b, pass, first, trips, rows), sums.clone(), registers),
                false => sums.clone(),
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

    /// The iterations of a batch, slice by slice.
    fn begin(&self, b: Builder, pass: Loop, first: i64, trips: Value, rows: &[Row]) -> Vec<Iteration> {
        let of_slice = |slice: i64| {
            let (element, is_in_range) = (self.element(b, slice), self.is_within(b, slice, trips));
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
        let (late, early): (Vec<_>, Vec<_>) = pass.body().statements().into_iter().partition(accumulates);
        for op in early {
            let divisor = division::suits(op, self.strict_float).then(|| all[0].mapping.get(op.operand(1)));
            match divisor.filter(|divisor| all.iter().all(|it| it.mapping.get(op.operand(1)) == *divisor)) {
                Some(divisor) => {
                    let dividends: Vec<_> = all.iter().map(|it| [it.mapping.get(op.operand(0)), it.exists]).collect();
                    let quotients = division::quotients(b, &dividends, divisor, division::reciprocal(b, divisor));
                    all.iter_mut().zip(quotients).for_each(|(it, quotient)| it.mapping.set(op.result(0), quotient));
                }
                None => all.chunk_by_mut(|x, y| x.slice == y.slice).for_each(|rows| self.copy(b, op, rows, registers)),
            }
        }
        for Iteration { row, is_in_range, mapping, .. } in all {
            let own = &mut sums[*row * carried.len()..][..carried.len()];
            mapping.set_all(&pass.carried(), own);
            b.clone_ops(&late, mapping);
            own.iter_mut()
                .zip(pass.body().yielded())
                .for_each(|(sum, new)| *sum = b.select(*is_in_range, mapping.get(new), *sum));
        }
        sums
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
