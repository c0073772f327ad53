//! The host's loop of launches, each of which makes a batch of steps. What the steps carry waits in cells meanwhile.
//!
//! A task cannot exchange storage. So its loop holds a whole period of steps, each with the buffers under the names
//! that they would have by then, and the host makes the swaps of a period that is left unfinished.

use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::steps::Steps;
use super::{CPU_ONLY, JOINED};
use crate::{marks, outline};

/// Builds what stands for the loop, in batches of about `most` steps. Returns its results.
pub fn build(b: Builder, steps: &Steps, most: Value, on_gpu: bool) -> Vec<Value> {
    steps.arrays.iter().for_each(|alloc| b.insert(*alloc));
    let (period, mut types) = (b.i64(steps.period as i64), steps.repetition.result_types());
    let count = types.len();
    if steps.repetition.kind() == Kind::While {
        types.extend([Type::bool(), Type::i64()]);
    }
    let cells = if types.is_empty() { Vec::new() } else { outline::allocate_cells(b, "carried", &types) };
    let size = b.times(b.max(b.quotient(most, period), b.i64(1)), period);
    let batches = Batches { steps, cells, types, size, on_gpu };
    match Loop::of(steps.repetition) {
        Some(counted) => batches.counted(b, counted),
        None => batches.conditional(b),
    }
    (0..count).map(|slot| batches.load(b, slot)).collect()
}

struct Batches<'a> {
    steps: &'a Steps,
    /// For the carried values. After those, a `while` has whether it goes on, and the steps that the last batch made.
    cells: Vec<Address>,
    types: Vec<Type>,
    /// The steps in a full batch, which are whole periods.
    size: Value,
    on_gpu: bool,
}

impl Batches<'_> {
    fn counted(&self, b: Builder, counted: Loop) {
        let (trips, period) = (counted.trips()[0], b.i64(self.steps.period as i64));
        b.repeat(b.plus(b.quotient(b.minus(trips, b.i64(1)), self.size), b.i64(1)), |b, batch| {
            let first = b.times(batch, self.size);
            let count = b.min(b.minus(trips, first), self.size);
            let turns = b.divide_up(count, period);
            self.launch(b, b.equal(batch, b.i64(0)), &counted.inits(), |b, inits| {
                let each = b.for_(turns, inits, |b, turn, carried| {
                    self.period(carried.to_vec(), |phase, state, mapping| {
                        let step = b.plus(b.times(turn, period), b.i64(phase));
                        update_if(b, if phase == 0 { b.bool(true) } else { b.less(step, count) }, state, |b| {
                            self.steps.clone_step(b, &[&[b.plus(first, step)], state].concat(), mapping)
                        })
                    })
                });
                each.op()
            });
        });
        self.swap(b, trips);
    }

    fn conditional(&self, b: Builder) {
        let (inits, slots) = (self.steps.repetition.operands(), self.steps.repetition.result_count());
        let test = |_: Builder, flags: &[Value]| flags[1];
        b.while_(&[b.bool(true), b.bool(true)], test, |b, flags| {
            self.launch(b, flags[0], &inits, |b, inits| {
                let test = |b: Builder, state: &[Value]| b.and(state[slots], b.less(state[slots + 1], self.size));
                b.while_(&[inits, &[b.bool(true), b.i64(0)]].concat(), test, |b, state| {
                    self.period(state.to_vec(), |phase, state, mapping| {
                        let goes_on = if phase == 0 { b.bool(true) } else { state[slots] };
                        update_if(b, goes_on, state, |b| self.try_step(b, &state[..slots], state[slots + 1], mapping))
                    })
                })
            });
            vec![b.bool(false), self.load(b, slots)]
        });
        self.swap(b, self.load(b, slots + 1));
    }

    /// A `while`'s test, and its body if that holds. Returns what the cells would then have.
    fn try_step(&self, b: Builder, carried: &[Value], done: Value, mapping: &mut Mapping) -> Vec<Value> {
        let tested = b.clone_block(self.steps.repetition.block(0), carried, mapping);
        let (goes_on, passed) = (tested[0], &tested[1..]);
        let next = update_if(b, goes_on, passed, |b| self.steps.clone_step(b, passed, mapping));
        [next, vec![goes_on, b.plus(done, b.convert(Kind::ExtUI, goes_on, Type::i64()))]].concat()
    }

    fn period(&self, state: Vec<Value>, step: impl Fn(i64, &[Value], &mut Mapping) -> Vec<Value>) -> Vec<Value> {
        let mut mapping = Mapping::default();
        (0..self.steps.period as i64).fold(state, |state, phase| step(phase, &state, &mut mapping))
    }

    /// One task, around the loop that `repeat` builds from the carried values.
    fn launch(&self, b: Builder, is_first: Value, inits: &[Value], repeat: impl FnOnce(Builder, &[Value]) -> Op) {
        b.par_for(&[b.i64(1)], &[], &[], |b, _, _| {
            let start = |(slot, init): (usize, &Value)| b.select(is_first, *init, self.load(b, slot));
            let repetition = repeat(b, &inits.iter().enumerate().map(start).collect::<Vec<_>>());
            let results = repetition.with_flag(JOINED, true).with_flag(CPU_ONLY, !self.on_gpu).results();
            results.into_iter().zip(&self.cells).for_each(|(value, cell)| _ = b.store(value, cell));
            Vec::new()
        });
    }

    fn load(&self, b: Builder, slot: usize) -> Value {
        b.load(&self.cells[slot], self.types[slot])
    }

    /// Brings the buffers to where they would be after so many steps.
    fn swap(&self, b: Builder, steps: Value) {
        if self.steps.period > 1 {
            b.repeat(b.remainder(steps, b.i64(self.steps.period as i64)), |b, _| {
                for swap in self.steps.swaps() {
                    b.clone_op(swap, &mut Mapping::default()).remove_attr(marks::CONSUME);
                }
            });
        }
    }
}

fn update_if(
    b: Builder,
    condition: Value,
    state: &[Value],
    mut update: impl FnMut(Builder) -> Vec<Value>,
) -> Vec<Value> {
    b.branch(condition, |b, holds| if holds { update(b) } else { state.to_vec() })
}
