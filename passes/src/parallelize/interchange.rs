//! Moves a parallel loop outside the loop that holds it.

use hetc_dialects::{Builder, Kind, Loop, Mapping};

use super::report::Verdict;
use crate::analysis::dependence::Dependences;
use crate::analysis::effects::holds;
use crate::{marks, nest, outline};

/// Returns the new outer and inner loops.
pub fn with_inner_loop(outer: Loop, verdict: Verdict) -> Option<(Loop, Loop)> {
    let inner = nest::sole_inner_loop(outer).filter(|inner| inner.op().has(marks::INDEPENDENT))?;
    let carries = outer.op().result_count() + inner.op().result_count() > 0;
    let is_worthwhile = verdict == Verdict::Reduction || !outline::is_tiny(inner);
    if carries || !is_worthwhile || holds(outer.op(), &[Kind::Print, Kind::Swap, Kind::Move, Kind::While]) {
        return None;
    }
    // The inner loop must be parallel across all iterations of the outer one, not just within each.
    let dependences = Dependences::of(outer);
    if dependences.accesses.keys().any(|buffer| dependences.conflicts(*buffer, inner.counters()[0]).next().is_some()) {
        return None;
    }
    let mut new_inner = outer;
    let new_outer =
        Builder::before(outer.op()).at(inner.op().location()).repeat(inner.trips()[0], |b, inner_counter| {
            new_inner = b.at(outer.op().location()).repeat(outer.trips()[0], |b, outer_counter| {
                nest::clone_perfect_nest(
                    b,
                    [outer, inner],
                    [&[outer_counter], &[inner_counter]],
                    &mut Mapping::default(),
                );
            });
        });
    outer.op().erase();
    Some((new_outer, new_inner))
}
