//! On a GPU, runs a system that is more than sweeps between two grids, such as the fields of Maxwell's equations.
//!
//! A launch holds tiles of all grids in registers for several steps. Other groups still need what it has read, so it
//! stores to a *shadow* of each grid, which then changes places with the grid.

use hetc_dialects::par::{Address, source_name};
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Mapping, Value};
use indexmap::IndexMap;

use super::block::{Block, Held, SHARED_BYTES, is_within, launch, widen};
use super::stage::Stage;
use super::system::{Statement, System, swap};
use super::tile::Tile;
use crate::nest;

/// With fewer steps or cells, the shadows would not repay their making.
const FEWEST_STEPS: i64 = 4;
const FEWEST_CELLS: i64 = 1 << 15;
/// The shadows must be a small part of a card's memory.
const MAX_SHADOW_BYTES: i64 = 1 << 30;

/// There is none if the system does not suit tiles.
pub fn choose_tile(system: &System, most_steps: i64) -> Option<Tile> {
    let ty = system.stages().next()?.store.ty;
    system.stages().all(|stage| stage.suits_tiles() && stage.store.ty == ty).then_some(())?;
    let tile = Tile::for_system(system.rank(), ty, system.cell_bytes(), most_steps, |depth, axis| {
        [-1, 1].map(|way| rim(system, depth, axis, way))
    })?;
    let fits = |stage: &Stage| tile.edges(stage).len() as u64 * tile.threads() as u64 * ty.bytes() <= SHARED_BYTES;
    system.stages().all(fits).then_some(tile)
}

/// Builds the launches before the loop, and returns how many steps they make.
pub fn build(system: &System, tile: &Tile, is_on_gpu: Value) -> Value {
    let (b, steps) = (Builder::before(system.steps.op()), system.steps.trips()[0]);
    let stages: Vec<_> = system.stages().collect();
    let (ty, depth) = (stages[0].store.ty, b.i64(tile.depth));
    let widest = |axis: usize| system.grids.values().fold(b.i64(0), |most, shape| b.max(most, shape[axis]));
    let (corner, shape): (Vec<_>, Vec<_>) = (0..system.rank()).map(|axis| (b.i64(0), widest(axis))).unzip();
    let cells = stages.iter().fold(b.i64(0), |most, stage| b.max(most, nest::iterations(b, &stage.extents(b))));
    let most_cells = MAX_SHADOW_BYTES / (system.grids.len() as i64 * ty.bytes() as i64);
    let conditions = [
        is_on_gpu,
        b.less(b.i64(FEWEST_STEPS - 1), steps),
        b.less(b.i64(FEWEST_CELLS), cells),
        b.less(nest::iterations(b, &shape), b.i64(most_cells)),
        tile.suits(b, [&corner, &shape], &shape, cells),
        system.swaps_only_cells(b, ty),
        b.all(stages.iter().map(|stage| stage.is_moderate(b))),
        b.all(system.grids.values().flatten().map(|size| b.less(b.i64(0), *size))),
    ];
    let suits = b.all(conditions);
    if suits.as_int() == Some(0) {
        return b.i64(0);
    }
    b.when(suits, |b| {
        let shadow = |(grid, shape): (&Value, &Vec<Value>)| b.alloc(&source_name(*grid), shape, ty.bytes());
        let shadows: Vec<_> = system.grids.iter().map(shadow).collect();
        // After an even number of launches, each grid has its own storage again.
        b.repeat(b.times(b.divide_up(steps, b.i64(2 * tile.depth)), b.i64(2)), |b, turn| {
            let first = b.times(turn, depth);
            let count = b.min(b.minus(steps, first), depth);
            launch(b, tile, [&corner, &shape], &stages, system.cell_bytes(), |b, block| {
                let held = run_steps(b, system, block, &shape, [first, count]);
                for ((shape, shadow), values) in system.grids.values().zip(&shadows).zip(held.chunks(block.cells.len()))
                {
                    block.store(b, *shadow, shape, values, |position| is_within(b, position, shape));
                }
            });
            for ((grid, shape), shadow) in system.grids.iter().zip(&shadows) {
                b.create(Kind::Swap, &[*grid, *shadow, b.product(shape)], &[], &[("unit", Attr::of_type(ty))], &[]);
            }
        });
    });
    b.select(suits, steps, b.i64(0))
}

/// The block's cells of each grid, after `count` steps from `first` on.
fn run_steps(b: Builder, system: &System, block: &Block, shape: &[Value], [first, count]: [Value; 2]) -> Vec<Value> {
    let ty = system.stages().next().expect("a stage").store.ty;
    let load = |(grid, shape): (&Value, &Vec<Value>)| {
        let positions = block.positions(b, shape).into_iter();
        positions.map(|at| b.load(&Address::new(*grid, &widen(b, &at), shape), ty)).collect::<Vec<_>>()
    };
    let each = b.for_(count, &system.grids.iter().flat_map(load).collect::<Vec<_>>(), |b, step, cells| {
        let mut held: Held =
            system.grids.keys().copied().zip(cells.chunks(block.cells.len()).map(<[_]>::to_vec)).collect();
        let mut mapping = Mapping::default();
        system.begin_step(b, b.plus(first, step), &mut mapping);
        for statement in &system.statements {
            match statement {
                Statement::Swap(grids) => swap(&mut held, *grids),
                Statement::Stage(stage) => {
                    let looks_around = stage.loads().any(|(_, distances)| distances.iter().any(|it| *it != 0));
                    let wait = || b.when(b.bool(looks_around), Builder::barrier);
                    block.publish(b, stage, &held);
                    wait();
                    held.extend(block.update(b, stage, shape, &held, &mapping));
                    wait();
                }
            }
        }
        held.into_values().flatten().collect()
    });
    each.op().set_attr(UNROLL, Attr::i64(1));
    each.op().results()
}

/// How many cells at one side of a tile are wrong in some grid after so many steps.
fn rim(system: &System, depth: i64, axis: usize, way: i64) -> i64 {
    let mut wrong: IndexMap<_, _> = system.grids.keys().map(|grid| (*grid, 0)).collect();
    for statement in (0..depth).flat_map(|_| &system.statements) {
        match statement {
            Statement::Swap(grids) => swap(&mut wrong, *grids),
            Statement::Stage(stage) => {
                let spread =
                    stage.loads().map(|(grid, distances)| wrong[&grid] + way * distances[axis]).fold(0, i64::max);
                stage.targets().iter().for_each(|grid| wrong[grid] = spread.max(wrong[grid]));
            }
        }
    }
    wrong.into_values().fold(0, i64::max)
}
