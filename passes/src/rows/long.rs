//! Cuts the very long rows of an [`Uneven`] nest into pieces, which the whole device shares.
//!
//! Two nests come first. One *plans*: each long row claims a run of *slots*, one for each piece, and leaves there the
//! values that its loop needs. The other runs each slot's piece. The row itself then combines its pieces' totals, in
//! order, so it does not matter which slots it got. Rows that overlap may claim more slots than there are. Then all
//! rows run whole, and there are enough long ones to fill a device.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::{Intent, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::IndexSet;

use super::{Uneven, device_scratch, may_outrun_failure, shared_loops};
use crate::analysis::effects::{captured, has_side_effects, holds, slice, written_buffers};
use crate::nest;

/// A longer row gets longer pieces.
const MAX_PIECES: i64 = 1024;
const MAX_SLOTS: i64 = 1 << 24;

/// When rows are cut.
#[derive(Clone, Copy)]
pub struct Pieces {
    /// Any longer row is, into pieces of at most this length.
    pub length: i64,
    /// Unless all rows together have fewer entries than this, so that two more launches would cost too much.
    pub fewest_entries: i64,
}

/// The nests that run before the rows do.
pub struct LongRows {
    pub plan: Loop,
    pub pieces: Loop,
    /// An `i32`, beyond which the slots are empty.
    pub claimed: Address,
}

struct Slots {
    count: Value,
    /// How many were claimed.
    claimed: Address,
    /// For each slot, the first of its row's. For each long row too, if its loop has results.
    first_of_slot: Value,
    first_of_row: Value,
    /// In a row's first slot, the values that its loop takes from it.
    inputs: Vec<(Value, Value)>,
    totals: Vec<Value>,
}

impl LongRows {
    /// The nest stays, with its loop changed. At run time, no row is cut unless `is_wanted`.
    pub fn cut(rows: &Uneven, Pieces { length, fewest_entries }: Pieces, is_wanted: Value) -> Option<Self> {
        let (nest, inner, b) = (rows.nest, rows.inner, Builder::before(rows.nest.op()));
        let entries =
            rows.entries(b).filter(|it| can_cut(rows) && it.as_int().is_none_or(|it| it >= fewest_entries))?;
        let is_worthwhile = b.and(is_wanted, b.less(b.i64(fewest_entries - 1), entries));
        let or_none = |count| b.select(is_worthwhile, count, b.i64(0));
        let row_count = or_none(nest::iterations(b, &nest.trips()));
        // Each row's last piece may be short.
        let count = or_none(b.min(b.quotient(entries, b.i64(length / 2)), b.i64(MAX_SLOTS)));
        let counter = b.alloc("claimed", &[or_none(b.i64(1))], 8);
        b.transfer(Kind::Upload, counter, Intent::Update);
        let for_each_slot = |name, ty: Type| device_scratch(b, name, count, ty.bytes());
        let mut inputs = captured(&inner.body().ops());
        inputs.retain(|value| value.is_defined_inside(nest.op()) && !inner.body().arguments().contains(value));
        inputs.insert(inner.trips()[0]);
        let slots = Slots {
            count,
            claimed: Address::new(counter, &[b.i64(0)], &[b.i64(2)]),
            first_of_slot: for_each_slot("firsts", Type::int(32)),
            first_of_row: device_scratch(b, "firsts", if inner.inits().is_empty() { b.i64(0) } else { row_count }, 4),
            inputs: inputs.into_iter().map(|input| (input, for_each_slot("inputs", input.ty()))).collect(),
            totals: inner.inits().iter().map(|init| for_each_slot("partials", init.ty())).collect(),
        };
        let cutter = Cutter { rows, slots, length, row_count };
        let found = Self { plan: cutter.plan(b), pieces: cutter.pieces(b), claimed: cutter.slots.claimed.clone() };
        cutter.leave_long_rows();

        let Slots { first_of_slot, first_of_row, inputs, totals, .. } = cutter.slots;
        let buffers =
            inputs.into_iter().map(|(_, buffer)| buffer).chain(totals).chain([counter, first_of_slot, first_of_row]);
        let end = Builder::before(nest.op().parent_block().terminator());
        buffers.for_each(|buffer| _ = end.effect(Kind::Free, &[buffer]));
        Some(found)
    }
}

struct Cutter<'a> {
    rows: &'a Uneven,
    slots: Slots,
    length: i64,
    row_count: Value,
}

impl Cutter<'_> {
    fn plan(&self, b: Builder) -> Loop {
        b.par_for(&[self.row_count], &[], &[], |b, row, _| {
            self.rows.approach(b, row[0], |b, mapping| {
                let trips = mapping.get(self.rows.inner.trips()[0]);
                b.when(b.less(b.i64(self.length), trips), |b| self.claim(b, row[0], self.pieces_of(b, trips), mapping));
                Vec::new()
            })
        })
    }

    fn claim(&self, b: Builder, row: Value, pieces: Value, mapping: &Mapping) {
        let slots = &self.slots;
        // Once the slots have run out, the count stops, so that 32 bits hold it.
        b.when(slots.suffice(b), |b| {
            let narrow = b.atomic("add", b.convert(Kind::TruncI, pieces, Type::int(32)), &slots.claimed);
            let first = widen(b, narrow);
            b.when(b.invert(b.less(slots.count, b.plus(first, pieces))), |b| {
                b.repeat(pieces, |b, piece| _ = b.store(narrow, &slots.at(slots.first_of_slot, b.plus(first, piece))));
                for (input, buffer) in &slots.inputs {
                    b.store(mapping.get(*input), &slots.at(*buffer, first));
                }
                if !slots.totals.is_empty() {
                    b.store(narrow, &Address::new(slots.first_of_row, &[row], &[self.row_count]));
                }
            });
        });
    }

    fn pieces(&self, b: Builder) -> Loop {
        b.par_for(&[self.slots.count], &[], &[], |b, slot, _| {
            let is_claimed = b.less(slot[0], self.slots.read_claimed(b));
            b.when(b.and(is_claimed, self.slots.suffice(b)), |b| self.piece(b, slot[0]));
            Vec::new()
        })
    }

    fn piece(&self, b: Builder, slot: Value) {
        let (slots, inner, mut mapping) = (&self.slots, self.rows.inner, Mapping::default());
        let first = widen(b, b.load(&slots.at(slots.first_of_slot, slot), Type::int(32)));
        for (input, buffer) in &slots.inputs {
            mapping.set(*input, b.load(&slots.at(*buffer, first), input.ty()));
        }
        let (trips, reductions) = (mapping.get(inner.trips()[0]), inner.reductions());
        let length = b.divide_up(trips, self.pieces_of(b, trips));
        let start = b.times(b.minus(slot, first), length);
        let (own, neutrals) = (b.min(length, b.minus(trips, start)), b.neutrals(&reductions, &inner.inits()));
        let piece = b.par_for(&[own], &reductions, &neutrals, |b, counter, carried| {
            b.clone_block(inner.body(), &[&[b.plus(start, counter[0])], carried].concat(), &mut mapping)
        });
        for (total, buffer) in piece.op().results().into_iter().zip(&slots.totals) {
            b.store(total, &slots.at(*buffer, slot));
        }
    }

    /// Empties the loop of each row that was cut, and has a second loop combine its totals.
    fn leave_long_rows(&self) {
        let (Uneven { nest, inner, .. }, slots) = (self.rows, &self.slots);
        let (b, trips, reductions) = (Builder::before(inner.op()), inner.trips()[0], inner.reductions());
        let is_long = b.and(b.less(b.i64(self.length), trips), b.less(b.i64(0), slots.count));
        let is_cut = b.or_zeros(is_long, |b| vec![slots.suffice(b)])[0];
        inner.op().set_operand(0, b.select(is_cut, b.i64(0), trips));
        if reductions.is_empty() {
            return;
        }
        let (results, b) = (inner.op().results(), Builder::after(inner.op()));
        let uses: Vec<_> = results.iter().map(|result| result.uses()).collect();
        let whole = b.branch(is_cut, |b, is_cut| {
            if !is_cut {
                return results.clone();
            }
            let row = b.linearize(&nest.counters(), &nest.trips());
            let first = widen(b, b.load(&Address::new(slots.first_of_row, &[row], &[self.row_count]), Type::int(32)));
            let each = b.for_(self.pieces_of(b, trips), &results, |b, piece, carried| {
                let part =
                    |(buffer, like): (&Value, &Value)| b.load(&slots.at(*buffer, b.plus(first, piece)), like.ty());
                b.combine(&reductions, carried, &slots.totals.iter().zip(carried).map(part).collect::<Vec<_>>())
            });
            each.op().set_attr(UNROLL, Attr::i64(1));
            each.op().results()
        });
        for (uses, result) in uses.into_iter().zip(whole) {
            uses.into_iter().for_each(|(user, position)| user.set_operand(position, result));
        }
    }

    fn pieces_of(&self, b: Builder, trips: Value) -> Value {
        b.min(b.divide_up(trips, b.i64(self.length)), b.i64(MAX_PIECES))
    }
}

impl Slots {
    fn at(&self, buffer: Value, slot: Value) -> Address {
        Address::new(buffer, &[slot], &[self.count])
    }

    fn suffice(&self, b: Builder) -> Value {
        b.invert(b.less(self.count, self.read_claimed(b)))
    }

    fn read_claimed(&self, b: Builder) -> Value {
        widen(b, b.load(&self.claimed, Type::int(32)))
    }
}

/// Whether a row's loop may run before the rest of the row, whose approach then runs a second time.
pub fn can_cut(Uneven { nest, inner, effects, reads }: &Uneven) -> bool {
    let touched =
        |ops: &[Op]| ops.iter().flat_map(|op| Access::within(*op)).map(|it| it.buffer()).collect::<IndexSet<_>>();
    let (in_loop, by_loop) = (touched(&[inner.op()]), written_buffers(inner.op()));
    let is_outside_loop = |op: &Op| op.region_count() == 0 && !inner.op().contains(*op);
    let others: Vec<_> =
        nest.op().descendants().into_iter().filter(|op| is_outside_loop(op) && has_side_effects(*op)).collect();
    // What only plain stores elsewhere change, no other row changes.
    let mut unsteady = by_loop.clone();
    unsteady.extend(others.iter().filter(|op| op.kind() != Kind::Store).flat_map(|op| written_buffers(*op)));
    // A row that is nothing but its loop need not read the same values twice, except for its length and its checks.
    let checks = nest.op().descendants().into_iter().filter(|op| op.kind() == Kind::Check && is_outside_loop(op));
    let (passed, elsewhere): (Vec<_>, Vec<_>) = checks.partition(|check| reads.contains(check));
    let tested = passed.iter().map(|check| check.operand(0)).chain(inner.trips());
    let sources: Vec<_> = tested.flat_map(|value| slice(value, nest.op())).collect();
    let is_only_loop = others.is_empty() && elsewhere.is_empty() && nest.op().result_count() == 0;
    let read_twice = if is_only_loop && sources.iter().all(|op| op.region_count() == 0) { &sources } else { reads };
    let has_arrays = holds(nest.op(), &[Kind::Alloc, Kind::Print]);
    let takes_table = captured(&[inner.op()]).iter().any(|it| it.ty().is_buffer() && it.is_defined_inside(nest.op()));
    shared_loops(*nest).iter().all(|other| inner.op().contains(other.op()))
        && !has_arrays
        && !takes_table
        && !may_outrun_failure(inner.op(), *nest)
        && touched(effects).is_disjoint(&in_loop)
        && touched(read_twice).is_disjoint(&unsteady)
}

fn widen(b: Builder, slot: Value) -> Value {
    b.convert(Kind::ExtUI, slot, Type::i64())
}
