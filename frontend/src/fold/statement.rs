//! Folds a function's statements, and compares the shapes that they bring together.

use super::{Fact, Facts, Folder, Obstacle};
use crate::typed::{Block, Declared, ExprId, ExprKind, Function, LocalId, Role, StatementKind, Values};
use crate::{Diagnostic, Span};

impl<'a> Folder<'a, '_> {
    pub fn function(mut self, function: &'a Function, is_kernel: bool) -> Facts {
        (self.results, self.is_kernel) = (&function.results, is_kernel);
        self.facts.resize_with(self.body.exprs.len(), Fact::default);
        for (.., solution) in function.solutions() {
            self.fold_all(&[solution.formula, solution.value]);
        }
        let shapes: Vec<_> = function.parameters.iter().map(|(local, it)| (*local, self.declared_shape(it))).collect();
        self.locals.extend(shapes.into_iter().map(|(local, shape)| (local, Fact::shaped(shape))));
        for result in &function.results {
            self.declared_shape(result);
        }
        self.block(&function.block);
        self.facts
    }

    fn block(&mut self, block: &Block) {
        block.statements.iter().for_each(|statement| self.statement(&statement.kind));
    }

    fn statement(&mut self, statement: &StatementKind) {
        self.obstacle = None;
        match statement {
            StatementKind::Zeroed(local, declared) => self.zeroed(*local, declared),
            StatementKind::Filled(local, declared, value) => {
                self.fold(*value);
                self.zeroed(*local, declared);
            }
            StatementKind::Bind { locals, declared, values } => self.bind(locals, declared.as_ref(), values),
            StatementKind::Assign { place, value, .. } | StatementKind::Swap(place, value) => {
                self.same_shape(*place, *value)
            }
            StatementKind::AssignAll(places, values) => {
                for (place, (found, span)) in places.iter().zip(self.values(values)) {
                    let Some(place) = *place else { continue };
                    let expected = self.fold(place);
                    self.check_shapes(&expected.shape, self.span(place), &found.shape, span);
                }
            }
            StatementKind::Discard(values) => drop(self.values(values)),
            StatementKind::Print(_, values) => drop(self.fold_all(values)),
            StatementKind::Assert(condition, _, values) => {
                self.fold(*condition);
                self.fold_all(values);
            }
            StatementKind::If { condition, then, otherwise } => {
                self.fold(*condition);
                self.block(then);
                self.block(otherwise);
            }
            StatementKind::While { condition, body } => {
                self.fold(*condition);
                self.block(body);
            }
            StatementKind::For(counted) => {
                self.fold_all(&[counted.low, counted.high, counted.step]);
                self.fold_all(&counted.promises.reduce);
                self.block(&counted.body);
            }
            StatementKind::Return(values) => {
                for ((fact, span), declared) in self.values(values).into_iter().zip(self.results) {
                    if self.afford(declared.span.range().len(), span) {
                        self.check_declared(declared, &fact, span);
                    }
                }
            }
            StatementKind::Barrier | StatementKind::Break | StatementKind::Continue => {}
        }
    }

    fn zeroed(&mut self, local: LocalId, declared: &Declared) {
        if self.body.locals[local].role == Role::Shared {
            self.constant_shape(declared, "the size of a `shared` array");
        } else if self.is_kernel {
            self.constant_shape(declared, "the size of a kernel's array");
        }
        let shape = self.declared_shape(declared);
        self.locals.insert(local, Fact::shaped(shape));
    }

    fn bind(&mut self, locals: &[LocalId], declared: Option<&Declared>, values: &Values) {
        for (position, (&local, (fact, span))) in locals.iter().zip(self.values(values)).enumerate() {
            let shape =
                declared.map_or_else(|| fact.shape.clone(), |declared| self.check_declared(declared, &fact, span));
            let copies_parameter = values.expr(position).is_some_and(|value| self.has_parameter_shape(value));
            if self.is_kernel
                && copies_parameter
                && shape.contains(&None)
                && !matches!(self.obstacle, Some(Obstacle::Excused))
            {
                let error = Diagnostic::new(span, "the size of a kernel's array must be a constant");
                self.error(error.help("declare the variable's type, with constant sizes"));
            }
            self.locals.insert(local, Fact::shaped(shape));
        }
    }

    /// The sizes of a range or of a call's result may yet turn out to be constants, so the passes judge those.
    fn has_parameter_shape(&self, value: ExprId) -> bool {
        match self.body.exprs[value].kind {
            ExprKind::Local(local) => matches!(self.body.locals[local].role, Role::Parameter | Role::MutParameter),
            ExprKind::Index { base, range: None, .. } | ExprKind::Cast(base) => self.has_parameter_shape(base),
            _ => false,
        }
    }

    fn same_shape(&mut self, place: ExprId, value: ExprId) {
        let (expected, found) = (self.fold(place), self.fold(value));
        self.check_shapes(&expected.shape, self.span(place), &found.shape, self.span(value));
    }

    fn values(&mut self, values: &Values) -> Vec<(Fact, Span)> {
        match values {
            Values::List(exprs) => exprs.iter().map(|&expr| (self.fold(expr), self.span(expr))).collect(),
            Values::Call(call) => {
                self.call(*call).into_iter().map(|fact| (fact, self.body.calls[*call].span)).collect()
            }
        }
    }
}
