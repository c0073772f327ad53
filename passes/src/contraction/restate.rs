//! Restates a nest of reductions as one rectangular nest around one rectangular sum.
//!
//! A loop whose range varies runs over all that it ever covers, under a test. Such tests and the source's own are
//! *masks*. Those around a cell guard what it does with its total; those in the sum zero an operand ([`factors`]).
//! Zero times an infinity is not nothing, so a masked sum that comes out as NaN is computed again as it was written.

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Block, Builder, FloatPredicate, Kind, Loop, Mapping, Op, Predicate, Value};
use indexmap::IndexSet;

use super::limits::{self, Limit, Order};
use super::{can_repeat, factors, sources};
use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{captured, holds, written_buffers};
use crate::nest;
use crate::simplify::remove_dead_code;

pub struct Restated {
    pub nest: Loop,
    /// If this holds and no range is empty, it means what the old nest does.
    pub is_same: Value,
    pub(super) limits: Vec<Limit>,
}

/// Builds the new nest before the old one.
pub fn restate(nest: Loop, may_regroup_floats: bool) -> Option<Restated> {
    let stub = Builder::before(nest.op());
    let written = written_buffers(nest.op());
    let mut levels =
        Levels { nest: nest.op(), stub, written, bounds: Bounds::new(stub, nest.op()), is_dense: stub.bool(true) };
    let (outer, reduction) = levels.around_cell(nest).filter(|_| nest.op().result_count() == 0)?;
    let (inner, update) = levels.within(reduction)?;
    let (kinds, ty) = (reduction.reductions(), reduction.op().result(0).ty());

    let (mut sum, mut cell_masks, mut step_masks) = (None, Vec::new(), Vec::new());
    let (mut cell_orders, mut step_orders) = (Vec::new(), Vec::new());
    let neutrals = stub.neutrals(&kinds, &reduction.inits());
    let copy = stub.par_for(&trips(&outer), &[], &[], |b, counters, _| {
        let mut mapping = Mapping::default();
        cell_orders = enter(b, &outer, counters, &mut mapping, &mut cell_masks);
        let each = b.par_for(&trips(&inner), &kinds, &neutrals, |b, counters, carried| {
            let mut mapping = mapping.clone();
            mapping.set(update.accumulator, carried[0]);
            step_orders = enter(b, &inner, counters, &mut mapping, &mut step_masks);
            vec![mapping.get(update.next)]
        });
        sum = Some((each, mapping));
        Vec::new()
    });
    let (each, mut mapping) = sum.expect("the body was built");
    let limits = limits::find(copy, each, &cell_orders, &step_orders);
    let is_masked = !step_masks.is_empty();
    let may_regroup = kinds == [Reduction::Add] && (may_regroup_floats || !ty.is_float());
    let sum = may_regroup.then(|| factors::regroup(copy, each, &step_masks, !cell_masks.is_empty())).flatten();
    let each = sum.as_ref().map_or(each, |sum| sum.each);

    let b = Builder::before(copy.body().terminator());
    b.when(b.all(cell_masks.iter().copied()), |b| {
        for op in reduction.op().parent_block().statements() {
            if op != reduction.op() {
                b.clone_op(op, &mut mapping);
                continue;
            }
            let (start, total) = (mapping.get(reduction.inits()[0]), each.op().result(0));
            let mut result = sum
                .as_ref()
                .map_or_else(|| b.combine(&kinds, &[start], &[total])[0], |sum| sum.add_to(b, start, total));
            if is_masked && ty.is_float() {
                result = b.branch(b.compare_floats(FloatPredicate::Une, result, result), |b, is_nan| {
                    if is_nan { b.clone_op(op, &mut mapping).results() } else { vec![result] }
                })[0];
            }
            mapping.set(op.result(0), result);
        }
    });
    // What comes before the total now runs for idle cells too.
    let early = copy.body().statements().into_iter().rev().skip(1).filter(|_| !cell_masks.is_empty());
    let unguarded = early.filter(|op| sum.is_none() || *op != each.op()).flat_map(Access::within);
    unguarded.for_each(|load| _ = factors::keep_in_bounds(&load));
    let loops = copy.op().descendants().into_iter().rev().filter_map(Loop::parallel);
    loops.filter(|found| *found != each).for_each(|found| _ = nest::make_sequential(found));
    remove_dead_code(copy.op());

    let is_whole = !captured(&[copy.op()]).iter().any(|value| value.is_defined_inside(nest.op()));
    // A load that a mask may once have kept from running needs a shape to be kept within.
    let is_fixed = |load: &Access| load.address.shape.iter().all(|size| !size.is_defined_inside(copy.op()));
    let is_safe = cell_masks.is_empty() && !is_masked || Access::within(copy.op()).iter().all(is_fixed);
    if !is_whole || !is_safe || is_masked && sum.is_none() || each.op().is_erased() {
        copy.op().erase();
        return None;
    }
    Some(Restated { nest: copy, is_same: stub.and(levels.is_dense, levels.bounds.are_valid), limits })
}

/// One of the things that stand between a nest and its reduction, or between that and its update.
enum Level {
    Counters(Loop),
    /// A loop of one counter whose range varies. Its `variable`, which is the counter plus `low`, stays within
    /// `count` of `least`.
    Range {
        counter: Value,
        variable: Value,
        low: Option<Value>,
        trips: Value,
        least: Value,
        count: Value,
    },
    Mask {
        condition: Value,
        truth: bool,
    },
    /// What only computes and loads.
    Statements(Vec<Op>),
}

struct Update {
    accumulator: Value,
    next: Value,
}

struct Levels {
    nest: Op,
    stub: Builder,
    written: IndexSet<Value>,
    bounds: Bounds,
    /// Whether the ranges that vary are long enough to be worth covering.
    is_dense: Value,
}

impl Levels {
    fn around_cell(&mut self, nest: Loop) -> Option<(Vec<Level>, Loop)> {
        let (mut levels, mut block) = (vec![Level::Counters(nest)], nest.body());
        loop {
            let statements = block.statements();
            let at = statements.iter().position(|op| holds(*op, &[Kind::For, Kind::ParFor, Kind::While]))?;
            let (op, before) = (statements[at], &statements[..at]);
            if before.iter().any(|op| holds(*op, &[Kind::Check])) {
                return None;
            }
            let plain: Vec<_> = before.iter().copied().filter(|op| can_repeat(*op, &self.written)).collect();
            let is_alone = plain.len() + 1 == statements.len() && op.result_count() == 0;
            levels.push(Level::Statements(plain));
            let (level, inside) = match Loop::parallel(op) {
                Some(reduction) if op.result_count() == 1 => return Some((levels, reduction)),
                Some(inner) if is_alone => (self.range(inner)?, inner.body()),
                None if is_alone => mask(op, |idle| idle.statements().is_empty())?,
                _ => return None,
            };
            levels.push(level);
            block = inside;
        }
    }

    fn within(&mut self, reduction: Loop) -> Option<(Vec<Level>, Update)> {
        let (mut levels, mut block) = (vec![self.range(reduction)?], reduction.body());
        let mut accumulator = reduction.carried()[0];
        loop {
            let (mut statements, next) = (block.statements(), block.yielded()[0]);
            let last = statements.last().copied().filter(|op| op.results() == [next])?;
            let is_idle = |side: Block| side.statements().is_empty() && side.yielded() == [accumulator];
            let continues =
                |inner: &Loop| inner.inits() == [accumulator] && inner.reductions() == reduction.reductions();
            let deeper = match Loop::parallel(last).filter(continues) {
                Some(inner) => Some((self.range(inner)?, inner.body())),
                None => mask(last, is_idle),
            };
            statements.truncate(statements.len() - usize::from(deeper.is_some()));
            if !statements.iter().all(|op| can_repeat(*op, &self.written)) {
                return None;
            }
            levels.push(Level::Statements(statements));
            let Some((level, inside)) = deeper else { return Some((levels, Update { accumulator, next })) };
            accumulator = Loop::of(last).map_or(accumulator, |inner| inner.carried()[0]);
            levels.push(level);
            block = inside;
        }
    }

    fn range(&mut self, inner: Loop) -> Option<Level> {
        let (b, nest) = (self.stub, self.nest);
        if !inner.trips().iter().any(|trips| trips.is_defined_inside(nest)) {
            return Some(Level::Counters(inner));
        }
        let ([counter], [trips]) = (inner.counters().try_into().ok()?, inner.trips().try_into().ok()?);
        let low = trips.defined_by(Kind::Trips).map(|range| range.operand(0)).filter(|low| low.is_defined_inside(nest));
        let is_variable =
            |user: &Op| user.kind() == Kind::AddI && low.is_some_and(|low| user.operands().contains(&low));
        let variable = counter.users().into_iter().find(is_variable).map_or(counter, |sum| sum.result(0));
        if !can_bound(variable, nest) || !can_bound(trips, nest) {
            return None;
        }
        let ((least, greatest), (_, longest)) = (self.bounds.of(variable), self.bounds.of(trips));
        let count = b.plus(b.minus(greatest, least), b.i64(1));
        self.is_dense = b.and(self.is_dense, b.compare(Predicate::Sle, b.quotient(count, b.i64(4)), longest));
        Some(Level::Range { counter, variable, low: low.filter(|_| variable != counter), trips, least, count })
    }
}

/// The level for a branch of which one side does nothing, and its other side.
fn mask(branch: Op, is_idle: impl Fn(Block) -> bool) -> Option<(Level, Block)> {
    let idle = (0..2).filter(|_| branch.kind() == Kind::If).find(|side| is_idle(branch.block(*side)))?;
    // What a test loaded could be right only where the tests around it hold.
    let is_computed = sources(branch.operand(0), branch.ancestors().find(|op| op.kind() == Kind::Func)?)
        .into_iter()
        .all(|op| op.kind().is_pure() || !op.ancestors().any(|outer| outer.kind().is_loop()));
    is_computed.then(|| (Level::Mask { condition: branch.operand(0), truth: idle == 1 }, branch.block(1 - idle)))
}

fn trips(levels: &[Level]) -> Vec<Value> {
    let of = |level: &Level| match level {
        Level::Counters(nest) => nest.trips(),
        Level::Range { count, .. } => vec![*count],
        _ => Vec::new(),
    };
    levels.iter().flat_map(of).collect()
}

/// Copies the levels in a straight line, for these counters, and collects their masks. Gives what those imply.
fn enter(
    b: Builder,
    levels: &[Level],
    mut counters: &[Value],
    mapping: &mut Mapping,
    masks: &mut Vec<Value>,
) -> Vec<Order> {
    let (mut variables, mut orders) = (Vec::new(), Vec::new());
    for level in levels {
        let own = counters.split_off(..trips(std::slice::from_ref(level)).len()).expect("a counter for each range");
        match *level {
            Level::Counters(nest) => mapping.set_all(&nest.counters(), own),
            Level::Range { counter, variable, low, trips, least, .. } => {
                let (value, low) = (b.plus(own[0], least), low.map_or_else(|| b.i64(0), |low| mapping.get(low)));
                mapping.set(counter, b.minus(value, low));
                mapping.set(variable, value);
                variables.push(variable);
                masks.push(b.compare(Predicate::Sge, value, low));
                masks.push(is_before_end(b, value, low, mapping.get(trips)));
                orders.extend(end_of_range(value, low, mapping.get(trips)));
            }
            Level::Mask { condition, truth: true } => masks.push(mapping.get(condition)),
            Level::Mask { condition, .. } => masks.push(b.invert(mapping.get(condition))),
            Level::Statements(ref ops) => {
                let rest = ops.iter().filter(|op| !op.results().iter().any(|result| variables.contains(result)));
                rest.for_each(|op| _ = b.clone_op(*op, mapping));
            }
        }
    }
    orders.extend(masks.iter().flat_map(|mask| Order::implied_by(*mask, true)));
    orders
}

/// What `is_before_end` implies where it tests a counter against its trips, which are not affine.
fn end_of_range(counter: Value, low: Value, trips: Value) -> Option<Order> {
    let is_plain = |range: &Op| low.as_int() == Some(0) && range.operand(2).as_int() == Some(1);
    let range = trips.defined_by(Kind::Trips).filter(is_plain)?;
    let (lesser, gap) = (vec![range.operand(0), counter], (!range.has("inclusive")).into());
    Some(Order { greater: range.operand(1), lesser, gap })
}

/// Where it can, it tests against the source's own end, which may depend on less than the start does.
fn is_before_end(b: Builder, value: Value, low: Value, trips: Value) -> Value {
    let is_own = |range: &Op| range.operand(0) == low && range.operand(2).as_int() == Some(1);
    match trips.defined_by(Kind::Trips).filter(is_own) {
        Some(range) => {
            b.compare(if range.has("inclusive") { Predicate::Sle } else { Predicate::Slt }, value, range.operand(1))
        }
        None => b.less(b.minus(value, low), trips),
    }
}
