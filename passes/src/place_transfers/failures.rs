//! The host runs ahead of a GPU, and learns of a failed check only when it next waits. Most of its work does no harm
//! meanwhile. This makes it wait before work that the refused data could send into an endless loop or out of bounds.

use std::collections::HashMap;

use hetc_dialects::{Block, Builder, Kind, Op, Type, Value};

use crate::analysis::effects::{holds, is_steered_by_data, lacks_checks};

/// A power of two.
const ITERATIONS_BETWEEN_WAITS: i64 = 4096;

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

fn guard_loops(block: Block) {
    for op in block.ops() {
        let launches = holds(op, &[Kind::Launch]);
        let may_spin = op.kind().is_loop() && is_steered_by_data(op);
        if may_spin && (op.kind() == Kind::While || !launches) {
            Builder::before(op).effect(Kind::AwaitChecks, &[]);
        }
        if launches || !op.kind().is_loop() {
            op.blocks().into_iter().for_each(guard_loops);
        }
        // The runtime looks now and then while launches go on, but a loop may stop launching.
        if may_spin && launches {
            let (body, count) = counted_body(op);
            let (b, last) = (Builder::at_start(body), ITERATIONS_BETWEEN_WAITS - 1);
            b.when(b.equal(b.and(count, b.i64(last)), b.i64(last)), |b| _ = b.effect(Kind::AwaitChecks, &[]));
        }
    }
}

/// A loop's body, and the number of its iteration. A `while` is given a counter.
fn counted_body(repetition: Op) -> (Block, Value) {
    if repetition.kind() != Kind::While {
        return (repetition.block(0), repetition.block(0).argument(0));
    }
    let counted = repetition.extend(&[Builder::before(repetition).i64(0)], &[Type::i64()]);
    let [_, body] = [0, 1].map(|step| {
        let block = counted.block(step);
        let (count, b) = (block.add_argument(Type::i64()), Builder::before(block.terminator()));
        block.terminator().set_operands(&[block.yielded(), vec![b.plus(count, b.i64(step as i64))]].concat());
        (block, count)
    });
    body
}
