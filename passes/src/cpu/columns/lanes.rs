//! Runs a few rows in the lanes of vectors, for when each is a recurrence that would wait for its own arithmetic.
//!
//! Float arithmetic takes whole vectors, as do accesses that are contiguous across the rows. All else is done once for
//! each lane. Every value is kept in both forms, and the unused one is dead code.

use std::collections::HashMap;

use hetc_dialects::par::Access;
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::super::short_rows::keep_scalar;
use crate::analysis::effects::holds;
use crate::analysis::stride::{Stride, Variation};
use crate::distribute::forward::carry_stored_values;
use crate::rows::is_long_loop;

/// More rows would be more streams than the prefetchers follow.
pub const LANES: usize = 8;
const MAX_OPERATIONS: usize = 128;

pub fn suits(nest: Loop) -> bool {
    let across = Variation::of(nest.counters()[nest.depth() - 1]);
    let is_recurrence = |op: Op| {
        is_in_step(op, &across)
            && op.block(0).iter().any(is_arithmetic)
            && !op.descendants().into_iter().any(is_long_loop)
    };
    let mut loops = nest.body().iter().filter(|op| op.with_descendants().into_iter().any(is_long_loop));
    nest.op().descendants().len() <= MAX_OPERATIONS
        && !holds(nest.op(), &[Kind::Alloc, Kind::Call, Kind::Check, Kind::Print])
        && loops.next().is_some_and(is_recurrence)
        && loops.all(is_recurrence)
}

/// Builds the `count` rows from `from` along the nest's last counter.
pub fn build(b: Builder, nest: Loop, outer: &[Value], from: Value, count: Value) {
    let recurrences = nest.body().ops().into_iter().filter(|op| op.kind() == Kind::For).filter_map(Loop::of);
    recurrences.for_each(|inner| _ = carry_stored_values(inner));
    let (width, row) = (b.i64(LANES as i64), |b: Builder, first, more| [outer, &[b.plus(first, more)]].concat());
    let groups = b.quotient(count, width);
    keep_scalar(b.repeat(groups, |b, group| {
        let first = b.plus(from, b.times(group, width));
        let mut lanes = Lanes {
            across: Variation::of(nest.counters()[nest.depth() - 1]),
            scalars: vec![Mapping::default(); LANES],
            vectors: HashMap::new(),
        };
        (0..)
            .zip(&mut lanes.scalars)
            .for_each(|(lane, own)| own.set_all(&nest.counters(), &row(b, first, b.i64(lane))));
        lanes.block(b, nest.body());
    }));
    let done = b.times(groups, width);
    keep_scalar(b.repeat(b.minus(count, done), |b, more| {
        b.clone_block(nest.body(), &row(b, b.plus(from, done), more), &mut Mapping::default());
    }));
}

struct Lanes {
    across: Variation,
    scalars: Vec<Mapping>,
    vectors: HashMap<Value, Value>,
}

impl Lanes {
    fn block(&mut self, b: Builder, block: Block) {
        for op in block.statements() {
            let whole = Access::of(op).filter(|it| has_vectors(it.ty) && self.across.stride(it) == Stride::Unit);
            let address = whole.map(|access| access.address.mapped(&self.scalars[0]));
            match (op.kind(), address) {
                (Kind::Load, Some(address)) => self.set(b, op.result(0), &[b.load(&address, widened(op.result(0)))]),
                (Kind::Store, Some(address)) => _ = b.store(self.get(b, op.operand(0))[0], &address),
                _ if is_in_step(op, &self.across) => self.repeat(b, Loop::of(op).expect("a loop")),
                _ if is_arithmetic(op) => {
                    let (inputs, attrs) = (self.get_all(b, &op.operands()), op.attrs());
                    let attrs: Vec<_> = attrs.iter().map(|(name, attr)| (name.as_str(), *attr)).collect();
                    self.set(b, op.result(0), &[b.value(op.kind(), &inputs, widened(op.result(0)), &attrs)]);
                }
                _ => self.scalars.iter_mut().for_each(|own| _ = b.clone_op(op, own)),
            }
        }
    }

    fn repeat(&mut self, b: Builder, inner: Loop) {
        let (trips, inits) = (self.scalars[0].get(inner.trips()[0]), self.get_all(b, &inner.inits()));
        let each = b.for_(trips, &inits, |b, step, carried| {
            self.scalars.iter_mut().for_each(|own| own.set(inner.counters()[0], step));
            self.set_all(b, &inner.carried(), carried);
            self.block(b, inner.body());
            self.get_all(b, &inner.body().yielded())
        });
        self.set_all(b, &inner.op().results(), &keep_scalar(each).op().results());
    }

    /// One vector if the type has them, and else a scalar for each lane.
    fn get(&self, b: Builder, value: Value) -> Vec<Value> {
        let scalars: Vec<_> = self.scalars.iter().map(|own| own.get(value)).collect();
        match self.vectors.get(&value) {
            Some(vector) => vec![*vector],
            None if has_vectors(value.ty()) => vec![b.pack(&scalars)],
            None => scalars,
        }
    }

    fn get_all(&self, b: Builder, values: &[Value]) -> Vec<Value> {
        values.iter().flat_map(|value| self.get(b, *value)).collect()
    }

    fn set(&mut self, b: Builder, value: Value, parts: &[Value]) {
        if let [vector] = parts {
            self.vectors.insert(value, *vector);
        }
        for (lane, own) in self.scalars.iter_mut().enumerate() {
            own.set(value, if let [vector] = parts { b.extract(*vector, lane) } else { parts[lane] });
        }
    }

    fn set_all(&mut self, b: Builder, values: &[Value], mut parts: &[Value]) {
        for value in values {
            let own = parts.split_off(..if has_vectors(value.ty()) { 1 } else { LANES }).expect("parts for each");
            self.set(b, *value, own);
        }
    }
}

fn is_in_step(op: Op, across: &Variation) -> bool {
    op.kind() == Kind::For && is_long_loop(op) && !across.contains(op.operand(1))
}

fn is_arithmetic(op: Op) -> bool {
    use Kind::*;
    matches!(op.kind(), AddF | SubF | MulF | DivF | NegF | AbsF | Sqrt | Fma) && has_vectors(op.result(0).ty())
}

fn has_vectors(ty: Type) -> bool {
    ty.is_float() && ty.bits() >= 32
}

fn widened(value: Value) -> Type {
    Type::vector(value.ty(), LANES)
}
