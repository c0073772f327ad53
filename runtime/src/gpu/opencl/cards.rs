//! Finding OpenCL's devices, and reading its errors.

use std::fmt::Display;
use std::mem::MaybeUninit;
use std::sync::{LazyLock, OnceLock};

use hetc_abi::{Failure, Feature};
use opencl3::context::Context;
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, Device,
};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};

use super::signals::SavedHandlers;
use crate::gpu::Adapter;

const DRIVERS: &str = "your GPU's OpenCL driver, or PoCL (pocl-opencl-icd)";

pub struct Card {
    pub device: Device,
    pub adapter: Adapter,
    pub processors: u64,
    pub max_buffer_bytes: u64,
    /// Where software runs each group on one of the host's threads, that thread's stack.
    pub stack_bytes: Option<u64>,
    pub divides_exactly: bool,
    /// Whether it is PoCL on a processor, which turns barriers into loops over the threads.
    pub is_pocl: bool,
    pub takes_nvidia_options: bool,
    /// Never released: a context takes far longer to make than a program takes to load.
    context: OnceLock<opencl3::Result<Context>>,
}

/// Loads the drivers on first use. There is at least one, and real GPUs come first.
pub fn cards() -> Result<&'static [Card], Failure> {
    static CARDS: LazyLock<Result<Vec<Card>, Failure>> = LazyLock::new(|| {
        let _handlers = SavedHandlers::new();
        let platforms = match get_platforms() {
            Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
                return Err(Failure::Device(format!(
                    "OpenCL's libOpenCL.so.1 was not found: install ocl-icd-libopencl1, and {DRIVERS}"
                )));
            }
            platforms => platforms.unwrap_or_default(),
        };
        // A driver whose hardware is absent fails, which must not hide the others.
        let devices =
            platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
        let mut cards: Vec<_> = devices.flat_map(|id| describe(Device::new(id))).collect();
        cards.sort_by_key(|card| !card.adapter.is_real);
        match cards.is_empty() {
            true => Err(Failure::Device(format!("OpenCL finds no device: install {DRIVERS}"))),
            false => Ok(cards),
        }
    });
    CARDS.as_deref().map_err(Failure::clone)
}

impl Card {
    pub fn context(&self) -> Result<&Context, Failure> {
        let context = self.context.get_or_init(|| Context::from_device(&self.device));
        context.as_ref().map_err(|error| cannot("open the device")(ClError(error.0)))
    }
}

/// `action` completes "could not".
pub fn cannot(action: impl Display) -> impl FnOnce(ClError) -> Failure {
    move |error| Failure::Device(format!("OpenCL could not {action}: {error}"))
}

fn describe(device: Device) -> opencl3::Result<Card> {
    let extensions = device.extensions()?;
    let has = |extension: &str| extensions.split_whitespace().any(|name| name == extension);
    let is_offered = |feature: &Feature| match feature {
        Feature::Float64 => has("cl_khr_fp64"),
        Feature::Atomics64 => has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics"),
        Feature::Int8 | Feature::Int16 => true,
        Feature::Matrices(_) => false,
    };
    // A simulator claims to be of every kind.
    let is_gpu = device.dev_type()? & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU) == CL_DEVICE_TYPE_GPU;
    let language = device.opencl_c_version()?;
    let is_recent = !["OpenCL C 1.0", "OpenCL C 1.1"].iter().any(|old| language.starts_with(old));
    let first_axis = device.max_work_item_sizes()?.first().copied().unwrap_or(0);
    let adapter = Adapter {
        description: format!("{}{}", device.name()?.trim(), if is_gpu { "" } else { ", software" }),
        memory_bytes: device.global_mem_size()?,
        features: Feature::ALL.into_iter().filter(is_offered).collect(),
        is_real: is_gpu && is_recent && device.available()? && device.compiler_available()?,
        max_threads: device.max_work_group_size()?.min(first_axis) as u64,
        max_shared_bytes: device.local_mem_size()?,
    };
    Ok(Card {
        device,
        adapter,
        processors: device.max_compute_units()?.into(),
        max_buffer_bytes: device.max_mem_alloc_size()?,
        stack_bytes: (!is_gpu).then(default_stack_bytes),
        divides_exactly: device.single_fp_config()? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
        is_pocl: !is_gpu && Platform::new(device.platform()?).name()? == "Portable Computing Language",
        takes_nvidia_options: has("cl_nv_compiler_options"),
        context: OnceLock::new(),
    })
}

fn default_stack_bytes() -> u64 {
    let (mut attributes, mut bytes) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are initialised before they are read, which cannot fail on Linux.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    bytes as u64
}
