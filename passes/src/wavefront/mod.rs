//! `skew`: runs a nest whose loops all carry dependences as wavefronts.

use hetc_dialects::{Module, Position};

use crate::{Options, Outcome};

pub fn run(module: Module, options: &Options) -> Outcome {
    skew(module, options);
    Ok(())
}

/// Returns what to add to the reason of each source loop that it changed.
pub fn skew(_module: Module, _options: &Options) -> Vec<(Position, String)> {
    Vec::new()
}
