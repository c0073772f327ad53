//! `hetc devices`.

use hetc_runtime::{Format, Listing};
use serde_json::json;

use crate::error::Result;

#[derive(clap::Args)]
pub struct Devices {
    /// How to print
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

impl Devices {
    pub fn execute(&self) -> Result<()> {
        let listing = Listing::of_this_machine();
        Ok(hetc_runtime::print(|out| match self.format {
            Format::Text => write!(out, "{listing}"),
            Format::Json => writeln!(out, "{}", json!(listing)),
        })?)
    }
}
