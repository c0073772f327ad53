//! A loop's verdict, with the reason that users are given.

use hetc_dialects::par::source_name;
use hetc_dialects::{Op, Position};

use super::report::Verdict;
use crate::analysis::dependence::{Conflict, Meeting};

pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    pub can_run_in_parallel: bool,
    /// Whether the dependence that makes it sequential is proved, not just possible.
    pub is_certain: bool,
    /// The accesses that the reason speaks of.
    pub places: Vec<(Position, String)>,
}

impl Judgement {
    pub fn sequential(reason: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Sequential,
            reason: reason.into(),
            can_run_in_parallel: false,
            is_certain: false,
            places: Vec::new(),
        }
    }
}

pub fn conflicting(Conflict { write, other, meeting }: &Conflict) -> Judgement {
    let name = source_name(write.buffer());
    let mut judgement =
        carried_by(&name, write.op, other.op, if other.writes() { "may write it too" } else { "may read it" });
    if *meeting == Meeting::TooHard {
        judgement.reason = format!("it is too hard to analyse: {}", judgement.reason);
    }
    judgement
}

pub fn carried_by(name: &str, write: Op, other: Op, what: &str) -> Judgement {
    let reason = format!(
        "one iteration writes `{name}` at line {}, and another {what} at line {}",
        line_of(write),
        line_of(other)
    );
    let places = [(write, format!("`{name}` is written here")), (other, format!("another iteration {what} here"))];
    let places = places.into_iter().filter_map(|(op, note)| Some((op.position()?, note))).collect();
    Judgement { places, ..Judgement::sequential(reason) }
}

pub fn line_of(op: Op) -> u32 {
    op.position().map_or(0, |position| position.line)
}
