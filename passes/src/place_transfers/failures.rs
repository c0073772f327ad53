//! The host runs ahead of a GPU, and learns of a failed check only when it next waits. Most of its work does no harm
//! meanwhile. This makes it wait before work that the refused data could send into an endless loop or out of bounds.

use std::collections::HashMap;

use hetc_dialects::{Block, Builder, Kind, Op};

use crate::analysis::effects::{holds, is_steered_by_data, lacks_checks};

pub fn await_checks(entry: Op, tasks: &HashMap<String, Op>) {
    let can_fail = |op: &Op| op.kind() == Kind::Launch && holds(tasks[&op.callee()], &[Kind::Check]);
    let launches: Vec<_> = entry.descendants().into_iter().filter(can_fail).collect();
    match launches.first() {
        None => {}
        Some(first) if lacks_checks(*first) => {
            launches.into_iter().for_each(|launch| _ = Builder::after(launch).effect(Kind::AwaitChecks, &[]));
        }
        Some(_) => guard_loops(entry.block(0)),
    }
}

/// The runtime itself looks now and then in a loop that goes on launching.
fn guard_loops(block: Block) {
    for op in block.ops() {
        let launches = holds(op, &[Kind::Launch]);
        let may_spin = op.kind() == Kind::While || op.kind().is_loop() && !launches && is_steered_by_data(op);
        if may_spin {
            Builder::before(op).effect(Kind::AwaitChecks, &[]);
        }
        if launches || !op.kind().is_loop() {
            op.blocks().into_iter().for_each(guard_loops);
        }
    }
}
