//! Literals, and the two places where types need not be the same: a bare integer literal where a float is due, and
//! the sides of a comparison of integers. Both apply only where plain unification would fail.

use std::collections::HashMap;

use hetc_abi::Scalar;

use super::Checker;
use super::table::Open;
use crate::Span;
use crate::fold::{Fact, Value};
use crate::number::Number;
use crate::program::Constant;
use crate::typed::{ExprId, ExprKind};
use crate::types::{Element, Type, bits_of};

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

    /// Whether it is an integer literal, or a choice, an array or an element of such. Arithmetic is not, since `1 / 2`
    /// would mislead.
    pub(super) fn is_bare_integer(&mut self, expr: ExprId) -> bool {
        self.table.open(self.body.exprs[expr].ty.element) == Some(Open::Integer)
            && self.alternatives(expr).is_some_and(|parts| parts.into_iter().all(|part| self.is_bare_integer(part)))
    }

    /// Makes a bare integer a float, if that is due. Nothing else may share its type yet.
    pub(super) fn adapt(&mut self, expr: ExprId, due: Type) -> bool {
        let adapts = self.is_float(due) && self.ty(expr).rank == due.rank && self.is_bare_integer(expr);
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
    /// One that cannot be that, such as the type of -1 beside a `u64`, is the first of `i64` and `u64` that it can be.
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
        meanings.retain(|&side, _| self.table.open(side).is_some());
        let mut choices: HashMap<_, _> = (meanings.iter())
            .filter_map(|(&side, meaning)| Some((side, vec![meaning.scalar()?, Scalar::I64, Scalar::U64])))
            .collect();
        self.rule_out(&mut choices);
        for (side, meaning) in meanings {
            let choice = choices.get(&side).and_then(|types| types.first());
            self.table.decide(side, choice.map_or(meaning, |&scalar| Element::Scalar(scalar)));
        }
    }

    /// Keeps the types that suit each open element's operators and hold its literals.
    fn rule_out(&mut self, choices: &mut HashMap<Element, Vec<Scalar>>) {
        for &(float, bits, _) in &self.bit_patterns {
            let Some(types) = choices.get_mut(&self.table.resolve(bits)) else { continue };
            match self.table.resolve(float).scalar() {
                Some(float) => *types = vec![bits_of(float)],
                None => types.retain(|ty| matches!(ty, Scalar::U32 | Scalar::U64)),
            }
        }
        for rule in &self.deferred {
            if let Some(types) = choices.get_mut(&self.table.resolve(rule.ty.element)) {
                types.retain(|&ty| rule.need.admits(ty));
            }
        }
        for expr in &self.body.exprs {
            let Some(types) = choices.get_mut(&self.table.resolve(expr.ty.element)) else { continue };
            match &expr.kind {
                ExprKind::Literal(number) => types.retain(|&ty| number.adapt(ty).is_some()),
                ExprKind::Constant(it) if it.ty.element == Element::Exact => {
                    types.retain(|&ty| it.adapted_to(ty).is_ok())
                }
                _ => {}
            }
        }
    }

    /// What a literal, a choice, an array or a part of one takes its values from.
    fn alternatives(&self, expr: ExprId) -> Option<Vec<ExprId>> {
        match self.body.exprs[expr].kind {
            ExprKind::Literal(_) | ExprKind::Constant(_) => Some(Vec::new()),
            ExprKind::Index { base, .. } => Some(vec![base]),
            ExprKind::If { then, otherwise, .. } => Some(vec![then, otherwise]),
            ExprKind::Array(ref elements) => Some(elements.clone()),
            _ => None,
        }
    }

    fn make_float(&mut self, expr: ExprId, float: Element) {
        self.alternatives(expr).into_iter().flatten().for_each(|part| self.make_float(part, float));
        let expr = &mut self.body.exprs[expr];
        expr.ty.element = float;
        match &mut expr.kind {
            ExprKind::Literal(number) => *number = float_literal(*number),
            ExprKind::Constant(constant) => {
                let Some(Value::Parts(parts)) = &constant.fact.value else { return };
                // Past the budget, the program is refused.
                if !self.session.afford(4 * parts.len(), expr.span) {
                    expr.kind = ExprKind::Error;
                    return;
                }
                let floats = parts.iter().map(|part| match part {
                    Value::Number(number) => Value::Number(float_literal(*number)),
                    Value::Parts(_) => unreachable!("a constant without a type holds only numbers"),
                });
                let fact = Fact { shape: constant.fact.shape.clone(), value: Some(Value::Parts(floats.collect())) };
                *constant =
                    Constant { ty: constant.ty, is_float: true, fact, ..Constant::unknown(&constant.name) }.into();
            }
            _ => {}
        }
    }
}

fn float_literal(number: Number) -> Number {
    if let Number::Integer(value) = number { Number::float_of(value) } else { number }
}
