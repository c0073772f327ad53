//! CSV arguments: a table for a matrix, one row or column for a vector, or named columns for an array of structs.
//!
//! Empty rows are skipped, and so are titles and headers: the rows of words above the first row of values.

use std::io::Read;

use csv::{ByteRecord, ReaderBuilder, Terminator, Trim};
use hetc_abi::{Element, Failure, Scalar, Struct};

use super::{Value, bad, grow, into_bytes, unreadable};
use crate::layout::store;
use crate::number::{self, excerpt};

const SAMPLE_BYTES: u64 = 1 << 16;
/// Words that stand for an absent value, which must not pass for a header.
const ABSENT: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "?", "-", "--", "."];

pub fn read(mut text: impl Read, element: &Element, rank: usize) -> Result<Value, Failure> {
    let mut sample = Vec::new();
    (&mut text).take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(unreadable)?;
    // With one terminator, the reader has counted a row's line when the row ends. Trimming removes the CR of CRLF.
    let line_end = if sample.contains(&b'\r') && !sample.contains(&b'\n') { b"\r" } else { b"\n" };
    let delimiter = separator(&sample);
    let mut reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .terminator(Terminator::Any(line_end[0]))
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(sample.chain(text).chain(&line_end[..]));
    let (mut row, mut heading, mut elements) = (ByteRecord::new(), ByteRecord::new(), Vec::new());
    let (mut table, mut rows, mut label_lines) = (None, 0, [None; 2]);
    while reader.read_byte_record(&mut row).map_err(bad)? {
        // Spreadsheets pad rows with empty cells.
        row.truncate((0..row.len()).rfind(|&column| !row[column].is_empty()).map_or(0, |last| last + 1));
        let line = (reader.position().line() - 1).max(reader.position().record());
        let table = match &table {
            _ if row.is_empty() => continue,
            Some(table) => table,
            None if row.iter().all(is_label) => {
                (heading, label_lines) = (row.clone(), [label_lines[1], Some(line)]);
                continue;
            }
            None if row.len() == 1
                && label_lines.map(|above| above.map(|above| line - above)) == [Some(2), Some(1)] =>
            {
                let (line, word) = (line - 1, excerpt(&String::from_utf8_lossy(&heading[0])));
                return Err(bad(format!("line {line}: `{word}` may be a header or a bad value: keep one header line")));
            }
            None => table.insert(Table::new(element, &heading, row.len()).map_err(bad)?),
        };
        let start = elements.len();
        grow(&mut elements, table.row_bytes)?;
        table.convert(&row, &mut elements[start..]).map_err(|problem| bad(format!("line {line}{problem}")))?;
        rows += 1;
    }
    let columns = table.map_or(0, |table| table.width as u64);
    let shape = match (element, rank) {
        _ if rows == 0 => return Err(bad("the file has no row of values")),
        (Element::Struct(_), 0) if rows == 1 => vec![],
        (Element::Struct(_), 1) => vec![rows],
        (Element::Scalar(_), 0) if rows * columns == 1 => vec![],
        (Element::Scalar(_), 1) if rows == 1 && columns == 2 && heading.len() == 1 && delimiter == b',' => {
            return Err(bad(
                "the header has one column, so the comma may lie within a number: remove one or the other",
            ));
        }
        (Element::Scalar(_), 1) if rows == 1 || columns == 1 => vec![rows * columns],
        (Element::Scalar(_), 2) => vec![rows, columns],
        _ => return Err(bad(format!("expected rank {rank}, got a table with shape [{rows}, {columns}]"))),
    };
    Ok(Value { shape, bytes: into_bytes(elements)? })
}

/// Where each row's cells go.
struct Table {
    width: usize,
    row_bytes: u64,
    /// A column, its type, and its offset in the row's bytes.
    cells: Vec<(usize, Scalar, u64)>,
}

impl Table {
    fn new(element: &Element, heading: &ByteRecord, width: usize) -> Result<Self, String> {
        match *element {
            Element::Struct(ref record) => {
                Ok(Self { width: heading.len(), row_bytes: element.bytes(), cells: named_cells(record, heading)? })
            }
            Element::Scalar(_) if heading.len() == width && heading[0].is_empty() => {
                Err("the first column has no name, so it may be an index: name it or remove it".into())
            }
            Element::Scalar(scalar) => {
                let width = width.max(heading.len());
                let cells = (0..width).map(|column| (column, scalar, column as u64 * scalar.bytes())).collect();
                Ok(Self { width, row_bytes: width as u64 * scalar.bytes(), cells })
            }
        }
    }

    /// An error continues a sentence that starts with the line's number.
    fn convert(&self, row: &ByteRecord, bytes: &mut [u8]) -> Result<(), String> {
        for &(column, scalar, offset) in &self.cells {
            let Some(cell) = row.get(column).filter(|_| row.len() <= self.width) else {
                return Err(format!(": expected {} columns, got {}", self.width, row.len()));
            };
            let cell = String::from_utf8_lossy(cell);
            let bits = number::parse(&cell, scalar).map_err(|problem| {
                let advice = if cell.contains(',') { "; write decimals with a point, and no digit groups" } else { "" };
                format!(", column {}: {problem}{advice}", column + 1)
            })?;
            store(scalar, bits, &mut bytes[offset as usize..]);
        }
        Ok(())
    }
}

fn named_cells(record: &Struct, heading: &ByteRecord) -> Result<Vec<(usize, Scalar, u64)>, String> {
    let cells = record.offsets().map(|(field, offset)| {
        let name = &field.name;
        let columns: Vec<_> = (0..heading.len()).filter(|&column| heading[column] == *name.as_bytes()).collect();
        match (&field.element, &field.shape[..], &columns[..]) {
            (&Element::Scalar(scalar), [], &[column]) => Ok((column, scalar, offset)),
            (Element::Scalar(_), [], _) => {
                let names = heading.iter().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",");
                Err(format!("expected a header with one column `{name}`, got `{}`", excerpt(&names)))
            }
            _ => Err(format!("a column cannot hold the field `{name}`, which is not a scalar: use JSON or .npy")),
        }
    });
    cells.collect()
}

/// Whether a cell is empty or a word, rather than a value or a misspelt one.
fn is_label(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell).to_lowercase();
    let first = text.chars().find(|&character| character.is_alphanumeric() || character == char::REPLACEMENT_CHARACTER);
    let is_spreadsheet_error = text.starts_with('#') && text.ends_with(['!', '?']);
    let is_absent = is_spreadsheet_error || ABSENT.contains(&text.as_str());
    !first.is_some_and(char::is_numeric) && !number::is_scalar(&text) && !is_absent
}

/// Judged from the first row of values, below any title. Beside another separator, a comma is part of a value.
fn separator(sample: &[u8]) -> u8 {
    let mut lines = sample.split(|byte| b"\r\n".contains(byte));
    let values = lines.find(|line| !line.split(|byte| b",;\t|".contains(byte)).map(<[u8]>::trim_ascii).all(is_label));
    b";\t|".iter().copied().find(|separator| values.is_some_and(|line| line.contains(separator))).unwrap_or(b',')
}
