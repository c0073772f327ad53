//! Task graphs in Graphviz's language. Each entry point is a box, and so is each loop of the host.

use std::io::{self, Write};

use hetc_dialects::Position;
use hetc_passes::{Edge, Node, Step, TaskGraph};

use super::direction;
use crate::excerpt::{Excerpts, printable};

/// The characters in one line of a label.
const WIDEST: usize = 64;

pub fn write(out: &mut dyn Write, graphs: &[TaskGraph], excerpts: &Excerpts) -> io::Result<()> {
    writeln!(out, "digraph tasks {{")?;
    writeln!(out, "  graph [fontname=monospace, labeljust=l];")?;
    writeln!(out, "  node [fontname=monospace, fontsize=11, shape=box, style=filled, fillcolor=white];")?;
    writeln!(out, "  edge [fontname=monospace, fontsize=10];")?;
    for (entry, graph) in graphs.iter().enumerate() {
        writeln!(out, "  subgraph cluster_{entry} {{\n    label={};", label(&[&graph.entry]))?;
        let mut open: &[(usize, Position)] = &[];
        for (number, node) in graph.nodes.iter().enumerate() {
            let kept = open.iter().zip(&node.within).take_while(|(old, new)| old == new).count();
            open[kept..].iter().try_for_each(|_| writeln!(out, "    }}"))?;
            for (id, place) in &node.within[kept..] {
                let title = label(&[&format!("loop, line {}", place.line)]);
                writeln!(out, "    subgraph cluster_{entry}_{id} {{ label={title}; style=dashed;")?;
            }
            open = &node.within;
            writeln!(out, "    n{entry}_{number} [{}];", attributes(node, excerpts))?;
        }
        open.iter().try_for_each(|_| writeln!(out, "    }}"))?;
        for Edge { from, to, array } in &graph.edges {
            let carried = if to < from { ", style=dashed, constraint=false" } else { "" };
            writeln!(out, "    n{entry}_{from} -> n{entry}_{to} [label={}{carried}];", label(&[array]))?;
        }
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}

fn attributes(Node { position, step, .. }: &Node, excerpts: &Excerpts) -> String {
    let source = excerpts.line(&position.file, position.line).unwrap_or_default().trim();
    let with_source = |side: &str| label(&[&format!("{side}, line {}", position.line), source]);
    match step {
        Step::Argument(name) => format!("label={}, shape=ellipse", label(&[name])),
        Step::Kernel { .. } => format!("label={}, fillcolor=palegreen", with_source("kernel")),
        Step::Host => format!("label={}, fillcolor=gray92", with_source("host")),
        Step::Transfer { is_upload, array, .. } => {
            let title = label(&[&format!("{} {array}", direction(*is_upload))]);
            format!("label={title}, style=\"filled,rounded\", fillcolor=gold")
        }
        Step::Return => "label=\"return\", shape=ellipse".into(),
    }
}

/// A quoted string that Graphviz shows as it is: in a label, it would expand both `\N` and `&lt;`.
fn label(lines: &[&str]) -> String {
    let escape = |line: &&str| {
        let line = printable(line).replace(['\n', '\t'], " ");
        let cut = line.char_indices().nth(WIDEST).map_or(line.clone(), |(end, _)| format!("{}…", &line[..end]));
        cut.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("\\n"))
}
