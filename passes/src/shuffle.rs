//! Shuffles for processors that have no warps.

use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Op, Type, Value};

/// Gives each `par.shuffle` in a kernel the same effect through shared memory. With `where_needed`, a device that
/// has warps still shuffles.
pub fn emulate(kernel: Op, threads: i64, thread_id: impl Fn(Builder) -> Value, where_needed: bool) {
    let shuffles: Vec<_> = kernel.descendants().into_iter().filter(|op| op.kind() == Kind::Shuffle).collect();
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
