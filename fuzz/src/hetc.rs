//! Runs hetc on a file, and reads what it says.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use wait_timeout::ChildExt;

use crate::program::{Program, test_file};

const FILE: &str = "fuzz.het";
/// With this mark on a line that cannot fail, `hetc test` lists the calls that fail on both sides, for counting.
const NO_LINE_FAILS: &str = "// fails here\n";
const FAILS_ON_BOTH: &str = "the error is on no line marked";

pub struct Hetc<'a> {
    executable: &'a Path,
    patience: Duration,
    folder: TempDir,
}

/// Calls that did the same on a device as on `ref`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agreement {
    pub calls: usize,
    /// Those of them that ended in a run-time error.
    pub errors: usize,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub output: String,
}

/// What shrinking must preserve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    WrongResult,
    MissedError,
    /// An error from the compiler, the driver or the program: the first words of its message.
    Error(String),
    Crash,
    Hang,
}

impl<'a> Hetc<'a> {
    pub fn new(executable: &'a Path, patience: Duration) -> io::Result<Self> {
        Ok(Self { executable, patience, folder: tempfile::tempdir()? })
    }

    pub fn test(&self, programs: &[Program], device: &str) -> io::Result<Result<Agreement, Fault>> {
        let (status, output) = self.run(programs, &["test", FILE, "--device", device])?;
        let calls = programs.iter().map(|program| program.cases.len()).sum();
        let errors = output.lines().filter(|line| line.contains(FAILS_ON_BOTH)).count();
        let summary = format!("{} passed, {errors} failed", calls - errors);
        let has_finished = status.is_some_and(|status| status.code().is_some_and(|code| code < 5));
        if has_finished && output.lines().any(|line| line == summary) {
            return Ok(Ok(Agreement { calls, errors }));
        }
        let mut lines: Vec<_> = output.lines().filter(|line| !line.contains(FAILS_ON_BOTH)).map(String::from).collect();
        let kind = match status {
            None => FaultKind::Hang,
            Some(_) if has_finished => FaultKind::of(lines.first().map_or("", String::as_str)),
            Some(status) => {
                lines.push(status.to_string());
                FaultKind::Crash
            }
        };
        Ok(Err(Fault { kind, output: lines.join("\n") }))
    }

    /// The verdict on each loop; none if the programs do not compile, which [`Self::test`] reports.
    pub fn verdicts(&self, programs: &[Program]) -> io::Result<Vec<String>> {
        let mut arguments = vec!["explain", FILE, "--format", "json"];
        arguments.extend(programs.iter().any(|program| program.strict_float).then_some("--strict-float"));
        let report: Value = serde_json::from_str(&self.run(programs, &arguments)?.1).unwrap_or_default();
        let loops = report["loops"].as_array().into_iter().flatten();
        Ok(loops.filter_map(|found| found["verdict"].as_str().map(String::from)).collect())
    }

    /// The status, unless patience ran out, and both output streams together.
    fn run(&self, programs: &[Program], arguments: &[&str]) -> io::Result<(Option<ExitStatus>, String)> {
        let folder = self.folder.path();
        fs::write(folder.join(FILE), test_file(programs) + NO_LINE_FAILS)?;
        let log_path = folder.join("output");
        let log = File::create(&log_path)?;
        let mut command = Command::new(self.executable);
        command.args(arguments).current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        // No program comes twice, so the drivers' caches would only fill the disk.
        command.env("POCL_KERNEL_CACHE", "0").env("POCL_CACHE_DIR", folder);
        command.env("MESA_SHADER_CACHE_DISABLE", "true").env("CUDA_CACHE_DISABLE", "1");
        let cannot_run = |error| io::Error::other(format!("cannot run {}: {error}", self.executable.display()));
        let mut child = command.spawn().map_err(cannot_run)?;
        let status = child.wait_timeout(self.patience)?;
        if status.is_none() {
            child.kill()?;
            child.wait()?;
        }
        Ok((status, String::from_utf8_lossy(&fs::read(log_path)?).into_owned()))
    }
}

impl FaultKind {
    fn of(complaint: &str) -> Self {
        const WORDS: usize = 6;
        if complaint.contains(": results") {
            Self::WrongResult
        } else if complaint.contains("the call succeeded") {
            Self::MissedError
        } else {
            let is_word = |word: &&str| word.chars().all(char::is_alphabetic);
            Self::Error(complaint.split_whitespace().filter(is_word).take(WORDS).collect::<Vec<_>>().join(" "))
        }
    }
}
