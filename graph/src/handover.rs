//! How `hetc graph` learns that it is a rank, and what it then passes to the MPI executable.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Args, Result, bad};

/// The two executables must come from one build of the engine.
const VERSION: &str = concat!("hetc-graph-2/", env!("CARGO_PKG_VERSION"));
/// The number of ranks, and this one's number on its host: under Open MPI, and under MPICH and its kin.
const LAUNCHERS: [[&str; 2]; 2] =
    [["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"], ["PMI_SIZE", "MPI_LOCALRANKID"]];

pub struct Launch {
    pub ranks: usize,
    pub rank_on_host: usize,
}

impl Launch {
    pub(crate) fn from_environment() -> Option<Self> {
        let number = |name: &str| env::var(name).ok()?.parse().ok();
        let launch =
            |[ranks, local]: [&str; 2]| Some(Self { ranks: number(ranks)?, rank_on_host: number(local).unwrap_or(0) });
        LAUNCHERS.into_iter().find_map(launch)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Handover {
    pub args: Args,
    /// The compiled app.
    pub library: PathBuf,
    pub device: String,
    pub ranks: usize,
}

impl Handover {
    pub fn to_words(&self) -> Result<[String; 2]> {
        let json = serde_json::to_string(self).map_err(|error| bad(format!("cannot start the ranks: {error}")))?;
        Ok([VERSION.into(), json])
    }

    pub fn from_words(words: impl Iterator<Item = OsString>) -> Result<Self> {
        let parsed = match &words.collect::<Vec<_>>()[..] {
            [version, json] if version == VERSION => serde_json::from_slice(json.as_encoded_bytes()).ok(),
            _ => None,
        };
        let version = env!("CARGO_PKG_VERSION");
        parsed.ok_or_else(|| bad(format!("only hetc {version} starts this program: run `mpirun hetc graph …`")))
    }
}
