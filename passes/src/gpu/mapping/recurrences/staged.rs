//! A kernel in which a whole group serves a few rows. Their *owners* run only the [`Chain`]s, a *stretch* of steps at
//! a time, in shared memory. Between stretches all threads store the last one's results and prepare the next one's
//! operands, whichever way the arrays lie. They ask for those a stretch ahead, so the loads overlap the chains.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Type, Value};

use super::chain::{Chain, Layout, Stream, copy_once};
use super::plan::{Plan, THREADS};
use crate::analysis::effects::slice;
use crate::gpu::Kernels;

struct Group<'a> {
    plan: &'a Plan,
    thread: Value,
    /// Its first row, and how many it has.
    first: Value,
    count: Value,
    /// A stretch of each row's streams, and of those that the rows share. Outputs take the places of inputs.
    own: Value,
    shared: Value,
}

/// Returns whether the nest suits, and then builds the launch for its `rows`.
pub fn dispatch(b: Builder, nest: Loop, rows: Value, kernels: &mut Kernels) -> bool {
    let copy = Loop::of(b.clone_op(nest.op(), &mut Mapping::default())).expect("a loop");
    let plan = Plan::of(copy, kernels);
    if let Some(plan) = &plan {
        let kernel = kernels.dispatch(b, b.divide_up(rows, b.i64(plan.rows)), THREADS, |b| {
            let (thread, first) = (b.grid_position(Kind::ThreadId), b.grid_position(Kind::BlockId));
            let first = b.times(first, b.i64(plan.rows));
            let [own, shared] =
                [false, true].map(|it| b.shared("stretch", &plan.shape(it).map(|it| b.i64(it)), plan.ty));
            Group { plan, thread, first, count: b.min(b.minus(rows, first), b.i64(plan.rows)), own, shared }.run(b);
        });
        plan.resident_groups().into_iter().for_each(|groups| kernel.set_attr(RESIDENT_GROUPS, Attr::i64(groups)));
    }
    copy.op().erase();
    plan.is_some()
}

impl Group<'_> {
    fn run(&self, b: Builder) {
        let (nest, is_owner) = (self.plan.nest, b.less(self.thread, self.count));
        let mut mapping = self.at_row(b, self.thread);
        for op in nest.body().statements() {
            let results = match self.plan.chains.iter().find(|chain| chain.steps.op() == op) {
                Some(chain) => self.run_loop(b, chain, is_owner, &mapping),
                None if op.kind().is_pure() => b.clone_op(op, &mut mapping).results(),
                None => b.or_zeros(is_owner, |b| b.clone_op(op, &mut mapping).results()),
            };
            mapping.set_all(&op.results(), &results);
        }
    }

    fn run_loop(&self, b: Builder, chain: &Chain, is_owner: Value, mapping: &Mapping) -> Vec<Value> {
        let (length, trips, slots) = (b.i64(self.plan.steps), chain.steps.trips()[0], chain.steps.op().result_count());
        b.barrier();
        let inits = [mapping.get_all(&chain.steps.inits()), self.fetch(b, chain, b.i64(0))].concat();
        let each = b.for_(b.divide_up(trips, length), &inits, |b, stretch, carried| {
            let (start, (state, fetched)) = (b.times(stretch, length), carried.split_at(slots));
            self.prepare(b, chain, start, fetched);
            let ahead = self.fetch(b, chain, b.plus(start, length));
            b.barrier();
            let count = b.select(is_owner, b.min(b.minus(trips, start), length), b.i64(0));
            let batches = b.for_(b.divide_up(count, b.i64(chain.batch())), state, |b, batch, state| {
                let first = b.times(batch, b.i64(chain.batch()));
                self.run_batch(b, chain, mapping, [start, first, b.minus(count, first)], state)
            });
            batches.op().set_attr(UNROLL, Attr::i64(1));
            b.barrier();
            self.store(b, chain, start);
            b.barrier();
            [batches.op().results(), ahead].concat()
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        each.op().results()[..slots].to_vec()
    }

    /// A batch that is cut short, or in which a quick division is unsure, runs again step by step as written.
    fn run_batch(
        &self,
        b: Builder,
        chain: &Chain,
        row: &Mapping,
        [start, first, left]: [Value; 3],
        state: &[Value],
    ) -> Vec<Value> {
        let read = |b: Builder, step: Value| {
            let load = |at: usize| b.load(&self.input_home(b, chain, at, [self.thread, step]), self.plan.ty);
            (0..chain.inputs.len()).map(load).collect::<Vec<_>>()
        };
        let write = |b: Builder, step: Value, values: &[Value]| {
            (0..)
                .zip(values)
                .for_each(|(at, value)| _ = b.store(*value, &self.home(b, false, at, [self.thread, step])));
        };
        let steps: Vec<_> = (0..chain.batch()).map(|more| b.plus(first, b.i64(more))).collect();
        let (mut next, mut outputs, mut is_sure) = (state.to_vec(), Vec::new(), b.less(b.i64(chain.batch() - 1), left));
        for step in &steps {
            let inputs = &read(b, *step);
            let (state, values) = chain.step(b, row, b.plus(start, *step), [&next, inputs], Some(&mut is_sure));
            next = state;
            outputs.push(values);
        }
        b.branch(is_sure, |b, is_sure| {
            if is_sure {
                steps.iter().zip(&outputs).for_each(|(step, values)| write(b, *step, values));
                return next.clone();
            }
            let each = b.for_(b.min(left, b.i64(chain.batch())), state, |b, more, state| {
                let step = b.plus(first, more);
                let (state, values) = chain.step(b, row, b.plus(start, step), [state, &read(b, step)], None);
                write(b, step, &values);
                state
            });
            each.op().set_attr(UNROLL, Attr::i64(1));
            each.op().results()
        })
    }

    /// What this thread loads for the stretch that starts at a step.
    fn fetch(&self, b: Builder, chain: &Chain, start: Value) -> Vec<Value> {
        let turns = chain.inputs.iter().flat_map(|input| self.places(b, input).into_iter().map(move |it| (input, it)));
        let loads = |(input, place): (&Stream, _)| {
            let (mut mapping, exists) = self.at_place(b, chain, start, place);
            b.or_zeros(exists, |b| self.compute(b, &input.loads, &mut mapping))
        };
        turns.flat_map(loads).collect()
    }

    fn prepare(&self, b: Builder, chain: &Chain, start: Value, fetched: &[Value]) {
        let mut fetched = fetched.iter();
        for (at, input) in chain.inputs.iter().enumerate() {
            let is_mine = b.or(b.bool(input.layout != Layout::Shared), b.less(self.thread, b.i64(self.plan.steps)));
            b.when(is_mine, |b| {
                for place in self.places(b, input) {
                    let (mut mapping, _) = self.at_place(b, chain, start, place);
                    input.loads.iter().zip(&mut fetched).for_each(|(load, value)| mapping.set(*load, *value));
                    b.store(self.compute(b, &[input.value], &mut mapping)[0], &self.input_home(b, chain, at, place));
                }
            });
        }
    }

    fn store(&self, b: Builder, chain: &Chain, start: Value) {
        for (at, (output, store)) in (0..).zip(&chain.outputs) {
            let (address, places) = (Access::of(*store).expect("a store").address, self.places(b, output));
            let values: Vec<_> = places.iter().map(|it| b.load(&self.home(b, false, at, *it), self.plan.ty)).collect();
            for (place, value) in places.into_iter().zip(values) {
                let (mut mapping, exists) = self.at_place(b, chain, start, place);
                self.compute(b, &address.operands(), &mut mapping);
                b.when(exists, |b| _ = b.store(value, &address.mapped(&mapping)));
            }
        }
    }

    /// The row and the step, within a stretch, of each value that this thread moves. They are all in one row.
    fn places(&self, b: Builder, stream: &Stream) -> Vec<[Value; 2]> {
        let divided = |by: i64| [b.quotient(self.thread, b.i64(by)), b.remainder(self.thread, b.i64(by))];
        let (lanes, [step, row]) = (THREADS / self.plan.rows, divided(self.plan.rows));
        let [row, step] = match stream.layout {
            Layout::Rows => [row, step],
            Layout::Steps => divided(lanes),
            Layout::Shared => [b.i64(0), divided(self.plan.steps)[1]],
        };
        (0..self.plan.turns(stream)).map(|turn| [row, b.plus(step, b.i64(turn * lanes))]).collect()
    }

    fn at_row(&self, b: Builder, row: Value) -> Mapping {
        let (nest, mut mapping) = (self.plan.nest, Mapping::default());
        mapping.set_all(&nest.counters(), &b.delinearize(b.plus(self.first, row), &nest.trips()));
        mapping
    }

    /// Also returns whether the nest has that row and step.
    fn at_place(&self, b: Builder, chain: &Chain, start: Value, [row, step]: [Value; 2]) -> (Mapping, Value) {
        let mut mapping = self.at_row(b, row);
        mapping.set(chain.steps.counters()[0], b.plus(start, step));
        let left = b.max(b.min(b.minus(chain.steps.trips()[0], start), b.i64(self.plan.steps)), b.i64(0));
        let [step, left] = [step, b.select(b.less(row, self.count), left, b.i64(0))]
            .map(|it| b.convert(Kind::TruncI, it, Type::int(32)));
        (mapping, b.less(step, left))
    }

    fn compute(&self, b: Builder, values: &[Value], mapping: &mut Mapping) -> Vec<Value> {
        let ops: Vec<_> = values.iter().flat_map(|value| slice(*value, self.plan.nest.op())).collect();
        ops.into_iter().for_each(|op| copy_once(b, op, mapping));
        mapping.get_all(values)
    }

    fn input_home(&self, b: Builder, chain: &Chain, at: usize, [row, step]: [Value; 2]) -> Address {
        let is_shared = |input: &Stream| input.layout == Layout::Shared;
        let (earlier, own) = (&chain.inputs[..at], is_shared(&chain.inputs[at]));
        let stream = earlier.iter().filter(|other| is_shared(other) == own).count() as i64;
        self.home(b, own, stream, [if own { b.i64(0) } else { row }, step])
    }

    fn home(&self, b: Builder, is_shared: bool, stream: i64, [row, step]: [Value; 2]) -> Address {
        let memory = if is_shared { self.shared } else { self.own };
        Address::new(memory, &[b.i64(stream), row, step], &self.plan.shape(is_shared).map(|size| b.i64(size)))
    }
}
