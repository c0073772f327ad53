//! Gives each thread several rows of a sum over all pairs, as of the forces between bodies. The rows share the loads,
//! whose number would otherwise bound the speed.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop};

use super::wide_access;
use crate::analysis::stride::{Stride, Variation};
use crate::rows::Rows;
use crate::simplify::simplify;

const ROWS: usize = 4;
/// A load takes as long as about so many other operations.
const LOAD_WEIGHT: usize = 16;
const MAX_WEIGHT: usize = 64;
const MAX_SUMS: usize = 4;

/// Returns the nest that takes this one's place.
pub fn join(nest: Loop) -> Loop {
    let Some(rows) = Rows::of(nest).filter(suits) else { return nest };
    let joined = wide_access::join_rows(Builder::before(nest.op()), &rows, ROWS, &[]);
    nest.op().erase();
    simplify(joined.op());
    joined
}

fn suits(rows: &Rows) -> bool {
    let (nest, inner) = (rows.nest, rows.inner);
    let is_plain = |kind: Kind| kind.is_pure() || kind == Kind::Load;
    let is_long = |each: Loop| each.trips()[each.depth() - 1].as_int().is_none_or(|trips| trips >= 256);
    if !(1..=MAX_SUMS).contains(&inner.op().result_count())
        || inner.depth() > 1
        || !is_long(nest)
        || !is_long(inner)
        || !inner.body().statements().iter().all(|op| is_plain(op.kind()))
        || !rows.can_split()
    {
        return false;
    }
    let [across, along] = [nest, inner].map(|each| Variation::of(each.counters()[each.depth() - 1]));
    let mut loads = Access::within(inner.op());
    loads.retain(|load| along.stride(load) != Stride::Fixed);
    let is_shared =
        |load: &Access| nest.counters().into_iter().all(|it| Variation::of(it).stride(load) == Stride::Fixed);
    across.contains(inner.op().result(0))
        && loads.iter().all(is_shared)
        && wide_access::weight(inner) <= MAX_WEIGHT.min(LOAD_WEIGHT * loads.len())
        && wide_access::weight(nest) <= 2 * MAX_WEIGHT
}
