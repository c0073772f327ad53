//! Interleaves the private arrays of rows that are float recurrences, such as the coefficients of a tridiagonal solve.
//! Neighbouring rows run in step on every device, and then touch neighbouring elements.

use hetc_dialects::par::{Access, Address, fits_on_stack};
use hetc_dialects::{Builder, Kind, Loop, Op};

use super::{arrays, in_strips};
use crate::analysis::effects::{holds, same_values};
use crate::analysis::stride::Variation;
use crate::rows::is_long_loop;
use crate::scan;

const MAX_OPERATIONS: usize = 128;
/// Keeps successive steps out of the same sets of a cache.
const PADDING: i64 = 8;

pub fn private_arrays(nest: Loop) -> Option<()> {
    let (op, statements) = (nest.op(), nest.body().statements());
    let allocs: Vec<_> = statements.iter().copied().filter(|op| op.kind() == Kind::Alloc).collect();
    let is_plain = nest.depth() == 1
        && op.result_count() == 0
        && allocs.iter().any(|alloc| !fits_on_stack(*alloc))
        && op.descendants().len() <= MAX_OPERATIONS
        && !holds(op, &[Kind::Call, Kind::Check, Kind::Print]);
    is_plain.then_some(())?;
    let across = Variation::of(nest.counters()[0]);
    let is_recurrence = |inner: Op| {
        let computes = |step: Op| matches!(step.kind(), Kind::AddF | Kind::SubF | Kind::MulF | Kind::DivF | Kind::Fma);
        inner.kind() == Kind::For
            && !scan::is_marked(inner)
            && inner.parent() == Some(op)
            && !inner.operand(1).is_defined_inside(op)
            && inner.block(0).iter().any(computes)
    };
    let is_in_step = |alloc: &Op| {
        let is_uniform = |access: Access| {
            same_values(&access.address.shape, &alloc.operands())
                && !access.address.indices.iter().any(|index| across.contains(*index))
        };
        alloc.operands().iter().all(|size| !size.is_defined_inside(op))
            && alloc.result(0).users().into_iter().all(|user| Access::of(user).is_some_and(is_uniform))
    };
    let loops: Vec<_> = op.descendants().into_iter().filter(|inner| is_long_loop(*inner)).collect();
    (!loops.is_empty() && loops.into_iter().all(is_recurrence) && allocs.iter().all(is_in_step)).then_some(())?;

    let strip = in_strips(nest, arrays::bytes(Builder::before(op), &allocs));
    let b = Builder::before(strip.op());
    let (rows, padding) = (strip.trips()[0], b.i64(PADDING));
    let pitch = b.plus(rows, b.min(b.quotient(rows, padding), padding));
    for alloc in allocs {
        b.insert(alloc);
        alloc.set_operands(&[alloc.operands(), vec![pitch]].concat());
        for access in alloc.result(0).users().into_iter().filter_map(Access::of) {
            let indices = [access.address.indices.clone(), strip.counters()].concat();
            access.redirect(&Address::new(access.buffer(), &indices, &alloc.operands()));
        }
    }
    Some(())
}
