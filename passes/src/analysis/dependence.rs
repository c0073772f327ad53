//! Whether two accesses in a loop can touch one place.
//!
//! Accesses are compared index by index, since each index is in bounds or the call fails. Where they see a buffer in
//! different shapes, only the axes that both have are compared.

use std::cell::Cell;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Kind, Loop, Op, Value};
use indexmap::{IndexMap, IndexSet};

use super::effects::{dominates, is_unconditional, same_value, same_values, slice, written_buffers};
use super::facts::{Facts, Path};
use super::linear::stepped_range;
use super::problem::{Instance, Problem, Sum, cannot_wrap_into_bounds};

/// The most questions that one loop may put to isl.
const MAX_QUESTIONS: u32 = 1500;

/// How the iteration of the first access relates to that of the second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// They differ in this counter, which is the loop's own or that of a loop inside.
    Differ(Value),
    Earlier,
    Same,
    Any,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meeting {
    Never,
    Possible,
    TooHard,
}

/// Two accesses in different iterations that may touch one place. The first writes.
#[derive(Clone)]
pub struct Conflict {
    pub nest: Loop,
    pub write: Access,
    pub other: Access,
    pub meeting: Meeting,
}

pub struct Dependences {
    pub nest: Loop,
    pub facts: Facts,
    pub written: IndexSet<Value>,
    /// The accesses to each buffer from outside that the loop writes.
    pub accesses: IndexMap<Value, Vec<Access>>,
    /// For a buffer that the loop takes as a whole, the first operation that does.
    pub exchanges: IndexMap<Value, Op>,
    questions: Cell<u32>,
}

impl Dependences {
    pub fn of(nest: Loop) -> Self {
        let written = written_buffers(nest.op());
        let (mut accesses, mut exchanges): (IndexMap<_, Vec<_>>, _) = (IndexMap::new(), IndexMap::new());
        let is_shared = |buffer: &Value| written.contains(buffer) && !buffer.is_defined_inside(nest.op());
        for op in nest.op().descendants() {
            match Access::of(op) {
                Some(access) if is_shared(&access.buffer()) => {
                    accesses.entry(access.buffer()).or_default().push(access)
                }
                Some(_) => {}
                None => {
                    op.operands().into_iter().filter(is_shared).for_each(|it| _ = exchanges.entry(it).or_insert(op))
                }
            }
        }
        Self { nest, facts: Facts::at(nest.op()), written, accesses, exchanges, questions: Cell::new(0) }
    }

    /// The conflicts on one buffer between iterations that differ in `counter`. Those with a read tell a user more,
    /// and come first.
    pub fn conflicts(&self, buffer: Value, counter: Value) -> impl Iterator<Item = Conflict> {
        let accesses = &self.accesses[&buffer];
        let pairs_with = move |are_writes: bool| {
            accesses.iter().enumerate().filter(|(_, access)| access.writes()).flat_map(move |(at, write)| {
                let others = accesses[if are_writes { at } else { 0 }..].iter();
                others.filter(move |other| other.writes() == are_writes).map(move |other| (write, other))
            })
        };
        let pairs = pairs_with(false).chain(pairs_with(true));
        pairs.filter_map(move |(write, other)| {
            let meeting = self.meeting(write, other, Order::Differ(counter));
            (meeting != Meeting::Never).then(|| Conflict {
                nest: self.nest,
                write: write.clone(),
                other: other.clone(),
                meeting,
            })
        })
    }

    pub fn meeting(&self, first: &Access, second: &Access, order: Order) -> Meeting {
        if self.are_plainly_apart(first, second, order) {
            return Meeting::Never;
        }
        self.meeting_where(first, second, |problem, instances| {
            let counter = if let Order::Differ(counter) = order { counter } else { self.nest.counters()[0] };
            let [here, there] = instances.map(|instance| problem.exact(counter, instance));
            match order {
                Order::Differ(_) => problem.require(here.differs(&there)),
                Order::Earlier => problem.require(here.below(&there)),
                Order::Same => problem.require(here.equals(&there)),
                Order::Any => {}
            }
        })
    }

    /// Whether the accesses can meet in two executions that `relate` constrains.
    pub fn meeting_where(
        &self,
        first: &Access,
        second: &Access,
        relate: impl FnOnce(&mut Problem, [Instance; 2]),
    ) -> Meeting {
        if first.buffer() != second.buffer() || first.ty != second.ty {
            return Meeting::Never;
        }
        self.questions.set(self.questions.get() + 1);
        if self.questions.get() > MAX_QUESTIONS {
            return Meeting::TooHard;
        }
        let mut problem = Problem::new(&self.facts.ranges);
        let (one, other) = (self.instance(1), self.instance(2));
        relate(&mut problem, [one, other]);
        let (left, right) = (subscripts(&mut problem, first, one), subscripts(&mut problem, second, other));
        common_axes(first, second).into_iter().for_each(|[x, y]| problem.require(left[x].equals(&right[y])));
        problem.assume_path(&self.path_to(first), one);
        problem.assume_path(&self.path_to(second), other);
        problem.relate_instances([one, other]);
        self.facts.add_to(&mut problem);
        match problem.is_impossible() {
            Some(true) => Meeting::Never,
            Some(false) => Meeting::Possible,
            None => Meeting::TooHard,
        }
    }

    /// Whether a conflict is sure to arise once the loops run long enough, whatever the data and parameters.
    pub fn is_certain(&self, conflict: &Conflict) -> bool {
        let (write, other, ranges) = (&conflict.write, &conflict.other, &self.facts.ranges);
        let is_counter = |atom: Value| Loop::counting(atom).is_some() && self.varies(atom);
        let atoms_of = |trips: Value| {
            let ends = trips.defined_by(Kind::Trips).map_or(vec![trips], Op::operands);
            ends.into_iter().flat_map(|end| ranges.expansion(end).terms).map(|term| term.0).collect::<Vec<_>>()
        };
        // The one parameter that says how long the loop runs may appear in the indices too.
        let length = atoms_of(self.nest.trips()[0]);
        let is_decided = |(x, y): (&Value, &Value)| {
            let (x, y) = (ranges.expansion(*x), ranges.expansion(*y));
            [&x, &y].iter().all(|form| form.terms.iter().all(|term| is_counter(term.0) || !self.varies(term.0)))
                && x.plus(&y, -1).terms.iter().all(|term| is_counter(term.0) || length == [term.0])
        };
        let always_runs = |op: Op| {
            let inner_counters = Path::to(op, self.nest.op()).counters.into_iter().filter_map(Loop::counting);
            is_unconditional(op, self.nest.op())
                && inner_counters
                    .into_iter()
                    .flat_map(|(_, trips)| atoms_of(trips))
                    .all(|atom| is_counter(atom) || !self.varies(atom))
        };
        conflict.meeting == Meeting::Possible
            && !self.exchanges.contains_key(&write.buffer())
            && always_runs(write.op)
            && always_runs(other.op)
            && same_values(&write.address.shape, &other.address.shape)
            && write.address.indices.iter().zip(&other.address.indices).all(is_decided)
    }

    /// Whether a value may differ between iterations.
    pub fn varies(&self, value: Value) -> bool {
        self.instance(1).varies(value)
    }

    /// With the checks that keep an index from data within its field of a struct.
    fn path_to(&self, access: &Access) -> Path {
        let (mut path, Address { indices, shape, .. }) = (Path::to(access.op, self.nest.op()), &access.address);
        let field = indices.last().filter(|_| shape.len() > 1 && shape[shape.len() - 1].is_constant());
        let parts = field.into_iter().flat_map(|index| slice(*index, self.nest.op())).flat_map(Op::results);
        let is_bound = |test: &Op| test.kind() == Kind::CmpI && test.operand(1).is_constant();
        let is_checked = |test: &Value| {
            test.uses()
                .into_iter()
                .any(|(user, at)| user.kind() == Kind::Check && at == 0 && dominates(user, access.op))
        };
        let tests = parts.flat_map(Value::users).filter(is_bound).map(|test| test.result(0));
        path.conditions.extend(tests.filter(is_checked).map(|test| (test, true)));
        path
    }

    fn instance(&self, number: usize) -> Instance<'_> {
        Instance { number, scope: Some((self.nest.op(), &self.written)) }
    }

    /// The common cases, without isl: on some axis, both are the same multiple of the counter, or differ by a constant.
    fn are_plainly_apart(&self, first: &Access, second: &Access, order: Order) -> bool {
        let ranges = &self.facts.ranges;
        common_axes(first, second).into_iter().any(|[x, y]| {
            let (mut x, y) = (ranges.expansion(first.address.indices[x]), ranges.expansion(second.address.indices[y]));
            let Some(distance) = x.clone().plus(&y, -1).as_constant() else { return false };
            x.terms.retain(|term| self.varies(term.0));
            match (&x.terms[..], order) {
                ([], _) => distance != 0,
                ([(atom, factor)], Order::Differ(counter)) if distance == 0 => {
                    let is_progress = |product: Op| {
                        product.operand(0) == counter && stepped_range(product).is_some() && factor.unsigned_abs() == 1
                    };
                    *atom == counter && cannot_wrap_into_bounds(ranges, &x, 1 << 63)
                        || atom.defined_by(Kind::MulI).is_some_and(is_progress)
                }
                _ => false,
            }
        })
    }
}

/// The access's indices, which the problem then knows to be in bounds.
pub fn subscripts(problem: &mut Problem, access: &Access, instance: Instance) -> Vec<Sum> {
    let one = |(index, size): (&Value, &Value)| {
        let (index, size) = (problem.subscript(*index, instance), problem.exact(*size, instance));
        problem.require(Sum::constant(0).at_most(&index));
        problem.require(index.below(&size));
        index
    };
    access.address.indices.iter().zip(&access.address.shape).map(one).collect()
}

/// The pairs of axes on which the indices are equal wherever the accesses meet: those of equal size at either end.
fn common_axes(first: &Access, second: &Access) -> Vec<[usize; 2]> {
    let shapes = [first, second].map(|access| &access.address.shape);
    let ranks = shapes.map(Vec::len);
    let agree = |[x, y]: &[usize; 2]| same_value(shapes[0][*x], shapes[1][*y]);
    let count = ranks[0].min(ranks[1]);
    let leading: Vec<_> = (0..count).map(|axis| [axis; 2]).take_while(agree).collect();
    let trailing = (1..=count - leading.len()).map(|back| ranks.map(|rank| rank - back)).take_while(agree);
    trailing.chain(leading).collect()
}
