//! The edges of `@no_fusion` statements.

use hetc_dialects::{Builder, Kind, Op};

use crate::marks;

/// Moves each fence out of the loops and branches in which it separates nothing, so that it spoils no nest.
pub fn lift(function: Op) {
    let has_loop = |op: Op| op.with_descendants().iter().any(|inner| inner.kind().is_loop());
    for fence in function.descendants().into_iter().filter(|op| op.kind() == Kind::Fence) {
        fence
            .ancestors()
            .filter(|outer| outer.kind() == Kind::For)
            .for_each(|it| _ = it.with_flag(marks::FENCED, true));
        while let Some(parent) = fence.parent().filter(|parent| *parent != function) {
            let is_first = !std::iter::successors(fence.previous(), |op| op.previous()).any(has_loop);
            let is_last = !std::iter::successors(fence.next(), |op| op.next()).any(has_loop);
            match parent.kind().is_loop() || !has_loop(parent) {
                true if is_first => Builder::before(parent).insert(fence),
                true if is_last => Builder::after(parent).insert(fence),
                _ => break,
            }
        }
    }
}
