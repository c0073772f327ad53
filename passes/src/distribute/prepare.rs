//! Brings a nest's body to a form that has stages.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{captured, is_repeatable, slice, written_buffers};
use crate::rows::is_long_loop;

/// Splits a loop that stores sums and then reduces what it stored, as in finding scores and their maximum.
pub fn store_sums_first(both: Loop) -> Option<()> {
    let (op, statements) = (both.op(), both.body().statements());
    let at = statements.iter().position(|op| op.kind() == Kind::Store).filter(|_| op.result_count() > 0)?;
    let (first, store) = (&statements[..=at], Access::of(statements[at])?);
    let (written, stored) = (written_buffers(op), store.op.operand(0));
    let rest = [&statements[at + 1..], &[both.body().terminator()]].concat();
    let inputs = captured(&rest).into_iter().filter(|input| *input != stored).chain(store.address.operands());
    let repeated: Vec<_> = inputs.flat_map(|input| slice(input, op)).collect();
    let is_apart = first.iter().any(|op| is_long_loop(*op))
        && captured(first).iter().all(|input| !both.carried().contains(input))
        && repeated.iter().all(|op| is_repeatable(*op, &written));
    is_apart.then_some(())?;
    Builder::before(op).par_for(&both.trips(), &[], &[], |b, counters, _| {
        let mut mapping = Mapping::default();
        mapping.set_all(&both.counters(), counters);
        b.clone_ops(first, &mut mapping);
        Vec::new()
    });
    let loaded = Builder::after(store.op).load(&store.address, store.ty);
    rest.iter().for_each(|user| stored.replace_uses_inside(*user, loaded));
    first.iter().rev().filter(|op| !repeated.contains(op)).for_each(|op| op.erase());
    Some(())
}

/// Gives each private array whose length varies the greatest that it has. Returns the condition for that to be right.
pub fn widen_arrays(nest: Loop) -> Value {
    let mut bounds = Bounds::new(Builder::before(nest.op()), nest.op());
    for alloc in nest.body().ops().into_iter().filter(|op| op.kind() == Kind::Alloc && op.operand_count() > 0) {
        let (length, users) = (alloc.operand(0), alloc.result(0).users());
        let as_declared = |user: &Op| Access::of(*user).filter(|it| it.address.shape.first() == Some(&length));
        let accesses: Option<Vec<_>> = users.iter().map(as_declared).collect();
        let varies = length.is_defined_inside(nest.op()) && can_bound(length, nest.op());
        let Some(accesses) = accesses.filter(|_| varies) else { continue };
        let outside = Builder::before(nest.op());
        let longest = outside.max(bounds.of(length).1, outside.i64(0));
        alloc.set_operand(0, longest);
        for access in accesses {
            let mut address = access.address.clone();
            address.shape[0] = longest;
            access.redirect(&address);
        }
    }
    bounds.are_valid
}
