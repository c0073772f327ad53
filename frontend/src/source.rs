//! The files that a compilation reads, and places in them.

use std::ops::Range;

use hetc_dialects::Position;

/// Every file read, the root first.
#[derive(Debug, Default)]
pub struct Sources {
    files: Vec<SourceFile>,
    pub(crate) loops: Vec<Span>,
}

#[derive(Debug)]
pub struct SourceFile {
    /// The path as the user named it; an import's is joined to its importer's folder.
    pub path: String,
    /// The contents as [`plain_text`]. Spans count bytes of this text.
    pub text: String,
    /// Whether the file is part of the compiler, so that `path` names nothing on disk.
    pub bundled: bool,
    line_starts: Vec<usize>,
    /// The bytes that continue a character, so that finding a column never scans a line.
    continuations: Vec<usize>,
}

/// A range of bytes in the file at this index of [`Sources::files`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

impl Sources {
    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    /// Where a span starts.
    pub fn position(&self, span: Span) -> Position {
        let file = &self.files[span.file];
        let line = file.line_starts.partition_point(|&start| start <= span.start);
        let characters_before = |offset| offset - file.continuations.partition_point(|&byte| byte < offset);
        let column = characters_before(span.start) - characters_before(file.line_starts[line - 1]) + 1;
        Position { file: file.path.clone(), line: line as u32, column: column as u32 }
    }

    /// The position of every `for` keyword in the root file.
    pub fn loops(&self) -> Vec<Position> {
        self.loops.iter().map(|&span| self.position(span)).collect()
    }

    pub(crate) fn text(&self, span: Span) -> &str {
        &self.files[span.file].text[span.range()]
    }

    pub(crate) fn add(&mut self, path: String, text: &str, bundled: bool) -> usize {
        let text = plain_text(text);
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
        let continuations = (0..text.len()).filter(|&offset| !text.is_char_boundary(offset)).collect();
        self.files.push(SourceFile { path, text, bundled, line_starts, continuations });
        self.files.len() - 1
    }
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }

    /// From the start of this span to the end of `last`.
    pub(crate) fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }
}

/// Drops a byte-order mark, and makes an LF of each CR that ends a line alone.
pub fn plain_text(text: &str) -> String {
    let lines = text.strip_prefix('\u{feff}').unwrap_or(text).split("\r\n");
    lines.map(|part| part.replace('\r', "\n")).collect::<Vec<_>>().join("\r\n")
}
