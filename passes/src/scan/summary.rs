//! A scan's *summary*: its loop cut down to what makes one level's partial, with no effect but checks.

use std::collections::HashMap;

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, FloatPredicate, Kind, Loop, Mapping, Op, Type, Value};
use indexmap::IndexSet;

use super::accumulators::{Scan, late_values};
use super::influence::{Influence, Slot, maker};
use super::monoid::{Accumulator, Monoid, Operator};
use super::{SCAN, checks};
use crate::analysis::accumulator::{Chain, Extreme, Update};
use crate::analysis::effects::{has_side_effects, holds};
use crate::simplify::remove_dead_code;
use crate::{marks, nest, promote_scalars};

impl Scan {
    /// A loop that carries the states of the earlier levels, and then this level's partial. It serves as a pattern for
    /// copies, and the caller erases it.
    pub fn summary(&self, level: usize) -> Loop {
        let (b, monoid) = (Builder::before(self.nest.op()), &self.levels[level]);
        let [known, unknown] = [&self.levels[..level], &self.levels[level..]]
            .map(|levels| levels.iter().flat_map(Monoid::slots).collect::<Vec<_>>());
        let mut copy = cut(b, self.nest, &[known.clone(), monoid.slots()].concat(), &unknown);
        let mut first = known.len();
        for accumulator in &monoid.0 {
            if accumulator.has_flag {
                copy = add_flag(copy, accumulator, first);
            }
            first += accumulator.slots.len();
        }
        copy.op().descendants().into_iter().filter(|op| op.has(SCAN)).filter_map(Loop::of).for_each(share_if_plain);
        copy
    }

    /// Whether some level's summary would lack a check that its loads rely on.
    pub fn has_unsafe_summary(&self) -> bool {
        (0..self.levels.len()).any(|level| {
            let unknown = self.levels[level..].iter().flat_map(|monoid| monoid.pick(&self.nest.carried()));
            checks::would_be_missed(self.nest, &Influence::of(self.nest, unknown.chain(late_values(self.nest))))
        })
    }
}

/// A copy of the loop that carries only some slots. It stores nothing, and what the `unknown` slots affect cannot fail.
pub fn cut(b: Builder, nest: Loop, slots: &[usize], unknown: &[usize]) -> Loop {
    let inits = nest.inits();
    let mut arguments: Vec<_> = inits.iter().map(|init| b.zero(init.ty())).collect();
    let starts: Vec<_> = slots.iter().map(|slot| inits[*slot]).collect();
    let copy = b.for_(nest.trips()[0], &starts, |b, counter, carried| {
        slots.iter().zip(carried).for_each(|(slot, value)| arguments[*slot] = *value);
        let next = b.clone_block(nest.body(), &[&[counter], &arguments[..]].concat(), &mut Mapping::default());
        slots.iter().map(|slot| next[*slot]).collect()
    });
    strip(copy, &Influence::of(copy, unknown.iter().map(|slot| arguments[*slot]).chain(late_values(copy))), |_| true);
    tidy(copy);
    copy
}

/// The checks in a loop, and what it writes to buffers from outside.
pub fn effects(nest: Loop) -> impl Iterator<Item = Op> {
    let writes = move |access: Access| access.writes() && !access.buffer().is_defined_inside(nest.op());
    nest.op()
        .descendants()
        .into_iter()
        .filter(move |op| op.kind() == Kind::Check || Access::of(*op).is_some_and(writes))
}

/// Whether the influence affects what the loop writes to a buffer from outside.
pub fn stores_follow(nest: Loop, influence: &Influence) -> bool {
    effects(nest).any(|op| op.kind() != Kind::Check && influence.affects(op))
}

/// Removes a loop's stores to the chosen buffers from outside, and whatever could fail or hang on some values that are wrong.
pub fn strip(copy: Loop, influence: &Influence, is_chosen: impl Fn(Value) -> bool) {
    let must_go = |op: &Op| match Access::of(*op) {
        Some(load) if !load.writes() => influence.reaches(op.result(0)),
        Some(write) => {
            !write.buffer().is_defined_inside(copy.op()) && is_chosen(write.buffer()) || influence.affects(*op)
        }
        None if op.region_count() > 0 => influence.steers(*op) && !is_harmless(*op),
        None => op.kind() == Kind::Check && influence.affects(*op),
    };
    let doomed: Vec<_> = copy.op().descendants().into_iter().filter(must_go).collect();
    for op in doomed.into_iter().rev() {
        let sure = (op.kind() == Kind::Check).then(|| checks::sure_part(Builder::before(op), op, copy, influence));
        if let Some(condition) = sure.filter(|condition| !condition.is_constant()) {
            op.set_operand(0, condition);
            continue;
        }
        op.replace_with(&op.result_types().into_iter().map(|ty| Builder::before(op).zero(ty)).collect::<Vec<_>>());
    }
}

/// Removes what [`strip`] has left without a use.
pub fn tidy(copy: Loop) {
    copy.op().descendants().into_iter().for_each(|op| op.remove_attr(marks::SOURCE_LOOP));
    remove_dead_code(copy.op());
    // A `while` is never dead code, since it might not end; but the second pass runs it.
    for op in copy.op().descendants().into_iter().rev() {
        if op.kind() == Kind::While && op.is_unused() && !holds(op, &[Kind::Store, Kind::Check]) {
            op.erase();
        }
    }
    remove_dead_code(copy.op());
}

/// Whether it is a branch that may be taken needlessly.
pub fn is_harmless(op: Op) -> bool {
    op.kind() == Kind::If && !has_side_effects(op) && !holds(op, &[Kind::Check, Kind::While, Kind::Store])
}

/// An inner scan of which only the total is left may be a reduction.
fn share_if_plain(inner: Loop) {
    let reduction = |slot| match Chain::of_carried(inner, slot).ok()?.update {
        Update::Plain(reduction) => Some(reduction),
        _ => None,
    };
    let reductions: Option<Vec<_>> = (0..inner.op().result_count()).map(reduction).collect();
    reductions.filter(|_| !has_side_effects(inner.op())).inspect(|it| _ = nest::make_parallel(inner, it));
}

/// Has the loop carry the flag of the accumulator whose first scalar is at `first`.
fn add_flag(nest: Loop, accumulator: &Accumulator, first: usize) -> Loop {
    let (own, end) = (nest.carried()[first], nest.body().terminator());
    let mut flags = Flags {
        influence: Influence::of(nest, [own]),
        operator: &accumulator.operator,
        known: HashMap::from([(own, nest.body().add_argument(Type::bool()))]),
        cells: IndexSet::new(),
        calls: Vec::new(),
        top: Builder::at_start(nest.body()),
    };
    let last = flags.after(end.operand(first));
    end.set_operands(&[end.operands(), vec![last]].concat());
    for (call, has_value) in flags.calls {
        let Operator::Promised(_, side) = &accumulator.operator else { continue };
        let operands = call.operands();
        let [own, term] = [*side, 1 - side].map(|half| &operands[half * call.result_count()..][..call.result_count()]);
        call.replace_with(&accumulator.operator.apply_if(Builder::before(call), has_value, own, term));
    }
    let nest = Loop::of(nest.op().extend(&[Builder::before(nest.op()).bool(false)], &[Type::bool()])).expect("a loop");
    promote_scalars::promote(&flags.cells, &nest.body().ops());
    nest
}

struct Flags<'a> {
    influence: Influence,
    operator: &'a Operator,
    known: HashMap<Value, Value>,
    /// They take the flag through branches and loops, and are made values afterwards.
    cells: IndexSet<Value>,
    /// The calls on the way, each with the flag before it.
    calls: Vec<(Op, Value)>,
    top: Builder,
}

impl Flags<'_> {
    /// The flag, by the time that the accumulator holds `value`.
    fn after(&mut self, value: Value) -> Value {
        if !self.influence.reaches(value) {
            return self.top.bool(true);
        }
        if let Some(known) = self.known.get(&value) {
            return *known;
        }
        let op = maker(value);
        if op.region_count() > 0 && !self.influence.steers(op) {
            self.pass_through(&Slot::of(value));
            return self.known[&value];
        }
        let b = Builder::before(op);
        let flag = if op.kind() == Kind::Select && !self.influence.steers(op) {
            let [then, otherwise] = [1, 2].map(|side| self.after(op.operand(side)));
            b.select(op.operand(0), then, otherwise)
        } else {
            let mut operands = (usize::from(op.kind() == Kind::Select)..op.operand_count()).map(|at| op.operand(at));
            let old = operands.find(|operand| self.influence.reaches(*operand)).expect("an update of the old value");
            let before = self.after(old);
            match self.operator {
                Operator::Promised(..) => {
                    self.calls.push((op, before));
                    b.bool(true)
                }
                Operator::Compared(Extreme { takes_nan: true, .. }) => {
                    let keeps_first = op.operand(1) == old;
                    let offer = op.operand(if keeps_first { 2 } else { 1 });
                    let is_taken = if keeps_first { b.invert(op.operand(0)) } else { op.operand(0) };
                    b.or(before, b.and(is_taken, b.compare_floats(FloatPredicate::Une, offer, offer)))
                }
                _ => before,
            }
        };
        self.known.insert(value, flag);
        flag
    }

    fn pass_through(&mut self, slot: &Slot) {
        let cell = Address::sole(self.top.alloc("", &[], 1));
        self.cells.insert(cell.buffer);
        for receiver in &slot.receivers {
            let b = receiver.definition().map_or_else(|| Builder::at_start(receiver.block()), Builder::after);
            self.known.insert(*receiver, b.load(&cell, Type::bool()));
        }
        for (sender, position) in &slot.senders {
            let flag = self.after(sender.operand(*position));
            Builder::before(*sender).store(flag, &cell);
        }
    }
}
