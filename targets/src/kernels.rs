//! Each kernel with the functions that it calls, and its description for the runtime.

use std::collections::{HashMap, HashSet};

use hetc_abi::{Feature, Kernel, KernelParameter, Need};
use hetc_dialects::par::{Access, constant_bytes};
use hetc_dialects::plan::{PORTABLE_KERNELS, RESIDENT_GROUPS, STEERS_BARRIERS, group_size};
use hetc_dialects::{Kind, Module, Op, Type, Value};
use indexmap::IndexSet;

/// What one SPIR-V module or OpenCL source translates.
#[derive(Clone)]
pub struct Portable {
    pub kernel: Op,
    /// Those that it calls, directly or not, each after those that it calls itself.
    pub functions: Vec<Op>,
    pub needs: Vec<Need>,
}

/// In the order of [`Module::kernels`].
pub fn portable(module: Module) -> Vec<Portable> {
    let (kernels, functions): (Vec<_>, Vec<_>) =
        module.device_code(PORTABLE_KERNELS).into_iter().partition(|item| item.kind() == Kind::GpuFunc);
    let library = Library::of(functions);
    let gather = |kernel| Portable { kernel, functions: library.called_in(kernel), needs: library.needs(kernel) };
    kernels.into_iter().map(gather).collect()
}

pub fn describe(module: Module, portable: &[Portable]) -> Result<Vec<Kernel>, String> {
    let describe = |(index, kernel): (usize, Op)| {
        let (position, twin) = (kernel.position().unwrap_or_default(), portable.get(index));
        Ok(Kernel {
            name: kernel.symbol(),
            file: position.file,
            line: position.line,
            can_fail: holds(kernel, Kind::Check),
            prints: holds(kernel, Kind::Print),
            steers_barriers: twin.is_some_and(|twin| steers_barriers(twin.kernel)),
            parameters: parameters(kernel),
            threads: group_size(kernel) as u64,
            shared_bytes: twin.map_or(0, |twin| array_bytes(twin.kernel, true)),
            private_bytes: twin.map_or(0, |twin| array_bytes(twin.kernel, false)),
            resident_groups: kernel.attr(RESIDENT_GROUPS).map(|groups| groups.as_i64() as u64),
            needs: twin.map(|twin| twin.needs.clone()).unwrap_or_default(),
            extended: crate::ptx::extended::describe(kernel)?,
            ..Kernel::default()
        })
    };
    module.kernels().into_iter().enumerate().map(describe).collect()
}

pub fn holds(kernel: Op, kind: Kind) -> bool {
    kernel.descendants().iter().any(|op| op.kind() == kind)
}

/// Any use of a parameter but a load or a copy counts as writing it.
fn parameters(kernel: Op) -> Vec<KernelParameter> {
    let reads = [Kind::Load, Kind::Copy, Kind::TileMap];
    let others = kernel.descendants().into_iter().filter(|op| !reads.contains(&op.kind()));
    let written: HashSet<Value> = others.flat_map(|op| op.operands()).collect();
    let describe = |value: Value| match value.ty() {
        ty if ty.is_buffer() => KernelParameter::Buffer { is_written: written.contains(&value) },
        ty => KernelParameter::Scalar { bytes: ty.bytes() },
    };
    kernel.block(0).arguments().into_iter().map(describe).collect()
}

/// PoCL copies all that follows each loop of barriers that may not run, and takes minutes to optimise many copies.
const FEW_LOOPS: usize = 3;

fn steers_barriers(kernel: Op) -> bool {
    let steers = |op: &Op| match op.kind() {
        Kind::If => op.operand(0).defined_by(Kind::HasWarps).is_none() && holds(*op, Kind::Barrier),
        Kind::While => holds(*op, Kind::Barrier),
        kind => kind == Kind::Leave && op.operand(0).defined_by(Kind::Failed).is_none(),
    };
    let may_be_skipped =
        |op: &&Op| op.kind() == Kind::For && !op.operand(1).is_constant() && holds(**op, Kind::Barrier);
    let ops = if holds(kernel, Kind::Barrier) { kernel.descendants() } else { Vec::new() };
    kernel.has(STEERS_BARRIERS) || ops.iter().any(steers) || ops.iter().filter(may_be_skipped).count() > FEW_LOOPS
}

fn array_bytes(kernel: Op, is_shared: bool) -> u64 {
    let allocations =
        kernel.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc && op.has("shared") == is_shared);
    allocations
        .filter_map(constant_bytes)
        .fold(0, |sum, bytes| sum.saturating_add(bytes.div_ceil(16).saturating_mul(16)))
}

pub struct Library(HashMap<String, Op>);

impl Library {
    pub fn of(functions: Vec<Op>) -> Self {
        Self(functions.into_iter().map(|function| (function.symbol(), function)).collect())
    }

    /// The functions that an operation calls, directly or not, each after those that it calls itself.
    pub fn called_in(&self, op: Op) -> Vec<Op> {
        let mut found = IndexSet::new();
        self.find_callees(op, &mut found);
        found.into_iter().collect()
    }

    fn find_callees(&self, op: Op, found: &mut IndexSet<Op>) {
        for call in op.with_descendants().into_iter().filter(|op| op.kind() == Kind::Call) {
            if let Some(&callee) = self.0.get(&call.callee()).filter(|callee| !found.contains(*callee)) {
                self.find_callees(callee, found);
                found.insert(callee);
            }
        }
    }

    /// What a built-in needs is blamed on the line that calls it. A constant's line may be another use's.
    fn needs(&self, kernel: Op) -> Vec<Need> {
        let mut needs: Vec<Need> = Vec::new();
        let mut called = IndexSet::new();
        for op in kernel.descendants().into_iter().filter(|op| op.kind() != Kind::Constant) {
            let known = called.len();
            if op.kind() == Kind::Call {
                self.find_callees(op, &mut called);
            }
            let inside = called[known..].iter().flat_map(|function| function.descendants());
            for feature in inside.chain([op]).flat_map(features) {
                if needs.iter().all(|need| need.feature != feature) {
                    let position = op.position().or(kernel.position()).unwrap_or_default();
                    needs.push(Need { feature, file: position.file, line: position.line });
                }
            }
        }
        needs
    }
}

fn features(op: Op) -> Vec<Feature> {
    let of_type = |ty: Type| match (ty.is_integer() || ty.is_float()).then(|| ty.bits())? {
        8 => Some(Feature::Int8),
        16 => Some(Feature::Int16),
        64 if ty.is_float() => Some(Feature::Float64),
        _ => None,
    };
    let of_access = Access::of(op).and_then(|access| match (op.kind(), access.ty.lane().bytes()) {
        (Kind::Atomic | Kind::Cas, 8) => Some(Feature::Atomics64),
        (_, 1) => Some(Feature::Int8),
        _ => None,
    });
    let values = op.operands().into_iter().chain(op.results());
    values.filter_map(|value| of_type(value.ty().lane())).chain(of_access).collect()
}
