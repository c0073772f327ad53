//! `place-transfers`: says where each buffer must be, as seldom as it can.
//!
//! The runtime knows which side of a buffer is current, and a transfer moves bytes only to a stale side. So
//! any placement that readies each use is correct, and this pass is about moving less and asking less often:
//!
//! - A forward analysis knows which sides are ready, and omits the transfers that would do nothing.
//! - A loop that needs a buffer on one side only readies it once, before it starts.
//! - A task that overwrites a buffer gets none of its old contents.
//! - A lone access by the host, outside its own loops, moves that element and leaves the array where it is.
//!
//! Each buffer is freed after its last use.

use std::collections::HashMap;

use hetc_dialects::par::{Access, constant_bytes, is_managed};
use hetc_dialects::plan::Intent;
use hetc_dialects::{Block, Builder, Kind, Module, Op, Value};
use indexmap::{IndexMap, IndexSet};

use crate::analysis::effects::{holds, is_unconditional};
use crate::{Options, Outcome, outline};

/// A buffer this small costs no more to move than one of its elements.
const SMALL_BYTES: u64 = 256;

pub fn run(module: Module, options: &Options) -> Outcome {
    outline::run(module, options)?;
    let tasks: HashMap<_, _> = module.items(Kind::Task).into_iter().map(|task| (task.symbol(), task)).collect();
    for entry in
        module.items(Kind::Func).into_iter().filter(|function| function.has("signature") && !function.has(PLACED))
    {
        let ops = entry.descendants();
        let buffers = entry.block(0).arguments().into_iter().chain(ops.iter().flat_map(|op| op.results()));
        let managed: IndexSet<_> = buffers.filter(|value| value.ty().is_buffer() && is_managed(*value)).collect();
        let placement = Placement {
            tasks: &tasks,
            host_loops: ops.iter().copied().filter(|op| op.kind().is_loop() && !holds(*op, &[Kind::Launch])).collect(),
            shared: ops
                .iter()
                .filter(|op| matches!(op.kind(), Kind::Launch | Kind::Swap | Kind::Move))
                .flat_map(|op| op.operands())
                .collect(),
            managed,
        };
        placement.block(entry.block(0), &mut Readiness::new());
        placement.managed.into_iter().for_each(free_after_last_use);
        entry.with_flag(PLACED, true);
    }
    Ok(())
}

const PLACED: &str = "placed";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Host,
    Device,
}

/// The sides that are sure to be current: `Read`, or `Update` if the other is sure to be stale.
type Readiness = HashMap<(Value, Side), Intent>;

struct Need {
    buffer: Value,
    side: Side,
    intent: Intent,
}

struct Placement<'a> {
    tasks: &'a HashMap<String, Op>,
    managed: IndexSet<Value>,
    /// The loops that launch nothing.
    host_loops: IndexSet<Op>,
    /// The buffers that may be current on the device alone.
    shared: IndexSet<Value>,
}

impl Placement<'_> {
    fn block(&self, block: Block, ready: &mut Readiness) {
        for op in block.ops() {
            self.needs(op).into_iter().for_each(|need| meet(need, op, ready));
            match op.kind() {
                Kind::Swap | Kind::Move => exchange(op.operand(0), op.operand(1), ready),
                Kind::If => {
                    let mut otherwise = ready.clone();
                    self.block(op.block(0), ready);
                    self.block(op.block(1), &mut otherwise);
                    keep_common(ready, &otherwise);
                }
                kind if kind.is_loop() => self.repetition(op, ready),
                _ => Access::of(op)
                    .filter(|access| self.is_lone(access))
                    .into_iter()
                    .for_each(|access| move_element(access, ready)),
            }
        }
    }

    fn repetition(&self, op: Op, ready: &mut Readiness) {
        let (mut uses, mut exchanged): (IndexMap<_, Vec<_>>, _) = (IndexMap::new(), Vec::new());
        for inner in op.descendants() {
            self.needs(inner).into_iter().for_each(|need| uses.entry(need.buffer).or_default().push((inner, need)));
            if matches!(inner.kind(), Kind::Swap | Kind::Move) {
                exchanged.extend([inner.operand(0), inner.operand(1)]);
            }
        }
        for buffer in uses.keys().chain(&exchanged).copied().filter(|buffer| !buffer.is_defined_inside(op)) {
            match uses.get(&buffer).and_then(|uses| standing_need(uses, op)).filter(|_| !exchanged.contains(&buffer)) {
                Some(need) => meet(need, op, ready),
                None => ready.retain(|(known, _), _| *known != buffer),
            }
        }
        let mut inside = ready.clone();
        for block in op.blocks() {
            self.block(block, &mut inside);
            keep_common(ready, &inside);
        }
    }

    fn needs(&self, op: Op) -> Vec<Need> {
        if op.kind() == Kind::Launch {
            let pairs = op.operands().into_iter().zip(self.tasks[&op.callee()].block(0).arguments());
            let buffers = pairs.filter(|(buffer, _)| buffer.ty().is_buffer());
            return buffers
                .map(|(buffer, parameter)| Need { buffer, side: Side::Device, intent: outline::intent(parameter) })
                .collect();
        }
        let access = Access::of(op).filter(|access| self.managed.contains(&access.buffer()) && !self.is_lone(access));
        let intent = |access: &Access| if access.writes() { Intent::Update } else { Intent::Read };
        access
            .map(|access| Need { buffer: access.buffer(), side: Side::Host, intent: intent(&access) })
            .into_iter()
            .collect()
    }

    fn is_lone(&self, access: &Access) -> bool {
        let is_small =
            access.buffer().defined_by(Kind::Alloc).and_then(constant_bytes).is_some_and(|bytes| bytes <= SMALL_BYTES);
        matches!(access.op.kind(), Kind::Load | Kind::Store)
            && self.shared.contains(&access.buffer())
            && !is_small
            && !access.op.ancestors().any(|outer| self.host_loops.contains(&outer))
    }
}

/// One need that covers all of a loop's uses of a buffer, and wastes nothing if the loop runs.
fn standing_need(uses: &[(Op, Need)], repetition: Op) -> Option<Need> {
    let Need { buffer, side, intent: first } = uses[0].1;
    let is_sure = side == Side::Host || uses.iter().any(|(op, _)| is_unconditional(*op, repetition));
    let intent = uses.iter().map(|(_, need)| need.intent.min(Intent::Update)).max()?;
    (is_sure && first != Intent::Overwrite && uses.iter().all(|(_, need)| need.side == side)).then_some(Need {
        buffer,
        side,
        intent,
    })
}

fn meet(Need { buffer, side, intent }: Need, before: Op, ready: &mut Readiness) {
    let level = intent.min(Intent::Update);
    if ready.get(&(buffer, side)).is_some_and(|known| *known >= level) {
        return;
    }
    let (kind, other) = if side == Side::Host { (Kind::Download, Side::Device) } else { (Kind::Upload, Side::Host) };
    Builder::before(before).transfer(kind, buffer, intent);
    ready.insert((buffer, side), level);
    if ready.remove(&(buffer, other)).is_some() && level == Intent::Read {
        ready.insert((buffer, other), Intent::Read);
    }
}

fn exchange(lhs: Value, rhs: Value, ready: &mut Readiness) {
    for side in [Side::Host, Side::Device] {
        let (left, right) = (ready.remove(&(lhs, side)), ready.remove(&(rhs, side)));
        ready.extend(left.map(|level| ((rhs, side), level)));
        ready.extend(right.map(|level| ((lhs, side), level)));
    }
}

fn keep_common(ready: &mut Readiness, other: &Readiness) {
    ready.retain(|key, level| other.get(key).inspect(|known| *level = (*level).min(**known)).is_some());
}

fn move_element(access: Access, ready: &Readiness) {
    let (op, buffer, b) = (access.op, access.buffer(), Builder::before(access.op));
    let level = if access.writes() { Intent::Update } else { Intent::Read };
    if ready.get(&(buffer, Side::Host)).is_some_and(|known| *known >= level) {
        return;
    }
    let offset = b.times(b.linearize(&access.address.indices, &access.address.shape), b.i64(access.ty.bytes() as i64));
    let moved = if access.writes() {
        b.effect(Kind::Write, &[op.operand(0), buffer, offset])
    } else {
        b.create(Kind::Read, &[buffer, offset], &[access.ty], &[], &[])
    };
    op.replace_with(&moved.results());
}

fn free_after_last_use(buffer: Value) {
    let Some(alloc) = buffer.definition() else { return };
    let statements = buffer.users().into_iter().filter_map(|user| user.ancestor_in(alloc.parent_block()));
    let last = statements.fold(alloc, |last, other| if other != last && last.is_before(other) { other } else { last });
    if !last.kind().is_terminator() {
        Builder::after(last).effect(Kind::Free, &[buffer]);
    }
}
