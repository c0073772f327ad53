//! Argmin and its kin: variables that all take an iteration's values if its *keys* beat theirs, and else stay.
//!
//! Those variables are the *state*. No spelling is matched. The body is tried in each way that the keys can compare, and
//! must act as one [`order`] says. Only one iteration then shows in the result, so a reduction finds that *winner*, and
//! the source's own body runs for it alone ([`expand`]).

mod columns;
mod expand;
mod likeness;
mod offers;
pub mod opposites;
mod order;
mod passes;
mod rehearsal;

pub use expand::expand;
use hetc_dialects::{Block, Kind, Loop, Op, Value};
use likeness::Likeness;
use order::Order;

use super::influence::Influence;
use super::rewrite::effects;
use crate::analysis::accumulator::{Chain, ordering};
use crate::analysis::effects::{holds, is_repeatable, slice, written_buffers};

const MAX_KEYS: usize = 3;

pub struct Selection {
    /// Which of the loop's carried values are the state.
    pub slots: Vec<usize>,
    contest: Contest,
    order: Order,
}

/// Where the state meets what an iteration offers.
struct Contest {
    nest: Loop,
    /// The body of the innermost loop that carries the state.
    site: Block,
    /// The state as the site receives it. It leaves in the same positions.
    held: Vec<Value>,
    influence: Influence,
    keys: Vec<Key>,
    /// The checks of the state itself, as for `a[best]`.
    checks: Vec<Op>,
}

struct Key {
    /// As the state has it, and as the iteration does.
    held: Value,
    offered: Value,
    is_unsigned: Option<bool>,
    /// The comparisons, minima and maxima of the two, each with the position of the state's.
    tests: Vec<(Op, usize)>,
}

impl Selection {
    pub fn all(nest: Loop) -> Vec<Self> {
        let (carried, next) = (nest.carried(), nest.body().yielded());
        let mut pending: Vec<_> = (0..carried.len()).filter(|slot| Chain::of_carried(nest, *slot).is_err()).collect();
        if pending.is_empty() || !holds(nest.op(), &[Kind::Select, Kind::If]) {
            return Vec::new();
        }
        let influences: Vec<_> = carried.iter().map(|value| Influence::of(nest.op(), [*value])).collect();
        let are_tied = |x: usize, y: usize| influences[x].reaches(next[y]) || influences[y].reaches(next[x]);
        let mut found = Vec::new();
        while let Some(first) = pending.pop() {
            let mut slots = vec![first];
            while let Some(tied) =
                (0..carried.len()).find(|slot| !slots.contains(slot) && slots.iter().any(|it| are_tied(*it, *slot)))
            {
                slots.push(tied);
            }
            pending.retain(|slot| !slots.contains(slot));
            found.extend(Self::of(nest, slots));
        }
        found
    }

    fn of(nest: Loop, slots: Vec<usize>) -> Option<Self> {
        let contest = Contest::of(nest, &slots)?;
        let order = Order::of(&contest).filter(|_| rehearsal::is_possible(nest, &slots))?;
        Some(Self { slots, contest, order })
    }
}

impl Contest {
    fn of(nest: Loop, slots: &[usize]) -> Option<Self> {
        let state: Vec<_> = slots.iter().map(|slot| nest.carried()[*slot]).collect();
        let influence = Influence::of(nest.op(), state.clone());
        let mut held = state;
        while let Some(inner) = carried_through(&held, &influence) {
            held = inner;
        }
        let mut contest = Self { nest, site: held[0].block(), held, influence, keys: Vec::new(), checks: Vec::new() };
        let ops = nest.op().descendants();
        for op in ops.iter().copied() {
            contest.admit(op)?;
        }
        let is_unaffected = effects(nest.op()).into_iter().all(|op| !contest.influence.touches(op));
        is_unaffected.then_some(contest)
    }

    /// Notes what an operation does with the state. `None` if that cannot be left out of the search for the winner.
    fn admit(&mut self, op: Op) -> Option<()> {
        if !self.influence.touches(op) || op.kind().is_terminator() {
            return Some(());
        }
        op.ancestor_in(self.site)?;
        match op.kind() {
            Kind::Check if self.influence.reaches(op.operand(0)) => {
                self.checks.push(op);
                self.sole_source(op.operand(0)).map(drop)
            }
            Kind::For => {
                (op.operand(1).is_constant() || !op.operand(1).is_defined_inside(self.nest.op())).then_some(())
            }
            Kind::Check | Kind::Load | Kind::If => Some(()),
            _ if compares(op) => self.admit_test(op),
            kind => kind.is_pure().then_some(()),
        }
    }

    fn admit_test(&mut self, test: Op) -> Option<()> {
        let Some(position) = (0..2).find(|side| !self.influence.reaches(test.operand(1 - side))) else {
            return Some(());
        };
        let (held, offered) = (test.operand(position), test.operand(1 - position));
        let is_choice = !matches!(test.kind(), Kind::CmpI | Kind::CmpF);
        // What is compared within the computing of a key, or with what never changes, is no key.
        let is_inner = test.ancestors().find(|outer| outer.kind().is_loop()) != Some(self.site.owner());
        if !self.influence.reaches(held)
            || !offered.is_defined_inside(self.nest.op())
            || is_inner
            || is_choice && !self.held.contains(&held)
        {
            return Some(());
        }
        let is_unsigned = match is_choice {
            true => Some(matches!(test.kind(), Kind::MinUI | Kind::MaxUI)),
            false => ordering(test).map(|ordering| ordering.2),
        };
        let are_equal = |x, y| Likeness::within_iteration(self.nest).holds(x, y);
        let Some(key) = self.keys.iter_mut().find(|key| are_equal(key.held, held)) else {
            self.keys.push(Key { held, offered, is_unsigned, tests: vec![(test, position)] });
            return (self.keys.len() <= MAX_KEYS && offered.ty().bits() <= 64).then_some(());
        };
        key.tests.push((test, position));
        key.is_unsigned = key.is_unsigned.or(is_unsigned);
        (are_equal(key.offered, offered) && is_unsigned.is_none_or(|it| key.is_unsigned == Some(it))).then_some(())
    }

    /// If arithmetic and loads give the value from one part of the state and from what never changes, that part.
    fn sole_source(&self, value: Value) -> Option<usize> {
        let (ops, written) = (slice(value, self.nest.op()), written_buffers(self.nest.op()));
        let inputs = ops.iter().flat_map(|op| op.operands()).chain([value]);
        let mut sources = inputs.filter(|it| it.definition().is_none() && it.is_defined_inside(self.nest.op()));
        let first = sources.next().filter(|first| sources.all(|other| other == *first))?;
        self.held.iter().position(|held| *held == first).filter(|_| ops.iter().all(|op| is_repeatable(*op, &written)))
    }

    /// Whether a key is computed from this part of the state.
    fn gives(&self, part: usize, key: &Key) -> bool {
        Influence::of(self.nest.op(), [self.held[part]]).reaches(key.held)
    }

    fn next(&self, part: usize) -> Value {
        next_of(self.held[part])
    }
}

fn compares(op: Op) -> bool {
    use Kind::*;
    matches!(op.kind(), CmpI | CmpF | MinSI | MaxSI | MinUI | MaxUI | MinNumF | MaxNumF)
}

/// What an `scf.for`'s body passes on for a value that it carries.
fn next_of(carried: Value) -> Value {
    carried.block().yielded()[carried.position() - 1]
}

/// If a loop's body only passes the state through one inner loop, perhaps under conditions: the state in that.
fn carried_through(held: &[Value], influence: &Influence) -> Option<Vec<Value>> {
    let mut next: Vec<_> = held.iter().map(|value| next_of(*value)).collect();
    loop {
        let op = next[0].definition().filter(|op| !influence.decides(*op))?;
        next.iter().all(|value| value.definition() == Some(op) && value.uses().len() == 1).then_some(())?;
        let pick = |values: Vec<Value>| next.iter().map(|value| values[value.position()]).collect::<Vec<_>>();
        if op.kind() == Kind::If {
            let [then, otherwise] = [0, 1].map(|side| pick(op.block(side).yielded()));
            next = if otherwise == held { then } else { (then == held).then_some(otherwise)? };
        } else {
            let inner = Loop::of(op).filter(|inner| !inner.is_parallel() && pick(inner.inits()) == held)?;
            return Some(pick(inner.carried()));
        }
    }
}
