//! The kernel of one group for a host loop that `join-launches` made a task.
//!
//! All threads run the scalar code, and so agree on every condition; only the first does what has an effect. They
//! share out each nest. A barrier stands where two statements may touch one element. As in a [`Team`], a branch that
//! is not taken is inactive rather than skipped, since drivers fare badly with a barrier under a branch.

use std::collections::HashSet;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::{POLL, UNROLL};
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::team::{Team, keep_if};
use super::vectors::{self, Vectors};
use super::{THREADS, adjacent, in_step, shared_loops, whole_group};
use crate::analysis::effects::{has_side_effects, holds};
use crate::gpu::Kernels;
use crate::gpu::exchange::Exchange;
use crate::slices::Row;
use crate::{join_launches, nest};

pub fn build(task: Loop, kernels: &mut Kernels) {
    if !join_launches::is_cpu_only(task) {
        vectors::specialise(task, kernels);
        let b = Builder::before(task.op());
        kernels.dispatch(b, b.i64(1), THREADS, |b| run(b, task, b.grid_position(Kind::ThreadId), None));
    }
    task.op().erase();
}

/// Builds a kernel's body.
pub(super) fn run(b: Builder, task: Loop, thread: Value, vectors: Option<&Vectors>) {
    let exchange = Exchange::new(b, thread, task);
    let mut group = Group { top: b.block(), thread, exchange, vectors, touched: HashSet::new() };
    group.block(b, task.body(), &[b.i64(0)], b.bool(true), &mut Mapping::default());
}

struct Group<'a> {
    vectors: Option<&'a Vectors>,
    top: Block,
    thread: Value,
    exchange: Exchange,
    /// The buffers that were used since the last barrier, each with whether it was written, and whether only by the
    /// owners of its elements.
    touched: HashSet<(Value, bool, bool)>,
}

impl Group<'_> {
    fn block(
        &mut self,
        b: Builder,
        block: Block,
        arguments: &[Value],
        is_active: Value,
        mapping: &mut Mapping,
    ) -> Vec<Value> {
        mapping.set_all(&block.arguments(), arguments);
        for op in block.statements() {
            let b = b.at(op.location());
            let results = match op.kind() {
                kind if kind.is_pure() => b.clone_op(op, mapping).results(),
                Kind::If if holds(op, &[Kind::ParFor]) => self.branch(b, op, is_active, mapping),
                Kind::For | Kind::While if holds(op, &[Kind::ParFor]) => self.repetition(b, op, is_active, mapping),
                _ => self.statement(b, op, is_active, mapping),
            };
            mapping.set_all(&op.results(), &results);
        }
        mapping.get_all(&block.yielded())
    }

    fn branch(&mut self, b: Builder, op: Op, is_active: Value, mapping: &mut Mapping) -> Vec<Value> {
        let condition = mapping.get(op.operand(0));
        let then = self.block(b, op.block(0), &[], b.and(is_active, condition), mapping);
        keep_if(b, condition, then, &self.block(b, op.block(1), &[], b.and(is_active, b.invert(condition)), mapping))
    }

    fn repetition(&mut self, b: Builder, op: Op, is_active: Value, mapping: &mut Mapping) -> Vec<Value> {
        self.await_others(b, op);
        let (mut operands, mut touched) = (mapping.get_all(&op.operands()), self.touched.clone());
        if op.kind() == Kind::For {
            operands[1] = b.select(is_active, operands[1], b.i64(0));
        }
        let types: Vec<Vec<_>> =
            op.blocks().iter().map(|it| it.arguments().into_iter().map(Value::ty).collect()).collect();
        let regions: Vec<_> = types.iter().map(Vec::as_slice).collect();
        let copy = b.create(op.kind(), &operands, &op.result_types(), &[(UNROLL, Attr::i64(1))], &regions);
        for (old, new) in op.blocks().into_iter().zip(copy.blocks()) {
            let (b, end) = (b.inside(new), old.terminator().kind());
            let runs = if end == Kind::Condition { is_active } else { b.bool(true) };
            let mut yielded = self.block(b, old, &new.arguments(), runs, mapping);
            match end {
                Kind::Condition => yielded[0] = b.and(yielded[0], is_active),
                _ => self.await_others(b, op),
            }
            touched.extend(&self.touched);
            b.effect(end, &yielded);
        }
        self.touched = touched;
        copy.with_flag(POLL, true).results()
    }

    fn statement(&mut self, b: Builder, op: Op, is_active: Value, mapping: &mut Mapping) -> Vec<Value> {
        self.await_others(b, op);
        self.touched.extend(self.uses(op));
        if let Some(nest) = Loop::parallel(op) {
            return self.nest(b, nest, is_active, mapping);
        }
        if let Some((vectors, store)) = self.vectors.zip(Access::of(op)).filter(|(it, store)| it.is_by_owner(store)) {
            vectors.store(b, mapping.get(op.operand(0)), &store.address.mapped(mapping), is_active);
            return Vec::new();
        }
        if !has_side_effects(op) {
            return b.or_zeros(is_active, |b| b.clone_op(op, mapping).results());
        }
        let top = Builder::at_start(self.top);
        let cells: Vec<_> = op.results().iter().map(|_| Address::sole(top.shared("led", &[], Type::i64()))).collect();
        let is_leader = b.equal(self.thread, b.i64(0));
        let results = b.or_zeros(b.and(is_active, is_leader), |b| b.clone_op(op, mapping).results());
        if results.is_empty() {
            return results;
        }
        b.when(is_leader, |b| results.iter().zip(&cells).for_each(|(value, cell)| _ = b.store(*value, cell)));
        self.barrier(b);
        let shared = results.iter().zip(&cells).map(|(like, cell)| b.load(cell, like.ty())).collect();
        self.barrier(b);
        shared
    }

    fn nest(&self, b: Builder, nest: Loop, is_active: Value, mapping: &mut Mapping) -> Vec<Value> {
        let rows = b.select(is_active, nest::iterations(b, &mapping.get_all(&nest.trips())), b.i64(0));
        if let Some(vectors) = self.vectors {
            let mut row = [Row { mapping: mapping.clone(), exists: b.bool(true) }];
            vectors.slices.run(b, nest, rows, &mut row, &|b, access, _, slice| vectors.register(b, access, slice));
            return row[0].mapping.get_all(&nest.op().results());
        }
        let (everyone, reductions) = (whole_group(b, self.thread, THREADS), nest.reductions());
        let own = match shared_loops(nest).is_empty() {
            true => in_step::share(b, nest, rows, everyone, mapping),
            false => self.rows(b, Loop::of(b.clone_op(nest.op(), mapping)).expect("a loop"), rows),
        };
        b.combine(&reductions, &mapping.get_all(&nest.inits()), &self.exchange.combine(b, &reductions, &own, everyone))
    }

    /// Replaces a nest by turns in which each row has as many lanes as the group can spare. Returns a thread's totals.
    fn rows(&self, b: Builder, nest: Loop, rows: Value) -> Vec<Value> {
        let log_threads = b.i64(THREADS.ilog2().into());
        let log_rows = b.minus(b.i64(64), b.unary(Kind::Ctlz, b.minus(b.max(rows, b.i64(1)), b.i64(1))));
        let log_teams = b.min(log_rows, log_threads);
        let log_lanes = b.minus(log_threads, log_teams);
        let team = Team::in_step(nest, &self.exchange, adjacent(b, self.thread, log_lanes));
        let neutrals = b.neutrals(&nest.reductions(), &nest.inits());
        let each = b.for_(b.divide_up(rows, b.i64(THREADS)), &neutrals, |b, turn, carried| {
            let row = b.plus(b.shift_left(turn, log_teams), b.shift_right(self.thread, log_lanes));
            team.row(b, row, carried, b.less(row, rows))
        });
        each.op().with_flag(POLL, true).set_attr(UNROLL, Attr::i64(1));
        nest.op().erase();
        keep_if(b, team.is_leader(b), each.op().results(), &neutrals)
    }

    /// Builds a barrier if other threads may still be at what the operation touches.
    fn await_others(&mut self, b: Builder, op: Op) {
        let meets = |(buffer, writes, is_by_owner): (Value, bool, bool)| {
            self.touched.iter().any(|other| other.0 == buffer && (writes || other.1) && !(is_by_owner && other.2))
        };
        if self.uses(op).into_iter().any(meets) {
            self.barrier(b);
        }
    }

    fn uses(&self, op: Op) -> Vec<(Value, bool, bool)> {
        let is_shared = |access: &Access| !self.vectors.is_some_and(|it| it.registers.contains(&access.buffer()));
        let describe =
            |it: Access| (it.buffer(), it.writes(), self.vectors.is_some_and(|vectors| vectors.is_by_owner(&it)));
        Access::within(op).into_iter().filter(is_shared).map(describe).collect()
    }

    fn barrier(&mut self, b: Builder) {
        b.barrier();
        self.touched.clear();
    }
}
