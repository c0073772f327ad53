//! Says what keeps a loop from being a scan. The first variable that is no reduction may well be a fine running value.

use hetc_dialects::{Kind, Loop, Value};

use super::accumulators::{Scan, is_accumulator};
use super::plan::Plan;
use crate::analysis::dependence::Dependences;
use crate::parallelize::judgement::{Judgement, carried, conflicting};
use crate::parallelize::verdict::updates;
use crate::reduce::selection::Selection;

/// The reason to give in place of one that names a variable, if there is a better one.
pub fn of(nest: Loop, blamed: usize, strict_float: bool) -> Option<Judgement> {
    let selections = Selection::all(nest);
    let is_fine = |slot: usize| selections.iter().any(|it| it.slots.contains(&slot)) || is_accumulator(nest, slot);
    if let Some(slot) = (blamed..nest.op().result_count()).find(|slot| !is_fine(*slot)) {
        return (slot != blamed).then(|| carried(nest, slot));
    }
    let (dependences, counter) = (Dependences::of(nest), nest.counters()[0]);
    let conflict = |buffer: &Value| {
        let conflict = dependences.conflicts(*buffer, counter).next()?;
        let is_settled = Plan::can_separate(&dependences, *buffer).unwrap_or(conflict.other.writes());
        (!is_settled).then(|| (updates(&dependences.accesses[buffer], nest).is_some(), conflict))
    };
    if let Some((_, conflict)) = dependences.accesses.keys().filter_map(conflict).min_by_key(|it| it.0) {
        return Some(conflicting(&conflict));
    }
    let (scan, running) = (Scan::of(nest)?, carried(nest, blamed).without_remedy());
    Some(match nest.op().descendants().into_iter().find(|op| op.kind() == Kind::Print) {
        Some(print) => running.and(Judgement::printing(print)),
        None if strict_float && scan.regroups_floats() => running.with_remedy("drop `--strict-float`"),
        None => running,
    })
}
