//! `block-triangles`: runs factorisations and substitutions in blocks, so that most of their work is matrix products.
//!
//! In such a nest some loops are bounded by each other's variables: they are the *sides* of a [`triangle`]. The least
//! of a store's sides is its *step*. For each block of steps, every side is split into the part inside the block and
//! the part beyond it, and each choice of parts is one of the [`phases`]: a copy of the nest, in its own order. For LU
//! these are the diagonal block, the two panels and the trailing product. `parallelize` then finds what is parallel
//! in each. Scalars that would pass between phases are [`expand`]ed first, and isl decides whether the new [`order`]
//! keeps every dependence.
//!
//! The commonest of these nests get kernels of their own on a [`gpu`].

mod expand;
mod gpu;
mod operands;
mod order;
mod phases;
mod triangle;

use hetc_dialects::par::Access;
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Module, Op, Value};
use triangle::Triangle;

use crate::analysis::dependence::Dependences;
use crate::analysis::effects::{holds, lacks_checks};
use crate::analysis::private::can_privatize;
use crate::device::has_one_gpu;
use crate::simplify::simplify;
use crate::{Options, Outcome, Parts, marks, nest, outline};

const MAX_OPERATIONS: usize = 256;
/// An expanded scalar may have this many times the elements of the nest's largest array.
const MAX_GROWTH: i64 = 4;

pub fn run(module: Module, options: &Options) -> Outcome {
    for function in module.items(Kind::Func).into_iter().filter(|function| function.has("signature")) {
        if visit(function.block(0), options) {
            simplify(function);
        }
    }
    Ok(())
}

/// Returns whether it changed anything. Within a loop that may be parallel, each nest has only one thread or group.
fn visit(block: Block, options: &Options) -> bool {
    let changes = |op: Op| match op.kind() {
        Kind::Kernel => false,
        Kind::For if is_row_of_table(op) => false,
        Kind::For if op.has(marks::BLOCKED) || !has_varying_range(op) || !is_sequential(op) => false,
        Kind::For if is_plain(op) && add_blocked_copy(op, options) => true,
        _ => op.blocks().into_iter().filter(|inner| visit(*inner, options)).count() > 0,
    };
    block.ops().into_iter().filter(|op| changes(*op)).count() > 0
}

/// `skew` does better with all the rows together.
fn is_row_of_table(op: Op) -> bool {
    op.parent().is_some_and(|outer| outer.kind() == Kind::For && op.operand(1).is_defined_inside(outer))
}

fn has_varying_range(op: Op) -> bool {
    let mut loops = op.descendants().into_iter().filter_map(Loop::of);
    loops.any(|inner| inner.trips()[0].is_defined_inside(op))
}

fn is_sequential(op: Op) -> bool {
    let dependences = Dependences::of(Loop::of(op).expect("a loop"));
    let is_carried = |buffer: &Value| {
        dependences.conflicts(*buffer, dependences.nest.counters()[0]).next().is_some() && !can_privatize(*buffer, op)
    };
    op.has(marks::IN_ORDER) || !op.has(marks::PROMISED) && dependences.accesses.keys().any(is_carried)
}

/// Whether the nest only loads, computes and stores. A phase may load what no store of its own needs.
fn is_plain(nest: Op) -> bool {
    let ops = nest.with_descendants();
    let is_known = |op: &Op| {
        op.kind().is_pure()
            || matches!(op.kind(), Kind::For | Kind::If | Kind::Yield | Kind::Load | Kind::Store)
                && !op.has(marks::IN_ORDER)
    };
    let is_fixed = |access: &Access| access.address.shape.iter().all(|size| !size.is_defined_inside(nest));
    nest.result_count() == 0
        && ops.len() <= MAX_OPERATIONS
        && ops.iter().all(is_known)
        && Access::within(nest).iter().all(is_fixed)
        && !(lacks_checks(nest) && holds(nest, &[Kind::If]))
}

/// The nest itself stays, for small sizes and for its verdicts.
fn add_blocked_copy(original: Op, options: &Options) -> bool {
    let choice = outline::group(Builder::before(original), |b| _ = b.clone_op(original, &mut Mapping::default()));
    let draft = Loop::of(choice.block(0).statements()[0]).expect("a loop");
    let Some(suits) = replace_by_blocks(draft, Builder::before(choice), options) else {
        choice.erase();
        return false;
    };
    choice.set_operand(0, suits);
    if !options.cpu && holds(choice, &[Kind::Kernel]) {
        // Only tiny sizes are left, which repay no restructuring.
        for op in original.with_descendants().into_iter().filter(|op| op.kind() == Kind::For) {
            op.with_flag(marks::LIKELY_TO_FAIL, true);
        }
    }
    Builder::at_start(choice.block(1)).insert(original.with_flag(marks::BLOCKED, true));
    true
}

/// Returns the sizes for which that is right and pays, as a condition built at `outside`.
fn replace_by_blocks(draft: Loop, outside: Builder, options: &Options) -> Option<Value> {
    let triangle = Triangle::of(draft, outside)?;
    let sizes = Access::within(draft.op()).into_iter().map(|access| nest::iterations(outside, &access.address.shape));
    let largest = sizes.reduce(|x, y| outside.max(x, y))?;
    let shapes = expand::scalars(&triangle);
    let statements = order::statements(&triangle, options.strict_float)?;
    if !order::is_recurrence(&statements) || !order::keeps_dependences(&triangle, &statements) {
        return None;
    }
    let (b, inside) = (outside, Builder::before(draft.op()));
    let form = options.gpu.then(|| gpu::Form::of(&triangle, &statements)).flatten();
    phases::start(inside, &triangle, &statements);
    let is_long = |steps: i64| b.less(b.i64(steps), draft.trips()[0]);
    let pays = match form.as_ref().and_then(|form| gpu::Method::of(form, options.strict_float)) {
        None => is_long(phases::build(inside, &triangle, &statements)),
        Some(method) if !options.cpu && options.parts != Parts::All => {
            method.build(inside);
            b.and(method.form().has_all_cells(b), is_long(gpu::FEWEST_STEPS))
        }
        Some(method) => {
            let (has_kernels, mut block) = (b.and(has_one_gpu(b), method.form().has_all_cells(b)), 0);
            inside.branch(has_kernels, |b, has_kernels| {
                match has_kernels {
                    true => method.build(b),
                    false => block = phases::build(b, &triangle, &statements),
                }
                Vec::new()
            });
            b.select(has_kernels, is_long(gpu::FEWEST_STEPS), is_long(block))
        }
    };
    let is_dense = triangle.is_dense(b);
    draft.op().erase();
    let fits = |shape: &Vec<Value>| b.less(b.quotient(nest::iterations(b, shape), b.i64(MAX_GROWTH)), largest);
    Some(b.all([triangle.is_within_extent, is_dense, pays].into_iter().chain(shapes.iter().map(fits))))
}
