//! When each store runs once the nest is blocked, and whether that keeps every dependence.
//!
//! A store's *coordinates* are its step and its sides. A phase runs no earlier than another whose coordinates are all
//! lower, and keeps the source's order within it. So blocks of any size are right if no dependence lowers a coordinate.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Op, Value};
use indexmap::IndexSet;

use super::expand::changeable_values;
use super::triangle::{Triangle, is_ordered, leaves};
use crate::analysis::accumulator::{Chain, Update};
use crate::analysis::dependence::subscripts;
use crate::analysis::effects::{between, same_values, written_buffers};
use crate::analysis::facts::{Facts, Path};
use crate::analysis::problem::{Formula, Instance, Problem};

const MAX_STATEMENTS: usize = 16;

/// A store, with all that it is computed from. Each phase that makes the store repeats that.
pub struct Statement {
    pub store: Access,
    /// The variables of its sides, from the outermost in.
    pub sides: Vec<Value>,
    /// Which of them is its step. A store that starts a total has none, and runs before all blocks.
    pub step: Option<usize>,
    /// Those of buffers that the nest writes.
    pub loads: Vec<Access>,
    /// Whether it adds to one element in each step, in any order.
    is_reduction: bool,
}

pub fn statements(triangle: &Triangle, strict_float: bool) -> Option<Vec<Statement>> {
    let root = triangle.nest.op();
    let (accesses, changeable) = (Access::within(root), changeable_values(root));
    let stores: Vec<_> = accesses.iter().filter(|access| access.writes()).collect();
    let is_steered = |access: &Access| access.address.indices.iter().any(|index| changeable.contains(index));
    if stores.len() > MAX_STATEMENTS || accesses.iter().any(is_steered) {
        return None;
    }
    let statement = |store: &&Access| {
        let sides: Vec<_> = triangle.around(store.op).into_iter().map(|side| side.variable).collect();
        let is_continued = |other: &&Access| {
            let holder = other.op.ancestor_in(store.op.parent_block()).filter(|holder| store.op.is_before(*holder));
            holder.is_some() && triangle.around(other.op).len() > sides.len() && is_same_element(store, other)
        };
        let precedes = |step: Value, other: Value| {
            let (lesser, greater) = if triangle.descends() { (other, step) } else { (step, other) };
            is_ordered(Builder::before(store.op), lesser, greater)
        };
        let step = match stores.iter().any(is_continued) {
            true => None,
            false => Some(sides.iter().position(|step| sides.iter().all(|other| precedes(*step, *other)))?),
        };
        let loads = loads_for(store.op, root);
        let own: Vec<_> = loads.iter().filter(|load| is_same_element(load, store)).collect();
        let may_reorder = |load: &Access| {
            let chain = Chain::trace(load.op.result(0), |user, position| user == store.op && position == 0, root);
            chain.is_ok_and(|chain| {
                matches!(chain.update, Update::Plain(_)) && !(strict_float && chain.regroups_floats())
            })
        };
        let is_reduction = matches!(own[..], [load] if may_reorder(load));
        Some(Statement { store: (*store).clone(), sides, step, loads, is_reduction })
    };
    stores.iter().map(statement).collect()
}

/// Whether the deepest stores do nothing but gather, step by step, what other stores have finished.
pub fn is_recurrence(statements: &[Statement]) -> bool {
    let depth = statements.iter().map(|statement| statement.sides.len()).max();
    let deepest = || statements.iter().filter(|statement| Some(statement.sides.len()) == depth);
    let reads_others = |it: &Statement| it.loads.iter().any(|load| !is_same_element(load, &it.store));
    deepest().all(Statement::stays_on_its_element) && deepest().any(reads_others)
}

pub fn keeps_dependences(triangle: &Triangle, statements: &[Statement]) -> bool {
    keeps(triangle, statements, &|problem, [(earlier, _), (later, _)], [one, other]| {
        let Some((earlier_step, later_step)) = earlier.step.zip(later.step) else { return Some(Formula::TRUE) };
        let coordinates = |it: &Statement, step: usize| {
            let depth = earlier.sides.len().max(later.sides.len());
            (0..=depth).map(|at| *it.sides.get(at).unwrap_or(&it.sides[step])).collect::<Vec<_>>()
        };
        let pairs = coordinates(earlier, earlier_step).into_iter().zip(coordinates(later, later_step));
        let falls = pairs.collect::<IndexSet<_>>().into_iter().map(|(from, to)| {
            let (from, to) = (problem.exact(from, one), problem.exact(to, other));
            if triangle.descends() { from.below(&to) } else { to.below(&from) }
        });
        Some(Formula::Any(falls.collect()))
    })
}

/// Whether a new order keeps every dependence.
pub fn keeps(triangle: &Triangle, statements: &[Statement], reverses: Reverses) -> bool {
    let root = triangle.nest.op();
    let judge = Judge { triangle, facts: Facts::at(root), written: written_buffers(root), text: root.descendants() };
    let events = || statements.iter().flat_map(|it| it.loads.iter().chain([&it.store]).map(move |access| (it, access)));
    events().all(|first| events().all(|second| !judge.may_overtake(first, second, reverses)))
}

impl Statement {
    fn stays_on_its_element(&self) -> bool {
        let Some(step) = self.step.map(|step| self.sides[step]) else { return false };
        // Another side may start from the step, but is a coordinate of its own.
        let inputs = leaves(&self.store.address.indices, |op| !self.sides.contains(&op.result(0)));
        !inputs.contains(&step) && !inputs.contains(&step.block().argument(0))
    }
}

type Event<'a> = (&'a Statement, &'a Access);
/// When a new order makes the second access before the first, if it ever does.
type Reverses<'a> = &'a dyn Fn(&mut Problem, [Event; 2], [Instance; 2]) -> Option<Formula>;

struct Judge<'a> {
    triangle: &'a Triangle,
    facts: Facts,
    written: IndexSet<Value>,
    text: Vec<Op>,
}

impl Judge<'_> {
    /// Whether the second access may depend on the first, and yet run before it.
    fn may_overtake(&self, (earlier, first): Event, (later, second): Event, reverses: Reverses) -> bool {
        let is_own = |access: &Access| is_same_element(access, &earlier.store);
        let commutes = earlier.store.op == later.store.op && earlier.is_reduction && is_own(first) && is_own(second);
        let may_meet =
            first.buffer() == second.buffer() && first.ty == second.ty && (first.writes() || second.writes());
        if earlier.step.is_none() || !may_meet || commutes {
            return false;
        }

        let root = self.triangle.nest.op();
        let [one, other] = [1, 2].map(|number| Instance { number, scope: Some((root, &self.written)) });
        let mut problem = Problem::new(&self.facts.ranges);
        let (left, right) = (subscripts(&mut problem, first, one), subscripts(&mut problem, second, other));
        if same_values(&first.address.shape, &second.address.shape) {
            left.iter().zip(&right).for_each(|(x, y)| problem.require(x.equals(y)));
        }
        let in_order = self.precedes(&mut problem, [first.op, second.op], [one, other]);
        problem.require(in_order);
        let Some(is_reversed) = reverses(&mut problem, [(earlier, first), (later, second)], [one, other]) else {
            return false;
        };
        problem.require(is_reversed);
        problem.assume_path(&Path::to(earlier.store.op, root), one);
        problem.assume_path(&Path::to(later.store.op, root), other);
        self.facts.add_to(&mut problem);
        problem.is_impossible() != Some(true)
    }

    /// That the first operation runs before the second in the source.
    fn precedes(&self, problem: &mut Problem, ops: [Op; 2], instances: [Instance; 2]) -> Formula {
        let root = self.triangle.nest.op();
        let places = ops.map(|op| self.text.iter().position(|known| *known == op));
        let common = between(ops[0], root).chain([root]).filter(|outer| outer.contains(ops[1])).filter_map(Loop::of);
        common.fold(if places[0] < places[1] { Formula::TRUE } else { Formula::Any(Vec::new()) }, |within, outer| {
            let [x, y] = instances.map(|instance| problem.exact(outer.counters()[0], instance));
            Formula::Any(vec![x.below(&y), Formula::All(vec![x.equals(&y), within])])
        })
    }
}

fn is_same_element(one: &Access, other: &Access) -> bool {
    one.ty == other.ty && same_values(&one.address.operands(), &other.address.operands())
}

/// The loads of written buffers that decide what the store stores, and whether it runs.
fn loads_for(store: Op, root: Op) -> Vec<Access> {
    let (written, accesses) = (written_buffers(root), sources(store, root).into_iter().filter_map(Access::of));
    accesses.filter(|load| !load.writes() && written.contains(&load.buffer())).collect()
}

/// The store, and the operations in the nest that decide those things.
pub fn sources(store: Op, root: Op) -> IndexSet<Op> {
    let (mut ops, mut next) = (IndexSet::from([store]), 0);
    while let Some(op) = ops.get_index(next).copied() {
        next += 1;
        let tests = between(op, root).filter(|outer| outer.kind() == Kind::If).map(|branch| branch.operand(0));
        let yielded = op.blocks().into_iter().flat_map(|block| block.yielded());
        let inputs = op.operands().into_iter().chain(tests).chain(yielded);
        ops.extend(inputs.filter(|value| value.is_defined_inside(root)).filter_map(Value::definition));
    }
    ops
}
