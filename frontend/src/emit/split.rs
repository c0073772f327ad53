//! Structs with run-time sizes, which the IR knows only as their fields. Any other value is its own one part.

use hetc_dialects::{self as ir, Value};

use super::call::Blame;
use super::{Context, Emitter, Parts};
use crate::typed::{Expr, ExprId, ExprKind, LocalId};
use crate::types::{Element, Type};

impl Context<'_> {
    /// The path and type of each part of a value with this name.
    pub(super) fn parts(&self, name: &str, ty: Type) -> Vec<(String, Type)> {
        let Element::Split(id) = ty.element else { return vec![(name.to_owned(), ty)] };
        let path = |field: &str| if name.is_empty() { field.to_owned() } else { format!("{name}.{field}") };
        self.program.structs[id].fields.iter().flat_map(|(field, it)| self.parts(&path(field), it.ty)).collect()
    }

    pub(super) fn value_types(&self, types: impl IntoIterator<Item = Type>) -> Vec<ir::Type> {
        types.into_iter().flat_map(|ty| self.parts("", ty)).map(|(_, ty)| self.value_type(ty)).collect()
    }

    /// Deals out the parts of several values.
    pub(super) fn group(&self, types: impl IntoIterator<Item = Type>, parts: &[Value]) -> Vec<Parts> {
        let mut parts = parts.iter().copied();
        types.into_iter().map(|ty| parts.by_ref().take(self.parts("", ty).len()).collect()).collect()
    }

    fn fields(&self, ty: Type, parts: &[Value]) -> Vec<Parts> {
        let id = ty.element.record().expect("only a struct has fields");
        self.group(self.program.structs[id].fields.values().map(|field| field.ty), parts)
    }
}

impl<'a> Emitter<'a> {
    /// As [`Self::value`], for any type.
    pub(super) fn value_parts(&mut self, id: ExprId, name: &str) -> Parts {
        let expr = &self.body.exprs[id];
        match expr.kind {
            _ if !expr.ty.is_split() => vec![self.value(id, name)],
            ExprKind::Struct(ref fields) => self.build(fields, expr, name),
            ExprKind::Call(call) => self.call(call).concat(),
            ExprKind::If { condition, then, otherwise } => self.choice(condition, [then, otherwise], expr),
            _ => {
                let parts = self.context.parts(self.title(id, name), expr.ty).into_iter().zip(self.stored_parts(id));
                let copy = |((name, ty), part): ((String, Type), Value)| match ty.is_aggregate() {
                    true => self.at(expr.span).clone_place(&name, part),
                    false => self.read(part, expr.span),
                };
                parts.map(copy).collect()
            }
        }
    }

    /// As [`Self::target`], for any type.
    pub(super) fn target_parts(&mut self, id: ExprId) -> Parts {
        if self.body.exprs[id].ty.is_split() { self.stored_parts(id) } else { vec![self.target(id)] }
    }

    /// One field of a split struct, where it is.
    pub(super) fn field_parts(&mut self, base: ExprId, position: usize) -> Parts {
        let parts = self.stored_parts(base);
        self.context.fields(self.body.exprs[base].ty, &parts).swap_remove(position)
    }

    pub(super) fn size_name(&mut self, base: ExprId, name: LocalId) -> Value {
        let parts = self.stored_parts(base);
        let mut header = self.header(self.body.exprs[base].ty, &parts);
        header.bind_size_names();
        header.local(name)
    }

    /// An emitter for the fields of a parameter, if it is split, which names them by their paths.
    pub(super) fn within(&self, parameter: LocalId) -> Option<Self> {
        let local = &self.body.locals[parameter];
        let (name, noun, prefix) = (self.name, self.noun, format!("{}{}.", self.prefix, local.name));
        local.ty.is_split().then(|| Self { name, noun, prefix, ..self.header(local.ty, &self.locals[&parameter]) })
    }

    /// An emitter for the sizes that a split struct declares.
    fn header(&self, ty: Type, parts: &[Value]) -> Self {
        let program = self.context.program;
        let split = program.split_of(ty.element).expect("the struct is split");
        let (name, fields) = (program.element_name(ty.element), self.context.fields(ty, parts));
        Self { noun: "field", ..Self::new(self.context, (&split.header, &split.facts), name, self.block, fields) }
    }

    /// The parts of a split struct, without copies: to modify, or to read at once.
    fn stored_parts(&mut self, id: ExprId) -> Parts {
        match self.body.exprs[id].kind {
            ExprKind::Local(local) => self.locals[&local].clone(),
            ExprKind::Field(base, position) => self.field_parts(base, position),
            _ => self.value_parts(id, ""),
        }
    }

    fn build(&mut self, fields: &[(usize, ExprId)], expr: &Expr, name: &str) -> Parts {
        let record = &self.context.program.structs[expr.ty.element.record().expect("it builds a struct")];
        let mut values = vec![Parts::new(); fields.len()];
        for &(position, value) in fields {
            let field = record.fields.get_index(position).filter(|_| !name.is_empty());
            values[position] = self.value_parts(value, &field.map_or(String::new(), |(it, _)| format!("{name}.{it}")));
        }
        let parts = values.concat();
        self.header(expr.ty, &parts).check_parameters(Blame::Call(expr.span));
        parts
    }
}
