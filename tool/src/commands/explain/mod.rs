//! `hetc explain`.

mod dot;
mod json;
mod text;

use std::collections::HashMap;
use std::path::PathBuf;

use hetc_dialects::Position;
use hetc_passes::LoopReport;
use serde::Serialize;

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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Against the source, for a person
    Text,
    /// One object
    Json,
    /// Each entry point's task graph, for Graphviz
    Dot,
}

#[derive(Serialize)]
pub struct Loop {
    #[serde(skip)]
    file: String,
    pub line: u32,
    column: u32,
    pub verdict: String,
    pub reason: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accesses: Vec<Underline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

/// An access that a loop's reason speaks of.
#[derive(Serialize)]
struct Underline {
    file: String,
    line: u32,
    column: u32,
    /// In characters.
    width: usize,
    note: String,
}

impl Explain {
    pub fn execute(&self, flags: &Flags) -> Result<()> {
        let unit = Unit::read(&self.file)?;
        let (mut explanation, excerpts) = (unit.explain(flags)?, Excerpts::of(&unit.sources));
        explanation.while_loops.retain(|position| position.file == unit.sources.files()[0].path);
        let loops = source_loops(&unit, &explanation.loops);
        Ok(hetc_runtime::print(|out| match self.format {
            Format::Text => text::write(out, &loops, &explanation, &excerpts),
            Format::Json => writeln!(out, "{}", json::object(&loops, &explanation)),
            Format::Dot => dot::write(out, &explanation.graphs, &excerpts),
        })?)
    }
}

pub fn loops(unit: &Unit, flags: &Flags) -> Result<Vec<Loop>> {
    Ok(source_loops(unit, &unit.analyse(flags)?))
}

/// One for each `for` of the root file, in order.
fn source_loops(unit: &Unit, reports: &[LoopReport]) -> Vec<Loop> {
    let by_position: HashMap<_, _> = reports.iter().map(|report| (&report.position, report)).collect();
    let excerpts = Excerpts::of(&unit.sources);
    let underline = |(position, note): &(Position, String)| {
        let label = excerpts.label(position.clone(), note.clone());
        let width = excerpts.columns(&label).map_or(1, |columns| columns.len());
        let Position { file, line, column } = label.position;
        Underline { file, line, column, width, note: label.message }
    };
    let explain = |position: Position| {
        let report = by_position.get(&position);
        let (verdict, reason) = match report {
            Some(report) => (report.verdict.to_string(), report.reason.clone()),
            None => ("sequential".into(), UNREACHED.into()),
        };
        let accesses = report.into_iter().flat_map(|report| &report.accesses).map(underline).collect();
        let (Position { file, line, column }, remedy) = (position, report.and_then(|report| report.remedy.clone()));
        Loop { file, line, column, verdict, reason, accesses, remedy }
    };
    unit.sources.loops().into_iter().map(explain).collect()
}

fn direction(is_upload: bool) -> &'static str {
    if is_upload { "upload" } else { "download" }
}
