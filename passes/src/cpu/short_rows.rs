//! Runs a few rows of a nest in step, for when each row's loop is too short to repay the set-up of a vector loop.
//!
//! One scalar copy serves every short length, so it costs little to compile.

use hetc_dialects::par::Access;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Value};

use crate::analysis::effects::holds;
use crate::analysis::stride::{Stride, Variation};
use crate::rows::Rows;

const ROWS_AT_ONCE: i64 = 4;
/// From this length on, vectors are faster.
const SHORT_LENGTH: i64 = 16;
/// In a row of more operations than this, the loop's own costs matter little.
const LIGHT_ROW: usize = 24;
/// Scalar code does not look far enough ahead to hide memory's latency, so it asks for the row that is this far on.
const ROWS_AHEAD: i64 = 128;

pub fn suits(rows: &Rows) -> bool {
    let (nest, inner) = (rows.nest, rows.inner);
    let ops = nest.op().descendants();
    let is_plain = ops.iter().all(|op| *op == inner.op() || !op.kind().is_loop())
        && !holds(nest.op(), &[Kind::Alloc, Kind::Call, Kind::Check, Kind::Print]);
    is_plain
        && ops.iter().filter(|op| op.kind() != Kind::Constant).count() <= LIGHT_ROW
        && inner.depth() == 1
        && !inner.trips()[0].is_constant()
        && rows.prologue_can_repeat()
        && !Variation::of(nest.counters()[nest.depth() - 1]).contains(inner.trips()[0])
}

/// Of the `count` rows from `from` along the nest's last counter, builds most if they are short, and else none.
/// Returns how many.
pub fn build(b: Builder, rows: &Rows, outer: &[Value], from: Value, count: Value) -> Value {
    let inner = rows.inner;
    let begin = |b: Builder, row| rows.begin(b, &[outer, &[row]].concat());
    let length = begin(b, from).get(inner.trips()[0]);
    let turns = b.select(b.less(length, b.i64(SHORT_LENGTH)), b.quotient(count, b.i64(ROWS_AT_ONCE)), b.i64(0));
    let each_turn = b.repeat(turns, |b, turn| {
        let first = b.plus(from, b.times(turn, b.i64(ROWS_AT_ONCE)));
        let mut mappings: Vec<_> = (0..ROWS_AT_ONCE).map(|row| begin(b, b.plus(first, b.i64(row)))).collect();
        let inits: Vec<_> = mappings.iter().flat_map(|mapping| mapping.get_all(&inner.inits())).collect();
        let share = |values: &[Value], row: usize| values[row * inner.inits().len()..][..inner.inits().len()].to_vec();
        let steps = b.for_(length, &inits, |b, step, carried| {
            let one =
                |(row, mapping)| b.clone_block(inner.body(), &[vec![step], share(carried, row)].concat(), mapping);
            let next = mappings.iter_mut().enumerate().flat_map(one).collect();
            prefetch(b, inner, [rows.nest, inner], &mappings[0], step, ROWS_AT_ONCE);
            next
        });
        let results = keep_scalar(steps).op().results();
        mappings.iter_mut().enumerate().for_each(|(row, mapping)| rows.end(b, &share(&results, row), mapping));
    });
    keep_scalar(each_turn);
    b.times(turns, b.i64(ROWS_AT_ONCE))
}

/// Has LLVM neither vectorise nor unroll the loop.
pub fn keep_scalar(short: Loop) -> Loop {
    short.op().set_attr(UNROLL, Attr::i64(0));
    short
}

/// Prefetches each table that `inner` reads by rows, whose counters are the last of `down` and of `along`. `first` is
/// the copy for the first of so many `rows` in step, at `column`. The columns between them ask for that many later rows.
pub fn prefetch(b: Builder, inner: Loop, [down, along]: [Loop; 2], first: &Mapping, column: Value, rows: i64) {
    let [down, along] = [down, along].map(|nest| Variation::of(nest.counters()[nest.depth() - 1]));
    let is_by_rows = |access: &Access| {
        access.op.kind() == Kind::Load && along.stride(access) == Stride::Unit && down.stride(access) == Stride::Far
    };
    for load in inner.body().iter().filter_map(Access::of).filter(is_by_rows) {
        let address = load.address.mapped(first);
        let ahead = b.times(address.shape[address.shape.len() - 1], b.i64(ROWS_AHEAD));
        let offset = b.plus(ahead, b.times(column, b.i64(rows - 1)));
        let element = b.plus(b.linearize(&address.indices, &address.shape), offset);
        b.effect(Kind::Prefetch, &[address.buffer, b.times(element, b.i64(load.ty.bytes() as i64))]);
    }
}
