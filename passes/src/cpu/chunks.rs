//! Cuts a nest into chunks of consecutive iterations.

use hetc_dialects::par::Address;
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Value};

use super::widen::{self, Widened};
use super::{Workers, columns, short_rows};
use crate::analysis::bounds::{Bounds, can_bound};
use crate::rows::{LongRows, Pieces, Rows, Uneven, combine_partials, device_scratch, indexed_size, is_data, weight};
use crate::tuning::{CPU_CHUNKS_PER_THREAD, CPU_COLUMNS, CPU_GRAIN};
use crate::{Tuning, nest, outline};

/// A long nest has at least one chunk for so much work: a failure then stops it soon, and float sums stay accurate.
const MAX_CHUNK_WORK: i64 = 1 << 22;
const MAX_CHUNKS: i64 = 1 << 16;
/// The iterations assumed of a loop whose length is not known at the fork.
const UNKNOWN_TRIPS: i64 = 32;
/// Where the lengths of loops vary, each thread gets so many times more chunks.
const UNEVEN_CHUNKS: i64 = 4;
const PIECES: Pieces = Pieces { length: 1 << 15, fewest_entries: 1 << 18 };
/// The most columns for which each piece of a column reduction keeps its own totals.
const MAX_PIECE_COLUMNS: i64 = 1 << 14;

pub fn map_task(nest: Loop, workers: &mut Workers) {
    let (b, tuning) = (Builder::before(nest.op()), workers.tuning);
    let wanted = chunks_for(b, nest, tuning);
    let uneven = Uneven::of(nest).filter(|rows| rows.columns().is_none());
    let long_rows = uneven.and_then(|rows| LongRows::cut(&rows, PIECES, b.less(b.i64(1), b.processors())));
    if let Some(LongRows { plan, pieces, .. }) = long_rows {
        fork_as(plan, chunks_for(Builder::before(plan.op()), plan, tuning), Code::Compact, workers);
        fork_as(pieces, pieces.trips()[0], Code::Compact, workers);
        return fork(nest, wanted, workers);
    }
    let Some(rows) = Rows::of(nest).filter(|rows| rows.can_split() && !outline::is_tiny(rows.inner)) else {
        return fork(nest, wanted, workers);
    };
    // Rows are cut if they are too few for the threads, or if whole columns would be narrow strips of memory.
    let (count, length) =
        (b.max(nest::iterations(b, &nest.trips()), b.i64(1)), nest::iterations(b, &rows.inner.trips()));
    let goes_down_columns = columns::suits(&rows);
    if rows.inner.depth() > 1 {
        if goes_down_columns || nest.trips().iter().any(|trips| trips.as_int().is_some_and(|it| it >= MAX_CHUNKS)) {
            return fork(nest, wanted, workers);
        }
        peel_first_counter(nest::arrange(rows.inner));
        super::dots::spell_out_blocks(nest);
        return map_task(nest, workers);
    }
    let most = b.min(wanted, b.times(b.processors(), b.i64(tuning.get(&CPU_CHUNKS_PER_THREAD))));
    let pieces = match goes_down_columns {
        true => b.select(b.less(b.i64(MAX_PIECE_COLUMNS), count), b.i64(1), b.min(most, b.quotient(length, b.i64(64)))),
        false => b.quotient(wanted, count),
    };
    let pieces = b.max(pieces, b.i64(1));
    let piece_length = b.max(b.divide_up(length, pieces), b.i64(1));
    let chunks = match goes_down_columns {
        true => b.select(b.less(b.times(b.processors(), b.i64(2)), pieces), b.divide_up(length, piece_length), most),
        false => wanted,
    };
    let (main, finish) = rows.split(piece_length, true);
    fork(main, chunks, workers);
    if let Some(finish) = finish {
        fork_as(finish, chunks_for(Builder::before(finish.op()), finish, tuning), Code::Compact, workers);
    }
}

/// Makes a loop of a nest's first counter around one of the others, so that it can be cut without any division.
fn peel_first_counter(nest: Loop) {
    let (trips, reductions) = (nest.trips(), nest.reductions());
    if trips.len() > 1 {
        let outer = Builder::before(nest.op()).par_for(&trips[..1], &reductions, &nest.inits(), |b, first, carried| {
            let inner = b.par_for(&trips[1..], &reductions, carried, |b, rest, carried| {
                b.absorb_block(nest.body(), &[first, rest, carried].concat())
            });
            inner.op().results()
        });
        nest.op().replace_with(&outer.op().results());
    }
}

/// Whether a nest has enough work to repay the time that copies of its loops take to compile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Fast,
    Compact,
}

/// Replaces the nest by a fork of about `wanted` chunks.
pub fn fork(nest: Loop, wanted: Value, workers: &mut Workers) {
    fork_as(nest, wanted, Code::Fast, workers);
}

pub fn fork_as(nest: Loop, wanted: Value, code: Code, workers: &mut Workers) {
    let (b, reductions, trips) = (Builder::before(nest.op()), nest.reductions(), nest.trips());
    let (rows, together) = (Rows::of(nest).filter(columns::suits), workers.tuning.get(&CPU_COLUMNS));
    let short = Rows::of(nest).filter(|short| code == Code::Fast && rows.is_none() && short_rows::suits(short));
    let is_free = code == Code::Fast && short.is_none() && (rows.is_none() || widen::is_window_on_pixels(nest));
    let wide = is_free.then(|| Widened::of(nest)).flatten();
    let (total, trips) = (nest::iterations(b, &trips), wide.as_ref().map_or(trips, |wide| wide.trips(b)));
    let size = b.max(b.divide_up(total, b.max(wanted, b.i64(1))), b.i64(1));
    let size = wide.as_ref().map_or(size, |wide| wide.chunk_size(b, size, total));
    let chunks = b.divide_up(total, size);
    let partials: Vec<_> =
        nest.inits().iter().map(|init| device_scratch(b, "partials", chunks, init.ty().bytes())).collect();
    workers.fork(b, chunks, |b, chunk| {
        let start = b.times(chunk, size);
        let end = b.min(b.plus(start, size), total);
        let totals = each_stretch(
            b,
            &trips,
            start..end,
            &b.neutrals(&reductions, &nest.inits()),
            |b, outer, from, count, carried| {
                if let Some(wide) = &wide {
                    return wide.build(b, outer, [from, count], carried);
                }
                if let Some(rows) = &rows {
                    columns::build(b, rows, outer, from, count, together, code);
                    return Vec::new();
                }
                let done = short.as_ref().map_or(b.i64(0), |rows| short_rows::build(b, rows, outer, from, count));
                let (from, count) = (b.plus(from, done), b.minus(count, done));
                b.fold(count, carried, |b, step, carried| {
                    b.clone_block(
                        nest.body(),
                        &[outer, &[b.plus(from, step)], carried].concat(),
                        &mut Mapping::default(),
                    )
                })
            },
        );
        totals
            .into_iter()
            .zip(&partials)
            .for_each(|(total, buffer)| _ = b.store(total, &Address::new(*buffer, &[chunk], &[chunks])));
    });
    wide.into_iter().for_each(Widened::finish);
    if reductions.is_empty() {
        return nest.op().erase();
    }
    let finish = Rows::single(combine_partials(b, nest, &partials, chunks)).nest;
    let (b, after) = (Builder::before(finish.op()), Builder::after(finish.op()));
    partials.into_iter().for_each(|buffer| _ = after.effect(Kind::Free, &[buffer]));
    workers.fork(b, b.i64(1), |b, only| _ = b.absorb_block(finish.body(), &[only]));
    finish.op().erase();
}

/// Walks a range of a nest's iterations in stretches along its last counter. `body` gets the other counters,
/// and the stretch's start and length.
fn each_stretch(
    b: Builder,
    trips: &[Value],
    range: std::ops::Range<Value>,
    inits: &[Value],
    body: impl FnOnce(Builder, &[Value], Value, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let (width, outer) = trips.split_last().expect("a nest has a counter");
    if outer.is_empty() {
        return body(b, &[], range.start, b.minus(range.end, range.start), inits);
    }
    let first = b.quotient(range.start, *width);
    b.fold(b.minus(b.divide_up(range.end, *width), first), inits, |b, step, carried| {
        let row = b.plus(first, step);
        let from = b.max(b.minus(range.start, b.times(row, *width)), b.i64(0));
        let to = b.min(b.minus(range.end, b.times(row, *width)), *width);
        body(b, &b.delinearize(row, outer), from, b.minus(to, from), carried)
    })
}

pub fn chunks_for(b: Builder, nest: Loop, tuning: &Tuning) -> Value {
    let work = nest::iterations(b, &[nest::iterations(b, &nest.trips()), cost(b, nest.body(), nest)]);
    let mut lengths = nest.op().descendants().into_iter().filter_map(Loop::of).flat_map(Loop::trips);
    let varies = lengths.any(|trips| trips.is_defined_inside(nest.op()) && !trips.is_constant());
    let each = tuning.get(&CPU_CHUNKS_PER_THREAD) * if varies { UNEVEN_CHUNKS } else { 1 };
    let for_threads = b.min(b.quotient(work, b.i64(tuning.get(&CPU_GRAIN))), b.times(b.processors(), b.i64(each)));
    let for_balance = b.quotient(sparse_work(b, nest), b.i64(tuning.get(&CPU_GRAIN)));
    let many = b.min(b.max(b.quotient(work, b.i64(MAX_CHUNK_WORK)), for_balance), b.i64(MAX_CHUNKS));
    b.max(b.max(for_threads, many), b.i64(1))
}

/// Roughly the operations in the loops whose lengths are data, if between them they walk an array once. Any chunk may
/// have many times its share, so those of such a nest are as small as pays, and threads take them as they fall idle.
fn sparse_work(b: Builder, nest: Loop) -> Value {
    let loops = nest.op().descendants().into_iter().filter_map(Loop::of);
    let sparse = loops.filter(|inner| is_data(inner.trips()[0], nest));
    let work = |inner: Loop| Some([indexed_size(inner.counters()[0], nest.op())?, cost(b, inner.body(), nest)]);
    sparse.filter_map(work).fold(b.i64(0), |most, factors| b.max(most, nest::iterations(b, &factors)))
}

/// Roughly how many operations one run of a block is.
fn cost(b: Builder, block: Block, nest: Loop) -> Value {
    block.iter().flat_map(|op| op.blocks()).fold(b.i64(weight(block)), |sum, inner| {
        let owner = inner.owner();
        let known = |trips: Value| match trips.as_int() {
            _ if !trips.is_defined_inside(nest.op()) => trips,
            Some(constant) => b.i64(constant),
            // Half of the most, as in a triangle.
            None if can_bound(trips, nest.op()) => {
                let mut bounds = Bounds::new(b, nest.op());
                let most = b.max(bounds.of(trips).1, b.i64(0));
                b.select(bounds.are_valid, b.divide_up(most, b.i64(2)), b.i64(UNKNOWN_TRIPS))
            }
            None => b.i64(UNKNOWN_TRIPS),
        };
        let mut factors: Vec<_> = Loop::of(owner).into_iter().flat_map(Loop::trips).map(known).collect();
        factors.extend((owner.kind() == Kind::While).then(|| b.i64(UNKNOWN_TRIPS)));
        factors.push(cost(b, inner, nest));
        b.plus(sum, b.min(nest::iterations(b, &factors), b.i64(1 << 40)))
    })
}
