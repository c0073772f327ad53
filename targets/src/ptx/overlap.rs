//! Programmatic dependent launch, with which a kernel starts before the one ahead of it in its stream has ended.
//!
//! The main module must load on older cards too, so these instructions are comments, which the runtime turns on.

use hetc_abi::call::status;
use hetc_dialects::{Kind, Op, Type, Value};

use super::GLOBAL;
use crate::llvm::{Function, emit};

/// The runtime removes this, on a card that has the instruction after it.
const FROM_SM_90: &str = "//sm_90 ";
const LEAVE_IF_FAILED: &str = "{ .reg .b64 w; .reg .pred p; ld.global.u64 w, [$0]; setp.ne.u64 p, w, 0; @p exit; }";

/// Waits for the earlier kernels, and leaves if one has failed. The next may start once every group has got so far.
///
/// NVIDIA's assembler moves loads of read-only arrays above a bare wait. It cannot move one above an exit that depends on
/// a later load, so a kernel that waits looks at the status even where none can fail.
pub fn await_earlier(f: &mut Function, op: Op, any_can_fail: bool) {
    let (place, prefix) = (f.word_at(GLOBAL, "%status", status::FAILED), if any_can_fail { "" } else { FROM_SM_90 });
    let [wait, admit] = ["wait", "launch_dependents"].map(|action| format!("{FROM_SM_90}griddepcontrol.{action};"));
    let text = format!("{wait}\\0A{admit}\\0A{prefix}{LEAVE_IF_FAILED}");
    let inputs: Vec<_> = [place].into_iter().chain(worked_out_before(op).map(|value| f.typed(value))).collect();
    emit!(
        f,
        "call void asm sideeffect \"{text}\", \"{}~{{memory}}\"({})",
        "l,".repeat(inputs.len()),
        inputs.join(", ")
    );
}

/// The words that a thread computes before it waits and uses afterwards. As inputs of the wait, LLVM cannot sink them.
fn worked_out_before(wait: Op) -> impl Iterator<Item = Value> {
    let statement = wait.parent().filter(|outer| outer.kind() == Kind::If).unwrap_or(wait);
    let block = statement.parent_block();
    let is_later =
        move |user: &Op| user.ancestor_in(block).is_some_and(|it| it != statement && statement.is_before(it));
    let earlier = block.iter().take_while(move |op| *op != statement).flat_map(Op::results);
    earlier.filter(move |value| value.ty() == Type::i64() && !value.is_constant() && value.users().iter().any(is_later))
}
