//! A loop whose tasks ask for more of a new array at each step would have the device make those zeros a few at a time,
//! with a command for each step. One fill before the loop makes them all.

use hetc_dialects::plan::{Intent, intent_of, range_of};
use hetc_dialects::{Builder, Kind, Op};

use super::{is_exchange, transfer};
use crate::analysis::footprint::{Extent, runs_once};

pub fn clear_before_loops(entry: Op) {
    for alloc in entry.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc) {
        let (buffer, users) = (alloc.result(0), alloc.result(0).users());
        let loop_around =
            |op: Op| op.ancestors().filter(|outer| outer.kind().is_loop() && !outer.contains(alloc)).last();
        // What the host stores must go up with the zeros, so it may be no more than a few elements.
        let stores_many = |op: &Op| {
            let is_sequential = |outer: Op| outer.descendants().iter().all(|op| op.kind() != Kind::Launch);
            op.kind() != Kind::Load && op.ancestors().any(|outer| outer.kind().is_loop() && is_sequential(outer))
        };
        if users.iter().any(|user| is_exchange(*user) || user.kind() != Kind::Download && stores_many(user)) {
            continue;
        }
        let asks_for_more = |op: &Op| {
            let repetition =
                loop_around(*op).filter(|_| op.kind() == Kind::Upload && intent_of(*op) != Intent::Overwrite)?;
            let is_part = matches!(super::extent_of(*op), Extent::Part(_));
            (is_part && range_of(*op)?.iter().any(|end| end.is_defined_inside(repetition))).then_some(repetition)
        };
        for repetition in users.iter().filter_map(asks_for_more).collect::<indexmap::IndexSet<_>>() {
            let b = Builder::before(repetition);
            if let Some(runs) = runs_once(b, repetition) {
                transfer(b, Kind::Upload, buffer, Intent::Read, Extent::Whole.only_if(b, runs));
            }
        }
    }
}
