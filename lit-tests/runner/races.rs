//! A program's small cases under Oclgrind, a simulator that reports data races, stray accesses and misused barriers.

use std::path::Path;

use libtest_mimic::{Completion, Failed};

use crate::{HETC, QUICK_ALLOCATOR, QUICK_HOST_CODE, TestFile, command, succeed, unavailable};

/// Where Debian puts Oclgrind's OpenCL library.
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt.so";
/// A case with a larger generated array, or product of its whole numbers, would take the simulator too long.
const LARGEST: u64 = 4096;

pub fn detect(file: &TestFile) -> Result<Completion, Failed> {
    let library = std::env::var_os("OCLGRIND_LIBRARY").unwrap_or(OCLGRIND.into());
    if !Path::new(&library).exists() {
        return unavailable("no Oclgrind: install oclgrind, or set OCLGRIND_LIBRARY");
    }
    let scratch = tempfile::tempdir()?;
    let (source, log) = (scratch.path().join("small.het"), scratch.path().join("log"));
    let racy = file.text.lines().filter_map(|line| line.strip_prefix("// harmless race in: "));
    let racy: Vec<_> = racy.map(|entry| format!("--entry {entry} ")).collect();
    let is_left_out = |line: &str| is_large_case(line) || racy.iter().any(|flag| line.contains(flag));
    let lines: Vec<_> = file.text.lines().map(|line| if is_left_out(line) { "" } else { line }).collect();
    // It may import its neighbours.
    for neighbour in std::fs::read_dir(file.path.with_file_name(""))?.flatten().filter(|it| it.path().is_file()) {
        std::fs::copy(neighbour.path(), scratch.path().join(neighbour.file_name()))?;
    }
    std::fs::write(&source, lines.join("\n"))?;
    let hetc = || {
        let mut hetc = command(HETC, scratch.path());
        hetc.envs([QUICK_HOST_CODE, QUICK_ALLOCATOR]).env("OPENCL_DYLIB_PATH", &library).env("OCLGRIND_LOG", &log);
        hetc.envs(["OCLGRIND_DATA_RACES", "OCLGRIND_CHECK_API"].map(|check| (check, "1")));
        hetc.env("OCLGRIND_MAX_ERRORS", i32::MAX.to_string());
        hetc
    };
    if !succeed(hetc().arg("devices"))?.contains("opencl:0  Oclgrind") {
        return Err("`opencl:0` is not the simulator".into());
    }
    let simulate = |options: &str| -> Result<_, Failed> {
        let mut test = hetc();
        let output =
            test.env("OCLGRIND_BUILD_OPTIONS", options).arg("test").arg(&source).arg("--device=opencl").output()?;
        Ok((output, std::fs::read_to_string(&log).unwrap_or_default()))
    };
    // Unoptimised code is much slower to simulate, but the optimiser can make intrinsics that the simulator lacks.
    let (output, findings) = match simulate("")? {
        (output, _) if String::from_utf8_lossy(&output.stderr).contains("Undefined external function: llvm.") => {
            simulate("-cl-opt-disable")?
        }
        outcome => outcome,
    };
    if let Some(finding) = findings.split("\n\n").find(|it| !it.trim().is_empty() && !reads_an_atomic(it)) {
        return Err(finding.into());
    }
    // The simulator rounds some conversions twice, so the numbers are left to the tests on `opencl`.
    let report = String::from_utf8_lossy(&output.stdout);
    let (problems, totals) = report.trim_end().rsplit_once('\n').unwrap_or(("", &report));
    match totals.contains(" passed, ") && problems.lines().all(|problem| problem.contains(": results.")) {
        true => Ok(Completion::Completed),
        false => Err(format!("{report}{}({})", String::from_utf8_lossy(&output.stderr), output.status).into()),
    }
}

/// The language lets a plain read meet atomic updates, and kernels read the failure flag in that way.
fn reads_an_atomic(finding: &str) -> bool {
    let is_atomic = |line: &str| line.contains(" call ") && line.contains("atom");
    finding.contains("Read-write data race") && finding.contains(" = load ") && finding.lines().any(is_atomic)
}

fn is_large_case(line: &str) -> bool {
    let Some((kind, case)) = line.strip_prefix("// ").and_then(|comment| comment.split_once(": ")) else {
        return false;
    };
    let size = |argument: &str| {
        let sizes = argument.rsplit(['=', ':']).next().unwrap_or_default().split('x');
        sizes.map(|size| size.parse().unwrap_or(1)).fold(1, u64::saturating_mul)
    };
    let (arrays, others): (Vec<_>, Vec<_>) =
        case.split_whitespace().take_while(|word| *word != "=>").partition(|argument| argument.contains(':'));
    let numbers = others.into_iter().map(size).fold(1, u64::saturating_mul);
    let is_large = arrays.into_iter().map(size).chain([numbers]).any(|size| size > LARGEST);
    kind == "big" || ["run", "same", "profile"].contains(&kind) && is_large
}
