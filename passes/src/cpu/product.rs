//! Tiles a contraction for vector registers.
//!
//! A chunk packs the right operand of a few vectors' worth of columns into a contiguous *panel*, then goes down
//! a block of rows a few at a time, with all those cells in registers. Past an edge it computes cells that it
//! then drops.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Loop, Predicate, Type, Value};

use super::Workers;
use crate::contraction::Contraction;

const ROWS_AT_ONCE: i64 = 6;
/// The most rows that share one packing of a panel.
const MAX_BLOCK_ROWS: i64 = 1024;
/// A deeper panel would not stay in the cache.
const MAX_DEPTH: i64 = 1 << 15;

/// The bytes in a vector, and the vectors across a tile: as many as leave registers for the operands.
fn vector_shape() -> (u64, i64) {
    #[cfg(target_arch = "x86_64")]
    return if std::arch::is_x86_feature_detected!("avx512f") { (64, 4) } else { (32, 2) };
    #[cfg(not(target_arch = "x86_64"))]
    (16, 4)
}

/// If the nest is a contraction, tiles it for the sizes where that pays. Returns the nest for all other sizes.
pub fn tile(nest: Loop, workers: &mut Workers) -> Loop {
    let Some(contraction) = Contraction::of(nest) else { return nest };
    let (b, [rows, columns, depth]) = (Builder::before(nest.op()), contraction.extents());
    let (bytes, vectors) = vector_shape();
    let tile =
        Tile { contraction: &contraction, lanes: (bytes / contraction.accumulator_type().bytes()) as i64, vectors };
    let at_least = |extent, least| b.compare(Predicate::Sge, extent, b.i64(least));
    let suits = b.all([
        at_least(rows, 2 * ROWS_AT_ONCE),
        at_least(columns, tile.width() / 2),
        at_least(depth, 8),
        b.less(depth, b.i64(MAX_DEPTH)),
    ]);
    b.branch(suits, |b, suits| {
        if !suits {
            b.insert(nest.op());
            return Vec::new();
        }
        let panels = b.divide_up(columns, b.i64(tile.width()));
        let for_threads =
            b.divide_up(b.times(b.processors(), b.i64(4)), b.max(contraction.work(b, [b.i64(1), panels]).0, b.i64(1)));
        let blocks = b.max(
            b.divide_up(rows, b.i64(MAX_BLOCK_ROWS)),
            b.min(for_threads, b.divide_up(rows, b.i64(8 * ROWS_AT_ONCE))),
        );
        let block_rows = b.times(b.divide_up(b.divide_up(rows, blocks), b.i64(ROWS_AT_ONCE)), b.i64(ROWS_AT_ONCE));
        let (chunks, shape) = contraction.work(b, [b.divide_up(rows, block_rows), panels]);
        workers.fork(b, chunks, |b, chunk| {
            let indices = b.delinearize(chunk, &shape);
            let (batch, place) = indices.split_at(indices.len() - 2);
            let first_row = b.times(place[0], block_rows);
            tile.block(
                b,
                batch,
                [first_row, b.times(place[1], b.i64(tile.width()))],
                b.min(block_rows, b.minus(rows, first_row)),
            );
        });
        Vec::new()
    });
    nest
}

struct Tile<'a> {
    contraction: &'a Contraction,
    lanes: i64,
    vectors: i64,
}

impl Tile<'_> {
    fn width(&self) -> i64 {
        self.lanes * self.vectors
    }

    fn block(&self, b: Builder, batch: &[Value], origin: [Value; 2], rows: Value) {
        let (contraction, width) = (self.contraction, b.i64(self.width()));
        let columns = b.min(width, b.minus(contraction.extents()[1], origin[1]));
        let panel = self.pack(b, batch, origin[1], columns);
        let (ty, shape) = (contraction.accumulator_type(), [b.i64(ROWS_AT_ONCE), width]);
        let totals = b.alloc("cells", &shape, ty.bytes());
        b.repeat(b.divide_up(rows, shape[0]), |b, turn| {
            let done = b.times(turn, shape[0]);
            let (first, count) = (b.plus(origin[0], done), b.min(shape[0], b.minus(rows, done)));
            for (at, vector) in (0..).zip(self.accumulate(b, batch, panel, first, count)) {
                b.store(
                    vector,
                    &Address::new(totals, &[b.i64(at / self.vectors), b.i64(at % self.vectors * self.lanes)], &shape),
                );
            }
            let each_row = b.repeat(count, |b, row| {
                b.repeat(columns, |b, column| {
                    let total = b.load(&Address::new(totals, &[row, column], &shape), ty);
                    contraction.finish(b, batch, [b.plus(first, row), b.plus(origin[1], column)], total);
                });
            });
            each_row.op().set_attr(UNROLL, Attr::i64(1));
        });
    }

    /// The columns beyond the edge stay zero, and their cells are dropped.
    fn pack(&self, b: Builder, batch: &[Value], first: Value, columns: Value) -> Value {
        let shape = self.panel_shape(b);
        let panel = b.alloc("panel", &shape, self.contraction.operand_type(1).bytes());
        let copy = |b: Builder, step, column| {
            b.store(
                self.contraction.operand(b, 1, batch, b.plus(first, column), step),
                &Address::new(panel, &[step, column], &shape),
            );
        };
        match self.contraction.operands[1].is_along_depth {
            true => b.repeat(columns, |b, column| _ = b.repeat(shape[0], |b, step| copy(b, step, column))),
            false => b.repeat(shape[0], |b, step| _ = b.repeat(columns, |b, column| copy(b, step, column))),
        };
        panel
    }

    fn accumulate(&self, b: Builder, batch: &[Value], panel: Value, first: Value, count: Value) -> Vec<Value> {
        let (contraction, lanes, shape) = (self.contraction, self.lanes as usize, self.panel_shape(b));
        let rows: Vec<_> =
            (0..ROWS_AT_ONCE).map(|row| b.plus(first, b.min(b.i64(row), b.minus(count, b.i64(1))))).collect();
        let cells = vec![b.broadcast(contraction.neutral(b), lanes); (ROWS_AT_ONCE * self.vectors) as usize];
        let each = b.for_(shape[0], &cells, |b, step, cells| {
            let load = |vector| {
                b.load(
                    &Address::new(panel, &[step, b.i64(vector * self.lanes)], &shape),
                    Type::vector(contraction.operand_type(1), lanes),
                )
            };
            let right: Vec<_> = (0..self.vectors).map(load).collect();
            let row = |(row, cells): (&Value, &[Value])| {
                let left = b.broadcast(contraction.operand(b, 0, batch, *row, step), lanes);
                cells
                    .iter()
                    .zip(&right)
                    .map(|(cell, right)| contraction.step(b, *cell, [left, *right]))
                    .collect::<Vec<_>>()
            };
            rows.iter().zip(cells.chunks(right.len())).flat_map(row).collect()
        });
        each.op().set_attr(UNROLL, Attr::i64(2));
        each.op().results()
    }

    fn panel_shape(&self, b: Builder) -> [Value; 2] {
        [self.contraction.extents()[2], b.i64(self.width())]
    }
}
