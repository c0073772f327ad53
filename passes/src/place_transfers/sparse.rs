//! A loop of the host that touches a few far-apart elements, as a binary search does, gets a copy that fetches them one by
//! one. It runs when that is faster than fetching all that lies between them.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};

use crate::analysis::effects::between;
use crate::analysis::footprint::{self, Extent};
use crate::analysis::stride::{Stride, Variation};
use crate::{marks, nest};

/// The bytes that could move in the time that it takes to start a copy.
const LATENCY_BYTES: i64 = 64 << 10;
/// After so many copies, the runtime may fetch all the rest.
const MAX_COPIES: i64 = 128;
/// About the turns of a loop that halves a range of elements which is worth this.
const HALVINGS: i64 = 24;
/// A longer loop is not copied.
const MAX_OPERATIONS: usize = 256;

/// `uses` are the loop's accesses to each buffer that a task may have written. Returns the branch that
/// replaces the loop, and the buffers for its first side to fetch by elements.
pub fn split(repetition: Op, uses: &[(Value, &[Access])]) -> Option<(Op, Vec<Value>)> {
    (!repetition.has(marks::LIKELY_TO_FAIL) && repetition.descendants().len() <= MAX_OPERATIONS).then_some(())?;
    let b = Builder::before(repetition);
    let (mut buffers, mut copies, mut bytes) = (Vec::new(), b.i64(0), b.i64(0));
    for (buffer, accesses) in uses.iter().filter(|(_, accesses)| accesses.iter().any(jumps)) {
        let is_fixed = |access: &Access| !access.address.shape.iter().any(|size| size.is_defined_inside(repetition));
        let visits = accesses.iter().map(|access| visits(b, access, repetition).filter(|_| is_fixed(access)));
        let Some(visits) = visits.collect::<Option<Vec<_>>>() else { continue };
        copies = visits.into_iter().fold(copies, |sum, count| b.plus(sum, b.min(count, b.i64(MAX_COPIES))));
        let is_away = b.value(Kind::IsAway, &[*buffer], Type::bool(), &[]);
        bytes = b.plus(bytes, b.select(is_away, longest_range(b, accesses, repetition), b.i64(0)));
        buffers.push(*buffer);
    }
    let pays = b.and(b.less(copies, b.i64(MAX_COPIES)), b.less(b.times(copies, b.i64(LATENCY_BYTES)), bytes));
    (!buffers.is_empty() && pays.as_int() != Some(0)).then_some(())?;
    let mut sides = Vec::new();
    let results = b.branch(pays, |b, _| {
        sides.push(b.clone_op(repetition, &mut Mapping::default()));
        sides[sides.len() - 1].results()
    });
    repetition.replace_with(&results);
    Some((sides[0].parent()?.with_flag(marks::ONE_BY_ONE, true), buffers))
}

/// Whether successive turns take the access far.
fn jumps(access: &Access) -> bool {
    let innermost = access.op.ancestors().find(|outer| outer.kind().is_loop()).and_then(Loop::of);
    innermost.is_none_or(|each| Variation::of(each.counters()[0]).stride(access) == Stride::Far)
}

/// About how often the access runs, if that is known before the loop starts.
fn visits(b: Builder, access: &Access, repetition: Op) -> Option<Value> {
    let loops = between(access.op, repetition).chain([repetition]).filter(|outer| outer.kind().is_loop());
    let turns = |outer: Op| match Loop::of(outer) {
        Some(each) => Some(each.trips()[0]).filter(|trips| !trips.is_defined_inside(repetition)),
        None => halves(outer).then(|| b.i64(HALVINGS)),
    };
    Some(nest::iterations(b, &loops.map(turns).collect::<Option<Vec<_>>>()?))
}

/// Whether a `while` carries on with a value that it has halved.
fn halves(repetition: Op) -> bool {
    fn is_carried(value: Value, depth: u32) -> bool {
        value.users().into_iter().any(|user| match user.kind() {
            Kind::Yield => true,
            Kind::AddI | Kind::SubI | Kind::Select => depth > 0 && is_carried(user.result(0), depth - 1),
            _ => false,
        })
    }
    let is_half = |op: &Op| match op.kind() {
        Kind::DivSI | Kind::DivUI => op.operand(1).as_int() == Some(2),
        Kind::ShrSI | Kind::ShrUI => op.operand(1).as_int() == Some(1),
        _ => false,
    };
    repetition.blocks().into_iter().flat_map(|block| block.iter()).any(|op| is_half(&op) && is_carried(op.result(0), 3))
}

/// The bytes that the loop would otherwise ask for at once.
fn longest_range(b: Builder, accesses: &[Access], repetition: Op) -> Value {
    let whole = b.times(b.product(&accesses[0].address.shape), b.i64(accesses[0].ty.bytes() as i64));
    let length = |extent| match extent {
        Extent::Whole => whole,
        Extent::WholeUpTo(end) => b.min(end, whole),
        Extent::Part([start, end]) => b.minus(end, start),
    };
    footprint::needs(b, accesses, repetition)
        .into_iter()
        .fold(b.i64(0), |most, (_, extent)| b.max(most, length(extent)))
}
