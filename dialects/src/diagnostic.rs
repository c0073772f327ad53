//! Errors that have a place in the source.

use std::fmt;

use crate::Op;

/// Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub position: Option<Position>,
    pub message: String,
    pub notes: Vec<(Position, String)>,
}

impl Diagnostic {
    pub fn at(op: Op, message: impl Into<String>) -> Self {
        Self { position: op.position(), message: message.into(), notes: Vec::new() }
    }

    pub fn with_note(mut self, op: Op, note: impl Into<String>) -> Self {
        self.notes.extend(op.position().map(|position| (position, note.into())));
        self
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}
