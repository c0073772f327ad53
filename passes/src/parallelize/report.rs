//! The verdicts, as users see them.

use std::collections::BTreeMap;
use std::fmt;

use hetc_dialects::{Attr, Diagnostic, Op, Position};

use super::judgement::{Judgement, Note};
use crate::marks;
use crate::unflatten::PROVISO;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Parallel,
    Reduction,
    Scan,
    Sequential,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoopReport {
    pub position: Position,
    pub verdict: Verdict,
    pub reason: String,
    /// The accesses that the reason speaks of, each with a note.
    pub accesses: Vec<(Position, String)>,
    pub remedy: Option<String>,
}

/// What the source says of a loop.
pub struct Source {
    position: Position,
    is_promised: bool,
    is_expected: bool,
    is_in_order: bool,
    proviso: Option<String>,
}

#[derive(Default)]
pub struct Reports {
    loops: BTreeMap<Position, LoopReport>,
    errors: BTreeMap<Position, Diagnostic>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["parallel", "reduction", "scan", "sequential"][*self as usize])
    }
}

impl LoopReport {
    /// In an error's message, this comes before the remedy.
    pub const HELP: &str = "\nhelp: ";
}

impl Source {
    pub fn of(op: Op) -> Self {
        Self {
            position: op.position().unwrap_or_default(),
            is_promised: op.has(marks::PROMISED),
            is_expected: op.has(marks::EXPECTED),
            is_in_order: op.has(marks::IN_ORDER),
            proviso: op.attr(PROVISO).and_then(Attr::try_string),
        }
    }
}

impl Reports {
    /// A loop that is inlined more than once gets its worst verdict.
    pub fn add(&mut self, source: Source, judgement: &Judgement) {
        let Source { position, is_promised, is_expected, is_in_order, proviso } = source;
        let (verdict, mut reason) = (judgement.verdict, judgement.reason.clone());
        if let Some(proviso) = proviso.filter(|_| verdict != Verdict::Sequential) {
            reason += &format!("; a test before it must find that {proviso}, or a slower copy runs");
        }
        let (mut accesses, mut remedy) = (Vec::new(), is_in_order.then(|| "drop `@sequential`".to_owned()));
        for note in judgement.places.iter().cloned() {
            match note {
                Note::Place(position, text) => accesses.push((position, text)),
                Note::Remedy(text) => remedy = Some(text),
            }
        }
        let complaint = match verdict {
            Verdict::Sequential if is_promised && judgement.is_certain => {
                Some("this loop breaks its `@parallel` promise")
            }
            Verdict::Sequential if is_expected => Some("this loop is expected to be parallel, but is sequential"),
            _ => None,
        };
        if let Some(complaint) = complaint {
            let help = remedy.as_ref().map(|remedy| format!("{}{remedy}", LoopReport::HELP)).unwrap_or_default();
            let (message, notes) = (format!("{complaint}: {reason}{help}"), accesses.clone());
            self.errors.insert(position.clone(), Diagnostic { position: Some(position.clone()), message, notes });
        }
        if self.loops.get(&position).is_none_or(|known| known.verdict < verdict) {
            self.loops.insert(position.clone(), LoopReport { position, verdict, reason, accesses, remedy });
        }
    }

    pub fn finish(self) -> Result<Vec<LoopReport>, Vec<Diagnostic>> {
        if self.errors.is_empty() {
            Ok(self.loops.into_values().collect())
        } else {
            Err(self.errors.into_values().collect())
        }
    }
}
