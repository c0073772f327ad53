//! Explicit kernels that a pass writes for GPUs alone.

use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Op, Type, Value};

use crate::marks;

/// The body gets the group's number and the thread's.
pub fn gpu_kernel(b: Builder, groups: Value, threads: i64, body: impl FnOnce(Builder, Value, Value)) -> Op {
    let one = b.i64(1);
    let trips = [one, one, groups, one, one, b.i64(threads)];
    let kernel =
        for_one_gpu(b.create(Kind::Kernel, &trips, &[], &[], &[&[Type::i64(); 6]])).with_flag(marks::OVERLAPS, true);
    let (inside, ids) = (b.inside(kernel.block(0)), kernel.block(0).arguments());
    body(inside, ids[2], ids[5]);
    inside.effect(Kind::ParYield, &[]);
    kernel
}

/// Marks a kernel or a nest that stands in for loops which can run in parts, and on `cpu`.
pub fn for_one_gpu(op: Op) -> Op {
    op.with_flag(marks::GPU_ONLY, true).with_flag(marks::UNSCHEDULED_ONLY, true)
}

/// A loop that stays one.
pub fn rolled(b: Builder, trips: Value, body: impl FnOnce(Builder, Value)) {
    b.repeat(trips, body).op().set_attr(UNROLL, Attr::i64(1));
}

/// A small number in 32 bits, where a GPU compares it in one instruction.
pub fn narrow(b: Builder, number: Value) -> Value {
    b.convert(Kind::TruncI, number, Type::int(32))
}
