//! Frees a loop that only reads elements which later iterations overwrite, as a triangular product in place does. It
//! reads them from a copy that is made beforehand.

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Value};
use indexmap::IndexMap;

use super::section::Section;
use super::{listed, pivots};
use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::analysis::effects::{between, is_unconditional, same_values};
use crate::analysis::facts::Facts;
use crate::{marks, nest, outline};

/// Returns the names of the arrays that it copied.
pub fn take(nest: Loop) -> Option<String> {
    let op = nest.op();
    // Within another loop, a single pass costs about what its copy would.
    let is_deep = op.descendants().iter().any(|inner| inner.kind() == Kind::For);
    let is_repeated = op.ancestors().any(|outer| outer.kind().is_loop());
    if is_repeated && !is_deep || outline::is_tiny(nest) || op.ancestors().any(|outer| outer.has(marks::PROMISED)) {
        return None;
    }
    let dependences = pivots::plain_dependences(nest)?;
    let mut loads = IndexMap::new();
    for (buffer, accesses) in &dependences.accesses {
        let mut is_copied = false;
        for conflict in dependences.conflicts(*buffer, nest.counters()[0]) {
            is_old(&conflict.other, &dependences).then_some(())?;
            loads.insert(conflict.other.op, conflict.other);
            is_copied = true;
        }
        // The copy may free the inner loops too.
        let is_own = |load: &Access| {
            let is_there = |store: &Access| same_values(&store.address.operands(), &load.address.operands());
            accesses.iter().filter(|access| access.writes()).any(is_there)
        };
        let is_welcome =
            |load: &&Access| !is_own(load) && Section::of(load, op).is_some() && is_old(load, &dependences);
        loads.extend(accesses.iter().filter(|_| is_copied).filter(is_welcome).map(|load| (load.op, load.clone())));
    }
    // An inner loop that is seldom entered may read far less than a copy would.
    let is_entered =
        |load: &Op| between(*load, op).find(|it| it.kind().is_loop()).is_none_or(|it| is_unconditional(it, op));
    (!is_repeated || loads.keys().all(is_entered)).then_some(())?;
    let sections: Vec<_> = loads.values().map(|load| Section::of(load, op)).collect::<Option<_>>()?;
    read_copies(op, &loads.values().cloned().zip(&sections).collect::<Vec<_>>(), &dependences.facts);
    (!loads.is_empty()).then(|| listed(loads.values().map(|load| source_name(load.buffer()))))
}

/// Points each load at a copy of its section, which is made before the loop.
pub fn read_copies(nest: Op, loads: &[(Access, &Section)], facts: &Facts) {
    let mut copies = Vec::new();
    for (load, section) in loads {
        let known = loads.iter().zip(&copies).find(|(other, _)| other.1.is_same_as(section)).map(|(_, copy)| *copy);
        let copy = known.unwrap_or_else(|| fill(Builder::before(nest), section, facts));
        load.redirect(&section.within(copy, &load.address));
        copies.push(copy);
    }
}

/// Whether the access is a load that no store of the loop can come before.
fn is_old(load: &Access, dependences: &Dependences) -> bool {
    let accesses = &dependences.accesses[&load.buffer()];
    let comes_first = |store: &Access| {
        let first = accesses.iter().find(|access| [load.op, store.op].contains(&access.op));
        let repeats = between(load.op, dependences.nest.op()).any(|it| it.kind().is_loop() && it.contains(store.op));
        !repeats && first.is_some_and(|first| first.op == load.op)
    };
    let is_later = |store: &Access| {
        let never = |order| dependences.meeting(store, load, order) == Meeting::Never;
        never(Order::Earlier) && (comes_first(store) || never(Order::Same) || is_later_inside(store, load, dependences))
    };
    load.op.kind() == Kind::Load && accesses.iter().filter(|access| access.writes()).all(is_later)
}

/// Whether the store cannot come first within one run of the outermost inner loop that holds both.
fn is_later_inside(store: &Access, load: &Access, dependences: &Dependences) -> bool {
    let shared = between(load.op, dependences.nest.op()).filter(|it| it.kind().is_loop() && it.contains(store.op));
    shared.last().and_then(Loop::of).is_some_and(|inner| is_old(load, &Dependences::of(inner)))
}

fn fill(b: Builder, section: &Section, facts: &Facts) -> Value {
    let (copy, Address { indices, shape, .. }) = (section.allocate(b), &section.address);
    // The section need not exist if the loop never reaches it.
    let tests: Vec<_> =
        section.fixed_axes().map(|axis| b.compare(Predicate::Ult, indices[axis], shape[axis])).collect();
    b.when(b.all(tests.into_iter().filter(|test| !facts.proves(*test))), |b| {
        nest::independent_loops(b, &section.shape(), |b, counters| {
            let mut element = section.address.clone();
            section.axes.iter().zip(counters).for_each(|(axis, counter)| element.indices[*axis] = *counter);
            b.store(b.load(&element, section.ty), &section.within(copy, &element));
        });
    });
    copy
}
