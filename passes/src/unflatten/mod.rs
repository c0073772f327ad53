//! `unflatten`: recovers the axes of indices such as `i * n + j`.

use hetc_dialects::Module;

use crate::{Options, Outcome};

pub fn run(_module: Module, _options: &Options) -> Outcome {
    Ok(())
}
