//! Takes out of a scan the arrays that it reduces into on the side, such as a histogram of what a filter keeps.
//! Fission cannot, since both may stand under one branch.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use super::influence::Influence;
use super::{checks, judge, summary};
use crate::analysis::dependence::Dependences;
use crate::parallelize::Verdict;
use crate::parallelize::settle::settle;
use crate::simplify::remove_dead_code;
use crate::{marks, outline};

/// Gives each such array a loop of its own, before this one, if that leaves none of them sequential.
pub fn side_reductions(nest: Loop, strict_float: bool) -> Option<(Verdict, String)> {
    let dependences = (nest.op().result_count() > 0).then(|| Dependences::of(nest))?;
    let conflicts = |buffer: &Value| dependences.conflicts(*buffer, nest.counters()[0]).next().is_some();
    let buffers: Vec<_> =
        dependences.accesses.keys().copied().filter(|it| stands_apart(nest, *it)).filter(conflicts).collect();
    if buffers.is_empty() {
        return None;
    }
    let b = Builder::before(nest.op());
    let trial = |adapt: &dyn Fn(Loop)| {
        let group =
            outline::group(b, |b| Loop::of(b.clone_op(nest.op(), &mut Mapping::default())).into_iter().for_each(adapt));
        (group, group.block(0).iter().find_map(Loop::of))
    };
    let (rest, copy) = trial(&|copy| buffers.iter().for_each(|buffer| leave_out(copy, *buffer)));
    let mut found = copy.and_then(|copy| judge(copy, strict_float));
    rest.erase();
    let mut sides = Vec::new();
    for buffer in found.iter().flat_map(|_| buffers.clone()).collect::<Vec<_>>() {
        let side = trial(&|copy| keep_only(copy, buffer)).0;
        remove_dead_code(side);
        let verdict = side.block(0).iter().find(|op| op.kind() == Kind::For).map(|op| settle(op, strict_float).verdict);
        found = found.filter(|_| verdict != Some(Verdict::Sequential));
        sides.push(side);
    }
    for side in sides {
        if found.is_some() {
            b.absorb_block(side.block(0), &[]);
        }
        side.erase();
    }
    found.inspect(|_| buffers.iter().for_each(|buffer| leave_out(nest, *buffer)))
}

/// Whether the buffer and all else that changes in the loop never affect each other.
fn stands_apart(nest: Loop, buffer: Value) -> bool {
    let (own, others) = (contents(nest, buffer), all_else(nest, buffer));
    let is_apart = |op: Op| match Access::of(op) {
        Some(access) if access.buffer() == buffer => !others.affects(op),
        Some(_) => !own.affects(op),
        None => !own.affects(op) || !others.affects(op),
    };
    !own.reaches_any(nest.body().yielded())
        && summary::effects(nest).all(is_apart)
        && !checks::would_be_missed(nest, &others)
}

fn keep_only(nest: Loop, buffer: Value) {
    nest.op().remove_attr(marks::SOURCE_LOOP);
    summary::strip(nest, &all_else(nest, buffer), |other| other != buffer);
    summary::tidy(nest);
}

fn leave_out(nest: Loop, buffer: Value) {
    summary::strip(nest, &contents(nest, buffer), |other| other == buffer);
    remove_dead_code(nest.op());
}

fn contents(nest: Loop, buffer: Value) -> Influence {
    let reads = Access::within(nest.op()).into_iter().filter(|access| access.reads() && access.buffer() == buffer);
    Influence::of(nest, reads.map(|access| access.op.result(0)))
}

fn all_else(nest: Loop, buffer: Value) -> Influence {
    let written: Vec<_> = summary::effects(nest).filter_map(Access::of).map(|access| access.buffer()).collect();
    let is_other = |access: &Access| access.reads() && access.buffer() != buffer && written.contains(&access.buffer());
    let reads = Access::within(nest.op()).into_iter().filter(is_other).map(|access| access.op.result(0));
    Influence::of(nest, reads.chain(nest.carried()))
}
