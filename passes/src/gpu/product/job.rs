//! What all tilings share: the order of tiles, the pieces of a long sum, and what becomes of each cell's total.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Predicate, Type, Value};

use super::choice::{Choice, PIECE_GRAIN};
use crate::contraction::{Contraction, Reach};
use crate::gpu::{Kernels, mapping};
use crate::nest;
use crate::rows::device_scratch;

/// Tiles go down a band of this many rows before they go across, so that those in flight share the L2 cache.
const BAND_ROWS: i64 = 2048;
/// Where rows differ in the length of their sums, a band has only so many tiles, so that the last ones are all short.
const UNEVEN_BAND_TILES: i64 = 4;
/// Cells are finished together until their code comes to this many operations.
const MAX_FINISHING_WEIGHT: usize = 256;
const CALL_WEIGHT: usize = 12;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub contraction: &'a Contraction,
    choice: Choice,
    pub batches: Value,
    /// Whether tiles leave their totals in `partials`, by piece, batch, i and j.
    is_partial: Value,
    partials: Value,
}

/// A job in tiles of one size.
pub struct Grid<'a> {
    job: Job<'a>,
    cells: [i64; 2],
    tiles: [Value; 2],
    /// The tiles, for all batches and pieces.
    pub count: Value,
}

/// One piece of the sums of one tile.
pub struct Work<'a> {
    job: Job<'a>,
    piece: Value,
    pub batch: Value,
    pub batch_counters: Vec<Value>,
    /// The tile's first cell.
    pub corner: [Value; 2],
    /// Whether any of its cells may be.
    is_wanted: Value,
    /// A multiple of [`PIECE_GRAIN`].
    pub first_step: Value,
    /// At least one. Any more up to the next multiple add nothing.
    pub steps: Value,
}

/// Something of each of a thread's cells in one column, given the cell's number.
pub type ByCell<'a> = &'a dyn Fn(Builder, Value) -> Value;

impl<'a> Job<'a> {
    /// With `defers`, even whole sums are finished by the kernel that adds pieces.
    pub fn new(b: Builder, contraction: &'a Contraction, choice: &Choice, defers: Value) -> Self {
        let (is_partial, [rows, columns, _]) = (b.or(defers, b.less(b.i64(1), choice.pieces)), contraction.extents());
        let batches = nest::iterations(b, &contraction.batch_trips());
        let count = b.select(is_partial, b.product(&[choice.pieces, batches, rows, columns]), b.i64(0));
        let partials = device_scratch(b, "partials", count, contraction.accumulator_type().bytes());
        Self { contraction, choice: *choice, batches, is_partial, partials }
    }

    /// The same job, for a kernel that runs only if it `defers`, and so needs no code to finish cells.
    pub fn deferring(self, b: Builder, defers: bool) -> Self {
        Self { is_partial: b.or(self.is_partial, b.bool(defers)), ..self }
    }

    pub fn grid(self, b: Builder, cells: [i64; 2]) -> Grid<'a> {
        let tiles = [0, 1].map(|side| b.divide_up(self.contraction.extents()[side], b.i64(cells[side])));
        Grid { job: self, cells, tiles, count: b.product(&[self.choice.pieces, self.batches, tiles[0], tiles[1]]) }
    }

    /// Ends the job.
    pub fn add_pieces(self, b: Builder, kernels: &mut Kernels) {
        let (contraction, reductions) = (self.contraction, self.contraction.rows.inner.reductions());
        b.when(self.is_partial, |b| {
            let [pieces, cells @ ..] = self.shape();
            let cells = b.par_for(&cells, &[], &[], |b, cell, _| {
                let sum = b.par_for(&[pieces], &reductions, &[contraction.neutral(b)], |b, piece, total| {
                    b.combine(&reductions, total, &[b.load(&self.partial(&[piece, cell].concat()), total[0].ty())])
                });
                let batch = b.delinearize(cell[0], &contraction.batch_trips());
                contraction.finish(b, &batch, [cell[1], cell[2]], sum.op().result(0));
                Vec::new()
            });
            mapping::map_rows(cells, false, kernels);
        });
        b.effect(Kind::Free, &[self.partials]);
    }

    fn shape(&self) -> [Value; 4] {
        let [rows, columns, _] = self.contraction.extents();
        [self.choice.pieces, self.batches, rows, columns]
    }

    fn partial(&self, indices: &[Value]) -> Address {
        Address::new(self.partials, indices, &self.shape())
    }

    /// How many of `count` cells to finish together; a power of two.
    fn together(&self, count: i64) -> i64 {
        let rows = &self.contraction.rows;
        let ops = rows.prologue.iter().chain(&rows.epilogue).flat_map(|op| op.with_descendants());
        let weight: usize = ops.map(|op| if op.kind() == Kind::Call { CALL_WEIGHT } else { 1 }).sum();
        count.min(1 << (MAX_FINISHING_WEIGHT / weight.max(1)).max(1).ilog2())
    }
}

impl<'a> Grid<'a> {
    pub fn work(&self, b: Builder, number: Value) -> Work<'a> {
        let (job, [down, across]) = (self.job, self.tiles);
        let (rest, tile) = divide(b, number, b.times(down, across));
        let (piece, batch) =
            if job.batches.as_int() == Some(1) { (rest, b.i64(0)) } else { divide(b, rest, job.batches) };
        let band_tiles =
            b.i64(if job.contraction.has_uneven_rows() { UNEVEN_BAND_TILES } else { BAND_ROWS / self.cells[0] });
        let (band, in_band) = divide(b, tile, b.times(b.min(band_tiles, down), across));
        let top = b.times(band, band_tiles);
        let (column, row) = divide(b, in_band, b.min(band_tiles, b.minus(down, top)));
        let (contraction, cells) = (job.contraction, self.cells.map(|cells| b.i64(cells)));
        // The longest sums start first, so that short ones fill the gaps at the end.
        let corner = [(0, b.plus(top, row)), (1, column)].map(|(side, tile)| {
            let from_end = b.minus(b.minus(self.tiles[side], b.i64(1)), tile);
            b.times(if contraction.grows_along(side) { from_end } else { tile }, cells[side])
        });
        let first_step = b.times(piece, job.choice.piece_steps);
        let work = Work {
            job,
            piece,
            batch,
            batch_counters: b.delinearize(batch, &contraction.batch_trips()),
            corner,
            is_wanted: b.bool(true),
            first_step,
            steps: b.min(job.choice.piece_steps, b.minus(contraction.extents()[2], first_step)),
        };
        if contraction.is_limited() { work.within(b, contraction.reach(b, corner, cells)) } else { work }
    }
}

impl Work<'_> {
    /// A tile that needs no step still makes one, which spares each kernel a branch around its barriers.
    fn within(self, b: Builder, reach: Reach) -> Self {
        let end = b.plus(self.first_step, self.steps);
        let first = b.min(b.max(reach.first_step, self.first_step), b.minus(end, b.i64(1)));
        let first_step = b.and(first, b.i64(-PIECE_GRAIN));
        let needed = b.select(reach.is_wanted, b.minus(b.min(reach.end_step, end), first_step), b.i64(0));
        Self { is_wanted: reach.is_wanted, first_step, steps: b.max(needed, b.i64(1)), ..self }
    }

    /// The same, for a whole warp, in values that LLVM neither computes again nor takes apart.
    pub fn settled(&self, b: Builder) -> Self {
        let (piece, corner) = (agreed(b, self.piece), self.corner.map(|position| agreed(b, position)));
        Self { piece, corner, batch_counters: self.batch_counters.clone(), ..*self }
    }

    /// Finishes `count` cells, whose rows rise, except those before the tile's corner or beyond the edges.
    pub fn finish_column(&self, b: Builder, column: Value, count: i64, row: ByCell, total: ByCell) {
        let (job, batch) = (self.job, &self.batch_counters);
        let is_own = |b: Builder, side: usize, position: Value| {
            let is_inside = b.less(position, job.contraction.extents()[side]);
            b.and(b.compare(Predicate::Sge, position, self.corner[side]), is_inside)
        };
        let finish = |b: Builder, numbers: &[Value], is_partial: bool| {
            let cells: Vec<_> = numbers.iter().map(|cell| ([row(b, *cell), column], total(b, *cell))).collect();
            if !is_partial {
                return job.contraction.finish_together(b, batch, &cells);
            }
            for ([row, column], total) in cells {
                b.store(total, &job.partial(&[self.piece, self.batch, row, column]));
            }
        };
        let finish_all = |b: Builder, is_partial: bool| {
            let together = if is_partial { count } else { job.together(count) };
            let turn = |b: Builder, first: Value| {
                finish(b, &(0..together).map(|cell| b.plus(first, b.i64(cell))).collect::<Vec<_>>(), is_partial);
            };
            if together == count {
                return turn(b, b.i64(0));
            }
            rolled(b, count / together, |b, number| turn(b, b.times(number, b.i64(together))));
        };
        b.when(b.and(self.is_wanted, is_own(b, 1, column)), |b| {
            either(b, b.all([0, count - 1].map(|cell| is_own(b, 0, row(b, b.i64(cell))))), |b, is_whole| {
                if is_whole {
                    return either(b, job.is_partial, finish_all);
                }
                rolled(b, count, |b, cell| {
                    b.when(is_own(b, 0, row(b, cell)), |b| {
                        either(b, job.is_partial, |b, is_partial| finish(b, &[cell], is_partial))
                    });
                });
            });
        });
    }
}

/// The first lane's copy of a 32-bit number. LLVM cannot see through it, and the assembler knows that the warp agrees.
pub fn agreed(b: Builder, number: Value) -> Value {
    let narrow = b.convert(Kind::TruncI, number, Type::int(32));
    b.convert(Kind::ExtUI, b.value(Kind::Shuffle, &[narrow, b.zero(narrow.ty())], narrow.ty(), &[]), Type::i64())
}

/// A loop that stays one.
pub fn rolled(b: Builder, count: i64, body: impl FnOnce(Builder, Value)) {
    b.repeat(b.i64(count), body).op().set_attr(UNROLL, Attr::i64(1));
}

/// A branch without results.
pub fn either(b: Builder, condition: Value, mut side: impl FnMut(Builder, bool)) {
    if let Some(known) = condition.as_int() {
        return side(b, known != 0);
    }
    b.branch(condition, |b, is_then| {
        side(b, is_then);
        Vec::new()
    });
}

/// The quotient and remainder of numbers that fit in 32 bits, where division is far cheaper.
pub fn divide(b: Builder, dividend: Value, divisor: Value) -> (Value, Value) {
    let [dividend, divisor] = [dividend, divisor].map(|value| b.convert(Kind::TruncI, value, Type::int(32)));
    let quotient = b.quotient(dividend, divisor);
    [quotient, b.minus(dividend, b.times(quotient, divisor))]
        .map(|value| b.convert(Kind::ExtUI, value, Type::i64()))
        .into()
}
