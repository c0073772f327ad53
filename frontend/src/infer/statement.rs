//! Statements, and which of them control can pass.

use super::call::Outcome;
use super::{Checker, Loop};
use crate::number::Number;
use crate::syntax::ast;
use crate::typed::{Block, ExprKind, For, Launch, Promises, Role, Statement, StatementKind, Values};
use crate::types::Type;
use crate::{Diagnostic, Span};

/// Stands in for a statement that does nothing, or whose error is reported.
pub(super) const NOTHING: StatementKind = StatementKind::Discard(Values::List(Vec::new()));

impl Checker<'_, '_> {
    pub(super) fn block(&mut self, block: &ast::Block, is_kernel_body: bool) -> Block {
        self.scoped(|this| {
            this.within.kernel_top_level = is_kernel_body;
            Block { statements: block.statements.iter().map(|it| this.statement(it)).collect(), span: block.span }
        })
    }

    fn statement(&mut self, statement: &ast::Statement) -> Statement {
        use ast::StatementKind as Written;
        let (span, attributes) = (statement.span, self.attributes(statement));
        let mut diverges = matches!(statement.kind, Written::Break | Written::Continue | Written::Return(_));
        let kind = match &statement.kind {
            Written::Declare { storage, names, declared, value } => {
                self.declaration(*storage, names, declared.as_ref(), value.as_ref(), span)
            }
            Written::Assign { place, operator, value } => self.assignment(place, *operator, value),
            Written::AssignAll { places, value } => self.assign_all(places, value, span),
            Written::Constant(constant) => {
                self.local_constant(constant);
                NOTHING
            }
            Written::Expr(expr) => self.expression_statement(expr),
            Written::If { condition, then, otherwise } => {
                let (condition, then) = (self.condition(condition), self.block(then, false));
                let otherwise = match otherwise {
                    Some(block) => self.block(block, false),
                    None => Block { statements: Vec::new(), span },
                };
                diverges = then.diverges() && otherwise.diverges();
                StatementKind::If { condition, then, otherwise }
            }
            Written::While { condition, body } => {
                let is_endless = matches!(condition.kind, ast::ExprKind::Bool(true));
                let condition = self.condition(condition);
                let (body, has_break) = self.loop_body(body, None);
                diverges = is_endless && !has_break;
                StatementKind::While { condition, body }
            }
            Written::For(counted) => self.scoped(|this| {
                this.within.unchecked |= attributes.unchecked;
                this.counted_loop(counted, attributes.promises)
            }),
            Written::Break => self.jump(StatementKind::Break, "break", span),
            Written::Continue => self.jump(StatementKind::Continue, "continue", span),
            Written::Return(value) => self.return_statement(value.as_ref(), span),
            Written::Launch { kernel, arguments, groups, threads } => {
                self.launch(kernel, arguments, [groups, threads], span)
            }
        };
        Statement { kind, no_fusion: attributes.no_fusion, diverges, span }
    }

    fn expression_statement(&mut self, expr: &ast::Expr) -> StatementKind {
        let ast::ExprKind::Call { callee, arguments } = &expr.kind else {
            self.error(Diagnostic::new(expr.span, "only a call or an assignment can stand as a statement"));
            return NOTHING;
        };
        match self.call(callee, arguments, expr.span) {
            Outcome::Value(value) => StatementKind::Discard(Values::List(vec![value])),
            Outcome::Call(call) => StatementKind::Discard(Values::Call(call)),
            Outcome::Effect(kind) => kind,
            Outcome::Unknown => NOTHING,
        }
    }

    fn counted_loop(&mut self, written: &ast::For, promises: Promises) -> StatementKind {
        let [low, high] = [&written.low, &written.high].map(|bound| self.integer(bound, "a loop's bound"));
        let step = match &written.step {
            Some(step) => self.integer(step, "a loop's step"),
            None => self.add(ExprKind::Literal(Number::Integer(1)), Type::I64, written.variable.span),
        };
        let counter = self.declare(&written.variable, Type::I64, Role::Counter);
        self.within.parallel = promises.parallel.or(self.within.parallel);
        let (body, _) = self.loop_body(&written.body, promises.parallel);
        StatementKind::For(Box::new(For { counter, low, high, step, inclusive: written.inclusive, promises, body }))
    }

    /// The body, and whether a `break` leaves it.
    fn loop_body(&mut self, body: &ast::Block, parallel: Option<Span>) -> (Block, bool) {
        self.loops.push(Loop { parallel, has_break: false });
        let body = self.block(body, false);
        (body, self.loops.pop().is_some_and(|finished| finished.has_break))
    }

    fn jump(&mut self, kind: StatementKind, keyword: &str, span: Span) -> StatementKind {
        let Some(innermost) = self.loops.last_mut() else {
            self.error(Diagnostic::new(span, format!("`{keyword}` stands outside any loop")));
            return NOTHING;
        };
        if matches!(kind, StatementKind::Break) {
            innermost.has_break = true;
            self.session.errors.extend(innermost.parallel.map(|promise| leaves_parallel(keyword, span, promise)));
        }
        kind
    }

    fn return_statement(&mut self, value: Option<&ast::Expr>, span: Span) -> StatementKind {
        self.session.errors.extend(self.within.parallel.map(|promise| leaves_parallel("return", span, promise)));
        let results = self.results.clone();
        let declaration = results.first().zip(results.last()).map(|(first, last)| first.1.to(last.1));
        let Some(values) = self.values(value, results.len(), declaration, span) else {
            return StatementKind::Return(Values::List(Vec::new()));
        };
        for (at, (expected, declared)) in results.into_iter().enumerate() {
            self.expect_value(&values, at, expected, Some((declared, "the result is declared here")));
        }
        StatementKind::Return(values)
    }

    fn launch(
        &mut self,
        kernel: &ast::Path,
        arguments: &[ast::Argument],
        clauses: [&ast::Clause; 2],
        span: Span,
    ) -> StatementKind {
        let [groups, threads] = clauses.map(|clause| {
            if !(1..=3).contains(&clause.sizes.len()) {
                self.error(Diagnostic::new(clause.span, "`groups` and `threads` take one to three sizes"));
            }
            clause.sizes.iter().map(|size| self.integer(size, "a size")).collect()
        });
        let launch = Launch { groups, threads, threads_span: clauses[1].span };
        match self.call_function(kernel, arguments, Some(launch), span) {
            Outcome::Call(call) => StatementKind::Discard(Values::Call(call)),
            _ => NOTHING,
        }
    }
}

fn leaves_parallel(keyword: &str, span: Span, promise: Span) -> Diagnostic {
    Diagnostic::new(span, format!("`{keyword}` cannot leave a loop that is promised to be parallel"))
        .and(promise, "the promise is made here")
}
