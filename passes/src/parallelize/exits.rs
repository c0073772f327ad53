//! Loops that can leave early.

use hetc_dialects::{Builder, Kind, Loop, Op};

use super::judgement::{Judgement, exchanging, remedy, through_array, through_variable, variable_name};
use super::report::Verdict;
use crate::reduce::search::{MARK, Obstacle, Search};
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
    let Some(search) = Search::of(op).and_then(Search::without_previous_values) else {
        return Judgement::sequential(LEAVES);
    };
    let hindered = |cause: Judgement| {
        let reason = format!("{LEAVES}, and {}", cause.reason);
        Judgement { reason, is_certain: false, ..cause }.with_place(search.exit(), "it may leave here")
    };
    if let Some(obstacle) = search.obstacle() {
        return hindered(described(obstacle, op));
    }
    let prefix = match judge_copy(op, strict_float, |b| search.whole_prefix(b)) {
        Some(prefix) if prefix.verdict == Verdict::Sequential => return hindered(prefix),
        prefix => prefix.map(|prefix| prefix.verdict),
    };
    let is_scan = |judgement: Judgement| judgement.verdict < Verdict::Sequential;
    let (verdict, reason) = match search.running().first().map(|slot| (*slot, variable_name(op, *slot))) {
        Some((_, name)) if judge_copy(op, strict_float, |b| search.rehearsal(b)).is_some_and(is_scan) => {
            (Verdict::Scan, format!("a scan of `{name}` finds the first of its iterations that leaves"))
        }
        Some((slot, name)) => {
            let remedy = format!("store each iteration's `{name}` in a loop of its own, and search those values");
            return hindered(through_variable(op, slot, [search.exit(); 2]).with_remedy(remedy));
        }
        None if prefix == Some(Verdict::Scan) => {
            (Verdict::Scan, "it is a scan up to the first of its iterations that leaves".into())
        }
        None => (Verdict::Reduction, "its iterations meet only in finding the first that leaves".into()),
    };
    op.with_flag(MARK, true);
    Judgement { verdict, ..Judgement::sequential(reason) }
}

fn described(obstacle: Obstacle, nest: Op) -> Judgement {
    match obstacle {
        Obstacle::Unfit(op) if matches!(op.kind(), Kind::Swap | Kind::Move) => exchanging(op, nest),
        Obstacle::Unfit(op) if op.kind() == Kind::Print => Judgement::printing(op),
        Obstacle::Unfit(op) => Judgement::sequential("what it does before that cannot run ahead")
            .with_place(op, "this must not run after the iteration that leaves"),
        Obstacle::Overwritten { write, read } => {
            let remedy = remedy::for_visits(&write, &read, nest);
            remedy.into_iter().fold(through_array(&write, &read), Judgement::with_remedy)
        }
    }
}

/// Judges a loop that is built from a search, if there is one.
fn judge_copy(op: Op, strict_float: bool, build: impl FnOnce(Builder) -> Option<Loop>) -> Option<Judgement> {
    let mut copy = None;
    let trial = outline::group(Builder::before(op), |b| copy = build(b));
    let judgement = copy.map(|copy| super::settle::settle(copy.op(), strict_float));
    trial.erase();
    judgement
}
