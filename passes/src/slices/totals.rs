//! Combines a value from each thread of the group, for several rows at once, in a fixed order.

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::{Builder, Type, Value};

use super::THREADS;

/// Each of two levels combines so many values.
const FAN: i64 = 16;
/// The values in a row of each level's memory. The odd one spreads the rows over the banks.
const PITCHES: [i64; 3] = [THREADS, FAN + 1, 1];

pub struct Totals {
    thread: Value,
    rows: i64,
    /// A level is read before the barrier after which the next is, so none needs a barrier before it is used again.
    levels: [Value; 3],
}

impl Totals {
    pub fn new(b: Builder, thread: Value, rows: i64) -> Self {
        Self {
            thread,
            rows,
            levels: PITCHES.map(|pitch| b.shared("totals", &[b.i64(rows), b.i64(pitch)], Type::i64())),
        }
    }

    /// Every thread comes here with its own value for each row, and gets the totals.
    pub fn of(&self, b: Builder, reduction: Reduction, own: &[Value]) -> Vec<Value> {
        let (ty, rows) = (own[0].ty(), own.len() as i64);
        let at = |b: Builder, level: usize, row: Value, place: Value| {
            let shape = [self.rows, PITCHES[level] * 8 / ty.bytes() as i64].map(|size| b.i64(size));
            Address::new(self.levels[level], &[row, place], &shape)
        };
        let combine = |b: Builder, level: usize, row: Value, first: Value, stride: i64| {
            let load = |part: i64| b.load(&at(b, level, row, b.plus(first, b.i64(part * stride))), ty);
            let mut parts: Vec<_> = (0..FAN).map(load).collect();
            while parts.len() > 1 {
                parts = parts.chunks(2).map(|pair| b.combine(&[reduction], &pair[..1], &pair[1..])[0]).collect();
            }
            parts[0]
        };
        (0..).zip(own).for_each(|(row, value)| _ = b.store(*value, &at(b, 0, b.i64(row), self.thread)));
        b.barrier();
        b.when(b.less(self.thread, b.i64(rows * FAN)), |b| {
            let (row, lane) = (b.quotient(self.thread, b.i64(FAN)), b.remainder(self.thread, b.i64(FAN)));
            b.store(combine(b, 0, row, lane, FAN), &at(b, 1, row, lane));
        });
        b.barrier();
        if rows == 1 {
            return vec![combine(b, 1, b.i64(0), b.i64(0), 1)];
        }
        b.when(b.less(self.thread, b.i64(rows)), |b| {
            b.store(combine(b, 1, self.thread, b.i64(0), 1), &at(b, 2, self.thread, b.i64(0)));
        });
        b.barrier();
        (0..rows).map(|row| b.load(&at(b, 2, b.i64(row), b.i64(0)), ty)).collect()
    }
}
