//! The variables and local constants in scope.

use std::collections::HashMap;
use std::rc::Rc;

use super::Checker;
use crate::program::{Constant, Program};
use crate::syntax::ast;
use crate::typed::{Body, Local, LocalId, Role};
use crate::types::Type;

#[derive(Clone)]
pub enum Binding {
    Variable(LocalId),
    Constant(Rc<Constant>),
}

#[derive(Default)]
pub struct Scope {
    visible: HashMap<String, Binding>,
    /// Each declaration's name, with what it hides.
    hidden: Vec<(String, Option<Binding>)>,
}

impl Scope {
    pub fn find(&self, name: &str) -> Option<Binding> {
        self.visible.get(name).cloned()
    }

    pub fn enter(&mut self, name: &ast::Name, binding: Binding) {
        let hidden = self.visible.insert(name.text.clone(), binding);
        self.hidden.push((name.text.clone(), hidden));
    }

    /// A variable whose struct has a size of this name.
    pub fn owner_of_size(&self, size: &str, body: &Body, program: &Program) -> Option<&str> {
        let has_size = |local: LocalId| program.split_of(body.locals[local].ty.element)?.size_name(size);
        let owners =
            self.visible.iter().filter(|(_, it)| matches!(it, Binding::Variable(local) if has_size(*local).is_some()));
        owners.map(|(name, _)| name.as_str()).min()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.visible.keys().map(String::as_str)
    }
}

impl Checker<'_, '_> {
    pub(super) fn declare(&mut self, name: &ast::Name, ty: Type, role: Role) -> LocalId {
        let local = self.body.locals.len();
        self.body.locals.push(Local { name: name.text.clone(), span: name.span, ty, role });
        if !name.is_ignored() {
            self.scope.enter(name, Binding::Variable(local));
        }
        local
    }

    /// Runs `check`, then forgets the variables that it declared and what it said of the surroundings.
    pub(super) fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let (declarations, within) = (self.scope.hidden.len(), self.within);
        let result = check(self);
        for (name, hidden) in self.scope.hidden.drain(declarations..).rev() {
            match hidden {
                Some(binding) => self.scope.visible.insert(name, binding),
                None => self.scope.visible.remove(&name),
            };
        }
        self.within = within;
        result
    }
}
