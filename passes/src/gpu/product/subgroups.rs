//! Tiles for Vulkan's cooperative matrices, which subgroups load from shared memory.
//!
//! While they multiply one stage, the threads fetch the next into registers. The last stage, which may be ragged, goes
//! first, so the main loop tests nothing. Beyond the other edges a tile repeats an operand, and drops those cells.

use hetc_abi::shader::Factors;
use hetc_dialects::nv::{CHUNK_BYTES, Format};
use hetc_dialects::par::Address;
use hetc_dialects::plan::{FACTORS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use super::choice::Speed;
use super::job::{Job, Work, rolled};
use super::matrices::Matrix;
use crate::gpu::Kernels;
use crate::gpu::wide_access::load_pack;

/// A stage must fit in the 32 KiB that portable devices promise.
const STAGE_DEPTH_BYTES: i64 = 64;
const WORD_BYTES: i64 = 4;
const CHUNK_WORDS: i64 = CHUNK_BYTES / WORD_BYTES;
/// The cells that a thread finishes from each band of rows that passes through shared memory.
const BAND_CELLS: i64 = 16;

#[derive(Clone, Copy)]
pub struct Tiling {
    pub speed: Speed,
    /// A multiple of the columns.
    pub threads: i64,
    /// The subgroups side by side. Each must be left with at least as many rows as it has threads.
    pub across: i64,
}

/// What cooperative matrices would multiply, if they take these formats.
pub fn factors(formats: [Format; 2]) -> Option<Factors> {
    match formats {
        [Format::F16, Format::F16] => Some(Factors::F16),
        [Format::Bf16, Format::Bf16] => Some(Factors::Bf16),
        [Format::S8, Format::S8] => Some(Factors::S8),
        [Format::U8, Format::U8] => Some(Factors::U8),
        _ => None,
    }
}

impl Tiling {
    pub fn dispatch(self, b: Builder, job: &Job, matrices: &[Matrix; 2], factors: Factors, kernels: &mut Kernels) {
        let grid = job.grid(b, self.speed.cells);
        let kernel = kernels.dispatch(b, grid.count, self.threads, |b| {
            let (work, thread) = (grid.work(b, b.grid_position(Kind::BlockId)), b.grid_position(Kind::ThreadId));
            let left = Staged::new(matrices[0], self.speed.cells[0], 0);
            let right = Staged::new(matrices[1], self.speed.cells[1], left.end());
            let words = b.i64(right.end().max(self.band_rows() * self.band_pitch()) / WORD_BYTES);
            let memory = b.shared("stage", &[words], Type::int(32));
            let tile = Tile { tiling: self, operands: [left, right], work, thread, memory, words };
            tile.finish(b, tile.sums(b), job.contraction.accumulator_type());
        });
        kernel.set_attr(FACTORS, Attr::string(factors.name()));
    }

    fn band_rows(self) -> i64 {
        BAND_CELLS * self.threads / self.speed.cells[1]
    }

    fn band_pitch(self) -> i64 {
        padded(self.speed.cells[1] * WORD_BYTES)
    }
}

/// An operand's place in shared memory, where its rows run as they do in the matrix.
struct Staged {
    matrix: Matrix,
    start: i64,
    rows: i64,
    row_bytes: i64,
}

impl Staged {
    fn new(matrix: Matrix, positions: i64, start: i64) -> Self {
        let bytes = matrix.format.bytes();
        let (rows, row_bytes) = match matrix.is_along_depth {
            true => (positions, STAGE_DEPTH_BYTES),
            false => (STAGE_DEPTH_BYTES / bytes, positions * bytes),
        };
        Self { matrix, start, rows, row_bytes }
    }

    fn end(&self) -> i64 {
        self.start + self.rows * padded(self.row_bytes)
    }
}

struct Tile<'a> {
    tiling: Tiling,
    operands: [Staged; 2],
    work: Work<'a>,
    thread: Value,
    memory: Value,
    words: Value,
}

impl Tile<'_> {
    fn sums(&self, b: Builder) -> Value {
        let (Tiling { speed, across, .. }, operands) = (self.tiling, self.operands.each_ref());
        let shape = [("rows", speed.cells[0]), ("columns", speed.cells[1]), ("across", across)];
        let sums = b.value(Kind::NewSums, &[], Type::buffer(), &shape.map(|(name, count)| (name, Attr::i64(count))));
        let depth = STAGE_DEPTH_BYTES / operands[0].matrix.format.bytes();
        let layout = [
            ("depth", Attr::i64(depth)),
            ("starts", Attr::i64s(&operands.map(|it| it.start))),
            ("pitches", Attr::i64s(&operands.map(|it| padded(it.row_bytes)))),
            ("along_depth", Attr::bools(&operands.map(|it| it.matrix.is_along_depth))),
        ];
        let multiply = |b: Builder| {
            b.barrier();
            b.create(Kind::AddProduct, &[sums, self.memory], &[], &layout, &[]);
        };
        let last = b.quotient(b.minus(self.work.steps, b.i64(1)), b.i64(depth));
        let start = b.times(last, b.i64(depth));
        let ragged = [0, 1].map(|side| self.fetch(b, side, start, Some(b.minus(self.work.steps, start))));
        self.publish(b, &ragged);
        let each = b.repeat(last, |b, stage| {
            let next = [0, 1].map(|side| self.fetch(b, side, b.times(stage, b.i64(depth)), None));
            multiply(b);
            b.barrier();
            self.publish(b, &next);
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        multiply(b);
        sums
    }

    /// The rows of a stage in which this thread moves a chunk, and the byte in each at which that starts.
    fn share(&self, b: Builder, side: usize) -> (Vec<Value>, Value) {
        let Staged { rows, row_bytes, .. } = self.operands[side];
        let chunks = row_bytes / CHUNK_BYTES;
        let (first, chunk) = (b.quotient(self.thread, b.i64(chunks)), b.remainder(self.thread, b.i64(chunks)));
        let rows = (0..rows).step_by((self.tiling.threads / chunks) as usize).map(|row| b.plus(first, b.i64(row)));
        (rows.collect(), b.times(chunk, b.i64(CHUNK_BYTES)))
    }

    /// This thread's chunks of the stage that starts at step `start` of the piece. Beyond `steps` there are zeros.
    fn fetch(&self, b: Builder, side: usize, start: Value, steps: Option<Value>) -> Vec<Vec<Value>> {
        let (Matrix { format, is_along_depth, sizes, place }, (rows, byte)) =
            (self.operands[side].matrix, self.share(b, side));
        let (corner, step) = (self.work.corner[side], b.plus(self.work.first_step, start));
        let (bytes, one) = (b.i64(format.bytes()), b.i64(1));
        let matrix = b.plus(place.offset, b.times(self.work.batch, place.strides[1]));
        let chunk = |row: Value| {
            let (own, shared) = if is_along_depth {
                let row = b.min(b.plus(corner, row), b.minus(sizes[1], one));
                (b.plus(b.times(row, place.strides[0]), byte), b.times(step, bytes))
            } else {
                let last = b.and(b.minus(b.times(sizes[0], bytes), one), b.i64(-CHUNK_BYTES));
                let along = b.min(b.plus(b.times(corner, bytes), byte), last);
                (b.plus(b.times(row, place.strides[0]), along), b.times(step, place.strides[0]))
            };
            // The part that no stage changes is computed once.
            let word = |bytes| b.quotient(bytes, b.i64(WORD_BYTES));
            let index = b.plus(word(b.plus(matrix, own)), word(shared));
            let address = Address::new(place.buffer, &[index], &[b.plus(index, b.i64(CHUNK_WORDS))]);
            let load = |b: Builder| load_pack(b, &address, Type::int(32), CHUNK_WORDS as usize);
            match steps {
                None => load(b),
                Some(steps) if is_along_depth => first_bytes(b, b.minus(b.times(steps, bytes), byte), load),
                Some(steps) => b.or_zeros(b.less(row, steps), load),
            }
        };
        rows.into_iter().map(chunk).collect()
    }

    fn publish(&self, b: Builder, fetched: &[Vec<Vec<Value>>; 2]) {
        for (side, chunks) in fetched.iter().enumerate() {
            let (Staged { matrix, start, row_bytes, .. }, (rows, byte)) = (&self.operands[side], self.share(b, side));
            // The widest access is the unit in which matrices are addressed, and one may be only eight values deep.
            let lanes = 8 * matrix.format.bytes() / WORD_BYTES;
            let first = b.quotient(b.plus(byte, b.i64(*start)), b.i64(WORD_BYTES));
            for (row, words) in rows.into_iter().zip(chunks) {
                let first = b.plus(first, b.times(row, b.i64(padded(*row_bytes) / WORD_BYTES)));
                for (number, pack) in (0..).zip(words.chunks(lanes as usize)) {
                    b.store(b.pack(pack), &self.word(b.plus(first, b.i64(number * lanes)))).with_flag("aligned", true);
                }
            }
        }
    }

    /// A band of rows at a time passes through shared memory, so that each thread gets a part of one column.
    fn finish(&self, b: Builder, sums: Value, ty: Type) {
        let ([height, width], corner) = (self.tiling.speed.cells, self.work.corner);
        let (rows, pitch) = (self.tiling.band_rows(), self.tiling.band_pitch());
        let first = b.times(b.quotient(self.thread, b.i64(width)), b.i64(BAND_CELLS));
        let column = b.remainder(self.thread, b.i64(width));
        rolled(b, height / rows, |b, band| {
            let (top, layout) = (b.times(band, b.i64(rows)), [("rows", Attr::i64(rows)), ("pitch", Attr::i64(pitch))]);
            b.barrier();
            b.create(Kind::StoreSums, &[sums, self.memory, top], &[], &layout, &[]);
            b.barrier();
            let row = |b: Builder, cell| b.plus(b.plus(b.plus(corner[0], top), first), cell);
            let total = |b: Builder, cell| {
                b.load(&self.word(b.plus(b.times(b.plus(first, cell), b.i64(pitch / WORD_BYTES)), column)), ty)
            };
            self.work.finish_column(b, b.plus(corner[1], column), BAND_CELLS, &row, &total);
        });
    }

    fn word(&self, index: Value) -> Address {
        Address::new(self.memory, &[index], &[self.words])
    }
}

/// The words of a chunk, with zeros after `count` bytes.
fn first_bytes(b: Builder, count: Value, load: impl FnOnce(Builder) -> Vec<Value>) -> Vec<Value> {
    let keep = |(number, word): (i64, Value)| {
        let bytes = b.min(b.max(b.minus(count, b.i64(number * WORD_BYTES)), b.i64(0)), b.i64(WORD_BYTES));
        let mask = b.minus(b.shift_left(b.i64(1), b.times(bytes, b.i64(8))), b.i64(1));
        b.and(word, b.convert(Kind::TruncI, mask, word.ty()))
    };
    (0..).zip(b.or_zeros(b.less(b.i64(0), count), load)).map(keep).collect()
}

/// The distance between rows in shared memory. The padding spreads them over the banks.
fn padded(row_bytes: i64) -> i64 {
    row_bytes + CHUNK_BYTES
}
