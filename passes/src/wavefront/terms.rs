//! A cell's reduction over its row and its column, as in matrix-chain ordering.
//!
//! Most of its *terms* are *early*: they read only what earlier waves wrote. All cells of a tile have equally many,
//! and share their loads as the cells of a matrix product do. The few *late* ones lie at the two ends of the range.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexSet;

use super::band::{Band, partition_free};
use super::carried::Carried;
use super::forms::length;
use super::row::Row;
use super::skewing::{Distances, Skew, exact};
use super::tiling::Tile;
use crate::analysis::effects::{captured, holds};
use crate::analysis::linear::Ranges;
use crate::analysis::problem::Sum;
use crate::simplify::simplify;

/// A tile's sides.
pub const SIDE: i64 = 32;
/// Each term is copied for many cells.
const MAX_OPERATIONS: usize = 64;

pub struct Terms {
    pub reduction: Loop,
    /// The cell's statements before it that give the same at any time.
    free: Vec<Op>,
    /// For the start and the end of the range: a cell has as many late terms there as its place along this axis.
    axes: [Option<usize>; 2],
}

impl Terms {
    /// Adds to `inputs` what must be small.
    pub fn of(band: &Band, skew: &Skew, distances: &Distances, inputs: &mut IndexSet<Value>) -> Option<Self> {
        let [op] = band.long_loops()[..] else { return None };
        let (reduction, cell) =
            (Loop::parallel(op)?, band.pieces.iter().find(|piece| op.parent() == Some(piece.op()))?);
        let suits = band.depth() == 2
            && skew.is_none()
            && op.result_count() > 0
            && reduction.depth() == 1
            && op.descendants().len() <= MAX_OPERATIONS
            && !reduction.body().iter().any(|inner| holds(inner, &[Kind::For, Kind::ParFor, Kind::Alloc]));
        suits.then_some(())?;

        let mut bound: IndexSet<_> = band.slots.iter().map(|slot| slot.current).collect();
        bound.extend(band.expanded.iter().map(|array| array.result(0)));
        let before: Vec<_> = cell.body().iter().take_while(|other| *other != op).collect();
        let (free, others) = partition_free(&before, &distances.dependences.written, &mut bound);
        let is_free = !captured(&reduction.body().ops()).iter().any(|value| bound.contains(value))
            && !others.iter().chain(&band.head).any(|op| op.kind() == Kind::Check);
        let count = length(reduction.trips()[0]);
        let [growth] = &band.forms.ceilings(&count, inputs).filter(|_| is_free)?[..] else { return None };
        let choices = match growth.factors[..] {
            [0, 0] => [None, None],
            [1, 0] => [Some(0), None],
            [0, 1] => [Some(1), None],
            [1, 1] => [Some(0), Some(1)],
            _ => return None,
        };

        let mut flows = distances.pairs();
        flows.retain(|[store, load]| store.writes() && op.contains(load.op));
        // A cell of the same tile lies no further back along an axis than this cell's place.
        let may_be_late = |axes: &[Option<usize>; 2], pair: &[&Access; 2]| {
            distances.may_meet(skew, *pair, |problem, distances, instance| {
                let from_start = problem.exact(reduction.counters()[0], instance);
                let from_end = exact(problem, &count, instance).plus(&from_start, -1).plus(&Sum::constant(1), -1);
                distances.iter().for_each(|distance| problem.require(Sum::constant(0).at_most(distance)));
                for (axis, margin) in axes.iter().zip([from_start, from_end]) {
                    axis.iter().for_each(|axis| problem.require(distances[*axis].at_most(&margin)));
                }
            })
        };
        let mut both_ways = [choices, [choices[1], choices[0]]].into_iter();
        let axes = both_ways.find(|axes| !flows.iter().any(|pair| may_be_late(axes, pair)))?;
        Some(Self { reduction, free, axes })
    }

    pub fn neutrals(&self, b: Builder) -> Vec<Value> {
        b.neutrals(&self.reduction.reductions(), &self.reduction.inits())
    }

    pub fn combine(&self, b: Builder, lhs: &[Value], rhs: &[Value]) -> Vec<Value> {
        b.combine(&self.reduction.reductions(), lhs, rhs)
    }

    /// How many terms of each cell are early. None are in a tile whose rows are not all whole.
    pub fn early_count(&self, b: Builder, tile: &Tile, carried: &Carried) -> Value {
        let rows = b.minus(tile.tiling.front.band.outer_trips()[0], tile.corner[0]);
        let ends = [b.i64(0), b.minus(b.min(rows, b.i64(SIDE)), b.i64(1))];
        let [first, last] = ends.map(|place| Row::new(b, tile, carried, &[place]));
        let are_whole = b.equal(b.min(first.count, last.count), b.i64(SIDE));
        b.or_zeros(are_whole, |b| vec![b.max(self.count(&self.values(b, &first, b.i64(0))), b.i64(0))])[0]
    }

    /// What stands for the values that a cell's terms use.
    pub fn values(&self, b: Builder, row: &Row, column: Value) -> Mapping {
        let mut mapping = row.values_in(b, column);
        b.clone_ops(&self.free, &mut mapping);
        mapping
    }

    pub fn count(&self, values: &Mapping) -> Value {
        values.get(self.reduction.trips()[0])
    }

    /// The number of a cell's first early term, if it has any.
    pub fn first_early(&self, b: Builder, tile: &Tile, row: &Row, column: Value) -> Value {
        self.axes[0].map_or(b.i64(0), |axis| [b.minus(row.counters[0], tile.corner[0]), column][axis])
    }

    pub fn add(&self, b: Builder, values: &Mapping, number: Value, totals: &[Value]) -> Vec<Value> {
        b.clone_block(self.reduction.body(), &[&[number], totals].concat(), &mut values.clone())
    }

    /// Adds one early term to each of some cells, given as rows and columns, whose totals follow each other.
    pub fn add_early(
        &self,
        b: Builder,
        tile: &Tile,
        cells: &[(&Row, Value)],
        at: Value,
        totals: &[Value],
    ) -> Vec<Value> {
        let add = |(&(row, column), totals): (&(&Row, Value), &[Value])| {
            let number = b.plus(self.first_early(b, tile, row, column), at);
            self.add(b, &self.values(b, row, column), number, totals)
        };
        cells.iter().zip(totals.chunks(totals.len() / cells.len())).flat_map(add).collect()
    }
}

/// Restates the indices in a loop as plain sums. What cancels in them goes, so that cells come to share their loads.
pub fn share_loads(repetition: Op) {
    let (ranges, mut order) = (Ranges::default(), IndexSet::new());
    for access in Access::within(repetition) {
        let mut address = access.address.clone();
        for index in &mut address.indices {
            let mut form = ranges.expansion(*index);
            order.extend(form.terms.iter().map(|term| term.0));
            form.terms.sort_by_key(|(atom, _)| (atom.is_defined_inside(repetition), order.get_index_of(atom)));
            *index = form.evaluate(Builder::before(access.op));
        }
        access.redirect(&address);
    }
    simplify(repetition);
}
