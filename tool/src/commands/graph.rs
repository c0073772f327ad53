//! `hetc graph`: compiles an app, and hands it to the engine.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hetc_abi::Failure;
use hetc_graph::{Alone, Args, BUILT_IN, Code, Handover, Launch, exchange_source};
use hetc_runtime::{DeviceName, FileUse};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::cache::Slot;
use crate::driver::{Flags, Settings, Unit, source_file};
use crate::error::{Error, Result};
use crate::link::{self, Loaded};

const MPI_EXECUTABLE: &str = "hetc-graph-mpi";

pub fn execute(args: &Args, flags: &Flags) -> Result<()> {
    let Launch { ranks, rank_on_host } = args.launch();
    let (app, device) = (App::find(&args.app)?, args.device(rank_on_host)?);
    if device == DeviceName::Ref {
        if ranks > 1 {
            return Err(Error::usage("the `ref` device runs in one process only"));
        }
        let unit = app.read()?;
        unit.analyse(flags)?;
        args.check_files(unit.source_files())?;
        let interpret = |entry: &_, inputs| unit.interpret(entry, inputs);
        return Ok(args.run(Code::Interpreted(&unit.module.entries(), &interpret), device, &Alone)?);
    }
    let (library, sources) = app.compile(&Settings::for_device(device, flags), ranks > 1)?;
    args.check_files(sources)?;
    if ranks == 1 {
        return Ok(args.run(Code::Compiled(&Loaded::new(&library)?.program), device, &Alone)?);
    }
    // The descriptor stays open across `exec`.
    let in_memory = || {
        let mut file = File::from(memfd_create("hetc-program", MemfdFlags::empty())?);
        file.write_all(&library).map(|()| file)
    };
    let file = in_memory().map_err(|error| Error::Build(format!("cannot pass the app on: {error}")))?;
    let library = format!("/proc/self/fd/{}", file.as_raw_fd()).into();
    let words = Handover { args: args.clone(), library, device: device.to_string(), ranks }.to_words()?;
    Err(cannot_start(Command::new(mpi_executable()).args(words).exec()))
}

pub fn print_java_class() -> Result<()> {
    Ok(hetc_runtime::print(|out| out.write_all(hetc_graph::JAVA_CLASS.as_bytes()))?)
}

/// The one beside hetc, else the one on the `PATH`.
fn mpi_executable() -> PathBuf {
    let beside = std::env::current_exe().map(|hetc| hetc.with_file_name(MPI_EXECUTABLE));
    beside.ok().filter(|path| path.exists()).unwrap_or_else(|| MPI_EXECUTABLE.into())
}

fn cannot_start(error: io::Error) -> Error {
    Failure::Device(format!(
        "several ranks need `{MPI_EXECUTABLE}`, which did not start: {error}\n\
         It links your own MPI, so hetc's packages do not include it. With Rust and MPI's headers (on Debian, \
         libopenmpi-dev and libclang-dev), run this in the source of hetc {}, on each host:\n    \
         cargo install --locked --path graph/mpi --features mpi\n\
         Then put it beside hetc or on PATH. Without mpirun, `hetc graph` runs in one process and does not need it.",
        env!("CARGO_PKG_VERSION")
    ))
    .into()
}

enum App<'a> {
    BuiltIn { name: &'static str, text: &'static str },
    File(&'a Path),
}

impl<'a> App<'a> {
    fn find(path: &'a Path) -> Result<Self> {
        match BUILT_IN.into_iter().find(|(name, _)| path == *name) {
            Some((name, text)) => Ok(Self::BuiltIn { name, text }),
            None if path.extension().is_some() || path.exists() => Ok(Self::File(path)),
            None => {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                Err(Error::usage(format!("there is no app `{}`: give a .het file, or one of {names}", path.display())))
            }
        }
    }

    fn read(&self) -> Result<Unit> {
        match self {
            Self::BuiltIn { name, text } => Unit::from_text(&format!("{name}.het"), text),
            Self::File(path) => Unit::read(path),
        }
    }

    /// Gives the library, and the files that it was made from.
    fn compile(&self, settings: &Settings, exchanges: bool) -> Result<(Vec<u8>, Vec<FileUse>)> {
        let purpose = if exchanges { "graph on ranks" } else { "graph" };
        let slot = match self {
            Self::BuiltIn { name, .. } => Slot::of_bundled(name, purpose, settings),
            Self::File(path) => Slot::for_purpose(path, purpose, settings),
        };
        if let Some((library, sources)) = slot.as_ref().and_then(Slot::read) {
            return Ok((library, sources.iter().map(|path| source_file(path)).collect()));
        }
        let unit = self.read()?;
        let extended = exchanges.then(|| with_exchange(&unit)).transpose()?;
        let library = link::loadable(&extended.as_ref().unwrap_or(&unit).emit(settings)?.objects)?;
        let inputs = || unit.inputs().filter(|_| matches!(self, Self::File(_)));
        if let Some(slot) = slot {
            // A cache that cannot be written only costs time.
            _ = slot.write(inputs(), &library);
        }
        Ok((library, inputs().map(|(path, _)| source_file(path)).collect()))
    }
}

/// A signature does not say which file a struct is from, so the app's own and then each other is tried.
fn with_exchange(unit: &Unit) -> Result<Unit> {
    let (entries, files) = (unit.module.entries(), unit.sources.files());
    let extend =
        |module| Unit::from_text(&files[0].path, &(files[0].text.clone() + &exchange_source(&entries, module)?));
    let mut modules = files[1..].iter().filter_map(|file| Path::new(&file.path).file_stem()?.to_str());
    extend(None).or_else(|error| modules.find_map(|module| extend(Some(module)).ok()).ok_or(error))
}
