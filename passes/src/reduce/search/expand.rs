//! Restates a search as rounds that probe ever longer blocks, so that an early event stays cheap.

use hetc_dialects::par::Reduction;
use hetc_dialects::plan::BOUNDED;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::probe::{Probe, is_modest};
use super::{MARK, Search, running};
use crate::analysis::effects::{holds, is_on_host};
use crate::parallelize::settle::settle;
use crate::reduce::histogram;
use crate::reduce::rewrite::{Workshop, is_likely_to_fail, keep_in_order, work};
use crate::rows::in_order;
use crate::{Options, marks, outline, scan};

/// The work in the first block, how much longer each is than the last, and the longest, whose offsets fit 32 bits.
pub const FIRST_BLOCK: i64 = 1 << 18;
const GROWTH: i64 = 8;
pub const MAX_BLOCK: i64 = 1 << 30;
/// In a loop, the first block has no more work than the rest of a turn, down to this much.
const SMALLEST_BLOCK: i64 = 1 << 8;
/// A search that is one step of a sequential algorithm does so much of its work in order first.
pub const HEAD: i64 = 1 << 15;
/// A search of no more iterations than this, with no loop inside, stays in order.
const TINY: i64 = 64;
/// In a parallel loop: the iterations that are tried before any block, the first block, and the most operations in a
/// search that is worth blocks.
const GLANCE: i64 = 4;
const FIRST_ROW_BLOCK: i64 = 64;
const LIGHT: usize = 40;

/// Returns what holds the restated loop.
pub fn expand(op: Op, options: &Options) -> Option<Op> {
    let search = Search::of(Some(op).filter(|op| op.has(MARK))?)?;
    op.remove_attr(MARK);
    let (ops, is_on_host) = (op.descendants(), is_on_host(op));
    let has_loops = ops.iter().any(|inner| inner.kind().is_loop());
    let is_tiny = !has_loops && search.trips.as_int().is_some_and(|trips| trips <= TINY);
    let is_light = !has_loops && ops.len() <= LIGHT && !holds(op, &[Kind::Call]);
    let suits_rows = || is_light && is_modest(search.trips) && !search.has_prefix();
    if is_likely_to_fail(op) || is_tiny || !is_on_host && !suits_rows() || search.obstacle().is_some() {
        return None;
    }
    let mut shop = Workshop::around(op);
    match (is_on_host, search.running().is_empty()) {
        (true, true) => on_host(&mut shop, &search, options.strict_float),
        (true, false) => running::on_host(&shop, &search, options.strict_float),
        (false, _) => in_row(&mut shop, &search),
    }
    let restated = shop.finish();
    scan::expand_within(restated, options);
    Some(restated)
}

fn on_host(shop: &mut Workshop, search: &Search, strict_float: bool) {
    let (b, trips, mut state) = (shop.end(), search.trips, search.op.operands());
    let around = search.op.ancestors().find(|outer| outer.kind().is_loop());
    let is_step = is_step(search.op);
    let budget = around.filter(|_| !is_step).map_or(b.i64(FIRST_BLOCK), |around| {
        b.min(b.max(work(Builder::before(around), around), b.i64(SMALLEST_BLOCK)), b.i64(FIRST_BLOCK))
    });
    let mut probe = Probe::of(search, &state, b, shop);
    let weight = work(b, probe.nest.op());
    let share = |budget| b.max(b.quotient(budget, weight), b.i64(1));
    if is_step {
        let head = resume(b, search, &state, b.min(trips, share(b.i64(HEAD))));
        keep_in_order(head);
        state = head.results();
        // An inner loop may have left, and so changed quiet slots, without ending the search.
        if search.follows_inner {
            probe.nest.op().erase();
            probe = Probe::of(search, &state, b, shop);
        }
    }
    let first = state[search.counter];
    let event = first_event(b, shop, &probe, [first, share(budget)], state[search.stop]);
    probe.nest.op().erase();
    let prefix = search.prefix(b, first, b.minus(event, first), &mut state);
    let mut results = replay(b, search, state, event);
    if probe.may_give_up || probe.may_err {
        let rest = resume(b, search, &results, trips);
        if !probe.may_give_up {
            keep_in_order(rest);
        }
        results = rest.results();
    }
    search.op.replace_with(&results);
    prefix.inspect(|prefix| _ = settle(prefix.op(), strict_float));
}

/// The threads that share a row must all take the same number of rounds, of lengths that can be bounded at the launch.
/// So the blocks end at the squares, and those after an event are skipped.
fn in_row(shop: &mut Workshop, search: &Search) {
    let (b, op) = (shop.end(), search.op);
    let plain = search.copy(b).op.with_flag(BOUNDED, true);
    // The probe and the replay must round alike.
    op.descendants().into_iter().for_each(|inner| inner.remove_attr("fastmath"));
    let probe = Probe::of(search, &op.operands(), b, shop);
    let is_short = b.less(search.trips, b.i64(TINY + 1));
    let (count, unit) = (b.select(is_short, b.i64(0), search.trips), b.i64(FIRST_ROW_BLOCK));
    let bits = b.minus(b.i64(64), b.unary(Kind::Ctlz, b.quotient(count, unit)));
    let rounds = b.shift_left(b.i64(1), b.divide_up(bits, b.i64(2)));
    let results = b.branch(is_short, |b, is_short| {
        if is_short {
            b.insert(plain);
            return plain.results();
        }
        let passed = probe_block(b, shop, &probe, b.i64(0), b.i64(GLANCE));
        let event = b.branch(b.less(passed, b.i64(GLANCE)), |b, is_early| {
            vec![if is_early { passed } else { first_event_in_row(b, shop, &probe, count, rounds) }]
        });
        replay(b, search, op.operands(), event[0])
    });
    if in_order::is_shared_search(op) {
        in_order::mark(&results);
    }
    probe.nest.op().erase();
    op.replace_with(&results);
}

fn first_event_in_row(b: Builder, shop: &mut Workshop, probe: &Probe, count: Value, rounds: Value) -> Value {
    let unit = b.i64(FIRST_ROW_BLOCK);
    b.fold(rounds, &[count], |b, round, event| {
        let start = b.times(b.times(round, round), unit);
        let length = b.min(b.times(b.plus(b.plus(round, round), b.i64(1)), unit), b.minus(count, start));
        b.branch(b.less(start, event[0]), |b, goes_on| {
            let passed = goes_on.then(|| probe_block(b, shop, probe, start, length));
            vec![passed.map_or(event[0], |passed| b.select(b.less(passed, length), b.plus(start, passed), count))]
        })
    })[0]
}

/// Runs the source's body for the event, if there is one.
pub fn replay(b: Builder, search: &Search, mut state: Vec<Value>, event: Value) -> Vec<Value> {
    state[search.counter] = event;
    b.branch(b.and(b.invert(state[search.stop]), b.less(event, search.trips)), |b, exists| {
        if exists { b.clone_block(search.op.block(1), &state, &mut Mapping::default()) } else { state.clone() }
    })
}

/// Whether a search is one step of a loop that has no other use for a device.
pub fn is_step(search: Op) -> bool {
    let is_parallel = |it: &Op| it.kind() == Kind::ParFor || it.has(marks::INDEPENDENT) || it.has(histogram::MARK);
    search.ancestors().find(|outer| outer.kind().is_loop()).is_some_and(|around| {
        let mut others = around.descendants().into_iter().filter(|it| is_parallel(it) && !search.contains(*it));
        others.all(|it| Loop::of(it).is_some_and(outline::is_tiny))
    })
}

/// A copy of the loop that goes on from a state, up to an iteration.
pub fn resume(b: Builder, search: &Search, state: &[Value], end: Value) -> Op {
    let copy = search.copy(b);
    copy.op.set_operands(state);
    let bound = copy.runs().definition().and_then(|both| both.operand(1).definition());
    bound.inspect(|bound| bound.set_operand(1, end));
    copy.op
}

/// The first event from an iteration on, given the length of the first block; or the end, if there is none.
fn first_event(b: Builder, shop: &mut Workshop, probe: &Probe, [first, length]: [Value; 2], is_over: Value) -> Value {
    let trips = probe.nest.trips()[0];
    let goes_on = |b: Builder, state: &[Value]| b.and(b.less(state[0], trips), b.invert(state[2]));
    let rounds = b.while_(&[first, length, is_over], goes_on, |b, state| {
        let (start, length) = (state[0], state[1]);
        let count = b.min(length, b.minus(trips, start));
        let passed = probe_block(b, shop, probe, start, count);
        let longer = b.min(b.times(length, b.i64(GROWTH)), b.i64(MAX_BLOCK));
        vec![b.plus(start, passed), longer, b.less(passed, count)]
    });
    rounds.result(0)
}

/// How many of some iterations come before the first event among them.
fn probe_block(b: Builder, shop: &mut Workshop, probe: &Probe, start: Value, count: Value) -> Value {
    let word = Type::int(32);
    let earliest = shop.total(b, Reduction::Min, word);
    let block = b.repeat(count, |b, step| {
        b.clone_block(probe.nest.body(), &[b.plus(start, step)], &mut Mapping::default());
    });
    Probe::replace_events(block.op().with_flag(marks::INDEPENDENT, true), |b, happens| {
        let offset = b.convert(Kind::TruncI, block.counters()[0], word);
        earliest.add(b, b.select(happens, offset, b.int(word, i32::MAX.into())));
    });
    b.min(b.convert(Kind::ExtSI, earliest.get(b), Type::i64()), count)
}
