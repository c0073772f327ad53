//! The sizes at a call or a launch.

use std::collections::HashMap;

use super::{Fact, Folder, size_mismatch};
use crate::typed::{CallId, ExprKind, Function, Launch, Role, Solution};
use crate::{Diagnostic, Span, limits};

impl Folder<'_, '_> {
    /// The facts of the results.
    pub(super) fn call(&mut self, call: CallId) -> Vec<Fact> {
        let call = &self.body.calls[call];
        let arguments: Vec<_> = call.arguments.iter().map(|it| (self.fold(it.value), self.span(it.value))).collect();
        self.check_disjoint(call);
        if let Some(launch) = &call.launch {
            self.launch(launch);
        }
        let Some(instance) = call.instance else { return Vec::new() };
        self.sizes_at_call(&self.instances[instance].function, &arguments)
    }

    pub(super) fn sizes_at_call(&mut self, callee: &Function, arguments: &[(Fact, Span)]) -> Vec<Fact> {
        Folder::new(self.program, self.instances, &callee.body, self.session).signature(callee, arguments)
    }

    /// Folds the callee's declared sizes with what is known of one call's arguments.
    fn signature(mut self, callee: &Function, arguments: &[(Fact, Span)]) -> Vec<Fact> {
        let mut origins = HashMap::new();
        for ((local, declared), (argument, span)) in callee.parameters.iter().zip(arguments) {
            self.locals.insert(*local, argument.clone());
            let repeats = declared.constraints().filter_map(|(axis, expr)| match self.body.exprs[expr].kind {
                ExprKind::Local(name) if self.body.locals[name].role == Role::Size => Some((axis, name)),
                _ => None,
            });
            for (axis, name) in declared.bindings().chain(repeats) {
                if let (Some(size), false) = (argument.size(axis), self.locals.contains_key(&name)) {
                    self.locals.insert(name, Fact::of_size(Some(size)));
                    origins.insert(name, *span);
                }
            }
        }
        for (position, axis, solution) in callee.solutions() {
            self.solve(solution, axis, &arguments[position]);
        }
        for ((_, declared), (argument, span)) in callee.parameters.iter().zip(arguments) {
            for (axis, expr) in declared.constraints() {
                let (Some(expected), Some(found)) = (self.fold(expr).integer(), argument.size(axis)) else { continue };
                if expected != found {
                    let mut error = size_mismatch(axis, (expected, self.span(expr)), (found, *span));
                    if let ExprKind::Local(name) = self.body.exprs[expr].kind
                        && let Some(&origin) = origins.get(&name)
                    {
                        error = error.and(origin, format!("this makes `{}` {expected}", self.body.locals[name].name));
                    }
                    self.error(error);
                }
            }
        }
        callee.results.iter().map(|result| Fact::shaped(self.declared_shape(result))).collect()
    }

    fn solve(&mut self, solution: Solution, axis: usize, (argument, span): &(Fact, Span)) {
        let Some((value, found)) = self.fold(solution.value).integer().zip(argument.size(axis)) else { return };
        self.locals.insert(solution.name, Fact::of_size(Some(value)));
        if value < 0 || self.fold(solution.formula).integer() != Some(found) {
            let name = &self.body.locals[solution.name].name;
            let error =
                Diagnostic::new(*span, format!("size mismatch: no `{name}` from 0 up gives {found} on axis {axis}"));
            self.error(error.and(self.span(solution.formula), "the size is declared here"));
            self.locals.remove(&solution.name);
        }
    }

    fn launch(&mut self, launch: &Launch) {
        self.fold_all(&launch.groups);
        let mut product = 1_i64;
        for &expr in &launch.threads {
            match self.required(expr, "a size in `threads`").integer() {
                Some(size @ 1..) => product = product.saturating_mul(size),
                Some(_) => self.error(Diagnostic::new(self.span(expr), "a group has at least one thread on each axis")),
                None => {}
            }
        }
        if product > limits::THREADS {
            let message = format!("a group has at most {} threads, and this has {product}", limits::THREADS);
            self.error(Diagnostic::new(launch.threads_span, message));
        }
    }
}
