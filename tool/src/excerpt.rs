//! Draws messages against the source text, through ariadne.

mod mention;

use std::collections::HashMap;
use std::io::IsTerminal;
use std::ops::Range;

use ariadne::{Color, Config, Report, ReportKind, Source};
use hetc_dialects::Position;
use hetc_frontend::Sources;

/// A label on a longer line than this is written as a note, without the line.
const WIDEST_LINE: usize = 400;

/// One thing to say about the source. The first label is its place.
pub struct Remark {
    pub message: String,
    pub labels: Vec<Label>,
    pub help: Option<String>,
}

pub struct Label {
    pub position: Position,
    /// In characters. Without one, the label covers the word that starts at its position.
    pub width: Option<usize>,
    pub message: String,
}

/// The texts that remarks may point into, by the name that positions give them.
pub struct Excerpts {
    files: HashMap<String, Source>,
}

impl Excerpts {
    pub fn of(sources: &Sources) -> Self {
        Self { files: sources.files().iter().map(|file| (file.path.clone(), printable(&file.text).into())).collect() }
    }

    pub fn of_text(name: &str, text: &str) -> Self {
        Self { files: [(name.to_owned(), printable(text).into())].into() }
    }

    /// A line that is safe to show on a terminal, unless it is too wide.
    pub fn line(&self, file: &str, line: u32) -> Option<&str> {
        let source = self.files.get(file)?;
        let line = source.line((line as usize).checked_sub(1)?).filter(|line| line.len() <= WIDEST_LINE)?;
        source.get_line_text(line).map(str::trim_end)
    }

    /// A label for a pass's note. If the note quotes a variable, the label covers an access to it on that line.
    pub fn label(&self, position: Position, message: String) -> Label {
        let line = self.line(&position.file, position.line).unwrap_or_default();
        let before = (position.column as usize).saturating_sub(1);
        match mention::find(line, before, &message) {
            Some(found) => Label {
                position: Position { column: found.start as u32 + 1, ..position },
                width: Some(found.len()),
                message,
            },
            None => Label { position, width: None, message },
        }
    }

    /// The label's characters within its line, if that line can be drawn.
    pub fn columns(&self, label: &Label) -> Option<Range<usize>> {
        let Position { file, line, column } = &label.position;
        let text = self.line(file, *line)?;
        let before = (*column as usize).checked_sub(1)?;
        if before > self.files[file].line(*line as usize - 1)?.len() {
            return None;
        }
        let rest = || text.chars().skip(before);
        let word = || rest().take_while(|letter| mention::is_in_word(*letter)).count();
        Some(before..before + label.width.unwrap_or_else(word).max(1).min(rest().count()))
    }

    /// The remark as an error. Its place always appears as `FILE:LINE:COLUMN`.
    pub fn error(&self, remark: &Remark, colour: bool) -> String {
        let spans: Vec<_> = remark.labels.iter().map(|label| self.span(label)).collect();
        let Some(Some(place)) = spans.first() else { return plain_error(remark) };

        // Unlike the others, a custom kind is coloured even when colour is off.
        let mut report = Report::build(ReportKind::Error, place.clone())
            .with_config(Config::default().with_color(colour))
            .with_message(&remark.message);
        report.with_helps(&remark.help);
        for (index, (label, span)) in remark.labels.iter().zip(&spans).enumerate() {
            let Some(span) = span else {
                report.add_note(placed(&label.position, &label.message));
                continue;
            };
            // ariadne opens a new excerpt, under the first label's position, whenever lines go backwards.
            let order = label.position.line as i32 + if span.0 == place.0 { i32::MIN } else { 0 };
            let message = if label.message.is_empty() { "here" } else { &label.message };
            let colour = if index == 0 { Color::Red } else { Color::Blue };
            report.add_label(
                ariadne::Label::new(span.clone()).with_message(message).with_color(colour).with_order(order),
            );
        }

        let mut drawn = Vec::new();
        match report.finish().write(self, &mut drawn) {
            Ok(()) => String::from_utf8_lossy(&drawn).replacen("Error:", "error:", 1),
            Err(_) => plain_error(remark),
        }
    }

    fn span(&self, label: &Label) -> Option<(String, Range<usize>)> {
        let (Position { file, line, .. }, columns) = (&label.position, self.columns(label)?);
        let offset = self.files[file].line(*line as usize - 1)?.offset();
        Some((file.clone(), offset + columns.start..offset + columns.end))
    }
}

/// Whether what goes to `stream` may be coloured.
pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

impl ariadne::Cache<String> for &Excerpts {
    type Storage = String;

    fn fetch(&mut self, name: &String) -> Result<&Source, impl std::fmt::Debug> {
        self.files.get(name).ok_or("no such file")
    }

    fn display<'a>(&self, name: &'a String) -> Option<impl std::fmt::Display + 'a> {
        Some(name)
    }
}

fn plain_error(remark: &Remark) -> String {
    let mut text = match remark.labels.first() {
        Some(label) => format!("error: {}\n", placed(&label.position, &remark.message)),
        None => format!("error: {}\n", remark.message),
    };
    let labels = remark.labels.iter().filter(|label| !label.message.is_empty());
    text.extend(labels.map(|label| format!("  note: {}\n", placed(&label.position, &label.message))));
    text.extend(remark.help.iter().map(|help| format!("  help: {help}\n")));
    text
}

fn placed(position: &Position, message: &str) -> String {
    format!("{position}: {message}")
}

/// Keeps every character's line and column, but leaves nothing that steers a terminal, or that ariadne would
/// take for a line end where the compiler does not.
pub fn printable(text: &str) -> String {
    let shown = |letter: char| match letter {
        '\n' | '\t' => letter,
        '\r' => ' ',
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if letter.is_control() => char::REPLACEMENT_CHARACTER,
        _ => letter,
    };
    text.chars().map(shown).collect()
}
