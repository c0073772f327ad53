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
        self.fit_words(count, record)?;
        // Words with blanks between them are a header only if there is one for each field.
        if self.names.len() < count || self.separator == Separator::Blanks && count > 0 && self.names.len() > count {
            return Ok(None);
        }
        Columns::named(record, &self.names).map(Some)
    }

    /// Where there are more words than fields, takes those that only go on with a name for part of it, and those up
    /// to a colon for a title.
    fn fit_words(&mut self, count: usize, record: &Record) -> Result<(), String> {
        if self.separator != Separator::Blanks || count == 0 || self.names.len() <= count {
            return Ok(());
        }
        let lead = self.names.iter().rposition(|word| word.ends_with(b":")).map_or(0, |colon| colon + 1);
        let mut names = self.names[lead..].to_vec();
        names.dedup_by(|word, _| Columns::continues_name(word));
        if names.len() == count && Columns::names_vertices(record, &names) && record.ids == 2 {
            self.names = names;
        } else if Columns::names_vertices_elsewhere(record, &names) {
            return Err(format!("the header has more words than the {count} fields below: join each name's words"));
        }
        Ok(())
    }

    /// Whether [`Header::commented_columns`] could take it for a header.
    pub fn may_be_commented(&self, record: &Record) -> bool {
        self.numbers_rows() || self.names_columns(record)
    }

    /// As in `#,a,b`, where the mark itself names the first column.
    fn numbers_rows(&self) -> bool {
        matches!(self.line, [b',' | b';' | b'|', ..])
    }

    /// For the text of a comment, as NumPy and SNAP write a header. `None` if the columns go by their order.
    pub fn commented_columns(mut self, count: usize, record: &Record) -> Result<Option<Columns>, String> {
        self.fit_words(count, record)?;
        let is_header = self.numbers_rows() && self.names.len() == count || self.fits(count, record);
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
