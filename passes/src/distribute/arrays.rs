//! *Expands* an array that is private to a loop: one array outside it gets a part for each iteration.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Loop, Op, Value};

use crate::analysis::effects::same_values;
use crate::nest;

/// Whether these users are all accesses that see the array as it was declared.
pub fn can_expand(alloc: Op, users: &[Op]) -> bool {
    let sizes = alloc.operands();
    let is_whole = |access: Access| access.address.shape.get(..sizes.len()).is_some_and(|own| same_values(own, &sizes));
    users.iter().all(|user| Access::of(*user).is_some_and(is_whole))
}

/// What the arrays take together, or more than any device has.
pub fn bytes(b: Builder, allocs: &[Op]) -> Value {
    allocs.iter().fold(b.i64(0), |sum, alloc| {
        let factors = [alloc.operands(), vec![b.i64(alloc.get("element_bytes").as_i64())]].concat();
        b.plus(sum, b.min(nest::iterations(b, &factors), b.i64(1 << 48)))
    })
}

/// The nest has these `trips`, none of them negative.
pub fn expand(alloc: Op, nest: Loop, trips: &[Value]) {
    Builder::before(nest.op()).insert(alloc);
    alloc.set_operands(&[trips, &alloc.operands()].concat());
    for access in alloc.result(0).users().into_iter().filter_map(Access::of) {
        let Address { buffer, indices, shape } = &access.address;
        access.redirect(&Address::new(*buffer, &[&nest.counters(), &indices[..]].concat(), &[trips, shape].concat()));
    }
}
