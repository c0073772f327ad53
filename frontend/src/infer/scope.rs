//! The variables in scope.

use std::collections::HashMap;

use super::Checker;
use crate::syntax::ast;
use crate::typed::{Local, LocalId, Role};
use crate::types::Type;

#[derive(Default)]
pub struct Scope {
    visible: HashMap<String, LocalId>,
    /// Each declaration's name, with the variable that it hides.
    hidden: Vec<(String, Option<LocalId>)>,
}

impl Scope {
    pub fn find(&self, name: &str) -> Option<LocalId> {
        self.visible.get(name).copied()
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
            let hidden = self.scope.visible.insert(name.text.clone(), local);
            self.scope.hidden.push((name.text.clone(), hidden));
        }
        local
    }

    /// Runs `check`, then forgets the variables that it declared and what it said of the surroundings.
    pub(super) fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let (declarations, within) = (self.scope.hidden.len(), self.within);
        let result = check(self);
        for (name, hidden) in self.scope.hidden.drain(declarations..).rev() {
            match hidden {
                Some(local) => self.scope.visible.insert(name, local),
                None => self.scope.visible.remove(&name),
            };
        }
        self.within = within;
        result
    }
}
