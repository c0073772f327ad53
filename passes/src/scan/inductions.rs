//! Variables to which every iteration adds the same constant. Their running values need no scan.

use hetc_dialects::{Builder, Loop, Type};

use crate::analysis::linear::{Linear, Ranges};

/// Computes each such `i64` that the body reads from the loop's counter. Returns whether there was any.
pub fn solve(nest: Loop) -> bool {
    let (before, top, after) = (Builder::before(nest.op()), Builder::at_start(nest.body()), Builder::after(nest.op()));
    let mut is_changed = false;
    for (slot, (own, init)) in nest.carried().into_iter().zip(nest.inits()).enumerate() {
        let (ranges, next) = (Ranges::default(), nest.body().yielded()[slot]);
        let step = ranges.expansion(next).plus(&Linear::atom(own), -1).as_constant();
        let is_read = own.uses().len() > 1 || next.uses().len() > 1;
        let Some(step) = step.filter(|_| own.ty() == Type::i64() && is_read) else { continue };
        let (step, trips) = (before.i64(step), nest.trips()[0]);
        let count = if ranges.interval(trips).low >= 0 { trips } else { before.max(trips, before.i64(0)) };
        own.replace_uses(top.plus(init, top.times(nest.counters()[0], step)));
        nest.op().result(slot).replace_uses(after.plus(init, after.times(count, step)));
        nest.body().terminator().set_operand(slot, before.i64(0));
        nest.op().set_operand(nest.first_init() + slot, before.i64(0));
        is_changed = true;
    }
    is_changed
}
