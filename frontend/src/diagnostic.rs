//! Compile errors, as data for the tool to render.

use std::collections::HashSet;

use crate::{Span, limits};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    /// The first is the primary place. There is none only when the root file cannot be read.
    pub labels: Vec<Label>,
    pub help: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub span: Span,
    /// May be empty.
    pub message: String,
}

impl Diagnostic {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self::unplaced(message).and(span, "")
    }

    pub(crate) fn unplaced(message: impl Into<String>) -> Self {
        Self { message: message.into(), labels: Vec::new(), help: None }
    }

    /// Sets the text at the primary place.
    pub(crate) fn here(mut self, message: impl Into<String>) -> Self {
        self.labels[0].message = message.into();
        self
    }

    /// Adds another place.
    pub(crate) fn and(mut self, span: Span, message: impl Into<String>) -> Self {
        self.labels.push(Label { span, message: message.into() });
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Suggests the candidate that `name` is most likely a misspelling of, if one is close.
    pub(crate) fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let (name, length) = (name.to_lowercase(), name.chars().count());
        let tolerance = ((length + 1) / 3).min(4);
        let closest = candidates
            .into_iter()
            .filter(|candidate| length <= 64 && candidate.chars().count().abs_diff(length) <= tolerance)
            .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
            .min();
        match closest {
            Some((distance, candidate)) if distance <= tolerance => self.help(format!("did you mean `{candidate}`?")),
            _ => self,
        }
    }
}

/// The use that an instance of a generic function comes from.
#[derive(Clone)]
pub(crate) struct Origin {
    pub label: Label,
    /// Whether the instance is the bundled library's. Its errors are then the fault of the use.
    pub is_blamed: bool,
}

/// The errors of one compilation. Each place reports once, however many instances share it.
#[derive(Default)]
pub(crate) struct Errors {
    list: Vec<Diagnostic>,
    places: HashSet<Option<Span>>,
    worded: usize,
    /// That of the instance being checked, which each error then points to.
    pub context: Option<Origin>,
}

impl Errors {
    pub fn push(&mut self, mut error: Diagnostic) {
        if let Some(Origin { label, is_blamed }) = self.context.clone() {
            error.labels.insert(if is_blamed { 0 } else { error.labels.len() }, label);
            error.help.take_if(|_| is_blamed);
        }
        if !self.is_full() && self.places.insert(error.labels.first().map(|label| label.span)) {
            self.list.push(error);
        }
    }

    pub fn extend(&mut self, errors: impl IntoIterator<Item = Diagnostic>) {
        errors.into_iter().for_each(|error| self.push(error));
    }

    /// For an error that is costly to word: a program can raise very many, over and over in its instances.
    pub fn report(&mut self, error: impl FnOnce() -> Diagnostic) {
        self.worded += 1;
        if !self.is_full() && self.worded <= 10 * limits::ERRORS {
            self.push(error());
        }
    }

    fn is_full(&self) -> bool {
        self.list.len() >= limits::ERRORS
    }

    /// Fails with the errors so far, in source order, if there are any.
    pub fn stop_if_any(&mut self) -> Result<(), Vec<Diagnostic>> {
        let mut list = std::mem::take(&mut self.list);
        list.sort_by_key(|error| error.labels.first().map(|label| label.span));
        if list.is_empty() { Ok(()) } else { Err(list) }
    }
}

/// `1 index`, `2 indices`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "index") => format!("{count} indices"),
        _ => format!("{count} {noun}s"),
    }
}
