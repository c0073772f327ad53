//! Names, arrays and operators.

use hetc_abi::Scalar;

use super::Checker;
use super::mismatch::{Need, Rule};
use super::scope::Binding;
use super::table::Open;
use crate::builtin::CONSTANTS;
use crate::number::{Binary, Number, Unary};
use crate::syntax::ast::{self, ElementName, Operator};
use crate::typed::{ExprId, ExprKind, Role};
use crate::types::{Element, Type};
use crate::{Diagnostic, Span, limits};

impl Checker<'_, '_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr) -> ExprId {
        let span = expr.span;
        let misplaced = |message| Diagnostic::new(span, message);
        match &expr.kind {
            ast::ExprKind::Number(number) => self.literal(*number, span),
            ast::ExprKind::Bool(value) => self.truth(*value, span),
            ast::ExprKind::String(_) => self.refuse(misplaced("a string is only for `import`, `print` and `assert`")),
            ast::ExprKind::Hole => self.refuse(misplaced("`_` has no value")),
            ast::ExprKind::Tuple(_) => {
                self.refuse(misplaced("a list of values is only for `return`, `let (…) =` and `(…) =`"))
            }
            ast::ExprKind::Path(path) => self.variable(path),
            ast::ExprKind::Array(elements) => self.array(elements, span),
            ast::ExprKind::Unary(operator, input) => self.unary(*operator, input, span),
            ast::ExprKind::Binary { operator, at, lhs, rhs } => self.binary(*operator, *at, [lhs, rhs], span),
            ast::ExprKind::Cast { value, target, at } => self.cast(value, target, *at, span),
            ast::ExprKind::If { condition, then, otherwise } => {
                let (condition, then, otherwise) = (self.condition(condition), self.expr(then), self.expr(otherwise));
                let ty = self.agree(then, otherwise);
                self.add(ExprKind::If { condition, then, otherwise }, ty, span)
            }
            ast::ExprKind::Call { callee, arguments } => {
                let outcome = self.call(callee, arguments, span);
                self.single_value(outcome, callee, span)
            }
            ast::ExprKind::Index { base, indices } => self.index(base, indices, span),
            ast::ExprKind::Field { base, name } => self.field(base, name, span),
        }
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr) -> ExprId {
        let condition = self.expr(expr);
        self.expect(condition, Type::BOOL, None);
        condition
    }

    /// An expression of any integer type.
    pub(super) fn integer(&mut self, expr: &ast::Expr, user: &str) -> ExprId {
        let integer = self.expr(expr);
        if self.require(integer, Need::Integer, user).is_unknown() { self.failed(expr.span) } else { integer }
    }

    /// Checks the operands of `lhs + rhs` or `lhs += rhs`, and gives the result's type.
    pub(super) fn arithmetic(&mut self, operator: Binary, lhs: ExprId, rhs: ExprId) -> Type {
        let user = format!("`{}`", Operator::Arithmetic(operator).symbol());
        if matches!(operator, Binary::Shl | Binary::Shr) {
            self.require(rhs, Need::Integer, "a shift count");
            return self.require(lhs, Need::Integer, user);
        }
        let need = if matches!(operator, Binary::And | Binary::Or | Binary::Xor) { Need::Bits } else { Need::Number };
        self.operands(&[lhs, rhs], need, &user)
    }

    /// Demands one type, from a set, of all the operands.
    pub(super) fn operands(&mut self, operands: &[ExprId], need: Need, user: &str) -> Type {
        if need == Need::Float && operands.iter().all(|&operand| self.is_bare_integer(operand)) {
            let float = self.table.fresh(Open::Float).with_rank(0);
            self.adapt(operands[0], float);
        }
        let first = self.adapt_together(operands).unwrap_or(operands[0]);
        let ty = self.require(first, need, user);
        if ty.is_unknown() {
            operands.iter().for_each(|&operand| self.forgive(operand));
            return ty;
        }
        let agree = operands[1..].iter().all(|&operand| !self.agree(operands[0], operand).is_unknown());
        if agree { ty } else { Type::UNKNOWN }
    }

    /// Gives up on a type that something unknown might have decided.
    pub(super) fn forgive(&mut self, expr: ExprId) {
        self.expect(expr, Type::UNKNOWN, None);
    }

    fn truth(&mut self, value: bool, span: Span) -> ExprId {
        self.add(ExprKind::Literal(Number::truth(value)), Type::BOOL, span)
    }

    fn variable(&mut self, path: &ast::Path) -> ExprId {
        let (program, span) = (self.program, path.span());
        match path.bare().and_then(|name| self.scope.find(name)) {
            Some(Binding::Variable(_)) if self.within.constant => {
                let error = Diagnostic::new(span, format!("a constant cannot use the variable `{}`", path.name.text));
                return self.refuse(error.help("a value that is known only at run time is declared with `let`"));
            }
            Some(Binding::Variable(local)) => {
                return self.add(ExprKind::Local(local), self.body.locals[local].ty, span);
            }
            Some(Binding::Constant(constant)) => return self.use_constant(constant, span),
            None => {}
        }
        if let Some(id) = program.constant(path) {
            return self.use_constant(program.constants[id].clone(), span);
        }
        if let Some(limit) = self.limit(path) {
            return limit;
        }
        if let Some(&(_, value)) = CONSTANTS.iter().find(|&&(name, _)| path.bare() == Some(name)) {
            return self.literal(Number::float(value), span);
        }
        let is_unsolved = self.within.parameter_sizes && path.file.is_none();
        let is_callable = program.callable(path).is_some() || self.function_parameter(path).is_some();
        self.session.errors.report(|| {
            let constants = program.file_of(path).into_iter().flat_map(|file| program.constant_names(file));
            let unqualified = self.scope.names().chain(CONSTANTS.map(|(name, _)| name)).filter(|_| path.file.is_none());
            let error = program.missing("the variable or constant", path, constants.chain(unqualified));
            let size = path.bare().filter(|_| !self.within.constant);
            if let Some(owner) = size.and_then(|name| self.scope.owner_of_size(name, &self.body, program)) {
                return error.help(format!("a struct's size reads like a field: `{owner}.{}`", path.name.text));
            }
            if is_unsolved {
                return error
                    .here("a size gives a new name only as its one unknown, used once, under `+`, `-` and `*`");
            }
            if is_callable { error.here("this names a function or a struct, which is not a value") } else { error }
        });
        if is_unsolved {
            // Its other uses need no error.
            self.declare(&path.name, Type::UNKNOWN, Role::Size);
        }
        self.failed(span)
    }

    fn array(&mut self, elements: &[ast::Expr], span: Span) -> ExprId {
        let elements: Vec<_> = elements.iter().map(|element| self.expr(element)).collect();
        self.adapt_together(&elements);
        let part = match elements.split_first() {
            Some((&first, rest)) if rest.iter().all(|&other| !self.agree(first, other).is_unknown()) => self.ty(first),
            Some(_) => {
                elements.iter().for_each(|&element| self.forgive(element));
                Type::UNKNOWN
            }
            None => {
                let error = Diagnostic::new(span, "cannot infer the type of this empty array");
                self.undecided_element(error.help("give it a type, as in `let a: f32[0] = [];`")).with_rank(0)
            }
        };
        if part.rank >= limits::RANK {
            return self.refuse(Diagnostic::new(span, format!("an array has at most {} axes", limits::RANK)));
        }
        self.add(ExprKind::Array(elements), part.element.with_rank(part.rank + 1), span)
    }

    /// An element that its uses must decide.
    pub(super) fn undecided_element(&mut self, otherwise: Diagnostic) -> Element {
        let element = self.table.fresh(Open::Any);
        self.undecided.push((element, otherwise));
        element
    }

    fn unary(&mut self, operator: Unary, input: &ast::Expr, span: Span) -> ExprId {
        let input = self.expr(input);
        let is_open = self.is_open_literal(input);
        let expr = &mut self.body.exprs[input];
        match (operator, &mut expr.kind) {
            // The sign is part of the literal, so that `-128` fits `i8`.
            (Unary::Neg, ExprKind::Literal(number)) if is_open => {
                (*number, expr.span) = (number.negated(), span);
                self.require(input, Need::Signed, "unary `-`");
                input
            }
            _ => {
                let (need, user) =
                    if operator == Unary::Neg { (Need::Signed, "unary `-`") } else { (Need::Bits, "`!`") };
                let ty = self.require(input, need, user);
                self.add(ExprKind::Unary(operator, input), ty, span)
            }
        }
    }

    fn binary(&mut self, operator: Operator, at: Span, [lhs, rhs]: [&ast::Expr; 2], span: Span) -> ExprId {
        let (kind, ty) = match operator {
            Operator::Arithmetic(operator) => {
                let (lhs, rhs) = (self.expr(lhs), self.expr(rhs));
                (ExprKind::Binary { operator, at, lhs, rhs }, self.arithmetic(operator, lhs, rhs))
            }
            Operator::Compare(comparison) => {
                let (lhs, rhs) = (self.expr(lhs), self.expr(rhs));
                if !self.compares_integers([lhs, rhs]) {
                    self.operands(&[lhs, rhs], Need::Scalar, &format!("`{}`", operator.symbol()));
                }
                (ExprKind::Compare(comparison, lhs, rhs), Type::BOOL)
            }
            Operator::And => {
                let (condition, then, otherwise) = (self.condition(lhs), self.condition(rhs), self.truth(false, at));
                (ExprKind::If { condition, then, otherwise }, Type::BOOL)
            }
            Operator::Or => {
                let (condition, then, otherwise) = (self.condition(lhs), self.truth(true, at), self.condition(rhs));
                (ExprKind::If { condition, then, otherwise }, Type::BOOL)
            }
        };
        self.add(kind, ty, span)
    }

    fn cast(&mut self, value: &ast::Expr, target: &ElementName, at: Span, span: Span) -> ExprId {
        let value = self.expr(value);
        let from = self.ty(value);
        let (ty, user) = (from.element.with_rank(0), "`as`".to_owned());
        self.enforce(Rule { need: Need::Scalar, ty, span: self.span(value), user });
        if self.is_open_literal(value) {
            self.table.decide(from.element, Element::Exact);
        }
        match self.program.resolve_element(target, &self.generics, &mut self.session.errors) {
            Element::Scalar(Scalar::Bool) => {
                self.refuse(Diagnostic::new(at, "`as` does not convert to `bool`").help("compare with zero instead"))
            }
            Element::Struct(_) | Element::Split(_) => {
                self.refuse(Diagnostic::new(at, "`as` does not convert to a struct"))
            }
            // What is unknown may be an array.
            _ if from == Type::UNKNOWN => self.add(ExprKind::Cast(value), from, span),
            element => self.add(ExprKind::Cast(value), element.with_rank(from.rank), span),
        }
    }
}
