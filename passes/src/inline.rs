//! `inline`: replaces every call by the callee's body, so that later passes see whole loop nests.

use std::collections::{HashMap, HashSet};

use hetc_dialects::code::Code;
use hetc_dialects::{Builder, Diagnostic, Kind, Mapping, Module, Op};

use crate::lower_code::{COMBINES, library_symbol, set_combiners_apart};
use crate::{Options, Outcome};

/// The most operations that a program may have once its calls are inlined.
const MAX_OPERATIONS: u64 = 500_000;

pub fn run(module: Module, _: &Options) -> Outcome {
    set_combiners_apart(module);
    let functions = module.items(Kind::CodeFunc);
    let by_name: HashMap<_, _> = functions.iter().map(|function| (function.symbol(), *function)).collect();
    let everything = module.op().descendants();
    let called: HashSet<_> = calls_among(&[module.op()]).into_iter().map(Op::callee).collect();
    let built_in: HashSet<_> = everything.iter().filter_map(|op| library_symbol(*op)).collect();
    // A function that nothing calls stays, so that its loops get verdicts too.
    let (roots, callees): (Vec<_>, Vec<_>) = functions.into_iter().partition(|function| {
        function.has("signature") || built_in.contains(&function.symbol()) || !called.contains(&function.symbol())
    });

    let (mut sizes, mut total) = (HashMap::new(), 0u64);
    for root in &roots {
        total = total.saturating_add(inlined_size(*root, &by_name, &mut sizes)?);
        if total > MAX_OPERATIONS {
            let message =
                format!("with its calls inlined, the program exceeds the limit of {MAX_OPERATIONS} operations");
            return Err(vec![Diagnostic::at(*root, message)]);
        }
    }
    for root in roots {
        let mut calls = calls_among(&[root]);
        while let Some(call) = calls.pop() {
            calls.extend(calls_among(&inline_call(call, by_name[&call.callee()])));
        }
    }
    callees.into_iter().for_each(Op::erase);
    Ok(())
}

/// Whether a function's body leaves other than at its end.
pub fn returns_early(function: Op) -> bool {
    let end = function.block(0).terminator();
    let leaves_function = |op: &Op| op.ancestors().all(|outer| outer.kind() != Kind::CodeInlined);
    end.kind() != Kind::CodeReturn
        || function.descendants().iter().any(|op| op.kind() == Kind::CodeReturn && *op != end && leaves_function(op))
}

/// Without those of combiners, which stay.
fn calls_among(ops: &[Op]) -> Vec<Op> {
    ops.iter()
        .flat_map(|op| op.with_descendants())
        .filter(|op| op.kind() == Kind::CodeCall && !op.has(COMBINES))
        .collect()
}

/// `sizes` holds `None` for the functions that are being measured.
fn inlined_size(
    function: Op,
    by_name: &HashMap<String, Op>,
    sizes: &mut HashMap<Op, Option<u64>>,
) -> Result<u64, Vec<Diagnostic>> {
    if let Some(known) = sizes.get(&function) {
        return known.ok_or_else(|| vec![Diagnostic::at(function, "this function is recursive")]);
    }
    sizes.insert(function, None);
    let mut size = function.descendants().len() as u64;
    for call in calls_among(&[function]) {
        size = size.saturating_add(inlined_size(by_name[&call.callee()], by_name, sizes)?);
    }
    sizes.insert(function, Some(size));
    Ok(size)
}

/// Returns the operations that replace the call.
fn inline_call(call: Op, callee: Op) -> Vec<Op> {
    let Some(Code::Call { inputs, .. }) = call.code() else { return Vec::new() };
    let (b, body) = (Builder::before(call), callee.block(0));
    let mut mapping = Mapping::default();
    mapping.set_all(&body.arguments(), &inputs);
    if returns_early(callee) {
        let scope = b.code().inlined(&call.result_types());
        b.inside(scope.block(0)).clone_ops(&body.ops(), &mut mapping);
        call.replace_with(&scope.results());
        return vec![scope];
    }
    let copies = body.statements().into_iter().map(|op| b.clone_op(op, &mut mapping)).collect();
    call.replace_with(&mapping.get_all(&body.yielded()));
    copies
}
