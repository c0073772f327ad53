//! `lower-to-portable`: copies the kernels for devices that lack CUDA's guarantees, and spells out their checks.
//!
//! Without barriers, a thread that fails reports and leaves. With them it must stay, so it sets a flag of its
//! own, after which it touches no memory and leaves its loops, but reaches every barrier. Its values are then
//! wrong, so before data steers the way to a barrier, the group leaves together if any thread has failed.

use hetc_dialects::par::Address;
use hetc_dialects::plan::{NATIVE_KERNELS, PORTABLE_KERNELS, STEERS_BARRIERS, group_size, polls};
use hetc_dialects::{Attr, Block, Builder, Kind, Loop, Mapping, Module, Op, Predicate, Type, Value, nv};
use indexmap::IndexSet;

use crate::analysis::effects::{holds, slice};
use crate::overflow::move_to_overflow;
use crate::simplify::simplify;
use crate::{Options, Outcome, marks, promote_scalars, shuffle};

/// A long loop looks at the other threads' status once in this many turns.
const POLL_PERIOD: i64 = 256;

pub fn run(module: Module, options: &Options) -> Outcome {
    let homes = module.items(Kind::GpuModule);
    let [native] = homes[..] else { return Ok(()) };
    if !options.portable || native.symbol() != NATIVE_KERNELS {
        return Ok(());
    }
    let portable = Builder::after(native).clone_op(native, &mut Mapping::default());
    portable.set_attr("sym_name", Attr::string(PORTABLE_KERNELS));
    let any_can_fail = holds(native, &[Kind::Check]);
    for kernel in portable.block(0).ops().into_iter().filter(|op| op.kind() == Kind::GpuFunc) {
        if nv::arch_of(kernel).is_some() || kernel.has(marks::CUDA_ONLY) {
            kernel.block(0).statements().into_iter().rev().for_each(Op::erase);
            continue;
        }
        straighten_barriers(kernel);
        shuffle::emulate(kernel, group_size(kernel), |b| b.grid_position(Kind::ThreadId), true);
        let top = Builder::at_start(kernel.block(0));
        if holds(kernel, &[Kind::Check]) {
            spell_out_checks(kernel);
        } else if any_can_fail {
            // No thread of this kernel can fail, so all see the same status.
            top.effect(Kind::Leave, &[any_failed(top)]);
        }
        move_to_overflow(kernel);
    }
    Ok(())
}

/// PoCL's compile time doubles with each barrier under a branch. The whole group reaches such a branch, so one that
/// holds nothing else can go. Its optimiser still miscompiles such a kernel, which the mark tells the runtime.
fn straighten_barriers(kernel: Op) {
    for branch in kernel.descendants().into_iter().filter(|op| op.kind() == Kind::If && op.result_count() == 0) {
        let inside: Vec<_> = branch.blocks().into_iter().flat_map(Block::statements).collect();
        if matches!(inside[..], [only] if only.kind() == Kind::Barrier) {
            if branch.previous().is_none_or(|earlier| earlier.kind() != Kind::Barrier) {
                Builder::before(branch).insert(inside[0]);
            }
            branch.erase();
            kernel.with_flag(STEERS_BARRIERS, true);
        }
    }
}

fn spell_out_checks(kernel: Op) {
    let (ops, top) = (kernel.block(0).statements(), Builder::at_start(kernel.block(0)));
    let [failed, ticks] = [1, 8].map(|bytes| Address::sole(top.alloc("", &[], bytes)));
    let vote = Address::sole(top.shared("has_failed", &[], Type::int(32)));
    let checks = Checks { kernel, must_stay: holds(kernel, &[Kind::Barrier]), failed, ticks, vote };
    checks.stop_if(top, any_failed(top));
    ops.into_iter().for_each(|op| checks.visit(op));
    promote_scalars::promote(&IndexSet::from([checks.failed.buffer, checks.ticks.buffer]), &kernel.block(0).ops());
    simplify(kernel);
}

struct Checks {
    kernel: Op,
    /// Whether a thread that fails must still reach the barriers.
    must_stay: bool,
    failed: Address,
    ticks: Address,
    /// The group's word for whether any of its threads has failed.
    vote: Address,
}

impl Checks {
    fn visit(&self, op: Op) {
        let b = Builder::before(op);
        if op.kind() == Kind::Check {
            let fails = b.invert(op.operand(0));
            let attrs = [("pieces", op.get("pieces")), ("types", op.get("types"))];
            b.when(b.and(fails, self.is_well(b)), |b| {
                _ = b.create(Kind::Report, &op.operands()[1..], &[], &attrs, &[])
            });
            self.stop_if(b, fails);
            return op.erase();
        }
        if holds(op, &[Kind::Barrier, Kind::Shuffle]) {
            op.blocks().into_iter().for_each(|block| self.block(block));
            return self.agree_before_steering(op);
        }
        let (has_checks, is_plain) = (holds(op, &[Kind::Check]), !op.with_descendants().into_iter().any(polls));
        if has_checks || !is_plain {
            op.blocks().into_iter().for_each(|block| self.block(block));
            if polls(op) {
                self.poll(Builder::before(op.block(op.region_count() - 1).terminator()));
            }
            if self.must_stay && op.kind().is_loop() {
                self.end_on_failure(op);
            }
        } else if self.must_stay
            && (op.region_count() > 0
                || op.kind() == Kind::Print
                || op.operands().iter().any(|value| value.ty().is_buffer()))
        {
            let results = b.or_zeros(self.is_well(b), |b| b.clone_op(op, &mut Mapping::default()).results());
            op.replace_with(&results);
        }
    }

    fn block(&self, block: Block) {
        block.statements().into_iter().for_each(|op| self.visit(op));
    }

    fn is_well(&self, b: Builder) -> Value {
        if self.must_stay { b.invert(b.load(&self.failed, Type::bool())) } else { b.bool(true) }
    }

    fn stop_if(&self, b: Builder, condition: Value) {
        match self.must_stay {
            true => b.store(b.or(b.load(&self.failed, Type::bool()), condition), &self.failed),
            false => b.effect(Kind::Leave, &[condition]),
        };
    }

    /// An iteration that the sequential run would never have reached may not end by itself.
    fn poll(&self, b: Builder) {
        let ticks = b.and(b.plus(b.load(&self.ticks, Type::i64()), b.i64(1)), b.i64(POLL_PERIOD - 1));
        b.store(ticks, &self.ticks);
        b.when(b.equal(ticks, b.i64(0)), |b| self.stop_if(b, any_failed(b)));
    }

    fn end_on_failure(&self, op: Op) {
        let end = Loop::of(op).map_or(op, as_while).block(0).terminator();
        let b = Builder::before(end);
        end.set_operand(0, b.and(end.operand(0), self.is_well(b)));
    }

    fn agree_before_steering(&self, op: Op) {
        let (point, control) = match op.kind() {
            Kind::If => (op, op.operand(0)),
            Kind::For => (op, op.operand(1)),
            Kind::While => (op.block(0).terminator(), op.block(0).yielded()[0]),
            _ => return,
        };
        let is_input = |value: &Value| {
            value.definition().is_some() || value.block().owner() == self.kernel || Loop::counting(*value).is_some()
        };
        let is_sure = |op: &Op| {
            (op.kind().is_pure() || matches!(op.kind(), Kind::BlockId | Kind::HasWarps))
                && op.operands().iter().all(is_input)
        };
        if is_input(&control) && slice(control, self.kernel).iter().all(is_sure) {
            return;
        }
        let b = Builder::before(point);
        let (vote, zero) = (&self.vote, b.zero(Type::int(32)));
        b.when(b.equal(b.grid_position(Kind::ThreadId), b.i64(0)), |b| _ = b.store(zero, vote));
        b.barrier();
        b.when(b.invert(self.is_well(b)), |b| _ = b.atomic("or", b.int(zero.ty(), 1), vote));
        b.barrier();
        let outcome = b.load(vote, zero.ty());
        b.barrier();
        b.effect(Kind::Leave, &[b.compare(Predicate::Ne, outcome, zero)]);
    }
}

fn any_failed(b: Builder) -> Value {
    b.value(Kind::Failed, &[], Type::bool(), &[])
}

fn as_while(counted: Loop) -> Op {
    let b = Builder::before(counted.op());
    let test = |b: Builder, state: &[Value]| b.less(state[0], counted.trips()[0]);
    let new = b.while_(&[vec![b.i64(0)], counted.inits()].concat(), test, |b, state| {
        let next = b.absorb_block(counted.body(), state);
        [vec![b.plus(state[0], b.i64(1))], next].concat()
    });
    counted.op().replace_with(&new.results()[1..]);
    new
}
