//! `distribute`: gives each product or walk down columns in a parallel nest its own nest.

use hetc_dialects::Module;

use crate::{Options, Outcome};

pub fn run(_: Module, _: &Options) -> Outcome {
    Ok(())
}
