//! Calls and launches, and the checks of declared sizes.

use hetc_dialects::Value;
use hetc_dialects::code::Comparison;

use super::Emitter;
use crate::Span;
use crate::typed::{Call, CallId, Declared, ExprId};

/// Where the failure of a parameter's size check is placed.
#[derive(Clone, Copy)]
pub enum Blame {
    Call(Span),
    /// The arguments of an entry point.
    Input,
}

impl Emitter<'_> {
    pub(super) fn call(&mut self, call: CallId) -> Vec<Value> {
        let call = &self.body.calls[call];
        let callee = call.instance.expect("a program without errors has every instance");
        let (code, symbol) = (self.at(call.span), &self.context.symbols[&callee]);
        let arguments: Vec<_> = call
            .arguments
            .iter()
            .map(|it| if it.mutable { self.target(it.value) } else { self.value(it.value, "") })
            .collect();
        let groups = call.launch.as_ref().map(|launch| self.integers(&launch.groups));
        self.check_disjoint(call, &arguments);
        self.context.emitter(callee, self.block, &arguments).check_parameters(Blame::Call(call.span));
        let Some((launch, groups)) = call.launch.as_ref().zip(groups) else {
            let results: Vec<_> = call.results.iter().map(|&ty| self.context.value_type(ty)).collect();
            return code.call(symbol, &arguments, &results);
        };
        let groups = [0, 1, 2].map(|axis| groups.get(axis).copied().unwrap_or_else(|| self.i64(1, call.span)));
        let threads =
            [0, 1, 2].map(|axis| launch.threads.get(axis).and_then(|&size| self.instance.facts[size].integer()));
        code.launch(symbol, &arguments, groups, threads.map(|size| size.unwrap_or(1)));
        Vec::new()
    }

    pub(super) fn bind_size_names(&mut self) {
        for (parameter, declared) in &self.instance.function.parameters {
            for (axis, name) in declared.bindings() {
                let size = self.at(self.body.locals[name].span).dim(self.locals[parameter], axis);
                self.locals.insert(name, size);
            }
        }
    }

    pub(super) fn check_parameters(&mut self, blame: Blame) {
        let parameters = &self.instance.function.parameters;
        if parameters.iter().any(|(_, declared)| declared.constraints().next().is_some()) {
            self.bind_size_names();
        }
        for (local, declared) in parameters {
            let parameter = &self.body.locals[*local];
            let subject = format!("parameter `{}` of `{}`", parameter.name, self.name());
            let (span, is_input) = match blame {
                Blame::Call(span) => (span, false),
                Blame::Input => (parameter.span, true),
            };
            for (axis, size) in declared.constraints() {
                self.check_size(&subject, (self.locals[local], axis), size, span, is_input);
            }
        }
    }

    /// Checks a value against a declared type, but for the sizes that constants have decided.
    pub(super) fn check_declared(
        &mut self,
        subject: &str,
        value: Value,
        source: Option<ExprId>,
        declared: &Declared,
        span: Span,
    ) {
        let facts = &self.instance.facts;
        for (axis, size) in declared.constraints() {
            let known = source.and_then(|source| facts[source].size(axis));
            if known.is_none() || known != facts[size].integer() {
                self.check_size(subject, (value, axis), size, span, false);
            }
        }
    }

    fn check_size(&mut self, subject: &str, (array, axis): (Value, usize), size: ExprId, span: Span, is_input: bool) {
        let code = self.at(span);
        let (expected, found) = (self.integer(size), code.dim(array, axis));
        let text = self.one_line(size);
        let formula = if text.parse::<i64>().is_ok() { String::new() } else { format!("{text} = ") };
        let pieces =
            [format!("size mismatch: {subject} expects {formula}"), format!(" on axis {axis}, found "), String::new()];
        code.check(code.compare(Comparison::Eq, found, expected), &pieces, &[expected, found], is_input);
    }

    /// An expression as written.
    pub(super) fn one_line(&self, expr: ExprId) -> String {
        self.context.sources.text(self.body.exprs[expr].span).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn check_disjoint(&self, call: &Call, values: &[Value]) {
        let places = call.arguments.iter().zip(values).filter(|(argument, _)| argument.mutable);
        let places: Vec<_> = places.map(|(argument, &place)| (self.body.root(argument.value), place)).collect();
        for (at, &(root, place)) in places.iter().enumerate() {
            for &(_, earlier) in places[..at].iter().filter(|(other, _)| *other == root) {
                self.at(call.span).disjoint(earlier, place);
            }
        }
    }
}
