//! Runs an explicit kernel's group on one processor, by splitting it at its barriers (as MCUDA does).
//!
//! A *phase* is a run of statements with no barrier, and becomes a loop over the group's threads. A branch or a
//! loop that holds a barrier is the same for all threads, so it stays outside those loops. A value that passes
//! from one phase to another is computed again if that is cheap, and else waits in an array with a cell for
//! each thread.

mod atomics;

use std::collections::HashSet;

use hetc_dialects::par::{Access, Address, constant_bytes};
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::{Workers, chunks};
use crate::analysis::effects::{holds, slice};
use crate::{nest, shuffle, wavefront};

/// The most operations that are repeated to avoid keeping a value.
const MAX_RECOMPUTED: usize = 12;

pub fn build(kernel: Loop, workers: &mut Workers) {
    let (b, trips) = (Builder::before(kernel.op()), kernel.trips());
    let wanted = match kernel.op().has(wavefront::CPU_ONLY) {
        true => nest::iterations(b, &trips),
        false => chunks::chunks_for(b, kernel, workers.tuning),
    };
    let mut group = Group { kernel, uniform: HashSet::new() };

    nest::make_all_sequential(kernel.op());
    atomics::make_plain_in_shared_memory(kernel.op());
    shuffle::emulate(kernel.op(), nest::group_size(kernel), |b| group.thread(b), false);
    // Constants and the group's memory belong to no phase.
    for op in kernel.op().descendants() {
        match op.kind() {
            Kind::Constant | Kind::Table => b.insert(op),
            Kind::Alloc if op.has("shared") && kernel.body().first() != Some(op) => {
                Builder::at_start(kernel.body()).insert(op)
            }
            _ => {}
        }
    }

    for op in kernel.op().descendants().into_iter().filter(|op| op.region_count() > 0 && holds(*op, &[Kind::Barrier])) {
        group.pass_through_memory(op);
    }
    let escaping: Vec<_> = group.phases().iter().flat_map(|phase| escaping_values(phase)).collect();
    // Arrays go last, because widening one renumbers the operands of its accesses.
    let (arrays, scalars): (Vec<_>, Vec<_>) =
        escaping.into_iter().partition(|(value, _)| value.defined_by(Kind::Alloc).is_some());
    scalars.into_iter().for_each(|(value, uses)| group.keep(value, uses));
    arrays.into_iter().filter_map(|(array, _)| array.definition()).for_each(|alloc| group.widen_array(alloc));
    group.phases().iter().for_each(|phase| group.loop_over_threads(phase));
    kernel.op().descendants().into_iter().filter(|op| op.kind() == Kind::Barrier).for_each(Op::erase);
    let groups =
        b.par_for(&trips[..3], &[], &[], |b, ids, _| b.absorb_block(kernel.body(), &[ids, &[b.i64(0); 3]].concat()));
    kernel.op().erase();
    chunks::fork(groups, wanted, workers);
}

struct Group {
    kernel: Loop,
    /// The loads that run once for the group, to steer it.
    uniform: HashSet<Op>,
}

impl Group {
    fn thread(&self, b: Builder) -> Value {
        b.linearize(&self.kernel.counters()[3..], &self.kernel.trips()[3..])
    }

    /// Memory with so many bytes for each thread, as a function from indices and a shape to this thread's address.
    fn each_thread(&self, bytes: u64) -> impl Fn(Builder, &[Value], &[Value]) -> Address {
        let (top, threads) = (Builder::at_start(self.kernel.body()), nest::group_size(self.kernel));
        let buffer = top.shared("kept", &[Builder::before(self.kernel.op()).i64(threads * bytes as i64)], Type::int(8));
        move |b, indices, shape| {
            Address::new(buffer, &[&[self.thread(b)], indices].concat(), &[&[b.i64(threads)], shape].concat())
        }
    }

    fn cell(&self, like: Value) -> impl Fn(Builder) -> Address {
        let place = self.each_thread(like.ty().bytes());
        move |b| place(b, &[], &[])
    }

    /// Leaves a branch or a loop with no results, no carried values, and a control value that is the group's.
    fn pass_through_memory(&mut self, op: Op) {
        let (blocks, after) = (op.blocks(), Builder::after(op));
        // What each sender gives, and who receives it.
        let edges = match op.kind() {
            Kind::If => vec![(blocks.iter().map(|block| block.terminator()).collect(), vec![(after, op.results())])],
            Kind::For => {
                let carried = blocks[0].arguments().split_off(1);
                vec![(
                    vec![op, blocks[0].terminator()],
                    vec![(Builder::at_start(blocks[0]), carried), (after, op.results())],
                )]
            }
            _ => vec![
                (vec![op, blocks[1].terminator()], vec![(Builder::at_start(blocks[0]), blocks[0].arguments())]),
                (
                    vec![blocks[0].terminator()],
                    vec![(Builder::at_start(blocks[1]), blocks[1].arguments()), (after, op.results())],
                ),
            ],
        };
        for (senders, receivers) in edges {
            let cells: Vec<_> = receivers[0].1.iter().map(|like| self.cell(*like)).collect();
            for (b, values) in receivers {
                values
                    .into_iter()
                    .zip(&cells)
                    .for_each(|(value, cell)| value.replace_uses(b.load(&cell(b), value.ty())));
            }
            for sender in senders {
                let (b, mut kept) = (Builder::before(sender), sender.operands());
                kept.split_off(kept.len() - cells.len())
                    .into_iter()
                    .zip(&cells)
                    .for_each(|(value, cell)| _ = b.store(value, &cell(b)));
                sender.set_operands(&kept);
            }
        }
        let b = Builder::before(op);
        let counter = [Type::i64()];
        let regions = vec![if op.kind() == Kind::For { &counter[..] } else { &[] }; blocks.len()];
        let bare = b.create(op.kind(), &op.operands(), &[], &[], &regions);
        for (old, new) in blocks.into_iter().zip(bare.blocks()) {
            old.arguments().into_iter().zip(new.arguments()).for_each(|(old, new)| old.replace_uses(new));
            old.ops().into_iter().for_each(|op| b.inside(new).insert(op));
        }
        op.erase();
        self.steer_by_group(if bare.kind() == Kind::While { bare.block(0).terminator() } else { bare });
    }

    fn steer_by_group(&mut self, steered: Op) {
        let b = Builder::before(steered);
        for (position, control) in
            steered.operands().into_iter().enumerate().filter(|(_, value)| value.is_defined_inside(self.kernel.op()))
        {
            let home = Address::sole(Builder::at_start(self.kernel.body()).shared("control", &[], control.ty()));
            b.store(control, &home);
            let agreed = b.load(&home, control.ty());
            self.uniform.extend(agreed.definition());
            steered.set_operand(position, agreed);
        }
    }

    fn is_groups(&self, op: Op) -> bool {
        op.has("shared") || self.uniform.contains(&op) || holds(op, &[Kind::Barrier])
    }

    fn phases(&self) -> Vec<Vec<Op>> {
        fn collect(group: &Group, block: Block, phases: &mut Vec<Vec<Op>>) {
            let ops = block.statements();
            phases.extend(ops.split(|op| group.is_groups(*op)).filter(|phase| !phase.is_empty()).map(<[_]>::to_vec));
            ops.into_iter()
                .filter(|op| group.is_groups(*op))
                .flat_map(Op::blocks)
                .for_each(|inner| collect(group, inner, phases));
        }
        let mut phases = Vec::new();
        collect(self, self.kernel.body(), &mut phases);
        phases
    }

    /// Brings a value to its uses in other phases.
    fn keep(&self, value: Value, uses: Vec<(Op, usize)>) {
        let op = value.definition().expect("a phase computed it");
        let recipe = slice(value, self.kernel.op());

        let is_cheap =
            recipe.len() <= MAX_RECOMPUTED && recipe.iter().all(|op| op.kind().is_pure() && op.kind() != Kind::Call);
        let cell = (!is_cheap).then(|| self.cell(value));
        for (user, position) in uses {
            let (b, mut mapping) = (Builder::before(user), Mapping::default());
            match &cell {
                Some(cell) => mapping.set(value, b.load(&cell(b), value.ty())),
                None => b.clone_ops(&recipe, &mut mapping),
            }
            user.set_operand(position, mapping.get(value));
        }
        let after = Builder::after(op);
        cell.into_iter().for_each(|cell| _ = after.store(value, &cell(after)));
    }

    fn widen_array(&self, alloc: Op) {
        let bytes = constant_bytes(alloc).expect("a kernel's arrays have constant sizes");
        let place = self.each_thread(bytes);
        for access in alloc.result(0).users().into_iter().filter_map(Access::of) {
            access.redirect(&place(Builder::before(access.op), &access.address.indices, &access.address.shape));
        }
        let b = Builder::before(alloc);
        let bytes = b.i64(bytes as i64);
        b.repeat(bytes, |b, byte| _ = b.store(b.zero(Type::int(8)), &place(b, &[byte], &[bytes])));
        alloc.erase();
    }

    fn loop_over_threads(&self, phase: &[Op]) {
        let threads = Builder::before(phase[0]).par_for(&self.kernel.trips()[3..], &[], &[], |b, _, _| {
            phase.iter().for_each(|op| b.insert(*op));
            Vec::new()
        });
        self.kernel.counters()[3..]
            .iter()
            .zip(threads.counters())
            .for_each(|(id, counter)| id.replace_uses_inside(threads.op(), counter));
        nest::make_sequential(threads);
    }
}

/// The values that a phase computes, each with its uses elsewhere.
fn escaping_values(phase: &[Op]) -> Vec<(Value, Vec<(Op, usize)>)> {
    let (members, block): (HashSet<_>, _) = (phase.iter().copied().collect(), phase[0].parent_block());
    let is_here = |user: Op| user.ancestor_in(block).is_some_and(|op| members.contains(&op));
    let outside = |value: Value| value.uses().into_iter().filter(|(user, _)| !is_here(*user)).collect::<Vec<_>>();
    phase
        .iter()
        .flat_map(|op| op.results())
        .map(|value| (value, outside(value)))
        .filter(|(_, uses)| !uses.is_empty())
        .collect()
}
