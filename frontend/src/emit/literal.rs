//! Array and struct literals, and tables of constants.

use hetc_dialects::Value;

use super::{Emitter, scalar_of};
use crate::fold;
use crate::typed::{ExprId, ExprKind};
use crate::types::{Element, Type};

/// A constant literal of up to this many scalars is stored one by one, where later passes see each value.
const SMALL_LITERAL: u64 = 16;

impl Emitter<'_> {
    pub(super) fn is_table(&self, id: ExprId) -> bool {
        let (expr, fact) = (&self.body.exprs[id], &self.facts[id]);
        match (&expr.kind, &fact.value) {
            (_, None | Some(fold::Value::Number(_))) => false,
            (ExprKind::Array(_) | ExprKind::Struct(_), Some(fold::Value::Parts(parts))) => {
                let count = if expr.ty.rank == 0 { 1 } else { parts.len() as u64 };
                count * self.context.program.layout(expr.ty.element).scalars > SMALL_LITERAL
            }
            _ => true,
        }
    }

    pub(super) fn table(&self, id: ExprId) -> Value {
        let (expr, fact) = (&self.body.exprs[id], &self.facts[id]);
        let (value, shape) = fact.value.as_ref().zip(fact.sizes()).expect("a table is a constant");
        let name = match expr.kind {
            ExprKind::Constant(ref constant) => &constant.name.text,
            _ => "constant",
        };
        let mut bytes = Vec::new();
        self.encode(value, expr.ty, &mut bytes);
        self.at(expr.span).table(name, self.context.element_type(expr.ty.element), &shape, &bytes)
    }

    /// New storage that holds a literal's parts.
    pub(super) fn literal(&mut self, id: ExprId, name: &str) -> Value {
        let expr = &self.body.exprs[id];
        let (code, element) = (self.at(expr.span), self.context.element_type(expr.ty.element));
        let name = if name.is_empty() { "literal" } else { name };
        if let Some(sizes) = self.facts[id].sizes() {
            let sizes: Vec<_> = sizes.iter().map(|&size| self.i64(size, expr.span)).collect();
            let storage = code.var(name, element, &sizes, false);
            self.fill_parts(id, storage);
            return storage;
        }
        let ExprKind::Array(rows) = &expr.kind else { unreachable!("a struct has no sizes") };
        let values: Vec<_> = rows.iter().map(|&row| self.value(row, "")).collect();
        let mut sizes = vec![self.i64(rows.len() as i64, expr.span)];
        sizes.extend((1..expr.ty.rank).map(|axis| code.dim(values[0], axis - 1)));
        let storage = code.var(name, element, &sizes, false);
        for (position, (&row, value)) in (0..).zip(rows.iter().zip(values)) {
            let target = code.index(storage, &[self.i64(position, expr.span)], false);
            self.at(self.body.exprs[row].span).copy(value, target);
        }
        storage
    }

    fn fill_parts(&mut self, literal: ExprId, storage: Value) {
        let expr = &self.body.exprs[literal];
        let code = self.at(expr.span);
        match &expr.kind {
            ExprKind::Array(elements) => {
                for (position, &element) in (0..).zip(elements) {
                    self.fill(element, |this| code.index(storage, &[this.i64(position, expr.span)], false));
                }
            }
            ExprKind::Struct(fields) => {
                for &(position, value) in fields {
                    self.fill(value, |this| this.field(storage, position, this.body.exprs[value].ty, expr.span));
                }
            }
            _ => unreachable!("only a literal has parts"),
        }
    }

    /// Writes one part of a literal's storage, which nothing else can see yet.
    fn fill(&mut self, id: ExprId, target: impl FnOnce(&Self) -> Value) {
        let expr = &self.body.exprs[id];
        let is_literal = matches!(expr.kind, ExprKind::Array(_) | ExprKind::Struct(_));
        if is_literal && !self.is_table(id) && self.facts[id].sizes().is_some() {
            self.fill_parts(id, target(self));
        } else {
            let value = self.value(id, "");
            self.write(value, target(self), expr.span);
        }
    }

    /// Appends a value in its C layout.
    fn encode(&self, value: &fold::Value, ty: Type, bytes: &mut Vec<u8>) {
        match (value, ty.element) {
            (fold::Value::Number(number), element) => {
                let scalar = scalar_of(element);
                bytes.extend(&number.to_bits(scalar).to_le_bytes()[..scalar.bytes() as usize]);
            }
            (fold::Value::Parts(values), Element::Struct(id)) if ty.rank == 0 => {
                let (record, start) = (&self.context.program.structs[id], bytes.len());
                for (field, value) in record.fields.values().zip(values.iter()) {
                    bytes.resize(start + field.offset as usize, 0);
                    self.encode(value, field.ty, bytes);
                }
                bytes.resize(start + record.layout.bytes as usize, 0);
            }
            (fold::Value::Parts(values), element) => {
                values.iter().for_each(|value| self.encode(value, element.with_rank(0), bytes));
            }
        }
    }
}
