//! Builds the kernel for a nest whose rows are each run by some lanes of a group.
//!
//! The lanes of a row share out its inner parallel loops. They all compute the scalar code between those, and
//! the first lane, the *leader*, does what has an effect. Every thread reaches every barrier: a row beyond the
//! end, or a branch not taken, is *inactive*, which skips its accesses and empties its loops.

use std::collections::HashMap;

use hetc_dialects::par::{Address, fits_on_stack};
use hetc_dialects::plan::{POLL, UNROLL};
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::exchange::{Exchange, Lanes};
use super::held_rows::Held;
use super::scratch::Scratch;
use super::{Kernels, mapping, rounds, wide_access};
use crate::analysis::effects::{between, has_side_effects, holds, written_buffers};
use crate::rows::{Rows, combine_partials, device_scratch};
use crate::simplify::simplify;
use crate::{nest, outline, promote_scalars};

/// The most threads in a group.
pub const THREADS: i64 = 256;
/// Beyond this many groups, each takes several turns.
const MAX_GROUPS: i64 = 1 << 22;
/// The groups for each multiprocessor, when each leaves a partial result.
const REDUCING_GROUPS: i64 = 16;

#[derive(Clone, Copy)]
pub struct Layout {
    /// For each row; a power of two up to a whole group.
    pub lanes: Value,
    /// Whether neighbouring threads are lanes of one row, rather than the same lane of neighbouring rows.
    pub lanes_adjacent: bool,
}

/// The inner loops that the lanes of a row could share. There are none if a row must stay in one thread.
pub fn shared_loops(nest: Loop) -> Vec<Loop> {
    fn collect(block: Block, nest: Op, found: &mut Vec<Loop>) -> bool {
        block.statements().into_iter().all(|op| match Role::of(op, nest) {
            Role::Shared(inner) => {
                found.push(inner);
                true
            }
            Role::Around => op.blocks().into_iter().all(|block| collect(block, nest, found)),
            Role::Leader => op.is_unused(),
            Role::Everyone => op.kind() != Kind::Alloc || !fits_on_stack(op),
        })
    }
    let mut found = Vec::new();
    if collect(nest.body(), nest.op(), &mut found) { found } else { Vec::new() }
}

/// Replaces the nest by a dispatch. With no layout, each row is one thread.
pub fn build(nest: Loop, layout: Option<Layout>, kernels: &mut Kernels) {
    build_holding(nest, layout, None, kernels);
}

/// As [`build`], for a nest that may keep its rows in registers.
pub fn build_holding(nest: Loop, layout: Option<Layout>, held: Option<&Held>, kernels: &mut Kernels) {
    let (b, reductions, threads) = (Builder::before(nest.op()), nest.reductions(), kernels.threads());
    let rows = nest::iterations(b, &nest.trips());
    let layout = layout.filter(|_| !shared_loops(nest).is_empty());
    let lanes = layout.map_or_else(|| b.i64(1), |layout| layout.lanes);
    let rows_per_group = b.quotient(b.i64(threads), lanes);
    let needed = b.divide_up(rows, rows_per_group);
    let scratch = Scratch::measure(nest, layout.map_or_else(Vec::new, |_| shared_loops(nest)));
    let most = if reductions.is_empty() { b.i64(MAX_GROUPS) } else { b.times(b.processors(), b.i64(REDUCING_GROUPS)) };
    // A loop of turns would keep all that does not depend on the row in registers too.
    let groups = if held.is_some() { needed } else { b.min(needed, scratch.limit_groups(b, most, rows_per_group)) };
    let turns = if held.is_some() { b.i64(1) } else { b.divide_up(needed, b.max(groups, b.i64(1))) };
    let buffers = scratch.allocate(b, b.min(rows, b.times(groups, rows_per_group)), b.times(groups, b.i64(threads)));
    let partials: Vec<_> =
        nest.inits().iter().map(|init| device_scratch(b, "partials", groups, init.ty().bytes())).collect();
    let log = |count: Value| {
        if count.is_constant() { b.i64(count.as_int().unwrap_or(1).ilog2().into()) } else { b.unary(Kind::Cttz, count) }
    };
    let (log_lanes, log_rows) = (log(lanes), log(rows_per_group));
    let is_wide = layout.is_some_and(|layout| layout.lanes_adjacent);
    let is_narrow = is_wide && held.is_none() && rounds::resident_groups(nest).is_some();

    let kernel = kernels.dispatch(b, groups, threads, |b| {
        let (thread, group) = (b.grid_position(Kind::ThreadId), b.grid_position(Kind::BlockId));
        let low = |count| b.and(thread, b.minus(count, b.i64(1)));
        let (lane, row_in_group, spacing) = match layout {
            Some(Layout { lanes_adjacent: false, .. }) => {
                (b.shift_right(thread, log_rows), low(rows_per_group), rows_per_group)
            }
            _ => (low(lanes), b.shift_right(thread, log_lanes), b.i64(1)),
        };
        // Roles come first: in scratch memory, a private array would look like a shared one.
        let roles = nest.op().descendants().into_iter().map(|op| (op, Role::of(op, nest.op()))).collect();
        let first_row = b.plus(b.shift_left(group, log_rows), row_in_group);
        scratch.redirect(&buffers, first_row, b.plus(b.times(group, b.i64(threads)), thread));
        let exchange = Exchange::new(b, thread, nest);
        let mut team = Team {
            nest,
            roles,
            exchange: &exchange,
            lanes: Lanes { lane, log_count: log_lanes, spacing },
            is_wide,
            is_narrow,
            held,
            registers: Vec::new(),
        };
        let neutrals = b.neutrals(&reductions, &nest.inits());
        let each_turn = b.for_(turns, &neutrals, |b, turn, carried| {
            let row = b.plus(first_row, b.times(turn, b.shift_left(groups, log_rows)));
            let is_active = b.less(row, rows);
            team.registers = held.map(|held| held.declare(b)).unwrap_or_default();
            let (arguments, mut mapping) = ([&b.delinearize(row, &nest.trips()), carried].concat(), Mapping::default());
            match layout {
                Some(_) => {
                    keep_if(b, is_active, team.block(b, nest.body(), &arguments, is_active, &mut mapping), carried)
                }
                None => b.branch(is_active, |b, runs| {
                    if runs { b.clone_block(nest.body(), &arguments, &mut mapping) } else { carried.to_vec() }
                }),
            }
        });
        each_turn.op().with_flag(POLL, true).set_attr(UNROLL, Attr::i64(1));
        if is_narrow {
            rounds::mark_streams(each_turn.op(), nest);
        }
        if !reductions.is_empty() {
            let own = keep_if(b, team.is_leader(b), each_turn.op().results(), &neutrals);
            let everyone = Lanes { lane: thread, log_count: b.i64(threads.ilog2().into()), spacing: b.i64(1) };
            let totals = exchange.combine(b, &reductions, &own, everyone);
            b.when(b.equal(thread, b.i64(0)), |b| {
                totals
                    .iter()
                    .zip(&partials)
                    .for_each(|(total, buffer)| _ = b.store(*total, &Address::new(*buffer, &[group], &[groups])));
            });
        }
    });
    if is_narrow {
        rounds::allow_registers(kernel, nest);
    }
    if held.is_some() && promote_scalars::promote_in(kernel) {
        simplify(kernel);
    }
    if reductions.is_empty() {
        let after = Builder::after(nest.op());
        buffers.into_iter().for_each(|buffer| _ = after.effect(Kind::Free, &[buffer]));
        return nest.op().erase();
    }
    let finish = Rows::single(combine_partials(b, nest, &partials, groups)).nest;
    let after = Builder::after(finish.op());
    buffers.into_iter().chain(partials).for_each(|buffer| _ = after.effect(Kind::Free, &[buffer]));
    mapping::map_rows(finish, true, kernels);
}

/// Who runs a statement of a row.
#[derive(Clone, Copy)]
enum Role {
    Shared(Loop),
    /// A branch, or a loop with the same range in every row, that holds a shared loop.
    Around,
    Leader,
    Everyone,
}

impl Role {
    fn of(op: Op, nest: Op) -> Self {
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
struct Team<'a> {
    nest: Loop,
    roles: HashMap<Op, Role>,
    exchange: &'a Exchange,
    lanes: Lanes,
    /// Whether a lane may take several neighbouring elements at once.
    is_wide: bool,
    /// Whether the nest does little but sum values of fewer than 32 bits.
    is_narrow: bool,
    held: Option<&'a Held>,
    /// For each element that a lane holds, what stands for each placeholder.
    registers: Vec<Vec<Value>>,
}

impl Team<'_> {
    fn is_leader(&self, b: Builder) -> Value {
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
        let (done, inits) = match in_rounds && self.is_narrow {
            true => rounds::fold_runs(b, count, self.lanes, inits, &mut body),
            false => (b.i64(0), inits.to_vec()),
        };
        let lane = b.plus(lane, done);
        let steps = b
            .shift_right(b.plus(b.minus(count, lane), b.minus(b.shift_left(b.i64(1), log_count), b.i64(1))), log_count);
        let step = |b: Builder, step, carried: &[Value]| body(b, b.plus(b.shift_left(step, log_count), lane), carried);
        if in_rounds {
            return rounds::fold(b, steps, &inits, step);
        }
        let each = b.for_(steps, &inits, step);
        each.op().set_attr(UNROLL, Attr::i64(if is_short { rounds::STEPS } else { 1 }));
        each.op().with_flag(POLL, true).results()
    }
}

/// Whether an iteration is little more than its loads.
pub fn is_light(nest: Loop) -> bool {
    !holds(nest.op(), &[Kind::For, Kind::While, Kind::Call, Kind::Check]) && nest.op().descendants().len() <= 32
}

/// Combines several sets of a loop's accumulators.
fn combine_all(b: Builder, nest: Loop, sets: &[Value]) -> Vec<Value> {
    let sets = sets.chunks(nest.op().result_count().max(1)).map(<[_]>::to_vec);
    sets.reduce(|lhs, rhs| b.combine(&nest.reductions(), &lhs, &rhs)).unwrap_or_default()
}

fn keep_if(b: Builder, condition: Value, values: Vec<Value>, otherwise: &[Value]) -> Vec<Value> {
    values.into_iter().zip(otherwise).map(|(value, other)| b.select(condition, value, *other)).collect()
}

/// Whether every lane of a row goes through this statement together.
pub fn is_seen_by_all_lanes(op: Op, nest: Loop) -> bool {
    between(op, nest.op()).all(|outer| matches!(Role::of(outer, nest.op()), Role::Around))
}
