//! Judges one counted loop, and restructures it if that frees a part of it.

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

fn height(op: Op) -> usize {
    usize::from(op.kind() == Kind::For) + op.blocks().into_iter().flat_map(Block::iter).map(height).max().unwrap_or(0)
}

/// Decides an `scf.for` whose inner loops are settled.
pub fn settle(op: Op, strict_float: bool) -> Judgement {
    decide(op, strict_float, true)
}

fn decide(op: Op, strict_float: bool, may_restructure: bool) -> Judgement {
    if height(op) > MAX_ANALYSED_HEIGHT {
        return Judgement::sequential(format!(
            "it is too hard to analyse: more than {MAX_ANALYSED_HEIGHT} loops nest in it"
        ));
    }
    simplify(op);
    if holds(op, &[Kind::Kernel]) {
        return Judgement::sequential("it launches an explicit kernel");
    }
    if holds(op, &[Kind::Barrier, Kind::Shuffle]) {
        return Judgement::sequential("the threads of a group wait for each other in it");
    }
    let nest = cells::promote(Loop::of(op).expect("a loop"));
    speculate::flatten_tests_of_carried_values(nest);
    let mut judgement = scan::reconsider(nest, verdict::judge(nest, strict_float), strict_float);
    nest.op().remove_attr(marks::INDEPENDENT);
    nest.op().with_flag(marks::INDEPENDENT, judgement.can_run_in_parallel);
    if !may_restructure
        || nest.op().has(marks::IN_ORDER)
        || nest.op().has(marks::USER_REDUCTION)
        || nest.op().has(marks::LIKELY_TO_FAIL)
        || height(nest.op()) > MAX_RESTRUCTURED_HEIGHT
    {
        return judgement;
    }
    if let Some((outer, inner)) =
        (!judgement.can_run_in_parallel).then(|| interchange::with_inner_loop(nest, judgement.verdict)).flatten()
    {
        let moved = settle(inner.op(), strict_float);
        decide(outer.op(), strict_float, false);
        if moved.verdict == Verdict::Reduction {
            return moved;
        }
        judgement.reason.push_str("; the parallel loop inside it was moved outside");
    } else if let Some(pieces) = fission::split(nest, judgement.can_run_in_parallel) {
        let verdicts: Vec<_> = pieces.into_iter().map(|piece| settle(piece.op(), strict_float).verdict).collect();
        if judgement.verdict == Verdict::Sequential && verdicts.iter().any(|verdict| *verdict != Verdict::Sequential) {
            judgement.reason.push_str("; it was split, and a part of it runs in parallel");
        }
    }
    judgement
}
