//! Runs many rows of a nest in step, for when each row walks down a column of memory. The innermost loop then
//! goes across the rows, where memory is contiguous, and their carried values wait in small arrays.
//!
//! A row of several such loops runs them one at a time. Recurrences along rows of memory run in [`lanes`] instead.

mod lanes;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Value};

use super::chunks::Code;
use super::short_rows::{keep_scalar, prefetch};
use crate::analysis::effects::{has_side_effects, holds};
use crate::analysis::stride::{Stride, Variation};
use crate::distribute::stages::Stages;
use crate::rows::{Rows, is_long_loop};
use crate::{nest, outline};

/// A row takes this many steps for each load and store of its carried values, if a step is short.
const STEPS_AT_ONCE: i64 = 4;
const SHORT_STEP: usize = 24;
/// Fewer columns than this fill no vector. A scalar copy takes them, with longer steps.
const NARROW: i64 = 16;
const NARROW_STEPS_AT_ONCE: i64 = 8;
/// A run of this many columns streams from memory about as fast as any longer one.
const LONG_RUN: i64 = 1024;

pub fn suits(rows: &Rows) -> bool {
    Plan::of(rows).is_some()
}

/// Builds the `count` rows from `from` along the nest's last counter, so many `together`.
pub fn build(b: Builder, rows: &Rows, outer: &[Value], from: Value, count: Value, together: i64, code: Code) {
    let (nest, plan) = (rows.nest, Plan::of(rows));
    let (stub, width) = (Builder::before(nest.op()), nest.trips()[nest.depth() - 1]);
    // Neighbouring chunks agree to move their edges, so that each has whole vectors, or long runs of memory.
    let grain = match plan {
        Some(Plan::Lanes) => stub.i64(lanes::LANES as i64),
        _ if nest.depth() > 1 || rows.inner.is_parallel() => stub.i64(1),
        _ => stub.min(stub.max(stub.divide_up(width, stub.processors()), stub.i64(1)), stub.i64(LONG_RUN)),
    };
    let [from, end] = [from, b.plus(from, count)].map(|edge| b.min(b.times(b.divide_up(edge, grain), grain), width));
    let count = b.minus(end, from);
    match plan {
        Some(Plan::Lanes) => lanes::build(b, nest, outer, from, count),
        Some(Plan::Stages) => in_stages(b, nest, outer, [from, count], together, code),
        _ => in_step(b, rows, outer, [from, count], together, code),
    }
}

#[derive(Clone, Copy)]
enum Plan {
    InStep,
    Stages,
    Lanes,
}

impl Plan {
    fn of(rows: &Rows) -> Option<Self> {
        let loops: Vec<_> = rows.nest.body().iter().filter(|op| is_long_loop(*op)).filter_map(Loop::of).collect();
        let is_staged = || {
            let is_plain = !holds(rows.nest.op(), &[Kind::Alloc]) && Stages::of(rows.nest, is_long_loop).is_some();
            is_plain && !loops.is_empty() && loops.iter().all(|inner| is_contiguous(rows.nest, *inner))
        };
        match goes_in_step(rows) {
            true if loops.len() < 2 => Some(Self::InStep),
            _ if is_staged() && loops.iter().all(|inner| goes_down(rows.nest, *inner)) => Some(Self::Stages),
            _ if lanes::suits(rows.nest) => Some(Self::Lanes),
            suits => suits.then_some(Self::InStep),
        }
    }
}

fn last(nest: Loop) -> Variation {
    Variation::of(nest.counters()[nest.depth() - 1])
}

fn has_stride(inner: Loop, along: &Variation, stride: Stride) -> bool {
    Access::within(inner.op()).iter().any(|access| along.stride(access) == stride)
}

/// Whether neighbouring rows touch neighbouring elements in the inner loop.
fn is_contiguous(nest: Loop, inner: Loop) -> bool {
    let any = |stride| has_stride(inner, &last(nest), stride);
    any(Stride::Unit) && !any(Stride::Far) && !any(Stride::Short)
}

fn goes_down(nest: Loop, inner: Loop) -> bool {
    let (down, accesses) = (last(inner), Access::within(inner.op()));
    has_stride(inner, &down, Stride::Far)
        && (is_contiguous(nest, inner) || last(nest).locality(&accesses) > down.locality(&accesses))
}

fn goes_in_step(rows: &Rows) -> bool {
    let (nest, inner) = (rows.nest, rows.inner);
    let is_simple = !inner.body().iter().any(|op| holds(op, &[Kind::For, Kind::ParFor, Kind::While, Kind::Alloc]));
    // A filter's window is often too short for vectors of its own. LLVM unrolls one of constant size.
    let is_window = is_contiguous(nest, inner)
        && inner.op().result_count() > 0
        && !outline::is_tiny(inner)
        && rows.prologue.len() <= SHORT_STEP;
    is_simple
        && rows.prologue_can_repeat()
        && !inner.trips().iter().any(|trips| last(nest).contains(*trips))
        && (is_window || goes_down(nest, inner))
}

fn in_stages(b: Builder, nest: Loop, outer: &[Value], [from, count]: [Value; 2], together: i64, code: Code) {
    b.repeat(b.divide_up(count, b.i64(together)), |b, tile| {
        let done = b.times(tile, b.i64(together));
        let columns = b.par_for(&[b.min(b.minus(count, done), b.i64(together))], &[], &[], |b, column, _| {
            let counters = [outer, &[b.plus(b.plus(from, done), column[0])]].concat();
            b.clone_block(nest.body(), &counters, &mut Mapping::default())
        });
        let stages = Stages::of(columns, is_long_loop).map(Stages::split).unwrap_or_default();
        for rows in stages.into_iter().filter_map(Rows::of).filter(goes_in_step) {
            let b = Builder::before(rows.nest.op());
            in_step(b, &rows, &[], [b.i64(0), rows.nest.trips()[0]], together, code);
            rows.nest.op().erase();
        }
    });
}

fn in_step(b: Builder, rows: &Rows, outer: &[Value], [from, count]: [Value; 2], together: i64, code: Code) {
    let inner = rows.inner;
    let down = Variation::of(inner.counters()[inner.depth() - 1]);
    let may_be_narrow = inner.depth() == 1
        && rows.nest.trips()[rows.nest.depth() - 1].as_int().is_none_or(|columns| columns < NARROW)
        && Access::within(inner.op()).iter().any(|access| down.stride(access) == Stride::Far);
    let capacity = b.min(count, b.i64(together));
    let waiting: Vec<_> =
        inner.inits().iter().map(|init| (b.alloc("carried", &[capacity], init.ty().bytes()), init.ty())).collect();
    let home = |buffer: Value, column| Address::new(buffer, &[column], &[capacity]);
    let read =
        |b: Builder, column| waiting.iter().map(|(buffer, ty)| b.load(&home(*buffer, column), *ty)).collect::<Vec<_>>();
    let write = |b: Builder, column, values: Vec<Value>| {
        values.into_iter().zip(&waiting).for_each(|(value, slot)| _ = b.store(value, &home(slot.0, column)))
    };
    b.repeat(b.divide_up(count, b.i64(together)), |b, tile| {
        let done = b.times(tile, b.i64(together));
        let (first, width) = (b.plus(from, done), b.min(b.minus(count, done), b.i64(together)));
        let begin = |b: Builder, column| rows.begin(b, &[outer, &[b.plus(first, column)]].concat());
        b.repeat(width, |b, column| write(b, column, begin(b, column).get_all(&inner.inits())));

        let trips = begin(b, b.i64(0)).get_all(&inner.trips());
        let steps = nest::iterations(b, &trips);
        let mut done = b.i64(0);
        // Takes as many whole turns as remain, if it applies.
        let mut advance = |at_once: i64, is_narrow: Option<Value>| {
            let (start, turns) = (done, b.quotient(b.minus(steps, done), b.i64(at_once)));
            let turns = is_narrow.map_or(turns, |applies| b.select(applies, turns, b.i64(0)));
            b.repeat(turns, |b, turn| {
                let across = b.repeat(width, |b, column| {
                    let (mut mapping, step) = (begin(b, column), b.plus(start, b.times(turn, b.i64(at_once))));
                    let one = |carried: Vec<Value>, more| {
                        let arguments = [b.delinearize(b.plus(step, b.i64(more)), &trips), carried].concat();
                        let next = b.clone_block(inner.body(), &arguments, &mut mapping);
                        if is_narrow.is_some() && more == 0 {
                            prefetch(b, inner, [inner, rows.nest], &mapping, column, at_once);
                        }
                        next
                    };
                    write(b, column, (0..at_once).fold(read(b, column), one));
                });
                is_narrow.inspect(|_| _ = keep_scalar(across));
            });
            done = b.plus(start, b.times(turns, b.i64(at_once)));
        };
        // Steps that store would have to be told apart at run time, and gain nothing.
        if code == Code::Fast && !has_side_effects(inner.op()) && inner.op().descendants().len() <= SHORT_STEP {
            if may_be_narrow {
                advance(NARROW_STEPS_AT_ONCE, Some(b.less(width, b.i64(NARROW))));
            }
            advance(STEPS_AT_ONCE, None);
        }
        advance(1, None);
        b.repeat(width, |b, column| rows.end(b, &read(b, column), &mut begin(b, column)));
    });
}
