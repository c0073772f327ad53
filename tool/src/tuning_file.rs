//! The file that `hetc tune` writes. docs/tuning.md describes the format, which every later release must read.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use hetc_passes::{KNOBS, Tuning};
use hetc_runtime::{DeviceName, FileUse};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::driver::{Unit, cannot_read};
use crate::error::{Error, Result, tell};
use crate::staging::Staging;

/// What messages call the file that `hetc tune` writes.
pub const SAVED_ROLE: &str = "the output of --tuning";
const VERSION: u64 = 1;
/// Far more than any tuning file has.
const MAX_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct TuningFlag {
    /// Use the variants and the device that `hetc tune` saved in FILE
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
}

/// What is fastest for one program on one machine.
#[derive(Clone, Debug)]
pub struct Tuned {
    pub device: DeviceName,
    /// What that device was.
    pub hardware: String,
    pub knobs: Tuning,
}

/// Other keys are ignored, so that a later release can add some.
#[derive(Serialize, Deserialize)]
struct Contents {
    version: u64,
    program: String,
    /// Only for people.
    #[serde(skip_deserializing)]
    timed: String,
    device: String,
    hardware: String,
    knobs: Map<String, Value>,
}

impl TuningFlag {
    pub fn is_given(&self) -> bool {
        self.tuning.is_some()
    }

    pub fn path(&self) -> Option<&Path> {
        self.tuning.as_deref()
    }

    /// The files that a command with this flag reads, given its sources.
    pub fn with_sources(&self, mut sources: Vec<FileUse>) -> Vec<FileUse> {
        sources.extend(self.tuning.iter().map(|path| FileUse::new(path, "the tuning file")));
        sources
    }

    /// A file that does not apply to this program on the `wanted` device gives a warning, and `None`.
    pub fn load(&self, unit: &Unit, wanted: DeviceName) -> Result<Option<Tuned>> {
        let Some(path) = &self.tuning else { return Ok(None) };
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)).map_err(cannot_read(path))?;
        let warn = |problem: String| tell(&format!("warning: {}: {problem}\n", path.display()));
        let tuned = Contents::parse(&bytes).and_then(|contents| contents.apply(unit, wanted, warn));
        Ok(tuned.map_err(|problem| warn(format!("{problem}; using the defaults"))).ok())
    }
}

impl Tuned {
    pub fn knobs_as_json(&self) -> Map<String, Value> {
        self.knobs.changes().map(|(name, value)| (name.into(), value.into())).collect()
    }
}

/// A tuning file that is about to be written. Making one finds most of what could keep it from being saved.
pub struct Draft {
    staging: Staging,
    name: String,
}

impl Draft {
    pub fn new(path: &Path) -> Result<Self> {
        let name = path.file_name().and_then(|name| name.to_str()).filter(|_| !path.is_dir());
        let name = name.ok_or_else(|| Error::usage(format!("cannot write {}: expected a file", path.display())))?;
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(Self { staging: Staging::new(folder)?, name: name.into() })
    }

    /// `timed` describes the call.
    pub fn save(self, tuned: &Tuned, unit: &Unit, timed: String) -> Result<()> {
        let (device, hardware, knobs) = (tuned.device.to_string(), tuned.hardware.clone(), tuned.knobs_as_json());
        let contents = Contents { version: VERSION, program: fingerprint(unit), timed, device, hardware, knobs };
        self.staging.write(&self.name, serde_json::to_string_pretty(&contents).map_err(Error::internal)? + "\n")?;
        Ok(self.staging.finish(SAVED_ROLE, &unit.source_files())?)
    }
}

impl Contents {
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        // Editors add byte-order marks, and some save as UTF-16.
        let mut text = Vec::new();
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
        decoder.read_to_end(&mut text).map_err(damaged)?;
        let fields: Map<_, _> = serde_json::from_slice(&text).map_err(damaged)?;
        match fields.get("version").and_then(Value::as_u64) {
            Some(version) if version != VERSION => {
                Err(format!("this tuning file is of version {version}, and this hetc reads version {VERSION}"))
            }
            _ => serde_json::from_value(fields.into()).map_err(damaged),
        }
    }

    fn apply(self, unit: &Unit, wanted: DeviceName, warn: impl Fn(String)) -> Result<Tuned, String> {
        let Self { program, device, hardware, knobs: settings, .. } = self;
        let own = fingerprint(unit);
        if program != own {
            return Err(format!("this tuning file is for another program, or the source has changed: it is now {own}"));
        }
        let named = device.parse().ok().filter(|named| !matches!(named, DeviceName::Auto | DeviceName::Ref));
        let named: DeviceName = named.ok_or_else(|| damaged(format!("{device:?} is not a device to tune for")))?;
        // Any card of the same kind will do.
        let device = if wanted == DeviceName::Auto { named } else { wanted };
        if device.target() != named.target() || device == DeviceName::Ref {
            return Err(format!("this tuning file is for `{named}`, not `{device}`"));
        }
        let found = device.hardware();
        if found.as_ref() != Some(&hardware) {
            let found = found.map_or("absent".into(), |found| format!("{found:?}"));
            return Err(format!("this tuning file is for {hardware:?}, and `{device}` here is {found}"));
        }
        let mut knobs = Tuning::default();
        for (name, value) in settings {
            let Some(knob) = KNOBS.iter().find(|knob| knob.name == name) else {
                warn(format!("this hetc has no knob {name:?}; ignoring it"));
                continue;
            };
            match value.as_i64().and_then(|value| knobs.with(knob, value)) {
                Some(changed) => knobs = changed,
                None => warn(format!("`{name}` must be one of {:?}; using its default", knob.values)),
            }
        }
        Ok(Tuned { device, hardware, knobs })
    }
}

fn damaged(why: impl std::fmt::Display) -> String {
    format!("this tuning file is damaged: {why}")
}

/// Of the text of the program's own files, wherever they lie and however their lines end.
fn fingerprint(unit: &Unit) -> String {
    let mut texts: Vec<_> = unit.inputs().map(|(_, text)| text.replace("\r\n", "\n")).collect();
    texts.sort();
    format!("{:032x}", xxh3_128(texts.join("\0").as_bytes()))
}
