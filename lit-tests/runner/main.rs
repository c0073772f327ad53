//! Runs the test files against the hetc that cargo has just built. docs/testing.md describes them.
//!
//! This is a test target of the `hetc` package, which is what makes cargo build the executable first.

mod accuracy;
mod device_code;
mod generated;
mod programs;
mod races;
mod scripts;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};

use libtest_mimic::{Arguments, Completion, Failed};
use walkdir::WalkDir;

const HETC: &str = env!("CARGO_BIN_EXE_hetc");
/// For tests of device code alone, which need not wait for the host code to be optimised.
const QUICK_HOST_CODE: (&str, &str) = ("HETC_QUICK_CODE", "1");
/// Compilers spend a tenth of their time in the C library's. If this one is missing, the loader only warns.
const QUICK_ALLOCATOR: (&str, &str) = ("LD_PRELOAD", "libjemalloc.so.2");
/// The drivers' optimisers take a fifth of the tests' time. They stay on for the programs likeliest to trip them.
const QUICK_DRIVERS: [(&str, &str); 2] = [("GALLIVM_PERF", "nopt"), ("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")];
const OPTIMISED: [&str; 4] = ["lit-tests/targets/", "lit-tests/run/numbers/", "lit-tests/run/kernels/", "examples/"];
/// Turns a hang into a failure. No test measures speed.
const PATIENCE: &str = "600s";

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let mut trials = accuracy::trials();
    trials.extend(generated::trials());
    for file in ["lit-tests", "examples"].into_iter().flat_map(TestFile::all_under) {
        trials.extend(scripts::trial(&file));
        trials.extend(programs::trials(&file, &arguments));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

#[derive(Clone)]
struct TestFile {
    path: PathBuf,
    /// The path within the repository.
    name: String,
    text: String,
}

impl TestFile {
    fn all_under(folder: &str) -> Vec<Self> {
        let read = |path: PathBuf| Self {
            name: path.strip_prefix(repository()).expect("the walk starts there").display().to_string(),
            text: String::from_utf8_lossy(&std::fs::read(&path).expect("a readable test file")).into_owned(),
            path,
        };
        let is_test =
            |path: &PathBuf| ["het", "mlir", "test"].iter().any(|kind| path.extension() == Some(kind.as_ref()));
        let entries = WalkDir::new(repository().join(folder)).sort_by_file_name().into_iter();
        entries.map(|entry| entry.expect("a readable test folder").into_path()).filter(is_test).map(read).collect()
    }

    fn driver_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        QUICK_DRIVERS.into_iter().filter(|_| !OPTIMISED.iter().any(|folder| self.name.starts_with(folder)))
    }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is in the workspace")
}

/// A command that cannot hang, and that leaves the user's caches alone.
fn command(program: impl AsRef<OsStr>, scratch: &Path) -> Command {
    let mut command = Command::new("timeout");
    command.arg(PATIENCE).arg(program).stdin(Stdio::null());
    command.env("HETC_CACHE_DIR", scratch.join("cache")).env("XDG_CACHE_HOME", scratch.join("drivers"));
    command
}

/// Ends a test that lacks a tool or a device, which CI must have.
fn unavailable(reason: &str) -> Result<Completion, Failed> {
    if std::env::var_os("CI").is_some() { Err(reason.into()) } else { Ok(Completion::ignored_with(reason)) }
}

/// The standard output of a command that must succeed.
fn succeed(command: &mut Command) -> Result<String, Failed> {
    let Output { status, stdout, stderr } = command.output()?;
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if status.success() { Ok(stdout) } else { Err(format!("{stdout}{stderr}({status})").into()) }
}
