//! Writing a set of files, none of which replaces an earlier one until all are complete.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hetc_abi::{Array, Failure, Signature};
use tempfile::TempPath;

use super::npy::write_npy;
use super::result_names;

/// Dropped without [`Files::commit`], it leaves nothing behind.
#[derive(Default)]
pub struct Files(Vec<(TempPath, PathBuf)>);

impl Files {
    pub fn add_results(&mut self, folder: &Path, signature: &Signature, results: &[Array]) -> Result<(), Failure> {
        fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))?;
        let mut named = result_paths(folder, signature).into_iter().zip(results);
        named.try_for_each(|(path, array)| self.add(&path, |out| write_npy(out, array)))
    }

    pub fn add(&mut self, path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
        let written = self.create(path).and_then(|file| {
            let mut out = BufWriter::with_capacity(1 << 16, file);
            write(&mut out)?;
            out.flush()
        });
        written.map_err(|error| unwritable(path, error))
    }

    pub fn commit(self) -> Result<(), Failure> {
        self.0.into_iter().try_for_each(|(draft, path)| draft.persist(&path).map_err(|it| unwritable(&path, it.error)))
    }

    fn create(&mut self, path: &Path) -> io::Result<File> {
        let (path, permissions) = match fs::metadata(path) {
            Ok(existing) if let Some(stream) = standard_stream(&existing) => return Ok(stream),
            // A pipe or a terminal cannot be replaced, and a folder fails here, before anything is.
            Ok(existing) if !existing.is_file() => return File::create(path),
            // A link goes on pointing at the file.
            Ok(existing) => (fs::canonicalize(path)?, existing.permissions()),
            Err(_) => (std::path::absolute(path)?, Permissions::from_mode(0o666)),
        };
        let folder = path.parent().unwrap_or(&path);
        // The error for a missing folder would otherwise name the draft.
        fs::metadata(folder)?;
        let draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        let (file, draft) = draft.into_parts();
        self.0.push((draft, path));
        Ok(file)
    }
}

pub fn result_paths(folder: &Path, signature: &Signature) -> Vec<PathBuf> {
    result_names(signature).into_iter().map(|name| folder.join(name + ".npy")).collect()
}

/// Standard output or error, if it goes to this file, which must then be neither replaced nor rewound.
fn standard_stream(file: &Metadata) -> Option<File> {
    let streams = [io::stdout().as_fd(), io::stderr().as_fd()].map(|stream| stream.try_clone_to_owned());
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
    streams.into_iter().flatten().map(File::from).find(|stream| stream.metadata().is_ok_and(is_same))
}

fn unwritable(path: &Path, error: io::Error) -> Failure {
    Failure::BadInput(format!("cannot write {}: {error}", path.display()))
}
