//! Loops that can leave early.

use hetc_dialects::{Builder, Op};

use super::judgement::Judgement;
use super::report::Verdict;
use crate::reduce::search::{MARK, Search};
use crate::simplify::simplify;
use crate::{marks, outline};

const LEAVES: &str = "it can leave early, by `break` or `return`";

/// Decides an `scf.while` whose inner loops are settled.
pub fn settle(op: Op, strict_float: bool) -> Judgement {
    if op.has(marks::IN_ORDER) {
        return Judgement::sequential("it is marked `@sequential`");
    }
    if op.has(marks::SOURCE_LOOP) {
        simplify(op);
    }
    let Some(search) = Search::of(op) else { return Judgement::sequential(LEAVES) };
    if let Some((cause, reason)) = search.obstacle() {
        return Judgement::sequential(format!("{LEAVES}, and {reason}")).with_place(cause, "this must wait its turn");
    }
    match judge_prefix(op, &search, strict_float) {
        Some(prefix) if prefix.verdict > Verdict::Reduction => {
            Judgement::sequential(format!("{LEAVES}, and until then its iterations depend on each other"))
                .with_place(search.exit(), "it may leave here")
        }
        _ => {
            op.with_flag(MARK, true);
            let reason = "its iterations meet only in finding the first that leaves";
            Judgement { verdict: Verdict::Reduction, ..Judgement::sequential(reason) }
        }
    }
}

/// Judges a copy of what the iterations do until one leaves, if they do anything.
fn judge_prefix(op: Op, search: &Search, strict_float: bool) -> Option<Judgement> {
    let mut prefix = None;
    let trial = outline::group(Builder::before(op), |b| prefix = search.whole_prefix(b));
    let judgement = prefix.map(|prefix| super::settle::settle(prefix.op(), strict_float));
    trial.erase();
    judgement
}
