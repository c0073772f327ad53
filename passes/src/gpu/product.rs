//! Tiles a contraction: a group computes a tile of cells, and each thread a smaller tile in registers.
//!
//! The operands pass through shared memory a few steps of k at a time. While the threads use one buffer, they
//! fetch the next steps into registers and then into the other buffer, so there is one barrier for each stage.
//! A tile at the edge moves back to lie wholly inside, and stores only the cells that are its own; the main
//! loop therefore tests nothing.

use hetc_dialects::par::Address;
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Predicate, Value};

use super::Kernels;
use super::wide_access::load_pack;
use crate::contraction::Contraction;

/// A thread's cells come in runs of this many, which it loads from shared memory at once.
const RUN: i64 = 4;
/// The most operations around the inner loop that are repeated for each of a thread's cells.
const MAX_REPEATED: usize = 16;
/// The threads of a warp along i and j.
const WARP: [i64; 2] = [4, 8];

#[derive(Clone, Copy)]
struct Tiling {
    /// A group's cells, and a thread's, along i and j.
    group: [i64; 2],
    thread: [i64; 2],
    /// The steps of k in a stage.
    depth: i64,
    resident_groups: i64,
}

const LARGE: Tiling = Tiling { group: [128, 128], thread: [16, 8], depth: 8, resident_groups: 2 };
const SMALL: Tiling = Tiling { group: [64, 64], thread: [4, 4], depth: 16, resident_groups: 2 };
/// For 8-byte values: a deeper stage would exceed the shared memory that portable devices promise.
const WIDE: Tiling = Tiling { depth: 8, ..SMALL };

/// If the nest is a contraction, tiles it for the sizes where that pays. Returns the nest for all other sizes.
pub fn tile(nest: Loop, kernels: &mut Kernels) -> Loop {
    let Some(contraction) = Contraction::of(nest) else { return nest };
    let is_narrow = [contraction.accumulator_type(), contraction.operand_type(0), contraction.operand_type(1)]
        .iter()
        .all(|ty| ty.bits() == 32);
    for tiling in if is_narrow { vec![LARGE, SMALL] } else { vec![WIDE] } {
        let (b, extents) = (Builder::before(nest.op()), contraction.extents());
        let tiles = [0, 1].map(|side| b.divide_up(b.max(extents[side], b.i64(0)), b.i64(tiling.group[side])));
        let (groups, shape) = contraction.work(b, tiles);
        let least = if tiling.group == SMALL.group { b.i64(1) } else { b.processors() };
        let fits = [0, 1].map(|side| b.compare(Predicate::Sge, extents[side], b.i64(tiling.group[side])));
        let suits = b.all(
            fits.into_iter().chain([b.compare(Predicate::Sge, groups, least), b.less(groups, b.i64(i32::MAX.into()))]),
        );
        b.branch(suits, |b, suits| {
            if suits {
                let kernel = kernels
                    .dispatch(b, groups, tiling.threads(), |b| Tile::new(b, &contraction, tiling, &shape).run(b));
                kernel.set_attr(RESIDENT_GROUPS, Attr::i64(tiling.resident_groups));
            } else {
                b.insert(nest.op());
            }
            Vec::new()
        });
    }
    nest
}

impl Tiling {
    fn threads_along(self, side: usize) -> i64 {
        self.group[side] / self.thread[side]
    }

    fn threads(self) -> i64 {
        self.threads_along(0) * self.threads_along(1)
    }
}

/// What one thread knows of its group's tile. Arrays of two are for i and j, or the left and right operands.
struct Tile<'a> {
    contraction: &'a Contraction,
    tiling: Tiling,
    thread: Value,
    batch: Vec<Value>,
    /// Where the tile starts, and where its own cells do.
    origin: [Value; 2],
    own_from: [Value; 2],
    /// The thread's first cell in the tile.
    offset: [Value; 2],
    stages: [Value; 2],
}

impl<'a> Tile<'a> {
    fn new(b: Builder, contraction: &'a Contraction, tiling: Tiling, shape: &[Value]) -> Self {
        let mut batch = b.delinearize(b.grid_position(Kind::BlockId), shape);
        let (tile, thread, extents) =
            (batch.split_off(batch.len() - 2), b.grid_position(Kind::ThreadId), contraction.extents());
        let own_from = [0, 1].map(|side| b.times(tile[side], b.i64(tiling.group[side])));
        let warps = [0, 1].map(|side| tiling.threads_along(side) / WARP[side]);
        let digits =
            b.delinearize(thread, &[warps, WARP].concat().iter().map(|count| b.i64(*count)).collect::<Vec<_>>());
        Self {
            contraction,
            tiling,
            thread,
            batch,
            origin: [0, 1].map(|side| b.min(own_from[side], b.minus(extents[side], b.i64(tiling.group[side])))),
            own_from,
            offset: [0, 1]
                .map(|side| b.times(b.plus(b.times(digits[side], b.i64(WARP[side])), digits[2 + side]), b.i64(RUN))),
            stages: [0, 1]
                .map(|side| b.shared("operand", &stage_shape(b, tiling, side), contraction.operand_type(side))),
        }
    }

    fn run(&self, b: Builder) {
        let (steps, depth) = (b.max(self.contraction.extents()[2], b.i64(0)), b.i64(self.tiling.depth));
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

    /// The (step, position) in a stage of each operand that this thread moves; neighbours move neighbours.
    fn share(&self, b: Builder, side: usize) -> Vec<(Value, Value)> {
        let (extent, depth, threads) = (self.tiling.group[side], self.tiling.depth, self.tiling.threads());
        let is_along_depth = self.contraction.operands[side].is_along_depth;
        let (steps_at_once, positions_at_once) = if is_along_depth { (8, threads / 8) } else { (threads / 32, 32) };
        let (step, position) = match is_along_depth {
            true => (b.remainder(self.thread, b.i64(steps_at_once)), b.quotient(self.thread, b.i64(steps_at_once))),
            false => {
                (b.quotient(self.thread, b.i64(positions_at_once)), b.remainder(self.thread, b.i64(positions_at_once)))
            }
        };
        let offsets = (0..extent)
            .step_by(positions_at_once as usize)
            .flat_map(|across| (0..depth).step_by(steps_at_once as usize).map(move |along| (along, across)));
        offsets.map(|(along, across)| (b.plus(step, b.i64(along)), b.plus(position, b.i64(across)))).collect()
    }

    /// This thread's share of the stage that starts at step `first`. Steps beyond `last` repeat it.
    fn fetch(&self, b: Builder, first: Value, last: Option<Value>) -> [Vec<Value>; 2] {
        [0, 1].map(|side| {
            let operand = |(step, position): (Value, Value)| {
                let step = last.into_iter().fold(b.plus(first, step), |step, last| b.min(step, last));
                self.contraction.operand(b, side, &self.batch, b.plus(self.origin[side], position), step)
            };
            self.share(b, side).into_iter().map(operand).collect()
        })
    }

    fn publish(&self, b: Builder, buffer: Value, fetched: &[Vec<Value>; 2]) {
        for (side, values) in fetched.iter().enumerate() {
            for ((step, position), value) in self.share(b, side).into_iter().zip(values) {
                b.store(*value, &self.staged(b, side, [buffer, step, position]));
            }
        }
        b.barrier();
    }

    fn compute(&self, b: Builder, buffer: Value, steps: Value, cells: &[Value], unroll: i64) -> Vec<Value> {
        let each = b.for_(steps, cells, |b, step, cells| {
            let [left, right]: [Vec<_>; 2] = [0, 1].map(|side| {
                let run = |run| self.staged(b, side, [buffer, step, self.position(b, side, b.i64(run * RUN))]);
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

    fn finish(&self, b: Builder, cells: &[Value]) {
        let finish_one = |b: Builder, at: Value, total: Value| {
            let cell = b.delinearize(at, &self.tiling.thread.map(|count| b.i64(count)));
            let position = [0, 1].map(|side| b.plus(self.origin[side], self.position(b, side, cell[side])));
            let is_own = b.all([0, 1].map(|side| b.compare(Predicate::Sge, position[side], self.own_from[side])));
            b.when(is_own, |b| self.contraction.finish(b, &self.batch, position, total));
        };
        let rows = &self.contraction.rows;
        let ops: Vec<_> = rows.prologue.iter().chain(&rows.epilogue).flat_map(|op| op.with_descendants()).collect();
        if ops.len() <= MAX_REPEATED && ops.iter().all(|op| op.kind() != Kind::Call) {
            return (0..).zip(cells).for_each(|(at, cell)| finish_one(b, b.i64(at), *cell));
        }
        // Through a private array, so that the code appears only once.
        let (count, ty) = (b.i64(cells.len() as i64), self.contraction.accumulator_type());
        let totals = b.alloc("cells", &[count], ty.bytes());
        (0..).zip(cells).for_each(|(at, cell)| _ = b.store(*cell, &Address::new(totals, &[b.i64(at)], &[count])));
        let each = b.repeat(count, |b, at| finish_one(b, at, b.load(&Address::new(totals, &[at], &[count]), ty)));
        each.op().set_attr(UNROLL, Attr::i64(1));
    }

    /// Where in the tile the thread's `cell` lies on one axis. Its runs are spread out, to avoid bank conflicts.
    fn position(&self, b: Builder, side: usize, cell: Value) -> Value {
        let run = b.times(b.quotient(cell, b.i64(RUN)), b.i64(self.tiling.threads_along(side) * RUN));
        b.plus(self.offset[side], b.plus(run, b.remainder(cell, b.i64(RUN))))
    }

    fn staged(&self, b: Builder, side: usize, indices: [Value; 3]) -> Address {
        Address::new(self.stages[side], &indices, &stage_shape(b, self.tiling, side))
    }
}

/// Buffer, step and position. The padding spreads the steps over the banks.
fn stage_shape(b: Builder, tiling: Tiling, side: usize) -> [Value; 3] {
    [2, tiling.depth, tiling.group[side] + RUN].map(|size| b.i64(size))
}
