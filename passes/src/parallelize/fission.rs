//! Splits a loop into several over the same range.
//!
//! A *part* is some of the body's effects and carried values, with all that they compute from and the checks
//! before them. Arithmetic, loads and checks may stand in several parts. Parts that depend on each other both
//! ways stay together, and the rest run in an order that keeps every dependence (Allen and Kennedy).

mod loosen;
mod scratch;

use hetc_dialects::par::Access;
use hetc_dialects::{Attr, Builder, Kind, Loop, Mapping, Op, Value};
use indexmap::IndexSet;

use super::updates::updates;
use crate::analysis::accumulator::Chain;
use crate::analysis::dependence::{Dependences, Meeting, Order};
use crate::analysis::effects::{captured, has_side_effects, holds};
use crate::marks;

const MAX_PARTS: usize = 24;

#[derive(Clone, Default)]
struct Part {
    ops: IndexSet<Op>,
    slots: IndexSet<usize>,
}

/// Sets a parallel loop's deep nests apart.
pub fn split_parallel(nest: Loop) -> Option<Vec<Loop>> {
    let is_deep = |op: Op| op.kind() == Kind::For && op.descendants().iter().any(|inner| inner.kind() == Kind::For);
    (nest.body().iter().any(is_deep) && can_split(nest)).then_some(())?;
    Some(replace(nest, &pieces(nest, |part, _| part.ops.iter().any(|op| is_deep(*op)))?))
}

/// Frees what is parallel in a loop that is not.
pub fn split(nest: Loop, strict_float: bool) -> Option<Vec<Loop>> {
    can_split(nest).then_some(())?;
    if let Some(pieces) = pieces(nest, is_promising) {
        return Some(replace(nest, &pieces));
    }
    nest.body().statements().iter().any(is_heavy).then_some(())?;
    // Loosening costs memory or repeats work, so it must free more than a few operations.
    let trial = Loop::of(Builder::before(nest.op()).clone_op(nest.op(), &mut Mapping::default()))?;
    let frees_some = |all: &[(Part, bool)]| all.iter().any(|(part, is_free)| *is_free && part.ops.iter().any(is_heavy));
    if let Some(pieces) = loosened(trial, false, strict_float, frees_some) {
        nest.op().replace_with(&trial.op().results());
        return Some(replace(trial, &pieces));
    }
    trial.op().erase();
    // Expanded arrays cost a pass over memory too, so they must free it all.
    let arrays = Some(scratch::arrays(nest)).filter(|arrays| !arrays.is_empty())?;
    let (strips, strip) = scratch::in_strips(nest, &arrays);
    let pieces = loosened(strip, true, strict_float, |all| all.iter().all(|(_, is_free)| *is_free));
    if pieces.is_some() { nest.op() } else { strips }.erase();
    Some(replace(strip, &pieces?))
}

/// Loosens a copy of a loop a step at a time, until its pieces suffice. `is_new` says that it has changed already.
fn loosened(
    trial: Loop,
    is_new: bool,
    strict_float: bool,
    suffice: impl Fn(&[(Part, bool)]) -> bool,
) -> Option<Vec<(Part, bool)>> {
    let attempt = |is_new: bool| is_new.then(|| pieces(trial, is_promising)).flatten().filter(|all| suffice(all));
    attempt(loosen::split_inner_loops(trial, strict_float) || is_new).or_else(|| {
        let arrays = loosen::expand_scalars(trial);
        let found = attempt(!arrays.is_empty());
        arrays.into_iter().filter(|_| found.is_none()).for_each(Op::erase);
        found
    })
}

fn is_heavy(op: &Op) -> bool {
    holds(*op, &[Kind::For, Kind::Call])
}

fn can_split(nest: Loop) -> bool {
    !holds(nest.op(), &[Kind::Print, Kind::Swap, Kind::Move, Kind::While])
}

/// The parts of two or more loops, with whether each stands alone.
fn pieces(nest: Loop, stands_alone: impl Fn(&Part, &Dependences) -> bool) -> Option<Vec<(Part, bool)>> {
    let parts = parts(nest).filter(|parts| parts.len() > 1)?;
    let dependences = Dependences::of(nest);
    let mut pieces: Vec<(Part, bool)> = Vec::new();
    for part in in_dependence_order(parts, &dependences) {
        let is_alone = stands_alone(&part, &dependences);
        match pieces.last_mut() {
            Some((last, false)) if !is_alone => last.absorb(part),
            _ => pieces.push((part, is_alone)),
        }
    }
    (pieces.len() > 1).then_some(pieces)
}

fn replace(nest: Loop, pieces: &[(Part, bool)]) -> Vec<Loop> {
    let loops: Vec<_> = pieces.iter().map(|(part, _)| build(nest, part)).collect();
    // No part holds a fence, so the pieces must not be fused again.
    if nest.body().iter().any(|op| op.kind() == Kind::Fence) {
        loops[1..].iter().for_each(|piece| _ = Builder::before(piece.op()).effect(Kind::Fence, &[]));
    }
    nest.op().erase();
    loops
}

impl Part {
    fn absorb(&mut self, other: Self) {
        self.ops.extend(other.ops);
        self.slots.extend(other.slots);
    }

    /// Adds whatever the values, and then the part's operations, are computed from.
    fn close(mut self, mut needed: Vec<Value>, nest: Loop) -> Self {
        needed.extend(captured(&self.ops.iter().copied().collect::<Vec<_>>()));
        while let Some(value) = needed.pop() {
            match value.definition() {
                _ if value.block() != nest.body() => {}
                Some(op) if self.ops.insert(op) => needed.extend(captured(&[op])),
                None if value.position() > 0 && self.slots.insert(value.position() - 1) => {
                    needed.push(nest.body().yielded()[value.position() - 1])
                }
                _ => {}
            }
        }
        self
    }

    fn is_tied_to(&self, other: &Self) -> bool {
        let is_unique = |op: &Op| has_side_effects(*op) || holds(*op, &[Kind::For, Kind::Alloc]);
        !self.slots.is_disjoint(&other.slots) || self.ops.intersection(&other.ops).any(is_unique)
    }

    fn accesses<'a>(&self, dependences: &'a Dependences) -> Vec<&'a Access> {
        let is_mine =
            |access: &&Access| access.op.ancestor_in(dependences.nest.body()).is_some_and(|op| self.ops.contains(&op));
        dependences.accesses.values().flatten().filter(is_mine).collect()
    }
}

fn parts(nest: Loop) -> Option<Vec<Part>> {
    let (mut checks, mut seeds) = (Part::default(), Vec::new());
    for op in nest.body().statements() {
        if has_side_effects(op) {
            let mut part = checks.clone();
            part.ops.insert(op);
            seeds.push(part.close(Vec::new(), nest));
        } else if holds(op, &[Kind::Check]) {
            checks.ops.insert(op);
        }
        if seeds.len() + nest.op().result_count() > MAX_PARTS {
            return None;
        }
    }
    seeds.extend(nest.carried().into_iter().map(|carried| checks.clone().close(vec![carried], nest)));
    seeds.last_mut()?.absorb(checks.close(Vec::new(), nest));
    let mut parts: Vec<Part> = Vec::new();
    for mut seed in seeds {
        while let Some(tied) = parts.iter().position(|part| part.is_tied_to(&seed)) {
            seed.absorb(parts.remove(tied));
        }
        parts.push(seed);
    }
    Some(parts)
}

/// Merges the parts on each cycle of dependences, and sorts what remains.
fn in_dependence_order(parts: Vec<Part>, dependences: &Dependences) -> Vec<Part> {
    let body = dependences.nest.body();
    let precedes = |first: &Access, second: &Access| {
        let meets = |order| dependences.meeting(first, second, order) != Meeting::Never;
        let comes_first =
            first.op.ancestor_in(body).zip(second.op.ancestor_in(body)).is_some_and(|(x, y)| x.is_before(y));
        (first.writes() || second.writes()) && (comes_first && meets(Order::Same) || meets(Order::Earlier))
    };
    let accesses: Vec<_> = parts.iter().map(|part| part.accesses(dependences)).collect();
    let count = parts.len();
    let leads = |from: usize, to: usize| {
        from == to || accesses[from].iter().any(|first| accesses[to].iter().any(|second| precedes(first, second)))
    };
    let mut reaches: Vec<Vec<_>> = (0..count).map(|from| (0..count).map(|to| leads(from, to)).collect()).collect();
    for via in 0..count {
        let onward = reaches[via].clone();
        for row in reaches.iter_mut().filter(|row| row[via]) {
            row.iter_mut().zip(&onward).for_each(|(reached, further)| *reached |= further);
        }
    }
    let mut merged = vec![Part::default(); count];
    for (at, part) in parts.into_iter().enumerate() {
        merged[(0..at).find(|other| reaches[at][*other] && reaches[*other][at]).unwrap_or(at)].absorb(part);
    }
    let mut sorted: Vec<_> =
        merged.into_iter().enumerate().filter(|(_, part)| !part.ops.is_empty() || !part.slots.is_empty()).collect();
    sorted.sort_by_key(|(at, _)| reaches.iter().filter(|row| row[*at]).count());
    sorted.into_iter().map(|(_, part)| part).collect()
}

/// Whether the part alone would be parallel, or a reduction.
fn is_promising(part: &Part, dependences: &Dependences) -> bool {
    let (nest, accesses) = (dependences.nest, part.accesses(dependences));
    let is_free = |buffer: &Value| {
        let own: Vec<_> =
            accesses.iter().filter(|access| access.buffer() == *buffer).map(|access| (*access).clone()).collect();
        let meets = |write: &Access| {
            own.iter()
                .any(|other| dependences.meeting(write, other, Order::Differ(nest.counters()[0])) != Meeting::Never)
        };
        !own.iter().filter(|access| access.writes()).any(meets) || updates(&own, nest).is_some()
    };
    part.slots.iter().all(|slot| Chain::of_carried(nest, *slot).is_ok()) && dependences.accesses.keys().all(is_free)
}

fn build(nest: Loop, part: &Part) -> Loop {
    let pick = |values: Vec<Value>| part.slots.iter().map(|slot| values[*slot]).collect::<Vec<_>>();
    let piece = Builder::before(nest.op()).for_(nest.trips()[0], &pick(nest.inits()), |b, counter, carried| {
        let mut mapping = Mapping::default();
        mapping.set(nest.counters()[0], counter);
        mapping.set_all(&pick(nest.carried()), carried);
        b.clone_ops(&nest.body().iter().filter(|op| part.ops.contains(op)).collect::<Vec<_>>(), &mut mapping);
        mapping.get_all(&pick(nest.body().yielded()))
    });
    let names = nest.op().attr(marks::VARIABLES).map(Attr::as_array).unwrap_or_default();
    piece.op().set_attr(marks::VARIABLES, Attr::array(part.slots.iter().filter_map(|slot| names.get(*slot).copied())));
    piece.op().with_flag(marks::PROMISED, nest.op().has(marks::PROMISED));
    pick(nest.op().results()).into_iter().zip(piece.op().results()).for_each(|(old, new)| old.replace_uses(new));
    piece
}
