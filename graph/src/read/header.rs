//! Whether a line above the records names their columns, or is only a title or a comment.

use super::Record;
use super::columns::Columns;
use super::fields::{self, Separator};

pub struct Header<'a> {
    line: &'a [u8],
    names: Vec<&'a [u8]>,
    pub separator: Separator,
}

impl<'a> Header<'a> {
    pub fn new(line: &'a [u8]) -> Self {
        let (separator, mut names) = (Separator::of_header(line), Vec::new());
        separator.split(line, &mut names);
        Self { line, names, separator }
    }

    /// Whether the records start with the lines `below`. `Vertex list` is a title if a header follows it.
    pub fn ends_preamble<'b>(&self, below: impl Iterator<Item = &'b [u8]>, record: &Record) -> bool {
        let is_title_of = |next: Header| {
            let is_too_long =
                self.names.len() > next.names.len() && !Columns::names_vertices_in_order(record, &self.names);
            self.separator == Separator::Blanks && (next.names_columns(record) || is_too_long)
        };
        self.names_columns(record) && !below.map(Header::new).find(|it| !it.names.is_empty()).is_some_and(is_title_of)
    }

    fn names_columns(&self, record: &Record) -> bool {
        let may_be_prose = self.separator == Separator::Blanks && !Columns::starts_with_a_known_name(&self.names);
        !may_be_prose && !self.has_numbers() && Columns::names_vertices(record, &self.names)
    }

    /// Whether it names the vertices among so many fields.
    pub fn fits(&self, count: usize, record: &Record) -> bool {
        self.names.len() == count && Columns::names_vertices(record, &self.names)
    }

    /// `None` if the line is only a title. The first record has `count` fields, if that is known.
    pub fn columns(mut self, count: usize, record: &Record) -> Result<Option<Columns>, String> {
        if self.has_numbers() {
            return Err(not_ids(self.line));
        }
        // R quotes the names, and gives none to the row's number.
        if self.line.starts_with(b"\"") && self.names.len() >= 2 && self.names.len() + 1 == count {
            self.names.insert(0, b"");
        }
        // Words with blanks between them are a header only if there is one for each field.
        if self.names.len() < count || self.separator == Separator::Blanks && count > 0 && self.names.len() > count {
            return Ok(None);
        }
        Columns::named(record, &self.names).map(Some)
    }

    /// For the text of a comment, as NumPy and SNAP write a header. `None` if the columns go by their order.
    pub fn commented_columns(self, count: usize, record: &Record) -> Result<Option<Columns>, String> {
        // As in `#,a,b`, where the mark itself names the first column.
        let numbers_rows = matches!(self.line, [b',' | b';' | b'|', ..]) && self.names.len() == count;
        let is_header = numbers_rows || self.names_columns(record) && self.fits(count, record);
        if !is_header {
            return Ok(None);
        }
        match Columns::named(record, &self.names) {
            Err(_) if Columns::names_vertices_in_order(record, &self.names) => Ok(None),
            columns => columns.map(Some),
        }
    }

    fn has_numbers(&self) -> bool {
        self.names.iter().any(|name| fields::looks_numeric(name))
    }
}

pub fn not_ids(line: &[u8]) -> String {
    format!("expected vertex ids, which are whole numbers, but found {}", fields::quoted(line))
}
