//! Literals, and the two places where types need not be the same: a bare integer literal where a float is due, and
//! the sides of a comparison of integers. Both apply only where plain unification would fail.

use std::collections::HashMap;

use hetc_abi::Scalar;

use super::Checker;
use super::table::Open;
use crate::Span;
use crate::number::Number;
use crate::typed::{ExprId, ExprKind};
use crate::types::{Element, Type};

impl Checker<'_, '_> {
    pub(super) fn literal(&mut self, number: Number, span: Span) -> ExprId {
        let open = if matches!(number, Number::Integer(_)) { Open::Integer } else { Open::Float };
        let ty = self.table.fresh(open).with_rank(0);
        self.literals.insert(ty.element, span);
        self.add(ExprKind::Literal(number), ty, span)
    }

    pub(super) fn is_open_literal(&mut self, expr: ExprId) -> bool {
        let expr = &self.body.exprs[expr];
        matches!(expr.kind, ExprKind::Literal(_)) && self.table.open(expr.ty.element).is_some()
    }

    /// Whether it is an integer literal, or a choice or an array of such. Arithmetic is not, since `1 / 2` would mislead.
    pub(super) fn is_bare_integer(&mut self, expr: ExprId) -> bool {
        self.table.open(self.body.exprs[expr].ty.element) == Some(Open::Integer)
            && self.alternatives(expr).is_some_and(|parts| parts.into_iter().all(|part| self.is_bare_integer(part)))
    }

    /// Makes a bare integer a float, if that is due. Nothing else may share its type yet.
    pub(super) fn adapt(&mut self, expr: ExprId, due: Type) -> bool {
        let adapts = self.is_float(due) && self.is_bare_integer(expr);
        if adapts {
            self.make_float(expr, due.element);
        }
        adapts
    }

    /// Adapts expressions that must have one type to the first float among them. Gives that float, if any followed it.
    pub(super) fn adapt_together(&mut self, exprs: &[ExprId]) -> Option<ExprId> {
        let float = exprs.iter().copied().find(|&expr| self.is_float(self.body.exprs[expr].ty))?;
        let ty = self.ty(float);
        (exprs.iter().filter(|&&expr| self.adapt(expr, ty)).count() > 0).then_some(float)
    }

    /// Notes a comparison, if it is one of integers.
    pub(super) fn compares_integers(&mut self, sides: [ExprId; 2]) -> bool {
        let types = sides.map(|side| self.ty(side));
        let are_integers = types.iter().all(|ty| {
            let is_open = self.table.open(ty.element) == Some(Open::Integer);
            ty.rank == 0 && (is_open || ty.element.scalar().is_some_and(Scalar::is_integer))
        });
        self.compared.extend(are_integers.then(|| types.map(|ty| ty.element)));
        are_integers
    }

    /// A type that nothing else decides is that of the integers it is compared with, or `i64` if those differ.
    pub(super) fn settle_comparisons(&mut self) {
        let compared = std::mem::take(&mut self.compared);
        for &[lhs, rhs] in &compared {
            if self.table.open(lhs).is_some() && self.table.open(rhs).is_some() {
                self.table.unify(lhs.with_rank(0), rhs.with_rank(0));
            }
        }
        let mut meanings = HashMap::new();
        for [side, other] in compared.into_iter().flat_map(|[lhs, rhs]| [[lhs, rhs], [rhs, lhs]]) {
            let [side, other] = [side, other].map(|element| self.table.resolve(element));
            if side != other && *meanings.entry(side).or_insert(other) != other {
                meanings.insert(side, Type::I64.element);
            }
        }
        meanings.into_iter().for_each(|(side, meaning)| self.table.decide(side, meaning));
    }

    /// What a literal, a choice or an array takes its values from.
    fn alternatives(&self, expr: ExprId) -> Option<Vec<ExprId>> {
        match self.body.exprs[expr].kind {
            ExprKind::Literal(_) => Some(Vec::new()),
            ExprKind::If { then, otherwise, .. } => Some(vec![then, otherwise]),
            ExprKind::Array(ref elements) => Some(elements.clone()),
            _ => None,
        }
    }

    fn make_float(&mut self, expr: ExprId, float: Element) {
        self.alternatives(expr).into_iter().flatten().for_each(|part| self.make_float(part, float));
        let expr = &mut self.body.exprs[expr];
        expr.ty.element = float;
        if let ExprKind::Literal(Number::Integer(value)) = expr.kind {
            expr.kind = ExprKind::Literal(Number::float_of(value));
        }
    }
}
