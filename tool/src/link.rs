//! Links compiled code with the system's `cc`, and loads it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use hetc_runtime::Program;
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::TempDir;

use crate::c_api::CApi;
use crate::error::{Error, Result};

/// All of the runtime as one relocatable object. See build.rs.
const RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.o"));

const MAIN: &str = "
extern const char hetc_program[];
int hetc_main(const void *program, int argc, char **argv);
int main(int argc, char **argv) { return hetc_main(hetc_program, argc, argv); }
";

/// A program in this process, loaded from memory: what runs is exactly what the cache verified, whatever other
/// runs do to its entry, and no folder needs to allow execution.
pub struct Loaded {
    pub program: Program,
    /// The loader knows the library by this descriptor's number, which must not be reused before it is unloaded.
    _file: File,
}

impl Loaded {
    pub fn new(library: &[u8]) -> Result<Self> {
        let in_memory = || {
            let mut file = File::from(memfd_create("hetc-program", MemfdFlags::CLOEXEC)?);
            file.write_all(library).map(|()| file)
        };
        let file = in_memory().map_err(failed("load the program"))?;
        let program = Program::open(Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())))?;
        Ok(Self { program, _file: file })
    }
}

/// A shared library of the program alone, for [`Loaded`].
pub fn loadable(objects: &[Vec<u8>]) -> Result<Vec<u8>> {
    let (folder, objects) = folder_with(objects, &[])?;
    finish(start(cc(&folder).args(["-shared", "-nostartfiles", "-o", "program.so"]).args(objects).arg("-lm"))?)?;
    fs::read(folder.path().join("program.so")).map_err(failed("read the linked program"))
}

/// Links the executable and the shared library, both at once. Their paths are absolute.
pub fn launchers(objects: &[Vec<u8>], api: &CApi, executable: &Path, library: &Path) -> Result<()> {
    // Every library has the names of the interface. Each binds them to its own, so that several can share a process.
    let exports = format!("{{ global: {}_*; hetc_*; local: *; }};", api.prefix());
    let (folder, objects) = folder_with(
        objects,
        &[
            ("runtime.o", RUNTIME),
            ("main.c", MAIN.as_bytes()),
            ("library.c", api.source().as_bytes()),
            ("exports", exports.as_bytes()),
        ],
    )?;
    let link = |source: &str, output: &Path| {
        let mut command = cc(&folder);
        command.arg(source).args(&objects).args(["runtime.o", "-s", "-pthread", "-ldl", "-lm", "-o"]).arg(output);
        command
    };
    let executable = start(&mut link("main.c", executable))?;
    let library = start(
        link("library.c", library)
            .args(["-shared", "-fPIC", "-Wl,--version-script=exports,-Bsymbolic"])
            // The runtime's threads outlive a `dlclose`.
            .arg("-Wl,-z,nodelete")
            .args(["-Xlinker", "-soname", "-Xlinker"])
            .args(library.file_name()),
    );
    finish(executable).and(library.and_then(finish))
}

/// A folder with the program's objects and some other files, and the objects' names.
fn folder_with(objects: &[Vec<u8>], files: &[(&str, &[u8])]) -> Result<(TempDir, Vec<String>)> {
    let names: Vec<_> = (0..objects.len()).map(|copy| format!("program{copy}.o")).collect();
    let create = || {
        let folder = tempfile::Builder::new().prefix("hetc-").tempdir()?;
        let objects = names.iter().zip(objects).map(|(name, object)| (name.as_str(), object.as_slice()));
        for (name, contents) in objects.chain(files.iter().copied()) {
            fs::write(folder.path().join(name), contents)?;
        }
        Ok(folder)
    };
    Ok((create().map_err(failed("write temporary files"))?, names))
}

fn cc(folder: &TempDir) -> Command {
    let mut command = Command::new("cc");
    command.current_dir(folder).args(["-pipe", "-Wl,--as-needed,--no-undefined,-z,noexecstack"]);
    command
}

fn start(command: &mut Command) -> Result<Child> {
    let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    child.map_err(failed("run `cc`, the C compiler that hetc links with"))
}

fn finish(child: Child) -> Result<()> {
    let output = child.wait_with_output().map_err(failed("wait for `cc`"))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(Error::Build(format!("linking with `cc` failed ({}):\n{}", output.status, complaint.trim_end())))
}

fn failed(action: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::Build(format!("cannot {action}: {error}"))
}
