//! The kernel that makes a block of steps of a factorisation, in the diagonal block and both panels.
//!
//! Each group has the diagonal block and a *strip* of each panel in its registers, so it waits for no other. Together
//! these are a small square matrix without its last corner, which is dealt out to the threads in tiles. The lines of a
//! [`Run`] of steps go through shared memory to a thread for each position, which finishes them for all to gather.

mod memory;

use std::collections::HashMap;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Mapping, Op, Value};
use indexmap::IndexSet;

use super::form::Form;
use super::lines::{Cell, region_of};
use super::rule::{Regions, Role};
use super::run::{Entry, Run, entry, region_at};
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
/// The padding spreads a run's lines over the banks.
const PITCH: i64 = LINE + 2;
const SHARED_BYTES: u64 = 32 << 10;
/// The steps in a run, if their lines fit and their finishes are light.
const RUN: i64 = 4;
const MAX_RUN_WEIGHT: usize = 48;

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
pub fn launch(b: Builder, form: &Form, start: Value, aside: &[Value], strict_float: bool) {
    let beyond = b.minus(b.minus(form.triangle.extent, start), b.i64(BLOCK));
    let bytes = form.layers.iter().map(|it| it.ty.bytes().max(4) * if it.gathered == Regions::NONE { 1 } else { 2 });
    let weight: usize = form.finishes.iter().map(|rule| rule.sources().len()).sum();
    let fits = bytes.sum::<u64>() * (RUN * 2 * PITCH) as u64 <= SHARED_BYTES;
    let run = if fits && weight <= MAX_RUN_WEIGHT { RUN } else { 1 };
    gpu_kernel(b, b.divide_up(b.max(beyond, b.i64(1)), b.i64(STRIP)), TILE * TILE, |b, group, thread| {
        let shape = [run, 2, PITCH].map(|size| b.i64(size));
        let [raw, finished] =
            ["raw", "finished"].map(|name| form.layers.iter().map(|it| b.shared(name, &shape, it.ty)).collect());
        let place = [b.quotient(thread, b.i64(TILE)), b.remainder(thread, b.i64(TILE))];
        Panels { form, run, strict_float, start, aside, group, thread, place, raw, finished }.build(b);
    });
}

/// Where a finished cell of a diagonal block waits, by its positions.
pub fn in_aside(b: Builder, form: &Form, aside: Value, [row, column]: [Value; 2]) -> Address {
    Address::new(aside, &[row, b.remainder(column, b.i64(BLOCK))], &[form.triangle.extent, b.i64(BLOCK)])
}

/// Whether the kernel does the work of the thinnest products, which would take longer to launch.
pub fn catches_up(form: &Form) -> bool {
    operands(form).iter().all(|(_, region)| *region != Regions::DIAGONAL)
}

/// The lines and pivots that the gathers read.
fn operands(form: &Form) -> IndexSet<Cell> {
    let loads = form.gathers.iter().flat_map(|rule| rule.statement.loads.iter().map(move |load| (rule, load)));
    let lines = loads.filter(|(rule, load)| !rule.is_own(load));
    lines.map(|(rule, load)| (form.layer_of(load), region_of(&rule.roles(load)))).collect()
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
    /// The steps in a run.
    run: i64,
    strict_float: bool,
    start: Value,
    aside: &'a [Value],
    group: Value,
    thread: Value,
    /// The thread's row and column in each tile.
    place: [Value; 2],
    /// For each layer, the two lines of each step of the run. A pivot is in the one down the column.
    raw: Vec<Value>,
    finished: Vec<Value>,
}

impl Panels<'_> {
    fn build(&self, b: Builder) {
        let (form, last) = (self.form, b.minus(self.form.triangle.extent, b.i64(1)));
        let load = |(layer, place): &Tile| {
            let positions = self.slots(b, *place).map(|slot| b.min(self.position(b, slot), last));
            b.load(&form.address(b, *layer, &positions), form.layers[*layer].ty)
        };
        let all = tiles(form, 0);
        let mut held: Vec<_> =
            all.iter().copied().zip(self.catch_up(b, &all, all.iter().map(load).collect())).collect();
        for done in 0..BLOCK / TILE {
            let (tiles, values): (Vec<_>, Vec<_>) =
                held.into_iter().filter(|((_, place), _)| place.iter().all(|at| *at >= done)).unzip();
            let left = b.minus(b.minus(form.triangle.extent, self.start), b.i64(done * TILE));
            let runs = b.divide_up(b.max(b.min(left, b.i64(TILE)), b.i64(0)), b.i64(self.run));
            let each = b.for_(runs, &values, |b, number, values| {
                let within = b.times(number, b.i64(self.run));
                let first = b.plus(within, b.i64(done * TILE));
                self.publish(b, done, within, &tiles, values);
                b.barrier();
                let is_in_line = b.and(b.invert(b.less(self.thread, first)), b.less(self.thread, b.i64(LINE)));
                b.when(b.and(is_in_line, self.exists(b, self.thread)), |b| self.finish(b, first));
                b.barrier();
                let values = self.gather_run(b, first, &tiles, values);
                self.store(b, first);
                values
            });
            each.op().set_attr(UNROLL, Attr::i64(1));
            held = tiles.into_iter().zip(each.op().results()).collect();
        }
    }

    fn publish(&self, b: Builder, done: i64, within: Value, tiles: &[Tile], values: &[Value]) {
        for (axis, line, regions) in
            [(1, Regions::LOWER, Regions::LOWER.with(Regions::DIAGONAL)), (0, Regions::UPPER, Regions::UPPER)]
        {
            let step = b.remainder(self.place[axis], b.i64(self.run));
            b.when(b.equal(b.minus(self.place[axis], step), within), |b| {
                for ((layer, place), value) in tiles.iter().zip(values) {
                    if place[axis] == done && self.form.layers[*layer].gathered.meets(regions) {
                        b.store(
                            *value,
                            &self.in_line(b, &self.raw, (*layer, line), step, self.slots(b, *place)[1 - axis]),
                        );
                    }
                }
            });
        }
    }

    fn finish(&self, b: Builder, first: Value) {
        let (form, own) = (self.form, self.run as usize);
        let slots: Vec<_> = (0..self.run).map(|step| b.plus(first, b.i64(step))).chain([self.thread]).collect();
        let in_run = slots[..own].iter().map(|slot| b.plus(self.start, *slot));
        let positions: Vec<_> = in_run.chain([self.position(b, self.thread)]).collect();
        let load = |b: Builder, (layer, [row, column]): Entry| {
            let (region, last) = (region_at([row, column]), b.minus(form.triangle.extent, b.i64(1)));
            let address = match form.layers[layer].gathered.meets(region) {
                true => {
                    self.in_line(b, &self.raw, (layer, region), b.i64(row.min(column) as i64), slots[row.max(column)])
                }
                false => form.address(b, layer, &[row, column].map(|at| b.min(positions[at], last))),
            };
            b.load(&address, form.layers[layer].ty)
        };
        // All loads come first, so that no step waits for one. Those that nothing needs go again.
        let places = (0..=own).flat_map(|row| (0..=own).map(move |column| [row, column])).filter(|it| *it != [own; 2]);
        let entries = places.flat_map(|place| (0..form.layers.len()).map(move |layer| (layer, place)));
        let raw: HashMap<_, _> = entries.map(|entry| (entry, load(b, entry))).collect();

        let cells = self.kept_cells();
        let wanted: Vec<_> = (0..own).flat_map(|step| cells.iter().map(move |cell| entry(*cell, step, own))).collect();
        let run = Run { form, positions: positions.clone(), raw: &|_, entry| raw[&entry] };
        let values = run.finish(b, &wanted, self.strict_float);
        for (step, values) in (0..).zip(values.chunks(cells.len())) {
            let is_pivot = b.equal(slots[step], self.thread);
            for (cell, value) in cells.iter().zip(values) {
                let address = self.in_line(b, &self.finished, *cell, b.i64(step as i64), self.thread);
                b.when(b.or(is_pivot, b.bool(cell.1 != Regions::DIAGONAL)), |b| _ = b.store(*value, &address));
            }
        }
    }

    /// Those that are gathered from or stored. A pivot comes after the line that it replaces a cell of.
    fn kept_cells(&self) -> Vec<Cell> {
        let (form, operands) = (self.form, operands(self.form));
        let regions = [Regions::LOWER, Regions::UPPER, Regions::DIAGONAL];
        let cells = (0..form.layers.len()).flat_map(|layer| regions.map(|region| (layer, region)));
        cells.filter(|cell| form.layers[cell.0].stored.meets(cell.1) || operands.contains(cell)).collect()
    }

    fn gather_run(&self, b: Builder, first: Value, tiles: &[Tile], values: &[Value]) -> Vec<Value> {
        let steps = b.for_(b.i64(self.run), values, |b, step, values| {
            tiles.iter().zip(values).map(|(tile, old)| self.gather(b, [first, step], *tile, *old)).collect()
        });
        steps.op().set_attr(UNROLL, Attr::i64(self.run));
        steps.op().results()
    }

    /// What a cell holds that is finished, or in no gather's regions, does not matter.
    fn gather(&self, b: Builder, [first, step]: [Value; 2], (layer, place): Tile, old: Value) -> Value {
        let (form, [row, column]) = (self.form, self.slots(b, place));
        let slots = [b.plus(first, step), row, column];
        let rules = form.gathers.iter().filter(|rule| form.layer_of(rule.store()) == layer);
        let results = rules.filter(|rule| rule.regions.meets(regions_of(place))).map(|rule| {
            let given = |b: Builder, op: Op, _: &Mapping| {
                let load = rule.cell_load(op)?;
                let roles = rule.roles(load);
                let (cell, along) = ((form.layer_of(load), region_of(&roles)), slots[Role::along(&roles) as usize]);
                let line = self.in_line(b, &self.finished, cell, step, along);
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

    fn exists(&self, b: Builder, slot: Value) -> Value {
        b.less(self.position(b, slot), self.form.triangle.extent)
    }

    fn in_line(&self, b: Builder, lines: &[Value], (layer, region): Cell, step: Value, slot: Value) -> Address {
        let line = b.i64((region == Regions::UPPER).into());
        Address::new(lines[layer], &[step, line, slot], &[self.run, 2, PITCH].map(|size| b.i64(size)))
    }
}
