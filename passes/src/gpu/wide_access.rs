//! Runs a few neighbouring iterations of a parallel loop as one, so that their accesses become 16-byte ones.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Type, Value};

use crate::analysis::effects::slice;
use crate::analysis::linear::Ranges;
use crate::analysis::stride::{Stride, Variation};

const WIDEST_BYTES: u64 = 16;
const MAX_LANES: u64 = 8;
/// A body heavier than this is not bound by memory.
const MAX_WEIGHT: usize = 96;
const CALL_WEIGHT: usize = 24;

/// How many iterations along the last counter should go together.
pub fn lanes(nest: Loop) -> usize {
    let (ops, accesses) = (nest.op().descendants(), contiguous(nest));
    let weight: usize = ops.iter().map(|op| if op.kind() == Kind::Call { CALL_WEIGHT } else { 1 }).sum();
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
    let is_simple = weight <= MAX_WEIGHT && !ops.iter().any(|op| op.kind().is_loop() || op.kind() == Kind::Alloc);
    if is_simple && !scatters && !accesses.iter().any(is_offset) { lanes as usize } else { 1 }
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
    lanes: usize,
    first: Value,
    carried: &[Value],
    outer: &Mapping,
) -> Vec<Value> {
    let (wide, count) = (contiguous(nest), carried.len() / lanes);
    let mut mappings = vec![outer.clone(); lanes];
    for (lane, mapping) in mappings.iter_mut().enumerate() {
        mapping.set_all(
            &nest.body().arguments(),
            &[&[b.plus(first, b.i64(lane as i64))], &carried[lane * count..][..count]].concat(),
        );
    }
    for op in nest.body().statements() {
        let Some(access) = wide.iter().find(|access| access.op == op) else {
            mappings.iter_mut().for_each(|mapping| _ = b.clone_op(op, mapping));
            continue;
        };
        let address = access.address.mapped(&mappings[0]);
        if access.writes() {
            let values: Vec<_> = mappings.iter().map(|mapping| mapping.get(op.operand(0))).collect();
            b.store(b.pack(&values), &address).with_flag("aligned", true);
        } else {
            let values = load_pack(b, &address, access.ty, lanes);
            mappings.iter_mut().zip(values).for_each(|(mapping, value)| mapping.set(op.result(0), value));
        }
    }
    mappings.iter().flat_map(|mapping| mapping.get_all(&nest.body().yielded())).collect()
}

/// Neighbouring scalars, by one aligned load.
pub fn load_pack(b: Builder, address: &hetc_dialects::par::Address, ty: Type, lanes: usize) -> Vec<Value> {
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
