//! `hetc tune`.

mod agreement;
mod search;

use std::path::PathBuf;
use std::time::Duration;

use hetc_abi::{Array, Signature};
use hetc_runtime::{Args, DeviceName, FileUse, Format, select_entry};
use serde_json::json;

use self::search::Search;
use crate::driver::{Flags, Unit};
use crate::error::{Error, Result};
use crate::tuning_file::{Draft, SAVED_ROLE, Tuned};

#[derive(clap::Args)]
pub struct Tune {
    /// A .het file, whose name without the extension is NAME
    file: PathBuf,
    #[command(flatten)]
    args: Args,
    /// Where to save the choices [default: NAME.tuning, beside the source]
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
}

impl Tune {
    pub fn execute(&self, flags: &Flags) -> Result<()> {
        if self.args.device.names().len() > 1 || self.args.device_memory.is_some() {
            return Err(Error::usage("tuning takes one device and no --device-memory; its file then serves with both"));
        }
        let devices = match self.args.device.main() {
            DeviceName::Auto => DeviceName::worth_trying(),
            DeviceName::Ref => return Err(Error::usage("`ref` is an interpreter, and has no variants to tune")),
            named => vec![named],
        };
        let unit = Unit::read(&self.file)?;
        let entries = unit.module.entries();
        let entry = select_entry(&entries, self.args.entry.as_deref())?;
        let arguments = hetc_runtime::bind(entry, &self.args.arguments)?;
        let path = self.tuning.clone().unwrap_or_else(|| self.file.with_extension("tuning"));
        self.args.check_files(&entries, &[FileUse::new(&path, SAVED_ROLE)], &unit.source_files())?;
        let draft = Draft::new(&path)?;

        let mut search = Search::new(&unit, flags, self.args.transfers, entry, &arguments);
        let default = search.fastest_device(&devices)?;
        let (best, [before, after]) = search.fastest_knobs(default)?;
        let device = best.device.name();
        let tuned = Tuned { device, hardware: device.hardware().unwrap_or_default(), knobs: best.knobs.clone() };
        draft.save(&tuned, &unit, describe_call(entry, &arguments))?;
        self.args.save_one_call(&best.device, entry, &arguments)?;

        let (file, name) = (path.display().to_string(), &entry.name);
        Ok(hetc_runtime::print(|out| match self.args.format {
            Format::Json => {
                let (device, knobs) = (device.to_string(), tuned.knobs_as_json());
                let summary = json!({
                    "file": file, "device": device, "knobs": knobs, "default_seconds": before, "tuned_seconds": after
                });
                writeln!(out, "{summary}")
            }
            Format::Text => {
                let [before, after] = [before, after].map(Duration::from_secs_f64);
                writeln!(out, "{name} on {device}: {after:.3?} tuned, {before:.3?} by default; saved in {file}")
            }
        })?)
    }
}

/// As in `saxpy(a, x[1000], y[1000])`.
fn describe_call(entry: &Signature, arguments: &[Array]) -> String {
    let shapes = arguments.iter().map(|it| if it.shape.is_empty() { String::new() } else { format!("{:?}", it.shape) });
    let each: Vec<_> = entry.parameters.iter().zip(shapes).map(|(it, shape)| format!("{}{shape}", it.name)).collect();
    format!("{}({})", entry.name, each.join(", "))
}
