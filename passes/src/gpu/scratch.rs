//! Gives a private array that is too large for a thread's stack, or whose size is not constant, a slice of
//! device memory. A row's array has a slice for each resident row, and a shared loop's for each thread.

use hetc_dialects::par::{Access, Address, constant_bytes, fits_on_stack};
use hetc_dialects::{Builder, Kind, Loop, Op, Type, Value};

use super::kernel::THREADS;
use crate::analysis::bounds::{Bounds, may_be_reached};
use crate::nest;
use crate::rows::device_scratch;

/// Fewer groups run if all of them would need more memory than this.
const BUDGET_BYTES: i64 = 128 << 20;
/// Slices start on multiples of this, so that wide accesses work in them.
const UNIT_BYTES: i64 = 16;
/// More than any device has, and little enough to multiply safely.
const MAX_UNITS: i64 = 1 << 36;

pub struct Scratch(Vec<Array>);

struct Array {
    alloc: Op,
    units: Value,
    is_for_each_thread: bool,
}

pub fn is_needed(nest: Op) -> bool {
    !large_arrays(nest).is_empty()
}

impl Scratch {
    pub fn measure(nest: Loop, shared_loops: Vec<Loop>) -> Self {
        let array = |alloc: Op| {
            // Only an array that every lane sees declared is the row's.
            let is_row_wide = shared_loops.is_empty() || super::kernel::is_seen_by_all_lanes(alloc, nest);
            Array::measure(alloc, nest, !is_row_wide)
        };
        Self(large_arrays(nest.op()).into_iter().map(array).collect())
    }

    /// For an explicit kernel, whose every thread counts as a row. Its smallest arrays stay on the stack, up to a total.
    pub fn beyond_stack(kernel: Loop, stack_bytes: u64) -> Self {
        let is_private = |op: &Op| op.kind() == Kind::Alloc && !op.has("shared");
        let bytes = |alloc: &Op| constant_bytes(*alloc).unwrap_or(u64::MAX);
        let mut arrays: Vec<_> = kernel.op().descendants().into_iter().filter(is_private).collect();
        arrays.sort_by_key(bytes);
        let mut total = 0u64;
        arrays.retain(|alloc| {
            total = total.saturating_add(bytes(alloc));
            total > stack_bytes
        });
        Self(arrays.into_iter().map(|alloc| Array::measure(alloc, kernel, false)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn limit_groups(&self, b: Builder, most: Value, rows_per_group: Value) -> Value {
        let need = |array: &Array| {
            b.times(array.units, if array.is_for_each_thread { b.i64(THREADS) } else { rows_per_group })
        };
        let Some(units) = self.0.iter().map(need).reduce(|sum, more| b.plus(sum, more)) else { return most };
        b.min(most, b.max(b.quotient(b.i64(BUDGET_BYTES / UNIT_BYTES), b.max(units, b.i64(1))), b.i64(1)))
    }

    pub fn allocate(&self, b: Builder, rows: Value, threads: Value) -> Vec<Value> {
        let count = |array: &Array| b.times(array.units, if array.is_for_each_thread { threads } else { rows });
        self.0.iter().map(|array| device_scratch(b, "scratch", count(array), UNIT_BYTES as u64)).collect()
    }

    /// Points each array's accesses at its slice, and clears the slice where the array was declared.
    pub fn redirect(&self, buffers: &[Value], row: Value, thread: Value) {
        for (array, buffer) in self.0.iter().zip(buffers) {
            let slice = if array.is_for_each_thread { thread } else { row };
            let address = |b: Builder, position: Value, ty: Type| {
                let length = b.times(array.units, b.i64(UNIT_BYTES / ty.bytes() as i64));
                Address::new(*buffer, &[slice, position], &[b.plus(slice, b.i64(1)), length])
            };
            for access in array.alloc.result(0).users().into_iter().filter_map(Access::of) {
                let b = Builder::before(access.op);
                access.redirect(&address(b, b.linearize(&access.address.indices, &access.address.shape), access.ty));
            }
            let b = Builder::before(array.alloc);
            b.par_for(
                &[b.times(units(b, array.alloc, &array.alloc.operands()), b.i64(UNIT_BYTES / 8))],
                &[],
                &[],
                |b, word, _| {
                    b.store(b.i64(0), &address(b, word[0], Type::i64()));
                    Vec::new()
                },
            );
            array.alloc.erase();
        }
    }
}

impl Array {
    /// Computes, before the nest, the most that the array can need.
    fn measure(alloc: Op, nest: Loop, is_for_each_thread: bool) -> Self {
        let b = Builder::before(nest.op());
        let mut bounds = Bounds::new(b, nest.op());
        let sizes: Vec<_> = alloc.operands().into_iter().map(|size| bounds.of(size).1).collect();
        let units = b.select(bounds.are_valid, b.min(units(b, alloc, &sizes), b.i64(MAX_UNITS)), b.i64(MAX_UNITS));
        Self { alloc, units: b.select(may_be_reached(b, alloc, nest.op()), units, b.i64(0)), is_for_each_thread }
    }
}

fn large_arrays(nest: Op) -> Vec<Op> {
    nest.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc && !fits_on_stack(*op)).collect()
}

fn units(b: Builder, alloc: Op, sizes: &[Value]) -> Value {
    b.divide_up(
        nest::iterations(b, &[sizes, &[b.i64(alloc.get("element_bytes").as_i64())]].concat()),
        b.i64(UNIT_BYTES),
    )
}
