//! Programs that state their own results. Each runs on every device, and its device code goes through checkers.

use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::{Completion, Failed, Trial};

use crate::{HETC, QUICK_HOST_CODE, TestFile, command, device_code, races, succeed, unavailable};

const FOLDERS: [&str; 2] = ["lit-tests/run/", "examples/"];
pub const DEVICES: [&str; 5] = ["ref", "cpu", "cuda", "vulkan", "opencl"];

pub fn trials(file: &TestFile) -> Vec<Trial> {
    if !file.name.ends_with(".het") || !FOLDERS.iter().any(|folder| file.name.starts_with(folder)) {
        return Vec::new();
    }
    let trial = |suffix: &'static str, check: fn(&TestFile, &str) -> Result<Completion, Failed>| {
        let file = file.clone();
        Trial::ignorable_test(format!("{}::{suffix}", file.name), move || check(&file, suffix))
    };
    let mut trials = Vec::from(DEVICES.map(|device| trial(device, run_cases)));
    if file.text.contains("pub fn") && !file.text.contains("// compile error") {
        trials.push(trial("modules", |file, _| device_code::check(file)));
        trials.push(trial("races", |file, _| races::detect(file)));
    }
    trials
}

/// How a test ends if its device is not here.
pub fn absence(device: &str) -> Result<Option<Completion>, Failed> {
    static LISTING: LazyLock<Result<String, Failed>> = LazyLock::new(|| succeed(Command::new(HETC).arg("devices")));
    match LISTING.clone()?.lines().find(|line| line.starts_with(&format!("no {device}:"))) {
        Some(reason) if device == "cuda" => Ok(Some(Completion::ignored_with(reason))),
        Some(reason) => unavailable(reason).map(Some),
        None => Ok(None),
    }
}

fn run_cases(file: &TestFile, device: &str) -> Result<Completion, Failed> {
    if let Some(skipped) = absence(device)? {
        return Ok(skipped);
    }
    let scratch = tempfile::tempdir()?;
    let mut hetc = command(HETC, scratch.path());
    // `opencl` runs the same host code, optimised.
    hetc.envs((device == "vulkan").then_some(QUICK_HOST_CODE));
    succeed(hetc.arg("test").arg(&file.path).args(["--device", device]))?;
    Ok(Completion::Completed)
}
