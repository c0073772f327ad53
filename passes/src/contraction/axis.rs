//! Several counters that run as one.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Predicate, Type, Value};

use crate::analysis::stride::Variation;
use crate::nest;

/// The extents below which positions, and a tile beyond them, fit in 31 bits.
const MAX_EXTENT: i64 = 1 << 30;

pub struct Axis {
    /// From the slowest to the fastest.
    pub counters: Vec<Value>,
    pub extent: Value,
    /// For each counter but the first.
    divisors: Vec<Divisor>,
}

/// Divides 31-bit numbers by a multiplication and a shift (Granlund and Montgomery).
struct Divisor {
    value: Value,
    multiplier: Value,
    shift: Value,
}

impl Axis {
    /// `b` stands before the nest.
    pub fn new(b: Builder, counters: Vec<Value>) -> Self {
        let trips: Vec<_> = counters.iter().map(|counter| trips_of(*counter)).collect();
        let extent = if let [only] = trips[..] { only } else { nest::iterations(b, &trips) };
        Self { counters, extent, divisors: trips[1..].iter().map(|trips| Divisor::new(b, *trips)).collect() }
    }

    /// Whether the axis is not empty, and short enough for [`Axis::locate`] to take several counters apart.
    pub fn is_short(&self, b: Builder) -> Value {
        b.compare(Predicate::Ult, b.minus(self.extent, b.i64(1)), b.i64(MAX_EXTENT))
    }

    /// Gives each counter its value at a position.
    pub fn locate(&self, b: Builder, mut position: Value, mapping: &mut Mapping) {
        let narrow = |value| b.convert(Kind::TruncI, value, Type::int(32));
        let widen = |value| b.convert(Kind::ExtUI, value, Type::i64());
        for (counter, divisor) in self.counters[1..].iter().zip(&self.divisors).rev() {
            let scaled = b.times(widen(narrow(position)), widen(narrow(divisor.multiplier)));
            let quotient = narrow(b.shift_right(scaled, divisor.shift));
            mapping.set(*counter, widen(b.minus(narrow(position), b.times(quotient, narrow(divisor.value)))));
            position = widen(quotient);
        }
        mapping.set(self.counters[0], position);
    }
}

impl Divisor {
    fn new(b: Builder, trips: Value) -> Self {
        let value = b.min(b.max(trips, b.i64(1)), b.i64(MAX_EXTENT));
        let below = b.minus(value, b.i64(1));
        let zeros = below.as_int().map_or_else(|| b.unary(Kind::Ctlz, below), |it| b.i64(it.leading_zeros().into()));
        let shift = b.minus(b.i64(64 + 31), zeros);
        Self { value, multiplier: b.divide_up(b.shift_left(b.i64(1), shift), value), shift }
    }
}

pub fn trips_of(counter: Value) -> Value {
    Loop::counting(counter).expect("a counter").1
}

/// Sorts counters so that later ones walk these accesses more closely, however the source nested them.
pub fn in_memory_order(counters: &[Value], accesses: &[Access]) -> Vec<Value> {
    let mut sorted = counters.to_vec();
    sorted.sort_by_cached_key(|counter| {
        let along = Variation::of(*counter);
        let from_last = |access: &Access| access.address.indices.iter().rev().position(|index| along.contains(*index));
        (along.locality(accesses), std::cmp::Reverse(accesses.iter().filter_map(from_last).sum::<usize>()))
    });
    sorted
}
