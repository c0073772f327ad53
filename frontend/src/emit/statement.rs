//! Statements and blocks.

use hetc_dialects::code::{CodeBuilder, ForHeader};
use hetc_dialects::{self as ir, Value};

use super::{Emitter, Parts};
use crate::Span;
use crate::number::Binary;
use crate::typed::{Block, Declared, ExprId, For, LocalId, Role, Statement, StatementKind, Values};

impl Emitter<'_> {
    /// Fills the current block. `end` builds its terminator, if control reaches that.
    pub(super) fn block(&mut self, block: &Block, end: impl FnOnce(CodeBuilder)) {
        for statement in block.reachable() {
            let code = self.at(statement.span);
            if statement.no_fusion {
                code.no_fusion();
            }
            self.statement(statement);
            if statement.no_fusion && !statement.diverges {
                code.no_fusion();
            }
            if statement.diverges && matches!(statement.kind, StatementKind::If { .. } | StatementKind::While { .. }) {
                code.unreachable();
            }
        }
        if !block.diverges() {
            end(self.at(Span { start: block.span.end.saturating_sub(1), ..block.span }));
        }
    }

    pub(super) fn write(&self, value: Value, place: Value, span: Span) {
        if value.ty().as_place().is_some() {
            self.at(span).copy(value, place)
        } else {
            self.at(span).store(value, place)
        }
    }

    fn statement(&mut self, statement: &Statement) {
        let (span, code) = (statement.span, self.at(statement.span));
        match &statement.kind {
            StatementKind::Zeroed(local, declared) => {
                let sizes = self.sizes(declared);
                self.variable(*local, &sizes);
            }
            StatementKind::Filled(local, declared, value) => self.filled(*local, declared, *value, span),
            StatementKind::Bind { locals, declared, values } => self.bind(locals, declared.as_ref(), values, span),
            StatementKind::Assign { place, operator, value } => self.assign(*place, *operator, *value, span),
            StatementKind::AssignAll(places, values) => {
                for (place, value) in places.iter().zip(self.values(values, &[])) {
                    place.iter().for_each(|&place| self.write_parts(&value, place, span));
                }
            }
            StatementKind::Discard(values) => drop(self.values(values, &[])),
            StatementKind::Swap(first, second) => {
                let (first, second) = (self.target_parts(*first), self.target_parts(*second));
                first.into_iter().zip(second).for_each(|(first, second)| code.swap(first, second));
            }
            StatementKind::Print(pieces, values) => code.print(pieces, &self.scalars(values)),
            StatementKind::Assert(condition, pieces, values) => {
                let mut pieces = if pieces.is_empty() { vec![self.one_line(*condition)] } else { pieces.clone() };
                pieces[0].insert_str(0, "assertion failed: ");
                code.check(self.scalar(*condition), &pieces, &self.scalars(values), false);
            }
            StatementKind::Barrier => code.barrier(),
            StatementKind::If { condition, then, otherwise } => {
                let op = code.if_(self.scalar(*condition), &[]);
                self.region(op.block(0), then);
                self.region(op.block(1), otherwise);
            }
            StatementKind::While { condition, body } => {
                let op = code.while_();
                self.inside(op.block(0), |this| this.at(span).yield_(&[this.scalar(*condition)]));
                self.region(op.block(1), body);
            }
            StatementKind::For(counted) => self.counted_loop(counted, span),
            StatementKind::Break => code.break_(),
            StatementKind::Continue => code.continue_(),
            StatementKind::Return(values) => {
                let results = self.values(values, &[]);
                let subject = format!("the result of `{}`", self.name);
                for (at, (value, declared)) in results.iter().zip(&self.function.results).enumerate() {
                    self.check_declared(&subject, value[0], values.expr(at), declared, span);
                }
                code.return_(&results.concat());
            }
        }
    }

    fn region(&mut self, region: ir::Block, block: &Block) {
        self.inside(region, |this| this.block(block, |code| code.yield_(&[])));
    }

    pub(super) fn sizes(&mut self, declared: &Declared) -> Vec<Value> {
        declared.constraints().map(|(_, size)| self.integer(size)).collect()
    }

    pub(super) fn variable(&mut self, id: LocalId, sizes: &[Value]) -> Value {
        let local = &self.body.locals[id];
        let element = self.context.element_type(local.ty.element);
        let place = self.at(local.span).var(&local.name, element, sizes, local.role == Role::Shared);
        self.locals.insert(id, vec![place]);
        place
    }

    fn bind(&mut self, locals: &[LocalId], declared: Option<&Declared>, values: &Values, span: Span) {
        for (&id, mut parts) in locals.iter().zip(self.values(values, locals)) {
            let local = &self.body.locals[id];
            if let Some(declared) = declared {
                self.check_declared(&format!("`{}`", local.name), parts[0], values.expr(0), declared, span);
            }
            for (part, (name, ty)) in parts.iter_mut().zip(self.context.parts(&local.name, local.ty)) {
                if local.role.is_mutable() && !ty.is_aggregate() {
                    let place = self.at(local.span).var(&name, part.ty(), &[], false);
                    self.at(span).store(std::mem::replace(part, place), place);
                }
            }
            self.locals.insert(id, parts);
        }
    }

    fn assign(&mut self, place: ExprId, operator: Option<(Binary, Span)>, value: ExprId, span: Span) {
        let value = self.value_parts(value, "");
        let Some((operator, at)) = operator else { return self.write_parts(&value, place, span) };
        let place = self.target(place);
        self.write(self.binary(operator, self.at(span).load(place), value[0], at), place, span);
    }

    fn write_parts(&mut self, value: &[Value], place: ExprId, span: Span) {
        for (&part, place) in value.iter().zip(self.target_parts(place)) {
            self.write(part, place, span);
        }
    }

    fn counted_loop(&mut self, counted: &For, span: Span) {
        let [low, high, step] = [counted.low, counted.high, counted.step].map(|bound| self.integer(bound));
        let header = ForHeader {
            name: self.body.locals[counted.counter].name.clone(),
            low,
            high,
            step,
            inclusive: counted.inclusive,
            parallel: counted.promises.parallel.is_some(),
            expect_parallel: counted.promises.expect_parallel,
            sequential: counted.promises.sequential,
            reduce: counted.promises.reduce.iter().flat_map(|&place| self.target_parts(place)).collect(),
        };
        let body = self.at(span).for_(&header).block(0);
        self.locals.insert(counted.counter, body.arguments());
        self.region(body, &counted.body);
    }

    /// `locals` are the variables that take the values, if any do.
    fn values(&mut self, values: &Values, locals: &[LocalId]) -> Vec<Parts> {
        let body = self.body;
        let name = |at: usize| locals.get(at).map_or("", |&local| &body.locals[local].name);
        match values {
            Values::List(exprs) => {
                exprs.iter().enumerate().map(|(at, &expr)| self.value_parts(expr, name(at))).collect()
            }
            Values::Call(call) => self.call(*call),
        }
    }
}
