//! Refuses a barrier, group or warp operation that only some threads of a group might reach.
//!
//! `flow` turns one function into a graph of data and control dependences. What a thread's identity reaches
//! there is thread-dependent. What each parameter reaches becomes the function's summary, which its callers
//! add to their own graphs. A `mut` parameter behaves differently when it is memory that the threads share,
//! so a function has one summary for each such pattern.

use std::collections::HashMap;

use super::dependence::{Node, THREAD};
use super::flow::{Flow, Meeting, Traced, trace};
use crate::builtin::Builtin;
use crate::instance::Instance;
use crate::session::Session;
use crate::typed::Role;
use crate::{Diagnostic, Span};

/// An instance, and which of its parameters are shared memory.
pub type Context = (usize, Vec<bool>);

/// What a function's outputs depend on, as nodes of its own graph: [`THREAD`] and those of its parameters.
#[derive(Default)]
pub struct Summary {
    pub results: Vec<Flow<Vec<Node>>>,
    /// Each parameter's contents when the function returns.
    pub parameters: Vec<Vec<Node>>,
    /// The first operation that needs all threads.
    pub meeting: Option<(Builtin, Span)>,
    /// What decides whether any such operation is reached.
    pub steering: Vec<Node>,
}

pub fn check(instances: &[Instance], roots: impl Iterator<Item = usize>, session: &mut Session) {
    let mut summaries = HashMap::new();
    for root in roots {
        // A kernel's `mut` parameters are shared. For another function that is the kindest assumption.
        let function = &instances[root].function;
        let roles = function.parameters.iter().map(|&(local, _)| function.body.locals[local].role);
        let mut pending: Vec<Context> = vec![(root, roles.map(|role| role == Role::MutParameter).collect())];
        while let Some(context) = pending.last() {
            if summaries.contains_key(context) {
                pending.pop();
                continue;
            }
            let instance = &instances[context.0];
            let Some(traced) = trace(&instance.function, &context.1, &summaries, session) else { return };
            if traced.missing.is_empty() {
                session.errors.context = instance.origin.clone();
                report(&traced, session);
                session.errors.context = None;
                summaries.insert(context.clone(), summarise(&traced));
            } else {
                pending.extend(traced.missing);
            }
        }
    }
}

fn report(traced: &Traced, session: &mut Session) {
    let reached = traced.graph.reach(THREAD);
    for &Meeting { control, operation: (builtin, span), call } in &traced.meetings {
        if !reached.contains(control) {
            continue;
        }
        session.errors.report(|| {
            let message = format!("every thread of a group must reach `{}`, but only some may", builtin.name());
            let mut error = Diagnostic::new(call.unwrap_or(span), message);
            if call.is_some() {
                error = error.and(span, "the call leads here");
            }
            let mut notes = traced.graph.explain(&reached, control);
            let origin = notes.pop().filter(|origin| notes.iter().all(|note| note.0 != origin.0));
            notes.into_iter().take(2).chain(origin).fold(error, |error, (span, note)| error.and(span, note))
        });
    }
}

fn summarise(traced: &Traced) -> Summary {
    let sources = THREAD..=THREAD + 2 * traced.parameters.len();
    let reaches: Vec<_> = sources.map(|source| (source, traced.graph.reach(source))).collect();
    let causes =
        |node| reaches.iter().filter(|(_, reached)| reached.contains(node)).map(|&(source, _)| source).collect();
    // What `THREAD` itself steers is reported within the function.
    let steering =
        reaches[1..].iter().filter(|(_, reached)| traced.meetings.iter().any(|it| reached.contains(it.control)));
    Summary {
        results: traced
            .results
            .iter()
            .map(|flow| Flow { data: causes(flow.data), shape: causes(flow.shape) })
            .collect(),
        parameters: traced.parameters.iter().map(|&node| causes(node)).collect(),
        meeting: traced.meetings.first().map(|meeting| meeting.operation),
        steering: steering.map(|&(source, _)| source).collect(),
    }
}
