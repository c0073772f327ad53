//! Runs hetc on a file, and reads what it says.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use serde_json::Value;

use wait_timeout::ChildExt;

use crate::program::{Program, test_file};

const FILE: &str = "fuzz.het";
/// With this mark on a line that cannot fail, `hetc test` lists the calls that fail on both sides, for counting.
const NO_LINE_FAILS: &str = "// fails here\n";
const FAILS_ON_BOTH: &str = "the error is on no line marked";

/// A device that refuses a kernel beyond its limits has given no wrong answer.
const BEYOND_LIMIT: &str = "exceeds the limit of";

/// What turns off the optimisers that follow hetc's own passes: LLVM's for the host, lavapipe's and PoCL's.
const QUICK: [(&str, &str); 4] = [
    ("HETC_QUICK_CODE", "1"),
    ("GALLIVM_PERF", "nopt"),
    ("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable"),
    ("POCL_WORK_GROUP_METHOD", "loops"),
];

pub struct Hetc<'a> {
    pub executable: &'a Path,
    pub patience: Duration,
    pub is_quick: bool,
}

/// Calls that did the same on a device as on `ref`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agreement {
    pub calls: usize,
    /// Those of them that ended in a run-time error.
    pub errors: usize,
    /// Further calls, which the device refused.
    pub skipped: usize,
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

impl Hetc<'_> {
    /// An agreement for each device, or the first fault on any.
    pub fn test(&self, programs: &[Program], devices: &[String]) -> io::Result<Result<Vec<Agreement>, Fault>> {
        let (status, output) = self.run(programs, &["test", FILE, "--device", &devices.join(",")])?;
        let calls: usize = programs.iter().map(|program| program.cases.len()).sum();
        let agreement = |device: &String| {
            // A GPU's name is printed with its number.
            let labels = [format!(" on {device}: "), format!(" on {device}:0: ")];
            let lines = output.lines().filter(|line| labels.iter().any(|label| line.contains(label)));
            let count = |phrase| lines.clone().filter(|line| excuse(line) == Some(phrase)).count();
            let skipped = count(BEYOND_LIMIT);
            Agreement { calls: calls.saturating_sub(skipped), errors: count(FAILS_ON_BOTH), skipped }
        };
        let agreements: Vec<_> = devices.iter().map(agreement).collect();
        let excused: usize = agreements.iter().map(|agreement| agreement.errors + agreement.skipped).sum();
        let summary = format!("{} passed, {excused} failed", (calls * devices.len()).saturating_sub(excused));
        let has_finished = status.is_some_and(|status| status.code().is_some_and(|code| code < 5));
        if has_finished && output.lines().any(|line| line == summary) {
            return Ok(Ok(agreements));
        }
        let mut lines: Vec<_> = output.lines().filter(|line| excuse(line).is_none()).map(String::from).collect();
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

    /// How many of the programs have loops that were fused.
    pub fn fused(&self, programs: &[Program]) -> io::Result<usize> {
        let mut arguments = vec!["opt", FILE, "--pass", "fuse"];
        arguments.extend(programs.iter().any(|program| program.strict_float).then_some("--strict-float"));
        Ok(self
            .run(programs, &arguments)?
            .1
            .split("func.func")
            .filter(|function| function.contains("fused = "))
            .count())
    }

    /// The status, unless patience ran out, and both output streams together.
    fn run(&self, programs: &[Program], arguments: &[&str]) -> io::Result<(Option<ExitStatus>, String)> {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path();
        fs::write(folder.join(FILE), test_file(programs) + NO_LINE_FAILS)?;
        let log_path = folder.join("output");
        let log = File::create(&log_path)?;
        let mut command = Command::new(self.executable);
        command.args(arguments).current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        // The variants of a program share kernels, but no later run does, so the drivers' caches go with the folder.
        command.envs(["POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "CUDA_CACHE_PATH"].map(|cache| (cache, folder)));
        command.envs(QUICK.into_iter().filter(|_| self.is_quick));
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

fn excuse(complaint: &str) -> Option<&'static str> {
    [FAILS_ON_BOTH, BEYOND_LIMIT].into_iter().find(|phrase| complaint.contains(phrase))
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
