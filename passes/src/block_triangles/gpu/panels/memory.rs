//! Finished lines on their way to the matrix, and back from it.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Value};

use super::{BLOCK, LINE, Panels, STRIP, TILE, Tile, catches_up, in_aside, operands};
use crate::block_triangles::gpu::lines::Cell;
use crate::block_triangles::gpu::rule::Regions;
use crate::block_triangles::gpu::run::on_line;

impl Panels<'_> {
    /// Every second block gathers the steps of the one before it, while the next run's lines are on their way.
    pub(super) fn catch_up(&self, b: Builder, tiles: &[Tile], values: Vec<Value>) -> Vec<Value> {
        if !catches_up(self.form) {
            return values;
        }
        let (form, behind, run) = (self.form, b.and(self.start, b.i64(BLOCK)), b.i64(self.run));
        let (step, along) = (b.remainder(self.thread, run), b.quotient(self.thread, run));
        let slots = (0..LINE).step_by((TILE * TILE / self.run) as usize).map(|first| b.plus(along, b.i64(first)));
        let shares: Vec<_> = slots.flat_map(|slot| operands(form).into_iter().map(move |cell| (cell, slot))).collect();
        let fetch = |b: Builder, first: Value| -> Vec<_> {
            let one = |((layer, region), slot): &(Cell, Value)| {
                let positions = [b.plus(b.minus(self.start, behind), b.plus(first, step)), self.position(b, *slot)];
                let is_due = b.all([b.less(first, behind), b.less(*slot, b.i64(LINE)), self.exists(b, *slot)]);
                let address = form.address(b, *layer, &on_line(*region, positions));
                b.or_zeros(is_due, |b| vec![b.load(&address, form.layers[*layer].ty)])[0]
            };
            shares.iter().map(one).collect()
        };
        let each = b.for_(b.quotient(behind, run), &[values, fetch(b, b.i64(0))].concat(), |b, number, carried| {
            let ((values, fetched), first) = (carried.split_at(tiles.len()), b.times(number, run));
            b.barrier();
            for ((cell, slot), value) in shares.iter().zip(fetched) {
                let address = self.in_line(b, &self.finished, *cell, step, *slot);
                b.when(b.less(*slot, b.i64(LINE)), |b| _ = b.store(*value, &address));
            }
            let next = fetch(b, b.plus(first, run));
            b.barrier();
            [self.gather_run(b, b.minus(first, behind), tiles, values), next].concat()
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        each.op().results()[..tiles.len()].to_vec()
    }

    /// Stores a run's finished cells for good.
    pub(super) fn store(&self, b: Builder, first: Value) {
        let (form, step) = (self.form, b.remainder(self.thread, b.i64(self.run)));
        let (own, along) = (b.plus(first, step), b.quotient(self.thread, b.i64(self.run)));
        let stored: Vec<_> =
            self.kept_cells().into_iter().filter(|cell| form.layers[cell.0].stored.meets(cell.1)).collect();
        let copy = |b: Builder, cell: Cell, slot: Value, target: &dyn Fn([Value; 2]) -> Address| {
            let value = b.load(&self.in_line(b, &self.finished, cell, step, slot), form.layers[cell.0].ty);
            b.store(value, &target(on_line(cell.1, [b.plus(self.start, own), self.position(b, slot)])));
        };
        let in_strip = b.plus(along, b.i64(BLOCK));
        b.when(b.and(b.less(along, b.i64(STRIP)), self.exists(b, in_strip)), |b| {
            for cell in stored.iter().filter(|cell| cell.1 != Regions::DIAGONAL) {
                copy(b, *cell, in_strip, &|positions| form.address(b, cell.0, &positions));
            }
        });
        b.when(b.all([b.equal(self.group, b.i64(0)), b.less(along, b.i64(BLOCK)), self.exists(b, along)]), |b| {
            for cell in &stored {
                let is_due = if cell.1 == Regions::DIAGONAL { b.equal(own, along) } else { b.less(own, along) };
                b.when(is_due, |b| {
                    copy(b, *cell, along, &|positions| in_aside(b, form, self.aside[cell.0], positions))
                });
            }
        });
    }
}
