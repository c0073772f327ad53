//! The state that every phase of one compilation shares.

use crate::diagnostic::Errors;
use crate::{Diagnostic, Sources, Span, limits};

pub struct Session<'a> {
    pub sources: &'a mut Sources,
    pub errors: Errors,
    /// What is left of the expanded size; nothing once a limit is passed.
    budget: Option<usize>,
}

impl<'a> Session<'a> {
    pub fn new(sources: &'a mut Sources) -> Self {
        Self { sources, errors: Errors::default(), budget: Some(limits::EXPANDED_SIZE) }
    }

    /// Counts work that the source's own size does not bound. False means that it must not be done.
    #[must_use]
    pub fn afford(&mut self, amount: usize, span: Span) -> bool {
        match self.budget.map(|budget| budget.checked_sub(amount)) {
            Some(None) => {
                let limit = limits::EXPANDED_SIZE >> 20;
                let message =
                    format!("with its instances, calls and constants, the program passes the limit of {limit} MiB");
                self.exhaust(Diagnostic::new(span, message));
            }
            left => self.budget = left.flatten(),
        }
        !self.is_exhausted()
    }

    pub fn is_exhausted(&self) -> bool {
        self.budget.is_none()
    }

    /// Reports the first limit that is passed, and affords nothing more.
    pub fn exhaust(&mut self, error: Diagnostic) {
        if self.budget.take().is_some() {
            self.errors.push(error);
        }
    }
}
