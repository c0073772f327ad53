//! Keeps a command from writing over a file that it reads, or writing one file twice.

use std::fs;
use std::path::{self, Component, Path, PathBuf};

use hetc_abi::Failure;

/// A file that a command reads or writes.
#[derive(Clone)]
pub struct FileUse {
    path: PathBuf,
    /// As in "a source file".
    role: String,
}

impl FileUse {
    pub fn new(path: impl Into<PathBuf>, role: impl Into<String>) -> Self {
        Self { path: path.into(), role: role.into() }
    }

    /// Where the file is or will be, behind any links. A terminal, a pipe or the like loses nothing by a write.
    fn place(&self) -> Option<PathBuf> {
        if self.path.exists() && !self.path.is_file() {
            return None;
        }
        let path = path::absolute(&self.path).ok()?;
        let resolve = |above: &Path| {
            let mut place = fs::canonicalize(above).ok()?;
            for part in path.strip_prefix(above).ok()?.components() {
                match part {
                    Component::ParentDir => _ = place.pop(),
                    _ => place.push(part),
                }
            }
            Some(place)
        };
        path.ancestors().find_map(resolve)
    }
}

pub fn refuse_overwrites(outputs: &[FileUse], inputs: &[FileUse]) -> Result<(), Failure> {
    let mut taken: Vec<_> = inputs.iter().filter_map(|input| Some((input.place()?, input))).collect();
    for (place, output) in outputs.iter().filter_map(|output| Some((output.place()?, output))) {
        if let Some((_, other)) = taken.iter().find(|(other, _)| *other == place) {
            let (path, other_path) = (output.path.display(), other.path.display());
            let problem = format!("cannot write {path} as {}: it is {}, {other_path}", output.role, other.role);
            return Err(Failure::BadInput(problem));
        }
        // Files that share standard output follow one another there.
        if !["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|stream| output.path.starts_with(stream)) {
            taken.push((place, output));
        }
    }
    Ok(())
}
