//! Searches whose events depend on running values, such as a filter that stops at its hundredth hit.
//!
//! Their probe is a scan, which carries those values as if no iteration left. That is right up to the first event.

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::{Builder, Loop, Mapping, Op, Type, Value};
use indexmap::IndexSet;

use super::Search;
use super::expand::{FIRST_BLOCK, HEAD, MAX_BLOCK, is_step, replay, resume};
use crate::device::is_on_gpu;
use crate::parallelize::settle::settle;
use crate::promote_scalars;
use crate::reduce::rewrite::{Workshop, effects, keep_in_order, soften};
use crate::simplify::simplify;

/// How much longer each block is than the last. Two passes through its end may be wasted.
const GROWTH: i64 = 4;
/// With fewer, a CPU gains nothing by four passes.
const MANY_THREADS: i64 = 8;
const NO_EVENT: i64 = i64::MAX;

impl Search {
    /// A loop over all the iterations that can neither fail nor hang, and has no effects. It carries the running slots,
    /// then the number of the first event. There is none for floats, whose sums would round differently in the prefix.
    pub fn rehearsal(&self, b: Builder) -> Option<Loop> {
        let is_exact = self.running.iter().all(|slot| !self.op.operand(*slot).ty().is_float());
        let is_flat = !self.op.descendants().iter().any(|op| op.kind().is_loop());
        let copies = (is_exact && is_flat).then(|| [self.copy(b), self.calm_copy(b)])?;
        copies.iter().flat_map(|copy| effects(copy.op)).for_each(Op::erase);
        let starts = [self.pick_running(&self.op.operands()), vec![b.i64(NO_EVENT)]].concat();
        let mut first = None;
        let nest = b.for_(self.trips, &starts, |b, counter, carried| {
            let cell = first.insert(Address::sole(b.alloc("", &[], 8)));
            b.store(carried[self.running.len()], cell);
            let mut arguments = self.op.operands();
            self.running.iter().zip(carried).for_each(|(slot, value)| arguments[*slot] = *value);
            arguments[self.counter] = counter;
            let [asked, calm] = copies.each_ref().map(|copy| b.absorb_block(copy.op.block(1), &arguments));
            b.check(b.invert(asked[self.stop]), "", &[]);
            [self.pick_running(&calm), vec![b.load(cell, Type::i64())]].concat()
        });
        copies.iter().for_each(|copy| copy.op.erase());
        let first = first?;
        soften(&nest.op().descendants(), |b, fails| {
            let event = b.select(fails, nest.counters()[0], b.i64(NO_EVENT));
            b.store(b.combine(&[Reduction::Min], &[b.load(&first, Type::i64())], &[event])[0], &first);
        });
        promote_scalars::promote(&IndexSet::from([first.buffer]), &nest.body().ops());
        simplify(nest.op());
        Some(nest)
    }

    fn pick_running(&self, state: &[Value]) -> Vec<Value> {
        self.running.iter().map(|slot| state[*slot]).collect()
    }
}

/// A CPU starts in order, since the search may end early, and goes on so unless it has many threads.
pub fn on_host(shop: &Workshop, search: &Search, strict_float: bool) {
    let (b, op, trips) = (shop.end(), search.op, search.trips);
    // The probe and the prefix must round alike.
    op.descendants().into_iter().for_each(|inner| inner.remove_attr("fastmath"));
    let Some(rehearsal) = search.rehearsal(b) else { return };
    let in_order_to = |b: Builder, state: &[Value], end: Value| {
        b.branch(is_unfinished(b, search, state, end), |b, has_any| {
            let rest = has_any.then(|| resume(b, search, state, end)).inspect(|rest| keep_in_order(*rest));
            rest.map_or_else(|| state.to_vec(), Op::results)
        })
    };
    let head = b.select(is_on_gpu(b), b.i64(if is_step(op) { HEAD } else { 0 }), b.i64(FIRST_BLOCK));
    let is_wide = b.or(is_on_gpu(b), b.less(b.i64(MANY_THREADS - 1), b.processors()));
    let state = in_order_to(b, &op.operands(), b.select(is_wide, b.min(head, trips), trips));
    let mut scans = Vec::new();
    let state = b.branch(is_unfinished(b, search, &state, trips), |b, goes_on| {
        let mut state = state.clone();
        if !goes_on {
            return state;
        }
        let first = state[search.counter];
        let (block, event) = first_event(b, rehearsal, first, &search.pick_running(&state));
        scans.push(block);
        scans.extend(search.prefix(b, first, b.minus(event, first), &mut state));
        replay(b, search, state, event)
    });
    rehearsal.op().erase();
    op.replace_with(&in_order_to(b, &state, trips));
    scans.into_iter().for_each(|scan| _ = settle(scan.op(), strict_float));
}

fn is_unfinished(b: Builder, search: &Search, state: &[Value], end: Value) -> Value {
    b.and(b.invert(state[search.stop]), b.less(state[search.counter], end))
}

/// The loop over a block; and the first event from an iteration on, or the end if there is none.
fn first_event(b: Builder, rehearsal: Loop, first: Value, running: &[Value]) -> (Loop, Value) {
    let (trips, none) = (rehearsal.trips()[0], b.i64(NO_EVENT));
    let starts = [&[first, b.i64(FIRST_BLOCK)], running, &[none]].concat();
    let (last, mut blocks) = (starts.len() - 1, Vec::new());
    let goes_on = |b: Builder, state: &[Value]| b.and(b.less(state[0], trips), b.equal(state[last], none));
    let rounds = b.while_(&starts, goes_on, |b, state| {
        let count = b.min(state[1], b.minus(trips, state[0]));
        blocks.push(b.for_(count, &state[2..], |b, step, carried| {
            b.clone_block(rehearsal.body(), &[&[b.plus(state[0], step)], carried].concat(), &mut Mapping::default())
        }));
        let longer = b.min(b.times(state[1], b.i64(GROWTH)), b.i64(MAX_BLOCK));
        [vec![b.plus(state[0], count), longer], blocks[0].op().results()].concat()
    });
    (blocks[0], b.min(rounds.result(last), trips))
}
