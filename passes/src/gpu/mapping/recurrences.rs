//! Maps a nest of few rows that are each a long recurrence, such as a tridiagonal solve or a recursive filter.
//!
//! There are too few rows for their threads to hide memory's latency, so other threads make the accesses ([`staged`]).
//! Where they cannot, each row's thread asks for the operands of its next batch of steps before it makes the current
//! one. Groups are then one warp, and hold fewer rows where that reaches more multiprocessors.

mod chain;
mod plan;
mod staged;

use hetc_dialects::par::Access;
use hetc_dialects::plan::{POLL, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Value};

use super::super::Kernels;
use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::analysis::effects::{captured, holds, slice};
use crate::distribute::forward::carry_stored_values;
use crate::nest;
use crate::rows::is_long_loop;

const WARP: i64 = 32;
/// A row of memory is fetched in sectors that this many neighbouring rows of a nest share.
const MIN_ROWS_PER_GROUP: i64 = 8;
/// A multiprocessor issues from so many warps at once.
const GROUPS_PER_PROCESSOR: i64 = 4;
/// With more rows than this for each multiprocessor, other warps hide the latency.
const MAX_ROWS_PER_PROCESSOR: i64 = 256;
/// The bytes of one batch's operands, of which a thread's registers hold two.
const BATCH_BYTES: u64 = 192;
const MAX_BATCH: u64 = 16;
const MAX_STEP_OPERATIONS: usize = 48;
const MAX_LOOPS: usize = 3;

/// If the nest suits, builds its kernel for the sizes where that pays. The nest stays for the others.
pub fn specialise(nest: Loop, kernels: &mut Kernels) {
    let loops: Vec<_> = nest.op().descendants().into_iter().filter(|op| is_long_loop(*op)).collect();
    let is_recurrence = |op: &Op| {
        op.kind() == Kind::For
            && op.parent() == Some(nest.op())
            && !op.operand(1).is_defined_inside(nest.op())
            && op.descendants().len() <= MAX_STEP_OPERATIONS
            && op.block(0).iter().any(|step| step.kind() == Kind::Load)
    };
    let is_plain =
        nest.op().result_count() == 0 && !holds(nest.op(), &[Kind::Alloc, Kind::Call, Kind::Check, Kind::Print]);
    if !is_plain || !(1..=MAX_LOOPS).contains(&loops.len()) || !loops.iter().all(is_recurrence) {
        return;
    }
    let b = Builder::before(nest.op());
    let rows = nest::iterations(b, &nest.trips());
    let are_long = b.all(loops.iter().map(|op| b.less(b.i64(MAX_BATCH as i64), op.operand(1))));
    let suits = b.and(are_long, b.less(rows, b.times(b.processors(), b.i64(MAX_ROWS_PER_PROCESSOR))));
    if suits.as_int() != Some(0) {
        b.branch(suits, |b, suits| {
            if !suits {
                b.insert(nest.op())
            } else if !staged::dispatch(b, nest, rows, kernels) {
                dispatch(b, nest, rows, kernels)
            }
            Vec::new()
        });
    }
}

fn dispatch(b: Builder, nest: Loop, rows: Value, kernels: &mut Kernels) {
    let fewest = b.i64(MIN_ROWS_PER_GROUP);
    let units = b.divide_up(rows, b.times(b.processors(), b.i64(GROUPS_PER_PROCESSOR * MIN_ROWS_PER_GROUP)));
    let share = b.min(b.max(b.times(units, fewest), fewest), b.i64(WARP));
    kernels.dispatch(b, b.divide_up(rows, share), WARP, |b| {
        let thread = b.grid_position(Kind::ThreadId);
        let row = b.plus(b.times(b.grid_position(Kind::BlockId), share), thread);
        b.when(b.and(b.less(thread, share), b.less(row, rows)), |b| {
            b.clone_block(nest.body(), &b.delinearize(row, &nest.trips()), &mut Mapping::default());
            let loops = b.block().ops().into_iter().filter(|op| is_long_loop(*op)).filter_map(Loop::of);
            loops.for_each(|inner| fetch_ahead(carry_stored_values(inner)));
        });
    });
}

/// Gives the loop's whole batches to a new one. It has at least one.
fn fetch_ahead(inner: Loop) {
    let loads = early_loads(inner);
    let bytes: u64 = loads.iter().map(|load| load.ty().bytes().max(4)).sum();
    let Some(length) = BATCH_BYTES.checked_div(bytes).filter(|length| *length > 1) else { return };
    let (b, length, trips) = (Builder::before(inner.op()), length.min(MAX_BATCH) as i64, inner.trips()[0]);
    // Beyond the last whole batch, that one is fetched again and not used.
    let batches = b.quotient(trips, b.i64(length));
    let fetch = |b: Builder, batch: Value| {
        let first = b.times(b.min(batch, b.minus(batches, b.i64(1))), b.i64(length));
        let one = |(more, load): (i64, &Value)| {
            let mut mapping = Mapping::default();
            mapping.set(inner.counters()[0], b.plus(first, b.i64(more)));
            b.clone_ops(&slice(*load, inner.op()), &mut mapping);
            mapping.get(*load)
        };
        (0..length).flat_map(|more| loads.iter().map(move |load| (more, load))).map(one).collect::<Vec<_>>()
    };
    let count = inner.op().result_count();
    let each = b.for_(batches, &[inner.inits(), fetch(b, b.i64(0))].concat(), |b, batch, carried| {
        let (ahead, mut values) = (fetch(b, b.plus(batch, b.i64(1))), carried[..count].to_vec());
        for (more, operands) in (0..).zip(carried[count..].chunks(loads.len())) {
            let (step, mut mapping) = (b.plus(b.times(batch, b.i64(length)), b.i64(more)), Mapping::default());
            values = b.clone_block(inner.body(), &[vec![step], values].concat(), &mut mapping);
            for (load, operand) in mapping.get_all(&loads).into_iter().zip(operands) {
                load.replace_uses(*operand);
                values.iter_mut().filter(|value| **value == load).for_each(|value| *value = *operand);
            }
        }
        [values, ahead].concat()
    });
    let done = b.times(batches, b.i64(length));
    let rest = b.for_(b.minus(trips, done), &each.op().results()[..count], |b, more, carried| {
        b.absorb_block(inner.body(), &[&[b.plus(done, more)], carried].concat())
    });
    [each.op().with_flag(POLL, true), rest.op()].iter().for_each(|op| op.set_attr(UNROLL, Attr::i64(1)));
    inner.op().replace_with(&rest.op().results());
}

/// The values that the loop loads from places which only its counter decides, and which it has not yet written.
fn early_loads(inner: Loop) -> Vec<Value> {
    let dependences = Dependences::of(inner);
    let is_early = |load: &Access| {
        let mut sources = slice(load.op.result(0), inner.op());
        let is_free = captured(&sources).iter().all(|input| !inner.carried().contains(input));
        sources.pop();
        let is_later = |store: &Access| {
            let never = |order| dependences.meeting(store, load, order) == Meeting::Never;
            let follows = store.op.ancestor_in(inner.body()).is_some_and(|statement| load.op.is_before(statement));
            never(Order::Earlier) && (follows || never(Order::Same))
        };
        let mut stores = dependences.accesses.get(&load.buffer()).into_iter().flatten().filter(|it| it.writes());
        is_free && sources.iter().all(|op| op.kind().is_pure()) && stores.all(is_later)
    };
    let loads = inner.body().iter().filter(|op| op.kind() == Kind::Load).filter_map(Access::of);
    loads.filter(is_early).map(|load| load.op.result(0)).collect()
}
