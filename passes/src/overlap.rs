//! `overlap-launches`: lets a kernel of rows start while the one before it ends, on the cards that can.
//!
//! The kernel gets a `plan.await_checks`, which also waits for the earlier kernels, as late as it can: after the
//! arithmetic that finds a thread's row, and before anything that touches memory.

use hetc_dialects::plan::NATIVE_KERNELS;
use hetc_dialects::{Block, Builder, Kind, Loop, Module, Op};

use crate::{Options, Outcome, marks};

pub fn run(module: Module, _: &Options) -> Outcome {
    for kernel in module.device_code(NATIVE_KERNELS).into_iter().filter(|item| item.has(marks::OVERLAPS)) {
        kernel.remove_attr(marks::OVERLAPS);
        let first = first_effect(kernel.block(0));
        let Some(turns) = Loop::of(first) else {
            wait(Builder::before(first));
            continue;
        };
        // A later kernel waits only for this one, which must therefore wait even if it has nothing to do.
        let b = Builder::before(first);
        b.when(b.less(turns.trips()[0], b.i64(1)), wait);
        let b = Builder::before(first_effect(turns.body()));
        b.when(b.equal(turns.counters()[0], b.i64(0)), wait);
    }
    Ok(())
}

fn wait(b: Builder) {
    b.effect(Kind::AwaitChecks, &[]);
}

/// The first statement that another kernel could affect or observe, or else the terminator.
fn first_effect(block: Block) -> Op {
    let is_private = |op: &Op| is_arithmetic(op) || matches!(op.kind(), Kind::Alloc | Kind::If | Kind::Yield);
    block
        .statements()
        .into_iter()
        .find(|op| !op.with_descendants().iter().all(is_private))
        .unwrap_or(block.terminator())
}

fn is_arithmetic(op: &Op) -> bool {
    op.kind().is_pure() || matches!(op.kind(), Kind::ThreadId | Kind::BlockId | Kind::HasWarps)
}
