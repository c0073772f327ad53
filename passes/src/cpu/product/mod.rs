//! Implements a contraction in blocks for the caches and tiles for the vector registers.
//!
//! The method is Goto and van de Geijn's ("Anatomy of high-performance matrix multiplication"). A thread takes a
//! *block* of cells through the sum a *stage* of steps at a time. It packs the stage's left operand, and then the
//! right one a *slab* of columns at a time, which stays in the second-level cache while every tile under it is
//! computed. Unlike there, threads share no packed operand and never wait for each other, and totals wait in
//! scratch memory until the last stage, so that a cell is finished only once, in whatever way the source says.

mod blocks;
mod packed;
mod tile;

use blocks::Blocks;
use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Loop, Predicate, Type, Value};
use packed::{Packed, Span};
use tile::Tile;

use super::{Workers, keep_rolled, scratch};
use crate::Options;
use crate::contraction::{Contraction, restate};
use crate::tuning::{CPU_CHUNKS_PER_THREAD, CPU_SLAB_KIB, CPU_STAGE_STEPS};

/// With fewer rows, columns or steps, packing and half-empty tiles cost more than tiles save.
const MIN_EXTENTS: [i64; 3] = [8, 12, 8];
/// Tiles never share a sum between threads, so one of so many steps needs so many cells for each thread.
const LONG_SUM: i64 = 1 << 15;
const CELLS_PER_THREAD: i64 = 96;

/// Returns whether the nest is a contraction. If so, it has tiles for the sizes where they pay, and stays for the rest.
pub fn tile(nest: Loop, workers: &mut Workers, options: &Options) -> bool {
    let Some(copy) = restate(nest, !options.strict_float) else { return false };
    let found = Contraction::joined(&copy);
    let is_product = found.is_some();
    if let Some((contraction, is_valid)) = found {
        let b = Builder::before(nest.op());
        let counts = contraction.extents().into_iter().chain([contraction.work(b, [b.i64(1); 2]).0]);
        let is_large = counts
            .zip(MIN_EXTENTS.into_iter().chain([1]))
            .map(|(count, least)| b.compare(Predicate::Sge, count, b.i64(least)));
        let [rows, columns, depth] = contraction.extents();
        let wanted_cells = b.times(b.processors(), b.i64(CELLS_PER_THREAD));
        let is_shared =
            b.or(b.less(depth, b.i64(LONG_SUM)), b.less(wanted_cells, contraction.work(b, [rows, columns]).0));
        b.branch(b.all([copy.is_same, is_valid, is_shared].into_iter().chain(is_large)), |b, suits| {
            if suits {
                for_each_width(b, &options.vector_bytes, &mut |b, bytes| {
                    fork(b, &contraction, Tile::new(&contraction, bytes, &options.tuning), workers)
                });
            } else {
                b.insert(nest.op());
            }
            Vec::new()
        });
    }
    copy.nest.op().erase();
    is_product
}

/// Each copy of the host code keeps only its own processor's side of these branches.
fn for_each_width(b: Builder, widths: &[i64], build: &mut impl FnMut(Builder, i64)) {
    match *widths {
        [] => {}
        [only] => build(b, only),
        [first, ref others @ ..] => {
            let own = b.value(Kind::VectorBytes, &[], Type::i64(), &[]);
            b.branch(b.equal(own, b.i64(first)), |b, is_first| {
                for_each_width(b, if is_first { &widths[..1] } else { others }, build);
                Vec::new()
            });
        }
    }
}

fn fork(b: Builder, contraction: &Contraction, tile: Tile, workers: &mut Workers) {
    let (tuning, depth) = (workers.tuning, contraction.extents()[2]);
    let blocks = Blocks::choose(b, contraction, tile.cells(), tuning);
    let most_steps = tuning.get(&CPU_STAGE_STEPS);
    let stages = b.divide_up(depth, b.i64(most_steps));
    let stage_steps = b.divide_up(depth, stages);
    // It is a constant, so that a tile's totals lie at constant distances.
    let slab_columns = {
        let panel_bytes = most_steps * tile.cells()[1] * contraction.operand_type(1).bytes() as i64;
        b.i64(((tuning.get(&CPU_SLAB_KIB) << 10) / panel_bytes).max(1) * tile.cells()[1])
    };
    let slabs = b.divide_up(blocks.cells[1], slab_columns);

    let most_chunks = b.times(blocks.threads, b.i64(tuning.get(&CPU_CHUNKS_PER_THREAD)));
    let share = b.divide_up(blocks.count, b.select(b.equal(blocks.threads, b.i64(1)), b.i64(1), most_chunks));
    workers.fork(b, b.divide_up(blocks.count, share), |b, chunk| {
        let pack = |side: usize, length| Packed::new(b, contraction, side, tile.cells()[side], length, stage_steps);
        // After a single stage, one row of tiles is finished before the next begins.
        let is_staged = b.less(b.i64(1), stages);
        let kept_rows = b.select(is_staged, b.times(slabs, blocks.cells[0]), b.i64(tile.cells()[0]));
        let totals_shape = [kept_rows, slab_columns];
        let product = Product {
            contraction,
            tile,
            operands: [pack(0, blocks.cells[0]), pack(1, b.min(slab_columns, blocks.cells[1]))],
            totals: scratch(b, "totals", &totals_shape, contraction.accumulator_type()),
            totals_shape,
            is_staged,
            stage_steps,
        };
        let own = Span::part(b, Span::whole(b, blocks.count), chunk, share);
        b.repeat(own.count, |b, block| {
            let (batch, cells) = blocks.locate(b, b.plus(own.first, block));
            product.where_needed(b, cells, Span::whole(b, depth), |b, steps| product.block(b, &batch, cells, steps));
        });
    });
}

/// One chunk's view of the work.
struct Product<'a> {
    contraction: &'a Contraction,
    tile: Tile<'a>,
    operands: [Packed<'a>; 2],
    /// The rows of each slab in turn.
    totals: Value,
    totals_shape: [Value; 2],
    is_staged: Value,
    stage_steps: Value,
}

impl Product<'_> {
    /// Runs `body` if any of the cells is wanted, with those of the steps that they need, counted from the first.
    fn where_needed(&self, b: Builder, cells: [Span; 2], steps: Span, body: impl FnOnce(Builder, Span)) {
        if !self.contraction.is_limited() {
            return body(b, Span::whole(b, steps.count));
        }
        let reach = self.contraction.reach(b, cells.map(|it| it.first), cells.map(|it| it.count));
        b.when(reach.is_wanted, |b| body(b, steps.needed(b, &reach)));
    }

    fn block(&self, b: Builder, batch: &[Value], [rows, columns]: [Span; 2], mut sum: Span) {
        let [left, right] = &self.operands;
        if self.contraction.is_limited() {
            // The last stage finishes the cells, so there must be one.
            let last = b.minus(self.contraction.extents()[2], b.i64(1));
            sum = Span { first: b.min(sum.first, last), count: b.max(sum.count, b.i64(1)) };
        }
        let end = b.plus(sum.first, sum.count);
        sum.each_part(b, self.stage_steps, |b, stage, steps| {
            let (is_first, is_last) = (b.equal(stage, b.i64(0)), b.equal(b.plus(steps.first, steps.count), end));
            left.fill(b, batch, rows, steps);
            columns.each_part(b, self.totals_shape[1], |b, slab, columns| {
                right.fill(b, batch, columns, steps);
                let [height, width] = self.tile.cells().map(|cells| b.i64(cells));
                let strips = b.divide_up(rows.count, height);
                rows.each_part(b, height, |b, strip, rows| {
                    let top = b.times(b.linearize(&[slab, strip], &[b.i64(1), strips]), height);
                    let top = b.select(self.is_staged, top, b.i64(0));
                    let home = |b: Builder, row, column| {
                        Address::new(self.totals, &[b.plus(top, row), column], &self.totals_shape)
                    };
                    b.repeat(b.divide_up(columns.count, width), |b, panel| {
                        let home = |b: Builder, row, column| home(b, row, b.plus(b.times(panel, width), column));
                        self.where_needed(b, [rows, Span::part(b, columns, panel, width)], steps, |b, steps| {
                            self.tile.run(b, &self.operands, [strip, panel], steps, is_first, home)
                        });
                    });
                    b.when(is_last, |b| self.finish(b, batch, [rows, columns], home));
                });
            });
        });
    }

    fn finish(&self, b: Builder, batch: &[Value], cells: [Span; 2], home: impl Fn(Builder, Value, Value) -> Address) {
        let ([rows, columns], contraction) = (cells, self.contraction);
        let each_row = b.repeat(rows.count, |b, row| {
            let each_column = b.repeat(columns.count, |b, column| {
                let total = b.load(&home(b, row, column), contraction.accumulator_type());
                contraction.finish(b, batch, [b.plus(rows.first, row), b.plus(columns.first, column)], total);
            });
            keep_rolled(each_column);
        });
        keep_rolled(each_row);
    }
}
