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
use crate::gpu::driver::STAMPS;

const START: u32 = 0;
const SECOND_START: u32 = 1;
const END: u32 = 2;
/// How many the marks take. A profile's stamps follow them.
const MARKS: u32 = 3;

pub struct Clock {
    context: Arc<Context>,
    stamps: vk::QueryPool,
    /// The batch that holds the start.
    first_batch: u64,
    has_ended: bool,
}

impl Clock {
    pub fn new(context: &Arc<Context>) -> Result<Self, Failure> {
        let request =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(MARKS + STAMPS as u32);
        // SAFETY: the request is valid on any device.
        let stamps = check("create timestamps", unsafe { context.device.create_query_pool(&request, None) })?;
        Ok(Self { context: context.clone(), stamps, first_batch: 0, has_ended: false })
    }

    pub fn start(&mut self, queue: &mut Queue) -> Result<(), Failure> {
        self.write(queue, START, MARKS)?;
        (self.first_batch, self.has_ended) = (queue.open_batch(), false);
        queue.submit()?;
        self.write(queue, SECOND_START, 0)
    }

    pub fn end(&mut self, queue: &mut Queue) -> Result<(), Failure> {
        let is_used = std::mem::replace(&mut self.has_ended, true);
        self.write(queue, END, is_used.into())
    }

    pub fn seconds(&self, queue: &mut Queue) -> Result<f64, Failure> {
        queue.drain()?;
        let ticks = self.read(START, MARKS as usize)?;
        let start = if queue.has_been_busy_since(self.first_batch) { SECOND_START } else { START };
        Ok(self.between(ticks[start as usize], ticks[END as usize]))
    }

    pub fn stamp(&self, queue: &mut Queue, stamp: usize) -> Result<(), Failure> {
        self.write(queue, MARKS + stamp as u32, if stamp == 0 { STAMPS as u32 } else { 0 })
    }

    pub fn read_stamps(&self, count: usize) -> Result<Vec<f64>, Failure> {
        let ticks = self.read(MARKS, count)?;
        Ok(ticks.iter().map(|&tick| self.between(ticks[0], tick)).collect())
    }

    fn read(&self, first: u32, count: usize) -> Result<Vec<u64>, Failure> {
        let mut ticks = vec![0; count];
        // SAFETY: the pool has so many stamps.
        check("read timestamps", unsafe {
            self.context.device.get_query_pool_results(self.stamps, first, &mut ticks, vk::QueryResultFlags::TYPE_64)
        })?;
        Ok(ticks)
    }

    fn between(&self, start: u64, end: u64) -> f64 {
        let card = self.context.card;
        let elapsed = end.wrapping_sub(start) & u64::MAX >> (64 - card.timestamp_bits);
        elapsed as f64 * f64::from(card.limits.timestamp_period) / 1e9
    }

    /// First resets `stale` stamps, from this one on.
    fn write(&self, queue: &mut Queue, stamp: u32, stale: u32) -> Result<(), Failure> {
        if self.context.card.timestamp_bits == 0 {
            return Err(Failure::Device(format!("`{}` cannot be timed: it has no timestamps", self.context.name)));
        }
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
