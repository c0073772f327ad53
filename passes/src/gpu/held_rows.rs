//! Keeps a row in its lanes' registers between the passes of a row chain, so that memory sees it once.
//!
//! A lane takes the same elements in every pass. An array that the passes touch only at their own element is
//! *held*: its accesses go to a placeholder, which [`super::kernel`] replaces by one register for each element. A
//! pass before its first use fills it, and the last pass that stores to it also writes it back.
//!
//! A few rows are bound by latency instead. They also hold the vectors that all rows share, and fetch those first.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexMap;

use super::wide_access;
use crate::analysis::effects::{holds, same_values, slice};
use crate::analysis::linear::Ranges;
use crate::analysis::stride::{Stride, Variation};
use crate::nest;
use crate::rows::{is_row_chain, shared_loops as passes};

/// The elements that a lane holds when it takes them in packs, and when one by one.
const PACKED_ELEMENTS: usize = 16;
const SINGLE_ELEMENTS: usize = 32;
/// The most that a lane holds of one element of each array.
const MAX_HELD_BYTES: u64 = 16;
/// A row no longer than this would leave most lanes of a run idle.
const SHORT_ROW: i64 = 8;
/// Heavier passes are not bound by memory, and would swell the code.
const MAX_WEIGHT: usize = 200;

pub struct Held {
    /// A lane takes `steps` packs of `width` elements.
    pub steps: usize,
    pub width: usize,
    /// Buffers of one scalar each.
    pub placeholders: Vec<Value>,
}

impl Held {
    /// The neighbouring lanes that take neighbouring packs: a cache line's worth. Such a *run* of lanes has one
    /// stretch of the row to itself, so a lane's elements lie at constant distances.
    pub fn run(&self) -> i64 {
        if self.width > 1 { 8 } else { 32 }
    }

    pub fn first_element(&self, b: Builder, lane: Value) -> Value {
        let within = b.and(lane, b.i64(self.run() - 1));
        b.times(b.plus(b.times(b.minus(lane, within), b.i64(self.steps as i64)), within), b.i64(self.width as i64))
    }
    /// A lane's registers for one row: for each element, one for each placeholder.
    pub fn declare(&self, b: Builder) -> Vec<Vec<Value>> {
        let allocs: Vec<_> = self.placeholders.iter().filter_map(|placeholder| placeholder.definition()).collect();
        let element = |_| allocs.iter().map(|alloc| b.clone_op(*alloc, &mut Mapping::default()).result(0)).collect();
        (0..self.steps * self.width).map(element).collect()
    }
}

/// Calls `map` on copies of the nest that hold their rows, each under the condition on sizes that it needs.
/// The nest stays for the other sizes.
pub fn specialise(nest: Loop, threads: i64, mut map: impl FnMut(Loop, &Held)) {
    let suits = is_row_chain(nest) && !holds(nest.op(), &[Kind::Check]) && wide_access::weight(nest) <= MAX_WEIGHT;
    if !suits || nest.op().result_count() > 0 || !can_hold_private_arrays(nest) || holdable(nest, false).is_empty() {
        return;
    }
    let length = passes(nest)[0].trips()[0];
    let (width, sizes) = pack_width(nest);
    let has_shared = holdable(nest, true).len() > holdable(nest, false).len();
    let packed = [true, false].into_iter().filter(|for_few| width > 1 && (has_shared || !for_few));
    let packed = packed.map(|for_few| (PACKED_ELEMENTS / width, width, for_few));
    for (steps, width, for_few) in packed.chain([(SINGLE_ELEMENTS, 1, false)]) {
        let b = Builder::before(nest.op());
        let is_whole = |size: &Value| b.equal(b.and(*size, b.i64(width as i64 - 1)), b.i64(0));
        let is_short = b.less(length, b.i64((steps * width) as i64 * threads + 1));
        // A few short rows end sooner with an access for each lane, unless their own arrays would then need memory.
        let rows = nest::iterations(b, &nest.trips());
        let are_few = b.and(b.less(rows, b.processors()), b.bool(!holds(nest.op(), &[Kind::Alloc])));
        let shortest = b.select(are_few, b.i64(threads), b.i64(SHORT_ROW));
        let is_worthwhile = b.less(shortest, length);
        let are_countable = b.less(rows, if for_few { b.processors() } else { b.i64(i32::MAX.into()) });
        let fits = b.and(
            b.all([is_short, is_worthwhile, are_countable]),
            b.all(sizes.iter().chain([&length]).filter(|_| width > 1).map(is_whole)),
        );
        if fits.as_int() == Some(0) {
            continue;
        }
        b.branch(fits, |b, fits| {
            if fits {
                let copy = Loop::of(b.clone_op(nest.op(), &mut Mapping::default())).expect("a loop");
                map(copy, &Held { steps, width, placeholders: hold(copy, for_few) });
            } else {
                b.insert(nest.op());
            }
            Vec::new()
        });
    }
}

/// How many elements the passes can take at once, and the sizes that this must divide for the packs to be aligned.
fn pack_width(nest: Loop) -> (usize, Vec<Value>) {
    let mut sizes = Vec::new();
    for pass in passes(nest) {
        let along = Variation::of(pass.counters()[0]);
        for access in Access::within(pass.op()).iter().filter(|access| along.stride(access) == Stride::Unit) {
            let Address { indices, shape, .. } = &access.address;
            if indices.last() != Some(&pass.counters()[0]) || shape[shape.len() - 1].is_defined_inside(nest.op()) {
                return (1, Vec::new());
            }
            sizes.extend(shape[1..].last());
        }
    }
    (passes(nest).into_iter().map(wide_access::lanes).min().unwrap_or(1), sizes)
}

fn can_hold_private_arrays(nest: Loop) -> bool {
    let held = holdable(nest, false);
    let is_fine = |op: &Op| op.kind() != Kind::Alloc || held.contains_key(&op.result(0));
    let leads = |op: &Op| Loop::parallel(*op).is_some() || op.region_count() == 0 || op.is_unused();
    nest.op().descendants().iter().all(is_fine)
        && nest.body().iter().all(|op| leads(&op) && (op.is_unused() || !holds(op, &[Kind::Atomic, Kind::Cas])))
}

/// The arrays to hold, with their accesses in order. Private ones come first, and shared ones last.
fn holdable(nest: Loop, takes_shared: bool) -> IndexMap<Value, Vec<Access>> {
    let mut arrays: IndexMap<_, Vec<_>> = IndexMap::new();
    Access::within(nest.op()).into_iter().for_each(|access| arrays.entry(access.buffer()).or_default().push(access));
    arrays.sort_by_key(|buffer, accesses| (!buffer.is_defined_inside(nest.op()), is_shared(accesses, nest)));
    let mut bytes = 0;
    arrays.retain(|_, accesses| {
        (is_holdable(accesses, nest) || takes_shared && is_shared(accesses, nest)) && {
            bytes += accesses[0].ty.bytes().max(4);
            bytes <= MAX_HELD_BYTES
        }
    });
    arrays
}

/// Whether they are one load, of the pass's own element of a vector that is the same for all rows.
fn is_shared(accesses: &[Access], nest: Loop) -> bool {
    let [load] = accesses else { return false };
    let (pass, address) = (passes(nest).into_iter().find(|pass| load.op.parent() == Some(pass.op())), &load.address);
    let mut inside = address.operands().into_iter().filter(|value| value.is_defined_inside(nest.op()));
    load.op.kind() == Kind::Load
        && pass.is_some_and(|pass| address.indices.last() == pass.counters().first())
        && inside.nth(1).is_none()
}

fn is_holdable(accesses: &[Access], nest: Loop) -> bool {
    let (ranges, passes, first) = (Ranges::default(), passes(nest), &accesses[0]);
    let pass_of = |access: &Access| passes.iter().copied().find(|pass| pass.op().contains(access.op));
    // The address of the pass's first element, if the access is to its own.
    let start = |access: &Access| {
        let (pass, (last, outer)) = (pass_of(access)?, access.address.indices.split_last()?);
        let mut form = ranges.expansion(*last);
        let is_own = form.coefficient(pass.counters()[0]) == 1;
        form.terms.retain(|term| term.0 != pass.counters()[0]);
        let mut fixed = outer.iter().chain(&access.address.shape).chain(form.terms.iter().map(|term| &term.0));
        (is_own && fixed.all(|value| !value.is_defined_inside(pass.op()))).then(|| (outer.to_vec(), form.clone()))
    };
    let Some((outer, offset)) = start(first) else { return false };
    let is_same = |access: &Access| {
        matches!(access.op.kind(), Kind::Load | Kind::Store)
            && access.ty == first.ty
            && same_values(&access.address.shape, &first.address.shape)
            && start(access)
                .is_some_and(|it| same_values(&it.0, &outer) && it.1.plus(&offset, -1).as_constant() == Some(0))
    };
    let is_sure = |access: &Access| pass_of(access).is_some_and(|pass| access.op.parent() == Some(pass.op()));
    let is_computed =
        first.address.operands().into_iter().all(|value| {
            pass_of(first).is_some_and(|pass| slice(value, pass.op()).iter().all(|op| op.kind().is_pure()))
        });
    let varies = outer.iter().chain(offset.terms.iter().map(|term| &term.0)).any(|it| it.is_defined_inside(nest.op()));
    // Filling and writing back touch every element, so the source must too.
    let is_whole = is_sure(first)
        && is_computed
        && (!accesses.iter().any(Access::writes) || accesses.iter().any(|it| it.writes() && is_sure(it)));
    let is_private = first.buffer().block() == nest.body();
    accesses.iter().all(is_same)
        && (is_private
            || !first.buffer().is_defined_inside(nest.op()) && varies && is_whole && accesses.iter().any(Access::reads))
}

/// Rewrites the nest to use placeholders, and returns them.
fn hold(nest: Loop, takes_shared: bool) -> Vec<Value> {
    let pass_of = |access: &Access| access.op.ancestor_in(nest.body()).and_then(Loop::of).expect("a pass");
    let one = |(buffer, accesses): (Value, Vec<Access>)| {
        let (first, ty) = (&accesses[0], accesses[0].ty);
        let cell = Address::sole(Builder::before(nest.op()).alloc("held", &[], ty.bytes()));
        let element = |b: Builder, counter: Value| {
            let mut mapping = Mapping::default();
            mapping.set(pass_of(first).counters()[0], counter);
            first
                .address
                .indices
                .iter()
                .for_each(|index| b.clone_ops(&slice(*index, pass_of(first).op()), &mut mapping));
            first.address.mapped(&mapping)
        };
        let is_private = buffer.is_defined_inside(nest.op());
        if first.reads() && !is_private {
            let user = if is_shared(&accesses, nest) { passes(nest)[0] } else { pass_of(first) };
            Builder::before(user.op()).par_for(&user.trips(), &[], &[], |b, counter, _| {
                b.store(b.load(&element(b, counter[0]), ty), &cell);
                Vec::new()
            });
        }
        if let Some(last) = accesses.iter().rfind(|access| access.writes() && !is_private).map(pass_of) {
            let b = Builder::before(last.body().terminator());
            b.store(b.load(&cell, ty), &element(b, last.counters()[0]));
        }
        accesses.iter().for_each(|access| access.redirect(&cell));
        buffer.definition().filter(|_| is_private).into_iter().for_each(Op::erase);
        cell.buffer
    };
    holdable(nest, takes_shared).into_iter().map(one).collect()
}
