//! `join-launches`: runs a sequential loop around small nests inside one task.
//!
//! A host loop whose *steps* launch nests gets an alternative, for the sizes at which launching them would take longer
//! than running them ([`cost`]). That is a `par.for` of one iteration around a copy of the loop ([`steps`]), which a
//! GPU gives to one group and `cpu` to one thread. Drivers end a kernel that runs for long, so a launch makes only a
//! *batch* of the steps ([`batches`]).

mod batches;
mod cost;
mod steps;

use hetc_abi::Scalar;
use hetc_dialects::par::fits_on_stack;
use hetc_dialects::{Block, Builder, Kind, Loop, Module, Op, Type};

use self::cost::{Cost, SparseRows};
use self::steps::Steps;
use crate::analysis::effects::{holds, lacks_checks};
use crate::analysis::footprint::runs_once;
use crate::device::is_on_gpu;
use crate::rows::is_long_loop;
use crate::simplify::simplify;
use crate::spread_rows::SPREAD;
use crate::{Options, Outcome, marks, outline, scan};

/// On the loop in such a task.
const JOINED: &str = "joined";
/// On that loop too, if no GPU reaches it.
const CPU_ONLY: &str = "cpu_only";
/// On a loop that has its alternative, or is to get none.
pub const LAUNCHED: &str = "launched";

/// A loop of fewer steps has too little to gain.
const FEWEST_STEPS: i64 = 8;
/// Each level of loops costs one more copy of the nests.
const MAX_LEVELS: usize = 2;

pub fn run(module: Module, options: &Options) -> Outcome {
    let entries = module.items(Kind::Func).into_iter().filter(|function| function.has("signature"));
    for entry in entries.filter(|_| !options.no_fusion) {
        let mut loops = Vec::new();
        find_loops(entry.block(0), &mut loops);
        loops.retain(|repetition| suits(*repetition));
        // Once an inner loop is joined, little is left to gain, which repays only a light copy.
        let is_outer = |outer: Op| loops.iter().any(|inner| *inner != outer && outer.contains(*inner));
        let loops: Vec<_> = loops.iter().copied().filter(|it| !is_outer(*it) || has_flat_nests(*it)).collect();
        // Some GPUs have no `f64`, and a program whose tasks use none runs on them.
        let may_widen = entry.descendants().into_iter().any(|op| is_nest(op) && has_f64(op));
        for repetition in loops.iter().copied() {
            let on_gpu = options.gpu && suits_gpu(repetition) && (may_widen || !has_f64(repetition));
            if on_gpu || options.cpu {
                add_alternative(repetition, on_gpu);
            }
        }
        if !loops.is_empty() {
            simplify(entry);
        }
    }
    Ok(())
}

/// Whether this pass made the nest.
pub fn is_joined(nest: Loop) -> bool {
    nest.body().iter().any(|op| op.has(JOINED))
}

pub fn is_cpu_only(nest: Loop) -> bool {
    nest.body().iter().any(|op| op.has(CPU_ONLY))
}

/// Lists the host's loops around nests, outer ones first. Returns how many levels of them the block has, if it has a nest.
fn find_loops(block: Block, found: &mut Vec<Op>) -> Option<usize> {
    let levels = |op: Op| {
        if is_nest(op) || op.kind() == Kind::Kernel {
            return is_nest(op).then_some(0);
        }
        let place = found.len();
        let inner = op
            .blocks()
            .into_iter()
            .skip(usize::from(op.has(SPREAD)))
            .filter_map(|inner| find_loops(inner, found))
            .max()?;
        if op.kind().is_loop() && inner < MAX_LEVELS {
            found.insert(place, op);
        }
        Some(inner + usize::from(op.kind().is_loop()))
    };
    block.iter().filter_map(levels).max()
}

/// Whether the host would launch it, in a loop.
fn is_nest(op: Op) -> bool {
    Loop::parallel(op).is_some_and(|nest| !outline::is_tiny(nest))
}

fn suits(repetition: Op) -> bool {
    let is_short = Loop::of(repetition).and_then(|it| it.trips()[0].as_int()).is_some_and(|it| it < FEWEST_STEPS);
    let passes_all_on = repetition.blocks().iter().all(|block| {
        let types = block.arguments().into_iter().map(|argument| argument.ty());
        repetition.kind() == Kind::For || types.eq(repetition.result_types())
    });
    let can_join = |op: Op| match op.kind() {
        Kind::Move => false,
        Kind::Kernel => op.has(marks::GPU_ONLY),
        Kind::Check => !op.has("input"),
        Kind::Alloc => fits_on_stack(op) || !op.ancestors().any(is_nest),
        Kind::ParFor => !Loop::of(op).is_some_and(is_joined),
        _ => !scan::is_marked(op),
    };
    ![LAUNCHED, marks::FENCED, marks::LIKELY_TO_FAIL].iter().any(|mark| repetition.has(mark))
        && !is_short
        && passes_all_on
        && repetition.descendants().into_iter().all(can_join)
}

/// A kernel that prints makes the host wait. After a failure a group goes on for a while, which only checks make safe.
fn suits_gpu(repetition: Op) -> bool {
    let is_unsafe = lacks_checks(repetition) && holds(repetition, &[Kind::Check]);
    !is_unsafe && !holds(repetition, &[Kind::Kernel, Kind::Print])
}

fn has_flat_nests(repetition: Op) -> bool {
    let mut nests = repetition.descendants().into_iter().filter(|op| is_nest(*op));
    nests.all(|nest| !nest.descendants().into_iter().any(is_long_loop))
}

fn has_f64(op: Op) -> bool {
    let values = op.with_descendants().into_iter().flat_map(Op::operands);
    values.map(|value| value.ty()).any(|ty| ty == Type::scalar(Scalar::F64))
}

fn add_alternative(repetition: Op, on_gpu: bool) {
    let b = Builder::before(repetition);
    let Some(steps) = Steps::copy(repetition, on_gpu) else { return };
    let costs = [SparseRows::Even, SparseRows::Longest].map(|rows| Cost::of_step(b, steps.repetition, rows));
    let [Some(cost), Some(worst)] = costs else { return steps.erase() };
    let is_gpu = is_on_gpu(b);
    let is_long = match Loop::of(repetition) {
        Some(counted) => b.less(b.i64(FEWEST_STEPS - 1), counted.trips()[0]),
        None => runs_once(b, repetition).unwrap_or_else(|| b.bool(true)),
    };
    let is_small = b.select(is_gpu, b.and(b.bool(on_gpu), cost.suits_one_group(b)), cost.suits_one_thread(b));
    let results = b.branch(b.all([steps.is_valid, is_long, is_small]), |b, joins| {
        if joins {
            return batches::build(
                b,
                &steps,
                b.select(is_gpu, worst.steps_in_batch(b, steps.repetition), b.i64(1 << 40)),
                on_gpu,
            );
        }
        b.insert(repetition.with_flag(LAUNCHED, true));
        repetition.results()
    });
    for (old, new) in repetition.results().into_iter().zip(results) {
        let outside = old.uses().into_iter().filter(|(user, _)| *user != repetition.parent_block().terminator());
        outside.for_each(|(user, position)| user.set_operand(position, new));
    }
    steps.repetition.erase();
}
