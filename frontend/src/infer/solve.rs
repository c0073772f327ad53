//! Size names that take their values from a formula, as `n` does from `n + 1`.

use super::Checker;
use crate::builtin::CONSTANTS;
use crate::number::{Binary, Comparison, Number};
use crate::syntax::ast::{self, Operator};
use crate::typed::{ExprId, ExprKind, LocalId, Role, Size, Solution};
use crate::types::Type;

/// An operation on the way from a formula down to its name.
struct Step {
    operator: Binary,
    name_is_left: bool,
}

impl Checker<'_, '_> {
    /// Whether only an argument could decide a size.
    pub fn is_open_size(&self, size: &ast::Expr) -> bool {
        matches!(size.kind, ast::ExprKind::Hole) || !self.new_names(size).is_empty()
    }

    /// The name that an expression is, if it means nothing yet.
    pub(super) fn new_name<'e>(&self, expr: &'e ast::Expr) -> Option<&'e ast::Name> {
        let ast::ExprKind::Path(path) = &expr.kind else { return None };
        let name = path.bare()?;
        let is_taken = self.scope.find(name).is_some()
            || self.program.constant(path).is_some()
            || CONSTANTS.iter().any(|&(constant, _)| constant == name);
        (!is_taken).then_some(&path.name)
    }

    /// Declares the one new name in a parameter's size, if it stands there once, under `+`, `-` and `*` alone.
    /// `divides` says whether to solve only a product, or only a sum.
    pub(super) fn solve(&mut self, parameter: LocalId, axis: usize, size: &ast::Expr, divides: bool) -> Option<Size> {
        let [name] = self.new_names(size)[..] else { return None };
        let steps = steps_to(name, size).filter(|it| it.iter().any(|step| step.operator == Binary::Mul) == divides)?;
        let name = self.declare(name, Type::I64, Role::Size);
        let formula = self.integer(size, "a size");

        let array = self.add(ExprKind::Local(parameter), self.body.locals[parameter].ty, size.span);
        let axis = self.add(ExprKind::Literal(Number::Integer(axis as i128)), Type::I64, size.span);
        let mut value = self.add(ExprKind::Dim { array, axis }, Type::I64, size.span);
        let mut rest = formula;
        for step in &steps {
            let ExprKind::Binary { lhs, rhs, .. } = self.body.exprs[rest].kind else {
                return Some(Size::Equals(formula));
            };
            let (inner, other) = if step.name_is_left { (lhs, rhs) } else { (rhs, lhs) };
            (rest, value) = (inner, self.undo(step, value, other));
        }
        Some(Size::Solves(Solution { name, formula, value, divides }))
    }

    fn new_names<'e>(&self, expr: &'e ast::Expr) -> Vec<&'e ast::Name> {
        let (mut names, mut pending) = (Vec::new(), vec![expr]);
        while let Some(expr) = pending.pop() {
            names.extend(self.new_name(expr));
            pending.extend(expr.kind.children());
        }
        names
    }

    /// The operand that gives `result` together with `other`.
    fn undo(&mut self, step: &Step, result: ExprId, other: ExprId) -> ExprId {
        let at = self.span(result);
        let (operator, lhs, rhs) = match step.operator {
            Binary::Add => (Binary::Sub, result, other),
            Binary::Sub if step.name_is_left => (Binary::Add, result, other),
            Binary::Sub => (Binary::Sub, other, result),
            _ => (Binary::Div, result, self.nonzero(other)),
        };
        self.add(ExprKind::Binary { operator, at, lhs, rhs }, Type::I64, at)
    }

    /// With a factor of zero, the size check speaks, rather than the division.
    fn nonzero(&mut self, factor: ExprId) -> ExprId {
        let span = self.span(factor);
        let [zero, one] = [0, 1].map(|value| self.add(ExprKind::Literal(Number::Integer(value)), Type::I64, span));
        let condition = self.add(ExprKind::Compare(Comparison::Eq, factor, zero), Type::BOOL, span);
        self.add(ExprKind::If { condition, then: one, otherwise: factor }, Type::I64, span)
    }
}

fn steps_to(name: &ast::Name, mut expr: &ast::Expr) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while let ast::ExprKind::Binary { operator, at, lhs, rhs } = &expr.kind {
        let Operator::Arithmetic(operator @ (Binary::Add | Binary::Sub | Binary::Mul)) = *operator else { return None };
        let name_is_left = name.span.start < at.start;
        steps.push(Step { operator, name_is_left });
        expr = if name_is_left { lhs } else { rhs };
    }
    expr.bare_name().map(|_| steps)
}
