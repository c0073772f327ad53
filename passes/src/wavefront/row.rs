//! Builds the part of a row that lies in a tile. Its *state* is the values of the band's slots.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Mapping, Op, Predicate, Value};

use super::Wavefront;
use super::carried::Carried;
use super::tiling::Tile;

/// No cell is in this column.
const NOWHERE: i64 = i64::MIN;

/// Gives the totals of a cell's terms, from the cell's values and its column.
pub type Totals<'a> = &'a dyn Fn(Builder, &Mapping, Value) -> Vec<Value>;

#[derive(Clone)]
pub struct Row<'a> {
    front: &'a Wavefront,
    carried: &'a Carried,
    mapping: Mapping,
    /// The outer loops' counters. A row that does not exist has the nearest one's, and nothing to do.
    pub counters: Vec<Value>,
    /// The innermost counter in the tile's first column.
    first: Value,
    /// The column of its first cell in the tile, and the number of cells there.
    pub start: Value,
    pub count: Value,
    /// The columns of its head and its tail.
    ends: [Value; 2],
    /// Stands for the reduction of a band that has terms.
    totals: Option<Totals<'a>>,
}

impl<'a> Row<'a> {
    /// The row at a place in the tile, which need not exist.
    pub fn new(b: Builder, tile: &Tile<'a>, carried: &'a Carried, place: &[Value]) -> Self {
        let position = tile.position(b, place);
        let nearest = |(at, trips): (&Value, Value)| b.max(b.min(*at, b.minus(trips, b.i64(1))), b.i64(0));
        let counters: Vec<_> = position.iter().zip(tile.tiling.front.band.outer_trips()).map(nearest).collect();
        let exists = b.all(position.iter().zip(&counters).map(|(at, nearest)| b.equal(*at, *nearest)));
        Self::at(b, tile, carried, counters, position[place.len()]).only_if(b, exists)
    }

    /// As [`Row::new`], for a row that is known to exist.
    pub fn existing(b: Builder, tile: &Tile<'a>, carried: &'a Carried, place: &[Value]) -> Self {
        let position = tile.position(b, place);
        Self::at(b, tile, carried, position[..place.len()].to_vec(), position[place.len()])
    }

    fn at(b: Builder, tile: &Tile<'a>, carried: &'a Carried, counters: Vec<Value>, first: Value) -> Self {
        let (front, band) = (tile.tiling.front, &tile.tiling.front.band);
        let mut mapping = carried.starts.clone();
        band.outer.iter().zip(&counters).for_each(|(level, counter)| mapping.set(level.counters()[0], *counter));
        b.clone_ops(&band.free, &mut mapping);
        let first = b.minus(first, band.forms.shift.evaluate_with(b, |atom| mapping.get(atom)));
        let (start, count) = (b.minus(b.i64(0), first), mapping.get(band.row_trips()));
        let ends = [(b.minus(start, b.i64(1)), band.has_head()), (b.plus(start, count), band.has_tail())];
        let ends = ends.map(|(column, has_it)| if has_it { column } else { b.i64(NOWHERE) });
        let whole = Self { front, carried, mapping, counters, first, start, count, ends, totals: None };
        whole.between(b, b.i64(0), b.i64(tile.tiling.columns()))
    }

    /// What it has in a range of columns.
    pub fn between(&self, b: Builder, from: Value, to: Value) -> Self {
        let start = b.max(self.start, from);
        let count = b.max(b.minus(b.min(b.plus(self.start, self.count), to), start), b.i64(0));
        let ends =
            self.ends.map(|end| b.select(b.and(b.invert(b.less(end, from)), b.less(end, to)), end, b.i64(NOWHERE)));
        Self { start, count, ends, ..self.clone() }
    }

    pub fn only_if(&self, b: Builder, condition: Value) -> Self {
        let ends = self.ends.map(|end| b.select(condition, end, b.i64(NOWHERE)));
        Self { count: b.select(condition, self.count, b.i64(0)), ends, ..self.clone() }
    }

    pub fn with_totals(&self, totals: Totals<'a>) -> Self {
        Self { totals: Some(totals), ..self.clone() }
    }

    pub fn has_cell_in(&self, b: Builder, column: Value) -> Value {
        b.compare(Predicate::Ult, b.minus(column, self.start), self.count)
    }

    /// Whether it has anything to do in the tile.
    pub fn is_active(&self, b: Builder) -> Value {
        self.ends.iter().fold(b.less(b.i64(0), self.count), |any, end| b.or(any, b.less(b.i64(NOWHERE), *end)))
    }

    pub fn load_state(&self, b: Builder) -> Vec<Value> {
        let slots = self.front.band.slots.iter().enumerate();
        b.or_zeros(self.is_active(b), |b| {
            slots.map(|(at, slot)| b.load(&self.carried.home(at, &self.counters), slot.first.ty())).collect()
        })
    }

    pub fn store_state(&self, b: Builder, state: &[Value]) {
        b.when(self.is_active(b), |b| {
            state
                .iter()
                .enumerate()
                .for_each(|(at, value)| _ = b.store(*value, &self.carried.home(at, &self.counters)));
        });
    }

    /// Runs all that it has in the tile.
    pub fn run(&self, b: Builder) {
        let is_here = |column: Value| b.less(b.i64(NOWHERE), column);
        let state = self.head_if(b, is_here(self.ends[0]), &self.load_state(b));
        let state = b.fold(self.count, &state, |b, at, state| self.cell(b, b.plus(self.start, at), state));
        self.tail_if(b, is_here(self.ends[1]), &state);
        self.store_state(b, &state);
    }

    /// Runs what it has in one column, which need not be the tile's.
    pub fn step(&self, b: Builder, column: Value, state: &[Value]) -> Vec<Value> {
        b.branch(self.has_cell_in(b, column), |b, has_cell| {
            if has_cell {
                return self.cell(b, column, state);
            }
            self.tail_if(b, b.equal(column, self.ends[1]), state);
            self.head_if(b, b.equal(column, self.ends[0]), state)
        })
    }

    /// What stands for the band's counters and free values in a column.
    pub fn values_in(&self, b: Builder, column: Value) -> Mapping {
        let (mut mapping, counter) = (self.mapping.clone(), b.plus(self.first, column));
        self.front.band.pieces.iter().for_each(|piece| mapping.set(piece.counters()[0], counter));
        mapping
    }

    pub fn cell(&self, b: Builder, column: Value, state: &[Value]) -> Vec<Value> {
        let (band, mut mapping) = (&self.front.band, self.values_in(b, column));
        band.slots.iter().zip(state).for_each(|(slot, value)| mapping.set(slot.current, *value));
        let scalar_for = |array: &Op| b.alloc("", &[], array.get("element_bytes").as_i64() as u64);
        let scalars: Vec<_> = band.expanded.iter().map(scalar_for).collect();
        band.expanded.iter().zip(&scalars).for_each(|(array, scalar)| mapping.set(array.result(0), *scalar));
        for op in band.pieces.iter().flat_map(|piece| piece.body().statements()) {
            match self.front.terms.as_ref().filter(|terms| terms.reduction.op() == op).zip(self.totals) {
                Some((terms, totals)) => {
                    let inits = mapping.get_all(&terms.reduction.inits());
                    let results = terms.combine(b, &inits, &totals(b, &mapping, column));
                    mapping.set_all(&op.results(), &results);
                }
                None => _ = b.clone_op(op, &mut mapping),
            }
        }
        for access in scalars.into_iter().flat_map(Value::users).filter_map(Access::of) {
            access.redirect(&Address::sole(access.buffer()));
        }
        band.slots.iter().map(|slot| mapping.get(slot.next)).collect()
    }

    fn head_if(&self, b: Builder, condition: Value, state: &[Value]) -> Vec<Value> {
        let (band, mut mapping) = (&self.front.band, self.mapping.clone());
        b.branch(condition, |b, runs| {
            if !runs {
                return state.to_vec();
            }
            b.clone_ops(&band.head, &mut mapping);
            band.slots.iter().map(|slot| mapping.get(slot.first)).collect()
        })
    }

    fn tail_if(&self, b: Builder, condition: Value, state: &[Value]) {
        let (band, mut mapping) = (&self.front.band, self.mapping.clone());
        band.slots.iter().zip(state).for_each(|(slot, value)| mapping.set(slot.last, *value));
        b.when(condition, |b| b.clone_ops(&band.tail, &mut mapping));
    }
}
