//! Pairs of nests that the host runs one after the other.

use hetc_dialects::{Block, Kind, Loop, Op};

use crate::marks;

/// Offers each pair to `join`, which may put other code in the second's place, and says whether it did. Returns whether
/// any were joined.
pub fn join_neighbours(block: Block, join: &impl Fn([Loop; 2]) -> bool) -> bool {
    let (mut earlier, mut has_joined) = (None, false);
    for op in block.ops().into_iter().filter(|op| !is_preparation(*op)) {
        if !matches!(op.kind(), Kind::ParFor | Kind::Kernel) && !op.has(marks::LIKELY_TO_FAIL) {
            op.blocks().into_iter().for_each(|inner| has_joined |= join_neighbours(inner, join));
        }
        let own = Loop::parallel(op).filter(|_| op.result_count() == 0);
        match earlier.take().zip(own).is_some_and(|pair| join(pair.into())) {
            true => has_joined = true,
            false => earlier = own,
        }
    }
    has_joined
}

/// Whether a nest without results may move past it.
fn is_preparation(op: Op) -> bool {
    op.kind().is_pure() || op.kind() == Kind::Alloc
}
