//! Finds how each value that a loop carries is updated, whatever else reads it.

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Op, Value};
use indexmap::{IndexMap, IndexSet};

use super::influence::{Influence, Slot, control, maker};
use super::monoid::{Accumulator, Monoid, Operator, SMALL_STEP};
use super::positions::Counter;
use super::{combiners, summary};
use crate::analysis::accumulator::{Chain, Extreme, Update};
use crate::analysis::effects::{between, holds};
use crate::analysis::linear::Ranges;
use crate::lower_code::COMBINES;
use crate::outline;

/// With more than this, the state fits neither in registers nor in a tile's shared memory.
const MAX_STATE_BYTES: u64 = 192;
const MAX_SLOTS: usize = 40;
/// Each level costs a pass over the input.
const MAX_LEVELS: usize = 3;

/// A loop whose carried values are all accumulators.
pub struct Scan {
    pub nest: Loop,
    /// The terms of each *level's* accumulators depend only on those of earlier levels, as in a sum of running sums.
    pub levels: Vec<Monoid>,
}

/// The way from a carried value to its successor, walked backwards.
#[derive(Default)]
pub struct Route {
    values: IndexSet<Value>,
    /// The operands where a value that does not depend on the old one takes its place.
    restarts: Vec<(Op, usize)>,
    /// What is combined in, and the conditions.
    pub terms: Vec<Value>,
    conditions: Vec<Value>,
    /// The calls of combiners, each with the accumulator's side and which of its scalars this is.
    calls: Vec<(Op, usize, usize)>,
    has_arithmetic: bool,
}

impl Scan {
    pub fn of(nest: Loop) -> Option<Self> {
        let (carried, yielded) = (nest.carried(), nest.body().yielded());
        let bytes: u64 = carried.iter().map(|value| value.ty().bytes()).sum();
        let is_early = !Influence::of(nest, late_values(nest)).reaches_any(yielded.clone());
        if !(1..=MAX_SLOTS).contains(&carried.len()) || bytes > MAX_STATE_BYTES || !is_early {
            return None;
        }
        let influences: Vec<_> = carried.iter().map(|value| Influence::of(nest, [*value])).collect();
        let (mut pending, mut promised) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
        for (slot, influence) in influences.iter().enumerate() {
            let route = Route::of(nest, slot, influence)?;
            match route.calls.first() {
                Some((call, ..)) => promised.entry(*call).or_default().push((slot, route)),
                None => pending.push(built_in(nest, slot, &route)?),
            }
        }
        for members in promised.into_values() {
            pending.push(by_combiner(nest, members)?);
        }
        let mut levels = Vec::new();
        while !pending.is_empty() {
            let waits_for = |one: &Accumulator, other: &Accumulator| {
                let next = || one.slots.iter().map(|slot| yielded[*slot]);
                one.slots != other.slots && other.slots.iter().any(|slot| influences[*slot].reaches_any(next()))
            };
            let is_ready = |one: &Accumulator| !pending.iter().any(|other| waits_for(one, other));
            let (ready, waiting): (Vec<_>, Vec<_>) = pending.iter().cloned().partition(is_ready);
            if ready.is_empty() || levels.len() == MAX_LEVELS {
                return None;
            }
            levels.push(Monoid(ready));
            pending = waiting;
        }
        Some(Self { nest, levels })
    }

    pub fn accumulators(&self) -> impl Iterator<Item = &Accumulator> {
        self.levels.iter().flat_map(|level| &level.0)
    }

    /// Whether a running value is stored, or goes into another accumulator.
    pub fn is_observed(&self) -> bool {
        self.levels.len() > 1 || summary::stores_follow(self.nest, &Influence::of(self.nest, self.nest.carried()))
    }

    /// Whether more comes of the iterations than the final state.
    pub fn needs_second_pass(&self) -> bool {
        let influence = Influence::of(self.nest, self.nest.carried());
        summary::effects(self.nest).any(|op| op.kind() != Kind::Check || influence.affects(op))
    }

    pub fn regroups_floats(&self) -> bool {
        self.accumulators().any(|accumulator| match &accumulator.operator {
            Operator::Plain(Reduction::Add | Reduction::Mul) => accumulator.types[0].is_float(),
            Operator::Promised(combiner, _) => combiners::rounds(self.nest.op(), combiner),
            _ => false,
        })
    }
}

/// Whether a carried value would be one by itself.
pub fn is_accumulator(nest: Loop, slot: usize) -> bool {
    let route = Route::of(nest, slot, &Influence::of(nest, [nest.carried()[slot]]));
    route.is_some_and(|route| built_in(nest, slot, &route).is_some())
}

/// What cannot be had without the iteration's own stores: the results of atomics, and of loads that may follow one.
pub fn late_values(nest: Loop) -> Vec<Value> {
    let accesses: Vec<_> =
        Access::within(nest.op()).into_iter().filter(|it| !it.buffer().is_defined_inside(nest.op())).collect();
    let ranges = Ranges::default();
    let is_late = |(at, read): &(usize, &Access)| {
        let repetition = between(read.op, nest.op()).filter(|outer| outer.kind().is_loop()).last();
        let mut earlier = accesses
            .iter()
            .enumerate()
            .filter(|(position, other)| position <= at || repetition.is_some_and(|outer| outer.contains(other.op)));
        earlier.any(|(_, other)| other.writes() && !are_apart(read, other, nest, &ranges))
    };
    accesses.iter().enumerate().filter(|(_, it)| it.reads()).filter(is_late).map(|(_, it)| it.op.result(0)).collect()
}

/// Whether two accesses plainly touch different scalars within one iteration.
fn are_apart(one: &Access, other: &Access, nest: Loop, ranges: &Ranges) -> bool {
    let differ = |(x, y): (&Value, &Value)| {
        let form = ranges.expansion(*x);
        let is_steady = |atom: Value| atom.block() == nest.body() || !atom.is_defined_inside(nest.op());
        form.terms.iter().all(|term| is_steady(term.0))
            && form.plus(&ranges.expansion(*y), -1).as_constant().is_some_and(|distance| distance != 0)
    };
    (one.buffer(), one.ty) != (other.buffer(), other.ty)
        || one.address.shape == other.address.shape
            && one.address.indices.iter().zip(&other.address.indices).any(differ)
}

impl Route {
    pub fn of(nest: Loop, slot: usize, influence: &Influence) -> Option<Self> {
        let (mut route, mut pending) = (Self::default(), vec![(nest.body().terminator(), slot)]);
        while let Some((user, position)) = pending.pop() {
            let value = user.operand(position);
            if !influence.reaches(value) {
                route.restarts.push((user, position));
                continue;
            }
            if !route.values.insert(value) || value == nest.carried()[slot] {
                continue;
            }
            let op = maker(value);
            let reached = |position: &usize| influence.reaches(op.operand(*position));
            if op.has(COMBINES) {
                let (field, count) = (value.position(), op.result_count());
                let side =
                    (0..2).find(|side| op.get(COMBINES).as_bools()[*side] && reached(&(side * count + field)))?;
                route.calls.push((op, side, field));
                route.terms.extend(&op.operands()[(1 - side) * count..][..count]);
                pending.push((op, side * count + field));
            } else if !control(op).is_empty() && !influence.steers(op) {
                route.conditions.extend(control(op));
                pending.extend(if op.kind() == Kind::Select {
                    vec![(op, 1), (op, 2)]
                } else {
                    Slot::of(value).senders
                });
            } else if op.kind().is_pure() || summary::is_harmless(op) {
                let (own, terms): (Vec<_>, Vec<_>) = (0..op.operand_count()).partition(reached);
                route.has_arithmetic = true;
                route.terms.extend(terms.into_iter().map(|position| op.operand(position)));
                pending.extend(own.into_iter().map(|position| (op, position)));
            } else {
                return None;
            }
        }
        Some(route)
    }
}

/// Asks what a reduction would make of a copy that has nothing but this update, and never starts it anew.
fn built_in(nest: Loop, slot: usize, route: &Route) -> Option<Accumulator> {
    let mut update = None;
    let trial = outline::group(Builder::before(nest.op()), |b| {
        let copy = summary::cut(b, nest, &[slot], &[slot]);
        if holds(copy.op(), &[Kind::Print]) {
            copy.op().descendants().into_iter().filter(|op| op.kind() == Kind::Print).for_each(Op::erase);
            summary::tidy(copy);
        }
        let own = copy.carried()[0];
        let restarts = Route::of(copy, 0, &Influence::of(copy, [own])).map(|route| route.restarts);
        restarts.into_iter().flatten().for_each(|(user, position)| user.set_operand(position, own));
        update = Chain::of_carried(copy, 0).ok().map(|chain| chain.update);
    });
    trial.erase();
    let operator = match update? {
        Update::Plain(reduction) => Operator::Plain(reduction),
        Update::Compared(extreme) => Operator::Compared(extreme),
        Update::Assigned => Operator::Assigned,
    };
    let has_flag =
        !route.restarts.is_empty() || matches!(operator, Operator::Compared(Extreme { takes_nan: true, .. }));
    let ty = nest.carried()[slot].ty();
    let counts = operator == Operator::Plain(Reduction::Add) && ty.is_integer() && !has_flag;
    let has_small_steps = counts && Counter::new(nest, slot).has_steps_within(SMALL_STEP);
    let always_flags = route.values.is_empty();
    Some(Accumulator { operator, slots: vec![slot], types: vec![ty], has_flag, always_flags, has_small_steps })
}

/// All of the variable's scalars must go the same way, through nothing but branches, loops and one combiner.
fn by_combiner(nest: Loop, mut members: Vec<(usize, Route)>) -> Option<Accumulator> {
    members.sort_by_key(|(_, route)| route.calls[0].2);
    let slots: Vec<_> = members.iter().map(|member| member.0).collect();
    let whole = Influence::of(nest, slots.iter().map(|slot| nest.carried()[*slot]));
    let (first, (call, side, _)) = (&members[0].1, members[0].1.calls[0]);
    let outline = |route: &Route| {
        let step = |value: &Value| maker(*value);
        let shared = route.values.iter().map(step).map(|op| (op.kind() != Kind::Select).then_some(op));
        (shared.collect::<Vec<_>>(), route.conditions.clone())
    };
    let is_alike = |(field, (_, route)): (usize, &(usize, Route))| {
        route.calls.iter().all(|it| it.0.callee() == call.callee() && (it.1, it.2) == (side, field))
            && route.restarts.is_empty()
            && !route.has_arithmetic
            && outline(route) == outline(first)
            && !whole.reaches_any(route.terms.iter().chain(&route.conditions).copied())
    };
    let fits = members.len() == call.result_count() && members.iter().enumerate().all(is_alike);
    (fits && combiners::fits_in_a_thread(call)).then(|| Accumulator {
        operator: Operator::Promised(call.callee(), side),
        always_flags: nest.body().yielded()[slots[0]].definition() == Some(call),
        slots,
        types: call.result_types(),
        has_flag: true,
        has_small_steps: false,
    })
}
