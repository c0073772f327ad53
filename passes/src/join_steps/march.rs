//! The kernel that makes three sweeps over a solid.
//!
//! A tile of one plane marches through a *layer* of the box. Each sweep runs one plane behind the one before it, from
//! the last three planes that it gave. Borders are as in the [`kernel`](super::kernel) for planes.

use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Mapping, Value};

use super::block::{Block, Held, launch, locate, narrow, resident_groups};
use super::kernel::load;
use super::sweep::Sweep;
use super::tile::Tile;
use crate::nest;

/// A layer's planes, where the tiles of one plane nearly fill the GPU.
const THICKNESS: i64 = 48;

pub fn build(b: Builder, tile: &Tile, sweeps: &[&Sweep], grids: [Value; 2]) {
    let (first, stages): (_, Vec<_>) = (sweeps[0], sweeps.iter().map(|sweep| &sweep.stage).collect());
    let (mut corner, mut extents) = (first.stage.corner(b), first.stage.extents(b));
    let tiles = b.max(nest::iterations(b, &tile.cover(b, &corner, &extents).1[1..]), b.i64(1));
    let cell_bytes = (2 * tile.depth + 2) as u64 * first.ty.bytes().max(4);
    // Thin layers repeat more planes, so there are no more than the GPU can run at once.
    let at_once = b.quotient(b.times(b.processors(), b.i64(resident_groups(tile, cell_bytes).unwrap_or(1))), tiles);
    let thickness =
        b.select(b.less(b.i64(1), at_once), b.divide_up(extents[0], b.max(at_once, b.i64(1))), b.i64(THICKNESS));
    let (start, thickness) = (corner[0], b.max(b.min(thickness, extents[0]), b.i64(tile.depth)));
    (corner[0], extents[0]) = (b.i64(0), b.divide_up(extents[0], thickness));

    launch(b, tile, [&corner, &extents], &stages, cell_bytes, |b, block| {
        let layer = b.plus(narrow(b, start), b.times(block.plane(), narrow(b, thickness)));
        // What the first sweep needs when this plane arrives. The branch keeps LLVM from moving the loads to their uses.
        let end = moved(b, b.plus(layer, narrow(b, thickness)), tile.depth);
        let fetch = |b: Builder, plane: Value| {
            let blocks = [plane, moved(b, plane, -1)].map(|plane| block.in_plane(plane, 0));
            b.or_zeros(b.less(plane, end), |b| load(b, blocks.each_ref(), first, grids))
        };
        let behind = vec![b.zero(first.ty); 2 * tile.depth as usize * block.cells.len()];
        let inits = [fetch(b, moved(b, layer, -tile.depth)), behind].concat();
        let each = b.for_(b.plus(thickness, b.i64(2 * tile.depth)), &inits, |b, turn, held| {
            let plane = moved(b, b.plus(layer, narrow(b, turn)), -tile.depth);
            // The source's new plane, the target's border, and the two planes that each sweep has kept.
            let (count, mut kept) = (block.cells.len(), Vec::new());
            let (mut newest, mut border) = (held[..count].to_vec(), held[count..2 * count].to_vec());
            for ((number, sweep), behind) in (1..).zip(sweeps.iter().cycle()).zip(held[2 * count..].chunks(2 * count)) {
                let (block, planes) = (block.in_plane(moved(b, plane, -number), number), [behind, &newest].concat());
                let is_needed = b.less(b.int(plane.ty(), 2 * number - 1), narrow(b, turn));
                let results = (number == tile.depth).then_some(grids[1]);
                newest = sweep_plane(b, &block, sweep, is_needed, [&planes, &border], results);
                // The last border's registers are free now.
                kept.extend((number == 1).then(|| fetch(b, moved(b, plane, 1))).into_iter().flatten());
                // The next sweep goes back to this one's source, a plane behind.
                border = planes[..count].to_vec();
                kept.extend(&planes[count..]);
            }
            kept
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
    });
}

/// The target's block after a sweep, which also goes to `results` if there are any.
fn sweep_plane(
    b: Builder,
    block: &Block,
    sweep: &Sweep,
    is_needed: Value,
    [planes, border]: [&[Value]; 2],
    results: Option<Value>,
) -> Vec<Value> {
    let held = Held::from([(sweep.source, planes.to_vec()), (sweep.target, border.repeat(3))]);
    block.publish(b, &sweep.stage, &held);
    b.barrier();
    let runs = b.and(is_needed, locate(b, &[block.plane()], &sweep.stage).1);
    let updated = b.branch(runs, |b, runs| {
        if !runs {
            return border.to_vec();
        }
        let values =
            block.update(b, &sweep.stage, &sweep.shape, &held, &Mapping::default())[0][..border.len()].to_vec();
        results.inspect(|grid| block.store(b, *grid, &sweep.shape, &values, |at| block.is_in_box(b, at, &sweep.stage)));
        values
    });
    b.when(b.bool(block.has_one_bank()), Builder::barrier);
    updated
}

fn moved(b: Builder, plane: Value, by: i64) -> Value {
    b.plus(plane, b.int(plane.ty(), by))
}
