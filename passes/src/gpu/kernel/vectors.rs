//! Keeps the short vectors of a joined loop inside its group, for all the steps of a launch.
//!
//! A vector that the nests touch only at their own element stays in registers, and as many others as fit in shared
//! memory. One of those that the nests write only at their own element is *mirrored* in registers too. The nests then run as [`slices`].

use std::collections::HashMap;

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Predicate, Value};
use indexmap::IndexMap;

use super::one_group;
use crate::analysis::effects::{holds, same_values, written_buffers};
use crate::analysis::linear::Ranges;
use crate::device::has_one_gpu;
use crate::gpu::{Kernels, explicit};
use crate::nest::kernel::gpu_kernel;
use crate::slices::{self, Slices, THREADS};
use crate::{marks, promote_scalars};

const SLICES: i64 = 16;
const BATCH: i64 = 4;
const CAPACITY: i64 = SLICES * THREADS;
/// For one element of each vector. The first makes all the shared memory that every device has.
const SHARED_BYTES: u64 = 8;
const REGISTER_BYTES: u64 = 24;
const MAX_WEIGHT: usize = 128;

pub struct Vectors {
    pub slices: Slices,
    /// The arrays of each thread's registers.
    pub registers: Vec<Value>,
    /// For each mirrored vector in shared memory, its registers.
    mirrors: HashMap<Value, Value>,
}

impl Vectors {
    pub fn register(&self, b: Builder, access: &Access, slice: i64) -> Option<Address> {
        self.registers
            .contains(&access.buffer())
            .then(|| Address::new(access.buffer(), &[b.i64(slice)], &[b.i64(SLICES)]))
    }

    /// Whether the access to a mirrored vector is made by the thread that has the element in its registers.
    pub fn is_by_owner(&self, access: &Access) -> bool {
        self.mirrors.contains_key(&access.buffer()) && access.writes()
    }

    /// Builds such a store, which stands outside the nests. Filling all the registers is quicker than choosing one.
    pub fn store(&self, b: Builder, value: Value, address: &Address, is_active: Value) {
        let is_owner = b.equal(b.remainder(address.indices[0], b.i64(THREADS)), self.slices.thread);
        b.when(b.and(is_active, is_owner), |b| {
            b.store(value, address);
            for slice in 0..SLICES {
                let element = Address { indices: vec![self.slices.element(b, slice)], ..address.clone() };
                let register = Address::new(self.mirrors[&address.buffer], &[b.i64(slice)], &[b.i64(SLICES)]);
                b.store(b.load(&element, value.ty()), &register);
            }
        });
    }
}

/// Gives the task such a kernel, for the sizes that fit. It stays for the others.
pub fn specialise(task: Loop, kernels: &mut Kernels) {
    let Some(vectors) = find(task) else { return };
    let b = Builder::before(task.op());
    let sizes = vectors.values().map(|accesses| accesses[0].address.shape[0]);
    let fit = b.all(sizes.map(|size| b.compare(Predicate::Sle, size, b.i64(CAPACITY))));
    b.branch(b.and(has_one_gpu(b), fit), |b, fit| {
        match fit {
            true => build(b, task, kernels),
            false => b.insert(task.op()),
        }
        Vec::new()
    });
}

/// The accesses to each vector that the nests write. No nest is longer than one of these.
fn find(task: Loop) -> Option<IndexMap<Value, Vec<Access>>> {
    let (passes, ranges) = (passes(task), Ranges::default());
    let written: Vec<_> = passes.iter().flat_map(|pass| written_buffers(pass.op())).collect();
    let mut vectors: IndexMap<_, Vec<_>> = IndexMap::new();
    for access in Access::within(task.op()).into_iter().filter(|access| written.contains(&access.buffer())) {
        vectors.entry(access.buffer()).or_default().push(access);
    }
    vectors.retain(|buffer, accesses| {
        let Access { address: Address { shape, .. }, ty, .. } = &accesses[0];
        shape.len() == 1
            && [*buffer, shape[0]].iter().all(|value| !value.is_defined_inside(task.op()))
            && accesses.iter().all(|access| access.ty == *ty && same_values(&access.address.shape, shape))
    });
    let is_short = |pass: &Loop| {
        let walks = |access: &Access| {
            let (index, counter) = (ranges.expansion(access.address.indices[0]), pass.counters()[0]);
            let is_fixed = index.terms.iter().all(|term| term.0 == counter || !term.0.is_defined_inside(pass.op()));
            is_fixed && index.coefficient(counter).unsigned_abs() == 1
        };
        vectors.values().flatten().any(|access| pass.op().contains(access.op) && walks(access))
    };
    let suits = !holds(task.op(), &[Kind::Check, Kind::Atomic, Kind::Cas])
        && passes.iter().map(|pass| pass.body().ops().len()).sum::<usize>() <= MAX_WEIGHT
        && passes.iter().all(|pass| slices::suits(*pass) && is_short(pass));
    suits.then_some(vectors)
}

fn passes(task: Loop) -> Vec<Loop> {
    task.op().descendants().into_iter().filter_map(Loop::parallel).collect()
}

fn build(b: Builder, original: Loop, kernels: &mut Kernels) {
    let strict_float = kernels.strict_float;
    let kernel = gpu_kernel(b, b.i64(1), THREADS, |b, _, thread| {
        let mut slices = Slices::new(b, thread, [SLICES, BATCH], 1);
        slices.strict_float = strict_float;
        let task = Loop::of(b.clone_op(original.op(), &mut Mapping::default())).expect("a loop");
        let mut vectors = Vectors { slices, registers: Vec::new(), mirrors: HashMap::new() };
        let (top, mut room) = (Builder::before(task.op()), [SHARED_BYTES, REGISTER_BYTES]);
        for (buffer, accesses) in find(task).unwrap_or_default() {
            let (is_private, ty, name) =
                (accesses.iter().all(|it| is_own(it, task)), accesses[0].ty, source_name(buffer));
            let mut take = |is_private: bool| {
                room[usize::from(is_private)] = room[usize::from(is_private)].checked_sub(ty.bytes().max(4))?;
                if is_private {
                    vectors.registers.push(top.alloc(&name, &[top.i64(SLICES)], ty.bytes()));
                    return vectors.registers.last().copied();
                }
                let memory = top.shared(&name, &[top.i64(CAPACITY)], ty);
                memory.definition().map(|alloc| alloc.with_flag(marks::DECLARED, true).result(0))
            };
            let Some(home) = take(is_private) else { continue };
            move_vector(task, &accesses, home, top.i64(CAPACITY));
            // The group takes apart only the loops and branches that hold nests.
            let is_lone = |it: &Access| {
                it.op.parent().is_some_and(|op| op.descendants().iter().any(|op| op.kind() == Kind::ParFor))
            };
            let can_mirror = !is_private && accesses.iter().all(|it| !it.writes() || is_own(it, task) || is_lone(it));
            if let Some(registers) = can_mirror.then(|| take(true)).flatten() {
                mirror(task, home, registers);
                vectors.mirrors.insert(home, registers);
            }
        }
        one_group::run(b, task, thread, Some(&vectors));
        task.op().erase();
    });
    promote_scalars::promote_in(kernel);
    explicit::build(Loop::of(kernel).expect("a kernel"), kernels);
}

/// Whether it is a nest's access to its own element.
fn is_own(access: &Access, task: Loop) -> bool {
    let pass = access.op.parent().and_then(Loop::parallel).filter(|pass| *pass != task);
    pass.is_some_and(|pass| pass.counters() == access.address.indices)
}

/// Lets the nests read their own elements from registers, and store them there too.
fn mirror(task: Loop, memory: Value, registers: Value) {
    for access in Access::within(task.op()).iter().filter(|it| it.buffer() == memory && is_own(it, task)) {
        let register = Address { buffer: registers, ..access.address.clone() };
        match access.writes() {
            true => _ = Builder::after(access.op).store(access.op.operand(0), &register),
            false => access.redirect(&register),
        }
    }
}

/// Lets the task work on a copy, which it fills first and writes back last.
fn move_vector(task: Loop, accesses: &[Access], home: Value, capacity: Value) {
    let Access { address: Address { buffer, shape, .. }, ty, .. } = &accesses[0];
    accesses.iter().for_each(|access| access.redirect(&Address::new(home, &access.address.indices, &[capacity])));
    for (b, source) in [(Builder::at_start(task.body()), 0), (Builder::before(task.body().terminator()), 1)] {
        b.par_for(shape, &[], &[], |b, at, _| {
            let ends = [Address::new(*buffer, at, shape), Address::new(home, at, &[capacity])];
            b.store(b.load(&ends[source], *ty), &ends[1 - source]);
            Vec::new()
        });
    }
}
