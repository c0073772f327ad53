//! Which values of one iteration depend on some others.

use std::collections::HashSet;

use hetc_dialects::{Block, Kind, Loop, Op, Value};

use crate::analysis::effects::between;

/// What depends on some roots, through data, control or the iteration's own arrays.
pub struct Influence {
    nest: Op,
    values: HashSet<Value>,
}

impl Influence {
    pub fn of(nest: Loop, roots: impl IntoIterator<Item = Value>) -> Self {
        let mut influence = Self { nest: nest.op(), values: roots.into_iter().collect() };
        let mut known = 0;
        while known < influence.values.len() {
            known = influence.values.len();
            influence.visit(nest.body(), false);
        }
        influence
    }

    pub fn reaches(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    pub fn reaches_any(&self, values: impl IntoIterator<Item = Value>) -> bool {
        values.into_iter().any(|value| self.reaches(value))
    }

    /// Whether the roots decide which way a branch goes, or how often a loop runs.
    pub fn steers(&self, op: Op) -> bool {
        self.reaches_any(control(op))
    }

    /// Whether the roots decide what an operation does, or whether it runs.
    pub fn affects(&self, op: Op) -> bool {
        let inputs = if op.region_count() > 0 { control(op) } else { op.operands() };
        self.reaches_any(inputs) || between(op, self.nest).any(|outer| self.steers(outer))
    }

    fn visit(&mut self, block: Block, is_steered: bool) {
        for op in block.statements() {
            if op.region_count() > 0 {
                let steers = self.steers(op);
                op.blocks().into_iter().for_each(|inner| self.visit(inner, is_steered || steers));
                for result in op.results() {
                    let slot = Slot::of(result);
                    if steers || self.reaches_any(slot.sent()) {
                        self.values.extend(slot.receivers);
                    }
                }
                continue;
            }
            let is_reached = self.reaches_any(op.operands());
            if is_reached {
                self.values.extend(op.results());
            }
            if (is_reached || is_steered) && op.kind() != Kind::Load {
                let own = op.operands().into_iter().filter(|it| it.ty().is_buffer() && it.is_defined_inside(self.nest));
                self.values.extend(own.collect::<Vec<_>>());
            }
        }
    }
}

/// One result of a branch or a loop, with all that stands for it inside.
pub struct Slot {
    pub owner: Op,
    /// The blocks' arguments, then the result.
    pub receivers: Vec<Value>,
    /// The operands that start it and pass it on, in the order of the text.
    pub senders: Vec<(Op, usize)>,
}

impl Slot {
    /// Given the result, or one of the arguments.
    pub fn of(value: Value) -> Self {
        let owner = maker(value);
        let count = if value.definition().is_some() { owner.result_count() } else { value.block().argument_count() };
        let from_end = count - value.position();
        let pick = |values: Vec<Value>| values.len().checked_sub(from_end).map(|at| values[at]);
        let lists = owner.blocks().into_iter().map(Block::arguments).chain([owner.results()]);
        let ends = owner.blocks().into_iter().map(Block::terminator);
        let senders = (owner.kind() != Kind::If).then_some(owner).into_iter().chain(ends);
        let senders = senders.filter_map(|op| Some((op, op.operand_count().checked_sub(from_end)?))).collect();
        Self { owner, receivers: lists.filter_map(pick).collect(), senders }
    }

    pub fn sent(&self) -> Vec<Value> {
        self.senders.iter().map(|(op, position)| op.operand(*position)).collect()
    }
}

/// The operation that gives a value, as a result or as an argument.
pub fn maker(value: Value) -> Op {
    value.definition().unwrap_or_else(|| value.block().owner())
}

/// What decides the way through a branch, a selection or a loop.
pub fn control(op: Op) -> Vec<Value> {
    match op.kind() {
        Kind::If | Kind::Select => vec![op.operand(0)],
        Kind::While => vec![op.block(0).terminator().operand(0)],
        _ => Loop::of(op).map(Loop::trips).unwrap_or_default(),
    }
}
