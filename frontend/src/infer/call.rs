//! Calls and launches of functions, and functions as arguments.

use super::Checker;
use crate::builtin::Builtin;
use crate::diagnostic::counted;
use crate::program::Callable;
use crate::syntax::ast;
use crate::typed::{Argument, Call, CallId, Callee, ExprId, ExprKind, Launch, StatementKind, Use};
use crate::types::{Element, Signature, Takes, Type};
use crate::{Diagnostic, Span};

/// What something written as a call turns out to be.
pub enum Outcome {
    Value(ExprId),
    /// It may have any number of results.
    Call(CallId),
    Effect(StatementKind),
    /// Nothing is known of its results.
    Unknown,
}

/// A callee, and the type that a call sees it with.
struct Resolved {
    callee: Callee,
    signature: Signature,
    declaration: Span,
}

impl Checker<'_, '_> {
    pub(super) fn call(&mut self, path: &ast::Path, arguments: &[ast::Argument], span: Span) -> Outcome {
        match (self.function_parameter(path), self.program.callable(path)) {
            (None, Some(Callable::Struct(id))) => Outcome::Value(self.struct_value(id, arguments, span)),
            (None, Some(Callable::Builtin(builtin))) => self.call_builtin(builtin, arguments, span),
            _ => self.call_function(path, arguments, None, span),
        }
    }

    pub(super) fn call_function(
        &mut self,
        path: &ast::Path,
        arguments: &[ast::Argument],
        launch: Option<Launch>,
        span: Span,
    ) -> Outcome {
        let Some(Resolved { callee, signature, declaration }) = self.resolve(path, launch.is_some()) else {
            return self.abandon(arguments);
        };
        if signature.parameters.len() != arguments.len() {
            let error = wrong_count(&path.name.text, signature.parameters.len(), arguments.len(), span);
            self.error(error.and(declaration, "declared here"));
            return self.abandon(arguments);
        }
        if !self.allows_effect(&path.name.text, span) {
            return self.abandon(arguments);
        }
        let (arguments, functions) = self.arguments(&signature, arguments);
        let results: Vec<_> = signature.results.iter().map(|&(ty, _)| ty).collect();
        match callee {
            Callee::Function { function, types } => {
                let (callee, parallel) = (Use { function, types, functions }, self.within.parallel);
                self.body.calls.push(Call { callee, instance: None, arguments, results, launch, parallel, span });
                Outcome::Call(self.body.calls.len() - 1)
            }
            Callee::Builtin(builtin) => {
                let values: Vec<_> = arguments.iter().map(|argument| argument.value).collect();
                self.apply_builtin_as(builtin, &values, &signature, span)
            }
            Callee::Unknown => match results[..] {
                [ty] => Outcome::Value(self.add(ExprKind::Error, ty, span)),
                _ => Outcome::Unknown,
            },
        }
    }

    pub(super) fn single_value(&mut self, outcome: Outcome, callee: &ast::Path, span: Span) -> ExprId {
        let results = match outcome {
            Outcome::Value(value) => return value,
            Outcome::Unknown => return self.failed(span),
            Outcome::Call(call) => match self.body.calls[call].results[..] {
                [ty] => return self.add(ExprKind::Call(call), ty, span),
                ref results => results.len(),
            },
            Outcome::Effect(_) => 0,
        };
        let name = &callee.name.text;
        self.refuse(match results {
            0 => Diagnostic::new(span, format!("`{name}` returns no value")),
            _ => Diagnostic::new(span, format!("`{name}` returns {results} values, where one is needed"))
                .help(format!("take them apart with `let (…) = {name}(…);`")),
        })
    }

    pub(super) fn function_parameter(&self, path: &ast::Path) -> Option<usize> {
        self.functions.iter().position(|(name, ..)| path.bare() == Some(name))
    }

    /// Refuses a call that is more than arithmetic, in a constant or in a size that callers work out.
    pub(super) fn allows_effect(&mut self, name: &str, span: Span) -> bool {
        let Some(context) = self.within.pure else { return true };
        self.error(Diagnostic::new(span, format!("{context} cannot call `{name}`")));
        false
    }

    pub(super) fn refuse_labels(&mut self, arguments: &[ast::Argument]) {
        if let Some(label) = arguments.iter().find_map(|argument| argument.label.as_ref()) {
            self.error(Diagnostic::new(label.span, "only a struct's fields are given by name"));
        }
    }

    /// Looks for errors within the arguments of a call that cannot be made.
    pub(super) fn abandon(&mut self, arguments: &[ast::Argument]) -> Outcome {
        for ast::Argument { value, .. } in arguments {
            let is_not_data = match &value.kind {
                ast::ExprKind::Path(path) => {
                    self.function_parameter(path).is_some() || self.program.callable(path).is_some()
                }
                kind => matches!(kind, ast::ExprKind::String(_)),
            };
            if !is_not_data {
                let value = self.expr(value);
                self.forgive(value);
            }
        }
        Outcome::Unknown
    }

    fn arguments(&mut self, signature: &Signature, written: &[ast::Argument]) -> (Vec<Argument>, Vec<Callee>) {
        self.refuse_labels(written);
        let (mut arguments, mut functions, mut literals) = (Vec::new(), Vec::new(), Vec::new());
        for (parameter, ast::Argument { value, .. }) in signature.parameters.iter().zip(written) {
            match &parameter.takes {
                Takes::Function(expected) => functions.push(self.function_argument(value, expected, parameter.span)),
                Takes::Data(ty) => {
                    let mut checked = self.expr(value);
                    if parameter.mutable {
                        self.modify(checked, "let a `mut` parameter change");
                    }
                    // It waits for the others, which may make its type parameter a float.
                    if self.is_bare_integer(checked) {
                        literals.push((arguments.len(), *ty, parameter.span));
                    } else {
                        checked = self.argument(checked, *ty, parameter.span);
                    }
                    arguments.push(Argument { value: checked, mutable: parameter.mutable });
                }
            }
        }
        for (position, ty, parameter) in literals {
            arguments[position].value = self.argument(arguments[position].value, ty, parameter);
        }
        (arguments, functions)
    }

    fn argument(&mut self, value: ExprId, ty: Type, parameter: Span) -> ExprId {
        if self.expect(value, ty, Some((parameter, "the parameter is declared here"))) {
            return value;
        }
        self.table.decide(ty.element, Element::Unknown);
        self.failed(self.span(value))
    }

    fn function_argument(&mut self, argument: &ast::Expr, expected: &Signature, parameter: Span) -> Callee {
        let refusal =
            |message| Diagnostic::new(argument.span, message).and(parameter, "the parameter is declared here");
        let ast::ExprKind::Path(path) = &argument.kind else {
            self.error(refusal("expected the name of a function".to_owned()));
            return Callee::Unknown;
        };
        let (callee, found) = match (self.function_parameter(path), self.program.callable(path)) {
            (None, Some(Callable::Builtin(builtin))) => {
                (Callee::Builtin(builtin), self.builtin_signature(builtin, argument.span))
            }
            _ => match self.resolve(path, false) {
                Some(resolved) => (resolved.callee, Some(resolved.signature)),
                None => return Callee::Unknown,
            },
        };
        match found {
            Some(found) if !self.unify_signatures(&found, expected) => {
                let (expected, found) = (self.spell_signature(expected), self.spell_signature(&found));
                self.error(refusal(format!("mismatched types: expected `{expected}`, found `{found}`")));
                Callee::Unknown
            }
            _ => callee,
        }
    }

    fn unify_signatures(&mut self, first: &Signature, second: &Signature) -> bool {
        (first.parameters.len(), first.results.len()) == (second.parameters.len(), second.results.len())
            && first.parameters.iter().zip(&second.parameters).all(|(a, b)| match (&a.takes, &b.takes) {
                _ if a.mutable != b.mutable => false,
                (Takes::Data(a), Takes::Data(b)) => self.table.unify(*a, *b),
                (Takes::Function(a), Takes::Function(b)) => self.unify_signatures(a, b),
                _ => false,
            })
            && first.results.iter().zip(&second.results).all(|(a, b)| self.table.unify(a.0, b.0))
    }

    /// Finds a function, and gives its type parameters fresh variables.
    fn resolve(&mut self, path: &ast::Path, is_launch: bool) -> Option<Resolved> {
        let (program, span, name) = (self.program, path.span(), &path.name.text);
        let id = match (self.function_parameter(path), program.callable(path)) {
            (Some(parameter), _) if !is_launch => {
                let (_, signature, callee, declaration) = &self.functions[parameter];
                let resolved =
                    Resolved { callee: callee.clone(), signature: signature.clone(), declaration: *declaration };
                return self.session.afford(declaration.range().len(), span).then_some(resolved);
            }
            (None, Some(Callable::Function(id))) if program.functions[id].syntax.kernel == is_launch => id,
            (None, None) => {
                self.session.errors.report(|| {
                    let items = program.file_of(path).into_iter().flat_map(|file| program.callable_names(file));
                    let parameters = self.functions.iter().map(|&(name, ..)| name);
                    let unqualified = parameters.chain(Builtin::all().map(|(name, _)| name));
                    let near = items.chain(unqualified.filter(|_| path.file.is_none()));
                    let error = program.missing("the function", path, near);
                    match path.bare().and_then(crate::habits::scalar_type) {
                        Some(own) => error.help(format!("convert a value with `x as {own}`")),
                        None => error,
                    }
                });
                return None;
            }
            (_, found) => {
                self.error(match found {
                    _ if is_launch => {
                        Diagnostic::new(span, format!("only a `kernel fn` is launched, and `{name}` is not one"))
                    }
                    Some(Callable::Struct(_)) => Diagnostic::new(span, format!("`{name}` is a struct, not a function")),
                    _ => Diagnostic::new(span, format!("`{name}` is a kernel, so it can only be launched"))
                        .help(format!("write `launch {name}(…) groups(…) threads(…);`")),
                });
                return None;
            }
        };
        let function = &program.functions[id];
        if !self.session.afford(function.header().range().len(), span) {
            return None;
        }
        let types: Vec<_> = (function.syntax.generics.iter())
            .map(|generic| {
                let error = Diagnostic::new(span, format!("cannot infer `{}` in this use of `{name}`", generic.text));
                self.undecided_element(error.and(generic.span, "the type parameter is declared here"))
            })
            .collect();
        let signature = function.signature.substitute(&types);
        Some(Resolved {
            callee: Callee::Function { function: id, types },
            signature,
            declaration: function.name().span,
        })
    }
}

pub fn wrong_count(name: &str, expected: usize, found: usize, span: Span) -> Diagnostic {
    Diagnostic::new(span, format!("`{name}` takes {}, but is given {found}", counted(expected, "argument")))
}
