//! Commands that run one after another, gathered in batches.
//!
//! Each `unsafe` block here is a driver call on handles that [`Queue`] owns.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};
use hetc_abi::Failure;

use super::Context;
use super::cards::check;

/// A submission costs as much as recording dozens of commands, and the GPU should not wait for many more.
const COMMANDS_IN_BATCH: u32 = 64;
/// Each staged chunk is a batch, and the whole ring of them may be in flight.
const BATCHES: u32 = 20;

pub const KERNEL: Work =
    Work { stage: Stage::COMPUTE_SHADER, reads: Access::SHADER_READ, writes: Access::SHADER_WRITE };
pub const TRANSFER: Work =
    Work { stage: Stage::TRANSFER, reads: Access::TRANSFER_READ, writes: Access::TRANSFER_WRITE };

/// How a kind of command touches memory.
#[derive(Clone, Copy)]
pub struct Work {
    stage: Stage,
    reads: Access,
    writes: Access,
}

pub struct Queue {
    context: Arc<Context>,
    queue: vk::Queue,
    pool: vk::CommandPool,
    /// Used in turn. Each fence is signalled unless its batch is in flight.
    batches: Vec<(vk::CommandBuffer, vk::Fence)>,
    submitted: u64,
    /// The commands in the open batch.
    recorded: u32,
    latest_work: Work,
    /// The latest batch that found the GPU without work.
    latest_after_pause: u64,
    is_broken: bool,
}

impl Queue {
    pub fn new(context: &Arc<Context>) -> Result<Self, Failure> {
        let (device, family) = (&context.device, context.card.queue_family);
        let flags = vk::CommandPoolCreateFlags::TRANSIENT | vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER;
        let request = vk::CommandPoolCreateInfo::default().queue_family_index(family).flags(flags);
        let mut queue = Self {
            context: context.clone(),
            queue: unsafe { device.get_device_queue(family, 0) },
            pool: check("create a command pool", unsafe { device.create_command_pool(&request, None) })?,
            batches: Vec::new(),
            submitted: 0,
            recorded: 0,
            latest_work: TRANSFER,
            latest_after_pause: 0,
            is_broken: false,
        };
        let request = vk::CommandBufferAllocateInfo::default().command_pool(queue.pool).command_buffer_count(BATCHES);
        for commands in check("create command buffers", unsafe { device.allocate_command_buffers(&request) })? {
            let request = vk::FenceCreateInfo::default().flags(vk::FenceCreateFlags::SIGNALED);
            queue.batches.push((commands, check("create a fence", unsafe { device.create_fence(&request, None) })?));
        }
        Ok(queue)
    }

    /// Records work that sees all earlier work complete. Barriers chain, so each names only its neighbours.
    pub fn work(&mut self, work: Work, command: impl FnOnce(&ash::Device, vk::CommandBuffer)) -> Result<(), Failure> {
        let earlier = std::mem::replace(&mut self.latest_work, work);
        self.record(|device, commands| {
            barrier(device, commands, earlier, work.stage, work.reads | work.writes);
            command(device, commands);
        })
    }

    /// Records a command that touches no buffer.
    pub fn record(&mut self, command: impl FnOnce(&ash::Device, vk::CommandBuffer)) -> Result<(), Failure> {
        if self.recorded == COMMANDS_IN_BATCH {
            self.submit()?;
        }
        let commands = self.open()?;
        command(&self.context.device, commands);
        self.recorded += 1;
        Ok(())
    }

    /// The number of the batch that is being recorded.
    pub fn open_batch(&self) -> u64 {
        self.submitted
    }

    /// Whether the GPU has had work in hand ever since it got this batch.
    pub fn has_been_busy_since(&self, batch: u64) -> bool {
        self.latest_after_pause <= batch
    }

    pub fn submit(&mut self) -> Result<(), Failure> {
        if std::mem::take(&mut self.recorded) == 0 {
            return Ok(());
        }
        let (device, (commands, fence)) = (&self.context.device, self.batch(self.submitted));
        let (_, previous) = self.batch(self.submitted + u64::from(BATCHES) - 1);
        let result: VkResult<bool> = (|| unsafe {
            device.end_command_buffer(commands)?;
            device.reset_fences(&[fence])?;
            device.queue_submit(self.queue, &[vk::SubmitInfo::default().command_buffers(&[commands])], fence)?;
            device.get_fence_status(previous)
        })();
        self.is_broken = result.is_err();
        if check("run the kernels", result)? {
            self.latest_after_pause = self.submitted;
        }
        self.submitted += 1;
        Ok(())
    }

    /// Submits all that is recorded, so that the host sees what it wrote once it ends. Gives the batches so far.
    pub fn publish(&mut self) -> Result<u64, Failure> {
        if self.recorded > 0 {
            let (commands, _) = self.batch(self.submitted);
            barrier(&self.context.device, commands, self.latest_work, Stage::HOST, Access::HOST_READ);
            self.submit()?;
        }
        Ok(self.submitted)
    }

    /// Waits for the first so many. A batch whose fence another has taken over ended before that one was recorded.
    pub fn wait_for_batches(&self, count: u64) -> Result<(), Failure> {
        match count.checked_sub(1).filter(|last| self.submitted - last <= u64::from(BATCHES)) {
            Some(last) => self.wait_for(&[self.batch(last).1]),
            None => Ok(()),
        }
    }

    pub fn drain(&mut self) -> Result<(), Failure> {
        self.publish()?;
        self.wait_for(&self.batches.iter().map(|(_, fence)| *fence).collect::<Vec<_>>())
    }

    fn open(&mut self) -> Result<vk::CommandBuffer, Failure> {
        let (commands, fence) = self.batch(self.submitted);
        if self.recorded == 0 {
            self.wait_for(&[fence])?;
            let request = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
            check("record commands", unsafe { self.context.device.begin_command_buffer(commands, &request) })?;
        }
        Ok(commands)
    }

    fn wait_for(&self, fences: &[vk::Fence]) -> Result<(), Failure> {
        // After a failed submission, its fence would never be signalled.
        check(
            "run the kernels",
            match self.is_broken {
                true => Err(vk::Result::ERROR_DEVICE_LOST),
                false => unsafe { self.context.device.wait_for_fences(fences, true, u64::MAX) },
            },
        )
    }

    fn batch(&self, number: u64) -> (vk::CommandBuffer, vk::Fence) {
        self.batches[(number % u64::from(BATCHES)) as usize]
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let device = &self.context.device;
        unsafe {
            _ = device.queue_wait_idle(self.queue);
            self.batches.iter().for_each(|(_, fence)| device.destroy_fence(*fence, None));
            device.destroy_command_pool(self.pool, None);
        }
    }
}

fn barrier(device: &ash::Device, commands: vk::CommandBuffer, earlier: Work, next: Stage, access: Access) {
    let barrier = vk::MemoryBarrier::default().src_access_mask(earlier.writes).dst_access_mask(access);
    let flags = vk::DependencyFlags::empty();
    unsafe { device.cmd_pipeline_barrier(commands, earlier.stage, next, flags, &[barrier], &[], &[]) };
}
