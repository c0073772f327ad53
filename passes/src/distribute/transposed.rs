//! Lets a host loop that only ever walks down the columns of its tables work on transposed copies, as suits
//! Gram-Schmidt and Householder's reflections. Several passes over one column then become a row chain, which reads
//! memory once.

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Op, Value};
use indexmap::IndexSet;

use super::walks_down_columns;
use crate::analysis::effects::{holds, same_value, same_values};
use crate::analysis::linear::Ranges;
use crate::analysis::stride::{Stride, Variation};
use crate::marks;
use crate::nest::extent::spans;
use crate::rows::is_long_loop;

/// Fewer steps would not repay the copies.
const MIN_STEPS: i64 = 16;

pub fn use_copies(steps: Loop) -> Option<()> {
    let is_long = steps.trips()[0].as_int().is_none_or(|trips| trips >= MIN_STEPS);
    (is_long && !holds(steps.op(), &[Kind::Kernel, Kind::Fence, Kind::Swap, Kind::Move])).then_some(())?;
    let mut nests = steps.body().iter().filter_map(Loop::parallel);
    let (columns, passes) = nests.find_map(|nest| Some((nest.counters()[0], column_passes(nest)?)))?;
    // Copies that are made again and again must be no larger than what the passes go through.
    let (is_repeated, ranges) = (steps.op().ancestors().any(|outer| outer.kind().is_loop()), Ranges::default());
    let is_covered = |shape: &[Value]| {
        let mut rows = passes.iter().filter_map(|pass| Loop::of(*pass)).map(|pass| pass.counters()[0]);
        spans(columns, shape[1], steps.op(), &ranges) && rows.any(|row| spans(row, shape[0], steps.op(), &ranges))
    };
    let all = Access::within(steps.op());
    let is_walked = |access: &Access| stride_along_innermost(access) == Stride::Far;
    let tables: IndexSet<_> =
        passes.iter().copied().flat_map(Access::within).filter(is_walked).map(|it| it.buffer()).collect();
    let accesses_of = |table: Value| {
        let own: Vec<_> = all.iter().filter(|access| access.buffer() == table).collect();
        let (shape, ty) = (&own[0].address.shape, own[0].ty);
        let is_alike = |access: &&Access| access.ty == ty && same_values(&access.address.shape, shape);
        let is_fixed = shape.len() == 2 && shape.iter().chain([&table]).all(|it| !it.is_defined_inside(steps.op()));
        let suffers =
            |access: &&Access| access.op.parent() != Some(steps.op()) && stride_along_innermost(access) == Stride::Unit;
        let pays = is_fixed && (!is_repeated || is_covered(shape)) && !own.iter().any(suffers);
        (pays && own.iter().all(is_alike)).then_some(own)
    };
    for own in tables.into_iter().map(accesses_of).collect::<Option<Vec<_>>>()? {
        let (Access { address, ty, .. }, before) = (own[0], Builder::before(steps.op()));
        let turned = [address.shape[1], address.shape[0]];
        let copy = before.alloc(&source_name(address.buffer), &turned, ty.bytes());
        let in_copy = |indices: &[Value]| Address::new(copy, &[indices[1], indices[0]], &turned);
        let transfer = |b: Builder, is_back: bool| {
            b.par_for(&address.shape, &[], &[], |b, indices, _| {
                let ends = [Address::new(address.buffer, indices, &address.shape), in_copy(indices)];
                b.store(b.load(&ends[usize::from(is_back)], *ty), &ends[usize::from(!is_back)]);
                Vec::new()
            })
        };
        transfer(before, false);
        if own.iter().any(|access| access.writes()) {
            transfer(Builder::after(steps.op()), true);
        }
        for access in own {
            access.op.remove_attr(marks::COUNTERS);
            access.redirect(&in_copy(&access.address.indices));
        }
    }
    Some(())
}

/// The inner loops of a nest that makes several passes down each column, up to the last column.
fn column_passes(nest: Loop) -> Option<Vec<Op>> {
    let passes: Vec<_> = nest.body().iter().filter(|op| is_long_loop(*op)).collect();
    let end = nest.trips()[0].defined_by(Kind::Trips).map_or(nest.trips()[0], |range| range.operand(1));
    let is_spanned = |access: &Access| access.address.shape.last().is_some_and(|width| same_value(*width, end));
    let suits = nest.depth() == 1
        && passes.len() > 1
        && passes.iter().all(|pass| walks_down_columns(*pass, nest) && Access::within(*pass).iter().any(is_spanned));
    suits.then_some(passes)
}

fn stride_along_innermost(access: &Access) -> Stride {
    let innermost = access.op.ancestors().find_map(Loop::of).and_then(|each| each.counters().pop());
    innermost.map_or(Stride::Fixed, |counter| Variation::of(counter).stride(access))
}
