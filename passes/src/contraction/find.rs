//! Finds the axes, the operands and the cell's arithmetic in a nest.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Op, Type, Value};
use indexmap::IndexSet;

use super::axis::{self, Axis};
use super::{Contraction, Operand, can_repeat, depends, sources};
use crate::analysis::effects::{captured, holds, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::rows::Rows;

/// More arithmetic than this for each cell and step would outweigh what tiles save, and swell the code.
const MAX_CELL_OPERATIONS: usize = 6;
const MAX_STEP_OPERATIONS: usize = 96;

impl Contraction {
    pub(super) fn find(nest: Loop, joins: bool) -> Option<Self> {
        let rows = Rows::of(nest).filter(|rows| rows.is_rectangular() && rows.inner.is_parallel())?;
        let (written, steps) = (written_buffers(nest.op()), rows.inner.body().statements());
        let is_plain = rows.inner.op().descendants().len() <= MAX_STEP_OPERATIONS
            && steps.into_iter().all(|op| can_repeat(op, &written));
        // The prologue runs after the inner loop, so it cannot guard it.
        let is_guarded = rows.prologue.iter().any(|op| holds(*op, &[Kind::Check]));
        if rows.inner.op().result_count() != 1 || !is_plain || is_guarded || holds(nest.op(), &[Kind::Alloc]) {
            return None;
        }
        let counters = axis::in_memory_order(&nest.counters(), &stores_in(nest));
        let pairs = counters.iter().rev().flat_map(|j| counters.iter().rev().map(move |i| [*i, *j]));
        pairs.filter(|[i, j]| i != j).find_map(|pair| Self::along(&rows, pair, joins, &written))
    }

    fn along(rows: &Rows, pair: [Value; 2], joins: bool, written: &IndexSet<Value>) -> Option<Self> {
        let (nest, inner) = (rows.nest.op(), rows.inner);
        let [on_i, on_j] = pair.map(|counter| move |value| depends(value, counter, nest));
        let is_cell = |value: Value| depends(value, inner.carried()[0], nest) || on_i(value) && on_j(value);
        let steps = inner.body().statements();
        let mut cell: Vec<_> = steps.iter().copied().filter(|op| op.results().into_iter().any(is_cell)).collect();
        let shared = cell.len();
        let inputs = loop {
            let inputs: IndexSet<_> = captured(&cell)
                .into_iter()
                .filter(|it| it.is_defined_inside(nest) && *it != inner.carried()[0])
                .collect();
            // A test of an operand, as for a missing edge, is made by each cell, where it is shared along the tile.
            let is_test = |op: &Op| {
                let is_known = |value: &Value| inputs.contains(value) || !value.is_defined_inside(nest);
                is_arithmetic(*op)
                    && op.kind() != Kind::Constant
                    && inputs.contains(&op.result(0))
                    && op.operands().iter().all(is_known)
            };
            match steps.iter().copied().find(is_test).filter(|_| inputs.len() > 2) {
                Some(test) => cell = steps.iter().copied().filter(|op| *op == test || cell.contains(op)).collect(),
                None => break inputs,
            }
        };
        let is_own =
            |value: &Value| *value == inner.carried()[0] || value.definition().is_some_and(|op| cell.contains(&op));
        if inputs.len() != 2
            || shared > MAX_CELL_OPERATIONS
            || !cell.iter().all(|op| is_arithmetic(*op))
            || !is_own(&inner.body().yielded()[0])
        {
            return None;
        }
        let left = *inputs.iter().find(|value| on_i(**value) && !on_j(**value))?;
        let right = *inputs.iter().find(|value| on_j(**value) && !on_i(**value))?;
        let ops = [left, right].map(|value| sources(value, nest));
        if !is_word(left) || !is_word(right) || !ops.concat().iter().all(|op| can_repeat(*op, written)) {
            return None;
        }

        let loads = ops.each_ref().map(|ops| ops.iter().flat_map(|op| Access::within(*op)).collect::<Vec<_>>());
        let (values, ordered) = ([left, right], axis::in_memory_order(&rows.nest.counters(), &stores_in(rows.nest)));
        let [i, j] = [0, 1].map(|side| {
            let is_own = |counter| depends(values[side], counter, nest) && !depends(values[1 - side], counter, nest);
            ordered.iter().copied().filter(|counter| *counter == pair[side] || joins && is_own(*counter)).collect()
        });
        let k = axis::in_memory_order(&inner.counters(), &loads.concat());
        let axes = [i, j, k].map(|counters| Axis::new(Builder::before(nest), counters));
        let is_batch = |counter: &Value| axes.iter().all(|axis| !axis.counters.contains(counter));
        let operands = [0, 1].map(|side| {
            let is_unit = |axis: &Axis| {
                let along = Variation::of(axis.counters[axis.counters.len() - 1]);
                loads[side].iter().any(|load| along.stride(load) == Stride::Unit)
            };
            let is_along_depth = is_unit(&axes[2]) && !is_unit(&axes[side]);
            Operand { value: values[side], ops: ops[side].clone(), is_along_depth }
        });
        let batch = ordered.into_iter().filter(is_batch).collect();
        Some(Self { rows: rows.clone(), batch, axes, operands, cell, limits: Vec::new() })
    }
}

fn stores_in(nest: Loop) -> Vec<Access> {
    Access::within(nest.op()).into_iter().filter(Access::writes).collect()
}

fn is_word(value: Value) -> bool {
    matches!(value.ty().bits(), 32 | 64)
}

fn is_arithmetic(op: Op) -> bool {
    use Kind::*;
    op.kind().is_pure()
        && !matches!(op.kind(), Call | Saturate | Trips | DivSI | DivUI | RemSI | RemUI)
        && (matches!(op.kind(), CmpI | CmpF)
            || matches!(op.kind(), AndI | OrI) && op.result(0).ty() == Type::bool()
            || is_word(op.result(0)))
}
