//! Indices, fields, struct values, and what may be modified.

use super::Checker;
use crate::diagnostic::counted;
use crate::number::Number;
use crate::program::duplicates;
use crate::syntax::ast;
use crate::typed::{ExprId, ExprKind, Role};
use crate::types::{Element, Type};
use crate::{Diagnostic, Span};

impl Checker<'_, '_> {
    /// A place that is about to be modified. `action` completes "cannot …".
    pub(super) fn mutable_place(&mut self, place: &ast::Expr, action: &str) -> ExprId {
        let place = self.expr(place);
        self.modify(place, action);
        place
    }

    pub(super) fn modify(&mut self, place: ExprId, action: &str) {
        let span = self.span(place);
        let Some(root) = self.body.root(place) else {
            if let ExprKind::SizeName(..) = self.body.exprs[place].kind {
                let error = Diagnostic::new(span, format!("cannot {action} a size of a struct"));
                self.error(error.help("build a new value of the struct"));
            } else if !self.ty(place).is_unknown() {
                let error =
                    Diagnostic::new(span, format!("cannot {action} this, which is not a variable or part of one"));
                self.error(error.help("put it in a `var` first"));
            }
            return;
        };
        self.body.writes.insert((span.start, root));
        self.keep_sizes(place, action);
        let local = &self.body.locals[root];
        let name = &local.name;
        let (what, help) = match local.role {
            Role::Var | Role::Shared | Role::MutParameter => return,
            Role::Let => ("declared with `let`", format!("declare it with `var {name}`")),
            Role::Parameter => ("not a `mut` parameter", format!("declare it `mut {name}`, or copy it to a `var`")),
            Role::Size => ("a size", format!("copy it first: `var {name} = {name};`")),
            Role::Counter => ("a loop variable", format!("copy it first: `var {name} = {name};`")),
        };
        let error = Diagnostic::new(span, format!("cannot {action} `{name}`, which is {what}"));
        self.error(error.and(local.span, "declared here").help(help));
    }

    /// Refuses a change to a field that the sizes of other fields are worked out from.
    fn keep_sizes(&mut self, place: ExprId, action: &str) {
        let mut path = Vec::new();
        for kind in self.body.enclosing(place) {
            let ExprKind::Field(base, position) = *kind else {
                path.clear();
                continue;
            };
            path.insert(0, position);
            if let Some(split) = self.program.split_of(self.table.resolve(self.body.exprs[base].ty.element))
                && split.gives_size(&path)
            {
                let field = &split.header.body.locals[split.header.parameters[position].0];
                let message = format!("cannot {action} `{}`, which gives a size of its struct", field.name);
                let error = Diagnostic::new(self.body.exprs[place].span, message).and(field.span, "declared here");
                return self.session.errors.push(error.help("build a new value of the struct"));
            }
        }
    }

    pub(super) fn index(&mut self, base: &ast::Expr, written: &[ast::Index], span: Span) -> ExprId {
        let base = self.expr(base);
        let (mut indices, mut range) = (Vec::new(), None);
        for (position, index) in written.iter().enumerate() {
            match index {
                ast::Index::One(index) => indices.push(self.integer(index, "an index")),
                ast::Index::Range { span, .. } if position + 1 < written.len() => {
                    return self.refuse(Diagnostic::new(*span, "a range must be the last index"));
                }
                ast::Index::Range { low, high, span } => {
                    let bounds = [(low, ExprKind::Literal(Number::Integer(0))), (high, ExprKind::End)];
                    range = Some(bounds.map(|(bound, otherwise)| match bound {
                        Some(bound) => self.integer(bound, "a range's bound"),
                        None => self.add(otherwise, Type::I64, *span),
                    }));
                }
            }
        }
        let whole = self.ty(base);
        if !whole.is_unknown() && whole.rank < written.len() {
            let (found, given) = (self.describe(whole), counted(written.len(), "index"));
            let message = match whole.rank {
                0 => format!("only an array takes indices, and this is {found}"),
                rank => format!("{given} for an array of rank {rank}"),
            };
            return self.refuse(self.with_declaration(Diagnostic::new(span, message), base));
        }
        let ty = whole.element.with_rank(whole.rank.saturating_sub(indices.len()));
        let unchecked = self.within.unchecked;
        let ExprKind::Cast(base) = self.body.exprs[base].kind else {
            return self.add(ExprKind::Index { base, indices, range, unchecked }, ty, span);
        };
        // Only the chosen part is converted.
        let part = self.ty(base).element.with_rank(ty.rank);
        let part = self.add(ExprKind::Index { base, indices, range, unchecked }, part, span);
        self.add(ExprKind::Cast(part), ty, span)
    }

    pub(super) fn field(&mut self, base: &ast::Expr, name: &ast::Name, span: Span) -> ExprId {
        let base = self.expr(base);
        let whole = self.ty(base);
        if let Some(size) = self.program.split_of(whole.element).and_then(|split| split.size_name(&name.text)) {
            return self.add(ExprKind::SizeName(base, size), Type::I64, span);
        }
        let (position, ty) = match whole {
            Type { element: Element::Struct(id) | Element::Split(id), rank: 0 } => {
                let Some(found) = self.find_field(id, name) else { return self.failed(span) };
                found
            }
            whole if whole.is_unknown() => (0, whole),
            whole => {
                let message = format!("only a struct has fields, and this is {}", self.describe(whole));
                let help = crate::habits::size_help(&name.text).filter(|_| whole.rank > 0).map(String::from);
                let error = Diagnostic { help, ..Diagnostic::new(name.span, message) };
                return self.refuse(self.with_declaration(error, base));
            }
        };
        self.add(ExprKind::Field(base, position), ty, span)
    }

    pub(super) fn struct_value(&mut self, id: usize, arguments: &[ast::Argument], span: Span) -> ExprId {
        let record = &self.program.structs[id];
        let repeats = duplicates("the field", arguments.iter().filter_map(|argument| argument.label.as_ref()));
        let mut is_whole = repeats.is_empty() && !record.fields.is_empty();
        self.session.errors.extend(repeats);
        if let Some(context) = self.within.pure.filter(|_| record.split.is_some()) {
            let message = format!("{context} cannot build a `{}`, which has run-time sizes", record.name.text);
            self.error(Diagnostic::new(span, message));
            is_whole = false;
        }
        let mut fields = Vec::new();
        for argument in arguments {
            let value = self.expr(&argument.value);
            if argument.label.is_none() {
                self.error(Diagnostic::new(argument.value.span, "a struct value names each field, as `field: value`"));
            }
            let Some((position, ty)) = argument.label.as_ref().and_then(|label| self.find_field(id, label)) else {
                self.forgive(value);
                is_whole = false;
                continue;
            };
            is_whole &= self.expect(value, ty, Some((record.fields[position].span, "the field is declared here")));
            fields.push((position, value));
        }
        if is_whole && fields.len() < record.fields.len() {
            is_whole = false;
            self.session.errors.report(|| {
                let absent =
                    record.fields.keys().enumerate().filter(|(at, _)| fields.iter().all(|(given, _)| given != at));
                let names: Vec<_> = absent.map(|(_, name)| format!("`{name}`")).collect();
                let error = Diagnostic::new(span, format!("this `{}` lacks {}", record.name.text, names.join(", ")));
                error.and(record.name.span, "the struct is declared here")
            });
        }
        let kind = if is_whole { ExprKind::Struct(fields) } else { ExprKind::Error };
        self.add(kind, self.program.struct_element(id).with_rank(0), span)
    }

    fn find_field(&mut self, id: usize, name: &ast::Name) -> Option<(usize, Type)> {
        let record = &self.program.structs[id];
        let found = record.fields.get_full(&name.text).map(|(position, _, field)| (position, field.ty));
        if found.is_none() && !record.fields.is_empty() {
            self.session.errors.report(|| {
                Diagnostic::new(name.span, format!("`{}` has no field `{}`", record.name.text, name.text))
                    .and(record.name.span, "the struct is declared here")
                    .suggest(&name.text, record.fields.keys().map(String::as_str))
            });
        }
        found
    }

    fn with_declaration(&self, error: Diagnostic, expr: ExprId) -> Diagnostic {
        match self.body.exprs[expr].kind {
            ExprKind::Local(local) => error.and(self.body.locals[local].span, "declared here"),
            _ => error,
        }
    }
}
