//! Whether a scratch array could belong to each iteration of a loop.
//!
//! It could if every element that an iteration reads was surely written earlier in that iteration, and nothing
//! outside reads what the loop left.

use hetc_dialects::par::Access;
use hetc_dialects::{Kind, Loop, Op, Value};
use indexmap::IndexSet;

use super::dependence::subscripts;
use super::effects::{between, is_unconditional, same_values, written_buffers};
use super::facts::{Facts, Path};
use super::problem::{Formula, Instance, Problem, Sum};
use crate::marks;

/// An array with more uses than this is not worth the questions.
const MAX_USES: usize = 64;

pub fn can_privatize(buffer: Value, nest: Op) -> bool {
    if buffer.defined_by(Kind::Alloc).is_none() {
        return false;
    }
    let users = buffer.users();
    let is_understood = |user: &Op| matches!(user.kind(), Kind::Load | Kind::Store) || replaces(*user, buffer);
    // A read elsewhere must be served within a loop of its own.
    let scope_of = |read: Op| {
        let apart = read.ancestors().take_while(|outer| !outer.contains(nest));
        if nest.contains(read) { Some(nest) } else { apart.filter(|outer| outer.kind() == Kind::For).last() }
    };
    users.len() <= MAX_USES
        && users.iter().all(is_understood)
        && users
            .iter()
            .filter(|user| user.kind() == Kind::Load)
            .all(|read| scope_of(*read).is_some_and(|scope| is_served(*read, scope, &users)))
}

/// Whether each read among a buffer's `users` lies in the loop, and gets what the same iteration wrote.
pub fn is_always_served(scope: Op, users: &[Op]) -> bool {
    let is_fine = |user: &Op| user.kind() == Kind::Store || scope.contains(*user) && is_served(*user, scope, users);
    users.len() <= MAX_USES && users.iter().all(|user| matches!(user.kind(), Kind::Load | Kind::Store) && is_fine(user))
}

/// Whether the operation gives the whole buffer new contents.
fn replaces(op: Op, buffer: Value) -> bool {
    op.kind() == Kind::Swap && op.has(marks::CONSUME) && op.operand(1) == buffer
}

/// Whether writes in the same iteration of `scope` surely come before the read.
fn is_served(read_op: Op, scope: Op, users: &[Op]) -> bool {
    let Some(read) = Access::of(read_op) else { return false };
    let (facts, written) = (Facts::at(read_op), written_buffers(scope));
    let mut problem = Problem::new(&facts.ranges);
    let wanted = subscripts(&mut problem, &read, Instance::SHARED);
    let mut sources = Vec::new();
    for user in users.iter().filter(|user| scope.contains(**user) && user.kind() != Kind::Load) {
        // Each statement around the write that the read follows, or that is a loop around both.
        for statement in std::iter::once(*user).chain(between(*user, scope)) {
            let precedes =
                read_op.ancestor_in(statement.parent_block()).is_some_and(|reader| statement.is_before(reader));
            let repeats = statement.kind() == Kind::For && statement.contains(read_op);
            match Access::of(*user) {
                None if precedes && statement == *user => return true,
                Some(write)
                    if (precedes || repeats)
                        && write.ty == read.ty
                        && same_values(&write.address.shape, &read.address.shape) =>
                {
                    let source = Source { write, statement, written: &written, number: sources.len() + 1 };
                    sources.extend(source.covers(&mut problem, &facts, &wanted, repeats));
                }
                _ => {}
            }
        }
    }
    sources.into_iter().for_each(|source| problem.require(Formula::Not(Box::new(source))));
    facts.add_to(&mut problem);
    problem.is_impossible() == Some(true)
}

/// The executions of a store within one execution of `statement`.
struct Source<'a> {
    write: Access,
    statement: Op,
    written: &'a IndexSet<Value>,
    number: usize,
}

impl Source<'_> {
    /// Exactly when one of them stores the wanted element, if that can be said exactly.
    fn covers(&self, problem: &mut Problem, facts: &Facts, wanted: &[Sum], only_earlier: bool) -> Option<Formula> {
        let (store, statement) = (self.write.op, self.statement);
        let instance = Instance { number: self.number, scope: Some((statement, self.written)) };
        let is_alone = store == statement;
        let counters = if is_alone { Vec::new() } else { Path::to(store, statement).counters };
        let is_affine = |value: &Value| {
            facts.ranges.exact(*value).terms.iter().all(|term| counters.contains(&term.0) || !instance.varies(term.0))
        };
        let has_affine_bounds = |trips: Value| match trips.defined_by(Kind::Trips) {
            Some(op) if op.operand(2).is_constant() => op.operands().iter().all(is_affine),
            _ => is_affine(&trips),
        };
        let loops: Vec<_> = counters.iter().filter_map(|counter| Loop::counting(*counter)).collect();
        let is_sure =
            is_alone || matches!(statement.kind(), Kind::For | Kind::ParFor) && is_unconditional(store, statement);
        if !is_sure
            || !loops.iter().all(|(_, trips)| has_affine_bounds(*trips))
            || !self.write.address.indices.iter().all(is_affine)
        {
            return None;
        }
        let variables: Vec<_> = counters.iter().map(|counter| problem.unbound_counter(*counter, instance)).collect();
        let mut parts = Vec::new();
        for (variable, (_, trips)) in variables.iter().zip(&loops) {
            parts.push(problem.counter_bounds(&Sum::variable(*variable), *trips, instance));
        }
        for (index, wanted) in self.write.address.indices.iter().zip(wanted) {
            parts.push(problem.exact(*index, instance).equals(wanted));
        }
        if only_earlier {
            let outermost = *counters.last()?;
            parts.push(problem.exact(outermost, instance).below(&problem.exact(outermost, Instance::SHARED)));
        }
        Some(Formula::Exists(variables, Box::new(Formula::All(parts))))
    }
}
