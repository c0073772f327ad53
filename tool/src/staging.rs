//! Writes a set of files so that a failure leaves the earlier ones whole.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use hetc_abi::Failure;
use hetc_runtime::{FileUse, refuse_overwrites};
use tempfile::TempDir;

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

    /// The absolute path at which to create the file that is to be called `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<(), Failure> {
        fs::write(self.path(name), contents).map_err(cannot_write(&self.destination.join(name)))
    }

    /// Moves every file into place, unless one would replace a folder or one of `inputs`.
    pub fn finish(self, role: &str, inputs: &[FileUse]) -> Result<(), Failure> {
        let list = || fs::read_dir(&self.folder)?.collect::<io::Result<Vec<_>>>();
        let files = list().map_err(cannot_write(&self.destination))?;
        let moves: Vec<_> = files.iter().map(|file| (file.path(), self.destination.join(file.file_name()))).collect();
        if let Some((_, to)) = moves.iter().find(|(_, to)| to.is_dir()) {
            return Err(cannot_write(to)(io::ErrorKind::IsADirectory.into()));
        }
        refuse_overwrites(&moves.iter().map(|(_, to)| FileUse::new(to, role)).collect::<Vec<_>>(), inputs)?;
        moves.iter().try_for_each(|(from, to)| fs::rename(from, to).map_err(cannot_write(to)))
    }
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::BadInput(format!("cannot write {}: {error}", path.display()))
}
