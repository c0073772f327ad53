//! Expressions, as values and as places.

use hetc_dialects::{self as ir, Value, code};

use super::{Emitter, Parts, scalar_of};
use crate::Span;
use crate::builtin::Builtin;
use crate::number::Binary;
use crate::typed::{Expr, ExprId, ExprKind};
use crate::types::Type;

impl Emitter<'_> {
    /// A scalar, or a place that nothing else refers to. `name` titles it; an empty one leaves that to the source.
    pub(super) fn value(&mut self, id: ExprId, name: &str) -> Value {
        let expr = &self.body.exprs[id];
        if !expr.ty.is_aggregate() {
            return self.scalar(id);
        }
        match expr.kind {
            ExprKind::Array(_) | ExprKind::Struct(_) if !self.is_table(id) => self.literal(id, name),
            ExprKind::Call(_) | ExprKind::If { .. } if !self.is_table(id) => self.place(id),
            ExprKind::Cast(_) if !self.is_table(id) => self.cast_array(id, name),
            _ => self.cloned(id, name),
        }
    }

    pub(super) fn scalar(&mut self, id: ExprId) -> Value {
        let expr = &self.body.exprs[id];
        let (span, ty) = (expr.span, self.context.element_type(expr.ty.element));
        if let Some(number) = self.facts[id].number() {
            return self.at(span).constant(ty, number.to_bits(scalar_of(expr.ty.element)));
        }
        match expr.kind {
            ExprKind::Local(_) | ExprKind::Index { .. } | ExprKind::Field(..) => {
                let place = self.place(id);
                self.read(place, span)
            }
            ExprKind::SizeName(base, name) => self.size_name(base, name),
            ExprKind::Unary(operator, input) => self.at(span).unary(operator, self.scalar(input)),
            ExprKind::Binary { operator, at, lhs, rhs } => {
                let (lhs, rhs) = (self.scalar(lhs), self.scalar(rhs));
                self.binary(operator, lhs, rhs, at)
            }
            ExprKind::Compare(comparison, lhs, rhs) => self.compare(comparison, [lhs, rhs], span),
            ExprKind::Cast(input) => self.at(span).cast(self.scalar(input), ty),
            ExprKind::Math(math, ref inputs) => {
                let kind = code::Builtin::from_name(Builtin::Math(math).name()).unwrap_or(code::Builtin::FromBits);
                self.at(span).builtin(kind, &self.scalars(inputs), ty)
            }
            ExprKind::If { condition, then, otherwise } => self.choice(condition, [then, otherwise], expr)[0],
            ExprKind::Dim { array, axis } => self.at(span).dim(self.place(array), self.axis(axis)),
            ExprKind::Call(call) => self.call(call)[0][0],
            ExprKind::Atomic(atomic, place, ref inputs) => {
                self.at(span).atomic(atomic, self.target(place), &self.scalars(inputs))
            }
            ExprKind::Position(position, axis) => self.at(span).position(position, self.axis(axis)),
            ExprKind::Collective(collective, input, thread) => {
                self.at(span).collective(collective, self.scalar(input), thread.map(|thread| self.integer(thread)), ty)
            }
            _ => unreachable!("a literal has a value, and the rest are not scalars"),
        }
    }

    /// A scalar that is in a place, or is immutable and stands for itself.
    pub(super) fn read(&self, source: Value, span: Span) -> Value {
        if source.ty().as_place().is_some() { self.at(span).load(source) } else { source }
    }

    pub(super) fn scalars(&mut self, exprs: &[ExprId]) -> Vec<Value> {
        exprs.iter().map(|&expr| self.scalar(expr)).collect()
    }

    /// An index, a size or a bound, as an `i64`.
    pub(super) fn integer(&mut self, id: ExprId) -> Value {
        let span = self.body.exprs[id].span;
        match self.facts[id].integer() {
            Some(known) => self.i64(known, span),
            None => self.at(span).cast(self.scalar(id), ir::Type::i64()),
        }
    }

    /// As [`Self::integer`]. The cast of a `u64` is marked, so that an error can show the value as it was written.
    fn index(&mut self, id: ExprId) -> Value {
        let Expr { ty, span, .. } = self.body.exprs[id];
        let is_small = self.facts[id].integer().is_some_and(|known| known >= 0);
        if is_small || ty.element.scalar() != Some(hetc_abi::Scalar::U64) {
            return self.integer(id);
        }
        let index = self.at(span).cast(self.scalar(id), ir::Type::i64());
        index.definition().into_iter().for_each(|cast| _ = cast.with_flag("unsigned_index", true));
        index
    }

    pub(super) fn integers(&mut self, exprs: &[ExprId]) -> Vec<Value> {
        exprs.iter().map(|&expr| self.integer(expr)).collect()
    }

    pub(super) fn i64(&self, value: i64, span: Span) -> Value {
        self.at(span).constant(ir::Type::i64(), value as u64)
    }

    pub(super) fn binary(&self, operator: Binary, lhs: Value, rhs: Value, span: Span) -> Value {
        // Only a shift count can have another type.
        self.at(span).binary(operator, lhs, self.at(span).cast(rhs, lhs.ty()))
    }

    /// A place to modify.
    pub(super) fn target(&mut self, id: ExprId) -> Value {
        self.select(id, Self::target_base)
    }

    /// A place to read at once.
    pub(super) fn place(&mut self, id: ExprId) -> Value {
        let expr = &self.body.exprs[id];
        match expr.kind {
            _ if self.is_table(id) => self.table(id),
            ExprKind::Array(_) | ExprKind::Struct(_) => self.literal(id, ""),
            ExprKind::Call(call) => self.call(call)[0][0],
            ExprKind::If { condition, then, otherwise } => self.choice(condition, [then, otherwise], expr)[0],
            ExprKind::Cast(_) => self.cast_array(id, ""),
            _ => self.select(id, Self::operand_base),
        }
    }

    pub(super) fn field(&self, place: Value, position: usize, ty: Type, span: Span) -> Value {
        self.at(span).field(place, position, self.context.element_type(ty.element), ty.rank)
    }

    /// A variable or a part of something. `whole` emits that something, given the text of the selection.
    fn select(&mut self, id: ExprId, whole: fn(&mut Self, ExprId, Span) -> Value) -> Value {
        let expr = &self.body.exprs[id];
        let code = self.at(expr.span);
        match expr.kind {
            ExprKind::Local(local) => self.local(local),
            ExprKind::Field(base, position) if self.body.exprs[base].ty.is_split() => {
                self.field_parts(base, position)[0]
            }
            ExprKind::Field(base, position) => {
                let base = whole(self, base, expr.span);
                self.field(base, position, expr.ty, expr.span)
            }
            ExprKind::Reshape(base, ref sizes) => code.reshape(whole(self, base, expr.span), &self.integers(sizes)),
            ExprKind::Index { base, ref indices, range, unchecked } => {
                let base = whole(self, base, expr.span);
                let indices: Vec<_> = indices.iter().map(|&index| self.index(index)).collect();
                let range = range.map(|range| {
                    range.map(|bound| match self.body.exprs[bound].kind {
                        ExprKind::End => code.dim(base, indices.len()),
                        _ => self.index(bound),
                    })
                });
                let part = if indices.is_empty() { base } else { code.index(base, &indices, unchecked) };
                range.map_or(part, |[low, high]| code.slice(part, low, high, unchecked))
            }
            _ => unreachable!("only these have an address"),
        }
    }

    fn target_base(&mut self, base: ExprId, _: Span) -> Value {
        self.target(base)
    }

    /// An operand is evaluated before the indices that follow it, so it must not see what they modify.
    fn operand_base(&mut self, base: ExprId, selection: Span) -> Value {
        let indices = Span { start: self.body.exprs[base].span.end, ..selection };
        let mut written = self.body.written_in(indices).peekable();
        let is_modified = written.peek().is_some() && {
            let aliased = self.body.root(base);
            written.any(|local| Some(local) == aliased)
        };
        if is_modified { self.cloned(base, "") } else { self.place(base) }
    }

    /// What to call a copy of a place: `name`, or if that is empty, the variable that it comes from.
    pub(super) fn title<'n>(&'n self, id: ExprId, name: &'n str) -> &'n str {
        if name.is_empty() { self.body.root(id).map_or("copy", |local| &self.body.locals[local].name) } else { name }
    }

    fn cloned(&mut self, id: ExprId, name: &str) -> Value {
        let source = self.place(id);
        self.at(self.body.exprs[id].span).clone_place(self.title(id, name), source)
    }

    pub(super) fn choice(&mut self, condition: ExprId, sides: [ExprId; 2], expr: &Expr) -> Parts {
        let op = self.at(expr.span).if_(self.scalar(condition), &self.context.value_types([expr.ty]));
        for (side, block) in sides.into_iter().zip(op.blocks()) {
            self.inside(block, |this| this.at(this.body.exprs[side].span).yield_(&this.value_parts(side, "")));
        }
        op.results()
    }

    fn axis(&self, id: ExprId) -> usize {
        self.facts[id].integer().expect("an axis is a constant") as usize
    }
}
