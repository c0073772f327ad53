//! Makes the steps of a [`Sweep`], such as Floyd and Warshall's, in blocks, with one pass over the tables for each.
//!
//! At step k a cell reads row k and column k: as they were before the step if it comes before their own update, and
//! otherwise as they are after it. For each k of a block, a small nest brings that row and column up to date, and saves
//! both versions. Every cell then takes the whole block of steps from those. Away from the block's own rows and columns
//! the versions are the same at each step, so a quadrant is a contraction. Each cell thus goes through exactly the
//! source's operations, whatever they are. A GPU does without the small nests: see [`cross`].

mod cross;
mod extremes;
mod sweep;

use hetc_dialects::par::{Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Op, Value};
use indexmap::IndexMap;
use sweep::{Operand, Sweep};

use super::judge_again;
use crate::analysis::accumulator::{Chain, Update};
use crate::device::has_one_gpu;
use crate::simplify::simplify;
use crate::{marks, nest, promote_scalars};

/// More steps save passes over the tables, but more of the work is then outside the quadrants.
const BLOCK_STEPS: i64 = 64;

pub fn suits(nest: Loop) -> bool {
    nest.trips()[0].as_int().is_none_or(|steps| steps > BLOCK_STEPS) && Sweep::of(nest).is_some()
}

/// Returns whether it replaced the loop. One that a single thread or group runs would gain nothing.
pub fn rewrite(nest: Loop) -> bool {
    let is_shared_out = nest.op().ancestors().any(|outer| outer.has(marks::INDEPENDENT));
    let Some(sweep) = Sweep::of(nest).filter(|_| !is_shared_out) else { return false };
    let b = Builder::before(nest.op());
    let (size, length) = (b.max(nest.trips()[0], b.i64(0)), b.i64(BLOCK_STEPS));
    let (shape, mut saved) = ([b.i64(2), b.min(length, size), size], IndexMap::new());
    for Operand { table, side, .. } in sweep.operands() {
        let (name, ty) = (source_name(sweep.tables[table].buffer()), sweep.tables[table].ty());
        saved.entry((table, side)).or_insert_with(|| b.alloc(&name, &shape, ty.bytes()));
    }
    let each_block = b.repeat(b.divide_up(size, length), |b, number| {
        let first = b.times(number, length);
        let block = Block { sweep: &sweep, saved: &saved, shape, first, steps: b.min(length, b.minus(size, first)) };
        let has_cross = if cross::suits(&block) { has_one_gpu(b) } else { b.bool(false) };
        if !has_cross.is_constant() {
            b.when(has_cross, |b| cross::build(b, &block));
        }
        b.repeat(b.select(has_cross, b.i64(0), block.steps), |b, step| block.save(b, step));
        block.update_all(b, has_cross);
    });
    nest.op().erase();
    promote_scalars::promote_in(each_block.op());
    simplify(each_block.op());
    // Only the quadrants' fold, the second of three, is worth making a reduction. Sharing the others out would cost
    // more launches.
    let is_fold = |op: &Op| op.result_count() > 0 && !op.ancestors().any(|outer| outer.kind() == Kind::Kernel);
    let mut folds = each_block.op().descendants().into_iter().filter(is_fold).filter_map(Loop::of);
    if let Some(fold) = folds.nth(1).filter(|fold| fold.op().result_count() == 1) {
        extremes::make_plain(fold);
        // Tracking the order of ties would cost more than keeping it. The source has no sum of floats to regroup.
        if Chain::of_carried(fold, 0).is_ok_and(|chain| matches!(chain.update, Update::Plain(_))) {
            judge_again(fold.op(), true);
        }
    }
    true
}

struct Block<'a> {
    sweep: &'a Sweep,
    /// For a table and a side: by version, step and position, the operands that the block's steps read.
    saved: &'a IndexMap<(usize, usize), Value>,
    shape: [Value; 3],
    first: Value,
    steps: Value,
}

/// What is known of where cells lie, which decides the versions that they read.
#[derive(Clone, Copy)]
enum Versions {
    /// For each side, 1 if they lie after the block and 0 if before it.
    Quadrant([Value; 2]),
    /// The steps all come before this k.
    Before(Value),
    Any,
}

impl Block<'_> {
    /// The tables are still as the block found them, so the row and the column first take the earlier steps.
    fn save(&self, b: Builder, step: Value) {
        let (sweep, k) = (self.sweep, b.plus(self.first, step));
        nest::independent_loops(b, &[self.size()], |b, along| {
            let positions = [[along[0], k], [k, along[0]], [k, k]];
            let all = self.advance(b, &positions, step, Versions::Before(k));
            let old: Vec<_> = all.chunks(sweep.tables.len()).collect();
            for side in 0..2 {
                let new = self.renew(b, k, side, along[0], [old[side], old[2]]);
                self.keep(b, step, side, along[0], [old[side], &new]);
            }
        });
    }

    /// What step k makes of a cell in its column or its row, given that cell and the corner (k, k) before it.
    fn renew(&self, b: Builder, k: Value, side: usize, along: Value, [old, corner]: [&[Value]; 2]) -> Vec<Value> {
        let later = self.sweep.step(b, k, [k, k], corner, |operand| corner[operand.table]);
        self.sweep.step(b, k, [[along, k], [k, along]][side], old, |operand| match operand {
            Operand { table, .. } if operand.side == side => old[table],
            Operand { table, is_early: true, .. } => corner[table],
            Operand { table, .. } => b.select(b.less(k, along), later[table], corner[table]),
        })
    }

    fn keep(&self, b: Builder, step: Value, side: usize, along: Value, versions: [&[Value]; 2]) {
        for ((table, _), buffer) in self.saved.iter().filter(|(key, _)| key.1 == side) {
            for (version, values) in (0..).zip(versions) {
                b.store(values[*table], &Address::new(*buffer, &[b.i64(version), step, along], &self.shape));
            }
        }
    }

    /// Where the [`cross`] has run, it has left only the cells in both the block's rows and its columns.
    fn update_all(&self, b: Builder, has_cross: Value) {
        let (zero, end) = (b.i64(0), b.plus(self.first, self.steps));
        let choose = |b: Builder, test, x: [Value; 2], y: [Value; 2]| [0, 1].map(|at| b.select(test, x[at], y[at]));
        let outside = |b: Builder, is_after| choose(b, is_after, [end, b.minus(self.size(), end)], [zero, self.first]);
        b.repeat(b.i64(4), |b, quadrant| {
            let halves = [b.shift_right(quadrant, b.i64(1)), b.and(quadrant, b.i64(1))];
            self.update(b, halves.map(|half| outside(b, b.less(zero, half))), Versions::Quadrant(halves));
        });
        // The block's rows, and then its columns above and below those.
        b.repeat(b.select(has_cross, b.i64(1), b.i64(3)), |b, arm| {
            let (is_across, inside) = (b.equal(arm, zero), [self.first, self.steps]);
            let rows = choose(b, is_across, inside, outside(b, b.equal(arm, b.i64(2))));
            self.update(
                b,
                [rows, choose(b, b.and(is_across, b.invert(has_cross)), [zero, self.size()], inside)],
                Versions::Any,
            );
        });
    }

    /// Takes the cells of a rectangle, given as a start and a count for each side, through all of the steps.
    fn update(&self, b: Builder, ranges: [[Value; 2]; 2], versions: Versions) {
        nest::independent_loops(b, &ranges.map(|range| range[1]), |b, counters| {
            let position = [0, 1].map(|side| b.plus(ranges[side][0], counters[side]));
            let values = self.advance(b, &[position], self.steps, versions);
            let addresses = self.sweep.addresses(b, position);
            values.into_iter().zip(addresses).for_each(|(value, address)| _ = b.store(value, &address));
        });
    }

    /// The values of some cells after so many steps.
    fn advance(&self, b: Builder, positions: &[[Value; 2]], steps: Value, versions: Versions) -> Vec<Value> {
        let start: Vec<_> = positions.iter().flat_map(|position| self.sweep.load(b, *position)).collect();
        b.fold(steps, &start, |b, step, values| {
            let k = b.plus(self.first, step);
            let one = |(position, values): (&[Value; 2], &[Value])| {
                self.sweep.step(b, k, *position, values, |Operand { table, side, is_early }| {
                    let (buffer, ty) = (self.saved[&(table, side)], self.sweep.tables[table].ty());
                    let load =
                        |version| b.load(&Address::new(buffer, &[version, step, position[side]], &self.shape), ty);
                    match versions {
                        _ if is_early => load(b.i64(0)),
                        Versions::Quadrant(halves) => load(halves[1 - side]),
                        Versions::Before(pivot) if position[1 - side] == pivot => load(b.i64(1)),
                        _ => b.select(b.less(k, position[1 - side]), load(b.i64(1)), load(b.i64(0))),
                    }
                })
            };
            positions.iter().zip(values.chunks(self.sweep.tables.len())).flat_map(one).collect()
        })
    }

    fn size(&self) -> Value {
        self.shape[2]
    }
}
