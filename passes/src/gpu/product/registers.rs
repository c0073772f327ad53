//! Tiles for any contraction on any GPU: each thread keeps a smaller tile of cells in registers.
//!
//! The operands pass through shared memory a few steps of k at a time. While the threads use one buffer, they
//! fetch the next steps into registers and then into the other buffer, so there is one barrier for each stage.
//! At an edge, a tile computes some cells twice and finishes only its own, so the main loop tests nothing.

use hetc_dialects::par::Address;
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Predicate, Value};

use super::choice::Speed;
use super::job::{Job, Work, rolled};
use crate::contraction::Contraction;
use crate::gpu::Kernels;
use crate::gpu::wide_access::load_pack;

/// A thread's cells come in runs of this many, which it loads from shared memory at once.
const RUN: i64 = 4;
/// The threads of a warp along i and j.
const WARP: [i64; 2] = [4, 8];
/// A thread with more cells finishes its first column again and again, and moves the others up. The way changes how
/// the assembler gives out registers in the main loop too, so measure both.
const MAX_PICKED_CELLS: usize = 64;
/// The cells along each side of the smallest tile.
pub const LEAST_CELLS: i64 = 32;

#[derive(Clone, Copy)]
pub struct Tiling {
    pub speed: Speed,
    /// A thread's cells along i and j.
    pub thread: [i64; 2],
    /// The steps of k in a stage. Two stages must fit in the 32 KiB that portable devices promise.
    pub depth: i64,
    /// Whether a tile at the edge moves back to lie wholly inside, which makes its addresses cheaper.
    pub moves_back: bool,
}

impl Tiling {
    pub fn fits(self, b: Builder, contraction: &Contraction) -> Value {
        let is_long =
            |side: usize| b.compare(Predicate::Sge, contraction.extents()[side], b.i64(self.speed.cells[side]));
        b.all((0..2).filter(|_| self.moves_back).map(is_long))
    }

    pub fn dispatch(self, b: Builder, job: &Job, kernels: &mut Kernels) {
        let grid = job.grid(b, self.speed.cells);
        let kernel = kernels.dispatch(b, grid.count, self.threads(), |b| {
            Tile::new(b, job.contraction, self, grid.work(b, b.grid_position(Kind::BlockId))).run(b);
        });
        kernel.set_attr(RESIDENT_GROUPS, Attr::i64(self.speed.busy_groups));
    }

    fn threads_along(self, side: usize) -> i64 {
        self.speed.cells[side] / self.thread[side]
    }

    fn threads(self) -> i64 {
        self.threads_along(0) * self.threads_along(1)
    }
}

/// What one thread knows of its group's tile. Arrays of two are for i and j, or the left and right operands.
struct Tile<'a> {
    contraction: &'a Contraction,
    tiling: Tiling,
    work: Work<'a>,
    thread: Value,
    /// Where the tile starts, which may be before its own cells do.
    origin: [Value; 2],
    /// The thread's first slot in a stage.
    offset: [Value; 2],
    stages: [Value; 2],
}

impl<'a> Tile<'a> {
    fn new(b: Builder, contraction: &'a Contraction, tiling: Tiling, work: Work<'a>) -> Self {
        let thread = b.grid_position(Kind::ThreadId);
        let warps = [0, 1].map(|side| tiling.threads_along(side) / WARP[side]);
        let digits =
            b.delinearize(thread, &[warps, WARP].concat().iter().map(|count| b.i64(*count)).collect::<Vec<_>>());
        let origin = |side: usize| match tiling.moves_back {
            true => b.min(work.corner[side], b.minus(contraction.extents()[side], b.i64(tiling.speed.cells[side]))),
            false => work.corner[side],
        };
        Self {
            contraction,
            tiling,
            origin: [0, 1].map(origin),
            work,
            thread,
            offset: [0, 1]
                .map(|side| b.times(b.plus(b.times(digits[side], b.i64(WARP[side])), digits[2 + side]), b.i64(RUN))),
            stages: [0, 1]
                .map(|side| b.shared("operand", &stage_shape(b, tiling, side), contraction.operand_type(side))),
        }
    }

    fn run(&self, b: Builder) {
        let (steps, depth) = (self.work.steps, b.i64(self.tiling.depth));
        let cells = vec![self.contraction.neutral(b); (self.tiling.thread[0] * self.tiling.thread[1]) as usize];
        // The stages whose successor is whole.
        let pipelined = b.max(b.minus(b.quotient(steps, depth), b.i64(1)), b.i64(0));
        b.when(b.less(b.i64(0), pipelined), |b| self.publish(b, b.i64(0), &self.fetch(b, b.i64(0), None)));
        let main = b.for_(pipelined, &cells, |b, stage, cells| {
            let (buffer, next) = (b.and(stage, b.i64(1)), self.fetch(b, b.times(b.plus(stage, b.i64(1)), depth), None));
            let cells = self.compute(b, buffer, depth, cells, self.tiling.depth);
            self.publish(b, b.minus(b.i64(1), buffer), &next);
            cells
        });
        let rest = b.for_(b.minus(b.divide_up(steps, depth), pipelined), &main.op().results(), |b, late, cells| {
            let (first, buffer) = (b.times(b.plus(pipelined, late), depth), b.and(late, b.i64(1)));
            self.publish(b, buffer, &self.fetch(b, first, Some(b.minus(steps, b.i64(1)))));
            self.compute(b, buffer, b.min(depth, b.minus(steps, first)), cells, 1)
        });
        [main, rest].iter().for_each(|each| each.op().set_attr(UNROLL, Attr::i64(1)));
        self.finish(b, &rest.op().results());
    }

    /// The (step, slot) in a stage of the first operand that this thread moves, and the others' distances from it.
    /// Neighbours move neighbours.
    fn share(&self, b: Builder, side: usize) -> ([Value; 2], Vec<[i64; 2]>) {
        let (extent, depth, threads) = (self.tiling.speed.cells[side], self.tiling.depth, self.tiling.threads());
        let split = |count| [b.quotient(self.thread, b.i64(count)), b.remainder(self.thread, b.i64(count))];
        let (first, steps_at_once) = match self.contraction.operands[side].is_along_depth {
            true => ([split(8)[1], split(8)[0]], 8),
            false => (split(32), threads / 32),
        };
        let slots = (0..extent).step_by((threads / steps_at_once) as usize);
        (
            first,
            slots.flat_map(|slot| (0..depth).step_by(steps_at_once as usize).map(move |step| [step, slot])).collect(),
        )
    }

    /// This thread's share of the stage that starts at step `start` of the piece. Steps beyond `last` repeat it.
    fn fetch(&self, b: Builder, start: Value, last: Option<Value>) -> [Vec<Value>; 2] {
        [0, 1].map(|side| {
            let (first, distances) = self.share(b, side);
            let operand = |[along, across]: [i64; 2]| {
                let mut position =
                    b.plus(b.plus(self.origin[side], place(b, side, first[1])), place(b, side, b.i64(across)));
                if !self.tiling.moves_back {
                    position = b.min(position, b.minus(self.contraction.extents()[side], b.i64(1)));
                }
                let step = b.plus(b.plus(start, first[0]), b.i64(along));
                let step = b.plus(self.work.first_step, last.map_or(step, |last| b.min(step, last)));
                self.contraction.operand(b, side, &self.work.batch_counters, position, step)
            };
            distances.into_iter().map(operand).collect()
        })
    }

    fn publish(&self, b: Builder, buffer: Value, fetched: &[Vec<Value>; 2]) {
        for (side, values) in fetched.iter().enumerate() {
            let (first, distances) = self.share(b, side);
            for (distance, value) in distances.into_iter().zip(values) {
                let [step, slot] = [0, 1].map(|axis| b.plus(first[axis], b.i64(distance[axis])));
                b.store(*value, &self.staged(b, side, [buffer, step, slot]));
            }
        }
        b.barrier();
    }

    fn compute(&self, b: Builder, buffer: Value, steps: Value, cells: &[Value], unroll: i64) -> Vec<Value> {
        let each = b.for_(steps, cells, |b, step, cells| {
            let [left, right]: [Vec<_>; 2] = [0, 1].map(|side| {
                let run = |run| self.staged(b, side, [buffer, step, self.slot(b, side, b.i64(run * RUN))]);
                (0..self.tiling.thread[side] / RUN)
                    .flat_map(|at| load_pack(b, &run(at), self.contraction.operand_type(side), RUN as usize))
                    .collect()
            });
            let update = |(at, cell): (usize, &Value)| {
                self.contraction.step(b, *cell, [left[at / right.len()], right[at % right.len()]])
            };
            cells.iter().enumerate().map(update).collect()
        });
        each.op().set_attr(UNROLL, Attr::i64(unroll));
        each.op().results()
    }

    /// A column at a time, so that the code appears only once.
    fn finish(&self, b: Builder, cells: &[Value]) {
        let [rows, columns] = self.tiling.thread;
        let position =
            |b: Builder, side: usize, cell| b.plus(self.origin[side], place(b, side, self.slot(b, side, cell)));
        let finish = |b: Builder, column: Value, totals: Vec<Value>| {
            let (row, total) = (|b, cell| position(b, 0, cell), |b, cell| pick(b, &totals, cell));
            self.work.finish_column(b, position(b, 1, column), rows, &row, &total);
        };
        if cells.len() <= MAX_PICKED_CELLS {
            return rolled(b, columns, |b, column| {
                finish(b, column, cells.chunks(columns as usize).map(|row| pick(b, row, column)).collect());
            });
        }
        let each = b.for_(b.i64(columns), cells, |b, column, cells| {
            finish(b, column, cells.iter().copied().step_by(columns as usize).collect());
            cells.chunks(columns as usize).flat_map(|row| [&row[1..], &row[row.len() - 1..]].concat()).collect()
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
    }

    /// Where in a stage the thread's `cell` lies on one axis. Its runs are spread out, to avoid bank conflicts.
    fn slot(&self, b: Builder, side: usize, cell: Value) -> Value {
        let run = b.times(b.quotient(cell, b.i64(RUN)), b.i64(self.tiling.threads_along(side) * RUN));
        b.plus(self.offset[side], b.plus(run, b.remainder(cell, b.i64(RUN))))
    }

    fn staged(&self, b: Builder, side: usize, indices: [Value; 3]) -> Address {
        Address::new(self.stages[side], &indices, &stage_shape(b, self.tiling, side))
    }
}

/// The position in the tile for which a slot stands. Columns are dealt out, so that when each thread stores one
/// cell of a run, neighbours store neighbours. It only moves bits, so it adds for slots that share none.
fn place(b: Builder, side: usize, slot: Value) -> Value {
    if side == 0 {
        return slot;
    }
    let [block, thread, cell] = b.delinearize(slot, &[1, WARP[1], RUN].map(|count| b.i64(count)))[..] else {
        unreachable!()
    };
    b.linearize(&[block, cell, thread], &[1, RUN, WARP[1]].map(|count| b.i64(count)))
}

/// One of some registers.
fn pick(b: Builder, values: &[Value], number: Value) -> Value {
    if let Some(known) = number.as_int() {
        return values[known as usize];
    }
    (1..).zip(&values[1..]).fold(values[0], |rest, (own, value)| b.select(b.equal(number, b.i64(own)), *value, rest))
}

/// Buffer, step and slot. The padding spreads the steps over the banks.
fn stage_shape(b: Builder, tiling: Tiling, side: usize) -> [Value; 3] {
    [2, tiling.depth, tiling.speed.cells[side] + RUN].map(|size| b.i64(size))
}
