//! Recognises a *stage*: a nest that stores cells of a box in some *grids*, from the cells around them.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::{IndexMap, IndexSet};

use crate::analysis::effects::{lacks_checks, slice};
use crate::analysis::linear::Ranges;

/// A heavier cell is not bound by memory, so computing it twice would not pay.
const MAX_WEIGHT: usize = 64;
const SLOW_WEIGHT: usize = 16;
/// A thread may keep these in registers for each of its cells.
const MAX_COEFFICIENT_BYTES: u64 = 16;
const MAX_DISTANCE: u64 = 16;
/// Sums of a few positions fit in 32 bits.
const MAX_POSITION: i64 = 1 << 29;

pub struct Stage {
    pub nest: Loop,
    /// Its first store, whose indices are the cell's position.
    pub store: Access,
    /// Each access to a grid, with its distance from the cell along each axis.
    pub neighbours: Vec<(Access, Vec<i64>)>,
    /// What a cell loads from other arrays, and its neighbours may not share.
    pub coefficient_bytes: u64,
    /// For each axis, which of the nest's counters walks it. Along the others the box has one cell.
    pub counters: Vec<Option<usize>>,
    others: Vec<Access>,
}

impl Stage {
    /// The box is the same throughout `scope`.
    pub fn of(nest: Loop, grids: &IndexSet<Value>, scope: Op) -> Option<Self> {
        let (op, ranges) = (nest.op(), Ranges::default());
        let (near, others): (Vec<_>, Vec<_>) =
            Access::within(op).into_iter().partition(|access| grids.contains(&access.buffer()));
        let store = near.iter().find(|access| access.writes())?.clone();
        let is_plain = |op: &Op| {
            let is_known = matches!(op.kind(), Kind::Load | Kind::Store | Kind::If | Kind::Check);
            is_known || op.kind().is_pure() || op.kind().is_terminator()
        };
        let is_fixed = |value: &Value| !value.is_defined_inside(scope);
        let is_simple = op.result_count() == 0
            && op.descendants().iter().all(is_plain)
            && near.iter().flat_map(|access| &access.address.shape).chain(&nest.trips()).all(is_fixed)
            && !others.iter().any(Access::writes)
            && is_computed(&store, op);
        is_simple.then_some(())?;

        let counter_of = |index: &Value| {
            let form = ranges.expansion(*index);
            match form.terms.iter().filter(|term| !is_fixed(&term.0)).collect::<Vec<_>>()[..] {
                [] => Some(None),
                [(counter, 1)] => nest.counters().iter().position(|own| own == counter).map(Some),
                _ => None,
            }
        };
        let counters: Vec<_> = store.address.indices.iter().map(counter_of).collect::<Option<_>>()?;
        let walks_one = |counter: usize| counters.iter().filter(|own| **own == Some(counter)).count() == 1;
        (0..nest.depth()).all(walks_one).then_some(())?;

        let distances = |access: Access| {
            let distance = |(index, own): (&Value, &Value)| {
                let difference = ranges.expansion(*index).plus(&ranges.expansion(*own), -1).as_constant();
                difference.filter(|distance| distance.unsigned_abs() <= MAX_DISTANCE)
            };
            let indices = &access.address.indices;
            let each = indices.iter().zip(&store.address.indices).map(distance).collect::<Option<_>>()?;
            (indices.len() == counters.len()).then_some((access, each))
        };
        let neighbours = near.into_iter().map(distances).collect::<Option<_>>()?;
        let varies = |load: &&Access| load.address.indices.iter().any(|index| index.is_defined_inside(op));
        let coefficient_bytes = others.iter().filter(varies).map(|load| load.ty.bytes().max(4)).sum();
        Some(Self { nest, store, neighbours, coefficient_bytes, counters, others })
    }

    /// Whether overlapping tiles in registers can run it, and gain by that.
    pub fn suits_tiles(&self) -> bool {
        let op = self.nest.op();
        let is_regular = |(access, distances): &(Access, Vec<i64>)| {
            access.ty == self.store.ty && (access.reads() || distances.iter().all(|distance| *distance == 0))
        };
        // A halo's cells see wrong neighbours, which must not lead a load astray.
        let is_safe = |load: &Access| is_computed(load, op) && (load.op.parent() == Some(op) || !lacks_checks(op));
        self.store.ty != Type::bool()
            && self.neighbours.iter().all(is_regular)
            && self.others.iter().all(is_safe)
            && self.coefficient_bytes <= MAX_COEFFICIENT_BYTES
            && op
                .descendants()
                .into_iter()
                .map(weight)
                .try_fold(0, |sum, it| Some(sum + it?))
                .is_some_and(|it| it <= MAX_WEIGHT)
    }

    pub fn loads(&self) -> impl Iterator<Item = (Value, &[i64])> {
        self.neighbours.iter().filter(|(access, _)| access.reads()).map(|(access, at)| (access.buffer(), &at[..]))
    }

    pub fn targets(&self) -> IndexSet<Value> {
        self.neighbours.iter().filter(|(access, _)| access.writes()).map(|(access, _)| access.buffer()).collect()
    }

    /// The box's first cell.
    pub fn corner(&self, b: Builder) -> Vec<Value> {
        let mut mapping = Mapping::default();
        mapping.set_all(&self.nest.counters(), &vec![b.i64(0); self.nest.depth()]);
        self.store.address.indices.iter().for_each(|index| b.clone_ops(&slice(*index, self.nest.op()), &mut mapping));
        mapping.get_all(&self.store.address.indices)
    }

    /// The box's sizes.
    pub fn extents(&self, b: Builder) -> Vec<Value> {
        self.counters.iter().map(|counter| counter.map_or_else(|| b.i64(1), |it| self.nest.trips()[it])).collect()
    }

    /// Whether the box has cells, and none far from the origin.
    pub fn is_moderate(&self, b: Builder) -> Value {
        let is_between = |low: i64, it: Value| b.and(b.less(b.i64(low), it), b.less(it, b.i64(MAX_POSITION)));
        let corner = self.corner(b).into_iter().map(|at| is_between(-MAX_POSITION, at));
        b.all(corner.chain(self.extents(b).into_iter().map(|extent| is_between(0, extent))))
    }

    /// Copies the body for a place in the box.
    pub fn clone_at(&self, b: Builder, place: &[Value], mapping: &Mapping) -> Vec<Op> {
        let mut mapping = mapping.clone();
        for (counter, at) in self.counters.iter().zip(place) {
            counter.iter().for_each(|counter| mapping.set(self.nest.counters()[*counter], *at));
        }
        self.nest.body().statements().into_iter().map(|op| b.clone_op(op, &mut mapping)).collect()
    }

    /// What it would leave in each target at a place in its box, given each grid's cell at each distance. The values
    /// pass through variables, which the caller promotes.
    pub fn compute(
        &self,
        b: Builder,
        place: &[Value],
        mapping: &Mapping,
        neighbour: impl Fn(Value, &[i64]) -> Value,
    ) -> Vec<Value> {
        let (ty, here) = (self.store.ty, vec![0; place.len()]);
        let mut variables = IndexMap::new();
        let mut variable = |grid: Value, distances: &[i64]| {
            let declare = || {
                let home = Address::sole(b.alloc("", &[], ty.bytes()));
                b.store(neighbour(grid, distances), &home);
                home
            };
            variables.entry((grid, distances.to_vec())).or_insert_with(declare).clone()
        };
        let homes: Vec<_> = self.neighbours.iter().map(|(access, at)| variable(access.buffer(), at)).collect();
        let copies = self.clone_at(b, place, mapping).into_iter().flat_map(Access::within);
        for (original, copy) in Access::within(self.nest.op()).into_iter().zip(copies) {
            let number = self.neighbours.iter().position(|(access, _)| access.op == original.op);
            number.into_iter().for_each(|number| copy.redirect(&homes[number]));
        }
        self.targets().into_iter().map(|grid| b.load(&variable(grid, &here), ty)).collect()
    }
}

fn is_computed(access: &Access, nest: Op) -> bool {
    access.address.operands().into_iter().flat_map(|it| slice(it, nest)).all(|op| op.kind().is_pure())
}

/// A check has none, since a halo's cells must not fail.
fn weight(op: Op) -> Option<usize> {
    let divides =
        matches!(op.kind(), Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI) && !op.operand(1).is_constant();
    let is_slow = divides || matches!(op.kind(), Kind::Call | Kind::DivF | Kind::Sqrt);
    (op.kind() != Kind::Check).then_some(if is_slow { SLOW_WEIGHT } else { 1 })
}
