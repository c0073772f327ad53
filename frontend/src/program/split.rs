//! Structs with run-time sizes. Their fields declare sizes as a function's parameters do, and are checked likewise.

use std::collections::{HashMap, HashSet};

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
    /// The fields whose values its sizes use, each as the positions that lead to it.
    used: HashSet<Vec<usize>>,
}

impl Split {
    pub fn size_name(&self, name: &str) -> Option<LocalId> {
        self.header.body.locals.iter().position(|local| local.role == Role::Size && local.name == name)
    }

    /// Whether a size is worked out from the field at these positions, from a part of it, or from what holds it.
    pub fn gives_size(&self, path: &[usize]) -> bool {
        self.used.iter().any(|used| used.starts_with(path) || path.starts_with(used))
    }
}

fn used_fields(header: &Function) -> HashSet<Vec<usize>> {
    let positions: HashMap<_, _> = header.parameters.iter().enumerate().map(|(at, &(local, _))| (local, at)).collect();
    // An operand stands before its user. A field that is only measured or selected from is not read as a whole.
    let mut paths = HashMap::new();
    for (id, expr) in header.body.exprs.iter().enumerate() {
        match expr.kind {
            ExprKind::Local(local) => paths.extend(positions.get(&local).map(|&position| (id, vec![position]))),
            ExprKind::Field(base, position) => {
                let path = paths.remove(&base).map(|path| [path, vec![position]].concat());
                paths.extend(path.map(|path| (id, path)));
            }
            ExprKind::SizeName(base, _) | ExprKind::Dim { array: base, .. } => _ = paths.remove(&base),
            _ => {}
        }
    }
    paths.into_values().collect()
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
        Some(Split { used: used_fields(&header), header, facts })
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
