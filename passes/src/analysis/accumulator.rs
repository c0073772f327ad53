//! Recognises reductions by following an accumulator's value forward.
//!
//! Its *chain* is the values that equal the accumulator combined with terms that do not depend on it. If the
//! chain is all that sees the accumulator, any part of the loop can run from a neutral value.

use hetc_dialects::par::Reduction;
use hetc_dialects::{FloatPredicate, Kind, Loop, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use super::effects::{has_side_effects, holds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Plain(Reduction),
    /// A minimum or maximum of floats, spelt as a comparison.
    Compared(Extreme),
    /// The old value is kept or replaced, and never read.
    Assigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extreme {
    pub is_minimum: bool,
    /// Whether an equal value replaces the accumulator, which shows in the sign of a zero.
    pub takes_ties: bool,
    /// Whether a NaN replaces the accumulator, and anything replaces a NaN.
    pub takes_nan: bool,
}

pub struct Chain {
    pub update: Update,
    pub values: IndexSet<Value>,
    /// The uses at which the chain ends.
    pub sinks: Vec<(Op, usize)>,
    /// Each selection that compares, and the value that it offers.
    pub offers: Vec<(Op, Value)>,
}

impl Update {
    /// What it is to give a flag this value, if that is a constant.
    pub fn setting(flag: Value) -> Option<Self> {
        let constant = flag.as_int().filter(|_| flag.ty() == Type::bool())?;
        Some(Self::Plain(if constant == 0 { Reduction::And } else { Reduction::Or }))
    }

    /// What it is to take one operand of a comparison in place of the other, which is at `position`.
    pub fn comparing(test: Op, position: usize, takes_if_true: bool) -> Option<Self> {
        let (is_less, or_equal, is_unsigned) = ordering(test)?;
        let is_minimum = (is_less == (position == 1)) == takes_if_true;
        Some(match (test.kind() == Kind::CmpF, is_unsigned, is_minimum) {
            (true, ..) => {
                Self::Compared(Extreme { is_minimum, takes_ties: or_equal == takes_if_true, takes_nan: !takes_if_true })
            }
            (_, true, true) => Self::Plain(Reduction::UnsignedMin),
            (_, true, false) => Self::Plain(Reduction::UnsignedMax),
            (_, false, true) => Self::Plain(Reduction::Min),
            (_, false, false) => Self::Plain(Reduction::Max),
        })
    }
}

impl Extreme {
    /// The test that an offer which is a number must pass against the accumulator.
    pub fn predicate(self) -> FloatPredicate {
        use FloatPredicate::*;
        [[Ogt, Oge], [Olt, Ole]][usize::from(self.is_minimum)][usize::from(self.takes_ties)]
    }
}

impl Chain {
    /// The chain of a loop's carried value, or the operation that spoils it.
    pub fn of_carried(nest: Loop, slot: usize) -> Result<Self, Op> {
        let end = nest.body().terminator();
        let chain = Self::trace(nest.carried()[slot], |user, position| user == end && position == slot, nest.op())?;
        if chain.sinks.is_empty() && chain.update != Update::Assigned { Err(end) } else { Ok(chain) }
    }

    /// Follows `start` within `nest` to the uses that `is_sink` accepts.
    pub fn trace(start: Value, is_sink: impl Fn(Op, usize) -> bool, nest: Op) -> Result<Self, Op> {
        let mut chain =
            Self { update: Update::Assigned, values: IndexSet::from([start]), sinks: Vec::new(), offers: Vec::new() };
        // Each operation with the operands that must, and must not, be in the chain.
        let mut steps = Vec::new();
        let mut next = 0;
        while let Some(value) = chain.values.get_index(next).copied() {
            next += 1;
            for (user, position) in value.uses() {
                if is_sink(user, position) {
                    chain.sinks.push((user, position));
                    continue;
                }
                let step = Step::of(user, position, nest).ok_or(user)?;
                chain.values.extend(&step.results);
                steps.push((user, step));
            }
        }
        let mut updates = steps.iter().filter_map(|(user, step)| Some((*user, step.update?)));
        chain.update = updates.next().map_or(Update::Assigned, |first| first.1);
        if let Some((user, _)) = updates.find(|(_, update)| *update != chain.update) {
            return Err(user);
        }
        chain.offers = steps.iter().filter_map(|(_, step)| step.offer).collect();
        for (user, step) in &steps {
            let is_offered = |value: &Value| chain.offers.contains(&(*user, *value));
            let is_lost = step.merged.iter().any(|value| !chain.values.contains(value) && !is_offered(value));
            if step.terms.iter().any(|term| chain.values.contains(term)) || is_lost && chain.update != Update::Assigned
            {
                return Err(*user);
            }
        }
        Ok(chain)
    }

    /// Whether the parts would round differently from the whole.
    pub fn regroups_floats(&self) -> bool {
        self.values[0].ty().is_float() && matches!(self.update, Update::Plain(Reduction::Add | Reduction::Mul))
    }
}

/// What one use does with a value of the chain.
#[derive(Default)]
struct Step {
    update: Option<Update>,
    results: Vec<Value>,
    /// The alternatives that become the results.
    merged: Vec<Value>,
    /// What is combined in.
    terms: Vec<Value>,
    offer: Option<(Op, Value)>,
}

impl Step {
    fn of(user: Op, position: usize, nest: Op) -> Option<Self> {
        let others = || {
            user.operands().into_iter().enumerate().filter(|(at, _)| *at != position).map(|(_, term)| term).collect()
        };
        let plain = |reduction| {
            Some(Self {
                update: Some(Update::Plain(reduction)),
                results: user.results(),
                terms: others(),
                ..Self::default()
            })
        };
        match user.kind() {
            Kind::SubI | Kind::SubF if position == 1 => None,
            Kind::Fma if position == 2 => plain(Reduction::Add),
            Kind::Select if position > 0 => {
                Some(Self { results: user.results(), merged: user.operands().split_off(1), ..Self::default() })
            }
            Kind::CmpI | Kind::CmpF => Self::comparison(user, position),
            Kind::If => Self::short_circuit(user),
            Kind::For | Kind::ParFor | Kind::While => Self::slot(user, user, position),
            Kind::Yield | Kind::ParYield | Kind::Condition => {
                Self::slot(user.parent().filter(|owner| *owner != nest)?, user, position)
            }
            kind => plain(Reduction::of(kind)?),
        }
    }

    /// The value passes into, round or out of a branch or an inner loop.
    fn slot(owner: Op, user: Op, position: usize) -> Option<Self> {
        let from_end = user.operand_count() - position;
        let pick = |values: Vec<Value>| values.get(values.len().checked_sub(from_end)?).copied();
        let mut step = Self { results: vec![pick(owner.results())?], ..Self::default() };
        for block in owner.blocks() {
            step.merged.push(pick(block.yielded())?);
            step.results.extend(pick(block.arguments()));
        }
        if owner.kind() != Kind::If {
            step.merged.push(pick(owner.operands())?);
        }
        Some(step)
    }

    /// `all && test` or `any || test`, where the test needs a branch. Running it needlessly must do no harm.
    fn short_circuit(branch: Op) -> Option<Self> {
        let [then, otherwise] = [0, 1].map(|side| branch.block(side).yielded());
        let (reduction, term) = match (&then[..], &otherwise[..]) {
            ([term], [constant]) if constant.as_int() == Some(0) => (Reduction::And, *term),
            ([constant], [term]) if constant.as_int() == Some(-1) => (Reduction::Or, *term),
            _ => return None,
        };
        let is_harmless = !has_side_effects(branch) && !holds(branch, &[Kind::Check, Kind::While]);
        (is_harmless && term.ty() == branch.operand(0).ty()).then(|| Self {
            update: Some(Update::Plain(reduction)),
            results: branch.results(),
            terms: vec![term],
            ..Self::default()
        })
    }

    /// The accumulator is compared with an offer, only to select between the two.
    fn comparison(test: Op, position: usize) -> Option<Self> {
        let (accumulator, offer) = (test.operand(position), test.operand(1 - position));
        let sole_user = |value: Value| if let [user] = value.users()[..] { Some(user) } else { None };
        // Other conditions may stand in the way of taking the offer, but may not force it.
        let (mut condition, mut is_negated, mut gates) = (test.result(0), false, Vec::new());
        let select = loop {
            let user = sole_user(condition)?;
            match user.kind() {
                Kind::Select if user.operand(0) == condition => break user,
                Kind::AndI | Kind::OrI => gates.push((user.kind() == Kind::AndI) != is_negated),
                _ if user.results().first()?.negation_of() == Some(condition) => is_negated = !is_negated,
                _ => return None,
            }
            condition = user.result(0);
        };
        let sides = (select.operand(1), select.operand(2));
        let takes_if_true = (sides == (offer, accumulator)) != is_negated;
        if sides != (offer, accumulator) && sides != (accumulator, offer)
            || gates.iter().any(|gate| *gate != takes_if_true)
        {
            return None;
        }
        let update = Update::comparing(test, position, takes_if_true)?;
        Some(Self { update: Some(update), terms: vec![offer], offer: Some((select, offer)), ..Self::default() })
    }
}

/// Whether a comparison says "less", whether it admits equality, and whether it is unsigned.
pub fn ordering(test: Op) -> Option<(bool, bool, bool)> {
    use {FloatPredicate::*, Predicate::*};
    if test.kind() == Kind::CmpF {
        let predicate = FloatPredicate::of(test).filter(|predicate| !matches!(predicate, Oeq | Une))?;
        return Some((matches!(predicate, Olt | Ole), matches!(predicate, Ole | Oge), false));
    }
    let predicate = Some(Predicate::of(test)).filter(|predicate| !matches!(predicate, Eq | Ne))?;
    Some((
        matches!(predicate, Slt | Sle | Ult | Ule),
        matches!(predicate, Sle | Sge | Ule | Uge),
        matches!(predicate, Ult | Ule | Ugt | Uge),
    ))
}
