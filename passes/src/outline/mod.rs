//! `outline-tasks`: makes a task of each outermost `par.for` and each explicit kernel. What is left is the host's program.
//!
//! A task starts as a *draft*: a group of statements that still stands in the host's code. Its results go to
//! [`cells`], and stay on the device for as long as they can ([`stretch`]).

mod away;
mod cells;
mod copies;
mod stretch;

pub use cells::{allocate as allocate_cells, export, is_totals};
pub use copies::copies_input_for_host;
use hetc_dialects::par::{Access, Address, constant_bytes};
use hetc_dialects::plan::UNCLEARED;
use hetc_dialects::{Attr, Block, Builder, Diagnostic, Kind, Loop, Module, Op};

use crate::analysis::bounds::can_bound;
use crate::analysis::effects::{holds, is_on_host};
use crate::analysis::footprint::Coverage;
use crate::extract::{called_functions, extract};
use crate::{Options, Outcome, marks, nest, rows};

const DRAFT: &str = "draft";
/// On a task that stands in for statements of the host, when what they read is on the device.
pub const STRETCH: &str = "stretch";

/// A loop of at most this many iterations is not worth sharing out.
const TINY: i64 = 16;

pub fn run(module: Module, options: &Options) -> Outcome {
    let (entries, others): (Vec<_>, Vec<_>) =
        module.items(Kind::Func).into_iter().partition(|function| function.has("signature"));
    let in_kernels = entries
        .iter()
        .flat_map(|entry| entry.descendants())
        .filter(|op| op.kind() == Kind::Kernel)
        .flat_map(Op::descendants);
    if let Some(op) =
        { in_kernels }.find(|op| op.kind() == Kind::Move || op.kind() == Kind::Alloc && constant_bytes(*op).is_none())
    {
        return Err(vec![Diagnostic::at(op, "in a kernel, an array must have a constant size")]);
    }
    let mut count = module.items(Kind::Task).len();
    // Functions that were kept only for their verdicts go. Stubs and workers come later than the first task.
    let needed = called_functions(module, &entries);
    others.into_iter().filter(|function| count == 0 && !needed.contains(function)).for_each(Op::erase);
    for entry in entries {
        entry.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc).for_each(mark_if_uncleared);
        if options.gpu {
            let nests = entry.descendants().into_iter().filter(|op| op.kind() == Kind::ParFor && is_on_host(*op));
            nests.rev().for_each(copies::offer_to_host);
        }
        visit(entry.block(0));
        let drafts = || entry.descendants().into_iter().filter(|op| is_draft(*op));
        if options.gpu && drafts().next().is_some() {
            stretch::keep_scalars_on_device(entry);
        }
        for draft in drafts() {
            outline(draft, entry, &format!("task.{count}"));
            count += 1;
        }
    }
    Ok(())
}

/// Why a parallel loop cannot be a task, if it cannot.
pub fn obstacle(nest: Op) -> Option<&'static str> {
    let is_unbounded =
        |op: &Op| op.kind() == Kind::Alloc && !op.operands().into_iter().all(|size| can_bound(size, nest));
    (holds(nest, &[Kind::Move]) || nest.descendants().iter().any(is_unbounded))
        .then_some("the size of an array in it depends on data")
}

/// Whether a loop has only a handful of iterations, and no loop inside.
pub fn is_tiny(nest: Loop) -> bool {
    let iterations = nest.trips().into_iter().try_fold(1i64, |product, trips| product.checked_mul(trips.as_int()?));
    iterations.is_some_and(|count| count <= TINY) && !nest.op().descendants().iter().any(|op| op.kind().is_loop())
}

/// A branch that is always taken, which makes one statement of several.
pub fn group(b: Builder, body: impl FnOnce(Builder)) -> Op {
    let op = b.create(Kind::If, &[b.bool(true)], &[], &[], &[&[], &[]]);
    body(b.inside(op.block(0)));
    op.blocks().into_iter().for_each(|block| _ = b.inside(block).effect(Kind::Yield, &[]));
    op
}

fn is_draft(op: Op) -> bool {
    op.kind() == Kind::If && op.has(DRAFT)
}

fn mark_if_uncleared(alloc: Op) {
    let accesses: Option<Vec<_>> = alloc.result(0).users().into_iter().map(Access::of).collect();
    let is_served = |accesses: Vec<_>| Coverage::of(&alloc.parent_block().ops(), &accesses).serves_all(&accesses);
    alloc.with_flag(UNCLEARED, !alloc.has("shared") && accesses.is_some_and(is_served));
}

fn visit(block: Block) {
    for op in block.ops() {
        // A loop that stays on the host is past becoming parallel.
        op.remove_attr(marks::INDEPENDENT);
        let Some(found) = Loop::of(op).filter(|_| op.kind() != Kind::For) else {
            op.blocks().into_iter().for_each(visit);
            continue;
        };
        // A step of a sequential algorithm, such as updating three coordinates, belongs to that algorithm.
        let is_small_step = found.is_parallel() && is_tiny(found) && op.ancestors().any(|outer| outer.kind().is_loop());
        if is_small_step || obstacle(op).is_some() {
            nest::make_sequential(found).last().into_iter().for_each(|innermost| visit(innermost.body()));
        } else {
            draft(op);
        }
    }
}

fn draft(nest: Op) {
    nest.descendants().into_iter().filter(|op| op.kind() == Kind::Swap).for_each(swap_by_elements);
    let is_checked_copy = |outer: Op| outer.has(marks::VERSIONED) && nest.ancestor_in(outer.block(1)).is_some();
    nest.with_flag(marks::LIKELY_TO_FAIL, nest.ancestors().any(is_checked_copy));
    Loop::parallel(nest).into_iter().for_each(rows::check_ranges_first);
    let draft = group(Builder::before(nest), |b| b.insert(nest)).with_flag(DRAFT, true);
    export(&nest.results(), draft.block(0), draft);
}

fn outline(draft: Op, entry: Op, name: &str) {
    let make = |types: &[_]| {
        let b = Builder::before(entry).at(draft.location());
        let task = b.create(Kind::Task, &[], &[], &[("sym_name", Attr::string(name))], &[types]);
        task.with_flag(STRETCH, draft.has(STRETCH))
    };
    Builder::before(draft).start(Kind::Launch, name, &extract(&draft.block(0).statements(), &[], Kind::End, make));
    draft.erase();
}

/// Only the host can exchange storage.
pub fn swap_by_elements(swap: Op) {
    let (count, unit) = (swap.operand(2), swap.get("unit").as_type());
    Builder::before(swap).par_for(&[count], &[], &[], |b, index, _| {
        let [lhs, rhs] = [0, 1].map(|side| Address::new(swap.operand(side), index, &[count]));
        let left = b.load(&lhs, unit);
        if !swap.has(marks::CONSUME) {
            b.store(b.load(&rhs, unit), &lhs);
        }
        b.store(left, &rhs);
        Vec::new()
    });
    swap.erase();
}
