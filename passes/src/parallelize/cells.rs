//! Keeps an array element that a loop updates in place, such as `c[i, j]` in a product, as a carried value.

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::analysis::effects::same_values;
use crate::analysis::facts::Facts;
use crate::simplify::simplify;
use crate::{marks, promote_scalars};

/// A loop that updates more elements than this would only spill them again.
const MAX_CELLS: usize = 32;

/// Returns the loop, which may be a new operation.
pub fn promote(nest: Loop) -> Loop {
    let op = nest.op();
    let is_fixed_store = |access: &Access| {
        access.op.kind() == Kind::Store && !access.address.operands().iter().any(|value| value.is_defined_inside(op))
    };
    let stores: Vec<_> = Access::within(op).into_iter().filter(is_fixed_store).collect();
    if stores.is_empty() {
        return nest;
    }
    let dependences = Dependences::of(nest);
    let mut groups: Vec<Vec<Access>> = Vec::new();
    for store in stores {
        if groups.len() < MAX_CELLS && !groups.iter().flatten().any(|access| access.op == store.op) {
            // Under a promise, stores alone must not gain a load, which would race.
            let is_worthwhile = |group: &Vec<Access>| group.iter().any(Access::reads) || !is_shared(&store.address, op);
            groups.extend(accesses_of_cell(&store, &dependences).filter(is_worthwhile));
        }
    }
    let (previous, next) = (op.previous(), op.next().expect("a terminator follows"));
    let body = nest.body();
    let cells: IndexSet<_> = groups.iter().map(|group| redirect(group, nest, &dependences.facts)).collect();
    if cells.is_empty() {
        return nest;
    }
    let first = previous.map_or(next.parent_block().first(), |op| op.next());
    let span: Vec<_> = std::iter::successors(first, |op| op.next()).take_while(|op| *op != next).collect();
    promote_scalars::promote(&cells, &span);
    simplify(body.owner());
    Loop::of(body.owner()).expect("still a loop")
}

/// The loads and stores of the element that `store` writes, unless something else in the loop may touch it.
fn accesses_of_cell(store: &Access, dependences: &Dependences) -> Option<Vec<Access>> {
    let is_exchanged = dependences.exchanges.contains_key(&store.buffer());
    let (same, others): (Vec<_>, Vec<_>) = dependences.accesses[&store.buffer()].iter().cloned().partition(|access| {
        access.ty == store.ty
            && matches!(access.op.kind(), Kind::Load | Kind::Store)
            && same_values(&access.address.operands(), &store.address.operands())
    });
    // The element is held for the whole loop, even through iterations that would not have touched it.
    let always = Access { op: dependences.nest.body().terminator(), ..store.clone() };
    (!is_exchanged && others.iter().all(|other| dependences.meeting(&always, other, Order::Any) == Meeting::Never))
        .then_some(same)
}

/// Points the accesses at a new variable, which is loaded before the loop and stored after it.
fn redirect(group: &[Access], nest: Loop, facts: &Facts) -> Value {
    let (Access { address, ty, .. }, op) = (&group[0], nest.op());
    let (before, after) =
        (Builder::before(op).at(group[0].op.location()), Builder::after(op).at(group[group.len() - 1].op.location()));
    let cell = Address::sole(before.alloc(&source_name(address.buffer), &[], ty.bytes()));
    // The element need not exist if the loop never reaches it.
    let tests =
        address.indices.iter().zip(&address.shape).map(|(index, size)| before.compare(Predicate::Ult, *index, *size));
    let exists = before.all(tests.collect::<Vec<_>>().into_iter().filter(|test| !facts.proves(*test)));
    let old = before.or_zeros(exists, |b| vec![b.load(address, *ty)])[0];
    before.store(old, &cell);
    group.iter().for_each(|access| access.redirect(&cell));

    let new = after.load(&cell, *ty);
    // An outer promise does not cover a store that the source would not have made.

    let bits = |value| after.convert(Kind::Bitcast, value, Type::int(ty.bits()));
    let is_due = if is_shared(address, op) {
        after.and(exists, after.compare(Predicate::Ne, bits(new), bits(old)))
    } else {
        exists
    };
    after.when(is_due, |b| _ = b.store(new, address));
    cell.buffer
}

/// Whether a loop around `op` is parallel by promise, and may share the element between its iterations.
fn is_shared(address: &Address, op: Op) -> bool {
    op.ancestors().any(|outer| outer.has(marks::PROMISED) && !is_own_element(address, outer))
}

/// Whether each iteration of `outer` plainly has such elements to itself.
fn is_own_element(address: &Address, outer: Op) -> bool {
    let Some(counter) = Loop::of(outer).map(|outer| outer.counters()[0]) else { return false };
    let mut sharers = Access::within(outer).into_iter().filter(|access| access.buffer() == address.buffer);
    let axis = address.indices.iter().position(|index| *index == counter);
    address.buffer.is_defined_inside(outer)
        || axis.is_some_and(|axis| sharers.all(|access| access.address.indices.get(axis) == Some(&counter)))
}
