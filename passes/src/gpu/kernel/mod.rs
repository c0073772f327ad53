//! Builds the kernel for a nest whose rows are each run by some lanes of a group.
//!
//! A [`team`] runs each row. Rows whose lengths are data get teams of several sizes ([`tiers`]), and a host loop that
//! became a task gets [`one_group`].

mod end_to_end;
mod in_step;
pub mod one_group;
mod team;
pub mod tiers;
mod vectors;

use hetc_dialects::par::{Access, Address, fits_on_stack};
use hetc_dialects::plan::{POLL, UNROLL};
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Op, Value};

use self::team::{Role, Team, keep_if};
use super::exchange::{Exchange, Lanes};
use super::held_rows::Held;
use super::scratch::Scratch;
use super::{Kernels, interior, mapping, rounds};
use crate::analysis::effects::{between, holds};
use crate::rows::{Rows, combine_partials, device_scratch, is_clamped};
use crate::simplify::simplify;
use crate::{marks, nest, promote_scalars};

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
    let partials = Partials::allocate(nest, groups, threads);
    let log = |count: Value| {
        if count.is_constant() { b.i64(count.as_int().unwrap_or(1).ilog2().into()) } else { b.unary(Kind::Cttz, count) }
    };
    let (log_lanes, log_rows) = (log(lanes), log(rows_per_group));
    let is_wide = layout.is_some_and(|layout| layout.lanes_adjacent);
    let is_narrow = is_wide && held.is_none() && rounds::is_narrow(nest);
    let narrow_steps = is_narrow.then(|| rounds::narrow_steps(nest, &kernels.tuning));

    let kernel = kernels.dispatch(b, groups, threads, |b| {
        let (thread, group) = (b.grid_position(Kind::ThreadId), b.grid_position(Kind::BlockId));
        let low = |count| b.and(thread, b.minus(count, b.i64(1)));
        let (lane, row_in_group, spacing) = match layout {
            Some(Layout { lanes_adjacent: false, .. }) => {
                (b.shift_right(thread, log_rows), low(rows_per_group), rows_per_group)
            }
            _ => (low(lanes), b.shift_right(thread, log_lanes), b.i64(1)),
        };
        let exchange = Exchange::new(b, thread, nest);
        let mut team = Team::new(nest, &exchange, Lanes { lane, log_count: log_lanes, spacing });
        (team.is_wide, team.narrow_steps, team.held) = (is_wide, narrow_steps, held);
        let first_row = b.plus(b.shift_left(group, log_rows), row_in_group);
        scratch.redirect(&buffers, first_row, b.plus(b.times(group, b.i64(threads)), thread));
        let neutrals = b.neutrals(&reductions, &nest.inits());
        let each_turn = b.for_(turns, &neutrals, |b, turn, carried| {
            let row = b.plus(first_row, b.times(turn, b.shift_left(groups, log_rows)));
            let is_active = b.less(row, rows);
            team.registers = held.map(|held| held.declare(b)).unwrap_or_default();
            match layout {
                Some(_) => team.row(b, row, carried, is_active),
                None => b.branch(is_active, |b, runs| {
                    let arguments = [&b.delinearize(row, &nest.trips()), carried].concat();
                    if runs {
                        b.clone_block(nest.body(), &arguments, &mut Mapping::default())
                    } else {
                        carried.to_vec()
                    }
                }),
            }
        });
        each_turn.op().with_flag(POLL, true).set_attr(UNROLL, Attr::i64(1));
        if is_narrow {
            rounds::mark_streams(each_turn.op(), nest);
        }
        partials.store(b, &exchange, group, &keep_if(b, team.is_leader(b), each_turn.op().results(), &neutrals));
    });
    kernel.with_flag(marks::OVERLAPS, true);
    if Access::within(nest.op()).iter().any(is_clamped) {
        interior::skip_clamps(kernel);
        simplify(kernel);
    }
    if is_narrow {
        rounds::allow_registers(kernel, &kernels.tuning);
    }
    if held.is_some() && promote_scalars::promote_in(kernel) {
        simplify(kernel);
    }
    buffers.into_iter().for_each(|buffer| _ = b.effect(Kind::Free, &[buffer]));
    partials.finish(kernels);
}

/// Where each group leaves its totals of a nest's accumulators, if there are any.
struct Partials {
    nest: Loop,
    buffers: Vec<Value>,
    groups: Value,
    threads: i64,
}

impl Partials {
    fn allocate(nest: Loop, groups: Value, threads: i64) -> Self {
        let b = Builder::before(nest.op());
        let buffers =
            nest.inits().iter().map(|init| device_scratch(b, "partials", groups, init.ty().bytes())).collect();
        Self { nest, buffers, groups, threads }
    }

    /// Every thread comes here, with its own totals.
    fn store(&self, b: Builder, exchange: &Exchange, group: Value, own: &[Value]) {
        if own.is_empty() {
            return;
        }
        let thread = b.grid_position(Kind::ThreadId);
        let totals = exchange.combine(b, &self.nest.reductions(), own, whole_group(b, thread, self.threads));
        b.when(b.equal(thread, b.i64(0)), |b| {
            for (total, buffer) in totals.iter().zip(&self.buffers) {
                b.store(*total, &Address::new(*buffer, &[group], &[self.groups]));
            }
        });
    }

    /// Replaces the nest, whose own kernel has been dispatched, by what combines the groups' totals.
    fn finish(self, kernels: &mut Kernels) {
        if self.buffers.is_empty() {
            return self.nest.op().erase();
        }
        let b = Builder::before(self.nest.op());
        let finish = Rows::single(combine_partials(b, self.nest, &self.buffers, self.groups)).nest;
        let after = Builder::after(finish.op());
        self.buffers.into_iter().for_each(|buffer| _ = after.effect(Kind::Free, &[buffer]));
        mapping::map_rows(finish, true, kernels);
    }
}

fn whole_group(b: Builder, thread: Value, threads: i64) -> Lanes {
    Lanes { lane: thread, log_count: b.i64(threads.ilog2().into()), spacing: b.i64(1) }
}

/// Adjacent lanes, `1 << log_count` of them for each row.
fn adjacent(b: Builder, thread: Value, log_count: Value) -> Lanes {
    Lanes { lane: b.and(thread, b.minus(b.shift_left(b.i64(1), log_count), b.i64(1))), log_count, spacing: b.i64(1) }
}

/// Whether an iteration is little more than its loads.
pub fn is_light(nest: Loop) -> bool {
    !holds(nest.op(), &[Kind::For, Kind::While, Kind::Call, Kind::Check]) && nest.op().descendants().len() <= 32
}

/// Whether every lane of a row goes through this statement together.
pub fn is_seen_by_all_lanes(op: Op, nest: Loop) -> bool {
    between(op, nest.op()).all(|outer| matches!(Role::of(outer, nest.op()), Role::Around))
}
