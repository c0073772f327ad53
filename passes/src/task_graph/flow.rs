//! Follows each buffer's last writers through a plan, as the runtime follows its bytes.
//!
//! It assumes that each loop runs and that no check fails. Either arm of any other branch may be taken.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use hetc_dialects::par::Access;
use hetc_dialects::plan::{Intent, intent_of};
use hetc_dialects::{Block, Kind, Op, Value};
use indexmap::{IndexMap, IndexSet};

use crate::analysis::effects::{holds, slice};
use crate::analysis::footprint::Extent;
use crate::marks;
use crate::place_transfers::extent_of;

/// A statement's place in the program's order, and a place among that statement's events.
pub type Id = (usize, usize);

#[derive(Default)]
pub struct Trace {
    pub events: BTreeMap<Id, (Op, Event)>,
    /// For each pair of events and the buffer between them, whether the later one reads it.
    pub edges: IndexMap<(Id, Id, Value), bool>,
    pub order: HashMap<Op, usize>,
}

pub enum Event {
    Argument(Value),
    Launch,
    Host,
    Copy(Copy),
    Return,
}

pub struct Copy {
    pub buffer: Value,
    pub is_upload: bool,
    pub is_whole: bool,
    /// Whether some path brings bytes that no earlier copy can have moved.
    pub is_first: bool,
}

/// What one side has of a buffer.
#[derive(Clone, Default, PartialEq)]
struct Holding {
    sources: BTreeSet<Id>,
    /// The other side's writers whose bytes may be missing here, and whether none of those has been copied yet.
    lacks: BTreeMap<Id, bool>,
    is_surely_behind: bool,
}

/// The host's holding of each buffer, then the device's.
type State = HashMap<Value, [Holding; 2]>;
const HOST: usize = 0;
const DEVICE: usize = 1;

struct Walk<'a> {
    tasks: &'a HashMap<String, Op>,
    /// The buffers that matter to some task.
    shared: HashSet<Value>,
    /// All that has reached each loop's start, which keeps nested loops from being traced anew.
    heads: HashMap<Op, State>,
    trace: Trace,
}

pub fn trace(entry: Op, tasks: &HashMap<String, Op>) -> Trace {
    let (body, ops, mut state) = (entry.block(0), entry.with_descendants(), State::new());
    let shared = ops.iter().filter(|op| [Kind::Launch, Kind::Swap, Kind::Move].contains(&op.kind()));
    let trace = Trace { order: ops.iter().copied().zip(0..).collect(), ..Trace::default() };
    let mut walk = Walk { tasks, shared: shared.flat_map(|op| op.operands()).collect(), heads: HashMap::new(), trace };
    let arguments: Vec<_> = body.arguments().into_iter().filter(|argument| argument.ty().is_buffer()).collect();
    for (number, argument) in arguments.iter().enumerate() {
        walk.touch((0, number), HOST, *argument, [false, true], &mut state);
        if walk.shared.contains(argument) {
            walk.trace.events.insert((0, number), (entry, Event::Argument(*argument)));
        }
    }
    walk.block(body, &mut state);

    let (end, parameters) = (body.terminator(), entry.signature().map(|it| it.parameters).unwrap_or_default());
    let parameters = parameters.iter().filter(|parameter| !parameter.is_by_value());
    let mutables = arguments.iter().zip(parameters).filter(|(_, it)| it.mutable).map(|(argument, _)| *argument);
    let returned: IndexSet<_> = end.operands().into_iter().filter(|it| it.ty().is_buffer()).chain(mutables).collect();
    let last = walk.trace.order[&end];
    for (number, buffer) in returned.into_iter().enumerate() {
        walk.copy((last, number), end, HOST, buffer, true, &mut state);
        walk.touch((last, usize::MAX), HOST, buffer, [true, false], &mut state);
    }
    walk.trace.events.insert((last, usize::MAX), (end, Event::Return));
    walk.trace
}

/// Each buffer of a launch, and whether the task reads it and writes it.
pub fn launch_uses(launch: Op, task: Op) -> Vec<(Value, [bool; 2])> {
    let uses = |(buffer, parameter): (Value, Value)| {
        let accesses: Vec<_> = parameter.users().into_iter().filter_map(Access::of).collect();
        (buffer, [accesses.iter().any(Access::reads), accesses.iter().any(Access::writes)])
    };
    let pairs = launch.operands().into_iter().zip(task.block(0).arguments());
    pairs.filter(|(buffer, _)| buffer.ty().is_buffer()).map(uses).collect()
}

impl Walk<'_> {
    fn block(&mut self, block: Block, state: &mut State) {
        // The host's statements on one line are one event.
        let mut line_start: Option<Op> = None;
        for op in block.statements() {
            match op.kind() {
                Kind::Upload | Kind::Download => self.request(op, state),
                Kind::Swap | Kind::Move => {
                    let [left, right] = [0, 1].map(|side| state.remove(&op.operand(side)).unwrap_or_default());
                    state.extend([(op.operand(0), right), (op.operand(1), left)]);
                }
                Kind::Alloc => _ = state.remove(&op.result(0)),
                Kind::Free if op.operand(0).definition().is_some() => _ = state.remove(&op.operand(0)),
                Kind::Launch => {
                    let id = (self.trace.order[&op], 0);
                    self.trace.events.insert(id, (op, Event::Launch));
                    for (buffer, uses) in launch_uses(op, self.tasks[&op.callee()]) {
                        self.touch(id, DEVICE, buffer, uses, state);
                    }
                    line_start = None;
                }
                _ if holds(op, &[Kind::Launch, Kind::Upload, Kind::Download, Kind::Swap, Kind::Move]) => {
                    if op.kind() == Kind::If {
                        self.branch(op, state)
                    } else {
                        self.repetition(op, state)
                    }
                    line_start = None;
                }
                _ => self.host_statement(op, &mut line_start, state),
            }
        }
    }

    fn host_statement(&mut self, op: Op, line_start: &mut Option<Op>, state: &mut State) {
        let line = |op: Op| op.position().map(|position| (position.file, position.line));
        for access in Access::within(op) {
            if self.shared.contains(&access.buffer()) {
                let first = *line_start.insert(line_start.filter(|first| line(*first) == line(op)).unwrap_or(op));
                let id = (self.trace.order[&first], 0);
                self.trace.events.insert(id, (first, Event::Host));
                self.touch(id, HOST, access.buffer(), [access.reads(), access.writes()], state);
            }
        }
    }

    fn branch(&mut self, op: Op, state: &mut State) {
        if op.has(marks::ONE_BY_ONE) {
            return self.block(op.block(1), state);
        }
        let condition = slice(op.operand(0), op.parent_block().owner());
        let tested: Vec<_> = condition.iter().filter(|it| it.kind() == Kind::IsAway).map(|it| it.operand(0)).collect();
        let on_host = || tested.iter().filter_map(|buffer| state.get(buffer)).map(|sides| &sides[HOST]);
        if op.has(marks::VERSIONED) || on_host().any(|it| it.is_surely_behind) {
            return self.block(op.block(0), state);
        }
        if !tested.is_empty() && on_host().all(|it| it.lacks.is_empty()) {
            return self.block(op.block(1), state);
        }
        let mut otherwise = state.clone();
        tested.iter().for_each(|buffer| otherwise.entry(*buffer).or_default()[HOST].lacks.clear());
        self.block(op.block(0), state);
        self.block(op.block(1), &mut otherwise);
        *state = joined(state, &otherwise);
    }

    fn repetition(&mut self, op: Op, state: &mut State) {
        let mut head = self.heads.get(&op).map_or_else(|| state.clone(), |known| joined(known, state));
        loop {
            state.clone_from(&head);
            op.blocks().into_iter().for_each(|block| self.block(block, state));
            let next = joined(&head, state);
            if next == std::mem::replace(&mut head, next.clone()) {
                break;
            }
        }
        if op.kind() == Kind::While {
            self.block(op.block(0), state);
        }
        self.heads.insert(op, head);
    }

    fn request(&mut self, op: Op, state: &mut State) {
        let (buffer, side) = (op.operand(0), if op.kind() == Kind::Upload { DEVICE } else { HOST });
        let is_whole = !matches!(extent_of(op), Extent::Part(_));
        if intent_of(op) != Intent::Overwrite {
            self.copy((self.trace.order[&op], 0), op, side, buffer, is_whole, state);
        } else if is_whole {
            state.remove(&buffer);
        } else {
            state.entry(buffer).or_default()[side].is_surely_behind = false;
        }
    }

    fn copy(&mut self, id: Id, op: Op, side: usize, buffer: Value, is_whole: bool, state: &mut State) {
        let Some(holding) = state.get_mut(&buffer).map(|it| &mut it[side]).filter(|it| !it.lacks.is_empty()) else {
            return;
        };
        let was_first = matches!(self.trace.events.get(&id), Some((_, Event::Copy(known))) if known.is_first);
        let is_first = was_first || holding.lacks.values().any(|is_untouched| *is_untouched);
        self.trace.events.insert(id, (op, Event::Copy(Copy { buffer, is_upload: side == DEVICE, is_whole, is_first })));
        self.trace.edges.extend(holding.lacks.keys().map(|writer| ((*writer, id, buffer), true)));
        holding.lacks.retain(|_, is_untouched| {
            *is_untouched = false;
            !is_whole
        });
        holding.sources.insert(id);
        holding.is_surely_behind = false;
    }

    fn touch(&mut self, id: Id, side: usize, buffer: Value, [reads, writes]: [bool; 2], state: &mut State) {
        if !self.shared.contains(&buffer) {
            return;
        }
        let sides = state.entry(buffer).or_default();
        for source in &sides[side].sources {
            *self.trace.edges.entry((*source, id, buffer)).or_default() |= reads;
        }
        if writes {
            if sides[side].lacks.is_empty() {
                sides[1 - side].sources.clear();
            }
            sides[side].sources = [id].into();
            (sides[1 - side].lacks, sides[1 - side].is_surely_behind) = ([(id, true)].into(), true);
        }
    }
}

fn joined(left: &State, right: &State) -> State {
    let join = |buffer: &Value| {
        let [mut sides, others] = [left, right].map(|state| state.get(buffer).cloned().unwrap_or_default());
        for (holding, other) in sides.iter_mut().zip(others) {
            holding.sources.extend(other.sources);
            other
                .lacks
                .into_iter()
                .for_each(|(id, is_untouched)| *holding.lacks.entry(id).or_default() |= is_untouched);
            holding.is_surely_behind &= other.is_surely_behind;
        }
        (*buffer, sides)
    };
    left.keys().chain(right.keys()).map(join).collect()
}
