//! Compiles Het programs from a cargo build script. It runs `$HETC`, or else the `hetc` on `PATH`.
//!
//! ```ignore
//! // build.rs
//! fn main() -> Result<(), hetc_build::Error> {
//!     hetc_build::compile("src/matmul.het")
//! }
//!
//! // src/main.rs
//! mod matmul {
//!     include!(concat!(env!("OUT_DIR"), "/matmul.rs"));
//! }
//! ```

#![warn(missing_docs)]

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, fmt};

/// Why a program was not compiled. It prints as hetc's own message, also when `main` returns it.
pub struct Error(String);

/// Writes the module `$OUT_DIR/NAME.rs` for `NAME.het`, and has cargo do so again when the file, one of its imports or
/// hetc changes.
pub fn compile(source: impl AsRef<Path>) -> Result<(), Error> {
    compile_with(source, [""; 0])
}

/// As [`compile`], with more flags of `hetc compile`, such as `["--target", "ptx,cpu"]`.
pub fn compile_with(source: impl AsRef<Path>, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<(), Error> {
    let source = source.as_ref();
    let folder = env::var_os("OUT_DIR").ok_or_else(|| Error("OUT_DIR is not set: call this from build.rs".into()))?;
    claim_name(source)?;
    let hetc = find_hetc()?;
    let mut command = Command::new(&hetc);
    command.args(["compile", "--bind", "rust", "--print-inputs", "-o"]).arg(folder).args(flags).arg("--").arg(source);
    let output = command.output().map_err(|error| Error(format!("cannot run {}: {error}", hetc.display())))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(Error(format!("hetc cannot compile {} ({}):\n{complaint}", source.display(), output.status)));
    }
    complaint.lines().for_each(|line| println!("cargo::warning={line}"));
    println!("cargo::rerun-if-env-changed=HETC");
    for input in hetc.to_string_lossy().lines().chain(String::from_utf8_lossy(&output.stdout).lines()) {
        println!("cargo::rerun-if-changed={input}");
    }
    Ok(())
}

/// Cargo needs the whole path, to notice a new version.
fn find_hetc() -> Result<PathBuf, Error> {
    let name = PathBuf::from(env::var_os("HETC").filter(|name| !name.is_empty()).unwrap_or("hetc".into()));
    if name.components().count() > 1 {
        return Ok(name);
    }
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&folders).map(|folder| folder.join(&name)).find(|path| path.is_file());
    found.ok_or_else(|| Error(format!("`{}` is not on PATH: install hetc, or set HETC to its path", name.display())))
}

/// Keeps a program from silently replacing another of the same name.
fn claim_name(source: &Path) -> Result<(), Error> {
    static SOURCES: Mutex<BTreeMap<OsString, PathBuf>> = Mutex::new(BTreeMap::new());
    let name = source.file_stem().unwrap_or_default();
    let mut sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
    let first = sources.entry(name.into()).or_insert_with(|| source.into());
    if first == source {
        return Ok(());
    }
    Err(Error(format!("{} and {} would both become {}.rs", first.display(), source.display(), name.to_string_lossy())))
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.0.trim_end())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}
