//! The kernel that makes an odd number of sweeps over a tile.
//!
//! Each thread keeps a block of both grids in registers, and gets the cells around it through shared memory. A cell
//! outside a sweep's box keeps the value that its grid gave it. Only such cells are read from the grid that the kernel
//! writes, and only the others are stored, so no group sees another's results.

use hetc_dialects::par::Address;
use hetc_dialects::plan::{RESIDENT_GROUPS, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Predicate, Type, Value};
use indexmap::IndexSet;

use super::sweep::Sweep;
use super::tile::{Axis, Tile};
use crate::marks;
use crate::simplify::simplify;

/// How many groups fit on a multiprocessor, by the most bytes that a thread holds for each cell.
const RESIDENT: [(u64, i64); 2] = [(8, 3), (16, 2)];

/// One thread's cells. Positions have 32 bits, which saves half of the work on them.
struct Block<'a> {
    tile: &'a Tile,
    /// The thread's number in its group.
    thread: Value,
    /// Each cell's place in the block, row by row.
    cells: Vec<Vec<i64>>,
    /// The block's position from the start of the tile's core, and in the grids.
    offset: Vec<Value>,
    origin: Vec<Value>,
}

/// Makes `count` sweeps, taking the given ones in turn. The first goes from the first grid to the second.
pub fn build(b: Builder, tile: &Tile, sweeps: &[&Sweep], grids: [Value; 2], count: Value) {
    let (rank, (starts, tiles)) = (tile.axes.len(), tile.cover(b, sweeps[0]));
    let threads: Vec<_> = tile.axes.iter().map(|axis| b.i64(axis.threads)).collect();
    let unused = vec![b.i64(1); 3 - rank];
    let trips = [&unused[..], &tiles, &unused, &threads].concat();
    let kernel = b.create(Kind::Kernel, &trips, &[], &[(marks::GPU_ONLY, Attr::unit())], &[&[Type::i64(); 6]]);
    let held = 2 * sweeps[0].ty.bytes().max(4) + sweeps.iter().map(|sweep| sweep.coefficient_bytes).sum::<u64>();
    if let Some((_, groups)) = RESIDENT.into_iter().find(|(most, _)| held <= *most) {
        kernel.set_attr(RESIDENT_GROUPS, Attr::i64(groups));
    }
    let (b, arguments) = (b.inside(kernel.block(0)), kernel.block(0).arguments());
    let (group, ids) = (&arguments[3 - rank..3], &arguments[6 - rank..]);
    let place = |(at, axis): (usize, &Axis)| {
        let offset = b.minus(b.times(ids[at], b.i64(axis.block)), b.i64(axis.rim));
        (narrow(b, offset), narrow(b, b.plus(b.plus(starts[at], b.times(group[at], b.i64(axis.core))), offset)))
    };
    let (offset, origin) = tile.axes.iter().enumerate().map(place).unzip();
    let cells = tile.axes.iter().fold(vec![Vec::new()], |cells, axis| {
        cells.iter().flat_map(|outer| (0..axis.block).map(|at| [&outer[..], &[at]].concat())).collect()
    });
    let block = Block { tile, thread: b.linearize(ids, &threads), cells, offset, origin };

    let edges = Edges::new(b, &block, sweeps);
    // With two sweeps in a turn, each grid stays in its own registers. The last turn has one.
    let each = b.for_(b.divide_up(count, b.i64(2)), &block.load(b, sweeps[0], grids), |b, turn, both| {
        let (first, second) = both.split_at(block.cells.len());
        let second = block.sweep_if(b, b.bool(true), sweeps[0], &edges, [first, second]);
        let goes_on = b.less(turn, b.shift_right(count, b.i64(1)));
        [block.sweep_if(b, goes_on, sweeps[sweeps.len() - 1], &edges, [&second, first]), second].concat()
    });
    each.op().set_attr(UNROLL, Attr::i64(1));
    block.store(b, sweeps[0], grids[1], &each.op().results()[block.cells.len()..]);
    b.effect(Kind::ParYield, &[]);
    simplify(kernel);
}

impl Block<'_> {
    /// A cell beyond the grids, which no sweep reads, stands for the nearest one.
    fn nearest(&self, b: Builder, cell: &[i64], sweep: &Sweep) -> Vec<Value> {
        clamp(b, &moved(b, &self.origin, cell), &sweep.shape)
    }

    /// The block of each grid.
    fn load(&self, b: Builder, sweep: &Sweep, [source, target]: [Value; 2]) -> Vec<Value> {
        let positions: Vec<_> = self.cells.iter().map(|cell| self.nearest(b, cell, sweep)).collect();
        let load = |b: Builder, grid, at: &[Value]| b.load(&Address::new(grid, &widen(b, at), &sweep.shape), sweep.ty);
        let is_border = |b: Builder, at: &[Value]| b.invert(locate(b, at, sweep).1);
        let first: Vec<_> = positions.iter().map(|at| load(b, source, at)).collect();
        let has_border = b.or(is_border(b, &positions[0]), is_border(b, &positions[positions.len() - 1]));
        let second = b.or_zeros(has_border, |b| {
            positions.iter().flat_map(|at| b.or_zeros(is_border(b, at), |b| vec![load(b, target, at)])).collect()
        });
        [first, second].concat()
    }

    /// Whose a cell's neighbour is, as a difference of threads' numbers, and which of that thread's cells.
    fn owner(&self, cell: &[i64], distances: &[i64]) -> (i64, usize) {
        let places = cell.iter().zip(distances).map(|(at, distance)| at + distance);
        self.tile.axes.iter().zip(places).fold((0, 0), |(thread, own), (axis, at)| {
            let (blocks, within) = (at.div_euclid(axis.block), at.rem_euclid(axis.block));
            (thread * axis.threads + blocks, own * axis.block as usize + within as usize)
        })
    }

    /// The target's block after a sweep that runs on a condition. Drivers fare badly with a barrier under a branch.
    fn sweep_if(
        &self,
        b: Builder,
        runs: Value,
        sweep: &Sweep,
        edges: &Edges,
        [source, target]: [&[Value]; 2],
    ) -> Vec<Value> {
        b.when(runs, |b| edges.publish(b, source));
        b.barrier();
        let updated =
            b.branch(runs, |b, runs| if runs { self.sweep(b, sweep, edges, source, target) } else { target.to_vec() });
        b.barrier();
        updated
    }

    fn sweep(&self, b: Builder, sweep: &Sweep, edges: &Edges, source: &[Value], target: &[Value]) -> Vec<Value> {
        let update = |(cell, old): (&Vec<i64>, &Value)| {
            let (place, is_inside) = locate(b, &self.nearest(b, cell, sweep), sweep);
            let neighbour = |distances: &[i64]| match self.owner(cell, distances) {
                (0, own) => source[own],
                (thread, cell) => b.load(&edges.home(b, cell, thread), sweep.ty),
            };
            b.select(is_inside, sweep.compute(b, &widen(b, &clamp(b, &place, &sweep.extents())), neighbour), *old)
        };
        self.cells.iter().zip(target).map(update).collect()
    }

    /// Stores what lies in both the tile's core and the sweep's box.
    fn store(&self, b: Builder, sweep: &Sweep, target: Value, values: &[Value]) {
        let lanes = self.tile.axes[self.tile.axes.len() - 1].pack;
        let is_aligned = b.all(sweep.shape[1..].iter().map(|width| b.equal(b.and(*width, b.i64(lanes - 1)), b.i64(0))));
        let is_aligned = b.and(is_aligned, b.bool(lanes > 1));
        let core: Vec<_> = self.tile.axes.iter().map(|axis| b.i64(axis.core)).collect();
        let address = |b: Builder, cell| Address::new(target, &widen(b, &moved(b, &self.origin, cell)), &sweep.shape);
        let is_own = |cell: &Vec<i64>| {
            b.and(is_within(b, &moved(b, &self.offset, cell), &core), locate(b, &moved(b, &self.origin, cell), sweep).1)
        };
        for (cells, values) in self.cells.chunks(lanes as usize).zip(values.chunks(lanes as usize)) {
            let are_own: Vec<_> = cells.iter().map(is_own).collect();
            b.branch(b.and(is_aligned, b.all(are_own.clone())), |b, is_whole| {
                if is_whole {
                    b.store(b.pack(values), &address(b, &cells[0])).with_flag("aligned", true);
                } else {
                    for ((cell, value), is_own) in cells.iter().zip(values).zip(&are_own) {
                        b.when(*is_own, |b| _ = b.store(*value, &address(b, cell)));
                    }
                }
                Vec::new()
            });
        }
    }
}

/// Shared memory for those cells of each block that other threads read.
struct Edges {
    cells: IndexSet<usize>,
    memory: Value,
    thread: Value,
    threads: i64,
}

impl Edges {
    fn new(b: Builder, block: &Block, sweeps: &[&Sweep]) -> Self {
        let distances = sweeps.iter().flat_map(|sweep| sweep.neighbours.values());
        let read = distances.flat_map(|distances| block.cells.iter().map(|cell| block.owner(cell, distances)));
        let cells: IndexSet<_> = read.filter(|(thread, _)| *thread != 0).map(|(_, cell)| cell).collect();
        let threads = block.tile.threads();
        let memory = b.shared("edges", &[b.i64(cells.len() as i64), b.i64(threads)], sweeps[0].ty);
        Self { cells, memory, thread: block.thread, threads }
    }

    /// Where a cell of the thread at some distance lies. Past the tile's edge, any thread's serves.
    fn home(&self, b: Builder, cell: usize, distance: i64) -> Address {
        let slot = self.cells.get_index_of(&cell).expect("a cell that others read");
        let thread = b.and(b.plus(self.thread, b.i64(distance)), b.i64(self.threads - 1));
        Address::new(self.memory, &[b.i64(slot as i64), thread], &[b.i64(self.cells.len() as i64), b.i64(self.threads)])
    }

    fn publish(&self, b: Builder, values: &[Value]) {
        self.cells.iter().for_each(|cell| _ = b.store(values[*cell], &self.home(b, *cell, 0)));
    }
}

/// A position's place in a sweep's box, and whether the box has it.
fn locate(b: Builder, position: &[Value], sweep: &Sweep) -> (Vec<Value>, Value) {
    let place: Vec<_> =
        position.iter().zip(sweep.corner(b)).map(|(at, corner)| b.minus(*at, narrow(b, corner))).collect();
    let is_inside = is_within(b, &place, &sweep.extents());
    (place, is_inside)
}

fn is_within(b: Builder, position: &[Value], sizes: &[Value]) -> Value {
    b.all(position.iter().zip(sizes).map(|(at, size)| b.compare(Predicate::Ult, *at, narrow(b, *size))))
}

fn moved(b: Builder, position: &[Value], cell: &[i64]) -> Vec<Value> {
    position.iter().zip(cell).map(|(at, by)| b.plus(*at, b.int(at.ty(), *by))).collect()
}

fn clamp(b: Builder, position: &[Value], sizes: &[Value]) -> Vec<Value> {
    let along = |(at, size): (&Value, &Value)| b.max(b.min(*at, narrow(b, b.minus(*size, b.i64(1)))), b.zero(at.ty()));
    position.iter().zip(sizes).map(along).collect()
}

fn narrow(b: Builder, value: Value) -> Value {
    b.convert(Kind::TruncI, value, Type::int(32))
}

fn widen(b: Builder, position: &[Value]) -> Vec<Value> {
    position.iter().map(|at| b.convert(Kind::ExtUI, *at, Type::i64())).collect()
}
