//! The kernel that makes a block of steps of a factorisation, in the diagonal block and both panels.
//!
//! Each group has the diagonal block and a *strip* of each panel in its registers, so it waits for no other. Together
//! these are a small square matrix without its last corner, which is dealt out to the threads in tiles. In a step, the
//! lines go through shared memory to a thread for each position, which finishes them for all to gather.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Mapping, Op, Value};

use super::form::Form;
use super::lines::{Cell, Finished, Inputs, region_of};
use super::rule::{Regions, Role};
use crate::nest::kernel::gpu_kernel;

pub const BLOCK: i64 = 64;
const STRIP: i64 = 32;
/// A tile has a cell for each thread.
const TILE: i64 = 16;
const LINE: i64 = BLOCK + STRIP;
/// Of a thread's registers, and of the code that the steps repeat for each of them.
const MAX_HELD_BYTES: u64 = 512;
const MAX_WEIGHT: usize = 1200;
const MAX_LAYERS: usize = 4;

/// A layer, and the row and column of one of its tiles.
type Tile = (usize, [i64; 2]);

pub fn suits(form: &Form) -> bool {
    let tiles = tiles(form, 0);
    let reads_only_cells = form.gathers.iter().all(|rule| {
        rule.sources().into_iter().filter_map(Access::of).all(|it| it.writes() || rule.cell_load(it.op).is_some())
    });
    let weight = form.gathers.iter().map(|rule| rule.sources().len()).max().unwrap_or(0);
    reads_only_cells
        && form.layers.len() <= MAX_LAYERS
        && tiles.iter().map(|(layer, _)| form.layers[*layer].ty.bytes().max(4)).sum::<u64>() <= MAX_HELD_BYTES
        && tiles.len() * weight <= MAX_WEIGHT
}

/// The diagonal block goes to `aside`, since other groups may not have read it yet.
pub fn launch(b: Builder, form: &Form, start: Value, aside: &[Value]) {
    let beyond = b.minus(b.minus(form.triangle.extent, start), b.i64(BLOCK));
    gpu_kernel(b, b.divide_up(b.max(beyond, b.i64(1)), b.i64(STRIP)), TILE * TILE, |b, group, thread| {
        let lines = |name| form.layers.iter().map(|it| b.shared(name, &[b.i64(2), b.i64(LINE)], it.ty)).collect();
        let place = [b.quotient(thread, b.i64(TILE)), b.remainder(thread, b.i64(TILE))];
        Panels { form, start, aside, group, thread, place, raw: lines("raw"), finished: lines("finished") }.run(b);
    });
}

/// Where a finished cell of a diagonal block waits, by its positions.
pub fn in_aside(b: Builder, form: &Form, aside: Value, [row, column]: [Value; 2]) -> Address {
    Address::new(aside, &[row, b.remainder(column, b.i64(BLOCK))], &[form.triangle.extent, b.i64(BLOCK)])
}

/// The tiles that still gather once so many rows and columns of them are finished.
fn tiles(form: &Form, done: i64) -> Vec<Tile> {
    let places = (done..LINE / TILE).flat_map(|row| (done..LINE / TILE).map(move |column| [row, column]));
    let places: Vec<_> = places.filter(|[row, column]| *row.min(column) < BLOCK / TILE).collect();
    let all = (0..form.layers.len()).flat_map(|layer| places.iter().map(move |place| (layer, *place)));
    all.filter(|(layer, place)| form.layers[*layer].gathered.meets(regions_of(*place))).collect()
}

fn regions_of([row, column]: [i64; 2]) -> Regions {
    [Regions::UPPER, Regions::ALL, Regions::LOWER][((row - column).signum() + 1) as usize]
}

struct Panels<'a> {
    form: &'a Form<'a>,
    start: Value,
    aside: &'a [Value],
    group: Value,
    thread: Value,
    /// The thread's row and column in each tile.
    place: [Value; 2],
    /// For each layer, the step's two lines. The pivot is in the one down the column.
    raw: Vec<Value>,
    finished: Vec<Value>,
}

impl Panels<'_> {
    fn run(&self, b: Builder) {
        let (form, last) = (self.form, b.minus(self.form.triangle.extent, b.i64(1)));
        let load = |(layer, place): Tile| {
            let positions = self.slots(b, place).map(|slot| b.min(self.position(b, slot), last));
            ((layer, place), b.load(&form.address(b, layer, &positions), form.layers[layer].ty))
        };
        let mut held: Vec<_> = tiles(form, 0).into_iter().map(load).collect();
        for done in 0..BLOCK / TILE {
            let (tiles, values): (Vec<_>, Vec<_>) =
                held.into_iter().filter(|((_, place), _)| place.iter().all(|at| *at >= done)).unzip();
            let left = b.minus(b.minus(form.triangle.extent, self.start), b.i64(done * TILE));
            let steps = b.for_(b.min(left, b.i64(TILE)), &values, |b, within, values| {
                let slot = b.plus(within, b.i64(done * TILE));
                self.publish(b, done, within, &tiles, values);
                b.barrier();
                b.when(b.less(self.thread, b.i64(LINE)), |b| self.finish(b, slot));
                b.barrier();
                tiles.iter().zip(values).map(|(tile, old)| self.gather(b, slot, *tile, *old)).collect()
            });
            steps.op().set_attr(UNROLL, Attr::i64(1));
            held = tiles.into_iter().zip(steps.op().results()).collect();
        }
    }

    fn publish(&self, b: Builder, done: i64, within: Value, tiles: &[Tile], values: &[Value]) {
        for (axis, line, regions) in
            [(1, Regions::LOWER, Regions::LOWER.with(Regions::DIAGONAL)), (0, Regions::UPPER, Regions::UPPER)]
        {
            b.when(b.equal(self.place[axis], within), |b| {
                for ((layer, place), value) in tiles.iter().zip(values) {
                    if place[axis] == done && self.form.layers[*layer].gathered.meets(regions) {
                        b.store(*value, &in_line(b, &self.raw, (*layer, line), self.slots(b, *place)[1 - axis]));
                    }
                }
            });
        }
    }

    /// Each thread finishes the pivot for itself.
    fn finish(&self, b: Builder, slot: Value) {
        let (form, positions) = (self.form, [b.plus(self.start, slot), self.position(b, self.thread)]);
        let raw = |b: Builder, (layer, region): Cell| {
            let from = if region == Regions::DIAGONAL { slot } else { self.thread };
            let address = match form.layers[layer].gathered.meets(region) {
                true => in_line(b, &self.raw, (layer, region), from),
                false => form.address(b, layer, &on_line(region, positions)),
            };
            b.load(&address, form.layers[layer].ty)
        };
        let of_pivot = Inputs { positions: [positions[0]; 2], raw: &raw, given: &|_, _, _, _, _| None };
        let pivot = Finished::pivot(b, form, &of_pivot);
        let raw = |b: Builder, cell: Cell| match cell.1 {
            Regions::DIAGONAL => pivot.get(b, cell, &of_pivot),
            _ => raw(b, cell),
        };
        let inputs = Inputs { positions, raw: &raw, ..of_pivot };
        b.when(b.and(b.less(slot, self.thread), b.less(positions[1], form.triangle.extent)), |b| {
            let lines = Finished::lines(b, form, &inputs);
            self.keep(b, &[Regions::LOWER, Regions::UPPER], positions, |b, cell| lines.get(b, cell, &inputs));
        });
        b.when(b.equal(slot, self.thread), |b| self.keep(b, &[Regions::DIAGONAL], positions, raw));
    }

    /// Stores finished cells for the gathers, and for good.
    fn keep(&self, b: Builder, regions: &[Regions], positions: [Value; 2], value: impl Fn(Builder, Cell) -> Value) {
        let form = self.form;
        let is_read = |cell: Cell| {
            form.gathers.iter().any(|rule| {
                let mut lines = rule.statement.loads.iter().filter(|load| !rule.is_own(load));
                lines.any(|load| (form.layer_of(load), region_of(&rule.roles(load))) == cell)
            })
        };
        let cells = (0..form.layers.len()).flat_map(|layer| regions.iter().map(move |region| (layer, *region)));
        let cells: Vec<_> = cells.map(|cell| (cell, value(b, cell))).collect();
        for (cell, value) in cells.iter().filter(|(cell, _)| is_read(*cell)) {
            b.store(*value, &in_line(b, &self.finished, *cell, self.thread));
        }
        let stored = || cells.iter().filter(|((layer, region), _)| form.layers[*layer].stored.meets(*region));
        let is_in_block = b.less(self.thread, b.i64(BLOCK));
        b.when(b.and(is_in_block, b.equal(self.group, b.i64(0))), |b| {
            for ((layer, region), value) in stored() {
                b.store(*value, &in_aside(b, form, self.aside[*layer], on_line(*region, positions)));
            }
        });
        b.when(b.invert(is_in_block), |b| {
            for ((layer, region), value) in stored().filter(|((_, region), _)| *region != Regions::DIAGONAL) {
                b.store(*value, &form.address(b, *layer, &on_line(*region, positions)));
            }
        });
    }

    /// What a cell holds that is finished, or in no gather's regions, does not matter.
    fn gather(&self, b: Builder, slot: Value, (layer, place): Tile, old: Value) -> Value {
        let (form, [row, column]) = (self.form, self.slots(b, place));
        let slots = [slot, row, column];
        let rules = form.gathers.iter().filter(|rule| form.layer_of(rule.store()) == layer);
        let results = rules.filter(|rule| rule.regions.meets(regions_of(place))).map(|rule| {
            let given = |b: Builder, op: Op, _: &Mapping| {
                let load = rule.cell_load(op)?;
                let roles = rule.roles(load);
                let along = roles.iter().find(|role| **role != Role::Step).map_or(slot, |role| slots[*role as usize]);
                let line = in_line(b, &self.finished, (form.layer_of(load), region_of(&roles)), along);
                Some(if rule.is_own(load) { old } else { b.load(&line, load.ty) })
            };
            let indices = slots.map(|slot| form.index(b, self.position(b, slot)));
            (rule.regions, rule.apply(b, rule.at(b, indices), &|_| old, &given))
        });
        let choose =
            |(_, other), (regions, own): (Regions, _)| (regions, b.select(regions.hold(b, self.place), own, other));
        results.reduce(choose).map_or(old, |(_, new)| new)
    }

    /// The row and column, in the group's small matrix, of the thread's cell of a tile.
    fn slots(&self, b: Builder, tile: [i64; 2]) -> [Value; 2] {
        [0, 1].map(|axis| b.plus(self.place[axis], b.i64(tile[axis] * TILE)))
    }

    fn position(&self, b: Builder, slot: Value) -> Value {
        let skipped = b.select(b.less(slot, b.i64(BLOCK)), b.i64(0), b.times(self.group, b.i64(STRIP)));
        b.plus(b.plus(self.start, skipped), slot)
    }
}

fn in_line(b: Builder, lines: &[Value], (layer, region): Cell, slot: Value) -> Address {
    Address::new(lines[layer], &[b.i64((region == Regions::UPPER).into()), slot], &[b.i64(2), b.i64(LINE)])
}

fn on_line(region: Regions, [step, position]: [Value; 2]) -> [Value; 2] {
    match region {
        Regions::LOWER => [position, step],
        Regions::UPPER => [step, position],
        _ => [step, step],
    }
}
