//! `place-transfers`: says which bytes of each buffer must be where, and frees each buffer after its last use.
//!
//! The runtime knows which side has each byte, and a transfer moves only what its side lacks. So any placement that
//! readies each use is correct, and this pass is about asking for little, and seldom:
//!
//! 1. Each task, each loop of the host and each lone access asks for its [`footprint`], just before it runs.
//!    A loop that touches few elements may ask for each instead ([`sparse`]).
//! 2. Transfers that are the same in every iteration leave their loop, and those that can do nothing go ([`thin`]).
//!    A new array that a loop would ask for bit by bit gets its zeros at once ([`blanks`]).
//! 3. Buffers are freed ([`lifetimes`]), and the host awaits the checks that it relies on ([`failures`]).

mod blanks;
mod failures;
mod lifetimes;
mod sparse;
mod thin;

use std::collections::HashMap;

use hetc_dialects::par::{Access, constant_bytes, is_managed};
use hetc_dialects::plan::{Intent, is_written, range_of};
use hetc_dialects::{Block, Builder, Kind, Mapping, Module, Op, Value};
use indexmap::{IndexMap, IndexSet};

use crate::analysis::effects::{holds, is_unconditional};
use crate::analysis::footprint::{self, Extent};
use crate::simplify::simplify;
use crate::{Options, Outcome, outline};

/// A buffer this small costs no more to fetch than one of its elements.
const SMALL_BYTES: u64 = 256;
/// With more lone accesses than this in one block, a buffer is readied whole: if tasks use it, and if none does.
const MAX_LONE_ACCESSES: [usize; 2] = [128, 8];

const PLACED: &str = "placed";
/// On a transfer whose range is all of the buffer or none of it.
const ALL_OR_NOTHING: &str = "all_or_nothing";

pub fn run(module: Module, options: &Options) -> Outcome {
    outline::run(module, options)?;
    let tasks: HashMap<_, _> = module.items(Kind::Task).into_iter().map(|task| (task.symbol(), task)).collect();
    for entry in
        module.items(Kind::Func).into_iter().filter(|function| function.has("signature") && !function.has(PLACED))
    {
        let (body, ops) = (entry.block(0), entry.descendants());
        let buffers = body.arguments().into_iter().chain(ops.iter().flat_map(|op| op.results()));
        let mut unready: IndexSet<_> = buffers.filter(|value| value.ty().is_buffer() && is_managed(*value)).collect();
        let shared: IndexSet<_> = ops.iter().filter(|op| takes_buffers(**op)).flat_map(|op| op.operands()).collect();
        // An argument that only the host uses is there already.
        for argument in body.arguments().into_iter().filter(|it| !shared.contains(it) && !it.is_unused()) {
            if unready.swap_remove(&argument) {
                Builder::at_start(body).transfer(Kind::Download, argument, intent_if(is_written(argument)));
            }
        }
        Placement { tasks: &tasks, shared, has_gpu: options.gpu }.block(body, &unready);
        simplify(entry);
        thin::thin(entry);
        blanks::clear_before_loops(entry);
        lifetimes::free_buffers(entry);
        failures::await_checks(entry, &tasks);
        entry.with_flag(PLACED, true);
    }
    Ok(())
}

struct Placement<'a> {
    tasks: &'a HashMap<String, Op>,
    /// The buffers that may be current on the device alone.
    shared: IndexSet<Value>,
    has_gpu: bool,
}

impl Placement<'_> {
    /// `unready` are the buffers for which no loop around the block has asked.
    fn block(&self, block: Block, unready: &IndexSet<Value>) {
        let mut lone_accesses: HashMap<_, usize> = HashMap::new();
        block.iter().filter_map(Access::of).for_each(|access| *lone_accesses.entry(access.buffer()).or_default() += 1);
        for op in block.ops() {
            match Access::of(op).filter(|access| unready.contains(&access.buffer())) {
                Some(access) => self.lone_access(&access, lone_accesses[&access.buffer()]),
                None if op.kind() == Kind::Launch => self.launch(op),
                None if op.kind().is_loop() => match self.split_if_sparse(op, unready) {
                    Some(([sparse, plain], readied)) => {
                        self.repetition(sparse, &unready.iter().copied().filter(|it| !readied.contains(it)).collect());
                        self.repetition(plain, unready);
                    }
                    None => self.repetition(op, unready),
                },
                None => op.blocks().into_iter().for_each(|inner| self.block(inner, unready)),
            }
        }
    }

    fn lone_access(&self, access: &Access, count: usize) {
        let (b, buffer) = (Builder::before(access.op), access.buffer());
        let is_small = buffer.defined_by(Kind::Alloc).and_then(constant_bytes).is_some_and(|it| it <= SMALL_BYTES);
        let is_shared = self.shared.contains(&buffer);
        if count > MAX_LONE_ACCESSES[usize::from(!is_shared)] || is_small && (access.reads() || !is_shared) {
            transfer(b, Kind::Download, buffer, intent_if(access.writes()), Extent::Whole);
        } else {
            transfer(b, Kind::Download, buffer, lone_intent(access), Extent::of(b, access));
        }
    }

    fn split_if_sparse(&self, op: Op, unready: &IndexSet<Value>) -> Option<([Op; 2], Vec<Value>)> {
        let is_written_by = |(user, position): (Op, usize)| match user.kind() {
            Kind::Launch => is_written(self.tasks[&user.callee()].block(0).argument(position)),
            _ => is_exchange(user),
        };
        let may_be_away = |buffer: &Value| unready.contains(buffer) && buffer.uses().into_iter().any(is_written_by);
        let uses = (self.has_gpu && !holds(op, &[Kind::Launch])).then(|| uses_within(op))?;
        let plain = uses.iter().filter_map(|(buffer, accesses)| Some((*buffer, accesses.as_deref()?)));
        sparse::split(op, &plain.filter(|(buffer, _)| may_be_away(buffer)).collect::<Vec<_>>())
    }

    fn repetition(&self, op: Op, unready: &IndexSet<Value>) {
        let (b, launches, mut unready) = (Builder::before(op), holds(op, &[Kind::Launch]), unready.clone());
        for (buffer, accesses) in uses_within(op) {
            // Between tasks, a look at a flag costs nothing that matters, and may save a copy.
            let can_wait =
                |access: &Access| launches && self.shared.contains(&buffer) && !is_unconditional(access.op, op);
            if let Some(accesses) = accesses.filter(|accesses| !accesses.iter().any(can_wait))
                && unready.swap_remove(&buffer)
            {
                for (intent, extent) in footprint::needs(b, &accesses, op) {
                    transfer(b, Kind::Download, buffer, intent, extent);
                }
            }
        }
        op.blocks().into_iter().for_each(|inner| self.block(inner, &unready));
    }

    /// Works on a copy of the task's body in place of its launch, where the ranges' code can use the host's values.
    fn launch(&self, launch: Op) {
        let (b, body, mut mapping) =
            (Builder::before(launch), self.tasks[&launch.callee()].block(0), Mapping::default());
        let (constants, work): (Vec<_>, Vec<_>) =
            body.statements().into_iter().partition(|op| op.kind() == Kind::Constant);
        mapping.set_all(&body.arguments(), &launch.operands());
        b.clone_ops(&constants, &mut mapping);
        let copy = outline::group(b, |b| b.clone_ops(&work, &mut mapping));
        upload_for(Builder::before(copy), copy);
        copy.erase();
    }
}

/// Readies on the device what the code in `scope` needs.
pub fn upload_for(b: Builder, scope: Op) {
    for (buffer, accesses) in uses_within(scope) {
        let needs = accesses.map_or(vec![(Intent::Update, Extent::Whole)], |it| footprint::needs(b, &it, scope));
        needs.into_iter().for_each(|(intent, extent)| _ = transfer(b, Kind::Upload, buffer, intent, extent));
    }
}

fn takes_buffers(op: Op) -> bool {
    matches!(op.kind(), Kind::Launch | Kind::Swap | Kind::Move)
}

fn lone_intent(access: &Access) -> Intent {
    if access.reads() { intent_if(access.writes()) } else { Intent::Overwrite }
}

fn intent_if(writes: bool) -> Intent {
    if writes { Intent::Update } else { Intent::Read }
}

/// For each buffer from outside `scope`, its accesses there, unless more than that happens to it.
fn uses_within(scope: Op) -> IndexMap<Value, Option<Vec<Access>>> {
    let mut uses = IndexMap::new();
    for op in scope.descendants() {
        for buffer in op.operands().into_iter().filter(|it| it.ty().is_buffer() && !it.is_defined_inside(scope)) {
            match (uses.entry(buffer).or_insert(Some(Vec::new())), Access::of(op)) {
                (Some(accesses), Some(access)) => accesses.push(access),
                (accesses, _) => *accesses = None,
            }
        }
    }
    uses
}

fn transfer(b: Builder, kind: Kind, buffer: Value, intent: Intent, extent: Extent) -> Op {
    let range = match extent {
        Extent::Whole => Vec::new(),
        Extent::WholeUpTo(end) => vec![b.i64(0), end],
        Extent::Part(range) => range.to_vec(),
    };
    let op = b.transfer(kind, buffer, intent);
    op.set_operands(&[vec![buffer], range].concat());
    op.with_flag(ALL_OR_NOTHING, matches!(extent, Extent::WholeUpTo(_)))
}

pub fn extent_of(transfer: Op) -> Extent {
    match range_of(transfer) {
        None => Extent::Whole,
        Some([_, end]) if transfer.has(ALL_OR_NOTHING) => Extent::WholeUpTo(end),
        Some(range) => Extent::Part(range),
    }
}

fn is_transfer(op: Op) -> bool {
    matches!(op.kind(), Kind::Upload | Kind::Download)
}

fn is_exchange(op: Op) -> bool {
    matches!(op.kind(), Kind::Swap | Kind::Move)
}
