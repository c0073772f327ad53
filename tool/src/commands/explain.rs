//! `hetc explain`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use hetc_dialects::Position;
use hetc_runtime::Format;
use serde::Serialize;
use serde_json::json;

use crate::driver::{Flags, Unit};
use crate::error::Result;
use crate::excerpt::Excerpts;

const UNREACHED: &str = "nothing runs this loop: no entry point reaches it";

#[derive(clap::Args)]
pub struct Explain {
    /// A .het file
    file: PathBuf,
    /// How to print
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Serialize)]
pub struct Loop {
    #[serde(skip)]
    file: String,
    pub line: u32,
    column: u32,
    pub verdict: String,
    pub reason: String,
}

impl Explain {
    pub fn execute(&self, flags: Flags) -> Result<()> {
        let unit = Unit::read(&self.file)?;
        let loops = loops(&unit, flags)?;
        Ok(hetc_runtime::print(|out| match self.format {
            Format::Text => write_text(out, &loops, &Excerpts::of(&unit.sources)),
            Format::Json => writeln!(out, "{}", json!({ "loops": loops })),
        })?)
    }
}

/// One for each `for` of the root file, in order.
pub fn loops(unit: &Unit, flags: Flags) -> Result<Vec<Loop>> {
    let reports = unit.analyse(flags)?;
    let by_position: HashMap<_, _> = reports.iter().map(|report| (&report.position, report)).collect();
    let explain = |position: Position| {
        let (verdict, reason) = match by_position.get(&position) {
            Some(report) => (report.verdict.to_string(), report.reason.clone()),
            None => ("sequential".into(), UNREACHED.into()),
        };
        Loop { file: position.file, line: position.line, column: position.column, verdict, reason }
    };
    Ok(unit.sources.loops().into_iter().map(explain).collect())
}

fn write_text(out: &mut dyn Write, loops: &[Loop], excerpts: &Excerpts) -> io::Result<()> {
    if loops.is_empty() {
        writeln!(out, "the file has no `for` loop")?;
    }
    for Loop { file, line, column, verdict, reason } in loops {
        writeln!(out, "{file}:{line}:{column}: {verdict}")?;
        if let Some(text) = excerpts.line(file, *line) {
            writeln!(out, "{line:5} | {text}")?;
        }
        writeln!(out, "      = {reason}\n")?;
    }
    Ok(())
}
