//! Shares out the scans in a nest's rows.
//!
//! | Rows | Mapping |
//! |---|---|
//! | Very short | A thread for each, as written |
//! | Down neighbouring columns, or several levels and no array | A thread for each piece of one |
//! | With loops in an iteration, or several levels | In [`stages`], with the states in memory |
//! | Any other | Groups that take a [`tile`] at a time, in the [`passes`] that the length calls for |

mod group;
mod look_back;
mod passes;
mod stages;
mod tile;

use hetc_dialects::par::{Access, fits_on_stack};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use super::{Kernels, kernel, mapping};
use crate::analysis::effects::holds;
use crate::analysis::stride::{Stride, Variation};
use crate::scan::{self, Frame, Scan, combiners, in_pieces};
use crate::{nest, outline};

/// A row no longer than this gets one thread.
const SHORT_ROW: i64 = 24;
/// Fewer columns than this fill no sector of memory.
const FEWEST_COLUMNS: i64 = 8;
/// The threads for each multiprocessor that walk down columns, and the bounds on a column's pieces.
const COLUMN_THREADS: i64 = 1024;
const MOST_COLUMN_PIECES: i64 = 512;
const SHORTEST_COLUMN_PIECE: i64 = 32;
/// Each piece combines all before it, so there are more than that only where they are this long.
const LONGEST_PIECE: i64 = 1 << 13;

pub(super) fn implement(stub: Op, kernels: &mut Kernels) {
    for found in stub.block(0).ops().into_iter().filter_map(Loop::parallel) {
        scan::ready_columns(found);
        if Frame::scan_of(found).is_some() {
            // A mapping may leave loops of dispatches, which the caller must not take for more nests.
            outline::group(Builder::before(found.op()), |b| b.insert(found.op()));
            map(found, kernels);
        }
    }
    combiners::inline_all(stub);
}

fn map(nest: Loop, kernels: &mut Kernels) {
    let Some(scan) = Frame::scan_of(nest) else { return map_as_written(nest, kernels) };
    let (b, length) = (Builder::before(nest.op()), scan.nest.trips()[0]);
    let has_heavy_steps = scan.nest.op().descendants().into_iter().any(is_heavy);
    // A thread that fails leaves its group with wrong states. In stages, nothing runs on those.
    let may_stray = scan.nest.op().has(scan::UNCHECKED) && holds(nest.op(), &[Kind::Check]);
    let (is_light, rows) =
        (scan.levels.len() == 1 && !has_heavy_steps && !may_stray, nest::iterations(b, &nest.trips()));
    let are_enough = b.or(b.bool(!has_heavy_steps), b.less(b.times(b.processors(), b.i64(COLUMN_THREADS)), rows));
    let are_short = b.all([b.bool(rows.as_int() != Some(1)), b.less(length, b.i64(SHORT_ROW + 1)), are_enough]);
    divert(nest, b.or(are_short, b.invert(Frame::allows(b, &scan))), |copy| map_as_written(copy, kernels));
    // Stages would take memory for each iteration, and here nothing bounds their number.
    if !is_light && !has_heavy_steps && Access::within(scan.nest.op()).is_empty() {
        return map_in_pieces(nest, kernels);
    }
    if goes_down_columns(nest, &scan) {
        let b = Builder::before(nest.op());
        divert(nest, b.less(b.i64(FEWEST_COLUMNS - 1), nest.trips()[nest.depth() - 1]), |copy| {
            map_in_pieces(copy, kernels)
        });
    }
    Frame::replace(nest, &scan, kernels, map, |frame, kernels| match is_light {
        true => passes::build_light(frame, &scan, kernels),
        false => stages::build(frame, &scan, kernels),
    });
}

/// Has a copy of the nest run instead under a condition.
fn divert(nest: Loop, condition: Value, map: impl FnOnce(Loop)) {
    if condition.as_int() == Some(0) {
        return;
    }
    let mut copy = None;
    Builder::before(nest.op()).branch(condition, |b, holds| {
        match holds {
            true => copy = Loop::of(b.clone_op(nest.op(), &mut Mapping::default())),
            false => b.insert(nest.op()),
        }
        Vec::new()
    });
    map(copy.expect("a loop"));
}

fn map_as_written(nest: Loop, kernels: &mut Kernels) {
    combiners::inline_all(nest.op());
    mapping::map_task(nest::arrange(nest), kernels);
}

fn map_in_pieces(nest: Loop, kernels: &mut Kernels) {
    let scan = Frame::scan_of(nest).expect("a nest with a scan");
    Frame::replace(nest, &scan, kernels, map, |frame, kernels| {
        let b = Builder::before(nest.op());
        let to_fill = b.quotient(b.times(b.processors(), b.i64(COLUMN_THREADS)), b.max(frame.rows, b.i64(1)));
        let most = b.min(b.quotient(frame.length, b.i64(SHORTEST_COLUMN_PIECE)), b.i64(MOST_COLUMN_PIECES));
        let most = b.max(most, b.quotient(frame.length, b.i64(LONGEST_PIECE)));
        in_pieces(frame, &scan, b.max(b.min(to_fill, most), b.i64(1)), &mut |b, count, body| {
            let each = b.par_for(&[count], &[], &[], |b, number, _| {
                body(b, number[0]);
                Vec::new()
            });
            kernel::build(each, None, kernels);
        });
    });
}

/// Whether neighbouring rows share memory better than neighbouring iterations do.
fn goes_down_columns(nest: Loop, scan: &Scan) -> bool {
    let [across, down] = [nest.counters()[nest.depth() - 1], scan.nest.counters()[0]].map(Variation::of);
    let accesses = Access::within(scan.nest.op());
    accesses.iter().any(|access| down.stride(access) == Stride::Far && across.stride(access) == Stride::Unit)
        && across.locality(&accesses) > down.locality(&accesses)
}

/// Whether an iteration that holds it may be worth more than one thread, or needs memory.
fn is_heavy(op: Op) -> bool {
    op.kind() == Kind::Alloc && !fits_on_stack(op) || Loop::of(op).is_some_and(|inner| !outline::is_tiny(inner))
}
