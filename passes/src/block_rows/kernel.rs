//! Each group holds a few rows, and updates them by the steps of the last block. The first group's rows are the next
//! block, whose steps it then makes among them.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Mapping, Op, Value};

use super::sweep::Sweep;
use crate::nest::kernel::{gpu_kernel, rolled};
use crate::promote_scalars::promote_in;
use crate::simplify::simplify;
use crate::slices::{Row, Slices, THREADS};

/// The slices that run in step.
const BATCH: i64 = 8;

/// For the rows from `start` on, of which each group holds so many, with so many slices.
pub fn launch(b: Builder, sweep: &Sweep, start: Value, [rows, count]: [i64; 2], strict_float: bool) {
    let (height, steps) = (b.i64(rows), sweep.steps.trips()[0]);
    let groups = b.divide_up(b.max(b.minus(sweep.end, start), b.i64(0)), height);
    let earlier = b.max(b.minus(start, height), b.i64(0));
    let kernel = gpu_kernel(b, groups, THREADS, |b, group, thread| {
        let mut slices = Slices::new(b, thread, [count, BATCH], rows);
        (slices.keeps_rest, slices.strict_float) = (false, strict_float);
        let first = b.plus(start, b.times(group, height));
        let registers = b.alloc("rows", &[height, b.i64(count)], sweep.ty.bytes());
        let held = Held { sweep, slices, rows, registers, end: b.min(b.plus(first, height), sweep.end) };
        held.each_element(b, first, rows, |b, exists, register, element| {
            b.store(b.or_zeros(exists, |b| vec![b.load(element, sweep.ty)])[0], register);
        });
        rolled(b, b.minus(b.min(start, steps), earlier), |b, number| {
            let mut mapping = held.at(b.plus(earlier, number));
            b.clone_ops(&sweep.passed_on(), &mut mapping);
            held.update(b, &mapping, first, rows);
        });
        let own = b.max(b.min(b.minus(steps, start), height), b.i64(0));
        let own = b.select(b.equal(group, b.i64(0)), own, b.i64(0));
        rolled(b, own, |b, number| held.step(b, b.plus(start, number)));
        held.store(b, b.plus(first, own), rows);
    });
    promote_in(kernel);
    simplify(kernel);
}

struct Held<'a> {
    sweep: &'a Sweep,
    slices: Slices,
    rows: i64,
    registers: Value,
    /// The group's rows are below this.
    end: Value,
}

impl Held<'_> {
    /// Finishes the first row, moves the others up, and updates them.
    fn step(&self, b: Builder, step: Value) {
        let mut row = [Row { mapping: self.at(step), exists: b.bool(true) }];
        self.run(b, &self.sweep.finish, &mut row);
        self.store(b, step, 1);
        for (row, slice) in (1..self.rows).flat_map(|row| (0..self.slices.count).map(move |slice| (row, slice))) {
            b.store(b.load(&self.register(b, row, slice), self.sweep.ty), &self.register(b, row - 1, slice));
        }
        b.barrier();
        self.update(b, &row[0].mapping, b.plus(step, b.i64(1)), self.rows - 1);
    }

    fn update(&self, b: Builder, mapping: &Mapping, first: Value, rows: i64) {
        let next = b.plus(mapping.get(self.sweep.steps.counters()[0]), b.i64(1));
        let row = |at: i64| {
            let (row, mut mapping) = (b.plus(first, b.i64(at)), mapping.clone());
            mapping.set(self.sweep.update.counters()[0], b.minus(row, next));
            Row { mapping, exists: b.less(row, self.end) }
        };
        self.run(b, &self.sweep.update.body().statements(), &mut (0..rows).map(row).collect::<Vec<_>>());
    }

    fn run(&self, b: Builder, statements: &[Op], rows: &mut [Row]) {
        let registers = |b: Builder, access: &Access, row: usize, slice: i64| {
            self.sweep.is_held(access).then(|| self.register(b, row as i64, slice))
        };
        self.slices.run_all(b, statements, self.sweep.length, rows, &registers);
    }

    fn store(&self, b: Builder, first: Value, rows: i64) {
        self.each_element(b, first, rows, |b, exists, register, element| {
            let value = b.load(register, self.sweep.ty);
            b.when(exists, |b| _ = b.store(value, element));
        });
    }

    /// The body gets whether the element exists, its register, and its place in the table.
    fn each_element(&self, b: Builder, first: Value, rows: i64, body: impl Fn(Builder, Value, &Address, &Address)) {
        for (at, slice) in (0..rows).flat_map(|row| (0..self.slices.count).map(move |slice| (row, slice))) {
            let row = b.plus(first, b.i64(at));
            let exists = b.and(b.less(row, self.end), self.slices.is_within(b, slice, self.sweep.length));
            let element = Address::new(self.sweep.table, &[row, self.slices.element(b, slice)], &self.sweep.shape);
            body(b, exists, &self.register(b, at, slice), &element);
        }
    }

    fn register(&self, b: Builder, row: i64, slice: i64) -> Address {
        Address::new(self.registers, &[b.i64(row), b.i64(slice)], &[b.i64(self.rows), b.i64(self.slices.count)])
    }

    fn at(&self, step: Value) -> Mapping {
        let mut mapping = Mapping::default();
        mapping.set(self.sweep.steps.counters()[0], step);
        mapping
    }
}
