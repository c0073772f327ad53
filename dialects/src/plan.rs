//! The `plan` dialect and GPU kernels, typed. `tablegen/Plan.td` says what each operation means.

pub use hetc_abi::call::Intent;
use hetc_abi::shader::Factors;

use crate::{Attr, Builder, Kind, Module, Op, Type, Value};

/// The suffixes that name a task's stubs.
pub const GPU_STUB: &str = ".gpu";
pub const CPU_STUB: &str = ".cpu";

/// The `gpu.module` for PTX, and the one for SPIR-V and OpenCL C. They have the same kernels and parameters.
pub const NATIVE_KERNELS: &str = "kernels";
pub const PORTABLE_KERNELS: &str = "portable_kernels";

/// On a copy of the entry point that follows it: the position and the value of each argument word that it assumes.
pub const GUARD: &str = "guard";
/// On a loop in a kernel or a worker: how many times the emitter should unroll it. With 0 it is not vectorised either.
pub const UNROLL: &str = "unroll";
/// On a loop in a worker: it gains nothing from a copy for each way through the branches in it.
pub const UNCOPIED: &str = "uncopied";
/// On a loop in a kernel that may be very long: it stops soon after another thread fails.
pub const POLL: &str = "poll";
/// On an `scf.while` that counts no further than arrays' sizes allow, and so ends by itself as a `for` does.
pub const BOUNDED: &str = "bounded";
/// On a portable kernel: a branch decided which barriers it reaches, though that branch may be gone.
pub const STEERS_BARRIERS: &str = "steers_barriers";
/// On a kernel: how many groups must fit on one multiprocessor at once.
pub const RESIDENT_GROUPS: &str = "resident_groups";
/// On a kernel: what its cooperative matrices multiply. Such a kernel cannot fail, and has no form but SPIR-V.
pub const FACTORS: &str = "factors";

/// On a `par.alloc` of which nothing is read before it is written: it need not start as zeros.
pub const UNCLEARED: &str = "uncleared";
/// On a load that stands in a task before its nest: each kernel that needs the value loads it for itself.
pub const RESIDENT: &str = "resident";
/// On a `plan.is_away` that asks instead whether the buffer is resident, or the host lacks most of it.
pub const MOSTLY: &str = "mostly";

const INTENTS: [(Intent, &str); 3] =
    [(Intent::Read, "read"), (Intent::Update, "update"), (Intent::Overwrite, "overwrite")];

/// The intent of an upload or a download.
pub fn intent_of(transfer: Op) -> Intent {
    let name = transfer.get("intent").as_string();
    INTENTS.into_iter().find(|(_, known)| *known == name).expect("a verified intent").0
}

/// The start and end of the bytes that an upload or a download concerns, unless it concerns all.
pub fn range_of(transfer: Op) -> Option<[Value; 2]> {
    transfer.operands()[1..].try_into().ok()
}

/// Whether anything but loads is done with a buffer.
pub fn is_written(buffer: Value) -> bool {
    buffer.users().into_iter().any(|user| user.kind() != Kind::Load)
}

/// The threads in each group of a kernel.
pub fn group_size(kernel: Op) -> i64 {
    kernel.get("known_block_size").as_i32s()[0].into()
}

/// Those of a kernel with cooperative matrices, or of a `plan.has_matrices`.
pub fn factors_of(op: Op) -> Option<Factors> {
    let name = op.attr(FACTORS)?.try_string()?;
    Factors::ALL.into_iter().find(|factors| factors.name() == name)
}

impl Module {
    /// Every kernel, in the form for PTX.
    pub fn kernels(self) -> Vec<Op> {
        self.device_code(NATIVE_KERNELS).into_iter().filter(|op| op.kind() == Kind::GpuFunc).collect()
    }

    /// The kernels and library functions of one `gpu.module`.
    pub fn device_code(self, name: &str) -> Vec<Op> {
        self.items(Kind::GpuModule)
            .into_iter()
            .filter(|home| home.symbol() == name)
            .flat_map(|home| home.block(0).ops())
            .collect()
    }
}

impl Builder {
    /// A `plan.upload` or a `plan.download` of a whole buffer.
    pub fn transfer(self, kind: Kind, buffer: Value, intent: Intent) -> Op {
        self.create(kind, &[buffer], &[], &[("intent", Attr::string(INTENTS[intent as usize].1))], &[])
    }

    /// A `plan.launch`, `plan.dispatch` or `plan.fork`.
    pub fn start(self, kind: Kind, callee: &str, operands: &[Value]) -> Op {
        self.create(kind, operands, &[], &[("callee", Attr::symbol(callee))], &[])
    }

    pub fn processors(self) -> Value {
        self.value(Kind::Processors, &[], Type::i64(), &[])
    }

    /// A `gpu.func` with an empty body, for one-axis groups.
    pub fn kernel(self, symbol: &str, inputs: &[Type], threads: i64) -> Op {
        let attrs = [
            ("sym_name", Attr::string(symbol)),
            ("function_type", Attr::of_type(Type::function(inputs, &[]))),
            ("gpu.kernel", Attr::unit()),
            ("known_block_size", Attr::i32s(&[threads as i32, 1, 1])),
        ];
        self.create(Kind::GpuFunc, &[], &[], &attrs, &[inputs])
    }

    /// `gpu.thread_id` or `gpu.block_id` on the one axis, as an `i64`.
    pub fn grid_position(self, kind: Kind) -> Value {
        let index = self.value(kind, &[], Type::index(), &[("dimension", Attr::parse("#gpu<dim x>"))]);
        self.convert(Kind::IndexCast, index, Type::i64())
    }

    /// Memory for a group.
    pub fn shared(self, name: &str, shape: &[Value], element: Type) -> Value {
        let buffer = self.alloc(name, shape, element.bytes());
        buffer.definition().into_iter().for_each(|op| op.set_attr("shared", Attr::unit()));
        buffer
    }

    pub fn barrier(self) {
        self.effect(Kind::Barrier, &[]);
    }
}

/// Whether a loop must look, now and then, whether another thread has failed.
pub fn polls(op: Op) -> bool {
    op.kind() == Kind::While && !op.has(BOUNDED) || op.has(POLL)
}
