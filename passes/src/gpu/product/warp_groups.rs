//! Tiles for sm_90a: groups of four warps multiply straight from shared memory by `wgmma`, or load [`doubles`] from it.
//!
//! A group may stay on its multiprocessor and take tile after tile. One of its threads, the *producer*, has the
//! copy engine fill a ring of [`stage`]s, and runs ahead into the next tile while the *consumers*
//! finish this one. A consumer is four warps, with 64 rows of the tile. Each stage has two signals: *full* counts
//! the bytes that have come, and *empty* the warps that are done with them.

use hetc_abi::Arch;
use hetc_dialects::nv::{ARCH, Format, ROW_BYTES, Signal, Sync, TILE_ROWS};
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use super::choice::Speed;
use super::doubles;
use super::fragments::{FRAGMENT, LANES, STAGED_SUMS, Staging};
use super::job::{Grid, Job, Work, agreed, either, rolled};
use super::matrices::Matrix;
use super::stage::{self, Operand};
use crate::gpu::Kernels;

const WARPS: i64 = 4;
const TILE_BYTES: i64 = TILE_ROWS * ROW_BYTES;
/// The products in the depth of a stage.
const PARTS: i64 = 4;
/// Where consumers need more registers than an even share, each thread of a producer's warps keeps so many.
const PRODUCER_REGISTERS: i64 = 40;
/// Those of one thread from each four warps on a multiprocessor, together.
const ALL_REGISTERS: i64 = 512;

#[derive(Clone, Copy)]
pub struct Tiling {
    pub speed: Speed,
    pub stages: i64,
    /// Whether groups stay. Otherwise the card deals out the tiles, which evens out those of unequal work.
    pub is_persistent: bool,
}

impl Tiling {
    pub fn dispatch(self, b: Builder, job: &Job, matrices: &[Matrix; 2], kernels: &mut Kernels) {
        let grid = job.grid(b, self.speed.cells);
        let resident = b.times(b.processors(), b.i64(self.speed.busy_groups));
        let groups = if self.is_persistent { b.min(grid.count, resident) } else { grid.count };
        let threads = (1 + self.consumers()) * WARPS * LANES;
        let kernel = kernels.dispatch(b, groups, threads, |b| Group::new(b, self, matrices, &grid, groups).run(b, job));
        kernel.set_attr(ARCH, Attr::string(Arch::Sm90a.name()));
        kernel.set_attr(RESIDENT_GROUPS, Attr::i64(self.speed.busy_groups));
    }

    /// Those of each thread of a consumer, if it takes some from the producer.
    fn traded_registers(self) -> Option<i64> {
        let (groups, consumers) = (self.speed.busy_groups, self.consumers());
        let at_launch = ALL_REGISTERS / (groups * (1 + consumers)) / 8 * 8;
        (groups * consumers > 1).then(|| (at_launch * (1 + consumers) - PRODUCER_REGISTERS) / consumers / 8 * 8)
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
        let maps = self.matrices.map(|matrix| {
            let Matrix { format, sizes, place, .. } = matrix;
            let attrs = [("element_bytes", Attr::i64(format.bytes())), ("rows", Attr::i64(copied_rows(&matrix)))];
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
            match tiling.traded_registers() {
                Some(_) if produces => b.sync(Sync::GiveRegisters, PRODUCER_REGISTERS, &[]),
                Some(count) => b.sync(Sync::TakeRegisters, count, &[]),
                None => {}
            }
            if produces {
                b.when(is_first, |b| self.each_tile(b, |b, work, first| self.produce(b, maps, work, first)));
            } else {
                let staging = Staging { memory, size, warp: b.minus(warp, b.i64(WARPS)), run: 2 };
                let zero = job.contraction.neutral(b);
                let is_double = self.matrices[0].format == Format::F64;
                let consume = if is_double { Self::consume_doubles } else { Self::consume };
                self.each_tile(b, |b, work, first| consume(self, b, &staging, zero, &work.settled(b), first));
            }
        });
    }

    /// The body is told how many stages have passed through the ring before its own.
    fn each_tile(&self, b: Builder, body: impl FnOnce(Builder, &Work, Value)) {
        let group = b.grid_position(Kind::BlockId);
        if !self.tiling.is_persistent {
            return body(b, &self.grid.work(b, group), b.i64(0));
        }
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
        let (slot, laps) = stage::slot(b, number, self.tiling.stages);
        (slot, b.and(laps, b.i64(1)))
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
                let (start, matrix) = (self.start(b, slot, side, b.i64(0)), &self.matrices[side]);
                for position in (0..self.tiling.speed.cells[side]).step_by(copied_rows(matrix) as usize) {
                    let mut corner = [b.plus(work.corner[side], b.i64(position)), step];
                    corner.rotate_left(matrix.is_along_depth.into());
                    let to = b.plus(start, b.i64(position * ROW_BYTES));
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

    /// Each warp has a column for each of its lanes, and as many rows as that leaves it.
    fn consume_doubles(&self, b: Builder, staging: &Staging, zero: Value, work: &Work, passed: Value) {
        let (cells, size) = (self.tiling.speed.cells, self.tiling.stages * self.tiling.stage_bytes() / 8);
        let warps = [self.tiling.consumers() * WARPS * LANES / cells[1], cells[1] / LANES];
        let (place, own) = (b.delinearize(staging.warp, &warps.map(|it| b.i64(it))), [cells[0] / warps[0], LANES]);
        let first = [0, 1].map(|side| b.times(place[side], b.i64(own[side])));
        let each = b.for_(self.stage_count(b, work), &vec![zero; own[0] as usize], |b, stage, sums| {
            // Only here are the last stage's loads sure to have ended, since the products have used them.
            self.release_before(b, b.plus(passed, stage), b.less(b.i64(0), stage));
            let (slot, lap) = self.slot(b, b.plus(passed, stage));
            b.signal(Signal::Wait, self.full, slot, lap);
            let operands = [0, 1].map(|side| Operand {
                start: self.start(b, slot, side, b.i64(0)),
                is_along_depth: self.matrices[side].is_along_depth,
                first: first[side],
                positions: own[side],
            });
            let multiply = |sums: Vec<_>, part| doubles::multiply(b, self.stages, size, &operands, part, &sums);
            let sums = (0..doubles::PARTS).fold(sums.to_vec(), multiply);
            b.sync(Sync::Warp, 0, &[self.stages]);
            sums
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        self.release_before(b, b.plus(passed, self.stage_count(b, work)), b.bool(true));
        let origin = [0, 1].map(|side| b.plus(work.corner[side], first[side]));
        staging.finish(b, work, origin, LANES, &each.op().results());
    }

    /// Tells the producer that this warp is done with the stage before `number`.
    fn release_before(&self, b: Builder, number: Value, is_due: Value) {
        let (lane, (slot, _)) = (b.remainder(self.thread, b.i64(LANES)), self.slot(b, b.minus(number, b.i64(1))));
        b.when(b.and(is_due, b.equal(lane, b.i64(0))), |b| b.signal(Signal::Arrive, self.empty, slot, lane));
    }
}

/// The rows that one copy brings: some positions, or the steps of a panel.
fn copied_rows(matrix: &Matrix) -> i64 {
    if matrix.is_along_depth { TILE_ROWS } else { ROW_BYTES / matrix.format.bytes() }
}
