//! A function's parameters, size names and results, and the fields of a struct that has run-time sizes.

use super::{Checker, Within};
use crate::syntax::ast::{self, ExprKind, ParameterType};
use crate::typed::{Block, Callee, Declared, Function, LocalId, Role, Size, Use};
use crate::types::{Takes, Type};
use crate::{Diagnostic, Span};

impl Checker<'_, '_> {
    pub fn function(mut self, used: &Use) -> Function {
        let function = &self.program.functions[used.function];
        let syntax = &function.syntax;
        let signature = function.signature.substitute(&used.types);
        self.generics = syntax.generics.iter().map(|name| name.text.as_str()).zip(used.types.iter().copied()).collect();
        self.results = signature.results;
        self.within.pure = Some("a size in a signature");

        let mut given = used.functions.iter().cloned();
        let mut data = Vec::new();
        for (parameter, resolved) in syntax.parameters.iter().zip(signature.parameters) {
            match (resolved.takes, &parameter.declared) {
                (Takes::Data(ty), ParameterType::Data(written)) => {
                    let role = if parameter.mutable { Role::MutParameter } else { Role::Parameter };
                    data.push((self.declare(&parameter.name, ty, role), written));
                }
                (Takes::Function(signature), _) => {
                    let callee = given.next().unwrap_or(Callee::Unknown);
                    self.functions.push((&parameter.name.text, signature, callee, resolved.span));
                }
                (Takes::Data(_), _) => unreachable!("a signature follows its syntax"),
            }
        }
        let parameters = self.parameter_sizes(&data);
        let results = syntax.results.iter().map(|ty| self.declared(ty, true)).collect();

        self.within = Within { unchecked: function.unchecked, ..Within::default() };
        let block = self.block(&syntax.body, syntax.kernel);
        if let Some(&(_, declared)) = self.results.first()
            && !block.diverges()
        {
            let end = Span { start: block.span.end - 1, ..block.span };
            let error = Diagnostic::new(end, format!("`{}` can end without returning a value", syntax.name.text));
            self.error(error.here("a path reaches the end").and(declared, "it declares a result here"));
        }
        Function { parameters, results, block, body: self.finish() }
    }

    pub fn struct_header(mut self, syntax: &ast::Struct) -> Function {
        self.within.pure = Some("the size of a field");
        let fields = syntax.fields.iter().map(|(name, written)| {
            let ty = self.program.resolve_type(written, &[], &mut self.session.errors);
            (self.declare(name, ty, Role::Parameter), written)
        });
        let fields: Vec<_> = fields.collect();
        let (parameters, block) =
            (self.parameter_sizes(&fields), Block { statements: Vec::new(), span: syntax.name.span });
        Function { parameters, results: Vec::new(), block, body: self.finish() }
    }

    /// A written type. `_` may stand for a size where a value supplies it.
    pub(super) fn declared(&mut self, written: &ast::Type, has_value: bool) -> Declared {
        let ty = self.program.resolve_type(written, &self.generics, &mut self.session.errors);
        let sizes = written.sizes.iter().map(|size| self.size(size, has_value)).collect();
        Declared { ty, sizes, span: written.span }
    }

    fn size(&mut self, size: &ast::Expr, has_value: bool) -> Size {
        match size.kind {
            ExprKind::Hole if has_value => Size::Any,
            _ => Size::Equals(self.integer(size, "a size")),
        }
    }

    /// Binds every size name first, since an expression may use one from further on.
    fn parameter_sizes(&mut self, parameters: &[(LocalId, &ast::Type)]) -> Vec<(LocalId, Declared)> {
        let bind = |(_, written): &(_, &ast::Type)| written.sizes.iter().map(|size| self.size_name(size)).collect();
        let mut named: Vec<Vec<_>> = parameters.iter().map(bind).collect();
        // A product comes last, since it says nothing if its other factor is zero.
        while self.solve_sizes(parameters, &mut named, false) || self.solve_sizes(parameters, &mut named, true) {}
        self.within.parameter_sizes = true;
        let declared = (parameters.iter().zip(named))
            .map(|(&(local, written), named)| {
                let sizes = written.sizes.iter().zip(named);
                let sizes = sizes.map(|(size, named)| named.unwrap_or_else(|| self.size(size, true)));
                (local, Declared { sizes: sizes.collect(), ty: self.body.locals[local].ty, span: written.span })
            })
            .collect();
        self.within.parameter_sizes = false;
        declared
    }

    /// Declares a size that is a new bare name.
    fn size_name(&mut self, size: &ast::Expr) -> Option<Size> {
        self.new_name(size).map(|name| Size::Binds(self.declare(name, Type::I64, Role::Size)))
    }

    /// One round over the sizes that give no name yet, or up to the first product that does.
    /// Says whether another may find more.
    fn solve_sizes(
        &mut self,
        parameters: &[(LocalId, &ast::Type)],
        named: &mut [Vec<Option<Size>>],
        divides: bool,
    ) -> bool {
        let mut solved = None;
        for (&(local, written), named) in parameters.iter().zip(named) {
            for (axis, (size, named)) in written.sizes.iter().zip(named).enumerate() {
                if named.is_none() && !(divides && solved.is_some()) {
                    *named = self.solve(local, axis, size, divides);
                    solved = named.map(|_| size.span).or(solved);
                }
            }
        }
        let work = parameters.iter().map(|(_, written)| written.span.range().len()).sum();
        solved.is_some_and(|span| self.session.afford(work, span))
    }
}
