//! The kernel that makes a block of steps of a substitution, in the block and in all later rows.
//!
//! A thread has one row. Each group has the block's rows and a *strip* of the later ones, so it waits for no other.
//! The operands pass through shared memory a *chunk* of steps at a time, while the next are on their way. Every thread
//! solves each *run* of a few steps for itself, which takes less time than a barrier for each step would.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Mapping, Op, Value};

use super::form::Form;
use super::inputs::{Input, Prepared};
use super::lines::{Cell, Finished, Inputs};
use super::rule::{Given, Regions, Rule};
use crate::division::{self, Attempt};
use crate::nest::kernel::{gpu_kernel, narrow};

pub const BLOCK: i64 = 192;
const STRIP: i64 = 32;
const THREADS: i64 = BLOCK + STRIP;
const RUN: i64 = 4;
/// What every device gives a group.
const SHARED_BYTES: i64 = 32 << 10;
const MAX_WEIGHT: usize = 96;

/// The steps in a chunk, if the kernel suits the nest.
pub fn chunk(form: &Form, inputs: &Prepared) -> Option<i64> {
    let bytes = |inputs: &[Input]| inputs.iter().map(|input| input.value.ty().bytes().max(4) as i64).sum::<i64>();
    let of_row = bytes(&inputs.of_finishes) + 8 * form.layers.len() as i64;
    let weight: usize = form.gathers.iter().chain(&form.finishes).map(|rule| rule.sources().len()).sum();
    let fits = |chunk: &i64| THREADS * (chunk + 1) * bytes(&inputs.of_gathers) + chunk * of_row <= SHARED_BYTES;
    [16, 8, 4].into_iter().find(fits).filter(|_| weight <= MAX_WEIGHT)
}

/// The block goes to `aside`, since other groups may not have read it yet.
pub fn launch(b: Builder, form: &Form, inputs: &Prepared, chunk: i64, start: Value, aside: &[Value]) {
    let beyond = b.minus(b.minus(form.triangle.extent, start), b.i64(BLOCK));
    gpu_kernel(b, b.divide_up(b.max(beyond, b.i64(1)), b.i64(STRIP)), THREADS, |b, group, thread| {
        let table = |input: &Input| b.shared("operands", &[b.i64(THREADS), b.i64(chunk + 1)], input.value.ty());
        let solver = Solver {
            form,
            inputs,
            chunk,
            start,
            group,
            thread,
            tables: inputs.of_gathers.iter().map(table).collect(),
            pivots: inputs.of_finishes.iter().map(|it| b.shared("pivots", &[b.i64(chunk)], it.value.ty())).collect(),
            raw: form.layers.iter().map(|layer| b.shared("raw", &[b.i64(chunk)], layer.ty)).collect(),
        };
        solver.run(b, aside);
    });
}

struct Solver<'a> {
    form: &'a Form<'a>,
    inputs: &'a Prepared<'a>,
    chunk: i64,
    start: Value,
    group: Value,
    thread: Value,
    /// For each input of the gathers, by row and step.
    tables: Vec<Value>,
    /// For each input of the finishes, and for each layer, by step.
    pivots: Vec<Value>,
    raw: Vec<Value>,
}

impl Solver<'_> {
    fn run(&self, b: Builder, aside: &[Value]) {
        let (form, position, extent) = (self.form, self.position(b, self.thread), self.form.triangle.extent);
        let (exists, is_in_block) = (b.less(position, extent), b.less(self.thread, b.i64(BLOCK)));
        let layers = || form.layers.iter().enumerate();
        let own =
            b.or_zeros(exists, |b| layers().map(|(at, it)| b.load(&form.address(b, at, &[position]), it.ty)).collect());
        let first_operands = self.fetch(b, b.i64(0));
        let pivots = b.or_zeros(b.and(exists, is_in_block), |b| {
            self.inputs.of_finishes.iter().map(|input| input.compute(b, [form.index(b, position); 2])).collect()
        });
        let chunks = b.divide_up(b.min(b.minus(extent, self.start), b.i64(BLOCK)), b.i64(self.chunk));
        let each = b.for_(chunks, &[&own[..], &first_operands].concat(), |b, chunk, carried| {
            let ((own, operands), first) = (carried.split_at(own.len()), b.times(chunk, b.i64(self.chunk)));
            b.barrier();
            for ((at, [row, step]), operand) in self.shares(b).into_iter().zip(operands) {
                b.store(*operand, &self.in_table(b, at, row, step));
            }
            self.publish(b, first, self.chunk, &pivots, &self.pivots);
            let next = self.fetch(b, b.plus(first, b.i64(self.chunk)));
            let runs = b.for_(b.i64(self.chunk / RUN), own, |b, run, own| {
                let first = b.plus(first, b.times(run, b.i64(RUN)));
                self.publish(b, first, RUN, own, &self.raw);
                b.barrier();
                b.branch(
                    b.less(self.thread, first),
                    |b, is_done| if is_done { own.to_vec() } else { self.solve(b, first, own) },
                )
            });
            runs.op().set_attr(UNROLL, Attr::i64(1));
            [runs.op().results(), next].concat()
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        for (at, _) in layers().filter(|(_, layer)| layer.stored != Regions::NONE) {
            let (value, is_first) = (each.op().result(at), b.equal(self.group, b.i64(0)));
            let in_aside = Address::new(aside[at], &[position], &[extent]);
            b.when(b.all([exists, is_in_block, is_first]), |b| _ = b.store(value, &in_aside));
            b.when(b.and(exists, b.invert(is_in_block)), |b| _ = b.store(value, &form.address(b, at, &[position])));
        }
    }

    /// For each operand that this thread fetches: its table, and its row and step there.
    fn shares(&self, b: Builder) -> Vec<(usize, [Value; 2])> {
        let (chunk, mut shares) = (b.i64(self.chunk), Vec::new());
        for (at, input) in self.inputs.of_gathers.iter().enumerate() {
            let own = input.rule.store().address.indices[0];
            let is_scattered =
                input.loads().iter().any(|it| it.address.indices.len() > 1 && it.address.indices.last() != Some(&own));
            let (row, step) = (b.quotient(self.thread, chunk), b.remainder(self.thread, chunk));
            shares.extend((0..self.chunk).map(|turn| match is_scattered {
                true => (at, [b.plus(row, b.i64(turn * THREADS / self.chunk)), step]),
                false => (at, [self.thread, b.i64(turn)]),
            }));
        }
        shares
    }

    /// The thread's operands of the chunk that starts at this slot.
    fn fetch(&self, b: Builder, first: Value) -> Vec<Value> {
        let one = |(at, [row, step]): (usize, [Value; 2])| {
            let position = self.position(b, row);
            let steps = b.select(b.less(position, self.form.triangle.extent), b.min(row, b.i64(BLOCK)), b.i64(0));
            let is_due = b.less(narrow(b, first), narrow(b, b.minus(steps, step)));
            let indices =
                [b.plus(b.plus(self.start, step), first), position].map(|position| self.form.index(b, position));
            b.or_zeros(is_due, |b| vec![self.inputs.of_gathers[at].compute(b, indices)])[0]
        };
        self.shares(b).into_iter().map(one).collect()
    }

    /// The threads of `count` rows from `first` share their values.
    fn publish(&self, b: Builder, first: Value, count: i64, values: &[Value], arrays: &[Value]) {
        b.when(b.equal(b.and(self.thread, b.i64(-count)), first), |b| {
            values
                .iter()
                .zip(arrays)
                .for_each(|(value, array)| _ = b.store(*value, &self.by_step(b, *array, self.thread)));
        });
    }

    /// Makes a run of steps. Returns the thread's own cells.
    fn solve(&self, b: Builder, first: Value, own: &[Value]) -> Vec<Value> {
        let slots: Vec<_> = (0..RUN).map(|at| b.plus(first, b.i64(at))).collect();
        // All loads come first, so that no step waits for one.
        let load = |arrays: &[Value], like: &[Value], slot: Value| -> Vec<_> {
            arrays.iter().zip(like).map(|(array, it)| b.load(&self.by_step(b, *array, slot), it.ty())).collect()
        };
        let like: Vec<_> = self.inputs.of_finishes.iter().map(|input| input.value).collect();
        let pivots: Vec<_> = slots.iter().map(|slot| load(&self.pivots, &like, *slot)).collect();
        let operands = |row: Value, steps: &[Value]| -> Vec<Vec<_>> {
            let of = |step: &Value| {
                let step = b.and(*step, b.i64(self.chunk - 1));
                let inputs = self.inputs.of_gathers.iter().enumerate();
                inputs.map(|(at, input)| b.load(&self.in_table(b, at, row, step), input.value.ty())).collect()
            };
            steps.iter().map(of).collect()
        };
        let in_run = |at: usize| (slots[at], load(&self.raw, own, slots[at]), operands(slots[at], &slots[..at]));
        let mut rows: Vec<_> = (0..slots.len()).map(in_run).collect();
        rows.push((self.thread, own.to_vec(), operands(self.thread, &slots)));
        division::attempt(b, |b, attempt| {
            let mut rows = rows.clone();
            for (at, slot) in slots.iter().enumerate() {
                rows[at].1 = self.finish(b, *slot, &rows[at].1, &pivots[at], attempt);
                let finished = rows[at].1.clone();
                for (row, cells, operands) in &mut rows[at + 1..] {
                    *cells = self.gather(b, [*slot, *row], cells, &finished, &operands[at]);
                }
            }
            let (_, gathered, _) = rows.pop().expect("the thread's row");
            let keep = |others: Vec<Value>, (slot, finished, _): &(Value, Vec<Value>, _)| {
                let is_own = b.equal(narrow(b, *slot), narrow(b, self.thread));
                finished.iter().zip(others).map(|(own, other)| b.select(is_own, *own, other)).collect()
            };
            rows.iter().fold(gathered, keep)
        })
    }

    fn finish(
        &self,
        b: Builder,
        slot: Value,
        cells: &[Value],
        pivots: &[Value],
        attempt: Option<&Attempt>,
    ) -> Vec<Value> {
        let given = |b: Builder, rule: &Rule, op: Op, mapping: &Mapping, given: Given| {
            let input = |value, is_reciprocal| self.inputs.find(rule, value, is_reciprocal).map(|at| pivots[at]);
            input(op.result(0), false).or_else(|| {
                let attempt = attempt.filter(|attempt| op.kind() == Kind::DivF && attempt.can_divide(b))?;
                let (divisor, reciprocal) = (input(op.operand(1), false)?, input(op.operand(1), true)?);
                let dividend = rule.compute(b, op.operand(0), &mut mapping.clone(), given);
                Some(attempt.divide(b, [dividend, divisor, reciprocal], b.bool(true)))
            })
        };
        let raw = |_: Builder, (layer, _): Cell| cells[layer];
        let inputs = Inputs { positions: [b.plus(self.start, slot); 2], raw: &raw, given: &given };
        let finished = Finished::pivot(b, self.form, &inputs);
        (0..cells.len()).map(|layer| finished.get(b, (layer, Regions::DIAGONAL), &inputs)).collect()
    }

    fn gather(
        &self,
        b: Builder,
        slots: [Value; 2],
        old: &[Value],
        finished: &[Value],
        operands: &[Value],
    ) -> Vec<Value> {
        let (form, mut cells) = (self.form, old.to_vec());
        let [step, row] = slots.map(|slot| form.index(b, self.position(b, slot)));
        for rule in &form.gathers {
            let (layer, mut mapping) = (form.layer_of(rule.store()), rule.at(b, [step, row, row]));
            Input::give(&self.inputs.of_gathers, operands, rule, &mut mapping);
            let given = |_: Builder, op: Op, _: &Mapping| {
                rule.cell_load(op)
                    .map(|load| if rule.is_own(load) { old[layer] } else { finished[form.layer_of(load)] })
            };
            cells[layer] = rule.apply(b, mapping, &|_| old[layer], &given);
        }
        cells
    }

    fn position(&self, b: Builder, slot: Value) -> Value {
        let skipped = b.select(b.less(slot, b.i64(BLOCK)), b.i64(0), b.times(self.group, b.i64(STRIP)));
        b.plus(b.plus(self.start, skipped), slot)
    }

    fn in_table(&self, b: Builder, table: usize, row: Value, step: Value) -> Address {
        Address::new(self.tables[table], &[row, step], &[b.i64(THREADS), b.i64(self.chunk + 1)])
    }

    fn by_step(&self, b: Builder, array: Value, slot: Value) -> Address {
        Address::new(array, &[b.and(slot, b.i64(self.chunk - 1))], &[b.i64(self.chunk)])
    }
}
