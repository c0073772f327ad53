//! Values whose origin a driver cannot see.
//!
//! A value is hidden by joining it with zero bits that only the host knows. If the value is a constant and decides a
//! branch, the driver learns those bits in the code behind that branch. So each use takes others.

use std::ops::Range;

use super::interface;
use super::value::Id;
use super::writer::Writer;

/// A loop's flag starts as a constant and often ends the loop, so these bits hide nothing else.
const FLAG_BITS: Range<u64> = 0..7;
const OTHER_BITS: Range<u64> = 8..31;

/// A 32-bit zero.
pub fn hidden_zero(w: &Writer) -> Id<'_> {
    next_zero(w, OTHER_BITS)
}

/// The same integer.
pub fn hidden(value: Id) -> Id {
    value ^ hidden_zero(value.writer).resize(value.ty.bits())
}

/// A boolean that a loop carries, as a 32-bit integer.
pub fn hidden_flag(flag: Id) -> Id {
    flag.resize(32) ^ next_zero(flag.writer, FLAG_BITS)
}

/// Two bits from one of these positions. With just one, a value of one bit would still be seen as such.
fn next_zero(w: &Writer, bits: Range<u64>) -> Id<'_> {
    let turn = w.zeros_taken.replace(w.zeros_taken.get() + 1);
    interface::zeros(w) >> (bits.start + turn % (bits.end - bits.start)) & 3
}
