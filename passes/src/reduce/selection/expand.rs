//! Restates a selection as [`passes`](super::passes) that find the winner, and a *replay* of the source's body for it.
//! The replay covers a *window* of iterations. Any window will do that holds the winner.

use hetc_dialects::par::Reduction;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::columns::Columns;
use super::offers::{self, Offer};
use super::passes::{Plan, Window, has_loop};
use super::{Selection, rehearsal};
use crate::analysis::effects::is_on_host;
use crate::reduce::rewrite::{Workshop, effects, is_likely_to_fail, keep_in_order};
use crate::rows::in_order;
use crate::{marks, outline};

/// Inside a parallel loop, one with no more iterations than this is only replayed.
const SHORT: i64 = 48;

/// Restates one of the loop's selections, and returns what holds the result.
pub fn expand(op: Op) -> Option<Op> {
    let nest = Loop::of(op).filter(|_| op.has(marks::INDEPENDENT))?;
    let selection = Selection::all(nest).pop()?;
    let (mut plan, is_on_host) = (Plan::of(&selection), is_on_host(op));
    let is_short = nest.trips()[0].as_int().is_some_and(|trips| trips <= SHORT);
    let repeats_loops = plan.passes() > 1 && selection.contest.site.iter().any(has_loop);
    if is_likely_to_fail(op) || outline::is_tiny(nest) || !is_on_host && (is_short || repeats_loops) {
        op.remove_attr(marks::INDEPENDENT);
        return None;
    }
    let Selection { slots, contest, order } = &selection;
    let is_alone = effects(op).is_empty() && slots.len() == op.result_count();
    let is_shared = is_alone && in_order::is_shared_search(op);
    let is_flat = contest.site == nest.body();
    let mut shop = Workshop::around(op);
    let (b, source) = (Builder::before(op), rehearsal::build(nest, slots));
    let (total, doubt) = (b.max(nest.trips()[0], b.i64(0)), shop.total(b, Reduction::Or, Type::bool()));
    // The state's first change follows other rules than the rest.
    let is_first_apart = order.start.is_some() && !order.keys.is_empty() || order.takes_nan;
    plan.columns = (is_on_host && !is_first_apart).then(|| Columns::of(b, contest, total)).flatten();
    offers::restate(&mut shop, &selection, &doubt);
    let is_short = b.and(b.bool(!is_on_host && is_alone), b.less(total, b.i64(SHORT + 1)));
    op.set_operand(1, b.select(is_short, b.i64(0), op.operand(1)));
    let early = (is_on_host && is_alone).then(|| offers::align(nest)).flatten();

    let (passes, own) = (rehearsal::build(nest, &[]), Offer::take(nest));
    let earliest = (is_first_apart && (order.is_gated || !is_flat)).then(|| shop.total(b, Reduction::Min, Type::i64()));
    if let Some(earliest) = &earliest {
        earliest.add(own.b, own.b.select(own.is_eligible, nest.counters()[0], own.b.i64(i64::MAX)));
    }
    let in_blocks = is_on_host && plan.suits_blocks(!order.is_gated && is_flat);
    let Window { mut start, length: mut window, number } =
        if in_blocks { plan.by_blocks(&mut shop, passes) } else { plan.by_passes(&mut shop, nest, own, passes) };
    passes.op().erase();

    let b = shop.end();
    let (is_doubtful, inits) = (doubt.get(b), nest.inits());
    let mut first = is_first_apart.then(|| match earliest {
        Some(earliest) => {
            let number = b.minus(earliest.get(b), early.unwrap_or_else(|| b.i64(0)));
            b.binary(Kind::MinUI, number, b.minus(total, b.i64(1)))
        }
        None => b.i64(0),
    });
    if let Some(early) = early {
        (start, window) = (b.max(b.minus(start, early), b.i64(0)), b.min(window, total));
    }
    if !is_on_host {
        let is_whole = b.or(is_short, is_doubtful);
        (start, window) = (b.select(is_whole, b.i64(0), start), b.select(is_whole, total, window));
        first = first.map(|first| b.select(is_whole, b.i64(0), first));
    }
    let whole = |b: Builder| replay(b, source, slots, None, [b.i64(0), source.trips()[0]]);
    let replay = |b: Builder, source| replay(b, source, slots, first, [start, window]);
    let results = match is_on_host {
        false if is_shared => {
            let results = b.branch(is_short, |b, is_short| if is_short { whole(b) } else { replay(b, source) });
            in_order::mark(&results);
            results
        }
        false => replay(b, source),
        true => b.branch(is_doubtful, |b, is_doubtful| match is_doubtful {
            true => {
                let copy = b.clone_op(source.op(), &mut Mapping::default());
                keep_in_order(copy);
                slots.iter().map(|slot| copy.result(*slot)).collect()
            }
            // An inner loop that selects wants the whole device.
            false if !is_flat && plan.columns.is_none() => replay(b, source),
            false => as_task(b, &slots.iter().map(|slot| inits[*slot].ty()).collect::<Vec<_>>(), |b| {
                let copy = Loop::of(b.clone_op(source.op(), &mut Mapping::default())).expect("a loop");
                plan.columns.inspect(|columns| columns.narrow(copy, slots[0], number));
                let results = replay(b, copy);
                copy.op().erase();
                results
            }),
        }),
    };
    source.op().erase();
    slots.iter().zip(results).for_each(|(slot, result)| shop.set_result(*slot, result));
    Some(shop.finish())
}

/// Runs the iteration `first`, if there is one, and those of the window that come after it.
fn replay(b: Builder, source: Loop, slots: &[usize], first: Option<Value>, [start, window]: [Value; 2]) -> Vec<Value> {
    let pick = |values: Vec<Value>| slots.iter().map(|slot| values[*slot]).collect::<Vec<_>>();
    let iteration = |b: Builder, number, state: &[Value]| {
        let mut carried = source.inits();
        slots.iter().zip(state).for_each(|(slot, value)| carried[*slot] = *value);
        pick(b.clone_block(source.body(), &[vec![number], carried].concat(), &mut Mapping::default()))
    };
    let Some(first) = first else {
        return b.fold(window, &pick(source.inits()), |b, step, state| iteration(b, b.plus(start, step), state));
    };
    b.fold(b.plus(window, b.min(window, b.i64(1))), &pick(source.inits()), |b, step, state| {
        let is_first = b.equal(step, b.i64(0));
        let number = b.select(is_first, first, b.plus(start, b.minus(step, b.i64(1))));
        b.branch(
            b.or(is_first, b.less(first, number)),
            |b, runs| {
                if runs { iteration(b, number, state) } else { state.to_vec() }
            },
        )
    })
}

/// Computes values where the arrays are, so that the host need not wait to learn which elements to fetch.
fn as_task(b: Builder, types: &[Type], compute: impl FnOnce(Builder) -> Vec<Value>) -> Vec<Value> {
    let cells = outline::allocate_cells(b, "selected", types);
    b.par_for(&[b.i64(1)], &[], &[], |b, _, _| {
        compute(b).into_iter().zip(&cells).for_each(|(value, cell)| _ = b.store(value, cell));
        Vec::new()
    });
    cells.iter().zip(types).map(|(cell, ty)| b.load(cell, *ty)).collect()
}
