//! The steps from a source file to code, which the commands combine.

use std::fs::File;
use std::io;
use std::path::Path;

use hetc_abi::{Array, Failure, Signature};
use hetc_dialects::{Diagnostic, Module};
use hetc_frontend::Sources;
use hetc_passes::{LoopReport, Options, PIPELINE};
use hetc_runtime::DeviceName;
use hetc_targets::{Compiled, EmitOptions};

use crate::error::{Error, Result};
use crate::excerpt::Excerpts;

/// Everything but the source that decides what code comes out.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub strict_float: bool,
    pub gpu: bool,
    pub cpu: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Target {
    Ptx,
    Cpu,
    #[value(hide = true)]
    Spirv,
    #[value(hide = true)]
    Opencl,
}

/// A program in the `code` dialect, as the frontend built it.
pub struct Unit {
    pub module: Module,
    pub sources: Sources,
}

impl Settings {
    pub fn for_all_targets(strict_float: bool) -> Self {
        Self { strict_float, gpu: true, cpu: true }
    }

    /// No targets means all of them.
    pub fn for_targets(targets: &[Target], strict_float: bool) -> Result<Self> {
        for (target, name) in [(Target::Spirv, "spirv"), (Target::Opencl, "opencl")] {
            if targets.contains(&target) {
                return Err(Error::usage(format!("the target `{name}` is not available yet: use `ptx` or `cpu`")));
            }
        }
        let wanted = |target| targets.is_empty() || targets.contains(&target);
        Ok(Self { strict_float, gpu: wanted(Target::Ptx), cpu: wanted(Target::Cpu) })
    }

    /// Only the target of a device that is not `auto`.
    pub fn for_device(device: DeviceName, strict_float: bool) -> Self {
        let gpu = matches!(device, DeviceName::Cuda(_));
        Self { strict_float, gpu, cpu: !gpu }
    }

    pub fn pass_options(self) -> Options {
        Options { strict_float: self.strict_float, gpu: self.gpu, cpu: self.cpu }
    }
}

impl Unit {
    pub fn read(path: &Path) -> Result<Self> {
        // A file that is not there is bad usage rather than a compile error. A pipe must be opened only once.
        if path.metadata().map_err(cannot_read(path))?.is_dir() {
            return Err(cannot_read(path)(io::ErrorKind::IsADirectory.into()));
        } else if path.is_file() {
            File::open(path).map_err(cannot_read(path))?;
        }
        Self::build(|sources| hetc_frontend::compile(path, sources))
    }

    pub fn from_text(name: &str, text: &str) -> Result<Self> {
        Self::build(|sources| hetc_frontend::compile_text(name, text, sources))
    }

    /// Finds each loop's verdict, and every broken promise. The module stays as it is.
    pub fn analyse(&self, strict_float: bool) -> Result<Vec<LoopReport>> {
        let options = Settings::for_all_targets(strict_float).pass_options();
        hetc_passes::analyse(self.module.duplicate(), &options).map_err(|diagnostics| self.error(diagnostics))
    }

    pub fn interpret(&self, entry: &Signature, arguments: Vec<Array>) -> Result<Vec<Array>, Failure> {
        hetc_targets::reference::run(self.module, &entry.name, arguments)
    }

    /// Runs every pass and emits the code. The module stays as it is.
    pub fn emit(&self, settings: Settings) -> Result<Compiled> {
        let (module, options) = (self.module.duplicate(), settings.pass_options());
        for pass in PIPELINE {
            pass.run(module, &options).map_err(|diagnostics| self.error(diagnostics))?;
        }
        hetc_targets::emit(module, &EmitOptions { gpu: settings.gpu, cpu: settings.cpu }).map_err(Error::Build)
    }

    /// The files on disk that the program was read from, each with its text.
    pub fn inputs(&self) -> impl Iterator<Item = (&Path, &str)> {
        let files = self.sources.files().iter().filter(|file| !file.bundled);
        files.map(|file| (Path::new(&file.path), file.text.as_str()))
    }

    fn build(compile: impl FnOnce(&mut Sources) -> Result<Module, Vec<hetc_frontend::Diagnostic>>) -> Result<Self> {
        let mut sources = Sources::default();
        let module = compile(&mut sources).map_err(|diagnostics| Error::from_frontend(diagnostics, &sources))?;
        Ok(Self { module, sources })
    }

    fn error(&self, diagnostics: Vec<Diagnostic>) -> Error {
        Error::from_ir(diagnostics, Excerpts::of(&self.sources))
    }
}

pub fn cannot_read(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::usage(format!("cannot read {}: {error}", path.display()))
}
