//! Constants: a file's, a block's, and the limits of a type.

use std::rc::Rc;

use hetc_abi::Scalar;

use super::Checker;
use super::scope::Binding;
use super::table::Open;
use crate::fold::{Folder, Value};
use crate::number::Number;
use crate::program::Constant;
use crate::syntax::ast;
use crate::typed::{ExprId, ExprKind};
use crate::types::Element;
use crate::{Diagnostic, Span};

impl Checker<'_, '_> {
    /// Checks and evaluates a definition, as the whole of this checker's body.
    pub fn constant(&mut self, syntax: &ast::Constant) -> Constant {
        (self.within.pure, self.within.constant) = (Some("a constant"), true);
        let declared = syntax.declared.as_ref().map(|ty| self.declared(ty, true));
        let mut value = self.expr(&syntax.value);
        let mut rank = self.ty(value).rank;
        if let Some(declared) = &declared {
            let found = self.ty(value);
            let (ty, cause) = (self.initial_type(declared, found), (declared.span, "expected because of this"));
            if ty.is_unknown() || !self.expect(value, ty, Some(cause)) {
                value = self.failed(syntax.value.span);
            }
            rank = declared.ty.rank;
        }
        self.settle_comparisons();
        self.settle_bit_patterns();
        let element = self.ty(value).element;
        let open = self.table.open(element);
        if matches!(open, Some(Open::Integer | Open::Float)) {
            self.table.decide(element, Element::Exact);
        }
        let (body, unknown) = (self.finish(), Constant::unknown(&syntax.name));
        let fact = Folder::new(self.program, &[], &body, self.session).constant(value, declared.as_ref());
        let ty = body.exprs[value].ty.element.with_rank(rank);
        match fact.value {
            Some(_) => Constant { ty, is_float: open == Some(Open::Float), fact, ..unknown },
            None => unknown,
        }
    }

    pub(super) fn local_constant(&mut self, syntax: &ast::Constant) {
        let mut inner = Checker::new(self.program, self.session);
        (inner.scope, inner.generics) = (std::mem::take(&mut self.scope), self.generics.clone());
        let constant = inner.constant(syntax);
        self.scope = inner.scope;
        self.scope.enter(&syntax.name, Binding::Constant(constant.into()));
    }

    pub(super) fn use_constant(&mut self, constant: Rc<Constant>, span: Span) -> ExprId {
        let element = match (constant.ty.element, &constant.fact.value) {
            (Element::Exact, Some(Value::Number(number))) => return self.literal(*number, span),
            (Element::Exact, _) => self.table.fresh(if constant.is_float { Open::Float } else { Open::Integer }),
            (element, _) => element,
        };
        let ty = element.with_rank(constant.ty.rank);
        self.add(ExprKind::Constant(constant), ty, span)
    }

    /// `T::MIN` or `T::MAX`, if the path starts with a scalar type or a type parameter.
    pub(super) fn limit(&mut self, path: &ast::Path) -> Option<ExprId> {
        let (owner, span) = (path.file.as_ref()?.text.as_str(), path.span());
        let scalars = Scalar::ALL.map(|scalar| (scalar.name(), Element::Scalar(scalar)));
        let &(_, element) = scalars.iter().chain(&self.generics).find(|&&(name, _)| name == owner)?;
        let Some(end) = ["MIN", "MAX"].iter().position(|&name| name == path.name.text) else {
            return Some(self.refuse(Diagnostic::new(span, "the only constants of a type are `MIN` and `MAX`")));
        };
        Some(match element.scalar() {
            Some(scalar) if scalar != Scalar::Bool => {
                self.add(ExprKind::Literal(Number::limits_of(scalar)[end]), element.with_rank(0), span)
            }
            _ if element == Element::Unknown => self.failed(span),
            _ => {
                let name = self.program.element_name(element);
                self.refuse(Diagnostic::new(span, format!("only a number has limits, and this is `{name}`")))
            }
        })
    }
}
