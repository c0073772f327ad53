//! `outline-tasks`: makes a task of each outermost `par.for` and each explicit kernel. What is left is the host's program.

use hetc_dialects::par::{Access, Address, constant_bytes};
use hetc_dialects::plan::Intent;
use hetc_dialects::{Attr, Block, Builder, Diagnostic, Kind, Loop, Module, Op, Value};

use crate::analysis::bounds::can_bound;
use crate::analysis::effects::{holds, same_value};
use crate::extract::{called_functions, extract};
use crate::{Options, Outcome, marks, nest};

/// A loop of at most this many iterations is not worth sharing out.
const TINY: i64 = 16;

pub fn run(module: Module, _: &Options) -> Outcome {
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
    entries.into_iter().for_each(|entry| visit(entry.block(0), entry, &mut count));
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

fn visit(block: Block, entry: Op, count: &mut usize) {
    for op in block.ops() {
        // A loop that stays on the host is past becoming parallel.
        op.remove_attr(marks::INDEPENDENT);
        let Some(found) = Loop::of(op).filter(|_| op.kind() != Kind::For) else {
            op.blocks().into_iter().for_each(|inner| visit(inner, entry, count));
            continue;
        };
        // A step of a sequential algorithm, such as updating three coordinates, belongs to that algorithm.
        let is_small_step = found.is_parallel() && is_tiny(found) && op.ancestors().any(|outer| outer.kind().is_loop());
        if is_small_step || obstacle(op).is_some() {
            nest::make_sequential(found).last().into_iter().for_each(|innermost| visit(innermost.body(), entry, count));
        } else {
            outline(found, entry, &format!("task.{count}"));
            *count += 1;
        }
    }
}

fn outline(nest: Loop, entry: Op, name: &str) {
    let op = nest.op();
    op.descendants().into_iter().filter(|op| op.kind() == Kind::Swap).for_each(swap_by_elements);
    let (before, after) = (Builder::before(op), Builder::after(op));
    let mut ops = vec![op];
    if op.result_count() > 0 {
        let count = op.result_count() as i64;
        let totals = before.alloc("totals", &[before.i64(count)], 8);
        for (slot, result) in (0..).zip(op.results()) {
            let address = Address::new(
                totals,
                &[before.i64(slot), before.i64(0)],
                &[before.i64(count), before.i64(8 / result.ty().bytes() as i64)],
            );
            result.replace_uses(after.load(&address, result.ty()));
            ops.push(Builder::after(ops[ops.len() - 1]).store(result, &address));
        }
    }
    let launch = before.start(Kind::Launch, name, &[]);
    let make = |types: &[_]| {
        Builder::before(entry).at(op.location()).create(
            Kind::Task,
            &[],
            &[],
            &[("sym_name", Attr::string(name))],
            &[types],
        )
    };
    launch.set_operands(&extract(&ops, &[], Kind::End, make));
}

/// Only the host can exchange storage.
fn swap_by_elements(swap: Op) {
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

/// What a task does with one of its buffers.
pub fn intent(buffer: Value) -> Intent {
    let accesses: Vec<_> = buffer.users().into_iter().filter_map(Access::of).collect();
    if !accesses.iter().any(Access::writes) {
        Intent::Read
    } else if !accesses.iter().any(Access::reads) && accesses.iter().any(fills_buffer) {
        Intent::Overwrite
    } else {
        Intent::Update
    }
}

/// Whether the loops around a store are exactly the buffer's axes. A store in no loop is of the task's totals.
fn fills_buffer(store: &Access) -> bool {
    let Address { indices, shape, .. } = &store.address;
    let outers = store.op.ancestors().take_while(|outer| outer.kind() != Kind::Task);
    let Some(loops) = outers.map(Loop::of).collect::<Option<Vec<_>>>() else { return false };
    let counters: Vec<_> = loops.into_iter().flat_map(Loop::counters).collect();
    let spans =
        |(index, size): (&Value, &Value)| Loop::counting(*index).is_some_and(|(_, trips)| same_value(trips, *size));
    counters.is_empty()
        || counters.len() == indices.len()
            && counters.iter().all(|counter| indices.contains(counter))
            && indices.iter().zip(shape).all(spans)
}
