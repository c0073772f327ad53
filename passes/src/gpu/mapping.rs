//! Chooses how the threads of a GPU share a nest: which way neighbouring threads walk, how many lanes a row
//! gets, and whether long rows are cut into pieces.

mod recurrences;

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Value};

use super::held_rows::{self, Held};
use super::kernel::{self, Layout};
use super::stencil::{self, Tiled};
use super::{Kernels, pairs, rounds, scratch, transpose, wide_access};
use crate::analysis::bounds::Bounds;
use crate::analysis::stride::{Stride, Variation};
use crate::rows::{Rows, Uneven, indexed_size};
use crate::tuning::{GPU_MAP_STEPS, GPU_NARROW_WAVE, GPU_REDUCTION_GROUPS, GPU_SHORT_ROW, GPU_STENCIL_ROWS};
use crate::{join_launches, nest};

/// The threads that one multiprocessor keeps in flight.
const RESIDENT_THREADS: i64 = 2048;
/// The fewest accesses that a lane makes in one piece of a reduction.
const REDUCTION_STEPS: i64 = 8;
/// A light row of no more stays whole.
const SHORT_REDUCTION_STEPS: i64 = 24;
/// About the most totals of pieces that one lane combines.
const FINISHING_STEPS: i64 = 16;
/// A map gives a row so few lanes that they need about this many steps. Then its last piece leaves few of them idle.
const MAP_ROW_STEPS: i64 = 8;
/// The length assumed of a row that only the data decides, unless the rows are so few that they need all their lanes.
const UNKNOWN_LENGTH: i64 = 16;
const FEW_ROWS: i64 = 1 << 13;
/// The fewest neighbouring columns that a group walks down.
const NARROWEST_ROWS: i64 = 8;

pub fn map_task(nest: Loop, kernels: &mut Kernels) {
    if join_launches::is_joined(nest) {
        return kernel::one_group::build(nest, kernels);
    }
    if let Some(rows) = Uneven::of(nest).filter(kernel::tiers::suits) {
        return kernel::tiers::map(rows, kernels);
    }
    match stencil::tile(nest, kernels.tuning.get(&GPU_STENCIL_ROWS)) {
        Some(Tiled { nest: tiled, keeps_original }) => {
            map_plainly(tiled, kernels);
            if keeps_original {
                map_plainly(nest, kernels);
            }
        }
        None => {
            held_rows::specialise(nest, kernels.threads(), |copy, held| map_held_rows(copy, held, kernels));
            transpose::tile(nest, kernels);
            map_plainly(pairs::join(nest), kernels);
        }
    }
}

fn map_held_rows(nest: Loop, held: &Held, kernels: &mut Kernels) {
    let (b, length) = (Builder::before(nest.op()), kernel::shared_loops(nest)[0].trips()[0]);
    let lanes = power_of_two(b, b.divide_up(length, b.i64((held.steps * held.width) as i64)), kernels.threads());
    let layout = Layout { lanes: b.max(lanes, b.i64(held.run())), lanes_adjacent: true };
    kernel::build_holding(nest, Some(layout), Some(held), kernels);
}

fn map_plainly(nest: Loop, kernels: &mut Kernels) {
    let inner = kernel::shared_loops(nest);
    let is_flat = inner.is_empty() && !scratch::is_needed(nest.op());
    if is_flat && nest.op().result_count() > 0 {
        return split(Rows::single(nest), true, kernels);
    }
    let is_streaming = is_flat && wide_access::lanes(nest) > 1;
    if is_streaming {
        return split(Rows::along_last_counter(nest), true, kernels);
    }
    if inner.is_empty() {
        recurrences::specialise(nest, kernels);
        return kernel::build(nest, None, kernels);
    }
    inner.into_iter().for_each(|inner| _ = nest::arrange(inner));
    let inner = kernel::shared_loops(nest);
    let lanes_adjacent = prefers_adjacent_lanes(nest, &inner);
    one_thread_for_each_row(nest, &inner, lanes_adjacent, kernels);
    match Rows::of(nest)
        .filter(|rows| rows.can_split() && kernel::shared_loops(nest) == [rows.inner] && !scratch::is_needed(nest.op()))
    {
        Some(rows) => {
            if !lanes_adjacent {
                join_aligned_columns(&rows, kernels);
            }
            split(rows, lanes_adjacent, kernels);
        }
        None if !lanes_adjacent && walks_along_lanes_too(&inner) => {
            // Rows that cannot be cut have only their lanes to fill the GPU with.
            let [across, along] = [false, true].map(|adjacent| choose_layout(nest, &inner, adjacent, kernels).lanes);
            let b = Builder::before(nest.op());
            let are_few = b.less(nest::iterations(b, &nest.trips()), b.i64(FEW_ROWS));
            let lanes = b.select(are_few, b.max(across, along), across);
            kernel::build(nest, Some(Layout { lanes, lanes_adjacent }), kernels);
        }
        None => map_rows(nest, lanes_adjacent, kernels),
    }
}

fn walks_along_lanes_too(inner: &[Loop]) -> bool {
    inner.iter().all(|inner| {
        let along = Variation::of(inner.counters()[inner.depth() - 1]);
        Access::within(inner.op()).iter().all(|access| along.stride(access) != Stride::Far)
    })
}

/// Maps a nest without cutting its rows.
pub fn map_rows(nest: Loop, lanes_adjacent: bool, kernels: &mut Kernels) {
    let inner = kernel::shared_loops(nest);
    let layout = (!inner.is_empty()).then(|| choose_layout(nest, &inner, lanes_adjacent, kernels));
    kernel::build(nest, layout, kernels);
}

/// Neighbouring threads take neighbouring rows, unless that scatters the accesses of the inner loops.
fn prefers_adjacent_lanes(nest: Loop, inner: &[Loop]) -> bool {
    let last = |nest: Loop| Variation::of(nest.counters()[nest.depth() - 1]);
    let across = last(nest);
    let gain = |inner: &Loop| {
        let accesses = Access::within(inner.op());
        let scatters = accesses.iter().any(|access| across.stride(access) == Stride::Far);
        if scatters { last(*inner).locality(&accesses) - across.locality(&accesses) } else { -1 }
    };
    inner.iter().map(gain).sum::<i64>() > 0
}

/// Where the rows alone fill the GPU, and sharing one out would cost more than it saves, each gets one thread:
/// if it is very short, or is a nest, whose counters would need a division each. The nest stays for other sizes.
fn one_thread_for_each_row(nest: Loop, inner: &[Loop], lanes_adjacent: bool, kernels: &mut Kernels) {
    let b = Builder::before(nest.op());
    let is_short = |inner: &Loop| b.less(length(b, *inner, nest), b.i64(kernels.tuning.get(&GPU_SHORT_ROW) + 1));
    let pays = if lanes_adjacent {
        b.all(inner.iter().map(is_short))
    } else {
        b.bool(inner.iter().any(|inner| inner.depth() > 1))
    };
    if nest.op().result_count() > 0 || pays.as_int() == Some(0) {
        return;
    }
    let is_full = b.less(rows_to_fill(b), nest::iterations(b, &nest.trips()));
    b.branch(b.and(pays, is_full), |b, suits| {
        match suits {
            true => {
                kernel::build(Loop::of(b.clone_op(nest.op(), &mut Mapping::default())).expect("a loop"), None, kernels)
            }
            false => b.insert(nest.op()),
        }
        Vec::new()
    });
}

/// With more rows than this, a thread for each keeps the GPU busy.
pub fn rows_to_fill(b: Builder) -> Value {
    b.times(b.processors(), b.i64(RESIDENT_THREADS / 4))
}

/// Where the sizes allow 16-byte loads across neighbouring rows, uses them. The nest stays for the other case.
fn join_aligned_columns(rows: &Rows, kernels: &mut Kernels) {
    let Some((lanes, wide)) = wide_access::across_rows(rows) else { return };
    let b = Builder::before(rows.nest.op());
    let widths = wide.iter().filter_map(|access| access.address.shape.last().copied()).chain(rows.nest.trips().pop());
    let is_aligned = b.all(widths.map(|width| b.equal(b.and(width, b.i64(lanes as i64 - 1)), b.i64(0))));
    b.branch(is_aligned, |b, is_aligned| {
        match is_aligned {
            true => Rows::of(wide_access::join_rows(b, rows, lanes, &wide))
                .into_iter()
                .for_each(|joined| split(joined, false, kernels)),
            false => b.insert(rows.nest.op()),
        }
        Vec::new()
    });
}

fn choose_layout(nest: Loop, inner: &[Loop], lanes_adjacent: bool, kernels: &Kernels) -> Layout {
    let (b, threads) = (Builder::before(nest.op()), kernels.threads());
    let rows = b.max(nest::iterations(b, &nest.trips()), b.i64(1));
    let steps = |inner: &Loop| {
        b.divide_up(length(b, *inner, nest), b.i64(if lanes_adjacent { wide_access::lanes(*inner) as i64 } else { 1 }))
    };
    let useful = power_of_two(b, inner.iter().map(steps).fold(b.i64(1), |most, steps| b.max(most, steps)), threads);
    let share = b.quotient(threads_in_flight(b, nest, lanes_adjacent, kernels), rows);
    let to_fill = power_of_two(b, share, threads);
    let reduces = inner.iter().any(|inner| inner.op().result_count() > 0);
    let wanted = match (lanes_adjacent, reduces) {
        // A warp's worth of neighbouring rows keeps the accesses whole.
        (false, _) => b.min(to_fill, b.quotient(b.i64(threads), b.min(power_of_two(b, rows, threads), b.i64(32)))),
        // Combining lanes costs more than a few accesses do.
        (true, true) => b.max(to_fill, b.max(b.min(b.quotient(useful, b.i64(4)), b.i64(32)), b.i64(2))),
        (true, false) => useful,
    };
    // Each warp's start and end take as many instructions as several of its rounds, so one wave of long warps is best.
    let in_one_wave = b.and(b.bool(is_one_wave(nest, lanes_adjacent, kernels)), b.less(b.i64(rounds::RUN - 1), share));
    let fitting = power_of_two(b, b.plus(b.shift_right(share, b.i64(1)), b.i64(1)), threads);
    Layout { lanes: b.min(b.select(in_one_wave, fitting, wanted), useful), lanes_adjacent }
}

fn is_one_wave(nest: Loop, lanes_adjacent: bool, kernels: &Kernels) -> bool {
    lanes_adjacent && rounds::is_narrow(nest) && kernels.tuning.get(&GPU_NARROW_WAVE) > 0
}

fn split(rows: Rows, lanes_adjacent: bool, kernels: &mut Kernels) {
    let b = Builder::before(rows.nest.op());
    let mut layout = choose_layout(rows.nest, &[rows.inner], lanes_adjacent, kernels);
    let map_steps = kernels.tuning.get(&GPU_MAP_STEPS);
    let width = if lanes_adjacent { wide_access::lanes(rows.inner) as i64 } else { 1 };
    let is_map = rows.inner.op().result_count() == 0 && rows.epilogue.is_empty() && lanes_adjacent;
    if is_map {
        let few = b.quotient(nest::iterations(b, &rows.inner.trips()), b.i64(width * MAP_ROW_STEPS));
        layout.lanes = b.min(layout.lanes, power_of_two(b, b.max(few, b.i64(32)), kernels.threads()));
    }
    if !lanes_adjacent {
        layout.lanes = b.max(layout.lanes, lanes_for_short_columns(b, &rows, kernels.threads()));
    }
    let step = b.times(layout.lanes, b.i64(width));
    let steps = if is_map {
        b.i64(map_steps)
    } else {
        let threads = b.times(b.min(nest::iterations(b, &rows.nest.trips()), b.i64(1 << 40)), layout.lanes);
        let wanted = b.times(b.processors(), b.i64(kernels.tuning.get(&GPU_REDUCTION_GROUPS) * kernels.threads()));
        // Rows that nearly fill the GPU are not worth a second kernel.
        let slack = b.i64(if is_one_wave(rows.nest, lanes_adjacent, kernels) { 2 } else { 1 });
        let is_full = b.less(b.quotient(threads_in_flight(b, rows.nest, lanes_adjacent, kernels), slack), threads);
        let pieces = b.select(is_full, b.i64(1), b.quotient(wanted, b.max(threads, b.i64(1))));
        let fewest = if kernel::is_light(rows.inner) { REDUCTION_STEPS } else { map_steps };
        let all = b.divide_up(nest::iterations(b, &rows.inner.trips()), step);
        // Nor are rows that take about as long as it would.
        let is_short = b.less(all, b.i64(if kernel::is_light(rows.inner) { SHORT_REDUCTION_STEPS + 1 } else { 0 }));
        b.max(b.select(is_short, all, b.divide_up(all, pieces)), b.i64(fewest))
    };
    let (main, finish) = rows.split(b.times(steps, step), !lanes_adjacent);
    kernel::build(main, Some(layout), kernels);
    finish.into_iter().for_each(|finish| combine_pieces(finish, lanes_adjacent, kernels));
}

/// A few short walks down columns wait for each load in turn, so narrower accesses by more lanes end sooner.
fn lanes_for_short_columns(b: Builder, rows: &Rows, threads: i64) -> Value {
    let (most, length) = (threads / NARROWEST_ROWS, nest::iterations(b, &rows.inner.trips()));
    let are_few = b.less(nest::iterations(b, &rows.nest.trips()), b.times(b.processors(), b.i64(2 * NARROWEST_ROWS)));
    let is_short = b.less(length, b.i64(most * SHORT_REDUCTION_STEPS + 1));
    b.select(b.and(are_few, is_short), power_of_two(b, b.quotient(length, b.i64(2)), most), b.i64(1))
}

/// The pieces' totals are few and in the cache, so a long walk costs more than scattered accesses do.
fn combine_pieces(nest: Loop, lanes_adjacent: bool, kernels: &mut Kernels) {
    let (b, inner) = (Builder::before(nest.op()), kernel::shared_loops(nest));
    if lanes_adjacent || inner.is_empty() {
        return map_rows(nest, lanes_adjacent, kernels);
    }
    let mut layout = choose_layout(nest, &inner, false, kernels);
    let enough = b.quotient(length(b, inner[0], nest), b.i64(FINISHING_STEPS));
    layout.lanes = b.max(layout.lanes, power_of_two(b, enough, kernels.threads()));
    kernel::build(nest, Some(layout), kernels);
}

fn threads_in_flight(b: Builder, nest: Loop, lanes_adjacent: bool, kernels: &Kernels) -> Value {
    let groups = Some(kernels.tuning.get(&GPU_NARROW_WAVE)).filter(|groups| *groups > 0).unwrap_or(3);
    let is_narrow = lanes_adjacent && rounds::is_narrow(nest);
    b.times(b.processors(), b.i64(if is_narrow { groups * kernel::THREADS } else { RESIDENT_THREADS }))
}

/// About how many iterations an inner loop has at most.
fn length(b: Builder, inner: Loop, nest: Loop) -> Value {
    let mut bounds = Bounds::new(b, nest.op());
    let are_few = b.less(nest::iterations(b, &nest.trips()), b.i64(FEW_ROWS));
    let most = |(trips, counter)| {
        bounds.greatest(trips).unwrap_or_else(|| {
            let unknown = b.i64(UNKNOWN_LENGTH);
            indexed_size(counter, nest.op()).map_or(unknown, |size| b.select(are_few, size, unknown))
        })
    };
    nest::iterations(b, &inner.trips().into_iter().zip(inner.counters()).map(most).collect::<Vec<_>>())
}

/// The least power of two that is at least `count`, but at most a group of `threads`.
pub fn power_of_two(b: Builder, count: Value, threads: i64) -> Value {
    let below = b.minus(b.max(b.min(count, b.i64(threads)), b.i64(1)), b.i64(1));
    b.shift_left(b.i64(1), b.minus(b.i64(64), b.unary(Kind::Ctlz, below)))
}
