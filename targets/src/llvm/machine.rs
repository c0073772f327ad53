//! LLVM's optimiser and code generators, from IR text to an object file or PTX.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::Once;

use hetc_abi::Arch;
use llvm_sys::prelude::LLVMDiagnosticInfoRef;
use llvm_sys::target_machine::{LLVMCodeGenFileType::*, LLVMCodeGenOptLevel::*, *};
use llvm_sys::{analysis::*, core::*, error::*, ir_reader::*, target::*, transforms::pass_builder::*};

use super::processor::Processor;

/// If this variable is set, host code is compiled quickly rather than well. It is for testing, and unstable.
const QUICK: &str = "HETC_QUICK_CODE";

/// A module's text, and what to make of it.
pub struct Job {
    pub machine: Machine,
    pub ir: String,
}

/// How hard LLVM works on host code.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    None,
    /// One round of the passes whose time is linear, and none on loops.
    Light,
    Full,
}

pub struct Machine {
    triple: String,
    cpu: String,
    features: String,
    passes: &'static CStr,
    is_quick: bool,
    output: LLVMCodeGenFileType,
}

/// This machine's processor and instruction sets, and how well host code is compiled.
pub fn host_cpu() -> String {
    let host = Machine::host(&host_processor(), Effort::Full);
    format!("{} {} {:?}", host.cpu, host.features, host.passes)
}

pub(super) fn host_processor() -> Processor {
    // SAFETY: each call returns a new message.
    unsafe { Processor { name: take(LLVMGetHostCPUName()), features: take(LLVMGetHostCPUFeatures()) } }
}

/// The text of a job's PTX.
pub fn finish_ptx(output: Vec<u8>) -> Result<String, String> {
    let ptx = String::from_utf8(output).map_err(|error| error.to_string())?;
    Ok(hetc_abi::ptx::spell_out_negations(&ptx).unwrap_or(ptx))
}

impl Job {
    pub fn compile(&self) -> Result<Vec<u8>, String> {
        self.machine.compile(&self.ir)
    }
}

/// Copies and frees a message that LLVM allocated.
unsafe fn take(message: *mut c_char) -> String {
    // SAFETY: the caller owns the message.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    }
}

/// Keeps errors, at which LLVM would end the process. Its warnings, as of a hint not taken, mean nothing to a user.
extern "C" fn keep_errors(diagnostic: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the pointer that `compile` gave it.
    unsafe {
        if LLVMGetDiagInfoSeverity(diagnostic) == llvm_sys::LLVMDiagnosticSeverity::LLVMDSError {
            (*errors.cast::<RefCell<Vec<String>>>()).borrow_mut().push(take(LLVMGetDiagInfoDescription(diagnostic)));
        }
    }
}

/// Frees an LLVM object when it goes out of scope.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it was made with the function that frees it, and nothing else does.
        unsafe { (self.1)(self.0) }
    }
}

fn initialize() {
    static ONCE: Once = Once::new();
    // LLVM 22's SLP vectoriser confuses the sign and zero extensions of one narrow value. A `default` pipeline
    // runs it whatever the pass builder's options say. Its vector combiner shuffles `f32` with `f64` operands.
    let arguments = [c"hetc", c"-vectorize-slp=false", c"-disable-vector-combine"].map(CStr::as_ptr);
    // SAFETY: these only set options and register targets.
    ONCE.call_once(|| unsafe {
        llvm_sys::support::LLVMParseCommandLineOptions(arguments.len() as i32, arguments.as_ptr(), c"".as_ptr());
        LLVMInitializeNVPTXTargetInfo();
        LLVMInitializeNVPTXTarget();
        LLVMInitializeNVPTXTargetMC();
        LLVMInitializeNVPTXAsmPrinter();
        #[cfg(target_arch = "x86_64")]
        let host = [
            LLVMInitializeX86TargetInfo,
            LLVMInitializeX86Target,
            LLVMInitializeX86TargetMC,
            LLVMInitializeX86AsmPrinter,
        ];
        #[cfg(target_arch = "aarch64")]
        let host = [
            LLVMInitializeAArch64TargetInfo,
            LLVMInitializeAArch64Target,
            LLVMInitializeAArch64TargetMC,
            LLVMInitializeAArch64AsmPrinter,
        ];
        host.into_iter().for_each(|register| register());
    });
}

impl Machine {
    pub fn ptx(arch: Arch) -> Self {
        // The oldest PTX that serves, so that old drivers do.
        let version = if arch == Arch::Sm90a { "+ptx80" } else { "+ptx70" };
        let (triple, cpu, features) = ("nvptx64-nvidia-cuda".into(), arch.name().into(), version.into());
        Self { triple, cpu, features, passes: c"default<O2>", is_quick: false, output: LLVMAssemblyFile }
    }

    pub fn host(processor: &Processor, effort: Effort) -> Self {
        let Processor { name: cpu, features } = processor.clone();
        // SAFETY: the call returns a new message.
        let triple = unsafe { take(LLVMGetDefaultTargetTriple()) };
        let effort = if std::env::var_os(QUICK).is_some() { Effort::None } else { effort };
        let passes = match effort {
            Effort::None => c"default<O0>",
            Effort::Light => c"function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)",
            Effort::Full => c"default<O3>",
        };
        Self { triple, cpu, features, passes, is_quick: effort == Effort::None, output: LLVMObjectFile }
    }

    fn compile(&self, ir: &str) -> Result<Vec<u8>, String> {
        initialize();
        let [triple, cpu, features] =
            [&self.triple, &self.cpu, &self.features].map(|text| CString::new(text.as_str()).unwrap_or_default());
        let (mut target, mut module, mut output, mut message) = (null_mut(), null_mut(), null_mut(), null_mut());
        // SAFETY: every object is checked before it is used, and is freed before those that it refers to.
        unsafe {
            if LLVMGetTargetFromTriple(triple.as_ptr(), &mut target, &mut message) != 0 {
                return Err(take(message));
            }
            let level = if self.is_quick { LLVMCodeGenLevelNone } else { LLVMCodeGenLevelDefault };
            let model = LLVMCodeModel::LLVMCodeModelDefault;
            let machine = LLVMCreateTargetMachine(
                target,
                triple.as_ptr(),
                cpu.as_ptr(),
                features.as_ptr(),
                level,
                LLVMRelocMode::LLVMRelocPIC,
                model,
            );
            let machine = Owned(machine, LLVMDisposeTargetMachine);
            let layout = Owned(LLVMCreateTargetDataLayout(machine.0), LLVMDisposeTargetData);
            let text = format!(
                "target datalayout = \"{}\"\ntarget triple = \"{}\"\n{ir}",
                take(LLVMCopyStringRepOfTargetData(layout.0)),
                self.triple
            );
            let errors = RefCell::new(Vec::<String>::new());
            let context = Owned(LLVMContextCreate(), LLVMContextDispose);
            LLVMContextSetDiagnosticHandler(context.0, Some(keep_errors), (&raw const errors).cast_mut().cast());
            let source = Owned(
                LLVMCreateMemoryBufferWithMemoryRangeCopy(text.as_ptr().cast(), text.len(), c"hetc".as_ptr()),
                LLVMDisposeMemoryBuffer,
            );
            if LLVMParseIRInContext2(context.0, source.0, &mut module, &mut message) != 0 {
                return Err(take(message));
            }
            let module = Owned(module, LLVMDisposeModule);
            // Only the parser needs names.
            LLVMContextSetDiscardValueNames(context.0, 1);
            let is_broken =
                LLVMVerifyModule(module.0, LLVMVerifierFailureAction::LLVMReturnStatusAction, &mut message) != 0;
            let complaint = take(message);
            if is_broken {
                return Err(complaint);
            }
            let options = Owned(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
            let error = LLVMRunPasses(module.0, self.passes.as_ptr(), machine.0, options.0);
            if !error.is_null() {
                let text = Owned(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);
                return Err(CStr::from_ptr(text.0).to_string_lossy().into_owned());
            }
            if LLVMTargetMachineEmitToMemoryBuffer(machine.0, module.0, self.output, &mut message, &mut output) != 0 {
                return Err(take(message));
            }
            let output = Owned(output, LLVMDisposeMemoryBuffer);
            if let Some(error) = errors.take().into_iter().next() {
                return Err(error);
            }
            Ok(std::slice::from_raw_parts(LLVMGetBufferStart(output.0).cast(), LLVMGetBufferSize(output.0)).to_vec())
        }
    }
}
