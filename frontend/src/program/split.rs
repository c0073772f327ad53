//! Structs with run-time sizes. Their fields declare sizes as a function's parameters do, and are checked likewise.

use std::collections::HashSet;

use super::{Callable, Program};
use crate::fold::{Facts, Folder};
use crate::infer::Checker;
use crate::instance::library_uses;
use crate::session::Session;
use crate::syntax::ast::{self, ElementName};
use crate::typed::{ExprKind, Function, LocalId, Role};
use crate::types::{Element, Type};
use crate::{Diagnostic, Span};

pub struct Split {
    /// A function with the fields as its parameters, and no statements.
    pub header: Function,
    pub facts: Facts,
    /// The variables of the header that its sizes use.
    used: HashSet<LocalId>,
}

impl Split {
    pub fn size_name(&self, name: &str) -> Option<LocalId> {
        self.header.body.locals.iter().position(|local| local.role == Role::Size && local.name == name)
    }

    /// Whether a size is worked out from the value of this field.
    pub fn gives_size(&self, position: usize) -> bool {
        let (local, declared) = &self.header.parameters[position];
        declared.ty.rank == 0 && !declared.ty.is_split() && self.used.contains(local)
    }
}

impl Program {
    /// Checks a struct's fields, if it has run-time sizes.
    pub(super) fn split(&self, syntax: &ast::Struct, session: &mut Session) -> Option<Split> {
        let checker = Checker::new(self, session);
        let is_split = |ty: &ast::Type| {
            let holds_split = matches!(&ty.element, ElementName::Named(path)
                if matches!(self.callable(path), Some(Callable::Struct(id)) if self.structs[id].split.is_some()));
            holds_split || ty.sizes.iter().any(|size| checker.is_open_size(size))
        };
        if !syntax.fields.iter().any(|(_, ty)| is_split(ty)) {
            return None;
        }
        let header = checker.struct_header(syntax);
        // Only a function brings the library with it.
        for (name, expr) in library_uses(&header.body) {
            session.errors.push(Diagnostic::new(expr.span, format!("the size of a field cannot call `{name}`")));
        }
        let facts = Folder::new(self, &[], &header.body, session).function(&header, false);
        let used = header.body.exprs.iter().filter_map(|expr| match expr.kind {
            ExprKind::Local(local) => Some(local),
            _ => None,
        });
        Some(Split { used: used.collect(), header, facts })
    }

    pub fn split_of(&self, element: Element) -> Option<&Split> {
        self.structs[element.record()?].split.as_ref()
    }

    /// The error for an array of a struct that has run-time sizes.
    pub fn split_in_array(&self, ty: Type, span: Span) -> Option<Diagnostic> {
        let Type { element: Element::Split(id), rank: 1.. } = ty else { return None };
        let name = &self.structs[id].name;
        let error = Diagnostic::new(span, format!("`{}` has run-time sizes, so no array can hold it", name.text));
        Some(
            error
                .and(name.span, "the struct is declared here")
                .help("give its fields one more axis, or constant sizes"),
        )
    }
}
