//! The GPU's timestamps.
//!
//! The start is submitted at once, so that the host's time counts while the GPU waits for it. The next batch begins
//! with a second stamp, which serves instead if the GPU never waited, since changing batches takes time too.

use std::sync::Arc;

use ash::vk;
use hetc_abi::Failure;

use super::Context;
use super::cards::check;
use super::queue::Queue;

const START: u32 = 0;
const SECOND_START: u32 = 1;
const END: u32 = 2;
const STAMPS: u32 = 3;

pub struct Clock {
    context: Arc<Context>,
    stamps: vk::QueryPool,
    /// The batch that holds the start.
    first_batch: u64,
    has_ended: bool,
}

impl Clock {
    pub fn new(context: &Arc<Context>) -> Result<Self, Failure> {
        let request = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(STAMPS);
        // SAFETY: the request is valid on any device.
        let stamps = check("create timestamps", unsafe { context.device.create_query_pool(&request, None) })?;
        Ok(Self { context: context.clone(), stamps, first_batch: 0, has_ended: false })
    }

    pub fn start(&mut self, queue: &mut Queue) -> Result<(), Failure> {
        if self.context.card.timestamp_bits == 0 {
            return Err(Failure::Device(format!("`{}` cannot be timed: it has no timestamps", self.context.name)));
        }
        self.stamp(queue, START, STAMPS)?;
        (self.first_batch, self.has_ended) = (queue.open_batch(), false);
        queue.submit()?;
        self.stamp(queue, SECOND_START, 0)
    }

    pub fn end(&mut self, queue: &mut Queue) -> Result<(), Failure> {
        let is_used = std::mem::replace(&mut self.has_ended, true);
        self.stamp(queue, END, is_used.into())
    }

    pub fn seconds(&self, queue: &mut Queue) -> Result<f64, Failure> {
        queue.drain()?;
        let (mut ticks, card) = ([0u64; STAMPS as usize], self.context.card);
        // SAFETY: the array has a word for each stamp.
        check("read timestamps", unsafe {
            self.context.device.get_query_pool_results(self.stamps, 0, &mut ticks, vk::QueryResultFlags::TYPE_64)
        })?;
        let start = if queue.has_been_busy_since(self.first_batch) { SECOND_START } else { START };
        let elapsed = ticks[END as usize].wrapping_sub(ticks[start as usize]) & u64::MAX >> (64 - card.timestamp_bits);
        Ok(elapsed as f64 * f64::from(card.limits.timestamp_period) / 1e9)
    }

    /// First resets `stale` stamps, from this one on.
    fn stamp(&self, queue: &mut Queue, stamp: u32, stale: u32) -> Result<(), Failure> {
        // SAFETY: the stamp is in the pool, and was reset since its last use.
        queue.record(|device, commands| unsafe {
            if stale > 0 {
                device.cmd_reset_query_pool(commands, self.stamps, stamp, stale);
            }
            device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, self.stamps, stamp);
        })
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        // SAFETY: the queue is done with the stamps.
        unsafe { self.context.device.destroy_query_pool(self.stamps, None) };
    }
}
