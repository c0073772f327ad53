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

pub const SHARED_BYTES: u64 = 32 << 10;

/// A block's cells of each grid.
pub type Held = IndexMap<Value, Vec<Value>>;

#[derive(Clone)]
pub struct Block<'a> {
    tile: &'a Tile,
    /// The thread's number in its group.
    thread: Value,
    /// Each cell's place in the block, row by row.
    pub cells: Vec<Vec<i64>>,
    /// The block's position from the start of the tile's core, and in the grids.
    offset: Vec<Value>,
    origin: Vec<Value>,
    /// Shared memory for those cells of each block that other threads read, in a slot for each.
    edges: Address,
    /// The room before and after the slots, if there is any, which spares wrapping a thread's number.
    margin: Option<i64>,
    /// It may have several copies of the slots, so that a stage need not wait for the readers of the one before.
    banks: i64,
    bank: i64,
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
    if let Some(groups) = resident_groups(tile, cell_bytes) {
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
    let margin = tile.furthest_thread(stages);
    let fits = |count: i64| count as u64 * stages[0].store.ty.bytes() <= SHARED_BYTES;
    let margin = Some(margin).filter(|margin| fits(slots * tile.threads() + 2 * margin));
    let bank_size = slots * tile.threads() + 2 * margin.unwrap_or(0);
    let banks = if tile.marches() && fits(tile.depth * bank_size) { tile.depth } else { 1 };
    let shape = [banks, bank_size].map(|size| b.i64(size));
    let edges = Address::new(b.shared("edges", &shape, stages[0].store.ty), &[b.i64(0); 2], &shape);
    body(b, &Block { tile, thread: b.linearize(ids, &threads), cells, offset, origin, edges, margin, banks, bank: 0 });
    b.effect(Kind::ParYield, &[]);
    promote_scalars::promote_in(kernel);
    simplify(kernel);
}

pub fn resident_groups(tile: &Tile, cell_bytes: u64) -> Option<i64> {
    RESIDENT.into_iter().find(|(most, _)| cell_bytes * tile.cells().len() as u64 <= *most).map(|(_, groups)| groups)
}

impl Block<'_> {
    /// Its position along the first axis.
    pub fn plane(&self) -> Value {
        self.origin[0]
    }

    /// A marching block in another plane, for one of the tile's sweeps.
    pub fn in_plane(&self, plane: Value, sweep: i64) -> Self {
        Self { origin: [&[plane], &self.origin[1..]].concat(), bank: sweep % self.banks, ..self.clone() }
    }

    /// A march has tested the plane already.
    pub fn is_in_box(&self, b: Builder, position: &[Value], stage: &Stage) -> Value {
        let tested = usize::from(self.tile.marches());
        is_within(b, &locate(b, position, stage).0[tested..], &stage.extents(b)[tested..])
    }

    pub fn has_one_bank(&self) -> bool {
        self.banks == 1
    }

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
            let (place, is_inside) = (locate(b, &position, stage).0, self.is_in_box(b, &position, stage));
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
        let address = |b: Builder, cell| {
            let position = moved(b, &self.origin, cell);
            // Clamping changes no cell that is stored, and lets a march reuse the addresses of its loads.
            address(b, grid, &if self.tile.marches() { clamp(b, &position, shape) } else { position }, shape)
        };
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

    /// Where a slot of the thread at some distance lies. Past the tile's edge, any value serves.
    fn edge(&self, b: Builder, slot: usize, distance: i64) -> Address {
        let (threads, thread) = (self.tile.threads(), b.plus(self.thread, b.i64(distance)));
        let thread = self.margin.map_or_else(|| b.and(thread, b.i64(threads - 1)), |it| b.plus(thread, b.i64(it)));
        Address { indices: vec![b.i64(self.bank), b.plus(thread, b.i64(slot as i64 * threads))], ..self.edges.clone() }
    }
}

/// In a solid, a cell's place in its plane is one number, which stays the same as the block marches.
pub fn address(b: Builder, grid: Value, position: &[Value], shape: &[Value]) -> Address {
    match (position, shape) {
        (&[plane, row, column], &[planes, height, width]) => {
            let within = b.plus(b.times(row, narrow(b, width)), column);
            Address::new(grid, &widen(b, &[plane, within]), &[planes, b.times(height, width)])
        }
        _ => Address::new(grid, &widen(b, position), shape),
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
    b.all(position.iter().zip(sizes).rev().map(|(at, size)| b.compare(Predicate::Ult, *at, narrow(b, *size))))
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

pub fn narrow(b: Builder, value: Value) -> Value {
    b.convert(Kind::TruncI, value, Type::int(32))
}
