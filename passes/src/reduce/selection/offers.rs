//! Takes the state out of a loop, whose iterations then only say what they offer.
//!
//! Both sides of a branch on the state now run. Whatever that makes unsure raises the *doubt*, on which the loop is run
//! in order after all: a check that might fail, or a NaN or -0 where the spelling lets the order matter.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::order::{Order, outcome_of};
use super::{Contest, Selection};
use crate::analysis::effects::slice;
use crate::analysis::facts::Facts;
use crate::analysis::stride::{Stride, Variation};
use crate::reduce::influence::Influence;
use crate::reduce::rank::{is_nan, is_negative_zero, rank};
use crate::reduce::rewrite::{Total, Workshop, keep_in_bounds, run_both_sides, soften};

/// On the `par.print` that holds the place of an offer.
pub const OFFER: &str = "offer";

/// The most elements in one wide load.
const MAX_PACK: i64 = 8;

pub struct Offer {
    pub b: Builder,
    pub is_eligible: Value,
    /// Whether it is eligible, and its ranks mean something.
    pub competes: Value,
    /// One for each key, from the most significant on.
    pub ranks: Vec<Value>,
}

impl Offer {
    /// Takes it from the loop, or from a copy.
    pub fn take(nest: Loop) -> Self {
        let holder = holder(nest);
        let (b, mut ranks) = (Builder::after(holder), holder.operands());
        holder.erase();
        Self { b, is_eligible: ranks.remove(0), competes: ranks.remove(0), ranks }
    }
}

pub fn restate(shop: &mut Workshop, selection: &Selection, doubt: &Total) {
    let Selection { contest, order, .. } = selection;
    doubt_start(selection, doubt);
    doubt_offers(contest, order, doubt);
    let types: Vec<_> = contest.keys.iter().map(|key| key.offered.ty()).collect();
    let mut cells: Vec<_> = types.iter().map(|ty| shop.variable(Builder::at_start(contest.site), *ty)).collect();
    for (key, cell) in contest.keys.iter().zip(&cells) {
        key.tests
            .iter()
            .for_each(|(test, position)| _ = Builder::before(*test).store(test.operand(1 - position), cell));
    }
    speculate(contest, doubt);

    let top = Builder::at_start(contest.site);
    let (influence, b) =
        (Influence::of(contest.nest.op(), contest.held.clone()), Builder::before(contest.site.terminator()));
    for (key, relation) in contest.keys.iter().zip(order.closest_win()) {
        for (test, position) in key.tests.iter().filter(|(test, _)| matches!(test.kind(), Kind::CmpI | Kind::CmpF)) {
            test.result(0).replace_uses(top.bool(outcome_of(*test, *position, relation)));
        }
    }
    let (of_state, of_counter): (Vec<_>, Vec<_>) = order.start.into_iter().partition(|it| influence.reaches(it.0));
    of_state.into_iter().for_each(|(test, unset)| test.replace_uses(top.bool(unset == order.keys.is_empty())));
    let mut flag = |b: Builder| {
        cells.push(shop.variable(b, Type::bool()));
        cells[cells.len() - 1].clone()
    };
    let is_eligible = is_taken(contest.next(order.witness), &influence, top, &mut flag);
    // A first iteration that is taken outright has not computed its keys.
    let mut competes =
        b.all(of_counter.iter().map(|_| b.less(b.i64(0), contest.nest.counters()[0])).chain([is_eligible]));
    let mut ranks = Vec::new();
    for (place, (key, is_minimum)) in order.keys.iter().copied().enumerate() {
        let value = b.load(&cells[key], types[key]);
        if types[key].is_float() {
            match place > 0 || order.takes_nan {
                true => doubt.add(b, b.and(is_eligible, is_nan(b, value))),
                false => competes = b.and(competes, b.invert(is_nan(b, value))),
            }
            order.loose_keys.get(&key).inspect(|_| doubt.add(b, is_negative_zero(b, value)));
        }
        ranks.push(rank(b, value, is_minimum, contest.keys[key].is_unsigned == Some(true)));
    }
    ranks.extend(order.keys.is_empty().then(|| b.zero(Type::int(32))));
    let operands = [vec![is_eligible, competes], ranks].concat();
    b.create(Kind::Print, &operands, &[], &[(OFFER, Attr::unit())], &[]);
    shop.promote(&cells);
}

/// Starts a loop that only reads along one index a few iterations early, where 16-byte loads are aligned. Those offer
/// nothing. Returns how many there are.
pub fn align(nest: Loop) -> Option<Value> {
    let (op, counter) = (nest.op(), nest.counters()[0]);
    let along = Variation::of(counter);
    let mut streams = Access::within(op);
    streams.retain(|access| along.stride(access) != Stride::Fixed);
    let index = *streams.first()?.address.indices.last()?;
    let terms = index.defined_by(Kind::AddI)?.operands();
    let low = terms[1 - terms.iter().position(|term| *term == counter)?];
    let is_stream = |load: &Access| {
        let is_plain = load.op.kind() == Kind::Load && load.op.parent() == Some(op);
        is_plain && along.stride(load) == Stride::Unit && load.address.indices.last() == Some(&index)
    };
    let is_straight = nest.body().iter().all(|inner| inner.region_count() == 0 && inner.kind() != Kind::Check);
    (is_straight && !low.is_defined_inside(op) && streams.iter().all(is_stream)).then_some(())?;

    let (b, top, holder) = (Builder::before(op), Builder::at_start(nest.body()), holder(nest));
    let early = b.and(low, b.i64(MAX_PACK - 1));
    op.set_operand(1, b.plus(op.operand(1), b.select(b.less(b.i64(0), op.operand(1)), early, b.i64(0))));
    let uses = counter.uses();
    let (number, aligned) = (top.minus(counter, early), top.plus(counter, b.minus(low, early)));
    uses.into_iter().for_each(|(user, position)| user.set_operand(position, number));
    index.replace_uses(aligned);
    let b = Builder::before(holder);
    let exists = b.compare(Predicate::Sge, counter, early);
    (0..2).for_each(|flag| holder.set_operand(flag, b.and(holder.operand(flag), exists)));
    Some(early)
}

fn holder(nest: Loop) -> Op {
    nest.op().descendants().into_iter().find(|op| op.has(OFFER)).expect("the loop has an offer")
}

/// The state must pass its checks from the start, unless it is unset.
fn doubt_start(Selection { slots, contest, order }: &Selection, doubt: &Total) {
    let (b, inits) = (Builder::before(contest.nest.op()), contest.nest.inits());
    let at_start = |b: Builder, test: Value| {
        contest.sole_source(test).map(|part| evaluate(b, contest, test, part, inits[slots[part]]))
    };
    let is_set = order.start.and_then(|(test, unset)| match at_start(b, test) {
        Some(outcome) => Some(if unset { b.invert(outcome) } else { outcome }),
        None => (!order.is_gated).then(|| b.bool(false)),
    });
    b.when(b.less(b.i64(0), contest.nest.trips()[0]), |b| {
        b.when(is_set.unwrap_or_else(|| b.bool(true)), |b| {
            contest
                .checks
                .iter()
                .filter_map(|check| at_start(b, check.operand(0)))
                .for_each(|it| require(b, it, doubt));
        });
    });
    for key in order.loose_keys.iter().map(|key| &contest.keys[*key]).filter(|key| key.held.ty().is_float()) {
        at_start(b, key.held).inspect(|init| doubt.add(b, is_negative_zero(b, *init)));
    }
}

/// What the state takes must pass its checks, count as set, and give the key again.
fn doubt_offers(contest: &Contest, order: &Order, doubt: &Total) {
    let after = |value: Value| {
        let is_inside = value.is_defined_inside(contest.site.owner());
        Builder::before(if is_inside { value.block() } else { contest.site }.terminator())
    };
    let set = order.start.map(|(test, unset)| (test, !unset));
    for (test, wanted) in contest.checks.iter().map(|check| (check.operand(0), true)).chain(set) {
        for (part, offer) in order.offers.iter().filter(|(part, _)| contest.sole_source(test) == Some(*part)) {
            let b = after(*offer);
            let outcome = evaluate(b, contest, test, *part, *offer);
            require(b, if wanted { outcome } else { b.invert(outcome) }, doubt);
        }
    }
    for (widening, truncation) in &order.truncations {
        let (b, whole) = (after(truncation.result(0)), truncation.operand(0));
        require(b, b.equal(b.convert(*widening, truncation.result(0), whole.ty()), whole), doubt);
    }
}

/// What a value would be if the part of the state that gives it were another.
fn evaluate(b: Builder, contest: &Contest, value: Value, part: usize, other: Value) -> Value {
    let mut mapping = Mapping::default();
    mapping.set(contest.held[part], other);
    for op in slice(value, contest.nest.op()) {
        let copy = b.clone_op(op, &mut mapping);
        mapping.set_all(&op.results(), &keep_in_bounds(copy));
    }
    mapping.get(value)
}

fn require(b: Builder, condition: Value, doubt: &Total) {
    let fails = b.value(Kind::XorI, &[condition, b.bool(true)], Type::bool(), &[]);
    if !fails.definition().is_some_and(|here| Facts::at(here).proves(condition)) {
        doubt.add(b, fails);
    }
}

fn speculate(contest: &Contest, doubt: &Total) {
    let (influence, ops) = (&contest.influence, contest.site.owner().descendants());
    let is_own = |op: &Op| op.kind() == Kind::Load && influence.reaches(op.result(0)) || contest.checks.contains(op);
    let unsure: Vec<_> = ops.iter().copied().filter(|op| influence.steers(*op) && !is_own(op)).collect();
    let branches: Vec<_> = ops.into_iter().filter(|op| op.kind() == Kind::If && influence.decides(*op)).collect();
    contest.checks.iter().for_each(|check| check.erase());
    branches.into_iter().rev().for_each(run_both_sides);
    soften(&unsure, |b, fails| doubt.add(b, fails));
}

/// Whether a value that is either the state or an offer is the offer.
fn is_taken(value: Value, influence: &Influence, top: Builder, flag: &mut impl FnMut(Builder) -> Address) -> Value {
    let Some(op) = value.definition().filter(|_| influence.reaches(value)) else {
        return top.bool(!influence.reaches(value));
    };
    match op.kind() {
        Kind::Select => {
            let [then, otherwise] = [1, 2].map(|side| is_taken(op.operand(side), influence, top, flag));
            Builder::before(op).select(op.operand(0), then, otherwise)
        }
        Kind::If => {
            let cell = flag(top);
            for block in op.blocks() {
                let taken = is_taken(block.yielded()[value.position()], influence, top, flag);
                Builder::before(block.terminator()).store(taken, &cell);
            }
            Builder::after(op).load(&cell, Type::bool())
        }
        _ => top.bool(true),
    }
}
