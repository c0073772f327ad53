//! What one thread does to finish a *run* of a factorisation's steps at its position.
//!
//! It works on a tiny matrix, whose rows and columns are the run's steps and then its own position. So every thread
//! factors the run's diagonal block for itself, which takes less time than barriers between the steps would.

use std::collections::HashMap;

use hetc_dialects::{Builder, Kind, Mapping, Op, Value};

use super::form::Form;
use super::lines::{Cell, Finished, Inputs, region_of};
use super::rule::{Given, Regions, Role, Rule};
use crate::division::{self, Attempt};

/// A layer, and a row and a column of the tiny matrix.
pub type Entry = (usize, [usize; 2]);

pub struct Run<'a> {
    pub form: &'a Form<'a>,
    /// Those of the tiny matrix's rows.
    pub positions: Vec<Value>,
    /// An entry before the run.
    pub raw: &'a dyn Fn(Builder, Entry) -> Value,
}

/// The entry that is a step's pivot, or on one of its lines.
pub fn entry((layer, region): Cell, step: usize, along: usize) -> Entry {
    (layer, on_line(region, [step, along]))
}

pub fn on_line<T: Copy>(region: Regions, [step, along]: [T; 2]) -> [T; 2] {
    match region {
        Regions::LOWER => [along, step],
        Regions::UPPER => [step, along],
        _ => [step, step],
    }
}

pub fn region_at([row, column]: [usize; 2]) -> Regions {
    [Regions::UPPER, Regions::DIAGONAL, Regions::LOWER][(row.cmp(&column) as i8 + 1) as usize]
}

impl Run<'_> {
    /// The finished values of some entries. The divisions by a pivot share its reciprocal, and one test at the end.
    pub fn finish(&self, b: Builder, wanted: &[Entry], strict_float: bool) -> Vec<Value> {
        division::attempt(b, |b, attempt| self.compute(b, wanted, attempt.filter(|_| !strict_float)))
    }

    fn compute(&self, b: Builder, wanted: &[Entry], attempt: Option<&Attempt>) -> Vec<Value> {
        let (form, last) = (self.form, self.positions.len() - 1);
        let mut entries = Entries { run: self, known: HashMap::new() };
        for (step, along) in (0..last).flat_map(|step| (step..=last).map(move |along| (step, along))) {
            let positions = [self.positions[step], self.positions[along]];
            let is_later = if along == last { b.less(positions[0], positions[1]) } else { b.bool(true) };
            let exists = b.and(is_later, b.less(positions[1], form.triangle.extent));
            let given = |b: Builder, rule: &Rule, op: Op, mapping: &Mapping, given: Given| {
                let attempt = attempt.filter(|attempt| division::suits(op, false) && attempt.can_divide(b));
                let mut mapping = (attempt.is_some() || op.kind() == Kind::Load).then(|| mapping.clone())?;
                let inputs: Vec<_> =
                    op.operands().into_iter().map(|it| rule.compute(b, it, &mut mapping, given)).collect();
                Some(match attempt {
                    Some(attempt) => {
                        attempt.divide(b, [inputs[0], inputs[1], division::reciprocal(b, inputs[1])], exists)
                    }
                    None => b.or_zeros(exists, |b| b.clone_op(op, &mut mapping).results())[0],
                })
            };
            let raw = |b: Builder, cell: Cell| entries.get(b, entry(cell, step, along));
            let inputs = Inputs { positions, raw: &raw, given: &given };
            let finished =
                if along == step { Finished::pivot(b, form, &inputs) } else { Finished::lines(b, form, &inputs) };
            entries.known.extend(finished.stores().map(|(cell, value)| (entry(cell, step, along), value)));
            if along == last {
                entries.gather(b, step);
            }
        }
        wanted.iter().map(|entry| entries.get(b, *entry)).collect()
    }
}

struct Entries<'a> {
    run: &'a Run<'a>,
    known: HashMap<Entry, Value>,
}

impl Entries<'_> {
    fn get(&self, b: Builder, entry: Entry) -> Value {
        self.known.get(&entry).copied().unwrap_or_else(|| (self.run.raw)(b, entry))
    }

    fn gather(&mut self, b: Builder, step: usize) {
        let (form, last) = (self.run.form, self.run.positions.len() - 1);
        let later = (step + 1..=last).flat_map(|row| (step + 1..=last).map(move |column| [row, column]));
        for [row, column] in later.filter(|place| *place != [last; 2]) {
            for rule in form.gathers.iter().filter(|rule| rule.regions.meets(region_at([row, column]))) {
                let (own, places) = ((form.layer_of(rule.store()), [row, column]), [step, row, column]);
                let given = |b: Builder, op: Op, _: &Mapping| {
                    let load = rule.cell_load(op)?;
                    let roles = rule.roles(load);
                    let line =
                        entry((form.layer_of(load), region_of(&roles)), step, places[Role::along(&roles) as usize]);
                    Some(self.get(b, if rule.is_own(load) { own } else { line }))
                };
                let indices = places.map(|at| form.index(b, self.run.positions[at]));
                let new = rule.apply(b, rule.at(b, indices), &|b| self.get(b, own), &given);
                self.known.insert(own, new);
            }
        }
    }
}
