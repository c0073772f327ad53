//! The shape of what one group holds. With each sweep, more of a tile's rim goes wrong for lack of its neighbours, so
//! tiles overlap, and each stores only its *core*.

use hetc_dialects::{Builder, Value};

use super::FEWEST_STEPS;
use super::sweep::Sweep;
use crate::nest;

/// For a line and for a plane: the threads along each axis, and the cells of each thread's block.
const SHAPES: [&[(i64, i64)]; 2] = [&[(256, 4)], &[(16, 4), (16, 4)]];
/// A line's rim is a far smaller part of its tile, so it may reach this many times further.
const LINE_REACH: i64 = 8;
/// The launch's time is all that counts up to this many cells.
const FEW_CELLS: i64 = 1 << 18;
/// Beyond that, neither the tiles nor the grid may have more than this many times the cells of a sweep's box.
const MAX_EXCESS: i64 = 4;
const PACK_BYTES: u64 = 16;
/// Positions in a tile must fit in 32 bits.
const MAX_SIDE: i64 = (1 << 31) - (1 << 16);

pub struct Tile {
    /// The most sweeps in one launch; odd.
    pub depth: i64,
    pub axes: Vec<Axis>,
}

pub struct Axis {
    pub threads: i64,
    pub block: i64,
    /// The cells that are stored together. A tile starts on a multiple of this.
    pub pack: i64,
    /// Where the core starts, and its size.
    pub rim: i64,
    pub core: i64,
}

impl Tile {
    /// Sweeps that read their nearest neighbours get a depth of `most_steps`, and others what leaves the same rim.
    pub fn choose(sweeps: &[Sweep], most_steps: i64) -> Option<Self> {
        let rank = sweeps[0].shape.len();
        let shape = SHAPES.get(rank.checked_sub(1)?)?;
        let rims = |depth: i64, axis: usize| {
            let from = |first: usize, side: usize| {
                sweeps.iter().cycle().skip(first).take(depth as usize).map(|sweep| sweep.reach(axis)[side]).sum()
            };
            [0, 1].map(|side| i64::max(from(0, side), from(1, side)))
        };
        let reach = most_steps * if rank == 1 { LINE_REACH } else { 1 };
        let is_near = |depth: &i64| (0..rank).flat_map(|axis| rims(*depth, axis)).all(|rim| rim <= reach);
        let depth = (FEWEST_STEPS..=2 * reach).rev().filter(|depth| depth % 2 == 1).find(is_near);
        let depth = depth.unwrap_or(FEWEST_STEPS);
        let axis = |(axis, &(threads, block)): (usize, &(i64, i64))| {
            let pack = if axis == rank - 1 { block.min((PACK_BYTES / sweeps[0].ty.bytes()) as i64) } else { 1 };
            let [before, after] = rims(depth, axis);
            let core = (threads * block - before - after) / pack * pack;
            (core >= before + after).then_some(Axis { threads, block, pack, rim: before, core })
        };
        let axes = shape.iter().enumerate().map(axis).collect::<Option<_>>()?;
        let has_neighbours = (0..rank).any(|axis| rims(depth, axis) != [0, 0]);
        (most_steps >= FEWEST_STEPS && has_neighbours).then_some(Self { depth, axes })
    }

    pub fn threads(&self) -> i64 {
        self.axes.iter().map(|axis| axis.threads).product()
    }

    /// For each axis, where the first core starts, and how many tiles cover a sweep's box.
    pub fn cover(&self, b: Builder, sweep: &Sweep) -> (Vec<Value>, Vec<Value>) {
        let along = |(axis, (corner, extent)): (&Axis, (Value, Value))| {
            let start = b.plus(b.and(b.minus(corner, b.i64(axis.rim)), b.i64(-axis.pack)), b.i64(axis.rim));
            (start, b.divide_up(b.plus(b.minus(corner, start), extent), b.i64(axis.core)))
        };
        self.axes.iter().zip(sweep.corner(b).into_iter().zip(sweep.extents())).map(along).unzip()
    }

    /// Whether the sweep has any cells, and enough to be worth its tiles and its whole grids' place on the device.
    pub fn suits(&self, b: Builder, sweep: &Sweep) -> Value {
        let (cells, mut held) = (nest::iterations(b, &sweep.extents()), self.cover(b, sweep).1);
        held.extend(self.axes.iter().map(|axis| b.i64(axis.threads * axis.block)));
        let most = b.max(nest::iterations(b, &held), nest::iterations(b, &sweep.shape));
        let is_dense = b.or(b.less(most, b.i64(FEW_CELLS)), b.less(b.quotient(most, b.i64(MAX_EXCESS)), cells));
        b.and(
            b.and(b.less(b.i64(0), cells), is_dense),
            b.all(sweep.shape.iter().map(|size| b.less(*size, b.i64(MAX_SIDE)))),
        )
    }
}
