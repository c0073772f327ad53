//! Finds, or makes, something to read or write.

use super::Generator;
use super::loops::Counter;
use crate::program::{Global, Role};
use crate::types::{Axis, FIELDS, Type, subscripted};

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub shape: Vec<Axis>,
    pub is_mutable: bool,
    /// Whether it is a float input, with values from 0 to 1.
    pub holds_fractions: bool,
    /// How many blocks, and how many loops, are around its declaration.
    pub level: usize,
    pub loops: usize,
}

/// A scalar in a variable.
#[derive(Clone)]
pub struct Place {
    pub text: String,
    pub ty: Type,
    pub variable: String,
}

impl Generator {
    pub(super) fn any_scalar(&self) -> Type {
        use Type::*;
        let bits = self.pick(&[8, 16, 32, 64]);
        let common = [(4, Signed(32)), (3, Signed(64)), (6, Float(32)), (2, Float(64))];
        let rare = [(3, Signed(bits)), (5, Unsigned(bits)), (1, Float(16)), (1, BrainFloat), (1, Bool)];
        self.weighted(&[&common[..], &rare].concat())
    }

    pub(super) fn scalar(&self) -> Type {
        if self.chance(90) { self.pick(&self.palette) } else { self.any_scalar() }
    }

    pub(super) fn scalar_where(&self, is_fit: fn(Type) -> bool) -> Type {
        std::iter::repeat_with(|| self.scalar()).find(|ty| is_fit(*ty)).expect("the search has no end")
    }

    /// Brings a variable into scope until the end of the block.
    pub(super) fn declare(&mut self, ty: Type, shape: &[Axis], is_mutable: bool) -> Variable {
        let variable = Variable {
            name: self.name(if shape.is_empty() { "x" } else { "a" }),
            ty,
            shape: shape.to_vec(),
            is_mutable,
            holds_fractions: false,
            level: self.scope.level,
            loops: self.scope.counters.len(),
        };
        self.variables.push(variable.clone());
        variable
    }

    pub(super) fn global(&mut self, ty: Type, shape: &[Axis], role: Role) -> Variable {
        let holds_fractions = role == Role::Input && ty.is_float() && !shape.is_empty();
        let variable = Variable { holds_fractions, level: 0, loops: 0, ..self.declare(ty, shape, role != Role::Input) };
        self.variables.pop();
        self.variables.push(variable.clone());
        self.globals.push(Global { name: variable.name.clone(), ty, shape: shape.to_vec(), role });
        variable
    }

    /// A variable of this shape to write, which the nest most likely does not use yet.
    pub(super) fn target(&mut self, shape: &[Axis], ty: Option<Type>) -> Variable {
        let old = self.writable(|old| old.shape == shape && ty.is_none_or(|ty| ty == old.ty));
        let variable = old.filter(|_| self.chance(60)).unwrap_or_else(|| {
            let ty = ty.unwrap_or(if !shape.is_empty() && self.chance(6) { Type::Record } else { self.scalar() });
            let role = self.weighted(&[(5, Role::MutableParameter), (5, Role::Result), (1, Role::Temporary)]);
            self.global(ty, shape, if ty == Type::Record && shape.is_empty() { Role::Result } else { role })
        });
        self.written.insert(variable.name.clone());
        variable
    }

    pub(super) fn writable(&self, is_fit: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let is_tangled = self.chance(self.tangle);
        let is_unused = |name: &str| !self.read.contains(name) && !self.written.contains(name);
        let is_free = |old: &Variable| is_tangled || self.is_private(old) || is_unused(&old.name);
        self.pick_any(self.variables.iter().filter(|old| old.is_mutable && is_fit(old) && is_free(old)))
    }

    /// A variable that the nest most likely does not write. It counts as read from now on.
    pub(super) fn readable(&mut self, is_fit: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let is_tangled = self.chance(self.tangle);
        let is_free = |old: &Variable| is_tangled || self.is_private(old) || !self.written.contains(&old.name);
        let variable = self.pick_any(self.variables.iter().filter(|old| is_fit(old) && is_free(old)))?;
        self.read.insert(variable.name.clone());
        Some(variable)
    }

    /// A variable of this shape to read.
    pub(super) fn source(&mut self, shape: &[Axis], ty: Type) -> Variable {
        let old = self.readable(|old| old.shape == shape && old.ty == ty);
        old.unwrap_or_else(|| self.global(ty, shape, if ty == Type::Record { Role::Temporary } else { Role::Input }))
    }

    /// Reads some scalar, whose type is `ty` if a new input must be made for it.
    pub(super) fn load(&mut self, ty: Type) -> (String, Type) {
        let sizes: Vec<_> = self.scope.counters.iter().map(|counter| counter.size).collect();
        let is_picky = !sizes.is_empty() && self.chance(90);
        let is_covered =
            |old: &Variable| old.shape.iter().flat_map(|axis| axis.sizes()).all(|size| sizes.contains(&size));
        let old = if self.chance(70) { self.readable(|old| !is_picky || is_covered(old)) } else { None };
        let (variable, indices) = match old {
            Some(old) => (old.clone(), self.indices(&old.shape)),
            None => {
                let (shape, indices) = self.own_element(self.some_counters(75));
                (self.source(&shape, ty), indices)
            }
        };
        self.read_element(&variable, &indices)
    }

    pub(super) fn read_element(&self, variable: &Variable, indices: &[String]) -> (String, Type) {
        let Place { text, ty, .. } = self.place(variable, indices);
        (if variable.holds_fractions { format!("floor({text} * 8.0)") } else { text }, ty)
    }

    /// The element, or one of its fields.
    pub(super) fn place(&self, variable: &Variable, indices: &[String]) -> Place {
        let (element, (field, ty)) = (subscripted(&variable.name, indices), self.pick(&FIELDS));
        let (text, ty) =
            if variable.ty == Type::Record { (format!("{element}.{field}"), ty) } else { (element, variable.ty) };
        Place { text, ty, variable: variable.name.clone() }
    }

    /// A place to write that differs for each value of these counters.
    pub(super) fn own_place(&mut self, counters: Vec<Counter>, ty: Option<Type>) -> Place {
        let (shape, indices) = self.own_element(counters);
        let variable = self.target(&shape, ty);
        self.place(&variable, &indices)
    }

    fn is_private(&self, variable: &Variable) -> bool {
        variable.loops > 0 && (variable.loops == self.scope.counters.len() || !self.written.contains(&variable.name))
    }
}
