//! Builds the runtime as one relocatable object, which hetc embeds and links into launchers.
//!
//! Stable cargo cannot depend on a static library, so this runs a second cargo.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// It declares all that generated code calls, but for a launcher's `hetc_main`.
const INTERFACE: &str = include_str!("../runtime/src/ffi/interface.h");
/// What host code calls on a processor without F16C. Rust's library has them, and a `cc` before GCC 12 does not.
const HALF_CONVERSIONS: [&str; 2] = ["__extendhfsf2", "__truncsfhf2"];

fn main() {
    for input in ["../abi", "../runtime", "../Cargo.lock", "prelink.ld"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    prelink(&static_library(&out), &out.join("runtime.o"));
    prefer_static_zstd(&out);
}

/// Of the libraries that LLVM needs, it is the only one that a manylinux wheel may not count on.
fn prefer_static_zstd(out: &Path) {
    let found = Command::new("cc").arg("-print-file-name=libzstd.a").output().expect("cc has just run").stdout;
    // The linker takes an archive only from a folder that has no shared library of its name.
    if std::fs::copy(String::from_utf8_lossy(&found).trim(), out.join("libzstd.a")).is_ok() {
        println!("cargo::rustc-link-search=native={}", out.display());
    }
}

fn static_library(out: &Path) -> PathBuf {
    // The outer cargo holds the lock on its own folder. Beside OUT_DIR, rather than in it, clippy shares the work.
    let folder = out.ancestors().nth(2).expect("OUT_DIR is deep in the target folder").join("hetc-launcher-runtime");
    let target = variable("TARGET");
    run(Command::new(variable("CARGO"))
        .args(["rustc", "--release", "--package", "hetc-runtime", "--lib", "--crate-type", "staticlib"])
        .args(["--target", &target])
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER"));
    folder.join(target).join("release/libhetc_runtime.a")
}

/// Drops unused code and debugging data here, once, so that each `hetc compile` has little to link.
fn prelink(library: &Path, object: &Path) {
    run(Command::new("cc")
        .args([
            "-r",
            "-nostdlib",
            "-Tprelink.ld",
            "-Wl,--gc-sections,--strip-debug,--discard-all,--force-group-allocation",
        ])
        .args(entry_points().chain(HALF_CONVERSIONS).map(|name| format!("-Wl,--require-defined={name}")))
        .arg(library)
        .arg("-o")
        .arg(object));
}

fn entry_points() -> impl Iterator<Item = &'static str> {
    let before_brackets = INTERFACE.split('(').filter_map(|text| text.rsplit([' ', '*']).next());
    before_brackets.filter(|name| name.starts_with("hetc_")).chain(["hetc_main"])
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}
