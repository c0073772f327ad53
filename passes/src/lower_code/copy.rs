//! Copies and swaps of places. They become ordinary loops, which later passes parallelise like any other.

use std::cell::RefCell;

use hetc_abi::Element;
use hetc_dialects::par::Address;
use hetc_dialects::{Attr, Builder, Kind, Op, Predicate, Type, Value};

use super::view::View;
use crate::marks;

/// A copy of at most this many bytes is written out without a loop, so that its scalars can become values.
pub const UNROLLED_BYTES: u64 = 128;

pub fn clone_of(b: Builder, name: &str, source: &View) -> View {
    let target = View::allocate(b, name, source.element.clone(), &source.shape());
    assign(b, source, &target, false);
    target
}

/// The shapes are equal. With `consume`, nothing reads the source again.
pub fn assign(b: Builder, source: &View, target: &View, consume: bool) {
    if consume && source.is_local() && can_exchange_buffers(source, target) {
        exchange_buffers(b, source, target).with_flag(marks::CONSUME, true);
    } else {
        each_scalar(b, source, target, &|b, from, to, ty| {
            b.store(b.load(&from.address(b), ty), &to.address(b)).with_flag(marks::COPY, !is_small(source));
        });
    }
}

pub fn swap(b: Builder, lhs: &View, rhs: &View) {
    check_same_shape(b, lhs, rhs);
    if lhs.buffer == rhs.buffer && !(lhs.is_aligned() && rhs.is_aligned()) {
        let same = b.equal(lhs.byte_range(b).0, rhs.byte_range(b).0);
        b.check(b.or(same, are_apart(b, lhs, rhs)), OVERLAP, &[]);
    }
    if can_exchange_buffers(lhs, rhs) {
        exchange_buffers(b, lhs, rhs);
        return;
    }
    each_scalar(b, lhs, rhs, &|b, lhs, rhs, ty| {
        let (lhs, rhs) = (lhs.address(b), rhs.address(b));
        let (left, right) = (b.load(&lhs, ty), b.load(&rhs, ty));
        b.store(right, &lhs);
        b.store(left, &rhs);
    });
}

pub fn check_same_shape(b: Builder, lhs: &View, rhs: &View) {
    for (left, right) in lhs.shape().into_iter().zip(rhs.shape()) {
        b.check(b.equal(left, right), "the sizes {} and {} differ", &[left, right]);
    }
}

pub fn check_disjoint(b: Builder, lhs: &View, rhs: &View) {
    if lhs.buffer == rhs.buffer {
        b.check(are_apart(b, lhs, rhs), OVERLAP, &[]);
    }
}

/// Where each scalar of a place lies, given a small one of the same shape.
pub fn scalars(b: Builder, view: &View, model: &View) -> Vec<(Address, Type)> {
    let found = RefCell::new(Vec::new());
    each_scalar(b, view, model, &|b, scalar, _, ty| found.borrow_mut().push((scalar.address(b), ty)));
    found.into_inner()
}

const OVERLAP: &str = "the two places overlap";

fn are_apart(b: Builder, lhs: &View, rhs: &View) -> Value {
    let (left, right) = (lhs.byte_range(b), rhs.byte_range(b));
    b.compare(Predicate::Sge, b.max(left.0, right.0), b.min(left.1, right.1))
}

fn is_small(view: &View) -> bool {
    let times = |bytes: u64, size: Value| bytes.checked_mul(size.as_int()?.max(1) as u64);
    view.shape().into_iter().try_fold(view.element.bytes().max(1), times).is_some_and(|bytes| bytes <= UNROLLED_BYTES)
}

fn can_exchange_buffers(lhs: &View, rhs: &View) -> bool {
    lhs.is_whole && rhs.is_whole && lhs.buffer != rhs.buffer && !is_small(lhs) && !is_small(rhs)
}

fn exchange_buffers(b: Builder, lhs: &View, rhs: &View) -> Op {
    let unit = lhs.element.alignment();
    let count = b.times(b.product(&lhs.shape()), b.i64((lhs.element.bytes() / unit) as i64));
    b.create(
        Kind::Swap,
        &[lhs.buffer, rhs.buffer, count],
        &[],
        &[("unit", Attr::of_type(Type::int(unit as u32 * 8)))],
        &[],
    )
}

/// Visits the matching scalars of two places of one shape.
fn each_scalar(b: Builder, lhs: &View, rhs: &View, visit: &dyn Fn(Builder, &View, &View, Type)) {
    let row = |b: Builder, index| each_scalar(b, &lhs.index(b, index), &rhs.index(b, index), visit);
    match ([rhs, lhs].into_iter().find(|view| is_small(view)).unwrap_or(rhs).shape().first(), &lhs.element) {
        (Some(size), _) => match size.as_int().filter(|_| is_small(lhs) || is_small(rhs)) {
            Some(size) => (0..size).for_each(|index| row(b, b.i64(index))),
            None => _ = b.repeat(*size, row),
        },
        (None, Element::Scalar(scalar)) => visit(b, lhs, rhs, Type::scalar(*scalar).signless()),
        (None, Element::Struct(record)) => {
            (0..record.fields.len())
                .for_each(|field| each_scalar(b, &lhs.field(b, field), &rhs.field(b, field), visit));
        }
    }
}
