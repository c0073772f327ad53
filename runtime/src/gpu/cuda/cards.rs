//! Finding NVIDIA's driver and its cards, and reading its errors.

use std::ffi::CStr;
use std::fmt;
use std::sync::LazyLock;

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUresult};
use hetc_abi::{Arch, Failure, Feature};

use crate::gpu::Adapter;

/// The oldest compute capability that hetc's PTX runs on.
pub const OLDEST_SUPPORTED: (i32, i32) = (7, 0);
/// The limits on a group, which all those cards share.
pub const MAX_THREADS: u64 = 1024;
const MAX_SHARED_BYTES: u64 = 48 << 10;

#[derive(Clone)]
pub struct Card {
    pub index: u32,
    pub memory_bytes: u64,
    pub(super) handle: CUdevice,
    pub(super) processors: u64,
    pub(super) arch: Arch,
    /// Such that the host may use it while kernels run.
    pub(super) has_managed_memory: bool,
    name: String,
    capability: (i32, i32),
}

/// Loads the driver on first use. No other driver function may be called unless this succeeds, or cudarc panics.
pub fn cards() -> Result<Vec<Card>, Failure> {
    static CARDS: LazyLock<Result<Vec<Card>, Failure>> = LazyLock::new(|| {
        // SAFETY: the library is NVIDIA's, and `cuInit` comes before its other functions.
        unsafe {
            if !sys::is_culib_present() {
                return Err(Failure::Device("CUDA's libcuda.so.1 was not found: install NVIDIA's driver".into()));
            }
            check("start the driver", sys::cuInit(0))?;
            let count = output("count the cards", |count| sys::cuDeviceGetCount(count))?;
            (0..count).map(|index| describe(index)).collect()
        }
    });
    CARDS.clone()
}

impl Card {
    pub fn is_supported(&self) -> bool {
        self.capability >= OLDEST_SUPPORTED
    }

    pub fn adapter(&self) -> Adapter {
        Adapter {
            description: self.to_string(),
            memory_bytes: self.memory_bytes,
            features: Feature::ALL.to_vec(),
            is_real: self.is_supported(),
            max_threads: MAX_THREADS,
            max_shared_bytes: MAX_SHARED_BYTES,
        }
    }
}

impl fmt::Display for Card {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}, sm_{}{}", self.name, self.capability.0, self.capability.1)
    }
}

/// `action` completes "could not".
pub(super) fn check(action: impl fmt::Display, result: CUresult) -> Result<(), Failure> {
    result.result().map_err(|error| {
        let name = error.error_name().unwrap_or(c"no name").to_string_lossy();
        let cause = error.error_string().unwrap_or(c"unknown error").to_string_lossy();
        Failure::Device(format!("CUDA could not {action}: {cause} ({name})"))
    })
}

/// Calls a driver function that answers through a pointer.
pub(super) fn output<T: Default>(
    action: impl fmt::Display,
    call: impl FnOnce(&mut T) -> CUresult,
) -> Result<T, Failure> {
    let mut answer = T::default();
    check(action, call(&mut answer)).map(|()| answer)
}

/// The driver's text in a buffer that it filled.
pub(super) fn text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(CStr::from_bytes_until_nul(buffer).map_or(buffer, CStr::to_bytes)).trim().into()
}

/// `HETC_ARCH` makes a card act as an older one, so that one card can test every kernel.
fn arch(capability: (i32, i32), driver_version: i32) -> Result<Arch, Failure> {
    let own = match capability {
        (9, 0) if driver_version >= 12000 => Arch::Sm90a,
        (8.., _) => Arch::Sm80,
        _ => Arch::Sm70,
    };
    let Some(name) = std::env::var_os("HETC_ARCH") else { return Ok(own) };
    let unknown =
        || Failure::Device(format!("HETC_ARCH is {name:?}: expected {}", Arch::ALL.map(Arch::name).join(", ")));
    Ok(own.min(name.to_str().and_then(Arch::from_name).ok_or_else(unknown)?))
}

/// # Safety
/// The driver has started.
unsafe fn describe(index: i32) -> Result<Card, Failure> {
    use CUdevice_attribute::*;
    const ACTION: &str = "describe a card";
    unsafe {
        let handle = output(ACTION, |handle| sys::cuDeviceGet(handle, index))?;
        let attribute = |attribute| output(ACTION, |value| sys::cuDeviceGetAttribute(value, attribute, handle));
        let mut name = [0u8; 256];
        check(ACTION, sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, handle))?;
        let capability = (
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        Ok(Card {
            index: index as u32,
            memory_bytes: output(ACTION, |bytes| sys::cuDeviceTotalMem_v2(bytes, handle))? as u64,
            handle,
            processors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u64,
            has_managed_memory: attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? != 0,
            name: text(&name),
            arch: arch(capability, output(ACTION, |version| sys::cuDriverGetVersion(version))?)?,
            capability,
        })
    }
}
