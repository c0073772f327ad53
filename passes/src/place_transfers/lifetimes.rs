//! Frees each buffer as soon as nothing can use it, so that the runtime's pools give its memory to the next.

use hetc_dialects::par::is_managed;
use hetc_dialects::{Block, Builder, Kind, Op, Value};

use crate::analysis::effects::holds;

pub fn free_buffers(entry: Op) {
    let allocs = entry.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc && is_managed(op.result(0)));
    allocs.for_each(|alloc| free_in(alloc.parent_block(), alloc.result(0), &alloc.result(0).users()));

    // An argument is the caller's, but its copy on the device may make room for a later task.
    let body = entry.block(0);
    let Some(last_task) = body.iter().filter(|op| holds(*op, &[Kind::Launch])).last() else { return };
    for argument in body.arguments().into_iter().filter(|argument| argument.ty().is_buffer()) {
        let users: Vec<_> = argument.users().into_iter().filter(|user| super::takes_buffers(*user)).collect();
        if let Some(last) = last_statement(body, &users).filter(|last| last.is_before(last_task)) {
            Builder::after(last).effect(Kind::Free, &[argument]);
        }
    }
}

fn free_in(block: Block, buffer: Value, users: &[Op]) {
    match last_statement(block, users) {
        None => _ = Builder::at_start(block).effect(Kind::Free, &[buffer]),
        Some(last) if last.kind().is_terminator() => {}
        // Only a task can gain from memory that a branch frees early.
        Some(last) if last.kind() == Kind::If && holds(last, &[Kind::Launch]) => {
            last.blocks().into_iter().for_each(|arm| free_in(arm, buffer, users));
        }
        Some(last) => _ = Builder::after(last).effect(Kind::Free, &[buffer]),
    }
}

fn last_statement(block: Block, users: &[Op]) -> Option<Op> {
    let statements = users.iter().filter_map(|user| user.ancestor_in(block));
    statements.reduce(|last, other| if other != last && last.is_before(other) { other } else { last })
}
