//! Programs that state their own results. Each runs on every device, and its PTX goes through the assembler.

use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::{Completion, Failed, Trial};

use crate::{HETC, TestFile, command, succeed};

const FOLDERS: [&str; 2] = ["lit-tests/run/", "examples/"];
pub const DEVICES: [&str; 3] = ["ref", "cpu", "cuda"];
/// The oldest that we support, and a recent one.
const ARCHITECTURES: [&str; 2] = ["sm_70", "sm_90"];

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
        trials.push(trial("ptx", assemble));
    }
    trials
}

fn run_cases(file: &TestFile, device: &str) -> Result<Completion, Failed> {
    if device == "cuda" && !has_gpu()? {
        return Ok(Completion::ignored_with("no CUDA device"));
    }
    let scratch = tempfile::tempdir()?;
    succeed(command(HETC, scratch.path()).arg("test").arg(&file.path).args(["--device", device]))?;
    Ok(Completion::Completed)
}

pub fn has_gpu() -> Result<bool, Failed> {
    static DEVICES: LazyLock<Result<String, Failed>> = LazyLock::new(|| succeed(Command::new(HETC).arg("devices")));
    Ok(DEVICES.clone()?.lines().any(|line| line.starts_with("cuda:0")))
}

fn assemble(file: &TestFile, target: &str) -> Result<Completion, Failed> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    succeed(command(HETC, folder).arg("compile").arg(&file.path).args(["--target", target, "-o"]).arg(folder))?;
    let path = folder.join(file.path.file_name().ok_or("no name")?).with_extension("ptx");

    // Users have no CUDA toolkit, so nothing would define an external function.
    let is_external = |line: &&str| line.contains("__nv_") || line.contains(".extern") && line.contains(".func");
    if let Some(line) = std::fs::read_to_string(&path)?.lines().find(is_external) {
        return Err(format!("the PTX needs a function from elsewhere: {line}").into());
    }

    let ptxas = std::env::var_os("PTXAS").unwrap_or(OsString::from("ptxas"));
    if Command::new(&ptxas).arg("--version").output().is_err() {
        let reason = "no ptxas: set PTXAS, or use ./dev test";
        return if std::env::var_os("CI").is_some() {
            Err(reason.into())
        } else {
            Ok(Completion::ignored_with(reason))
        };
    }
    for architecture in ARCHITECTURES {
        succeed(command(&ptxas, folder).args(["--gpu-name", architecture, "-o"]).arg(folder.join("cubin")).arg(&path))?;
    }
    Ok(Completion::Completed)
}
