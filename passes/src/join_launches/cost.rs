//! What one step of a loop costs, as code that runs before the loop.
//!
//! The unit is one operation of one thread, in a nest that keeps several iterations in flight.

use hetc_dialects::{Block, Builder, Kind, Loop, Op, Value};

use super::is_nest;
use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::holds;
use crate::rows::{indexed_size, is_long_loop, weight};

const THREADS: i64 = 256;
/// About what a group gets through while a GPU starts a kernel, and what combining its threads' totals takes.
const LAUNCH: i64 = 512;
const EXCHANGE: i64 = 64;
/// The launches that a wait for the device is worth.
const WAIT: i64 = 2;
/// The operations in a batch. No loop has more iterations than operations, and lavapipe allows a thread 65,535.
const BATCH: i64 = 1 << 15;
/// On `cpu`, a nest of less work would hardly gain from a second thread.
const ONE_THREAD: i64 = 1 << 17;
/// A nest with inner loops may gain this much from the mappings that only a task of its own gets.
const MAPPING_GAIN: i64 = 16;
/// Every count stops here, so that no product wraps.
const HUGE: i64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Cost {
    /// If the host runs the loop.
    launches: Value,
    /// The operations of the busiest thread, if one group runs it.
    span: Value,
    /// The operations in the largest nest.
    largest: Value,
}

/// What to assume of a nest's inner loop whose length is data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SparseRows {
    /// The rows divide an array between them.
    Even,
    /// Each may walk all of it.
    Longest,
}

impl Cost {
    /// There is none if some loop in it has no known limit.
    pub fn of_step(b: Builder, repetition: Op, sparse_rows: SparseRows) -> Option<Self> {
        let mut meter = Meter { b, repetition, bounds: Bounds::new(b, repetition), sparse_rows, rows: None };
        let waits = if repetition.kind() == Kind::While { WAIT } else { 0 };
        let mut cost = Self { launches: b.i64(waits), span: b.i64(1), largest: b.i64(0) };
        for block in repetition.blocks() {
            cost = cost.then(b, meter.host(block)?);
        }
        let unless_invalid = |value| b.select(meter.bounds.are_valid, value, b.i64(HUGE));
        Some(Self { span: unless_invalid(cost.span), largest: unless_invalid(cost.largest), ..cost })
    }

    pub fn suits_one_group(&self, b: Builder) -> Value {
        b.less(self.span, b.min(b.times(self.launches, b.i64(LAUNCH)), b.i64(BATCH)))
    }

    pub fn suits_one_thread(&self, b: Builder) -> Value {
        b.less(self.largest, b.i64(ONE_THREAD))
    }

    /// Where no nest holds a loop, a thread makes at least two operations in each turn of any of its own.
    pub fn steps_in_batch(&self, b: Builder, repetition: Op) -> Value {
        let mut nests = repetition.descendants().into_iter().filter(|op| op.kind() == Kind::ParFor);
        let is_flat = nests.all(|nest| !nest.descendants().iter().any(|op| op.kind().is_loop()));
        b.quotient(b.i64(BATCH << u8::from(is_flat)), self.span)
    }

    fn then(self, b: Builder, next: Self) -> Self {
        let [launches, span] = [(self.launches, next.launches), (self.span, next.span)].map(|(x, y)| b.plus(x, y));
        Self { launches, span, largest: b.max(self.largest, next.largest) }
    }
}

struct Meter {
    b: Builder,
    repetition: Op,
    bounds: Bounds,
    sparse_rows: SparseRows,
    /// Those of the nest that is being measured.
    rows: Option<Value>,
}

impl Meter {
    /// Of the host's code, each of whose operations waits for the last.
    fn host(&mut self, block: Block) -> Option<Cost> {
        let b = self.b;
        let mut cost = Cost { launches: b.i64(0), span: b.i64(2 * weight(block)), largest: b.i64(0) };
        for op in block.iter() {
            if let Some(nest) = Loop::parallel(op) {
                cost = cost.then(b, self.nest(nest)?);
                continue;
            }
            for inner in op.blocks() {
                let (turns, once) = (self.turns(op)?, self.host(inner)?);
                let is_sequential = is_long_loop(op) && !op.descendants().into_iter().any(is_nest);
                let launches = if is_sequential { b.i64(WAIT) } else { self.times(turns, once.launches) };
                cost = cost.then(b, Cost { launches, span: self.times(turns, once.span), ..once });
            }
        }
        Some(cost)
    }

    fn nest(&mut self, nest: Loop) -> Option<Cost> {
        let (b, rows, one) = (self.b, self.turns(nest.op())?, self.b.i64(1));
        let is_flat = !nest.op().descendants().into_iter().any(is_long_loop);
        let is_plain = |op: Op| {
            op.kind() == Kind::ParFor || op.region_count() == 0 && !holds(op, &[Kind::Atomic, Kind::Cas, Kind::Alloc])
        };
        let lanes = match nest.body().iter().all(is_plain) {
            true => b.max(b.quotient(b.i64(THREADS), b.max(rows, one)), one),
            false => one,
        };
        self.rows = Some(b.max(rows, one)).filter(|_| self.sparse_rows == SparseRows::Even);
        let (alone, shared) = (self.row(nest.body(), one)?, self.row(nest.body(), lanes)?);
        self.rows = None;
        let each_turn = if is_flat { alone } else { b.plus(b.times(shared, b.i64(2)), b.i64(EXCHANGE)) };
        let reduces = i64::from(nest.op().result_count() > 0);
        Some(Cost {
            launches: b.i64(1 + reduces),
            span: b.plus(self.times(b.divide_up(rows, b.i64(THREADS)), each_turn), b.i64(reduces * EXCHANGE)),
            largest: self.times(rows, b.times(alone, b.i64(if is_flat { 1 } else { MAPPING_GAIN }))),
        })
    }

    /// Of a nest's body, whose own parallel loops are shared by so many lanes.
    fn row(&mut self, block: Block, lanes: Value) -> Option<Value> {
        let b = self.b;
        block.iter().flat_map(Op::blocks).try_fold(b.i64(weight(block)), |sum, inner| {
            let (turns, once) = (self.turns(inner.owner())?, self.row(inner, b.i64(1))?);
            let own = if inner.owner().kind() == Kind::ParFor { b.divide_up(turns, lanes) } else { turns };
            Some(b.plus(sum, self.times(own, once)))
        })
    }

    /// How often a block of the operation runs at most.
    fn turns(&mut self, op: Op) -> Option<Value> {
        let b = self.b;
        let Some(counted) = Loop::of(op) else { return (op.kind() == Kind::If).then(|| b.i64(1)) };
        counted.trips().into_iter().zip(counted.counters()).try_fold(b.i64(1), |product, (trips, counter)| {
            let most = match can_bound(trips, self.repetition) {
                true => self.bounds.of(trips).1,
                false => b.divide_up(indexed_size(counter, self.repetition)?, self.rows.unwrap_or_else(|| b.i64(1))),
            };
            Some(self.times(product, b.max(most, b.i64(0))))
        })
    }

    fn times(&self, lhs: Value, rhs: Value) -> Value {
        let limit = |count| self.b.min(count, self.b.i64(HUGE));
        limit(self.b.times(limit(lhs), limit(rhs)))
    }
}
