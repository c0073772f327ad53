//! The emitters, which translate a fully lowered module, and the `ref` interpreter. Unstable.

mod host;
mod kernels;
mod llvm;
mod messages;
mod opencl;
mod ptx;
pub mod reference;
mod spirv;
mod zeros;

use hetc_abi::estimate::Estimate;
use hetc_abi::{Arch, Extension, Metadata, Target, TunedDevice};
use hetc_dialects::Module;
use hetc_dialects::nv::arch_of;
use hetc_dialects::plan::factors_of;
use kernels::Portable;
pub use llvm::machine::host_cpu;
use llvm::machine::{Job, Machine, finish_ptx};
pub use llvm::processor::Processor;
use llvm::together::compile_together;
use messages::Messages;

pub struct Compiled {
    /// Position-independent object files, which together define `hetc_program`.
    pub objects: Vec<Vec<u8>>,
    pub device_code: DeviceCode,
    pub metadata: Metadata,
}

/// The kernels, in each form that was asked for.
#[derive(Default)]
pub struct DeviceCode {
    pub ptx: Option<String>,
    /// One module for each kernel, as little-endian words.
    pub spirv: Vec<Vec<u8>>,
    /// As [`hetc_abi::call::Program::opencl`] holds them.
    pub opencl: Vec<Vec<u8>>,
    /// Every kernel in one source, for people to read.
    pub opencl_listing: Option<String>,
}

/// The program runs the code for the first of `processors` that its machine can run.
pub fn emit(
    module: Module,
    targets: &[Target],
    processors: &[Processor],
    tuned_device: Option<TunedDevice>,
    estimates: Vec<Estimate>,
) -> Result<Compiled, String> {
    let messages = Messages::of(module);
    let portable = kernels::portable(module);
    let mut metadata = Metadata {
        entries: module.entries(),
        messages: messages.all(),
        kernels: kernels::describe(module, &portable)?,
        workers: host::workers(module).into_values().collect(),
        targets: targets.to_vec(),
        extensions: Vec::new(),
        tuned_device,
        estimates,
        tasks: host::describe_tasks(module)?,
        cpu_features: processors.iter().map(Processor::needs).collect(),
    };
    let (mut code, mut archs) = (DeviceCode::default(), Vec::new());
    for target in targets {
        match target {
            Target::Ptx => {
                let is_needed = |arch: &Arch| module.kernels().into_iter().any(|kernel| arch_of(kernel) == Some(*arch));
                archs = std::iter::once(Arch::Sm70).chain(Arch::ALL.into_iter().filter(is_needed)).collect();
            }
            Target::Spirv => {
                for (number, kernel) in portable.iter().enumerate() {
                    let (module, shader) = spirv::translate(kernel, number, &messages)?;
                    code.spirv.push(module);
                    metadata.kernels[number].shader = shader;
                }
            }
            Target::OpenCl => {
                let exists = |kernel: &Portable| factors_of(kernel.kernel).is_none();
                let existing: Vec<_> = portable.iter().filter(|kernel| exists(kernel)).cloned().collect();
                let (mut modules, listing) = opencl::modules(&existing, &messages)?;
                (0..portable.len()).filter(|at| !exists(&portable[*at])).for_each(|at| modules.insert(at, Vec::new()));
                (code.opencl, code.opencl_listing) = (modules, Some(listing));
            }
            Target::Cpu => {}
        }
    }
    let (mut jobs, homes) = host::translate(module, &messages, targets, processors)?;
    for arch in &archs {
        jobs.push(Job { machine: Machine::ptx(*arch), ir: ptx::translate(module, &messages, *arch)? });
    }
    let mut objects = compile_together(&jobs)?;
    for (ptx, arch) in objects.split_off(jobs.len() - archs.len()).into_iter().zip(archs) {
        match (finish_ptx(ptx)?, arch) {
            (ptx, Arch::Sm70) => code.ptx = Some(ptx),
            (ptx, _) => metadata.extensions.push(Extension { arch, ptx }),
        }
    }
    objects.push(host::describe(&homes, &metadata, &code)?.compile()?);
    Ok(Compiled { objects, device_code: code, metadata })
}
