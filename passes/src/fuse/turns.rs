//! Joins the turns of a loop such as `for t in 0..k { y = f(y); }`, where `f` has become one element-wise nest.
//! The nest updates the array in place, and the loop moves inside it.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use super::moves::is_move;
use super::report::Reports;
use super::temporaries::is_plain;
use crate::analysis::effects::{holds, is_on_host, same_values, written_buffers};
use crate::analysis::footprint::Coverage;
use crate::analysis::linear::Ranges;
use crate::{marks, nest, outline};

/// The most in one launch, since drivers end long kernels.
const MAX_TURNS: i64 = 1024;

pub fn join_all(function: Op, reports: &mut Reports) {
    for op in function.descendants().into_iter().rev().filter(|op| op.kind() == Kind::For && op.result_count() == 0) {
        let is_kept = [marks::IN_ORDER, marks::FENCED, marks::LIKELY_TO_FAIL].iter().any(|mark| op.has(mark));
        if !is_kept && is_on_host(op) {
            Loop::of(op).into_iter().for_each(|turns| _ = join(turns, reports));
        }
    }
}

fn join(turns: Loop, reports: &mut Reports) -> Option<()> {
    let statements = turns.body().statements();
    let [step] = statements.iter().filter_map(|op| Loop::parallel(*op)).collect::<Vec<_>>()[..] else { return None };
    let is_flat = !step.op().descendants().iter().any(|op| op.kind().is_loop())
        && !holds(step.op(), &[Kind::Print, Kind::Swap, Kind::Move]);
    (is_flat && step.op().result_count() == 0 && !outline::is_tiny(step)).then_some(())?;
    if let [.., last, replacement] = statements[..]
        && last == step.op()
    {
        update_in_place(step, replacement);
    }
    nest::sole_inner_loop(turns).filter(|inner| inner.op() == step.op())?;
    let (accesses, written) = (Access::within(step.op()), written_buffers(step.op()));
    let keeps_to_itself = |buffer| {
        let own: Vec<_> = accesses.iter().filter(|access| access.buffer() == buffer).collect();
        buffer.is_defined_inside(step.op()) || stay_within_an_element(&own, step)
    };
    written.into_iter().all(keeps_to_itself).then_some(())?;

    let (b, count) = (Builder::before(turns.op()), turns.trips()[0]);
    if Ranges::default().interval(count).high <= MAX_TURNS.into() {
        build(b, [turns, step], b.i64(0), count);
    } else {
        b.repeat(b.trips(b.i64(0), count, b.i64(MAX_TURNS), false), |b, batch| {
            let first = b.times(batch, b.i64(MAX_TURNS));
            build(b, [turns, step], first, b.min(b.minus(count, first), b.i64(MAX_TURNS)));
        });
    }
    reports.join_turns(turns.op(), step.op());
    turns.op().erase();
    Some(())
}

fn build(b: Builder, [turns, step]: [Loop; 2], first: Value, count: Value) {
    let joined = b.at(step.op().location()).par_for(&step.trips(), &[], &[], |b, counters, _| {
        b.at(turns.op().location()).repeat(count, |b, turn| {
            nest::clone_perfect_nest(b, [turns, step], [&[b.plus(first, turn)], counters], &mut Mapping::default());
        });
        Vec::new()
    });
    step.op().attr(marks::FUSED).into_iter().for_each(|sources| joined.op().set_attr(marks::FUSED, sources));
}

/// If the nest fills a new array from the old one's own elements, and the new then replaces the old, stores in the old.
fn update_in_place(step: Loop, replacement: Op) -> Option<()> {
    (replacement.kind() == Kind::Swap && is_move(replacement)).then_some(())?;
    let (new, old) = (replacement.operand(0), replacement.operand(1));
    let alloc = new.defined_by(Kind::Alloc).filter(|alloc| alloc.parent_block() == replacement.parent_block())?;
    let accesses = Access::within(step.op());
    let both: Vec<_> = accesses.iter().filter(|access| [new, old].contains(&access.buffer())).collect();
    let (loads, stores) = both.split_at(both.iter().position(|access| access.buffer() == new)?);
    let stores: Vec<_> = stores.iter().map(|access| (*access).clone()).collect();
    let fits = loads.iter().all(|access| access.op.kind() == Kind::Load)
        && stores.iter().all(|access| access.op.kind() == Kind::Store && access.buffer() == new)
        && new.users().len() == stores.len() + 1
        && stay_within_an_element(&both, step)
        && Coverage::of(&[step.op()], &stores).is_complete();
    fits.then_some(())?;
    stores.iter().for_each(|store| store.redirect(&Address { buffer: old, ..store.address.clone() }));
    replacement.erase();
    alloc.erase();
    Some(())
}

/// Whether each iteration of the nest has an element of its own, which is all that these accesses touch.
fn stay_within_an_element(accesses: &[&Access], step: Loop) -> bool {
    accesses.iter().all(|access| {
        let Address { indices, shape, .. } = &access.address;
        is_plain(access.op)
            && indices.starts_with(&step.counters())
            && same_values(&shape[..step.depth()], &accesses[0].address.shape[..step.depth()])
            && !shape.iter().any(|size| size.is_defined_inside(step.op().parent_block().owner()))
    })
}
