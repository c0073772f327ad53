//! Runs neighbouring iterations of a nest in the lanes of vectors, with all their loops and branches.
//!
//! LLVM vectorises only innermost loops, so it leaves scalar an iteration that holds a `while`, a search or a short
//! loop. Here a *block* of iterations goes through the body together. A value is *uniform* if it is the same in all
//! active lanes, and stays a scalar; any other [varies](varying), and is a vector. Where lanes disagree on a branch or a
//! loop, a *mask* says which are active, and code runs only while at least one is. The method is that of ispc.

mod control;
mod cost;
mod division;
mod memory;
mod one_by_one;
mod prepare;
mod varying;

use hetc_dialects::par::{Access, constant_bytes};
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use self::varying::Varying;
use super::short_rows::keep_scalar;
use crate::nest;
use crate::rows::{in_order, is_clamped, is_long_loop};

/// The floats of a block fill this many bytes: one vector of the widest kind, or two that overlap in time.
const BLOCK_BYTES: u64 = 64;
/// A longer body would take too long to compile.
const MAX_OPERATIONS: usize = 1500;
const MAX_PRIVATE_BYTES: u64 = 1024;

/// Which lanes are active. `None` stands for all.
type Mask = Option<Value>;

pub struct Widened {
    nest: Loop,
    /// A copy of the nest, prepared for vectors.
    copy: Loop,
    varying: Varying,
    lanes: usize,
    /// Whether the sizes suit.
    applies: Value,
}

impl Widened {
    /// If it is right and pays. The caller must [`Widened::finish`] it.
    pub fn of(nest: Loop) -> Option<Self> {
        let ops = nest.op().descendants();
        let is_left_scalar = |op: &Op| {
            is_long_loop(*op) || prepare::is_branching_call(*op) || Access::of(*op).is_some_and(|it| is_clamped(&it))
        };
        // Few rows share out their searches.
        let is_for_few_rows = in_order::has_shared_search(nest);
        let is_possible = ops.len() <= MAX_OPERATIONS && ops.iter().all(|op| can_widen(*op));
        if is_for_few_rows || !is_possible || !ops.iter().any(is_left_scalar) {
            return None;
        }
        let floats = ops.iter().flat_map(|op| op.result_types()).filter(|ty| ty.is_float());
        let doubles: i64 = floats.map(|ty| if ty.bits() == 64 { 1 } else { -1 }).sum();
        let lanes = (BLOCK_BYTES / if doubles > 0 { 8 } else { 4 }) as usize;
        let prepare::Prepared { copy, applies, streams } = prepare::prepare(nest);
        let is_wide = |varying: &Varying| {
            let trips = &nest.trips()[nest.depth() - varying.counters().len()..];
            let count = trips.iter().try_fold(1i64, |count, trips| count.checked_mul(trips.as_int()?));
            count.is_none_or(|count| count >= lanes as i64)
        };
        let joined = (nest.depth() > 1).then(|| Varying::of(copy, 2)).filter(|both| cost::walks_pairs(copy, both));
        let varying = joined.unwrap_or_else(|| Varying::of(copy, 1));
        let suits = copy.op().descendants().len() <= MAX_OPERATIONS
            && is_wide(&varying)
            && cost::pays(copy, &varying, lanes, &streams)
            && !control::may_outrun_failure(copy, &varying);
        if !suits {
            copy.op().erase();
        }
        suits.then_some(Self { nest, copy, varying, lanes, applies })
    }

    /// The nest's trip counts, with the counters that the lanes share as one.
    pub fn trips(&self, b: Builder) -> Vec<Value> {
        let mut trips = self.nest.trips();
        let shared = trips.split_off(trips.len() - self.varying.counters().len());
        trips.push(nest::iterations(b, &shared));
        trips
    }

    /// Rounds the iterations of a chunk up to whole blocks, unless that leaves most threads idle.
    pub fn chunk_size(&self, b: Builder, size: Value, total: Value) -> Value {
        let lanes = b.i64(self.lanes as i64);
        let is_long = b.less(b.times(b.processors(), b.i64(self.lanes as i64 / 2)), total);
        b.select(b.and(self.applies, is_long), b.times(b.divide_up(size, lanes), lanes), size)
    }

    /// Builds the `count` iterations from `from` along the last of [`Widened::trips`], and gives the accumulators.
    pub fn build(&self, b: Builder, outer: &[Value], [from, count]: [Value; 2], carried: &[Value]) -> Vec<Value> {
        let (width, reductions) = (b.i64(self.lanes as i64), self.nest.reductions());
        let blocks = b.select(self.applies, b.quotient(count, width), b.i64(0));
        let neutrals = b.neutrals(&reductions, carried);
        let inits: Vec<_> = neutrals.into_iter().map(|neutral| b.broadcast(neutral, self.lanes)).collect();
        let each = b.for_(blocks, &inits, |b, block, carried| {
            let first = b.plus(from, b.times(block, width));
            let mut lanes = Lanes { plan: self, first, values: Mapping::default() };
            let counters = [outer, &lanes.counters(b), carried].concat();
            let yielded = lanes.block(b, self.copy.body(), &counters, None);
            lanes.vectors(b, &yielded)
        });
        let totals = keep_scalar(each).op().results();
        let carried = (0..self.lanes).fold(carried.to_vec(), |carried, lane| {
            b.combine(&reductions, &carried, &totals.iter().map(|it| b.extract(*it, lane)).collect::<Vec<_>>())
        });
        let done = b.times(blocks, width);
        let rest = b.for_(b.minus(count, done), &carried, |b, step, carried| {
            let counters = self.counters_at(b, b.plus(b.plus(from, done), step));
            b.clone_block(self.nest.body(), &[outer, &counters, carried].concat(), &mut Mapping::default())
        });
        keep_scalar(rest).op().results()
    }

    pub fn finish(self) {
        self.copy.op().erase();
    }

    /// The counters that the lanes share, at a position along the last of [`Widened::trips`].
    fn counters_at(&self, b: Builder, position: Value) -> Vec<Value> {
        b.delinearize(position, &self.nest.trips()[self.nest.depth() - self.varying.counters().len()..])
    }
}

/// Whether the nest moves a window over pixels. Its last counter may then be a few channels, which fill no vector.
pub fn is_window_on_pixels(nest: Loop) -> bool {
    let is_window = |both: Varying| {
        let moves = |access: &Access| both.run(access).is_some_and(|(_, steps)| !steps.is_empty());
        Access::within(nest.op()).iter().any(moves)
    };
    nest.depth() > 2 && is_window(Varying::of(nest, 2))
}

/// With more rows than this, each thread has a whole block.
pub fn rows_to_fill(b: Builder) -> Value {
    b.minus(b.times(b.processors(), b.i64(BLOCK_BYTES as i64 / 4)), b.i64(1))
}

fn can_widen(op: Op) -> bool {
    use Kind::*;
    let is_plain = |ty: Type| ty.is_buffer() || ty.is_integer() && ty.bits() <= 64 || ty.is_float() && ty.bits() >= 32;
    let is_known = match op.kind() {
        Alloc => !op.has("shared") && constant_bytes(op).is_some_and(|bytes| bytes <= MAX_PRIVATE_BYTES),
        Load | Store | Check | If | For | ParFor | While | Yield | ParYield | Condition => true,
        kind => kind.is_pure(),
    };
    let passes_buffers = op.result_types().iter().any(|ty| ty.is_buffer()) && !matches!(op.kind(), Alloc | Table);
    is_known && !passes_buffers && op.operands().into_iter().chain(op.results()).all(|value| is_plain(value.ty()))
}

/// Whether a computation has no form for vectors.
fn is_scalar_only(op: Op) -> bool {
    matches!(op.kind(), Kind::Trips | Kind::Size | Kind::Saturate | Kind::Call)
}

/// One block, as it is built.
struct Lanes<'a> {
    plan: &'a Widened,
    /// The position of its first iteration.
    first: Value,
    /// A scalar for each uniform value of the body, and a vector for each other.
    values: Mapping,
}

impl Lanes<'_> {
    fn counters(&self, b: Builder) -> Vec<Value> {
        let steps: Vec<_> = (0..self.plan.lanes).map(|lane| b.i64(lane as i64)).collect();
        if self.plan.varying.counters().len() == 1 {
            return vec![b.plus(self.spread(b, self.first), b.pack(&steps))];
        }
        let each: Vec<_> = steps.iter().map(|step| self.plan.counters_at(b, b.plus(self.first, *step))).collect();
        (0..each[0].len()).map(|axis| b.pack(&each.iter().map(|own| own[axis]).collect::<Vec<_>>())).collect()
    }

    /// Builds a block's statements, and gives the body's own values that it yields.
    fn block(&mut self, b: Builder, block: Block, arguments: &[Value], mask: Mask) -> Vec<Value> {
        self.values.set_all(&block.arguments(), arguments);
        block.statements().into_iter().for_each(|op| self.statement(b.at(op.location()), op, mask));
        block.yielded()
    }

    fn statement(&mut self, b: Builder, op: Op, mask: Mask) {
        let results = match (op.kind(), Access::of(op)) {
            (Kind::If, _) => self.branch(b, op, mask),
            (Kind::For, _) => self.counted_loop(b, op, mask),
            (Kind::While, _) => self.while_loop(b, op, mask),
            (Kind::Alloc, _) => vec![self.allocate(b, op)],
            _ if !op.operands().into_iter().any(|value| self.varies(value)) => {
                b.clone_op(op, &mut self.values).results()
            }
            (Kind::Check, _) => self.check(b, op, mask),
            (_, Some(access)) => self.access(b, &access, mask),
            _ if division::divides(op) => self.divide(b, op),
            _ if division::converts_long(op) => self.convert_long(b, op),
            _ if is_scalar_only(op) => self.one_by_one(b, op, None, false),
            _ => {
                let (inputs, attrs) = (self.vectors(b, &op.operands()), op.attrs());
                let attrs: Vec<_> = attrs.iter().map(|(name, attr)| (name.as_str(), *attr)).collect();
                vec![b.value(op.kind(), &inputs, self.vector_type(op.result(0).ty()), &attrs)]
            }
        };
        self.values.set_all(&op.results(), &results);
    }

    fn varies(&self, value: Value) -> bool {
        self.plan.varying.contains(value)
    }

    fn vector_type(&self, ty: Type) -> Type {
        Type::vector(ty, self.plan.lanes)
    }

    /// A built value as a vector.
    fn spread(&self, b: Builder, built: Value) -> Value {
        if built.ty().as_vector().is_some() { built } else { b.broadcast(built, self.plan.lanes) }
    }

    fn vector(&self, b: Builder, value: Value) -> Value {
        self.spread(b, self.values.get(value))
    }

    fn vectors(&self, b: Builder, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| self.vector(b, *value)).collect()
    }

    /// Each value in the form that its receiver has.
    fn sent(&self, b: Builder, values: &[Value], receivers: &[Value]) -> Vec<Value> {
        let send = |(value, to): (&Value, &Value)| match self.varies(*to) {
            true => self.vector(b, *value),
            false => self.values.get(*value),
        };
        values.iter().zip(receivers).map(send).collect()
    }

    fn compare(&self, b: Builder, predicate: Predicate, lhs: Value, rhs: Value) -> Value {
        b.value(Kind::CmpI, &[lhs, rhs], self.vector_type(Type::bool()), &[("predicate", Attr::i64(predicate as i64))])
    }

    fn invert(&self, b: Builder, flags: Value) -> Value {
        b.binary(Kind::XorI, flags, self.spread(b, b.bool(true)))
    }
}

/// The active lanes in which a condition holds.
fn narrowed(b: Builder, mask: Mask, flags: Value) -> Value {
    mask.map_or(flags, |mask| b.and(mask, flags))
}

/// Combines all lanes by one of upstream's kinds.
fn across(b: Builder, kind: &str, vector: Value) -> Value {
    b.value(Kind::Reduce, &[vector], vector.ty().lane(), &[("kind", Attr::parse(&format!("#vector.kind<{kind}>")))])
}
