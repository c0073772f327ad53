//! Moving code into a function of its own, whose parameters are the values that it used.

use std::collections::HashSet;

use hetc_dialects::plan::RESIDENT;
use hetc_dialects::{Attr, Builder, Kind, Mapping, Module, Op, Type, Value};
use indexmap::IndexSet;

use crate::analysis::effects::{captured, is_computation};

/// Moves `ops` into the operation that `make` builds for the parameter types, and ends it with `terminator`.
/// The parameters are `leading`, then the arguments that this returns. Constants are copied instead, and so
/// is what computes a value from the device's memory.
pub fn extract(ops: &[Op], leading: &[Value], terminator: Kind, make: impl FnOnce(&[Type]) -> Op) -> Vec<Value> {
    let constant = |value: &Value| value.definition().filter(|op| matches!(op.kind(), Kind::Constant | Kind::Table));
    let (mut copied, mut seen) = (IndexSet::new(), HashSet::new());
    captured(ops).into_iter().for_each(|value| _ = find_resident(value, &mut copied, &mut seen));
    let body: Vec<_> = copied.into_iter().chain(ops.iter().copied()).collect();
    let (constants, arguments): (Vec<_>, Vec<_>) = captured(&body)
        .into_iter()
        .filter(|value| !leading.contains(value))
        .partition(|value| constant(value).is_some());
    let parameters = [leading, &arguments].concat();
    let function = make(&parameters.iter().map(|value| value.ty()).collect::<Vec<_>>());
    function.set_attr("names", Attr::strings(parameters.iter().map(|value| crate::names::of(*value))));
    let b = Builder::at_end(function.block(0), function.location());
    let mut mapping = Mapping::default();
    mapping.set_all(&parameters, &function.block(0).arguments());
    b.clone_ops(&constants.iter().filter_map(constant).collect::<Vec<_>>(), &mut mapping);
    b.clone_ops(&body, &mut mapping);
    b.effect(terminator, &[]);
    ops.iter().for_each(|op| op.erase());
    arguments
}

/// Whether a value comes from a resident load. If so, adds the operations that compute it, in order.
fn find_resident(value: Value, found: &mut IndexSet<Op>, seen: &mut HashSet<Op>) -> bool {
    let in_stub = |op: &Op| op.ancestors().any(|outer| outer.kind() == Kind::Func && !outer.has("signature"));
    let is_plain = |op: &Op| op.kind() == Kind::Load || is_computation(*op);
    let Some(op) = value.definition().filter(|op| is_plain(op) && in_stub(op)) else { return false };
    if seen.insert(op) {
        let inputs = captured(&[op]).into_iter().filter(|input| find_resident(*input, found, seen));
        if inputs.count() > 0 || op.has(RESIDENT) {
            found.insert(op);
        }
    }
    found.contains(&op)
}

/// A stub for each task that has none for this target. It starts as a copy of the task.
pub fn new_stubs(module: Module, suffix: &str) -> Vec<Op> {
    let existing: HashSet<_> = module.items(Kind::Func).into_iter().map(Op::symbol).collect();
    let stub = |task: Op| {
        let name = Some(task.symbol() + suffix).filter(|name| !existing.contains(name))?;
        let types: Vec<_> = task.block(0).arguments().into_iter().map(Value::ty).collect();
        let stub = Builder::after(task).func(&name, &types, &[]);
        task.attr("names").into_iter().for_each(|names| stub.set_attr("names", names));
        let b = Builder::at_end(stub.block(0), task.location());
        b.clone_block(task.block(0), &stub.block(0).arguments(), &mut Mapping::default());
        b.effect(Kind::Return, &[]);
        Some(stub)
    };
    module.items(Kind::Task).into_iter().filter_map(stub).collect()
}

/// The library functions that some operations call, directly or not.
pub fn called_functions(module: Module, callers: &[Op]) -> Vec<Op> {
    let library: Vec<_> = module.items(Kind::Func).into_iter().filter(|function| function.has("library")).collect();
    let (mut found, mut pending) = (Vec::new(), callers.to_vec());
    while let Some(caller) = pending.pop() {
        for callee in caller.descendants().into_iter().filter(|op| op.kind() == Kind::Call).map(Op::callee) {
            if let Some(function) =
                library.iter().find(|function| function.symbol() == callee && !found.contains(*function))
            {
                found.push(*function);
                pending.push(*function);
            }
        }
    }
    found
}
