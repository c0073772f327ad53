//! hetc's analyses and passes. Each pass reads and writes MLIR, and leaves alone what it does not apply to.
//! Only the passes' names are stable.

mod analysis;
mod block_rows;
mod block_triangles;
mod contraction;
mod cpu;
mod cut_tasks;
mod device;
mod distribute;
mod division;
mod edges;
mod estimate;
mod expand_arithmetic;
mod extract;
mod fence;
mod forward_zeros;
mod fuse;
mod gpu;
mod hoist_checks;
mod inline;
mod join_launches;
mod join_steps;
mod join_sums;
mod lower_code;
mod marks;
mod names;
mod nest;
mod outline;
mod overflow;
mod overlap;
mod parallelize;
mod place_transfers;
mod portable;
mod promote_scalars;
mod reduce;
mod remove_checks;
mod remove_copies;
mod rows;
mod scan;
mod share_recurrences;
mod shuffle;
mod simplify;
mod slices;
mod specialise;
mod spread_rows;
mod task_graph;
mod tuning;
mod unflatten;
mod wavefront;

use std::collections::{BTreeMap, BTreeSet};

pub use cut_tasks::Parts;
pub use estimate::estimates;
pub use fuse::FusionReport;
use hetc_dialects::{Diagnostic, Kind, Module, Op, Position};
pub use parallelize::{LoopReport, Verdict};
pub use specialise::named_sizes;
pub use task_graph::{Edge, Node, Step, TaskGraph};
pub use tuning::{KNOBS, Knob, Tuning};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub strict_float: bool,
    pub no_fusion: bool,
    /// The sizes, by name, for which entry points get a copy of their own.
    pub sizes: BTreeMap<String, i64>,
    /// Which targets must implement the tasks.
    pub gpu: bool,
    pub cpu: bool,
    /// Whether Vulkan or OpenCL is among them.
    pub portable: bool,
    pub vulkan: bool,
    /// The vector width of each copy of the host code.
    pub vector_bytes: Vec<i64>,
    pub tuning: Tuning,
    /// The GPUs' architectures, for each of which products get their best kernels.
    pub archs: hetc_abi::Archs,
    /// Whether matrix units may round `f32` operands to TF32.
    pub tf32: bool,
    pub parts: Parts,
}

pub struct Pass {
    pub name: &'static str,
    pub summary: &'static str,
    function: fn(Module, &Options) -> Outcome,
}

/// What the passes made of a program, and why.
pub struct Explanation {
    pub loops: Vec<LoopReport>,
    pub while_loops: BTreeSet<Position>,
    pub fusions: Vec<FusionReport>,
    pub graphs: Vec<TaskGraph>,
}

type Outcome = Result<(), Vec<Diagnostic>>;

/// Every pass, in the order in which a program goes through them.
pub const PIPELINE: &[Pass] = &[
    pass("inline", inline::run, "replace each call by its callee's body"),
    pass("remove-copies", remove_copies::run, "drop the copies of arrays and structs that nothing can observe"),
    pass("lower-code", lower_code::run, "turn the code model into structured loops over buffers"),
    pass("specialise", specialise::run, "copy each entry point for the sizes given with --size"),
    pass("promote-scalars", promote_scalars::run, "turn variables into SSA values"),
    pass("simplify", simplify::run, "fold, share and hoist computations, and drop dead code"),
    pass("unflatten", unflatten::run, "recover the axes of indices such as `i * n + j`"),
    pass("remove-checks", remove_checks::run, "drop the checks that can be proved"),
    pass("hoist-checks", hoist_checks::run, "test before a loop what every iteration would check"),
    pass("block-triangles", block_triangles::run, "run factorisations and substitutions in blocks"),
    pass("parallelize", parallelize::run, "find the parallel loops, and bring them outermost"),
    pass("reduce", reduce::run, "make parallel loops of reductions"),
    pass("skew", wavefront::run, "run the nests whose loops all carry dependences as wavefronts"),
    pass("share-recurrences", share_recurrences::run, "compute once what the recurrences of all rows have in common"),
    pass("distribute", distribute::run, "give each product or walk down columns in a parallel nest its own nest"),
    pass("forward-zeros", forward_zeros::run, "replace loads from new arrays by zeros"),
    pass("fuse", fuse::run, "join the nests that share arrays, and drop the temporaries between them"),
    pass("block-rows", block_rows::run, "let a GPU hold rows in registers while several earlier ones update them"),
    pass("spread-rows", spread_rows::run, "let a few very long rows each use the whole device"),
    pass("join-steps", join_steps::run, "let a GPU make several steps of a stencil in one pass over memory"),
    pass("join-launches", join_launches::run, "run a loop around small nests inside one kernel"),
    pass("join-sums", join_sums::run, "let a GPU sum a table's rows and its columns in one pass"),
    pass("outline-tasks", outline::run, "make a task of each outermost parallel nest"),
    pass("place-transfers", place_transfers::run, "move each array only where and when it is needed"),
    pass("cut-tasks", cut_tasks::run, "let tasks run in parts, for several devices or little memory"),
    pass("lower-to-gpu", gpu::run, "implement each task as GPU kernels"),
    pass("lower-to-portable", portable::run, "copy the kernels for Vulkan and OpenCL, with their checks spelt out"),
    pass("overlap-launches", overlap::run, "let CUDA's kernels of rows start while the ones before them end"),
    pass("lower-to-cpu", cpu::run, "implement each task on threads and vectors"),
    pass("expand-arithmetic", expand_arithmetic::run, "spell out the arithmetic that targets lack"),
];

impl Pass {
    pub fn run(&self, module: Module, options: &Options) -> Result<(), Vec<Diagnostic>> {
        (self.function)(module, options)?;
        module.verify().map_err(|mut errors| {
            errors
                .iter_mut()
                .for_each(|error| error.message = format!("`{}` made invalid code: {}", self.name, error.message));
            errors
        })
    }
}

/// The passes that must run on source before this one can.
pub fn preparation(pass: &Pass) -> &'static [Pass] {
    up_to(pass.name)
}

/// The verdict on each source loop, or the promises that are broken. The module is left part-way lowered.
pub fn analyse(module: Module, options: &Options) -> Result<Vec<LoopReport>, Vec<Diagnostic>> {
    up_to("parallelize").iter().try_for_each(|pass| pass.run(module, options))?;
    parallelize::parallelize(module, options)
}

/// Runs the passes that are the same for every target. It leaves out `spread-rows` and `join-steps`, whose second
/// copies of a nest would read as more work.
pub fn explain(module: Module, options: &Options) -> Result<Explanation, Vec<Diagnostic>> {
    let whiles = module.op().descendants().into_iter().filter(|op| op.kind() == Kind::CodeWhile);
    let while_loops = whiles.filter_map(Op::position).collect();
    let mut loops = analyse(module, options)?;
    reduce::run(module, options)?;
    for (position, note) in wavefront::skew(module, options) {
        let is_due = |report: &&mut LoopReport| report.position == position && !report.reason.contains(&note);
        for report in loops.iter_mut().filter(is_due) {
            report.reason += &format!("; {note}");
            report.remedy = None;
        }
    }
    distribute::run(module, options)?;
    forward_zeros::run(module, options)?;
    let fusions = fuse::fusion_reports(module, options);
    join_steps::mark_sweeps(module, options);
    place_transfers::run(module, options)?;
    Ok(Explanation { loops, while_loops, fusions, graphs: task_graph::task_graphs(module) })
}

const fn pass(name: &'static str, function: fn(Module, &Options) -> Outcome, summary: &'static str) -> Pass {
    Pass { name, summary, function }
}

fn up_to(name: &str) -> &'static [Pass] {
    &PIPELINE[..PIPELINE.iter().take_while(|pass| pass.name != name).count()]
}
