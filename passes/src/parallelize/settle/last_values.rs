//! Makes a scratch array private although what the loop leaves in it matters, as with a `mut` parameter. Where every
//! iteration writes the same elements, the last one alone need write them to the real array too.

use hetc_dialects::par::{Access, source_name};
use hetc_dialects::{Builder, Kind, Loop, Op, Value};

use super::section::Section;
use super::{listed, pivots};
use crate::analysis::effects::between;
use crate::analysis::private::{can_privatize, is_always_served};
use crate::marks;

/// On a store that only the last iteration of some loop makes.
const LEFTOVER: &str = "leftover";
const MAX_DEPTH: u32 = 8;

/// Returns the arrays' names.
pub fn make_private(nest: Loop) -> Option<String> {
    let op = nest.op();
    let dependences = pivots::plain_dependences(nest).filter(|_| !op.ancestors().any(|it| it.has(marks::PROMISED)))?;
    let (mut scratch, mut has_own_results) = (Vec::new(), op.result_count() > 0);
    for (buffer, accesses) in &dependences.accesses {
        if dependences.conflicts(*buffer, nest.counters()[0]).next().is_none() {
            has_own_results = true;
        } else if !can_privatize(*buffer, op) {
            scratch.push((section_of(accesses, op)?, accesses));
        }
    }
    // A loop that only repeats its work is no source of threads.
    if scratch.is_empty() || !has_own_results {
        return None;
    }
    let start = Builder::at_start(nest.body());
    let is_last = start.equal(nest.counters()[0], start.minus(nest.trips()[0], start.i64(1)));
    for (section, accesses) in &scratch {
        let own = accesses.iter().any(Access::reads).then(|| section.allocate(start));
        for access in *accesses {
            if access.writes() {
                Builder::before(access.op).when(is_last, |b| {
                    b.store(access.op.operand(0), &access.address).with_flag(LEFTOVER, true);
                });
            }
            match own {
                Some(own) => access.redirect(&section.within(own, &access.address)),
                None => access.op.erase(),
            }
        }
    }
    Some(listed(scratch.iter().map(|(section, _)| source_name(section.address.buffer))))
}

/// The part of a buffer that each iteration uses as scratch, given all of the loop's accesses to it.
fn section_of(accesses: &[Access], nest: Op) -> Option<Section> {
    let section = Section::of(accesses.first()?, nest)?;
    let is_within = |access: &Access| Section::of(access, nest).is_some_and(|own| own.is_same_as(&section));
    let is_regular = |store: &Access| {
        let control = between(store.op, nest).map(|outer| outer.operand(usize::from(outer.kind() == Kind::For)));
        control.chain(store.address.indices.iter().copied()).all(|value| recurs(value, nest, MAX_DEPTH))
    };
    let ops: Vec<_> = accesses.iter().map(|access| access.op).collect();
    let suits = (accesses.iter().any(Access::reads) || ops.iter().all(|op| op.has(LEFTOVER)))
        && accesses.iter().all(is_within)
        && accesses.iter().filter(|access| access.writes()).all(is_regular)
        && is_always_served(nest, &ops);
    suits.then_some(section)
}

/// Whether a value goes through the same sequence in every iteration.
fn recurs(value: Value, nest: Op, depth: u32) -> bool {
    let inputs = match Loop::counting(value) {
        _ if !value.is_defined_inside(nest) => return true,
        Some((inner, trips)) => (inner.op() != nest).then(|| vec![trips]),
        None => value.definition().filter(|op| op.kind().is_pure()).map(Op::operands),
    };
    depth > 0 && inputs.is_some_and(|inputs| inputs.into_iter().all(|input| recurs(input, nest, depth - 1)))
}
