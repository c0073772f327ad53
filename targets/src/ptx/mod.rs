//! Kernels as LLVM IR for NVIDIA GPUs. `hetc_abi::call` describes the status block and the ring of printed lines.

pub mod extended;
mod nv;
mod overlap;
mod packs;

use hetc_abi::Arch;
use hetc_abi::call::{ring, status};
use hetc_dialects::nv::arch_of;
use hetc_dialects::par::{Access, constant_bytes};
use hetc_dialects::plan::{FACTORS, NATIVE_KERNELS, POLL, RESIDENT_GROUPS, group_size};
use hetc_dialects::{Kind, Module, Op, Value};

use crate::Messages;
use crate::kernels::holds;
use crate::llvm::{Function, Platform, Pointer, Result, Unit, compute, emit, symbol, unsupported};

const GLOBAL: &str = "ptr addrspace(1)";
const RSQRT: &str = "math.rsqrt_f32";

/// The module with one architecture's kernels.
pub fn translate(module: Module, messages: &Messages, arch: Arch) -> Result<String> {
    let any_can_fail = module.kernels().into_iter().any(|kernel| holds(kernel, Kind::Check));
    let (mut unit, gpu) = (Unit::default(), Gpu { messages, arch, any_can_fail });
    if arch > Arch::Sm70 {
        unit.add(&extended::declare_shared_memory());
    }
    for item in module.device_code(NATIVE_KERNELS) {
        match item.kind() {
            Kind::GpuFunc if arch_of(item).unwrap_or(Arch::Sm70) != arch || item.has(FACTORS) => {}
            Kind::GpuFunc => gpu.kernel(&mut unit, item)?,
            _ if item.symbol() == RSQRT => define_rsqrt(&mut unit, item),
            _ => unit.library_function(&gpu, item)?,
        }
    }
    Ok(unit.finish())
}

/// The hardware's own is within two units in the last place, and far quicker than a rounded root and a division.
fn define_rsqrt(unit: &mut Unit, source: Op) {
    let mut f = Function::new(unit);
    let parameter = [f.parameter(source.block(0).argument(0))];
    let result = f.intrinsic("nvvm.rsqrt.approx.f", "float", &parameter);
    emit!(f, "ret float {result}");
    f.define(&format!("internal float {}({}) inlinehint", symbol(RSQRT), parameter[0]));
}

struct Gpu<'a> {
    messages: &'a Messages,
    arch: Arch,
    any_can_fail: bool,
}

impl Gpu<'_> {
    fn kernel(&self, unit: &mut Unit, kernel: Op) -> Result {
        let (mut f, mut parameters) = (Function::new(unit), vec![format!("{GLOBAL} %status")]);
        let has_barriers = holds(kernel, Kind::Barrier);
        for argument in kernel.block(0).arguments() {
            let name = f.fresh();
            if argument.ty().is_buffer() {
                // LLVM would move accesses to a `noalias` buffer across a barrier.
                let is_written = argument.users().into_iter().filter_map(Access::of).any(|access| access.writes());
                let aliasing = if has_barriers && is_written { "" } else { "noalias" };
                parameters.push(format!("{GLOBAL} {aliasing} align 16 {name}"));
                f.point(argument, Pointer::Direct(GLOBAL.into(), name));
            } else {
                parameters.push(format!("i64 {name}"));
                f.set_from_word(argument, name);
            }
        }
        parameters.extend(extended::tile_map_parameters(&mut f, kernel));
        let follows_failures = self.any_can_fail && !holds(kernel, Kind::AwaitChecks);
        if follows_failures && self.arch == Arch::Sm70 {
            leave_if_failed(&mut f, "");
        } else if follows_failures {
            leave_together_if_failed(&mut f);
        }
        if holds(kernel, Kind::Check) || self.any_can_fail && kernel.has(POLL) {
            f.enable_polling();
        }
        f.statements(self, kernel.block(0))?;
        emit!(f, "ret void");
        let resident = kernel
            .attr(RESIDENT_GROUPS)
            .map(|groups| format!("\"nvvm.minctasm\"=\"{}\"", groups.as_i64()))
            .unwrap_or_default();
        let limits = format!("\"nvvm.maxntid\"=\"{}\" {resident}", group_size(kernel));
        f.define(&format!(
            "ptx_kernel void {}({}) convergent {limits}",
            symbol(&kernel.symbol()),
            parameters.join(", ")
        ));
        Ok(())
    }

    fn print(&self, f: &mut Function, op: Op) {
        let (counter, address) =
            (f.word_at(GLOBAL, "%status", status::PRINTED), f.word_at(GLOBAL, "%status", status::RING));
        let ticket = compute!(f, "atomicrmw add {counter}, i64 1 {} monotonic", Self::ATOMIC_SCOPE);
        let ring = compute!(f, "load {GLOBAL}, {address}");
        let (consumed, wait, room) = (f.word_at(GLOBAL, &ring, ring::CONSUMED), f.fresh(), f.fresh());
        let (again, done) = (f.fresh(), f.fresh());
        emit!(f, "br label {wait}");
        f.start_block(&wait);
        let consumed = compute!(f, "load volatile i64, {consumed}");
        let ahead = compute!(f, "sub i64 {ticket}, {consumed}");
        let has_room = compute!(f, "icmp ult i64 {ahead}, {}", ring::RECORDS);
        emit!(f, "br i1 {has_room}, label {room}, label {again}");
        f.start_block(&again);
        emit!(f, "call void @llvm.nvvm.nanosleep(i32 20000)");
        emit!(f, "br label {wait}");

        f.start_block(&room);
        let slot = compute!(f, "urem i64 {ticket}, {}", ring::RECORDS);
        let offset = compute!(f, "mul i64 {slot}, {}", ring::VALUES + self.messages.most_values());
        let offset = compute!(f, "add i64 {offset}, {}", ring::FIRST_RECORD);
        let record = compute!(f, "getelementptr inbounds i64, {GLOBAL} {ring}, i64 {offset}");
        let (message, stamp) = (f.word_at(GLOBAL, &record, ring::MESSAGE), f.word_at(GLOBAL, &record, ring::STAMP));
        emit!(f, "store volatile i64 {}, {message}", self.messages.number(op));
        store_words(f, &record, ring::VALUES, &op.operands());
        emit!(f, "fence seq_cst");
        let next = compute!(f, "add i64 {ticket}, 1");
        emit!(f, "store volatile i64 {next}, {stamp}");
        emit!(f, "br label {done}");
        f.start_block(&done);
    }
}

impl Platform for Gpu<'_> {
    const CONSTANT_SPACE: &'static str = "addrspace(1)";
    const ATOMIC_SCOPE: &'static str = "syncscope(\"device\")";

    fn hide(&self, f: &mut Function, float: Value) -> String {
        let Some((ty, class)) = float_register(float) else { return f.get(float).to_owned() };
        let (bits, input) = (float.ty().bits(), f.typed(float));
        compute!(
            f,
            "call {ty} asm \"mov.b{bits} $0, $1;\", \"={class},{class}\"({input}) nounwind willreturn memory(none)"
        )
    }

    fn load(&self, f: &mut Function, load: Op, place: &str) -> Option<String> {
        packs::stream(f, load, place).or_else(|| packs::scalar(f, load, place))
    }

    fn extract(&self, f: &mut Function, op: Op) -> Option<String> {
        packs::brain_float(f, op)
    }

    /// LLVM would take a root out of the branch that guards it, and that of a negative number calls a slow routine.
    fn root(&self, f: &mut Function, op: Op) -> Option<String> {
        let (ty, class) = float_register(op.result(0)).filter(|_| op.parent_block().owner().kind() == Kind::If)?;
        let (bits, input) = (op.result(0).ty().bits(), f.typed(op.operand(0)));
        let text = format!("\"sqrt.rn.f{bits} $0, $1;\", \"={class},{class}\"");
        Some(compute!(f, "call {ty} asm {text}({input}) nounwind willreturn memory(none)"))
    }

    fn special(&self, f: &mut Function, op: Op) -> Result {
        let mut register = |name: &str| {
            let narrow = f.intrinsic(&format!("nvvm.read.ptx.sreg.{name}.x"), "i32", &[]);
            let wide = compute!(f, "zext i32 {narrow} to i64");
            f.set(op.result(0), wide);
        };
        match op.kind() {
            Kind::ThreadId => register("tid"),
            Kind::BlockId => register("ctaid"),
            Kind::Shuffle => {
                let arguments = ["i32 -1".into(), f.typed(op.operand(0)), f.typed(op.operand(1)), "i32 31".into()];
                let value = f.intrinsic("nvvm.shfl.sync.idx.i32", "i32", &arguments);
                f.set(op.result(0), value);
            }
            Kind::HasWarps => f.set(op.result(0), "true".to_owned()),
            Kind::Barrier => emit!(f, "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"),
            Kind::AwaitChecks => overlap::await_earlier(f, op, self.any_can_fail),
            Kind::Print => self.print(f, op),
            Kind::Alloc if constant_bytes(op).is_none() => return Err(unsupported(op)),
            Kind::Alloc if op.has("shared") && self.arch > Arch::Sm70 => extended::place_shared(f, op),
            Kind::Alloc if op.has("shared") => {
                let memory = f
                    .unit
                    .global(&format!("addrspace(3) global [{} x i8] undef, align 16", constant_bytes(op).unwrap_or(0)));
                f.point(op.result(0), Pointer::Direct("ptr addrspace(3)".into(), memory));
            }
            Kind::Alloc => f.allocate_on_stack(op),
            // It is a parameter.
            Kind::TileMap => {}
            _ => return nv::translate(f, op, self.arch),
        }
        Ok(())
    }

    fn fail(&self, f: &mut Function, check: Op) {
        let (failed, number) = (f.word_at(GLOBAL, "%status", status::FAILED), self.messages.number(check) + 1);
        let pair = compute!(f, "cmpxchg {failed}, i64 0, i64 {number} {} monotonic monotonic", Self::ATOMIC_SCOPE);
        let is_first = compute!(f, "extractvalue {{i64, i1}} {pair}, 1");
        f.unless(&is_first, exit);
        store_words(f, "%status", status::VALUES, &check.operands()[1..]);
        exit(f);
    }

    fn poll(&self, f: &mut Function) {
        leave_if_failed(f, "volatile");
    }
}

/// The type of an `f32` or an `f64`, and the class of its register.
fn float_register(value: Value) -> Option<(&'static str, char)> {
    match value.ty().as_scalar()? {
        hetc_abi::Scalar::F32 => Some(("float", 'f')),
        hetc_abi::Scalar::F64 => Some(("double", 'd')),
        _ => None,
    }
}

/// From sm_70, a barrier does not wait for threads that have exited.
fn exit(f: &mut Function) {
    emit!(f, "call void @llvm.nvvm.exit()");
    emit!(f, "unreachable");
}

fn leave_if_failed(f: &mut Function, qualifier: &str) {
    let failed = f.word_at(GLOBAL, "%status", status::FAILED);
    let failed = compute!(f, "load {qualifier} i64, {failed}");
    let is_well = compute!(f, "icmp eq i64 {failed}, 0");
    f.unless(&is_well, exit);
}

/// An extension's threads wait for each other's signals, so all must decide alike.
fn leave_together_if_failed(f: &mut Function) {
    let failed = f.word_at(GLOBAL, "%status", status::FAILED);
    let failed = compute!(f, "load i64, {failed}");
    let vote = "{ .reg .pred any; setp.ne.u64 any, $0, 0; bar.red.or.pred any, 0, any; @any exit; }";
    emit!(f, "call void asm sideeffect \"{vote}\", \"l,~{{memory}}\"(i64 {failed}) convergent");
}

fn store_words(f: &mut Function, base: &str, first: u64, values: &[Value]) {
    for (position, value) in (first..).zip(values) {
        let (word, place) = (f.word(*value), f.word_at(GLOBAL, base, position));
        emit!(f, "store volatile i64 {word}, {place}");
    }
}
