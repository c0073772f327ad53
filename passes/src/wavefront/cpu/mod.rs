//! On `cpu`, one thread runs a tile, whose data stays in its cache.
//!
//! A cell that waits long for its neighbour runs in several rows at once, each a column behind the one before.

mod early;
mod vectors;

use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Op, Value};

use super::carried::Carried;
use super::row::Row;
use super::terms::SIDE;
use super::tiling::{Tile, Tiling, kernel};
use super::{CPU_ONLY, Wavefront};

/// A tile's sides, by the band's depth from two on.
const SIDES: [&[i64]; 3] = [&[64, 256], &[16, 32, 512], &[8, 8, 16, 512]];
/// The same, if a cell holds a long loop.
const HEAVY_SIDE: i64 = 16;
/// How many rows run at once, by the most operations in a cell.
const ROWS_AT_ONCE: [(usize, i64); 2] = [(64, 8), (160, 4)];
/// The work that repays a wave, if even one thread gains from tiles.
const LEAST_WORK: i64 = 2048;

/// The tiles, and whether they pay.
pub fn plan<'a>(b: Builder, front: &'a Wavefront) -> (Tiling<'a>, Value) {
    let depth = front.band.depth();
    let sides = match &front.terms {
        Some(_) => vec![SIDE; 2],
        None if front.band.long_loops().is_empty() => SIDES[depth - 2].to_vec(),
        None => vec![HEAVY_SIDE; depth],
    };
    let tiling = Tiling::new(b, front, &sides);
    let pays = if front.terms.is_some() {
        tiling.has_in_each_wave(b, LEAST_WORK * SIDE)
    } else if rows_at_once(front) > 1 && front.is_dense.is_none() {
        b.and(tiling.has_in_each_wave(b, LEAST_WORK), b.less(b.i64(SIDE), front.domain.middle_length(b, &front.band)))
    } else {
        b.and(tiling.has_in_each_wave(b, 2 * SIDES[0].iter().product::<i64>()), b.less(b.i64(1), b.processors()))
    };
    (tiling, pays)
}

/// `vector_bytes` is the width of the widest vectors.
pub fn build(b: Builder, tiling: &Tiling, carried: &Carried, vector_bytes: i64) {
    tiling.each_wave(b, |b, wave| {
        kernel(b, &wave.counts, 1, CPU_ONLY, |b, place, _| {
            let tile = wave.tile(b, place);
            match &tiling.front.terms {
                Some(terms) => early::build(b, &tile, carried, terms, vector_bytes),
                None => b.when(tile.is_needed, |b| build_tile(b, &tile, carried)),
            }
        });
    });
}

fn rows_at_once(front: &Wavefront) -> i64 {
    let cell = front.band.cell();
    let is_slow = |op: &Op| {
        op.kind().is_pure() && op.result(0).ty().is_float()
            || matches!(op.kind(), Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI)
    };
    let waits = cell.iter().any(is_slow) && front.band.long_loops().is_empty();
    ROWS_AT_ONCE.into_iter().find(|(most, _)| waits && cell.len() <= *most).map_or(1, |(_, rows)| rows)
}

fn build_tile(b: Builder, tile: &Tile, carried: &Carried) {
    let (mut counts, together) = (tile.tiling.rows().to_vec(), rows_at_once(tile.tiling.front));
    let last = counts.len() - 1;
    counts[last] /= together;
    b.repeat(b.i64(counts.iter().product()), |b, block| {
        let first = b.delinearize(block, &counts.iter().map(|count| b.i64(*count)).collect::<Vec<_>>());
        let place =
            |b: Builder, at: Value| [&first[..last], &[b.plus(b.times(first[last], b.i64(together)), at)]].concat();
        match together {
            1 => Row::new(b, tile, carried, &first).run(b),
            _ => run_block(b, tile, carried, together, place),
        }
    });
}

/// Some rows run at once in the steps at which all have a cell. Before and after those, each runs alone.
fn run_block(b: Builder, tile: &Tile, carried: &Carried, count: i64, place: impl Fn(Builder, Value) -> Vec<Value>) {
    let (zero, columns) = (b.i64(0), b.i64(tile.tiling.columns()));
    let bounds = b.for_(b.i64(count), &[zero, columns], |b, lag, steps| {
        let row = Row::new(b, tile, carried, &place(b, lag));
        let start = b.plus(row.start, lag);
        vec![b.max(steps[0], start), b.min(steps[1], b.plus(start, row.count))]
    });
    bounds.op().set_attr(UNROLL, Attr::i64(0));
    let (from, to) = (bounds.op().result(0), b.max(bounds.op().result(0), bounds.op().result(1)));
    let halves = b.repeat(b.i64(2), |b, half| {
        let is_first = b.equal(half, zero);
        let each = b.repeat(b.i64(count), |b, lag| {
            let (start, end) =
                (b.select(is_first, zero, b.minus(to, lag)), b.select(is_first, b.minus(from, lag), columns));
            Row::new(b, tile, carried, &place(b, lag)).between(b, start, end).run(b);
        });
        each.op().set_attr(UNROLL, Attr::i64(0));
        b.when(b.and(is_first, b.less(from, to)), |b| {
            let rows: Vec<_> = (0..count).map(|lag| Row::existing(b, tile, carried, &place(b, b.i64(lag)))).collect();
            run_at_once(b, &rows, from, to);
        });
    });
    halves.op().set_attr(UNROLL, Attr::i64(0));
}

fn run_at_once(b: Builder, rows: &[Row], from: Value, to: Value) {
    let states: Vec<_> = rows.iter().flat_map(|row| row.load_state(b)).collect();
    let state_of = |states: &[Value], at: usize| {
        let size = states.len() / rows.len();
        states[at * size..][..size].to_vec()
    };
    let each = b.for_(b.minus(to, from), &states, |b, step, states| {
        let step = b.plus(from, step);
        let advance = |(lag, row): (usize, &Row)| row.cell(b, b.minus(step, b.i64(lag as i64)), &state_of(states, lag));
        rows.iter().enumerate().flat_map(advance).collect()
    });
    each.op().set_attr(UNROLL, Attr::i64(0));
    rows.iter().enumerate().for_each(|(at, row)| row.store_state(b, &state_of(&each.op().results(), at)));
}
