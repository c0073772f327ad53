//! A kernel may declare all the shared memory that a portable device has. What the compiler needs besides, for
//! group operations and checks, then overflows into device memory, which a last parameter points to.

use hetc_dialects::par::{Access, Address, constant_bytes};
use hetc_dialects::plan::group_size;
use hetc_dialects::{Attr, Builder, Kind, Op, Type, Value};

use crate::analysis::effects::holds;
use crate::marks;

const GUARANTEED_BYTES: u64 = 32 << 10;
const ALIGNMENT: u64 = 16;
/// On a kernel: the bytes of its last parameter that each group has.
const OVERFLOW: &str = "overflow";

/// The most that the compiler's own memory can come to for a group, if that might not fit beside the program's.
pub fn overflow_bytes(kernel: Op) -> Option<u64> {
    let total = |is_declared| shared_arrays(kernel, is_declared).into_iter().map(padded_bytes).sum::<u64>();
    // `lower-to-portable` adds a word for each thread if it emulates shuffles, and one word for checks.
    let for_shuffles = if holds(kernel, &[Kind::Shuffle]) { 4 * group_size(kernel) as u64 } else { 0 };
    let own = total(false) + for_shuffles + if holds(kernel, &[Kind::Check]) { ALIGNMENT } else { 0 };
    (own > 0 && total(true) + own > GUARANTEED_BYTES).then_some(own)
}

pub fn add_overflow_parameter(kernel: Op, bytes: u64) {
    kernel.block(0).add_argument(Type::buffer());
    let types: Vec<_> = kernel.block(0).arguments().into_iter().map(Value::ty).collect();
    kernel.set_attr("function_type", Attr::of_type(Type::function(&types, &[])));
    kernel.set_attr("names", Attr::strings([kernel.get("names").as_strings(), vec![OVERFLOW.into()]].concat()));
    kernel.set_attr(OVERFLOW, Attr::i64(bytes as i64));
}

/// Moves the compiler's own shared arrays, if the kernel has the parameter.
pub fn move_to_overflow(kernel: Op) {
    let Some((bytes, memory)) = kernel.attr(OVERFLOW).map(Attr::as_i64).zip(kernel.block(0).arguments().pop()) else {
        return;
    };
    let mut offset = 0;
    for alloc in shared_arrays(kernel, false) {
        for access in alloc.result(0).users().into_iter().filter_map(Access::of) {
            let (b, unit) = (Builder::before(access.op), access.ty.bytes() as i64);
            let group = b.grid_position(Kind::BlockId);
            let position = b.plus(b.linearize(&access.address.indices, &access.address.shape), b.i64(offset / unit));
            access.redirect(&Address::new(memory, &[group, position], &[b.plus(group, b.i64(1)), b.i64(bytes / unit)]));
        }
        offset += padded_bytes(alloc) as i64;
        alloc.erase();
    }
}

fn shared_arrays(kernel: Op, is_declared: bool) -> Vec<Op> {
    kernel.descendants().into_iter().filter(|op| op.has("shared") && op.has(marks::DECLARED) == is_declared).collect()
}

fn padded_bytes(alloc: Op) -> u64 {
    constant_bytes(alloc).unwrap_or(0).next_multiple_of(ALIGNMENT)
}
