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

/// Which tasks can run in parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parts {
    /// None is even described, so the module is only for reading.
    Undescribed,
    /// Those that need no more code for it.
    Free,
    All,
}

pub fn run(module: Module, options: &Options) -> Outcome {
    let is_due = |task: &Op| !task.has(ATTRIBUTE) && !task.symbol().ends_with(PART_SUFFIX);
    let tasks = if options.gpu && options.parts != Parts::Undescribed { module.items(Kind::Task) } else { Vec::new() };
    for task in tasks.into_iter().filter(is_due) {
        let json = serde_json::to_string(&describe(module, task, options.parts)).expect("plain data");
        task.set_attr(ATTRIBUTE, Attr::string(&json));
    }
    Ok(())
}

fn describe(module: Module, task: Op, parts: Parts) -> Task {
    let (ops, arguments) = (task.descendants(), task.block(0).arguments());
    let buffers: Vec<_> = arguments.iter().copied().filter(|argument| argument.ty().is_buffer()).collect();
    let mut cutting = Cutting::of(task);
    let own_words = cutting.as_ref().and_then(Cutting::own_words);
    let lacks_part = cutting.take_if(|_| own_words.is_none() && parts != Parts::All).is_some();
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
        needs_gpu: ops.iter().any(|op| op.kind() == Kind::Kernel && op.has(marks::GPU_ONLY)),
        is_serial: !ops.iter().any(is_shared),
        awaits_checks: is_steered_by_data(task) || holds(task, &[Kind::Print]),
        may_outrun_failure: holds(task, &[Kind::While]) && holds(task, &[Kind::Check]),
        cut,
        lacks_part,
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
