//! Reads this rank's share of a file of edges or of vertices.

mod columns;
mod fields;
mod header;
mod matrix_market;
mod record;
mod stream;
pub mod table;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

pub use record::Record;

use crate::Result;
use crate::pages::Pages;
use crate::progress::Progress;
use crate::team::Team;

/// Records, in no order.
#[derive(Default)]
pub struct Rows {
    pub blocks: Vec<Pages>,
    /// The file also declares the vertices from 1 to this.
    pub numbered_vertices: u64,
}

pub fn read(path: &Path, record: &Record, team: &Team, progress: &Progress) -> Result<Rows> {
    let mut stream = stream::Stream::open(path, progress)?;
    let rows = match stream.starts_with(table::MAGIC)? {
        true => table::read(&mut stream, record, team)?,
        false => text::read(&mut stream, record, team)?,
    };
    stream.check_all_read_the_same(team)?;
    Ok(rows)
}
