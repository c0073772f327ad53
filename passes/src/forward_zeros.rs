//! `forward-zeros`: a nest that is the first to touch a new array reads zeros, so it need not load them.
//!
//! `c[i, j] += …` then only stores, and the array need never be cleared.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Module, Op};

use crate::analysis::effects::{between, same_values};
use crate::simplify::simplify;
use crate::{Options, Outcome};

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func) {
        for alloc in function.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc && !op.has("shared")) {
            for load in loads_of_zero(alloc).unwrap_or_default() {
                load.op.replace_with(&[Builder::before(load.op).zero(load.ty)]);
            }
        }
        simplify(function);
    }
    Ok(())
}

fn loads_of_zero(alloc: Op) -> Option<Vec<Access>> {
    let (buffer, home) = (alloc.result(0), alloc.parent_block());
    let statements = buffer.users().into_iter().filter_map(|user| user.ancestor_in(home));
    let first =
        statements.reduce(|first, other| if other != first && other.is_before(first) { other } else { first })?;
    let users = first.descendants().into_iter().filter(|op| op.operands().contains(&buffer));
    let accesses: Vec<_> = users.map(Access::of).collect::<Option<_>>()?;
    let mut loads: Vec<_> = accesses.iter().take_while(|access| !access.writes()).cloned().collect();
    // Every loop around the load must move it to another element, as it does each store in that loop.
    let is_fresh = |load: &Access| {
        between(load.op, home.owner()).filter(|outer| outer.kind().is_loop()).all(|outer| {
            let moves = Loop::of(outer)
                .is_some_and(|nest| nest.counters().iter().all(|counter| load.address.indices.contains(counter)));
            let mut inside = accesses.iter().filter(|access| outer.contains(access.op));
            moves && inside.all(|access| same_values(&access.address.operands(), &load.address.operands()))
        })
    };
    loads.retain(is_fresh);
    Some(loads)
}
