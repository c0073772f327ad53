//! The shape of what one group holds. With each sweep, more of a tile's rim goes wrong for lack of its neighbours, so
//! tiles overlap, and each stores only its *core*.

use hetc_dialects::{Builder, Type, Value};
use indexmap::IndexSet;

use super::FEWEST_STEPS;
use super::stage::Stage;
use super::sweep::Sweep;
use crate::nest;

/// For a line and for a plane: the threads along each axis, and the cells of each thread's block.
const SHAPES: [&[(i64, i64)]; 2] = [&[(256, 4)], &[(16, 4), (16, 4)]];
/// Likewise for a solid, through which a tile of one plane marches.
const MARCHING: &[(i64, i64)] = &[(1, 1), (8, 4), (32, 1)];
/// What a thread of a system may hold. A plane's block loses rows until that is enough.
const MAX_HELD_BYTES: u64 = 288;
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
    /// The most sweeps in one launch, which is odd; or the most steps of a system.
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
        let rims = |depth: i64, axis: usize| {
            let from = |first: usize, side: usize| {
                sweeps.iter().cycle().skip(first).take(depth as usize).map(|sweep| sweep.reach(axis)[side]).sum()
            };
            [0, 1].map(|side| i64::max(from(0, side), from(1, side)))
        };
        if rank == MARCHING.len() {
            let is_near = sweeps.iter().all(|sweep| (0..rank).flat_map(|axis| sweep.reach(axis)).all(|it| it <= 1));
            let in_plane = |depth, axis| if axis == 0 { [0, 0] } else { rims(depth, axis) };
            let tile = Self::new(MARCHING, sweeps[0].ty, FEWEST_STEPS, in_plane);
            return tile.filter(|_| is_near && most_steps >= FEWEST_STEPS);
        }
        let shape = SHAPES.get(rank.checked_sub(1)?)?;
        let depth = depths(rank, most_steps, &rims).find(|depth| depth % 2 == 1 && *depth >= FEWEST_STEPS);
        Self::new(shape, sweeps[0].ty, depth.unwrap_or(FEWEST_STEPS), rims).filter(|_| most_steps >= FEWEST_STEPS)
    }

    /// `rims` gives the cells that go wrong at each end of an axis, after so many steps.
    pub fn for_system(
        rank: usize,
        ty: Type,
        cell_bytes: u64,
        most_steps: i64,
        rims: impl Fn(i64, usize) -> [i64; 2],
    ) -> Option<Self> {
        let mut shape = SHAPES.get(rank.checked_sub(1)?)?.to_vec();
        let in_row: i64 = shape[1..].iter().map(|(_, block)| block).product();
        let rows = (MAX_HELD_BYTES / cell_bytes) as i64 / in_row;
        if rank == 2 {
            shape[0].1 = shape[0].1.min(rows);
        }
        let mut depths = depths(rank, most_steps, &rims).filter(|depth| *depth > 1 && rows >= shape[0].1.max(2));
        depths.find_map(|depth| Self::new(&shape, ty, depth, &rims))
    }

    fn new(shape: &[(i64, i64)], ty: Type, depth: i64, rims: impl Fn(i64, usize) -> [i64; 2]) -> Option<Self> {
        let rank = shape.len();
        let axis = |(axis, &(threads, block)): (usize, &(i64, i64))| {
            let pack = if axis == rank - 1 { block.min((PACK_BYTES / ty.bytes()) as i64) } else { 1 };
            let [before, after] = rims(depth, axis);
            let core = (threads * block - before - after) / pack * pack;
            (core >= before + after).then_some(Axis { threads, block, pack, rim: before, core })
        };
        let axes = shape.iter().enumerate().map(axis).collect::<Option<_>>()?;
        let has_neighbours = (0..rank).any(|axis| rims(depth, axis) != [0, 0]);
        has_neighbours.then_some(Self { depth, axes })
    }

    pub fn marches(&self) -> bool {
        self.axes.len() == MARCHING.len()
    }

    pub fn threads(&self) -> i64 {
        self.axes.iter().map(|axis| axis.threads).product()
    }

    /// Each cell's place in a block, row by row.
    pub fn cells(&self) -> Vec<Vec<i64>> {
        self.axes.iter().fold(vec![Vec::new()], |cells, axis| {
            cells.iter().flat_map(|outer| (0..axis.block).map(|at| [&outer[..], &[at]].concat())).collect()
        })
    }

    /// Whose a cell's neighbour is, as a difference of threads' numbers, and which of that thread's cells. A
    /// marching thread has its block of the plane behind, of the cell's own and of the one ahead.
    pub fn owner(&self, cell: &[i64], distances: &[i64]) -> (i64, usize) {
        let places = cell.iter().zip(distances).map(|(at, distance)| at + distance);
        let plane = if self.marches() { distances[0] + 1 } else { 0 };
        self.axes.iter().zip(places).skip(self.marches().into()).fold(
            (0, plane as usize),
            |(thread, own), (axis, at)| {
                let (blocks, within) = (at.div_euclid(axis.block), at.rem_euclid(axis.block));
                (thread * axis.threads + blocks, own * axis.block as usize + within as usize)
            },
        )
    }

    /// The cells of a block that other threads read in a stage, each with its grid.
    pub fn edges(&self, stage: &Stage) -> IndexSet<(Value, usize)> {
        let cells = self.cells();
        let read = stage.loads().flat_map(|(grid, at)| cells.iter().map(move |cell| (grid, self.owner(cell, at))));
        read.filter(|(_, (thread, _))| *thread != 0).map(|(grid, (_, cell))| (grid, cell)).collect()
    }

    /// The greatest difference between the numbers of threads that read each other's cells.
    pub fn furthest_thread(&self, stages: &[&Stage]) -> i64 {
        let (cells, loads) = (self.cells(), stages.iter().flat_map(|stage| stage.loads()));
        loads.flat_map(|(_, at)| cells.iter().map(|cell| self.owner(cell, at).0.abs())).fold(0, i64::max)
    }

    /// For each axis, where the first core starts, and how many tiles cover a box.
    pub fn cover(&self, b: Builder, corner: &[Value], extents: &[Value]) -> (Vec<Value>, Vec<Value>) {
        let along = |(axis, (&corner, &extent)): (&Axis, (&Value, &Value))| {
            let start = b.plus(b.and(b.minus(corner, b.i64(axis.rim)), b.i64(-axis.pack)), b.i64(axis.rim));
            (start, b.divide_up(b.plus(b.minus(corner, start), extent), b.i64(axis.core)))
        };
        self.axes.iter().zip(corner.iter().zip(extents)).map(along).unzip()
    }

    /// Whether there are any cells to update, and enough to be worth the tiles over a box and the whole grids' place
    /// on the device.
    pub fn suits(&self, b: Builder, [corner, extents]: [&[Value]; 2], shape: &[Value], cells: Value) -> Value {
        let mut held = self.cover(b, corner, extents).1;
        held.extend(self.axes.iter().map(|axis| b.i64(axis.threads * axis.block)));
        let most = b.max(nest::iterations(b, &held), nest::iterations(b, shape));
        let is_dense = b.or(b.less(most, b.i64(FEW_CELLS)), b.less(b.quotient(most, b.i64(MAX_EXCESS)), cells));
        let sides = [shape[0], nest::iterations(b, &shape[1..])];
        b.and(b.and(b.less(b.i64(0), cells), is_dense), b.all(sides.map(|size| b.less(size, b.i64(MAX_SIDE)))))
    }
}

/// From the greatest down, the depths whose rims are no wider than `most_steps` steps to nearest neighbours leave.
fn depths(rank: usize, most_steps: i64, rims: impl Fn(i64, usize) -> [i64; 2]) -> impl Iterator<Item = i64> {
    let reach = most_steps * if rank == 1 { LINE_REACH } else { 1 };
    (1..=2 * reach).rev().filter(move |depth| (0..rank).flat_map(|axis| rims(*depth, axis)).all(|rim| rim <= reach))
}
