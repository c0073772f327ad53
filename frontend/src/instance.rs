//! Finds and checks each function at each of its uses, and refuses recursion.

use std::collections::HashMap;

use hetc_abi::Scalar;

use crate::builtin::Builtin;
use crate::diagnostic::Origin;
use crate::fold::{Facts, Folder};
use crate::infer::Checker;
use crate::library;
use crate::load::Loader;
use crate::number::Binary;
use crate::program::{Callable, Program};
use crate::session::Session;
use crate::typed::{self, Callee, ExprKind, Use};
use crate::types::{Element, Takes};
use crate::{Diagnostic, Label, Span, graph, limits};

pub struct Instance {
    pub used: Use,
    pub function: typed::Function,
    pub facts: Facts,
    /// The instances that implement its float built-ins.
    pub library: Vec<usize>,
    /// The first call of a generic function that led to this instance.
    pub origin: Option<Origin>,
}

#[derive(Default)]
pub struct Instances {
    pub list: Vec<Instance>,
    /// Every use so far, with its origin. Those beyond the length of `list` are still to be checked.
    requests: Vec<(Use, Option<Origin>)>,
    known: HashMap<Use, usize>,
}

impl Instances {
    /// Checks every function of the user's, and those of the library that are needed.
    pub fn of(program: &mut Program, loader: &mut Loader, session: &mut Session) -> Self {
        let mut instances = Self::default();
        for (id, function) in program.functions.iter().enumerate() {
            if !session.sources.files()[function.name().span.file].bundled {
                let parameters = function.signature.parameters.iter();
                let functions = parameters.filter(|it| matches!(it.takes, Takes::Function(_))).map(|_| Callee::Unknown);
                let types = vec![Element::Unknown; function.syntax.generics.len()];
                instances.request(Use { function: id, types, functions: functions.collect() }, None, program, session);
            }
        }
        while let Some((used, origin)) = instances.requests.get(instances.list.len()).cloned() {
            let mut instance = instances.check(used, origin, program, session);
            for name in library_names(&instance.function.body) {
                let file = loader.library(library::MATH, session).expect("the library is bundled");
                program.declare_loaded(loader, session);
                if let Some(Callable::Function(function)) = program.callable_in(file, &name) {
                    let used = Use { function, types: Vec::new(), functions: Vec::new() };
                    instance.library.extend(instances.request(used, None, program, session));
                }
            }
            instances.list.push(instance);
        }
        instances
    }

    pub fn fold(&mut self, program: &Program, session: &mut Session) {
        for id in 0..self.list.len() {
            let instance = &self.list[id];
            session.errors.context = instance.origin.clone();
            let is_kernel = program.functions[instance.used.function].syntax.kernel;
            let folder = Folder::new(program, &self.list, &instance.function.body, session);
            self.list[id].facts = folder.function(&instance.function, is_kernel);
        }
        session.errors.context = None;
    }

    /// Every instance after those that it calls, unless calls recurse or nest too deeply.
    pub fn callees_first(&self, program: &Program, session: &mut Session) -> Option<Vec<usize>> {
        let calls = self.list.iter().map(|instance| instance.calls().map(|(callee, call)| (callee, call.span)).unzip());
        let (edges, spans): (Vec<Vec<_>>, Vec<Vec<_>>) = calls.unzip();
        let name = |id: usize| &program.functions[self.list[id].used.function].name().text;
        let ordered = graph::order(&edges);
        for cycle in &ordered.cycles {
            let (&(caller, call), earlier) = cycle.split_last().expect("a cycle has a step");
            let message = format!("`{}` calls itself, and recursion is not allowed", name(edges[caller][call]));
            let error = Diagnostic::new(spans[caller][call], message).help("write it as a loop");
            session.errors.push(earlier.iter().take(8).fold(error, |error, &(caller, call)| {
                error.and(spans[caller][call], format!("`{}` calls `{}` here", name(caller), name(edges[caller][call])))
            }));
        }
        let mut depths = vec![0; edges.len()];
        for &id in &ordered.nodes {
            depths[id] = edges[id].iter().map(|&callee| depths[callee] + 1).max().unwrap_or(0);
            if depths[id] > limits::CALL_DEPTH {
                let message = format!("calls from `{}` nest deeper than the limit of {}", name(id), limits::CALL_DEPTH);
                session
                    .errors
                    .push(Diagnostic::new(program.functions[self.list[id].used.function].name().span, message));
                return None;
            }
        }
        ordered.cycles.is_empty().then_some(ordered.nodes)
    }

    fn check(&mut self, used: Use, origin: Option<Origin>, program: &Program, session: &mut Session) -> Instance {
        session.errors.context = origin.clone();
        let mut function = Checker::new(program, session).function(&used);
        session.errors.context = None;
        for call in &mut function.body.calls {
            call.instance = self.request(call.callee.clone(), Some((call.span, origin.as_ref())), program, session);
        }
        Instance { used, function, facts: Facts::default(), library: Vec::new(), origin }
    }

    /// The instance for a use, unless that passes a limit. A call comes with the origin of its caller.
    fn request(
        &mut self,
        used: Use,
        call: Option<(Span, Option<&Origin>)>,
        program: &Program,
        session: &mut Session,
    ) -> Option<usize> {
        if let Some(&known) = self.known.get(&used) {
            return Some(known);
        }
        let function = &program.functions[used.function];
        let span = call.map_or(function.name().span, |(span, _)| span);
        if self.requests.len() >= limits::INSTANCES {
            let message =
                format!("the program has more than the limit of {} functions and instances", limits::INSTANCES);
            session.exhaust(Diagnostic::new(span, message));
        }
        session.afford(function.header().to(function.syntax.body.span).range().len(), span).then(|| {
            self.known.insert(used.clone(), self.requests.len());
            let origin = call.and_then(|(span, caller)| origin(&used, span, caller, program, session));
            self.requests.push((used, origin));
            self.requests.len() - 1
        })
    }
}

impl Instance {
    /// Each call and launch, after the instance that it runs.
    pub fn calls(&self) -> impl Iterator<Item = (usize, &typed::Call)> {
        self.function.body.calls.iter().filter_map(|call| Some((call.instance?, call)))
    }
}

/// Within the bundled library, it stays the call that entered it.
fn origin(used: &Use, call: Span, caller: Option<&Origin>, program: &Program, session: &Session) -> Option<Origin> {
    let function = &program.functions[used.function];
    let is_blamed = session.sources.files()[function.name().span.file].bundled;
    caller.filter(|caller| is_blamed && caller.is_blamed).cloned().or_else(|| {
        let types = function.syntax.generics.iter().zip(&used.types);
        let types = types.map(|(name, &ty)| format!(", with `{}` = `{}`", name.text, program.element_name(ty)));
        let message = format!("in this use of `{}`{}", function.name().text, types.collect::<String>());
        function.is_generic().then_some(Origin { label: Label { span: call, message }, is_blamed })
    })
}

/// Each built-in and float remainder that the bundled library implements, after its name there.
pub fn library_uses(body: &typed::Body) -> impl Iterator<Item = (&'static str, &typed::Expr)> {
    let uses = body.exprs.iter().filter_map(|expr| match expr.kind {
        ExprKind::Math(math, _) if math.is_in_library() => Some((Builtin::Math(math).name(), expr)),
        ExprKind::Binary { operator: Binary::Rem, .. } => Some(("fmod", expr)),
        _ => None,
    });
    let updates = body.remainder_updates.iter().map(|&place| ("fmod", &body.exprs[place]));
    uses.chain(updates).filter(|(_, expr)| expr.ty.element.scalar().is_some_and(Scalar::is_float))
}

/// The functions of the bundled library that a body needs.
fn library_names(body: &typed::Body) -> Vec<String> {
    let bits = |expr: &typed::Expr| if expr.ty.element.scalar() == Some(Scalar::F64) { 64 } else { 32 };
    let mut names: Vec<_> = library_uses(body).map(|(name, expr)| format!("{name}_f{}", bits(expr))).collect();
    names.sort();
    names.dedup();
    names
}
