//! A group loads a *band* of rows into its registers, finishes those rows, and adds them to its totals of the columns.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::RESIDENT_GROUPS;
use hetc_dialects::{Attr, Builder, Kind, Mapping, Op, Value};

use super::crossing::Crossing;
use crate::analysis::effects::written_buffers;
use crate::nest::kernel::{gpu_kernel, rolled};
use crate::promote_scalars::promote_in;
use crate::simplify::simplify;
use crate::slices::{MAX_ROWS, Row, Slices, THREADS};

/// Of the table in each thread, and of its totals at most. More would leave room for fewer groups, which then wait together.
const HELD_BYTES: u64 = 128;
const RESIDENT: i64 = 3;
/// The slices that run in step.
const BATCH: i64 = 4;
/// Some drivers limit a thread's loops.
const MOST_TURNS: i64 = 1 << 12;

#[derive(Clone, Copy)]
pub struct Band {
    rows: i64,
    slices: i64,
}

impl Band {
    /// From the narrowest on.
    pub fn all(crossing: &Crossing) -> Vec<Self> {
        let [elements, totals] =
            [crossing.element.ty, crossing.total()].map(|ty| (HELD_BYTES / ty.bytes().max(4)) as i64);
        let widths = std::iter::successors(Some(elements / MAX_ROWS), |slices| Some(2 * slices));
        widths
            .take_while(|slices| *slices <= elements.min(totals))
            .map(|slices| Self { rows: elements / slices, slices })
            .collect()
    }

    pub fn fits(self, b: Builder, width: Value) -> Value {
        b.less(width, b.i64(self.slices * THREADS + 1))
    }

    pub fn groups(self, b: Builder, height: Value) -> Value {
        let bands = b.divide_up(height, b.i64(self.rows));
        let resident = b.min(bands, b.times(b.processors(), b.i64(RESIDENT)));
        b.max(resident, b.divide_up(bands, b.i64(MOST_TURNS)))
    }
}

/// `home` is the place of a group's total of a column.
pub fn launch(b: Builder, crossing: &Crossing, band: Band, groups: Value, home: impl Fn(Value, Value) -> Address) {
    let ([height, width], sum) = (crossing.shape(), crossing.columns.inner);
    let bands = b.divide_up(height, b.i64(band.rows));
    let kernel = gpu_kernel(b, groups, THREADS, |b, group, thread| {
        let held = Held {
            crossing,
            band,
            slices: Slices::new(b, thread, [band.slices, BATCH.min(band.slices)], band.rows),
            elements: b.alloc("band", &[b.i64(band.rows), b.i64(band.slices)], crossing.element.ty.bytes()),
            totals: b.alloc("totals", &[b.i64(band.slices)], crossing.total().bytes()),
        };
        let neutral = b.neutrals(&sum.reductions(), &sum.inits())[0];
        (0..band.slices).for_each(|slice| _ = b.store(neutral, &held.total(b, slice)));
        rolled(b, b.divide_up(b.minus(bands, group), groups), |b, turn| {
            held.run(b, b.times(b.plus(group, b.times(turn, groups)), b.i64(band.rows)));
        });
        for slice in 0..band.slices {
            let (total, column) = (b.load(&held.total(b, slice), crossing.total()), held.slices.element(b, slice));
            b.when(held.slices.is_within(b, slice, width), |b| _ = b.store(total, &home(group, column)));
        }
    });
    kernel.set_attr(RESIDENT_GROUPS, Attr::i64(RESIDENT));
    promote_in(kernel);
    simplify(kernel);
}

struct Held<'a> {
    crossing: &'a Crossing,
    band: Band,
    slices: Slices,
    elements: Value,
    totals: Value,
}

impl Held<'_> {
    fn run(&self, b: Builder, first: Value) {
        let (source, [height, width]) = (&self.crossing.rows, self.crossing.shape());
        let row = |at: i64| {
            let (row, mut mapping) = (b.plus(first, b.i64(at)), Mapping::default());
            mapping.set(source.nest.counters()[0], row);
            Row { mapping, exists: if at == 0 { b.bool(true) } else { b.less(row, height) } }
        };
        let mut rows: Vec<_> = (0..self.band.rows).map(row).collect();
        (0..).zip(&rows).for_each(|(at, row)| self.load(b, at, row));
        let registers = |b: Builder, access: &Access, row: usize, slice: i64| {
            self.crossing.is_element(access).then(|| self.element(b, row as i64, slice))
        };
        let (stores, others): (Vec<_>, Vec<_>) =
            source.nest.body().statements().into_iter().partition(|op| op.kind() == Kind::Store);
        self.slices.run_all(b, &others, width, &mut rows, &registers);
        // Every thread must have read a row's old values before one stores the new.
        let written = written_buffers(source.nest.op());
        if source.epilogue.iter().any(|op| op.kind() == Kind::Load && written.contains(&op.operand(0))) {
            b.barrier();
        }
        self.slices.run_all(b, &stores, width, &mut rows, &registers);
        (0..).zip(&rows).for_each(|(at, row)| b.when(row.exists, |b| self.add(b, at, row)));
    }

    fn load(&self, b: Builder, at: i64, row: &Row) {
        let (Crossing { rows, element, .. }, mut mapping) = (self.crossing, row.mapping.clone());
        for slice in 0..self.band.slices {
            mapping.set(rows.inner.counters()[0], self.slices.element(b, slice));
            let exists = b.and(row.exists, self.slices.is_within(b, slice, self.crossing.shape()[1]));
            let value = b.or_zeros(exists, |b| b.clone_op(element.op, &mut mapping).results())[0];
            b.store(value, &self.element(b, at, slice));
        }
    }

    /// Adds a finished row to the totals. Those beyond its end take arbitrary values.
    fn add(&self, b: Builder, at: i64, row: &Row) {
        let (Crossing { rows, columns, .. }, (shared, own)) = (self.crossing, self.crossing.term());
        let copy = |op: Op, slice: i64, exists: Value, mapping: &mut Mapping| {
            let results = match Access::of(op) {
                Some(load) if self.crossing.is_element(&load) => vec![b.load(&self.element(b, at, slice), load.ty)],
                Some(load) if let Some(value) = self.crossing.stored(&load) => vec![row.mapping.get(value)],
                Some(_) => b.or_zeros(exists, |b| b.clone_op(op, mapping).results()),
                None => b.clone_op(op, mapping).results(),
            };
            mapping.set_all(&op.results(), &results);
        };
        let mut mapping = Mapping::default();
        mapping.set(columns.inner.counters()[0], row.mapping.get(rows.nest.counters()[0]));
        shared.iter().for_each(|op| copy(*op, 0, b.bool(true), &mut mapping));
        for slice in 0..self.band.slices {
            let exists = self.slices.is_within(b, slice, self.crossing.shape()[1]);
            mapping.set(columns.nest.counters()[0], self.slices.element(b, slice));
            mapping.set(columns.inner.carried()[0], b.load(&self.total(b, slice), self.crossing.total()));
            own.iter().for_each(|op| copy(*op, slice, exists, &mut mapping));
            b.store(mapping.get(columns.inner.body().yielded()[0]), &self.total(b, slice));
        }
    }

    fn element(&self, b: Builder, row: i64, slice: i64) -> Address {
        Address::new(self.elements, &[b.i64(row), b.i64(slice)], &[b.i64(self.band.rows), b.i64(self.band.slices)])
    }

    fn total(&self, b: Builder, slice: i64) -> Address {
        Address::new(self.totals, &[b.i64(slice)], &[b.i64(self.band.slices)])
    }
}
