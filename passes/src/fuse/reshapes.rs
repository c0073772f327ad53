//! Lines up two nests that see one array in different shapes. An element-wise nest has no shape of its own: where its
//! counters only ever walk some axes together, it can as well walk the other nest's axes.

use std::collections::HashMap;
use std::iter::successors;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Value};

use crate::analysis::effects::{dominates, is_unconditional, same_value, same_values};
use crate::analysis::facts::Facts;
use crate::marks;
use crate::unflatten::may_leave_tail;

const MAX_FACTORS: usize = 64;

/// A copy of `nest`, before `place`, that sees an array as `other` does. Both nests could run at that place.
pub fn recut(nest: Loop, other: Op, place: Op) -> Option<Loop> {
    if nest.op().descendants().iter().any(|op| op.kind().is_loop()) {
        return None;
    }
    let (own, others) = (Access::within(nest.op()), Access::within(other));
    let pairs = own.iter().flat_map(|x| others.iter().map(move |y| (x, y)));
    let differ = |(x, y): &(&Access, &Access)| {
        x.buffer() == y.buffer() && x.ty.bytes() == y.ty.bytes() && !same_values(&x.address.shape, &y.address.shape)
    };
    let (own, wanted) = pairs.filter(differ).min_by_key(|(x, y)| !x.writes() && !y.writes())?;
    let (old, new) = (&own.address.shape, &wanted.address.shape);
    // If an axis that the shapes have in common is empty, the others may disagree. The nest must then be empty too.
    let spans = |(index, size): (&Value, &Value)| match nest.counters().iter().position(|counter| counter == index) {
        Some(axis) => same_value(nest.trips()[axis], *size),
        None => size.as_int() > Some(0),
    };
    let is_sound = is_view(own, nest.op(), place)
        && is_view(wanted, other, place)
        && own.address.indices.iter().zip(old).all(spans)
        && element_count(old, place) == element_count(new, place);
    is_sound.then_some(())?;

    // What the shapes have in common at either end stays, as long as each has an axis left.
    let (most, is_same) = (old.len().min(new.len()).checked_sub(1)?, |(x, y): &(&Value, &Value)| same_value(**x, **y));
    let before = old.iter().zip(new).take(most).take_while(is_same).count();
    let after = old.iter().rev().zip(new.iter().rev()).take(most - before).take_while(is_same).count();
    let middle = before..old.len() - after;
    replace_counters(nest, &own.address.indices[middle.clone()], [&old[middle], &new[before..new.len() - after]], place)
}

/// Whether the access's shape is known at `place` to be one of the whole array. The check of a `reshape` inside a loop
/// is made only if that loop runs.
pub fn is_view(access: &Access, nest: Op, place: Op) -> bool {
    let ranges = Facts::at(place).ranges;
    let is_size = |size: &Value| {
        size.definition().is_none_or(|op| dominates(op, place))
            && !size.is_defined_inside(nest)
            && ranges.interval(*size).low >= 0
    };
    is_unconditional(access.op, nest)
        && !may_leave_tail(&access.address)
        && !holds_reshape(nest)
        && access.address.shape.iter().all(is_size)
}

pub fn holds_reshape(op: Op) -> bool {
    op.with_descendants().iter().any(|inner| inner.has(marks::RESHAPE))
}

/// A shape's number of elements: a constant, and the power of each other factor. A `reshape` that has passed its check
/// has as many as it was given.
fn element_count(shape: &[Value], place: Op) -> (i64, HashMap<Value, u32>) {
    let is_plain = |check: &Op| {
        let test = check.operand(0).defined_by(Kind::CmpI);
        test.is_some_and(|test| Predicate::of(test) == Predicate::Eq && test.operands().contains(&check.operand(1)))
    };
    let statements = [place].into_iter().chain(place.ancestors().take_while(|outer| outer.kind() != Kind::Func));
    let earlier = statements.flat_map(|op| successors(op.previous(), |it| it.previous()));
    let mut pending = shape.to_vec();
    for check in earlier.filter(|op| op.has(marks::RESHAPE)).filter(is_plain) {
        let sizes = &check.operands()[2..];
        if let Some(at) = pending.windows(sizes.len()).position(|window| same_values(window, sizes)) {
            pending.splice(at..at + sizes.len(), [check.operand(1)]);
        }
    }
    let (mut constant, mut powers) = (1i64, HashMap::new());
    for _ in 0..MAX_FACTORS {
        let Some(factor) = pending.pop() else { break };
        match (factor.as_int(), factor.defined_by(Kind::MulI)) {
            (Some(known), _) => constant = constant.wrapping_mul(known),
            (_, Some(product)) => pending.extend(product.operands()),
            _ => *powers.entry(factor).or_default() += 1,
        }
    }
    pending.into_iter().for_each(|factor| *powers.entry(factor).or_default() += 1);
    (constant, powers)
}

/// Gives a copy of the nest counters for the `new` axes, in place of those that walk the `old` ones.
fn replace_counters(nest: Loop, counters: &[Value], [old, new]: [&[Value]; 2], place: Op) -> Option<Loop> {
    let (first, mut trips) = (nest.counters().windows(counters.len()).position(|it| it == counters)?, nest.trips());
    let replaced: Vec<_> = trips.splice(first..first + old.len(), new.iter().copied()).collect();
    let axis_in = |user: Op| {
        let Address { indices, shape, .. } = Access::of(user)?.address;
        let mentions = user.operands().iter().filter(|operand| counters.contains(operand)).count();
        let axis = indices.windows(counters.len()).position(|it| it == counters)?;
        (mentions == counters.len() && same_values(&shape[axis..axis + old.len()], old)).then_some(axis)
    };
    let mut users = counters.iter().flat_map(|counter| counter.users());
    (same_values(&replaced, old) && users.all(|user| axis_in(user).is_some())).then_some(())?;

    let b = Builder::before(place).at(nest.op().location());
    let copy = b.par_for(&trips, &nest.reductions(), &nest.inits(), |b, own, carried| {
        let (mut arguments, added) = ([own, carried].concat(), first..first + new.len());
        arguments.splice(added.clone(), vec![own[first]; old.len()]);
        let results = b.clone_block(nest.body(), &arguments, &mut Mapping::default());
        for (original, access) in Access::within(nest.op()).into_iter().zip(b.block().iter().flat_map(Access::within)) {
            if let Some(axis) = axis_in(original.op) {
                let mut address = access.address.clone();
                address.indices.splice(axis..axis + old.len(), own[added.clone()].iter().copied());
                address.shape.splice(axis..axis + old.len(), new.iter().copied());
                access.redirect(&address);
            }
        }
        results
    });
    nest.op().attr(marks::FUSED).into_iter().for_each(|sources| copy.op().set_attr(marks::FUSED, sources));
    Some(copy)
}
