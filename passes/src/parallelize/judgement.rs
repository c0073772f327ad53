//! A loop's verdict, with the reason that users are given.

pub mod remedy;

use hetc_dialects::par::{Access, source_name};
use hetc_dialects::{Loop, Op, Position, Value};

use super::report::Verdict;
use crate::analysis::dependence::{Conflict, Meeting};
use crate::marks;
use crate::promote_scalars::mentions;

pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    pub can_run_in_parallel: bool,
    /// Whether the dependence that makes it sequential is proved, not just possible.
    pub is_certain: bool,
    /// The slot of the carried variable that the reason names.
    pub blamed: Option<usize>,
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
            blamed: None,
            places: Vec::new(),
        }
    }

    pub fn printing(print: Op) -> Self {
        Self::sequential(format!("it prints at line {}", line_of(print)))
            .with_place(print, "this must run in order")
            .with_remedy("store what it prints, and print that in a later loop")
    }

    /// With a second cause.
    pub fn and(mut self, other: Self) -> Self {
        self.reason += &format!("; {}", other.reason);
        self.places.extend(other.places);
        self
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

    pub fn without_remedy(mut self) -> Self {
        self.places.retain(|note| matches!(note, Note::Place(..)));
        self
    }
}

pub fn conflicting(conflict: &Conflict) -> Judgement {
    let mut judgement = through_array(&conflict.write, &conflict.other);
    if conflict.meeting == Meeting::TooHard {
        judgement.reason = format!("it is too hard to analyse: {}", judgement.reason);
    }
    let remedy = remedy::for_array(conflict, &source_name(conflict.write.buffer()));
    remedy.into_iter().fold(judgement, Judgement::with_remedy)
}

/// For a variable that passes from one iteration to the next.
pub fn carried(nest: Loop, slot: usize) -> Judgement {
    let (write, read) = (nest.body().yielded()[slot].definition(), nest.carried()[slot].users().pop());
    let judgement = through_variable(nest.op(), slot, [write, read].map(|op| op.unwrap_or(nest.op())));
    let remedy = remedy::for_variable(&variable_name(nest.op(), slot), nest, slot);
    remedy.into_iter().fold(Judgement { blamed: Some(slot), ..judgement }, Judgement::with_remedy)
}

/// For a loop that swaps or assigns a whole array.
pub fn exchanging(exchange: Op, nest: Op) -> Judgement {
    let is_shared = |buffer: &Value| exchange.operands().contains(buffer) && !buffer.is_defined_inside(nest);
    let accesses = Access::within(nest).into_iter().filter(|access| is_shared(&access.buffer()));
    let other = accesses.min_by_key(|access| !access.reads());
    let buffer = other.as_ref().map(Access::buffer).or(exchange.operands().into_iter().rfind(is_shared));
    let name = source_name(buffer.unwrap_or(exchange.operand(0)));
    let mut judgement =
        Judgement::sequential(format!("every iteration replaces all of `{name}` at line {}", line_of(exchange)))
            .with_place(exchange, format!("all of `{name}` is replaced here"));
    if let Some(other) = other {
        let verb = if other.reads() { "reads" } else { "writes" };
        judgement.reason += &format!(", and the next {verb} it at line {}", line_of(other.op));
        judgement = judgement.with_place(other.op, format!("the next iteration {verb} `{name}` here"));
    }
    remedy::for_rolling_rows(exchange, nest).into_iter().fold(judgement, Judgement::with_remedy)
}

pub fn through_array(write: &Access, other: &Access) -> Judgement {
    let what = if other.writes() { "may write it too" } else { "may read it" };
    two_accesses(&source_name(write.buffer()), [write.op, other.op].map(Op::position), what)
}

/// `nearby` stand for the write and the read if the source's own are unknown.
pub fn through_variable(nest: Op, slot: usize, nearby: [Op; 2]) -> Judgement {
    let places = mentions::of(nest, slot).map_or_else(|| nearby.map(Op::position), |places| places.map(Some));
    two_accesses(&variable_name(nest, slot), places, "reads it")
}

pub fn variable_name(nest: Op, slot: usize) -> String {
    nest.attr(marks::VARIABLES).and_then(|names| names.as_strings().into_iter().nth(slot)).unwrap_or_default()
}

fn line_of(op: Op) -> u32 {
    op.position().map_or(0, |position| position.line)
}

fn two_accesses(name: &str, places: [Option<Position>; 2], what: &str) -> Judgement {
    let [first, second] = places.each_ref().map(|place| place.as_ref().map_or(0, |position| position.line));
    let reason = format!("one iteration writes `{name}` at line {first}, and another {what} at line {second}");
    let other = format!("another iteration {} here", what.replace(" it", &format!(" `{name}`")));
    let notes = places.into_iter().zip([format!("`{name}` is written here"), other]);
    let places = notes.filter_map(|(place, note)| Some(Note::Place(place?, note))).collect();
    Judgement { places, ..Judgement::sequential(reason) }
}
