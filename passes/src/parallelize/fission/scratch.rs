//! Expands the scratch arrays that tie a loop's statements together. Each iteration of a *strip* gets its own, and the
//! strips run in order, which bounds the memory.

use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexSet;

use crate::analysis::effects::{holds, written_buffers};
use crate::analysis::private::can_privatize;
use crate::distribute::arrays::{self, can_expand};
use crate::nest;

/// A strip's arrays stay in a large cache.
const STRIP_BYTES: i64 = 32 << 20;

/// The arrays that each iteration fills anew, and that several of its statements use.
pub fn arrays(nest: Loop) -> Vec<Op> {
    let op = nest.op();
    // The sizes of the expanded arrays are quotients, which the loops around could not bound.
    let outermost = op.ancestors().filter(|outer| outer.kind().is_loop()).last().unwrap_or(op);
    let is_fixed = |value: &Value| !value.is_defined_inside(outermost);
    let suits = |alloc: &Op| {
        let buffer = alloc.result(0);
        let users: Vec<_> = buffer.users().into_iter().filter(|user| op.contains(*user)).collect();
        let statements: IndexSet<_> = users.iter().filter_map(|user| user.ancestor_in(nest.body())).collect();
        statements.len() > 1
            && alloc.operands().iter().all(is_fixed)
            && can_expand(*alloc, &users)
            && (alloc.parent() == Some(op) || can_privatize(buffer, op))
    };
    let is_plain = op.result_count() == 0 && nest.trips().iter().all(is_fixed) && !holds(op, &[Kind::Check]);
    let allocs = written_buffers(op).into_iter().filter_map(|buffer| buffer.defined_by(Kind::Alloc));
    allocs.filter(|alloc| is_plain && suits(alloc)).collect()
}

/// Builds a copy of the loop in strips. Returns the loop over those, and the one within each.
pub fn in_strips(nest: Loop, arrays: &[Op]) -> (Op, Loop) {
    let (b, mut strip) = (Builder::before(nest.op()), nest);
    let (trips, one) = (nest::iterations(b, &nest.trips()), b.i64(1));
    let length = b.max(b.quotient(b.i64(STRIP_BYTES), b.max(arrays::bytes(b, arrays), one)), one);
    let strips = b.repeat(b.divide_up(trips, length), |b, number| {
        let (first, mut mapping) = (b.times(number, length), Mapping::default());
        b.clone_ops(&arrays.iter().copied().filter(|it| !nest.op().contains(*it)).collect::<Vec<_>>(), &mut mapping);
        strip = b.repeat(b.max(b.min(length, b.minus(trips, first)), one), |b, counter| {
            b.clone_block(nest.body(), &[b.plus(first, counter)], &mut mapping);
        });
        let copies = arrays.iter().filter_map(|alloc| mapping.get(alloc.result(0)).definition());
        copies.for_each(|alloc| arrays::expand(alloc, strip, &strip.trips()));
    });
    (strips.op(), strip)
}
