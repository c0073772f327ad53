//! `distribute`: splits a parallel nest whose inner loops would run better as nests of their own.
//!
//! A product can then have tiles, and a walk down columns can be cut across its rows. The iterations are independent,
//! so any split is right, once the scalars and private arrays that pass between the [`stages`] are expanded. The arrays
//! are expanded for a strip of iterations at a time, which bounds their memory.
//!
//! The pass also lays arrays out to suit their loops: see [`interleave`] and [`transposed`].

pub mod arrays;
pub mod forward;
mod interleave;
mod prepare;
pub mod stages;
mod transposed;

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Module, Op, Predicate, Value};
use stages::Stages;

use crate::analysis::effects::{holds, is_unconditional};
use crate::analysis::stride::{Stride, Variation};
use crate::rows::is_long_loop;
use crate::simplify::simplify;
use crate::spread_rows::SPREAD;
use crate::{Options, Outcome, marks, nest};

/// Where a product has a shorter loop than this, the nest is better left whole.
const MIN_EXTENT: i64 = 16;
/// A strip's arrays stay in the caches if they can, but a strip has enough iterations for tiles, up to a limit.
const BYTES_PER_PROCESSOR: i64 = 512 << 10;
const MIN_STRIP: i64 = 512;
const MAX_BYTES: i64 = 256 << 20;

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func).into_iter().filter(|function| function.has("signature")) {
        if visit(function.block(0)) {
            simplify(function);
            nest::collapse_all(function);
        }
    }
    Ok(())
}

/// Returns whether anything changed.
fn visit(block: Block) -> bool {
    let one = |op: Op| match Loop::parallel(op) {
        Some(found) => distribute(found).or_else(|| interleave::private_arrays(found)).is_some(),
        None if op.kind() == Kind::Kernel => false,
        None if op.has(marks::VERSIONED) => visit(op.block(0)),
        None => {
            let is_transposed = Loop::of(op).and_then(transposed::use_copies).is_some();
            op.blocks().into_iter().filter(|inner| visit(*inner)).count() > 0 || is_transposed
        }
    };
    block.ops().into_iter().filter(|op| one(*op)).count() > 0
}

fn distribute(nest: Loop) -> Option<()> {
    let is_plain = nest.op().result_count() == 0 && !holds(nest.op(), &[Kind::Fence, Kind::Print, Kind::While]);
    (is_plain && nest.body().iter().filter(|op| is_long_loop(*op)).count() > 1).then_some(())?;
    let b = Builder::before(nest.op());
    let trial = Loop::of(b.clone_op(nest.op(), &mut Mapping::default()))?;
    let Some((pays, bytes)) = plan(trial) else {
        trial.op().erase();
        return None;
    };
    let mut sides = [nest, trial].map(Loop::op).into_iter().rev();
    Builder::after(nest.op()).branch(pays, |b, _| {
        b.insert(sides.next().expect("one for each side"));
        Vec::new()
    });
    nest.op().parent().inspect(|branch| _ = branch.with_flag(SPREAD, true));
    let strip = bytes.map_or(trial, |bytes| in_strips(trial, bytes));
    Stages::of(strip, |op| is_alone(op, strip)).into_iter().for_each(|stages| _ = stages.split());
    Some(())
}

/// Readies a copy of a nest. Returns when splitting it pays, and the bytes of its arrays that would be expanded.
fn plan(nest: Loop) -> Option<(Value, Option<Value>)> {
    nest.body().ops().into_iter().filter_map(Loop::parallel).for_each(|inner| _ = prepare::store_sums_first(inner));
    nest.body().iter().any(|op| is_alone(op, nest)).then_some(())?;
    let (b, is_valid) = (Builder::before(nest.op()), prepare::widen_arrays(nest));
    let bytes = Stages::of(nest, |op| is_alone(op, nest))?.array_bytes(b);
    let extents = nest.body().iter().filter_map(|op| product_extents(op, nest)).flatten();
    let known: Vec<_> = extents.filter(|extent| !extent.is_defined_inside(nest.op())).collect();
    let is_long = known.into_iter().map(|extent| b.compare(Predicate::Sge, extent, b.i64(MIN_EXTENT)));
    // Without strips, each iteration has its own expanded scalars. They may outweigh the result by any factor, unless
    // each iteration also has an element of that.
    let is_output = |access: &Access| {
        access.op.kind() == Kind::Store
            && !access.buffer().is_defined_inside(nest.op())
            && is_unconditional(access.op, nest.op())
    };
    let is_bounded = bytes.is_some() || Access::within(nest.op()).iter().any(is_output);
    let fits = (!is_bounded).then(|| b.less(nest::iterations(b, &nest.trips()), b.i64(MAX_BYTES / 8)));
    let pays = b.all(is_long.chain([is_valid]).chain(fits));
    (pays.as_int() != Some(0)).then_some((pays, bytes))
}

fn is_alone(statement: Op, nest: Loop) -> bool {
    product_extents(statement, nest).is_some() || walks_down_columns(statement, nest)
}

/// If the statement holds a sum whose loads could be shared by a tile of cells: the trips of its loops.
fn product_extents(statement: Op, nest: Loop) -> Option<Vec<Value>> {
    let loops = statement.with_descendants().into_iter().filter(|op| is_long_loop(*op));
    let loops: Vec<_> = loops.map(Loop::parallel).collect::<Option<_>>()?;
    let (sum, around) = loops.split_last()?;
    let is_plain = matches!(sum.reductions()[..], [Reduction::Add | Reduction::Min | Reduction::Max])
        && around.iter().all(|each| each.op().result_count() == 0 && each.op().contains(sum.op()));
    let steps: Vec<_> = sum.counters().into_iter().map(Variation::of).collect();
    let moves = |load: &Access, along: &Variation| load.address.indices.iter().any(|index| along.contains(*index));
    let loads = Access::within(sum.op()).into_iter().filter(|load| steps.iter().any(|step| moves(load, step)));
    let variations = |loops: &[Loop]| loops.iter().flat_map(|it| it.counters()).map(Variation::of).collect::<Vec<_>>();
    let (own, outer) = (variations(around), variations(&[nest]));
    let axes_of = |load: Access| {
        let is_private = load.buffer().is_defined_inside(nest.op());
        let outer = outer.iter().map(|along| is_private || moves(&load, along));
        own.iter().map(|along| moves(&load, along)).chain(outer).collect::<Vec<_>>()
    };
    let axes: Vec<_> = loads.map(axes_of).collect();
    let exceeds = |x: &[bool], y: &[bool]| x.iter().zip(y).any(|(own, other)| *own && !other);
    let has_two_sides = axes.iter().any(|x| axes.iter().any(|y| exceeds(x, y) && exceeds(y, x)));
    (is_plain && has_two_sides).then(|| loops.iter().filter_map(|each| each.trips().pop()).collect())
}

/// Whether the statement is a parallel loop that strides through memory which the nest's last counter walks closely.
pub fn walks_down_columns(statement: Op, nest: Loop) -> bool {
    Loop::parallel(statement).filter(|inner| inner.depth() == 1 && is_long_loop(statement)).is_some_and(|inner| {
        let [across, down] = [nest, inner].map(|each| Variation::of(each.counters()[each.depth() - 1]));
        let accesses = Access::within(statement);
        accesses.iter().all(|access| across.stride(access) != Stride::Far)
            && accesses.iter().any(|access| (across.stride(access), down.stride(access)) == (Stride::Unit, Stride::Far))
    })
}

/// Replaces the nest by a loop over boxes of its iterations, each of which needs so many bytes. Returns a box's nest.
fn in_strips(nest: Loop, bytes: Value) -> Loop {
    let (b, mut strip) = (Builder::before(nest.op()), nest);
    let at_least_one = |count| b.max(count, b.i64(1));
    let fitting = |budget| b.quotient(budget, at_least_one(bytes));
    let cached = b.max(fitting(b.times(b.processors(), b.i64(BYTES_PER_PROCESSOR))), b.i64(MIN_STRIP));
    let mut room = at_least_one(b.min(cached, fitting(b.i64(MAX_BYTES))));
    let trips: Vec<_> = nest.trips().into_iter().map(|trips| nest::iterations(b, &[trips])).collect();
    let (mut counts, mut lengths) = (trips.clone(), trips.clone());
    for axis in (0..nest.depth()).rev() {
        counts[axis] = b.divide_up(trips[axis], room);
        lengths[axis] = at_least_one(b.divide_up(trips[axis], at_least_one(counts[axis])));
        room = b.quotient(room, lengths[axis]);
    }
    b.repeat(nest::iterations(b, &counts), |b, number| {
        let places = b.delinearize(number, &counts);
        let firsts: Vec<_> = places.into_iter().zip(&lengths).map(|(place, length)| b.times(place, *length)).collect();
        let extent = |axis: usize| b.min(lengths[axis], b.minus(trips[axis], firsts[axis]));
        strip = b.par_for(&(0..nest.depth()).map(extent).collect::<Vec<_>>(), &[], &[], |b, counters, _| {
            let shifted: Vec<_> =
                firsts.iter().zip(counters).map(|(first, counter)| b.plus(*first, *counter)).collect();
            b.absorb_block(nest.body(), &shifted)
        });
    });
    nest.op().erase();
    strip
}
