//! Edge lists, vertex lists, CSV and Matrix Market: a preamble, and then a record on each line.

use rayon::prelude::*;

use super::columns::Columns;
use super::fields::{self, Separator};
use super::header::{Header, not_ids};
use super::matrix_market::{Matrix, Symmetry};
use super::stream::{CHUNK_BYTES, Stream};
use super::{Record, Rows};
use crate::cells::Number;
use crate::team::Team;
use crate::{Result, pages};

/// Beyond this many lines of words, they are taken for edges between names.
const MOST_TITLES: usize = 12;
const SPREADSHEET_ERRORS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!"];

/// What the preamble says about the lines that follow.
struct Layout<'a> {
    record: &'a Record,
    columns: Columns,
    /// The header's. Without one, each line has its own.
    separator: Option<Separator>,
    matrix: Option<Matrix>,
}

/// Whole lines, with an LF between each two.
#[derive(Default)]
struct Chunk {
    text: Vec<u8>,
    first_line: u64,
}

struct Lines<'a, 'b> {
    stream: &'a mut Stream<'b>,
    next_line: u64,
}

pub fn read(stream: &mut Stream, record: &Record, team: &Team) -> Result<Rows> {
    let mut lines = Lines { stream, next_line: 1 };
    let Some((layout, first)) = preamble(&mut lines, record)? else { return Ok(Rows::default()) };

    let (mut blocks, mut entries, mut batch) = (Vec::new(), 0, Vec::new());
    let (mut next, mut turns) = (Some(first), (0..team.ranks).cycle());
    while next.is_some() || !batch.is_empty() {
        // This thread reads the next batch while the others parse the last.
        let (last, mut parsed) = (std::mem::take(&mut batch), Vec::new());
        let read = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                let parse = |chunk| layout.parse(&chunk).map(|(block, count)| (pages::copied(&block), count));
                parsed.par_extend(last.into_par_iter().map(parse));
            });
            while let Some(chunk) = next.take_if(|_| batch.len() < rayon::current_num_threads()) {
                batch.extend((turns.next() == Some(team.rank)).then_some(chunk));
                next = lines.chunk()?;
            }
            Result::<()>::Ok(())
        });
        for parsed in parsed {
            let (block, count) = parsed.map_err(|(line, problem)| lines.stream.fault_at(line, problem))?;
            blocks.push(block?);
            entries += count;
        }
        read?;
    }
    let Some(matrix) = layout.matrix else { return Ok(Rows { blocks, numbered_vertices: 0 }) };
    let entries = team.sum(entries)?;
    if entries != matrix.entries {
        return Err(stream.fault(format!("the file declares {} entries, but has {entries}", matrix.entries)));
    }
    Ok(Rows { blocks, numbered_vertices: matrix.sizes[0].max(matrix.sizes[1]) })
}

impl Lines<'_, '_> {
    fn chunk(&mut self) -> Result<Option<Chunk>> {
        let ahead = self.stream.peek(CHUNK_BYTES)?;
        // A CR at the very end may be half of a CRLF.
        let length = match ahead.strip_suffix(b"\r").unwrap_or(ahead).iter().rposition(|byte| b"\r\n".contains(byte)) {
            _ if ahead.len() < CHUNK_BYTES => ahead.len(),
            Some(last) => last + 1,
            None => return Err(self.stream.fault_at(self.next_line, "the line is longer than 1 MiB")),
        };
        let mut chunk = Chunk { text: self.stream.take(length), first_line: self.next_line };
        for at in 0..if chunk.text.contains(&b'\r') { length } else { 0 } {
            if chunk.text[at] == b'\r' && chunk.text.get(at + 1) != Some(&b'\n') {
                chunk.text[at] = b'\n';
            }
        }
        // Sums of bytes vectorise well.
        let count = |piece: &[u8]| piece.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>();
        self.next_line += chunk.text.chunks(128).map(|piece| u64::from(count(piece))).sum::<u64>();
        Ok((length > 0).then_some(chunk))
    }
}

/// Also gives the rest of the chunk in which the preamble ends. `None` if the file has no records.
fn preamble<'a>(lines: &mut Lines, record: &'a Record) -> Result<Option<(Layout<'a>, Chunk)>> {
    let mut matrix: Option<Matrix> = None;
    let mut titles: Vec<(u64, Vec<u8>)> = Vec::new();
    let mut comments: Vec<(u64, Vec<u8>)> = Vec::new();
    'file: while let Some(Chunk { text, first_line }) = lines.chunk()? {
        let (mut start, mut fields) = (0, Vec::new());
        for (number, line) in (first_line..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
            let fault = |problem| lines.stream.fault_at(number, problem);
            let from_here = move |text: &[u8]| Chunk { text: text[start..].to_vec(), first_line: number };
            start += line.len();
            let after = || Chunk { text: text[start..].to_vec(), first_line: number + 1 };
            Separator::of_header(line).split(line, &mut fields);
            fields::check_quotes(&fields).map_err(fault)?;
            let is_record = fields.iter().find(|field| !field.is_empty()).is_some_and(|it| fields::looks_numeric(it))
                || fields.iter().any(|it| fields::looks_numeric(it))
                    && titles.last().is_some_and(|(_, title)| Header::new(title).fits(fields.len(), record));
            if let Some(banner) = Matrix::from_banner(line).filter(|_| matrix.is_none()) {
                if record.ids == 1 {
                    return Err(fault("expected a list of vertices, but found a matrix".into()));
                }
                matrix = Some(banner.map_err(fault)?);
            } else if fields.is_empty() {
                if is_spreadsheet_error(line) {
                    return Err(fault(not_ids(line)));
                }
                let heading = fields::comment(line).filter(|text| Header::new(text).may_be_commented(record));
                comments.extend(heading.map(|text| (number, text.to_vec())));
            } else if let Some(matrix) = matrix {
                Separator::of(line).split(line, &mut fields);
                let matrix = matrix.with_sizes(&fields).map_err(fault)?;
                let columns = Columns::in_order(record, 2 + usize::from(matrix.has_values)).map_err(fault)?;
                return Ok(Some((Layout { record, columns, separator: None, matrix: Some(matrix) }, after())));
            } else if is_record {
                Separator::of(line).split(line, &mut fields);
                let mut layout = None;
                if let Some((at, title)) = titles.last() {
                    layout = Layout::under(title, fields.len(), record).map_err(|it| lines.stream.fault_at(*at, it))?;
                }
                while let Some((at, text)) = comments.pop_if(|_| layout.is_none()) {
                    let named = Layout::under_comment(&text, fields.len(), record);
                    layout = named.map_err(|it| lines.stream.fault_at(at, it))?;
                }
                let layout = layout.map_or_else(|| Layout::in_order(record, fields.len()), Ok).map_err(fault)?;
                return Ok(Some((layout, from_here(&text))));
            } else if Header::new(line).ends_preamble(text[start..].split(|&byte| byte == b'\n'), record) {
                return Ok(Layout::under(line, 0, record).map_err(fault)?.map(|layout| (layout, after())));
            } else {
                titles.push((number, line.to_vec()));
                if titles.len() > MOST_TITLES {
                    break 'file;
                }
            }
        }
    }
    match titles.first() {
        Some((at, line)) => Err(lines.stream.fault_at(*at, not_ids(line))),
        None if matrix.is_some() => Err(lines.stream.fault("the file ends before the matrix's sizes")),
        None => Ok(None),
    }
}

fn is_spreadsheet_error(line: &[u8]) -> bool {
    SPREADSHEET_ERRORS.iter().any(|error| line.starts_with(error.as_bytes()))
}

impl<'a> Layout<'a> {
    fn in_order(record: &'a Record, count: usize) -> Result<Self, String> {
        Ok(Self { record, columns: Columns::in_order(record, count)?, separator: None, matrix: None })
    }

    /// `None` if the line is only a title. The first record has `count` fields, if that is known.
    fn under(line: &[u8], count: usize, record: &'a Record) -> Result<Option<Self>, String> {
        let header = Header::new(line);
        let separator = Some(header.separator);
        Ok(header.columns(count, record)?.map(|columns| Self { record, columns, separator, matrix: None }))
    }

    fn under_comment(text: &[u8], count: usize, record: &'a Record) -> Result<Option<Self>, String> {
        let columns = Header::new(text).commented_columns(count, record)?;
        Ok(columns.map(|columns| Self { record, columns, separator: None, matrix: None }))
    }

    /// Refuses a row that would be lost because its first cell looks like a comment.
    fn check_comment(&self, line: &[u8]) -> Result<(), String> {
        let Some(text) = fields::comment(line) else { return Ok(()) };
        if is_spreadsheet_error(line) {
            return Err(not_ids(line));
        }
        let Some(separator) = self.separator.filter(|_| !self.columns.ids.contains(&0)) else { return Ok(()) };
        let mut cells = Vec::new();
        separator.split(text, &mut cells);
        match self.columns.ids.iter().all(|&column| cells.get(column).is_some_and(|cell| fields::id(cell).is_ok())) {
            true => Err("the line may be a comment or a row: delete it, or put its first cell in quotes".into()),
            false => Ok(()),
        }
    }

    /// Gives the records, and the number of lines that held them. A problem comes with its line's number.
    fn parse(&self, chunk: &Chunk) -> Result<(Vec<u8>, u64), (u64, String)> {
        let (mut block, mut entries) = (Vec::with_capacity(chunk.text.len()), 0);
        let (mut fields, mut data) = (Vec::new(), vec![Number::Integer(1); self.record.cells.len()]);
        let (mut rest, mut whole) = (&chunk.text[..], vec![0; self.columns.count]);
        for number in chunk.first_line.. {
            if rest.is_empty() {
                break;
            }
            let stored = if let Some(after) = fields::whole_numbers(rest, self.separator, &mut whole) {
                rest = after;
                self.store_whole(&whole, &mut data, &mut block)
            } else {
                let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
                rest = rest.get(line.len() + 1..).unwrap_or_default();
                self.separator.unwrap_or_else(|| Separator::of(line)).split(line, &mut fields);
                if fields.is_empty() {
                    self.check_comment(line).map_err(|problem| (number, problem))?;
                    continue;
                }
                self.parse_line(&fields, &mut data, &mut block)
            };
            stored.map_err(|problem| (number, problem))?;
            entries += 1;
        }
        Ok((block, entries))
    }

    fn store_whole(&self, whole: &[u64], data: &mut [Number], block: &mut Vec<u8>) -> Result<(), String> {
        let mut ids = [0; 2];
        ids.iter_mut().zip(&self.columns.ids).for_each(|(id, &column)| *id = whole[column]);
        data.iter_mut().zip(&self.columns.data).for_each(|(it, &column)| *it = Number::Integer(whole[column].into()));
        self.store(&ids[..self.record.ids], data, block)
    }

    fn parse_line(&self, fields: &[&[u8]], data: &mut [Number], block: &mut Vec<u8>) -> Result<(), String> {
        fields::check_quotes(fields)?;
        let field = |column: usize| fields.get(column).copied().unwrap_or_default();
        let (mut ids, expected) = ([0; 2], self.columns.count);
        let ids = &mut ids[..self.record.ids];
        for (id, &column) in ids.iter_mut().zip(&self.columns.ids) {
            *id = fields::id(field(column))?;
        }
        // Under a header, the last cells may be empty.
        if fields.len() > expected || fields.len() < expected && self.separator.is_none() {
            return Err(format!("expected {expected} fields, as above, but found {}", fields.len()));
        }
        for (number, &column) in data.iter_mut().zip(&self.columns.data) {
            let problem = || format!("expected a number such as 1234.5, but found {}", fields::quoted(field(column)));
            *number = Number::parse(field(column)).ok_or_else(problem)?;
        }
        self.store(ids, data, block)
    }

    fn store(&self, ids: &[u64], data: &mut [Number], block: &mut Vec<u8>) -> Result<(), String> {
        let Some(matrix) = &self.matrix else { return self.record.push(block, ids, data) };
        matrix.check_entry(ids)?;
        self.record.push(block, ids, data)?;
        if matrix.symmetry != Symmetry::General && self.record.is_directed && ids[0] != ids[1] {
            if matrix.symmetry == Symmetry::Skew && matrix.has_values {
                data.iter_mut().for_each(|number| *number = number.negated());
            }
            self.record.push(block, &[ids[1], ids[0]], data)?;
        }
        Ok(())
    }
}
