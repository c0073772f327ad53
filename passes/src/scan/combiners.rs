//! The calls that stand for `@reduce`'s functions. `lower-code` makes them.

use hetc_dialects::par::fits_on_stack;
use hetc_dialects::{Builder, Kind, Mapping, Module, Op};

use crate::analysis::effects::holds;
use crate::lower_code::COMBINES;

pub fn calls(root: Op) -> Vec<Op> {
    root.descendants().into_iter().filter(|op| op.kind() == Kind::Call && op.has(COMBINES)).collect()
}

/// Replaces each call in `root` by its combiner's body.
pub fn inline_all(root: Op) {
    calls(root).into_iter().for_each(inline);
}

/// Inlines what calls are left, which are on the host.
pub fn remove(module: Module) {
    inline_all(module.op());
    module.items(Kind::Func).into_iter().filter(|function| function.has(COMBINES)).for_each(Op::erase);
}

pub fn inline(call: Op) {
    let body = named(call, &call.callee()).block(0);
    call.replace_with(&Builder::before(call).clone_block(body, &call.operands(), &mut Mapping::default()));
}

/// How many operations there are in `root`, with the combiners that it calls.
pub fn size(root: Op) -> usize {
    let inlined = calls(root).into_iter().map(|call| named(call, &call.callee()).descendants().len());
    root.descendants().len() + inlined.sum::<usize>()
}

pub fn fits_in_a_thread(call: Op) -> bool {
    named(call, &call.callee()).descendants().into_iter().all(|op| match op.kind() {
        Kind::Alloc => fits_on_stack(op),
        kind => !matches!(kind, Kind::Swap | Kind::Move),
    })
}

/// Whether regrouping could change a float that the combiner gives.
pub fn rounds(user: Op, symbol: &str) -> bool {
    use Kind::*;
    holds(named(user, symbol), &[AddF, SubF, MulF, DivF, Fma, Sqrt, Call])
}

fn named(user: Op, symbol: &str) -> Op {
    let module = user.ancestors().last().expect("a module holds it");
    module.block(0).iter().find(|op| op.has(COMBINES) && op.symbol() == symbol).expect("a verified call")
}
