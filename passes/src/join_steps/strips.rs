//! On `cpu`, runs several steps of a system over each part of its grids while that part is in a core's cache.
//!
//! Each stage of each step in a *batch* is a *level*. A thread takes a strip of rows through all levels, which leave
//! out more of the rows at its edges each; a second fork fills the wedges between the strips. A thread walks down its
//! rows once, with each level a little behind the one before. Long rows are cut into blocks, with the same slant.

use hetc_dialects::{Builder, Mapping, Value};
use indexmap::IndexMap;

use super::stage::Stage;
use super::system::{Statement, System, swap};
use crate::{nest, wavefront};

/// What a thread's walk may keep in its second-level cache. Grids that need less from each thread stay there anyway.
const CACHE_BYTES: i64 = 640 << 10;
/// The most levels in a batch, by the rank.
const MOST_LEVELS: [i64; 3] = [64, 24, 12];
const FEWEST_LEVELS: i64 = 4;
/// The fewest cells in a block's row, and about how many a level takes at once.
const ROW_CELLS: i64 = 256;
const PIECE_CELLS: i64 = 1024;
/// The most steps after which swaps must leave each grid with its own storage again.
const MAX_PERIOD: i64 = 3;

struct Strips<'a> {
    system: &'a System,
    period: i64,
    /// The periods and the levels in a batch.
    periods: Value,
    levels: Value,
    /// For the first two axes: how far a level stays behind the one before, and where the boxes start and end.
    slants: Vec<i64>,
    ranges: Vec<[Value; 2]>,
    /// The rows of a strip.
    height: Value,
}

/// Builds the batches before the loop, and returns how many steps they make.
pub fn build(system: &System, is_on_cpu: Value) -> Option<Value> {
    let (b, period) = (Builder::before(system.steps.op()), period(system)?);
    let (most, in_period) = (*MOST_LEVELS.get(system.rank() - 1)?, period * system.stages().count() as i64);
    let slants: Vec<_> = (0..system.rank().min(2)).map(|axis| slant(system, axis)).collect();
    let ranges: Vec<_> = (0..system.rank()).map(|axis| range(b, system, axis)).collect();
    let sizes: Vec<_> = ranges.iter().map(|[start, end]| b.minus(*end, *start)).collect();
    let (cells, cached_cells) = (nest::iterations(b, &sizes), CACHE_BYTES / system.cell_bytes() as i64);
    if cells.as_int().is_some_and(|cells| cells <= cached_cells) {
        return None;
    }
    let height = b.divide_up(sizes[0], b.processors());
    let most = b.min(b.plus(b.quotient(height, b.i64(2 * slants[0])), b.i64(1)), b.i64(most.max(in_period)));
    let steps = b.max(system.steps.trips()[0], b.i64(0));
    let periods = b.min(b.quotient(most, b.i64(in_period)), b.quotient(steps, b.i64(period)));
    let strips = Strips { system, period, periods, levels: b.times(periods, b.i64(in_period)), slants, ranges, height };

    let is_large = b.less(b.times(b.processors(), b.i64(cached_cells)), cells);
    let is_deep = b.less(b.i64(FEWEST_LEVELS - 1), strips.levels);
    let suits = b.all([is_on_cpu, is_large, is_deep].into_iter().chain(system.stages().map(|it| it.is_moderate(b))));
    let in_batch = b.times(periods, b.i64(period));
    let batches = b.select(suits, b.quotient(steps, in_batch), b.i64(0));
    let count = b.divide_up(sizes[0], height);
    b.repeat(b.times(batches, b.i64(2)), |b, fork| {
        let (first, wedges) = (b.times(b.shift_right(fork, b.i64(1)), in_batch), b.and(fork, b.i64(1)));
        wavefront::kernel(b, &[b.minus(count, wedges)], 1, wavefront::CPU_ONLY, |b, place, _| {
            strips.walk(b, first, place[0], b.equal(wedges, b.i64(1)), count)
        });
    });
    Some(b.times(batches, in_batch))
}

impl Strips<'_> {
    /// Runs one of `count` strips, or the wedge below it, for the batch that starts with a step. A *slanted* position
    /// is a cell's own plus how far its level stays behind.
    fn walk(&self, b: Builder, first_step: Value, strip: Value, is_wedge: Value, count: Value) {
        let (zero, one, [start, _]) = (b.i64(0), b.i64(1), self.ranges[0]);
        let (top, depth) = (b.plus(start, b.times(strip, self.height)), b.times(self.levels, b.i64(self.slants[0])));
        let bottom = b.plus(top, self.height);
        // The slanted rows, and how the ends of each level's move in.
        let from = b.select(is_wedge, bottom, top);
        let beyond =
            b.select(is_wedge, b.plus(depth, depth), b.select(b.equal(b.plus(strip, one), count), depth, zero));
        let (to, pace) = (b.plus(bottom, beyond), b.i64(2 * self.slants[0]));
        let top_pace = b.select(b.or(is_wedge, b.equal(strip, zero)), zero, pace);
        let rows_of = |b: Builder, level: Value| {
            [b.plus(from, b.times(level, top_pace)), b.select(is_wedge, b.plus(bottom, b.times(level, pace)), to)]
        };

        let (left, width, blocks, row_cells) = self.blocks(b, depth);
        let rows = b.divide_up(b.i64(PIECE_CELLS), row_cells);
        b.repeat(blocks, |b, block| {
            let left = b.plus(left, b.times(block, width));
            b.repeat(b.divide_up(b.minus(to, from), rows), |b, turn| {
                let row = b.plus(from, b.times(turn, rows));
                self.each_level(b, first_step, |b, stage, level, mapping| {
                    let [low, high] = rows_of(b, level);
                    let slanted = [[b.max(row, low), b.min(b.plus(row, rows), high)], [left, b.plus(left, width)]];
                    let upright =
                        |(ends, slant): (&[Value; 2], &i64)| ends.map(|it| b.minus(it, b.times(level, b.i64(*slant))));
                    run_part(b, stage, &slanted.iter().zip(&self.slants).map(upright).collect::<Vec<_>>(), mapping);
                });
            });
        });
    }

    /// Where the blocks start along the second axis, their width and number, and the cells in a block's row.
    fn blocks(&self, b: Builder, depth: Value) -> (Value, Value, Value, Value) {
        let (Some([start, end]), one) = (self.ranges.get(1), b.i64(1)) else {
            return (b.i64(0), b.i64(0), b.i64(1), b.i64(1));
        };
        let inner = self.ranges.get(2).map_or(one, |[start, end]| b.minus(*end, *start));
        let rows = b.plus(depth, b.i64(2 * self.slants[0] + 1));
        let fitting = b.quotient(b.i64(CACHE_BYTES / self.system.cell_bytes() as i64), b.times(rows, inner));
        let span = b.plus(b.minus(*end, *start), b.times(self.levels, b.i64(self.slants[1])));
        let blocks = b.divide_up(span, b.max(fitting, b.divide_up(b.i64(ROW_CELLS), inner)));
        let width = b.divide_up(span, blocks);
        (*start, width, blocks, b.times(width, inner))
    }

    /// `body` gets the stage, the level's number, and what stands for the grids and the step's values.
    fn each_level(&self, b: Builder, first_step: Value, body: impl Fn(Builder, &Stage, Value, &Mapping)) {
        let system = self.system;
        b.repeat(self.periods, |b, period| {
            let mut level = b.times(period, b.i64(self.period * system.stages().count() as i64));
            let (mut storage, mut mapping) = (own_storage(system), Mapping::default());
            for step in 0..self.period {
                let number = b.plus(first_step, b.plus(b.times(period, b.i64(self.period)), b.i64(step)));
                system.begin_step(b, number, &mut mapping);
                for statement in &system.statements {
                    match statement {
                        Statement::Swap(grids) => swap(&mut storage, *grids),
                        Statement::Stage(stage) => {
                            storage.iter().for_each(|(grid, buffer)| mapping.set(*grid, *buffer));
                            body(b, stage, level, &mapping);
                            level = b.plus(level, b.i64(1));
                        }
                    }
                }
            }
        });
    }
}

/// Runs the cells of a stage's box that lie in a range along each of the first axes.
fn run_part(b: Builder, stage: &Stage, ranges: &[[Value; 2]], mapping: &Mapping) {
    let (corner, mut counts) = (stage.corner(b), stage.extents(b));
    let mut firsts = vec![b.i64(0); counts.len()];
    for (axis, [start, end]) in ranges.iter().enumerate() {
        firsts[axis] = b.max(b.minus(*start, corner[axis]), b.i64(0));
        counts[axis] = b.minus(b.min(b.minus(*end, corner[axis]), counts[axis]), firsts[axis]);
    }
    b.par_for(&counts, &[], &[], |b, counters, _| {
        stage.clone_at(
            b,
            &firsts.iter().zip(counters).map(|(first, at)| b.plus(*first, *at)).collect::<Vec<_>>(),
            mapping,
        );
        Vec::new()
    });
}

fn own_storage(system: &System) -> IndexMap<Value, Value> {
    system.grids.keys().map(|grid| (*grid, *grid)).collect()
}

fn period(system: &System) -> Option<i64> {
    let mut storage = own_storage(system);
    (1..=MAX_PERIOD).find(|_| {
        for statement in &system.statements {
            if let Statement::Swap(grids) = statement {
                swap(&mut storage, *grids);
            }
        }
        storage == own_storage(system)
    })
}

/// The furthest apart along an axis that two cells lie of which one stores what the other accesses, or one.
fn slant(system: &System, axis: usize) -> i64 {
    let all = || system.stages().flat_map(|stage| &stage.neighbours);
    let stores = all().filter(|(access, _)| access.writes());
    stores.flat_map(|(_, stored)| all().map(|(_, other)| (stored[axis] - other[axis]).abs())).fold(1, i64::max)
}

/// Where the first box starts along an axis, and where the last ends.
fn range(b: Builder, system: &System, axis: usize) -> [Value; 2] {
    let ends = system.stages().map(|stage| {
        let start = stage.corner(b)[axis];
        [start, b.plus(start, stage.extents(b)[axis])]
    });
    ends.reduce(|x, y| [b.min(x[0], y[0]), b.max(x[1], y[1])]).expect("a stage")
}
