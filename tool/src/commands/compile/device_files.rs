//! The record of the device files that `hetc compile` left in a folder, by which the next compilation of that program
//! removes those that it does not replace.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use hetc_abi::Failure;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::{Error, Result};
use crate::staging::Staging;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct DeviceFiles {
    version: u64,
    /// The hash of each file, by its name.
    files: BTreeMap<String, String>,
}

impl DeviceFiles {
    pub fn new() -> Self {
        Self { version: VERSION, files: BTreeMap::new() }
    }

    /// What an earlier compilation recorded. A record that cannot be read lists nothing.
    pub fn read(folder: &Path, program: &str) -> Self {
        let path = Some(folder.join(record_name(program))).filter(|path| path.is_file());
        let record = path.and_then(|path| serde_json::from_slice::<Self>(&fs::read(path).ok()?).ok());
        record.filter(|record| record.version == VERSION).unwrap_or_else(Self::new)
    }

    pub fn write(&mut self, staging: &Staging, name: String, contents: impl AsRef<[u8]>) -> Result<(), Failure> {
        staging.write(&name, &contents)?;
        self.files.insert(name, hash(contents.as_ref()));
        Ok(())
    }

    pub fn write_record(&self, staging: &Staging, program: &str) -> Result<()> {
        Ok(staging.write(&record_name(program), serde_json::to_vec(self).map_err(Error::internal)?)?)
    }

    /// Removes the files that `current` lacks, unless somebody has changed them.
    pub fn remove_stale(&self, folder: &Path, current: &Self) -> Result<()> {
        for (name, expected) in &self.files {
            let path = folder.join(name);
            let is_stale = !current.files.contains_key(name) && !name.contains('/') && path.is_file();
            if is_stale && fs::read(&path).is_ok_and(|contents| hash(&contents) == *expected) {
                let failed = |error| Error::usage(format!("cannot remove the stale {}: {error}", path.display()));
                fs::remove_file(&path).map_err(failed)?;
            }
        }
        Ok(())
    }
}

fn record_name(program: &str) -> String {
    format!(".{program}.hetc-files")
}

fn hash(contents: &[u8]) -> String {
    format!("{:032x}", xxh3_128(contents))
}
