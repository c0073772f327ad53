//! Resolves names and infers types: from the syntax of one instance to its typed tree.
//!
//! Signatures are explicit, so an instance is checked alone. Only literals and the type arguments of calls
//! are inferred, by unification over the whole body. A rule about a type that is still open is kept until
//! the end. After an error the type is unknown, which silences the errors that would follow from it.

pub mod attributes;
mod builtin;
mod call;
mod constant;
mod declaration;
mod expression;
mod header;
mod literal;
mod mismatch;
mod place;
mod scope;
mod solve;
mod statement;
mod table;

use std::collections::HashMap;

use self::mismatch::Rule;
use self::scope::Scope;
use self::table::{Open, Table};
use crate::program::Program;
use crate::session::Session;
use crate::syntax::ast;
use crate::typed::{Body, Callee, Declared, Expr, ExprId, ExprKind};
use crate::types::{Element, Signature, Type, bits_of};
use crate::{Diagnostic, Span};

pub struct Checker<'a, 's> {
    program: &'a Program,
    session: &'a mut Session<'s>,
    table: Table,
    body: Body,
    scope: Scope,
    generics: Vec<(&'a str, Element)>,
    /// The parameters that take functions, with their declared types and what they are given.
    functions: Vec<(&'a str, Signature, Callee, Span)>,
    results: Vec<(Type, Span)>,
    within: Within,
    loops: Vec<Loop>,
    deferred: Vec<Rule>,
    /// The literal that each variable of inference was made for.
    literals: HashMap<Element, Span>,
    /// Each use of `to_bits`: the float, and the integer that must be as wide.
    bit_patterns: Vec<(Element, Element, Span)>,
    /// The types on the two sides of each comparison of integers.
    compared: Vec<[Element; 2]>,
    /// The elements that have no default, with what to say if nothing decides them.
    undecided: Vec<(Element, Diagnostic)>,
}

/// What surrounds the code being checked.
#[derive(Clone, Copy, Default)]
struct Within {
    /// Names the kind of expression, where it may neither call a function nor have an effect.
    pure: Option<&'static str>,
    /// The variables in scope then belong to another body.
    constant: bool,
    /// An unknown name there is one that could not be solved.
    parameter_sizes: bool,
    kernel_top_level: bool,
    unchecked: bool,
    /// The attribute of the nearest loop that is promised to be parallel.
    parallel: Option<Span>,
}

struct Loop {
    parallel: Option<Span>,
    has_break: bool,
}

impl<'a, 's> Checker<'a, 's> {
    pub fn new(program: &'a Program, session: &'a mut Session<'s>) -> Self {
        Self {
            program,
            session,
            table: Table::default(),
            body: Body::default(),
            scope: Scope::default(),
            generics: Vec::new(),
            functions: Vec::new(),
            results: Vec::new(),
            within: Within::default(),
            loops: Vec::new(),
            deferred: Vec::new(),
            literals: HashMap::new(),
            bit_patterns: Vec::new(),
            compared: Vec::new(),
            undecided: Vec::new(),
        }
    }

    pub fn field_type(mut self, ty: &ast::Type) -> (Declared, Body) {
        self.within.pure = Some("the size of a field");
        (self.declared(ty, false), self.finish())
    }

    fn finish(&mut self) -> Body {
        self.settle_comparisons();
        self.settle_bit_patterns();
        for (element, error) in std::mem::take(&mut self.undecided) {
            if self.table.open(element) == Some(Open::Any) {
                self.table.decide(element, Element::Unknown);
                self.error(error);
            }
        }
        self.table.apply_defaults();
        for rule in std::mem::take(&mut self.deferred) {
            self.enforce(rule);
        }
        let Body { exprs, locals, calls, .. } = &mut self.body;
        let mut elements: Vec<_> = exprs.iter_mut().map(|expr| &mut expr.ty.element).collect();
        elements.extend(locals.iter_mut().map(|local| &mut local.ty.element));
        for call in calls {
            elements.extend(call.results.iter_mut().map(|ty| &mut ty.element).chain(&mut call.callee.types));
            for callee in &mut call.callee.functions {
                if let Callee::Function { types, .. } = callee {
                    elements.extend(types);
                }
            }
        }
        for element in elements {
            *element = self.table.resolve(*element);
        }
        for expr in self.body.exprs.iter().filter(|expr| matches!(expr.kind, ExprKind::Array(_))) {
            self.session.errors.extend(self.program.split_in_array(expr.ty, expr.span));
        }
        std::mem::take(&mut self.body)
    }

    fn settle_bit_patterns(&mut self) {
        use hetc_abi::Scalar::{F32, F64, U32};
        for (float, bits, span) in std::mem::take(&mut self.bit_patterns) {
            if self.table.open(float).is_some() {
                let default = if self.table.resolve(bits) == Element::Scalar(U32) { F32 } else { F64 };
                self.table.decide(float, Element::Scalar(default));
            }
            let scalar = self.table.resolve(float).scalar();
            let found = scalar.map_or(Type::UNKNOWN, |float| Type::of(bits_of(float)));
            self.expect_type(span, found, bits.with_rank(0), None);
        }
    }

    fn add(&mut self, kind: ExprKind, ty: Type, span: Span) -> ExprId {
        self.body.exprs.push(Expr { kind, ty, span });
        self.body.exprs.len() - 1
    }

    /// An expression's type, as far as it is known.
    fn ty(&mut self, expr: ExprId) -> Type {
        let ty = self.body.exprs[expr].ty;
        self.table.resolve(ty.element).with_rank(ty.rank)
    }

    fn span(&self, expr: ExprId) -> Span {
        self.body.exprs[expr].span
    }

    fn error(&mut self, error: Diagnostic) {
        self.session.errors.push(error);
    }

    /// Stands in for an expression whose error is reported.
    fn failed(&mut self, span: Span) -> ExprId {
        self.add(ExprKind::Error, Type::UNKNOWN, span)
    }

    /// Reports an error, and stands in for the expression that has it.
    fn refuse(&mut self, error: Diagnostic) -> ExprId {
        let span = error.labels[0].span;
        self.error(error);
        self.failed(span)
    }
}
