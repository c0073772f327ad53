//! A program's PTX and SPIR-V, through their own tools.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Completion, Failed};

use crate::{HETC, TestFile, command, succeed, unavailable};

const RECENT_ARCHITECTURE: &str = "sm_90";
const VULKAN: &str = "vulkan1.2";
/// `CooperativeMatrixKHR` and `BFloat16TypeKHR`, which Debian 12's validator does not know.
const RECENT_CAPABILITIES: [u32; 2] = [6022, 5116];

pub fn assemble_ptx(file: &TestFile) -> Result<Completion, Failed> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let modules = compile(file, "ptx", "ptx", folder)?;
    if modules.is_empty() {
        return Err("no PTX".into());
    }

    // Users have no CUDA toolkit, so nothing would define an external function.
    let is_external = |line: &&str| line.contains("__nv_") || line.contains(".extern") && line.contains(".func");
    for path in &modules {
        if let Some(line) = std::fs::read_to_string(path)?.lines().find(is_external) {
            return Err(format!("the PTX needs a function from elsewhere: {line}").into());
        }
    }

    let ptxas = std::env::var_os("PTXAS").unwrap_or(OsString::from("ptxas"));
    if !is_installed(&ptxas) {
        return unavailable("no ptxas: set PTXAS, or use ./dev test");
    }
    for path in &modules {
        let text = std::fs::read_to_string(path)?;
        let own = text.lines().find_map(|line| line.strip_prefix(".target ")).ok_or("the PTX names no target")?;
        // Code for one card alone has a suffix.
        for architecture in std::iter::once(own).chain((!own.ends_with('a')).then_some(RECENT_ARCHITECTURE)) {
            let mut assemble = command(&ptxas, folder);
            succeed(assemble.args(["--gpu-name", architecture, "-o"]).arg(folder.join("cubin")).arg(path))?;
        }
    }
    Ok(Completion::Completed)
}

/// Every module, since a run compiles only the kernels that it launches.
pub fn validate_spirv(file: &TestFile) -> Result<Completion, Failed> {
    if !is_installed("spirv-val") {
        return unavailable("no spirv-val: install spirv-tools");
    }
    let scratch = tempfile::tempdir()?;
    for module in compile(file, "spirv", "spv", scratch.path())? {
        let Err(failed) = succeed(command("spirv-val", scratch.path()).args(["--target-env", VULKAN]).arg(&module))
        else {
            continue;
        };
        let message = failed.message().unwrap_or_default();
        if !RECENT_CAPABILITIES.iter().any(|it| message.contains(&format!("Invalid capability operand: {it}\n"))) {
            return Err(format!("{}: {message}", module.display()).into());
        }
        let name = module.file_name().unwrap_or_default().display();
        eprintln!("{name} was not validated: this spirv-val is older than its cooperative matrices");
    }
    Ok(Completion::Completed)
}

fn is_installed(tool: impl AsRef<OsStr>) -> bool {
    Command::new(tool).arg("--version").output().is_ok()
}

/// The outputs that have this extension.
fn compile(file: &TestFile, target: &str, extension: &str, folder: &Path) -> Result<Vec<PathBuf>, Failed> {
    succeed(command(HETC, folder).arg("compile").arg(&file.path).args(["--target", target, "-o"]).arg(folder))?;
    let paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension() == Some(extension.as_ref())).collect())
}
