//! Gives each group its own copy of a histogram's bins, in shared memory, where they fit.
//!
//! A few groups stay on each multiprocessor and [`sweep`] the whole nest, so that few copies are merged. Spare room holds
//! *replicas* of the bins, which keep the threads of a warp off each other's banks and bins.

mod sweep;

use hetc_dialects::par::{Access, Address, Reduction};
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Type, Value};
use sweep::Sweep;

use super::exchange::{Exchange, Lanes};
use super::kernel::THREADS;
use super::{Kernels, mapping, scratch};
use crate::analysis::effects::{between, holds};
use crate::join_launches::is_joined;
use crate::nest;
use crate::reduce::bins::{Tally, alternative};
use crate::reduce::work;
use crate::rows::{Rows, Uneven, combine_partials, device_scratch};

/// The shared memory that every device has, and what checks and the combining of scalars may need of it.
const SHARED_BYTES: i64 = 32 << 10;
const CHECK_BYTES: i64 = 16;
const EXCHANGE_BYTES: i64 = 12 << 10;
const MAX_REPLICAS: i64 = 32;
/// So many groups on each multiprocessor keep memory busy if their loads are wide, and all run at once. Otherwise there
/// are a few times as many as can run.
const RESIDENT: i64 = 4;
const GROUPS_FOR_EACH_PROCESSOR: i64 = 16;
/// A group makes at least this many updates, and so many for each of its bins.
const MIN_UPDATES: i64 = 4096;
const UPDATES_FOR_EACH_BIN: i64 = 2;
/// Threads seldom meet in more bins than this, so those pay only if every multiprocessor gets a group.
const CONTENDED_BINS: i64 = 1024;
const MAX_TALLIES: usize = 32;
/// With fewer updates than this for each group, its counts fit 32 bits however unevenly the groups share them.
const MAX_NARROW_UPDATES: i64 = 1 << 24;

/// Adds the kernel for few bins. The nest stays for other sizes.
pub fn privatize(nest: Loop, kernels: &mut Kernels) {
    let (b, tallies) = (Builder::before(nest.op()), Tally::all(nest));
    // Uneven rows gain more from being balanced, and joined steps need their barriers.
    let has_own_mapping = Uneven::of(nest).is_some() || is_joined(nest);
    if !(1..=MAX_TALLIES).contains(&tallies.len()) || scratch::is_needed(nest.op()) || has_own_mapping {
        return;
    }
    let (counts, capacities) =
        (tallies.iter().map(|it| it.bins.count(b)).collect::<Vec<_>>(), capacities(b, &tallies, nest));
    let fits = b.all(counts.iter().zip(&capacities).map(|(count, capacity)| b.less(*count, b.i64(capacity + 1))));
    if fits.as_int() == Some(0) {
        return;
    }
    let most = counts.iter().fold(b.i64(1), |most, count| b.max(most, *count));
    let updates = nest::iterations(b, &[nest.trips(), vec![work(b, nest.op())]].concat());
    let share = b.times(most, b.i64(UPDATES_FOR_EACH_BIN));
    let worthwhile = b.divide_up(updates, b.max(share, b.i64(MIN_UPDATES)));
    let fewest = b.divide_up(updates, b.i64(MAX_NARROW_UPDATES));
    let is_busy = b.or(b.less(most, b.i64(CONTENDED_BINS + 1)), b.less(b.processors(), worthwhile));
    let enough = b.times(b.processors(), b.i64(RESIDENT * THREADS));
    let is_full = sweep::fills(b, nest, enough);
    let pays = b.all([b.less(share, updates), is_busy, is_full, b.less(fewest, b.i64(1 << 22))]);
    build(alternative(nest, b.and(fits, pays)), [fewest, worthwhile], &capacities, kernels);
}

/// How many bins each tally has room for. Those of known size take what they can use, and the others share the rest.
fn capacities(b: Builder, tallies: &[Tally], nest: Loop) -> Vec<i64> {
    let spare = |is_needed: bool, bytes| if is_needed { bytes } else { 0 };
    let mut room = SHARED_BYTES
        - spare(holds(nest.op(), &[Kind::Check]), CHECK_BYTES)
        - spare(nest.op().result_count() > 0, EXCHANGE_BYTES);
    let bytes = |tally: &Tally| private_type(tally, nest).bytes() as i64;
    let fair = room / tallies.len() as i64;
    let known = |tally: &Tally| {
        let bins = tally.bins.count(b).as_int()?.max(1);
        let replicas = (fair / bytes(tally) / bins).min(MAX_REPLICAS);
        Some(if replicas == 0 { fair / bytes(tally) } else { bins << replicas.ilog2() })
    };
    let known: Vec<_> = tallies.iter().map(known).collect();
    room -= tallies.iter().zip(&known).map(|(tally, known)| known.unwrap_or(0) * bytes(tally)).sum::<i64>();
    let others = known.iter().filter(|known| known.is_none()).count() as i64;
    tallies.iter().zip(&known).map(|(tally, known)| known.unwrap_or_else(|| room / others / bytes(tally))).collect()
}

/// Shared memory adds only 32 bits at once, which is enough for a group's part of a count.
fn private_type(tally: &Tally, nest: Loop) -> Type {
    let is_counted = |access: &Access| {
        let mut loops = between(access.op, nest.op()).filter(|outer| outer.kind().is_loop());
        access.op.operand(0).as_int() == Some(1) && loops.all(|outer| sweep::is_spread(outer, nest))
    };
    let is_count = tally.reduction == Reduction::Add && tally.accesses.len() == 1 && is_counted(&tally.accesses[0]);
    if is_count { Type::int(32) } else { tally.ty() }
}

fn build(nest: Loop, [fewest, worthwhile]: [Value; 2], capacities: &[i64], kernels: &mut Kernels) {
    let tallies = Tally::all(nest);
    let types: Vec<_> = tallies.iter().map(|tally| private_type(tally, nest)).collect();
    let (mut groups, mut is_resident) = (fewest, false);
    let sweep = Sweep::plan(nest, &tallies, |b, is_wide| {
        let each = if is_wide { RESIDENT } else { GROUPS_FOR_EACH_PROCESSOR };
        (groups, is_resident) = (b.max(b.min(b.times(b.processors(), b.i64(each)), worthwhile), fewest), is_wide);
        b.times(groups, b.i64(THREADS))
    });
    let (nest, reductions) = (sweep.nest, sweep.nest.reductions());
    let b = Builder::before(nest.op());
    let partials: Vec<_> =
        nest.inits().iter().map(|init| device_scratch(b, "partials", groups, init.ty().bytes())).collect();
    // Planning may have given the nest other counters.
    let tallies = Tally::all(nest);
    let sizes: Vec<_> = tallies.iter().zip(capacities).map(|(tally, capacity)| Size::of(b, tally, *capacity)).collect();
    let kernel = kernels.dispatch(b, groups, THREADS, |b| {
        let (thread, group) = (b.grid_position(Kind::ThreadId), b.grid_position(Kind::BlockId));
        let position = b.plus(b.times(group, b.i64(THREADS)), thread);
        let copy = |((tally, size), ty): ((_, &Size), &Type)| {
            let memory = b.shared("bins", &[b.i64(size.capacity)], *ty);
            Private { tally, size: *size, memory, ty: *ty, is_interleaved: !sweep.walks_bins }
        };
        let copies: Vec<_> = tallies.iter().zip(&sizes).zip(&types).map(copy).collect();
        let owner = if sweep.walks_bins { sweep.first_row(b, position) } else { thread };
        copies.iter().for_each(|copy| copy.take(b, thread, owner));
        b.barrier();
        let totals = sweep.build(b, position);
        b.barrier();
        copies.iter().for_each(|copy| copy.flush(b, thread));
        if !reductions.is_empty() {
            let everyone = Lanes { lane: thread, log_count: b.i64(THREADS.ilog2().into()), spacing: b.i64(1) };
            let totals = Exchange::new(b, thread, nest).combine(b, &reductions, &totals, everyone);
            b.when(b.equal(thread, b.i64(0)), |b| {
                let homes = partials.iter().map(|buffer| Address::new(*buffer, &[group], &[groups]));
                totals.iter().zip(homes).for_each(|(total, home)| _ = b.store(*total, &home));
            });
        }
    });
    is_resident.then(|| kernel.set_attr(RESIDENT_GROUPS, Attr::i64(RESIDENT)));
    if reductions.is_empty() {
        return nest.op().erase();
    }
    let finish = Rows::single(combine_partials(b, nest, &partials, groups)).nest;
    let after = Builder::after(finish.op());
    partials.into_iter().for_each(|buffer| _ = after.effect(Kind::Free, &[buffer]));
    mapping::map_rows(finish, true, kernels);
}

#[derive(Clone, Copy)]
struct Size {
    capacity: i64,
    bins: Value,
    /// A power of two.
    replicas: Value,
}

impl Size {
    fn of(b: Builder, tally: &Tally, capacity: i64) -> Self {
        let bins = tally.bins.count(b);
        let most = b.quotient(b.i64(capacity), b.max(bins, b.i64(1)));
        let powers = (1..=MAX_REPLICAS.ilog2()).map(|log| b.i64(1 << log));
        Self { capacity, bins, replicas: powers.fold(b.i64(1), |best, next| b.select(b.less(most, next), best, next)) }
    }
}

/// One group's bins.
struct Private<'a> {
    tally: &'a Tally,
    size: Size,
    memory: Value,
    ty: Type,
    /// Whether the replicas of one bin are neighbours, rather than the bins of one replica.
    is_interleaved: bool,
}

impl Private<'_> {
    /// Clears the copy, and points the updates at the replica of `owner`.
    fn take(&self, b: Builder, thread: Value, owner: Value) {
        let length = b.times(self.size.bins, self.size.replicas);
        each(b, thread, length, |b, at| _ = b.store(self.neutral(b), &self.at(b, at)));
        let replica = self.wrap(b, owner);
        for access in &self.tally.accesses {
            let b = Builder::before(access.op);
            let home = self.home(b, self.tally.bins.number(b, &access.address), replica);
            if self.ty == access.ty {
                access.redirect(&home);
            } else {
                b.atomic(Reduction::Add.name(), b.int(self.ty, 1), &home);
                access.op.erase();
            }
        }
    }

    fn flush(&self, b: Builder, thread: Value) {
        let tally = self.tally;
        each(b, thread, self.size.bins, |b, bin| {
            // Each thread starts at another replica, and so at another bank.
            let total = b.fold(self.size.replicas, &[tally.neutral(b)], |b, step, total| {
                let part = b.load(&self.home(b, bin, self.wrap(b, b.plus(step, thread))), self.ty);
                vec![tally.combine(b, total[0], b.convert(Kind::ExtUI, part, tally.ty()))]
            })[0];
            b.when(tally.is_touched(b, total), |b| {
                tally.flush(b, total, &tally.bins.address(&b.delinearize(bin, &tally.bins.shape())));
            });
        });
    }

    fn neutral(&self, b: Builder) -> Value {
        b.convert(Kind::TruncI, self.tally.neutral(b), self.ty)
    }

    fn wrap(&self, b: Builder, replica: Value) -> Value {
        b.and(replica, b.minus(self.size.replicas, b.i64(1)))
    }

    fn home(&self, b: Builder, bin: Value, replica: Value) -> Address {
        let Size { bins, replicas, .. } = self.size;
        let (major, length, minor) = if self.is_interleaved { (bin, replicas, replica) } else { (replica, bins, bin) };
        let narrow = |value| b.convert(Kind::TruncI, value, Type::int(32));
        self.at(b, b.convert(Kind::ExtUI, b.plus(b.times(narrow(major), narrow(length)), narrow(minor)), Type::i64()))
    }

    fn at(&self, b: Builder, position: Value) -> Address {
        Address::new(self.memory, &[position], &[b.i64(self.size.capacity)])
    }
}

/// Shares `0..count` among the threads of a group.
fn each(b: Builder, thread: Value, count: Value, body: impl FnOnce(Builder, Value)) {
    let steps = b.quotient(b.plus(b.minus(count, thread), b.i64(THREADS - 1)), b.i64(THREADS));
    let each = b.repeat(steps, |b, step| body(b, b.plus(b.times(step, b.i64(THREADS)), thread)));
    each.op().set_attr(UNROLL, Attr::i64(1));
}
