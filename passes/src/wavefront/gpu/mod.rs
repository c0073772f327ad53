//! On a GPU, a wave is one launch and a tile one group.
//!
//! Each row of the tile has a thread, which keeps a column behind the rows before it along each axis, with a barrier
//! after every step. The tile's part of each array waits in shared memory ([`window`]).

mod early;
mod staging;
mod window;

use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Op, Value};
use staging::Staged;
use window::Window;

use super::Wavefront;
use super::carried::Carried;
use super::row::Row;
use super::terms::SIDE;
use super::tiling::{Tile, Tiling, kernel};
use crate::marks;

const THREADS: i64 = 256;
/// A little less than every device has.
const SHARED_BYTES: u64 = 32_000;
/// A tile's sides, by the band's depth from two on. The first for which all windows fit is taken.
const SIDES: [&[&[i64]]; 3] = [
    &[&[256, 256], &[128, 128], &[64, 96], &[64, 64], &[64, 48], &[32, 48], &[32, 32]],
    &[&[16, 16, 64], &[16, 16, 32], &[8, 16, 32], &[8, 8, 32], &[8, 8, 16], &[4, 8, 16]],
    &[&[4, 8, 8, 32], &[4, 8, 8, 16], &[4, 4, 8, 16], &[4, 4, 4, 16], &[4, 4, 4, 8]],
];
/// The host gets through about this many cells in the time of a wave.
const LEAST_WORK: i64 = 8192;

/// The tiles, and whether they pay.
pub fn plan<'a>(b: Builder, front: &'a Wavefront) -> (Tiling<'a>, Value) {
    let (depth, windows) = (front.band.depth(), Window::all_of(front));
    let fits = |sides: &&&[i64]| windows.iter().map(|window| window.layout(sides).bytes).sum::<u64>() <= SHARED_BYTES;
    let choices = SIDES[depth - 2];
    let (sides, least_work) = match &front.terms {
        Some(_) => (vec![SIDE; 2], 8 * LEAST_WORK),
        None if !front.band.long_loops().is_empty() => (vec![1; depth], LEAST_WORK),
        None => (choices.iter().find(fits).unwrap_or(&choices[choices.len() - 1]).to_vec(), LEAST_WORK),
    };
    let tiling = Tiling::new(b, front, &sides);
    let pays = tiling.has_in_each_wave(b, least_work);
    (tiling, pays)
}

pub fn build(b: Builder, tiling: &Tiling, carried: &Carried) {
    if let Some(terms) = &tiling.front.terms {
        return early::build(b, tiling, carried, terms);
    }
    tiling.each_wave(b, |b, wave| {
        if tiling.columns() > 1 {
            kernel(b, &wave.counts, THREADS, marks::GPU_ONLY, |b, place, thread| {
                build_tile(b, &wave.tile(b, place), carried, thread)
            });
            return;
        }
        // A cell with a long loop is a tile by itself, and may get several threads as any row of a nest does.
        b.par_for(&wave.counts, &[], &[], |b, place, _| {
            let row = Row::new(b, &wave.tile(b, place), carried, &vec![b.i64(0); place.len()]);
            row.store_state(b, &row.step(b, b.i64(0), &row.load_state(b)));
            Vec::new()
        });
    });
}

fn build_tile(b: Builder, tile: &Tile, carried: &Carried, thread: Value) {
    let (tiling, mut room) = (tile.tiling, SHARED_BYTES);
    let mut windows = Window::all_of(tiling.front);
    windows.retain(|window| room.checked_sub(window.layout(&tiling.sides).bytes).inspect(|it| room = *it).is_some());
    let staged: Vec<_> = windows.iter().map(|window| Staged::load(b, window, tile, thread)).collect();
    b.barrier();

    let place = b.delinearize(thread, &tiling.rows().iter().map(|side| b.i64(*side)).collect::<Vec<_>>());
    let exists = b.less(thread, b.i64(tiling.rows().iter().product()));
    let row = Row::new(b, tile, carried, &place).only_if(b, exists);
    let state = row.load_state(b);
    let steps = staging::redirect(&staged, || {
        each_step(b, tile, &place, &state, |b, column, state| row.step(b, column, state))
    });
    row.store_state(b, &steps.results());
    staged.iter().for_each(|it| it.store(b, tile, thread));
}

/// The loop that takes the row at a place through the tile. `body` gets its column and its state.
fn each_step(
    b: Builder,
    tile: &Tile,
    place: &[Value],
    state: &[Value],
    body: impl FnOnce(Builder, Value, &[Value]) -> Vec<Value>,
) -> Op {
    let lag = place.iter().fold(b.i64(0), |sum, at| b.plus(sum, *at));
    let steps = tile.tiling.sides.iter().map(|side| side - 1).sum::<i64>() + 1;
    let each = b.for_(tile.trips(b, steps), state, |b, step, state| {
        let state = body(b, b.minus(step, lag), state);
        b.barrier();
        state
    });
    each.op().set_attr(UNROLL, Attr::i64(1));
    each.op()
}
