//! The kernel for rows whose lengths are data: each gets a team whose size suits its length.
//!
//! Each thread of a group measures one row, and lists it under a *tier*. The group then goes through the tiers, with
//! teams of one thread, of a few, of a warp and of all. A row's tier depends on its length alone, so its result does
//! not depend on its place in the list. This follows Merrill, Garland and Grimshaw's "Scalable GPU graph traversal",
//! with lists in place of votes, since not every device has warps. The longest rows are cut first ([`LongRows`]).

use hetc_dialects::par::Address;
use hetc_dialects::plan::{POLL, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Type, Value};

use super::team::{Team, keep_if};
use super::{MAX_GROUPS, Partials, THREADS, adjacent, shared_loops};
use crate::gpu::exchange::Exchange;
use crate::gpu::mapping::power_of_two;
use crate::gpu::{Kernels, scratch};
use crate::nest;
use crate::rows::{LongRows, Pieces, Uneven};

/// For each tier, the logarithm of its lanes, and the length above which a row has it: a team makes few rounds.
const TIERS: [(i64, i64); 4] = [(0, 0), (3, 8), (5, 64), (8, 512)];
const PIECES: Pieces = Pieces { length: 4096, fewest_entries: 1 << 18 };
/// With few rows, a group takes fewer than it has threads, so that each multiprocessor gets about so many groups.
const GROUPS: i64 = 8;
/// A full group takes several runs of so many rows, far apart, in case the rows are sorted by length.
const RUN: i64 = 32;
const MAX_ACCUMULATORS: usize = 8;

pub fn suits(rows: &Uneven) -> bool {
    let nest = rows.nest;
    shared_loops(nest).first() == Some(&rows.inner)
        && !scratch::is_needed(nest.op())
        && nest.op().result_count() <= MAX_ACCUMULATORS
}

pub fn map(rows: Uneven, kernels: &mut Kernels) {
    let always = Builder::before(rows.nest.op()).bool(true);
    let Some(LongRows { plan, pieces }) = LongRows::cut(&rows, PIECES, always) else {
        return build(&rows, None, kernels);
    };
    super::build(plan, None, kernels);
    match Uneven::of(pieces).filter(suits) {
        Some(pieces) => build(&pieces, None, kernels),
        None => super::build(pieces, None, kernels),
    }
    build(&rows, shared_loops(rows.nest).get(1).copied(), kernels);
}

/// In a row that was cut, `totals` is the loop that has work to do. Its length is known where the first one's is.
fn build(rows: &Uneven, totals: Option<Loop>, kernels: &mut Kernels) {
    let (nest, b) = (rows.nest, Builder::before(rows.nest.op()));
    let count = nest::iterations(b, &nest.trips());
    let taken = power_of_two(b, b.quotient(count, b.times(b.processors(), b.i64(GROUPS))), THREADS);
    let needed = b.divide_up(count, taken);
    let groups = b.min(needed, b.i64(MAX_GROUPS));
    let turns = b.divide_up(needed, b.max(groups, b.i64(1)));
    let log_run = b.select(b.less(taken, b.i64(THREADS)), b.i64(0), b.i64(RUN.ilog2().into()));
    let partials = Partials::allocate(nest, groups, THREADS);
    kernels.dispatch(b, groups, THREADS, |b| {
        let (thread, reductions) = (b.grid_position(Kind::ThreadId), nest.reductions());
        let (exchange, lists) = (Exchange::new(b, thread, nest), Lists::new(b, nest));
        let neutrals = b.neutrals(&reductions, &nest.inits());
        let each = b.for_(turns, &neutrals, |b, turn, carried| {
            let group = b.plus(b.grid_position(Kind::BlockId), b.times(turn, groups));
            // The row that a thread measures, and whether there is one.
            let row_of = |b: Builder, thread| {
                let (run, within) = (b.shift_right(thread, log_run), adjacent(b, thread, log_run).lane);
                let row = b.plus(b.shift_left(b.plus(b.times(run, needed), group), log_run), within);
                (row, b.all([b.less(thread, taken), b.less(group, needed), b.less(row, count)]))
            };
            let (own, exists) = row_of(b, thread);
            lists.clear(b, thread);
            let length = b.or_zeros(exists, |b| {
                rows.approach(b, own, |b, mapping| {
                    let loops = totals.into_iter().chain([rows.inner]);
                    vec![loops.fold(b.i64(0), |most, inner| b.max(most, mapping.get(inner.trips()[0])))]
                })
            });
            let own_tier = lists.enter(b, thread, length[0]);
            repeat(b, b.i64(TIERS.len() as i64), |b, tier| {
                let is_first = b.equal(tier, b.i64(0));
                let log_lanes = (0..)
                    .zip(TIERS)
                    .fold(b.i64(0), |log, (at, it)| b.select(b.equal(tier, b.i64(at)), b.i64(it.0), log));
                let mut team = Team::new(nest, &exchange, adjacent(b, thread, log_lanes));
                team.in_step = true;
                let listed = b.select(is_first, b.i64(THREADS), lists.count(b, tier));
                repeat(b, b.divide_up(b.shift_left(listed, log_lanes), b.i64(THREADS)), |b, turn| {
                    let place = b.shift_right(b.plus(b.times(turn, b.i64(THREADS)), thread), log_lanes);
                    let is_due = b.select(is_first, b.equal(own_tier, b.i64(0)), b.less(place, listed));
                    let member = b.or_zeros(b.and(is_due, b.invert(is_first)), |b| vec![lists.member(b, tier, place)]);
                    let owner = b.select(is_first, thread, member[0]);
                    let (row, exists) = row_of(b, owner);
                    let terms = team.row(b, row, &neutrals, b.and(is_due, exists));
                    b.when(b.and(is_due, team.is_leader(b)), |b| lists.leave_terms(b, owner, &terms));
                });
            });
            if !reductions.is_empty() {
                b.barrier();
            }
            let next = keep_if(b, exists, b.combine(&reductions, carried, &lists.terms(b, thread, carried)), carried);
            b.when(b.less(b.i64(1), turns), Builder::barrier);
            next
        });
        each.op().with_flag(POLL, true).set_attr(UNROLL, Attr::i64(1));
        partials.store(b, &exchange, &each.op().results());
    });
    partials.finish(kernels);
}

/// A group's shared memory. A thread that leaves after a failure leaves its part undefined, so no index trusts it.
struct Lists {
    counts: Value,
    /// For each tier, the threads whose rows have it.
    members: Value,
    /// For each of the nest's accumulators, what each thread's row gives. They then combine in the threads' order.
    terms: Vec<Value>,
}

impl Lists {
    fn new(b: Builder, nest: Loop) -> Self {
        let (tiers, threads) = (b.i64(TIERS.len() as i64), b.i64(THREADS));
        Self {
            counts: b.shared("counts", &[tiers], Type::int(32)),
            members: b.shared("members", &[tiers, threads], Type::int(32)),
            terms: nest.inits().iter().map(|init| b.shared("terms", &[threads], init.ty())).collect(),
        }
    }

    fn clear(&self, b: Builder, thread: Value) {
        b.when(b.less(thread, b.i64(TIERS.len() as i64)), |b| {
            _ = b.store(b.zero(Type::int(32)), &self.count_of(b, thread))
        });
    }

    /// Lists a thread's row, unless the thread can run it alone. Returns its tier.
    fn enter(&self, b: Builder, thread: Value, length: Value) -> Value {
        let passes =
            TIERS[1..].iter().map(|(_, least)| b.convert(Kind::ExtUI, b.less(b.i64(*least), length), Type::i64()));
        let tier = passes.fold(b.i64(0), |sum, passed| b.plus(sum, passed));
        b.barrier();
        b.when(b.less(b.i64(0), tier), |b| {
            let place = widen(b, b.atomic("add", b.int(Type::int(32), 1), &self.count_of(b, tier)), THREADS - 1);
            b.store(b.convert(Kind::TruncI, thread, Type::int(32)), &self.member_of(b, tier, place));
        });
        b.barrier();
        tier
    }

    fn count(&self, b: Builder, tier: Value) -> Value {
        widen(b, b.load(&self.count_of(b, tier), Type::int(32)), THREADS)
    }

    fn member(&self, b: Builder, tier: Value, place: Value) -> Value {
        widen(b, b.load(&self.member_of(b, tier, place), Type::int(32)), THREADS - 1)
    }

    fn leave_terms(&self, b: Builder, owner: Value, terms: &[Value]) {
        terms
            .iter()
            .zip(&self.terms)
            .for_each(|(term, home)| _ = b.store(*term, &Address::new(*home, &[owner], &[b.i64(THREADS)])));
    }

    fn terms(&self, b: Builder, thread: Value, like: &[Value]) -> Vec<Value> {
        like.iter()
            .zip(&self.terms)
            .map(|(like, home)| b.load(&Address::new(*home, &[thread], &[b.i64(THREADS)]), like.ty()))
            .collect()
    }

    fn count_of(&self, b: Builder, tier: Value) -> Address {
        Address::new(self.counts, &[tier], &[b.i64(TIERS.len() as i64)])
    }

    fn member_of(&self, b: Builder, tier: Value, place: Value) -> Address {
        Address::new(self.members, &[tier, place], &[b.i64(TIERS.len() as i64), b.i64(THREADS)])
    }
}

fn repeat(b: Builder, trips: Value, body: impl FnOnce(Builder, Value)) {
    b.repeat(trips, body).op().set_attr(UNROLL, Attr::i64(1));
}

fn widen(b: Builder, index: Value, most: i64) -> Value {
    b.convert(Kind::ExtUI, b.binary(Kind::MinUI, index, b.int(index.ty(), most)), Type::i64())
}
