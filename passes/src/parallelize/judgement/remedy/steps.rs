//! The remedies for a value that follows from the previous iteration's, by the form of that step.

use hetc_dialects::par::{Access, Reduction};
use hetc_dialects::{Kind, Loop, Op, Value};

use crate::analysis::effects::{has_side_effects, slice, written_buffers};
use crate::reduce::Influence;

pub fn for_variable(name: &str, nest: Loop, slot: usize) -> Option<String> {
    let (op, old, new) = (nest.op(), nest.carried()[slot], nest.body().yielded()[slot]);
    let steps_through_time = op.descendants().into_iter().any(|it| it.kind().is_loop() && has_side_effects(it));
    if steps_through_time || !Influence::of(op, [old]).reaches(new) || has_other_past(old, new, op) {
        return None;
    }
    let loads = Access::within(op).into_iter().filter(Access::reads).map(|load| load.op.result(0));
    if !Influence::of(op, loads.chain(nest.counters())).reaches(new) {
        return Some(format!(
            "`{name}` depends only on the number of steps: compute it from that, or read it from a table \
             (`std/random.het` has random numbers by position)"
        ));
    }
    let meets_fixed = |kind: Kind| {
        let is_fixed = |value: &Value| value.is_constant() || !value.is_defined_inside(op);
        old.users().into_iter().any(|user| user.kind() == kind && user.operands().iter().any(is_fixed))
    };
    if meets_fixed(Kind::AddI) && meets_fixed(Kind::CmpI) {
        return Some(format!("if nothing more happens once `{name}` has reached its limit, `break` there"));
    }
    for_composable(name, old, new, op).or_else(|| Some(for_associative(name)))
}

pub fn for_associative(name: &str) -> String {
    format!("if the update is associative, write it as `{name} = f({name}, …)` and mark the loop `@reduce({name})`")
}

/// For a step that is not associative, but of a form that two steps together have too.
pub fn for_composable(name: &str, old: Value, new: Value, nest: Op) -> Option<String> {
    use Kind::*;
    let influence = Influence::of(nest, [old]);
    let mut way = slice(new, nest);
    way.retain(|op| !op.results().contains(&old) && op.results().into_iter().any(|it| influence.reaches(it)));
    let takes = |op: &Op, position: usize| influence.reaches(op.operand(position));
    let is_linear = |op: &Op| match op.kind() {
        AddI | AddF | SubI | SubF | NegF => true,
        MulI | MulF | Fma => !(takes(op, 0) && takes(op, 1)),
        DivF => !takes(op, 1),
        RemSI | RemUI => !op.operand(1).is_defined_inside(nest),
        Select => !takes(op, 0),
        _ => false,
    };
    let has_only = |extremes: [Reduction; 2]| {
        way.iter().all(|op| match op.kind() {
            AddI | AddF => !(takes(op, 0) && takes(op, 1)),
            SubI | SubF => !takes(op, 1),
            kind => Reduction::of(kind).is_some_and(|it| extremes.contains(&it)),
        })
    };
    let form = match () {
        () if way.is_empty() || has_other_past(old, new, nest) => return None,
        () if way.iter().all(is_linear) => match way.iter().any(|op| matches!(op.kind(), RemSI | RemUI)) {
            true => format!("(factor * {name} + term) % modulus"),
            false => format!("factor * {name} + term"),
        },
        () if has_only([Reduction::Max, Reduction::UnsignedMax]) => format!("max({name} + term, limit)"),
        () if has_only([Reduction::Min, Reduction::UnsignedMin]) => format!("min({name} + term, limit)"),
        () => return None,
    };
    Some(format!(
        "each step has the form `{form}`, and so have two together: keep a step's two numbers in a struct, and \
         compose those under `@reduce`"
    ))
}

/// Whether the step also takes something else that earlier iterations left.
fn has_other_past(old: Value, new: Value, nest: Op) -> bool {
    let (written, carried) = (written_buffers(nest), Loop::of(nest).map(Loop::carried).unwrap_or_default());
    let stores: Vec<_> = Access::within(nest).into_iter().filter(Access::writes).collect();
    let is_own = |load: &Access| stores.iter().any(|store| store.address.operands() == load.address.operands());
    let loads = Access::within(nest).into_iter().filter(|it| !it.writes() && written.contains(&it.buffer()));
    let past = loads.filter(|load| !is_own(load)).map(|load| load.op.result(0)).chain(carried);
    Influence::of(nest, past.filter(|value| *value != old)).reaches(new)
}
