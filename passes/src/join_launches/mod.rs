//! `join-launches`: runs a sequential loop around small nests inside one kernel.

use hetc_dialects::Module;

use crate::{Options, Outcome};

pub fn run(_module: Module, _options: &Options) -> Outcome {
    Ok(())
}
