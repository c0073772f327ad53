//! `if x < low { … } else if x > high { … }` needs no `else` if the two start alike, since `low` never rises above `high`.
//! Without it, they are two reductions.

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use super::likeness::Likeness;
use super::{Selection, next_of};
use crate::analysis::accumulator::{Chain, Extreme, Update, ordering};
use crate::analysis::effects::{same_value, slice};
use crate::reduce::cases::{Assumed, Case, Reading};
use crate::reduce::rewrite::run_both_sides;
use crate::simplify::remove_dead_code;

/// A comparison of something with a key that one carried value gives.
#[derive(Clone, Copy)]
struct Bound {
    test: Op,
    slot: usize,
    key: Value,
    offer: Value,
    /// Whether it holds of an offer that is less, and of one that is equal; and whether it is unsigned.
    order: (bool, bool, bool),
}

/// Returns whether it changed the loop.
pub fn separate(nest: Loop) -> bool {
    let Some(found) = find(nest) else { return false };
    let copy = Builder::before(nest.op()).clone_op(nest.op(), &mut Mapping::default());
    let trial = Loop::of(copy).expect("a loop");
    let pair = found.map(|bound| bound.within(nest, trial));
    let is_sound = drop_else(pair) && {
        remove_dead_code(copy);
        pair.iter().all(|bound| only_advances(trial, *bound))
    };
    copy.erase();
    is_sound && drop_else(found)
}

/// Two tests of which the first, if it holds, shows that the second does not.
fn find(nest: Loop) -> Option<[Bound; 2]> {
    let origins: Vec<_> = (0..nest.op().result_count()).map(|slot| origin(nest, slot)).collect();
    let has_twin = |slot: usize| (0..origins.len()).any(|it| it != slot && same_value(origins[it], origins[slot]));
    let tests = nest.op().descendants().into_iter().filter(|_| (0..origins.len()).any(has_twin));
    let bounds: Vec<_> = tests.filter_map(|test| Bound::of(test, nest)).collect();
    let are_opposite = |[first, second]: &[Bound; 2]| {
        let twins = [first, second].map(|bound| nest.carried()[bound.slot]);
        first.slot != second.slot
            && same_value(origins[first.slot], origins[second.slot])
            && (first.order.0 != second.order.0 && !first.order.1 && first.order.2 == second.order.2)
            && first.offer == second.offer
            && !choices(*first, *second).is_empty()
            && Likeness::after_taking(nest, [(twins[0], twins[1])]).holds(first.key, second.key)
    };
    bounds.iter().flat_map(|first| bounds.iter().map(|second| [*first, *second])).find(are_opposite)
}

/// What a carried value starts as, before any loops around that only pass it on.
fn origin(nest: Loop, slot: usize) -> Value {
    let init = nest.inits()[slot];
    let outer = nest.op().parent().filter(|outer| outer.kind() == Kind::For).and_then(Loop::of);
    let passes_on = |outer: &Loop| outer.carried().contains(&init) && next_of(init) == nest.op().result(slot);
    outer.filter(passes_on).map_or(init, |outer| origin(outer, init.position() - 1))
}

/// The choices by the first test whose second side is the first anyway, unless the second test holds. Each with that side.
fn choices(first: Bound, second: Bound) -> Vec<(Value, Value)> {
    let assumed = Assumed::new();
    let read = |value: Value| if value == second.test.result(0) { Reading::Known(false) } else { Reading::Plain };
    let case = Case::new(&assumed, read);
    let sides = |(user, position): (Op, usize)| match user.kind() {
        Kind::Select if position == 0 => vec![(user.result(0), user.operand(1), user.operand(2))],
        Kind::If => {
            let [then, otherwise] = [0, 1].map(|side| user.block(side).yielded());
            (0..then.len()).map(|slot| (user.result(slot), then[slot], otherwise[slot])).collect()
        }
        _ => Vec::new(),
    };
    let all = first.test.result(0).uses().into_iter().flat_map(sides);
    let is_needless = |(_, then, otherwise): &(Value, Value, Value)| {
        case.outcome(*then).is_ok_and(|kept| case.outcome(*otherwise) == Ok(kept))
    };
    all.filter(is_needless).map(|(choice, _, otherwise)| (choice, otherwise)).collect()
}

fn drop_else([first, second]: [Bound; 2]) -> bool {
    if let Some(branch) =
        second.test.parent().filter(|it| it.kind() == Kind::If && it.operand(0) == first.test.result(0))
    {
        // The second key exists, since it is the first key of some earlier time, or an offer.
        let key = slice(second.key, branch);
        let guards_key = |check: Op| {
            let sizes = key
                .iter()
                .filter_map(|op| Access::of(*op))
                .flat_map(|load| load.address.indices.into_iter().zip(load.address.shape));
            let bound = check.operand(0).defined_by(Kind::CmpI).map(|bound| (bound.operand(0), bound.operand(1)));
            { sizes }.any(|axis| Some(axis) == bound)
        };
        let is_harmless = |op: Op| {
            op.kind().is_pure()
                || op.kind() == Kind::Yield
                || key.contains(&op)
                || op.kind() == Kind::Check && guards_key(op)
        };
        if !branch.descendants().into_iter().all(is_harmless) {
            return false;
        }
        run_both_sides(branch);
    }
    let mut found = choices(first, second);
    found.retain(|(choice, _)| choice.defined_by(Kind::Select).is_some());
    found.iter().for_each(|(choice, otherwise)| choice.replace_uses(*otherwise));
    !found.is_empty()
}

/// Whether the key only ever moves the way that its test points.
fn only_advances(nest: Loop, Bound { test, slot, key, order: (is_less, _, is_unsigned), .. }: Bound) -> bool {
    use Reduction::*;
    match Chain::of_carried(nest, slot).map(|chain| chain.update) {
        Ok(Update::Plain(reduction)) => {
            let expected = [[Max, Min], [UnsignedMax, UnsignedMin]][usize::from(is_unsigned)][usize::from(is_less)];
            key == nest.carried()[slot] && reduction == expected
        }
        Ok(Update::Compared(Extreme { is_minimum, takes_nan, .. })) => is_minimum == is_less && !takes_nan,
        _ => Selection::all(nest).iter().any(|Selection { contest, order, .. }| {
            let is_own = contest.keys.iter().flat_map(|key| &key.tests).any(|(known, _)| *known == test);
            is_own
                && order.keys == [(0, is_less)]
                && order.start.is_none()
                && !order.takes_nan
                && order.truncations.is_empty()
        }),
    }
}

impl Bound {
    fn of(test: Op, nest: Loop) -> Option<Self> {
        let (is_less, or_equal, is_unsigned) =
            Some(test).filter(|it| matches!(it.kind(), Kind::CmpI | Kind::CmpF)).and_then(ordering)?;
        let slots = |side: usize| {
            let inputs =
                slice(test.operand(side), nest.op()).into_iter().flat_map(Op::operands).chain([test.operand(side)]);
            inputs.filter_map(|input| nest.carried().iter().position(|carried| *carried == input)).collect::<Vec<_>>()
        };
        let position = (0..2).find(|side| slots(1 - side).is_empty())?;
        let (key, offer, slot) = (test.operand(position), test.operand(1 - position), *slots(position).first()?);
        Some(Self { test, slot, key, offer, order: (is_less == (position == 1), or_equal, is_unsigned) })
    }

    /// The same in a copy of its loop.
    fn within(self, nest: Loop, copy: Loop) -> Self {
        let place = nest.op().descendants().iter().position(|op| *op == self.test).expect("it is in the loop");
        Self::of(copy.op().descendants()[place], copy).expect("a copy is as its original")
    }
}
