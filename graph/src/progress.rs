//! Tells how far a long load has come.

use std::cell::Cell;
use std::io::{self, Write};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(2);

pub struct Progress {
    /// `None` on the ranks that stay silent.
    last: Cell<Option<Instant>>,
}

impl Progress {
    pub fn new(is_shown: bool) -> Self {
        Self { last: Cell::new(is_shown.then(Instant::now)) }
    }

    /// Prints a line, if none has been printed for a while.
    pub fn note(&self, state: impl FnOnce() -> String) {
        if self.last.get().is_some_and(|last| last.elapsed() >= INTERVAL) {
            _ = writeln!(io::stderr(), "{}", state());
            self.last.set(Some(Instant::now()));
        }
    }
}
