//! Finds the order by which a loop selects, by trying each that its keys allow against every way they can compare.

use std::cmp::Ordering;

use hetc_dialects::{FloatPredicate, Kind, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use super::Contest;
use super::likeness::Likeness;
use crate::analysis::accumulator::ordering;
use crate::analysis::linear::Ranges;
use crate::reduce::cases::{Answer, Assumed, Case, Outcome, Reading, always};

/// For each key, how the iteration's compares with the state's. `None` if either is a NaN.
pub type Relations = Vec<Option<Ordering>>;

/// An iteration is *eligible* if it meets the conditions that do not concern the state.
#[derive(Clone, Default)]
pub struct Order {
    /// The keys from the most significant on, each with whether less is better. With none, only the start wins.
    pub keys: Vec<(usize, bool)>,
    pub takes_ties: bool,
    /// A test, and its outcome, by which the first eligible iteration is taken whatever its keys.
    pub start: Option<(Value, bool)>,
    /// Whether a NaN in the first key, on either side, changes the state.
    pub takes_nan: bool,
    /// The keys that are not kept or taken with the rest on a tie, which shows in the sign of a zero.
    pub loose_keys: IndexSet<usize>,
    /// Whether some iterations are not eligible.
    pub is_gated: bool,
    /// Each part of the state, with each value that it may take.
    pub offers: IndexSet<(usize, Value)>,
    /// The truncations that must lose nothing, each with the widening that undoes it.
    pub truncations: IndexSet<(Kind, Op)>,
    /// A part of the state that changes exactly when an iteration wins by its last key.
    pub witness: usize,
}

impl Order {
    pub(super) fn of(contest: &Contest) -> Option<Self> {
        let starts = [None].into_iter().chain(starts(contest).into_iter().map(Some));
        for (start, keys) in
            starts.flat_map(|start| rankings(contest.keys.len()).into_iter().map(move |it| (start, it)))
        {
            let is_witness = |part: &usize| {
                let gives_last_key = keys.last().is_none_or(|(key, _)| contest.gives(*part, &contest.keys[*key]));
                contest.held[*part].ty() != Type::bool() && gives_last_key
            };
            let is_possible = !keys.is_empty() || start.is_some_and(|(test, _)| contest.influence.reaches(test));
            let Some(witness) = (0..contest.held.len()).find(is_witness).filter(|_| is_possible) else { continue };
            for (takes_ties, takes_nan) in [(false, false), (true, false), (false, true), (true, true)] {
                let mut order = Self { keys: keys.clone(), takes_ties, start, witness, ..Self::default() };
                let each = |relations: &Relations| {
                    (0..=usize::from(start.is_some())).all(|is_unset| {
                        always(|assumed| match order.is_kept(contest, assumed, relations, is_unset > 0, takes_nan) {
                            Err(condition) if contest.influence.reaches(condition) => Ok(false),
                            answer => answer,
                        })
                    })
                };
                if all_relations(contest).iter().all(each) {
                    return Some(order);
                }
            }
        }
        None
    }

    /// Every key ties but the last, which is better.
    pub fn closest_win(&self) -> Relations {
        let mut relations = vec![Some(Ordering::Equal); self.keys.len()];
        self.keys.last().inspect(|(key, is_minimum)| relations[*key] = Some(better(*is_minimum)));
        relations
    }

    /// Whether the body acts as the order says, in one case. Notes what it learns.
    fn is_kept(
        &mut self,
        contest: &Contest,
        assumed: &Assumed,
        relations: &Relations,
        is_unset: bool,
        takes_nan: bool,
    ) -> Answer<bool> {
        let (start, closest, mut clearest) = (self.start, self.closest_win(), relations.clone());
        self.keys.iter().for_each(|(key, is_minimum)| clearest[*key] = Some(better(*is_minimum)));
        let (first_key, wins_unset) = (self.keys.first().map(|key| key.0), self.keys.is_empty());
        let [actual, closest_win, clear_win] = [(relations, is_unset), (&closest, wins_unset), (&clearest, wins_unset)]
            .map(|(relations, is_unset)| Case::new(assumed, move |it| read(contest, it, relations, start, is_unset)));
        let held = |part: usize| Outcome::Value(contest.held[part]);
        let is_eligible = closest_win.outcome(contest.next(self.witness))? != held(self.witness);
        let is_nan = first_key.is_some_and(|key| relations[key].is_none());
        let takes = is_eligible && (is_unset || if is_nan { takes_nan } else { self.prefers(relations) });
        self.is_gated |= !is_eligible;
        self.takes_nan |= takes && is_nan && !is_unset;

        let mut taken = Vec::new();
        for part in 0..contest.held.len() {
            if let Some((_, unset)) = start.filter(|(test, _)| *test == contest.held[part]) {
                let stays_unset = actual.truth(contest.next(part))? == unset;
                if stays_unset != (is_unset && !is_eligible) {
                    return Ok(false);
                }
                continue;
            }
            let (found, offered) = (actual.outcome(contest.next(part))?, clear_win.outcome(contest.next(part))?);
            if let (true, Outcome::Value(offer)) = (is_eligible, offered) {
                if contest.influence.reaches(offer) {
                    return Ok(false);
                }
                self.offers.insert((part, offer));
                taken.push((contest.held[part], offer));
            }
            let is_taken = is_eligible && are_alike(contest, found, offered);
            if takes && is_taken || !takes && found == held(part) {
                continue;
            }
            let key = contest.keys.iter().position(|key| key.held == contest.held[part]);
            match key.filter(|_| is_eligible && !is_unset) {
                Some(key) if relations[key] == Some(Ordering::Equal) && (is_taken || found == held(part)) => {
                    self.loose_keys.insert(key);
                }
                Some(key) if Some(key) == first_key && is_nan && is_taken => self.takes_nan = true,
                _ => return Ok(false),
            }
        }
        // A state that is unset may be out of bounds.
        for check in contest.checks.iter().filter(|_| is_unset) {
            if actual.reaches(*check, contest.site.owner())? {
                return Ok(false);
            }
        }
        Ok(!is_eligible || *relations != clearest || self.takes_keys(contest, taken))
    }

    fn prefers(&self, relations: &Relations) -> bool {
        let decisive = self.keys.iter().find(|(key, _)| relations[*key] != Some(Ordering::Equal));
        decisive.map_or(self.takes_ties, |(key, is_minimum)| relations[*key] == Some(better(*is_minimum)))
    }

    /// Whether the state has the iteration's keys once it has taken these values.
    fn takes_keys(&mut self, contest: &Contest, taken: Vec<(Value, Value)>) -> bool {
        let mut likeness = Likeness::after_taking(contest.nest, taken);
        let holds = contest.keys.iter().all(|key| likeness.holds(key.held, key.offered));
        self.truncations.extend(likeness.undone);
        holds
    }
}

/// The outcome of a comparison whose operand at `position` is the state's key.
pub fn outcome_of(test: Op, position: usize, relation: Option<Ordering>) -> bool {
    let relation = relation.map(|relation| if position == 1 { relation } else { relation.reverse() });
    if let Some((is_less, or_equal, _)) = ordering(test) {
        return relation == Some(better(is_less)) || or_equal && relation == Some(Ordering::Equal);
    }
    let tests_equality = match test.kind() {
        Kind::CmpF => FloatPredicate::of(test) == Some(FloatPredicate::Oeq),
        _ => Predicate::of(test) == Predicate::Eq,
    };
    tests_equality == (relation == Some(Ordering::Equal))
}

fn read(
    contest: &Contest,
    value: Value,
    relations: &Relations,
    start: Option<(Value, bool)>,
    is_unset: bool,
) -> Reading {
    if let Some((_, unset)) = start.filter(|(test, _)| *test == value) {
        return Reading::Known(unset == is_unset);
    }
    let mut tests =
        contest.keys.iter().zip(relations).flat_map(|(key, it)| key.tests.iter().map(move |test| (test, *it)));
    match tests.find(|((test, _), _)| value.definition() == Some(*test)) {
        Some(((test, position), relation)) if matches!(test.kind(), Kind::CmpI | Kind::CmpF) => {
            Reading::Known(outcome_of(*test, *position, relation))
        }
        Some(((test, position), relation)) => {
            let wanted = better(matches!(test.kind(), Kind::MinSI | Kind::MinUI | Kind::MinNumF));
            Reading::Same(test.operand(if relation.is_none_or(|it| it == wanted) { 1 - position } else { *position }))
        }
        None if contest.influence.reaches(value) => Reading::Plain,
        None => Reading::Whole,
    }
}

fn better(is_minimum: bool) -> Ordering {
    if is_minimum { Ordering::Less } else { Ordering::Greater }
}

fn are_alike(contest: &Contest, left: Outcome, right: Outcome) -> bool {
    left == right
        || matches!((left, right), (Outcome::Value(x), Outcome::Value(y)) if Likeness::within_iteration(contest.nest).holds(x, y))
}

/// The tests that might say that nothing has been taken yet: those of the state alone, and of the first iteration.
fn starts(contest: &Contest) -> Vec<(Value, bool)> {
    let (nest, ranges) = (contest.nest, Ranges::default());
    let tests =
        contest.site.owner().descendants().into_iter().filter(|op| matches!(op.kind(), Kind::CmpI | Kind::CmpF));
    let flags = contest.held.iter().copied().filter(|held| held.ty() == Type::bool());
    let is_of_state = |test: &Value| {
        contest.sole_source(*test).is_some() && test.users().iter().any(|user| user.kind() != Kind::Check)
    };
    let of_state = tests.clone().map(|test| test.result(0)).chain(flags).filter(is_of_state);
    let of_first = tests.filter(|test| test.kind() == Kind::CmpI && contest.site == nest.body()).filter_map(|test| {
        let truth = [Predicate::Ne, Predicate::Eq].iter().position(|it| *it == Predicate::of(test))? == 1;
        let distance = ranges.expansion(test.operand(0)).plus(&ranges.expansion(test.operand(1)), -1);
        let is_counter = matches!(distance.terms[..], [(atom, 1 | -1)] if atom == nest.counters()[0]);
        (is_counter && distance.constant == 0 && test.operand(0).ty() == Type::i64()).then(|| (test.result(0), truth))
    });
    of_state.flat_map(|test| [(test, true), (test, false)]).chain(of_first).collect()
}

/// Each order of so many keys, with each choice of their directions.
fn rankings(count: usize) -> Vec<Vec<(usize, bool)>> {
    (0..count).fold(vec![Vec::new()], |known, _| {
        let choices = (0..count).flat_map(|key| [(key, true), (key, false)]);
        let longer = known.iter().flat_map(|first| choices.clone().map(move |next| (first, next)));
        let is_new = |(first, next): &(&Vec<(usize, bool)>, (usize, bool))| first.iter().all(|it| it.0 != next.0);
        longer.filter(is_new).map(|(first, next)| [first.as_slice(), &[next]].concat()).collect()
    })
}

fn all_relations(contest: &Contest) -> Vec<Relations> {
    let all = [Some(Ordering::Less), Some(Ordering::Greater), Some(Ordering::Equal), None];
    contest.keys.iter().fold(vec![Vec::new()], |known, key| {
        let own = &all[..3 + usize::from(key.held.ty().is_float())];
        known.iter().flat_map(|first| own.iter().map(move |next| [first.as_slice(), &[*next]].concat())).collect()
    })
}
