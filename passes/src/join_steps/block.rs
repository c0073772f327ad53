//! A thread's *block* of a tile. It keeps each grid's cells in registers, and gets those around them through shared
//! memory. Positions have 32 bits, which saves half of the work on them.

use hetc_dialects::par::Address;
use hetc_dialects::plan::RESIDENT_GROUPS;
use hetc_dialects::{Attr, Builder, Kind, Mapping, Predicate, Type, Value};
use indexmap::{IndexMap, IndexSet};

use super::stage::Stage;
use super::tile::{Axis, Tile};
use crate::simplify::simplify;
use crate::{marks, promote_scalars};

/// How many groups fit on a multiprocessor, by the most bytes that a thread holds.
const RESIDENT: [(u64, i64); 2] = [(128, 3), (288, 2)];

/// A block's cells of each grid.
pub type Held = IndexMap<Value, Vec<Value>>;

pub struct Block<'a> {
    tile: &'a Tile,
    /// The thread's number in its group.
    thread: Value,
    /// Each cell's place in the block, row by row.
    pub cells: Vec<Vec<i64>>,
    /// The block's position from the start of the tile's core, and in the grids.
    offset: Vec<Value>,
    origin: Vec<Value>,
    /// Shared memory for those cells of each block that other threads read, and how many it has for each thread.
    edges: Value,
    slots: i64,
}

/// A kernel whose tiles cover a box, given as its corner and its sizes. A thread holds `cell_bytes` for each cell.
pub fn launch(
    b: Builder,
    tile: &Tile,
    [corner, extents]: [&[Value]; 2],
    stages: &[&Stage],
    cell_bytes: u64,
    body: impl FnOnce(Builder, &Block),
) {
    let (rank, (starts, tiles)) = (tile.axes.len(), tile.cover(b, corner, extents));
    let threads: Vec<_> = tile.axes.iter().map(|axis| b.i64(axis.threads)).collect();
    let (unused, cells) = (vec![b.i64(1); 3 - rank], tile.cells());
    let trips = [&unused[..], &tiles, &unused, &threads].concat();
    let kernel = b.create(Kind::Kernel, &trips, &[], &[(marks::GPU_ONLY, Attr::unit())], &[&[Type::i64(); 6]]);
    if let Some((_, groups)) = RESIDENT.into_iter().find(|(most, _)| cell_bytes * cells.len() as u64 <= *most) {
        kernel.set_attr(RESIDENT_GROUPS, Attr::i64(groups));
    }
    let (b, arguments) = (b.inside(kernel.block(0)), kernel.block(0).arguments());
    let (group, ids) = (&arguments[3 - rank..3], &arguments[6 - rank..]);
    let place = |(at, axis): (usize, &Axis)| {
        let offset = b.minus(b.times(ids[at], b.i64(axis.block)), b.i64(axis.rim));
        (narrow(b, offset), narrow(b, b.plus(b.plus(starts[at], b.times(group[at], b.i64(axis.core))), offset)))
    };
    let (offset, origin) = tile.axes.iter().enumerate().map(place).unzip();
    let slots = stages.iter().map(|stage| tile.edges(stage).len() as i64).fold(0, i64::max);
    let edges = b.shared("edges", &[b.i64(slots), b.i64(tile.threads())], stages[0].store.ty);
    body(b, &Block { tile, thread: b.linearize(ids, &threads), cells, offset, origin, edges, slots });
    b.effect(Kind::ParYield, &[]);
    promote_scalars::promote_in(kernel);
    simplify(kernel);
}

impl Block<'_> {
    /// Each cell's position. One beyond the shape, which no stage reads, stands for the nearest.
    pub fn positions(&self, b: Builder, shape: &[Value]) -> Vec<Vec<Value>> {
        self.cells.iter().map(|cell| clamp(b, &moved(b, &self.origin, cell), shape)).collect()
    }

    /// Lets other threads read the cells that they need for a stage, after a barrier.
    pub fn publish(&self, b: Builder, stage: &Stage, held: &Held) {
        for (slot, (grid, cell)) in self.tile.edges(stage).into_iter().enumerate() {
            b.store(held[&grid][cell], &self.edge(b, slot, 0));
        }
    }

    /// The stage's targets after it. A cell outside its box keeps its value. No grid is larger than `shape`.
    pub fn update(&self, b: Builder, stage: &Stage, shape: &[Value], held: &Held, mapping: &Mapping) -> Held {
        let (edges, targets): (_, IndexSet<_>) = (self.tile.edges(stage), stage.targets());
        let mut updated: Held = targets.iter().map(|grid| (*grid, held[grid].clone())).collect();
        for (number, (cell, position)) in self.cells.iter().zip(self.positions(b, shape)).enumerate() {
            let (place, is_inside) = locate(b, &position, stage);
            let neighbour = |grid: Value, distances: &[i64]| match self.tile.owner(cell, distances) {
                (0, own) => held[&grid][own],
                (thread, cell) => {
                    let slot = edges.get_index_of(&(grid, cell)).expect("a cell that others read");
                    b.load(&self.edge(b, slot, thread), stage.store.ty)
                }
            };
            let values = stage.compute(b, &widen(b, &clamp(b, &place, &stage.extents(b))), mapping, neighbour);
            for (cells, value) in updated.values_mut().zip(values) {
                cells[number] = b.select(is_inside, value, cells[number]);
            }
        }
        updated
    }

    /// Stores those cells of the tile's core whose positions are wanted.
    pub fn store(
        &self,
        b: Builder,
        grid: Value,
        shape: &[Value],
        values: &[Value],
        is_wanted: impl Fn(&[Value]) -> Value,
    ) {
        let lanes = self.tile.axes[self.tile.axes.len() - 1].pack;
        let is_aligned = b.all(shape[1..].iter().map(|width| b.equal(b.and(*width, b.i64(lanes - 1)), b.i64(0))));
        let is_aligned = b.and(is_aligned, b.bool(lanes > 1));
        let core: Vec<_> = self.tile.axes.iter().map(|axis| b.i64(axis.core)).collect();
        let address = |b: Builder, cell| Address::new(grid, &widen(b, &moved(b, &self.origin, cell)), shape);
        let is_own = |cell: &Vec<i64>| {
            b.and(is_within(b, &moved(b, &self.offset, cell), &core), is_wanted(&moved(b, &self.origin, cell)))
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

    /// Where a slot of the thread at some distance lies. Past the tile's edge, any thread's serves.
    fn edge(&self, b: Builder, slot: usize, distance: i64) -> Address {
        let threads = self.tile.threads();
        let thread = b.and(b.plus(self.thread, b.i64(distance)), b.i64(threads - 1));
        Address::new(self.edges, &[b.i64(slot as i64), thread], &[b.i64(self.slots), b.i64(threads)])
    }
}

/// A position's place in a stage's box, and whether the box has it.
pub fn locate(b: Builder, position: &[Value], stage: &Stage) -> (Vec<Value>, Value) {
    let place: Vec<_> =
        position.iter().zip(stage.corner(b)).map(|(at, corner)| b.minus(*at, narrow(b, corner))).collect();
    let is_inside = is_within(b, &place, &stage.extents(b));
    (place, is_inside)
}

pub fn is_within(b: Builder, position: &[Value], sizes: &[Value]) -> Value {
    b.all(position.iter().zip(sizes).map(|(at, size)| b.compare(Predicate::Ult, *at, narrow(b, *size))))
}

pub fn widen(b: Builder, position: &[Value]) -> Vec<Value> {
    position.iter().map(|at| b.convert(Kind::ExtUI, *at, Type::i64())).collect()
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
