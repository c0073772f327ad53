//! The steps from a source file to code, which the commands combine.

use std::fs::File;
use std::io;
use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hetc_abi::{Arch, Archs, Array, Failure, Signature, Target, TunedDevice};
use hetc_dialects::{Diagnostic, Module};
use hetc_frontend::Sources;
use hetc_passes::{Explanation, LoopReport, Options, PIPELINE, Parts, Tuning};
use hetc_runtime::{DeviceName, Devices, FileUse};
use hetc_targets::{Compiled, Processor};

use crate::error::{Error, Result};
use crate::excerpt::Excerpts;
use crate::sizes::{self, KnownSize};
use crate::tuning_file::Tuned;

/// The flags of every command that compiles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, clap::Args)]
pub struct Flags {
    /// Keep every float operation as written: no fused multiply-add, no regrouped sums
    #[arg(long, global = true)]
    strict_float: bool,
    /// Fuse no loops, and keep every temporary array
    #[arg(long, global = true)]
    no_fusion: bool,
    /// Let matrix units multiply f32 operands rounded to TF32, which keeps 11 significant bits
    #[arg(long, global = true)]
    tf32: bool,
    /// Give every loop that can run in batches or across devices the code for it, however long that takes to compile
    #[arg(long, global = true)]
    all_parts: bool,
    /// Add a variant for calls in which this size or integer parameter has this value; other calls still run
    #[arg(long = "size", global = true, value_name = "NAME=VALUE", value_parser = sizes::parse)]
    sizes: Vec<KnownSize>,
}

/// Everything but the source that decides what code comes out.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    flags: Flags,
    targets: Vec<Target>,
    /// Those of the host code.
    processors: Vec<Processor>,
    /// Those of the `ptx` target.
    archs: Archs,
    parts: Parts,
    knobs: Tuning,
    tuned_device: Option<TunedDevice>,
}

/// A program in the `code` dialect, as the frontend built it.
pub struct Unit {
    pub module: Module,
    pub sources: Sources,
}

impl Flags {
    pub fn with(&self, more: &Self) -> Self {
        Self {
            strict_float: self.strict_float || more.strict_float,
            no_fusion: self.no_fusion || more.no_fusion,
            tf32: self.tf32 || more.tf32,
            all_parts: self.all_parts || more.all_parts,
            sizes: [&self.sizes[..], &more.sizes].concat(),
        }
    }

    /// Refuses flags that do not fit the program.
    pub fn check(&self, module: Module) -> Result<()> {
        sizes::check(&self.sizes, &module.entries())
    }
}

impl Settings {
    /// For any machine. No targets means all of them.
    pub fn for_targets(targets: &[Target], flags: &Flags) -> Self {
        let is_wanted = |target: &Target| targets.is_empty() || targets.contains(target);
        // Sequential code gains little from the widest vectors, and each copy takes time to compile.
        let suits = |processor: &Processor| is_wanted(&Target::Cpu) || processor.vector_bytes() < 64;
        Self {
            flags: flags.clone(),
            targets: Target::ALL.into_iter().filter(is_wanted).collect(),
            processors: Processor::portable().into_iter().filter(suits).collect(),
            archs: Archs::matching(|_| true),
            parts: Parts::Affordable,
            knobs: Tuning::default(),
            tuned_device: None,
        }
    }

    /// No architectures means all of them.
    pub fn for_archs(self, archs: &[Arch]) -> Self {
        Self { archs: Archs::matching(|arch| archs.is_empty() || archs.contains(&arch)), ..self }
    }

    pub fn for_this_processor(self) -> Self {
        Self { processors: vec![Processor::host()], ..self }
    }

    /// Only the targets that the device runs, and only this processor.
    pub fn for_device(device: DeviceName, flags: &Flags) -> Self {
        let resolved = device.resolve();
        let targets = [resolved.target(), device.target()];
        let settings = Self::for_targets(&targets, flags).for_archs(&[resolved.arch()]);
        Self { processors: vec![Processor::host()], ..settings.with_parts(Parts::Free) }
    }

    /// As `for_device`. With several devices or a limit on their memory, every loop that can run in parts has the code.
    pub fn for_devices(devices: &Devices, memory_limit: Option<u64>, flags: &Flags) -> Self {
        let (alone, names) =
            (Self::for_device(devices.main(), flags), devices.names().iter().map(|name| name.resolve()));
        if devices.names().len() == 1 && memory_limit.is_none() || alone.targets == [Target::Cpu] {
            return alone;
        }
        // Sequential code between the loops may have to run where the arrays are.
        let targets: Vec<_> = names.clone().map(DeviceName::target).chain([Target::Cpu]).collect();
        let archs: Vec<_> = names.filter(|name| name.target().is_gpu()).map(DeviceName::arch).collect();
        Self { processors: alone.processors, parts: Parts::All, ..Self::for_targets(&targets, flags).for_archs(&archs) }
    }

    pub fn with_parts(self, parts: Parts) -> Self {
        Self { parts, ..self }
    }

    /// SPIR-V and OpenCL C translate the same kernels, so where `devices` need both, one build can serve.
    pub fn shared_with(self, devices: &[DeviceName]) -> Self {
        let portable = [Target::Spirv, Target::OpenCl];
        let is_needed = |target: &Target| devices.iter().any(|device| device.target() == *target);
        match self.targets.iter().all(|target| portable.contains(target)) && portable.iter().all(is_needed) {
            true => Self { targets: portable.into(), ..self },
            false => self,
        }
    }

    pub fn with_knobs(self, knobs: Tuning) -> Self {
        Self { knobs, ..self }
    }

    pub fn with_tuned(self, tuned: Option<Tuned>) -> Self {
        let Some(Tuned { device, hardware, knobs }) = tuned else { return self };
        Self { tuned_device: Some(TunedDevice { name: device.to_string(), hardware }), knobs, ..self }
    }

    /// Emits a module that was lowered with these settings.
    pub fn emit(&self, lowered: Module) -> Result<Compiled> {
        let Options { gpu, cpu, .. } = self.pass_options();
        let estimates = if gpu && cpu { hetc_passes::estimates(lowered) } else { Vec::new() };
        hetc_targets::emit(lowered, &self.targets, &self.processors, self.tuned_device.clone(), estimates)
            .map_err(Error::Build)
    }

    pub fn pass_options(&self) -> Options {
        let (gpu, cpu) = (self.targets.iter().any(|target| target.is_gpu()), self.targets.contains(&Target::Cpu));
        let needs = |target: &Target, arch| match target {
            Target::Ptx => self.archs.contains(arch),
            _ => target.is_gpu() && arch == Arch::Sm70,
        };
        let archs = Archs::matching(|arch| self.targets.iter().any(|target| needs(target, arch)));
        let Flags { strict_float, no_fusion, tf32, all_parts, ref sizes } = self.flags;
        let sizes = sizes.iter().cloned().collect();
        let vector_bytes = self.processors.iter().map(Processor::vector_bytes).collect();
        let tuning = self.knobs.clone();
        let portable = self.targets.iter().any(|target| matches!(target, Target::Spirv | Target::OpenCl));
        let vulkan = self.targets.contains(&Target::Spirv);
        let parts = if all_parts { Parts::All } else { self.parts };
        Options { strict_float, no_fusion, sizes, gpu, cpu, portable, vulkan, vector_bytes, tuning, archs, tf32, parts }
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
    pub fn analyse(&self, flags: &Flags) -> Result<Vec<LoopReport>> {
        flags.check(self.module)?;
        let options = Settings::for_targets(&[], flags).pass_options();
        hetc_passes::analyse(self.module.duplicate(), &options).map_err(|diagnostics| self.error(diagnostics))
    }

    /// As `analyse`, with the fusions and the plan for a GPU.
    pub fn explain(&self, flags: &Flags) -> Result<Explanation> {
        flags.check(self.module)?;
        // It describes the code for all sizes.
        let options = Options { sizes: Default::default(), ..Settings::for_targets(&[], flags).pass_options() };
        hetc_passes::explain(self.module.duplicate(), &options).map_err(|diagnostics| self.error(diagnostics))
    }

    pub fn interpret(&self, entry: &Signature, arguments: Vec<Array>) -> Result<Vec<Array>, Failure> {
        hetc_targets::reference::run(self.module, &entry.name, arguments)
    }

    /// Runs every pass and emits the code. The module stays as it is.
    pub fn emit(&self, settings: &Settings) -> Result<Compiled> {
        settings.emit(self.lower(settings)?)
    }

    /// Runs every pass on a copy of the module.
    pub fn lower(&self, settings: &Settings) -> Result<Module> {
        settings.flags.check(self.module)?;
        let (module, options) = (self.module.duplicate(), settings.pass_options());
        for pass in PIPELINE {
            pass.run(module, &options).map_err(|diagnostics| self.error(diagnostics))?;
        }
        Ok(module)
    }

    /// The files on disk that the program was read from, each with its text.
    pub fn inputs(&self) -> impl Iterator<Item = (&Path, &str)> {
        let files = self.sources.files().iter().filter(|file| !file.bundled);
        files.map(|file| (Path::new(&file.path), file.text.as_str()))
    }

    pub fn source_files(&self) -> Vec<FileUse> {
        self.inputs().map(|(path, _)| source_file(path)).collect()
    }

    fn build(compile: impl FnOnce(&mut Sources) -> Result<Module, Vec<hetc_frontend::Diagnostic>>) -> Result<Self> {
        let mut sources = Sources::default();
        let module = compile(&mut sources).map_err(|diagnostics| Error::from_frontend(diagnostics, &sources))?;
        Ok(Self { module, sources })
    }

    pub fn error(&self, diagnostics: Vec<Diagnostic>) -> Error {
        Error::from_ir(diagnostics, Excerpts::of(&self.sources))
    }
}

/// Reads one value of `--target`.
pub fn target_parser() -> impl TypedValueParser<Value = Target> {
    let find = |name: String| Target::ALL.into_iter().find(|target| target.name() == name).ok_or("not a target");
    PossibleValuesParser::new(Target::ALL.map(Target::name)).try_map(find)
}

pub fn source_file(path: &Path) -> FileUse {
    FileUse::new(path, "a source file")
}

pub fn cannot_read(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::usage(format!("cannot read {}: {error}", path.display()))
}
