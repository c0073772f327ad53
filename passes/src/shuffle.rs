//! Shuffles of any type, and for processors that have no warps.

use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Op, Type, Value};

/// Gives each `par.shuffle` in a kernel the same effect through shared memory. With `where_needed`, a device that
/// has warps still shuffles.
pub fn emulate(kernel: Op, threads: i64, thread_id: impl Fn(Builder) -> Value, where_needed: bool) {
    let asks_for_warps = |op: Op| op.kind() == Kind::If && op.operand(0).defined_by(Kind::HasWarps).is_some();
    let is_bare = |op: &Op| op.kind() == Kind::Shuffle && !op.ancestors().any(asks_for_warps);
    let shuffles: Vec<_> = kernel.descendants().into_iter().filter(is_bare).collect();
    if shuffles.is_empty() {
        return;
    }
    let top = Builder::at_start(kernel.block(0));
    let memory = top.shared("lanes", &[top.i64(threads)], Type::int(32));
    for shuffle in shuffles {
        let emulated = |b: Builder| {
            let (thread, home) = (thread_id(b), |thread| Address::new(memory, &[thread], &[b.i64(threads)]));
            b.store(shuffle.operand(0), &home(thread));
            b.barrier();
            let source = b.or(b.and(thread, b.i64(-32)), b.convert(Kind::ExtUI, shuffle.operand(1), Type::i64()));
            let value = b.load(&home(source), Type::int(32));
            b.barrier();
            vec![value]
        };
        let b = Builder::before(shuffle);
        let native = |b: Builder| vec![b.value(Kind::Shuffle, &shuffle.operands(), Type::int(32), &[])];
        shuffle.replace_with(&match where_needed {
            true => b.branch(b.value(Kind::HasWarps, &[], Type::bool(), &[]), |b, has_warps| {
                if has_warps { native(b) } else { emulated(b) }
            }),
            false => emulated(b),
        });
    }
}

/// Shuffles a scalar of any type, 32 bits at a time.
pub fn shuffle(b: Builder, value: Value, lane: Value) -> Value {
    let (width, word) = (value.ty().bits(), Type::int(32));
    let (bits, lane) = (b.convert(Kind::Bitcast, value, Type::int(width)), b.convert(Kind::TruncI, lane, word));
    let resize = |value: Value, ty: Type| {
        b.convert(if value.ty().bits() < ty.bits() { Kind::ExtUI } else { Kind::TruncI }, value, ty)
    };
    let part = |shift: u32| {
        let shift = b.int(bits.ty(), shift.into());
        b.shift_left(
            resize(b.value(Kind::Shuffle, &[resize(b.shift_right(bits, shift), word), lane], word, &[]), bits.ty()),
            shift,
        )
    };
    b.convert(
        Kind::Bitcast,
        (0..width).step_by(32).fold(b.zero(bits.ty()), |all, shift| b.or(all, part(shift))),
        value.ty(),
    )
}
