//! A program's PTX and SPIR-V, through their own tools.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Completion, Failed};

use crate::{HETC, QUICK_ALLOCATOR, QUICK_HOST_CODE, TestFile, command, succeed, unavailable};

const VULKAN: &str = "vulkan1.2";
/// `CooperativeMatrixKHR` and `BFloat16TypeKHR`, which Debian 12's validator does not know.
const RECENT_CAPABILITIES: [u32; 2] = [6022, 5116];

/// Every module, since a run compiles only the kernels that it launches.
pub fn check(file: &TestFile) -> Result<Completion, Failed> {
    let ptxas = std::env::var_os("PTXAS").unwrap_or(OsString::from("ptxas"));
    if !is_installed(&ptxas) {
        return unavailable("no ptxas: set PTXAS, or use ./dev test");
    } else if !is_installed("spirv-val") {
        return unavailable("no spirv-val: install spirv-tools");
    }
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let mut hetc = command(HETC, folder);
    hetc.envs([QUICK_HOST_CODE, QUICK_ALLOCATOR])
        .arg("compile")
        .arg(&file.path)
        .args(["--target", "ptx", "--target", "spirv", "-o"]);
    succeed(hetc.arg(folder))?;

    let modules = outputs(folder, "ptx")?;
    if modules.is_empty() {
        return Err("no PTX".into());
    }
    modules.iter().try_for_each(|module| assemble(&ptxas, module, folder))?;
    outputs(folder, "spv")?.iter().try_for_each(|module| validate(module, folder))?;
    Ok(Completion::Completed)
}

fn assemble(ptxas: &OsStr, module: &Path, folder: &Path) -> Result<(), Failed> {
    let text = std::fs::read_to_string(module)?;
    // Users have no CUDA toolkit, so nothing would define an external function.
    let is_external = |line: &&str| line.contains("__nv_") || line.contains(".extern") && line.contains(".func");
    if let Some(line) = text.lines().find(is_external) {
        return Err(format!("the PTX needs a function from elsewhere: {line}").into());
    }
    let architecture = text.lines().find_map(|line| line.strip_prefix(".target ")).ok_or("the PTX names no target")?;
    // The main module is large, and asks nothing of the optimiser. The matrix units' kernels depend on its registers.
    let effort = if architecture == "sm_70" { "-O0" } else { "-O3" };
    let arguments = [effort, "--gpu-name", architecture, "-o"];
    succeed(command(ptxas, folder).envs([QUICK_ALLOCATOR]).args(arguments).arg(folder.join("cubin")).arg(module))?;
    Ok(())
}

fn validate(module: &Path, folder: &Path) -> Result<(), Failed> {
    let Err(failed) = succeed(command("spirv-val", folder).args(["--target-env", VULKAN]).arg(module)) else {
        return Ok(());
    };
    let (name, message) = (module.file_name().unwrap_or_default().display(), failed.message().unwrap_or_default());
    if !RECENT_CAPABILITIES.iter().any(|it| message.contains(&format!("Invalid capability operand: {it}\n"))) {
        return Err(format!("{name}: {message}").into());
    }
    eprintln!("{name} was not validated: this spirv-val is older than its cooperative matrices");
    Ok(())
}

fn is_installed(tool: impl AsRef<OsStr>) -> bool {
    Command::new(tool).arg("--version").output().is_ok()
}

fn outputs(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, Failed> {
    let paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension() == Some(extension.as_ref())).collect())
}
