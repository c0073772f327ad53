//! Regroups the term of a sum into a left and a right operand, and a scale that is the same at every step.

use hetc_dialects::par::Access;
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Predicate, Value};

use super::{depends, sources};
use crate::analysis::effects::same_value;

const MAX_FACTORS: usize = 8;

/// What remains to be done with the total of the operands' products.
pub struct Sum {
    is_negated: bool,
    scales: Vec<Value>,
}

/// Rewrites `each`, a straight-line sum in `nest`, to add only the product of two operands, which are zero where
/// `masks` fail. `has_idle_cells` says that the source does not run it for every cell.
pub fn regroup(nest: Loop, each: Loop, masks: &[Value], has_idle_cells: bool) -> Option<Sum> {
    let (scope, accumulator, end) = (nest.op(), each.carried()[0], each.body().terminator());
    let (mut factors, mut is_negated) = terms(end.operand(0).definition()?, accumulator)?;
    while let Some(at) = factors.iter().position(|factor| is_compound(*factor, scope)) {
        let op = factors.remove(at).definition()?;
        is_negated ^= op.kind() == Kind::NegF;
        factors.splice(at..at, op.operands());
        (factors.len() <= MAX_FACTORS).then_some(())?;
    }
    if factors.iter().chain(masks).any(|value| depends(*value, accumulator, scope)) {
        return None;
    }
    let varies = |factor: &Value| each.counters().into_iter().any(|step| depends(*factor, step, scope));
    let (factors, scales): (Vec<_>, Vec<_>) = factors.into_iter().partition(varies);

    // The two sides are the two greatest sets of counters that any factor depends on.
    let counters_of =
        |value: Value| -> Vec<_> { nest.counters().into_iter().filter(|it| depends(value, *it, scope)).collect() };
    let is_within = |value: Value, side: &[Value]| counters_of(value).iter().all(|counter| side.contains(counter));
    let mut sets: Vec<_> = factors.iter().map(|factor| counters_of(*factor)).collect();
    sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
    let first = sets.first()?;
    let sides = [first, sets.iter().find(|set| !set.iter().all(|counter| first.contains(counter)))?];
    let sort = |values: Vec<Value>| {
        let (left, right): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| is_within(*value, sides[0]));
        right.iter().all(|value| is_within(*value, sides[1])).then_some([left, right])
    };
    let (factors, masks) = (sort(factors)?, sort(masks.iter().flat_map(|mask| conjuncts(*mask)).collect())?);

    let (b, outside) = (Builder::before(end), Builder::before(each.op()));
    // An operand's own masks guard its loads. The other's do not.
    let is_unsure = [1, 0].map(|other| has_idle_cells || !masks[other].is_empty());
    let scales = scales.into_iter().map(|scale| copy(outside, scale, scope, is_unsure.contains(&true))).collect();
    let [left, right] = [0, 1].map(|side| {
        let copy_product = |b: Builder| {
            let copies = factors[side].iter().map(|factor| copy(b, *factor, scope, is_unsure[side]));
            copies.reduce(|lhs, rhs| arithmetic(b, Kind::MulI, lhs, rhs)).into_iter().collect()
        };
        b.or_zeros(b.all(masks[side].iter().copied()), copy_product)[0]
    });
    end.set_operand(0, arithmetic(b, Kind::AddI, accumulator, arithmetic(b, Kind::MulI, left, right)));
    Some(Sum { is_negated, scales })
}

impl Sum {
    pub fn add_to(&self, b: Builder, start: Value, total: Value) -> Value {
        let scaled = self.scales.iter().fold(total, |product, scale| arithmetic(b, Kind::MulI, product, *scale));
        arithmetic(b, if self.is_negated { Kind::SubI } else { Kind::AddI }, start, scaled)
    }
}

/// Lets a load run where the source would not have run it: outside its array it gives zero.
pub fn keep_in_bounds(load: &Access) -> Value {
    let b = Builder::before(load.op);
    let is_counted =
        |index: Value, size: Value| Loop::counting(index).is_some_and(|(_, trips)| same_value(trips, size));
    let axes =
        load.address.indices.iter().zip(&load.address.shape).filter(|(index, size)| !is_counted(**index, **size));
    let exists = b.all(axes.map(|(index, size)| b.compare(Predicate::Ult, *index, *size)));
    let value = b.or_zeros(exists, |b| vec![b.load(&load.address, load.ty)]);
    load.op.replace_with(&value);
    value[0]
}

/// What an update multiplies and adds to the accumulator, and whether it subtracts that instead.
fn terms(update: Op, accumulator: Value) -> Option<(Vec<Value>, bool)> {
    match (update.kind(), &update.operands()[..]) {
        (Kind::AddF | Kind::AddI, &[sum, term] | &[term, sum]) if sum == accumulator => Some((vec![term], false)),
        (Kind::SubF | Kind::SubI, &[sum, term]) if sum == accumulator => Some((vec![term], true)),
        (Kind::Fma, &[lhs, rhs, sum]) if sum == accumulator => Some((vec![lhs, rhs], false)),
        _ => None,
    }
}

fn is_compound(factor: Value, scope: Op) -> bool {
    let is_product = |op: Op| matches!(op.kind(), Kind::MulF | Kind::MulI | Kind::NegF);
    factor.is_defined_inside(scope) && factor.definition().is_some_and(is_product)
}

fn conjuncts(mask: Value) -> Vec<Value> {
    mask.defined_by(Kind::AndI).map_or(vec![mask], |both| both.operands().into_iter().flat_map(conjuncts).collect())
}

/// Computes a value of the nest anew.
fn copy(b: Builder, value: Value, scope: Op, guards_loads: bool) -> Value {
    let mut mapping = Mapping::default();
    for op in sources(value, scope) {
        let copy = b.clone_op(op, &mut mapping);
        for load in Access::within(copy).into_iter().filter(|_| guards_loads) {
            let guarded = keep_in_bounds(&load);
            if load.op == copy {
                mapping.set(op.result(0), guarded);
            }
        }
    }
    mapping.get(value)
}

/// An integer operation, or its like for floats.
fn arithmetic(b: Builder, kind: Kind, lhs: Value, rhs: Value) -> Value {
    let kind = match kind {
        _ if !lhs.ty().is_float() => return b.binary(kind, lhs, rhs),
        Kind::AddI => Kind::AddF,
        Kind::SubI => Kind::SubF,
        _ => Kind::MulF,
    };
    b.value(kind, &[lhs, rhs], lhs.ty(), &[("fastmath", Attr::parse("#arith.fastmath<contract>"))])
}
