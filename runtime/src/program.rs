//! A compiled program, loaded and checked against this runtime and this processor.

use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::Arc;

use hetc_abi::call::{self, Entry, PROGRAM_SYMBOL, Slice};
use hetc_abi::{Failure, MessageKind, Metadata, Signature, Target, VERSION};
use libloading::Library;

/// Cheap to clone.
#[derive(Clone)]
pub struct Program(Arc<Loaded>);

struct Loaded {
    metadata: Metadata,
    ptx: Option<CString>,
    spirv: Vec<Vec<u8>>,
    opencl: Vec<Vec<u8>>,
    code: Vec<Entry>,
    _library: Option<Library>,
}

impl Program {
    /// Loads a shared library that hetc compiled, whose code is trusted. Every failure is a [`Failure::Device`].
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let unloadable = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Failure::Device(format!("cannot load {}: {cause}", path.display()))
        };
        // SAFETY: hetc's libraries have no initialisers, and give this symbol this type.
        unsafe {
            // Without a slash, the loader would search its own folders.
            let library = Library::new(Path::new(".").join(path)).map_err(unloadable)?;
            let raw = *library.get::<*const call::Program>(PROGRAM_SYMBOL).map_err(unloadable)?;
            Self::load(raw, Some(library))
        }
    }

    /// # Safety
    /// `raw` is a compiled program that stays loaded while the result, or a device that runs it, exists.
    pub unsafe fn from_raw(raw: *const call::Program) -> Result<Self, Failure> {
        unsafe { Self::load(raw, None) }
    }

    pub fn entries(&self) -> &[Signature] {
        &self.0.metadata.entries
    }

    pub fn prints(&self) -> bool {
        self.metadata().messages.iter().any(|message| message.kind == MessageKind::Print)
    }

    pub(crate) fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }

    pub(crate) fn has_target(&self, target: Target) -> bool {
        self.metadata().targets.contains(&target)
    }

    /// `None` if there are no kernels.
    pub(crate) fn ptx(&self) -> Option<&CStr> {
        self.0.ptx.as_deref()
    }

    /// One kernel's SPIR-V or OpenCL C.
    pub(crate) fn module(&self, target: Target, kernel: usize) -> Result<&[u8], Failure> {
        let modules = if target == Target::Spirv { &self.0.spirv } else { &self.0.opencl };
        let absent =
            || Failure::Device(format!("the program lacks kernel {kernel} for the `{}` target", target.name()));
        modules.get(kernel).map(Vec::as_slice).ok_or_else(absent)
    }

    /// The entry point's number.
    pub(crate) fn find(&self, name: &str) -> Result<usize, Failure> {
        let found = self.entries().iter().position(|signature| signature.name == name);
        found.ok_or_else(|| Failure::BadInput(format!("there is no entry point `{name}`")))
    }

    pub(crate) fn entry(&self, number: usize) -> (&Signature, Entry) {
        (&self.entries()[number], self.0.code[number])
    }

    unsafe fn load(raw: *const call::Program, library: Option<Library>) -> Result<Self, Failure> {
        // SAFETY: every version starts with its number.
        let version = unsafe { *raw.cast::<u64>() };
        if version != VERSION {
            return Err(Failure::Device(format!(
                "the program was compiled for version {version} of the runtime, and this is version {VERSION}: \
                 compile it again"
            )));
        }
        // SAFETY: the version says that the layout and the promises of `call::Program` hold.
        let (raw, json) = unsafe { (&*raw, CStr::from_ptr((*raw).metadata.cast())) };
        let metadata: Metadata = serde_json::from_slice(json.to_bytes())
            .map_err(|error| Failure::Device(format!("the program's metadata is damaged: {error}")))?;
        let first_entry = best_copy(&metadata.cpu_features)? * metadata.entries.len();
        let has_kernels = !metadata.kernels.is_empty() && !raw.ptx.is_null();
        let ptx = has_kernels.then(|| unsafe { CStr::from_ptr(raw.ptx.cast()) }.to_owned());
        let code = (0..metadata.entries.len()).map(|index| unsafe { *raw.entries.add(first_entry + index) }).collect();
        let copy = |modules| unsafe { contents(modules).iter().map(|module| contents(module).to_vec()).collect() };
        let (spirv, opencl) = (copy(&raw.spirv), copy(&raw.opencl));
        Ok(Self(Arc::new(Loaded { metadata, ptx, spirv, opencl, code, _library: library })))
    }
}

/// # Safety
/// The slice is empty, or part of a loaded program.
unsafe fn contents<T>(slice: &Slice<T>) -> &[T] {
    if slice.length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(slice.start, slice.length as usize) } }
}

/// The first copy of the host code that this processor can run.
fn best_copy(copies: &[Vec<String>]) -> Result<usize, Failure> {
    let mut missing = Vec::new();
    for (copy, features) in copies.iter().enumerate() {
        missing = features.iter().map(|name| name.trim_start_matches('+')).filter(|it| processor_lacks(it)).collect();
        if missing.is_empty() {
            return Ok(copy);
        }
    }
    let missing = missing.join(", ");
    Err(Failure::Device(format!("the program needs a processor with {missing}: compile it again on this machine")))
}

/// Knows the instruction sets that LLVM uses unasked, by LLVM's names. The rest need intrinsics, which Het lacks.
fn processor_lacks(feature: &str) -> bool {
    macro_rules! lacks {
        ($detected:ident: [$($name:tt)*] $($llvm:tt => $rust:tt)*) => {
            match feature {
                $($name => !std::arch::$detected!($name),)*
                $($llvm => !std::arch::$detected!($rust),)*
                _ => false,
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    return lacks!(is_x86_feature_detected:
        ["sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "lzcnt" "movbe" "adx" "bmi2" "tbm" "f16c" "fma" "gfni"
        "avx" "avx2" "avxvnni" "avxvnniint8" "avxvnniint16" "avxifma" "avxneconvert" "avx512f" "avx512cd" "avx512bw"
        "avx512dq" "avx512vl" "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vnni" "avx512bitalg" "avx512vpopcntdq"
        "avx512bf16" "avx512fp16"]
        "bmi" => "bmi1" "cx16" => "cmpxchg16b");
    #[cfg(target_arch = "aarch64")]
    return lacks!(is_aarch64_feature_detected: ["lse" "dotprod" "bf16" "i8mm" "sve" "sve2"] "fullfp16" => "fp16");
}
