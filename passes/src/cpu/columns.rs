//! Runs many rows of a nest in step, for when each row walks down a column of memory. The innermost loop then
//! goes across the rows, where memory is contiguous, and their carried values wait in small arrays.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Value};

use super::chunks::Code;
use super::short_rows::{keep_scalar, prefetch};
use crate::analysis::effects::holds;
use crate::analysis::stride::{Stride, Variation};
use crate::rows::Rows;
use crate::{nest, outline};

/// A row takes this many steps for each load and store of its carried values, if a step is short.
const STEPS_AT_ONCE: i64 = 4;
const SHORT_STEP: usize = 24;
/// Fewer columns than this fill no vector. A scalar copy takes them, with longer steps.
const NARROW: i64 = 16;
const NARROW_STEPS_AT_ONCE: i64 = 8;

pub fn suits(rows: &Rows) -> bool {
    let last = |nest: Loop| Variation::of(nest.counters()[nest.depth() - 1]);
    let (across, down, inner) = (last(rows.nest), last(rows.inner), rows.inner);
    let accesses = Access::within(inner.op());
    let any = |along: &Variation, stride| accesses.iter().any(|access| along.stride(access) == stride);
    let is_simple = !inner.body().iter().any(|op| holds(op, &[Kind::For, Kind::ParFor, Kind::While, Kind::Alloc]));
    let is_contiguous = any(&across, Stride::Unit) && !any(&across, Stride::Far) && !any(&across, Stride::Short);
    // A filter's window is often too short for vectors of its own. LLVM unrolls one of constant size.
    let is_window =
        is_contiguous && inner.op().result_count() > 0 && !outline::is_tiny(inner) && rows.prologue.len() <= SHORT_STEP;
    let goes_down = any(&down, Stride::Far) && (is_contiguous || across.locality(&accesses) > down.locality(&accesses));
    is_simple
        && rows.prologue_can_repeat()
        && !inner.trips().iter().any(|trips| across.contains(*trips))
        && (is_window || goes_down)
}

/// Builds the `count` rows from `from` along the nest's last counter, so many `together`.
pub fn build(b: Builder, rows: &Rows, outer: &[Value], from: Value, count: Value, together: i64, code: Code) {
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
        if code == Code::Fast && inner.op().descendants().len() <= SHORT_STEP {
            if may_be_narrow {
                advance(NARROW_STEPS_AT_ONCE, Some(b.less(width, b.i64(NARROW))));
            }
            advance(STEPS_AT_ONCE, None);
        }
        advance(1, None);
        b.repeat(width, |b, column| rows.end(b, &read(b, column), &mut begin(b, column)));
    });
}
