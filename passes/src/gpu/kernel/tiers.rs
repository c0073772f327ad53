//! The kernel for rows whose lengths are data: each gets a team whose size suits its length.
//!
//! Each thread of a group measures one row, and lists it under a *tier*. The group then goes through the tiers, with
//! teams of a few threads, of a warp and of all. A row's tier depends on its length alone, so its result does
//! not depend on its place in the list. This follows Merrill, Garland and Grimshaw's "Scalable GPU graph traversal",
//! with lists in place of votes, since not every device has warps. The longest rows are cut first ([`LongRows`]).

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Type, Value};

use super::end_to_end::{self, EndToEnd};
use super::team::{Team, keep_if};
use super::{MAX_GROUPS, Partials, THREADS, adjacent, shared_loops, whole_group};
use crate::analysis::effects::written_buffers;
use crate::analysis::stride::{Stride, Variation};
use crate::gpu::exchange::Exchange;
use crate::gpu::mapping::power_of_two;
use crate::gpu::{Kernels, scratch, wide_access};
use crate::nest;
use crate::rows::{LongRows, Pieces, Uneven};
use crate::tuning::GPU_SPARSE_SHORT;

/// For each tier, the logarithm of its lanes, and the length above which a row has it: a team makes few rounds.
/// A thread runs a shorter row by itself.
const TIERS: [(i64, i64); 3] = [(3, 8), (5, 64), (8, 512)];
const PIECES: Pieces = Pieces { length: 4096, fewest_entries: 1 << 18 };
/// With few rows, a group takes fewer than it has threads, so that each multiprocessor gets about so many groups.
const GROUPS: i64 = 8;
/// A full group takes several runs of so many rows, far apart, in case the rows are sorted by length.
const RUN: i64 = 32;
/// A nest of at most this weight waits for memory, and runs best with as many groups on a multiprocessor as leave
/// it enough registers. How many that is depends on the bytes that an iteration touches.
const LIGHT: usize = 64;
const RESIDENT: [(u64, i64); 2] = [(16, 5), (32, 4)];
const FEW_COLUMNS: i64 = 7;
const FEW_ROWS: i64 = 1 << 16;
/// With more, their terms, the lists and the exchange could outgrow the 32 KiB that every device gives a group.
const MAX_ACCUMULATORS: usize = 7;

pub fn suits(rows: &Uneven) -> bool {
    let nest = rows.nest;
    shared_loops(nest).first() == Some(&rows.inner)
        && !scratch::is_needed(nest.op())
        && nest.op().result_count() <= MAX_ACCUMULATORS
}

pub fn map(rows: Uneven, kernels: &mut Kernels) {
    mark_streams(&rows);
    let short = Some(kernels.tuning.get(&GPU_SPARSE_SHORT)).filter(|most| *most > 0 && end_to_end::suits(&rows));
    let always = Builder::before(rows.nest.op()).bool(true);
    if let Some(LongRows { plan, pieces, claimed }) = LongRows::cut(&rows, PIECES, always) {
        super::build(plan, None, kernels);
        build_pieces(pieces, &claimed, kernels);
    }
    build(&rows, short, kernels);
}

/// Lets the entries, which are read once, leave the caches before what they gather does.
fn mark_streams(rows: &Uneven) {
    let (written, along) = (written_buffers(rows.nest.op()), Variation::of(rows.inner.counters()[0]));
    for load in Access::within(rows.inner.op()).iter().filter(|it| !written.contains(&it.buffer())) {
        let is_read_once = rows.columns().is_none() && load.buffer().definition().is_none();
        load.op.with_flag("streaming", is_read_once && along.stride(load) == Stride::Unit);
    }
}

/// A group takes a piece at a time. Most slots are empty, so only as many groups run as fill the device.
fn build_pieces(pieces: Loop, claimed: &Address, kernels: &mut Kernels) {
    let (b, slots) = (Builder::before(pieces.op()), pieces.trips()[0]);
    let groups = b.min(slots, b.times(b.processors(), b.i64(GROUPS)));
    kernels.dispatch(b, groups, THREADS, |b| {
        let thread = b.grid_position(Kind::ThreadId);
        let exchange = Exchange::new(b, thread, pieces);
        let team = Team::in_step(pieces, &exchange, whole_group(b, thread, THREADS));
        let (first, used) = (b.grid_position(Kind::BlockId), widen(b, b.load(claimed, Type::int(32)), -1));
        repeat(b, b.divide_up(b.max(b.minus(b.min(used, slots), first), b.i64(0)), groups), |b, turn| {
            team.row(b, b.plus(first, b.times(turn, groups)), &[], b.bool(true));
        });
    });
    pieces.op().erase();
}

/// Rows up to the length `short` are laid end to end.
fn build(rows: &Uneven, short: Option<i64>, kernels: &mut Kernels) {
    let (nest, b) = (rows.nest, Builder::before(rows.nest.op()));
    let count = nest::iterations(b, &nest.trips());
    let taken = power_of_two(b, b.quotient(count, b.times(b.processors(), b.i64(GROUPS))), THREADS);
    let log_run = b.select(b.less(taken, b.i64(THREADS)), b.i64(0), b.i64(RUN.ilog2().into()));
    let needed = b.divide_up(count, taken);
    let partials = Partials::allocate(nest, needed, THREADS);
    // A loop of turns in the kernel would cost registers.
    b.repeat(b.divide_up(needed, b.i64(MAX_GROUPS)), |b, batch| {
        let first_group = b.times(batch, b.i64(MAX_GROUPS));
        let (first, groups) = (b.times(first_group, taken), b.min(b.minus(needed, first_group), b.i64(MAX_GROUPS)));
        let left = b.min(b.minus(count, first), b.times(groups, taken));
        let kernel = kernels.dispatch(b, groups, THREADS, |b| {
            let (thread, id) = (b.grid_position(Kind::ThreadId), b.grid_position(Kind::BlockId));
            let (run, within) = (b.shift_right(thread, log_run), adjacent(b, thread, log_run).lane);
            let own = b.plus(b.shift_left(b.plus(b.times(run, groups), id), log_run), within);
            let group = Group::new(b, rows, first, left);
            let terms = group.run(b, own, b.and(b.less(thread, taken), b.less(own, left)), short);
            partials.store(b, &group.exchange, b.plus(first_group, id), &terms);
        });
        let bytes: u64 = Access::within(rows.inner.op()).iter().map(|access| access.ty.bytes()).sum();
        let is_light = wide_access::weight(nest) <= LIGHT && shared_loops(nest).len() == 1;
        if let Some((_, groups)) = RESIDENT.into_iter().find(|(most, _)| is_light && bytes <= *most) {
            kernel.set_attr(RESIDENT_GROUPS, Attr::i64(groups));
        }
    });
    partials.finish(kernels);
}

/// A thread that leaves after a failure leaves its part of the shared memory undefined, so no index trusts it.
struct Group<'a> {
    rows: &'a Uneven,
    /// The dispatch's first row, from which it counts the others, and how many it has.
    first: Value,
    count: Value,
    thread: Value,
    exchange: Exchange,
    /// For each tier: how many rows have it, which they are, and the threads that measured them.
    counts: Value,
    members: Value,
    owners: Value,
    /// For each of the nest's accumulators, what each thread's row gives. They then combine in the threads' order.
    terms: Vec<Value>,
}

impl<'a> Group<'a> {
    fn new(b: Builder, rows: &'a Uneven, first: Value, count: Value) -> Self {
        let (thread, shape) = (b.grid_position(Kind::ThreadId), [TIERS.len() as i64, THREADS].map(|size| b.i64(size)));
        let [members, owners] = ["members", "owners"].map(|name| b.shared(name, &shape, Type::int(32)));
        let terms = rows.nest.inits().iter().map(|init| b.shared("terms", &shape[1..], init.ty())).collect();
        let (exchange, counts) = (Exchange::new(b, thread, rows.nest), b.shared("counts", &shape[..1], Type::int(32)));
        Self { rows, first, count, thread, exchange, counts, members, owners, terms }
    }

    /// Runs the rows of all threads. Returns what this one's gives the nest's accumulators.
    fn run(&self, b: Builder, own: Value, exists: Value, short: Option<i64>) -> Vec<Value> {
        let (Uneven { nest, inner, .. }, row) = (self.rows, b.plus(self.first, own));
        let is_counter = b.less(self.thread, b.i64(TIERS.len() as i64));
        b.when(is_counter, |b| _ = b.store(b.zero(Type::int(32)), &self.count_of(b, self.thread)));
        let joined = short.map(|_| EndToEnd::new(b, self.rows, self.thread));
        b.barrier();
        let wanted: Vec<_> = inner.trips().into_iter().chain(joined.iter().flat_map(|it| it.inputs.clone())).collect();
        let found = b.or_zeros(exists, |b| self.rows.approach(b, row, |_, mapping| mapping.get_all(&wanted)));
        // A tier that would have few lengths left gives them to the next.
        let skips_first = short.is_some_and(|most| 2 * most >= TIERS[1].1);
        let limit = |tier: usize| if tier <= usize::from(skips_first) { short } else { None }.unwrap_or(TIERS[tier].1);
        let passed = [0, 1, 2].map(|tier| b.less(b.max(b.i64(limit(tier)), self.alone(b)), found[0]));
        let length = b.select(passed[0], b.i64(0), b.max(found[0], b.i64(0)));
        let joined = joined.map(|joined| (joined.lay(b, length, &found[1..]), joined));
        b.when(passed[0], |b| {
            let beyond = passed[1..].iter().map(|passes| b.convert(Kind::ExtUI, *passes, Type::i64()));
            self.list(b, beyond.fold(b.i64(0), |tier, more| b.plus(tier, more)), own);
        });
        b.barrier();

        let neutrals = b.neutrals(&nest.reductions(), &nest.inits());
        let alone = Team::in_step(*nest, &self.exchange, adjacent(b, self.thread, b.i64(0)));
        let is_own = b.and(exists, b.invert(passed[0]));
        let terms = match joined {
            Some((place, joined)) => {
                let totals = joined.run_loops(b, place);
                b.branch(
                    is_own,
                    |b, runs| if runs { joined.finish(b, row, &neutrals, &totals) } else { neutrals.clone() },
                )
            }
            None => alone.row(b, row, &neutrals, is_own),
        };
        (0..)
            .zip(TIERS)
            .skip(skips_first.into())
            .for_each(|(tier, (log_lanes, _))| self.run_tier(b, b.i64(tier), b.i64(log_lanes), &neutrals));
        if terms.is_empty() {
            return terms;
        }
        b.barrier();
        let left = self.terms.iter().zip(&terms).map(|(home, like)| b.load(&term(b, *home, self.thread), like.ty()));
        keep_if(b, passed[0], left.collect(), &terms)
    }

    /// Where neighbouring threads walk one row together, their accesses are whole already. If they fill the device
    /// too, each runs its own up to this length.
    fn alone(&self, b: Builder) -> Value {
        let Some(columns) = self.rows.columns() else { return b.i64(0) };
        let are_many = b.and(b.less(b.i64(FEW_COLUMNS), columns), b.less(b.i64(FEW_ROWS), self.count));
        b.select(are_many, b.i64(PIECES.length), b.i64(0))
    }

    fn list(&self, b: Builder, tier: Value, own: Value) {
        let place = widen(b, b.atomic("add", b.int(Type::int(32), 1), &self.count_of(b, tier)), THREADS - 1);
        let entries = [(self.members, own), (self.owners, self.thread)];
        for (list, value) in entries.into_iter().take(if self.terms.is_empty() { 1 } else { 2 }) {
            b.store(b.convert(Kind::TruncI, value, Type::int(32)), &entry(b, list, tier, place));
        }
    }

    fn run_tier(&self, b: Builder, tier: Value, log_lanes: Value, neutrals: &[Value]) {
        let team = Team::in_step(self.rows.nest, &self.exchange, adjacent(b, self.thread, log_lanes));
        let listed = widen(b, b.load(&self.count_of(b, tier), Type::int(32)), THREADS);
        let teams = b.shift_right(b.i64(THREADS), log_lanes);
        repeat(b, b.divide_up(listed, teams), |b, turn| {
            let place = b.plus(b.times(turn, teams), b.shift_right(self.thread, log_lanes));
            let read = |b: Builder, list, most| widen(b, b.load(&entry(b, list, tier, place), Type::int(32)), most);
            let is_due = b.less(place, listed);
            let member = b.or_zeros(is_due, |b| vec![read(b, self.members, -1)])[0];
            let terms = team.row(b, b.plus(self.first, member), neutrals, b.and(is_due, b.less(member, self.count)));
            b.when(b.and(is_due, team.is_leader(b)), |b| {
                let owner = read(b, self.owners, THREADS - 1);
                terms.iter().zip(&self.terms).for_each(|(value, home)| _ = b.store(*value, &term(b, *home, owner)));
            });
        });
    }

    fn count_of(&self, b: Builder, tier: Value) -> Address {
        Address::new(self.counts, &[tier], &[b.i64(TIERS.len() as i64)])
    }
}

fn entry(b: Builder, list: Value, tier: Value, place: Value) -> Address {
    Address::new(list, &[tier, place], &[b.i64(TIERS.len() as i64), b.i64(THREADS)])
}

fn term(b: Builder, terms: Value, thread: Value) -> Address {
    Address::new(terms, &[thread], &[b.i64(THREADS)])
}

fn repeat(b: Builder, trips: Value, body: impl FnOnce(Builder, Value)) {
    b.repeat(trips, body).op().set_attr(UNROLL, Attr::i64(1));
}

fn widen(b: Builder, index: Value, most: i64) -> Value {
    b.convert(Kind::ExtUI, b.binary(Kind::MinUI, index, b.int(index.ty(), most)), Type::i64())
}
