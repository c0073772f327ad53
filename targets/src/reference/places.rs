//! The operations that make, select, read and write places.

use hetc_abi::{Bytes, Element, MAX_ARRAY_SIZE, Scalar};
use hetc_dialects::code::Atomic;
use hetc_dialects::{Op, Value};

use super::machine::{Exit, Flow, Machine, Place, PlaceSlot, bytes, run_time_error};
use super::memory::{Address, Extent};
use super::numbers::{self, Operation};
use super::resolve::{Resolved, Resolver, scalar, step, unsupported};

impl Resolver {
    pub fn var(&mut self, op: Op, sizes: &[Value]) -> Resolved {
        let (result, storage, sizes) = (self.place(op.result(0)), self.storage(op.result(0)), self.words(sizes));
        step(move |machine| {
            let storage = machine.storages[storage.0];
            set_place(machine, result, Address::start(storage), &sizes);
            let length = checked_bytes(op, machine.shape(result), result.element_bytes)?;
            Ok(machine.memory.set_to_zeros(storage, length)?)
        })
    }

    pub fn table(&mut self, op: Op, shape: &[i64], contents: &[u8]) -> Resolved {
        let result = self.place(op.result(0));
        let start = Address::start(self.machine.memory.adopt(Bytes::copied(contents)?));
        self.machine.places[result.index] = Place::new(start, shape.iter().map(|&size| size as u64));
        if self.machine.extent(result).length == contents.len() { Ok(None) } else { Err(unsupported(op)) }
    }

    pub fn dim(&mut self, op: Op, place: Value, axis: usize) -> Resolved {
        let (place, result) = (self.place(place).index, self.word(op.result(0)));
        step(move |Machine { words, places, .. }| {
            words[result] = places[place].sizes[axis];
            Ok(())
        })
    }

    pub fn index(&mut self, op: Op, place: Value, indices: &[Value]) -> Resolved {
        let types: Vec<_> = indices.iter().copied().map(written_type).collect();
        let (place, result, indices) = (self.place(place), self.place(op.result(0)), self.words(indices));
        step(move |Machine { words, places, .. }| {
            let whole = &places[place.index];
            let mut position = 0u64;
            for (axis, (&index, &size)) in indices.iter().zip(&whole.sizes).enumerate() {
                let index = words[index];
                if index >= size {
                    let index = types[axis].render(index);
                    return Err(run_time_error(op, format!("index {index} is out of bounds for size {size}")));
                }
                position = position.wrapping_mul(size).wrapping_add(index);
            }
            if result.rank == 0 {
                places[result.index].start = whole.start.plus(position as usize * place.element_bytes);
            } else {
                let shape = &whole.sizes[indices.len()..place.rank];
                let start = whole.start.plus(position as usize * bytes(shape, place.element_bytes));
                places[result.index] = Place::new(start, shape.iter().copied());
            }
            Ok(())
        })
    }

    pub fn slice(&mut self, op: Op, place: Value, low: Value, high: Value) -> Resolved {
        let types = [low, high].map(written_type);
        let (place, result, low, high) = (self.place(place), self.place(op.result(0)), self.word(low), self.word(high));
        step(move |Machine { words, places, .. }| {
            let mut part = places[place.index];
            let (low, high, size) = (words[low] as i64, words[high] as i64, part.sizes[0] as i64);
            if low < 0 || high < low || size < high {
                let (low, high) = (types[0].render(low as u64), types[1].render(high as u64));
                return Err(run_time_error(op, format!("range {low}..{high} is out of bounds for size {size}")));
            }
            part.start = part.start.plus(low as usize * bytes(&part.sizes[1..place.rank], place.element_bytes));
            part.sizes[0] = (high - low) as u64;
            places[result.index] = part;
            Ok(())
        })
    }

    pub fn field(&mut self, op: Op, place: Value, position: usize) -> Resolved {
        let element = self.element(place.ty());
        let Element::Struct(record) = &*element else { return Err(unsupported(op)) };
        let (field, offset) = record.offsets().nth(position).ok_or_else(|| unsupported(op))?;
        let (place, result) = (self.place(place).index, self.place(op.result(0)).index);
        self.machine.places[result] = Place::new(Address::default(), field.shape.iter().copied());
        step(move |Machine { places, .. }| {
            places[result].start = places[place].start.plus(offset as usize);
            Ok(())
        })
    }

    pub fn reshape(&mut self, op: Op, place: Value, sizes: &[Value]) -> Resolved {
        let (place, result, sizes) = (self.place(place), self.place(op.result(0)), self.words(sizes));
        step(move |machine| {
            set_place(machine, result, machine.places[place.index].start, &sizes);
            let shape = machine.shape(result);
            shape.iter().try_for_each(|&size| checked_bytes(op, &[size], 1).map(drop))?;
            let old = bytes(machine.shape(place), 1) as u64;
            if old == shape.iter().fold(1, |count, &size| size.saturating_mul(count)) {
                Ok(())
            } else {
                Err(run_time_error(op, format!("cannot reshape {old} elements into the shape {shape:?}")))
            }
        })
    }

    pub fn load(&mut self, op: Op, place: Value) -> Resolved {
        let (place, result, site) = (self.place(place), self.word(op.result(0)), self.machine.promises.site(op));
        step(move |machine| {
            let extent = scalar_extent(machine, place);
            let bits = machine.memory.load(extent);
            machine.words[result] = bits;
            machine.in_launch(|launch, _| launch.read(extent.start, op))?;
            machine.promises.read(extent.start, bits, site)
        })
    }

    pub fn store(&mut self, op: Op, value: Value, place: Value) -> Resolved {
        let (value, place, site) = (self.word(value), self.place(place), self.machine.promises.site(op));
        step(move |machine| {
            let (extent, bits) = (scalar_extent(machine, place), machine.words[value]);
            machine.memory.store(extent, bits)?;
            machine.in_launch(|launch, _| launch.write(extent.start, bits, op))?;
            machine.promises.write(extent.start, bits, site)
        })
    }

    pub fn atomic(&mut self, op: Op, kind: Atomic, place: Value, inputs: &[Value]) -> Resolved {
        let update = numbers::operation(kind.name(), scalar(op.result(0).ty())).ok_or_else(|| unsupported(op))?;
        let (place, inputs, result) = (self.place(place), self.words(inputs), self.word(op.result(0)));
        let site = self.machine.promises.site(op);
        step(move |machine| {
            let extent = scalar_extent(machine, place);
            let (old, input) = (machine.memory.load(extent), |position: usize| machine.words[inputs[position]]);
            let new = match update {
                Operation::Unary(function) => function(old),
                Operation::Binary(function) => function(old, input(0)),
                Operation::Ternary(function) => function(old, input(0), input(1)),
            };
            machine.words[result] = old;
            machine.memory.store(extent, new)?;
            machine.in_launch(|launch, _| launch.atomic(extent.start, op))?;
            machine.promises.atomic(extent.start, new, site)
        })
    }

    pub fn copy(&mut self, op: Op, source: Value, target: Value) -> Resolved {
        let (element, site) = (self.element(source.ty()), self.machine.promises.site(op));
        let (source, target) = (self.place(source), self.place(target));
        step(move |machine| {
            let (source, target) = matching_extents(op, machine, source, target)?;
            machine.in_launch(|launch, memory| launch.copy(source, target.start, &element, memory, op))?;
            machine.promises.copy(source, target.start, &element, &machine.memory, site)?;
            Ok(machine.memory.copy(source, target.start)?)
        })
    }

    pub fn swap(&mut self, op: Op, lhs: Value, rhs: Value) -> Resolved {
        let (element, site) = (self.element(lhs.ty()), self.machine.promises.site(op));
        let (lhs, rhs) = (self.place(lhs), self.place(rhs));
        step(move |machine| {
            let (lhs, rhs) = matching_extents(op, machine, lhs, rhs)?;
            if lhs == rhs || lhs.length == 0 {
                return Ok(());
            }
            check_apart(op, lhs, rhs)?;
            machine.in_launch(|launch, memory| launch.swap(lhs, rhs, &element, memory, op))?;
            machine.promises.swap(lhs, rhs.start, &element, &machine.memory, site)?;
            Ok(machine.memory.swap(lhs, rhs)?)
        })
    }

    pub fn disjoint(&mut self, op: Op, lhs: Value, rhs: Value) -> Resolved {
        let (lhs, rhs) = (self.place(lhs), self.place(rhs));
        step(move |machine| check_apart(op, machine.extent(lhs), machine.extent(rhs)))
    }
}

#[inline]
fn scalar_extent(machine: &Machine, place: PlaceSlot) -> Extent {
    Extent { start: machine.places[place.index].start, length: place.element_bytes }
}

pub fn set_place(machine: &mut Machine, slot: PlaceSlot, start: Address, sizes: &[usize]) {
    machine.places[slot.index] = Place::new(start, sizes.iter().map(|&size| machine.words[size]));
}

pub fn checked_bytes(op: Op, shape: &[u64], element_bytes: usize) -> Result<usize, Exit> {
    if let Some(&size) = shape.iter().find(|&&size| (size as i64) < 0) {
        return Err(run_time_error(op, format!("the size {} is negative", size as i64)));
    }
    let total = shape.iter().fold(element_bytes as u64, |total, &size| total.saturating_mul(size));
    let largest = shape.iter().copied().max().unwrap_or(1);
    if total.max(largest) > MAX_ARRAY_SIZE as u64 {
        return Err(run_time_error(op, format!("the array is too large: a size is {largest}")));
    }
    Ok(total as usize)
}

/// How an error shows an index.
fn written_type(index: Value) -> Scalar {
    if index.definition().is_some_and(|cast| cast.has("unsigned_index")) { Scalar::U64 } else { Scalar::I64 }
}

fn matching_extents(op: Op, machine: &Machine, a: PlaceSlot, b: PlaceSlot) -> Result<(Extent, Extent), Exit> {
    match machine.shape(a).iter().zip(machine.shape(b)).find(|(a, b)| a != b) {
        Some((a, b)) => Err(run_time_error(op, format!("the sizes {a} and {b} differ"))),
        None => Ok((machine.extent(a), machine.extent(b))),
    }
}

fn check_apart(op: Op, a: Extent, b: Extent) -> Flow {
    if a.overlaps(b) { Err(run_time_error(op, "the two places overlap".into())) } else { Ok(()) }
}
