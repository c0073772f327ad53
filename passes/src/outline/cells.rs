//! *Cells*: small buffers in which scalars pass from task to task, without the host's reading them.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Attr, Block, Builder, Kind, Op, Type, Value};

use super::away::Away;
use super::is_draft;
use crate::marks;
use crate::simplify::remove_dead_code;

/// The name of cells that no variable has, and a mark on those that hold a task's results.
pub const TOTALS: &str = "totals";

pub fn is_totals(buffer: Value) -> bool {
    buffer.defined_by(Kind::Alloc).is_some_and(|alloc| alloc.has(TOTALS))
}

/// One buffer with a cell for each type. The cells leave no gaps, so that one copy fetches them all.
pub fn allocate(b: Builder, name: &str, types: &[Type]) -> Vec<Address> {
    if let [ty] = types {
        return vec![Address::sole(b.alloc(name, &[], ty.bytes()))];
    }
    let total = types.iter().map(|ty| ty.bytes()).sum::<u64>().next_multiple_of(8);
    let buffer = b.alloc(name, &[], total);
    let address = |(at, ty): (usize, &Type)| {
        let is_earlier = |(place, other): &(usize, &Type)| (ty.bytes(), *place) < (other.bytes(), at);
        let offset: u64 = types.iter().enumerate().filter(is_earlier).map(|(_, other)| other.bytes()).sum();
        let [index, size] = [offset, total].map(|bytes| b.i64((bytes / ty.bytes()) as i64));
        Address::new(buffer, &[index], &[size])
    };
    types.iter().enumerate().map(address).collect()
}

/// Stores values at the end of a block of `owner`, and has their users outside it load them. Returns those loads.
pub fn export(values: &[Value], block: Block, owner: Op) -> Vec<Op> {
    if values.is_empty() {
        return Vec::new();
    }
    let types: Vec<_> = values.iter().map(|value| value.ty()).collect();
    let cells = allocate(Builder::before(owner), TOTALS, &types);
    cells[0].buffer.definition().inspect(|alloc| _ = alloc.with_flag(TOTALS, true));
    let (inside, after) = (Builder::before(block.terminator()), Builder::after(owner));
    let export = |(value, cell): (&Value, &Address)| {
        let loaded = after.load(cell, value.ty());
        let outside = value.uses().into_iter().filter(|(user, _)| !owner.contains(*user));
        outside.for_each(|(user, position)| user.set_operand(position, loaded));
        inside.store(*value, cell);
        loaded.definition()
    };
    values.iter().zip(&cells).filter_map(export).collect()
}

/// Puts in cells the values from the device that branches give and loops carry. Returns whether there were any.
pub fn replace_carried_values(entry: Op, away: &Away) -> bool {
    let mut stores = Vec::new();
    let around_tasks = |op: &Op| op.result_count() > 0 && op.descendants().into_iter().any(is_draft);
    let owners: Vec<_> = entry.descendants().into_iter().filter(around_tasks).collect();
    let slots = owners.into_iter().flat_map(|op| (0..op.result_count()).map(move |slot| (op, slot)));
    let chosen: Vec<_> = slots.filter(|(op, slot)| away.holds_slot(*op, *slot)).collect();
    chosen.iter().for_each(|(op, slot)| replace_slot(*op, *slot, &mut stores));
    remove_dead_code(entry);
    stores.into_iter().rev().for_each(hand_over);
    !chosen.is_empty()
}

fn replace_slot(op: Op, slot: usize, stores: &mut Vec<Op>) {
    let (ty, from_end) = (op.result(slot).ty(), |values: Vec<Value>| values[values.len() - op.result_count() + slot]);
    let variable = op.attr(marks::VARIABLES).and_then(|names| names.as_array().get(slot).copied());
    let name = variable.and_then(Attr::try_string).unwrap_or_else(|| TOTALS.into());
    let cell = allocate(Builder::before(op), &name, &[ty]).remove(0);
    if op.kind() != Kind::If {
        stores.push(Builder::before(op).store(from_end(op.operands()), &cell));
    }
    for block in op.blocks() {
        let received = (op.kind() != Kind::If).then(|| Builder::at_start(block).load(&cell, ty));
        received.inspect(|received| from_end(block.arguments()).replace_uses(*received));
        if Some(from_end(block.yielded())) != received {
            stores.push(Builder::before(block.terminator()).store(from_end(block.yielded()), &cell));
        }
    }
    op.result(slot).replace_uses(Builder::after(op).load(&cell, ty));
}

/// A copy from a cell that nothing needs any more takes over that cell's buffer, which costs no task.
fn hand_over(store: Op) {
    let Some(load) = store.operand(0).defined_by(Kind::Load).and_then(Access::of) else { return };
    let (source, block) = (load.buffer(), store.parent_block());
    let precedes = |op: &Op, later: Op| op.ancestor_in(block).is_some_and(|it| it != later && it.is_before(later));
    let is_spent = load.address.indices.is_empty()
        && source.defined_by(Kind::Alloc).is_some_and(|alloc| alloc.parent_block() == block)
        && load.op.parent_block() == block
        && source.users().iter().all(|user| *user == load.op || precedes(user, load.op))
        && super::stretch::dependents(load.op).iter().all(|user| *user == store || precedes(user, store));
    if is_spent {
        Builder::before(store).effect(Kind::Move, &[source, store.operand(1)]);
        store.erase();
    }
}
