//! What a substitution's rules compute from arrays that it only reads. None of that has to wait for an earlier step.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Mapping, Op, Value};
use indexmap::IndexSet;

use super::form::Form;
use super::rule::Rule;
use crate::analysis::effects::{between, holds, slice};
use crate::block_triangles::expand::changeable_values;
use crate::division;

pub struct Input<'a> {
    pub rule: &'a Rule<'a>,
    pub value: Value,
    /// Whether it is the reciprocal of the value, which is a divisor.
    is_reciprocal: bool,
    root: Op,
}

pub struct Prepared<'a> {
    pub of_gathers: Vec<Input<'a>>,
    pub of_finishes: Vec<Input<'a>>,
}

impl<'a> Prepared<'a> {
    pub fn of(form: &'a Form<'a>, strict_float: bool) -> Option<Self> {
        let root = form.triangle.nest.op();
        let (changeable, mut inputs) =
            (changeable_values(root), Self { of_gathers: Vec::new(), of_finishes: Vec::new() });
        for rule in form.gathers.iter().chain(&form.finishes) {
            let store = rule.store().op;
            let branches = between(store, root).filter(|op| op.kind() == Kind::If);
            let users = rule.sources().into_iter().filter(|op| op.results().iter().any(|it| changeable.contains(it)));
            let users: Vec<_> = users.chain([store]).collect();
            let yielded = users.iter().flat_map(|op| op.blocks()).flat_map(|block| block.yielded());
            let used = users.iter().copied().chain(branches).flat_map(Op::operands).chain(yielded);
            let is_loaded =
                |value: &Value| slice(*value, root).into_iter().any(|op| holds(op, &[Kind::Load, Kind::If]));
            let values: IndexSet<_> = used.filter(|value| !changeable.contains(value) && is_loaded(value)).collect();
            let list = if rule.gathers { &mut inputs.of_gathers } else { &mut inputs.of_finishes };
            for value in values {
                // An input is computed whichever way the branches go.
                let is_sure = |op: Op| op.kind().is_pure() || between(op, root).all(|outer| outer.kind() != Kind::If);
                (slice(value, root).into_iter().all(is_sure) && value.definition()?.result_count() == 1)
                    .then_some(())?;
                list.push(Input { rule, value, is_reciprocal: false, root });
                let divides = users.iter().any(|op| division::suits(*op, strict_float) && op.operand(1) == value);
                if divides && !rule.gathers {
                    list.push(Input { rule, value, is_reciprocal: true, root });
                }
            }
        }
        Some(inputs)
    }

    /// Where a finish's input is among them: the value, or its reciprocal.
    pub fn find(&self, rule: &Rule, value: Value, is_reciprocal: bool) -> Option<usize> {
        self.of_finishes.iter().position(|it| it.serves(rule) && (it.value, it.is_reciprocal) == (value, is_reciprocal))
    }
}

impl Input<'_> {
    /// At the indices of a step and a row.
    pub fn compute(&self, b: Builder, [step, row]: [Value; 2]) -> Value {
        let value = self.rule.compute(b, self.value, &mut self.rule.at(b, [step, row, row]), &|_, _, _| None);
        if self.is_reciprocal { division::reciprocal(b, value) } else { value }
    }

    pub fn loads(&self) -> Vec<Access> {
        slice(self.value, self.root).into_iter().flat_map(Access::within).collect()
    }

    /// Maps a rule's inputs to their values.
    pub fn give(inputs: &[Self], values: &[Value], rule: &Rule, mapping: &mut Mapping) {
        let own = inputs.iter().zip(values).filter(|(input, _)| input.serves(rule) && !input.is_reciprocal);
        own.for_each(|(input, value)| mapping.set(input.value, *value));
    }

    fn serves(&self, rule: &Rule) -> bool {
        self.rule.store().op == rule.store().op
    }
}
