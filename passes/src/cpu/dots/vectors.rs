//! Copies the body of a float sum so that it runs several neighbouring iterations, one in each lane.

use std::collections::HashSet;

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};

use crate::analysis::stride::{Stride, Variation};

/// LLVM cuts a vector into as many registers as it takes, so every processor adds in the same order.
pub const LANES: i64 = 16;
/// The longest block that is written out, and the most operations in a step.
const MAX_BLOCK: i64 = 128;
const MAX_OPERATIONS: usize = 32;

pub struct Vectors {
    sum: Loop,
    /// The values that become vectors. All others are those of the first lane.
    wide: HashSet<Value>,
}

impl Vectors {
    /// The sum has one counter, or goes through blocks of whole vectors.
    pub fn of(sum: Loop) -> Option<Self> {
        let fits = sum.depth() == 1 || sum.depth() == 2 && block_size(sum).is_some();
        let (carried, steps) = (sum.carried(), sum.body().statements());
        let adds = sum.reductions().iter().all(|kind| *kind == Reduction::Add)
            && carried.iter().all(|total| total.ty().is_float() && total.ty().bits() == 32);
        (fits && adds && !carried.is_empty() && steps.len() <= MAX_OPERATIONS).then_some(())?;

        let counter = sum.counters()[sum.depth() - 1];
        let along = Variation::of(counter);
        // Positions differ between the lanes too, but serve only as addresses.
        let (mut wide, mut positions) = (HashSet::from_iter(carried), HashSet::from([counter]));
        for op in steps {
            let uses = |values: &HashSet<Value>| op.operands().iter().any(|operand| values.contains(operand));
            match (Access::of(op), uses(&wide), uses(&positions)) {
                _ if !op.kind().is_pure() && op.kind() != Kind::Load => return None,
                // x86 loads a lone `f16` into a part of a register, and so waits for whatever last wrote the rest.
                (None, false, false) if op.kind() == Kind::ExtF && works_on_vectors(op) => wide.extend(op.results()),
                (_, false, false) => {}
                (None, false, true) if numbers_a_block(op, counter) => {}
                (None, false, true) => positions.extend(op.results()),
                (None, true, false) if works_on_vectors(op) => wide.extend(op.results()),
                (Some(load), false, true) if along.stride(&load) == Stride::Unit && load.ty != Type::bool() => {
                    wide.extend(op.results())
                }
                _ => return None,
            }
        }
        sum.body().yielded().iter().all(|next| wide.contains(next)).then_some(Self { sum, wide })
    }

    pub fn loads(&self) -> impl Iterator<Item = Access> {
        self.sum.body().iter().filter_map(Access::of).filter(|load| self.wide.contains(&load.op.result(0)))
    }

    pub fn neutrals(&self, b: Builder) -> Vec<Value> {
        let scalars = b.neutrals(&self.sum.reductions(), &self.sum.inits());
        scalars.into_iter().map(|neutral| b.broadcast(neutral, LANES as usize)).collect()
    }

    /// The `arguments` are the first lane's counters, of which the last is a multiple of the lanes, and the totals.
    pub fn step(&self, b: Builder, arguments: &[Value], mapping: &mut Mapping) -> Vec<Value> {
        mapping.set_all(&self.sum.body().arguments(), arguments);
        for op in self.sum.body().statements() {
            if !op.results().iter().any(|result| self.wide.contains(result)) {
                b.clone_op(op, mapping);
                continue;
            }
            let input = |value: Value| match op.kind() == Kind::Load || self.wide.contains(&value) {
                true => mapping.get(value),
                false => b.broadcast(mapping.get(value), LANES as usize),
            };
            let (inputs, attrs): (Vec<_>, _) = (op.operands().into_iter().map(input).collect(), op.attrs());
            let attrs: Vec<_> = attrs.iter().map(|(name, attr)| (name.as_str(), *attr)).collect();
            let ty = Type::vector(op.result(0).ty(), LANES as usize);
            mapping.set(op.result(0), b.value(op.kind(), &inputs, ty, &attrs));
        }
        mapping.get_all(&self.sum.body().yielded())
    }
}

/// The trips of the last counter, if they are a few whole vectors.
pub fn block_size(sum: Loop) -> Option<i64> {
    sum.trips().pop()?.as_int().filter(|size| (1..=MAX_BLOCK).contains(size) && size % LANES == 0)
}

/// The sum of the lanes, by halves.
pub fn total(b: Builder, vector: Value) -> Value {
    let lanes = vector.ty().as_vector().map_or(1, |(_, lanes)| lanes);
    let all: Vec<_> = (0..lanes).map(|lane| b.extract(vector, lane)).collect();
    let add = |lhs: Value, rhs| b.value(Kind::AddF, &[lhs, rhs], lhs.ty(), &[]);
    match all.split_at(lanes / 2) {
        (&[low], &[high]) => add(low, high),
        (low, high) => total(b, add(b.pack(low), b.pack(high))),
    }
}

/// Whether the operation divides the counter by so much that all lanes agree.
fn numbers_a_block(op: Op, counter: Value) -> bool {
    let constant = || op.operand(1).as_int().filter(|_| op.operand(0) == counter);
    match op.kind() {
        Kind::DivSI | Kind::DivUI => constant().is_some_and(|size| size > 0 && size % LANES == 0),
        Kind::ShrSI | Kind::ShrUI => constant().is_some_and(|bits| (LANES.ilog2().into()..64).contains(&bits)),
        _ => false,
    }
}

fn works_on_vectors(op: Op) -> bool {
    use Kind::*;
    let ty = op.result(0).ty();
    match op.kind() {
        AddF | SubF | MulF | NegF | AbsF | Fma | ExtF | SiToFp | UiToFp => ty.bits() == 32,
        AddI | SubI | MulI | AndI | OrI | XorI | ShlI | ShrSI | ShrUI | ExtSI | ExtUI | TruncI | Bitcast => {
            (8..=32).contains(&ty.bits())
        }
        _ => false,
    }
}
