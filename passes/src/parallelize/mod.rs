//! `parallelize`: gives each loop its verdict, and brings the parallel ones outermost.
//!
//! Loops are settled from the inside out. For each: array elements that it keeps updating become carried
//! values ([`cells`]); scratch arrays become private; [`verdict`] classifies what remains; and a loop that is not
//! parallel is interchanged or split if that frees a part of it. Loops that carry nothing then become `par.for`.
//! Those that carry reductions are marked for `reduce`.

pub mod cells;
mod exits;
mod fission;
mod interchange;
pub mod judgement;
mod report;
pub mod settle;
mod speculate;
mod updates;
pub mod verdict;

use hetc_dialects::{Block, Builder, Diagnostic, Kind, Loop, Mapping, Module, Op};
use report::Reports;
pub use report::{LoopReport, Verdict};

use crate::promote_scalars::mentions::MENTIONS;
use crate::simplify::simplify;
use crate::{Options, Outcome, marks, nest};

pub fn run(module: Module, options: &Options) -> Outcome {
    parallelize(module, options).map(drop)
}

pub fn parallelize(module: Module, options: &Options) -> Result<Vec<LoopReport>, Vec<Diagnostic>> {
    let mut pass = Parallelizer { strict_float: options.strict_float, reports: Reports::default() };
    for function in module.items(Kind::Func).into_iter().filter(|function| !function.has("library")) {
        pass.visit(function.block(0));
        for op in function.descendants().into_iter().filter(|op| op.kind().is_loop()) {
            op.remove_attr(marks::SOURCE_LOOP);
            op.remove_attr(MENTIONS);
            if op.kind() == Kind::While {
                op.remove_attr(marks::VARIABLES);
            }
        }
        simplify(function);
        for op in
            function.descendants().into_iter().rev().filter(|op| op.has(marks::INDEPENDENT) && op.result_count() == 0)
        {
            Loop::of(op).into_iter().for_each(|found| _ = nest::make_parallel(found, &[]));
        }
        nest::collapse_all(function);
    }
    pass.reports.finish()
}

struct Parallelizer {
    strict_float: bool,
    reports: Reports,
}

impl Parallelizer {
    fn visit(&mut self, block: Block) {
        for op in block.ops() {
            if op.kind() == Kind::Kernel {
                if !op.has(marks::GPU_ONLY) {
                    self.survey(op);
                }
                continue;
            }
            op.blocks().into_iter().for_each(|inner| self.visit(inner));
            let source = op.has(marks::SOURCE_LOOP).then(|| report::Source::of(op));
            let is_blocked = op.has(marks::BLOCKED);
            let mut judgement = match op.kind() {
                Kind::For => settle::settle(op, self.strict_float),
                Kind::While => exits::settle(op, self.strict_float),
                _ => continue,
            };
            if is_blocked {
                judgement.reason.push_str("; at large sizes it runs in blocks, most of whose work is parallel");
            }
            source.into_iter().for_each(|source| self.reports.add(source, &judgement));
        }
    }

    /// A kernel's threads share memory, so its loops stay as they are. A copy gets the verdicts.
    fn survey(&mut self, kernel: Op) {
        let copy = Builder::before(kernel).clone_op(kernel, &mut Mapping::default());
        self.visit(copy.block(0));
        copy.erase();
    }
}
