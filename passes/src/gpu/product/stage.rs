//! How operands lie in a *stage* of shared memory, which is 128 bytes deep.
//!
//! An operand is a swizzled tile with one row for each of its positions; or, if its memory runs across k, *panels* of
//! as many positions as a row holds, each with one row for each step.

use hetc_dialects::nv::{CHUNK_BYTES, Format, ROW_BYTES};
use hetc_dialects::{Builder, Kind, Value};

pub const CHUNKS: i64 = ROW_BYTES / CHUNK_BYTES;

/// A warp's part of an operand's tile.
pub struct Operand {
    /// The tile's first byte in shared memory.
    pub start: Value,
    pub is_along_depth: bool,
    pub first: Value,
    pub positions: i64,
}

/// Where a byte of a row lies in a tile.
pub fn swizzle(b: Builder, row: Value, byte: Value) -> Value {
    let twist = b.times(b.remainder(row, b.i64(CHUNKS)), b.i64(CHUNK_BYTES));
    b.plus(b.times(row, b.i64(ROW_BYTES)), b.binary(Kind::XorI, byte, twist))
}

/// Where an element of so many `bytes` lies in a tile of panels.
pub fn in_panel(b: Builder, position: Value, step: Value, bytes: i64) -> Value {
    let within = b.remainder(position, b.i64(ROW_BYTES / bytes));
    swizzle(b, b.plus(b.minus(position, within), step), b.times(within, b.i64(bytes)))
}

/// Each side has a lane's four words for each 16 positions: the first eight and the last, for each half of the depth.
pub fn multiply(b: Builder, formats: [Format; 2], [left, right]: [Vec<Vec<Value>>; 2], sums: &[Value]) -> Vec<Value> {
    let right: Vec<_> = right.iter().flat_map(|words| [[words[0], words[2]], [words[1], words[3]]]).collect();
    let update = |(at, sums): (usize, &[Value])| {
        let factors = [&left[at / right.len()][..], &right[at % right.len()]].concat();
        b.multiply(Kind::Multiply, formats, &factors, sums).results()
    };
    sums.chunks(4).enumerate().flat_map(update).collect()
}

/// A stage's slot in a ring of `stages`, and how many laps came before.
pub fn slot(b: Builder, number: Value, stages: i64) -> (Value, Value) {
    let (laps, slot) = super::job::divide(b, number, b.i64(stages));
    (slot, laps)
}
