//! Looks for LLVM as the scripts of mlir-sys and tblgen will, which fail without saying what to do.
//!
//! Only the environment steers those, and `cargo install --git` does not read `.cargo/config.toml`. Cargo first runs
//! what the most depends on, so this comes before them as long as both of hetc's build scripts depend on it.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    match prefix("TABLEGEN_220_PREFIX").and(prefix("MLIR_SYS_220_PREFIX")) {
        Ok(prefix) => println!("cargo::rustc-env=LLVM_PREFIX={prefix}"),
        Err(problem) => {
            println!("cargo::error=hetc needs LLVM and MLIR 22, but {problem}.");
            println!(
                "cargo::error=Put their `bin` first on PATH, as in `PATH=/usr/lib/llvm-22/bin:$PATH cargo install …`."
            );
            println!("cargo::error=docs/install.md lists the packages.");
        }
    }
}

fn prefix(variable: &str) -> Result<String, String> {
    println!("cargo::rerun-if-env-changed={variable}");
    let (program, place) = match env::var_os(variable) {
        Some(prefix) => (Path::new(&prefix).join("bin/llvm-config"), format!("under {variable}")),
        None => ("llvm-config".into(), "on PATH".into()),
    };
    let output = Command::new(program).args(["--version", "--prefix"]).output();
    let output = output.map_err(|error| format!("no `llvm-config` {place} runs: {error}"))?;
    match String::from_utf8_lossy(&output.stdout).trim().split_once('\n') {
        Some((version, prefix)) if version.starts_with("22.") => Ok(prefix.into()),
        Some((version, _)) => Err(format!("the `llvm-config` {place} is version {version}")),
        None => Err(format!("the `llvm-config` {place} names no version")),
    }
}
