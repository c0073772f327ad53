//! `block-rows`: runs a loop such as Gram-Schmidt's in blocks of steps on a GPU.
//!
//! Each step of such a [`sweep`] *finishes* its own row of a table, and then *updates* every later row by it. Rows do not
//! meet otherwise, so one can take several updates while it stays in registers. There is one [`kernel`] for each block.

mod kernel;
mod sweep;

use hetc_dialects::{Builder, Kind, Loop, Module, Op, Predicate};
use sweep::Sweep;

use crate::analysis::effects::is_on_host;
use crate::device::has_one_gpu;
use crate::slices::{MAX_ROWS, THREADS};
use crate::{Options, Outcome, join_launches, marks};

/// The elements that a thread holds, of all its rows.
const HELD: i64 = 64;
/// A kernel with fewer rows takes longer ones.
const ROWS: [i64; 2] = [MAX_ROWS, 2];
/// On a loop that has its alternative.
const SWEPT: &str = "swept";

pub fn run(module: Module, options: &Options) -> Outcome {
    let entries = module.items(Kind::Func).into_iter().filter(|function| function.has("signature"));
    let loops = entries.filter(|_| options.gpu && !options.no_fusion).flat_map(Op::descendants);
    let is_open = |op: &Op| op.kind() == Kind::For && !op.has(SWEPT) && !op.has(marks::FENCED) && is_on_host(*op);
    for steps in loops.filter(is_open).filter_map(Loop::of) {
        Sweep::of(steps).inspect(|sweep| add_alternative(sweep, &ROWS, options.strict_float));
    }
    Ok(())
}

fn add_alternative(sweep: &Sweep, heights: &[i64], strict_float: bool) {
    let Some((rows, others)) = heights.split_first() else { return };
    let (b, steps) = (Builder::before(sweep.steps.op()), sweep.steps.trips()[0]);
    let orders =
        [[b.i64(1), steps], [steps, sweep.end], [b.i64(1), sweep.length], [sweep.length, b.i64(HELD / rows * THREADS)]];
    let sizes = [[sweep.end, sweep.shape[0]], [sweep.length, sweep.shape[1]]];
    let fits = b.all(orders.into_iter().chain(sizes).map(|[x, y]| b.compare(Predicate::Sle, x, y)));
    b.branch(b.and(has_one_gpu(b), fits), |b, fits| {
        if fits {
            let blocks = b.repeat(b.plus(b.divide_up(steps, b.i64(*rows)), b.i64(1)), |b, block| {
                kernel::launch(b, sweep, b.times(block, b.i64(*rows)), [*rows, HELD / rows], strict_float);
            });
            blocks.op().with_flag(join_launches::LAUNCHED, true);
        } else {
            b.insert(sweep.steps.op().with_flag(SWEPT, true));
        }
        Vec::new()
    });
    add_alternative(sweep, others, strict_float);
}
