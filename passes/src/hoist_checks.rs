//! `hoist-checks`: replaces the checks that every iteration makes by one test before the loop.
//!
//! A check that is the same in every iteration simply moves. For an index that varies, the test compares its
//! bounds with the size and selects one of two copies of the loop; the copy that keeps its checks finds the
//! failing iteration, if there is one.

use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Module, Op, Predicate};

use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{between, holds, is_unconditional};
use crate::analysis::facts::comparison;
use crate::simplify::simplify;
use crate::{Options, Outcome, marks};

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func) {
        visit(function.block(0));
        simplify(function);
    }
    Ok(())
}

fn visit(block: Block) {
    for op in block.ops() {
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
    let b = Builder::before(nest);
    let mut bounds = Bounds::new(b, nest);
    let tests: Vec<_> = checks
        .iter()
        .filter_map(|check| comparison(check.operand(0), true))
        .flat_map(|(predicate, index, size)| {
            let (least, greatest) = bounds.of(index);
            [b.compare(Predicate::Sle, b.i64(0), least), b.compare(predicate, greatest, size)]
        })
        .collect();
    let results = b.branch(b.and(bounds.are_valid, b.all(tests)), |b, is_safe| {
        let copy = b.clone_op(nest, &mut Mapping::default());
        for (old, new) in nest.with_descendants().into_iter().zip(copy.with_descendants()) {
            match is_safe {
                true if checks.contains(&old) => new.erase(),
                true => {
                    _ = new.with_flag(
                        marks::NO_WRAP,
                        old.results().into_iter().any(|result| bounds.rules_out_wrapping(result)),
                    )
                }
                false => new.with_flag(marks::LIKELY_TO_FAIL, new.kind() == Kind::For).remove_attr(marks::SOURCE_LOOP),
            }
        }
        copy.results()
    });
    nest.previous().into_iter().for_each(|branch| _ = branch.with_flag(marks::VERSIONED, true));
    nest.replace_with(&results);
}
