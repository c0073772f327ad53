//! Restates a search as rounds that probe ever longer blocks, so that an early event stays cheap.

use hetc_dialects::par::Reduction;
use hetc_dialects::{Builder, Kind, Mapping, Op, Type, Value};

use super::probe::Probe;
use super::{MARK, Search};
use crate::marks;
use crate::parallelize::settle::settle;
use crate::reduce::histogram;
use crate::reduce::rewrite::{Workshop, is_likely_to_fail, is_on_host, keep_in_order, work};

/// The work in the first block, how much longer each is than the last, and the longest, whose offsets fit 32 bits.
const FIRST_BLOCK: i64 = 1 << 18;
const GROWTH: i64 = 8;
const MAX_BLOCK: i64 = 1 << 30;
/// A search that is one step of a sequential algorithm does so much of its work in order first.
const HEAD: i64 = 1 << 15;
/// A search of no more iterations than this, with no loop inside, stays in order.
const TINY: i64 = 64;

/// Returns what holds the restated loop.
pub fn expand(op: Op, strict_float: bool) -> Option<Op> {
    let search = Search::of(Some(op).filter(|op| op.has(MARK))?)?;
    op.remove_attr(MARK);
    let has_loops = op.descendants().iter().any(|inner| inner.kind().is_loop());
    let is_tiny = !has_loops && search.trips.as_int().is_some_and(|trips| trips <= TINY);
    if !is_on_host(op) || is_likely_to_fail(op) || is_tiny || search.obstacle().is_some() {
        return None;
    }
    let is_step = is_step_on_host(op);
    let mut shop = Workshop::around(op);
    let (b, trips) = (shop.end(), search.trips);
    let probe = Probe::of(&search, b, &mut shop);
    let weight = work(b, probe.nest.op());
    let share = |budget| b.max(b.quotient(b.i64(budget), weight), b.i64(1));
    let mut state = op.operands();
    if is_step {
        state = resume(b, &search, &state, b.min(trips, share(HEAD))).results();
    }
    let first = state[search.counter];
    let event = first_event(b, &mut shop, &probe, [first, share(FIRST_BLOCK)], state[search.stop]);
    probe.nest.op().erase();
    let prefix = search.prefix(b, first, b.minus(event, first), &mut state);
    state[search.counter] = event;
    let mut results = b.branch(b.and(b.invert(state[search.stop]), b.less(event, trips)), |b, exists| {
        if exists { b.clone_block(op.block(1), &state, &mut Mapping::default()) } else { state.clone() }
    });
    if probe.may_give_up {
        results = resume(b, &search, &results, trips).results();
    }
    op.replace_with(&results);
    prefix.inspect(|prefix| _ = settle(prefix.op(), strict_float));
    Some(shop.finish())
}

/// Whether the search stands in a loop that has no other use for a device.
fn is_step_on_host(op: Op) -> bool {
    let is_parallel = |it: &Op| it.kind() == Kind::ParFor || it.has(marks::INDEPENDENT) || it.has(histogram::MARK);
    let around = op.ancestors().find(|outer| outer.kind().is_loop());
    around.is_some_and(|around| !around.descendants().iter().any(|it| is_parallel(it) && !op.contains(*it)))
}

/// A copy of the loop that goes on from a state, up to an iteration.
fn resume(b: Builder, search: &Search, state: &[Value], end: Value) -> Op {
    let copy = search.copy(b);
    copy.op.set_operands(state);
    let bound = copy.runs().definition().and_then(|both| both.operand(1).definition());
    bound.inspect(|bound| bound.set_operand(1, end));
    if end != search.trips {
        keep_in_order(copy.op);
    }
    copy.op
}

/// The first event from an iteration on, given the length of the first block; or the end, if there is none.
fn first_event(b: Builder, shop: &mut Workshop, probe: &Probe, [first, length]: [Value; 2], is_over: Value) -> Value {
    let (trips, word, types) = (probe.nest.trips()[0], Type::int(32), [Type::i64(), Type::i64(), Type::bool()]);
    let rounds = b.create(Kind::While, &[first, length, is_over], &types, &[], &[&types, &types]);
    let (test, passed) = (b.inside(rounds.block(0)), rounds.block(0).arguments());
    test.effect(
        Kind::Condition,
        &[vec![test.and(test.less(passed[0], trips), test.invert(passed[2]))], passed].concat(),
    );

    let (b, start, length) = (b.inside(rounds.block(1)), rounds.block(1).argument(0), rounds.block(1).argument(1));
    let (count, earliest) = (b.min(length, b.minus(trips, start)), shop.total(b, Reduction::Min, word));
    let block = b.repeat(count, |b, step| {
        b.clone_block(probe.nest.body(), &[b.plus(start, step)], &mut Mapping::default());
    });
    Probe::replace_events(block.op().with_flag(marks::INDEPENDENT, true), |b, happens| {
        let offset = b.convert(Kind::TruncI, block.counters()[0], word);
        earliest.add(b, b.select(happens, offset, b.int(word, i32::MAX.into())));
    });
    let passed = b.min(b.convert(Kind::ExtSI, earliest.get(b), Type::i64()), count);
    let longer = b.min(b.times(length, b.i64(GROWTH)), b.i64(MAX_BLOCK));
    b.effect(Kind::Yield, &[b.plus(start, passed), longer, b.less(passed, count)]);
    rounds.result(0)
}
