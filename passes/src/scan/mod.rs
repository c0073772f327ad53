//! Scans, filters, and reductions that must keep their order.
//!
//! Such a loop carries only [`accumulators`], perhaps through memory ([`recurrences`]), and its iterations meet in
//! nothing else ([`plan`], [`streams`]). So any run of iterations has a [`summary`], summaries combine ([`monoid`]),
//! and once the state before an iteration is known, the iteration can run as it was written.
//!
//! The loop stays an `scf.for`, which is right on any one thread. It is marked, and stands directly in a `par.for` of
//! *rows* ([`frame`]), which has one if the loop was on the host. The stubs share it out.

mod accumulators;
mod checks;
pub mod combiners;
mod culprit;
mod detach;
mod frame;
mod inductions;
mod influence;
mod keyed;
mod monoid;
mod pieces;
mod plan;
mod positions;
mod recurrences;
mod sieve;
mod streams;
mod summary;
mod table;
mod vectors;

pub use accumulators::Scan;
pub use frame::Frame;
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexSet;
use influence::Influence;
pub use monoid::Monoid;
pub use pieces::in_pieces;
use plan::Plan;

pub use sieve::sieve_filters;
pub use table::Table;

use crate::analysis::effects::{holds, lacks_checks};
use crate::analysis::stride::{Stride, Variation};
use crate::parallelize::judgement::Judgement;
use crate::parallelize::{Verdict, verdict};
use crate::promote_scalars::mentions::MENTIONS;
use crate::{Options, marks, outline, wavefront};

/// On a loop that was judged to be one of these.
const CANDIDATE: &str = "may_scan";
/// On a loop that is ready to be shared out: the most iterations for which that is right.
const SCAN: &str = "scan";
/// On such a loop, if it may use a running value as an index without a check.
pub const UNCHECKED: &str = "trusts_states";
/// A loop of at most this many iterations is not worth sharing out.
const SHORT: i64 = 32;

/// A better verdict on a loop, if it has one of these patterns.
pub fn reconsider(nest: Loop, judgement: Judgement, strict_float: bool) -> Judgement {
    let (op, is_promised) = (nest.op(), nest.op().has(marks::USER_REDUCTION));
    op.remove_attr(CANDIDATE);
    let breaks_promise = op.has(marks::PROMISED) && judgement.is_certain;
    let is_open = is_promised || judgement.verdict == Verdict::Sequential && !breaks_promise;
    if !is_open || op.has(marks::IN_ORDER) || op.has(marks::LIKELY_TO_FAIL) {
        return judgement;
    }
    if let Some(plain) =
        (is_promised && combiners::calls(op).is_empty()).then(|| unpromised(nest, strict_float)).flatten()
    {
        return plain;
    }
    let is_solved = !is_promised && inductions::solve(nest);
    let judgement = if is_solved { verdict::judge(nest, strict_float) } else { judgement };
    if is_solved && judgement.can_run_in_parallel {
        let reason = format!("its running counts follow from its own counter; given those, {}", judgement.reason);
        return Judgement { verdict: Verdict::Scan, reason, ..judgement };
    }
    let can_be_task = !holds(op, &[Kind::Print, Kind::Swap, Kind::Move]) && outline::obstacle(op).is_none();
    let found = can_be_task.then(|| {
        let whole = judge(nest, strict_float).or_else(|| keyed::judge(nest, strict_float));
        whole.or_else(|| detach::side_reductions(nest, strict_float))
    });
    let Some((verdict, reason)) = found.flatten() else {
        let is_scan = is_promised && summary::stores_follow(nest, &Influence::of(nest, nest.carried()));
        let blamed = judgement.blamed.filter(|_| op.has(MENTIONS) && !op.has(marks::PROMISED));
        let judgement = blamed.and_then(|slot| culprit::of(nest, slot, strict_float)).unwrap_or(judgement);
        return if is_scan { Judgement { verdict: Verdict::Scan, ..judgement } } else { judgement };
    };
    op.with_flag(CANDIDATE, true);
    Judgement { verdict: if is_solved { Verdict::Scan } else { verdict }, ..Judgement::sequential(reason) }
}

/// Rewrites the loops that [`reconsider`] accepted.
pub fn expand(function: Op, options: &Options) {
    visit(function.block(0), options);
    combiners::calls(function).into_iter().filter(|call| !call.ancestors().any(is_marked)).for_each(combiners::inline);
}

/// As [`expand`], for the loops that a later restatement has made.
pub fn expand_within(restated: Op, options: &Options) {
    visit(restated.block(0), options);
}

/// Whether the stubs may share a scan in this `par.for` among many threads.
pub fn is_shared_out(nest: Op) -> bool {
    nest.block(0).iter().any(is_marked) && nest.operands().iter().all(|trips| trips.as_int() == Some(1))
}

/// Whether it is a scan, which would take a single thread if it ran as written.
pub fn is_marked(op: Op) -> bool {
    op.has(SCAN)
}

/// Marks the scans down columns in a nest. [`expand`] leaves them as they are for a CPU, which runs many in step.
pub fn ready_columns(nest: Loop) {
    let candidates = nest.body().ops().into_iter().filter(|op| op.has(CANDIDATE));
    candidates.filter_map(Loop::of).for_each(|inner| _ = ready(inner, false));
}

/// The verdict that a `@reduce` loop earns without its promise, unless that is `sequential`.
fn unpromised(nest: Loop, strict_float: bool) -> Option<Judgement> {
    let promises = [marks::USER_REDUCTION, marks::PROMISED];
    promises.into_iter().for_each(|mark| nest.op().remove_attr(mark));
    let judgement = verdict::judge(nest, strict_float);
    promises.into_iter().for_each(|mark| _ = nest.op().with_flag(mark, true));
    Some(judgement).filter(|judgement| judgement.can_run_in_parallel)
}

fn judge(nest: Loop, strict_float: bool) -> Option<(Verdict, String)> {
    let describe = |plan: Plan| {
        let names = plan.scan.nest.op().attr(marks::VARIABLES).map(Attr::as_strings).unwrap_or_default();
        let names: IndexSet<_> = names.iter().filter(|name| !name.is_empty()).map(|name| format!("`{name}`")).collect();
        let names = names.into_iter().collect::<Vec<_>>().join(", ");
        (!strict_float || !plan.regroups_floats()).then(|| match plan.scan.is_observed() {
            _ if plan.is_filter() => (Verdict::Scan, format!("it is a filter, whose places follow from {names}")),
            true => (Verdict::Scan, format!("its iterations meet only in the running value of {names}")),
            false => (Verdict::Reduction, format!("its iterations meet only in reducing {names}, in order")),
        })
    };
    if recurrences::find(nest).is_empty() && vectors::find(nest).is_empty() {
        return Plan::of(nest).and_then(describe);
    }
    // The loop must stay as it is for the loops around it, so a copy is judged.
    let mut found = None;
    let trial = outline::group(Builder::before(nest.op()), |b| b.clone_ops(&[nest.op()], &mut Mapping::default()));
    if let Some(copy) = trial.block(0).first().and_then(Loop::of) {
        found = plan(copy).1.and_then(describe);
    }
    trial.erase();
    found
}

/// Makes values of what the loop carries through memory. Returns the loop, which may be new, and its plan.
fn plan(nest: Loop) -> (Loop, Option<Plan>) {
    let nest = recurrences::carry(nest);
    match Plan::of(nest) {
        None if !vectors::find(nest).is_empty() => plan(vectors::write_out(nest)),
        found => (nest, found),
    }
}

fn visit(block: Block, options: &Options) {
    for op in block.ops() {
        let candidate = Loop::of(op).filter(|_| op.has(CANDIDATE));
        let bodies = candidate.map_or_else(|| op.blocks(), |nest| expand_one(nest, options));
        bodies.into_iter().for_each(|body| visit(body, options));
    }
}

/// Returns the blocks that hold the loop's body.
fn expand_one(nest: Loop, options: &Options) -> Vec<Block> {
    let op = nest.op();
    let is_nest = |outer: Op| matches!(outer.kind(), Kind::ParFor | Kind::Kernel) || outer.has(marks::INDEPENDENT);
    let is_on_host = !op.ancestors().any(is_nest);
    let (along, recurrences) = (Variation::of(nest.counters()[0]), recurrences::find(nest));
    if !is_on_host && recurrences.iter().any(|it| along.stride(&it.stores[0]) == Stride::Far) {
        return op.blocks();
    }
    op.remove_attr(CANDIDATE);
    if nest.trips()[0].as_int().is_some_and(|trips| trips <= SHORT) || wavefront::takes(op, options) {
        return op.blocks();
    }
    if is_on_host && keyed::expand(nest) {
        return Vec::new();
    }
    // Where a short scan may be all that runs very often, even starting a task would cost too much.
    let is_nest_free = |outer: &Op| !outer.with_descendants().into_iter().any(is_nest);
    let around: Vec<_> =
        op.ancestors().filter(|outer| is_on_host && outer.kind().is_loop()).take_while(is_nest_free).collect();
    if !around.is_empty() {
        let outermost = around.into_iter().rfind(|outer| !nest.trips()[0].is_defined_inside(*outer)).unwrap_or(op);
        only_if(outermost, plan::pays(Builder::before(outermost), nest.trips()[0]));
    }
    vec![ready(nest, is_on_host)]
}

/// Returns the loop's body.
fn ready(nest: Loop, is_on_host: bool) -> Block {
    nest.op().remove_attr(CANDIDATE);
    let (nest, plan) = plan(nest);
    let Some(plan) = plan.filter(|plan| is_on_host || !plan.needs_guard()) else { return nest.body() };
    if plan.needs_guard() {
        only_if(nest.op(), plan.guard());
    }
    plan.apply();
    // `reduce` would restate the inner loops' part in such an update.
    let ordered = plan.scan.accumulators().filter(|it| it.reduction().is_none()).flat_map(|it| it.slots.clone());
    let influence = Influence::of(nest, ordered.map(|slot| nest.carried()[slot]));
    let inner = nest.op().descendants().into_iter().filter(|inner| influence.reaches_any(inner.results()));
    inner.for_each(|inner| inner.remove_attr(marks::INDEPENDENT));
    nest.op().set_attr(SCAN, Attr::i64(plan.longest_run()));
    nest.op().with_flag(UNCHECKED, lacks_checks(nest.op()));
    if is_on_host {
        let row = Builder::before(nest.op()).par_for(&[Builder::before(nest.op()).i64(1)], &[], &[], |b, _, _| {
            b.insert(nest.op());
            Vec::new()
        });
        outline::export(&nest.op().results(), row.body(), row.op());
    }
    nest.body()
}

/// Puts a loop under a condition, with a plain copy for when that fails.
fn only_if(op: Op, condition: Value) {
    let (uses, b): (Vec<_>, _) = (op.results().into_iter().map(Value::uses).collect(), Builder::after(op));
    let results = b.branch(condition, |b, holds| {
        let side = if holds { op } else { b.clone_op(op, &mut Mapping::default()) };
        b.insert(side);
        side.descendants().into_iter().filter(|_| !holds).for_each(|inner| inner.remove_attr(CANDIDATE));
        side.results()
    });
    for (uses, result) in uses.into_iter().zip(results) {
        uses.into_iter().for_each(|(user, position)| user.set_operand(position, result));
    }
}
