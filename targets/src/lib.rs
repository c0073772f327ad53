//! The emitters, which translate a fully lowered module, and the `ref` interpreter. Unstable.

mod host;
mod llvm;
mod messages;
mod ptx;
pub mod reference;

use hetc_abi::Metadata;
use hetc_dialects::Module;
pub use llvm::machine::host_cpu;
use messages::Messages;

/// Which stubs a launch may choose between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EmitOptions {
    pub gpu: bool,
    pub cpu: bool,
}

pub struct Compiled {
    /// A position-independent object file for this machine. It defines `hetc_program`, and holds the PTX.
    pub object: Vec<u8>,
    pub ptx: Option<String>,
    pub metadata: Metadata,
}

pub fn emit(module: Module, options: &EmitOptions) -> Result<Compiled, String> {
    let messages = Messages::of(module);
    let targets = [("ptx", options.gpu), ("cpu", options.cpu)].into_iter().filter(|(_, wanted)| *wanted);
    let metadata = Metadata {
        entries: module.entries(),
        messages: messages.all(),
        kernels: module.kernels().into_iter().map(ptx::describe).collect(),
        targets: targets.map(|(name, _)| name.into()).collect(),
        cpu_features: llvm::machine::host_features(),
    };
    let ptx = options.gpu.then(|| llvm::machine::compile_ptx(&ptx::translate(module, &messages)?)).transpose()?;
    let host = host::translate(module, &messages, options, &metadata, ptx.as_deref().unwrap_or_default())?;
    Ok(Compiled { object: llvm::machine::compile_object(&host)?, ptx, metadata })
}
