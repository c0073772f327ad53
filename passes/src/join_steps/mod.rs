//! `join-steps`: runs several steps of a stencil's time loop in each pass over memory.
//!
//! Any [`system`] of stages runs in [`strips`] on `cpu`, and as [`fields`] on a GPU. The commonest needs no extra
//! memory there, as follows.
//!
//! Its time loop's [`sweep`]s go back and forth between two grids. One [`kernel`] stands for an *odd* number of them,
//! so it reads the grid that the first reads and writes the one that the first writes, as a single sweep does. The
//! loop's body with such a kernel for each sweep therefore makes as many steps, except that it leaves the older grid
//! stale wherever the next step overwrites it. So the last step always runs as written. The first does too, after
//! which a grid that each step declares anew has the same border every time. In three dimensions the kernel is a
//! [`march`].

mod block;
mod fields;
mod kernel;
mod march;
mod stage;
mod strips;
mod sweep;
mod system;
mod tile;

use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Module, Op, Value};
use sweep::Sweep;
use system::System;
use tile::Tile;

use crate::analysis::effects::{is_on_host, same_values};
use crate::device::{has_one_gpu, is_on_gpu};
use crate::tuning::GPU_STENCIL_STEPS;
use crate::{Options, Outcome, marks, nest};

/// A launch of fewer steps would gain nothing.
const FEWEST_STEPS: i64 = 3;

struct TimeLoop {
    steps: Loop,
    /// One, whose grids change places in each step; or two, of which the second goes back.
    sweeps: Vec<Sweep>,
    /// The statements that make the second grid, if each step declares it.
    declaration: Vec<Op>,
    tile: Tile,
}

pub fn run(module: Module, options: &Options) -> Outcome {
    for steps in time_loops(module, options) {
        let (system, pair) = (System::of(steps), TimeLoop::of(steps, options));
        if let Some(system) = system {
            let b = Builder::before(steps.op());
            let tile = field_tile(&system, options).filter(|_| pair.is_none());
            let on_gpu = tile.map(|tile| fields::build(&system, &tile, has_one_gpu(b)));
            let on_cpu = options.cpu.then(|| strips::build(&system, b.invert(is_on_gpu(b)))).flatten();
            on_gpu.into_iter().chain(on_cpu).reduce(|x, y| b.plus(x, y)).into_iter().for_each(|made| system.skip(made));
        }
        pair.iter().for_each(TimeLoop::join);
    }
    Ok(())
}

/// Notes on each stage how many steps a GPU would join, and changes nothing else.
pub fn mark_sweeps(module: Module, options: &Options) {
    for steps in time_loops(module, options) {
        let pair = TimeLoop::of(steps, options);
        let skipped = pair.as_ref().map_or(0, |pair| pair.declaration.len());
        let tile = pair.map(|pair| pair.tile).or_else(|| field_tile(&System::of(steps)?, options));
        for (nest, tile) in steps.body().iter().skip(skipped).filter_map(|op| Loop::parallel(op).zip(tile.as_ref())) {
            nest.op().set_attr(marks::JOINED_STEPS, Attr::i64(tile.depth));
        }
    }
}

fn time_loops(module: Module, options: &Options) -> Vec<Loop> {
    let entries = module.items(Kind::Func).into_iter().filter(|function| function.has("signature"));
    let loops = entries.filter(|_| !options.no_fusion).flat_map(Op::descendants);
    let loops = loops.filter(|op| op.kind() == Kind::For && !op.has(marks::FENCED) && is_on_host(*op));
    let is_long = |steps: &Loop| steps.trips()[0].as_int().is_none_or(|count| count >= FEWEST_STEPS + 2);
    loops.filter_map(Loop::of).filter(is_long).collect()
}

fn field_tile(system: &System, options: &Options) -> Option<Tile> {
    options.gpu.then(|| fields::choose_tile(system, options.tuning.get(&GPU_STENCIL_STEPS))).flatten()
}

impl TimeLoop {
    fn of(steps: Loop, options: &Options) -> Option<Self> {
        if !options.gpu || steps.op().result_count() > 0 || !steps.counters()[0].is_unused() {
            return None;
        }
        let statements = steps.body().statements();
        let sweep = |nest: Op, source: Value| Sweep::of(Loop::parallel(nest)?, source, steps.op());
        let other = |swap: Op, grid: Value| {
            let side = (0..2).find(|side| swap.kind() == Kind::Swap && swap.operand(*side) == grid)?;
            Some(swap.operand(1 - side))
        };
        let swapped = |nest: Op, swap: Op| sweep(nest, other(swap, sweep::target_of(nest)?)?);
        let (declaration, sweeps) = match statements[..] {
            [alloc, ref filling @ .., nest, swap] if alloc.kind() == Kind::Alloc => {
                let found = swapped(nest, swap).filter(|found| found.target == alloc.result(0))?;
                let copies = |op: &Op| sweep(*op, found.source).is_some_and(|it| it.copies_all_to(found.target));
                let is_fixed = same_values(&alloc.operands(), &found.shape) && filling.iter().all(copies);
                (is_fixed.then(|| [&[alloc], filling].concat())?, vec![found])
            }
            [nest, swap] | [swap, nest] if swap.kind() == Kind::Swap => (Vec::new(), vec![swapped(nest, swap)?]),
            [there, back] => {
                let there = sweep(there, sweep::target_of(back)?)?;
                let back = sweep(back, there.target).filter(|back| back.has_grids_like(&there))?;
                (Vec::new(), vec![there, back])
            }
            _ => return None,
        };
        let tile = Tile::choose(&sweeps, options.tuning.get(&GPU_STENCIL_STEPS))?;
        Some(Self { steps, sweeps, declaration, tile })
    }

    /// Takes steps from the loop, and runs them at the end of its first.
    fn join(&self) {
        let (b, steps) = (Builder::before(self.steps.op()), self.steps.trips()[0]);
        let fits = |Sweep { stage, shape, .. }: &Sweep| {
            let extents = stage.extents(b);
            self.tile.suits(b, [&stage.corner(b), &extents], shape, nest::iterations(b, &extents))
        };
        let between =
            b.select(b.and(has_one_gpu(b), b.all(self.sweeps.iter().map(fits))), b.max(steps, b.i64(2)), b.i64(2));
        let (between, depth) = (b.minus(between, b.i64(2)), b.i64(self.tile.depth));
        // The last launch may make fewer steps, but an odd number too.
        let rest = b.remainder(between, depth);
        let left = b.select(b.less(rest, b.i64(FEWEST_STEPS)), rest, b.and(b.invert(rest), b.i64(1)));
        let joined = b.minus(between, left);
        self.steps.op().set_operand(1, b.minus(steps, joined));

        let (statements, mut mapping) = (self.steps.body().statements(), Mapping::default());
        let b = Builder::before(self.steps.body().terminator());
        b.when(b.and(b.equal(self.steps.counters()[0], b.i64(0)), b.less(b.i64(0), joined)), |b| {
            b.clone_ops(&self.declaration, &mut mapping);
            b.repeat(b.divide_up(joined, depth), |b, launch| {
                let count = b.min(b.minus(joined, b.times(launch, depth)), depth);
                for op in &statements[self.declaration.len()..] {
                    let Some(first) = self.sweeps.iter().position(|sweep| sweep.stage.nest.op() == *op) else {
                        b.clone_op(*op, &mut mapping).remove_attr(marks::CONSUME);
                        continue;
                    };
                    let sweeps: Vec<_> = self.sweeps[first..].iter().chain(&self.sweeps[..first]).collect();
                    let grids = [sweeps[0].source, sweeps[0].target].map(|grid| mapping.get(grid));
                    match self.tile.marches() {
                        true => march::build(b.at(op.location()), &self.tile, &sweeps, grids),
                        false => kernel::build(b.at(op.location()), &self.tile, &sweeps, grids, count),
                    }
                }
            });
        });
    }
}
