//! Finding Vulkan's loader and its devices, and what each device offers.

use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::LazyLock;

use ash::prelude::VkResult;
use ash::{Entry, Instance, vk};
use hetc_abi::{Failure, Feature};

use super::matrices::{Matrices, Switches};
use crate::gpu::Adapter;

/// Where a device does not tell. On a software one, many groups also keep each thread's loops short.
const ASSUMED_PROCESSORS: u64 = 64;

pub struct Card {
    pub instance: Instance,
    pub handle: vk::PhysicalDevice,
    pub adapter: Adapter,
    /// The first thing that every kernel needs and this device lacks.
    pub lack: Option<&'static str>,
    pub queue_family: u32,
    pub timestamp_bits: u32,
    pub limits: vk::PhysicalDeviceLimits,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub max_buffer_bytes: u64,
    pub processors: u64,
    pub subgroup_size: u32,
    pub driver: vk::DriverId,
    pub matrices: Matrices,
    /// Keeps the loader in memory.
    _loader: Entry,
}

/// Real GPUs come first. The instance is made on first use, and lives as long as the process.
pub fn cards() -> Result<&'static [Card], Failure> {
    static CARDS: LazyLock<Result<Vec<Card>, Failure>> = LazyLock::new(find);
    CARDS.as_deref().map_err(Failure::clone)
}

/// `action` completes "could not".
pub fn check<T>(action: impl fmt::Display, result: VkResult<T>) -> Result<T, Failure> {
    result.map_err(|error| Failure::Device(format!("Vulkan could not {action}: {error:?}")))
}

impl Card {
    /// A logical device with one queue, and every feature that a kernel might use.
    pub fn open(&self) -> Result<ash::Device, Failure> {
        let has = |feature| self.adapter.features.contains(&feature);
        let features = vk::PhysicalDeviceFeatures::default()
            .shader_int64(true)
            .shader_int16(has(Feature::Int16))
            .shader_float64(has(Feature::Float64));
        let mut features_11 =
            vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(has(Feature::Int16));
        let mut features_12 = vk::PhysicalDeviceVulkan12Features::default()
            .buffer_device_address(true)
            .shader_int8(has(Feature::Int8))
            .storage_buffer8_bit_access(has(Feature::Int8))
            .shader_buffer_int64_atomics(has(Feature::Atomics64))
            .shader_shared_int64_atomics(has(Feature::Atomics64));
        let mut switches = Switches::on(&self.matrices, &mut features_12);
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(self.queue_family).queue_priorities(&[1.0])];
        let request = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_features(&features)
            .push_next(&mut features_11)
            .push_next(&mut features_12);
        let request = switches.add_to(request);
        // SAFETY: the request asks only for what the device offered.
        check("open the device", unsafe { self.instance.create_device(self.handle, &request, None) })
    }
}

fn find() -> Result<Vec<Card>, Failure> {
    let missing = |what: &str| Failure::Device(format!("Vulkan needs {what}"));
    let no_driver = || missing("a driver: install your GPU's, or mesa-vulkan-drivers");
    // SAFETY: the library is Vulkan's loader, and the calls get valid arguments.
    unsafe {
        let loader = Entry::load().map_err(|_| missing("its loader, libvulkan.so.1: install libvulkan1"))?;
        let application = vk::ApplicationInfo::default().engine_name(c"hetc").api_version(vk::API_VERSION_1_3);
        let instance =
            match loader.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None) {
                Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER) => return Err(no_driver()),
                result => check("start", result)?,
            };
        // The loader reports an error if its drivers find no device.
        let handles = instance.enumerate_physical_devices().unwrap_or_default();
        let mut cards: Vec<_> = handles.into_iter().map(|handle| describe(&loader, &instance, handle)).collect();
        let is_discrete = |card: &Card| {
            instance.get_physical_device_properties(card.handle).device_type == vk::PhysicalDeviceType::DISCRETE_GPU
        };
        cards.sort_by_key(|card| (card.lack.is_some(), !card.adapter.is_real, !is_discrete(card)));
        if cards.is_empty() { Err(no_driver()) } else { Ok(cards) }
    }
}

/// # Safety
/// The handle is one of the instance's.
unsafe fn describe(loader: &Entry, instance: &Instance, handle: vk::PhysicalDevice) -> Card {
    let offer = unsafe { Offer::of(instance, handle) };
    let matrices = match offer.admits_matrices() {
        true => unsafe { Matrices::of(loader, instance, handle, &offer.extensions, offer.properties_11.subgroup_size) },
        false => Matrices::default(),
    };
    let features = Feature::ALL.into_iter().filter(|feature| offer.has(*feature));
    let memory = unsafe { instance.get_physical_device_memory_properties(handle) };
    let families = unsafe { instance.get_physical_device_queue_family_properties(handle) };
    let queue = (0..).zip(families).find(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
    let lack = offer.lack().or(queue.is_none().then_some("a compute queue"));
    let vk::PhysicalDeviceProperties { limits, api_version, device_type, .. } = offer.properties;
    let name = offer.properties.device_name_as_c_str().unwrap_or_default().to_string_lossy();
    let heaps =
        memory.memory_heaps_as_slice().iter().filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let is_software = device_type == vk::PhysicalDeviceType::CPU;
    let (major, minor) = (vk::api_version_major(api_version), vk::api_version_minor(api_version));
    let (allocation_limit, buffer_limit) = (offer.properties_11.max_memory_allocation_size, offer.max_buffer_bytes);
    Card {
        instance: instance.clone(),
        handle,
        adapter: Adapter {
            description: format!("{name}, Vulkan {major}.{minor}"),
            memory_bytes: heaps.map(|heap| heap.size).max().unwrap_or(0),
            features: features.chain(matrices.factors().map(Feature::Matrices)).collect(),
            is_real: !is_software && lack.is_none(),
            max_threads: limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]).into(),
            max_shared_bytes: limits.max_compute_shared_memory_size.into(),
        },
        lack,
        queue_family: queue.map_or(0, |(index, _)| index),
        timestamp_bits: queue.map_or(0, |(_, family)| family.timestamp_valid_bits),
        limits,
        memory,
        // An allocation beyond its limit is allowed, and fails cleanly if it must.
        max_buffer_bytes: if is_software || buffer_limit == 0 { allocation_limit } else { buffer_limit },
        processors: if offer.processors == 0 { ASSUMED_PROCESSORS } else { offer.processors.into() },
        subgroup_size: offer.properties_11.subgroup_size,
        driver: offer.properties_12.driver_id,
        matrices,
        _loader: loader.clone(),
    }
}

/// A device's answers. What it is too old to be asked stays zero.
#[derive(Default)]
struct Offer {
    properties: vk::PhysicalDeviceProperties,
    properties_11: vk::PhysicalDeviceVulkan11Properties<'static>,
    properties_12: vk::PhysicalDeviceVulkan12Properties<'static>,
    features: vk::PhysicalDeviceFeatures,
    features_11: vk::PhysicalDeviceVulkan11Features<'static>,
    features_12: vk::PhysicalDeviceVulkan12Features<'static>,
    extensions: Vec<CString>,
    max_buffer_bytes: u64,
    processors: u32,
}

impl Offer {
    /// # Safety
    /// The handle is one of the instance's.
    unsafe fn of(instance: &Instance, handle: vk::PhysicalDevice) -> Self {
        let mut offer =
            Self { properties: unsafe { instance.get_physical_device_properties(handle) }, ..Self::default() };
        if offer.properties.api_version < vk::API_VERSION_1_2 {
            return offer;
        }
        let mut features =
            vk::PhysicalDeviceFeatures2::default().push_next(&mut offer.features_11).push_next(&mut offer.features_12);
        unsafe { instance.get_physical_device_features2(handle, &mut features) };
        offer.features = features.features;

        let extensions = unsafe { instance.enumerate_device_extension_properties(handle) }.unwrap_or_default();
        let names = extensions.iter().filter_map(|extension| extension.extension_name_as_c_str().ok());
        offer.extensions = names.map(CString::from).collect();
        let has = |name: &CStr| offer.extensions.contains(&name.into());
        let mut buffers = vk::PhysicalDeviceMaintenance4Properties::default();
        let mut nvidia = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
        let mut amd = vk::PhysicalDeviceShaderCoreProperties2AMD::default();
        let mut properties = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut offer.properties_11)
            .push_next(&mut offer.properties_12);
        if offer.properties.api_version >= vk::API_VERSION_1_3 {
            properties = properties.push_next(&mut buffers);
        }
        if has(ash::nv::shader_sm_builtins::NAME) {
            properties = properties.push_next(&mut nvidia);
        }
        if has(ash::amd::shader_core_properties2::NAME) {
            properties = properties.push_next(&mut amd);
        }
        unsafe { instance.get_physical_device_properties2(handle, &mut properties) };
        offer.max_buffer_bytes = buffers.max_buffer_size;
        offer.processors = nvidia.shader_sm_count.max(amd.active_compute_unit_count);
        offer
    }

    fn lack(&self) -> Option<&'static str> {
        let shuffles = self.properties_11.subgroup_supported_operations.contains(vk::SubgroupFeatureFlags::SHUFFLE);
        let needs = [
            ("Vulkan 1.2", self.properties.api_version >= vk::API_VERSION_1_2),
            ("64-bit integers", self.features.shader_int64 != 0),
            ("buffer device addresses", self.features_12.buffer_device_address != 0),
            ("infinities and NaN", self.properties_12.shader_signed_zero_inf_nan_preserve_float32 != 0),
            ("subgroup shuffles", shuffles),
        ];
        needs.into_iter().find(|(_, is_met)| !is_met).map(|(name, _)| name)
    }

    /// Whether it has all else that a kernel with cooperative matrices uses.
    fn admits_matrices(&self) -> bool {
        let Self { features_12, properties_12, .. } = self;
        let parts = [
            features_12.vulkan_memory_model,
            // With the model switched on, the atomics of every other kernel need this.
            features_12.vulkan_memory_model_device_scope,
            features_12.shader_float16,
            properties_12.shader_signed_zero_inf_nan_preserve_float16,
        ];
        self.properties.api_version >= vk::API_VERSION_1_3
            && !parts.contains(&vk::FALSE)
            && self.has(Feature::Int8)
            && self.has(Feature::Int16)
    }

    fn has(&self, feature: Feature) -> bool {
        let Self { features, features_11, features_12, properties_12, .. } = self;
        let parts = match feature {
            Feature::Int8 => [features_12.shader_int8, features_12.storage_buffer8_bit_access],
            Feature::Int16 => [features.shader_int16, features_11.storage_buffer16_bit_access],
            Feature::Float64 => [features.shader_float64, properties_12.shader_signed_zero_inf_nan_preserve_float64],
            Feature::Atomics64 => [features_12.shader_buffer_int64_atomics, features_12.shader_shared_int64_atomics],
            Feature::Matrices(_) => return false,
        };
        !parts.contains(&vk::FALSE)
    }
}
