//! The explanation for a person: each remark under the lines that it concerns.

use std::io::{self, Write};

use hetc_dialects::Position;
use hetc_passes::{Explanation, FusionReport, Step, TaskGraph};

use super::{Loop, Underline, direction};
use crate::excerpt::{Excerpts, printable};

const WHILE: [&str; 2] = ["a `while` makes its turns in order", "help: if it only counts them, write it as a `for`"];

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
    loops.iter().try_for_each(|found| page.verdict(found))?;
    explanation.while_loops.iter().try_for_each(|position| page.remark(&[position], "sequential", &WHILE))?;
    if !explanation.fusions.is_empty() {
        page.heading("Fusion")?;
    }
    for FusionReport { first, second, is_fused, reason } in &explanation.fusions {
        let title = format!("{} with {second}", if *is_fused { "fused" } else { "not fused" });
        page.remark(&[first, second], &title, &[reason])?;
    }
    explanation.graphs.iter().try_for_each(|graph| page.plan(graph))
}

impl<'a> Page<'a> {
    fn verdict(&mut self, Loop { file, line, column, verdict, reason, accesses, remedy }: &Loop) -> io::Result<()> {
        writeln!(self.out, "{}", printable(&format!("{file}:{line}:{column}: {verdict}")))?;
        let mut shown = (file, *line);
        let mut text = self.source_line(file, *line)?;
        for Underline { file: own_file, line, column, width, note } in accesses {
            if own_file != shown.0 {
                writeln!(self.out, "      : {}", printable(own_file))?;
            }
            if std::mem::replace(&mut shown, (own_file, *line)) != shown {
                text = self.source_line(own_file, *line)?;
            }
            if let Some(text) = text {
                let blank = |letter| if letter == '\t' { letter } else { ' ' };
                let indent: String = text.chars().take((*column as usize).saturating_sub(1)).map(blank).collect();
                writeln!(self.out, "      | {indent}{} {}", "^".repeat(*width), printable(note))?;
            }
        }
        self.notes(&[reason, &remedy.as_ref().map(|remedy| format!("help: {remedy}")).unwrap_or_default()])
    }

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
            self.source_line(file, *line)?;
        }
        self.notes(notes)
    }

    /// Returns the line, if it could be shown.
    fn source_line(&mut self, file: &str, line: u32) -> io::Result<Option<&'a str>> {
        let text = self.excerpts.line(file, line);
        text.iter().try_for_each(|text| writeln!(self.out, "{line:5} | {text}"))?;
        Ok(text)
    }

    fn notes(&mut self, notes: &[&str]) -> io::Result<()> {
        for note in notes.iter().filter(|note| !note.is_empty()) {
            writeln!(self.out, "      = {}", printable(note))?;
        }
        writeln!(self.out)
    }
}
