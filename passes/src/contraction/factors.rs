//! Regroups the term of a sum into a left and a right operand, and a scale that is the same at every step.
//!
//! A sum of several products, such as `a * b + c * d`, takes a step for each.

use hetc_dialects::par::Access;
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::{depends, sources};
use crate::analysis::effects::same_value;
use crate::marks;

const MAX_FACTORS: usize = 8;
const MAX_TERMS: usize = 4;

/// What remains to be done with the total of the operands' products.
pub struct Sum {
    pub each: Loop,
    is_negated: bool,
    scales: Vec<Value>,
}

struct Term {
    factors: Vec<Value>,
    is_negated: bool,
}

/// Rewrites `each`, a straight-line sum in `nest`, to add only the product of two operands, which are zero where
/// `masks` fail. `has_idle_cells` says that the source does not run it for every cell.
pub fn regroup(nest: Loop, each: Loop, masks: &[Value], has_idle_cells: bool) -> Option<Sum> {
    let (scope, accumulator, end) = (nest.op(), each.carried()[0], each.body().terminator());
    let mut terms = terms(end.operand(0), accumulator, each.op())?;
    terms.iter_mut().try_for_each(|term| term.take_apart(scope))?;
    if terms.iter().flat_map(|term| &term.factors).chain(masks).any(|value| depends(*value, accumulator, scope)) {
        return None;
    }
    let (mut scales, mut is_negated) = (Vec::new(), false);
    if let [only] = &mut terms[..] {
        let varies = |factor: &Value| each.counters().into_iter().any(|step| depends(*factor, step, scope));
        (only.factors, scales) = only.factors.iter().partition(|factor| varies(factor));
        is_negated = std::mem::take(&mut only.is_negated);
    }

    // The two sides are the two greatest sets of counters that any factor depends on.
    let counters_of =
        |value: Value| -> Vec<_> { nest.counters().into_iter().filter(|it| depends(value, *it, scope)).collect() };
    let is_within = |value: Value, side: &[Value]| counters_of(value).iter().all(|counter| side.contains(counter));
    let mut sets: Vec<_> = terms.iter().flat_map(|term| &term.factors).map(|factor| counters_of(*factor)).collect();
    sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
    let first = sets.first()?;
    let sides = [first, sets.iter().find(|set| !set.iter().all(|counter| first.contains(counter)))?];
    let sort = |values: Vec<Value>| {
        let (left, right): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| is_within(*value, sides[0]));
        right.iter().all(|value| is_within(*value, sides[1])).then_some([left, right])
    };
    let halves = |term: &Term| sort(term.factors.clone()).filter(|halves| halves.iter().all(|half| !half.is_empty()));
    let factors: Vec<_> = terms.iter().map(halves).collect::<Option<_>>()?;
    let masks = sort(masks.iter().flat_map(|mask| conjuncts(*mask)).collect())?;

    let (b, outside) = (Builder::before(end), Builder::before(each.op()));
    // An operand's own masks guard its loads. The other's do not.
    let is_unsure = [1, 0].map(|other| has_idle_cells || !masks[other].is_empty());
    let scales = scales.into_iter().map(|scale| copy(outside, scale, scope, is_unsure.contains(&true))).collect();
    let turn = (terms.len() > 1).then(|| each.body().add_argument(Type::i64()));
    let [left, right] = [0, 1].map(|side| {
        let choose = |b: Builder| {
            let products = terms.iter().zip(&factors).map(|(term, factors)| {
                let copies = factors[side].iter().map(|factor| copy(b, *factor, scope, is_unsure[side]));
                let product = copies.reduce(|lhs, rhs| arithmetic(b, Kind::MulI, lhs, rhs)).expect("it has a factor");
                if side == 0 && term.is_negated { negate(b, product) } else { product }
            });
            let pick =
                |(_, others), (at, own)| (at, b.select(b.equal(turn.expect("it has turns"), b.i64(at)), own, others));
            (0..).zip(products).reduce(pick).map(|(_, chosen)| chosen).into_iter().collect()
        };
        b.or_zeros(b.all(masks[side].iter().copied()), choose)[0]
    });
    end.set_operand(0, arithmetic(b, Kind::AddI, accumulator, arithmetic(b, Kind::MulI, left, right)));
    Some(Sum {
        each: if turn.is_some() { with_turns(each, Builder::before(scope).i64(terms.len() as i64)) } else { each },
        is_negated,
        scales,
    })
}

/// Makes a counter of the argument that was added to a sum's body.
fn with_turns(each: Loop, count: Value) -> Loop {
    let b = Builder::before(each.op());
    let trips = [&each.op().operands()[..each.first_init()], &[count]].concat();
    let longer = b.par_for(&trips, &each.reductions(), &each.inits(), |b, counters, carried| {
        let (own, turn) = counters.split_at(counters.len() - 1);
        b.absorb_block(each.body(), &[own, carried, turn].concat())
    });
    each.op().replace_with(&longer.op().results());
    longer
}

impl Term {
    fn take_apart(&mut self, scope: Op) -> Option<()> {
        while let Some(at) = self.factors.iter().position(|factor| is_compound(*factor, scope)) {
            let op = self.factors.remove(at).definition()?;
            self.is_negated ^= op.kind() == Kind::NegF;
            self.factors.splice(at..at, op.operands());
            (self.factors.len() <= MAX_FACTORS).then_some(())?;
        }
        Some(())
    }
}

impl Sum {
    pub fn add_to(&self, b: Builder, start: Value, total: Value) -> Value {
        let scaled = self.scales.iter().fold(total, |product, scale| arithmetic(b, Kind::MulI, product, *scale));
        arithmetic(b, if self.is_negated { Kind::SubI } else { Kind::AddI }, start, scaled)
    }
}

/// Lets a load run where the source would not have run it: outside its array it gives zero.
pub fn keep_in_bounds(load: &Access) -> Value {
    if load.op.has(marks::OPERAND) {
        return load.op.result(0);
    }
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

/// What a step of `sum` adds to the accumulator to make `next`.
fn terms(next: Value, accumulator: Value, sum: Op) -> Option<Vec<Term>> {
    let (mut pending, mut terms, mut signs) = (vec![(next, false)], Vec::new(), Vec::new());
    while let Some((value, is_negated)) = pending.pop() {
        let op = value.definition().filter(|_| value.is_defined_inside(sum));
        match op.map(|op| (op.kind(), op.operands())) {
            _ if value == accumulator => signs.push(is_negated),
            Some((Kind::AddF | Kind::AddI, parts)) => pending.extend([(parts[1], is_negated), (parts[0], is_negated)]),
            Some((Kind::SubF | Kind::SubI, parts)) => pending.extend([(parts[1], !is_negated), (parts[0], is_negated)]),
            Some((Kind::Fma, parts)) => {
                terms.push(Term { factors: parts[..2].to_vec(), is_negated });
                pending.push((parts[2], is_negated));
            }
            _ => terms.push(Term { factors: vec![value], is_negated }),
        }
        (terms.len() <= MAX_TERMS).then_some(())?;
    }
    (signs == [false]).then_some(terms)
}

fn negate(b: Builder, value: Value) -> Value {
    if value.ty().is_float() { b.unary(Kind::NegF, value) } else { b.minus(b.zero(value.ty()), value) }
}

fn is_compound(factor: Value, scope: Op) -> bool {
    let is_product = |op: Op| matches!(op.kind(), Kind::MulF | Kind::MulI | Kind::NegF);
    factor.is_defined_inside(scope) && factor.definition().is_some_and(is_product)
}

pub fn conjuncts(mask: Value) -> Vec<Value> {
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
