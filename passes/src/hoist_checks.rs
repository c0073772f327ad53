//! `hoist-checks`: replaces the checks that every iteration makes by one test before the loop.
//!
//! A check that is the same in every iteration simply moves. For an index that varies, the test compares its
//! bounds with the size and selects one of two copies of the loop; the copy that keeps its checks finds the
//! failing iteration, if there is one. Where `unflatten` has made the two copies already, its test grows instead.

mod versions;

use hetc_dialects::{Block, Builder, Kind, Loop, Module, Op, Predicate, Value};
pub use versions::{Versions, mark_exact_arithmetic};

use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{between, holds, is_unconditional};
use crate::analysis::facts::comparison;
use crate::simplify::simplify;
use crate::{Options, Outcome, marks};

const MAX_FIELD_LENGTH: i64 = 16;

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func) {
        function.descendants().into_iter().filter(|op| op.has(marks::VERSIONED)).for_each(strengthen);
        visit(function.block(0));
        simplify(function);
    }
    Ok(())
}

/// For a task's nest that has checks and no loops: a test before it under which none fails. Inside a sequential loop whose
/// data give the nest its range, only this can tell.
pub fn test_for_all(nest: Loop) -> Option<Value> {
    let (op, ops) = (nest.op(), nest.op().descendants());
    let checks: Vec<_> = ops.iter().copied().filter(|it| it.kind() == Kind::Check).collect();
    let is_known = |check: &Op| !check.operand(0).is_defined_inside(op) || is_boundable(*check, op);
    let is_flat = !op.has(marks::LIKELY_TO_FAIL) && !ops.iter().any(|it| it.kind().is_loop());
    (is_flat && !checks.is_empty() && checks.iter().all(|it| is_known(it) && is_unconditional(*it, op)))
        .then_some(())?;
    let (b, mut bounds) = (Builder::before(op), Bounds::new(Builder::before(op), op));
    let tests: Vec<_> = checks.iter().flat_map(|check| passes(b, *check, op, &mut bounds).0).collect();
    Some(b.and(b.all(tests), bounds.are_valid))
}

/// Conditions under which a check holds throughout `scope`, and the size that it checks a varying index against.
fn passes(b: Builder, check: Op, scope: Op, bounds: &mut Bounds) -> (Vec<Value>, Option<Value>) {
    match comparison(check.operand(0), true).filter(|_| check.operand(0).is_defined_inside(scope)) {
        Some((predicate, index, size)) => {
            let (least, greatest) = bounds.of(index);
            (vec![b.compare(Predicate::Sle, b.i64(0), least), b.compare(predicate, greatest, size)], Some(size))
        }
        None => (vec![check.operand(0)], None),
    }
}

fn visit(block: Block) {
    for op in block.ops().into_iter().filter(|op| !op.has(marks::LIKELY_TO_FAIL)) {
        if matches!(op.kind(), Kind::For | Kind::Kernel) {
            let checks = op
                .descendants()
                .into_iter()
                .filter(|check| check.kind() == Kind::Check && is_unconditional(*check, op));
            let staying: Vec<_> = checks.filter(|check| !move_invariant(*check, op)).collect();
            version(op, &staying.into_iter().filter(|check| is_boundable(*check, op)).collect::<Vec<_>>());
        } else {
            op.blocks().into_iter().for_each(visit);
        }
    }
}

fn move_invariant(check: Op, nest: Op) -> bool {
    let trips: Vec<_> = between(check, nest).chain([nest]).filter_map(Loop::of).flat_map(Loop::trips).collect();
    // What is printed before a failure is worth keeping, and a `while` might never let the check be reached.
    if trips.iter().chain(&check.operands()).any(|value| value.is_defined_inside(nest))
        || holds(nest, &[Kind::Print, Kind::While])
    {
        return false;
    }
    let b = Builder::before(nest);
    let is_reached = b.all(trips.iter().map(|trips| b.less(b.i64(0), *trips)));
    check.set_operand(0, b.or(check.operand(0), b.invert(is_reached)));
    b.insert(check);
    true
}

fn is_boundable(check: Op, nest: Op) -> bool {
    comparison(check.operand(0), true).is_some_and(|(predicate, index, size)| {
        // A bound on the size too would compare one iteration's index with another's size.
        matches!(predicate, Predicate::Ult | Predicate::Ule) && can_bound(index, nest) && !size.is_defined_inside(nest)
    })
}

fn version(nest: Op, checks: &[Op]) {
    if checks.is_empty() {
        return;
    }
    let versions = Versions::of(nest);
    let copies = nest.with_descendants().into_iter().zip(versions.fast().with_descendants());
    test_instead(
        versions.branch,
        &copies.filter(|(old, _)| checks.contains(old)).map(|(_, new)| new).collect::<Vec<_>>(),
    );
    match versions.branch.operand(0).as_int() {
        Some(0) => versions.branch.erase(),
        _ => _ = versions.keep(true),
    }
}

fn strengthen(branch: Op) {
    let is_available = |op: &Op| !op.operands().iter().any(|value| value.is_defined_inside(branch));
    let arm = branch.block(0).statements();
    arm.iter().filter(|op| op.kind().is_pure() && is_available(op)).for_each(|op| Builder::before(branch).insert(*op));
    let is_due = |check: &Op| {
        check.kind() == Kind::Check
            && between(*check, branch).all(|outer| outer.kind().is_loop())
            && (!check.operand(0).is_defined_inside(branch) || is_boundable(*check, branch))
    };
    test_instead(branch, &branch.block(0).iter().flat_map(Op::with_descendants).filter(is_due).collect::<Vec<_>>());
}

/// Drops checks from the fast copy, which then runs only if none of them can fail.
fn test_instead(branch: Op, checks: &[Op]) {
    let b = Builder::before(branch);
    let (mut bounds, mut tests) = (Bounds::new(b, branch), Vec::new());
    let mut facts = branch.operand(0);
    for check in checks {
        let (conditions, size) = passes(b, *check, branch, &mut bounds);
        // Only its check keeps the index into a struct's array from the next field.
        match size.and_then(Value::as_int).is_some_and(|size| size <= MAX_FIELD_LENGTH) {
            true => facts = b.and(facts, b.all(conditions)),
            false => tests.extend(conditions),
        }
        check.erase();
    }
    mark_exact_arithmetic(branch, &bounds);
    tests.push(bounds.are_valid);
    Versions::set_test(branch, facts, &tests);
}
