//! Writes a set of files so that a failure leaves the earlier ones whole.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use hetc_abi::Failure;
use hetc_runtime::{FileUse, refuse_overwrites};
use tempfile::TempDir;
use walkdir::WalkDir;

/// A hidden folder inside the destination. Its files move out only when all of them are complete.
pub struct Staging {
    destination: PathBuf,
    folder: TempDir,
}

impl Staging {
    pub fn new(destination: &Path) -> Result<Self, Failure> {
        let create = || {
            fs::create_dir_all(destination)?;
            tempfile::Builder::new().prefix(".hetc-").tempdir_in(destination)
        };
        Ok(Self { destination: destination.into(), folder: create().map_err(cannot_write(destination))? })
    }

    pub fn destination(&self) -> &Path {
        &self.destination
    }

    /// The absolute path at which to create the file that is to be called `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `name` may lead through subfolders.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<(), Failure> {
        let path = self.path(name);
        let written = make_room(&path).and_then(|()| fs::write(&path, contents));
        written.map_err(cannot_write(&self.destination.join(name)))
    }

    /// Moves every file into place, unless one would replace a folder or one of `inputs`.
    pub fn finish(self, role: &str, inputs: &[FileUse]) -> Result<(), Failure> {
        let mut moves = Vec::new();
        for entry in WalkDir::new(&self.folder) {
            let from = entry.map_err(|error| cannot_write(&self.destination)(error.into()))?.into_path();
            let to = self.destination.join(from.strip_prefix(&self.folder).expect("the walk starts there"));
            if !from.is_dir() {
                moves.push((from, to));
            }
        }
        if let Some((_, to)) = moves.iter().find(|(_, to)| to.is_dir()) {
            return Err(cannot_write(to)(io::ErrorKind::IsADirectory.into()));
        }
        refuse_overwrites(&moves.iter().map(|(_, to)| FileUse::new(to, role)).collect::<Vec<_>>(), inputs)?;
        moves.iter().try_for_each(|(_, to)| make_room(to).map_err(cannot_write(to)))?;
        moves.iter().try_for_each(|(from, to)| fs::rename(from, to).map_err(cannot_write(to)))
    }
}

fn make_room(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::BadInput(format!("cannot write {}: {error}", path.display()))
}
