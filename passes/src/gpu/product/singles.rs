//! Multiplies a stage of `f32` matrices by ordinary arithmetic, into sums that lie as a matrix unit's would.

use hetc_dialects::nv::{CHUNK_BYTES, ROW_BYTES};
use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Value};

use super::fragments::{LANES, Staging, column_of};
use super::stage::Operand;
use crate::contraction::Contraction;
use crate::gpu::wide_access::load_pack;

const BYTES: i64 = 4;
/// The values in one load, and in a row of a tile.
pub const PACK: i64 = CHUNK_BYTES / BYTES;
const ROW: i64 = ROW_BYTES / BYTES;
/// The steps in a turn of the loop. A whole stage would crowd the instruction cache.
const TURN: i64 = 8;

pub fn multiply(
    b: Builder,
    contraction: &Contraction,
    staging: &Staging,
    operands: &[Operand; 2],
    sums: &[Value],
) -> Vec<Value> {
    let lane = b.remainder(b.grid_position(Kind::ThreadId), b.i64(LANES));
    let own = [b.quotient(lane, b.i64(4)), b.times(b.remainder(lane, b.i64(4)), b.i64(staging.run))];
    let rows: Vec<_> = (0..operands[0].positions).step_by(8).collect();
    let columns: Vec<_> = (0..operands[1].positions / 4).map(|number| column_of(number, staging.run)).collect();
    let by_step = (0..PACK as usize).flat_map(|step| (0..columns.len()).map(move |column| (step, column)));
    // Each of the right operand's loads is used up before the next is needed.
    let mut order: Vec<_> = by_step.collect();
    order.sort_by_key(|(step, column)| if operands[1].is_along_depth { *column } else { *step });

    let each = b.for_(b.i64(ROW / TURN), sums, |b, number, sums| {
        // In plain order, LLVM would spend half a second on making counters of the addresses.
        let (number, mut sums) = (b.binary(Kind::XorI, number, b.i64(1)), sums.to_vec());
        for pack in 0..TURN / PACK {
            let chunk = b.plus(b.times(number, b.i64(TURN / PACK)), b.i64(pack));
            let left = operands[0].load(b, staging, sums[0], chunk, own[0], &rows);
            let right = operands[1].load(b, staging, sums[0], chunk, own[1], &columns);
            for &(step, column) in &order {
                for (row, left) in left.iter().enumerate() {
                    let at = (row / 2 * columns.len() + column / 2 * 2 + row % 2) * 2 + column % 2;
                    sums[at] = contraction.step(b, sums[at], [left[step], right[column][step]]);
                }
            }
        }
        sums
    });
    each.op().set_attr(UNROLL, Attr::i64(1));
    each.op().results()
}

impl Operand {
    /// A chunk's worth of steps at each of a lane's positions, which are these distances from its `own` first.
    fn load(
        &self,
        b: Builder,
        staging: &Staging,
        like: Value,
        chunk: Value,
        own: Value,
        distances: &[i64],
    ) -> Vec<Vec<Value>> {
        let start = b.plus(b.quotient(self.start, b.i64(BYTES)), b.times(self.first, b.i64(ROW)));
        let at = |index: Value, distance: i64| {
            Address::new(staging.memory, &[b.plus(b.plus(start, index), b.i64(distance))], &[b.i64(staging.size)])
        };
        let load = |index, distance, width: usize| match width {
            1 => vec![b.load(&at(index, distance), like.ty())],
            _ => load_pack(b, &at(index, distance), like.ty(), width),
        };
        if self.is_along_depth {
            let along = |distance: &i64| {
                let row = b.plus(own, b.i64(distance % 8));
                let swizzled = b.times(b.binary(Kind::XorI, chunk, row), b.i64(PACK));
                load(b.plus(b.times(row, b.i64(ROW)), swizzled), distance / 8 * 8 * ROW, PACK as usize)
            };
            return distances.iter().map(along).collect();
        }
        let index = b.plus(b.times(chunk, b.i64(PACK * ROW)), own);
        let across = |step: i64| -> Vec<_> {
            let runs = distances.chunk_by(|one, next| one + 1 == *next);
            runs.flat_map(|run| load(index, (run[0] / ROW * ROW + step) * ROW + run[0] % ROW, run.len())).collect()
        };
        let steps: Vec<_> = (0..PACK).map(across).collect();
        (0..distances.len()).map(|position| steps.iter().map(|step| step[position]).collect()).collect()
    }
}
