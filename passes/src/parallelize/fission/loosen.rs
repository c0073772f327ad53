//! Cuts the ties between the parts of a loop, so that it can be split further.
//!
//! An inner loop that both updates a row and does something else is itself split. A scalar that an inner loop or a
//! recurrence hands to the rest of the iteration is *expanded*: it goes through an array with an element for each.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Op, Value};
use indexmap::{IndexMap, IndexSet};

use super::super::settle::judge_again;
use super::{Part, build, in_dependence_order, parts};
use crate::analysis::accumulator::Chain;
use crate::analysis::dependence::Dependences;
use crate::analysis::effects::{between, captured, holds, is_unconditional, same_values, slice};
use crate::analysis::linear::Ranges;
use crate::marks;

const MAX_SCALARS: usize = 8;

/// Returns whether any was split.
pub fn split_inner_loops(nest: Loop, strict_float: bool) -> bool {
    let is_free = |op: &Op| op.has(marks::INDEPENDENT) && !op.has(marks::USER_REDUCTION) && !holds(*op, &[Kind::Fence]);
    let mut has_changed = false;
    for op in nest.op().descendants().into_iter().rev().filter(is_free) {
        let Some(inner) = Loop::of(op).filter(|inner| updates_row(*inner, nest)) else { continue };
        let Some(parts) = parts(inner).filter(|parts| parts.len() > 1) else { continue };
        let parts = in_dependence_order(parts, &Dependences::of(inner));
        if parts.len() > 1 {
            let pieces: Vec<_> = parts.iter().map(|part| build(inner, part)).collect();
            op.erase();
            pieces.into_iter().for_each(|piece| _ = judge_again(piece.op(), strict_float));
            has_changed = true;
        }
    }
    has_changed
}

/// Returns the new arrays, which stand before the loop.
pub fn expand_scalars(nest: Loop) -> Vec<Op> {
    let (body, trips) = (nest.body(), nest.trips()[0]);
    let recurrent = nest.carried().into_iter().enumerate().filter(|(slot, _)| Chain::of_carried(nest, *slot).is_err());
    let mut scalars: IndexSet<_> = recurrent.map(|(_, carried)| carried).collect();
    let recurrence = Part::default().close(scalars.iter().copied().collect(), nest).ops;
    let mut costly = Vec::new();
    for op in body.statements() {
        match recurrence.contains(&op) && captured(&[op]).iter().any(|input| scalars.contains(input)) {
            true => scalars.extend(op.results()),
            false => costly.extend(op.results().into_iter().filter(|_| holds(op, &[Kind::For]))),
        }
    }
    // A mere store costs its producer nothing.
    let takers = |value: Value| {
        let is_taker = |user: &Op| {
            let statement = user.ancestor_in(body).expect("it is used where it is defined");
            let is_own = scalars.contains(&value) && recurrence.contains(&statement);
            !is_own && !statement.kind().is_terminator() && statement.kind() != Kind::Store
        };
        value.uses().into_iter().filter(|(user, _)| is_taker(user)).collect::<Vec<_>>()
    };
    let handed = scalars.iter().copied().chain(costly).map(|value| (value, takers(value)));
    let mut handed: IndexMap<_, _> = handed.filter(|(_, takers)| !takers.is_empty()).collect();
    if handed.len() > MAX_SCALARS || !walks_array(nest) {
        return Vec::new();
    }
    let factors = body.statements().into_iter().flat_map(Op::results).filter(|value| is_costly_factor(*value, nest));
    handed.extend(factors.take(MAX_SCALARS - handed.len()).map(|value| (value, takers(value))));
    let expand = |(value, takers): (Value, Vec<(Op, usize)>)| {
        let outside = Builder::before(nest.op());
        let is_count = trips.definition().is_some_and(|op| matches!(op.kind(), Kind::Size | Kind::Trips));
        let size = if is_count { trips } else { outside.max(trips, outside.i64(0)) };
        let home = Address::new(outside.alloc("expanded", &[size], value.ty().bytes()), &nest.counters(), &[size]);
        let b = value.definition().map_or(Builder::at_start(body), Builder::after);
        b.store(value, &home);
        let loaded = b.load(&home, value.ty());
        takers.into_iter().for_each(|(user, position)| user.set_operand(position, loaded));
        home.buffer.definition()
    };
    handed.into_iter().filter_map(expand).collect()
}

/// Whether an inner loop takes it, and it needs a built-in such as `exp`, which an interchange would repeat.
fn is_costly_factor(value: Value, nest: Loop) -> bool {
    value.definition().is_some_and(|op| op.kind().is_pure())
        && value.users().iter().any(|user| between(*user, nest.op()).any(|outer| outer.kind() == Kind::For))
        && slice(value, nest.op()).iter().any(|op| op.kind() == Kind::Call)
}

/// Whether an inner loop reads and writes back elements that its own counter selects, and the outer one does not.
fn updates_row(inner: Loop, nest: Loop) -> bool {
    let (accesses, ranges) = (Access::within(inner.op()), Ranges::default());
    let is_update = |store: &Access| {
        let is_loaded =
            |load: &Access| load.reads() && same_values(&load.address.operands(), &store.address.operands());
        let is_outer = |index: &Value| ranges.expansion(*index).terms.iter().map(|term| term.0).eq(nest.counters());
        store.op.kind() == Kind::Store && accesses.iter().any(is_loaded) && !store.address.indices.iter().any(is_outer)
    };
    accesses.iter().any(is_update)
}

/// Whether the loop can have no more iterations than some array has elements, which bounds the memory for expanding.
fn walks_array(nest: Loop) -> bool {
    let ranges = Ranges::default();
    let moves = |index: &Value| ranges.expansion(*index).coefficient(nest.counters()[0]) != 0;
    let walks = |access: &Access| is_unconditional(access.op, nest.op()) && access.address.indices.iter().any(moves);
    !holds(nest.op(), &[Kind::Check]) && Access::within(nest.op()).iter().any(walks)
}
