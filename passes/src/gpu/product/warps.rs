//! Tiles for `mma.sync`, from sm_80: each warp multiplies fragments that it loads into registers.
//! For `f32` the same kernel does ordinary arithmetic ([`singles`]).
//!
//! All threads copy the operands asynchronously into a ring of [`stage`]s, with zeros beyond the edges.

use hetc_abi::Arch;
use hetc_dialects::nv::{ARCH, CHUNK_BYTES, Format, ROW_BYTES, Sync};
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use super::choice::Speed;
use super::fragments::{FRAGMENT, LANES, Staging};
use super::job::{Job, Work, either};
use super::matrices::Matrix;
use super::stage::{self, CHUNKS, Operand, swizzle};
use super::{doubles, singles};
use crate::contraction::Contraction;
use crate::gpu::Kernels;

#[derive(Clone, Copy)]
pub struct Tiling {
    pub speed: Speed,
    /// A warp's cells along i and j.
    pub warp: [i64; 2],
    /// They must fit in the 99 KiB that the smallest of these cards gives a group.
    pub stages: i64,
}

impl Tiling {
    pub fn dispatch(self, b: Builder, job: &Job, matrices: &[Matrix; 2], arch: Arch, kernels: &mut Kernels) {
        let (grid, ty) = (job.grid(b, self.speed.cells), job.contraction.accumulator_type());
        let kernel = kernels.dispatch(b, grid.count, self.threads(), |b| {
            let size = self.stages * self.stage_bytes() / ty.bytes() as i64;
            let (work, thread) = (grid.work(b, b.grid_position(Kind::BlockId)), b.grid_position(Kind::ThreadId));
            let staging = Staging {
                memory: b.shared("stages", &[b.i64(size)], ty),
                size,
                warp: b.quotient(thread, b.i64(LANES)),
                run: if matrices[1].is_swizzled() { 2 } else { singles::PACK },
            };
            let place =
                b.delinearize(staging.warp, &[0, 1].map(|side| b.i64(self.speed.cells[side] / self.warp[side])));
            let offset = [0, 1].map(|side| b.times(place[side], b.i64(self.warp[side])));
            Tile { tiling: self, matrices, work, thread, offset, staging }.run(b, job.contraction);
        });
        kernel.set_attr(ARCH, Attr::string(arch.name()));
        kernel.set_attr(RESIDENT_GROUPS, Attr::i64(self.speed.busy_groups));
    }

    fn threads(self) -> i64 {
        LANES * self.speed.cells[0] / self.warp[0] * self.speed.cells[1] / self.warp[1]
    }

    fn stage_bytes(self) -> i64 {
        (self.speed.cells[0] + self.speed.cells[1]) * ROW_BYTES
    }
}

struct Tile<'a> {
    tiling: Tiling,
    matrices: &'a [Matrix; 2],
    work: Work<'a>,
    thread: Value,
    /// The warp's first cell in the tile.
    offset: [Value; 2],
    /// The stages' memory, which serves for the sums once they are done.
    staging: Staging,
}

impl Tile<'_> {
    fn run(&self, b: Builder, contraction: &Contraction) {
        let (ring, memory) = (self.tiling.stages, [self.staging.memory]);
        let count = b.divide_up(self.work.steps, b.i64(self.depth()));
        let start_copies = |b: Builder, stage: Value| {
            b.when(b.less(stage, count), |b| (0..2).for_each(|side| self.copy(b, side, stage)));
            b.sync(Sync::CommitCopies, 0, &[]);
        };
        b.repeat(b.i64(ring - 1), start_copies).op().set_attr(UNROLL, Attr::i64(1));
        let zeros = vec![contraction.neutral(b); (self.tiling.warp[0] * self.tiling.warp[1] / LANES) as usize];
        let each = b.for_(count, &zeros, |b, stage, sums| {
            b.sync(Sync::AwaitCopies, ring - 2, &memory);
            b.barrier();
            if self.matrices[0].format == Format::F32 {
                start_copies(b, b.plus(stage, b.i64(ring - 1)));
                return singles::multiply(b, contraction, &self.staging, &self.operands(b, stage), sums);
            }
            // The matrix unit has work while the next copies' addresses are computed.
            let sums = self.multiply(b, stage, 0, sums);
            start_copies(b, b.plus(stage, b.i64(ring - 1)));
            (1..self.parts()).fold(sums, |sums, part| self.multiply(b, stage, part, &sums))
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        b.barrier();
        let origin = [0, 1].map(|side| b.plus(self.work.corner[side], self.offset[side]));
        self.staging.finish(b, &self.work, origin, self.tiling.warp[1], &each.op().results());
    }

    /// The steps in a stage, and the positions in a panel.
    fn depth(&self) -> i64 {
        ROW_BYTES / self.matrices[0].format.bytes()
    }

    /// The products in the depth of a stage.
    fn parts(&self) -> i64 {
        if self.matrices[0].format == Format::F64 { doubles::PARTS } else { 4 }
    }

    /// Where an operand's tile starts in shared memory.
    fn start(&self, b: Builder, side: usize, stage: Value) -> Value {
        let (slot, _) = stage::slot(b, stage, self.tiling.stages);
        let before = side as i64 * self.tiling.speed.cells[0] * ROW_BYTES;
        b.plus(b.times(slot, b.i64(self.tiling.stage_bytes())), b.i64(before))
    }

    fn copy(&self, b: Builder, side: usize, stage: Value) {
        let (Matrix { format, is_along_depth, sizes, place }, depth) = (self.matrices[side], b.i64(self.depth()));
        let (row, chunk) = (b.quotient(self.thread, b.i64(CHUNKS)), b.remainder(self.thread, b.i64(CHUNKS)));
        let (byte, bytes) = (b.times(chunk, b.i64(CHUNK_BYTES)), b.i64(format.bytes()));
        let is_swizzled = self.matrices[side].is_swizzled();
        let in_tile = if is_swizzled { swizzle(b, row, byte) } else { b.times(self.thread, b.i64(CHUNK_BYTES)) };
        let target = b.plus(self.start(b, side, stage), in_tile);
        let mut corner = [self.work.corner[side], b.plus(self.work.first_step, b.times(stage, depth))];
        corner.rotate_left(is_along_depth.into());
        // How far a row of the tile is from its first, along the matrix's rows and down them.
        let distance = |b: Builder, row: Value| match is_along_depth {
            true => [b.i64(0), row],
            false => [b.times(b.quotient(row, depth), b.i64(ROW_BYTES)), b.remainder(row, depth)],
        };
        let (along, down) = (
            b.plus(b.times(corner[0], bytes), b.plus(byte, distance(b, row)[0])),
            b.plus(corner[1], distance(b, row)[1]),
        );
        let matrix = b.plus(place.offset, b.times(self.work.batch, place.strides[1]));
        let source = b.plus(b.plus(matrix, b.times(down, place.strides[0])), along);
        let (bytes_left, rows_left) = (b.minus(b.times(sizes[0], bytes), along), b.minus(sizes[1], down));
        let mut spans = [b.i64(self.tiling.speed.cells[side]), depth];
        spans.rotate_left(is_along_depth.into());
        let is_inside = b.all((0..2).map(|axis| b.invert(b.less(sizes[axis], b.plus(corner[axis], spans[axis])))));
        either(b, is_inside, |b, is_inside| {
            for rows in (0..self.tiling.speed.cells[side]).step_by((self.tiling.threads() / CHUNKS) as usize) {
                let ([along, down], mut count) = (distance(b, b.i64(rows)), b.i64(CHUNK_BYTES));
                if !is_inside {
                    let in_row = b.min(b.max(b.minus(bytes_left, along), b.i64(0)), count);
                    count = b.select(b.less(down, rows_left), in_row, b.i64(0));
                }
                let from = b.plus(source, b.plus(b.times(down, place.strides[0]), along));
                let to = b.plus(target, b.i64(rows * ROW_BYTES));
                b.effect(Kind::Copy, &[place.buffer, from, self.staging.memory, to, count]);
            }
        });
    }

    fn operands(&self, b: Builder, stage: Value) -> [Operand; 2] {
        [0, 1].map(|side| Operand {
            start: self.start(b, side, stage),
            is_along_depth: self.matrices[side].is_along_depth,
            first: self.offset[side],
            positions: self.tiling.warp[side],
        })
    }

    fn multiply(&self, b: Builder, stage: Value, part: i64, sums: &[Value]) -> Vec<Value> {
        let (operands, formats) = (self.operands(b, stage), self.matrices.map(|matrix| matrix.format));
        if formats[0] == Format::F64 {
            return doubles::multiply(b, self.staging.memory, self.staging.size, &operands, part, sums);
        }
        let fragments = operands.each_ref().map(|operand| {
            let starts = (0..operand.positions).step_by(FRAGMENT[0] as usize);
            starts.map(|at| self.load_words(b, operand, at, part)).collect()
        });
        stage::multiply(b, formats, fragments, sums)
    }

    /// A lane's words of 16 positions from `at`.
    fn load_words(&self, b: Builder, operand: &Operand, at: i64, part: i64) -> Vec<Value> {
        let lane = b.remainder(self.thread, b.i64(LANES));
        let Operand { start, is_along_depth, first: offset, .. } = *operand;
        let (own, later_half) = (b.remainder(lane, b.i64(16)), b.quotient(lane, b.i64(16)));
        let from = if is_along_depth {
            let byte = b.times(b.plus(later_half, b.i64(2 * part)), b.i64(CHUNK_BYTES));
            b.plus(b.plus(start, swizzle(b, b.plus(offset, own), byte)), b.i64(at * ROW_BYTES))
        } else {
            let step = b.plus(b.remainder(lane, b.i64(8)), b.times(later_half, b.i64(8)));
            let position = b.plus(b.plus(offset, b.and(own, b.i64(8))), b.i64(at));
            let place = stage::in_panel(b, position, step, self.matrices[0].format.bytes());
            b.plus(b.plus(start, place), b.i64(16 * part * ROW_BYTES))
        };
        let load = b.create(Kind::LoadFragments, &[self.staging.memory, from], &[Type::int(32); 4], &[], &[]);
        load.with_flag("transposed", !is_along_depth).results()
    }
}
