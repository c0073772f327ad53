//! Which cooperative matrices a device has, and how to switch them on.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use ash::khr::cooperative_matrix;
use ash::vk::{self, ComponentTypeKHR as Component};
use ash::{Entry, Instance};
use hetc_abi::shader::{Dimension, Factors};

/// This extension is newer than `ash`.
const BFLOAT_EXTENSION: &CStr = c"VK_KHR_shader_bfloat16";
const BFLOAT_COMPONENT: Component = Component::from_raw(1_000_141_000);
const BFLOAT_FEATURES: vk::StructureType = vk::StructureType::from_raw(1_000_141_000);

/// A value for each [`Dimension`].
type Shape = [u32; Dimension::ALL.len()];

/// The best shape for each of the [`Factors`].
#[derive(Default)]
pub struct Matrices([Option<Shape>; Factors::ALL.len()]);

/// What a logical device must ask for.
pub struct Switches {
    extensions: Vec<*const c_char>,
    features_13: vk::PhysicalDeviceVulkan13Features<'static>,
    matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    bfloat: BfloatFeatures,
}

/// `VkPhysicalDeviceShaderBfloat16FeaturesKHR`.
#[repr(C)]
struct BfloatFeatures {
    kind: vk::StructureType,
    next: *mut c_void,
    has_type: vk::Bool32,
    has_dot_product: vk::Bool32,
    has_matrices: vk::Bool32,
}

// SAFETY: the structure is laid out as Vulkan says, and may extend these two.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for BfloatFeatures {}
unsafe impl vk::ExtendsDeviceCreateInfo for BfloatFeatures {}

impl BfloatFeatures {
    fn new(is_on: bool) -> Self {
        let (kind, on) = (BFLOAT_FEATURES, is_on.into());
        Self { kind, next: ptr::null_mut(), has_type: on, has_dot_product: vk::FALSE, has_matrices: on }
    }
}

impl Matrices {
    /// # Safety
    /// The handle is one of the instance's, has Vulkan 1.3, and has these extensions.
    pub unsafe fn of(
        loader: &Entry,
        instance: &Instance,
        handle: vk::PhysicalDevice,
        extensions: &[CString],
        subgroup: u32,
    ) -> Self {
        if !extensions.contains(&cooperative_matrix::NAME.into()) {
            return Self::default();
        }
        let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
        let mut bfloat = BfloatFeatures::new(false);
        let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut matrices);
        if extensions.contains(&BFLOAT_EXTENSION.into()) {
            features = features.push_next(&mut bfloat);
        }
        unsafe { instance.get_physical_device_features2(handle, &mut features) };
        let functions = cooperative_matrix::Instance::new(loader, instance);
        let listed = unsafe { functions.get_physical_device_cooperative_matrix_properties(handle) }.unwrap_or_default();
        let is_offered = |factors| match factors {
            Factors::Bf16 => bfloat.has_matrices != vk::FALSE,
            _ => matrices.cooperative_matrix != vk::FALSE,
        };
        Self(Factors::ALL.map(|factors| best_shape(&listed, factors, subgroup).filter(|_| is_offered(factors))))
    }

    pub fn shape(&self, factors: Factors) -> Option<Shape> {
        self.0[factors as usize]
    }

    pub fn factors(&self) -> impl Iterator<Item = Factors> {
        Factors::ALL.into_iter().filter(|factors| self.shape(*factors).is_some())
    }
}

impl Switches {
    /// It also sets those that lie in `features_12`.
    pub fn on(matrices: &Matrices, features_12: &mut vk::PhysicalDeviceVulkan12Features) -> Self {
        let (has_any, has_bfloat) = (matrices.factors().next().is_some(), matrices.shape(Factors::Bf16).is_some());
        *features_12 =
            features_12.vulkan_memory_model(has_any).vulkan_memory_model_device_scope(has_any).shader_float16(has_any);
        let extensions = [has_any.then_some(cooperative_matrix::NAME), has_bfloat.then_some(BFLOAT_EXTENSION)];
        Self {
            extensions: extensions.into_iter().flatten().map(CStr::as_ptr).collect(),
            features_13: vk::PhysicalDeviceVulkan13Features::default().compute_full_subgroups(has_any),
            matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default().cooperative_matrix(has_any),
            bfloat: BfloatFeatures::new(has_bfloat),
        }
    }

    pub fn add_to<'a>(&'a mut self, mut request: vk::DeviceCreateInfo<'a>) -> vk::DeviceCreateInfo<'a> {
        if self.matrices.cooperative_matrix != vk::FALSE {
            request = request.push_next(&mut self.features_13).push_next(&mut self.matrices);
        }
        if self.bfloat.has_matrices != vk::FALSE {
            request = request.push_next(&mut self.bfloat);
        }
        request.enabled_extension_names(&self.extensions)
    }
}

/// The largest that kernels can take.
fn best_shape(listed: &[vk::CooperativeMatrixPropertiesKHR], factors: Factors, subgroup: u32) -> Option<Shape> {
    let (factor, sum) = match factors {
        Factors::F16 => (Component::FLOAT16, Component::FLOAT32),
        Factors::Bf16 => (BFLOAT_COMPONENT, Component::FLOAT32),
        Factors::S8 => (Component::SINT8, Component::SINT32),
        Factors::U8 => (Component::UINT8, Component::UINT32),
    };
    let is_known = |shape: &Shape| Dimension::ALL.iter().zip(shape).all(|(each, value)| each.values().contains(value));
    listed
        .iter()
        .filter(|it| [it.a_type, it.b_type, it.c_type, it.result_type] == [factor, factor, sum, sum])
        .filter(|it| it.scope == vk::ScopeKHR::SUBGROUP && it.saturating_accumulation == vk::FALSE)
        .map(|it| [it.m_size, it.n_size, it.k_size, subgroup])
        .filter(|shape| is_known(shape) && shape[0] <= subgroup)
        .max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_shape_that_fits_is_taken() {
        let entry = |[m, n, k]: [u32; 3], sum| {
            let shape = vk::CooperativeMatrixPropertiesKHR::default().m_size(m).n_size(n).k_size(k);
            let typed = shape.a_type(Component::SINT8).b_type(Component::SINT8).c_type(sum).result_type(sum);
            typed.scope(vk::ScopeKHR::SUBGROUP)
        };
        let listed = [
            entry([8, 8, 32], Component::SINT32),
            entry([16, 8, 32], Component::SINT32),
            entry([16, 16, 16], Component::SINT32).saturating_accumulation(true),
            entry([16, 16, 32], Component::SINT16),
            entry([32, 32, 32], Component::SINT32),
        ];
        assert_eq!(best_shape(&listed, Factors::S8, 32), Some([16, 8, 32, 32]));
        assert_eq!(best_shape(&listed, Factors::S8, 8), Some([8, 8, 32, 8]));
        assert_eq!(best_shape(&listed, Factors::S8, 128), None);
        assert_eq!(best_shape(&listed, Factors::U8, 32), None);
    }
}
