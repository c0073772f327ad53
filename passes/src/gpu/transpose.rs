//! Shared-memory tiles for nests that read some arrays along one counter, and write along another.
//!
//! A group first fetches its tile of the *crosswise* loads, with neighbouring threads along the counter that suits
//! those. It then runs the iterations with neighbouring threads along the last counter.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Predicate, Value};

use super::Kernels;
use super::kernel::THREADS;
use crate::analysis::effects::{holds, slice, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::nest;
use crate::tuning::GPU_TRANSPOSE_SIDE;

/// The sides that a tile may have, best first.
const SIDES: [i64; 2] = [64, 32];
const MAX_SHARED_BYTES: u64 = 20 << 10;
const MAX_OPERATIONS: usize = 96;

struct Transposition {
    nest: Loop,
    /// The counter along which the crosswise loads are contiguous, and the last.
    axes: [usize; 2],
    crosswise: Vec<Access>,
    side: i64,
}

/// If the nest transposes, tiles it for the sizes that fill a tile. The nest stays for the others.
pub fn tile(nest: Loop, kernels: &mut Kernels) {
    let Some(found) = Transposition::of(nest, kernels.tuning.get(&GPU_TRANSPOSE_SIDE)) else { return };
    let (b, mut shape) = (Builder::before(nest.op()), nest.trips());
    let fits = b.all(found.axes.map(|axis| b.compare(Predicate::Sge, shape[axis], b.i64(found.side))));
    for axis in found.axes {
        shape[axis] = b.divide_up(nest::iterations(b, &shape[axis..=axis]), b.i64(found.side));
    }
    let groups = nest::iterations(b, &shape);
    b.branch(b.and(fits, b.less(groups, b.i64(i32::MAX.into()))), |b, suits| {
        if suits {
            _ = kernels.dispatch(b, groups, THREADS, |b| found.build(b, &shape))
        } else {
            b.insert(nest.op())
        }
        Vec::new()
    });
}

impl Transposition {
    fn of(nest: Loop, longest_side: i64) -> Option<Self> {
        let (op, last) = (nest.op(), nest.depth() - 1);
        let ops = op.descendants();
        let is_plain =
            !ops.iter().any(|op| op.kind().is_loop()) && !holds(op, &[Kind::Alloc, Kind::Check, Kind::Print]);
        if op.result_count() > 0 || ops.len() > MAX_OPERATIONS || !is_plain {
            return None;
        }
        let (written, along) = (written_buffers(op), Variation::of(nest.counters()[last]));
        let is_fetchable = |load: &Access| {
            !written.contains(&load.buffer())
                && along.stride(load) == Stride::Far
                && load
                    .address
                    .operands()
                    .into_iter()
                    .flat_map(|it| slice(it, op))
                    .all(|source| source.kind().is_pure())
        };
        let loads: Vec<_> = nest.body().iter().filter_map(Access::of).filter(is_fetchable).collect();
        (0..last).rev().find_map(|axis| {
            let across = Variation::of(nest.counters()[axis]);
            let crosswise: Vec<_> = loads.iter().filter(|load| across.stride(load) == Stride::Unit).cloned().collect();
            let bytes: u64 = crosswise.iter().map(|load| load.ty.bytes()).sum();
            let fits = |side: &i64| bytes > 0 && bytes * (side * (side + 1)) as u64 <= MAX_SHARED_BYTES;
            let side = SIDES.into_iter().filter(|side| *side <= longest_side).find(fits)?;
            Some(Self { nest, axes: [axis, last], crosswise, side })
        })
    }

    /// A tile at the edge moves back to lie wholly inside, and runs only the iterations that are its own.
    fn build(&self, b: Builder, shape: &[Value]) {
        let (nest, side) = (self.nest, b.i64(self.side));
        let tile = b.delinearize(b.grid_position(Kind::BlockId), shape);
        let own_from = self.axes.map(|axis| b.times(tile[axis], side));
        let origin = [0, 1].map(|at| b.min(own_from[at], b.minus(nest.trips()[self.axes[at]], side)));
        let mapping_at = |b: Builder, offsets: [Value; 2]| {
            let (mut counters, mut mapping) = (tile.clone(), Mapping::default());
            (0..2).for_each(|at| counters[self.axes[at]] = b.plus(origin[at], offsets[at]));
            mapping.set_all(&nest.counters(), &counters);
            mapping
        };
        // The padding puts a column's elements in different banks.
        let padded = [side, b.i64(self.side + 1)];
        let stages: Vec<_> = self.crosswise.iter().map(|load| b.shared("tile", &padded, load.ty)).collect();
        let thread = b.grid_position(Kind::ThreadId);
        let (slow, fast) = (b.quotient(thread, side), b.remainder(thread, side));
        let (stride, turns) = (THREADS / self.side, self.side * self.side / THREADS);

        let mut fetched = Vec::new();
        for turn in 0..turns {
            let offsets = [fast, b.plus(slow, b.i64(turn * stride))];
            for (load, stage) in self.crosswise.iter().zip(&stages) {
                let mut mapping = mapping_at(b, offsets);
                b.clone_ops(&slice(load.op.result(0), nest.op()), &mut mapping);
                fetched.push((mapping.get(load.op.result(0)), Address::new(*stage, &offsets, &padded)));
            }
        }
        fetched.iter().for_each(|(value, home)| _ = b.store(*value, home));
        b.barrier();
        let each = b.repeat(b.i64(turns), |b, turn| {
            let offsets = [b.plus(slow, b.times(turn, b.i64(stride))), fast];
            let is_own = [0, 1].map(|at| b.compare(Predicate::Sge, b.plus(origin[at], offsets[at]), own_from[at]));
            b.when(b.all(is_own), |b| {
                let mut mapping = mapping_at(b, offsets);
                for op in nest.body().statements() {
                    let copy = Access::of(b.clone_op(op, &mut mapping));
                    let stage = self.crosswise.iter().position(|load| load.op == op).map(|at| stages[at]);
                    copy.zip(stage)
                        .into_iter()
                        .for_each(|(it, stage)| it.redirect(&Address::new(stage, &offsets, &padded)));
                }
            });
        });
        each.op().set_attr(UNROLL, Attr::i64(4));
    }
}
