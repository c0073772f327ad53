//! Finds a JDK that has the foreign function API, and runs its tools.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Error, Result};

/// The first with the final foreign function API. Jars are compiled for it, whichever JDK builds them.
pub const RELEASE: u32 = 22;
/// Where Linux distributions and JDK vendors install, often several JDKs beside an older default.
const SYSTEM_JDKS: &str = "/usr/lib/jvm";

pub struct Jdk {
    tools: PathBuf,
}

impl Jdk {
    pub fn find() -> Result<Self> {
        let mut refused = String::new();
        let chosen = env::var_os("HETC_JDK").filter(|home| !home.is_empty());
        let compilers = chosen.as_ref().map_or_else(usual_compilers, |home| vec![Path::new(home).join("bin/javac")]);
        for javac in compilers {
            match version(&javac) {
                Ok(version) if release(&version).is_some_and(|release| release >= RELEASE) => {
                    let tools = std::path::absolute(javac.with_file_name(""));
                    return tools.map(|tools| Self { tools }).map_err(Error::internal);
                }
                Ok(version) => refused += &format!("\n  {} is version {version}", javac.display()),
                Err(reason) => refused += &format!("\n  {} does not run: {reason}", javac.display()),
            }
        }
        let places = match chosen {
            Some(_) => "HETC_JDK names none".into(),
            None => format!("there is none in JAVA_HOME, on PATH or in {SYSTEM_JDKS}"),
        };
        Err(Error::Build(format!("`--bind java` needs JDK {RELEASE} or later, and {places}{refused}")))
    }

    /// Runs `javac` or `jar` in `folder`.
    pub fn run(&self, tool: &str, folder: &Path, arguments: &[&str]) -> Result<()> {
        let path = self.tools.join(tool);
        let output = quick_to_start(&path).current_dir(folder).args(arguments).output();
        let output = output.map_err(|error| Error::Build(format!("cannot run {}: {error}", path.display())))?;
        if output.status.success() {
            return Ok(());
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(Error::Build(format!("{} failed ({}):\n{}", path.display(), output.status, complaint.trim_end())))
    }
}

fn usual_compilers() -> Vec<PathBuf> {
    let home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let installed = fs::read_dir(SYSTEM_JDKS).into_iter().flatten().flatten();
    let mut installed: Vec<_> = installed.map(|jdk| jdk.path().join("bin")).collect();
    installed.sort();
    let mut seen = std::collections::HashSet::new();
    let compilers = home.into_iter().chain(env::split_paths(&path)).chain(installed).map(|tools| tools.join("javac"));
    compilers.filter(|javac| javac.canonicalize().is_ok_and(|real| seen.insert(real))).collect()
}

fn version(javac: &Path) -> std::io::Result<String> {
    let output = quick_to_start(javac).arg("-version").output()?;
    // JDK 8 answers on standard error.
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ok(printed.lines().find_map(|line| line.strip_prefix("javac ")).unwrap_or("unknown").into())
}

/// The 25 of `25.0.3` or `25-ea`.
fn release(version: &str) -> Option<u32> {
    version.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

fn quick_to_start(tool: &Path) -> Command {
    let mut command = Command::new(tool);
    command.arg("-J-XX:TieredStopAtLevel=1").stdin(Stdio::null());
    command
}
