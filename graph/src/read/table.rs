//! The form in which the Python and Java modules pass arrays, and take results. Users keep copies of the Java class,
//! so every version must stay readable, though it is for nobody else.
//!
//! A line of text, `hetc-table 1` and a `KIND:NAME` for each column with tabs between, is followed by rows of
//! little-endian 8-byte words. The kinds are `i` (signed), `u` (unsigned) and `f` (float).

use hetc_abi::Scalar;

use super::columns::Columns;
use super::stream::{CHUNK_BYTES, Stream};
use super::{Record, Rows};
use crate::cells::{Cell, Number};
use crate::team::Team;
use crate::{Result, pages};

pub const MAGIC: &str = "hetc-table ";
const VERSION: &str = "hetc-table 1";
const KINDS: [(&str, Scalar); 3] = [("i", Scalar::I64), ("u", Scalar::U64), ("f", Scalar::F64)];

pub fn read(stream: &mut Stream, record: &Record, team: &Team) -> Result<Rows> {
    let length = stream.peek(CHUNK_BYTES)?.iter().position(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    let cells = parse_heading(&String::from_utf8_lossy(&stream.take(length)));
    let cells = cells.ok_or_else(|| stream.fault("the table is from another version of hetc"))?;
    let names: Vec<_> = cells.iter().map(|cell| cell.name.as_bytes()).collect();
    let columns = Columns::named(record, &names).map_err(|problem| stream.fault(problem))?;

    let row_bytes = 8 * cells.len();
    let chunk_bytes = CHUNK_BYTES.next_multiple_of(row_bytes);
    let (mut rows, mut data) = (Rows::default(), vec![Number::Integer(1); record.cells.len()]);
    for turn in (0..team.ranks).cycle() {
        let length = stream.peek(chunk_bytes)?.len().min(chunk_bytes);
        if length == 0 {
            break;
        } else if length % row_bytes != 0 {
            return Err(stream.fault("the table ends within a row"));
        }
        let (chunk, mut block) = (stream.take(length), Vec::new());
        for row in chunk.chunks(row_bytes).filter(|_| turn == team.rank) {
            let mut ids = [0; 2];
            for (id, &column) in ids.iter_mut().zip(&columns.ids) {
                *id = match cells[column].get(row) {
                    Number::Integer(id @ 0..) => id as u64,
                    other => return Err(stream.fault(format!("{other} is not a vertex id, which is 0 or more"))),
                };
            }
            data.iter_mut().zip(&columns.data).for_each(|(number, &column)| *number = cells[column].get(row));
            record.push(&mut block, &ids[..record.ids], &data).map_err(|problem| stream.fault(problem))?;
        }
        rows.blocks.push(pages::copied(&block)?);
    }
    Ok(rows)
}

fn parse_heading(line: &str) -> Option<Vec<Cell>> {
    let columns = line.strip_suffix('\n')?.strip_prefix(VERSION)?.strip_prefix('\t')?.split('\t');
    let cell = |(index, column): (usize, &str)| {
        let (kind, name) = column.split_once(':')?;
        Some(Cell { name: name.into(), scalar: KINDS.iter().find(|it| it.0 == kind)?.1, offset: 8 * index })
    };
    columns.enumerate().map(cell).collect()
}

/// For a column of ids, and then these.
pub fn heading(cells: &[Cell]) -> String {
    let kind = |scalar: Scalar| match scalar {
        Scalar::U64 => "u",
        _ if scalar.is_float() => "f",
        _ => "i",
    };
    let columns: String = cells.iter().map(|cell| format!("\t{}:{}", kind(cell.scalar), cell.name)).collect();
    format!("{VERSION}\tu:id{columns}\n")
}

pub fn word(number: Number) -> u64 {
    match number {
        Number::Integer(integer) => integer as u64,
        Number::Float(float) => float.to_bits(),
    }
}
