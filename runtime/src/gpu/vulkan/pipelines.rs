//! Kernels, compiled by the driver for one device.
//!
//! Each `unsafe` block here is a driver call on handles that [`Pipelines`] owns.

use std::collections::HashMap;
use std::io::Cursor;
use std::sync::Arc;

use ash::vk;
use hetc_abi::shader::{Dimension, ENTRY_POINT, PUSHED_WORDS, Setting};
use hetc_abi::{Failure, Kernel};

use super::Context;
use super::cards::check;

pub struct Pipelines {
    context: Arc<Context>,
    pub layout: vk::PipelineLayout,
    compiled: HashMap<usize, vk::Pipeline>,
}

impl Pipelines {
    pub fn new(context: &Arc<Context>) -> Result<Self, Failure> {
        let pushed = vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE);
        let ranges = [pushed.size(8 * PUSHED_WORDS as u32)];
        let request = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges);
        let layout = check("lay out the arguments", unsafe { context.device.create_pipeline_layout(&request, None) })?;
        Ok(Self { context: context.clone(), layout, compiled: HashMap::new() })
    }

    pub fn get(&self, index: usize) -> Option<vk::Pipeline> {
        self.compiled.get(&index).copied()
    }

    /// The device has admitted the kernel.
    pub fn compile(
        &mut self,
        index: usize,
        kernel: &Kernel,
        code: &[u8],
        settings: [u64; Setting::ALL.len()],
    ) -> Result<vk::Pipeline, Failure> {
        let (device, action) = (&self.context.device, format!("compile the kernel of {}:{}", kernel.file, kernel.line));
        let words = check(&action, ash::util::read_spv(&mut Cursor::new(code)).or(Err(vk::Result::ERROR_UNKNOWN)))?;
        let request = vk::ShaderModuleCreateInfo::default().code(&words);
        let module = check(&action, unsafe { device.create_shader_module(&request, None) })?;

        let shape = kernel.shader.matrices.and_then(|factors| self.context.card.matrices.shape(factors));
        let (mut entries, mut values) = (Vec::new(), Vec::new());
        let mut specialise = |constant_id, value: &[u8]| {
            entries.push(vk::SpecializationMapEntry { constant_id, offset: values.len() as u32, size: value.len() });
            values.extend_from_slice(value);
        };
        for (setting, value) in Setting::ALL.into_iter().zip(settings) {
            specialise(setting as u32, &value.to_ne_bytes());
        }
        for (dimension, value) in Dimension::ALL.into_iter().zip(shape.into_iter().flatten()) {
            specialise(dimension as u32, &value.to_ne_bytes());
        }
        let settings = vk::SpecializationInfo::default().map_entries(&entries).data(&values);
        let whole_subgroups = shape.map(|_| vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .flags(whole_subgroups.unwrap_or_default())
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(ENTRY_POINT)
            .specialization_info(&settings);
        let request = vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout);
        let pipelines = unsafe { device.create_compute_pipelines(vk::PipelineCache::null(), &[request], None) };
        unsafe { device.destroy_shader_module(module, None) };
        let pipeline = check(&action, pipelines.map_err(|(_, error)| error))?[0];
        self.compiled.insert(index, pipeline);
        Ok(pipeline)
    }
}

impl Drop for Pipelines {
    fn drop(&mut self) {
        unsafe {
            self.compiled.values().for_each(|pipeline| self.context.device.destroy_pipeline(*pipeline, None));
            self.context.device.destroy_pipeline_layout(self.layout, None);
        }
    }
}
