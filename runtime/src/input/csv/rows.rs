//! The rows of a CSV file that are not blank, whatever its separator and line ends.

use std::io::{self, Read};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};
use hetc_abi::Failure;

use crate::input::{bad, unreadable};
use crate::number;

const SAMPLE_BYTES: u64 = 1 << 16;
const SAMPLE_ROWS: usize = 100;
/// Of separators that do equally well, a later one wins: beside another separator, a comma is part of a value.
const SEPARATORS: [u8; 4] = *b",|\t;";

#[derive(Clone, Default)]
pub struct Row {
    /// Trimmed, and without the empty ones with which spreadsheets pad a row. There are none if all were `""`.
    pub cells: ByteRecord,
    pub line: u64,
    has_separator: bool,
}

pub struct Rows<'a> {
    reader: Reader<Box<dyn Read + 'a>>,
    pub separator: u8,
}

impl<'a> Rows<'a> {
    /// `names` are the columns that a header must have, if any.
    pub fn new(mut text: impl Read + 'a, names: &[&str]) -> Result<Self, Failure> {
        let mut sample = Vec::new();
        (&mut text).take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(unreadable)?;
        let ends_lines_with_cr = sample.contains(&b'\r') && !sample.contains(&b'\n');
        let scored = SEPARATORS.map(|it| (Rows::of(&sample[..], it, ends_lines_with_cr).fitness(names), it));
        let best = scored.into_iter().filter(|(fitness, _)| *fitness != (false, 0)).max_by_key(|(fitness, _)| *fitness);
        Ok(Self::of(io::Cursor::new(sample).chain(text), best.map_or(b',', |(_, it)| it), ends_lines_with_cr))
    }

    /// False at the end of the file.
    pub fn read(&mut self, row: &mut Row) -> Result<bool, Failure> {
        loop {
            let (cells, start) = (&mut row.cells, self.reader.position().clone());
            if !self.reader.read_byte_record(cells).map_err(bad)? {
                return Ok(false);
            }
            let end = self.reader.position();
            // A writer quotes an empty cell to tell a missing value from a blank line.
            let written = (end.byte() - start.byte()) - (end.line() - start.line());
            let has_quotes = written >= (cells.as_slice().len() + cells.len()) as u64;
            row.has_separator = cells.len() > 1;
            cells.trim();
            cells.truncate((0..cells.len()).rfind(|&column| !cells[column].is_empty()).map_or(0, |last| last + 1));
            row.line = (end.line() - 1).max(end.record());
            if !cells.is_empty() || has_quotes {
                return Ok(true);
            }
        }
    }

    fn of(text: impl Read + 'a, separator: u8, ends_lines_with_cr: bool) -> Self {
        let text = text.chain(&b"\n"[..]);
        let text: Box<dyn Read> = if ends_lines_with_cr { Box::new(CrAsLf(text)) } else { Box::new(text) };
        // With one terminator, the reader has counted a row's line when the row ends. Trimming removes the CR of CRLF.
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).terminator(Terminator::Any(b'\n')).has_headers(false).flexible(true);
        Self { reader: builder.from_reader(text), separator }
    }

    /// Whether the separator sets the names apart, and how many values it does.
    fn fitness(mut self, names: &[&str]) -> (bool, usize) {
        let (mut row, mut has_header, mut values) = (Row::default(), false, 0);
        for _ in 0..SAMPLE_ROWS {
            if self.read(&mut row).unwrap_or(false) && row.has_separator {
                has_header |= !names.is_empty() && row.has_all(names);
                values += row.texts().filter(|cell| number::is_scalar(&cell.replace(',', ""))).count();
            }
        }
        (has_header, values)
    }
}

impl Row {
    pub fn texts(&self) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        self.cells.iter().map(String::from_utf8_lossy)
    }

    pub fn has_all(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.cells.iter().any(|cell| cell.eq_ignore_ascii_case(name.as_bytes())))
    }

    pub fn excerpt(&self) -> String {
        number::excerpt(&self.texts().collect::<Vec<_>>().join(","))
    }
}

struct CrAsLf<R>(R);

impl<R: Read> Read for CrAsLf<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        buffer[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(count)
    }
}
