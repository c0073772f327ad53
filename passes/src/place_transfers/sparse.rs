//! A loop of the host that may touch only a few far-apart elements, as a binary search does, gets a copy that fetches
//! them one by one. Once that has cost half of what fetching all would, it fetches all.

use hetc_abi::transfer::{LATENCY_BYTES, PATIENCE};
use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::Intent;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::{lone_intent, transfer};
use crate::analysis::effects::between;
use crate::analysis::footprint::{self, Extent};
use crate::analysis::stride::{Stride, Variation};
use crate::{marks, nest};

const BYTES_FOR_EACH_COPY: i64 = 2 * LATENCY_BYTES as i64;
const MAX_COPIES: i64 = PATIENCE as i64 / 2;
/// A longer loop is not copied.
const MAX_OPERATIONS: usize = 256;

/// What the loop needs of one buffer, and how many of its elements may come alone.
struct Allowance {
    buffer: Value,
    needs: Vec<(Intent, Extent)>,
    copies: Value,
}

/// `uses` are the loop's accesses to each buffer that a task may have written. Replaces the loop by a choice between
/// two: the copy, which readies the buffers that are also returned, and one like the original.
pub fn split(repetition: Op, uses: &[(Value, &[Access])]) -> Option<([Op; 2], Vec<Value>)> {
    (!repetition.has(marks::LIKELY_TO_FAIL) && repetition.descendants().len() <= MAX_OPERATIONS).then_some(())?;
    let b = Builder::before(repetition);
    let (mut allowances, mut pays) = (Vec::new(), b.bool(false));
    let is_fixed = |access: &Access| !access.address.shape.iter().any(|size| size.is_defined_inside(repetition));
    for (buffer, accesses) in uses.iter().filter(|(_, all)| all.iter().any(jumps) && all.iter().all(is_fixed)) {
        let needs = footprint::needs(b, accesses, repetition);
        let bytes = needs.iter().fold(b.i64(0), |most, (_, extent)| b.max(most, length(b, *extent, &accesses[0])));
        let copies = b.min(b.quotient(bytes, b.i64(BYTES_FOR_EACH_COPY)), b.i64(MAX_COPIES));
        let visits = accesses.iter().fold(b.i64(1), |most, access| b.max(most, least_visits(b, access, repetition)));
        let are_few = b.compare(Predicate::Sle, visits, copies);
        if are_few.as_int() != Some(0) && visits.as_int() <= Some(MAX_COPIES) {
            let suits = b.and(are_few, b.value(Kind::IsAway, &[*buffer], Type::bool(), &[]));
            allowances.push(Allowance { buffer: *buffer, needs, copies: b.select(suits, copies, b.i64(0)) });
            pays = b.or(pays, suits);
        }
    }
    (!allowances.is_empty()).then_some(())?;
    let mut sides = [repetition; 2];
    let results = b.branch(pays, |b, is_sparse| {
        let copy = b.clone_op(repetition, &mut Mapping::default());
        sides[usize::from(!is_sparse)] = copy;
        copy.results()
    });
    repetition.replace_with(&results);
    sides[0].parent()?.with_flag(marks::ONE_BY_ONE, true);
    allowances.iter().for_each(|allowance| allowance.spend_in(sides[0]));
    Some((sides, allowances.iter().map(|allowance| allowance.buffer).collect()))
}

impl Allowance {
    fn spend_in(&self, repetition: Op) {
        let accesses = Access::within(repetition).into_iter().filter(|access| access.buffer() == self.buffer);
        let spent = Address::sole(Builder::before(repetition).alloc("copies", &[], 8));
        for access in accesses {
            let b = Builder::before(access.op);
            let count = b.load(&spent, Type::i64());
            b.when(b.compare(Predicate::Sle, count, self.copies), |b| {
                b.store(b.plus(count, b.i64(1)), &spent);
                b.branch(b.less(count, self.copies), |b, is_allowed| {
                    let alone = [(lone_intent(&access), Extent::of(b, &access))];
                    for (intent, extent) in if is_allowed { &alone[..] } else { &self.needs } {
                        transfer(b, Kind::Download, self.buffer, *intent, *extent);
                    }
                    Vec::new()
                });
            });
        }
    }
}

/// Whether successive turns may take the access far, or stop early.
fn jumps(access: &Access) -> bool {
    let innermost = access.op.ancestors().find(|outer| outer.kind().is_loop()).and_then(Loop::of);
    innermost.is_none_or(|each| Variation::of(each.counters()[0]).stride(access) == Stride::Far)
}

/// How often the access runs, if each loop whose length is not known beforehand makes one turn.
fn least_visits(b: Builder, access: &Access, repetition: Op) -> Value {
    let trips = between(access.op, repetition).chain([repetition]).filter_map(Loop::of).flat_map(Loop::trips);
    nest::iterations(b, &trips.filter(|trips| !trips.is_defined_inside(repetition)).collect::<Vec<_>>())
}

fn length(b: Builder, extent: Extent, access: &Access) -> Value {
    let whole = b.times(b.product(&access.address.shape), b.i64(access.ty.bytes() as i64));
    match extent {
        Extent::Whole => whole,
        Extent::WholeUpTo(end) => b.min(end, whole),
        Extent::Part([start, end]) => b.minus(end, start),
    }
}
