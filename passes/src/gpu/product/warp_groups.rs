//! Tiles for `wgmma`, on sm_90a: groups of four warps multiply straight from shared memory.
//!
//! One group stays on each multiprocessor and takes tile after tile. One of its threads, the *producer*, has the
//! copy engine fill a ring of stages, each 128 bytes deep, and runs ahead into the next tile while the *consumers*
//! finish this one. A consumer is four warps, with 64 rows of the tile. Each stage has two signals: *full* counts
//! the bytes that have come, and *empty* the warps that are done with them.

use hetc_abi::Arch;
use hetc_dialects::nv::{ARCH, ROW_BYTES, Signal, Sync, TILE_ROWS};
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use super::choice::Speed;
use super::fragments::{FRAGMENT, LANES, STAGED_SUMS, Staging};
use super::job::{Grid, Job, Work, agreed, either, rolled};
use super::matrices::Matrix;
use crate::gpu::Kernels;

const WARPS: i64 = 4;
const TILE_BYTES: i64 = TILE_ROWS * ROW_BYTES;
/// The products in the depth of a stage.
const PARTS: i64 = 4;
/// With two consumers, the registers of each thread of the producer's warps, and of theirs.
const REGISTERS: [i64; 2] = [40, 232];

#[derive(Clone, Copy)]
pub struct Tiling {
    pub speed: Speed,
    /// A power of two.
    pub stages: i64,
}

impl Tiling {
    pub fn dispatch(self, b: Builder, job: &Job, matrices: &[Matrix; 2], kernels: &mut Kernels) {
        let grid = job.grid(b, self.speed.cells);
        let (groups, threads) = (b.min(grid.count, b.processors()), (1 + self.consumers()) * WARPS * LANES);
        let kernel = kernels.dispatch(b, groups, threads, |b| Group::new(b, self, matrices, &grid, groups).run(b, job));
        kernel.set_attr(ARCH, Attr::string(Arch::Sm90a.name()));
        kernel.set_attr(RESIDENT_GROUPS, Attr::i64(1));
    }

    fn consumers(self) -> i64 {
        self.speed.cells[0] / TILE_ROWS
    }

    fn stage_bytes(self) -> i64 {
        (self.speed.cells[0] + self.speed.cells[1]) * ROW_BYTES
    }
}

struct Group<'a> {
    tiling: Tiling,
    matrices: &'a [Matrix; 2],
    grid: &'a Grid<'a>,
    groups: Value,
    thread: Value,
    stages: Value,
    full: Value,
    empty: Value,
}

impl<'a> Group<'a> {
    fn new(b: Builder, tiling: Tiling, matrices: &'a [Matrix; 2], grid: &'a Grid<'a>, groups: Value) -> Self {
        let stages = b.shared("stages", &[b.i64(tiling.stages * tiling.stage_bytes())], Type::int(8));
        let [full, empty] = ["full", "empty"].map(|name| b.shared(name, &[b.i64(tiling.stages)], Type::i64()));
        Self { tiling, matrices, grid, groups, thread: b.grid_position(Kind::ThreadId), stages, full, empty }
    }

    fn run(&self, b: Builder, job: &Job) {
        let (tiling, is_first) = (self.tiling, b.equal(self.thread, b.i64(0)));
        let maps = self.matrices.map(|Matrix { format, sizes, place, .. }| {
            let attrs = [("element_bytes", Attr::i64(format.bytes())), ("rows", Attr::i64(TILE_ROWS))];
            b.value(
                Kind::TileMap,
                &[&[place.buffer, place.offset][..], &sizes, &place.strides].concat(),
                Type::i64(),
                &attrs,
            )
        });
        let (size, ty) = (tiling.consumers() * WARPS * STAGED_SUMS, job.contraction.accumulator_type());
        let memory = b.shared("sums", &[b.i64(size)], ty);
        b.when(is_first, |b| {
            rolled(b, tiling.stages, |b, slot| {
                b.signal(Signal::Init, self.full, slot, b.i64(1));
                b.signal(Signal::Init, self.empty, slot, b.i64(tiling.consumers() * WARPS));
            });
            b.sync(Sync::PublishSignals, 0, &[]);
        });
        b.barrier();

        let warp = agreed(b, b.quotient(self.thread, b.i64(LANES)));
        either(b, b.less(warp, b.i64(WARPS)), |b, produces| {
            if tiling.consumers() > 1 {
                let trade = if produces { Sync::GiveRegisters } else { Sync::TakeRegisters };
                b.sync(trade, REGISTERS[usize::from(!produces)], &[]);
            }
            if produces {
                b.when(is_first, |b| self.each_tile(b, |b, work, first| self.produce(b, maps, work, first)));
            } else {
                let staging = Staging { memory, size, warp: b.minus(warp, b.i64(WARPS)), run: 2 };
                let zero = job.contraction.neutral(b);
                self.each_tile(b, |b, work, first| self.consume(b, &staging, zero, &work.settled(b), first));
            }
        });
    }

    /// The body is told how many stages have passed through the ring before its own.
    fn each_tile(&self, b: Builder, body: impl FnOnce(Builder, &Work, Value)) {
        let group = b.grid_position(Kind::BlockId);
        let turns = b.divide_up(b.minus(self.grid.count, group), self.groups);
        let each = b.for_(turns, &[b.i64(0)], |b, turn, passed| {
            let work = self.grid.work(b, b.plus(group, b.times(turn, self.groups)));
            body(b, &work, passed[0]);
            vec![b.plus(passed[0], self.stage_count(b, &work))]
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
    }

    fn depth(&self) -> i64 {
        ROW_BYTES / self.matrices[0].format.bytes()
    }

    fn stage_count(&self, b: Builder, work: &Work) -> Value {
        b.divide_up(work.steps, b.i64(self.depth()))
    }

    /// A stage's slot in the ring, and the parity of its lap.
    fn slot(&self, b: Builder, number: Value) -> (Value, Value) {
        let stages = b.i64(self.tiling.stages);
        (b.remainder(number, stages), b.and(b.quotient(number, stages), b.i64(1)))
    }

    /// Where an operand's `tile` starts in shared memory.
    fn start(&self, b: Builder, slot: Value, side: usize, tile: Value) -> Value {
        let before = b.plus(tile, b.i64(side as i64 * self.tiling.consumers()));
        b.plus(b.times(slot, b.i64(self.tiling.stage_bytes())), b.times(before, b.i64(TILE_BYTES)))
    }

    fn produce(&self, b: Builder, maps: [Value; 2], work: &Work, passed: Value) {
        let each = b.repeat(self.stage_count(b, work), |b, stage| {
            let (slot, lap) = self.slot(b, b.plus(passed, stage));
            // On the first lap this is the phase before the first, which counts as over.
            b.signal(Signal::Wait, self.empty, slot, b.minus(b.i64(1), lap));
            b.signal(Signal::Expect, self.full, slot, b.i64(self.tiling.stage_bytes()));
            let step = b.plus(work.first_step, b.times(stage, b.i64(self.depth())));
            for (side, map) in maps.into_iter().enumerate() {
                for tile in (0..self.tiling.speed.cells[side] / TILE_ROWS).map(|tile| b.i64(tile)) {
                    let mut corner = [b.plus(work.corner[side], b.times(tile, b.i64(TILE_ROWS))), step];
                    corner.rotate_left(self.matrices[side].is_along_depth.into());
                    let to = self.start(b, slot, side, tile);
                    let operands = [map, corner[0], corner[1], work.batch, self.stages, to, self.full, slot];
                    b.effect(Kind::CopyTile, &operands);
                }
            }
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
    }

    /// A stage's products are still running when the next stage's start, so it is released one stage late.
    fn consume(&self, b: Builder, staging: &Staging, zero: Value, work: &Work, passed: Value) {
        let (columns, count) = (self.tiling.speed.cells[1], self.stage_count(b, work));
        let (formats, transposed) = (self.matrices.map(|it| it.format), self.matrices.map(|it| !it.is_along_depth));
        let tiles = [b.quotient(staging.warp, b.i64(WARPS)), b.i64(0)];
        let each = b.for_(count, &vec![zero; (columns / 2) as usize], |b, stage, sums| {
            let (slot, lap) = self.slot(b, b.plus(passed, stage));
            b.signal(Signal::Wait, self.full, slot, lap);
            b.sync(Sync::BeginProducts, 0, &[]);
            let sums = (0..PARTS).fold(sums.to_vec(), |sums, part| {
                let [left, right] = [0, 1].map(|side| {
                    let whole = if transposed[side] { TILE_BYTES } else { ROW_BYTES };
                    b.plus(self.start(b, slot, side, tiles[side]), b.i64(part * whole / PARTS))
                });
                let product = b.multiply(Kind::MultiplyTiles, formats, &[self.stages, left, right], &sums);
                product.set_attr("transposed", Attr::bools(&transposed));
                product.results()
            });
            b.sync(Sync::CommitProducts, 0, &[]);
            let sums = b.await_products(1, &sums);
            self.release_before(b, b.plus(passed, stage), b.less(b.i64(0), stage));
            sums
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        let sums = b.await_products(0, &each.op().results());
        self.release_before(b, b.plus(passed, count), b.bool(true));
        let top = b.plus(work.corner[0], b.times(staging.warp, b.i64(FRAGMENT[0])));
        staging.finish(b, work, [top, work.corner[1]], columns, &sums);
    }

    /// Tells the producer that this warp is done with the stage before `number`.
    fn release_before(&self, b: Builder, number: Value, is_due: Value) {
        let (lane, (slot, _)) = (b.remainder(self.thread, b.i64(LANES)), self.slot(b, b.minus(number, b.i64(1))));
        b.when(b.and(is_due, b.equal(lane, b.i64(0))), |b| b.signal(Signal::Arrive, self.empty, slot, lane));
    }
}
