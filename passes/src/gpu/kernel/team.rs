//! The code that the lanes of one row run.
//!
//! They share out its inner parallel loops. They all compute the scalar code between those, and the first lane, the
//! *leader*, does what has an effect. Every thread reaches every barrier: a row beyond the end, or a branch not taken,
//! is *inactive*, which skips its accesses and empties its loops.

use std::collections::HashMap;

use hetc_dialects::par::Access;
use hetc_dialects::plan::{POLL, UNROLL};
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::{in_step, is_light};
use crate::analysis::effects::{has_side_effects, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::gpu::exchange::{Exchange, Lanes};
use crate::gpu::held_rows::Held;
use crate::gpu::{rounds, wide_access};
use crate::{nest, outline};

/// A longer term hides the cost of its loop.
const MAX_PAIR_OPERATIONS: usize = 48;

/// Who runs a statement of a row.
#[derive(Clone, Copy)]
pub enum Role {
    Shared(Loop),
    /// A branch, or a loop with the same range in every row, that holds a shared loop.
    Around,
    Leader,
    Everyone,
}

impl Role {
    pub fn of(op: Op, nest: Op) -> Self {
        let is_shareable = |op: Op| Loop::parallel(op).is_some_and(|inner| !outline::is_tiny(inner));
        let is_uniform = op.kind() == Kind::If || op.kind() == Kind::For && !op.operand(1).is_defined_inside(nest);
        match Loop::parallel(op) {
            Some(inner) if is_shareable(op) => Self::Shared(inner),
            _ if is_uniform && op.descendants().into_iter().any(is_shareable) => Self::Around,
            _ if has_side_effects(op) => Self::Leader,
            _ => Self::Everyone,
        }
    }
}

/// The lanes of one row.
pub struct Team<'a> {
    nest: Loop,
    roles: HashMap<Op, Role>,
    exchange: &'a Exchange,
    lanes: Lanes,
    /// Whether a lane may take several neighbouring elements at once.
    pub is_wide: bool,
    /// If the nest does little but sum values of fewer than 32 bits, the steps in a round.
    pub narrow_steps: Option<i64>,
    /// Whether a lane runs several iterations [`in_step`].
    in_step: bool,
    pub held: Option<&'a Held>,
    /// For each element that a lane holds, what stands for each placeholder.
    pub registers: Vec<Vec<Value>>,
}

impl<'a> Team<'a> {
    /// Comes before any array moves to scratch memory, where a private one would look like a shared one.
    pub fn new(nest: Loop, exchange: &'a Exchange, lanes: Lanes) -> Self {
        let roles = nest.op().descendants().into_iter().map(|op| (op, Role::of(op, nest.op()))).collect();
        let (is_wide, narrow_steps, in_step) = (false, None, false);
        Self { nest, roles, exchange, lanes, is_wide, narrow_steps, in_step, held: None, registers: Vec::new() }
    }

    pub fn in_step(nest: Loop, exchange: &'a Exchange, lanes: Lanes) -> Self {
        Self { in_step: true, ..Self::new(nest, exchange, lanes) }
    }

    /// Runs a row if it is active, and returns the nest's accumulators after it.
    pub fn row(&self, b: Builder, row: Value, carried: &[Value], is_active: Value) -> Vec<Value> {
        let arguments = [&b.delinearize(row, &self.nest.trips()), carried].concat();
        keep_if(b, is_active, self.block(b, self.nest.body(), &arguments, is_active, &mut Mapping::default()), carried)
    }

    pub fn is_leader(&self, b: Builder) -> Value {
        b.equal(self.lanes.lane, b.i64(0))
    }

    fn block(
        &self,
        b: Builder,
        block: Block,
        arguments: &[Value],
        is_active: Value,
        mapping: &mut Mapping,
    ) -> Vec<Value> {
        mapping.set_all(&block.arguments(), arguments);
        for op in block.statements() {
            let (b, role) =
                (b.at(op.location()), self.roles.get(&op).copied().unwrap_or_else(|| Role::of(op, self.nest.op())));
            let needs_barriers =
                !matches!(role, Role::Around) && has_side_effects(op) && !self.is_only_user_of_memory(op);
            let barrier = || b.when(b.and(b.bool(needs_barriers), self.lanes.are_several(b)), Builder::barrier);
            barrier();
            let mut copy_if = |condition| b.or_zeros(condition, |b| b.clone_op(op, mapping).results());
            let results = match role {
                Role::Everyone if op.kind().is_pure() => copy_if(b.bool(true)),
                Role::Everyone => copy_if(is_active),
                Role::Leader => copy_if(b.and(is_active, self.is_leader(b))),
                Role::Shared(inner) => {
                    let own = match self.held {
                        Some(held) => self.share_held(b, inner, held, is_active, mapping),
                        None => self.share(b, inner, is_active, mapping),
                    };
                    let (reductions, inits) = (inner.reductions(), mapping.get_all(&inner.inits()));
                    b.combine(&reductions, &inits, &self.exchange.combine(b, &reductions, &own, self.lanes))
                }
                Role::Around => self.around(b, op, is_active, mapping),
            };
            mapping.set_all(&op.results(), &results);
            barrier();
        }
        mapping.get_all(&block.yielded())
    }

    /// Whether nothing else in the row, nor this statement run again, can touch what it writes.
    fn is_only_user_of_memory(&self, op: Op) -> bool {
        let mut written = written_buffers(op);
        written.retain(|buffer| self.held.is_none_or(|held| !held.placeholders.contains(buffer)));
        let mut users = written.iter().flat_map(|buffer| buffer.users()).filter(|user| self.nest.op().contains(*user));
        op.parent() == Some(self.nest.op()) && users.all(|user| op.contains(user))
    }

    fn around(&self, b: Builder, op: Op, is_active: Value, mapping: &mut Mapping) -> Vec<Value> {
        if let Some(repeated) = Loop::of(op) {
            return b.fold(repeated.trips()[0], &mapping.get_all(&repeated.inits()), |b, counter, carried| {
                self.block(b, repeated.body(), &[&[counter], carried].concat(), is_active, mapping)
            });
        }
        let condition = mapping.get(op.operand(0));
        let then = self.block(b, op.block(0), &[], b.and(is_active, condition), mapping);
        keep_if(b, condition, then, &self.block(b, op.block(1), &[], b.and(is_active, b.invert(condition)), mapping))
    }

    /// Runs this lane's iterations of a loop, and returns their totals.
    fn share(&self, b: Builder, inner: Loop, is_active: Value, mapping: &mut Mapping) -> Vec<Value> {
        let (trips, reductions) = (mapping.get_all(&inner.trips()), inner.reductions());
        let count = b.select(is_active, nest::iterations(b, &trips), b.i64(0));
        let (mut done, mut totals) = (b.i64(0), b.neutrals(&reductions, &inner.inits()));
        if self.in_step && in_step::suits(inner) {
            return in_step::share(b, inner, count, self.lanes, mapping);
        }
        let width = if self.is_wide && inner.depth() == 1 { wide_access::lanes(inner) } else { 1 };
        if width > 1 {
            let packs = b.select(
                wide_access::is_aligned(b, inner, width, mapping),
                b.quotient(count, b.i64(width as i64)),
                b.i64(0),
            );
            let each = self.each_position(b, inner, packs, &totals.repeat(width), |b, pack, carried| {
                wide_access::clone_iterations(
                    b,
                    inner,
                    b.times(pack, b.i64(width as i64)),
                    carried,
                    &mut vec![mapping.clone(); width],
                )
            });
            totals = combine_all(b, inner, &each);
            done = b.times(packs, b.i64(width as i64));
        }
        self.each_position(b, inner, b.minus(count, done), &totals, |b, position, carried| {
            b.clone_block(inner.body(), &[&b.delinearize(b.plus(done, position), &trips), carried].concat(), mapping)
        })
    }

    /// As [`Team::share`], written out, since a register has no index.
    fn share_held(&self, b: Builder, inner: Loop, held: &Held, is_active: Value, mapping: &Mapping) -> Vec<Value> {
        let start = held.first_element(b, self.lanes.lane);
        let left = b.select(is_active, b.minus(inner.trips()[0], start), b.i64(0));
        let left = b.convert(Kind::TruncI, b.max(left, b.i64(0)), Type::int(32));
        let mut totals = b.neutrals(&inner.reductions(), &inner.inits()).repeat(held.width);
        for (step, registers) in (0..).zip(self.registers.chunks(held.width)) {
            let offset = step * held.run() * held.width as i64;
            let first = b.plus(start, b.i64(offset));
            let mut mappings = vec![mapping.clone(); held.width];
            mappings.iter_mut().zip(registers).for_each(|(mapping, own)| mapping.set_all(&held.placeholders, own));
            totals = b.branch(b.less(b.int(left.ty(), offset), left), |b, exists| {
                if exists {
                    wide_access::clone_iterations(b, inner, first, &totals, &mut mappings)
                } else {
                    totals.clone()
                }
            });
        }
        combine_all(b, inner, &totals)
    }

    /// A loop over this lane's share of `0..count`.
    fn each_position(
        &self,
        b: Builder,
        inner: Loop,
        count: Value,
        inits: &[Value],
        mut body: impl FnMut(Builder, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let Lanes { lane, log_count, .. } = self.lanes;
        let (is_short, is_packed) = (is_light(inner) && !inits.is_empty(), inits.len() > inner.op().result_count());
        let in_rounds = is_short && is_packed && rounds::suits(inner);
        let (done, inits) = match self.narrow_steps.filter(|_| in_rounds) {
            Some(steps) => rounds::fold_runs(b, count, self.lanes, steps, inits, &mut body),
            None => (b.i64(0), inits.to_vec()),
        };
        let lane = b.plus(lane, done);
        let steps = b
            .shift_right(b.plus(b.minus(count, lane), b.minus(b.shift_left(b.i64(1), log_count), b.i64(1))), log_count);
        if !is_short && self.sums_pairs(inner) {
            return fold_pairs(b, steps, [lane, b.shift_left(b.i64(1), log_count)], &inits, body);
        }
        let step = |b: Builder, step, carried: &[Value]| body(b, b.plus(b.shift_left(step, log_count), lane), carried);
        if in_rounds {
            return rounds::fold(b, steps, &inits, step);
        }
        let each = b.for_(steps, &inits, step);
        each.op().set_attr(UNROLL, Attr::i64(if is_short { rounds::STEPS } else { 1 }));
        each.op().with_flag(POLL, true).results()
    }

    /// Whether the loop reduces plain arithmetic on the row's own values and on elements that all rows read. Its
    /// instructions then bound its speed, and not memory.
    fn sums_pairs(&self, inner: Loop) -> bool {
        let [across, along] = [self.nest, inner].map(|nest| Variation::of(nest.counters()[nest.depth() - 1]));
        let (ops, loads) = (inner.op().descendants(), Access::within(inner.op()));
        self.nest.trips()[self.nest.depth() - 1].as_int() != Some(1)
            && inner.op().result_count() > 0
            && ops.len() <= MAX_PAIR_OPERATIONS
            && ops.iter().all(|op| op.kind().is_pure() || matches!(op.kind(), Kind::Load | Kind::ParYield))
            && loads.iter().all(|load| [&across, &along].iter().any(|it| it.stride(load) == Stride::Fixed))
    }
}

/// Carries the position, so that addresses move by a fixed step, and unrolls.
fn fold_pairs(
    b: Builder,
    steps: Value,
    [first, stride]: [Value; 2],
    inits: &[Value],
    mut body: impl FnMut(Builder, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let each = b.for_(steps, &[&[first], inits].concat(), |b, _, carried| {
        [vec![b.plus(carried[0], stride)], body(b, carried[0], &carried[1..])].concat()
    });
    each.op().set_attr(UNROLL, Attr::i64(rounds::STEPS));
    each.op().with_flag(POLL, true).results().split_off(1)
}

/// Combines several sets of a loop's accumulators.
pub fn combine_all(b: Builder, nest: Loop, sets: &[Value]) -> Vec<Value> {
    let sets = sets.chunks(nest.op().result_count().max(1)).map(<[_]>::to_vec);
    sets.reduce(|lhs, rhs| b.combine(&nest.reductions(), &lhs, &rhs)).unwrap_or_default()
}

pub fn keep_if(b: Builder, condition: Value, values: Vec<Value>, otherwise: &[Value]) -> Vec<Value> {
    values.into_iter().zip(otherwise).map(|(value, other)| b.select(condition, value, *other)).collect()
}
