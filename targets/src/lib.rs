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

use std::{io, panic, thread};

use hetc_abi::estimate::Estimate;
use hetc_abi::{Arch, Extension, Metadata, Target, TunedDevice};
use hetc_dialects::Module;
use hetc_dialects::nv::arch_of;
use hetc_dialects::plan::factors_of;
use kernels::Portable;
pub use llvm::machine::host_cpu;
pub use llvm::processor::Processor;
use messages::Messages;

/// LLVM recurses along chains of instructions. Pages that are never touched cost nothing.
const LLVM_STACK_BYTES: usize = 256 << 20;

pub struct Compiled {
    /// A position-independent object file for each processor. The first defines `hetc_program`, and holds the
    /// device code.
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
    let mut code = DeviceCode::default();
    for target in targets {
        match target {
            Target::Ptx => {
                let is_needed = |arch: &Arch| module.kernels().into_iter().any(|kernel| arch_of(kernel) == Some(*arch));
                let archs: Vec<_> =
                    std::iter::once(Arch::Sm70).chain(Arch::ALL.into_iter().filter(is_needed)).collect();
                let sources = archs.iter().map(|arch| ptx::translate(module, &messages, *arch));
                let sources: Vec<_> = sources.collect::<Result<_, _>>()?;
                let modules = compile_together(&sources, &archs, |ir, arch| llvm::machine::compile_ptx(ir, *arch))?;
                let mut modules = archs.into_iter().zip(modules).map(|(arch, ptx)| Extension { arch, ptx });
                code.ptx = modules.next().map(|main| main.ptx);
                metadata.extensions = modules.collect();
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
    let copies = host::translate(module, &messages, &metadata, &code, processors)?;
    let objects = compile_together(&copies, processors, llvm::machine::compile_object)?;
    Ok(Compiled { objects, device_code: code, metadata })
}

/// Compiles each source for its own machine, on a thread of its own.
fn compile_together<Machine: Sync, Output: Send>(
    sources: &[String],
    machines: &[Machine],
    compile: fn(&str, &Machine) -> Result<Output, String>,
) -> Result<Vec<Output>, String> {
    thread::scope(|scope| {
        let start = |(ir, machine): (&String, _)| {
            let (thread, ir) = (thread::Builder::new().stack_size(LLVM_STACK_BYTES), ir.clone());
            thread.spawn_scoped(scope, move || compile(&ir, machine))
        };
        let threads: io::Result<Vec<_>> = sources.iter().zip(machines).map(start).collect();
        let threads = threads.map_err(|error| format!("cannot start a thread: {error}"))?;
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))).collect()
    })
}
