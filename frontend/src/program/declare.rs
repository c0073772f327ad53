//! Enters a file's items, and defines its structs and constants in the order that they need each other.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::{Callable, Constant, Function, Layout, Program, Scope, Struct, duplicate};
use crate::infer::Checker;
use crate::load::{Loader, Unit};
use crate::session::Session;
use crate::syntax::ast::{self, ElementName, ExprKind, Item};
use crate::types::Signature;
use crate::{Diagnostic, Span, graph};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Defined {
    Struct(usize),
    Constant(usize),
}

impl Program {
    pub fn declare_loaded(&mut self, loader: &mut Loader, session: &mut Session) {
        loader.units.drain(..).for_each(|unit| self.declare(unit, session));
    }

    fn declare(&mut self, unit: Unit, session: &mut Session) {
        let mut scope = Scope::default();
        for (name, file) in unit.imports {
            if scope.imports.get(&name.text).is_none_or(|&(known, _)| known != file) {
                enter(&mut scope.imports, &name, file, session);
            }
        }
        let first_function = self.functions.len();
        let mut definitions = Vec::new();
        for item in unit.items {
            match item {
                Item::Import { .. } => {}
                Item::Constant(ast::Constant { ref name, .. }) => {
                    let id = self.constants.len();
                    enter(&mut scope.constants, name, id, session);
                    self.constants.push(Constant::unknown(name).into());
                    definitions.push((Defined::Constant(id), item));
                }
                Item::Struct(ast::Struct { ref name, .. }) => {
                    let id = self.structs.len();
                    enter(&mut scope.callables, name, Callable::Struct(id), session);
                    let (name, layout) = (name.clone(), Layout::scalar(1));
                    self.structs.push(Struct { name, fields: <_>::default(), layout, split: None });
                    definitions.push((Defined::Struct(id), item));
                }
                Item::Function(syntax) => {
                    enter(&mut scope.callables, &syntax.name, Callable::Function(self.functions.len()), session);
                    self.functions.push(Function { syntax, signature: Signature::default(), unchecked: false });
                }
            }
        }
        self.scopes.insert(unit.file, scope);
        self.define_in_order(&definitions, session);
        for function in first_function..self.functions.len() {
            self.declare_signature(function, session);
        }
    }

    fn define_in_order(&mut self, definitions: &[(Defined, Item)], session: &mut Session) {
        let nodes: HashMap<_, _> = definitions.iter().enumerate().map(|(node, &(id, _))| (id, node)).collect();
        let (edges, spans): (Vec<Vec<_>>, Vec<Vec<_>>) = (definitions.iter())
            .map(|(_, item)| self.mentions(item).into_iter().filter_map(|(id, span)| Some((*nodes.get(&id)?, span))))
            .map(Iterator::unzip)
            .unzip();
        let ordered = graph::order(&edges);
        for cycle in &ordered.cycles {
            let (node, edge) = cycle[cycle.len() - 1];
            let name = match definitions[edges[node][edge]].0 {
                Defined::Struct(id) => &self.structs[id].name,
                Defined::Constant(id) => &self.constants[id].name,
            };
            let error = Diagnostic::new(spans[node][edge], format!("`{}` is defined in terms of itself", name.text));
            session.errors.push(error.and(name.span, "its definition starts here"));
        }
        for node in ordered.nodes {
            match &definitions[node] {
                (Defined::Struct(id), Item::Struct(syntax)) => self.define_struct(*id, syntax, session),
                (Defined::Constant(id), Item::Constant(syntax)) => {
                    self.constants[*id] = Checker::new(self, session).constant(syntax).into();
                }
                _ => unreachable!("each definition is paired with its own syntax"),
            }
        }
    }

    /// The structs and constants that a definition names.
    fn mentions(&self, item: &Item) -> Vec<(Defined, Span)> {
        let (types, mut pending): (Vec<_>, Vec<_>) = match item {
            Item::Constant(constant) => (constant.declared.iter().collect(), vec![&constant.value]),
            Item::Struct(record) => (record.fields.iter().map(|(_, ty)| ty).collect(), Vec::new()),
            _ => return Vec::new(),
        };
        let as_struct = |path: &ast::Path| match self.callable(path)? {
            Callable::Struct(id) => Some((Defined::Struct(id), path.span())),
            _ => None,
        };
        let mut mentions = Vec::new();
        for ty in types {
            pending.extend(&ty.sizes);
            if let ElementName::Named(path) = &ty.element {
                mentions.extend(as_struct(path));
            }
        }
        while let Some(expr) = pending.pop() {
            pending.extend(expr.kind.children());
            mentions.extend(match &expr.kind {
                ExprKind::Path(path) => self.constant(path).map(|id| (Defined::Constant(id), expr.span)),
                ExprKind::Call { callee, .. } => as_struct(callee),
                _ => None,
            });
        }
        mentions
    }
}

fn enter<T>(names: &mut HashMap<String, (T, Span)>, name: &ast::Name, meaning: T, session: &mut Session) {
    match names.entry(name.text.clone()) {
        Entry::Occupied(first) => session.errors.push(duplicate("the name", name, first.get().1)),
        Entry::Vacant(free) => drop(free.insert((meaning, name.span))),
    }
}
