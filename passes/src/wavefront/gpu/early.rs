//! A wave whose cells have terms takes two launches.
//!
//! The first cuts each tile's early terms into *parts*, enough to fill the GPU, and each thread adds one part for a
//! block of cells. In the second, each row has several lanes, which share out a cell's late terms.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Mapping, Value};

use super::{THREADS, each_step};
use crate::marks;
use crate::wavefront::carried::Carried;
use crate::wavefront::row::Row;
use crate::wavefront::terms::{SIDE, Terms, share_loads};
use crate::wavefront::tiling::{Tile, Tiling, kernel};

/// The sides of a thread's block, whose cells lie evenly over the tile.
const BLOCK: i64 = 4;
const SPACING: i64 = SIDE / BLOCK;
const PARTS_PER_GROUP: i64 = THREADS / (SPACING * SPACING);
const GROUPS_PER_PROCESSOR: i64 = 4;
const MAX_GROUPS_PER_TILE: i64 = 8;
const LANES: i64 = THREADS / SIDE;
/// The terms whose loads a thread has in flight.
const BATCH: i64 = 4;

/// The parts of one tile.
struct Parts<'a> {
    tile: Tile<'a>,
    carried: &'a Carried,
    terms: &'a Terms,
    /// For each of the reduction's results, an array with each part's total for each cell.
    arrays: &'a [Value],
    shape: [Value; 3],
    first: Value,
    count: Value,
}

pub fn build(b: Builder, tiling: &Tiling, carried: &Carried, terms: &Terms) {
    let (side, wanted) = (b.i64(SIDE), b.times(b.processors(), b.i64(GROUPS_PER_PROCESSOR)));
    let shape = [b.times(b.plus(tiling.widest_wave(b), wanted), b.i64(PARTS_PER_GROUP)), side, side];
    let arrays: Vec<_> = terms.neutrals(b).iter().map(|like| b.alloc("early", &shape, like.ty().bytes())).collect();
    tiling.each_wave(b, |b, wave| {
        let groups = b.min(b.divide_up(wanted, b.max(wave.counts[0], b.i64(1))), b.i64(MAX_GROUPS_PER_TILE));
        let count = b.times(groups, b.i64(PARTS_PER_GROUP));
        let parts_at = |b: Builder, place: Value| {
            let (tile, first) = (wave.tile(b, &[place]), b.times(place, count));
            Parts { tile, carried, terms, arrays: &arrays, shape, first, count }
        };
        kernel(b, &[wave.counts[0], groups], THREADS, marks::GPU_ONLY, |b, place, thread| {
            parts_at(b, place[0]).add_early(b, place[1], thread)
        });
        kernel(b, &wave.counts, THREADS, marks::GPU_ONLY, |b, place, thread| parts_at(b, place[0]).run(b, thread));
    });
}

impl Parts<'_> {
    fn homes(&self, b: Builder, part: Value, [row, column]: [Value; 2]) -> Vec<Address> {
        let indices = [b.plus(self.first, part), row, column];
        self.arrays.iter().map(|array| Address::new(*array, &indices, &self.shape)).collect()
    }

    fn add_early(&self, b: Builder, group: Value, thread: Value) {
        let (terms, early) = (self.terms, self.terms.early_count(b, &self.tile, self.carried));
        let place = b.delinearize(thread, &[PARTS_PER_GROUP, SPACING, SPACING].map(|size| b.i64(size)));
        let part = b.plus(b.times(group, b.i64(PARTS_PER_GROUP)), place[0]);
        let spread = |first: Value| (0..BLOCK).map(move |at| b.plus(first, b.i64(at * SPACING)));
        let places: Vec<_> = spread(place[1]).flat_map(|row| spread(place[2]).map(move |it| [row, it])).collect();
        let rows: Vec<_> = spread(place[1]).map(|at| Row::new(b, &self.tile, self.carried, &[at])).collect();
        let cells: Vec<_> = rows.iter().flat_map(|row| spread(place[2]).map(move |column| (row, column))).collect();

        let length = b.divide_up(early, self.count);
        let first = b.times(part, length);
        let each =
            b.for_(b.min(length, b.minus(early, first)), &terms.neutrals(b).repeat(cells.len()), |b, at, totals| {
                terms.add_early(b, &self.tile, &cells, b.plus(first, at), totals)
            });
        each.op().set_attr(UNROLL, Attr::i64(BATCH));
        share_loads(each.op());
        for (cell, totals) in places.into_iter().zip(each.op().results().chunks(self.arrays.len())) {
            store(b, totals, &self.homes(b, part, cell));
        }
    }

    fn run(&self, b: Builder, thread: Value) {
        let (terms, tile, neutrals) = (self.terms, &self.tile, self.terms.neutrals(b));
        let shared = |name: &str, shape: [i64; 2]| {
            let shape = shape.map(|size| b.i64(size));
            let arrays: Vec<_> = neutrals.iter().map(|like| b.shared(name, &shape, like.ty())).collect();
            move |at: [Value; 2]| arrays.iter().map(|array| Address::new(*array, &at, &shape)).collect::<Vec<_>>()
        };
        let (of_cell, of_lane) = (shared("early", [SIDE, SIDE]), shared("late", [SIDE, LANES]));
        let (place, lane) = (b.quotient(thread, b.i64(LANES)), b.remainder(thread, b.i64(LANES)));
        let cells: Vec<_> = (0..SIDE / LANES).map(|at| [place, b.plus(lane, b.i64(at * LANES))]).collect();
        let each = b.for_(self.count, &neutrals.repeat(cells.len()), |b, part, totals| {
            let add = |(cell, totals)| terms.combine(b, totals, &load(b, &self.homes(b, part, cell), totals));
            cells.iter().copied().zip(totals.chunks(neutrals.len())).flat_map(add).collect()
        });
        each.op().set_attr(UNROLL, Attr::i64(PARTS_PER_GROUP));
        let results = each.op().results();
        cells.iter().zip(results.chunks(neutrals.len())).for_each(|(cell, totals)| store(b, totals, &of_cell(*cell)));

        let totals = |b: Builder, _: &Mapping, column: Value| {
            let lanes = (0..LANES).map(|lane| load(b, &of_lane([place, b.i64(lane)]), &neutrals));
            lanes.fold(load(b, &of_cell([place, column]), &neutrals), |totals, own| terms.combine(b, &totals, &own))
        };
        let (early, row) = (terms.early_count(b, tile, self.carried), Row::new(b, tile, self.carried, &[place]));
        let leader = row.only_if(b, b.equal(lane, b.i64(0))).with_totals(&totals);
        let steps = each_step(b, tile, &[place], &leader.load_state(b), |b, column, state| {
            b.when(row.has_cell_in(b, column), |b| {
                store(b, &self.add_late(b, &row, column, lane, early), &of_lane([place, lane]));
            });
            b.barrier();
            leader.step(b, column, state)
        });
        leader.store_state(b, &steps.results());
    }

    /// A lane's share of a cell's late terms. One beyond the end repeats the last, so that no load waits for a branch.
    fn add_late(&self, b: Builder, row: &Row, column: Value, lane: Value, early: Value) -> Vec<Value> {
        let (terms, neutrals) = (self.terms, self.terms.neutrals(b));
        let (values, first_early) = (terms.values(b, row, column), terms.first_early(b, &self.tile, row, column));
        let late = b.max(b.minus(terms.count(&values), early), b.i64(0));
        let each = b.for_(b.divide_up(late, b.i64(BATCH * LANES)), &neutrals, |b, batch, totals| {
            (0..BATCH).fold(totals.to_vec(), |totals, turn| {
                let wanted = b.plus(b.plus(b.times(batch, b.i64(BATCH * LANES)), lane), b.i64(turn * LANES));
                let at = b.min(wanted, b.minus(late, b.i64(1)));
                let added = terms.add(b, &values, b.select(b.less(at, first_early), at, b.plus(at, early)), &totals);
                added.into_iter().zip(totals).map(|(new, old)| b.select(b.less(wanted, late), new, old)).collect()
            })
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        each.op().results()
    }
}

fn load(b: Builder, homes: &[Address], like: &[Value]) -> Vec<Value> {
    homes.iter().zip(like).map(|(home, like)| b.load(home, like.ty())).collect()
}

fn store(b: Builder, values: &[Value], homes: &[Address]) {
    values.iter().zip(homes).for_each(|(value, home)| _ = b.store(*value, home));
}
