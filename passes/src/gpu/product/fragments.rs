//! Finishes the sums that a matrix unit leaves in a warp's registers.
//!
//! A *fragment* is 16 by 8 sums. Lane `4g + t` holds columns `2t` and `2t + 1` of row `g`, and then of row `g + 8`.
//! Four fragments side by side make a *block*, which passes through shared memory so that each lane gets one
//! column: the warp then reads and writes whole rows, and the code that finishes a cell appears only once.

use hetc_dialects::nv::Sync;
use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Value};

use super::job::{Work, rolled};

pub const FRAGMENT: [i64; 2] = [16, 8];
pub const LANES: i64 = 32;
/// The sums between a block's rows in shared memory; the padding spreads the rows over the banks.
const PITCH: i64 = LANES + 8;
/// The sums' worth of shared memory that each warp needs.
pub const STAGED_SUMS: i64 = FRAGMENT[0] * PITCH;

/// Where one warp's blocks pass through.
pub struct Staging {
    /// A buffer of `size` sums.
    pub memory: Value,
    pub size: i64,
    pub warp: Value,
    /// How many neighbouring columns a lane holds: 2, or 4 if each two fragments are interleaved.
    pub run: i64,
}

impl Staging {
    /// `sums` are rows of fragments, `columns` wide, that start at `origin`.
    pub fn finish(&self, b: Builder, work: &Work, origin: [Value; 2], columns: i64, sums: &[Value]) {
        let (lane, ty) = (b.remainder(b.grid_position(Kind::ThreadId), b.i64(LANES)), sums[0].ty());
        let (row, pair) = (b.quotient(lane, b.i64(4)), b.times(b.remainder(lane, b.i64(4)), b.i64(self.run)));
        let at = |b: Builder, position: Value, distance: Value| {
            let position = b.plus(b.times(self.warp, b.i64(STAGED_SUMS)), position);
            Address::new(self.memory, &[b.plus(position, distance)], &[b.i64(self.size)])
        };
        let (first, blocks) = (b.plus(b.times(row, b.i64(PITCH)), pair), sums.chunks(FRAGMENT[0] as usize));
        rolled(b, blocks.len() as i64, |b, block| {
            for (number, sums) in (0..).zip(blocks) {
                b.when(b.equal(block, b.i64(number)), |b| {
                    for (half, pair) in (0..).zip(sums.chunks(2)) {
                        let distance = half % 2 * 8 * PITCH + column_of(half / 2 * 2, self.run);
                        b.store(b.pack(pair), &at(b, first, b.i64(distance))).with_flag("aligned", true);
                    }
                });
            }
            b.sync(Sync::Warp, 0, &[self.memory]);
            let across = b.i64(columns / LANES);
            let down = if sums.len() as i64 * 2 == columns { b.i64(0) } else { b.quotient(block, across) };
            let top = b.plus(origin[0], b.times(down, b.i64(FRAGMENT[0])));
            let column = b.plus(b.plus(origin[1], lane), b.times(b.remainder(block, across), b.i64(LANES)));
            let total = |b: Builder, row| b.load(&at(b, lane, b.times(row, b.i64(PITCH))), ty);
            work.finish_column(b, column, FRAGMENT[0], &|b, row| b.plus(top, row), &total);
            b.sync(Sync::Warp, 0, &[self.memory]);
        });
    }
}

/// How far a lane's column of this number is from its first.
pub fn column_of(number: i64, run: i64) -> i64 {
    number / run * 4 * run + number % run
}
