//! An explicit kernel's three axes of groups and of threads, laid out on the one axis that dispatches have.
//!
//! Arrays beyond what every device allows a thread live in device memory. If those of all groups would take too
//! much of it, the groups run in several dispatches.

mod registers;

use hetc_dialects::plan::RESIDENT_GROUPS;
use hetc_dialects::{Builder, Kind, Loop, Op, Value};

use super::Kernels;
use super::scratch::Scratch;
use crate::overflow::{add_overflow_parameter, overflow_bytes};
use crate::rows::device_scratch;
use crate::{marks, nest, wavefront};

/// The most that NVIDIA's Vulkan driver is known to give a thread.
const THREAD_STACK_BYTES: u64 = 8000;
/// Software drivers keep the arrays of a whole group on one stack.
const GROUP_STACK_BYTES: u64 = 4 << 20;

pub fn build(kernel: Loop, kernels: &mut Kernels) {
    if kernel.op().has(wavefront::CPU_ONLY) {
        return kernel.op().erase();
    }
    let (b, threads) = (Builder::before(kernel.op()), nest::group_size(kernel));
    let count = nest::iterations(b, &kernel.trips()[..3]);
    let scratch = Scratch::beyond_stack(kernel, THREAD_STACK_BYTES.min(GROUP_STACK_BYTES / threads as u64));
    if scratch.is_empty() {
        dispatch(b, kernel, kernels, [b.i64(0), count], |_| {});
    } else {
        let threads = b.i64(threads);
        let resident = scratch.limit_groups(b, count, threads);
        let slices = b.times(resident, threads);
        let buffers = scratch.allocate(b, slices, slices);
        b.repeat(b.divide_up(count, b.max(resident, b.i64(1))), |b, turn| {
            let first = b.times(turn, resident);
            dispatch(b, kernel, kernels, [first, b.min(resident, b.minus(count, first))], |b| {
                let slice = b.plus(b.times(b.grid_position(Kind::BlockId), threads), b.grid_position(Kind::ThreadId));
                scratch.redirect(&buffers, slice, slice);
            });
        });
        buffers.into_iter().for_each(|buffer| _ = b.effect(Kind::Free, &[buffer]));
    }
    kernel.op().erase();
}

/// Runs `count` groups from `first` on. `prepare` builds at the start of the kernel.
fn dispatch(
    b: Builder,
    kernel: Loop,
    kernels: &mut Kernels,
    [first, count]: [Value; 2],
    prepare: impl FnOnce(Builder),
) {
    let trips = kernel.trips();
    let (groups, threads) = trips.split_at(3);
    let built = kernels.dispatch(b, count, nest::group_size(kernel), |b| {
        prepare(b);
        let [group, thread] = [Kind::BlockId, Kind::ThreadId].map(|id| b.grid_position(id));
        let ids = [(b.plus(group, first), groups), (thread, threads)].map(|(id, shape)| {
            // Leading axes of one cost no division.
            let unused = shape[..2].iter().take_while(|size| size.as_int() == Some(1)).count();
            [vec![b.i64(0); unused], b.delinearize(id, &shape[unused..])].concat()
        });
        b.absorb_block(kernel.body(), &ids.concat());
    });
    registers::unroll_loops_over_arrays(built.with_flag(marks::OVERLAPS, kernel.op().has(marks::OVERLAPS)));
    kernel.op().attr(RESIDENT_GROUPS).into_iter().for_each(|groups| built.set_attr(RESIDENT_GROUPS, groups));
    let is_it = |op: &Op| op.kind() == Kind::Dispatch && op.callee() == built.symbol();
    if let Some((bytes, dispatch)) = overflow_bytes(built).zip(b.block().iter().find(is_it)) {
        let memory = device_scratch(Builder::before(dispatch), "overflow", count, bytes);
        dispatch.set_operands(&[dispatch.operands(), vec![memory]].concat());
        b.effect(Kind::Free, &[memory]);
        add_overflow_parameter(built, bytes);
    }
}
