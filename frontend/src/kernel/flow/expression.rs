//! Dependences through expressions and calls.

use super::{Flow, Meeting, Tracer};
use crate::Span;
use crate::builtin::{Builtin, Collective, Position};
use crate::kernel::dependence::{Node, THREAD, UNIFORM};
use crate::typed::{CallId, ExprId, ExprKind};

impl Tracer<'_, '_> {
    pub(super) fn expr(&mut self, id: ExprId) -> Flow {
        let expr = &self.body.exprs[id];
        let scalar = |data| Flow { data, shape: UNIFORM };
        let flow = match expr.kind {
            ExprKind::Literal(_) | ExprKind::Constant(_) | ExprKind::End | ExprKind::Error => Flow::default(),
            ExprKind::Local(local) => self.variables[local],
            ExprKind::Array(ref elements) => self.together(elements),
            ExprKind::Struct(ref fields) => self.together(&fields.iter().map(|&(_, it)| it).collect::<Vec<_>>()),
            ExprKind::Unary(_, input) | ExprKind::Cast(input) | ExprKind::Field(input, _) => self.expr(input),
            ExprKind::Binary { lhs, rhs, .. } | ExprKind::Compare(_, lhs, rhs) => scalar(self.all(&[lhs, rhs])),
            ExprKind::Math(_, ref inputs) => scalar(self.all(inputs)),
            ExprKind::If { condition, then, otherwise } => self.choice(condition, [otherwise, then], expr.span),
            ExprKind::Index { base, ref indices, range, .. } => {
                let (whole, indices) = (self.expr(base), self.all(indices));
                let range = self.all(range.as_ref().map_or(&[], |range| range));
                Flow { data: self.node([whole.data, indices, range]), shape: self.node([whole.shape, range]) }
            }
            ExprKind::Reshape(base, ref sizes) => {
                let (whole, shape) = (self.expr(base), self.all(sizes));
                Flow { data: self.node([whole.data, shape]), shape }
            }
            ExprKind::Dim { array, .. } | ExprKind::SizeName(array, _) => scalar(self.expr(array).shape),
            ExprKind::Call(call) => self.call(call).pop().unwrap_or_default(),
            ExprKind::Atomic(_, place, ref inputs) => {
                let causes = [self.expr(place).data, self.all(inputs)];
                self.modify(place, causes);
                scalar(self.thread(expr.span))
            }
            ExprKind::Position(Position::GlobalId | Position::LocalId, _) => scalar(self.thread(expr.span)),
            ExprKind::Position(..) => Flow::default(),
            ExprKind::Collective(collective, input, thread) => {
                let (builtin, _, thread) =
                    (Builtin::Collective(collective), self.expr(input), self.all(thread.as_slice()));
                self.meet(builtin, expr.span);
                let differs = collective == Collective::GroupScan || builtin.is_warp_operation();
                scalar(if differs { self.thread(expr.span) } else { thread })
            }
        };
        if expr.ty.rank == 0 && !expr.ty.is_split() { scalar(flow.data) } else { flow }
    }

    fn together(&mut self, parts: &[ExprId]) -> Flow {
        let flows: Vec<_> = parts.iter().map(|&part| self.expr(part)).collect();
        Flow { data: self.node(flows.iter().map(|it| it.data)), shape: self.node(flows.iter().map(|it| it.shape)) }
    }

    /// A node that depends on the values of all these expressions.
    pub(super) fn all(&mut self, exprs: &[ExprId]) -> Node {
        let values: Vec<_> = exprs.iter().map(|&expr| self.expr(expr).data).collect();
        self.node(values)
    }

    pub(super) fn call(&mut self, call: CallId) -> Vec<Flow> {
        let call = &self.body.calls[call];
        let arguments: Vec<_> = call.arguments.iter().map(|argument| self.expr(argument.value)).collect();
        let Some(instance) = call.instance.filter(|_| call.launch.is_none()) else { return Vec::new() };
        let is_shared = |place| self.body.root(place).is_some_and(|root| self.is_shared[root]);
        let context = (instance, call.arguments.iter().map(|it| it.mutable && is_shared(it.value)).collect());
        let Some(summary) = self.summaries.get(&context) else {
            self.traced.missing.push(context);
            return Vec::new();
        };
        if !self.session.afford(arguments.len() * (arguments.len() + summary.results.len()), call.span) {
            return Vec::new();
        }

        // What stands here for each of the callee's first nodes.
        let inputs = arguments.iter().flat_map(|argument| [argument.data, argument.shape]);
        let inputs: Vec<_> = [UNIFORM, self.thread(call.span)].into_iter().chain(inputs).collect();
        let translate = |this: &mut Self, causes: &[Node]| this.node(causes.iter().map(|&cause| inputs[cause]));
        if let Some(operation) = summary.meeting {
            let causes = [self.control(), translate(self, &summary.steering)];
            let control = self.node(causes);
            self.traced.meetings.push(Meeting { control, operation, call: Some(call.span) });
        }
        for ((argument, before), causes) in call.arguments.iter().zip(&arguments).zip(&summary.parameters) {
            if argument.mutable {
                let after = translate(self, causes);
                match self.body.exprs[argument.value].kind {
                    ExprKind::Local(whole) => self.overwrite(whole, after),
                    _ => self.modify(argument.value, [before.data, after]),
                }
            }
        }
        let results = summary.results.iter();
        results.map(|it| Flow { data: translate(self, &it.data), shape: translate(self, &it.shape) }).collect()
    }

    /// `sides` are those for false and for true.
    fn choice(&mut self, condition: ExprId, sides: [ExprId; 2], span: Span) -> Flow {
        let condition = self.condition(condition);
        let result = Flow { data: self.node([condition]), shape: self.node([condition]) };
        self.branch(condition, span, |this, is_then| {
            let side = this.expr(sides[usize::from(is_then)]);
            this.traced.graph.link(side.data, result.data);
            this.traced.graph.link(side.shape, result.shape);
            false
        });
        result
    }

    fn thread(&mut self, span: Span) -> Node {
        self.traced.graph.noted(THREAD, span, "the difference starts here")
    }
}
