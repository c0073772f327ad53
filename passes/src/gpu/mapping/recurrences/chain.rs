//! Divides a recurrence into its *chain*, which needs the step before, and what any thread can do for any step.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::{IndexMap, IndexSet};

use super::early_loads;
use crate::analysis::effects::{captured, is_computation, slice};
use crate::analysis::linear::Ranges;
use crate::analysis::stride::{Stride, Variation};
use crate::division;

/// A batch's loop and branches cost as much as several light steps. Its operands and results wait in registers.
const BATCH_BYTES: u64 = 384;

pub struct Chain {
    pub steps: Loop,
    /// The values that it takes from other threads.
    pub inputs: Vec<Stream>,
    /// The values that it leaves to them, each with its store.
    pub outputs: Vec<(Stream, Op)>,
    /// Its divisions by what does not depend on it, each with the divisor's inverse.
    pub divisions: IndexMap<Op, Value>,
}

/// A value at each step.
pub struct Stream {
    pub value: Value,
    pub loads: Vec<Value>,
    pub layout: Layout,
}

/// What neighbouring threads take, so that they touch neighbouring elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Rows,
    Steps,
    /// Steps, of a value that all rows share.
    Shared,
}

impl Chain {
    /// For a loop in a copy of a nest, to which it adds the inverses. All that passes between threads has type `ty`.
    pub fn of(steps: Loop, nest: Loop, ty: Type, strict_float: bool) -> Option<Self> {
        let (early, ranges) = (early_loads(steps), Ranges::default());
        // A thread can compute such a value from a row's counters and a step's.
        let is_free = |value: Value| {
            let ops = slice(value, nest.op());
            let is_counter = |it: Value| it == steps.counters()[0] || nest.counters().contains(&it);
            let is_known = |it: Value| !it.is_defined_inside(nest.op()) || it.definition().is_some() || is_counter(it);
            ops.iter().all(|op| op.kind().is_pure() || op.kind() == Kind::Load && early.contains(&op.result(0)))
                && captured(&ops).into_iter().chain([value]).all(is_known)
        };
        let loads_of = |value: Value| {
            let loads = slice(value, steps.op()).into_iter().filter(|op| op.kind() == Kind::Load);
            loads.map(|load| load.result(0)).collect::<Vec<_>>()
        };
        let stores: Vec<_> = steps.body().iter().filter_map(Access::of).filter(Access::writes).collect();
        // No two steps store to one element, so their order does not matter.
        let can_wait = |store: &Access| {
            let walks = |index: &Value| {
                let (form, counter) = (ranges.expansion(*index), steps.counters()[0]);
                matches!(form.coefficient(counter), -16..=-1 | 1..=16)
                    && form.terms.iter().all(|term| term.0 == counter || !term.0.is_defined_inside(steps.op()))
            };
            (store.op.kind(), store.ty) == (Kind::Store, ty)
                && store.address.operands().into_iter().all(|it| is_free(it) && loads_of(it).is_empty())
                && store.address.indices.iter().any(walks)
                && stores.iter().filter(|other| other.buffer() == store.buffer()).count() == 1
        };
        let is_plain =
            |op: Op| is_computation(op) || op.kind() == Kind::Store || op.kind() == Kind::Load && is_free(op.result(0));
        (steps.body().statements().into_iter().all(is_plain) && stores.iter().all(can_wait)).then_some(())?;

        let is_known = |op: &Op| division::suits(*op, strict_float) && !is_free(op.result(0)) && is_free(op.operand(1));
        let inverted = |op: Op| (op, division::inverse(Builder::before(op), op.operand(1)));
        let divisions = steps.body().ops().into_iter().filter(is_known).filter(|op| op.result(0).ty() == ty);
        let divisions: IndexMap<_, _> = divisions.map(inverted).collect();

        let (along, across): (_, Vec<_>) =
            (Variation::of(steps.counters()[0]), nest.counters().into_iter().map(Variation::of).collect());
        let differs = |value: Value| across.iter().any(|rows| rows.contains(value));
        let layout_of = |op: Op| match Access::of(op).map(|access| along.stride(&access)) {
            Some(Stride::Unit | Stride::Short) => Layout::Steps,
            _ => Layout::Rows,
        };
        // It has none if its loads would disagree.
        let stream = |value: Value| {
            let loads = loads_of(value);
            let mut layouts = loads.iter().filter(|it| differs(**it)).filter_map(|it| it.definition()).map(layout_of);
            let layout = layouts.next().unwrap_or(if differs(value) { Layout::Rows } else { Layout::Shared });
            (value.ty() == ty && layouts.all(|other| other == layout)).then_some(Stream { value, loads, layout })
        };
        let rest = steps.body().iter().filter(|op| op.result_count() == 0 || !op.results().into_iter().all(is_free));
        let used = rest.flat_map(|op| captured(&[op])).filter(|value| is_free(*value) && !loads_of(*value).is_empty());
        let inverses = divisions.values().copied().filter(|inverse| along.contains(*inverse));
        let [frontier, loads] = [used.collect::<IndexSet<_>>(), early.iter().copied().collect()];
        let choices: [Option<Vec<_>>; 2] =
            [frontier, loads].map(|it| it.into_iter().chain(inverses.clone()).map(stream).collect());
        let own = |inputs: &Vec<Stream>| inputs.iter().filter(|input| input.layout != Layout::Shared).count();
        let inputs = choices.into_iter().flatten().min_by_key(own)?;
        let output =
            |it: &Access| (Stream { value: it.op.operand(0), loads: Vec::new(), layout: layout_of(it.op) }, it.op);
        Some(Self { steps, inputs, outputs: stores.iter().map(output).collect(), divisions })
    }

    /// The steps that are written out together.
    pub fn batch(&self) -> i64 {
        let streams = self.inputs_of(false).chain(self.outputs.iter().map(|(output, _)| output));
        let bytes = streams.map(|stream| stream.value.ty().bytes()).sum::<u64>().max(1);
        1 << (BATCH_BYTES / bytes).clamp(8, 32).ilog2()
    }

    pub fn inputs_of(&self, is_shared: bool) -> impl Iterator<Item = &Stream> {
        self.inputs.iter().filter(move |input| (input.layout == Layout::Shared) == is_shared)
    }

    /// Builds one step of a row, and returns the next state and the outputs. With `is_sure` it divides quickly, and
    /// notes there whether that was right.
    pub fn step(
        &self,
        b: Builder,
        row: &Mapping,
        number: Value,
        [state, inputs]: [&[Value]; 2],
        mut is_sure: Option<&mut Value>,
    ) -> (Vec<Value>, Vec<Value>) {
        let mut mapping = row.clone();
        mapping.set_all(&self.steps.body().arguments(), &[&[number], state].concat());
        self.inputs.iter().zip(inputs).for_each(|(input, value)| mapping.set(input.value, *value));
        // The loads that this copies have no users, and go with the dead code.
        for op in self.steps.body().iter().filter(|op| op.result_count() > 0) {
            let Some((inverse, is_sure)) = self.divisions.get(&op).zip(is_sure.as_deref_mut()) else {
                copy_once(b, op, &mut mapping);
                continue;
            };
            let [dividend, divisor, inverse] = [op.operand(0), op.operand(1), *inverse].map(|it| mapping.get(it));
            let (quotient, is_right) = division::quotient(b, dividend, divisor, inverse);
            *is_sure = b.and(*is_sure, is_right);
            mapping.set(op.result(0), quotient);
        }
        let outputs = self.outputs.iter().map(|(output, _)| mapping.get(output.value)).collect();
        (mapping.get_all(&self.steps.body().yielded()), outputs)
    }
}

/// Copies an operation, unless something already stands for its results.
pub fn copy_once(b: Builder, op: Op, mapping: &mut Mapping) {
    if !op.results().into_iter().all(|result| mapping.contains(result)) {
        b.clone_op(op, mapping);
    }
}
