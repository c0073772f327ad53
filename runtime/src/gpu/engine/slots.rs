//! The pinned memory through which large copies pass in one direction.

use std::collections::VecDeque;

use hetc_abi::Failure;

use super::pinned::Pinned;
use super::streams::Streams;
use crate::gpu::driver::Transfer;

pub const PAGE: usize = 4 << 10;
const LEAST_SLOTS: usize = 4;
pub const MOST_SLOTS: usize = 16;
const SLOT_BYTES: usize = 2 << 20;
/// Pinning a slot takes as long as carrying it many times, so there is one more for so many bytes moved.
const BYTES_FOR_EACH_SLOT: usize = 8 * SLOT_BYTES;
/// A smaller chunk costs the host more to queue than the link to carry.
const LEAST_CHUNK: usize = 256 << 10;

pub struct Slots {
    first_event: usize,
    memory: Vec<Pinned>,
    /// Those that nobody holds, the longest free first.
    free: VecDeque<usize>,
    /// Whether each one's event has yet to be waited for.
    is_busy: [bool; MOST_SLOTS],
    bytes_moved: usize,
}

/// A chunk's slot, and its copy across the link.
pub type Leg = (usize, Transfer);

impl Slots {
    /// It uses [`MOST_SLOTS`] events.
    pub fn new(first_event: usize) -> Self {
        let (memory, free, is_busy, bytes_moved) = Default::default();
        Self { first_event, memory, free, is_busy, bytes_moved }
    }

    /// Counts a copy of so many bytes, and gives the size of its chunks.
    pub fn plan(&mut self, total: usize) -> usize {
        self.bytes_moved = self.bytes_moved.saturating_add(total);
        // The link idles while the first chunk is staged, and the host while the last is carried, so there are several.
        total.div_ceil(4).next_multiple_of(PAGE).clamp(LEAST_CHUNK, SLOT_BYTES)
    }

    /// How many may be held at once.
    pub fn count(&self) -> usize {
        (self.bytes_moved / BYTES_FOR_EACH_SLOT).clamp(LEAST_SLOTS, MOST_SLOTS)
    }

    /// The chunks in a *round*, which the threads have while the link has as many others.
    pub fn round(&self) -> usize {
        self.count() / 2
    }

    /// One that no copy uses, until it is given back. An idle one keeps a program of small arrays from pinning more.
    pub fn take(&mut self, streams: &mut Streams, address: u64, bytes: usize) -> Result<Leg, Failure> {
        let may_grow = self.memory.len() < self.count();
        let slot = match self.free.front().copied().filter(|&slot| !(may_grow && self.is_busy[slot])) {
            Some(slot) => {
                self.free.pop_front();
                self.await_copy(streams, slot)?;
                slot
            }
            None => {
                self.memory.push(Pinned::new(streams.driver.as_mut(), SLOT_BYTES)?);
                self.memory.len() - 1
            }
        };
        Ok((slot, self.memory[slot].transfer(address, 0, bytes)))
    }

    pub fn give_back(&mut self, slot: usize) {
        self.free.push_back(slot);
    }

    /// After a failure, nobody holds any.
    pub fn give_all_back(&mut self) {
        self.free = (0..self.memory.len()).collect();
    }

    /// The latest command is the slot's copy.
    pub fn note_copy(&mut self, streams: &mut Streams, slot: usize) -> Result<(), Failure> {
        streams.driver.signal(self.first_event + slot).map(|()| self.is_busy[slot] = true)
    }

    pub fn await_copy(&mut self, streams: &mut Streams, slot: usize) -> Result<(), Failure> {
        if std::mem::take(&mut self.is_busy[slot]) { streams.driver.wait_for(self.first_event + slot) } else { Ok(()) }
    }

    /// The GPU is idle.
    pub fn reset(&mut self) {
        self.is_busy = Default::default();
    }
}
