//! Makes a nest of each *stage*, a run of statements, of a parallel nest's body.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::{IndexMap, IndexSet};

use super::arrays;
use crate::analysis::effects::{captured, has_side_effects, holds, is_repeatable, written_buffers};
use crate::rows::is_long_loop;

pub struct Stages {
    nest: Loop,
    /// Each stage's own statements. The others, which only compute or allocate, go wherever they are needed.
    stages: Vec<Vec<Op>>,
    /// The private arrays that several stages use.
    arrays: Vec<Op>,
}

impl Stages {
    /// Each loop that `is_alone` accepts gets a stage with no other loop.
    pub fn of(nest: Loop, is_alone: impl Fn(Op) -> bool) -> Option<Self> {
        let (written, statements) = (written_buffers(nest.op()), nest.body().statements());
        // A check may guard an array's size, which would now be needed before it.
        let is_checked = statements.iter().any(|op| op.kind() == Kind::Check);
        if nest.op().result_count() > 0 || is_checked || holds(nest.op(), &[Kind::Swap, Kind::Move]) {
            return None;
        }
        let mut stages: Vec<Vec<Op>> = Vec::new();
        for op in statements.iter().copied().filter(|op| op.kind() != Kind::Alloc && !is_repeatable(*op, &written)) {
            // A loop with no results should become a perfect nest. One with results keeps the scalar code around it.
            let fits = |stage: &&mut Vec<Op>| match stage.iter().find(|other| is_alone(**other)) {
                Some(alone) => alone.result_count() > 0 && !is_long_loop(op),
                None if is_alone(op) => {
                    op.result_count() > 0 && stage.iter().all(|op| !is_long_loop(*op) && !has_side_effects(*op))
                }
                None => true,
            };
            match stages.last_mut().filter(fits) {
                Some(stage) => stage.push(op),
                None => stages.push(vec![op]),
            }
        }
        let is_shared = |alloc: &Op| stages.iter().filter(|it| captured(it).contains(&alloc.result(0))).count() > 1;
        let arrays: Vec<_> = statements.into_iter().filter(|op| op.kind() == Kind::Alloc && is_shared(op)).collect();
        let can_expand = |alloc: &Op| {
            alloc.operands().iter().all(|size| !size.is_defined_inside(nest.op()))
                && arrays::can_expand(*alloc, &alloc.result(0).users())
        };
        (stages.len() > 1 && arrays.iter().all(can_expand)).then_some(Self { nest, stages, arrays })
    }

    /// What each iteration needs for its expanded arrays, if it has any.
    pub fn array_bytes(&self, b: Builder) -> Option<Value> {
        (!self.arrays.is_empty()).then(|| arrays::bytes(b, &self.arrays))
    }

    /// Replaces the nest, and returns the new ones.
    pub fn split(self) -> Vec<Loop> {
        let (nest, b) = (self.nest, Builder::before(self.nest.op()));
        let trips: Vec<_> = nest.trips().into_iter().map(|trips| b.max(trips, b.i64(0))).collect();
        self.arrays.iter().for_each(|alloc| arrays::expand(*alloc, nest, &trips));
        self.reload_stored_values();
        let needs: Vec<_> = self.stages.iter().map(|stage| self.needs(stage)).collect();
        let mut homes = IndexMap::new();
        for value in needs.iter().flat_map(|(_, handed)| handed) {
            let home = || Address::new(b.alloc("expanded", &trips, value.ty().bytes()), &nest.counters(), &trips);
            homes.entry(*value).or_insert_with(home);
        }
        let build = |(ops, handed): &(IndexSet<Op>, IndexSet<Value>)| {
            b.par_for(&trips, &[], &[], |b, counters, _| {
                let mut mapping = Mapping::default();
                mapping.set_all(&nest.counters(), counters);
                handed.iter().for_each(|it| mapping.set(*it, b.load(&homes[it].mapped(&mapping), it.ty())));
                for op in nest.body().iter().filter(|op| ops.contains(op)) {
                    b.clone_op(op, &mut mapping);
                    for (result, home) in op.results().iter().filter_map(|result| homes.get_key_value(result)) {
                        b.store(mapping.get(*result), &home.mapped(&mapping));
                    }
                }
                Vec::new()
            })
        };
        let nests = needs.iter().map(build).collect();
        nest.op().erase();
        nests
    }

    /// A value that the nest leaves in an array needs no other home. The new loads belong to no stage.
    fn reload_stored_values(&self) {
        let accesses = Access::within(self.nest.op());
        for (at, stage) in self.stages.iter().enumerate() {
            for store in stage.iter().filter(|op| op.kind() == Kind::Store).filter_map(|op| Access::of(*op)) {
                let (value, is_writer) =
                    (store.op.operand(0), |it: &&Access| it.writes() && it.buffer() == store.buffer());
                let is_own = value.definition().is_some_and(|op| stage.contains(&op));
                let is_kept =
                    !store.buffer().is_defined_inside(self.nest.op()) && accesses.iter().filter(is_writer).count() == 1;
                if is_own && is_kept {
                    let loaded = Builder::after(store.op).load(&store.address, store.ty);
                    self.stages[at + 1..].iter().flatten().for_each(|later| value.replace_uses_inside(*later, loaded));
                }
            }
        }
    }

    /// All that a stage runs, and the values that earlier stages hand it.
    fn needs(&self, stage: &[Op]) -> (IndexSet<Op>, IndexSet<Value>) {
        let (mut ops, mut handed) = (stage.iter().copied().collect::<IndexSet<_>>(), IndexSet::new());
        let mut pending: Vec<_> = captured(stage).into_iter().collect();
        while let Some(value) = pending.pop() {
            match value.definition().filter(|op| op.parent_block() == self.nest.body() && !ops.contains(op)) {
                Some(op) if self.stages.iter().flatten().any(|own| *own == op) => _ = handed.insert(value),
                Some(op) => pending.extend(ops.insert(op).then(|| op.operands()).into_iter().flatten()),
                None => {}
            }
        }
        (ops, handed)
    }
}
