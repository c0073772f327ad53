//! Decides whether a loop's iterations interact, and how.

use hetc_dialects::par::{Access, source_name};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexSet;

use super::judgement::{Judgement, carried, conflicting, exchanging, variable_name};
use super::report::Verdict;
pub use super::updates::{Scatter, discard, updates};
use super::updates::{may_be_reduction, stores_to};
use crate::analysis::accumulator::{Chain, Update};
use crate::analysis::dependence::{Conflict, Dependences, Meeting, Order};
use crate::analysis::private::can_privatize;
use crate::reduce::selection::Selection;
use crate::reduce::{bins, histogram};
use crate::{marks, outline, reduce};

/// What a loop that is not sequential needs.
#[derive(Default)]
struct Findings {
    reduced: IndexSet<String>,
    private: Vec<Value>,
    /// Updates that must become atomic.
    scattered: Vec<Scatter>,
    /// Updates that wait for `reduce`, since restructuring the loop may do without atomics.
    histograms: Vec<Scatter>,
    in_order_because: Option<&'static str>,
    is_trusted: bool,
}

/// Also makes scratch arrays private and promised updates atomic, if the loop can then run in parallel.
pub fn judge(nest: Loop, strict_float: bool) -> Judgement {
    let op = nest.op();
    op.remove_attr(histogram::MARK);
    if op.has(marks::IN_ORDER) {
        return Judgement::sequential("it is marked `@sequential`");
    }

    if op.has(marks::USER_REDUCTION) {
        return Judgement {
            verdict: Verdict::Reduction,
            ..Judgement::sequential("`@reduce` promises it; it runs in order")
        };
    }
    let findings = match Findings::of(nest, strict_float) {
        Ok(findings) => findings,
        Err(judgement) => return judgement,
    };
    let names = |names: Vec<String>| names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let (verdict, mut reason) = match findings.reduced.iter().cloned().collect::<Vec<_>>() {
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
    if let Some(cause) = findings.in_order_because.or_else(|| outline::obstacle(op)) {
        reason += &format!("; it runs in order, because {cause}");
    }
    let can_run_in_parallel = findings.in_order_because.is_none() && findings.histograms.is_empty();
    op.with_flag(histogram::MARK, findings.in_order_because.is_none() && !can_run_in_parallel);
    if can_run_in_parallel {
        findings.apply(nest);
    }
    Judgement { verdict, can_run_in_parallel, ..Judgement::sequential(reason) }
}

/// If the loop can run in parallel once some updates of elements are atomic, and `accepts` those: does all else that it
/// needs, and returns them.
pub fn take_histograms(
    nest: Loop,
    strict_float: bool,
    accepts: impl FnOnce(&[Scatter]) -> bool,
) -> Option<Vec<Scatter>> {
    let findings = Findings::of(nest, strict_float).ok()?;
    (findings.in_order_because.is_none() && accepts(&findings.histograms)).then(|| findings.apply(nest))
}

impl Findings {
    fn of(nest: Loop, strict_float: bool) -> Result<Self, Judgement> {
        let mut findings = Self::default();
        carried_values(nest, strict_float, &mut findings)?;
        buffers(nest, strict_float, &mut findings)?;
        findings.in_order_because = findings.in_order_because.or(histogram::obstacle(nest, &findings.histograms));
        Ok(findings)
    }

    /// Returns the histograms.
    fn apply(self, nest: Loop) -> Vec<Scatter> {
        self.private.into_iter().for_each(|buffer| privatize(buffer, nest));
        self.scattered.into_iter().for_each(Scatter::make_atomic);
        self.histograms
    }
}

fn carried_values(nest: Loop, strict_float: bool, findings: &mut Findings) -> Result<(), Judgement> {
    let selections = Selection::all(nest);
    for (slot, next) in nest.body().yielded().into_iter().enumerate() {
        let name = variable_name(nest.op(), slot);
        if selections.iter().any(|selection| selection.slots.contains(&slot)) {
            findings.reduced.insert(name);
            continue;
        }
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
                ..carried(nest, slot)
            }
        })?;
        if strict_float && chain.regroups_floats() {
            return Err(regrouping(&name, next.definition().unwrap_or(nest.op())));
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

fn regrouping(name: &str, write: Op) -> Judgement {
    Judgement::sequential(format!("`--strict-float` forbids regrouping the arithmetic on `{name}`"))
        .with_place(write, format!("`{name}` is written here"))
        .with_remedy("drop `--strict-float`")
}

/// Such a variable is as private as one that the loop sets itself.
fn is_set_by_inner_loops(chain: &Chain) -> bool {
    chain.values.iter().filter_map(|value| value.definition()).all(|op| op.kind() == Kind::For)
}

fn buffers(nest: Loop, strict_float: bool, findings: &mut Findings) -> Result<(), Judgement> {
    let dependences = Dependences::of(nest);
    for buffer in dependences.written.iter().copied().filter(|buffer| !buffer.is_defined_inside(nest.op())) {
        let name = source_name(buffer);
        let exchange = dependences.exchanges.get(&buffer).copied();
        let first = if exchange.is_none() { dependences.conflicts(buffer, nest.counters()[0]).next() } else { None };
        if exchange.is_none() && first.is_none() {
            continue;
        }
        if can_privatize(buffer, nest.op()) {
            findings.private.push(buffer);
            continue;
        }
        let Some(first) = first else { return Err(exchanging(exchange.expect("it conflicts somehow"), nest.op())) };
        let is_promised = nest.op().has(marks::PROMISED);
        let only_stores = !dependences.accesses[&buffer].iter().any(Access::reads);
        match updates(&contested(&dependences, buffer), nest).filter(|_| !(is_promised && only_stores)) {
            Some(scatters) => {
                let is_asked_for = |scatter: &Scatter| is_promised && scatter.plain.is_empty();
                if strict_float && scatters.iter().any(|it| it.regroups_floats() && !is_asked_for(it)) {
                    return Err(regrouping(&name, first.write.op));
                }
                findings.reduced.insert(name);
                for scatter in scatters.into_iter().filter(|scatter| !scatter.plain.is_empty()) {
                    let is_due = is_promised && scatter.native().is_some();
                    if is_due { &mut findings.scattered } else { &mut findings.histograms }.push(scatter);
                }
            }
            None if is_promised => trust(&dependences, buffer, findings)?,
            None => return Err(conflicting(&first)),
        }
    }
    Ok(())
}

/// The accesses to those fields of a buffer's elements on which iterations conflict.
fn contested(dependences: &Dependences, buffer: Value) -> Vec<Access> {
    let (mut classes, order) =
        (bins::classes(&dependences.accesses[&buffer]), Order::Differ(dependences.nest.counters()[0]));
    let conflicts = |class: &Vec<Access>| {
        let meets = |write| class.iter().any(|other| dependences.meeting(write, other, order) != Meeting::Never);
        class.iter().filter(|access| access.writes()).any(meets)
    };
    if classes.len() > 1 {
        classes.retain(conflicts);
    }
    classes.concat()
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
