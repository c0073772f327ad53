//! A group lays its short rows end to end, and shares out their entries as if they were one row.
//!
//! Its loads are then whole, and no thread idles. Each entry's term waits in shared memory, where the row's own thread
//! sums them in order.

use hetc_dialects::par::Address;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Predicate, Type, Value};

use super::{THREADS, in_step};
use crate::analysis::effects::captured;
use crate::rows::{Uneven, can_cut};
use crate::scan::Table;

/// The entries that a group takes at once.
const BATCH: i64 = THREADS * in_step::STEPS;
/// The most shared memory for what rows give their loops, and for terms.
const MAX_BYTES: u64 = 12 << 10;
const MAX_ACCUMULATORS: usize = 2;
/// On a row's loop, while the row is copied.
const DONE: &str = "done";

pub struct EndToEnd<'a> {
    rows: &'a Uneven,
    /// The values that a row's loop takes from it.
    pub inputs: Vec<Value>,
    thread: Value,
    /// How many entries have been laid out.
    total: Address,
    /// For each thread: where its row starts, its length, and its inputs.
    laid: Table,
    /// For each entry of a batch.
    owners: Table,
    terms: Table,
}

/// Must be asked before the long rows are cut.
pub fn suits(rows: &Uneven) -> bool {
    let bytes = |values: Vec<Value>| values.iter().map(|value| value.ty().bytes()).sum::<u64>();
    can_cut(rows)
        && in_step::suits(rows.inner)
        && rows.columns().is_none()
        && rows.nest.op().result_count() <= MAX_ACCUMULATORS
        && THREADS as u64 * bytes(inputs(rows)) + BATCH as u64 * bytes(rows.inner.inits()) <= MAX_BYTES
}

fn inputs(Uneven { nest, inner, .. }: &Uneven) -> Vec<Value> {
    let is_input = |value: &Value| value.is_defined_inside(nest.op()) && !value.is_defined_inside(inner.op());
    captured(&inner.body().ops()).into_iter().filter(is_input).collect()
}

impl<'a> EndToEnd<'a> {
    /// A barrier must follow.
    pub fn new(b: Builder, rows: &'a Uneven, thread: Value) -> Self {
        let (word, inputs) = (Type::int(32), inputs(rows));
        let types = |values: &[Value]| values.iter().map(|value| value.ty()).collect::<Vec<_>>();
        let total = Address::sole(b.shared("entries", &[], word));
        // Any one thread may have left after a failure.
        b.atomic("exchange", b.zero(word), &total);
        Self {
            rows,
            thread,
            total,
            laid: Table::shared(b, "rows", &[vec![word; 2], types(&inputs)].concat(), THREADS),
            owners: Table::shared(b, "owners", &[word], BATCH),
            terms: Table::shared(b, "terms", &types(&rows.inner.inits()), BATCH),
            inputs,
        }
    }

    /// Lays out this thread's row, and returns its first entry and its length. A barrier must follow.
    pub fn lay(&self, b: Builder, length: Value, inputs: &[Value]) -> [Value; 2] {
        let length = narrow(b, length);
        let place = [b.atomic("add", length, &self.total), length];
        self.laid.store(b, &[self.thread], &[&place, inputs].concat());
        place
    }

    /// Runs the loops of all the rows, and returns the totals of this thread's.
    pub fn run_loops(&self, b: Builder, [first, length]: [Value; 2]) -> Vec<Value> {
        let (inner, word) = (self.rows.inner, first.ty());
        let total = b.load(&self.total, word);
        let batches = b.divide_up(widen(b, total), b.i64(BATCH));
        let each = b.for_(batches, &b.neutrals(&inner.reductions(), &inner.inits()), |b, batch, totals| {
            let start = b.times(narrow(b, batch), b.int(word, BATCH));
            let from = b.max(b.minus(first, start), b.zero(word));
            let count = b.min(b.minus(b.plus(first, length), start), b.int(word, BATCH));
            let count = widen(b, b.max(b.minus(count, from), b.zero(word)));
            let slot = |b: Builder, own| [b.plus(widen(b, from), own)];
            let claim = b.repeat(count, |b, own| self.owners.store(b, &slot(b, own), &[narrow(b, self.thread)]));
            b.barrier();
            self.run_batch(b, start, total);
            b.barrier();
            let sum = b.for_(count, totals, |b, own, totals| {
                b.combine(&inner.reductions(), totals, &self.terms.load(b, &slot(b, own)))
            });
            [claim, sum].iter().for_each(|each| each.op().set_attr(UNROLL, Attr::i64(1)));
            sum.op().results()
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        each.op().results()
    }

    /// Runs all of a row but its loop, which gave these totals. Returns the nest's accumulators.
    pub fn finish(&self, b: Builder, row: Value, carried: &[Value], totals: &[Value]) -> Vec<Value> {
        let Uneven { nest, inner, .. } = self.rows;
        inner.op().with_flag(DONE, true);
        let arguments = [&b.delinearize(row, &nest.trips()), carried].concat();
        let mut mapping = Mapping::default();
        b.clone_block(nest.body(), &arguments, &mut mapping);
        inner.op().remove_attr(DONE);
        // The results are found afterwards, since the loop's own may be among them.
        let holder = b.effect(Kind::Yield, &mapping.get_all(&nest.body().yielded()));
        let copy = b.block().iter().flat_map(|op| op.with_descendants()).find(|op| op.has(DONE));
        let copy = copy.and_then(Loop::of).expect("the row's loop");
        copy.op().replace_with(&Builder::before(copy.op()).combine(&copy.reductions(), &copy.inits(), totals));
        let results = holder.operands();
        holder.erase();
        results
    }

    /// A thread that has failed claims no more slots, which then have earlier owners.
    fn run_batch(&self, b: Builder, start: Value, total: Value) {
        let inner = self.rows.inner;
        let slots: Vec<_> = (0..in_step::STEPS).map(|step| b.plus(self.thread, b.i64(step * THREADS))).collect();
        let begin = |slot: &Value| {
            let entry = b.plus(start, narrow(b, *slot));
            let row =
                b.or_zeros(b.less(entry, total), |b| self.laid.load(b, &[widen(b, self.owners.load(b, &[*slot])[0])]));
            let (position, mut mapping) = (b.minus(entry, row[0]), Mapping::default());
            let neutrals = b.neutrals(&inner.reductions(), &inner.inits());
            mapping.set_all(&inner.body().arguments(), &[vec![widen(b, position)], neutrals].concat());
            mapping.set_all(&self.inputs, &row[2..]);
            (b.compare(Predicate::Ult, position, row[1]), mapping)
        };
        let mut iterations: Vec<_> = slots.iter().map(begin).collect();
        in_step::run(b, inner, &mut iterations);
        for (slot, (_, mapping)) in slots.iter().zip(&iterations) {
            self.terms.store(b, &[*slot], &mapping.get_all(&inner.body().yielded()));
        }
    }
}

fn narrow(b: Builder, count: Value) -> Value {
    b.convert(Kind::TruncI, count, Type::int(32))
}

fn widen(b: Builder, count: Value) -> Value {
    b.convert(Kind::ExtUI, count, Type::i64())
}
