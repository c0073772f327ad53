//! CSV arguments: a table for a matrix, one row or column for a vector, or named columns for an array of structs.

mod heading;
mod rows;

use std::io::Read;

use csv::ByteRecord;
use hetc_abi::{Element, Failure, Scalar, Struct};

use self::heading::Top;
use self::rows::{Row, Rows};
use super::{Value, bad, grow, into_bytes};
use crate::layout::store;
use crate::number::{self, excerpt};

pub fn read(text: impl Read, element: &Element, rank: usize) -> Result<Value, Failure> {
    let names: Vec<_> = match element {
        Element::Struct(record) => record.fields.iter().map(|field| field.name.as_str()).collect(),
        Element::Scalar(_) => Vec::new(),
    };
    let mut reader = Rows::new(text, &names)?;
    let Top { header: Row { cells: heading, .. }, values } =
        if names.is_empty() { heading::without_names(&mut reader) } else { heading::with_names(&mut reader, &names) }?;
    let width = values.iter().map(|row| row.cells.len()).find(|width| *width > 0).unwrap_or(0);
    if heading.is_empty() && values.is_empty() {
        return Err(bad("the file has no row of values"));
    }
    let (table, mut elements, mut rows) = (Table::new(element, &heading, width).map_err(bad)?, Vec::new(), 0);
    let mut add = |Row { cells, line, .. }: &Row| {
        let start = elements.len();
        grow(&mut elements, table.row_bytes)?;
        rows += 1;
        table.convert(cells, &mut elements[start..]).map_err(|problem| bad(format!("line {line}{problem}")))
    };
    values.iter().try_for_each(&mut add)?;
    let mut row = Row::default();
    while reader.read(&mut row)? {
        add(&row)?;
    }
    let columns = table.width as u64;
    let shape = match (element, rank) {
        // The header has named every field, so this is a table even without rows.
        (Element::Struct(_), 1) => vec![rows],
        _ if rows == 0 => return Err(bad("the file has no row of values")),
        (Element::Struct(_), 0) if rows == 1 => vec![],
        (Element::Scalar(_), 0) if rows * columns == 1 => vec![],
        (Element::Scalar(_), 1) if rows == 1 && columns == 2 && heading.len() == 1 && reader.separator == b',' => {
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
            Element::Scalar(_) if heading.len() == width && heading.get(0) == Some(b"") => {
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
        if row.is_empty() {
            return Err(": a row of `\"\"` may be blank or stand for missing values: remove it, or fill it in".into());
        }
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
        // Case counts only where it tells columns or fields apart.
        let is_alike = |other: &[u8]| other.eq_ignore_ascii_case(name.as_bytes());
        let mut columns: Vec<_> = (0..heading.len()).filter(|&column| is_alike(&heading[column])).collect();
        if columns.len() > 1 || record.fields.iter().filter(|field| is_alike(field.name.as_bytes())).count() > 1 {
            columns.retain(|&column| heading[column] == *name.as_bytes());
        }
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
