//! A tile whose cells have terms: first the early ones of blocks of cells in vector registers, then cell by cell.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Mapping, Value};

use super::vectors::vectorise;
use crate::wavefront::carried::Carried;
use crate::wavefront::row::Row;
use crate::wavefront::terms::{SIDE, Terms, share_loads};
use crate::wavefront::tiling::Tile;

/// The rows of a block.
const ROWS: i64 = 8;
/// What so many terms read stays in the first-level cache, for the tile's other blocks.
const STAGE_TERMS: i64 = 64;

struct Early<'a> {
    tile: &'a Tile<'a>,
    carried: &'a Carried,
    terms: &'a Terms,
    count: Value,
    /// For each of the reduction's results, the total of each cell.
    totals: Vec<Value>,
}

pub fn build(b: Builder, tile: &Tile, carried: &Carried, terms: &Terms, vector_bytes: i64) {
    let (side, neutrals) = (b.i64(SIDE), terms.neutrals(b));
    let totals = neutrals.iter().map(|like| b.shared("early", &[side, side], like.ty())).collect();
    b.when(tile.is_needed, |b| {
        let early = Early { tile, carried, terms, count: terms.early_count(b, tile, carried), totals };
        b.repeat(side, |b, row| _ = b.repeat(side, |b, column| early.store(b, &neutrals, [row, column])));
        let widest = neutrals.iter().map(|like| like.ty().bytes() as i64).fold(1, i64::max);
        if !early.add_all(b, (vector_bytes / widest).min(SIDE)) {
            early.add_all(b, 1);
        }
        b.repeat(side, |b, place| early.run_row(b, place));
    });
}

impl Early<'_> {
    fn homes(&self, b: Builder, cell: [Value; 2]) -> impl Iterator<Item = Address> {
        self.totals.iter().map(move |totals| Address::new(*totals, &cell, &[b.i64(SIDE); 2]))
    }

    fn load(&self, b: Builder, like: &[Value], cell: [Value; 2]) -> Vec<Value> {
        self.homes(b, cell).zip(like).map(|(home, like)| b.load(&home, like.ty())).collect()
    }

    fn store(&self, b: Builder, totals: &[Value], cell: [Value; 2]) {
        self.homes(b, cell).zip(totals).for_each(|(home, total)| _ = b.store(*total, &home));
    }

    /// Builds nothing, and returns false, if the terms have no form with so many lanes.
    fn add_all(&self, b: Builder, lanes: i64) -> bool {
        let (mut is_built, blocks) = (false, [SIDE / lanes, SIDE / ROWS]);
        let stages = b.repeat(b.divide_up(self.count, b.i64(STAGE_TERMS)), |b, stage| {
            b.repeat(b.i64(blocks.iter().product()), |b, block| {
                let place = b.delinearize(block, &blocks.map(|count| b.i64(count)));
                let corner = [b.times(place[1], b.i64(ROWS)), b.times(place[0], b.i64(lanes))];
                is_built = self.add_to_block(b, corner, b.times(stage, b.i64(STAGE_TERMS)), lanes as usize);
            });
        });
        if !is_built {
            stages.op().erase();
        }
        is_built
    }

    fn add_to_block(&self, b: Builder, [top, left]: [Value; 2], first: Value, lanes: usize) -> bool {
        let places: Vec<_> = (0..ROWS).map(|at| b.plus(top, b.i64(at))).collect();
        let rows: Vec<_> = places.iter().map(|at| Row::new(b, self.tile, self.carried, &[*at])).collect();
        let neutrals = self.terms.neutrals(b);
        let like: Vec<_> = neutrals.iter().map(|it| if lanes > 1 { b.broadcast(*it, lanes) } else { *it }).collect();
        let totals: Vec<_> = places.iter().flat_map(|at| self.load(b, &like, [*at, left])).collect();
        let mut is_built = true;
        let each = b.for_(b.min(b.minus(self.count, first), b.i64(STAGE_TERMS)), &totals, |b, term, totals| {
            let draft = b.for_(b.i64(lanes as i64), &neutrals.repeat(rows.len()), |b, lane, totals| {
                let cells: Vec<_> = rows.iter().map(|row| (row, b.plus(left, lane))).collect();
                self.terms.add_early(b, self.tile, &cells, b.plus(first, term), totals)
            });
            share_loads(draft.op());
            let results = match lanes {
                1 => Some(b.absorb_block(draft.body(), &[&[b.i64(0)], totals].concat())),
                _ => vectorise(b, draft, totals, lanes),
            };
            draft.op().erase();
            is_built = results.is_some();
            results.unwrap_or(totals.to_vec())
        });
        each.op().set_attr(UNROLL, Attr::i64(0));
        let results = each.op().results();
        places.iter().zip(results.chunks(like.len())).for_each(|(at, totals)| self.store(b, totals, [*at, left]));
        is_built
    }

    fn run_row(&self, b: Builder, place: Value) {
        let (terms, row) = (self.terms, Row::new(b, self.tile, self.carried, &[place]));
        let totals = |b: Builder, values: &Mapping, column: Value| {
            let late = b.minus(terms.count(values), self.count);
            let before = b.min(terms.first_early(b, self.tile, &row, column), late);
            let ends = [(b.i64(0), before), (b.plus(before, self.count), b.minus(late, before))];
            ends.into_iter().fold(self.load(b, &terms.neutrals(b), [place, column]), |totals, (first, count)| {
                let each = b.for_(count, &totals, |b, at, totals| terms.add(b, values, b.plus(first, at), totals));
                each.op().set_attr(UNROLL, Attr::i64(0));
                each.op().results()
            })
        };
        row.with_totals(&totals).run(b);
    }
}
