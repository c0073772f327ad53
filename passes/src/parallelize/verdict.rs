//! Decides whether a loop's iterations interact, and how.

use hetc_dialects::par::{Access, Reduction, source_name};
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexSet;

use super::judgement::{Judgement, carried_by, conflicting, line_of};
use super::report::Verdict;
use super::updates::{ElementUpdate, may_be_reduction, stores_to, updates};
use crate::analysis::accumulator::{Chain, Update};
use crate::analysis::dependence::{Conflict, Dependences};
use crate::analysis::private::can_privatize;
use crate::{marks, outline, reduce};

/// What a loop that is not sequential needs.
#[derive(Default)]
struct Findings {
    reduced: IndexSet<String>,
    private: Vec<Value>,
    /// Updates that must become atomic.
    scattered: Vec<ElementUpdate>,
    in_order_because: Option<&'static str>,
    is_trusted: bool,
}

/// Also makes scratch arrays private and promised updates atomic, if the loop can then run in parallel.
pub fn judge(nest: Loop, strict_float: bool) -> Judgement {
    let op = nest.op();
    if op.has(marks::IN_ORDER) {
        return Judgement::sequential("it is marked `@sequential`");
    }

    if op.has(marks::USER_REDUCTION) {
        return Judgement {
            verdict: Verdict::Reduction,
            ..Judgement::sequential("`@reduce` promises it; it runs in order")
        };
    }
    let mut findings = Findings::default();
    if let Err(judgement) =
        carried_values(nest, strict_float, &mut findings).and_then(|()| buffers(nest, strict_float, &mut findings))
    {
        return judgement;
    }
    let names = |names: Vec<String>| names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let (verdict, mut reason) = match findings.reduced.into_iter().collect::<Vec<_>>() {
        reduced if !reduced.is_empty() => {
            (Verdict::Reduction, format!("its iterations meet only in reducing {}", names(reduced)))
        }
        _ if findings.is_trusted => {
            (Verdict::Parallel, "`@parallel` promises that its iterations are independent".into())
        }
        _ => (Verdict::Parallel, "its iterations are independent".into()),
    };
    if !findings.private.is_empty() {
        reason += &format!(
            ", given a private {}",
            names(findings.private.iter().map(|buffer| source_name(*buffer)).collect())
        );
    }
    if findings.in_order_because.is_none() {
        findings.private.into_iter().for_each(|buffer| privatize(buffer, nest));
        findings.scattered.into_iter().for_each(ElementUpdate::make_atomic);
    }
    if let Some(cause) = findings.in_order_because.or_else(|| outline::obstacle(op)) {
        reason += &format!("; it runs in order, because {cause}");
    }
    Judgement {
        verdict,
        reason,
        can_run_in_parallel: findings.in_order_because.is_none(),
        is_certain: false,
        places: Vec::new(),
    }
}

fn carried_values(nest: Loop, strict_float: bool, findings: &mut Findings) -> Result<(), Judgement> {
    let names = nest.op().attr(marks::VARIABLES).map(Attr::as_strings).unwrap_or_default();
    for (slot, next) in nest.body().yielded().into_iter().enumerate() {
        let name = names.get(slot).cloned().unwrap_or_default();
        let chain = Chain::of_carried(nest, slot).map_err(|spoiler| {
            let read = if spoiler.kind().is_terminator() {
                nest.carried()[slot].users().first().copied().unwrap_or(spoiler)
            } else {
                spoiler
            };
            let is_unconditional =
                |op: Op| op.parent() == Some(nest.op()) && op.kind() != Kind::Select && op.region_count() == 0;
            let write = next.definition().unwrap_or(nest.op());
            Judgement {
                is_certain: is_unconditional(read)
                    && is_unconditional(write)
                    && nest.trips()[0].as_int().is_none_or(|trips| trips > 1),
                ..carried_by(&name, write, read, "reads it")
            }
        })?;
        if strict_float && chain.regroups_floats() {
            return Err(Judgement::sequential(format!(
                "`--strict-float` forbids regrouping the arithmetic on `{name}`"
            )));
        }
        if !reduce::is_possible(nest, chain.update) {
            findings.in_order_because = Some("a NaN would restart its minimum or maximum");
        }
        if chain.update != Update::Assigned || chain.values.len() > 1 && !is_set_by_inner_loops(&chain) {
            findings.reduced.insert(name);
        }
    }
    Ok(())
}

/// Such a variable is as private as one that the loop sets itself.
fn is_set_by_inner_loops(chain: &Chain) -> bool {
    chain.values.iter().filter_map(|value| value.definition()).all(|op| op.kind() == Kind::For)
}

fn buffers(nest: Loop, strict_float: bool, findings: &mut Findings) -> Result<(), Judgement> {
    let dependences = Dependences::of(nest);
    for buffer in dependences.written.iter().copied().filter(|buffer| !buffer.is_defined_inside(nest.op())) {
        let name = source_name(buffer);
        let exchange = buffer.users().into_iter().find(|user| nest.op().contains(*user) && Access::of(*user).is_none());
        let first = if exchange.is_none() { dependences.conflicts(buffer, nest.counters()[0]).next() } else { None };
        if exchange.is_none() && first.is_none() {
            continue;
        }
        if can_privatize(buffer, nest.op()) {
            findings.private.push(buffer);
            continue;
        }
        let Some(first) = first else {
            let line = exchange.map_or(0, line_of);
            return Err(Judgement::sequential(format!("every iteration replaces all of `{name}`, at line {line}")));
        };
        let is_promised = nest.op().has(marks::PROMISED);
        match updates(&dependences.accesses[&buffer], nest) {
            Some((Reduction::Add | Reduction::Mul, plain))
                if strict_float && first.write.ty.is_float() && !(is_promised && plain.is_empty()) =>
            {
                return Err(Judgement::sequential(format!(
                    "`--strict-float` forbids regrouping the arithmetic on `{name}`"
                )));
            }
            Some((_, plain)) => {
                findings.reduced.insert(name);
                if plain.is_empty() || is_promised && plain.iter().all(ElementUpdate::can_be_atomic) {
                    findings.scattered.extend(plain);
                } else {
                    findings.in_order_because = Some("it reduces into the elements of an array");
                }
            }
            None if is_promised => trust(&dependences, buffer, findings)?,
            None => return Err(conflicting(&first)),
        }
    }
    Ok(())
}

/// Takes a promise at its word, unless it is provably false or leans on a reduction that would race.
fn trust(dependences: &Dependences, buffer: Value, findings: &mut Findings) -> Result<(), Judgement> {
    let conflicts: Vec<_> = dependences.conflicts(buffer, dependences.nest.counters()[0]).collect();
    let plain: Vec<_> = conflicts
        .iter()
        .filter(|conflict| conflict.write.op.kind() == Kind::Store && conflict.other.op.kind() == Kind::Load)
        .collect();
    let is_reduction = |conflict: &Conflict| {
        stores_to(conflict.write.op, &conflict.other)
            && dependences.varies(conflict.write.op.operand(0))
            && may_be_reduction(&conflict.other)
    };
    let stores_two_constants = |conflict: &&Conflict| {
        let values = [&conflict.write, &conflict.other].map(|access| {
            (access.op.kind() == Kind::Store).then(|| access.op.operand(0).defined_by(Kind::Constant)).flatten()
        });
        matches!(values, [Some(one), Some(other)] if one.attr("value") != other.attr("value"))
    };
    // Whichever iteration stores it, a fixed value gives the same result.
    let is_benign = |conflict: &Conflict| {
        stores_to(conflict.write.op, &conflict.other) && !dependences.varies(conflict.write.op.operand(0))
    };
    let suspects = plain
        .iter()
        .copied()
        .filter(|conflict| !is_reduction(conflict) && !is_benign(conflict))
        .chain(conflicts.iter().filter(stores_two_constants));
    if let Some(conflict) = { suspects }.find(|conflict| dependences.is_certain(conflict)) {
        return Err(Judgement { is_certain: true, ..conflicting(conflict) });
    }
    // A scratch array that could not be made private.
    let is_reused = |conflict: &Conflict| {
        let (ranges, own) = (&dependences.facts.ranges, dependences.nest.counters()[0]);
        let mut atoms = conflict.write.address.indices.iter().flat_map(|index| ranges.expansion(*index).terms);
        atoms.all(|(atom, _)| atom != own && (Loop::counting(atom).is_some() || !dependences.varies(atom)))
    };
    if plain.iter().any(|conflict| is_reduction(conflict)) {
        findings.reduced.insert(source_name(buffer));
        findings.in_order_because = Some("it reduces into the elements of an array");
    } else if let Some(conflict) = plain.iter().find(|conflict| is_reused(conflict)) {
        return Err(conflicting(conflict));
    }
    findings.is_trusted = true;
    Ok(())
}

fn privatize(buffer: Value, nest: Loop) {
    let alloc = buffer.definition().expect("only allocated buffers are private");
    buffer.replace_uses_inside(
        nest.op(),
        Builder::at_start(nest.body()).clone_op(alloc, &mut Mapping::default()).result(0),
    );
}
