//! Moves checks up past the nests before them. A callee's check that two sizes agree then also speaks for the
//! nests that made its arguments, and their ranges become one.

use hetc_dialects::{Block, Builder, Kind, Op};
use indexmap::IndexSet;

use crate::analysis::effects::holds;

/// Checks keep their order, since one may compute from values that an earlier one vouches for.
pub fn advance(block: Block) {
    // The statements since the last one that no check may pass.
    let mut passable: IndexSet<Op> = IndexSet::new();
    for op in block.statements() {
        if op.kind() != Kind::Kernel {
            op.blocks().into_iter().for_each(advance);
        }
        if op.kind() == Kind::Check {
            let mut needed = IndexSet::new();
            collect_sources(op, &passable, &mut needed);
            if passable.iter().any(|other| holds(*other, &[Kind::ParFor]))
                && needed.iter().all(|source| *source == op || source.kind().is_pure())
            {
                passable.retain(|other| !needed.contains(other));
                needed.into_iter().for_each(|moved| Builder::before(passable[0]).insert(moved));
            } else {
                passable.clear();
            }
        } else if holds(op, &[Kind::Print, Kind::While]) {
            passable.clear();
        } else {
            passable.insert(op);
        }
    }
}

/// The operation, after those of `among` that it computes from.
fn collect_sources(op: Op, among: &IndexSet<Op>, found: &mut IndexSet<Op>) {
    for source in op.operands().into_iter().filter_map(|operand| operand.definition()) {
        if among.contains(&source) && !found.contains(&source) {
            collect_sources(source, among, found);
        }
    }
    found.insert(op);
}
