//! Joins a branch with a nest, or with another branch, by copying that into both arms and fusing there.
//!
//! Two loops that `hoist-checks` gave a fast and a checked copy need only two arms between them, since the checked
//! copies serve in every case.

use hetc_dialects::par::Access;
use hetc_dialects::{Block, Builder, Kind, Mapping, Op, Value};

use super::{Fuser, cost, moves, outermost_nests};
use crate::analysis::effects::{between, captured, same_values};
use crate::marks;
use crate::simplify::simplify;

/// Copying may raise the number of nests up to this.
const MAX_NESTS: usize = 8;

impl Fuser {
    /// Builds the new branch before `second`. Its results are those of both.
    pub(super) fn join_in_arms(&mut self, first: Op, second: Op) -> Result<Op, Option<String>> {
        let too_large = || Some("copying one into the other's branches would make too much code".to_owned());
        if first.descendants().len() + second.descendants().len() > cost::MAX_OPERATIONS {
            return Err(too_large());
        }
        let opened = match [first, second].map(|op| op.has(marks::VERSIONED)) {
            [true, true] => vec![first, second],
            _ => vec![if first.kind() == Kind::If { first } else { second }],
        };
        let b = Builder::before(second).at(opened[0].location());
        b.branch(b.all(opened.iter().map(|branch| branch.operand(0))), |b, is_then| {
            let copy = |op: Op| match opened.contains(&op) {
                true => b.clone_block(op.block(usize::from(!is_then)), &[], &mut Mapping::default()),
                false => b.clone_op(op, &mut Mapping::default()).results(),
            };
            [first, second].map(copy).concat()
        });
        let joined =
            second.previous().expect("the new branch").with_flag(marks::VERSIONED, opened[0].has(marks::VERSIONED));
        self.give_arms_their_arrays(joined);
        simplify(joined);

        let before = self.reports.fusions();
        for arm in joined.blocks() {
            moves::postpone(arm, |buffer| self.users(buffer));
            self.join_statements(arm);
        }
        let [old, new] =
            [&[first, second][..], &[joined]].map(|ops| ops.iter().flat_map(|op| outermost_nests(*op)).count());
        if self.reports.fusions() > before && new <= old.max(MAX_NESTS) {
            return Ok(joined);
        }
        joined.erase();
        Err((self.reports.fusions() > before).then(too_large).flatten())
    }

    /// An array that only the branch uses is declared in each arm, so that it can vanish from one of them.
    fn give_arms_their_arrays(&self, branch: Op) {
        for alloc in captured(&[branch]).into_iter().filter_map(|value| value.defined_by(Kind::Alloc)) {
            let buffer = alloc.result(0);
            let is_new = between(branch, alloc.parent_block().owner()).all(|outer| outer.kind() == Kind::If);
            if !is_new || !self.users(buffer).into_iter().all(|user| branch.contains(user)) {
                continue;
            }
            let declare = |arm: Block| {
                let own = Builder::at_start(arm).clone_op(alloc, &mut Mapping::default()).result(0);
                arm.iter().for_each(|op| buffer.replace_uses_inside(op, own));
                adopt_axes(own, branch);
            };
            branch.blocks().into_iter().for_each(declare);
        }
    }
}

/// A flat array that is only ever seen as rows may as well be declared so.
fn adopt_axes(buffer: Value, branch: Op) -> Option<()> {
    let accesses: Vec<_> = buffer.users().into_iter().map(Access::of).collect::<Option<_>>()?;
    let (alloc, shape) = (buffer.definition()?, &accesses.first()?.address.shape);
    let agrees = |access: &Access| {
        same_values(&access.address.shape, shape) && access.ty.bytes() as i64 == alloc.get("element_bytes").as_i64()
    };
    let is_fixed = !shape.iter().any(|size| size.is_defined_inside(branch));
    (is_fixed && shape.len() > alloc.operand_count() && accesses.iter().all(agrees)).then(|| alloc.set_operands(shape))
}
