//! Programs that state their own results. Each runs on every device, and its device code goes through checkers.

use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::{HETC, QUICK_ALLOCATOR, TestFile, command, device_code, races, succeed, unavailable};

const FOLDERS: [&str; 2] = ["lit-tests/run/", "examples/"];
pub const DEVICES: [&str; 5] = ["ref", "cpu", "cuda", "vulkan", "opencl"];
/// In one process they share what `ref` gives, and the last two a compilation.
const ON_THE_CPU: &str = "cpu,vulkan,opencl";

pub fn trials(file: &TestFile, arguments: &Arguments) -> Vec<Trial> {
    if !file.name.ends_with(".het") || !FOLDERS.iter().any(|folder| file.name.starts_with(folder)) {
        return Vec::new();
    }
    let trial = |suffix: &'static str, check: fn(&TestFile, &str) -> Result<Completion, Failed>| {
        let file = file.clone();
        Trial::ignorable_test(format!("{}::{suffix}", file.name), move || check(&file, suffix))
    };
    let names_one = |word: &String| !word.contains(ON_THE_CPU) && ON_THE_CPU.split(',').any(|it| word.contains(it));
    let mut devices = vec!["ref", "cuda"];
    match arguments.filter.iter().chain(&arguments.skip).any(names_one) {
        true => devices.extend(ON_THE_CPU.split(',')),
        false => devices.push(ON_THE_CPU),
    }
    let mut trials: Vec<_> = devices.into_iter().map(|devices| trial(devices, run_cases)).collect();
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

fn run_cases(file: &TestFile, devices: &str) -> Result<Completion, Failed> {
    let (mut present, mut completion) = (Vec::new(), Completion::Completed);
    for device in devices.split(',') {
        match absence(device)? {
            Some(skipped) => completion = skipped,
            None => present.push(device),
        }
    }
    if !present.is_empty() {
        let scratch = tempfile::tempdir()?;
        let mut hetc = command(HETC, scratch.path());
        hetc.envs(file.driver_settings());
        succeed(hetc.envs([QUICK_ALLOCATOR]).arg("test").arg(&file.path).args(["--device", &present.join(",")]))?;
    }
    Ok(completion)
}
