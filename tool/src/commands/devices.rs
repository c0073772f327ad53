//! `hetc devices`.

use hetc_runtime::Format;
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
        let devices = hetc_runtime::devices();
        Ok(hetc_runtime::print(|out| match self.format {
            Format::Text => devices.iter().try_for_each(|device| writeln!(out, "{device}")),
            Format::Json => writeln!(out, "{}", json!({ "devices": devices })),
        })?)
    }
}
