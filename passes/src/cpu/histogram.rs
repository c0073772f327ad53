//! Does without atomics, each of which costs a CPU twenty plain updates, and far more under contention.
//!
//! An *owner* is a counter whose iterations share no bin: threads that divide only the owners need no atomics, and
//! with no owner that is one thread. Where the bins are few for the work, each thread has a copy of them instead.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::IndexSet;

use super::{Workers, chunks};
use crate::analysis::dependence::Dependences;
use crate::join_launches::is_joined;
use crate::nest;
use crate::reduce::bins::{Tally, alternative, atomic_reduction, peel_counters};
use crate::reduce::work;
use crate::rows::device_scratch;

/// Clearing and merging a copy pays if each of its bins gets this many updates.
const UPDATES_FOR_EACH_BIN: i64 = 2;
/// Copies lie this far apart, so that they share no cache line.
const PADDING_BYTES: u64 = 128;
/// An atomic costs about as much as this many other operations.
const ATOMIC_COST: usize = 60;
const CALL_COST: usize = 20;

/// Returns what is left for the general mapping, if anything is.
pub fn avoid_atomics(nest: Loop, workers: &mut Workers) -> Option<Loop> {
    let buffers: IndexSet<_> = atomics(nest.op()).iter().map(Access::buffer).collect();
    if buffers.is_empty() {
        return Some(nest);
    }
    let (b, owners, tallies) = (Builder::before(nest.op()), owners(nest, &buffers), Tally::all(nest));
    let is_tallied = |atomic: &Access| tallies.iter().flat_map(|tally| &tally.accesses).any(|it| it.op == atomic.op);
    if owners.len() == nest.depth() || is_joined(nest) {
        return Some(make_plain(nest));
    } else if !atomics(nest.op()).iter().all(is_tallied) {
        return Some(nest);
    }
    let (chunks, updates) = (chunks::chunks_for(b, nest, workers.tuning), work(b, nest.op()));
    let threads = b.min(chunks, b.processors());
    let bins = tallies.iter().fold(b.i64(1), |most, tally| b.max(most, tally.bins.count(b)));
    let repaid = b.quotient(nest::iterations(b, &[nest.trips(), vec![updates]].concat()), bins);
    let copies = b.min(threads, b.quotient(repaid, b.i64(UPDATES_FOR_EACH_BIN)));
    // Owners that are the outermost counters each walk memory of their own.
    let leading: Vec<_> =
        (0..).zip(&owners).take_while(|(at, axis)| at == *axis).map(|it| nest.trips()[it.0]).collect();
    let needs_copies = b.less(nest::iterations(b, &leading), threads);
    privatize(alternative(nest, b.and(needs_copies, b.less(b.i64(1), copies))), copies, workers);
    if !owners.is_empty() {
        return Some(make_plain(peel_counters(nest, &owners)));
    }
    let b = Builder::before(nest.op());
    let alone = alternative(nest, b.less(threads, b.i64(threads_for_atomics(nest))));
    let alone = make_plain(peel_counters(alone, &[]));
    chunks::fork(alone, Builder::before(alone.op()).i64(1), workers);
    Some(nest)
}

fn atomics(nest: Op) -> Vec<Access> {
    let is_shared = |access: &Access| access.reads() && access.writes() && !access.buffer().is_defined_inside(nest);
    Access::within(nest).into_iter().filter(is_shared).collect()
}

fn owners(nest: Loop, buffers: &IndexSet<Value>) -> Vec<usize> {
    let dependences = Dependences::of(nest);
    let owns = |counter: Value| buffers.iter().all(|buffer| dependences.conflicts(*buffer, counter).next().is_none());
    (0..nest.depth()).filter(|axis| owns(nest.counters()[*axis])).collect()
}

/// How many threads with atomics beat one without.
fn threads_for_atomics(nest: Loop) -> i64 {
    let ops = nest.op().descendants();
    let cost = |op: &Op| match op.kind() {
        Kind::Call => CALL_COST,
        kind if kind.is_loop() && atomics(*op).is_empty() => ATOMIC_COST,
        _ => 1,
    };
    2 + (ATOMIC_COST * atomics(nest.op()).len() / ops.iter().map(cost).sum::<usize>()) as i64
}

/// For a nest whose iterations share no element that they update atomically.
fn make_plain(nest: Loop) -> Loop {
    let inner = nest.op().descendants().into_iter().rev().filter_map(Loop::parallel);
    inner.filter(|inner| !atomics(inner.op()).is_empty()).for_each(|inner| _ = nest::make_sequential(inner));
    for Access { op, address, ty } in atomics(nest.op()) {
        let b = Builder::before(op);
        let old = b.load(&address, ty);
        op.results()[0].replace_uses(old);
        let new = match atomic_reduction(op) {
            Some(reduction) => b.combine(&[reduction], &[old], &[op.operand(0)])[0],
            None if op.kind() == Kind::Cas => b.select(b.equal(old, op.operand(0)), op.operand(1), old),
            None => op.operand(0),
        };
        b.store(new, &address);
        op.erase();
    }
    nest
}

/// Replaces the nest by a fork in which each thread fills its copy, and one that merges those.
fn privatize(nest: Loop, copies: Value, workers: &mut Workers) {
    let (b, tallies, reductions) = (Builder::before(nest.op()), Tally::all(nest), nest.reductions());
    let after = Builder::before(b.block().terminator());
    let private: Vec<_> = tallies.iter().map(|tally| Copies::new(b, tally, copies)).collect();
    // The outermost counter that is long enough is divided.
    let mut is_open = b.bool(true);
    let divided: Vec<_> = (0..nest.depth())
        .map(|axis| {
            let is_long = b.or(b.less(b.times(copies, b.i64(8)), nest.trips()[axis]), b.bool(axis + 1 == nest.depth()));
            let is_divided = b.and(is_open, is_long);
            is_open = b.and(is_open, b.invert(is_long));
            is_divided
        })
        .collect();
    let each = b.par_for(&[copies], &reductions, &nest.inits(), |b, copy, carried| {
        private.iter().for_each(|own| own.take(b, copy[0]));
        let share = |(trips, is_divided): (Value, &Value)| {
            let length = b.select(*is_divided, b.divide_up(trips, copies), trips);
            let start = b.select(*is_divided, b.times(copy[0], length), b.i64(0));
            (start, b.min(length, b.minus(trips, start)))
        };
        let (starts, lengths): (Vec<_>, Vec<_>) = nest.trips().into_iter().zip(&divided).map(share).unzip();
        let part = b.par_for(&lengths, &reductions, carried, |b, steps, carried| {
            let counters = starts.iter().zip(steps).map(|(start, step)| b.plus(*start, *step));
            b.clone_block(nest.body(), &counters.chain(carried.to_vec()).collect::<Vec<_>>(), &mut Mapping::default())
        });
        part.op().results()
    });
    nest.op().replace_with(&each.op().results());
    chunks::fork(make_plain(each), copies, workers);
    private.iter().for_each(|own| own.merge(after, workers));
}

/// A row of bins for each thread.
struct Copies<'a> {
    tally: &'a Tally,
    buffer: Value,
    count: Value,
    shape: [Value; 2],
    ty: Type,
}

impl<'a> Copies<'a> {
    fn new(b: Builder, tally: &'a Tally, copies: Value) -> Self {
        let (count, ty) = (tally.bins.count(b), tally.ty());
        let shape = [copies, b.plus(count, b.i64((PADDING_BYTES / ty.bytes()) as i64))];
        Self { tally, buffer: device_scratch(b, "copies", b.product(&shape), ty.bytes()), count, shape, ty }
    }

    /// Clears one copy, and points the updates at it.
    fn take(&self, b: Builder, copy: Value) {
        b.repeat(self.count, |b, bin| _ = b.store(self.tally.neutral(b), &self.home(copy, bin)));
        for access in &self.tally.accesses {
            access.redirect(&self.home(copy, self.tally.bins.number(Builder::before(access.op), &access.address)));
        }
    }

    fn merge(&self, b: Builder, workers: &mut Workers) {
        let tally = self.tally;
        let each = b.par_for(&[self.count], &[], &[], |b, bin, _| {
            let total = b.fold(self.shape[0], &[tally.neutral(b)], |b, copy, total| {
                vec![tally.combine(b, total[0], b.load(&self.home(copy, bin[0]), self.ty))]
            })[0];
            b.when(tally.is_touched(b, total), |b| {
                let address = tally.bins.address(&b.delinearize(bin[0], &tally.bins.shape()));
                b.store(tally.combine(b, b.load(&address, self.ty), total), &address);
            });
            Vec::new()
        });
        let wanted = chunks::chunks_for(Builder::before(each.op()), each, workers.tuning);
        chunks::fork(each, wanted, workers);
        b.effect(Kind::Free, &[self.buffer]);
    }

    fn home(&self, copy: Value, bin: Value) -> Address {
        Address::new(self.buffer, &[copy, bin], &self.shape)
    }
}
