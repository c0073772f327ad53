//! Makes operands cheap to fetch where k is several counters, as in a convolution.
//!
//! An address becomes the 32-bit sum of a part for the cell and a part for the step, each of which many loads
//! share. Tests of indices become 32-bit too.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Op, Predicate, Type, Value};

use super::strides::Strides;
use crate::analysis::bounds::{Bounds, can_bound};
use crate::nest;
use crate::rows::Rows;

const LIMIT: i64 = i32::MAX as i64;

/// Returns the condition under which the nest still means the same.
pub fn narrow_indices(rows: &Rows) -> Value {
    let (nest, stub) = (rows.nest.op(), Builder::before(rows.nest.op()));
    let (mut bounds, mut fits) = (Bounds::new(stub, nest), Vec::new());
    for op in rows.inner.op().descendants() {
        if let Some(load) = Access::of(op) {
            fits.extend(split_address(&load, rows));
        } else if op.kind() == Kind::CmpI && op.operands().into_iter().all(|value| can_bound(value, nest)) {
            fits.extend((0..2).map(|side| narrow_operand(op, side, nest, &mut bounds)));
        }
    }
    stub.and(stub.all(fits), bounds.are_valid)
}

fn split_address(load: &Access, rows: &Rows) -> Option<Value> {
    let (stub, b) = (Builder::before(rows.nest.op()), Builder::before(load.op));
    if load.address.shape.iter().any(|size| size.is_defined_inside(rows.nest.op())) {
        return None;
    }
    let (strides, size) = (Strides::of(stub, load, rows)?, nest::iterations(stub, &load.address.shape));
    let part = |start: Value, counters: Vec<Value>| {
        let moving = counters.into_iter().filter(|counter| strides.along(*counter).as_int() != Some(0));
        let term = |counter| b.times(narrow(b, counter), narrow(b, strides.along(counter)));
        moving.map(term).fold(narrow(b, start), |sum, term| b.plus(sum, term))
    };
    let position = b.plus(part(strides.offset, rows.nest.counters()), part(b.i64(0), rows.inner.counters()));
    load.redirect(&Address::new(load.buffer(), &[b.convert(Kind::ExtUI, position, Type::i64())], &[size]));
    Some(stub.less(size, stub.i64(LIMIT)))
}

/// A limit that is known not to be negative lets the two tests of a range become one.
fn narrow_operand(test: Op, side: usize, nest: Op, bounds: &mut Bounds) -> Value {
    let (stub, b, value) = (Builder::before(nest), Builder::before(test), test.operand(side));
    let ((least, greatest), mut narrowed) = (bounds.of(value), narrow(b, value));
    let is_limit = side == 1 && !value.is_defined_inside(nest) && !value.is_constant();
    if is_limit {
        narrowed = b.and(narrowed, b.int(narrowed.ty(), LIMIT));
    }
    test.set_operand(side, narrowed);
    let lowest = stub.i64(if is_limit { 0 } else { -LIMIT });
    stub.and(stub.compare(Predicate::Sge, least, lowest), stub.less(greatest, stub.i64(LIMIT)))
}

fn narrow(b: Builder, value: Value) -> Value {
    b.convert(Kind::TruncI, value, Type::int(32))
}
