//! Recognises matrix products by their access pattern.
//!
//! In a *contraction*, cell (i, j) reduces over k some arithmetic on two operands: a *left* one that does not
//! depend on j, and a *right* one that does not depend on i. A tile of cells can then share the operands.
//! Operands may be computed, the arithmetic may be any reduction, and other counters are batch axes.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::IndexSet;

use crate::analysis::effects::{holds, is_repeatable, slice, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::nest;
use crate::rows::Rows;

/// More arithmetic than this for each cell and step would outweigh what tiles save, and swell the code.
const MAX_CELL_OPERATIONS: usize = 6;
const MAX_STEP_OPERATIONS: usize = 64;

pub struct Contraction {
    pub rows: Rows,
    /// The positions of i and j among the nest's counters.
    axes: [usize; 2],
    pub operands: [Operand; 2],
    /// The arithmetic on the accumulator and the operands.
    cell: Vec<Op>,
}

pub struct Operand {
    value: Value,
    /// What computes it, in order.
    ops: Vec<Op>,
    /// Whether memory is contiguous along k, rather than along its own axis.
    pub is_along_depth: bool,
}

impl Contraction {
    pub fn of(nest: Loop) -> Option<Self> {
        let rows = Rows::of(nest)
            .filter(|rows| rows.is_rectangular() && rows.inner.is_parallel() && rows.inner.depth() == 1)?;
        let written = written_buffers(nest.op());
        let steps = rows.inner.body().statements();
        let is_plain = steps.len() <= MAX_STEP_OPERATIONS && steps.into_iter().all(|op| is_repeatable(op, &written));
        // The prologue runs after the inner loop, so it cannot guard it.
        let is_guarded = rows.prologue.iter().any(|op| holds(*op, &[Kind::Check]));
        if rows.inner.op().result_count() != 1 || !is_plain || is_guarded || holds(nest.op(), &[Kind::Alloc]) {
            return None;
        }
        let variations: Vec<_> = nest.counters().into_iter().map(Variation::of).collect();
        let stores: Vec<_> = Access::within(nest.op()).into_iter().filter(Access::writes).collect();
        let mut axes: Vec<_> = (0..nest.depth()).rev().collect();
        axes.sort_by_key(|axis| -variations[*axis].locality(&stores));
        let pairs = axes.iter().flat_map(|j| axes.iter().filter(move |i| *i != j).map(move |i| [*i, *j]));
        pairs.into_iter().find_map(|axes| Self::along(&rows, axes, axes.map(|axis| &variations[axis]), &written))
    }

    /// The counts of i, j and k.
    pub fn extents(&self) -> [Value; 3] {
        let trips = self.rows.nest.trips();
        [trips[self.axes[0]], trips[self.axes[1]], self.rows.inner.trips()[0]]
    }

    pub fn batch_trips(&self) -> Vec<Value> {
        self.rows
            .nest
            .trips()
            .into_iter()
            .enumerate()
            .filter(|(axis, _)| !self.axes.contains(axis))
            .map(|(_, trips)| trips)
            .collect()
    }

    /// The number of pieces of work, given how many there are along i and j.
    pub fn work(&self, b: Builder, tiles: [Value; 2]) -> (Value, Vec<Value>) {
        let shape = [self.batch_trips(), tiles.to_vec()].concat();
        (nest::iterations(b, &shape), shape)
    }

    pub fn accumulator_type(&self) -> Type {
        self.rows.inner.op().result(0).ty()
    }

    pub fn operand_type(&self, side: usize) -> Type {
        self.operands[side].value.ty()
    }

    pub fn neutral(&self, b: Builder) -> Value {
        b.neutrals(&self.rows.inner.reductions(), &self.rows.inner.inits())[0]
    }

    /// The left (0) or right (1) operand, at a position on its own axis and at a step.
    pub fn operand(&self, b: Builder, side: usize, batch: &[Value], position: Value, step: Value) -> Value {
        let mut mapping = Mapping::default();
        mapping.set_all(&self.rows.nest.counters(), &self.counters(batch, [position; 2]));
        mapping.set(self.rows.inner.counters()[0], step);
        b.clone_ops(&self.operands[side].ops, &mut mapping);
        mapping.get(self.operands[side].value)
    }

    /// One step of one cell, or of a vector of cells.
    pub fn step(&self, b: Builder, accumulator: Value, operands: [Value; 2]) -> Value {
        let lanes = accumulator.ty().as_vector().map(|(_, lanes)| lanes);
        let mut mapping = Mapping::default();
        mapping.set(self.rows.inner.carried()[0], accumulator);
        mapping.set_all(&[self.operands[0].value, self.operands[1].value], &operands);
        for op in &self.cell {
            let widen = |value: Value| {
                lanes.filter(|_| !mapping.contains(value)).map_or(mapping.get(value), |lanes| b.broadcast(value, lanes))
            };
            let (inputs, ty, attrs): (Vec<_>, _, _) =
                (op.operands().into_iter().map(widen).collect(), op.result(0).ty(), op.attrs());
            let attrs: Vec<_> = attrs.iter().map(|(name, attr)| (name.as_str(), *attr)).collect();
            mapping.set(
                op.result(0),
                b.value(op.kind(), &inputs, lanes.map_or(ty, |lanes| Type::vector(ty, lanes)), &attrs),
            );
        }
        mapping.get(self.rows.inner.body().yielded()[0])
    }

    /// All that a cell does apart from its inner loop, given that loop's total.
    pub fn finish(&self, b: Builder, batch: &[Value], position: [Value; 2], total: Value) {
        self.rows.end_with_totals(b, &[total], &mut self.rows.begin(b, &self.counters(batch, position)));
    }

    fn counters(&self, batch: &[Value], position: [Value; 2]) -> Vec<Value> {
        let mut batch = batch.iter();
        let counter = |axis| {
            self.axes.iter().position(|own| *own == axis).map(|side| position[side]).or_else(|| batch.next().copied())
        };
        (0..self.rows.nest.depth()).filter_map(counter).collect()
    }

    fn along(rows: &Rows, axes: [usize; 2], [i, j]: [&Variation; 2], written: &IndexSet<Value>) -> Option<Self> {
        let (nest, inner) = (rows.nest.op(), rows.inner);
        // The accumulator's start depends on the cell, so the variations count it as depending on everything.
        let depends = |value: Value, counter: Value| {
            slice(value, nest).iter().any(|op| op.operands().contains(&counter)) || value == counter
        };
        let [on_i, on_j] = axes.map(|axis| move |value| depends(value, rows.nest.counters()[axis]));
        let is_cell = |value: Value| depends(value, inner.carried()[0]) || on_i(value) && on_j(value);
        let cell: Vec<_> =
            inner.body().statements().into_iter().filter(|op| op.results().into_iter().any(is_cell)).collect();
        let is_own =
            |value: &Value| *value == inner.carried()[0] || value.definition().is_some_and(|op| cell.contains(&op));
        let inputs: IndexSet<_> = cell
            .iter()
            .flat_map(|op| op.operands())
            .filter(|value| value.is_defined_inside(nest) && !is_own(value))
            .collect();
        let is_word = |value: Value| matches!(value.ty().bits(), 32 | 64);
        let is_arithmetic = |op: &Op| {
            let is_test = matches!(op.kind(), Kind::CmpI | Kind::CmpF);
            op.kind().is_pure()
                && !matches!(
                    op.kind(),
                    Kind::Call | Kind::Saturate | Kind::Trips | Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI
                )
                && (is_test || is_word(op.result(0)))
        };
        if inputs.len() != 2
            || cell.len() > MAX_CELL_OPERATIONS
            || !cell.iter().all(is_arithmetic)
            || !is_own(&inner.body().yielded()[0])
        {
            return None;
        }
        let depth = Variation::of(inner.counters()[0]);
        let operand = |value: Value, own: &Variation| {
            let ops = Some(slice(value, nest))
                .filter(|ops| is_word(value) && ops.iter().all(|op| is_repeatable(*op, written)))?;
            let loads: Vec<_> = ops.iter().filter_map(|op| Access::of(*op)).collect();
            let is_unit = |variation: &Variation| loads.iter().any(|load| variation.stride(load) == Stride::Unit);
            Some(Operand { value, is_along_depth: is_unit(&depth) && !is_unit(own), ops })
        };
        let left = operand(*inputs.iter().find(|value| on_i(**value) && !on_j(**value))?, i)?;
        let right = operand(*inputs.iter().find(|value| on_j(**value) && !on_i(**value))?, j)?;
        Some(Self { rows: rows.clone(), axes, operands: [left, right], cell })
    }
}
