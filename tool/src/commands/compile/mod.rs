//! `hetc compile`.

mod device_files;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hetc_abi::{Arch, Extension, Target};
use hetc_runtime::DeviceName;
use hetc_targets::DeviceCode;

use self::device_files::DeviceFiles;
use crate::bindings::{Binding, Library};
use crate::c_api::CApi;
use crate::driver::{Flags, Settings, Unit, target_parser};
use crate::error::{Error, Result};
use crate::link;
use crate::staging::Staging;
use crate::tuning_file::TuningFlag;

#[derive(clap::Args)]
pub struct Compile {
    /// A .het file, whose name without the extension is NAME
    file: PathBuf,
    /// The folder that receives NAME, libNAME.so, NAME.h, NAME.ptx, NAME.cl and a NAME.N.spv for each kernel
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Where the parallel loops can run [default: every target]
    #[arg(long, value_parser = target_parser(), value_delimiter = ',')]
    target: Vec<Target>,
    /// The NVIDIA architectures whose fastest products to emit [default: every one]
    #[arg(long, value_parser = arch_parser(), value_delimiter = ',')]
    arch: Vec<Arch>,
    /// The languages to write bindings for
    #[arg(long, value_enum, value_delimiter = ',', default_value = "c")]
    bind: Vec<Binding>,
    /// Print the path of each file that was read, one on a line, for a build tool to watch
    #[arg(long)]
    print_inputs: bool,
    #[command(flatten)]
    tuning: TuningFlag,
}

impl Compile {
    pub fn execute(&self, flags: &Flags) -> Result<()> {
        self.build(&Unit::read(&self.file)?, flags)
    }

    pub fn build(&self, unit: &Unit, flags: &Flags) -> Result<()> {
        let settings = Settings::for_targets(&self.target, flags).for_archs(&self.arch);
        let compiled = unit.emit(&settings.with_tuned(self.tuning.load(unit, DeviceName::Auto)?))?;
        if compiled.metadata.entries.is_empty() {
            return Err(Error::usage(format!("{} has no entry point: mark a function `pub`", self.file.display())));
        }

        let name = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let api = CApi::new(&name, &compiled.metadata.entries);
        let staging = Staging::new(&self.output)?;
        staging.write(&format!("{name}.h"), api.header())?;
        let DeviceCode { ptx, spirv, opencl_listing, .. } = &compiled.device_code;
        let (earlier, mut files) = (DeviceFiles::read(&self.output, &name), DeviceFiles::new());
        for (extension, text) in [("ptx", ptx), ("cl", opencl_listing)] {
            text.iter().try_for_each(|text| files.write(&staging, format!("{name}.{extension}"), text))?;
        }
        for Extension { arch, ptx } in &compiled.metadata.extensions {
            files.write(&staging, format!("{name}.{}.ptx", arch.name()), ptx)?;
        }
        for (index, module) in spirv.iter().enumerate() {
            files.write(&staging, format!("{name}.{index}.spv"), module)?;
        }
        files.write_record(&staging, &name)?;
        let path = staging.path(&format!("lib{name}.so"));
        link::launchers(&compiled.objects, &api, &staging.path(&name), &path)?;
        let library = Library { name: &name, entries: &compiled.metadata.entries, path: &path };
        self.bind.iter().try_for_each(|binding| binding.write(&library, &staging))?;
        staging.finish("an output of -o", &self.tuning.with_sources(unit.source_files()))?;
        earlier.remove_stale(&self.output, &files)?;
        if self.print_inputs {
            let mut inputs = unit.inputs().map(|(path, _)| path).chain(self.tuning.path());
            hetc_runtime::print(|out| inputs.try_for_each(|path| writeln!(out, "{}", path.display())))?;
        }
        Ok(())
    }
}

fn arch_parser() -> impl TypedValueParser<Value = Arch> {
    PossibleValuesParser::new(Arch::ALL.map(Arch::name))
        .try_map(|name| Arch::from_name(&name).ok_or("not an architecture"))
}
