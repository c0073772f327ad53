//! `cut-tasks`: tells the runtime what each task touches, so that it can place the task on one of several devices, or
//! run it in parts. [`hetc_abi::task`] has the vocabulary.
//!
//! The tasks themselves do not change. Many can run a part as they are, given shorter arrays ([`cutting`]). The others,
//! such as those that use the row's number as a value, get a second task for their parts ([`part`]).

mod cutting;
mod part;
mod terms;
mod windows;

use cutting::Cutting;
use hetc_abi::task::{ATTRIBUTE, Cut, Joining, Operator, PART_SUFFIX, Task, TaskArray, TermId};
use hetc_abi::{Place, Scalar};
use hetc_dialects::par::{Access, source_name};
use hetc_dialects::plan::is_written;
use hetc_dialects::{Attr, Block, Kind, Loop, Module, Op, Value};
use terms::Terms;

use crate::analysis::effects::{holds, is_steered_by_data};
use crate::analysis::footprint::Coverage;
use crate::{Options, Outcome, marks, scan};

/// The iterations assumed of a loop that the data steers.
const UNKNOWN_TRIPS: i64 = 64;
/// The most [`cost`] that an entry point's affordable parts have together.
const ALLOWANCE: u32 = 8;

/// Which tasks can run in parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parts {
    /// None is even described, so the module is only for reading.
    Undescribed,
    /// Those that need no more code for it.
    Free,
    /// Also others, as long as their code adds little to the time that an entry point takes to compile.
    Affordable,
    All,
}

pub fn run(module: Module, options: &Options) -> Outcome {
    let allowance = match options.parts {
        _ if !options.gpu => return Ok(()),
        Parts::Undescribed => return Ok(()),
        Parts::Free => 0,
        Parts::Affordable => ALLOWANCE,
        Parts::All => u32::MAX,
    };
    let is_due = |op: &Op| op.kind() == Kind::Task && !op.has(ATTRIBUTE) && !op.symbol().ends_with(PART_SUFFIX);
    // Tasks stand before their entry point.
    for items in module.body().ops().split(|item| item.has("signature")) {
        let (mut tasks, mut left): (Vec<_>, _) = (items.iter().copied().filter(is_due).collect(), allowance);
        tasks.sort_by_cached_key(|task| (task.block(0).iter().any(|op| op.has(marks::LIKELY_TO_FAIL)), cost(*task)));
        for task in tasks {
            let json = serde_json::to_string(&describe(module, task, &mut left)).expect("plain data");
            task.set_attr(ATTRIBUTE, Attr::string(&json));
        }
    }
    Ok(())
}

/// Roughly how long a task takes to compile, where a flat loop takes one. A nest that may be a product takes longest.
fn cost(task: Op) -> u32 {
    let inner: Vec<_> = task.block(0).iter().flat_map(Op::descendants).filter(|op| op.kind().is_loop()).collect();
    let is_product = |op: &Op| {
        let counters: usize = op.ancestors().filter_map(Loop::parallel).map(Loop::depth).sum();
        op.kind() == Kind::ParFor && op.result_count() > 0 && counters >= 2
    };
    if inner.iter().any(is_product) { 6 } else { 1 + u32::from(!inner.is_empty()) }
}

/// A part that needs code of its own gets it if `allowance` covers that.
fn describe(module: Module, task: Op, allowance: &mut u32) -> Task {
    let (ops, arguments) = (task.descendants(), task.block(0).arguments());
    let buffers: Vec<_> = arguments.iter().copied().filter(|argument| argument.ty().is_buffer()).collect();
    let is_replaced = ops.iter().any(|op| op.kind().is_loop() && op.has(marks::UNSCHEDULED_ONLY));
    let mut cutting = if is_replaced { None } else { Cutting::of(task) };
    let own_words = cutting.as_ref().and_then(Cutting::own_words);
    let price = if cutting.is_some() && own_words.is_none() { cost(task) } else { 0 };
    let lacks_part = cutting.take_if(|_| price > *allowance).is_some();
    *allowance -= if lacks_part { 0 } else { price };
    let cut = cutting.as_mut().and_then(|cutting| describe_cut(cutting, &buffers));
    let cut = cut.map(|cut| Cut { words: own_words.unwrap_or_else(|| part::build(module, task)), ..cut });

    let mut terms = cutting.map_or_else(|| Terms::new(task, None), |cutting| cutting.terms);
    let position = task.position().unwrap_or_default();
    let is_shared = |op: &Op| match Loop::of(*op).filter(|_| op.kind() != Kind::For) {
        Some(nest) => op.kind() == Kind::Kernel || nest.trips().iter().any(|trips| trips.as_int() != Some(1)),
        None => scan::is_marked(*op),
    };
    Task {
        place: Place { file: position.file, line: position.line },
        words: arguments.len(),
        arrays: buffers.iter().map(|buffer| describe_array(*buffer, task, &mut terms)).collect(),
        work: work(task.block(0), &mut terms),
        needs_gpu: ops.iter().any(|op| op.kind().is_loop() && op.has(marks::GPU_ONLY)),
        is_serial: !ops.iter().any(is_shared),
        awaits_checks: is_steered_by_data(task) || holds(task, &[Kind::Print]),
        may_outrun_failure: holds(task, &[Kind::While]) && holds(task, &[Kind::Check]),
        cut,
        lacks_part: lacks_part || is_replaced,
        terms: terms.all.into_iter().collect(),
    }
}

/// Without its words.
fn describe_cut(cutting: &mut Cutting, buffers: &[Value]) -> Option<Cut> {
    let array = |buffer: Value| buffers.iter().position(|other| *other == buffer);
    let (totals, rows) = (cutting.describe_totals()?, cutting.rows());
    let Cutting { groups, terms, reach, .. } = cutting;
    Some(Cut {
        rows: terms.of(rows)?,
        windows: groups.iter().map(|group| group.window(array(group.buffer)?, *reach, terms)).collect::<Option<_>>()?,
        words: Vec::new(),
        totals_bytes: totals.iter().map(|it| (it.offset + it.scalar.bytes()).next_multiple_of(8)).max().unwrap_or(0),
        totals,
        joining: match cutting.totals {
            Some(buffer) => Joining::Combine(array(buffer)?),
            None if cutting.nest.is_parallel() => Joining::None,
            None => Joining::Carry,
        },
    })
}

fn describe_array(buffer: Value, task: Op, terms: &mut Terms) -> TaskArray {
    let is_replaced = |accesses: &Vec<Access>| {
        let coverage = Coverage::of(&task.block(0).statements(), accesses);
        coverage.is_complete() && coverage.serves_all(accesses)
    };
    let replacing = is_written(buffer).then(|| windows::accesses_in_rows(buffer, task)).flatten().filter(is_replaced);
    TaskArray {
        word: buffer.position(),
        name: source_name(buffer),
        is_written: is_written(buffer),
        overwritten: replacing.and_then(|accesses| windows::bytes_in(&accesses[0], usize::MAX, terms)),
        bins: bins(buffer),
    }
}

/// The type of a buffer's elements, if nothing is done with them but atomic additions whose results go unused.
fn bins(buffer: Value) -> Option<Scalar> {
    let users = buffer.users();
    let adds = |op: &Op| op.kind() == Kind::Atomic && op.get("kind").as_string() == "add" && op.is_unused();
    let ty = users.first().filter(|_| users.iter().all(adds))?.result(0).ty();
    users.iter().all(|op| op.result(0).ty() == ty).then(|| ty.as_scalar())?
}

fn work(block: Block, terms: &mut Terms) -> TermId {
    let mut most = terms.constant(1);
    for op in block.iter() {
        let unknown = terms.constant(UNKNOWN_TRIPS);
        let trips = Loop::of(op).map(Loop::trips).unwrap_or_default();
        let mut factors: Vec<_> = trips.into_iter().map(|trips| terms.of(trips).unwrap_or(unknown)).collect();
        factors.extend((op.kind() == Kind::While).then_some(unknown));
        for inner in op.blocks() {
            let own = factors.iter().fold(work(inner, terms), |product, factor| {
                let factor = terms.apply_constant(Operator::Max, *factor, 0);
                terms.apply(Operator::Multiply, product, factor)
            });
            most = if own == most { most } else { terms.apply(Operator::Max, most, own) };
        }
    }
    most
}
