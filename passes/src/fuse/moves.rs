//! `x = f(x)` leaves its result in a temporary, and then moves that into `x`. Later statements can as well use
//! the temporary, so the move goes to the end of its block, and no longer stands between two nests.

use hetc_dialects::{Block, Builder, Kind, Op, Value};

use crate::marks;

pub fn postpone(block: Block, users: impl Fn(Value) -> Vec<Op>) {
    for op in block.ops().into_iter().filter(|op| is_move(*op)) {
        let (source, target) = (op.operand(0), op.operand(1));
        let is_own = |buffer: Value| buffer.defined_by(Kind::Alloc).is_some() && buffer.block() == block;
        let is_later = |user: &Op| user.ancestor_in(block).is_some_and(|other| other != op && op.is_before(other));
        if source == target || !is_own(source) || users(source).iter().any(is_later) {
            continue;
        }
        for (user, position) in target.uses().into_iter().filter(|(user, _)| is_later(user)) {
            user.set_operand(position, source);
        }
        if is_own(target) { op.erase() } else { Builder::before(block.terminator()).insert(op) }
    }
}

/// Whether the operation gives its second buffer the contents of its first, which is not read again.
pub fn is_move(op: Op) -> bool {
    op.kind() == Kind::Move || op.kind() == Kind::Swap && op.has(marks::CONSUME)
}
