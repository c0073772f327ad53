//! Gives two products with a common operand one pass on a GPU, for the sizes at which neither has tiles to lose: those
//! of a matrix and a vector. Each is then too short to hide the start and the end of its kernel.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Loop, Mapping, Op, Value};

use super::cost;
use crate::analysis::effects::{same_values, written_buffers};
use crate::contraction::is_product;
use crate::device::has_one_gpu;
use crate::nest::kernel::for_one_gpu;
use crate::nest::neighbours::join_neighbours;
use crate::rows::Rows;
use crate::simplify::simplify;

/// From so many vectors on, a product may have tiles.
const TILED_ROWS: i64 = 3;

pub fn in_function(function: Op) {
    let join = |nests: [Loop; 2]| {
        let [first, second] = nests.map(|nest| Rows::of(nest).filter(|_| nest.depth() == 2).filter(is_plain_sum));
        first.zip(second).map(<[Rows; 2]>::from).filter(can_join).map(|twins| add_alternative(&twins)).is_some()
    };
    if join_neighbours(function.block(0), &join) {
        simplify(function);
    }
}

fn is_plain_sum(rows: &Rows) -> bool {
    rows.inner.op().result_count() == 1 && rows.is_plain()
}

fn can_join([first, second]: &[Rows; 2]) -> bool {
    let (written, overwritten) = (written_buffers(first.nest.op()), written_buffers(second.nest.op()));
    let is_at_hand = |access: &Access| !written.contains(&access.buffer()) || stored(first, second, access).is_some();
    let [left, right] = [first, second].map(|rows| Access::within(rows.inner.op()));
    same_values(&first.nest.trips(), &second.nest.trips())
        && same_values(&first.inner.trips(), &second.inner.trips())
        && left.iter().any(|one| right.iter().any(|other| one.buffer() == other.buffer()))
        && Access::within(first.nest.op()).iter().all(|access| !overwritten.contains(&access.buffer()))
        && Access::within(second.nest.op()).iter().all(is_at_hand)
        && cost::check_size([first.nest, second.nest]).is_ok()
        && is_product(first.nest)
        && is_product(second.nest)
}

/// What a load after the second's sum gets, if the same cell of the first stores it.
fn stored(first: &Rows, second: &Rows, load: &Access) -> Option<Value> {
    let mut counters = Mapping::default();
    counters.set_all(&second.nest.counters(), &first.nest.counters());
    first.store_for(load, &counters).filter(|_| second.epilogue.contains(&load.op)).map(|store| store.op.operand(0))
}

fn add_alternative(twins: &[Rows; 2]) {
    let (b, trips) = (Builder::before(twins[1].nest.op()), twins[0].nest.trips());
    let is_thin = b.less(b.min(trips[0], trips[1]), b.i64(TILED_ROWS));
    b.branch(b.and(has_one_gpu(b), is_thin), |b, joins| {
        match joins {
            true => _ = for_one_gpu(join(b, twins).op()),
            false => twins.iter().for_each(|rows| b.insert(rows.nest.op())),
        }
        Vec::new()
    });
}

fn join(b: Builder, twins: &[Rows; 2]) -> Loop {
    let [first, second] = twins;
    b.par_for(&first.nest.trips(), &[], &[], |b, cell, _| {
        let mut mappings = twins.each_ref().map(|rows| rows.begin(b, cell));
        let inits = [0, 1].map(|side| mappings[side].get(twins[side].inner.inits()[0]));
        let reductions = [first.inner.reductions(), second.inner.reductions()].concat();
        let sums = b.par_for(&first.inner.trips(), &reductions, &inits, |b, step, carried| {
            let each =
                |side: usize| b.clone_block(twins[side].inner.body(), &[step[0], carried[side]], &mut mappings[side]);
            [0, 1].map(each).concat()
        });
        let ([mut early, mut late], sums) = (mappings, sums.op().results());
        first.end(b, &sums[..1], &mut early);
        late.set(second.inner.op().result(0), sums[1]);
        for &op in &second.epilogue {
            match Access::of(op).and_then(|load| stored(first, second, &load)) {
                Some(value) => late.set(op.result(0), early.get(value)),
                None => _ = b.clone_op(op, &mut late),
            }
        }
        Vec::new()
    })
}
