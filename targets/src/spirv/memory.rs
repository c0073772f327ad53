//! Buffers, and the loads, stores and atomics on them.
//!
//! A variable has one type in SPIR-V. So a private or shared buffer is an array of the narrowest integer that it is
//! accessed as, and a wider access takes several. An atomic access cannot be split, so its width gets an array of its
//! own, which is sound because accesses of different types never meet.

use std::collections::BTreeMap;

use hetc_abi::shader::Setting;
use hetc_dialects::par::{Access, constant_bytes};
use hetc_dialects::{Kind, Op, Value};
use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op as Spv, StorageClass, Word};

use super::function::Function;
use super::matrices::Sums;
use super::place::Place;
use super::value::{Id, Ty};

const WIDEST_BITS: u32 = 128;
const MOST_LANES: u32 = 4;
const MOST_CLEARED_IN_LINE: u32 = 128;
const CLEARED_IN_TURN: u32 = 16;

pub enum Memory<'w> {
    Global(Id<'w>, Option<Decoration>),
    /// The arrays, by the width of their integers.
    Local(BTreeMap<u32, Array>),
    Sums(Sums<'w>),
}

#[derive(Clone, Copy)]
pub struct Array {
    class: StorageClass,
    variable: Word,
    length: u32,
    bits: u32,
    /// The integers in each element. Several let an aligned vector move at once.
    lanes: u32,
}

impl Array {
    /// The pointer and the stride for rows that start at a byte, and lie `pitch` bytes apart.
    pub fn rows(self, byte: Id<'_>, pitch: u64) -> (Id<'_>, Id<'_>) {
        let element = Ty::pack(self.bits, self.lanes);
        let shift = u64::from((element.bits() / 8).ilog2());
        let start = Place::within(self.class, self.variable, &[byte >> shift], element);
        (start.pointer, byte.writer.constant(Ty::U32, pitch >> shift))
    }
}

impl<'w> Function<'w> {
    /// Says where a parameter's bytes are.
    pub fn point(&mut self, buffer: Value, address: Id<'w>) {
        let decoration = match accesses(buffer).iter().any(Access::writes) {
            false => Some(Decoration::NonWritable),
            true => self.kernel.exchanged.contains(&buffer).then_some(Decoration::Coherent),
        };
        self.buffers.insert(buffer, Memory::Global(address, decoration));
    }

    /// A `par.alloc` or a `par.table`.
    pub fn allocate(&mut self, op: Op) -> Option<Vec<Id<'w>>> {
        let (w, buffer) = (self.writer, op.result(0));
        if op.kind() == Kind::Table {
            let offset = self.table_offset(op.get("bytes").as_bytes());
            self.point(buffer, w.setting(Setting::Tables) + offset);
            return Some(Vec::new());
        }
        // The body of an unrolled loop comes here again.
        if !self.buffers.contains_key(&buffer) {
            self.buffers.insert(buffer, Memory::Local(self.declare_arrays(op)?));
        }
        if let Some(Memory::Local(arrays)) = self.buffers.get(&buffer).filter(|_| !op.has("shared")) {
            arrays.values().for_each(|array| self.clear(*array));
        }
        Some(Vec::new())
    }

    pub fn access(&self, op: Op) -> Option<Vec<Id<'w>>> {
        let access = Access::of(op)?;
        let (ty, (places, unit)) = (Ty::of(access.ty), self.places(&access)?);
        Some(match op.kind() {
            Kind::Load => {
                let pieces: Vec<_> = places.into_iter().flat_map(|place| place.load().unpack()).collect();
                Id::regroup(&pieces, lane_bits(&access)).into_iter().map(|bits| bits.read_as(ty)).collect()
            }
            Kind::Store => {
                let lanes: Vec<_> = self.get_all(&[op.operand(0)]).into_iter().map(Id::bits).collect();
                let pieces = Id::regroup(&lanes, unit);
                let packs = pieces.chunks(pieces.len() / places.len());
                places.into_iter().zip(packs).for_each(|(place, pack)| place.store(Id::pack(pack)));
                Vec::new()
            }
            Kind::Cas => vec![places[0].compare_and_swap(self.get(op.operand(0)), self.get(op.operand(1)))],
            _ => vec![atomic(places[0], &op.get("kind").as_string(), self.get(op.operand(0)))?.read_as(ty)],
        })
    }

    /// That of a buffer which takes no atomics.
    pub fn shared_array(&self, buffer: Value) -> Option<Array> {
        if let Memory::Local(arrays) = self.buffers.get(&buffer)? { arrays.values().next().copied() } else { None }
    }

    /// The consecutive places that an access covers, and the width of the integers in them.
    fn places(&self, access: &Access) -> Option<(Vec<Place<'w>>, u32)> {
        let (lane, whole, aligned) = (lane_bits(access), 8 * access.ty.bytes() as u32, aligned_bits(access));
        match self.buffers.get(&access.buffer())? {
            Memory::Global(base, decoration) => {
                let unit = lane.max(aligned.min(32));
                let start = *base + self.position(access, 64, 1) * u64::from(lane / 8);
                let place =
                    |bit: u32| Place::global(start + u64::from(bit / 8), Ty::pack(unit, aligned / unit), *decoration);
                Some(((0..whole).step_by(aligned as usize).map(place).collect(), unit))
            }
            Memory::Local(arrays) => {
                let Array { class, variable, bits, lanes, .. } = *arrays.range(..=lane).next_back()?.1;
                let element = bits * lanes;
                if aligned >= element {
                    let first =
                        self.position(access, 32, element / lane.min(element)) * u64::from(lane.div_ceil(element));
                    let place = |at| Place::within(class, variable, &[first + u64::from(at)], Ty::pack(bits, lanes));
                    return Some(((0..whole / element).map(place).collect(), bits));
                }
                let first = self.position(access, 32, 1) * u64::from(lane / bits);
                let place = |at| {
                    let unit = first + u64::from(at);
                    let path = [unit >> u64::from(lanes.ilog2()), unit & u64::from(lanes - 1)];
                    Place::within(class, variable, &path, Ty::Int(bits))
                };
                Some(((0..whole / bits).map(place).collect(), bits))
            }
            Memory::Sums(_) => None,
        }
    }

    /// The access's distance from the start in runs of scalars, as an integer of `bits`.
    fn position(&self, access: &Access, bits: u32, run: u32) -> Id<'w> {
        let (w, address) = (self.writer, &access.address);
        let sized = |values: &[Value]| values.iter().map(|value| self.get(*value).resize(bits)).collect::<Vec<_>>();
        let (mut indices, mut shape, mut shift) = (sized(&address.indices), sized(&address.shape), run.ilog2().into());
        // If rows are whole runs, only the last index needs dividing, and the others stay visibly linear.
        let row = address.shape.last().and_then(|size| size.as_int());
        if run > 1 && row.is_some_and(|size| size % i64::from(run) == 0) {
            [indices.last_mut(), shape.last_mut()].into_iter().flatten().for_each(|last| *last = *last >> shift);
            shift = 0;
        }
        let mut axes = indices.into_iter().zip(shape);
        let first = axes.next().map_or_else(|| w.constant(Ty::Int(bits), 0), |(index, _)| index);
        let position = axes.fold(first, |position, (index, size)| position * size + index);
        if shift == 0 { position } else { position >> shift }
    }

    fn declare_arrays(&self, alloc: Op) -> Option<BTreeMap<u32, Array>> {
        let (w, accesses) = (self.writer, accesses(alloc.result(0)));
        let class = if alloc.has("shared") { StorageClass::Workgroup } else { StorageClass::Function };
        let atomics = accesses.iter().filter(|access| matches!(access.op.kind(), Kind::Atomic | Kind::Cas));
        let mut arrays = BTreeMap::new();
        for bits in accesses.iter().map(lane_bits).min().into_iter().chain(atomics.clone().map(lane_bits)) {
            if arrays.contains_key(&bits) {
                continue;
            }
            let is_packed = class == StorageClass::Workgroup && atomics.clone().next().is_none();
            let widest = accesses.iter().map(aligned_bits).max().filter(|_| is_packed);
            let lanes = widest.map_or(1, |widest| (widest / bits).min(MOST_LANES));
            let element_bytes = u64::from(bits * lanes / 8);
            let length = u32::try_from(constant_bytes(alloc)?.div_ceil(element_bytes).max(1)).unwrap_or(u32::MAX);
            let variable = w.variable(class, w.array(Ty::pack(bits, lanes), w.u32(length)));
            w.name(variable, &alloc.get("title").as_string());
            if class == StorageClass::Workgroup {
                w.shader.borrow_mut().shared_bytes += u64::from(length) * element_bytes;
            }
            arrays.insert(bits, Array { class, variable, length, bits, lanes });
        }
        Some(arrays)
    }

    /// Drivers spell out a store of a whole array, so a long one is cleared in a loop.
    fn clear(&self, Array { class, variable, bits, length, .. }: Array) {
        let w = self.writer;
        let clear = |at| Place::within(class, variable, &[at], Ty::Int(bits)).store(w.constant(Ty::Int(bits), 0));
        let looped = if length > MOST_CLEARED_IN_LINE { length - length % CLEARED_IN_TURN } else { 0 };
        if looped > 0 {
            let cycle = w.cycle(&[w.u32(0)], Some(1));
            let first = cycle.carried[0];
            cycle.test(first.below(w.u32(looped)));
            (0..CLEARED_IN_TURN).for_each(|at| clear(first + w.u32(at)));
            cycle.close(&[first + w.u32(CLEARED_IN_TURN)]);
        }
        (looped..length).for_each(|at| clear(w.u32(at)));
    }

    fn table_offset(&self, bytes: Vec<u8>) -> u64 {
        *self.kernel.tables.borrow_mut().entry(bytes).or_insert_with_key(|bytes| {
            let tables = &mut self.writer.shader.borrow_mut().tables;
            let offset = tables.len().next_multiple_of(WIDEST_BITS as usize / 8);
            tables.resize(offset, 0);
            tables.extend(bytes);
            offset as u64
        })
    }
}

pub fn accesses(buffer: Value) -> Vec<Access> {
    buffer.users().into_iter().filter_map(Access::of).collect()
}

fn lane_bits(access: &Access) -> u32 {
    8 * access.ty.lane().bytes() as u32
}

/// The most that can move at once.
fn aligned_bits(access: &Access) -> u32 {
    if access.op.has("aligned") { WIDEST_BITS.min(8 * access.ty.bytes() as u32) } else { lane_bits(access) }
}

/// Gives the old bits.
fn atomic<'w>(place: Place<'w>, kind: &str, value: Id<'w>) -> Option<Id<'w>> {
    type Combine = for<'a> fn(Id<'a>, Id<'a>) -> Id<'a>;
    let (native, combine): (_, Combine) = match (kind, value.ty.is_float()) {
        ("exchange", _) => (Some(Spv::AtomicExchange), |_, new| new),
        ("add", true) => (None, |old, new| old + new),
        ("min", true) => (None, |old, new| old.writer.glsl(Glsl::NMin, &[old, new])),
        ("max", true) => (None, |old, new| old.writer.glsl(Glsl::NMax, &[old, new])),
        ("add", false) => (Some(Spv::AtomicIAdd), |old, new| old + new),
        ("and", false) => (Some(Spv::AtomicAnd), |old, new| old & new),
        ("or", false) => (Some(Spv::AtomicOr), |old, new| old | new),
        ("xor", false) => (Some(Spv::AtomicXor), |old, new| old ^ new),
        ("min", false) => (Some(Spv::AtomicSMin), |old, new| old.compare(Spv::SLessThan, new).select(old, new)),
        ("max", false) => (Some(Spv::AtomicSMax), |old, new| old.compare(Spv::SLessThan, new).select(new, old)),
        ("umin", false) => (Some(Spv::AtomicUMin), |old, new| old.below(new).select(old, new)),
        ("umax", false) => (Some(Spv::AtomicUMax), |old, new| old.below(new).select(new, old)),
        _ => return None,
    };
    Some(match native.filter(|_| !place.is_private()) {
        Some(op) => place.atomic(op, &[value.bits()]),
        None => place.update(|old| combine(old.read_as(value.ty), value).bits()),
    })
}
