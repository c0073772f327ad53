//! Finishes a step's pivot, or the cells of its lines at one position, in a thread's registers.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Mapping, Op, Value};

use super::form::Form;
use super::rule::{Regions, Role, Rule};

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
    /// As [`super::rule::Given`], for all but cells.
    pub given: &'a dyn Fn(Builder, &Rule, Op, &Mapping, super::rule::Given) -> Option<Value>,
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

    fn run(b: Builder, form: &Form, regions: Regions, inputs: &Inputs) -> Self {
        let mut done = Self::default();
        let [step, position] = inputs.positions.map(|position| form.index(b, position));
        for rule in form.finishes.iter().filter(|rule| rule.regions.meets(regions)) {
            let cell = |access: &Access| match regions {
                Regions::DIAGONAL => (form.layer_of(access), regions),
                _ => (form.layer_of(access), region_of(&rule.roles(access))),
            };
            let read = |b: Builder, op: Op, _: &Mapping| {
                let cell = cell(rule.cell_load(op)?);
                Some(done.latest(cell, |store| form.precedes(store, op)).unwrap_or_else(|| (inputs.raw)(b, cell)))
            };
            let given = |b: Builder, op: Op, mapping: &Mapping| {
                read(b, op, mapping).or_else(|| (inputs.given)(b, rule, op, mapping, &read))
            };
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

/// Where a cell lies, one of whose indices is the step.
pub fn region_of(roles: &[Role]) -> Regions {
    match roles {
        [Role::Step, Role::Step] | [_] => Regions::DIAGONAL,
        [Role::Step, _] => Regions::UPPER,
        _ => Regions::LOWER,
    }
}
