//! Frees a pass that reads its own array at a distance, or over a range, which only the run decides, as a step of the
//! 0/1 knapsack does. If the elements that it reads lie ahead of it, they can come from a copy.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Value};

use super::section::Section;
use super::{pivots, snapshot};
use crate::analysis::effects::{is_repeatable, same_values, slice};
use crate::analysis::facts::Facts;
use crate::analysis::linear::Linear;
use crate::{marks, nest};

/// A shorter pass is over before a copy has begun.
const MIN_TRIPS: i64 = 1024;
/// The most elements that are copied for each iteration.
const MAX_COPIED: i64 = 4;

/// A load, and how many iterations later its element is written.
struct Shift {
    load: Access,
    section: Section,
    lead: Linear,
}

pub fn suits(nest: Loop) -> bool {
    shifts(nest).is_some()
}

/// Returns whether it gave the loop a parallel alternative. One that a single thread runs would gain nothing.
pub fn rewrite(nest: Loop) -> bool {
    let (op, b) = (nest.op(), Builder::before(nest.op()));
    let is_shared_out = op.ancestors().any(|outer| outer.has(marks::INDEPENDENT));
    let Some(shifts) = shifts(nest).filter(|_| !is_shared_out) else { return false };
    let is_ahead = b.or_zeros(b.compare(Predicate::Sge, nest.trips()[0], b.i64(MIN_TRIPS)), |b| {
        let is_ahead = |shift: &Shift| {
            let (mut lead, mut mapping) = (shift.lead.clone(), Mapping::default());
            for (atom, _) in &mut lead.terms {
                b.clone_ops(&slice(*atom, op), &mut mapping);
                *atom = mapping.get(*atom);
            }
            let share = b.quotient(nest::iterations(b, &shift.section.shape()), b.i64(MAX_COPIED));
            b.and(b.compare(Predicate::Sge, lead.evaluate(b), b.i64(0)), b.less(share, nest.trips()[0]))
        };
        vec![b.all(shifts.iter().map(is_ahead))]
    });
    let facts = Facts::at(op);
    let results = b.branch(is_ahead[0], |b, is_ahead| {
        let copy = b.clone_op(op, &mut Mapping::default());
        if is_ahead {
            let pairs = op.descendants().into_iter().zip(copy.with_flag(marks::INDEPENDENT, true).descendants());
            let own = |(old, new): (Op, Op)| Some((Access::of(new)?, shifts.iter().find(|it| it.load.op == old)?));
            let loads: Vec<_> = pairs.filter_map(own).map(|(load, shift)| (load, &shift.section)).collect();
            snapshot::read_copies(copy, &loads, &facts);
        }
        copy.results()
    });
    op.replace_with(&results);
    true
}

fn shifts(nest: Loop) -> Option<Vec<Shift>> {
    let (op, counter) = (nest.op(), nest.counters()[0]);
    let is_short = nest.trips()[0].as_int().is_some_and(|trips| trips < MIN_TRIPS);
    (!is_short && !op.descendants().iter().any(|inner| inner.kind().is_loop())).then_some(())?;
    let dependences = pivots::plain_dependences(nest)?;
    // What the first iteration computes before any check can be computed before the loop.
    let early: Vec<_> = nest.body().iter().take_while(|op| op.kind() != Kind::Check).collect();
    let is_fixed = |atom: Value| {
        let is_early = |op: &Op| early.contains(op) && is_repeatable(*op, &dependences.written);
        !dependences.varies(atom) && slice(atom, op).iter().all(is_early)
    };
    let (is_repeated, mut found) = (op.ancestors().any(|outer| outer.kind().is_loop()), Vec::new());
    for (buffer, accesses) in &dependences.accesses {
        for conflict in dependences.conflicts(*buffer, counter) {
            let (store, load) = (&conflict.write, conflict.other);
            let is_sole_and_last = accesses.iter().position(Access::writes) == Some(accesses.len() - 1);
            (is_sole_and_last && load.reads() && same_values(&store.address.shape, &load.address.shape))
                .then_some(())?;
            let lead_on = |(written, read): (&Value, &Value)| {
                let [written, read] = [written, read].map(|index| dependences.facts.ranges.expansion(*index));
                let slope = Some(written.coefficient(counter)).filter(|slope| slope.unsigned_abs() == 1)?;
                let lead = Linear::default().plus(&read, slope).plus(&written, -slope);
                let is_line = written.terms.iter().all(|term| term.0 == counter || is_fixed(term.0));
                // Within another loop, a constant distance is better left to a wavefront.
                let is_open = lead.as_constant().is_none_or(|lead| lead > 0 && !is_repeated);
                (is_line && is_open && lead.terms.iter().all(|term| is_fixed(term.0))).then_some(lead)
            };
            let lead = store.address.indices.iter().zip(&load.address.indices).find_map(lead_on)?;
            found.push(Shift { section: Section::walked(&load, op, true)?, load, lead });
        }
    }
    (!found.is_empty()).then_some(found)
}
