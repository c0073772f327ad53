//! Statements that give values to variables and places.

use super::Checker;
use super::call::Outcome;
use super::mismatch::Cause;
use super::statement::NOTHING;
use crate::diagnostic::counted;
use crate::number::Binary;
use crate::program::duplicates;
use crate::syntax::ast::{self, Storage};
use crate::typed::{Declared, ExprId, Role, Size, StatementKind, Values};
use crate::types::Type;
use crate::{Diagnostic, Span};

impl Checker<'_, '_> {
    pub(super) fn declaration(
        &mut self,
        storage: Storage,
        names: &[ast::Name],
        declared: Option<&ast::Type>,
        value: Option<&ast::Expr>,
        span: Span,
    ) -> StatementKind {
        self.session.errors.extend(duplicates("the variable", names));
        let declared = declared.map(|ty| self.declared(ty, value.is_some()));
        let problem = match (storage, &declared, value) {
            (_, Some(_), _) if names.len() > 1 => Some("a list of variables takes its types from its values"),
            (Storage::Shared, ..) if !self.within.kernel_top_level => {
                Some("`shared` stands at the top level of a kernel")
            }
            (Storage::Shared, _, Some(_)) => Some("a `shared` array starts undefined, so it takes no value"),
            (Storage::Shared, Some(declared), _) if declared.sizes.is_empty() => Some("`shared` declares an array"),
            (Storage::Let, _, None) => Some("`let` needs a value; a `var` may start as all zero"),
            (_, None, None) => Some("a variable needs a type or a value"),
            (_, Some(declared), None) if declared.ty.is_split() => {
                Some("a struct with run-time sizes needs a value, which gives them")
            }
            _ => None,
        };
        self.session.errors.extend(problem.map(|problem| Diagnostic::new(span, problem)));
        let role = match storage {
            Storage::Let => Role::Let,
            Storage::Var => Role::Var,
            Storage::Shared => Role::Shared,
        };
        let values = value.and_then(|value| self.values(Some(value), names.len(), None, span));
        let mut types = values.as_ref().map_or(vec![Type::UNKNOWN; names.len()], |values| self.types_of(values));
        let mut filler = None;
        if let (Some(declared), [found]) = (&declared, &mut types[..]) {
            if let Some(values) = &values {
                let ty = self.initial_type(declared, *found);
                self.expect_value(values, 0, ty, Some((declared.span, "expected because of this")));
                filler = values.expr(0).filter(|_| ty.rank < declared.ty.rank);
            }
            *found = declared.ty;
        }
        let locals: Vec<_> = names.iter().zip(types).map(|(name, ty)| self.declare(name, ty, role)).collect();
        match (values, declared, filler) {
            _ if problem.is_some() => NOTHING,
            (_, Some(declared), Some(filler)) => StatementKind::Filled(locals[0], declared, filler),
            (Some(values), declared, _) => StatementKind::Bind { locals, declared, values },
            (None, Some(declared), _) if value.is_none() => StatementKind::Zeroed(locals[0], declared),
            (None, ..) => NOTHING,
        }
    }

    /// The type due of a declaration's value: that of an element, if one value is to fill an array.
    pub(super) fn initial_type(&mut self, declared: &Declared, found: Type) -> Type {
        if declared.ty.rank == 0 || found.rank > 0 || found.is_unknown() {
            return declared.ty;
        }
        if declared.sizes.iter().any(|size| matches!(size, Size::Any)) {
            self.error(Diagnostic::new(declared.span, "one value fills this array, so it needs all its sizes"));
            return Type::UNKNOWN;
        }
        declared.ty.element.with_rank(0)
    }

    pub(super) fn assignment(
        &mut self,
        place: &ast::Expr,
        operator: Option<(Binary, Span)>,
        value: &ast::Expr,
    ) -> StatementKind {
        let (value, place) = (self.expr(value), self.mutable_place(place, "assign to"));
        if let Some((operator @ (Binary::Shl | Binary::Shr), _)) = operator {
            self.arithmetic(operator, place, value);
        } else {
            let ty = self.ty(place);
            let label = format!("this is {}", self.describe(ty));
            if self.expect(value, ty, Some((self.span(place), &label)))
                && let Some((operator, _)) = operator
            {
                self.arithmetic(operator, place, value);
            }
        }
        if let Some((Binary::Rem, _)) = operator {
            self.body.remainder_updates.push(place);
        }
        StatementKind::Assign { place, operator, value }
    }

    pub(super) fn assign_all(&mut self, places: &[ast::Expr], value: &ast::Expr, span: Span) -> StatementKind {
        let values = self.values(Some(value), places.len(), None, span);
        let is_kept = |place: &&ast::Expr| !matches!(place.kind, ast::ExprKind::Hole);
        let places: Vec<Option<ExprId>> =
            places.iter().map(|it| Some(it).filter(is_kept).map(|it| self.mutable_place(it, "assign to"))).collect();
        let Some(values) = values else { return NOTHING };
        for (at, place) in places.iter().enumerate().filter_map(|(at, place)| Some((at, (*place)?))) {
            let ty = self.ty(place);
            let label = format!("this is {}", self.describe(ty));
            self.expect_value(&values, at, ty, Some((self.span(place), &label)));
        }
        StatementKind::AssignAll(places, values)
    }

    /// Exactly `count` values.
    pub(super) fn values(
        &mut self,
        expr: Option<&ast::Expr>,
        count: usize,
        cause: Option<Span>,
        statement: Span,
    ) -> Option<Values> {
        let span = expr.map_or(statement, |expr| expr.span);
        let values = match expr.map(|expr| (expr, &expr.kind)) {
            None => Values::List(Vec::new()),
            Some((_, ast::ExprKind::Tuple(parts))) => Values::List(parts.iter().map(|part| self.expr(part)).collect()),
            Some((_, ast::ExprKind::Call { callee, arguments })) if count != 1 => {
                match self.call(callee, arguments, span) {
                    Outcome::Call(call) if !self.body.calls[call].results.is_empty() => Values::Call(call),
                    Outcome::Unknown => return None,
                    outcome => Values::List(vec![self.single_value(outcome, callee, span)]),
                }
            }
            Some((expr, _)) => Values::List(vec![self.expr(expr)]),
        };
        let found = self.types_of(&values).len();
        if found != count {
            let error = Diagnostic::new(span, format!("expected {}, found {found}", counted(count, "value")));
            self.error(cause.into_iter().fold(error, |error, cause| error.and(cause, "expected because of this")));
            return None;
        }
        Some(values)
    }

    /// Demands that the value at a position has a type.
    pub(super) fn expect_value(&mut self, values: &Values, at: usize, expected: Type, cause: Cause) {
        match *values {
            Values::List(ref exprs) => self.expect(exprs[at], expected, cause),
            Values::Call(call) => {
                let call = &self.body.calls[call];
                self.expect_type(call.span, call.results[at], expected, cause)
            }
        };
    }

    fn types_of(&mut self, values: &Values) -> Vec<Type> {
        match values {
            Values::List(exprs) => exprs.iter().map(|&expr| self.ty(expr)).collect(),
            Values::Call(call) => self.body.calls[*call].results.clone(),
        }
    }
}
