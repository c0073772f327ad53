//! Recognises a *sweep*: a nest that stores each cell of a box in one grid, from the cells around it in another.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::IndexMap;

use crate::analysis::effects::{lacks_checks, same_value, same_values, slice};
use crate::analysis::linear::Ranges;

/// A heavier cell is not bound by memory, so computing it twice would not pay.
const MAX_WEIGHT: usize = 64;
const SLOW_WEIGHT: usize = 16;
/// A thread may keep these in registers for each of its cells.
const MAX_COEFFICIENT_BYTES: u64 = 16;
const MAX_DISTANCE: u64 = 16;

pub struct Sweep {
    pub nest: Loop,
    pub source: Value,
    pub target: Value,
    pub ty: Type,
    /// Of both grids.
    pub shape: Vec<Value>,
    /// For each load from the source, its distance from the stored cell along each axis.
    pub neighbours: IndexMap<Op, Vec<i64>>,
    /// What a cell loads from other arrays, and its neighbours may not share.
    pub coefficient_bytes: u64,
    store: Access,
    /// For each axis, which of the nest's counters walks it.
    counters: Vec<usize>,
}

/// The grid that a nest writes, if it is a sweep.
pub fn target_of(nest: Op) -> Option<Value> {
    Access::within(nest).into_iter().find(Access::writes).map(|store| store.buffer())
}

impl Sweep {
    /// All that it uses besides the two grids is the same throughout `scope`, provided that nothing else is written there.
    pub fn of(nest: Loop, source: Value, scope: Op) -> Option<Self> {
        let (op, ranges) = (nest.op(), Ranges::default());
        let (stores, loads): (Vec<_>, Vec<_>) = Access::within(op).into_iter().partition(Access::writes);
        let [store] = &stores[..] else { return None };
        let (target, shape) = (store.buffer(), store.address.shape.clone());
        let is_plain = |op: &Op| {
            op.kind().is_pure() || matches!(op.kind(), Kind::Load | Kind::Store | Kind::If) || op.kind().is_terminator()
        };
        let is_fixed = |value: &Value| !value.is_defined_inside(scope);
        let is_computed = |access: &Access| {
            access.address.operands().into_iter().flat_map(|it| slice(it, op)).all(|op| op.kind().is_pure())
        };
        let is_simple = op.result_count() == 0
            && op.descendants().iter().all(is_plain)
            && shape.iter().chain(&nest.trips()).all(is_fixed)
            && shape.len() == nest.depth()
            && store.op.parent() == Some(op)
            && store.ty != Type::bool()
            && is_computed(store)
            && source != target;
        if !is_simple {
            return None;
        }

        let counter_of = |index: &Value| {
            let form = ranges.expansion(*index);
            let varying: Vec<_> = form.terms.iter().filter(|term| !is_fixed(&term.0)).collect();
            let [(counter, 1)] = varying[..] else { return None };
            nest.counters().iter().position(|own| own == counter)
        };
        let counters: Vec<_> = store.address.indices.iter().map(counter_of).collect::<Option<_>>()?;

        let (neighbours, others): (Vec<_>, Vec<_>) = loads.into_iter().partition(|load| load.buffer() == source);
        let distances = |load: &Access| {
            let distance = |(index, own): (&Value, &Value)| {
                let difference = ranges.expansion(*index).plus(&ranges.expansion(*own), -1).as_constant();
                difference.filter(|distance| distance.unsigned_abs() <= MAX_DISTANCE)
            };
            let each = load.address.indices.iter().zip(&store.address.indices).map(distance).collect::<Option<_>>()?;
            (load.ty == store.ty && same_values(&load.address.shape, &shape)).then_some((load.op, each))
        };
        let neighbours: IndexMap<_, _> = neighbours.iter().map(distances).collect::<Option<_>>()?;

        // A halo's cells see wrong neighbours, which must not lead a load astray.
        let is_safe = |load: &Access| {
            load.buffer() != target && is_computed(load) && (load.op.parent() == Some(op) || !lacks_checks(op))
        };
        let varies = |load: &&Access| !load.address.indices.iter().all(is_fixed);
        let coefficient_bytes = others.iter().filter(varies).map(|load| load.ty.bytes().max(4)).sum();
        let suits = (0..nest.depth()).all(|counter| counters.contains(&counter))
            && !neighbours.is_empty()
            && others.iter().all(is_safe)
            && coefficient_bytes <= MAX_COEFFICIENT_BYTES
            && op.descendants().into_iter().map(weight).sum::<usize>() <= MAX_WEIGHT;
        suits.then(|| Self {
            nest,
            source,
            target,
            ty: store.ty,
            shape,
            neighbours,
            coefficient_bytes,
            store: store.clone(),
            counters,
        })
    }

    pub fn has_grids_like(&self, other: &Self) -> bool {
        self.ty == other.ty && same_values(&self.shape, &other.shape)
    }

    pub fn copies_all_to(&self, grid: Value) -> bool {
        let own = self.store.op.operand(0).definition().and_then(|load| self.neighbours.get(&load));
        // A store is in bounds, so a box as large as the grid is the grid.
        self.target == grid
            && own.is_some_and(|distances| distances.iter().all(|distance| *distance == 0))
            && self.extents().into_iter().zip(&self.shape).all(|(extent, size)| same_value(extent, *size))
    }

    /// How far it reads along an axis, backwards and forwards.
    pub fn reach(&self, axis: usize) -> [i64; 2] {
        [-1, 1].map(|way| self.neighbours.values().map(|distances| way * distances[axis]).fold(0, i64::max))
    }

    /// The box's first cell.
    pub fn corner(&self, b: Builder) -> Vec<Value> {
        let mut mapping = Mapping::default();
        mapping.set_all(&self.nest.counters(), &vec![b.i64(0); self.nest.depth()]);
        self.store.address.indices.iter().for_each(|index| b.clone_ops(&slice(*index, self.nest.op()), &mut mapping));
        mapping.get_all(&self.store.address.indices)
    }

    /// The box's sizes.
    pub fn extents(&self) -> Vec<Value> {
        self.counters.iter().map(|counter| self.nest.trips()[*counter]).collect()
    }

    /// What it would store at a place in its box, given the source's cell at each distance.
    pub fn compute(&self, b: Builder, place: &[Value], neighbour: impl Fn(&[i64]) -> Value) -> Value {
        let mut mapping = Mapping::default();
        self.counters.iter().zip(place).for_each(|(counter, at)| mapping.set(self.nest.counters()[*counter], *at));
        for op in self.nest.body().statements().into_iter().filter(|op| *op != self.store.op) {
            let loads = op.with_descendants().into_iter().map(|op| self.neighbours.get(&op));
            let values: Vec<_> = loads.map(|distances| distances.map(|it| neighbour(it))).collect();
            if let [Some(value)] = values[..] {
                mapping.set(op.result(0), value);
                continue;
            }
            let copies = b.clone_op(op, &mut mapping).with_descendants();
            for (copy, value) in copies.into_iter().zip(values) {
                value.into_iter().for_each(|value| copy.replace_with(&[value]));
            }
        }
        mapping.get(self.store.op.operand(0))
    }
}

fn weight(op: Op) -> usize {
    let divides =
        matches!(op.kind(), Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI) && !op.operand(1).is_constant();
    if divides || matches!(op.kind(), Kind::Call | Kind::DivF | Kind::Sqrt) { SLOW_WEIGHT } else { 1 }
}
