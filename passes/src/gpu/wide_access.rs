//! Runs a few neighbouring iterations of a parallel loop as one, so that their accesses become 16-byte ones.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Type, Value};

use crate::analysis::effects::slice;
use crate::analysis::linear::Ranges;
use crate::analysis::stride::{Stride, Variation};
use crate::rows::Rows;
use crate::{names, nest};

const WIDEST_BYTES: u64 = 16;
const MAX_LANES: u64 = 8;
/// A body heavier than this is not bound by memory.
const MAX_WEIGHT: usize = 200;
/// The most operations that a row may have, once it stands for several.
const MAX_JOINED: usize = 96;
const CALL_WEIGHT: usize = 24;

/// How many iterations along the last counter should go together.
pub fn lanes(nest: Loop) -> usize {
    let (ops, accesses) = (nest.op().descendants(), contiguous(nest));
    let lanes = accesses.iter().map(|access| WIDEST_BYTES / access.ty.bytes()).min().unwrap_or(1).min(MAX_LANES);
    // An access that is offset from its neighbours, as in a stencil, could never be aligned with them.
    let is_offset = |access: &Access| {
        access
            .address
            .indices
            .last()
            .is_some_and(|index| Ranges::default().expansion(*index).constant % lanes as i64 != 0)
    };
    let across = Variation::of(nest.counters()[nest.depth() - 1]);
    let scatters =
        Access::within(nest.op()).iter().any(|access| access.writes() && across.stride(access) != Stride::Unit);
    let is_simple = weight(nest) <= MAX_WEIGHT && !ops.iter().any(|op| op.kind().is_loop() || op.kind() == Kind::Alloc);
    if is_simple && !scatters && !accesses.iter().any(is_offset) { lanes as usize } else { 1 }
}

/// Roughly the instructions in a nest's text.
pub fn weight(nest: Loop) -> usize {
    nest.op().descendants().iter().map(|op| if op.kind() == Kind::Call { CALL_WEIGHT } else { 1 }).sum()
}

/// Whether the first iteration's accesses each start on a whole pack.
pub fn is_aligned(b: Builder, nest: Loop, lanes: usize, outer: &Mapping) -> Value {
    let mut mapping = outer.clone();
    mapping.set(nest.counters()[0], b.i64(0));
    let starts = contiguous(nest).into_iter().map(|access| {
        access.address.operands().into_iter().for_each(|value| b.clone_ops(&slice(value, nest.op()), &mut mapping));
        let address = access.address.mapped(&mapping);
        b.linearize(&address.indices, &address.shape)
    });
    b.equal(b.and(starts.fold(b.i64(0), |all, start| b.or(all, start)), b.i64(lanes as i64 - 1)), b.i64(0))
}

/// Copies the iterations from `first`, an operation at a time. Each has its own accumulators in `carried`.
pub fn clone_iterations(
    b: Builder,
    nest: Loop,
    first: Value,
    carried: &[Value],
    mappings: &mut [Mapping],
) -> Vec<Value> {
    let counters: Vec<_> = (0..mappings.len()).map(|lane| b.plus(first, b.i64(lane as i64))).collect();
    let wide = if mappings.len() > 1 { contiguous(nest) } else { Vec::new() };
    clone_in_step(b, nest, &wide, &counters, carried, mappings)
}

/// For rows that walk down neighbouring columns: how many should go together, and the loads that they then share.
pub fn across_rows(rows: &Rows) -> Option<(usize, Vec<Access>)> {
    let (column, accesses) = (*rows.nest.counters().last()?, Access::within(rows.inner.op()));
    let across = Variation::of(column);
    let wide: Vec<_> = accesses.iter().filter(|access| across.stride(access) != Stride::Fixed).cloned().collect();
    let is_plain = |access: &Access| {
        let is_last_axis = across.stride(access) == Stride::Unit && access.address.indices.last() == Some(&column);
        let is_fixed = access.address.shape.iter().all(|size| !size.is_defined_inside(rows.nest.op()));
        is_last_axis
            && is_fixed
            && !access.writes()
            && access.ty != Type::bool()
            && access.op.parent() == Some(rows.inner.op())
    };
    let lanes = wide.iter().map(|access| (WIDEST_BYTES / access.ty.bytes()).min(4) as usize).min()?;
    // With more to an iteration than one load, memory's latency is hidden already.
    let is_light =
        accesses.len() == 1 && rows.inner.depth() == 1 && rows.nest.op().descendants().len() <= MAX_JOINED / lanes;
    (is_light && wide.iter().all(is_plain)).then_some((lanes, wide))
}

/// A copy of the nest in which each row stands for `lanes` neighbouring ones. With `wide` loads, their number must divide
/// the last count. Otherwise rows beyond it repeat an earlier one, and have no effect.
pub fn join_rows(b: Builder, rows: &Rows, lanes: usize, wide: &[Access]) -> Loop {
    let (mut trips, inner, count) = (rows.nest.trips(), rows.inner, b.i64(lanes as i64));
    let columns = nest::iterations(b, &trips.split_off(trips.len() - 1));
    trips.push(b.divide_up(columns, count));
    b.par_for(&trips, &[], &[], |b, counters, _| {
        let (outer, pack) = counters.split_at(counters.len() - 1);
        let column = |lane| b.plus(b.times(pack[0], count), b.i64(lane as i64));
        let exists = |lane| if lane > 0 && wide.is_empty() { b.less(column(lane), columns) } else { b.bool(true) };
        let begin = |lane| rows.begin(b, &[outer, &[b.select(exists(lane), column(lane), column(0))]].concat());
        let mut mappings: Vec<_> = (0..lanes).map(begin).collect();
        let inits: Vec<_> = mappings.iter().flat_map(|mapping| mapping.get_all(&inner.inits())).collect();
        let joined = b.par_for(&inner.trips(), &inner.reductions().repeat(lanes), &inits, |b, step, carried| {
            clone_in_step(b, inner, wide, &step.repeat(lanes), carried, &mut mappings)
        });
        let (results, each) = (joined.op().results(), inner.op().result_count());
        mappings.iter_mut().enumerate().for_each(|(lane, mapping)| {
            b.when(exists(lane), |b| rows.end(b, &results[lane * each..][..each], mapping))
        });
        Vec::new()
    })
}

/// Copies a loop's body for each mapping, an operation at a time, making one access of each of the `wide` ones.
fn clone_in_step(
    b: Builder,
    nest: Loop,
    wide: &[Access],
    counters: &[Value],
    carried: &[Value],
    mappings: &mut [Mapping],
) -> Vec<Value> {
    let count = nest.op().result_count();
    for (lane, mapping) in mappings.iter_mut().enumerate() {
        mapping.set_all(&nest.body().arguments(), &[&[counters[lane]], &carried[lane * count..][..count]].concat());
    }
    for op in nest.body().statements() {
        let Some(access) = wide.iter().find(|access| access.op == op) else {
            mappings.iter_mut().for_each(|mapping| _ = b.clone_op(op, mapping));
            continue;
        };
        let address = access.address.mapped(&mappings[0]);
        if access.writes() {
            let values: Vec<_> = mappings.iter().map(|mapping| mapping.get(op.operand(0))).collect();
            names::copy_counters(op, b.store(b.pack(&values), &address).with_flag("aligned", true));
        } else {
            let values = load_pack(b, &address, access.ty, mappings.len());
            let pack = values[0].definition().and_then(|lane| lane.operand(0).definition());
            pack.into_iter().for_each(|load| names::copy_counters(op, load));
            mappings.iter_mut().zip(values).for_each(|(mapping, value)| mapping.set(op.result(0), value));
        }
    }
    mappings.iter().flat_map(|mapping| mapping.get_all(&nest.body().yielded())).collect()
}

/// Neighbouring scalars, by one aligned load.
pub fn load_pack(b: Builder, address: &Address, ty: Type, lanes: usize) -> Vec<Value> {
    let load =
        b.create(Kind::Load, &address.operands(), &[Type::vector(ty, lanes)], &[], &[]).with_flag("aligned", true);
    (0..lanes).map(|lane| b.extract(load.result(0), lane)).collect()
}

/// The loads and stores that every iteration makes, each next to the last iteration's.
fn contiguous(nest: Loop) -> Vec<Access> {
    let along = Variation::of(nest.counters()[nest.depth() - 1]);
    let is_plain = |access: &Access| {
        let is_computed = |value: Value| slice(value, nest.op()).iter().all(|op| op.kind().is_pure());
        matches!(access.op.kind(), Kind::Load | Kind::Store)
            && access.ty != Type::bool()
            && access.address.operands().into_iter().all(is_computed)
    };
    nest.body()
        .iter()
        .filter_map(Access::of)
        .filter(|access| along.stride(access) == Stride::Unit && is_plain(access))
        .collect()
}
