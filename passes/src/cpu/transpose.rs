//! Tiles for nests that walk some arrays along their last counter and others along an earlier one. A tile uses all of
//! each cache line before the line is displaced.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op};

use super::Workers;
use super::chunks::{self, Code};
use crate::analysis::stride::{Stride, Variation};
use crate::nest;

/// Along the earlier counter and the last.
const SIDES: [i64; 2] = [64, 16];
/// A smaller plane stays in the cache.
const MIN_PLANE: i64 = 1 << 14;
const MAX_OPERATIONS: usize = 96;

/// If the nest transposes, tiles it for large sizes. It stays for the others.
pub fn tile(nest: Loop, workers: &mut Workers) {
    let Some(axes) = crossing_axes(nest) else { return };
    let (b, trips, sides) = (Builder::before(nest.op()), nest.trips(), SIDES);
    let fills = [0, 1].map(|at| b.less(b.i64(sides[at] - 1), trips[axes[at]]));
    let is_large = b.less(b.i64(MIN_PLANE), nest::iterations(b, &axes.map(|axis| trips[axis])));
    b.branch(b.and(b.all(fills), is_large), |b, suits| {
        if !suits {
            b.insert(nest.op());
            return Vec::new();
        }
        let (mut tiles, sides) = (trips.clone(), sides.map(|side| b.i64(side)));
        (0..2).for_each(|at| tiles[axes[at]] = b.divide_up(trips[axes[at]], sides[at]));
        let tiled = b.par_for(&tiles, &[], &[], |b, tile, _| {
            let starts = [0, 1].map(|at| b.times(tile[axes[at]], sides[at]));
            let counts = [0, 1].map(|at| b.min(sides[at], b.minus(trips[axes[at]], starts[at])));
            b.repeat(counts[0], |b, row| {
                b.repeat(counts[1], |b, column| {
                    let mut counters = tile.to_vec();
                    (counters[axes[0]], counters[axes[1]]) = (b.plus(starts[0], row), b.plus(starts[1], column));
                    b.clone_block(nest.body(), &counters, &mut Mapping::default());
                });
            });
            Vec::new()
        });
        chunks::fork_as(
            tiled,
            chunks::chunks_for(Builder::before(tiled.op()), tiled, workers.tuning),
            Code::Compact,
            workers,
        );
        Vec::new()
    });
}

fn crossing_axes(nest: Loop) -> Option<[usize; 2]> {
    let (ops, last) = (nest.op().descendants(), nest.depth() - 1);
    let is_heavy = |op: &Op| op.kind().is_loop() || op.kind() == Kind::Call;
    (nest.op().result_count() == 0 && ops.len() <= MAX_OPERATIONS && !ops.iter().any(is_heavy)).then_some(())?;
    let (accesses, along) = (Access::within(nest.op()), Variation::of(nest.counters()[last]));
    let crosses = |axis: &usize| {
        let across = Variation::of(nest.counters()[*axis]);
        accesses.iter().any(|access| along.stride(access) == Stride::Far && across.stride(access) == Stride::Unit)
    };
    (0..last).rev().find(crosses).map(|axis| [axis, last])
}
