//! The integer built-ins that not every device has, in shifts, masks and products.

use hetc_dialects::{Builder, Kind, Type, Value};

/// Exchanges the halves, then the halves of each half, and so on.
pub fn reverse(b: Builder, x: Value) -> Value {
    let (ty, bits) = (x.ty(), x.ty().bits());
    (0..bits.ilog2()).rev().map(|level| 1_u64 << level).fold(x, |x, half| {
        let (low_halves, half) = ((u64::MAX >> (64 - bits)) / ((1 << half) + 1), b.constant(ty, half));
        let mask = b.constant(ty, low_halves);
        b.or(b.and(b.shift_right(x, half), mask), b.shift_left(b.and(x, mask), half))
    })
}

/// The upper half of the exact product.
pub fn high_product(b: Builder, x: Value, y: Value, signed: bool) -> Value {
    let (ty, bits) = (x.ty(), x.ty().bits());
    if bits < 64 {
        let wide = Type::int((2 * bits).max(32));
        let [x, y] = [x, y].map(|factor| b.convert(if signed { Kind::ExtSI } else { Kind::ExtUI }, factor, wide));
        return b.convert(Kind::TruncI, b.shift_right(b.times(x, y), b.int(wide, bits.into())), ty);
    }
    let (high, low) = (|word| b.shift_right(word, b.i64(32)), |word| b.and(word, b.i64(0xffff_ffff)));
    let first = b.plus(b.times(high(x), low(y)), high(b.times(low(x), low(y))));
    let second = b.plus(b.times(low(x), high(y)), low(first));
    let unsigned = b.plus(b.plus(b.times(high(x), high(y)), high(first)), high(second));
    // Read as unsigned, a negative factor is 2^64 too large.
    let excess = |factor, other| b.and(b.binary(Kind::ShrSI, factor, b.i64(63)), other);
    if signed { b.minus(b.minus(unsigned, excess(x, y)), excess(y, x)) } else { unsigned }
}
