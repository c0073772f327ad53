//! Dependences through statements and control flow.

use super::{Flow, Loop, Tracer};
use crate::Span;
use crate::builtin::Builtin;
use crate::kernel::dependence::{Node, UNIFORM};
use crate::typed::{Block, Declared, ExprId, ExprKind, For, LocalId, Statement, StatementKind, Values};

impl Tracer<'_, '_> {
    pub(super) fn block(&mut self, block: &Block) {
        block.reachable().iter().for_each(|statement| self.statement(statement));
    }

    pub(super) fn condition(&mut self, expr: ExprId) -> Node {
        let value = self.expr(expr).data;
        self.traced.graph.noted(value, self.body.exprs[expr].span, "this can differ between threads")
    }

    /// Records that part of a place's variable takes a value.
    pub(super) fn modify(&mut self, place: ExprId, causes: [Node; 2]) {
        if let Some(root) = self.body.root(place) {
            let value = self.node(causes.into_iter().chain([self.variables[root].data]));
            self.overwrite(root, value);
        }
    }

    pub(super) fn overwrite(&mut self, variable: LocalId, value: Node) {
        if !self.is_shared[variable] {
            let control = self.control();
            self.variables[variable].data = self.node([value, control]);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        let span = statement.span;
        match &statement.kind {
            StatementKind::Zeroed(local, declared) => self.declare(*local, declared, UNIFORM),
            StatementKind::Filled(local, declared, value) => {
                let value = self.expr(*value).data;
                self.declare(*local, declared, value);
            }
            StatementKind::Bind { locals, declared, values } => {
                declared.iter().flat_map(|it| it.constraints()).for_each(|(_, size)| _ = self.expr(size));
                locals.iter().zip(self.values(values)).for_each(|(&local, flow)| self.variables[local] = flow);
            }
            StatementKind::Assign { place, operator, value } => {
                let value = self.expr(*value).data;
                self.assign(*place, value, operator.is_some());
            }
            StatementKind::AssignAll(places, values) => {
                for (place, value) in places.iter().zip(self.values(values)) {
                    place.iter().for_each(|&place| self.assign(place, value.data, false));
                }
            }
            StatementKind::Swap(first, second) => {
                let causes = [first, second].map(|&place| self.expr(place).data);
                [first, second].into_iter().for_each(|&place| self.modify(place, causes));
            }
            StatementKind::Discard(values) => drop(self.values(values)),
            StatementKind::Print(_, values) => _ = self.all(values),
            StatementKind::Assert(condition, _, values) => _ = self.all(&[&[*condition], &values[..]].concat()),
            StatementKind::Barrier => self.meet(Builtin::Barrier, span),
            StatementKind::If { condition, then, otherwise } => {
                let condition = self.condition(*condition);
                self.branch(condition, span, |this, is_then| {
                    let side = if is_then { then } else { otherwise };
                    this.side(side);
                    side.diverges()
                });
            }
            StatementKind::While { condition, body } => self.repeat(body, span, |this| this.condition(*condition)),
            StatementKind::For(counted) => self.counted_loop(counted, span),
            StatementKind::Break | StatementKind::Continue => {
                let exit = self.exit(span);
                if let (StatementKind::Break, Some(innermost)) = (&statement.kind, self.loops.last()) {
                    self.traced.graph.link(exit, innermost.ended);
                }
                if let Some(innermost) = self.loops.last_mut() {
                    innermost.jumps += 1;
                }
                self.end_iteration(span);
            }
            StatementKind::Return(values) => {
                let (values, exit) = (self.values(values), self.exit(span));
                for (value, result) in values.iter().zip(&self.traced.results) {
                    let links = [
                        (value.data, result.data),
                        (value.shape, result.shape),
                        (exit, result.data),
                        (exit, result.shape),
                    ];
                    links.into_iter().for_each(|(cause, dependent)| self.traced.graph.link(cause, dependent));
                }
                self.leave_function();
                self.return_from_loop(exit);
            }
        }
    }

    fn declare(&mut self, local: LocalId, declared: &Declared, data: Node) {
        let sizes: Vec<_> = declared.constraints().map(|(_, size)| size).collect();
        self.variables[local] = Flow { data, shape: self.all(&sizes) };
    }

    fn assign(&mut self, place: ExprId, value: Node, is_update: bool) {
        let position = self.expr(place).data;
        match self.body.exprs[place].kind {
            ExprKind::Local(whole) if !is_update => self.overwrite(whole, value),
            _ => self.modify(place, [value, position]),
        }
    }

    /// One side of an `if`. Where all its paths return, it does not matter later which of them a thread took.
    fn side(&mut self, side: &Block) {
        let Some(last) = side.reachable().last().filter(|_| side.diverges()) else { return self.block(side) };
        let (escaped, returned_within) = (self.escaped, self.node([]));
        let before = self.loops.last_mut().map(|it| (it.jumps, std::mem::replace(&mut it.returned, returned_within)));
        self.block(side);
        let mut only_returns = true;
        if let Some((innermost, (jumps, returned))) = self.loops.last_mut().zip(before) {
            (innermost.returned, only_returns) = (returned, innermost.jumps == jumps);
        }
        let returned = if only_returns {
            self.escaped = escaped;
            self.exit(last.span)
        } else {
            returned_within
        };
        self.return_from_loop(returned);
    }

    fn counted_loop(&mut self, counted: &For, span: Span) {
        let [low, high, step] = [counted.low, counted.high, counted.step].map(|bound| self.condition(bound));
        self.variables[counted.counter].data = self.node([low, step]);
        let bounds = self.node([low, high, step]);
        self.repeat(&counted.body, span, |_| bounds);
    }

    fn repeat(&mut self, body: &Block, span: Span, test: impl FnOnce(&mut Self) -> Node) {
        let written = self.written_in(span).into_iter();
        let carried: Vec<_> = written.map(|local| (local, self.node([self.variables[local].data]))).collect();
        carried.iter().for_each(|&(local, node)| self.variables[local].data = node);
        let (escaped, ended, returned) = (self.escaped, self.node([]), self.node([]));
        self.loops.push(Loop { carried, ended, returned, jumps: 0 });
        self.escaped = self.node([escaped, ended, returned]);

        let test = test(self);
        self.traced.graph.link(test, ended);
        self.end_iteration(span);
        self.block(body);
        if !body.diverges() {
            self.end_iteration(span);
        }

        let finished = self.loops.pop().expect("the loop is open");
        finished.carried.iter().for_each(|&(local, node)| self.variables[local].data = node);
        self.escaped = self.node([escaped, returned]);
        self.return_from_loop(returned);
    }

    /// Makes what follows depend on whether this exit is taken.
    fn exit(&mut self, span: Span) -> Node {
        let control = self.control();
        self.escaped = self.traced.graph.noted(control, span, "only some threads leave here");
        self.escaped
    }

    fn end_iteration(&mut self, span: Span) {
        let Some(innermost) = self.loops.last() else { return };
        if self.session.afford(innermost.carried.len(), span) {
            innermost
                .carried
                .iter()
                .for_each(|&(local, head)| self.traced.graph.link(self.variables[local].data, head));
        }
    }

    fn return_from_loop(&mut self, cause: Node) {
        if let Some(innermost) = self.loops.last() {
            self.traced.graph.link(cause, innermost.returned);
        }
    }

    fn values(&mut self, values: &Values) -> Vec<Flow> {
        match values {
            Values::List(exprs) => exprs.iter().map(|&expr| self.expr(expr)).collect(),
            Values::Call(call) => self.call(*call),
        }
    }
}
