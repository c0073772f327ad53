//! Runs `mlir-tblgen` on the dialects and compiles the result.

use std::{env, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=tablegen");
    println!("cargo::rerun-if-changed=cpp");
    let llvm = PathBuf::from(hetc_find_llvm::PREFIX);
    let out = PathBuf::from(env::var("OUT_DIR").expect("cargo sets OUT_DIR"));
    for dialect in ["Code", "Par", "Plan", "Nv"] {
        let name = dialect.to_lowercase();
        for part in ["dialect", "typedef", "op"] {
            for half in ["decls", "defs"] {
                let status = Command::new(llvm.join("bin/mlir-tblgen"))
                    .args([format!("--gen-{part}-{half}"), format!("tablegen/{dialect}.td"), "-Itablegen".into()])
                    .args([format!("--dialect={name}"), format!("--typedefs-dialect={name}")])
                    .arg(format!("--op-include-regex=^{name}\\."))
                    .arg(format!("-I{}", llvm.join("include").display()))
                    .arg("-o")
                    .arg(out.join(format!("{name}-{part}-{half}.inc")))
                    .status()
                    .expect("mlir-tblgen 22 is installed");
                assert!(status.success(), "mlir-tblgen refused {dialect}.td");
            }
        }
    }
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(0)
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .warnings(false)
        .include(llvm.join("include"))
        .include(out)
        .file("cpp/dialects.cpp")
        .compile("hetc_dialects");
}
