//! `spread-rows`: the passes of a row chain run on one group or one thread, which wastes a device on a few very long
//! rows. For such sizes the rows go in order instead, and each pass becomes a task.

use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Module};

use crate::rows::{is_row_chain, shared_loops};
use crate::{Options, Outcome, nest};

/// This many rows keep a device busy enough.
const ENOUGH_ROWS: i64 = 64;
/// A group gets through about this many elements in the time that a launch takes.
const ELEMENTS_PER_LAUNCH: i64 = 1 << 16;
/// On a nest that has its alternative.
const SPREAD: &str = "spread";

pub fn run(module: Module, _: &Options) -> Outcome {
    module.items(Kind::Func).into_iter().filter(|function| function.has("signature")).for_each(|it| visit(it.block(0)));
    Ok(())
}

fn visit(block: Block) {
    for op in block.ops().into_iter().filter(|op| op.kind() != Kind::Kernel) {
        match Loop::parallel(op) {
            Some(found) if is_row_chain(found) && !op.has(SPREAD) => add_alternative(found),
            Some(_) => {}
            None => op.blocks().into_iter().for_each(visit),
        }
    }
}

fn add_alternative(chain: Loop) {
    let b = Builder::before(chain.op());
    let (rows, length) = (nest::iterations(b, &chain.trips()), shared_loops(chain)[0].trips()[0]);
    if length.as_int().is_some_and(|length| length <= ELEMENTS_PER_LAUNCH) {
        return;
    }
    let are_few = b.and(b.less(rows, b.i64(ENOUGH_ROWS)), b.less(b.times(rows, b.i64(ELEMENTS_PER_LAUNCH)), length));
    let results = b.branch(are_few, |b, are_few| {
        let copy = Loop::of(b.clone_op(chain.op(), &mut Mapping::default())).expect("a loop");
        if are_few { nest::make_sequential(copy)[0].op() } else { copy.op().with_flag(SPREAD, true) }.results()
    });
    chain.op().replace_with(&results);
}
