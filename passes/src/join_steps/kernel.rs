//! The kernel that makes an odd number of sweeps over a tile.
//!
//! A cell outside a sweep's box keeps the value that its grid gave it. Only such cells are read from the grid that the
//! kernel writes, and only the others are stored, so no group sees another's results.

use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Mapping, Value};

use super::block::{Block, Held, address, launch, locate};
use super::sweep::Sweep;
use super::tile::Tile;

/// Makes `count` sweeps, taking the given ones in turn. The first goes from the first grid to the second.
pub fn build(b: Builder, tile: &Tile, sweeps: &[&Sweep], grids: [Value; 2], count: Value) {
    let (first, stages): (_, Vec<_>) = (sweeps[0], sweeps.iter().map(|sweep| &sweep.stage).collect());
    let cell_bytes = 2 * first.ty.bytes().max(4) + stages.iter().map(|stage| stage.coefficient_bytes).sum::<u64>();
    launch(b, tile, [&first.stage.corner(b), &first.stage.extents(b)], &stages, cell_bytes, |b, block| {
        // With two sweeps in a turn, each grid stays in its own registers. The last turn has one.
        let each = b.for_(b.divide_up(count, b.i64(2)), &load(b, [block; 2], first, grids), |b, turn, both| {
            let (source, target) = both.split_at(block.cells.len());
            let target = sweep_if(b, block, b.bool(true), first, [source, target]);
            let goes_on = b.less(turn, b.shift_right(count, b.i64(1)));
            [sweep_if(b, block, goes_on, sweeps[sweeps.len() - 1], [&target, source]), target].concat()
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        let values = &each.op().results()[block.cells.len()..];
        block.store(b, grids[1], &first.shape, values, |position| locate(b, position, &first.stage).1);
    });
}

/// A block of the source, and one of the target, of which only the border counts.
pub fn load(b: Builder, [block, other]: [&Block; 2], sweep: &Sweep, [source, target]: [Value; 2]) -> Vec<Value> {
    let positions = other.positions(b, &sweep.shape);
    let load = |b: Builder, grid, at: &[Value]| b.load(&address(b, grid, at, &sweep.shape), sweep.ty);
    let is_border = |b: Builder, at: &[Value]| b.invert(locate(b, at, &sweep.stage).1);
    let first: Vec<_> = block.positions(b, &sweep.shape).iter().map(|at| load(b, source, at)).collect();
    let has_border = b.or(is_border(b, &positions[0]), is_border(b, &positions[positions.len() - 1]));
    let second = b.or_zeros(has_border, |b| {
        positions.iter().flat_map(|at| b.or_zeros(is_border(b, at), |b| vec![load(b, target, at)])).collect()
    });
    [first, second].concat()
}

/// The target's block after a sweep that runs on a condition. Drivers fare badly with a barrier under a branch.
fn sweep_if(b: Builder, block: &Block, runs: Value, sweep: &Sweep, [source, target]: [&[Value]; 2]) -> Vec<Value> {
    let held = Held::from([(sweep.source, source.to_vec()), (sweep.target, target.to_vec())]);
    b.when(runs, |b| block.publish(b, &sweep.stage, &held));
    b.barrier();
    let updated = b.branch(runs, |b, runs| match runs {
        true => block.update(b, &sweep.stage, &sweep.shape, &held, &Mapping::default())[0].clone(),
        false => target.to_vec(),
    });
    b.barrier();
    updated
}
