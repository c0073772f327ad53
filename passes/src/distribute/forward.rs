//! Takes a recurrence out of memory: what one iteration stores and the next loads becomes a carried value.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Value};

use crate::analysis::effects::{holds, same_values, slice};
use crate::analysis::linear::Ranges;
use crate::marks;

/// For an `scf.for` whose memory no other thread touches. Returns the loop, which may be a new operation.
pub fn carry_stored_values(mut nest: Loop) -> Loop {
    let accesses = Access::within(nest.op());
    let is_top = |access: &&Access| access.op.parent_block() == nest.body();
    let is_sole = |store: &&Access| {
        let writes = accesses.iter().filter(|other| other.writes() && other.buffer() == store.buffer());
        store.op.kind() == Kind::Store && !store.buffer().is_defined_inside(nest.op()) && writes.count() == 1
    };
    let is_plain = !holds(nest.op(), &[Kind::Check, Kind::Swap, Kind::Move]);
    for store in accesses.iter().filter(|_| is_plain).filter(is_top).filter(is_sole).collect::<Vec<_>>() {
        let loads: Vec<_> = nest.body().iter().filter_map(Access::of).filter(|it| follows(it, store, nest)).collect();
        let Some(first) = loads.first() else { continue };
        let b = Builder::before(nest.op());
        let start = b.or_zeros(b.less(b.i64(0), nest.trips()[0]), |b| {
            let mut mapping = Mapping::default();
            mapping.set(nest.counters()[0], b.i64(0));
            b.clone_ops(&slice(first.op.result(0), nest.op()), &mut mapping);
            vec![mapping.get(first.op.result(0))]
        });
        let (carried, end) = (nest.body().add_argument(store.ty), nest.body().terminator());
        loads.iter().for_each(|load| load.op.replace_with(&[carried]));
        end.set_operands(&[end.operands(), vec![store.op.operand(0)]].concat());
        nest.op().remove_attr(marks::VARIABLES);
        nest = Loop::of(nest.op().extend(&start, &[store.ty])).expect("still a loop");
    }
    nest
}

/// Whether the load reads what the store wrote one iteration earlier.
fn follows(load: &Access, store: &Access, nest: Loop) -> bool {
    let (ranges, counter) = (Ranges::default(), nest.counters()[0]);
    let lags = |(read, written): (&Value, &Value)| {
        let form = ranges.expansion(*written);
        form.terms.iter().all(|term| term.0 == counter || !term.0.is_defined_inside(nest.op()))
            && form.clone().plus(&ranges.expansion(*read), -1).as_constant() == Some(form.coefficient(counter))
    };
    let (own, other) = (&load.address, &store.address);
    let is_computed = |value: Value| slice(value, nest.op()).iter().all(|op| op.kind().is_pure());
    (load.op.kind(), load.buffer(), load.ty) == (Kind::Load, store.buffer(), store.ty)
        && same_values(&own.shape, &other.shape)
        && own.shape.iter().all(|size| !size.is_defined_inside(nest.op()))
        && own.indices.iter().zip(&other.indices).all(lags)
        && own.indices.iter().all(|index| is_computed(*index))
        && other.indices.iter().any(|index| ranges.expansion(*index).coefficient(counter) != 0)
}
