//! Buffers with device addresses, and the host's window onto them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Kind};
use hetc_abi::Failure;

use super::Context;
use super::cards::check;

const MAX_WINDOWS: usize = 32;

/// A buffer with its own memory. It must outlive the commands that use it.
pub struct Block {
    context: Arc<Context>,
    pub buffer: vk::Buffer,
    pub address: u64,
    memory: vk::DeviceMemory,
}

/// The blocks of device memory, by their addresses.
pub struct Heap {
    context: Arc<Context>,
    blocks: BTreeMap<u64, Block>,
}

/// A block that the host can read and write.
pub struct Window {
    pub block: Block,
    start: *mut u8,
    bytes: usize,
}

// SAFETY: the mapping belongs to the process, not to a thread.
unsafe impl Send for Window {}

impl Heap {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), blocks: BTreeMap::new() }
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        let Context { card, name, .. } = *self.context;
        let refuse = |why: String| {
            Failure::Device(format!("out of device memory: cannot allocate {bytes} bytes on `{name}`, {why}"))
        };
        let (largest, most) =
            (card.max_buffer_bytes.min(card.adapter.memory_bytes), card.limits.max_memory_allocation_count);
        if bytes > largest {
            return Err(refuse(format!("where the limit on one buffer is {largest}")));
        }
        // The windows take one allocation each.
        if self.blocks.len() + MAX_WINDOWS >= most as usize {
            return Err(refuse(format!("where the limit on the number of buffers is {most}")));
        }
        let block = match Block::new(&self.context, bytes, &[Kind::DEVICE_LOCAL, Kind::empty()]) {
            Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY) => {
                return Err(refuse(format!("which has {} in all", card.adapter.memory_bytes)));
            }
            result => check("allocate memory", result)?,
        };
        Ok(self.blocks.entry(block.address).or_insert(block).address)
    }

    pub fn free(&mut self, address: u64) {
        self.blocks.remove(&address);
    }

    /// The buffer that holds an address, and the offset in it.
    pub fn locate(&self, address: u64) -> (vk::Buffer, u64) {
        let (start, block) = self.blocks.range(..=address).next_back().expect("an address that was allocated");
        (block.buffer, address - start)
    }
}

impl Window {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self, Failure> {
        let visible = Kind::HOST_VISIBLE | Kind::HOST_COHERENT;
        let block =
            check("allocate host memory", Block::new(context, bytes as u64, &[visible | Kind::HOST_CACHED, visible]))?;
        // SAFETY: the memory is visible to the host, and not yet mapped.
        let start = unsafe { context.device.map_memory(block.memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()) };
        Ok(Self { start: check("map memory", start)?.cast(), block, bytes })
    }

    pub fn start(&self) -> usize {
        self.start as usize
    }

    /// The buffer and the offset of a host address, if it lies here.
    pub fn locate(&self, address: usize) -> Option<(vk::Buffer, u64)> {
        let offset = address.checked_sub(self.start()).filter(|&offset| offset < self.bytes)?;
        Some((self.block.buffer, offset as u64))
    }

    /// No queued command may be using this part.
    pub fn part(&mut self, offset: usize, bytes: usize) -> &mut [u8] {
        assert!(offset + bytes <= self.bytes);
        // SAFETY: the range is mapped for as long as the block lives.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), bytes) }
    }
}

impl Block {
    /// Takes the first of the `kinds` of memory that the device has.
    fn new(context: &Arc<Context>, bytes: u64, kinds: &[Kind]) -> VkResult<Self> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let Context { device, card, .. } = &**context;
        // SAFETY: the handles are this block's own, and it frees them if a later step fails.
        unsafe {
            let buffer =
                device.create_buffer(&vk::BufferCreateInfo::default().size(bytes.max(4)).usage(usage), None)?;
            let mut block = Self { context: context.clone(), buffer, address: 0, memory: vk::DeviceMemory::null() };
            let needs = device.get_buffer_memory_requirements(buffer);
            let first_of = |kind: &Kind| {
                let mut types = (0u32..).zip(card.memory.memory_types_as_slice());
                types.find(|(index, ty)| needs.memory_type_bits >> index & 1 != 0 && ty.property_flags.contains(*kind))
            };
            let (index, _) = kinds.iter().find_map(first_of).ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)?;
            let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            let request = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            block.memory = device.allocate_memory(&request.push_next(&mut flags), None)?;
            device.bind_buffer_memory(buffer, block.memory, 0)?;
            block.address = device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer));
            Ok(block)
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the queue is done with the block.
        unsafe {
            self.context.device.destroy_buffer(self.buffer, None);
            self.context.device.free_memory(self.memory, None);
        }
    }
}
