//! The rules of explicit kernels that reach across calls.

mod dependence;
mod flow;
mod uniformity;

use crate::builtin::Builtin;
use crate::instance::Instance;
use crate::program::Program;
use crate::session::Session;
use crate::typed::Call;
use crate::{Diagnostic, Span};

/// The first of each thing that an instance does, itself or in the functions that it calls.
#[derive(Clone, Copy, Default)]
struct Reach {
    launch: Option<Span>,
    kernel_builtin: Option<(Builtin, Span)>,
    /// A barrier, or a group or warp operation.
    meeting: Option<(Builtin, Span)>,
    warp_operation: Option<(Builtin, Span)>,
}

/// `order` has each instance after those that it calls.
pub fn check(program: &Program, instances: &[Instance], order: &[usize], session: &mut Session) {
    let mut reaches = vec![Reach::default(); instances.len()];
    for &id in order {
        let instance = &instances[id];
        let syntax = &program.functions[instance.used.function].syntax;
        let mut reach = Reach::own(instance);
        for (callee, call) in instance.calls() {
            let kernel = syntax.kernel.then_some(syntax.name.span);
            session.errors.extend(misplaced_launch(call, reaches[callee], kernel));
            session.errors.extend(partial_warp(call, reaches[callee], instance));
            reach = reach.or(if call.launch.is_some() { Reach::launching(call.span) } else { reaches[callee] });
        }
        if let Some((builtin, span)) = reach.kernel_builtin
            && !syntax.kernel
            && (syntax.public || reach.launch.is_some())
        {
            let message = format!("`{}` is only for kernels, and the functions that only kernels call", builtin.name());
            let cause = format!("`{}` is not a kernel, and reaches it", syntax.name.text);
            session.errors.push(Diagnostic::new(span, message).and(syntax.name.span, cause));
        }
        reaches[id] = reach;
    }
    let meeting = order.iter().copied().filter(|&id| reaches[id].meeting.is_some());
    uniformity::check(instances, meeting, session);
}

impl Reach {
    fn own(instance: &Instance) -> Self {
        let first =
            |test: fn(Builtin) -> bool| instance.function.body.kernel_builtins.iter().copied().find(|it| test(it.0));
        Self {
            launch: None,
            kernel_builtin: first(|_| true),
            meeting: first(|builtin| !matches!(builtin, Builtin::Position(_))),
            warp_operation: first(Builtin::is_warp_operation),
        }
    }

    fn launching(span: Span) -> Self {
        Self { launch: Some(span), ..Self::default() }
    }

    fn or(self, other: Self) -> Self {
        Self {
            launch: self.launch.or(other.launch),
            kernel_builtin: self.kernel_builtin.or(other.kernel_builtin),
            meeting: self.meeting.or(other.meeting),
            warp_operation: self.warp_operation.or(other.warp_operation),
        }
    }
}

fn misplaced_launch(call: &Call, callee: Reach, kernel: Option<Span>) -> Option<Diagnostic> {
    let launch = if call.launch.is_some() { call.span } else { callee.launch? };
    let (cause, inside) = match kernel {
        Some(name) => (name, "a kernel"),
        None => (call.parallel?, "a loop that is promised to be parallel"),
    };
    let error = Diagnostic::new(call.span, format!("`launch` cannot run inside {inside}"));
    let error = if call.launch.is_some() { error } else { error.and(launch, "the call leads to this launch") };
    Some(error.and(cause, format!("this is {inside}")))
}

fn partial_warp(call: &Call, kernel: Reach, caller: &Instance) -> Option<Diagnostic> {
    const WARP: i64 = 32;
    let (launch, (builtin, span)) = call.launch.as_ref().zip(kernel.warp_operation)?;
    let threads =
        launch.threads.iter().try_fold(1, |product, &size| caller.facts[size].integer()?.checked_mul(product))?;
    let message =
        format!("`{}` needs a group size that is a multiple of {WARP}, and this is {threads}", builtin.name());
    (threads % WARP != 0).then(|| Diagnostic::new(launch.threads_span, message).and(span, "the kernel uses it here"))
}
