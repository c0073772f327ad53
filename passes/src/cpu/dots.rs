//! Rows that are dot products with something that they share, as in a matrix times a vector.
//!
//! Such a nest is bound by memory, which gives one core more from several far-apart places than from one. So the rows
//! are cut into a few *bands*, and a *turn* runs one row of each in step, in explicit [`vectors`]. The totals wait until
//! a *tile* of turns can be finished together.

mod vectors;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Predicate, Value};
use vectors::{LANES, Vectors, block_size};

use super::short_rows::keep_scalar;
use super::{Workers, chunks, keep_rolled, scratch};
use crate::analysis::effects::holds;
use crate::analysis::stride::{Stride, Variation};
use crate::nest;
use crate::rows::Rows;

/// The sums that run in step. Their vectors take half of AVX2's registers.
const SUMS_AT_ONCE: usize = 4;
const MAX_TURNS: i64 = 8;
/// How far ahead each row asks for memory. The processor's own guesses stop at the end of each page.
const AHEAD_BYTES: i64 = 1024;
/// A longer row is cut into pieces, which keeps its sum accurate.
const MAX_LENGTH: i64 = 1 << 20;

/// If the nest is of this kind, implements it for the sizes that suit. It stays for all other sizes.
pub fn specialise(nest: Loop, workers: &mut Workers) {
    let Some(dots) = Dots::of(nest) else { return };
    let b = Builder::before(nest.op());
    let wanted = chunks::chunks_for(b, nest, workers.tuning);
    let (count, length) = (nest.trips()[dots.axis], nest::iterations(b, &dots.rows.inner.trips()));
    let tiles = dots.tiles(b, wanted);
    let at_least = |value, least| b.compare(Predicate::Sge, value, least);
    let suits = b.all([
        at_least(count, b.i64(dots.bands())),
        at_least(length, b.i64(2 * LANES)),
        at_least(b.i64(MAX_LENGTH), length),
        at_least(tiles.count, b.min(wanted, b.processors())),
    ]);
    if suits.as_int() == Some(0) {
        return;
    }
    b.branch(suits, |b, suits| {
        match suits {
            true => dots.fork(b, &tiles, b.max(b.quotient(tiles.count, wanted), b.i64(1)), workers),
            false => b.insert(nest.op()),
        }
        Vec::new()
    });
}

/// Writes out in vectors each sum over a block of narrow values, which LLVM would unroll and then leave scalar.
pub fn spell_out_blocks(nest: Loop) {
    for sum in nest.op().descendants().into_iter().filter_map(Loop::parallel).filter(|sum| sum.depth() == 1) {
        let is_narrow = |vectors: &Vectors| vectors.loads().any(|load| load.ty.bits() < 32);
        let Some((size, vectors)) = block_size(sum).zip(Vectors::of(sum).filter(is_narrow)) else { continue };
        let b = Builder::before(sum.op());
        let lanes = (0..size / LANES).fold(vectors.neutrals(b), |lanes, part| {
            vectors.step(b, &[vec![b.i64(part * LANES)], lanes].concat(), &mut Mapping::default())
        });
        let totals: Vec<_> = lanes.into_iter().map(|lanes| vectors::total(b, lanes)).collect();
        sum.op().replace_with(&b.combine(&sum.reductions(), &sum.inits(), &totals));
    }
}

struct Dots {
    rows: Rows,
    vectors: Vectors,
    /// The counter that is cut into bands.
    axis: usize,
    /// The loads of which each row has its own elements.
    streams: Vec<Access>,
    /// The nest's counters, from the slowest to the fastest between tiles.
    order: Vec<usize>,
}

struct Tiles {
    band_rows: Value,
    turns: Value,
    /// The tiles along each counter, in their order.
    shape: Vec<Value>,
    count: Value,
}

impl Dots {
    fn of(nest: Loop) -> Option<Self> {
        let rows = Rows::of(nest).filter(|rows| rows.can_split() && rows.inner.op().result_count() <= SUMS_AT_ONCE)?;
        let vectors = Vectors::of(rows.inner).filter(|_| !holds(nest.op(), &[Kind::Alloc, Kind::Print]))?;
        // Neighbouring results come from the large operand's rows, however many loads that operand takes.
        let stores: Vec<_> = Access::within(nest.op()).into_iter().filter(Access::writes).collect();
        let axis = (0..nest.depth()).max_by_key(|axis| Variation::of(nest.counters()[*axis]).locality(&stores))?;
        let across = Variation::of(nest.counters()[axis]);
        let (shared, streams): (Vec<_>, Vec<_>) =
            vectors.loads().partition(|load| across.stride(load) == Stride::Fixed);
        // Windows that overlap are better run across the rows.
        let are_apart = streams.iter().all(|load| across.stride(load) == Stride::Far);
        // Counters that move no stream go fastest, so that they find a tile's rows in the cache.
        let moves_streams = |axis: &usize| {
            let along = Variation::of(nest.counters()[*axis]);
            streams.iter().any(|load| along.stride(load) != Stride::Fixed)
        };
        let (slow, fast): (Vec<_>, Vec<_>) = (0..nest.depth()).partition(moves_streams);
        let order = [slow, fast].concat();
        (are_apart && !shared.is_empty() && !streams.is_empty()).then_some(Self { rows, vectors, axis, streams, order })
    }

    fn bands(&self) -> i64 {
        (SUMS_AT_ONCE / self.rows.inner.op().result_count()) as i64
    }

    fn tiles(&self, b: Builder, wanted: Value) -> Tiles {
        let mut trips = self.rows.nest.trips();
        let band_rows = b.divide_up(b.max(trips[self.axis], b.i64(0)), b.i64(self.bands()));
        trips[self.axis] = band_rows;
        let turns = b.min(b.max(b.quotient(nest::iterations(b, &trips), wanted), b.i64(1)), b.i64(MAX_TURNS));
        trips[self.axis] = b.divide_up(band_rows, turns);
        let shape: Vec<_> = self.order.iter().map(|axis| trips[*axis]).collect();
        Tiles { band_rows, turns, count: nest::iterations(b, &shape), shape }
    }

    /// Each chunk has `share` tiles.
    fn fork(&self, b: Builder, tiles: &Tiles, share: Value, workers: &mut Workers) {
        workers.fork(b, b.divide_up(tiles.count, share), |b, chunk| {
            let room = |init: &Value| scratch(b, "totals", &[b.i64(self.bands() * MAX_TURNS)], init.ty());
            let totals: Vec<_> = self.rows.inner.inits().iter().map(room).collect();
            let first = b.times(chunk, share);
            b.repeat(b.min(share, b.minus(tiles.count, first)), |b, tile| {
                let mut counters = b.delinearize(b.plus(first, tile), &tiles.shape);
                counters.clone().into_iter().zip(&self.order).for_each(|(counter, axis)| counters[*axis] = counter);
                self.tile(b, tiles, &counters, &totals);
            });
        });
    }

    fn tile(&self, b: Builder, tiles: &Tiles, counters: &[Value], totals: &[Value]) {
        let (rows, done) = (&self.rows, b.times(counters[self.axis], tiles.turns));
        let (count, turns) = (rows.nest.trips()[self.axis], b.min(b.minus(tiles.band_rows, done), tiles.turns));
        let first = |b: Builder, band| b.plus(b.times(band, tiles.band_rows), done);
        let begin =
            |b: Builder, row| rows.begin(b, &[&counters[..self.axis], &[row], &counters[self.axis + 1..]].concat());
        let shape = [b.i64(self.bands()), b.i64(MAX_TURNS)];
        keep_scalar(b.repeat(turns, |b, turn| {
            // Beyond the end, this turn's first row repeats. Another tile's row may have overwritten what it read.
            let row = |band| {
                let own = b.plus(first(b, b.i64(band)), turn);
                b.select(b.less(own, count), own, b.plus(done, turn))
            };
            let sums = self.sums(b, (0..self.bands()).map(|band| begin(b, row(band))).collect());
            for (band, sums) in (0..).zip(sums.chunks(totals.len())) {
                let home = |buffer: &Value| Address::new(*buffer, &[b.i64(band), turn], &shape);
                sums.iter().zip(totals).for_each(|(sum, buffer)| _ = b.store(*sum, &home(buffer)));
            }
        }));
        keep_scalar(b.repeat(shape[0], |b, band| {
            keep_rolled(b.repeat(b.min(turns, b.minus(count, first(b, band))), |b, turn| {
                let read =
                    |(buffer, like): (&Value, Value)| b.load(&Address::new(*buffer, &[band, turn], &shape), like.ty());
                let sums: Vec<_> = totals.iter().zip(rows.inner.inits()).map(read).collect();
                rows.end_with_totals(b, &sums, &mut begin(b, b.plus(first(b, band), turn)));
            }));
        }));
    }

    /// The inner loop's totals for each of the rows that were begun.
    fn sums(&self, b: Builder, mut mappings: Vec<Mapping>) -> Vec<Value> {
        let (inner, trips) = (self.rows.inner, self.rows.inner.trips());
        let each = inner.op().result_count();
        // A step is one vector, or one block of constant size.
        let (steps, block) = match trips[..] {
            [blocks, size] => (blocks, size.as_int()),
            _ => (b.quotient(trips[0], b.i64(LANES)), None),
        };
        let whole = b.for_(steps, &self.vectors.neutrals(b).repeat(mappings.len()), |b, step, carried| {
            let one_row = |(mapping, carried): (&mut Mapping, &[Value])| {
                (0..block.unwrap_or(LANES) / LANES).fold(carried.to_vec(), |carried, part| {
                    let counters = match block {
                        Some(_) => vec![step, b.i64(part * LANES)],
                        None => vec![b.times(step, b.i64(LANES))],
                    };
                    let next = self.vectors.step(b, &[counters, carried].concat(), mapping);
                    if part % 2 == 0 {
                        self.prefetch(b, mapping);
                    }
                    next
                })
            };
            mappings.iter_mut().zip(carried.chunks(each)).flat_map(one_row).collect()
        });
        let sums: Vec<_> = keep_scalar(whole).op().results().into_iter().map(|sum| vectors::total(b, sum)).collect();
        if block.is_some() {
            return sums;
        }
        let done = b.times(steps, b.i64(LANES));
        let rest = b.for_(b.minus(trips[0], done), &sums, |b, step, carried| {
            let one_row = |(mapping, carried): (&mut Mapping, &[Value])| {
                b.clone_block(inner.body(), &[&[b.plus(done, step)], carried].concat(), mapping)
            };
            mappings.iter_mut().zip(carried.chunks(each)).flat_map(one_row).collect()
        });
        keep_scalar(rest).op().results()
    }

    fn prefetch(&self, b: Builder, step: &Mapping) {
        for load in &self.streams {
            let address = load.address.mapped(step);
            let bytes = b.times(b.linearize(&address.indices, &address.shape), b.i64(load.ty.bytes() as i64));
            b.effect(Kind::Prefetch, &[address.buffer, b.plus(bytes, b.i64(AHEAD_BYTES))]);
        }
    }
}
