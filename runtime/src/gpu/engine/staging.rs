//! Moves large pageable arrays through a ring of pinned slots: the CPU's threads copy some chunks while the link
//! carries the others. A driver left to itself does the same with one thread, at a fraction of the link's rate.

use hetc_abi::Failure;

use super::FIRST_SLOT_EVENT;
use super::copier::{Copier, Source, copy_past_cache};
use super::pinned::Pinned;
use super::streams::Streams;
use crate::gpu::driver::{Command, Transfer};
use crate::threads;

const LEAST_SLOTS: usize = 4;
const MOST_SLOTS: usize = 16;
const SLOT_BYTES: usize = 2 << 20;
/// Pinning a slot takes as long as carrying it many times, so the ring grows by one for so many bytes moved.
const BYTES_FOR_EACH_SLOT: usize = 8 * SLOT_BYTES;
/// A smaller chunk costs the host more to queue than the link to carry.
const LEAST_CHUNK: usize = 256 << 10;
/// A shorter copy has too little to gain from overlapping kernels to pay for a change of stream.
const OVERLAPPED_BYTES: usize = 1 << 20;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

#[derive(Default)]
pub struct Staging {
    slots: Vec<Pinned>,
    /// Whether each slot's event has yet to be waited for.
    is_busy: [bool; MOST_SLOTS],
    next: usize,
    bytes_moved: usize,
}

/// A chunk's slot, and its copy across the link.
type Leg = (usize, Transfer);

impl Staging {
    /// Returns once the source has been read.
    pub fn upload(&mut self, streams: &mut Streams, address: u64, source: &[u8]) -> Result<(), Failure> {
        let (total, (size, round_bytes)) = (source.len(), self.plan(source.len()));
        for (start, round) in (address..).step_by(round_bytes).zip(source.chunks(round_bytes)) {
            let legs = self.take_slots(streams, start, round.len(), size)?;
            // SAFETY: the slots are distinct and free, and the source is borrowed throughout.
            let copier = unsafe {
                let slots = legs.iter().map(|(_, it)| std::slice::from_raw_parts_mut(it.pinned as *mut u8, it.bytes));
                Copier::new(slots.zip(round.chunks(size).map(|it| Source(it.as_ptr() as usize))), copy_past_cache)
            };
            copier.open(legs.len());
            copier.run(|| {
                legs.iter().enumerate().try_for_each(|(chunk, &(slot, transfer))| {
                    copier.complete(chunk);
                    self.queue(streams, slot, &Command::Upload(transfer), total)
                })
            })?;
        }
        Ok(())
    }

    pub fn download(&mut self, streams: &mut Streams, address: u64, target: &mut [u8]) -> Result<(), Failure> {
        let (total, (size, round_bytes)) = (target.len(), self.plan(target.len()));
        let request = |staging: &mut Self, streams: &mut Streams, round: usize| {
            let offset = total.min(round * round_bytes);
            let legs = staging.take_slots(streams, address + offset as u64, (total - offset).min(round_bytes), size)?;
            legs.iter().try_for_each(|&(slot, it)| staging.queue(streams, slot, &Command::Download(it), total))?;
            Ok(legs)
        };
        let mut legs = request(self, streams, 0)?;
        fault_in(target);
        for (round, part) in target.chunks_mut(round_bytes).enumerate() {
            let next = request(self, streams, round + 1)?;
            // The first chunk may lie behind a long kernel, which no other thread should spin through.
            self.await_slot(streams, legs[0].0)?;
            let chunks = part.chunks_mut(size).zip(legs.iter().map(|(_, transfer)| Source(transfer.pinned)));
            // SAFETY: a chunk is opened once it has arrived, and its slot is not taken again in this round.
            let copier = unsafe { Copier::new(chunks, <[u8]>::copy_from_slice) };
            copier.run(|| {
                for (chunk, &(slot, _)) in legs.iter().enumerate() {
                    self.await_slot(streams, slot)?;
                    copier.open(chunk + 1);
                }
                (0..legs.len()).for_each(|chunk| copier.complete(chunk));
                Ok(())
            })?;
            legs = next;
        }
        streams.wait_for_latest()
    }

    /// The GPU is idle. Starting again at the first slot keeps a program of small arrays from pinning the rest.
    pub fn reset(&mut self) {
        (self.is_busy, self.next) = Default::default();
    }

    /// The bytes in a chunk, and in a *round*: the half of the ring that the threads have while the link has the other.
    fn plan(&mut self, total: usize) -> (usize, usize) {
        self.bytes_moved = self.bytes_moved.saturating_add(total);
        // The link idles while the first chunk is staged, and the host while the last is carried, so there are several.
        let size = total.div_ceil(4).next_multiple_of(PAGE).clamp(LEAST_CHUNK, SLOT_BYTES);
        (size, self.ring() / 2 * size)
    }

    fn ring(&self) -> usize {
        (self.bytes_moved / BYTES_FOR_EACH_SLOT).clamp(LEAST_SLOTS, MOST_SLOTS)
    }

    /// A free slot for each chunk of a round.
    fn take_slots(
        &mut self,
        streams: &mut Streams,
        address: u64,
        bytes: usize,
        size: usize,
    ) -> Result<Vec<Leg>, Failure> {
        let take = |offset: usize| {
            let slot = self.next;
            if slot == self.slots.len() {
                self.slots.push(Pinned::new(streams.driver.as_mut(), SLOT_BYTES)?);
            }
            self.next = (slot + 1) % self.ring();
            self.await_slot(streams, slot)?;
            Ok((slot, self.slots[slot].transfer(address + offset as u64, 0, size.min(bytes - offset))))
        };
        (0..bytes).step_by(size).map(take).collect()
    }

    fn await_slot(&mut self, streams: &mut Streams, slot: usize) -> Result<(), Failure> {
        if std::mem::take(&mut self.is_busy[slot]) {
            streams.driver.wait_for(FIRST_SLOT_EVENT + slot)?;
        }
        Ok(())
    }

    fn queue(&mut self, streams: &mut Streams, slot: usize, command: &Command, total: usize) -> Result<(), Failure> {
        if total >= OVERLAPPED_BYTES { streams.submit_aside(command) } else { streams.submit(command) }?;
        streams.driver.signal(FIRST_SLOT_EVENT + slot)?;
        self.is_busy[slot] = true;
        Ok(())
    }
}

/// Gives each thread whole huge pages to fault on. Threads that share a chunk would queue for the same one.
fn fault_in(target: &mut [u8]) {
    if target.len() > HUGE_PAGE {
        threads::for_each_piece(target, HUGE_PAGE, |_, piece| {
            piece.iter_mut().step_by(PAGE).for_each(|byte| *byte = 0)
        });
    }
}
