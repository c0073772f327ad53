//! An explicit kernel's three axes of groups and of threads, laid out on the one axis that dispatches have.

use hetc_dialects::{Builder, Kind, Loop};

use super::Kernels;
use crate::nest;
use crate::overflow::{add_overflow_parameter, overflow_bytes};
use crate::rows::device_scratch;

pub fn build(kernel: Loop, kernels: &mut Kernels) {
    let (b, trips) = (Builder::before(kernel.op()), kernel.trips());
    let (groups, threads) = trips.split_at(3);
    let count = nest::iterations(b, groups);
    let built = kernels.dispatch(b, count, nest::group_size(kernel), |b| {
        let ids = [(Kind::BlockId, groups), (Kind::ThreadId, threads)].map(|(id, shape)| {
            // Leading axes of one cost no division.
            let unused = shape[..2].iter().take_while(|size| size.as_int() == Some(1)).count();
            [vec![b.i64(0); unused], b.delinearize(b.grid_position(id), &shape[unused..])].concat()
        });
        b.absorb_block(kernel.body(), &ids.concat());
    });
    if let Some((bytes, dispatch)) = overflow_bytes(built).zip(kernel.op().previous()) {
        let before = Builder::before(dispatch);
        let memory = device_scratch(before, "overflow", count, bytes);
        dispatch.set_operands(&[dispatch.operands(), vec![memory]].concat());
        b.effect(Kind::Free, &[memory]);
        add_overflow_parameter(built, bytes);
    }
    kernel.op().erase();
}
