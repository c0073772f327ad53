//! The scalars that a band's loops carry.
//!
//! A row's wait in arrays while the row passes from tile to tile. Those that all the loops carry must be reductions:
//! each row keeps a total of its own, and the totals are combined in order afterwards.

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};

use super::band::Band;
use crate::analysis::accumulator::{Chain, Update, ordering};
use crate::nest;
use crate::reduce::farthest;

/// Every step of a time loop has rows of its own, so these arrays could far outgrow the program's.
const MAX_BYTES: u64 = 1 << 28;

/// A result of the band.
pub struct Total {
    /// Its place among the band's slots.
    slot: usize,
    rule: Rule,
}

enum Rule {
    Plain(Reduction),
    /// It is replaced whenever this comparison finds a new extreme of the total with that number.
    Selected(Op, usize),
}

/// An array for each of the band's slots.
pub struct Carried {
    arrays: Vec<Value>,
    shape: Vec<Value>,
    /// Gives each row's totals their starts.
    pub starts: Mapping,
}

impl Total {
    pub fn all_of(band: &Band, strict_float: bool) -> Option<Vec<Self>> {
        let passes_on = |pair: &[Loop]| nest::shares_carried_values(pair[0], pair[1]);
        band.outer.windows(2).all(passes_on).then_some(())?;
        let row = band.outer[band.outer.len() - 1];
        let slot_of = |(carried, next): (Value, Value)| {
            let is_private = carried.uses().len() == 1 && next.uses().len() == 1;
            band.slots.iter().position(|slot| is_private && slot.first == carried && slot.last == next)
        };
        let slots: Vec<_> = row.carried().into_iter().zip(row.body().yielded()).map(slot_of).collect::<Option<_>>()?;
        let total = |slot: &usize| {
            let last = band.slots[*slot].last;
            let rule = match Chain::of_carried(Loop::of(last.definition()?)?, last.position()) {
                Ok(chain) if strict_float && chain.regroups_floats() => return None,
                Ok(Chain { update: Update::Plain(reduction), .. }) => Rule::Plain(reduction),
                _ => selection(band, &slots, *slot)?,
            };
            Some(Self { slot: *slot, rule })
        };
        slots.iter().map(total).collect()
    }

    /// What each row's own starts from, unless that is the band's start. If ties replace an extreme, a row that did not
    /// reach that start would pass it off as its own.
    fn start(&self, b: Builder, band: &Band) -> Option<Value> {
        let current = band.slots[self.slot].current;
        let update = match self.rule {
            Rule::Plain(reduction) => Update::Plain(reduction),
            Rule::Selected(test, _) => {
                let position = test.operands().iter().position(|operand| *operand == current)?;
                Update::comparing(test, position, true).filter(|_| ordering(test).is_some_and(|it| it.1))?
            }
        };
        match update {
            Update::Plain(reduction) => Some(b.neutrals(&[reduction], &[current])[0]),
            Update::Compared(extreme) => Some(farthest(b, extreme, current.ty())),
            Update::Assigned => None,
        }
    }

    /// Whether an offer replaces this extreme.
    fn yields_to(&self, b: Builder, band: &Band, test: Op, [kept, offer]: [Value; 2]) -> Value {
        let mut mapping = Mapping::default();
        test.operands().into_iter().for_each(|operand| mapping.set(operand, offer));
        mapping.set(band.slots[self.slot].current, kept);
        b.clone_op(test, &mut mapping).result(0)
    }
}

impl Carried {
    /// Whether the arrays are small, and a row that has found no extreme cannot win.
    pub fn suits(b: Builder, band: &Band, totals: &[Total]) -> Value {
        let most_rows = MAX_BYTES.checked_div(band.slots.iter().map(|slot| slot.first.ty().bytes()).sum());
        let fit = most_rows.map(|most| b.less(nest::iterations(b, &band.outer_trips()), b.i64(most as i64)));
        let is_safe = |(total, init): (&Total, Value)| {
            let Rule::Selected(test, _) = total.rule else { return None };
            Some(b.invert(total.yields_to(b, band, test, [init, total.start(b, band)?])))
        };
        b.all(totals.iter().zip(band.outer[0].inits()).filter_map(is_safe).chain(fit))
    }

    pub fn new(b: Builder, band: &Band, totals: &[Total]) -> Self {
        let (shape, mut starts) = (band.outer_trips(), Mapping::default());
        for (total, init) in totals.iter().zip(band.outer[0].inits()) {
            starts.set(band.slots[total.slot].first, total.start(b, band).unwrap_or(init));
        }
        let arrays = band.slots.iter().map(|slot| b.alloc("carried", &shape, slot.first.ty().bytes())).collect();
        Self { arrays, shape, starts }
    }

    pub fn home(&self, slot: usize, row: &[Value]) -> Address {
        Address::new(self.arrays[slot], row, &self.shape)
    }

    /// The band's results, once all rows have run.
    pub fn finish(&self, b: Builder, band: &Band, totals: &[Total]) -> Vec<Value> {
        let rows = b.product(&self.shape);
        b.fold(rows, &band.outer[0].inits(), |b, row, so_far| {
            let load = |(total, like): (&Total, &Value)| {
                b.load(&Address::new(self.arrays[total.slot], &[row], &[rows]), like.ty())
            };
            let own: Vec<_> = totals.iter().zip(so_far).map(load).collect();
            let combined = |(at, total): (usize, &Total)| match total.rule {
                Rule::Plain(reduction) => b.combine(&[reduction], &[so_far[at]], &[own[at]])[0],
                Rule::Selected(test, key) => {
                    b.select(totals[key].yields_to(b, band, test, [so_far[key], own[key]]), own[at], so_far[at])
                }
            };
            totals.iter().enumerate().map(combined).collect()
        })
    }
}

/// How an iteration may replace a variable.
struct Replacement {
    select: Op,
    /// The conditions around it, on whose other side the variable is kept.
    guards: Vec<(Value, bool)>,
}

impl Replacement {
    fn of(next: Value, current: Value) -> Option<Self> {
        let op = next.definition().filter(|_| next.uses().len() == 1)?;
        let sides = match op.kind() {
            Kind::Select if op.operand(2) == current => return Some(Self { select: op, guards: Vec::new() }),
            Kind::Select => [op.operand(1), op.operand(2)],
            Kind::If => [0, 1].map(|side| op.block(side).yielded()[next.position()]),
            _ => return None,
        };
        let taken = 1 - sides.iter().position(|side| *side == current)?;
        let mut found = Self::of(sides[taken], current)?;
        found.guards.push((op.operand(0), taken == 0));
        Some(found)
    }

    /// The comparison of the offer with the variable, if that is the condition or one half of it.
    fn test(&self) -> Option<Op> {
        let [condition, offer, kept] = [0, 1, 2].map(|position| self.select.operand(position));
        let halves = condition.defined_by(Kind::AndI).map(Op::operands).unwrap_or_default();
        let is_test = |test: &Op| {
            matches!(test.kind(), Kind::CmpI | Kind::CmpF)
                && ordering(*test).is_some()
                && [[offer, kept], [kept, offer]].iter().any(|it| test.operands() == it)
        };
        halves
            .into_iter()
            .filter(|half| half.uses().len() == 1)
            .chain([condition])
            .filter_map(Value::definition)
            .find(is_test)
    }
}

/// As in `if score > best { best = score; at = j; }`, where nothing else sees the test or the variables.
fn selection(band: &Band, slots: &[usize], slot: usize) -> Option<Rule> {
    let replacement = |slot: usize| Replacement::of(band.slots[slot].next, band.slots[slot].current);
    let own = replacement(slot)?;
    let condition = own.select.operand(0);
    let is_partner = |other: &Replacement| other.select.operand(0) == condition && other.guards == own.guards;
    let partners: Vec<_> = slots.iter().map(|slot| replacement(*slot).filter(is_partner)).collect();
    let (key, test) = partners.iter().enumerate().find_map(|(at, it)| Some((at, it.as_ref()?.test()?)))?;
    let is_unseen = |(user, position): (Op, usize)| {
        let at = partners.iter().position(|it| it.as_ref().is_some_and(|it| it.select == user));
        position == 0
            && at.is_some_and(|at| user.operand(2).uses().len() == 1 + own.guards.len() + usize::from(at == key))
    };
    condition.uses().into_iter().all(is_unseen).then_some(Rule::Selected(test, key))
}
