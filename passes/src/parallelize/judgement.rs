//! A loop's verdict, with the reason that users are given.

mod remedy;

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
    /// What goes with the reason.
    pub places: Vec<Note>,
}

#[derive(Clone)]
pub enum Note {
    /// An access that the reason speaks of.
    Place(Position, String),
    /// What the user could change.
    Remedy(String),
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

    /// Underlines an operation. A note that quotes a variable underlines that variable, on the operation's line.
    pub fn with_place(mut self, op: Op, note: impl Into<String>) -> Self {
        self.places.extend(op.position().map(|position| Note::Place(position, note.into())));
        self
    }

    /// It takes the place of any earlier remedy.
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.places.push(Note::Remedy(remedy.into()));
        self
    }
}

pub fn conflicting(conflict: &Conflict) -> Judgement {
    let Conflict { write, other, meeting, .. } = conflict;
    let (name, verb) = (source_name(write.buffer()), if other.writes() { "may write it too" } else { "may read it" });
    let mut judgement = two_accesses(&name, write.op, other.op, verb);
    if *meeting == Meeting::TooHard {
        judgement.reason = format!("it is too hard to analyse: {}", judgement.reason);
    }
    remedy::for_array(conflict, &name).into_iter().fold(judgement, Judgement::with_remedy)
}

/// For a variable that passes from one iteration to the next.
pub fn carried_by(name: &str, write: Op, other: Op, what: &str) -> Judgement {
    let is_step = write.parent().is_some_and(|outer| !outer.descendants().iter().any(|op| op.kind().is_loop()));
    let remedy = is_step.then(|| remedy::for_variable(name));
    remedy.into_iter().fold(two_accesses(name, write, other, what), Judgement::with_remedy)
}

pub fn line_of(op: Op) -> u32 {
    op.position().map_or(0, |position| position.line)
}

fn two_accesses(name: &str, write: Op, other: Op, what: &str) -> Judgement {
    let (first, second) = (line_of(write), line_of(other));
    Judgement::sequential(format!("one iteration writes `{name}` at line {first}, and another {what} at line {second}"))
        .with_place(write, format!("`{name}` is written here"))
        .with_place(other, format!("another iteration {} here", what.replace(" it", &format!(" `{name}`"))))
}
