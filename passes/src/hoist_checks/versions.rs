//! A loop in two copies: a fast one that rests on a test, and one that is right whatever the test says.

use hetc_dialects::{Builder, Kind, Mapping, Op, Value};

use crate::analysis::bounds::Bounds;
use crate::analysis::facts::OPAQUE;
use crate::marks;

/// The branch stands before the original, until one of them is chosen.
pub struct Versions {
    pub branch: Op,
    original: Op,
}

impl Versions {
    pub fn of(original: Op) -> Self {
        let b = Builder::before(original);
        b.branch(b.bool(true), |b, _| b.clone_op(original, &mut Mapping::default()).results());
        Self { branch: original.previous().expect("the new branch").with_flag(marks::VERSIONED, true), original }
    }

    /// The analyses may use the `facts` in the fast copy, and are spared the `tests`.
    pub fn set_test(branch: Op, facts: Value, tests: &[Value]) {
        let b = Builder::before(branch);
        let all = b.all(tests.iter().copied());
        all.defined_by(Kind::AndI).into_iter().for_each(|op| _ = op.with_flag(OPAQUE, true));
        branch.set_operand(0, b.and(facts, all));
    }

    pub fn fast(&self) -> Op {
        self.copy(0)
    }

    /// Replaces the original, and returns the other copy. `is_last_resort` says that it seldom runs, except to fail.
    pub fn keep(self, is_last_resort: bool) -> Op {
        for op in self.copy(1).with_descendants() {
            op.with_flag(marks::LIKELY_TO_FAIL, is_last_resort && op.kind() == Kind::For)
                .remove_attr(marks::SOURCE_LOOP);
        }
        self.original.replace_with(&self.branch.results());
        self.copy(1)
    }

    fn copy(&self, side: usize) -> Op {
        self.branch.block(side).iter().find(|op| op.kind().is_loop()).expect("each side has a copy")
    }
}

/// Notes which arithmetic in the fast copy cannot wrap, since the test demands valid `bounds`.
pub fn mark_exact_arithmetic(branch: Op, bounds: &Bounds) {
    for op in branch.block(0).iter().flat_map(Op::with_descendants) {
        op.with_flag(marks::NO_WRAP, op.results().into_iter().any(|result| bounds.rules_out_wrapping(result)));
    }
}
