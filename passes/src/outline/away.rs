//! Which of the host's scalars are *away*: made from what tasks wrote, and not needed on the host anyway.
//!
//! This only chooses where code runs. Whatever it says, the host fetches any value that it turns out to use.

use std::collections::{HashMap, HashSet};

use hetc_abi::Scalar;
use hetc_dialects::par::Access;
use hetc_dialects::{Block, Kind, Loop, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use super::{cells, is_draft};
use crate::analysis::effects::{captured, slice, written_buffers};

/// The most operations that one thread of a GPU is given to run for the host.
const MAX_SHORT: u64 = 512;

pub struct Away {
    /// The host's operations in order, without what tasks and the host's long loops hold, up to the last task.
    ops: Vec<Op>,
    needed: HashSet<Value>,
    values: HashSet<Value>,
    /// For each buffer, the place in `ops` from which the device may have written it.
    written_from: HashMap<Value, usize>,
    /// For each operation, the place of the outermost loop around it, or else its own.
    earliest: HashMap<Op, usize>,
}

impl Away {
    pub fn of(entry: Op) -> Self {
        let (mut ops, mut earliest) = (Vec::new(), HashMap::new());
        collect(entry.block(0), None, &mut ops, &mut earliest);
        let mut away =
            Self { ops, needed: HashSet::new(), values: HashSet::new(), written_from: HashMap::new(), earliest };
        away.find_needed();
        // After the last task, nothing is gained by keeping the host waiting.
        let last = away.ops.iter().rposition(|op| is_draft(*op)).map(|last| away.ops[last]);
        let end = last.map(|last| last.ancestors().filter(|outer| outer.kind().is_loop()).last().unwrap_or(last));
        away.ops
            .truncate(away.ops.iter().rposition(|op| end.is_some_and(|end| end.contains(*op))).map_or(0, |at| at + 1));
        while away.spread() {}
        away
    }

    pub fn holds(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    pub fn add(&mut self, value: Value) {
        self.values.insert(value);
    }

    /// The operations after which a task may run.
    pub fn before_tasks(&self) -> HashSet<Op> {
        self.ops.iter().copied().collect()
    }

    /// Whether a result of a branch or a loop, with all that stands for it inside, is better kept on the device.
    pub fn holds_slot(&self, op: Op, slot: usize) -> bool {
        let stand_ins = stand_ins(op, slot);
        !stand_ins.is_empty()
            && stand_ins.iter().all(|value| !self.needed.contains(value))
            && stand_ins.iter().any(|value| self.holds(*value))
    }

    fn find_needed(&mut self) {
        let is_wide = |value: &Value| value.ty() == Type::scalar(Scalar::F64);
        let in_tasks = self.ops.iter().filter(|op| is_draft(**op)).flat_map(|op| op.descendants());
        // Some GPUs have no `f64`, and a program whose tasks use none runs on them.
        let may_widen = in_tasks.flat_map(Op::results).any(|value| is_wide(&value));
        let mut pending: Vec<_> = self.ops.iter().flat_map(|op| sure_uses(*op, steering(*op))).collect();
        pending.extend(self.ops.iter().flat_map(|op| op.results()).filter(|value| !may_widen && is_wide(value)));
        while let Some(value) = pending.pop() {
            if value.ty().is_buffer() || !self.needed.insert(value) {
                continue;
            }
            match value.definition() {
                // What a loop of tasks leaves can be fetched once, after it.
                Some(op) if op.kind().is_loop() && !is_short(op) => {}
                Some(op) if op.kind().is_loop() => {
                    pending.extend(op.with_descendants().into_iter().flat_map(|inner| sure_uses(op, inner.operands())))
                }
                Some(op) if op.kind() == Kind::If => {
                    pending.extend(sure_uses(op, op.operands()));
                    pending.extend(senders(op, value.position()).into_iter().filter(|it| it.is_defined_inside(op)));
                }
                Some(op) => pending.extend(sure_uses(op, op.operands())),
                None => {
                    let owner = value.block().owner();
                    let slot = (value.position() + owner.result_count()).checked_sub(value.block().argument_count());
                    let slot = slot.filter(|slot| !stand_ins(owner, *slot).is_empty());
                    pending.extend(slot.into_iter().flat_map(|slot| senders(owner, slot)));
                }
            }
        }
    }

    /// Returns whether it found more.
    fn spread(&mut self) -> bool {
        let (count, mut changed) = (self.values.len(), false);
        for (place, op) in self.ops.clone().into_iter().enumerate() {
            let is_written = |buffer: &Value| self.written_from.get(buffer).is_some_and(|from| *from <= place);
            let is_guarded = || op.ancestors().any(|outer| outer.kind() == Kind::If && self.holds(outer.operand(0)));
            let is_affected = op.operands().iter().any(|operand| self.holds(*operand) || is_written(operand));
            let (mut values, mut buffers) = (Vec::new(), IndexSet::new());
            match op.kind() {
                _ if is_draft(op) => buffers = written_buffers(op),
                Kind::Store if self.holds(op.operand(0)) || is_guarded() => buffers = written_buffers(op),
                Kind::Swap | Kind::Move if is_affected => buffers = written_buffers(op),
                Kind::If | Kind::For | Kind::While if self.is_entered(op) => {
                    let is_steered = op.kind() == Kind::If && is_affected;
                    let is_sent = |slot: &usize| is_steered || senders(op, *slot).iter().any(|it| self.holds(*it));
                    for slot in (0..op.result_count()).filter(|slot| !stand_ins(op, *slot).is_empty()).filter(is_sent) {
                        values.extend(stand_ins(op, slot).into_iter().chain([op.result(slot)]));
                    }
                }
                kind if is_affected && (kind.is_pure() || kind == Kind::Load) => values = op.results(),
                _ => {}
            }
            self.values.extend(values.into_iter().filter(|value| !self.needed.contains(value)));
            for buffer in buffers {
                let from = self.written_from.entry(buffer).or_insert(usize::MAX);
                changed |= self.earliest[&op] < *from;
                *from = self.earliest[&op].min(*from);
            }
        }
        changed || self.values.len() > count
    }

    fn is_entered(&self, op: Op) -> bool {
        self.earliest.contains_key(&op.block(0).terminator())
    }
}

/// Whether one thread of a GPU can run the statement in about the time that its launch takes.
pub fn is_short(op: Op) -> bool {
    fn work(op: Op) -> Option<u64> {
        let turns = match op.kind() {
            Kind::For => op.operand(1).as_int()?.max(1) as u64,
            Kind::If if !is_draft(op) => 1,
            Kind::Load | Kind::Store | Kind::Check | Kind::Yield => return Some(1),
            kind => return kind.is_pure().then_some(1),
        };
        let mut inner = op.blocks().into_iter().flat_map(Block::iter);
        inner.try_fold(0, |sum, op| {
            Some(sum + work(op)?.checked_mul(turns).filter(|it| *it <= MAX_SHORT)?).filter(|it| *it <= MAX_SHORT)
        })
    }
    work(op).is_some()
}

/// The values from outside a task that decide how it is launched: its loops' lengths and its arrays' sizes.
pub fn geometry(draft: Op) -> IndexSet<Value> {
    let sizes = |op: Op| match (Loop::of(op), Access::of(op)) {
        (Some(nest), _) => nest.trips(),
        (_, Some(access)) => access.address.shape,
        _ if op.kind() == Kind::Alloc => op.operands(),
        _ => Vec::new(),
    };
    let sizes: IndexSet<_> = draft.descendants().into_iter().flat_map(sizes).collect();
    let sources = sizes.iter().flat_map(|size| slice(*size, draft)).flat_map(Op::operands);
    sources.chain(sizes.iter().copied()).filter(|value| !value.is_defined_inside(draft)).collect()
}

/// Whether the host may go on without knowing that a check held. Later code may rest on what a comparison of
/// integers showed, and an index may then be out of bounds; a total that is only a divisor shows nothing of use.
pub fn can_defer(check: Op) -> bool {
    fn is_of_floats(condition: Value, depth: u32) -> bool {
        condition.is_constant()
            || condition.definition().is_some_and(|op| match op.kind() {
                Kind::CmpF => true,
                Kind::AndI | Kind::OrI | Kind::XorI => {
                    depth > 0 && op.operands().iter().all(|it| is_of_floats(*it, depth - 1))
                }
                _ => false,
            })
    }
    let tests_divisor = |test: Op| {
        let is_harmless = |(user, position): (Op, usize)| match user.kind() {
            Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI => position == 1,
            Kind::SiToFp | Kind::UiToFp | Kind::Return | Kind::Print | Kind::Check => true,
            _ => user == test,
        };
        Predicate::of(test) == Predicate::Ne
            && test.operand(1).as_int() == Some(0)
            && test.operand(0).defined_by(Kind::Load).is_some_and(|load| cells::is_totals(load.operand(0)))
            && test.operand(0).uses().into_iter().all(is_harmless)
    };
    let condition = check.operand(0);
    !check.has("input") && (is_of_floats(condition, 4) || condition.defined_by(Kind::CmpI).is_some_and(tests_divisor))
}

fn collect(block: Block, outermost_loop: Option<usize>, ops: &mut Vec<Op>, earliest: &mut HashMap<Op, usize>) {
    for op in block.iter() {
        let place = outermost_loop.unwrap_or(ops.len());
        earliest.insert(op, place);
        ops.push(op);
        if !is_draft(op) && !is_long_loop(op) {
            let outermost_loop = outermost_loop.or(op.kind().is_loop().then_some(place));
            op.blocks().into_iter().for_each(|inner| collect(inner, outermost_loop, ops, earliest));
        }
    }
}

/// A loop that only the host can run.
pub fn is_long_loop(op: Op) -> bool {
    op.kind().is_loop() && !is_short(op) && !op.descendants().into_iter().any(is_draft)
}

/// What the host must have in order to run an operation.
fn steering(op: Op) -> Vec<Value> {
    match op.kind() {
        _ if is_draft(op) => geometry(op).into_iter().collect(),
        _ if is_long_loop(op) => captured(&[op]).into_iter().collect(),
        Kind::For => vec![op.operand(1)],
        Kind::Condition => vec![op.operand(0)],
        Kind::If if is_short(op) => Vec::new(),
        Kind::Check if can_defer(op) => Vec::new(),
        Kind::Load | Kind::Store | Kind::While | Kind::Yield | Kind::Return => Vec::new(),
        kind if kind.is_pure() => Vec::new(),
        _ => op.operands(),
    }
}

/// Those of the values that no branch keeps from reaching their user.
fn sure_uses(user: Op, values: Vec<Value>) -> impl Iterator<Item = Value> {
    let branch = user.ancestors().find(|outer| outer.kind() == Kind::If);
    values.into_iter().filter(move |value| branch.is_none_or(|branch| value.is_defined_inside(branch)))
}

/// The values by which a branch's result is known, or a loop's carried value inside the loop.
fn stand_ins(op: Op, slot: usize) -> Vec<Value> {
    let count = op.result_count();
    match op.kind() {
        Kind::If => vec![op.result(slot)],
        Kind::For => vec![op.block(0).argument(slot + 1)],
        Kind::While if op.blocks().iter().all(|block| block.argument_count() == count) => {
            let arguments: Vec<_> = op.blocks().into_iter().map(|block| block.argument(slot)).collect();
            if arguments[0].ty() == arguments[1].ty() { arguments } else { Vec::new() }
        }
        _ => Vec::new(),
    }
}

fn senders(op: Op, slot: usize) -> Vec<Value> {
    let lists = op.blocks().into_iter().map(Block::yielded).chain((op.kind() != Kind::If).then(|| op.operands()));
    lists.map(|values| values[values.len() - op.result_count() + slot]).collect()
}
