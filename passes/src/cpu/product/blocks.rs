//! Shares a product's cells between the threads, at the launch.

use hetc_dialects::{Builder, Value};

use super::packed::Span;
use crate::contraction::Contraction;
use crate::nest;
use crate::tuning::{CPU_GRAIN, Tuning};

/// Bounds a thread's scratch memory. Packing is a few percent of the time of a block of this side.
const MAX_SIDE: i64 = 1024;
/// Packing one element takes about as long as so many steps of single cells.
const PACKING_STEPS: i64 = 32;
/// The steps of single cells that take as long as one scalar operation.
const STEPS_PER_OPERATION: i64 = 8;
/// Small blocks are not worth the time that it would take to choose well among more shapes.
const MAX_SHAPES: i64 = 32;
/// Where blocks differ in their work, as in a triangle, each thread gets at least so many.
const UNEVEN_TURNS: i64 = 4;

pub struct Blocks {
    /// A block's rows and columns, in whole tiles.
    pub cells: [Value; 2],
    pub count: Value,
    /// The threads for which there is enough work.
    pub threads: Value,
    /// The batch axes, then the blocks along i and j.
    shape: Vec<Value>,
    extents: [Value; 2],
}

impl Blocks {
    /// Of the ways to give each thread equally many blocks, takes that in which the busiest has least to do.
    pub fn choose(b: Builder, contraction: &Contraction, tile: [i64; 2], tuning: &Tuning) -> Self {
        let ([rows, columns, depth], one) = (contraction.extents(), b.i64(1));
        let (extents, batches) = ([rows, columns], contraction.work(b, [one; 2]).0);
        let work = nest::iterations(b, &[batches, rows, columns, depth]);
        let worthwhile = b.quotient(work, b.i64(tuning.get(&CPU_GRAIN) * STEPS_PER_OPERATION));
        let threads = b.max(b.min(b.processors(), worthwhile), one);
        let fewest = extents.map(|extent| b.divide_up(extent, b.i64(MAX_SIDE)));
        let turns = b.divide_up(contraction.work(b, fewest).0, threads);
        let is_uneven = b.and(b.bool(contraction.is_limited()), b.less(one, threads));
        let turns = b.select(is_uneven, b.max(turns, b.i64(UNEVEN_TURNS)), turns);
        let wanted = b.divide_up(b.times(turns, threads), batches);

        let start = [b.i64(i64::MAX), b.i64(tile[0]), b.i64(tile[1])];
        let best = b.fold(b.min(threads, b.i64(MAX_SHAPES)), &start, |b, more, best| {
            let down = b.plus(fewest[0], more);
            let cuts = [down, b.max(b.divide_up(wanted, down), fewest[1])];
            let cells = [0, 1].map(|side| {
                let tile = b.i64(tile[side]);
                b.times(b.divide_up(extents[side], b.times(cuts[side], tile)), tile)
            });
            let count = contraction.work(b, [0, 1].map(|side| b.divide_up(extents[side], cells[side]))).0;
            let each = b.plus(b.product(&cells), b.times(b.plus(cells[0], cells[1]), b.i64(PACKING_STEPS)));
            let offer = [nest::iterations(b, &[b.divide_up(count, threads), each]), cells[0], cells[1]];
            let is_better = b.less(offer[0], best[0]);
            offer.into_iter().zip(best).map(|(new, old)| b.select(is_better, new, *old)).collect()
        });
        let cells = [best[1], best[2]];
        let (count, shape) = contraction.work(b, [0, 1].map(|side| b.divide_up(extents[side], cells[side])));
        Self { cells, count, threads, shape, extents }
    }

    /// A block's batch, rows and columns.
    pub fn locate(&self, b: Builder, block: Value) -> (Vec<Value>, [Span; 2]) {
        let mut batch = b.delinearize(block, &self.shape);
        let place = batch.split_off(batch.len() - 2);
        (batch, [0, 1].map(|side| Span::part(b, Span::whole(b, self.extents[side]), place[side], self.cells[side])))
    }
}
