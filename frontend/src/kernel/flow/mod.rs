//! Builds one function's dependence graph, with a new node for each new value of a variable.

mod expression;
mod statement;

use std::collections::HashMap;

use super::dependence::{Graph, Node, THREAD, UNIFORM};
use super::uniformity::{Context, Summary};
use crate::Span;
use crate::builtin::Builtin;
use crate::session::Session;
use crate::typed::{Body, Function, LocalId, Role};

/// What a node of the graph counts towards the program's expanded size.
const NODE_COST: usize = 4;

/// An array's sizes may be the same in every thread while its contents differ.
#[derive(Clone, Copy, Default)]
pub struct Flow<T = Node> {
    pub data: T,
    pub shape: T,
}

/// An operation that needs all threads.
pub struct Meeting {
    /// What decides whether it is reached.
    pub control: Node,
    pub operation: (Builtin, Span),
    /// The call that leads to it, if it is in another function.
    pub call: Option<Span>,
}

pub struct Traced {
    pub graph: Graph,
    pub meetings: Vec<Meeting>,
    pub results: Vec<Flow>,
    /// Each parameter's contents when the function returns.
    pub parameters: Vec<Node>,
    /// The summaries that were needed and not there. If there are any, the rest is incomplete.
    pub missing: Vec<Context>,
}

struct Tracer<'a, 's> {
    function: &'a Function,
    body: &'a Body,
    summaries: &'a HashMap<Context, Summary>,
    session: &'a mut Session<'s>,
    traced: Traced,
    variables: Vec<Flow>,
    /// Which variables the threads share. A load from one depends on its position alone.
    is_shared: Vec<bool>,
    /// The conditions around this point.
    condition: Node,
    /// The conditions of the exits before this point.
    escaped: Node,
    loops: Vec<Loop>,
}

struct Loop {
    /// The variables that it modifies, with their values at its head and after it.
    carried: Vec<(LocalId, Node)>,
    /// What decides when it ends.
    ended: Node,
    /// What decides whether the function returns from within it.
    returned: Node,
    /// How many of its `break` and `continue` statements have been passed.
    jumps: usize,
}

/// Gives nothing if the work passes the limit.
pub fn trace(
    function: &Function,
    shared: &[bool],
    summaries: &HashMap<Context, Summary>,
    session: &mut Session,
) -> Option<Traced> {
    let body = &function.body;
    let mut graph = Graph::new(2 * function.parameters.len());
    let mut variables = vec![Flow::default(); body.locals.len()];
    let mut is_shared: Vec<_> = body.locals.iter().map(|local| local.role == Role::Shared).collect();
    for (position, (local, declared)) in function.parameters.iter().enumerate() {
        let input = Flow { data: THREAD + 1 + 2 * position, shape: THREAD + 2 + 2 * position };
        (variables[*local], is_shared[*local]) = (input, shared[position]);
        declared.bindings().for_each(|(_, name)| variables[name].data = input.shape);
    }
    let results = function.results.iter().map(|_| Flow { data: graph.node([]), shape: graph.node([]) }).collect();
    let parameters = function.parameters.iter().map(|_| graph.node([])).collect();
    let traced = Traced { graph, meetings: Vec::new(), results, parameters, missing: Vec::new() };
    let (condition, escaped, loops) = (UNIFORM, UNIFORM, Vec::new());
    let mut tracer =
        Tracer { function, body, summaries, session, traced, variables, is_shared, condition, escaped, loops };
    for (.., solution) in function.solutions() {
        tracer.variables[solution.name] = tracer.expr(solution.value);
    }
    tracer.block(&function.block);
    if !function.block.diverges() {
        tracer.leave_function();
    }
    let work = function.block.span.range().len() + tracer.traced.graph.size() * (1 + function.parameters.len()) / 8;
    tracer.session.afford(work, function.block.span).then_some(tracer.traced)
}

impl Tracer<'_, '_> {
    /// What decides whether this point is reached.
    fn control(&mut self) -> Node {
        self.node([self.condition, self.escaped])
    }

    fn node(&mut self, causes: impl IntoIterator<Item = Node>) -> Node {
        self.traced.graph.node(causes)
    }

    fn meet(&mut self, builtin: Builtin, span: Span) {
        let control = self.control();
        self.traced.meetings.push(Meeting { control, operation: (builtin, span), call: None });
    }

    /// Runs one of two sides under a condition, and merges what they do to variables.
    /// A side says whether it ends in an exit.
    fn branch(&mut self, condition: Node, span: Span, mut side: impl FnMut(&mut Self, bool) -> bool) {
        let (outer, escaped) = (self.condition, self.escaped);
        let before: Vec<_> =
            self.written_in(span).into_iter().map(|local| (local, self.variables[local].data)).collect();
        let merged: Vec<_> = before.iter().map(|_| self.node([])).collect();
        let escaped_after = self.node([]);
        let inner = self.node([outer, condition]);
        for is_then in [true, false] {
            (self.condition, self.escaped) = (inner, escaped);
            before.iter().for_each(|&(local, node)| self.variables[local].data = node);
            if !side(self, is_then) {
                for (&(local, _), &node) in before.iter().zip(&merged) {
                    self.traced.graph.link(self.variables[local].data, node);
                }
            }
            self.traced.graph.link(self.escaped, escaped_after);
        }
        before.iter().zip(merged).for_each(|(&(local, _), node)| self.variables[local].data = node);
        (self.condition, self.escaped) = (outer, escaped_after);
    }

    /// The private variables that some code modifies.
    fn written_in(&mut self, span: Span) -> Vec<LocalId> {
        if self.session.is_exhausted() {
            return Vec::new();
        }
        let mut locals: Vec<_> = self.body.written_in(span).collect();
        let is_afforded = self.session.afford(NODE_COST * locals.len(), span);
        locals.retain(|&local| is_afforded && !self.is_shared[local]);
        locals.sort_unstable();
        locals.dedup();
        locals
    }

    fn leave_function(&mut self) {
        for (&(local, _), &output) in self.function.parameters.iter().zip(&self.traced.parameters) {
            self.traced.graph.link(self.variables[local].data, output);
        }
    }
}
