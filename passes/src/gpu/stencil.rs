//! Register tiles for nests whose iterations read each other's neighbours, such as stencils and filters.
//!
//! A thread runs a *block* of neighbouring iterations in step, and so loads once what they have in common. With
//! several counters the block lies across the rows, and neighbouring threads still walk along them. With one, it
//! lies along the array, and its accesses are joined into aligned packs. A partial block runs as a plain loop.

use hetc_dialects::par::Access;
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Op, Predicate, Value};

use super::packs::join_accesses;
use crate::analysis::effects::{between, holds, written_buffers};
use crate::analysis::linear::Ranges;
use crate::analysis::stride::{Stride, Variation};
use crate::nest;
use crate::rows::as_clamp;
use crate::simplify::simplify;

/// The iterations in a block that lies along the array.
const BLOCK: i64 = 4;
const MAX_OPERATIONS: usize = 256;
/// A window of constant size is written out if it has at most this many steps.
const MAX_UNROLLED_STEPS: i64 = 32;
/// A window of unknown size is shared out instead, unless there are this many blocks for each multiprocessor.
const BLOCKS_TO_FILL: i64 = 512;

/// A nest in blocks, if that pays, whose inner loops are sequential.
pub struct Tiled {
    pub nest: Loop,
    /// Whether the original nest is still needed, for the sizes at which there are too few blocks.
    pub keeps_original: bool,
}

/// A block that lies across the rows has `rows` of them.
pub fn tile(nest: Loop, rows: i64) -> Option<Tiled> {
    if !suits(nest) {
        return None;
    }
    unroll_windows(nest);
    let block = if nest.depth() == 1 { BLOCK } else { rows };
    let b = Builder::before(nest.op());
    if !nest.op().descendants().iter().any(|op| op.kind().is_loop()) {
        let tiled = in_blocks(b, nest, block);
        nest.op().replace_with(&tiled.op().results());
        return Some(Tiled { nest: tiled, keeps_original: false });
    }
    if nest.op().result_count() > 0 {
        return None;
    }
    let is_full = b.less(b.times(b.processors(), b.i64(BLOCKS_TO_FILL * block)), nest::iterations(b, &nest.trips()));
    let mut tiled = nest;
    b.branch(is_full, |b, is_full| {
        if is_full {
            tiled = in_blocks(b, nest, block)
        } else {
            b.insert(nest.op())
        }
        Vec::new()
    });
    Some(Tiled { nest: tiled, keeps_original: true })
}

fn suits(nest: Loop) -> bool {
    let (ops, ranges, accesses) = (nest.op().descendants(), Ranges::default(), without_clamps(nest));
    let along = Variation::of(nest.counters()[nest.depth() - 1]);
    let is_displaced = |index: &Value| {
        let form = ranges.expansion(*index);
        let counters: Vec<_> = form.terms.iter().filter_map(|term| Loop::counting(term.0)).collect();
        counters.iter().any(|(owner, _)| *owner == nest)
            && (form.constant != 0
                || counters.iter().any(|(owner, _)| *owner != nest && nest.op().contains(owner.op())))
    };
    // The loops of a block's iterations must run in step.
    let is_rectangular = |op: &Op| {
        Loop::of(*op).is_none_or(|inner| {
            inner.trips().iter().all(|trips| !trips.is_defined_inside(nest.op()))
                && op.parent().is_some_and(|parent| parent.kind().is_loop())
        })
    };
    ops.len() <= MAX_OPERATIONS
        && !holds(nest.op(), &[Kind::While, Kind::Alloc, Kind::Print, Kind::Check, Kind::Atomic, Kind::Cas])
        && ops.iter().all(is_rectangular)
        && accesses.iter().all(|access| along.stride(access) != Stride::Far)
        && accesses.iter().any(|it| along.stride(it) == Stride::Unit && it.address.indices.iter().any(is_displaced))
}

/// The nest's accesses, with those of a window of unknown size as they are far from the edges.
fn without_clamps(nest: Loop) -> Vec<Access> {
    let is_long = |outer: Op| Loop::of(outer).is_some_and(|each| each.trips().iter().any(|it| !it.is_constant()));
    let moves = |value: &Value| value.is_defined_inside(nest.op()) && !value.is_constant();
    let clamped = |index: &Value| {
        let operands: Vec<_> = as_clamp(*index)?.operands().into_iter().filter(moves).collect();
        (operands.len() == 1).then(|| operands[0])
    };
    let mut accesses = Access::within(nest.op());
    for access in accesses.iter_mut().filter(|access| between(access.op, nest.op()).any(is_long)) {
        for index in &mut access.address.indices {
            *index = std::iter::successors(Some(*index), clamped).last().unwrap_or(*index);
        }
    }
    accesses
}

/// The loops that move a window along the same axis as the block's `counter` does, so that its iterations read the same
/// elements a few steps apart.
fn sliding_loops(nest: Loop, counter: Value) -> Vec<Loop> {
    let (ranges, accesses) = (Ranges::default(), without_clamps(nest));
    let forms: Vec<_> = accesses.iter().flat_map(|it| &it.address.indices).map(|it| ranges.expansion(*it)).collect();
    let slides = |inner: &Loop| {
        let step = inner.counters()[inner.depth() - 1];
        forms.iter().any(|form| form.coefficient(counter) == 1 && form.coefficient(step).unsigned_abs() == 1)
    };
    nest.op().descendants().into_iter().filter_map(Loop::of).filter(slides).collect()
}

fn unroll_windows(nest: Loop) {
    for inner in nest.op().descendants().into_iter().rev().filter_map(Loop::of) {
        let steps = inner.trips().into_iter().try_fold(1i64, |steps, trips| steps.checked_mul(trips.as_int()?.max(0)));
        let fits = |steps: &i64| {
            *steps <= MAX_UNROLLED_STEPS && *steps as usize * inner.op().descendants().len() <= MAX_OPERATIONS
        };
        let Some(steps) = steps.filter(fits) else { continue };
        let b = Builder::before(inner.op());
        let step = |carried: Vec<Value>, at| {
            let arguments = [b.delinearize(b.i64(at), &inner.trips()), carried].concat();
            b.clone_block(inner.body(), &arguments, &mut Mapping::default())
        };
        inner.op().replace_with(&(0..steps).fold(inner.inits(), step));
    }
    simplify(nest.op());
}

fn in_blocks(b: Builder, nest: Loop, block: i64) -> Loop {
    let (axis, is_packed) = (nest.depth().saturating_sub(2), nest.depth() == 1);
    // The blocks start early by this much, so that their stores are aligned.
    let store = Access::within(nest.op()).into_iter().find(Access::writes).filter(|_| is_packed);
    let offset = store.and_then(|store| Some(Ranges::default().expansion(*store.address.indices.last()?).constant));
    let lead = b.i64(offset.unwrap_or(0).rem_euclid(BLOCK));
    let (mut trips, size) = (nest.trips(), b.i64(block));
    let count = nest::iterations(b, &trips[axis..=axis]);
    trips[axis] = b.divide_up(b.plus(count, lead), size);
    let sliding = sliding_loops(nest, nest.counters()[axis]);
    let takes_packs = |inner: Loop| if is_packed { inner.depth() == 1 } else { sliding.contains(&inner) };
    let tiled = b.par_for(&trips, &nest.reductions(), &nest.inits(), |b, counters, carried| {
        let first = b.minus(b.times(counters[axis], size), lead);
        let at = |position: Value| [&counters[..axis], &[position], &counters[axis + 1..]].concat();
        let (from, to) = (b.max(first, b.i64(0)), b.min(b.plus(first, size), count));
        b.branch(b.compare(Predicate::Eq, b.minus(to, from), size), |b, is_whole| {
            if !is_whole {
                return b.fold(b.minus(to, from), carried, |b, step, carried| {
                    b.clone_block(nest.body(), &[&at(b.plus(from, step)), carried].concat(), &mut Mapping::default())
                });
            }
            let mut mappings = vec![Mapping::default(); block as usize];
            for (position, mapping) in (0..).zip(&mut mappings) {
                let start = if position == 0 { carried.to_vec() } else { b.neutrals(&nest.reductions(), carried) };
                mapping.set_all(&nest.body().arguments(), &[at(b.plus(first, b.i64(position))), start].concat());
            }
            let each = clone_in_step(b, nest.body(), &mut mappings, &takes_packs);
            each.into_iter().reduce(|lhs, rhs| b.combine(&nest.reductions(), &lhs, &rhs)).unwrap_or_default()
        })
    });
    nest::make_all_sequential(tiled.op());
    // A block already has several loads in flight.
    tiled.op().descendants().into_iter().filter_map(Loop::of).for_each(|it| it.op().set_attr(UNROLL, Attr::i64(1)));
    if is_packed {
        let written = written_buffers(tiled.op());
        for block in tiled.op().descendants().into_iter().flat_map(Op::blocks) {
            join_accesses(block, |access| access.writes() || !written.contains(&access.buffer()));
        }
    }
    simplify(tiled.op());
    tiled
}

/// Copies a block for each mapping, an operation at a time, and returns what each copy yields.
fn clone_in_step(
    b: Builder,
    block: Block,
    mappings: &mut [Mapping],
    takes_packs: &dyn Fn(Loop) -> bool,
) -> Vec<Vec<Value>> {
    for op in block.statements() {
        let Some(inner) = Loop::of(op) else {
            mappings.iter_mut().for_each(|mapping| _ = b.clone_op(op, mapping));
            continue;
        };
        let inits: Vec<_> = mappings.iter().flat_map(|mapping| mapping.get_all(&inner.inits())).collect();
        let mut step = |b: Builder, counters: &[Value], carried: &[Value]| {
            for (at, mapping) in mappings.iter_mut().enumerate() {
                let own = &carried[at * op.result_count()..][..op.result_count()];
                mapping.set_all(&inner.body().arguments(), &[counters, own].concat());
            }
            clone_in_step(b, inner.body(), mappings, takes_packs).concat()
        };
        let results = match inner.trips()[..] {
            [ref outer @ .., last] if takes_packs(inner) && !inner.body().iter().any(|op| op.kind().is_loop()) => {
                nested(b, outer, &[], &inits, &mut |b, outer, carried| {
                    in_packs(b, last, carried, &mut |b, own, carried| step(b, &[outer, own].concat(), carried))
                })
            }
            _ => nested(b, &inner.trips(), &[], &inits, &mut step),
        };
        for (at, mapping) in mappings.iter_mut().enumerate() {
            mapping.set_all(&op.results(), &results[at * op.result_count()..][..op.result_count()]);
        }
    }
    mappings.iter().map(|mapping| mapping.get_all(&block.yielded())).collect()
}

type Step<'a> = dyn FnMut(Builder, &[Value], &[Value]) -> Vec<Value> + 'a;

fn nested(b: Builder, trips: &[Value], counters: &[Value], carried: &[Value], step: &mut Step) -> Vec<Value> {
    let Some(next) = trips.get(counters.len()) else { return step(b, counters, carried) };
    b.fold(*next, carried, |b, counter, carried| nested(b, trips, &[counters, &[counter]].concat(), carried, step))
}

/// A loop that takes a block's worth of steps at a time, so that a window moves by whole packs.
fn in_packs(b: Builder, trips: Value, inits: &[Value], step: &mut Step) -> Vec<Value> {
    let (count, size) = (b.max(trips, b.i64(0)), b.i64(BLOCK));
    let turns = b.quotient(count, size);
    let most = b.fold(turns, inits, |b, turn, carried| {
        (0..BLOCK).fold(carried.to_vec(), |carried, at| step(b, &[b.plus(b.times(turn, size), b.i64(at))], &carried))
    });
    let done = b.times(turns, size);
    b.fold(b.minus(count, done), &most, |b, at, carried| step(b, &[b.plus(done, at)], carried))
}
