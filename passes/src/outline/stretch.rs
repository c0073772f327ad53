//! Keeps the host from waiting for scalars that it only passes from one task to the next.
//!
//! Arithmetic on values that are [`Away`], and loads whose elements do not change meanwhile, are *lazy*: whoever uses
//! such a value works it out, be that a task or the host. Other statements that need those values, stores above all,
//! gather in *stretches*. A stretch runs as a task of one thread if the host would have to fetch what it reads, and
//! otherwise, as always on `cpu`, on the host.

use std::collections::{HashMap, HashSet};

use hetc_dialects::par::Access;
use hetc_dialects::plan::RESIDENT;
use hetc_dialects::{Block, Builder, Kind, Mapping, Op, Type, Value};
use indexmap::IndexSet;

use super::away::{Away, can_defer, geometry, is_long_loop, is_short};
use super::{DRAFT, STRETCH, cells, group, is_draft};
use crate::analysis::effects::{captured, is_computation, written_buffers};
use crate::simplify::remove_dead_code;

/// The most operations that are repeated for each use of a value.
const MAX_LAZY: usize = 32;
/// The most statements in one stretch.
const MAX_STRETCH: usize = 256;

pub fn keep_scalars_on_device(entry: Op) {
    let mut away = Away::of(entry);
    if cells::replace_carried_values(entry, &away) {
        away = Away::of(entry);
    }
    let mut walk = Walk { before_tasks: away.before_tasks(), away, lazy: HashMap::new(), stretches: Vec::new() };
    walk.gather(entry.block(0));
    walk.supply_block(entry.block(0));
    remove_dead_code(entry);
    walk.stretches.into_iter().filter(|choice| !choice.is_erased()).for_each(choose_side);
}

/// The operations that use a load's value, directly or through arithmetic and other loads.
pub fn dependents(load: Op) -> IndexSet<Op> {
    let (mut found, mut next) = (IndexSet::from([load]), 0);
    while let Some(op) = found.get_index(next).copied() {
        next += 1;
        if is_computation(op) || op.kind() == Kind::Load {
            for user in op.results().into_iter().flat_map(Value::users) {
                let whole = user.ancestors().take_while(|outer| !outer.contains(load) && is_computation(*outer));
                found.insert(whole.last().unwrap_or(user));
            }
        }
    }
    found.split_off(1)
}

struct Walk {
    away: Away,
    before_tasks: HashSet<Op>,
    /// For each lazy operation, all that must be repeated for it, in order.
    lazy: HashMap<Op, IndexSet<Op>>,
    /// The branch that chooses each stretch's side.
    stretches: Vec<Op>,
}

impl Walk {
    fn gather(&mut self, block: Block) {
        let mut open = Vec::new();
        for op in block.ops() {
            let is_candidate = self.before_tasks.contains(&op) && !op.kind().is_terminator() && is_short(op);
            if open.len() == MAX_STRETCH || !is_candidate && op.kind() != Kind::Alloc {
                self.close(std::mem::take(&mut open));
            }
            let is_away = is_candidate && self.needs_device(op);
            let is_independent = open.is_empty() || !depends_on(op, &open);
            if is_away && !(is_independent && self.make_lazy(op)) || !is_independent && op.kind() == Kind::Store {
                open.push(op);
            } else if is_independent && (is_away || op.region_count() == 0 && op.kind() != Kind::Store) {
                // A store may not move up: a lazy load of its element may be due in the stretch.
                open.first().inspect(|first| Builder::before(**first).insert(op));
            } else {
                self.close(std::mem::take(&mut open));
                if !is_draft(op) && !is_long_loop(op) {
                    op.blocks().into_iter().for_each(|inner| self.gather(inner));
                }
            }
        }
    }

    fn needs_device(&self, op: Op) -> bool {
        let is_away = |values: Vec<Value>| values.into_iter().any(|value| self.away.holds(value));
        match op.kind() {
            Kind::Check => can_defer(op) && is_away(vec![op.operand(0)]),
            Kind::Store => is_away(op.operands()),
            // Where the host knows the condition, it decides.
            Kind::If => is_away(op.operands()) || is_away(op.results()),
            Kind::For if op.result_count() == 0 => op.descendants().into_iter().any(|inner| self.needs_device(inner)),
            _ => is_away(op.results()),
        }
    }

    fn make_lazy(&mut self, op: Op) -> bool {
        let mut repeated = self.sources(captured(&[op]));
        repeated.insert(op);
        let is_lazy = repeated.len() <= MAX_LAZY && (is_computation(op) || op.kind() == Kind::Load && is_stable(op));
        self.lazy.extend(is_lazy.then_some((op, repeated)));
        is_lazy
    }

    /// The lazy operations that give some values.
    fn sources(&self, values: impl IntoIterator<Item = Value>) -> IndexSet<Op> {
        values.into_iter().filter_map(|value| self.lazy.get(&value.definition()?)).flatten().copied().collect()
    }

    /// Makes a stretch of consecutive statements. For now, it has only its side for the host.
    fn close(&mut self, statements: Vec<Op>) {
        let Some(first) = statements.first() else { return };
        let choice = group(Builder::before(*first), |_| ());
        statements.iter().for_each(|op| Builder::before(choice.block(0).terminator()).insert(*op));
        let escapes = |value: &Value| value.users().into_iter().any(|user| !choice.contains(user));
        let results: Vec<_> = statements.iter().flat_map(|op| op.results()).filter(escapes).collect();
        for load in cells::export(&results, choice.block(0), choice) {
            self.away.add(load.result(0));
            self.lazy.insert(load, IndexSet::from([load]));
        }
        self.stretches.push(choice.with_flag(STRETCH, true));
    }

    fn supply_block(&self, block: Block) {
        for op in block.ops().into_iter().filter(|op| !self.lazy.contains_key(op)) {
            if is_draft(op) {
                self.supply(Builder::before(op), op, geometry(op));
                for load in self.supply(Builder::at_start(op.block(0)), op, captured(&[op])) {
                    load.with_flag(
                        RESIDENT,
                        load.kind() == Kind::Load && load.operand(0).defined_by(Kind::Table).is_none(),
                    );
                }
            } else if op.has(STRETCH) {
                self.supply(Builder::at_start(op.block(0)), op, captured(&[op]));
            } else if is_long_loop(op) {
                self.supply(Builder::before(op), op, captured(&[op]));
            } else {
                op.blocks().into_iter().for_each(|inner| self.supply_block(inner));
                self.supply(Builder::before(op), op, op.operands());
            }
        }
    }

    /// Works out those of the values that are lazy, for their uses in `user`. Returns the new operations.
    fn supply(&self, b: Builder, user: Op, values: impl IntoIterator<Item = Value> + Clone) -> Vec<Op> {
        let mut mapping = Mapping::default();
        let copies = self.sources(values.clone()).into_iter().map(|op| b.clone_op(op, &mut mapping)).collect();
        values
            .into_iter()
            .filter(|it| mapping.contains(*it))
            .for_each(|it| it.replace_uses_inside(user, mapping.get(it)));
        copies
    }
}

/// Whether a statement must stay after some others, because of their results or their buffers.
fn depends_on(op: Op, earlier: &[Op]) -> bool {
    let (inputs, written) = (captured(&[op]), written_buffers(op));
    earlier.iter().any(|other| {
        other.results().iter().chain(&written_buffers(*other)).any(|value| inputs.contains(value))
            || Access::within(*other).iter().any(|access| written.contains(&access.buffer()))
    })
}

/// Whether the element is still the same at each use of the loaded value.
fn is_stable(load: Op) -> bool {
    let block = load.parent_block();
    let users = dependents(load).into_iter().filter_map(|user| user.ancestor_in(block));
    let last = users.fold(load, |last, other| if other != last && last.is_before(other) { other } else { last });
    let writers = load.operand(0).users().into_iter().filter(|user| user.kind() != Kind::Load);
    writers.filter_map(|writer| writer.ancestor_in(block)).all(|writer| match writer == last {
        true => last.kind() == Kind::Store || last.kind() == Kind::Return,
        false => writer.is_before(load) || last.is_before(writer),
    })
}

/// Gives a stretch its side for the device.
fn choose_side(choice: Op) {
    choice.remove_attr(STRETCH);
    let (b, statements) = (Builder::before(choice), choice.block(0).statements());
    let read: IndexSet<_> = Access::within(choice).iter().filter(|it| it.reads()).map(Access::buffer).collect();
    let read = read.into_iter().filter(|buffer| buffer.defined_by(Kind::Table).is_none());
    let flags = read.map(|buffer| b.value(Kind::IsAway, &[buffer], Type::bool(), &[]));
    choice.set_operand(0, flags.fold(b.bool(false), |any, next| b.or(any, next)));
    Builder::at_start(choice.block(1)).clone_ops(&statements, &mut Mapping::default());
    let draft = group(Builder::at_start(choice.block(0)), |b| {
        b.par_for(&[b.i64(1)], &[], &[], |b, _, _| {
            statements.iter().for_each(|op| b.insert(*op));
            Vec::new()
        });
    });
    draft.with_flag(DRAFT, true).with_flag(STRETCH, true);
}
