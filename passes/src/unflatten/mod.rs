//! `unflatten`: recovers the axes of indices such as `i * n + j`.
//!
//! A nest gets a fast copy, behind a [`guard`] that each rewrite adds its conditions to:
//!
//! 1. An index that runs on is computed from the counters, and a row's range gets a fixed length ([`running`]).
//! 2. A loop whose counter is taken apart by `/` and `%` becomes two ([`split`]).
//! 3. Indices and ranges of 32 bits are computed in 64 ([`widen`]).
//! 4. An axis whose indices are rows and columns becomes two, and their checks go ([`axes`]).
//! 5. In what stays flat, the products are known not to wrap ([`strides`]).
//!
//! The guard stands before the outermost loop in which a stride is fixed: around a whole time loop, but inside the
//! stages of an FFT. Where a correct program may well fail it, as when its rows start at an odd offset, the other copy
//! gets a guard of its own, for the rewrites that make no axes.

mod axes;
mod blocks;
mod columns;
mod guard;
mod polynomial;
mod running;
mod sizes;
mod split;
mod strides;
mod widen;

use guard::Guard;
use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Block, Builder, Kind, Module, Op, Value};
use indexmap::IndexSet;
use sizes::Sizes;

use crate::analysis::effects::{holds, slice};
use crate::hoist_checks::Versions;
use crate::simplify::simplify;
use crate::{Options, Outcome, marks};

/// On a loop: what its verdict assumes, and the guard tests.
pub const PROVISO: &str = "proviso";
/// On a `par.size` that counts the rows of a flat array, which may be longer than they are together.
const LEAVES_TAIL: &str = "leaves_tail";

/// A shorter row of constant length is a record, whose fields the other passes take together.
const MIN_CONSTANT_PITCH: i64 = 16;

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func).into_iter().filter(|function| !function.has("library")) {
        if visit(function.block(0), None, Sizes::default()) {
            simplify(function);
        }
    }
    Ok(())
}

/// Whether the buffer may go on beyond the elements of the address's shape.
pub fn may_leave_tail(address: &Address) -> bool {
    let is_declared =
        |rows| address.buffer.defined_by(Kind::Alloc).is_some_and(|it| it.operands().first() == Some(rows));
    let is_marked = |rows: &Value| rows.definition().is_some_and(|size| size.has(LEAVES_TAIL));
    address.shape.first().is_some_and(|rows| is_marked(rows) && !is_declared(rows))
}

/// `outer` is the nearest loop around that was considered. Returns whether any nest was tried.
fn visit(block: Block, outer: Option<Op>, mut sizes: Sizes) -> bool {
    let mut has_tried = false;
    for mut op in block.ops().into_iter().filter(|op| op.kind() != Kind::Kernel && !op.has(marks::VERSIONED)) {
        sizes.note(op);
        let is_candidate = matches!(op.kind(), Kind::For | Kind::While) && !holds(op, &[Kind::Kernel]);
        if is_candidate && has_clue(op, outer) {
            (op, has_tried) = (rewrite(op, &sizes, outer.is_none(), true), true);
        }
        for inner in op.blocks() {
            has_tried |= visit(inner, if is_candidate { Some(op) } else { outer }, sizes.clone());
        }
    }
    has_tried
}

/// Returns the copy that is expected to run.
fn rewrite(nest: Op, sizes: &Sizes, is_outermost: bool, recovers_axes: bool) -> Op {
    let versions = Versions::of(nest);
    let mut guard = Guard::new(versions.branch, sizes.clone());
    split::spell_shifts_as_products(&guard);
    let has_wide_ranges = widen::ranges(&mut guard);
    blocks::spell_ends(&guard);
    let is_reshaped = running::close_indices(&mut guard) | running::fix_lengths(&mut guard);
    let has_split = recovers_axes && split::by_divisions(&mut guard, is_outermost);
    let has_widened = widen::indices(&mut guard) || has_wide_ranges;
    let axes = if recovers_axes { axes::recover(&mut guard) } else { Vec::new() };
    let has_strides = strides::secure(&mut guard, !recovers_axes);
    // Inside a loop that may be parallel, a branch must pay for breaking up the nest.
    let helps_stores = has_split || has_strides || axes.contains(&true);
    let pays = helps_stores || is_outermost && (is_reshaped || has_widened || !axes.is_empty());
    if !pays || guard.finish().as_int() == Some(0) {
        versions.branch.erase();
        return nest;
    }
    let fast = versions.fast();
    let other = versions.keep(!guard.is_doubtful);
    if guard.is_doubtful && recovers_axes {
        rewrite(other, sizes, is_outermost, false);
    }
    fast
}

/// Whether an index is worked out in a way that some rewrite knows, from a stride that only this loop holds fixed.
fn has_clue(nest: Op, outer: Option<Op>) -> bool {
    let indices: IndexSet<_> = Access::within(nest).into_iter().flat_map(|access| access.address.indices).collect();
    let is_stride = |value: &Value| {
        !value.is_defined_inside(nest)
            && value.as_int().is_none_or(|constant| constant >= MIN_CONSTANT_PITCH)
            && outer.is_none_or(|outer| value.is_defined_inside(outer))
    };
    let ops: IndexSet<_> = indices.iter().flat_map(|index| slice(*index, nest)).collect();
    let mut inputs = ops.iter().flat_map(|op| op.operands()).chain(indices.iter().copied());
    let runs_on =
        outer.is_none() && inputs.any(|value| value.is_defined_inside(nest) && running::is_running_index(value));
    runs_on
        || ops.into_iter().any(|op| match op.kind() {
            Kind::MulI | Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI => op.operands().iter().any(is_stride),
            Kind::ShlI | Kind::ShrSI | Kind::ShrUI | Kind::AndI => {
                !op.operand(1).is_constant() && is_stride(&op.operand(1))
            }
            Kind::TruncI => outer.is_none() && op.result(0).ty().bits() == 32,
            _ => false,
        })
}

/// The first place where the value is available.
fn after(value: Value) -> Builder {
    value.definition().map_or_else(|| Builder::at_start(value.block()), Builder::after)
}
