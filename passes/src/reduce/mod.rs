//! `reduce`: makes a `par.for` of each loop whose iterations meet only in reductions.
//!
//! A [`search`], a [`histogram`] and a [`selection`] are first restated as loops with atomics or plain accumulators,
//! which [`scalars`] then names. Outer loops go first, since their accumulators run through the inner ones.

pub mod bins;
mod cases;
pub mod histogram;
mod influence;
mod rank;
mod rewrite;
mod scalars;
pub mod search;
pub mod selection;

use hetc_dialects::{Kind, Loop, Module, Op};
pub use influence::Influence;
pub use rank::farthest;
pub use rewrite::{run_both_sides, work};
pub use scalars::is_possible;

use crate::simplify::simplify;
use crate::{Options, Outcome, marks, nest, scan};

pub fn run(module: Module, options: &Options) -> Outcome {
    for function in module.items(Kind::Func) {
        scan::expand(function, options);
        visit(function.block(0).ops(), options);
        simplify(function);
        nest::collapse_all(function);
    }
    Ok(())
}

fn visit(ops: Vec<Op>, options: &Options) {
    for op in ops {
        let restated = search::expand(op, options)
            .or_else(|| histogram::expand(op, options.strict_float))
            .or_else(|| selection::expand(op));
        let reduced = || Loop::of(op).filter(|_| op.has(marks::INDEPENDENT)).and_then(scalars::reduce).map(Loop::op);
        let current = restated.or_else(reduced).unwrap_or(op);
        current.blocks().into_iter().for_each(|block| visit(block.ops(), options));
    }
}
