//! A trace in the source's terms.

use std::collections::{BTreeSet, HashMap};

use hetc_dialects::par::source_name;
use hetc_dialects::{Attr, Kind, Op, Position, Value};
use indexmap::IndexSet;

use super::flow::{Copy, Event, Id, Trace, launch_uses};
use super::{Edge, Node, Step, TaskGraph};
use crate::analysis::effects::holds;
use crate::{marks, outline, wavefront};

/// For one event, the events at the other ends of some of its edges, and whether the later of each pair reads.
type Neighbours = HashMap<Id, Vec<(Id, bool)>>;

struct Narrator<'a> {
    trace: &'a Trace,
    before: Neighbours,
    after: Neighbours,
}

pub fn graph(entry: Op, trace: &Trace, tasks: &HashMap<String, Op>) -> TaskGraph {
    let mut narrator = Narrator { trace, before: Neighbours::new(), after: Neighbours::new() };
    let numbers: HashMap<_, _> = trace.events.keys().copied().zip(0..).collect();
    let mut edges = BTreeSet::new();
    for (&(from, to, buffer), &reads) in trace.edges.iter().filter(|((from, to, _), _)| from != to) {
        narrator.before.entry(to).or_default().push((from, reads));
        narrator.after.entry(from).or_default().push((to, reads));
        edges.insert((numbers[&from], numbers[&to], array_name(buffer)));
    }
    let node = |(id, (op, event)): (&Id, &(Op, Event))| {
        let step = match event {
            Event::Argument(buffer) => Step::Argument(array_name(*buffer)),
            Event::Launch => kernel(*op, tasks[&op.callee()]),
            Event::Host => Step::Host,
            Event::Copy(copy) => narrator.transfer(*id, *op, copy),
            Event::Return => Step::Return,
        };
        let mut within: Vec<_> = loops_around(*op).map(|outer| (trace.order[&outer], position(outer))).collect();
        within.reverse();
        Node { position: position(*op), step, within }
    };
    TaskGraph {
        entry: entry.signature().map(|signature| signature.name).unwrap_or_default(),
        nodes: trace.events.iter().map(node).collect(),
        edges: edges.into_iter().map(|(from, to, array)| Edge { from, to, array }).collect(),
    }
}

fn kernel(launch: Op, task: Op) -> Step {
    let uses = launch_uses(launch, task);
    let [reads, writes] = [0, 1].map(|way| uses.iter().filter(|it| it.1[way]).map(|it| array_name(it.0)).collect());
    let fused = task.descendants().into_iter().filter_map(|op| op.attr(marks::FUSED)).flat_map(Attr::as_strings);
    let fused: BTreeSet<_> = fused.filter_map(|place| parse_position(&place)).collect();
    let is_wave = |op: Op| op.kind() == Kind::Kernel && (op.has(marks::GPU_ONLY) || op.has(wavefront::CPU_ONLY));
    let mut reason = if task.has(outline::STRETCH) {
        "these statements run in one thread, so that the host need not wait for what they read".into()
    } else if task.descendants().iter().any(|op| op.has(marks::CROSS)) {
        "it makes a block of steps on their own rows and columns, unless the next kernel must make them one by one"
            .into()
    } else if task.descendants().into_iter().any(is_wave) {
        "it runs one wave of the skewed nest's tiles".into()
    } else if holds(task, &[Kind::Kernel]) {
        "the source launches it".into()
    } else if fused.len() > 1 {
        let places: IndexSet<_> = fused.iter().map(|place| place_from(launch, place)).collect();
        format!("it runs the fused loops at {}", Vec::from_iter(places).join(", "))
    } else {
        "it runs this parallel loop".into()
    };
    if let Some(steps) = task.descendants().into_iter().find_map(|op| op.attr(marks::JOINED_STEPS)) {
        reason += &format!("; on a GPU, one launch may stand for up to {} steps of the loop around it", steps.as_i64());
    }
    Step::Kernel { reason, reads, writes }
}

impl Narrator<'_> {
    fn transfer(&self, id: Id, op: Op, copy: &Copy) -> Step {
        let writers = self.before.get(&id).into_iter().flatten().map(|(writer, _)| *writer);
        let users = self.after.get(&id).into_iter().flatten();
        let user = users.min_by_key(|(user, _)| (*user < id, *user));
        let part = if copy.is_whole { "it" } else { "a range of it" };
        let need = match user.map(|(user, reads)| (self.name(*user, op), &self.trace.events[user].1, reads)) {
            Some((_, Event::Return, _)) => "the caller receives it".into(),
            Some((user, _, true)) => format!("{user} reads {part}"),
            Some((user, _, false)) => format!("{user} may leave some of {part} unwritten"),
            None => format!("what follows may read {part}"),
        };
        let names: IndexSet<_> = writers.clone().map(|writer| self.name(writer, op)).collect();
        let mut reason = format!("{need}, and it comes from {}", Vec::from_iter(names).join(" or "));
        let rewrites = |outer: &Op| writers.clone().any(|writer| outer.contains(self.trace.events[&writer].0));
        match (loops_around(op).find(rewrites), loops_around(op).next()) {
            (Some(outer), _) => reason += &format!("; repeated by the loop at {}", place_from(op, &position(outer))),
            (None, Some(_)) => reason += "; no byte moves twice",
            (None, None) => {}
        }
        if !copy.is_first {
            reason += "; only what earlier copies have left out";
        }
        Step::Transfer { is_upload: copy.is_upload, array: array_name(copy.buffer), reason }
    }

    fn name(&self, id: Id, viewer: Op) -> String {
        let (op, event) = &self.trace.events[&id];
        match event {
            Event::Argument(_) | Event::Return => "the caller".into(),
            Event::Launch => format!("the kernel at {}", place_from(viewer, &position(*op))),
            Event::Host | Event::Copy(_) => format!("the host at {}", place_from(viewer, &position(*op))),
        }
    }
}

/// What has no name in the source goes by its line.
fn array_name(buffer: Value) -> String {
    let line = || buffer.definition().map_or(0, |op| position(op).line);
    match source_name(buffer) {
        _ if outline::is_totals(buffer) => format!("(scalars of line {})", line()),
        name if name.is_empty() => format!("(array of line {})", line()),
        name => name,
    }
}

fn loops_around(op: Op) -> impl Iterator<Item = Op> {
    op.ancestors().filter(|outer| outer.kind().is_loop())
}

fn position(op: Op) -> Position {
    op.position().unwrap_or_default()
}

fn place_from(viewer: Op, place: &Position) -> String {
    let Position { file, line, .. } = place;
    if *file == position(viewer).file { format!("line {line}") } else { format!("{file}:{line}") }
}

fn parse_position(text: &str) -> Option<Position> {
    let (rest, column) = text.rsplit_once(':')?;
    let (file, line) = rest.rsplit_once(':')?;
    Some(Position { file: file.into(), line: line.parse().ok()?, column: column.parse().ok()? })
}
