//! Removes what no effect depends on: operations, results of branches, and values that loops carry.

use std::collections::HashSet;

use hetc_dialects::{Attr, Builder, Kind, Loop, Op, Value};

use crate::marks;
use crate::promote_scalars::mentions::MENTIONS;

/// Returns whether a branch or a loop changed. `root` keeps its own results.
pub fn remove_dead_code(root: Op) -> bool {
    let ops = root.descendants();
    ops.iter().for_each(|op| forward_unchanged_values(*op));
    let mut live = Liveness { root, ops: HashSet::new(), values: HashSet::new(), pending: Vec::new() };
    root.blocks().into_iter().for_each(|block| live.keep(block.terminator()));
    ops.iter().filter(|op| must_stay(**op)).for_each(|op| live.keep(*op));
    live.propagate();

    let (kept, dead): (Vec<_>, Vec<_>) =
        ops.into_iter().partition(|op| live.ops.contains(op) || op.kind().is_terminator());
    dead.into_iter().for_each(Op::erase);
    let shrinking: Vec<_> = kept
        .into_iter()
        .filter(|op| has_slots(*op) && op.results().iter().any(|result| !live.values.contains(result)))
        .collect();
    // Decide first: rebuilding an operation gives its users new values.
    let masks: Vec<Vec<_>> =
        shrinking.iter().map(|op| op.results().iter().map(|result| live.values.contains(result)).collect()).collect();
    shrinking.iter().zip(masks).rev().for_each(|(op, mask)| drop_results(*op, &mask));
    !shrinking.is_empty()
}

/// Whether each result corresponds to one start, one argument of each block and one yielded value.
fn has_slots(op: Op) -> bool {
    match op.kind() {
        Kind::If | Kind::For => true,
        Kind::While => op.blocks().iter().all(|block| block.argument_count() == op.result_count()),
        _ => false,
    }
}

/// Every value that stands for result `slot`, as (values that receive, values that are sent).
fn slot_values(op: Op, slot: usize) -> (Vec<Value>, Vec<Value>) {
    let from_end = |values: Vec<Value>| values[values.len() - op.result_count() + slot];
    let (mut receivers, mut senders) = (vec![op.result(slot)], Vec::new());
    if op.kind() != Kind::If {
        senders.push(from_end(op.operands()));
        receivers.extend(op.blocks().into_iter().map(|block| from_end(block.arguments())));
    }
    senders.extend(op.blocks().into_iter().map(|block| from_end(block.yielded())));
    (receivers, senders)
}

/// A loop that only ever carries a value's start need not carry it.
fn forward_unchanged_values(op: Op) {
    for slot in (0..op.result_count()).filter(|_| has_slots(op) && op.kind() != Kind::If) {
        let (receivers, senders) = slot_values(op, slot);
        if senders.iter().all(|value| *value == senders[0] || receivers.contains(value)) {
            receivers.into_iter().for_each(|value| value.replace_uses(senders[0]));
        }
    }
}

fn must_stay(op: Op) -> bool {
    match op.kind() {
        Kind::Load | Kind::Alloc | Kind::If | Kind::ParFor | Kind::Processors => false,
        Kind::For => op.has(marks::SOURCE_LOOP),
        kind => !kind.is_pure() && !kind.is_terminator(),
    }
}

struct Liveness {
    root: Op,
    ops: HashSet<Op>,
    values: HashSet<Value>,
    pending: Vec<Value>,
}

impl Liveness {
    fn keep(&mut self, op: Op) {
        if op == self.root || !self.root.contains(op) || !self.ops.insert(op) {
            return;
        }
        if !has_slots(op) {
            self.pending.extend(op.operands());
            self.pending.extend(op.blocks().into_iter().flat_map(|block| block.yielded()));
        } else if op.kind() == Kind::While {
            self.pending.push(op.block(0).terminator().operand(0));
        } else {
            self.pending.extend(&op.operands()[..Loop::of(op).map_or(1, Loop::first_init)]);
        }
        op.parent().into_iter().for_each(|parent| self.keep(parent));
    }

    fn propagate(&mut self) {
        while let Some(value) = self.pending.pop() {
            if !self.values.insert(value) {
                continue;
            }
            let owner = value.definition().unwrap_or_else(|| value.block().owner());
            self.keep(owner);
            if has_slots(owner) && self.ops.contains(&owner) {
                let count =
                    if value.definition().is_some() { owner.result_count() } else { value.block().argument_count() };
                if let Some(slot) = (value.position() + owner.result_count()).checked_sub(count) {
                    let (receivers, senders) = slot_values(owner, slot);
                    self.pending.extend(receivers.into_iter().chain(senders));
                }
            }
        }
    }
}

/// Rebuilds a branch or a loop with only the results that `keep` selects.
fn drop_results(op: Op, keep: &[bool]) {
    if op.is_erased() {
        return;
    }
    fn select<T>(mut items: Vec<T>, keep: &[bool]) -> Vec<T> {
        let mut keep = std::iter::repeat_n(&true, items.len().saturating_sub(keep.len())).chain(keep);
        items.retain(|_| keep.next().is_some_and(|keep| *keep));
        items
    }
    let carried = |values| if op.kind() == Kind::If { values } else { select(values, keep) };
    let arguments: Vec<_> = op.blocks().into_iter().map(|block| carried(block.arguments())).collect();
    let types: Vec<Vec<_>> = arguments.iter().map(|values| values.iter().map(|value| value.ty()).collect()).collect();
    let regions: Vec<_> = types.iter().map(Vec::as_slice).collect();
    let b = Builder::before(op);
    let new = b.create(op.kind(), &carried(op.operands()), &select(op.result_types(), keep), &[], &regions);
    for (name, attr) in op.attrs() {
        let is_by_slot = name == marks::VARIABLES || name == MENTIONS;
        new.set_attr(&name, if is_by_slot { Attr::array(select(attr.as_array(), keep)) } else { attr });
    }
    for ((old, block), arguments) in op.blocks().into_iter().zip(new.blocks()).zip(arguments) {
        old.terminator().set_operands(&select(old.yielded(), keep));
        arguments.into_iter().zip(block.arguments()).for_each(|(old, new)| old.replace_uses(new));
        old.ops().into_iter().for_each(|op| b.inside(block).insert(op));
    }
    select(op.results(), keep).into_iter().zip(new.results()).for_each(|(old, new)| old.replace_uses(new));
    op.erase();
}
