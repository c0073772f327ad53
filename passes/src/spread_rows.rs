//! `spread-rows`: the *passes* of a row, which are the parallel loops directly in it, run on one group or one thread.
//! That wastes a device on a few long rows, such as an attention's heads. For such sizes each pass becomes a nest of
//! its own, whose inner loops then supply the threads.

use hetc_dialects::par::Address;
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Module, Op, Value};

use crate::analysis::bounds::{Bounds, can_bound};
use crate::distribute::stages::Stages;
use crate::rows::{Rows, Uneven, indexed_size, is_long_loop, may_outrun_failure, shared_loops};
use crate::simplify::simplify;
use crate::{Options, Outcome, marks, nest, scan};

/// On a branch whose first side has the parts of a nest. Its other side is right whatever the condition.
pub const SPREAD: &str = "spread";

/// So many rows for each processor keep a device busy enough, and no device needs more than so many in all.
const ROWS_PER_PROCESSOR: i64 = 2;
const ENOUGH_ROWS: i64 = 1024;
/// A group gets through about this many elements in the time that a pass takes to launch.
const ELEMENTS_PER_PASS: i64 = 1 << 14;
/// A pass with loops of its own leaves them to single threads, which takes so many times longer.
const NESTED_COST: i64 = 4;
/// The most that the private arrays of all rows may take.
const MAX_BYTES: i64 = 1 << 28;

pub fn run(module: Module, _: &Options) -> Outcome {
    module.items(Kind::Func).into_iter().filter(|function| function.has("signature")).for_each(|it| visit(it.block(0)));
    Ok(())
}

fn visit(block: Block) {
    let is_settled = |op: &Op| op.kind() == Kind::Kernel || op.has(SPREAD) || op.has(marks::LIKELY_TO_FAIL);
    for op in block.ops().into_iter().filter(|op| !is_settled(op)) {
        match Loop::parallel(op) {
            Some(found) => _ = add_alternative(found),
            None if op.has(marks::VERSIONED) => visit(op.block(0)),
            None => op.blocks().into_iter().for_each(visit),
        }
    }
}

fn add_alternative(nest: Loop) -> Option<()> {
    let passes = passes(nest);
    // Each target cuts a lone pass into pieces, if it can.
    let is_cut_anyway =
        passes.len() == 1 && (Rows::of(nest).is_some_and(|rows| rows.can_split()) || Uneven::of(nest).is_some());
    let has_scan = nest.op().descendants().into_iter().any(scan::is_marked);
    (!passes.is_empty() && !is_cut_anyway && !has_scan && !may_outrun_failure(nest.op(), nest)).then_some(())?;

    let b = Builder::before(nest.op());
    let (rows, mut bounds) = (nest::iterations(b, &nest.trips()), Bounds::new(b, nest.op()));
    let elements = passes.iter().fold(b.i64(0), |sum, pass| b.plus(sum, elements(*pass, nest.op(), &mut bounds)));
    let is_long = b.less(b.i64(passes.len() as i64 * ELEMENTS_PER_PASS), elements);
    // Only as a nest of its own does a pass with inner loops get the mapping that suits its accesses.
    let is_nested = b.bool(passes.len() > 1 && passes.iter().any(|pass| !shared_loops(*pass).is_empty()));
    let might_pay = b.all([is_long, b.less(b.i64(0), rows), b.or(is_nested, b.less(rows, b.i64(ENOUGH_ROWS)))]);
    (might_pay.as_int() != Some(0)).then_some(())?;

    let mut copy = nest;
    let results = b.branch(might_pay, |b, spreads| {
        let own = Loop::of(b.clone_op(nest.op(), &mut Mapping::default())).expect("a loop");
        copy = if spreads { own } else { copy };
        own.op().results()
    });
    let branch = copy.op().parent()?.with_flag(SPREAD, true);
    let copy = reduce_afterwards(copy);
    let stages = Stages::of(copy, |op| self::passes(copy).iter().any(|pass| pass.op() == op));
    if stages.is_none() && (passes.len() > 1 || results.is_empty()) {
        branch.erase();
        return None;
    }
    let b = Builder::before(branch);
    let bytes = stages.as_ref().and_then(|stages| stages.array_bytes(b)).unwrap_or_else(|| b.i64(0));
    let fit = b.less(nest::iterations(b, &[rows, b.max(bytes, b.i64(8))]), b.i64(MAX_BYTES));
    let are_few = b.less(rows, b.times(b.processors(), b.i64(ROWS_PER_PROCESSOR)));
    branch.set_operand(0, b.all([might_pay, b.or(is_nested, are_few), fit]));
    stages.into_iter().for_each(|stages| _ = stages.split());
    nest.op().replace_with(&results);
    simplify(branch);
    nest::collapse_all(branch);
    Some(())
}

fn passes(nest: Loop) -> Vec<Loop> {
    shared_loops(nest).into_iter().filter(|inner| inner.op().parent() == Some(nest.op())).collect()
}

/// About the most work that a loop has in one row.
fn elements(pass: Loop, nest: Op, bounds: &mut Bounds) -> Value {
    let b = Builder::before(nest);
    let most = |(trips, counter)| match can_bound(trips, nest) {
        true => Some(bounds.of(trips).1),
        false => indexed_size(counter, nest),
    };
    let mut factors: Vec<_> = pass.trips().into_iter().zip(pass.counters()).filter_map(most).collect();
    let inner = pass.body().iter().filter(|op| is_long_loop(*op)).filter_map(Loop::of);
    factors.push(inner.fold(b.i64(1), |most, it| b.max(most, b.times(elements(it, nest, bounds), b.i64(NESTED_COST)))));
    b.min(nest::iterations(b, &factors), b.i64(1 << 40))
}

/// Has each row store what it gives the nest's accumulators, for a second nest to combine. Returns the first.
fn reduce_afterwards(nest: Loop) -> Loop {
    let (b, trips, reductions, inits) = (Builder::before(nest.op()), nest.trips(), nest.reductions(), nest.inits());
    if inits.is_empty() {
        return nest;
    }
    let (terms, neutrals): (Vec<_>, _) = (
        inits.iter().map(|init| b.alloc("terms", &trips, init.ty().bytes())).collect(),
        b.neutrals(&reductions, &inits),
    );
    let rows = b.par_for(&trips, &[], &[], |b, row, _| {
        let own = b.absorb_block(nest.body(), &[row, &neutrals].concat());
        own.into_iter().zip(&terms).for_each(|(term, array)| _ = b.store(term, &Address::new(*array, row, &trips)));
        Vec::new()
    });
    let totals = b.par_for(&trips, &reductions, &inits, |b, row, carried| {
        let own = terms.iter().zip(carried).map(|(array, like)| b.load(&Address::new(*array, row, &trips), like.ty()));
        b.combine(&reductions, carried, &own.collect::<Vec<_>>())
    });
    nest.op().replace_with(&totals.op().results());
    rows
}
