//! Finishes a step's pivot, or the cells of its lines at one position, in a thread's registers.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Mapping, Op, Predicate, Value};

use super::form::Form;
use super::rule::{Given, Regions, Role, Rule};

/// A layer, and the one region that tells a step's pivot, its line down the column and its line along the row apart.
pub type Cell = (usize, Regions);

/// The stores so far, in order.
#[derive(Default)]
pub struct Finished(Vec<(Op, Cell, Value)>);

/// What the rules read.
pub struct Inputs<'a> {
    /// The positions of the step and of the line's cells, which is the step's for the pivot.
    pub positions: [Value; 2],
    /// A cell before this stage.
    pub raw: &'a dyn Fn(Builder, Cell) -> Value,
    pub given: GivenByRule<'a>,
}

/// As [`Given`], for all but cells. Its last argument gives the operands.
type GivenByRule<'a> = &'a dyn Fn(Builder, &Rule, Op, &Mapping, Given) -> Option<Value>;

impl Inputs<'_> {
    fn give(&self, b: Builder, rule: &Rule, op: Op, mapping: &Mapping, read: Given) -> Option<Value> {
        let again = |b: Builder, op: Op, mapping: &Mapping| self.give(b, rule, op, mapping, read);
        read(b, op, mapping).or_else(|| (self.given)(b, rule, op, mapping, &again))
    }
}

impl Finished {
    pub fn pivot(b: Builder, form: &Form, inputs: &Inputs) -> Self {
        Self::run(b, form, Regions::DIAGONAL, inputs)
    }

    pub fn lines(b: Builder, form: &Form, inputs: &Inputs) -> Self {
        Self::run(b, form, Regions::LOWER.with(Regions::UPPER), inputs)
    }

    pub fn get(&self, b: Builder, cell: Cell, inputs: &Inputs) -> Value {
        self.latest(cell, |_| true).unwrap_or_else(|| (inputs.raw)(b, cell))
    }

    pub fn stores(self) -> impl Iterator<Item = (Cell, Value)> {
        self.0.into_iter().map(|(_, cell, value)| (cell, value))
    }

    fn run(b: Builder, form: &Form, regions: Regions, inputs: &Inputs) -> Self {
        let mut done = Self::default();
        let [step, position] = inputs.positions.map(|position| form.index(b, position));
        for rule in form.finishes.iter().filter(|rule| rule.regions.meets(regions)) {
            let cell = |access: &Access| match regions {
                Regions::DIAGONAL => (form.layer_of(access), regions),
                _ => (form.layer_of(access), region_of(&rule.roles(access))),
            };
            let read = |b: Builder, op: Op, _: &Mapping| {
                if let Some(asks_if_equal) = test_of_diagonal(rule, op) {
                    return Some(b.bool(asks_if_equal == (regions == Regions::DIAGONAL)));
                }
                let cell = cell(rule.cell_load(op)?);
                Some(done.latest(cell, |store| form.precedes(store, op)).unwrap_or_else(|| (inputs.raw)(b, cell)))
            };
            let given = |b: Builder, op: Op, mapping: &Mapping| inputs.give(b, rule, op, mapping, &read);
            let old = |b: Builder| done.get(b, cell(rule.store()), inputs);
            let new = rule.apply(b, rule.at(b, [step, position, position]), &old, &given);
            done.0.push((rule.store().op, cell(rule.store()), new));
        }
        done
    }

    fn latest(&self, cell: Cell, is_seen: impl Fn(Op) -> bool) -> Option<Value> {
        self.0.iter().rfind(|(store, own, _)| *own == cell && is_seen(*store)).map(|(.., value)| *value)
    }
}

/// If the operation compares a finish's two sides: whether for being equal, or for differing.
fn test_of_diagonal(rule: &Rule, op: Op) -> Option<bool> {
    let (sides, operands) = (&rule.statement.sides, op.operands());
    let compares = op.kind() == Kind::CmpI && sides.len() == 2 && sides.iter().all(|side| operands.contains(side));
    let predicate = compares.then(|| Predicate::of(op)).filter(|it| matches!(it, Predicate::Eq | Predicate::Ne))?;
    Some(predicate == Predicate::Eq)
}

/// Where a cell lies, one of whose indices is the step.
pub fn region_of(roles: &[Role]) -> Regions {
    match roles {
        [Role::Step, Role::Step] | [_] => Regions::DIAGONAL,
        [Role::Step, _] => Regions::UPPER,
        _ => Regions::LOWER,
    }
}
