//! Writes the result. The ranks own ascending ranges of ids, so rank 0 takes their lines in turn, a piece at a time.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hetc_abi::{Array, Failure};
use rayon::prelude::*;

use crate::cells::{self, Cell, Number};
use crate::fragment::Fragment;
use crate::read::table;
use crate::team::Team;
use crate::{Result, bad};

/// In vertices.
const PIECE: usize = 1 << 17;
const PIECE_FOR_A_THREAD: usize = 1 << 12;

/// A file that appears only once it is whole. Until then it has no name, so even a killed run leaves nothing.
pub struct Output {
    path: PathBuf,
    /// The path behind any links, or `None` for a terminal, a pipe or the like.
    place: Option<PathBuf>,
    draft: File,
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        let is_stream = path.starts_with("/dev/fd") || path == "/dev/stdout" || path.exists() && !path.is_file();
        let create = || {
            if path.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            let place =
                (!is_stream).then(|| fs::canonicalize(path).or_else(|_| std::path::absolute(path))).transpose()?;
            let draft =
                tempfile::tempfile_in(place.as_deref().and_then(Path::parent).unwrap_or(&std::env::temp_dir()))?;
            Ok(Self { path: path.into(), place, draft })
        };
        create().map_err(unwritable(path))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.draft.write_all(bytes).map_err(unwritable(&self.path))
    }

    pub fn commit(mut self) -> Result<()> {
        let mut commit = || {
            self.draft.rewind()?;
            let Some((place, folder)) = self.place.as_ref().and_then(|place| Some((place, place.parent()?))) else {
                return io::copy(&mut self.draft, &mut File::options().append(true).open(&self.path)?).map(drop);
            };
            let mut named = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
            if let Ok(replaced) = place.metadata() {
                named.as_file().set_permissions(replaced.permissions())?;
            }
            io::copy(&mut self.draft, named.as_file_mut())?;
            named.persist(place).map(drop).map_err(io::Error::from)
        };
        commit().map_err(unwritable(&self.path))
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| bad(format!("cannot write {}: {error}", path.display()))
}

/// Only rank 0 has an `output`.
pub fn gather(
    mut output: Option<&mut Output>,
    fragment: &Fragment,
    values: &Array,
    as_table: bool,
    team: &Team,
) -> Result<()> {
    let Fragment { ids, inner, .. } = fragment;
    let (cells, width) = (cells::of(&values.element), values.element.bytes() as usize);
    let mut write = |bytes: &[u8]| output.as_mut().map_or(Ok(()), |output| output.write(bytes));
    if as_table {
        write(table::heading(&cells).as_bytes())?;
    }
    let row = if as_table { table_row } else { line };
    let rows = |start: usize| {
        let (mut text, end) = (Vec::new(), (start + PIECE_FOR_A_THREAD).min(*inner));
        (start..end)
            .for_each(|vertex| row(&mut text, ids.of(vertex), &cells, &values.bytes[vertex * width..][..width]));
        text
    };
    for (rank, count) in team.share_words(&[*inner as u64])?.into_iter().enumerate() {
        for start in (0..count as usize).step_by(PIECE) {
            let mut parcels = vec![Vec::new(); team.ranks];
            if rank == team.rank {
                let starts = (start..(start + PIECE).min(*inner)).into_par_iter().step_by(PIECE_FOR_A_THREAD);
                parcels[0] = starts.map(rows).collect::<Vec<_>>().concat();
            }
            write(&team.exchange(parcels)?[rank])?;
        }
    }
    Ok(())
}

fn table_row(bytes: &mut Vec<u8>, id: u64, cells: &[Cell], value: &[u8]) {
    bytes.extend(id.to_le_bytes());
    bytes.extend(cells.iter().flat_map(|cell| table::word(cell.get(value)).to_le_bytes()));
}

/// Floats are written as Graphalytics has them, which is C's `%.15e`.
fn line(text: &mut Vec<u8>, id: u64, cells: &[Cell], value: &[u8]) {
    // Writing to a vector cannot fail.
    _ = write!(text, "{id}");
    for cell in cells {
        _ = match cell.get(value) {
            Number::Integer(integer) => write!(text, " {integer}"),
            Number::Float(float) if float.is_nan() => write!(text, " nan"),
            Number::Float(float) if float.is_infinite() => {
                write!(text, " {}infinity", if float < 0.0 { "-" } else { "" })
            }
            Number::Float(float) => {
                let scientific = format!("{float:.15e}");
                let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
                write!(text, " {digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
            }
        };
    }
    text.push(b'\n');
}
