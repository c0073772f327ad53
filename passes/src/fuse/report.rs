//! What became of each pair of nests, for `hetc explain`.

use std::collections::BTreeMap;

use hetc_dialects::{Attr, Op, Position};

use super::outermost_nests;
use crate::marks;

const MERGED: &str = "they share an array, and the joined loop's iterations are still independent";
const RECOMPUTED: &str = "the first is cheap, so the second works out each element where it reads it";
const TURNS: &str = "the loop's turns meet only within an element, so each element goes through them all at once";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FusionReport {
    pub first: Position,
    pub second: Position,
    pub is_fused: bool,
    pub reason: String,
}

#[derive(Default)]
pub struct Reports {
    fused: Vec<([Position; 2], &'static str)>,
    refused: BTreeMap<[Position; 2], String>,
}

impl Reports {
    /// Notes that `joined` does the work of both nests.
    pub fn fuse(&mut self, first: Op, second: Op, joined: Op) {
        self.fused.push(([first, second].map(position), if joined == second { RECOMPUTED } else { MERGED }));
        let mut sources = [first, second].map(sources).concat();
        sources.sort();
        sources.dedup();
        joined.set_attr(marks::FUSED, Attr::strings(sources));
    }

    pub fn join_turns(&mut self, repetition: Op, nest: Op) {
        self.fused.push(([repetition, nest].map(position), TURNS));
    }

    pub fn refuse(&mut self, first: Op, second: Op, reason: String) {
        self.refused.insert([first, second].map(position), reason);
    }

    pub fn fusions(&self) -> usize {
        self.fused.len()
    }

    pub fn mark(&self) -> usize {
        self.fusions()
    }

    /// Forgets the fusions that a refused join made since `mark`. Without a reason, those within it give theirs.
    pub fn undo(&mut self, mark: usize, first: Op, second: Op, reason: Option<String>) {
        self.fused.truncate(mark);
        reason.into_iter().for_each(|reason| self.refuse(first, second, reason));
    }

    /// A pair that the program holds several times counts as fused if any copy is.
    pub fn finish(self) -> Vec<FusionReport> {
        let mut pairs: BTreeMap<_, _> = self.refused.into_iter().map(|(pair, why)| (pair, (false, why))).collect();
        pairs.extend(self.fused.into_iter().map(|(pair, why)| (pair, (true, why.into()))));
        let report = |([first, second], (is_fused, reason)): ([Position; 2], _)| FusionReport {
            first,
            second,
            is_fused,
            reason,
        };
        pairs.into_iter().map(report).collect()
    }
}

pub fn line_of(op: Op) -> u32 {
    position(op).line
}

/// A branch goes by its first nest.
fn position(op: Op) -> Position {
    outermost_nests(op).first().unwrap_or(&op).position().unwrap_or_default()
}

fn sources(nest: Op) -> Vec<String> {
    let Position { file, line, column } = position(nest);
    nest.attr(marks::FUSED).map_or_else(|| vec![format!("{file}:{line}:{column}")], Attr::as_strings)
}
