//! `parallelize`: gives each loop its verdict, and brings the parallel ones outermost.
//!
//! Loops are settled from the inside out. For each: array elements that it keeps updating become carried
//! values ([`cells`]); scratch arrays become private; [`verdict`] classifies what remains; and a loop that is not
//! parallel is interchanged or split if that frees a part of it. Loops that carry nothing then become `par.for`.
//! Those that carry reductions are marked for `reduce`.

mod cells;
mod fission;
mod interchange;
mod report;
mod speculate;
mod updates;
mod verdict;

use hetc_dialects::{Block, Builder, Diagnostic, Kind, Loop, Mapping, Module, Op};
use report::Reports;
pub use report::{LoopReport, Verdict};
use verdict::Judgement;

use crate::analysis::effects::holds;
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

/// The most loops that nest in one, itself included, for it to be restructured, and to be analysed at all.
const MAX_RESTRUCTURED_HEIGHT: usize = 10;
const MAX_ANALYSED_HEIGHT: usize = 32;

fn height(op: Op) -> usize {
    usize::from(op.kind() == Kind::For) + op.blocks().into_iter().flat_map(Block::iter).map(height).max().unwrap_or(0)
}

struct Parallelizer {
    strict_float: bool,
    reports: Reports,
}

impl Parallelizer {
    fn visit(&mut self, block: Block) {
        for op in block.ops() {
            if op.kind() == Kind::Kernel {
                self.survey(op);
                continue;
            }
            op.blocks().into_iter().for_each(|inner| self.visit(inner));
            let source = op.has(marks::SOURCE_LOOP).then(|| report::Source::of(op));
            let judgement = match op.kind() {
                Kind::For => self.settle(op, true),
                Kind::While => Judgement::sequential("it can leave early, by `break` or `return`"),
                _ => continue,
            };
            source.into_iter().for_each(|source| self.reports.add(source, &judgement));
        }
    }

    /// A kernel's threads share memory, so its loops stay as they are. A copy gets the verdicts.
    fn survey(&mut self, kernel: Op) {
        let copy = Builder::before(kernel).clone_op(kernel, &mut Mapping::default());
        self.visit(copy.block(0));
        copy.erase();
    }

    /// Decides an `scf.for` whose inner loops are settled.
    fn settle(&self, op: Op, may_restructure: bool) -> Judgement {
        if height(op) > MAX_ANALYSED_HEIGHT {
            return Judgement::sequential(format!(
                "it is too hard to analyse: more than {MAX_ANALYSED_HEIGHT} loops nest in it"
            ));
        }
        simplify(op);
        if holds(op, &[Kind::Kernel]) {
            return Judgement::sequential("it launches an explicit kernel");
        }
        if holds(op, &[Kind::Barrier, Kind::Shuffle]) {
            return Judgement::sequential("the threads of a group wait for each other in it");
        }
        let nest = cells::promote(Loop::of(op).expect("a loop"));
        speculate::flatten_tests_of_carried_values(nest);
        let mut judgement = verdict::judge(nest, self.strict_float);
        nest.op().remove_attr(marks::INDEPENDENT);
        nest.op().with_flag(marks::INDEPENDENT, judgement.can_run_in_parallel);
        if !may_restructure
            || nest.op().has(marks::IN_ORDER)
            || nest.op().has(marks::USER_REDUCTION)
            || nest.op().has(marks::LIKELY_TO_FAIL)
            || height(nest.op()) > MAX_RESTRUCTURED_HEIGHT
        {
            return judgement;
        }
        if let Some((outer, inner)) =
            (!judgement.can_run_in_parallel).then(|| interchange::with_inner_loop(nest, judgement.verdict)).flatten()
        {
            let moved = self.settle(inner.op(), true);
            self.settle(outer.op(), false);
            if moved.verdict == Verdict::Reduction {
                return moved;
            }
            judgement.reason.push_str("; the parallel loop inside it was moved outside");
        } else if let Some(pieces) = fission::split(nest, judgement.can_run_in_parallel) {
            let verdicts: Vec<_> = pieces.into_iter().map(|piece| self.settle(piece.op(), true).verdict).collect();
            if judgement.verdict == Verdict::Sequential
                && verdicts.iter().any(|verdict| *verdict != Verdict::Sequential)
            {
                judgement.reason.push_str("; it was split, and a part of it runs in parallel");
            }
        }
        judgement
    }
}
