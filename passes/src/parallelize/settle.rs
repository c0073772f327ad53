//! Judges one counted loop, and restructures it if that frees a part of it.

mod blocks;
mod last_values;
mod pivots;
mod section;
mod shifts;
mod snapshot;

use hetc_dialects::{Block, Kind, Loop, Op};

use super::judgement::Judgement;
use super::report::Verdict;
use super::{cells, fission, interchange, speculate, verdict};
use crate::analysis::effects::holds;
use crate::simplify::simplify;
use crate::{marks, scan};

/// The most loops that nest in one, itself included, for it to be restructured, and to be analysed at all.
const MAX_RESTRUCTURED_HEIGHT: usize = 10;
const MAX_ANALYSED_HEIGHT: usize = 32;
/// On a loop whose range is to be cut. That waits until the loops around it are judged, from which it would hide
/// how the indices relate.
const DUE_TO_BE_CUT: &str = "due_to_be_cut";

/// Decides an `scf.for` whose inner loops are settled.
pub fn settle(op: Op, strict_float: bool) -> Judgement {
    let (previous, next) = (op.previous(), op.next().expect("a terminator follows"));
    let judgement = decide(op, strict_float, Freedom::Any);
    if next.ancestors().all(|outer| outer.kind() != Kind::For) {
        let first = previous.map_or(next.parent_block().first(), Op::next);
        cut_ranges(std::iter::successors(first, |op| op.next()).take_while(|op| *op != next).collect());
    }
    judgement
}

/// Decides a loop that was built from a settled one, and leaves its shape alone.
pub(super) fn judge_again(op: Op, strict_float: bool) -> Judgement {
    decide(op, strict_float, Freedom::None)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Freedom {
    None,
    /// Only a parallel loop may change, so that an interchange is not undone.
    IfParallel,
    Any,
}

fn height(op: Op) -> usize {
    usize::from(op.kind() == Kind::For) + op.blocks().into_iter().flat_map(Block::iter).map(height).max().unwrap_or(0)
}

fn decide(op: Op, strict_float: bool, freedom: Freedom) -> Judgement {
    if height(op) > MAX_ANALYSED_HEIGHT {
        return Judgement::sequential(format!(
            "it is too hard to analyse: more than {MAX_ANALYSED_HEIGHT} loops nest in it"
        ));
    }
    simplify(op);
    if let Some(kernel) = op.descendants().into_iter().find(|inner| inner.kind() == Kind::Kernel) {
        return Judgement::sequential("it launches an explicit kernel").with_place(kernel, "launches run in order");
    }
    if holds(op, &[Kind::Barrier, Kind::Shuffle]) {
        return Judgement::sequential("the threads of a group wait for each other in it");
    }
    let nest = cells::promote(Loop::of(op).expect("a loop"));
    speculate::flatten_tests_of_carried_values(nest);
    let judgement = scan::reconsider(nest, verdict::judge(nest, strict_float), strict_float);
    nest.op().remove_attr(marks::INDEPENDENT);
    nest.op().remove_attr(DUE_TO_BE_CUT);
    nest.op().with_flag(marks::INDEPENDENT, judgement.can_run_in_parallel);
    if freedom == Freedom::None
        || judgement.verdict == Verdict::Scan
        || [marks::IN_ORDER, marks::USER_REDUCTION, marks::LIKELY_TO_FAIL].iter().any(|mark| nest.op().has(mark))
        || height(nest.op()) > MAX_RESTRUCTURED_HEIGHT
    {
        return judgement;
    }
    if judgement.can_run_in_parallel {
        let pieces = fission::split_parallel(nest).unwrap_or_default();
        pieces.into_iter().for_each(|piece| _ = decide(piece.op(), strict_float, Freedom::Any));
        return judgement;
    }
    if freedom == Freedom::Any { restructure(nest, judgement, strict_float) } else { judgement }
}

/// Tries first what frees the whole loop, then what frees a part.
fn restructure(nest: Loop, mut judgement: Judgement, strict_float: bool) -> Judgement {
    let again = |nest: Loop| decide(nest.op(), strict_float, Freedom::Any);
    let is_sequential = judgement.verdict == Verdict::Sequential;
    let is_open = is_sequential && !nest.op().has(marks::PROMISED) && !holds(nest.op(), &[Kind::Print, Kind::While]);
    let note = if is_open && let Some(names) = last_values::make_private(nest) {
        let mut judgement = decide(nest.op(), strict_float, Freedom::IfParallel);
        if judgement.can_run_in_parallel {
            judgement.reason += &format!("; only the last one's {names} is kept");
        }
        return judgement;
    } else if is_open && blocks::suits(nest) {
        nest.op().with_flag(DUE_TO_BE_CUT, true);
        "its steps are made in blocks, from saved rows and columns".into()
    } else if is_open && pivots::suits(nest) {
        nest.op().with_flag(DUE_TO_BE_CUT, true);
        "its range was cut into parts that each run in parallel".into()
    } else if is_open && let Some(names) = snapshot::take(nest) {
        let inner = nest.op().descendants().into_iter().rev().filter(|op| op.kind() == Kind::For);
        for op in inner.filter(|op| !op.has(marks::INDEPENDENT)).collect::<Vec<_>>() {
            (!op.is_erased()).then(|| decide(op, strict_float, Freedom::Any));
        }
        decide(nest.op(), strict_float, Freedom::IfParallel);
        format!("it reads a copy of the old {names} instead, and so runs in parallel")
    } else if is_open && shifts::suits(nest) {
        nest.op().with_flag(DUE_TO_BE_CUT, true);
        "where it is long and reads only ahead of its writes, it runs in parallel from a copy".into()
    } else if let Some((outer, inner)) = interchange::with_inner_loop(nest, judgement.verdict) {
        let moved = again(inner);
        decide(outer.op(), strict_float, Freedom::IfParallel);
        if matches!(moved.verdict, Verdict::Reduction | Verdict::Scan) {
            return moved;
        }
        "the parallel loop inside it was moved outside".into()
    } else if let Some(pieces) = fission::split(nest, strict_float) {
        let pieces: Vec<_> = pieces.into_iter().map(again).collect();
        if !is_sequential {
            let is_free = pieces.iter().all(|piece| piece.can_run_in_parallel);
            return pieces.into_iter().find(|it| is_free && it.verdict == judgement.verdict).unwrap_or(judgement);
        }
        if pieces.iter().all(|piece| piece.verdict == Verdict::Sequential) {
            return judgement;
        }
        "it was split, and a part of it runs in parallel".to_string()
    } else {
        return judgement;
    };
    judgement.reason += &format!("; {note}");
    judgement
}

/// Outer loops go first, while their indices are still plain.
fn cut_ranges(ops: Vec<Op>) {
    for op in ops {
        let due = Loop::of(op).filter(|_| op.has(DUE_TO_BE_CUT));
        op.remove_attr(DUE_TO_BE_CUT);
        if due.is_some_and(blocks::rewrite) {
            continue;
        }
        let whole = || if due.is_some_and(shifts::rewrite) { Vec::new() } else { vec![op] };
        due.and_then(pivots::cut)
            .unwrap_or_else(whole)
            .into_iter()
            .flat_map(Op::blocks)
            .for_each(|block| cut_ranges(block.ops()));
    }
}

/// Names for a reason, as in "`a`, `b`".
fn listed(names: impl IntoIterator<Item = String>) -> String {
    let distinct: indexmap::IndexSet<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    distinct.into_iter().collect::<Vec<_>>().join(", ")
}
