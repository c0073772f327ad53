//! Recognises matrix products by their access pattern.
//!
//! In a *contraction*, cell (i, j) reduces over k some arithmetic on two operands: a *left* one that does not
//! depend on j, and a *right* one that does not depend on i. A tile of cells can then share the operands.
//! Operands may be computed, the arithmetic may be any reduction, and other counters are batch axes.
//!
//! Where i, j and k may each be several counters, a convolution is a contraction too. [`restate`] brings other
//! spellings to this form.

mod axis;
mod factors;
mod find;
mod gather;
mod limits;
mod restate;
mod strides;

use axis::Axis;
use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};
use indexmap::IndexSet;
use limits::Limit;
pub use limits::Reach;
pub use restate::{Restated, restate};
use strides::Strides;

use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{captured, is_repeatable};
use crate::reduce::bins::Tally;
use crate::rows::Rows;
use crate::{marks, nest};

/// Tiles update a histogram by atomics. Where they meet in few bins, private copies save more, unless the sums are long.
const FEW_BINS: i64 = 4096;
const STEPS_TO_HIDE_ATOMICS: i64 = 256;

pub struct Contraction {
    pub rows: Rows,
    /// i, j and k.
    axes: [Axis; 3],
    batch: Vec<Value>,
    pub operands: [Operand; 2],
    /// The arithmetic on the accumulator and the operands.
    cell: Vec<Op>,
    limits: Vec<Limit>,
}

pub struct Operand {
    pub value: Value,
    /// What computes it, in order.
    ops: Vec<Op>,
    /// Whether memory is contiguous along k, rather than along its own axis.
    pub is_along_depth: bool,
}

/// Where a load finds its elements, in units of them.
pub struct Layout {
    pub offset: Value,
    /// Along the operand's own axis, along k, and from one batch to the next.
    pub strides: [Value; 3],
    /// Whether one stride does serve for all the counters of each of those.
    pub is_even: Value,
}

impl Contraction {
    /// With one counter each for i, j and k.
    pub fn of(nest: Loop) -> Option<Self> {
        Self::find(nest, false).filter(|found| found.rows.inner.depth() == 1)
    }

    /// With all the counters that can be in i, j and k. It may rewrite the nest; both are then right only if the
    /// condition holds.
    pub fn joined(restated: &Restated) -> Option<(Self, Value)> {
        let nest = restated.nest;
        let (mut found, b) = (Self::find(nest, true)?, Builder::before(nest.op()));
        found.limit_by(&restated.limits);
        let mut is_valid = b.all(found.axes.iter().map(|axis| axis.is_short(b)));
        if found.rows.inner.depth() > 1 {
            is_valid = b.and(is_valid, gather::narrow_indices(&found.rows));
            found.operands.iter_mut().for_each(|operand| operand.ops = sources(operand.value, nest.op()));
        }
        for tally in Tally::all(nest) {
            let are_many = b.less(b.i64(FEW_BINS), tally.bins.count(b));
            is_valid = b.and(is_valid, b.or(are_many, b.less(b.i64(STEPS_TO_HIDE_ATOMICS), found.extents()[2])));
        }
        Some((found, is_valid))
    }

    /// The counts of i, j and k.
    pub fn extents(&self) -> [Value; 3] {
        self.axes.each_ref().map(|axis| axis.extent)
    }

    pub fn batch_trips(&self) -> Vec<Value> {
        self.batch.iter().map(|counter| self.rows.nest.trips()[counter.position()]).collect()
    }

    /// The number of pieces of work, given how many there are along i and j.
    pub fn work(&self, b: Builder, tiles: [Value; 2]) -> (Value, Vec<Value>) {
        let shape = [self.batch_trips(), tiles.to_vec()].concat();
        (nest::iterations(b, &shape), shape)
    }

    pub fn accumulator_type(&self) -> Type {
        self.rows.inner.op().result(0).ty()
    }

    pub fn operand_type(&self, side: usize) -> Type {
        self.operands[side].value.ty()
    }

    pub fn neutral(&self, b: Builder) -> Value {
        b.neutrals(&self.rows.inner.reductions(), &self.rows.inner.inits())[0]
    }

    /// Whether each step adds the operands' product, and does no more.
    pub fn is_sum_of_products(&self) -> bool {
        let [product, sum] = self.cell[..] else { return false };
        let takes = |op: Op, values: [Value; 2]| values.iter().all(|value| op.operands().contains(value));
        Reduction::of(product.kind()) == Some(Reduction::Mul)
            && takes(product, self.operands.each_ref().map(|operand| operand.value))
            && matches!(sum.kind(), Kind::AddF | Kind::AddI)
            && takes(sum, [product.result(0), self.rows.inner.carried()[0]])
    }

    /// For one of an operand's loads, if its address is affine. `b` stands before the nest.
    pub fn layout(&self, b: Builder, side: usize, load: &Access) -> Option<Layout> {
        let (strides, mut is_even) = (Strides::of(b, load, &self.rows)?, b.bool(true));
        let each = [&self.axes[side].counters, &self.axes[2].counters, &self.batch].map(|counters| {
            let last = counters.last().map_or_else(|| b.i64(0), |counter| strides.along(*counter));
            for pair in counters.windows(2) {
                let span = b.times(strides.along(pair[1]), axis::trips_of(pair[1]));
                is_even = b.and(is_even, b.equal(strides.along(pair[0]), span));
            }
            last
        });
        Some(Layout { offset: strides.offset, strides: each, is_even })
    }

    /// The load behind an operand that is zero outside some ranges of indices, and whether the nest stays within them.
    pub fn unguarded(&self, b: Builder, value: Value) -> Option<(Value, Value)> {
        let Some(guard) = value.defined_by(Kind::If) else { return Some((value, b.bool(true))) };
        let (nest, tests) = (self.rows.nest.op(), factors::conjuncts(guard.operand(0)));
        let range = |test: Value| {
            let test = test.defined_by(Kind::CmpI).filter(|test| Predicate::of(*test) == Predicate::Ult)?;
            let (index, size) = (test.operand(0), test.operand(1));
            (can_bound(index, nest) && !size.is_defined_inside(nest)).then_some((index, size))
        };
        let (ranges, mut bounds) = (tests.into_iter().map(range).collect::<Option<Vec<_>>>()?, Bounds::new(b, nest));
        let are_within = b.all(ranges.into_iter().map(|(index, size)| {
            let (least, greatest) = bounds.of(index);
            b.and(b.compare(Predicate::Sge, least, b.i64(0)), b.compare(Predicate::Ult, greatest, size))
        }));
        Some((guard.block(0).yielded()[value.position()], b.and(are_within, bounds.are_valid)))
    }

    /// The left (0) or right (1) operand, at a position on its own axis and at a step.
    pub fn operand(&self, b: Builder, side: usize, batch: &[Value], position: Value, step: Value) -> Value {
        let mut mapping = Mapping::default();
        mapping.set_all(&self.batch, batch);
        self.axes[side].locate(b, position, &mut mapping);
        self.axes[2].locate(b, step, &mut mapping);
        b.clone_ops(&self.operands[side].ops, &mut mapping);
        mapping.get(self.operands[side].value)
    }

    /// One step of one cell, or of a vector of cells.
    pub fn step(&self, b: Builder, accumulator: Value, operands: [Value; 2]) -> Value {
        let lanes = accumulator.ty().as_vector().map(|(_, lanes)| lanes);
        let mut mapping = Mapping::default();
        mapping.set(self.rows.inner.carried()[0], accumulator);
        mapping.set_all(&[self.operands[0].value, self.operands[1].value], &operands);
        for op in &self.cell {
            let widen = |value: Value| {
                lanes.filter(|_| !mapping.contains(value)).map_or(mapping.get(value), |lanes| b.broadcast(value, lanes))
            };
            let (inputs, ty, attrs): (Vec<_>, _, _) =
                (op.operands().into_iter().map(widen).collect(), op.result(0).ty(), op.attrs());
            let attrs: Vec<_> = attrs.iter().map(|(name, attr)| (name.as_str(), *attr)).collect();
            mapping.set(
                op.result(0),
                b.value(op.kind(), &inputs, lanes.map_or(ty, |lanes| Type::vector(ty, lanes)), &attrs),
            );
        }
        mapping.get(self.rows.inner.body().yielded()[0])
    }

    /// All that a cell does apart from its inner loop, given that loop's total.
    pub fn finish(&self, b: Builder, batch: &[Value], position: [Value; 2], total: Value) {
        self.finish_together(b, batch, &[(position, total)]);
    }

    /// Finishes several cells an operation at a time, so that their loads are in flight together.
    pub fn finish_together(&self, b: Builder, batch: &[Value], cells: &[([Value; 2], Value)]) {
        let (inner, mut mappings) = (self.rows.inner, vec![Mapping::default(); cells.len()]);
        for (mapping, (position, _)) in mappings.iter_mut().zip(cells) {
            mapping.set_all(&self.batch, batch);
            (0..2).for_each(|side| self.axes[side].locate(b, position[side], mapping));
        }
        for op in self.rows.nest.body().statements() {
            if cells.len() > 1 && is_mask(op) {
                clone_masked_together(b, op, &mut mappings);
                continue;
            }
            for (mapping, (_, total)) in mappings.iter_mut().zip(cells) {
                if op == inner.op() {
                    let results = b.combine(&inner.reductions(), &mapping.get_all(&inner.inits()), &[*total]);
                    mapping.set_all(&op.results(), &results);
                } else {
                    b.clone_op(op, mapping);
                }
            }
        }
    }
}

/// Whether it is a branch with one side, which makes no array.
fn is_mask(op: Op) -> bool {
    let has_one_side = op.kind() == Kind::If && op.result_count() == 0 && op.block(1).statements().is_empty();
    has_one_side && !op.block(0).iter().flat_map(Op::results).any(|result| result.ty().is_buffer())
}

/// Copies a mask for each mapping, an operation at a time. Whole branches would wait for each other.
fn clone_masked_together(b: Builder, branch: Op, mappings: &mut [Mapping]) {
    for op in branch.block(0).statements() {
        for mapping in mappings.iter_mut() {
            let is_due = if op.kind().is_pure() { b.bool(true) } else { mapping.get(branch.operand(0)) };
            let results = b.or_zeros(is_due, |b| b.clone_op(op, mapping).results());
            mapping.set_all(&op.results(), &results);
        }
    }
}

/// Whether the nest is a contraction in any spelling. It may leave unused arithmetic before the nest.
pub fn is_product(nest: Loop) -> bool {
    let mut sums = nest.op().descendants().into_iter().filter(|op| op.kind() == Kind::ParFor && op.result_count() > 0);
    let has_two_axes = sums.any(|sum| nest.depth() > 1 || sum.parent() != Some(nest.op()));
    let is_restated = |copy: Restated| {
        let found = Contraction::find(copy.nest, true);
        copy.nest.op().erase();
        found.is_some()
    };
    has_two_axes && (Contraction::of(nest).is_some() || restate(nest, true).is_some_and(is_restated))
}

/// As [`is_repeatable`], and also true of a branch between such operations.
fn can_repeat(op: Op, written: &IndexSet<Value>) -> bool {
    op.with_descendants()
        .into_iter()
        .all(|op| matches!(op.kind(), Kind::If | Kind::Yield) || op.has(marks::OPERAND) || is_repeatable(op, written))
}

/// The operations inside `scope` from which a value is computed, in an order in which they can run. Each branch
/// or loop among them stands for all that it holds.
fn sources(value: Value, scope: Op) -> Vec<Op> {
    fn visit(value: Value, scope: Op, found: &mut IndexSet<Op>) {
        if let Some(op) = value.definition().filter(|op| value.is_defined_inside(scope) && !found.contains(op)) {
            captured(&[op]).into_iter().for_each(|input| visit(input, scope, found));
            found.insert(op);
        }
    }
    let mut found = IndexSet::new();
    visit(value, scope, &mut found);
    found.into_iter().collect()
}

fn depends(value: Value, on: Value, scope: Op) -> bool {
    value == on || captured(&sources(value, scope)).contains(&on)
}
