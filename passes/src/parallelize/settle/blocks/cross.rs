//! On a GPU, one kernel takes a block's rows and columns through all of its steps, and saves the operands on the way.
//!
//! Each group has a *strip* of positions. It holds in registers the cells where the block's rows and columns meet that
//! strip, and its own copy of those where they meet each other. At each step, the row and the column of k pass through
//! shared memory as *lines*: first the block's positions, and then the strip's.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Value};

use super::sweep::Operand;
use super::{BLOCK_STEPS, Block};
use crate::{marks, wavefront};

/// The threads along each side, whose cells lie evenly over a square.
const SPACING: i64 = 16;
const CELLS: i64 = BLOCK_STEPS / SPACING;
const LINE: i64 = 2 * BLOCK_STEPS;
/// A cell of all tables must be this small for the registers to suffice.
const MAX_CELL_BYTES: u64 = 12;

struct Cross<'a> {
    block: &'a Block<'a>,
    strip: Value,
    /// The thread's first place in a line, on each side.
    first: [Value; 2],
    /// For each table, by side, version and place.
    lines: Vec<Value>,
}

pub fn suits(block: &Block) -> bool {
    block.sweep.tables.iter().map(|table| table.ty().bytes().max(4)).sum::<u64>() <= MAX_CELL_BYTES
}

/// It leaves the cells where the rows and columns meet each other as they were, since all groups read them.
pub fn build(b: Builder, block: &Block) {
    let strips = b.divide_up(block.size(), b.i64(BLOCK_STEPS));
    wavefront::kernel(b, &[strips], SPACING * SPACING, marks::GPU_ONLY, |b, group, thread| {
        b.block().owner().with_flag(marks::CROSS, true);
        let lines = block.sweep.tables.iter().map(|table| b.shared("lines", &line_shape(b), table.ty())).collect();
        let first = [b.quotient(thread, b.i64(SPACING)), b.remainder(thread, b.i64(SPACING))];
        let cross = Cross { block, strip: b.times(group[0], b.i64(BLOCK_STEPS)), first, lines };
        let start: Vec<_> = cells().flat_map(|cell| block.sweep.load(b, cross.position(b, cell))).collect();
        let each = b.for_(block.steps, &start, |b, step, values| {
            cross.publish(b, step, values);
            b.barrier();
            cross.renew(b, step, thread);
            b.barrier();
            let values = cross.update(b, step, values);
            b.barrier();
            values
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        cross.store(b, &each.op().results());
    });
}

/// A thread's cells, as numbers among its own places in each line.
fn cells() -> impl Iterator<Item = [i64; 2]> {
    let all = (0..2 * CELLS).flat_map(|row| (0..2 * CELLS).map(move |column| [row, column]));
    all.filter(|cell| cell.iter().any(|number| *number < CELLS))
}

fn line_shape(b: Builder) -> [Value; 3] {
    [2, 2, LINE].map(|size| b.i64(size))
}

impl Cross<'_> {
    /// Stores the old version of each line.
    fn publish(&self, b: Builder, step: Value, values: &[Value]) {
        let (number, own) = (b.quotient(step, b.i64(SPACING)), b.remainder(step, b.i64(SPACING)));
        let held: Vec<_> = cells().zip(values.chunks(self.lines.len())).collect();
        for (side, pivot) in (0..2).flat_map(|side| (0..CELLS).map(move |pivot| (side, pivot))) {
            b.when(b.and(b.equal(self.first[1 - side], own), b.equal(number, b.i64(pivot))), |b| {
                for (cell, values) in held.iter().filter(|(cell, _)| cell[1 - side] == pivot) {
                    self.write(b, side, 0, self.place(b, side, cell[side]), values);
                }
            });
        }
    }

    /// Each thread finds the new version at one place of one line.
    fn renew(&self, b: Builder, step: Value, thread: Value) {
        let (place, k) = (b.remainder(thread, b.i64(LINE)), b.plus(self.block.first, step));
        let (along, exists) = self.along(b, place);
        b.branch(b.less(thread, b.i64(LINE)), |b, is_first| {
            let side = usize::from(!is_first);
            let [old, corner] = [place, step].map(|place| self.read(b, side, 0, place));
            let new = self.block.renew(b, k, side, along, [&old, &corner]);
            self.write(b, side, 1, place, &new);
            let is_own = b.and(exists, b.less(b.i64(BLOCK_STEPS - 1), place));
            b.when(is_own, |b| self.block.keep(b, step, side, along, [&old, &new]));
            Vec::new()
        });
    }

    fn update(&self, b: Builder, step: Value, values: &[Value]) -> Vec<Value> {
        let k = b.plus(self.block.first, step);
        let one = |(cell, values): ([i64; 2], &[Value])| {
            let position = self.position(b, cell);
            self.block.sweep.step(b, k, position, values, |Operand { table, side, is_early }| {
                let [old, new] = [0, 1].map(|it| self.read(b, side, it, self.place(b, side, cell[side]))[table]);
                b.select(b.and(b.bool(!is_early), b.less(k, position[1 - side])), new, old)
            })
        };
        cells().zip(values.chunks(self.lines.len())).flat_map(one).collect()
    }

    fn store(&self, b: Builder, values: &[Value]) {
        let is_apart = b.invert(b.equal(self.strip, self.block.first));
        for (cell, values) in cells().zip(values.chunks(self.lines.len())).filter(|(it, _)| it[0].max(it[1]) >= CELLS) {
            let exist = [0, 1].map(|side| self.along(b, self.place(b, side, cell[side])).1);
            b.when(b.and(is_apart, b.all(exist)), |b| {
                let addresses = self.block.sweep.addresses(b, self.position(b, cell));
                values.iter().zip(addresses).for_each(|(value, address)| _ = b.store(*value, &address));
            });
        }
    }

    fn place(&self, b: Builder, side: usize, number: i64) -> Value {
        b.plus(self.first[side], b.i64(number * SPACING))
    }

    /// The position at a place in a line, and whether it exists. The last stands for those that do not.
    fn along(&self, b: Builder, place: Value) -> (Value, Value) {
        let start = b.select(b.less(place, b.i64(BLOCK_STEPS)), self.block.first, self.strip);
        let (position, size) = (b.plus(start, b.remainder(place, b.i64(BLOCK_STEPS))), self.block.size());
        (b.min(position, b.minus(size, b.i64(1))), b.less(position, size))
    }

    fn position(&self, b: Builder, cell: [i64; 2]) -> [Value; 2] {
        [0, 1].map(|side| self.along(b, self.place(b, side, cell[side])).0)
    }

    fn read(&self, b: Builder, side: usize, version: i64, place: Value) -> Vec<Value> {
        let tables = self.homes(b, side, version, place).into_iter().zip(&self.block.sweep.tables);
        tables.map(|(home, table)| b.load(&home, table.ty())).collect()
    }

    fn write(&self, b: Builder, side: usize, version: i64, place: Value, values: &[Value]) {
        values.iter().zip(self.homes(b, side, version, place)).for_each(|(value, home)| _ = b.store(*value, &home));
    }

    fn homes(&self, b: Builder, side: usize, version: i64, place: Value) -> Vec<Address> {
        let indices = [b.i64(side as i64), b.i64(version), place];
        self.lines.iter().map(|lines| Address::new(*lines, &indices, &line_shape(b))).collect()
    }
}
