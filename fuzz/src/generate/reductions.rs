//! Reductions, in many spellings, and loops that nearly are.

use super::Generator;
use super::variables::Place;
use crate::markup::shrinkable;
use crate::program::Role;
use crate::types::{Axis, I64, Type};

#[derive(Clone)]
pub struct Accumulator {
    pub place: Place,
    update: Update,
}

#[derive(Clone, Copy)]
enum Update {
    Sum,
    Product,
    Operator(&'static str),
    /// `min` or `max`.
    Extreme(&'static str),
    LastValue,
}

impl Generator {
    /// Updates an accumulator of the loops around: a scalar, a row's or a column's element, or a histogram's bin.
    pub(super) fn accumulate(&mut self) {
        let old = self.pick_any(self.scope.accumulators.iter()).filter(|old| self.is_mutable(&old.place.variable));
        let total = old.filter(|_| self.chance(50)).unwrap_or_else(|| {
            let place = if self.chance(12) { self.bin() } else { self.own_place(self.some_counters(35), None) };
            self.accumulator(place)
        });
        self.update(&total);
    }

    /// Local accumulators, the loops that update them, and a use of their totals.
    pub(super) fn fold(&mut self) {
        let outer = self.scope.accumulators.len();
        let totals: Vec<_> = (0..self.pick(&[1, 1, 1, 2, 3, 6])).map(|_| self.local_accumulator()).collect();
        self.loops(self.pick(&[1, 1, 1, 2]), |this| {
            for total in &totals {
                if this.chance(20) {
                    this.statement();
                }
                this.update(total);
            }
        });
        self.scope.accumulators.truncate(outer);
        for Accumulator { place, .. } in &totals {
            self.written.remove(&place.variable);
            self.publish(&place.text, place.ty);
        }
        // A second pass over the row, as in softmax.
        if self.chance(30) {
            self.loops(1, |this| {
                let Place { text, ty, .. } = &totals[0].place;
                let value = this.altered(text, *ty);
                this.publish(&value, *ty);
            });
        }
    }

    /// Running totals, or a filter.
    pub(super) fn scan(&mut self) {
        if self.chance(60) {
            let total = self.local_accumulator();
            return self.loops(1, |this| {
                this.update(&total);
                this.publish(&total.place.text, total.place.ty);
            });
        }
        let (size, count, ty) = (self.size(), self.name("count"), self.scalar());
        let kept = self.target(&[Axis::Plain(size)], Some(ty)).name;
        self.line(format!("var {count} = 0;"));
        self.loops_over(&[size], 70, |this| {
            let (condition, value) = (this.condition(1), this.any_value(ty));
            this.nested(format!("if {condition}"), |this| {
                this.line(format!("{kept}[{count}] = {value};"));
                this.line(format!("{count} += 1;"));
            });
        });
        self.publish(&count, I64);
    }

    /// A float minimum or maximum by comparison, among NaNs and both zeros, seen bit for bit and perhaps with its place.
    pub(super) fn extreme(&mut self) {
        const VALUES: [&str; 10] = ["0.0", "-0.0", "0.0", "-0.0", "NAN", "1.0", "-1.0", "2.0", "INF", "-INF"];
        let ty = self.scalar_where(Type::is_float);
        let [table, best, offer, at] = ["table", "best", "offer", "at"].map(|prefix| self.name(prefix));
        let values: Vec<_> = (0..4).map(|_| self.pick(&VALUES)).collect();
        self.line(format!("let {table}: {ty}[4] = [{}];", values.join(", ")));
        self.line(format!("var {best}: {ty} = {};", self.pick(&VALUES)));
        self.line(format!("var {at} = -1;"));
        self.loops(self.pick(&[1, 1, 2]), |this| {
            let choice = this.integer(I64, 1);
            this.line(format!("let {offer} = {table}[{choice} & 3];"));
            if this.chance(25) {
                let (test, position) = (this.comparison(&best, &offer), this.number());
                this.line(format!("if {test} {{ {best} = {offer}; {at} = {position}; }}"));
            } else {
                let test = this.comparison(&best, &offer);
                this.select(&test, &best, &offer);
            }
        });
        self.publish(&format!("(if is_nan({best}) {{ 1 }} else {{ to_bits({best}) as i64 }}) + 2 * {at}"), I64);
    }

    fn is_mutable(&self, name: &str) -> bool {
        self.variables.iter().any(|variable| variable.name == name && variable.is_mutable)
    }

    fn bin(&mut self) -> Place {
        let size = self.size();
        let (bins, key) = (self.target(&[Axis::Plain(size)], None), self.indirect(size));
        self.place(&bins, &[shrinkable(&key, "0")])
    }

    fn local_accumulator(&mut self) -> Accumulator {
        let ty = self.scalar();
        let start = if self.chance(50) { ty.literal(self.pick(&[0, 0, 1, 5])) } else { self.value(ty, 0) };
        // A variable declared far outside is reset here, and its last value may be a result.
        let (variable, declaration) = if self.chance(15) {
            (self.global(ty, &[], self.pick(&[Role::Temporary, Role::Result])), None)
        } else {
            (self.declare(ty, &[], true), Some(ty))
        };
        let name = &variable.name;
        self.line(declaration.map_or(format!("{name} = {start};"), |ty| format!("var {name}: {ty} = {start};")));
        self.written.insert(name.clone());
        self.accumulator(self.place(&variable, &[]))
    }

    fn accumulator(&mut self, place: Place) -> Accumulator {
        let total = Accumulator { update: self.any_update(place.ty), place };
        self.scope.accumulators.push(total.clone());
        total
    }

    fn any_update(&self, ty: Type) -> Update {
        let is_number = u32::from(ty != Type::Bool);
        self.weighted(&[
            (10 * is_number * u32::from(self.can_sum(ty)), Update::Sum),
            (2 * is_number, Update::Product),
            (5 * is_number, Update::Extreme(self.pick(&["min", "max"]))),
            (3 * u32::from(!ty.is_float()), Update::Operator(self.pick(&["&", "|", "^"]))),
            (6 * (1 - is_number), Update::Operator(self.pick(&["&&", "||"]))),
            (2, Update::LastValue),
        ])
    }

    fn update(&mut self, total: &Accumulator) {
        if self.chance(25) {
            let condition = self.condition(1);
            return self.nested(format!("if {condition}"), |this| this.update(total));
        }
        let Place { text: old, ty, .. } = &total.place;
        let (ty, depth) = (*ty, self.pick(&[0, 0, 1, 2]));
        // Mixing updates spoils the reduction.
        let (operator, operand) = match if self.chance(6) { self.any_update(ty) } else { total.update } {
            Update::Sum if ty.is_float() && !ty.is_half() && self.chance(10) => {
                let (left, right) = (self.factor(ty), self.factor(ty));
                return self.line(format!("{old} = fma({left}, {right}, {old});"));
            }
            Update::Sum => (self.pick(&["+", "+", "+", "-"]), self.term(ty, depth)),
            Update::Product if ty.is_float() => ("*", format!("(if {} {{ -1.0 }} else {{ 1.0 }})", self.condition(0))),
            Update::Product => ("*", format!("({} | 1)", self.integer(ty, depth))),
            Update::Operator(operator) => (operator, self.value(ty, depth)),
            Update::Extreme(function) => return self.keep_extreme(function, old, ty),
            Update::LastValue => {
                let value = self.value(ty, depth);
                return self.line(format!("{old} = {value};"));
            }
        };
        let line = match self.below(8) {
            0 => format!("{old} = {operand} {operator} {old};"),
            1 => format!("{old} = if {} {{ {old} {operator} {operand} }} else {{ {old} }};", self.condition(0)),
            2..=5 if operator.len() == 1 => format!("{old} {operator}= {operand};"),
            _ => format!("{old} = {old} {operator} {operand};"),
        };
        self.line(line);
    }

    fn keep_extreme(&mut self, function: &str, old: &str, ty: Type) {
        let (offer, value) = (self.name("offer"), self.any_value(ty));
        self.line(format!("let {offer}: {ty} = {value};"));
        match self.below(4) {
            0 => self.line(format!("{old} = {function}({old}, {offer});")),
            1 => self.line(format!("{old} = {function}({offer}, {old});")),
            _ => {
                let test = self.comparison(old, &offer);
                self.select(&test, old, &offer);
            }
        }
    }

    fn comparison(&mut self, old: &str, offer: &str) -> String {
        let (operator, (left, right)) = (self.pick(&["<", "<=", ">", ">="]), self.pick(&[(old, offer), (offer, old)]));
        let test = format!("{left} {operator} {right}");
        match self.below(10) {
            0 | 1 => format!("!({test})"),
            2 => format!("{} && {test}", self.condition(0)),
            3 => format!("{test} {} {}", self.pick(&["&&", "||"]), self.condition(0)),
            _ => test,
        }
    }

    fn select(&mut self, test: &str, old: &str, offer: &str) {
        self.line(self.pick(&[
            format!("if {test} {{ {old} = {offer}; }}"),
            format!("{old} = if {test} {{ {offer} }} else {{ {old} }};"),
            format!("{old} = if {test} {{ {old} }} else {{ {offer} }};"),
        ]));
    }
}
