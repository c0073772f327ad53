//! The on-disk cache of linked programs.
//!
//! An entry is one file, which appears by a rename, so concurrent runs need no lock. It holds a checksum, a line
//! of JSON that lists the source files with the hashes of their contents, and the shared library. Whatever goes
//! wrong here is a miss, and the compilation that follows replaces the entry.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::base_strategy::{BaseStrategy, Xdg};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128 as hash;

use crate::driver::Settings;

/// Part of every entry's name, so that another layout is never read as this one.
const EXTENSION: &str = "hetc1";
const UNFINISHED_EXTENSION: &str = "hetc-part";
/// Beyond this the least recently used entries go. `HETC_CACHE_BYTES` overrides it.
const DEFAULT_CAPACITY: u64 = 256 << 20;
/// An unfinished entry of this age was left by a run that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

/// The place in the cache for one source file, compiled in one way.
pub struct Slot {
    folder: PathBuf,
    file: PathBuf,
}

impl Slot {
    /// `None` if there is no cache folder, or if `source` is a pipe or the like, which cannot be read twice.
    pub fn of(source: &Path, settings: &Settings) -> Option<Self> {
        Self::for_purpose(source, "", settings)
    }

    /// For a command that compiles more than the file says. `purpose` keeps its entries apart.
    pub fn for_purpose(source: &Path, purpose: &str, settings: &Settings) -> Option<Self> {
        let real_path = source.canonicalize().ok().filter(|path| path.is_file())?;
        Self::with_key((source, real_path, purpose), settings)
    }

    /// For a program that is part of hetc.
    pub fn of_bundled(name: &str, purpose: &str, settings: &Settings) -> Option<Self> {
        Self::with_key((name, purpose), settings)
    }

    fn with_key(program: impl std::fmt::Debug, settings: &Settings) -> Option<Self> {
        let folder = match std::env::var_os("HETC_CACHE_DIR").filter(|folder| !folder.is_empty()) {
            Some(folder) => folder.into(),
            None => Xdg::new().ok()?.cache_dir().join("hetc"),
        };
        let key = format!("{:?}", (this_build()?, hetc_targets::host_cpu(), settings, program));
        let file = folder.join(format!("{:032x}.{EXTENSION}", hash(key.as_bytes())));
        Some(Self { folder, file })
    }

    /// The library and its source files, if the entry is intact and none of those has changed.
    pub fn read(&self) -> Option<(Vec<u8>, Vec<PathBuf>)> {
        let mut file = File::open(&self.file).ok()?;
        // The checksum finds damage, not forgery, and this is code that we are about to run.
        if file.metadata().ok()?.uid() != rustix::process::geteuid().as_raw() {
            return None;
        }
        let mut entry = Vec::new();
        file.read_to_end(&mut entry).ok()?;
        let (checksum, contents) = entry.split_first_chunk()?;
        if u128::from_le_bytes(*checksum) != hash(contents) {
            return None;
        }
        let (inputs, library) = contents.split_at(contents.iter().position(|&byte| byte == b'\n')? + 1);
        let inputs: Vec<Input> = serde_json::from_slice(inputs).ok()?;
        if !inputs.iter().all(Input::is_unchanged) {
            return None;
        }
        _ = file.set_modified(SystemTime::now());
        Some((library.to_vec(), inputs.into_iter().map(|input| input.path).collect()))
    }

    /// `inputs` are the files that the library was compiled from, each with the text that was read.
    pub fn write<'a>(&self, inputs: impl Iterator<Item = (&'a Path, &'a str)>, library: &[u8]) -> io::Result<()> {
        let inputs: Vec<_> = inputs.map(|(path, text)| Input::new(path, text.as_bytes())).collect();
        let contents = [&serde_json::to_vec(&inputs)?, b"\n".as_slice(), library].concat();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file =
            tempfile::Builder::new().suffix(&format!(".{UNFINISHED_EXTENSION}")).tempfile_in(&self.folder)?;
        file.write_all(&hash(&contents).to_le_bytes())?;
        file.write_all(&contents)?;
        file.persist(&self.file)?;
        trim(&self.folder)
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Input {
    path: PathBuf,
    hash: u128,
}

impl Input {
    fn new(path: &Path, contents: &[u8]) -> Self {
        Self { path: path.into(), hash: hash(contents) }
    }

    fn is_unchanged(&self) -> bool {
        let matches = |text: String| *self == Self::new(&self.path, hetc_frontend::plain_text(&text).as_bytes());
        self.path.is_file() && fs::read_to_string(&self.path).is_ok_and(matches)
    }
}

/// Identifies the running executable without reading it.
fn this_build() -> Option<[i64; 4]> {
    let file = fs::metadata("/proc/self/exe").ok()?;
    Some([file.ino() as i64, file.size() as i64, file.mtime(), file.mtime_nsec()])
}

/// Removes only files of ours, since the user may have named a folder that holds others.
fn trim(folder: &Path) -> io::Result<()> {
    let mut entries = Vec::new();
    for path in fs::read_dir(folder)?.flatten().map(|entry| entry.path()) {
        // Another run may have removed it already.
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let used = metadata.modified()?;
        match path.extension().and_then(|extension| extension.to_str()) {
            Some(EXTENSION) => entries.push((used, metadata.len(), path)),
            Some(UNFINISHED_EXTENSION) if used.elapsed().is_ok_and(|age| age > ABANDONED) => _ = fs::remove_file(path),
            _ => {}
        }
    }
    entries.sort();

    let capacity =
        std::env::var("HETC_CACHE_BYTES").ok().and_then(|text| text.parse().ok()).unwrap_or(DEFAULT_CAPACITY);
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > capacity {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}
