//! What earlier iterations of a search leave for later ones, where it bears on their events.

use hetc_dialects::par::{Access, constant_bytes};
use hetc_dialects::{Builder, Kind, Mapping, Op, Predicate, Value};

use super::Search;
use crate::analysis::effects::{between, captured, is_repeatable, same_values, slice, written_buffers};
use crate::reduce::influence::Influence;
use crate::reduce::rewrite::{effects, is_lasting_read};
use crate::simplify::simplify;

/// The most operations that are repeated in place of a variable.
const MAX_REPEATED: usize = 16;

/// What keeps the events from being found ahead of the prefix.
pub enum Obstacle {
    /// It can be neither left out of a probe nor run there.
    Unfit(Op),
    /// An event depends on an element that an earlier iteration may have stored.
    Overwritten { write: Access, read: Access },
}

impl Search {
    pub fn obstacle(&self) -> Option<Obstacle> {
        let op = self.op;
        let lasting: Vec<_> = effects(op).into_iter().filter(|effect| !self.is_at_exit(*effect)).collect();
        let is_unfit = |it: &Op| match it.kind() {
            Kind::Kernel | Kind::Barrier | Kind::Shuffle => true,
            Kind::Alloc => constant_bytes(*it).is_none(),
            Kind::Print => lasting.contains(it),
            _ => is_lasting_read(*it),
        };
        let accesses = Access::within(op);
        let overwritten = |(at, load): (usize, &Access)| {
            let is_own = load.address.indices.iter().any(|index| self.is_variable(*index));
            let (_, write) = accesses.iter().enumerate().find(|(place, write)| {
                let is_later = *place > at
                    && same_values(&write.address.operands(), &load.address.operands())
                    && !between(load.op, op).any(|outer| outer.kind().is_loop());
                write.buffer() == load.buffer() && lasting.contains(&write.op) && !(is_own && is_later)
            })?;
            self.is_swayed_by(load.op.result(0), &self.running)
                .then(|| Obstacle::Overwritten { write: write.clone(), read: load.clone() })
        };
        let unfit = op.descendants().into_iter().find(is_unfit).map(Obstacle::Unfit);
        unfit.or_else(|| accesses.iter().enumerate().filter(|(_, access)| !access.writes()).find_map(overwritten))
    }

    /// The slots that change on the way, and on which events depend.
    pub fn running(&self) -> &[usize] {
        &self.running
    }

    /// If events depend only on variables such as `previous = a[i]`, has each iteration compute those itself.
    pub fn without_previous_values(self) -> Option<Self> {
        let (op, body) = (self.op, self.op.block(1));
        // A probe keeps an access within its buffer only after the check that the shape fits.
        let is_agreement = |check: Op| {
            check.operand(0).defined_by(Kind::CmpI).is_some_and(|test| Predicate::of(test) == Predicate::Eq)
        };
        let is_plain = |it: Op| !(it.kind().is_loop() || it.kind() == Kind::Check && is_agreement(it));
        if self.running.is_empty() || !op.descendants().into_iter().all(is_plain) || self.obstacle().is_some() {
            return Some(self);
        }
        let calm = self.calm_copy(Builder::before(op));
        simplify(calm.op);
        let (written, counter) = (written_buffers(op), calm.op.block(1).argument(self.counter));
        let recipe = |slot: &usize| {
            let next = calm.op.block(1).yielded()[*slot];
            let steps = slice(next, calm.op);
            let mut inputs = captured(&steps).into_iter().chain(next.definition().is_none().then_some(next));
            let is_free = steps.len() <= MAX_REPEATED
                && steps.iter().all(|step| step.kind() != Kind::Call && is_repeatable(*step, &written))
                && inputs.all(|input| input == counter || !input.is_defined_inside(calm.op));
            is_free.then_some((*slot, steps, next))
        };
        let (b, number) = (Builder::at_start(body), body.argument(self.counter));
        for (slot, steps, next) in self.running.iter().map(recipe).collect::<Option<Vec<_>>>().unwrap_or_default() {
            let previous = b.branch(b.less(b.i64(0), number), |b, has_one| {
                if !has_one {
                    return vec![op.operand(slot)];
                }
                let mut mapping = Mapping::default();
                mapping.set(counter, b.minus(number, b.i64(1)));
                b.clone_ops(&steps, &mut mapping);
                vec![mapping.get(next)]
            });
            body.argument(slot).replace_uses(previous[0]);
        }
        calm.op.erase();
        Self::of(op)
    }

    pub(super) fn find_running_slots(&mut self) {
        let (busy, body) = (self.busy(), self.op.block(1));
        let is_new =
            |slot: &usize, known: &[usize]| !known.contains(slot) && self.is_swayed_by(body.argument(*slot), known);
        let mut running = Vec::new();
        while let Some(slot) = busy.iter().find(|slot| is_new(slot, &running)) {
            running.push(*slot);
        }
        self.running = running;
    }

    /// A copy for the iterations that do not leave, in which the choices that follow from that are made.
    pub(super) fn calm_copy(&self, b: Builder) -> Self {
        let copy = self.copy(b);
        let outcome = |choice: Op| {
            let is_sure = |truth: &bool| {
                copy.leaves_unless(|case| {
                    for (condition, side) in selections_of(choice) {
                        if case.truth(condition)? != side {
                            return Ok(true);
                        }
                    }
                    Ok(!copy.reaches(case, choice)? || case.truth(choice.operand(0))? == *truth)
                })
            };
            [false, true].into_iter().find(is_sure).map(|truth| (choice, truth))
        };
        let choices = copy.op.descendants().into_iter().filter(|op| matches!(op.kind(), Kind::If | Kind::Select));
        let outside_loops = choices.filter(|op| !between(*op, copy.op).any(|outer| outer.kind().is_loop()));
        for (choice, truth) in outside_loops.filter_map(outcome).collect::<Vec<_>>() {
            choice.set_operand(0, Builder::before(choice).bool(truth));
        }
        copy
    }

    /// Whether a value bears on an iteration's event, or on what it leaves in some slots.
    fn is_swayed_by(&self, value: Value, slots: &[usize]) -> bool {
        let (past, next) = (Influence::of(self.op, [value]), self.op.block(1).yielded());
        let is_unsure = |it: Op| match it.kind() {
            Kind::Check => past.touches(it) && !self.is_at_exit(it),
            Kind::While => past.touches(it),
            _ => false,
        };
        slots.iter().chain([&self.stop]).any(|slot| past.reaches(next[*slot]))
            || self.op.descendants().into_iter().any(is_unsure)
    }
}

/// The conditions without which a selection's result is thrown away, each with the truth that keeps it.
fn selections_of(choice: Op) -> impl Iterator<Item = (Value, bool)> {
    let taker = |op: Op| match (op.kind() == Kind::Select).then(|| op.result(0).uses())?[..] {
        [(user, position @ 1..)] if user.kind() == Kind::Select => Some((user, position)),
        _ => None,
    };
    std::iter::successors(taker(choice), move |(user, _)| taker(*user)).map(|(user, at)| (user.operand(0), at == 1))
}
