//! Whether a legal merge pays. It saves a launch and a pass over memory, unless it costs a nest its mapping.

use std::collections::HashSet;

use hetc_dialects::par::Access;
use hetc_dialects::{Kind, Loop, Op};

use crate::analysis::effects::{captured, holds};
use crate::analysis::stride::{Stride, Variation};
use crate::contraction::is_product;
use crate::distribute::walks_down_columns;
use crate::rows::in_order::has_shared_search;
use crate::rows::{Rows, is_long_loop, is_row_chain, shared_loops};

/// A larger kernel runs short of registers and of parameters.
pub const MAX_OPERATIONS: usize = 1500;
const MAX_ARRAYS: usize = 32;

pub fn check_size(halves: [Loop; 2]) -> Result<(), String> {
    let ops = halves.map(Loop::op);
    let operations: usize = ops.iter().map(|op| op.descendants().len()).sum();
    let arrays = captured(&ops).into_iter().filter(|value| value.ty().is_buffer()).count();
    if operations > MAX_OPERATIONS || arrays > MAX_ARRAYS {
        return Err("one kernel of both would be too large".into());
    }
    Ok(())
}

pub fn check_mapping(merged: Loop, halves: [Loop; 2], shares_rows: bool) -> Result<(), String> {
    if halves.into_iter().any(is_product) {
        // A second sum would run after the tiles, once for each cell.
        let sums = |nest: Loop| shared_loops(nest).iter().filter(|inner| inner.op().result_count() > 0).count();
        let is_kept = halves.into_iter().any(|half| sums(half) >= sums(merged)) && is_product(merged);
        return if is_kept { Ok(()) } else { Err("the matrix product would lose its tiles".into()) };
    }
    let scatters = |half: Loop| holds(half.op(), &[Kind::Atomic]);
    if halves.iter().any(|half| scatters(*half)) && halves.iter().any(|it| !scatters(*it) && has_shared_search(*it)) {
        return Err("the histogram in one would keep the other's searches from running side by side".into());
    }
    let goes_down = |nest: Loop| nest.body().iter().any(|op| walks_down_columns(op, nest));
    if halves.into_iter().any(goes_down) && !goes_down(merged) {
        return Err("one walks along rows of memory and the other down columns".into());
    }
    // Beside an inner loop that many threads share, such a half would run on one of them.
    let is_single = |half: &Loop| half.depth() == merged.depth() && shared_loops(*half).is_empty();
    let is_light = |half: &Loop| half.op().descendants().into_iter().all(|op| !is_long_loop(op));
    if !shared_loops(merged).is_empty() && halves.iter().any(|half| is_single(half) && !is_light(half)) {
        return Err("the sequential loop in one would hold up the threads that share the other's inner loop".into());
    }
    let adds_only_scalar_work =
        |[wide, other]: [Loop; 2]| !can_fill_device(wide) && is_single(&other) && other.op().result_count() == 0;
    let is_no_worse = adds_only_scalar_work(halves) || adds_only_scalar_work([halves[1], halves[0]]);
    if can_fill_device(merged) || is_no_worse || shares_rows && is_row_chain(merged) {
        return Ok(());
    }
    Err("together they would leave too little parallel work where the outer loop is short".into())
}

/// Whether the inner loops of both halves touch one array.
pub fn shares_rows(merged: Loop, first_half: &HashSet<Op>) -> bool {
    let accesses = shared_loops(merged).into_iter().flat_map(|inner| {
        let along = Variation::of(inner.counters()[inner.depth() - 1]);
        Access::within(inner.op()).into_iter().filter(move |access| along.stride(access) != Stride::Fixed)
    });
    let (early, late): (Vec<_>, Vec<_>) = accesses.partition(|access| first_half.contains(&access.op));
    early.iter().any(|x| late.iter().any(|y| x.buffer() == y.buffer()))
}

/// Whether all of a nest's parallel work can be spread out, however few its rows.
fn can_fill_device(nest: Loop) -> bool {
    shared_loops(nest).is_empty() || Rows::of(nest).is_some_and(|rows| rows.can_split())
}
