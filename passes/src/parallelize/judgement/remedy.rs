//! What a user could change to free a loop. Each remedy states its condition, which only the user can judge.

use hetc_dialects::par::Access;
use hetc_dialects::{Kind, Loop, Op, Value};

use crate::analysis::dependence::{Conflict, Meeting};
use crate::analysis::effects::{same_values, slice};
use crate::analysis::linear::Ranges;
use crate::analysis::stride::Variation;
use crate::marks;

pub fn for_variable(name: &str) -> String {
    format!("if the update is associative, write it as `{name} = f({name}, …)` and mark the loop `@reduce({name})`")
}

pub fn for_array(conflict: &Conflict, name: &str) -> Option<String> {
    let Conflict { nest, write, other, meeting } = conflict;
    let along = Variation::of(nest.counters()[0]);
    let moves = |access: &Access| access.address.indices.iter().any(|index| along.contains(*index));
    let is_indirect = |access: &Access| {
        access.address.indices.iter().any(|index| along.contains(*index) && comes_from_data(*index, nest.op()))
    };
    let promise = format!("if no two iterations touch one element of `{name}`, mark the loop `@parallel`");
    if !moves(write) {
        // Where no store moves with the counter, the loop steps through time, and the parallelism lies inside it.
        let has_outputs = Access::within(nest.op()).iter().any(|access| access.writes() && moves(access));
        return match (is_filled_first(write.buffer(), nest.op()), has_outputs) {
            (true, true) => {
                Some(format!("if no iteration needs what another left in `{name}`, declare it in the loop"))
            }
            (false, false) if is_update(write, nest.op()) && write.op.parent() == Some(nest.op()) => {
                Some(format!("keep the element of `{name}` in a variable `v`; {}", for_variable("v")))
            }
            _ => None,
        };
    }
    if nest.op().has(marks::PROMISED) {
        return None;
    }
    if is_indirect(write) && is_update(write, nest.op()) {
        return Some(format!(
            "{promise}; if the update is associative, write it as `{name}[key] = f({name}[key], …)` and mark it \
             `@reduce({name})`"
        ));
    }
    if is_indirect(write) || *meeting == Meeting::TooHard {
        return Some(promise);
    }
    let second_array = format!("if the reads may see `{name}` as it was before the loop, write to a second array");
    match (other.writes(), is_indirect(other) || hangs_on_parameters(write, other, *nest)) {
        (true, is_uncertain) => is_uncertain.then_some(promise),
        (false, true) => Some(format!("{promise}; {second_array}")),
        (false, false) => is_stencil(write, other, nest.op()).then_some(second_array),
    }
}

fn comes_from_data(value: Value, nest: Op) -> bool {
    slice(value, nest).iter().any(|op| !op.kind().is_pure())
}

/// In a factorisation or a substitution, by contrast, the order is the point.
fn is_stencil(write: &Access, read: &Access, nest: Op) -> bool {
    let (ranges, mut pairs) = (Ranges::default(), write.address.indices.iter().zip(&read.address.indices));
    nest.descendants().iter().all(|op| !op.kind().is_loop())
        || pairs.all(|(x, y)| ranges.expansion(*x).plus(&ranges.expansion(*y), -1).as_constant().is_some())
}

fn is_filled_first(buffer: Value, nest: Op) -> bool {
    Access::within(nest).iter().find(|access| access.buffer() == buffer).is_some_and(|first| !first.reads())
}

/// Whether the stored value comes from the element that it replaces.
fn is_update(write: &Access, nest: Op) -> bool {
    let mut loads = slice(write.op.operand(0), nest).into_iter().filter_map(Access::of);
    loads.any(|load| same_values(&load.address.operands(), &write.address.operands()))
}

/// Whether the accesses might be apart for the values that the program really has.
fn hangs_on_parameters(write: &Access, other: &Access, nest: Loop) -> bool {
    let (ranges, indices) = (Ranges::default(), [write, other].map(|access| &access.address.indices));
    let is_counter = |atom: Value| Loop::counting(atom).is_some();
    let is_plain = |atom: Value| is_counter(atom) || !atom.is_defined_inside(nest.op());
    indices[0].iter().zip(indices[1]).any(|(x, y)| {
        let (x, y) = (ranges.expansion(*x), ranges.expansion(*y));
        !x.terms.iter().chain(&y.terms).all(|term| is_plain(term.0))
            || x.plus(&y, -1).terms.iter().any(|term| !is_counter(term.0) && term.0.defined_by(Kind::Size).is_none())
    })
}
