//! Loops that leave early, by `break` or `return`.
//!
//! An *event* is an iteration that leaves or fails. If no iteration's event depends on those before it, the first event
//! can be found in parallel, by a [`probe`] that has no effects and cannot fail or hang. What the iterations before it
//! do is an ordinary loop, the *prefix*. The source's own body then runs for the event alone ([`expand`]).
//! Events may depend on the [`past`] only through [`running`] values.

mod expand;
mod past;
mod probe;
mod running;

pub use expand::expand;
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};
pub use past::Obstacle;

use super::cases::{Answer, Assumed, Case, Reading, always};
use super::influence::Influence;
use super::rewrite::effects;
use crate::analysis::effects::holds;
use crate::marks;
use crate::promote_scalars::mentions::MENTIONS;

/// On an `scf.while` whose first event can be found in parallel, and whose prefix is parallel.
pub const MARK: &str = "search";

/// An `scf.while` that stands for a source `for`.
pub struct Search {
    op: Op,
    trips: Value,
    /// The slots of the iteration's number, and of the flag that ends the loop.
    counter: usize,
    stop: usize,
    /// The slots that only an iteration which leaves can change.
    quiet: Vec<usize>,
    running: Vec<usize>,
    /// The nearest such loops inside.
    inner: Vec<Search>,
    /// Whether it counts as an event that one of those leaves, as where `if at >= 0 { break; }` follows it.
    follows_inner: bool,
}

impl Search {
    pub fn of(op: Op) -> Option<Self> {
        let mut search = Self::exact(op)?;
        let carried = search.busy().into_iter().map(|slot| op.block(1).argument(slot));
        if Influence::of(op, carried).reaches(search.leaves()) && search.inner.iter().all(Self::can_be_flat) {
            search.follows_inner = true;
            search.find_quiet_slots();
        }
        search.find_running_slots();
        Some(search)
    }

    /// The operation that says whether an iteration leaves.
    pub fn exit(&self) -> Op {
        self.leaves().definition().unwrap_or(self.op)
    }

    /// The prefix if there is no event.
    pub fn whole_prefix(&self, b: Builder) -> Option<Loop> {
        self.prefix(b, b.i64(0), self.trips, &mut self.op.operands())
    }

    /// Builds the `count` iterations from `first`, none of which is an event, given and giving all that the loop carries.
    /// There is no loop if they do nothing.
    fn prefix(&self, b: Builder, first: Value, count: Value, state: &mut [Value]) -> Option<Loop> {
        let copy = self.has_prefix().then(|| if self.running.is_empty() { self.copy(b) } else { self.calm_copy(b) })?;
        let (op, busy) = (copy.op, copy.busy());
        // With running values the checks stay, for the scan's first passes to rely on.
        if self.running.is_empty() {
            let checks = op.descendants().into_iter().filter(|it| it.kind() == Kind::Check);
            let needless: Vec<_> = effects(op).into_iter().filter(|it| copy.is_at_exit(*it)).chain(checks).collect();
            needless.into_iter().for_each(Op::erase);
        }
        let pick = |values: &[Value]| busy.iter().map(|slot| values[*slot]).collect::<Vec<_>>();
        let prefix = b.for_(count, &pick(state), |b, step, carried| {
            let mut arguments = state.to_vec();
            busy.iter().zip(carried).for_each(|(slot, value)| arguments[*slot] = *value);
            (arguments[self.counter], arguments[self.stop]) = (b.plus(first, step), b.bool(false));
            pick(&b.absorb_block(op.block(1), &arguments))
        });
        for name in [marks::VARIABLES, MENTIONS] {
            let all = op.attr(name).map(Attr::as_array).filter(|all| all.len() == op.result_count());
            all.inspect(|all| prefix.op().set_attr(name, Attr::array(busy.iter().map(|slot| all[*slot]))));
        }
        op.erase();
        busy.iter().zip(prefix.op().results()).for_each(|(slot, result)| state[*slot] = result);
        Some(prefix)
    }

    /// With no events but the iterations that leave or fail.
    fn exact(op: Op) -> Option<Self> {
        let test = Some(op).filter(|op| op.kind() == Kind::While)?.block(0);
        let (passed, next) = (test.yielded(), op.block(1).yielded());
        let [goes_on, has_more] = passed[0].defined_by(Kind::AndI)?.operands()[..] else { return None };
        let bound = has_more.defined_by(Kind::CmpI).filter(|bound| Predicate::of(*bound) == Predicate::Slt)?;
        let slot_of = |value: Value| test.arguments().iter().position(|argument| *argument == value);
        let (stop, counter, trips) = (slot_of(goes_on.negation_of()?)?, slot_of(bound.operand(0))?, bound.operand(1));
        let step = next[counter].defined_by(Kind::AddI)?;
        let is_counted = passed[1..] == test.arguments()
            && test.statements().iter().all(|op| op.kind().is_pure())
            && !trips.is_defined_inside(op)
            && trips.ty() == Type::i64()
            && (step.operand(0), step.operand(1).as_int()) == (op.block(1).argument(counter), Some(1))
            && [counter, stop].iter().all(|slot| op.operand(*slot).as_int() == Some(0));
        let inner = is_counted.then(|| within(op.block(1)))?;
        let mut search =
            Self { op, trips, counter, stop, quiet: Vec::new(), running: Vec::new(), inner, follows_inner: false };
        search.find_quiet_slots();
        Some(search)
    }

    fn find_quiet_slots(&mut self) {
        self.quiet = (0..self.op.result_count()).filter(|slot| self.is_quiet(*slot)).collect();
    }

    /// Whether a probe could run all of its iterations side by side, and do without its results.
    fn can_be_flat(&self) -> bool {
        probe::is_modest(self.trips) && self.busy().is_empty() && self.op.result(self.counter).is_unused()
    }

    fn inner_leaves(&self, case: &Case<&dyn Fn(Value) -> Reading>, inner: &Self) -> Answer<bool> {
        Ok(self.reaches(case, inner.op)? && case.truth(inner.runs())? && case.truth(inner.leaves())?)
    }

    fn has_prefix(&self) -> bool {
        !self.busy().is_empty() || effects(self.op).into_iter().any(|effect| !self.is_at_exit(effect))
    }

    fn copy(&self, b: Builder) -> Self {
        Self::of(b.clone_op(self.op, &mut Mapping::default())).expect("a copy is as its original")
    }

    fn leaves(&self) -> Value {
        self.op.block(1).yielded()[self.stop]
    }

    /// Whether the loop runs at all, as a condition to reason with.
    fn runs(&self) -> Value {
        self.op.block(0).yielded()[0]
    }

    /// The slots that change on the way, apart from the counter.
    fn busy(&self) -> Vec<usize> {
        (0..self.op.result_count()).filter(|slot| *slot != self.counter && !self.quiet.contains(slot)).collect()
    }

    /// Whether a value differs in each iteration.
    fn is_variable(&self, value: Value) -> bool {
        let shifted = value.definition().filter(|op| matches!(op.kind(), Kind::AddI | Kind::SubI));
        value == self.op.block(1).argument(self.counter)
            || shifted.is_some_and(|op| {
                (0..2)
                    .any(|side| !op.operand(1 - side).is_defined_inside(self.op) && self.is_variable(op.operand(side)))
            })
    }

    fn is_quiet(&self, slot: usize) -> bool {
        let (old, new) = (self.op.block(1).argument(slot), self.op.block(1).yielded()[slot]);
        self.leaves_unless(|case| match old.ty() == Type::bool() {
            true => Ok(case.truth(new)? == case.truth(old)?),
            false => Ok(case.outcome(new)? == case.outcome(old)?),
        })
    }

    /// Whether only an iteration that leaves can reach the operation.
    fn is_at_exit(&self, op: Op) -> bool {
        let inner = self.inner.iter().find(|inner| inner.op.contains(op));
        inner.is_none_or(|inner| inner.is_at_exit(op)) && self.leaves_unless(|case| Ok(!self.reaches(case, op)?))
    }

    fn reaches(&self, case: &Case<&dyn Fn(Value) -> Reading>, op: Op) -> Answer<bool> {
        match self.inner.iter().find(|inner| inner.op.contains(op)) {
            Some(inner) => {
                Ok(case.reaches(inner.op, self.op)? && case.truth(inner.runs())? && inner.reaches(case, op)?)
            }
            None => case.reaches(op, self.op),
        }
    }

    /// Whether a claim holds of every iteration that does not leave.
    fn leaves_unless(&self, claim: impl Fn(&Case<&dyn Fn(Value) -> Reading>) -> Answer<bool>) -> bool {
        let read = |value| self.read(value, true).unwrap_or(Reading::Plain);
        always(|assumed: &Assumed| {
            let case = Case::new(assumed, &read as &dyn Fn(Value) -> Reading);
            for inner in self.inner.iter().filter(|_| self.follows_inner) {
                if self.inner_leaves(&case, inner)? {
                    return Ok(true);
                }
            }
            Ok(case.truth(self.leaves())? || claim(&case)?)
        })
    }

    /// An inner loop's quiet slots end as its last iteration leaves them, which found them as they started.
    fn read(&self, value: Value, is_outermost: bool) -> Option<Reading> {
        let (body, slot) = (self.op.block(1), value.position());
        if value == body.argument(self.stop) {
            return Some(Reading::Known(false));
        }
        if !is_outermost && self.quiet.contains(&slot) {
            if value == body.argument(slot) {
                return Some(Reading::Same(self.op.operand(slot)));
            } else if value == self.op.result(slot) {
                return Some(Reading::Choice(self.runs(), [body.yielded()[slot], self.op.operand(slot)]));
            }
        }
        self.inner.iter().find_map(|inner| inner.read(value, false))
    }
}

/// Those that a block holds outside any other loop.
fn within(block: Block) -> Vec<Search> {
    let each = |op: Op| match op.kind() {
        Kind::If if holds(op, &[Kind::While]) => op.blocks().into_iter().flat_map(within).collect(),
        _ => Vec::from_iter(Search::exact(op)),
    };
    block.iter().flat_map(each).collect()
}
