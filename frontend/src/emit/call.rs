//! Calls and launches, and the checks of declared sizes.

use hetc_dialects::code::Comparison;
use hetc_dialects::{Kind, Op, Value};

use super::{Emitter, Parts};
use crate::Span;
use crate::typed::{Call, CallId, Declared, ExprId, LocalId, Solution};

/// Where the failure of a parameter's size check is placed.
#[derive(Clone, Copy)]
pub enum Blame {
    Call(Span),
    /// The arguments of an entry point.
    Input,
}

impl Emitter<'_> {
    pub(super) fn call(&mut self, call: CallId) -> Vec<Parts> {
        let call = &self.body.calls[call];
        let callee = call.instance.expect("a program without errors has every instance");
        let (code, symbol) = (self.at(call.span), &self.context.symbols[&callee]);
        let arguments: Vec<_> = call
            .arguments
            .iter()
            .map(|it| if it.mutable { self.target_parts(it.value) } else { self.value_parts(it.value, "") })
            .collect();
        let groups = call.launch.as_ref().map(|launch| self.integers(&launch.groups));
        self.check_disjoint(call, &arguments);
        let inputs = arguments.concat();
        self.context.emitter(callee, self.block, arguments).check_parameters(Blame::Call(call.span));
        let Some((launch, groups)) = call.launch.as_ref().zip(groups) else {
            let types = call.results.iter().copied();
            return self.context.group(types.clone(), &code.call(symbol, &inputs, &self.context.value_types(types)));
        };
        let groups = [0, 1, 2].map(|axis| groups.get(axis).copied().unwrap_or_else(|| self.i64(1, call.span)));
        let threads = [0, 1, 2].map(|axis| launch.threads.get(axis).and_then(|&size| self.facts[size].integer()));
        code.launch(symbol, &inputs, groups, threads.map(|size| size.unwrap_or(1)));
        Vec::new()
    }

    pub(super) fn bind_size_names(&mut self) {
        for (parameter, declared) in &self.function.parameters {
            for (axis, name) in declared.bindings() {
                let size = self.at(self.body.locals[name].span).dim(self.local(*parameter), axis);
                self.locals.insert(name, vec![size]);
            }
        }
        for (.., solution) in self.function.solutions() {
            let size = self.scalar(solution.value);
            self.locals.insert(solution.name, vec![size]);
        }
    }

    pub(super) fn check_parameters(&mut self, blame: Blame) {
        let (parameters, solutions) = (&self.function.parameters, self.function.solutions());
        // Any other split struct was checked when it was built.
        if let Blame::Input = blame {
            parameters
                .iter()
                .filter_map(|&(local, _)| self.within(local))
                .for_each(|mut it| it.check_parameters(blame));
        }
        if !solutions.is_empty() || parameters.iter().any(|(_, declared)| declared.constraints().next().is_some()) {
            self.bind_size_names();
        }
        for (position, axis, solution) in solutions {
            self.check_solution(parameters[position].0, axis, solution, blame);
        }
        for (local, declared) in parameters {
            let (subject, span, is_input) = self.accuse(*local, blame);
            for (axis, size) in declared.constraints() {
                self.check_size(&subject, (self.local(*local), axis), size, span, is_input);
            }
        }
    }

    /// How a failed check names a parameter, where it is placed, and whether it means bad input.
    fn accuse(&self, parameter: LocalId, blame: Blame) -> (String, Span, bool) {
        let parameter = &self.body.locals[parameter];
        let subject = format!("{} `{}{}` of `{}`", self.noun, self.prefix, parameter.name, self.name);
        match blame {
            Blame::Call(span) => (subject, span, false),
            Blame::Input => (subject, parameter.span, true),
        }
    }

    fn check_solution(&mut self, parameter: LocalId, axis: usize, solution: Solution, blame: Blame) {
        let (subject, span, is_input) = self.accuse(parameter, blame);
        let (code, name) = (self.at(span), &self.body.locals[solution.name].name);
        let (formula, found) = (self.one_line(solution.formula), code.dim(self.local(parameter), axis));
        let pieces = [
            format!("size mismatch: {subject} expects {formula} on axis {axis}, found "),
            format!(", which no `{name}` from 0 up gives"),
        ];
        let check = |holds| code.check(holds, &pieces, &[found], is_input);
        check(code.compare(Comparison::Ge, self.local(solution.name), self.i64(0, span)));
        if solution.divides {
            check(code.compare(Comparison::Eq, found, self.integer(solution.formula)));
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
        let facts = self.facts;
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

    fn check_disjoint(&self, call: &Call, values: &[Parts]) {
        let places = call.arguments.iter().zip(values).filter(|(argument, _)| argument.mutable);
        let places: Vec<_> = places.map(|(argument, parts)| (self.body.root(argument.value), parts)).collect();
        for (at, &(root, parts)) in places.iter().enumerate() {
            for &earlier in places[..at].iter().filter(|(other, _)| *other == root).flat_map(|&(_, parts)| parts) {
                let sharing = parts.iter().filter(|&&part| storage(part) == storage(earlier));
                sharing.for_each(|&part| self.at(call.span).disjoint(earlier, part));
            }
        }
    }
}

/// The place that another is selected from. The fields of a split struct each have their own.
fn storage(place: Value) -> Value {
    let selects =
        |op: &Op| matches!(op.kind(), Kind::CodeIndex | Kind::CodeSlice | Kind::CodeField | Kind::CodeReshape);
    place.definition().filter(selects).map_or(place, |op| storage(op.operand(0)))
}
