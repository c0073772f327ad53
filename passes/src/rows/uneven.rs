//! Nests whose rows have lengths that only the data decides, as a sparse matrix's or a graph's do.

use hetc_dialects::par::Access;
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexSet;

use super::{is_long_loop, shared_loops};
use crate::analysis::effects::{between, has_side_effects, is_unconditional, slice, written_buffers};
use crate::analysis::linear::Ranges;
use crate::analysis::stride::Variation;
use crate::{marks, nest};

/// A row's *approach* is all that it runs before its first parallel loop, which may stand under branches.
#[derive(Clone)]
pub struct Uneven {
    pub nest: Loop,
    pub inner: Loop,
    /// The statements of the approach that have effects. Nothing else in it depends on them.
    pub effects: Vec<Op>,
    /// Its other statements.
    pub reads: Vec<Op>,
}

impl Uneven {
    pub fn of(nest: Loop) -> Option<Self> {
        let inner = shared_loops(nest).first().copied().filter(|inner| inner.depth() == 1)?;
        let (trips, branches) = (inner.trips()[0], between(inner.op(), nest.op()).collect::<Vec<_>>());
        let is_uneven = is_data(trips, nest) && nest.counters().into_iter().any(|it| Variation::of(it).contains(trips));
        if !is_uneven || nest.op().has(marks::LIKELY_TO_FAIL) || branches.iter().any(|outer| outer.kind() != Kind::If) {
            return None;
        }
        let before = |op: Op| std::iter::successors(op.previous(), |op| op.previous());
        let approach: Vec<_> = branches.into_iter().chain([inner.op()]).flat_map(before).collect();
        let is_brief = |op: Op| !is_long_loop(op) && op.kind() != Kind::Alloc;
        let (effects, reads): (Vec<_>, Vec<_>) = approach.iter().partition(|op| has_side_effects(**op));
        let written: IndexSet<_> = effects.iter().copied().flat_map(written_buffers).collect();
        let follows_effect = |op: &Op| effects.iter().any(|effect| precedes(*effect, *op));
        let mut loads = reads.iter().copied().filter(follows_effect).flat_map(Access::within);
        let is_separate = effects.iter().all(|op| op.is_unused()) && !loads.any(|it| written.contains(&it.buffer()));
        (is_separate && approach.iter().flat_map(|op| op.with_descendants()).all(is_brief)).then_some(Self {
            nest,
            inner,
            effects,
            reads,
        })
    }

    /// Copies a row's approach without its effects, and has `arrive` build at the loop. Returns what that returns, or
    /// zeros if the row does not get there.
    pub fn approach(
        &self,
        b: Builder,
        row: Value,
        arrive: impl FnOnce(Builder, &mut Mapping) -> Vec<Value>,
    ) -> Vec<Value> {
        let mut mapping = Mapping::default();
        mapping.set_all(&self.nest.counters(), &b.delinearize(row, &self.nest.trips()));
        mapping.set_all(&self.nest.carried(), &b.neutrals(&self.nest.reductions(), &self.nest.inits()));
        self.enter(b, self.nest.body(), &mut mapping, arrive)
    }

    /// If neighbouring rows have the same length, as the columns of a dense operand do: how many in a run.
    pub fn columns(&self) -> Option<Value> {
        let last = self.nest.depth() - 1;
        (!Variation::of(self.nest.counters()[last]).contains(self.inner.trips()[0])).then(|| self.nest.trips()[last])
    }

    /// The rows' lengths together, if they divide an array between them.
    pub fn entries(&self, b: Builder) -> Option<Value> {
        let axes = self.nest.counters().into_iter().zip(self.nest.trips());
        let repeats = axes.filter(|axis| !Variation::of(axis.0).contains(self.inner.trips()[0])).map(|axis| axis.1);
        let factors: Vec<_> = repeats.chain([indexed_size(self.inner.counters()[0], self.nest.op())?]).collect();
        Some(nest::iterations(b, &factors))
    }

    fn enter(
        &self,
        b: Builder,
        block: Block,
        mapping: &mut Mapping,
        arrive: impl FnOnce(Builder, &mut Mapping) -> Vec<Value>,
    ) -> Vec<Value> {
        let next = self.inner.op().ancestor_in(block).expect("the way to the loop");
        block
            .iter()
            .take_while(|op| *op != next)
            .filter(|op| !self.effects.contains(op))
            .for_each(|op| _ = b.clone_op(op, mapping));
        if next == self.inner.op() {
            return arrive(b, mapping);
        }
        let (condition, is_then) = (mapping.get(next.operand(0)), self.inner.op().ancestor_in(next.block(0)).is_some());
        let side = next.block(usize::from(!is_then));
        b.or_zeros(if is_then { condition } else { b.invert(condition) }, |b| self.enter(b, side, mapping, arrive))
    }
}

/// Whether a count comes from what a nest reads.
pub fn is_data(trips: Value, nest: Loop) -> bool {
    slice(trips, nest.op()).iter().any(|source| !source.kind().is_pure())
}

/// A size, fixed throughout `scope`, of an axis along which the counter is sure to walk. Its loop can be no longer.
pub fn indexed_size(counter: Value, scope: Op) -> Option<Value> {
    let ranges = Ranges::default();
    let axes = |access: Access| access.address.indices.into_iter().zip(access.address.shape);
    let is_walked = |(index, size): &(Value, Value)| {
        ranges.expansion(*index).coefficient(counter) != 0 && !size.is_defined_inside(scope)
    };
    let repetition = counter.block().owner();
    let sure = Access::within(repetition).into_iter().filter(|access| is_unconditional(access.op, repetition));
    sure.flat_map(axes).find(is_walked).map(|(_, size)| size)
}

/// Of two statements of an approach.
fn precedes(first: Op, second: Op) -> bool {
    second.ancestor_in(first.parent_block()).is_some_and(|later| later != first && first.is_before(later))
}
