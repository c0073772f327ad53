//! `hetc python-module`, which only Python's `hetc.load` runs. Unstable.
//!
//! It prints a line of JSON with the module's text, and then the library.

use std::path::PathBuf;

use hetc_abi::Target;
use hetc_runtime::DeviceName;

use crate::bindings::python::Module;
use crate::c_api::CApi;
use crate::cache::Slot;
use crate::driver::{Flags, Settings, Unit, cannot_read, target_parser};
use crate::error::{Error, Result};
use crate::link;
use crate::tuning_file::TuningFlag;

#[derive(clap::Args)]
pub struct PythonModule {
    file: PathBuf,
    #[arg(long, value_parser = target_parser(), value_delimiter = ',')]
    target: Vec<Target>,
    #[command(flatten)]
    tuning: TuningFlag,
}

impl PythonModule {
    pub fn execute(&self, flags: &Flags) -> Result<()> {
        // Only the source can tell whether a tuning file is for this program.
        let early = self.tuning.is_given().then(|| Unit::read(&self.file)).transpose()?;
        let tuned = early.as_ref().map_or(Ok(None), |unit| self.tuning.load(unit, DeviceName::Auto))?;
        let settings = Settings::for_targets(&self.target, flags).for_this_processor().with_tuned(tuned);
        let slot = Slot::for_purpose(&self.file, "python", &settings);
        let bundle = match slot.as_ref().and_then(Slot::read) {
            Some((bundle, _)) => bundle,
            None => {
                let unit = early.map_or_else(|| Unit::read(&self.file), Ok)?;
                let bundle = self.bundle(&unit, &settings)?;
                // A cache that cannot be written only costs time.
                _ = slot.map(|slot| slot.write(unit.inputs(), &bundle));
                bundle
            }
        };
        Ok(hetc_runtime::print(|out| out.write_all(&bundle))?)
    }

    fn bundle(&self, unit: &Unit, settings: &Settings) -> Result<Vec<u8>> {
        let compiled = unit.emit(settings)?;
        let (stem, entries) = (self.file.file_stem().unwrap_or_default().to_string_lossy(), &compiled.metadata.entries);
        if entries.is_empty() {
            return Err(Error::usage(format!("{} has no entry point: mark a function `pub`", self.file.display())));
        }
        let folder = tempfile::Builder::new().prefix("hetc-").tempdir();
        let folder = folder.map_err(|error| Error::Build(format!("cannot write temporary files: {error}")))?;
        let (module, file) = (Module::new(&stem, entries), format!("lib{stem}.so"));
        let path = folder.path().join(&file);
        link::launchers(&compiled.objects, &CApi::new(&stem, entries), &folder.path().join("launcher"), &path)?;
        let heading = serde_json::json!({ "name": module.name, "library": file, "module": module.text() });
        Ok([format!("{heading}\n").into_bytes(), std::fs::read(&path).map_err(cannot_read(&path))?].concat())
    }
}
