//! A parallel nest seen as *rows*: each iteration is a prologue, one inner loop and an epilogue.
//! Both targets map such nests specially, and split a long inner loop when the rows are too few.

pub mod in_order;
pub mod last_turns;
mod long;
mod ranges;
mod uneven;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::plan::Intent;
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Op, Value};

pub use self::long::{LongRows, Pieces, can_cut};
pub use self::ranges::check_ranges_first;
pub use self::uneven::{Uneven, indexed_size, is_data};
use crate::analysis::effects::{has_side_effects, holds, same_values, written_buffers};
use crate::analysis::stride::{Stride, Variation};
use crate::{nest, outline, slices};

#[derive(Clone)]
pub struct Rows {
    pub nest: Loop,
    pub prologue: Vec<Op>,
    pub inner: Loop,
    pub epilogue: Vec<Op>,
}

impl Rows {
    pub fn of(nest: Loop) -> Option<Self> {
        let statements = nest.body().statements();
        let is_loop = |op: &Op| holds(*op, &[Kind::For, Kind::ParFor, Kind::While]);
        let at = statements.iter().position(is_loop).filter(|_| nest.op().result_count() == 0)?;
        let (prologue, epilogue) = (statements[..at].to_vec(), statements[at + 1..].to_vec());
        Some(Self { nest, prologue, inner: Loop::of(statements[at])?, epilogue })
    }

    /// One row, made of a task's nest and the stores of its results.
    pub fn single(nest: Loop) -> Self {
        let ops: Vec<_> =
            std::iter::once(nest.op()).chain(nest.op().results().into_iter().flat_map(Value::users)).collect();
        let b = Builder::before(nest.op());
        let outer = b.par_for(&[b.i64(1)], &[], &[], |b, _, _| {
            ops.iter().for_each(|op| b.insert(*op));
            Vec::new()
        });
        Self { nest: outer, prologue: Vec::new(), inner: nest, epilogue: ops[1..].to_vec() }
    }

    /// A nest without reductions, whose last counter becomes the inner loop.
    pub fn along_last_counter(nest: Loop) -> Self {
        let (mut trips, b) = (nest.trips(), Builder::before(nest.op()));
        let last = trips.split_off(trips.len() - 1);
        let (mut inner, depth) = (nest, trips.len());
        trips.extend((depth == 0).then(|| b.i64(1)));
        let outer = b.par_for(&trips, &[], &[], |b, outer, _| {
            inner = b.par_for(&last, &[], &[], |b, counter, _| {
                b.absorb_block(nest.body(), &[&outer[..depth], counter].concat())
            });
            Vec::new()
        });
        nest.op().erase();
        Self { nest: outer, prologue: Vec::new(), inner, epilogue: Vec::new() }
    }

    pub fn is_rectangular(&self) -> bool {
        !self.inner.trips().iter().any(|trips| trips.is_defined_inside(self.nest.op()))
    }

    /// Whether the prologue gives the same values during and after the inner loop as before it.
    pub fn prologue_can_repeat(&self) -> bool {
        let written = written_buffers(self.inner.op());
        let is_stable =
            |op: &Op| op.with_descendants().iter().flat_map(|op| op.operands()).all(|value| !written.contains(&value));
        self.prologue.iter().all(|op| !has_side_effects(*op) && !holds(*op, &[Kind::Alloc]) && is_stable(op))
    }

    pub fn can_split(&self) -> bool {
        self.inner.is_parallel()
            && self.is_rectangular()
            && self.prologue_can_repeat()
            && !self.epilogue.iter().any(|op| holds(*op, &[Kind::ParFor]))
    }

    /// Whether it can be split, has no branch, check or second loop, and stores only after its inner loop of one counter.
    pub fn is_plain(&self) -> bool {
        let statements = self.inner.body().statements();
        self.can_split()
            && self.inner.depth() == 1
            && !holds(self.inner.op(), &[Kind::Store])
            && self.prologue.iter().chain(&statements).chain(&self.epilogue).all(|op| slices::is_plain(*op))
    }

    /// The nest's only store to a load's buffer, if it is to that element. `counters` maps the load's to the nest's.
    pub fn store_for(&self, load: &Access, counters: &Mapping) -> Option<Access> {
        let mut stores = Access::within(self.nest.op());
        stores.retain(|it| it.writes() && it.buffer() == load.buffer());
        let [store] = <[Access; 1]>::try_from(stores).ok()?;
        is_same_element(load, counters, &store).then_some(store)
    }

    /// Copies the prologue for one row.
    pub fn begin(&self, b: Builder, counters: &[Value]) -> Mapping {
        let mut mapping = Mapping::default();
        mapping.set_all(&self.nest.counters(), counters);
        b.clone_ops(&self.prologue, &mut mapping);
        mapping
    }

    /// Copies the epilogue, given the inner loop's results.
    pub fn end(&self, b: Builder, results: &[Value], mapping: &mut Mapping) {
        mapping.set_all(&self.inner.op().results(), results);
        b.clone_ops(&self.epilogue, mapping);
    }

    /// As [`Rows::end`], given what the inner loop gives from neutral values.
    pub fn end_with_totals(&self, b: Builder, totals: &[Value], mapping: &mut Mapping) {
        let results = b.combine(&self.inner.reductions(), &mapping.get_all(&self.inner.inits()), totals);
        self.end(b, &results, mapping);
    }

    /// Cuts each row into pieces of `length` iterations, a new counter of the nest that comes first or last.
    /// Returns that nest, and one that combines the pieces, which runs only if a row has several.
    pub fn split(self, length: Value, piece_first: bool) -> (Loop, Option<Loop>) {
        let (b, inner, reductions) = (Builder::before(self.nest.op()), self.inner, self.inner.reductions());
        let (total, rows) = (nest::iterations(b, &inner.trips()), self.nest.trips());
        let pieces = b.max(b.divide_up(total, length), b.i64(1));
        let is_whole = b.equal(pieces, b.i64(1));
        let with_piece = |rest: &[Value], piece: Value| {
            if piece_first { [&[piece], rest].concat() } else { [rest, &[piece]].concat() }
        };
        let shape = with_piece(&rows, pieces);
        let count = b.select(is_whole, b.i64(0), nest::iterations(b, &shape));
        let partials: Vec<_> =
            inner.inits().iter().map(|init| device_scratch(b, "partials", count, init.ty().bytes())).collect();
        let homes = |indices: &[Value]| {
            partials.iter().map(|buffer| Address::new(*buffer, indices, &shape)).collect::<Vec<_>>()
        };
        let needs_finish = !partials.is_empty() || !self.epilogue.is_empty();

        let main = b.par_for(&shape, &[], &[], |b, indices, _| {
            let (piece, row) =
                if piece_first { indices.split_first() } else { indices.split_last() }.expect("the piece's counter");
            let (mut mapping, start) = (self.begin(b, row), b.times(*piece, length));
            let part = b.par_for(
                &[b.min(length, b.minus(total, start))],
                &reductions,
                &b.neutrals(&reductions, &inner.inits()),
                |b, counter, carried| {
                    let counters = b.delinearize(b.plus(counter[0], start), &inner.trips());
                    b.clone_block(inner.body(), &[&counters, carried].concat(), &mut mapping)
                },
            );
            if needs_finish {
                b.branch(is_whole, |b, is_whole| {
                    match is_whole {
                        true => self.end_with_totals(b, &part.op().results(), &mut mapping),
                        false => part
                            .op()
                            .results()
                            .into_iter()
                            .zip(homes(indices))
                            .for_each(|(total, home)| _ = b.store(total, &home)),
                    }
                    Vec::new()
                });
            }
            Vec::new()
        });
        let mut finish = None;
        b.when(if needs_finish { b.invert(is_whole) } else { b.bool(false) }, |b| {
            finish = needs_finish.then(|| self.finish(b, pieces, |row, piece| homes(&with_piece(row, piece))));
        });
        partials.into_iter().for_each(|buffer| _ = b.effect(Kind::Free, &[buffer]));
        self.nest.op().erase();
        (main, finish)
    }

    /// A nest that ends each row with the totals of its pieces. `homes` gives their places, for a row and a piece.
    pub fn finish(&self, b: Builder, pieces: Value, homes: impl Fn(&[Value], Value) -> Vec<Address>) -> Loop {
        let reductions = self.inner.reductions();
        b.par_for(&self.nest.trips(), &[], &[], |b, row, _| {
            let mut mapping = self.begin(b, row);
            let totals =
                b.par_for(&[pieces], &reductions, &mapping.get_all(&self.inner.inits()), |b, piece, carried| {
                    let parts =
                        homes(row, piece[0]).into_iter().zip(carried).map(|(home, like)| b.load(&home, like.ty()));
                    b.combine(&reductions, carried, &parts.collect::<Vec<_>>())
                });
            self.end(b, &totals.op().results(), &mut mapping);
            Vec::new()
        })
    }
}

/// Whether an access, with its counters mapped, is to the other's element.
pub fn is_same_element(access: &Access, counters: &Mapping, other: &Access) -> bool {
    access.ty == other.ty && same_values(&access.address.mapped(counters).operands(), &other.address.operands())
}

/// In a stub: memory on the task's device, with undefined contents. The caller frees it.
pub fn device_scratch(b: Builder, name: &str, count: Value, element_bytes: u64) -> Value {
    let buffer = b.alloc(name, &[count], element_bytes);
    b.transfer(Kind::Upload, buffer, Intent::Overwrite);
    buffer
}

/// For a nest with reductions whose `parts` each leave their totals in `partials`: replaces it, as the source of
/// its results, by a loop that combines those.
pub fn combine_partials(b: Builder, nest: Loop, partials: &[Value], parts: Value) -> Loop {
    let reductions = nest.reductions();
    let totals = b.par_for(&[parts], &reductions, &nest.inits(), |b, part, carried| {
        let loaded = partials
            .iter()
            .zip(carried)
            .map(|(buffer, like)| b.load(&Address::new(*buffer, part, &[parts]), like.ty()));
        b.combine(&reductions, carried, &loaded.collect::<Vec<_>>())
    });
    nest.op().replace_with(&totals.op().results());
    totals
}

/// Whether an iteration is several plain passes along one row of memory, which then stays close at hand.
pub fn is_row_chain(nest: Loop) -> bool {
    let passes = shared_loops(nest);
    let is_pass = |inner: &Loop| {
        let along = Variation::of(inner.counters()[0]);
        inner.depth() == 1
            && inner.op().parent() == Some(nest.op())
            && same_values(&inner.trips(), &passes[0].trips())
            && !inner.trips()[0].is_defined_inside(nest.op())
            && !inner.op().descendants().into_iter().any(is_long_loop)
            && Access::within(inner.op()).iter().all(|access| along.stride(access) != Stride::Far)
    };
    passes.len() > 1 && passes.iter().all(is_pass)
}

/// The parallel loops inside a nest that are worth sharing between threads.
pub fn shared_loops(nest: Loop) -> Vec<Loop> {
    nest.op().descendants().into_iter().filter_map(Loop::parallel).filter(|inner| !outline::is_tiny(*inner)).collect()
}

/// Whether a part of a later row, run ahead of the earlier rows, might never end where one of those would have failed.
pub fn may_outrun_failure(part: Op, nest: Loop) -> bool {
    holds(part, &[Kind::While]) && holds(nest.op(), &[Kind::Check])
}

pub fn is_long_loop(op: Op) -> bool {
    op.kind().is_loop() && !Loop::of(op).is_some_and(outline::is_tiny)
}

/// The minimum or maximum that gives a value, if one does.
pub fn as_clamp(value: Value) -> Option<Op> {
    value.definition().filter(|op| matches!(op.kind(), Kind::MinSI | Kind::MaxSI))
}

/// Whether an index is held within limits, as at the edge of a picture.
pub fn is_clamped(access: &Access) -> bool {
    access.address.indices.iter().any(|index| as_clamp(*index).is_some())
}

/// Roughly the operations in a block's own statements.
pub fn weight(block: Block) -> i64 {
    block.iter().map(|op| if op.kind() == Kind::Call { 20 } else { 1 }).sum()
}
