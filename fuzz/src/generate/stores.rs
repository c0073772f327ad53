//! Assignments, with and without dependences between iterations.

use super::Generator;
use super::variables::{Place, Variable};
use crate::types::{Type, subscripted};

impl Generator {
    /// Each iteration writes an element of its own.
    pub(super) fn store(&mut self) {
        let (shape, indices) = self.own_element(self.scope.counters.clone());
        let variable = self.target(&shape, None);
        if variable.ty == Type::Record && self.chance(40) {
            let [tag, weight, part] =
                [Type::Unsigned(8), Type::Float(32), Type::Signed(16)].map(|ty| self.value(ty, 1));
            let fields = format!("tag: {tag}, weight: {weight}, parts: [1, {part}, 3], total: {}", self.number());
            return self.line(format!("{} = Record({fields}, is_set: true);", subscripted(&variable.name, &indices)));
        }
        let place = self.place(&variable, &indices);
        self.assign(&place);
        // A later statement that reads the element back depends on this one within the iteration.
        if self.chance(20) {
            self.bind(&place.text, place.ty);
        }
    }

    /// A write to any element of an existing variable. Outside loops, it is the host's access between kernels.
    pub(super) fn scatter(&mut self) {
        let Some(variable) = self.writable(|_| true) else { return self.store() };
        self.written.insert(variable.name.clone());
        let indices = self.indices(&variable.shape);
        self.assign(&self.place(&variable, &indices));
    }

    /// One element comes from another of its array: a real dependence, or a near miss.
    pub(super) fn dependence(&mut self) {
        let (shape, indices) = self.own_element(self.some_counters(90));
        let variable = self.target(&shape, None);
        let (place, neighbour) = (self.place(&variable, &indices), self.neighbour(&variable, &indices));
        let old = self.convert(&neighbour.text, neighbour.ty, place.ty);
        // The write may also come before the read, in a statement of its own.
        if self.chance(25) {
            self.assign(&place);
            return self.publish(&old, place.ty);
        }
        let new = self.altered(&old, place.ty);
        self.line(format!("{} = {new};", place.text));
    }

    /// A nest that is sequential along some axes or in some statements, which invites interchange and fission.
    pub(super) fn recurrence(&mut self) {
        let sizes: Vec<_> = (0..self.pick(&[1, 2, 2])).map(|_| self.size()).collect();
        self.loops_over(&sizes, 30, |this| {
            let mut parts: Vec<fn(&mut Self)> = vec![Self::dependence];
            parts.extend((0..this.below(3)).map(|_| this.pick(&[Self::statement, Self::store, Self::dependence])));
            this.shuffle(&mut parts);
            parts.into_iter().for_each(|part| part(this));
        });
    }

    pub(super) fn local(&mut self) {
        let ty = self.scalar();
        let value = self.any_value(ty);
        self.bind(&value, ty);
    }

    /// Names a value, for the rest of the block to use.
    pub(super) fn bind(&mut self, value: &str, ty: Type) {
        let is_mutable = self.chance(30);
        let name = self.declare(ty, &[], is_mutable).name;
        self.line(format!("{} {name}: {ty} = {value};", if is_mutable { "var" } else { "let" }));
        if self.chance(60) {
            let value = self.altered(&name, ty);
            self.publish(&value, ty);
        }
    }

    /// Stores a value where the results will most likely show it.
    pub(super) fn publish(&mut self, value: &str, ty: Type) {
        let place = self.own_place(self.scope.counters.clone(), Some(ty));
        self.line(format!("{} = {value};", place.text));
    }

    pub(super) fn assign(&mut self, Place { text, ty, .. }: &Place) {
        let line = match self.below(10) {
            0 if ty.is_integer() => {
                format!("{text} {}= {};", self.pick(&["-", "*", "^", "|", "<<", ">>"]), self.any_value(*ty))
            }
            1..=3 if *ty != Type::Bool && self.can_sum(*ty) => format!("{text} += {};", self.term(*ty, 1)),
            _ => format!("{text} = {};", self.any_value(*ty)),
        };
        self.line(line);
    }

    /// A value that depends on `old`.
    pub(super) fn altered(&mut self, old: &str, ty: Type) -> String {
        match ty {
            Type::Bool => format!("({old} ^ {})", self.condition(0)),
            _ if ty.is_integer() && self.chance(50) => format!("({old} * 3 + {})", self.integer(ty, 1)),
            _ if self.can_sum(ty) => format!("({old} {} {})", self.pick(&["+", "-"]), self.term(ty, 1)),
            _ => format!("max(-{old}, {})", self.factor(ty)),
        }
    }

    /// As [`Self::altered`], but it reads nothing else.
    pub(super) fn stirred(&self, old: &str, ty: Type) -> String {
        let small = ty.literal(self.pick(&[1, 2, 3, 5]));
        let number = format!("(({} % 7) as {ty})", self.number());
        match self.below(5) {
            0 => format!("max({old}, {small})"),
            1 if ty.is_float() => format!("(if {old} > {small} {{ {old} }} else {{ {number} }})"),
            _ if ty.is_integer() => format!("({old} * 3 + {})", self.pick(&[small, number])),
            _ if self.can_sum(ty) => format!("({old} {} {})", self.pick(&["+", "-"]), self.pick(&[small, number])),
            _ => format!("max(-{old}, {number})"),
        }
    }

    /// A value that depends on two numbers.
    pub(super) fn blend(&self, first: &str, second: &str, ty: Type) -> String {
        match ty.is_integer() {
            true => format!("({first} {} {second})", self.pick(&["+", "-", "^", "* 5 +"])),
            false if self.can_sum(ty) => format!("({first} - {})", self.as_factor(second, ty, ty)),
            false => format!("max(-{first}, {second})"),
        }
    }

    /// An element whose indices differ from these on some axes.
    fn neighbour(&mut self, variable: &Variable, indices: &[String]) -> Place {
        let (mut indices, moved) = (indices.to_vec(), self.below(indices.len().max(1)));
        for (which, axis) in variable.shape.iter().enumerate() {
            if which == moved || self.chance(25) {
                indices[which] = self.index(*axis, 70);
            }
        }
        self.place(variable, &indices)
    }
}
