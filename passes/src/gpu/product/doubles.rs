//! Multiplies a stage of `f64` matrices on the matrix unit, from fragments that a warp loads element by element.

use hetc_dialects::nv::{Format, ROW_BYTES};
use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Value};

use super::fragments::{FRAGMENT, LANES};
use super::stage::{self, Operand};

const BYTES: i64 = 8;
/// The products in the depth of a stage.
pub const PARTS: i64 = 2;

/// `stages` is a buffer of `size` values.
pub fn multiply(
    b: Builder,
    stages: Value,
    size: i64,
    operands: &[Operand; 2],
    part: i64,
    sums: &[Value],
) -> Vec<Value> {
    let lane = b.remainder(b.grid_position(Kind::ThreadId), b.i64(LANES));
    // Any order of steps serves if both operands keep it, and in this one no two lanes share a bank.
    let first_step = b.plus(b.times(b.and(lane, b.i64(1)), b.i64(3)), b.times(b.and(lane, b.i64(2)), b.i64(6)));
    let load = |operand: &Operand, at: i64, word: i64| {
        let position = b.plus(operand.first, b.quotient(lane, b.i64(4)));
        let (step, eight) = (b.binary(Kind::XorI, first_step, b.i64(4 * part + word / 2)), word % 2 * 8);
        let (place, rows) = match operand.is_along_depth {
            true => (stage::swizzle(b, position, b.times(step, b.i64(BYTES))), at + eight),
            false => (stage::in_panel(b, b.plus(position, b.i64(eight)), step, BYTES), at),
        };
        let index = b.plus(b.quotient(b.plus(operand.start, place), b.i64(BYTES)), b.i64(rows * ROW_BYTES / BYTES));
        b.load(&Address::new(stages, &[index], &[b.i64(size)]), Format::F64.ty())
    };
    let fragments = operands.each_ref().map(|operand| {
        let starts = (0..operand.positions).step_by(FRAGMENT[0] as usize);
        starts.map(|at| (0..4).map(|word| load(operand, at, word)).collect()).collect()
    });
    stage::multiply(b, [Format::F64; 2], fragments, sums)
}
