//! The explanation for a person: each remark under the lines that it concerns.

use std::io::{self, Write};

use hetc_dialects::Position;
use hetc_passes::{Explanation, FusionReport, Step, TaskGraph};

use super::{Loop, direction};
use crate::excerpt::{Excerpts, printable};

struct Page<'a> {
    out: &'a mut dyn Write,
    excerpts: &'a Excerpts,
}

pub fn write(out: &mut dyn Write, loops: &[Loop], explanation: &Explanation, excerpts: &Excerpts) -> io::Result<()> {
    let mut page = Page { out, excerpts };
    page.heading("Loops")?;
    if loops.is_empty() {
        writeln!(page.out, "the file has no `for` loop\n")?;
    }
    for Loop { file, line, column, verdict, reason } in loops {
        page.remark(&[&Position { file: file.clone(), line: *line, column: *column }], verdict, &[reason])?;
    }
    if !explanation.fusions.is_empty() {
        page.heading("Fusion")?;
    }
    for FusionReport { first, second, is_fused, reason } in &explanation.fusions {
        let title = format!("{} with {second}", if *is_fused { "fused" } else { "not fused" });
        page.remark(&[first, second], &title, &[reason])?;
    }
    explanation.graphs.iter().try_for_each(|graph| page.plan(graph))
}

impl Page<'_> {
    fn plan(&mut self, graph: &TaskGraph) -> io::Result<()> {
        self.heading(&format!("`{}` on a GPU", graph.entry))?;
        if !graph.nodes.iter().any(|node| matches!(node.step, Step::Kernel { .. })) {
            writeln!(self.out, "it has no kernel, and runs on the host\n")?;
        }
        for node in &graph.nodes {
            match &node.step {
                Step::Kernel { reason, reads, writes } => {
                    let lists = [("reads", reads), ("writes", writes)].into_iter().filter(|it| !it.1.is_empty());
                    let uses: Vec<_> = lists.map(|(verb, arrays)| format!("{verb} {}", arrays.join(", "))).collect();
                    self.remark(&[&node.position], "kernel", &[reason, &uses.join("; ")])?;
                }
                Step::Transfer { is_upload, array, reason } => {
                    self.remark(&[&node.position], &format!("{} {array}", direction(*is_upload)), &[reason])?
                }
                Step::Argument(_) | Step::Host | Step::Return => {}
            }
        }
        Ok(())
    }

    fn heading(&mut self, title: &str) -> io::Result<()> {
        writeln!(self.out, "== {} ==\n", printable(title))
    }

    fn remark(&mut self, places: &[&Position], title: &str, notes: &[&str]) -> io::Result<()> {
        writeln!(self.out, "{}", printable(&format!("{}: {title}", places[0])))?;
        for Position { file, line, .. } in places {
            if let Some(text) = self.excerpts.line(file, *line) {
                writeln!(self.out, "{line:5} | {text}")?;
            }
        }
        for note in notes.iter().filter(|note| !note.is_empty()) {
            writeln!(self.out, "      = {}", printable(note))?;
        }
        writeln!(self.out)
    }
}
