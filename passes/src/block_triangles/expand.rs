//! Expands the scalars that pass into, round or out of a loop into arrays, with an element for each iteration around.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Op, Value};
use indexmap::IndexSet;

use super::triangle::Triangle;
use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::analysis::effects::{between, captured, same_values, written_buffers};

/// Returns the new arrays' shapes. What the loops still carry is unused.
pub fn scalars(triangle: &Triangle) -> Vec<Vec<Value>> {
    let (root, mut shapes) = (triangle.nest.op(), Vec::new());
    let mut array_for = |value: Value, op: Op| {
        let address = new_array(triangle, value, op);
        shapes.push(address.shape.clone());
        address
    };
    for inner in root.descendants().into_iter().filter_map(Loop::of) {
        for (slot, carried) in inner.carried().into_iter().enumerate() {
            let (op, end, ty) = (inner.op(), inner.body().terminator(), carried.ty());
            let home = home_of(inner, slot);
            let address = home.as_ref().map_or_else(|| array_for(carried, op), |store| store.address.clone());
            match home {
                Some(store) if store.op.operand(0) == op.result(slot) => store.op.erase(),
                Some(_) => {}
                None => _ = Builder::before(op).store(inner.inits()[slot], &address),
            }
            Builder::before(end).store(end.operand(slot), &address);
            carried.replace_uses(Builder::at_start(inner.body()).load(&address, ty));
            op.result(slot).replace_uses(Builder::after(op).load(&address, ty));
            end.set_operand(slot, carried);
        }
    }
    let innermost = |op: Op| op.ancestors().find(|outer| outer.kind() == Kind::For);
    for value in changeable_values(root) {
        let op = value.definition().expect("a result");
        let deeper: Vec<_> = value.uses().into_iter().filter(|(user, _)| innermost(*user) != innermost(op)).collect();
        if !deeper.is_empty() {
            let address = array_for(value, op);
            Builder::after(op).store(value, &address);
            for (user, position) in deeper {
                user.set_operand(position, Builder::before(user).load(&address, value.ty()));
            }
        }
    }
    shapes
}

/// If a total starts from an element that it ends up in, and nothing else sees that meanwhile: the store that ends it.
/// Such a total can stay in that element.
fn home_of(inner: Loop, slot: usize) -> Option<Access> {
    let (init, outer) = (inner.inits()[slot], inner.op().parent().and_then(Loop::of)?);
    let load = Access::of(init.defined_by(Kind::Load)?).filter(|load| load.op.parent() == Some(outer.op()))?;
    let is_same =
        |store: &Access| store.ty == load.ty && same_values(&store.address.operands(), &load.address.operands());
    let later = std::iter::successors(inner.op().next(), |op| op.next());
    let store = later.filter_map(Access::of).find(|store| store.writes() && is_same(store))?;
    let dependences = Dependences::of(outer);
    let meanwhile = outer.body().iter().take_while(|op| *op != store.op).flat_map(Access::within);
    let is_apart =
        |other: Access| other.op == load.op || dependences.meeting(&store, &other, Order::Same) == Meeting::Never;
    let is_alone = init.uses().len() == 1 && { meanwhile }.all(is_apart);
    is_alone.then_some(Access { address: load.address, ..store })
}

/// The values that are computed from what the nest writes.
pub fn changeable_values(root: Op) -> IndexSet<Value> {
    let (written, mut found) = (written_buffers(root), IndexSet::new());
    for op in root.descendants().into_iter().filter(|op| op.kind() != Kind::For) {
        let reads_written = Access::within(op).iter().any(|access| written.contains(&access.buffer()));
        if reads_written || !captured(&[op]).is_disjoint(&found) {
            found.extend(op.results());
        }
    }
    found
}

fn new_array(triangle: &Triangle, value: Value, op: Op) -> Address {
    let root = triangle.nest.op();
    let axis = |outer: Loop| match triangle.side(outer.op()) {
        Some(side) => (side.variable, triangle.extent),
        None => {
            // The test of this size stands before the branch that holds the nest.
            let b = Builder::before(root.parent_block().owner());
            (outer.counters()[0], b.max(outer.trips()[0], b.i64(0)))
        }
    };
    let mut axes: Vec<_> = between(op, root).chain([root]).filter_map(Loop::of).map(axis).collect();
    axes.reverse();
    let (indices, shape): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
    Address::new(Builder::before(root).alloc("partial results", &shape, value.ty().bytes()), &indices, &shape)
}
