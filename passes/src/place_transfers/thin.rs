//! Moves invariant transfers out of loops, and drops the transfers that earlier ones have made needless.

use std::collections::HashMap;

use hetc_dialects::plan::{Intent, intent_of};
use hetc_dialects::{Block, Builder, Kind, Op, Value};
use indexmap::IndexSet;

use super::{extent_of, is_exchange, is_transfer, transfer};
use crate::analysis::footprint::{Extent, runs_once};
use crate::simplify::remove_dead_code;

/// How many ranges are remembered for one buffer.
const MAX_FACTS: usize = 8;

/// A range that one side is sure to have; if `is_sole`, the other side is sure to lack it.
#[derive(Clone, Copy, PartialEq)]
struct Fact {
    side: Kind,
    extent: Extent,
    is_sole: bool,
}

type Facts = HashMap<Value, Vec<Fact>>;

pub fn thin(entry: Op) {
    // Before a move gives a transfer a guard, it can still be told to be the same as another.
    drop_needless(entry.block(0), &mut Facts::new());
    entry.descendants().into_iter().rev().filter(|op| op.kind().is_loop()).for_each(hoist);
    remove_dead_code(entry);
}

/// Whether a side may lose what the transfer gave it, because of another operation on its buffer.
fn is_undone_by(side: Kind, writes: bool, other: Op) -> bool {
    is_exchange(other) || is_transfer(other) && other.kind() != side && (writes || intent_of(other) != Intent::Read)
}

fn hoist(repetition: Op) {
    let (body, mut runs) = (repetition.block(repetition.region_count() - 1), None);
    // A buffer's transfers keep their order, so once one stays, so do the rest.
    let mut staying = IndexSet::new();
    for op in repetition.descendants().into_iter().filter(|op| is_transfer(*op)) {
        let (buffer, intent, b) = (op.operand(0), intent_of(op), Builder::before(repetition).at(op.location()));
        let is_undone =
            |other: Op| repetition.contains(other) && is_undone_by(op.kind(), intent != Intent::Read, other);
        let is_invariant = op.parent_block() == body
            && !staying.contains(&buffer)
            && !op.operands().iter().any(|operand| operand.is_defined_inside(repetition))
            && !buffer.users().into_iter().any(is_undone);
        match is_invariant.then(|| *runs.get_or_insert_with(|| runs_once(b, repetition))).flatten() {
            Some(runs) => {
                transfer(b, op.kind(), buffer, intent, extent_of(op).only_if(b, runs));
                op.erase();
            }
            None => _ = staying.insert(buffer),
        }
    }
}

fn drop_needless(block: Block, facts: &mut Facts) {
    for op in block.ops() {
        if is_transfer(op) {
            visit_transfer(op, facts.entry(op.operand(0)).or_default());
        } else if is_exchange(op) {
            let [left, right] = [0, 1].map(|side| facts.remove(&op.operand(side)).unwrap_or_default());
            facts.extend([(op.operand(0), right), (op.operand(1), left)]);
        } else if op.kind() == Kind::If {
            let mut otherwise = facts.clone();
            drop_needless(op.block(0), facts);
            drop_needless(op.block(1), &mut otherwise);
            facts.iter_mut().for_each(|(buffer, known)| {
                known.retain(|fact| otherwise.get(buffer).is_some_and(|others| others.contains(fact)))
            });
        } else if op.region_count() > 0 {
            for inner in op.descendants().into_iter().filter(|op| is_transfer(*op) || is_exchange(*op)) {
                inner
                    .operands()
                    .iter()
                    .for_each(|buffer| facts.get_mut(buffer).into_iter().for_each(|it| weaken(it, inner)));
            }
            op.blocks().into_iter().for_each(|inner| drop_needless(inner, &mut facts.clone()));
        }
    }
}

fn visit_transfer(op: Op, facts: &mut Vec<Fact>) {
    let new = Fact { side: op.kind(), extent: extent_of(op), is_sole: intent_of(op) != Intent::Read };
    let implies = |fact: &Fact| {
        fact.side == new.side && fact.is_sole >= new.is_sole && [Extent::Whole, new.extent].contains(&fact.extent)
    };
    if facts.iter().any(implies) {
        return op.erase();
    }
    weaken(facts, op);
    facts.insert(0, new);
    facts.truncate(MAX_FACTS);
}

/// Leaves what is still sure after an operation on the buffer.
fn weaken(facts: &mut Vec<Fact>, op: Op) {
    facts.retain(|fact| !is_undone_by(fact.side, false, op));
    facts.iter_mut().for_each(|fact| fact.is_sole &= fact.side == op.kind());
}
