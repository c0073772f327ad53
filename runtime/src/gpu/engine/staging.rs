//! Moves large pageable arrays through pinned [`Slots`]: the CPU's threads copy some chunks while the link carries the
//! others. A driver left to itself does the same with one thread, at a fraction of the link's rate.
//!
//! The link runs both ways at once, so a download may *lag*: it then goes on between the rounds of later uploads.

use std::collections::VecDeque;
use std::ops::Range;
use std::slice::from_raw_parts_mut;

use hetc_abi::Failure;

use super::FIRST_SLOT_EVENT;
use super::copier::{Copier, Source, copy_past_cache};
use super::slots::{Leg, MOST_SLOTS, PAGE, Slots};
use super::streams::Streams;
use crate::gpu::driver::Command;
use crate::threads;

/// A shorter copy has too little to gain from overlapping kernels to pay for a change of stream.
pub const OVERLAPPED_BYTES: usize = 1 << 20;
const HUGE_PAGE: usize = 2 << 20;

pub struct Staging {
    up: Slots,
    down: Slots,
    /// What has yet to reach its target, in order.
    wanted: VecDeque<Chunk>,
    /// The first few of those, which the link has been asked for.
    requested: VecDeque<Leg>,
}

struct Chunk {
    address: u64,
    target: usize,
    bytes: usize,
    /// Whether it is the first of its download, and whether that has a stream of its own.
    is_first: bool,
    is_aside: bool,
}

impl Staging {
    pub fn new() -> Self {
        let (up, down) = (Slots::new(FIRST_SLOT_EVENT), Slots::new(FIRST_SLOT_EVENT + MOST_SLOTS));
        Self { up, down, wanted: VecDeque::new(), requested: VecDeque::new() }
    }

    /// Returns once the source has been read.
    pub fn upload(&mut self, streams: &mut Streams, address: u64, source: &[u8]) -> Result<(), Failure> {
        let Range { start, end } = source.as_ptr_range();
        if self.wanted.iter().any(|chunk| chunk.target < end as usize && (start as usize) < chunk.target + chunk.bytes)
        {
            self.catch_up(streams)?;
        }
        let (size, is_aside) = (self.up.plan(source.len()), source.len() >= OVERLAPPED_BYTES);
        let round_bytes = self.up.round() * size;
        for (start, round) in (address..).step_by(round_bytes).zip(source.chunks(round_bytes)) {
            // The block may have had another user, whose bytes must arrive before they are replaced.
            let end = start + round.len() as u64;
            while self.wanted.iter().any(|chunk| chunk.address < end && start < chunk.address + chunk.bytes as u64) {
                self.receive(streams)?;
            }
            self.send(streams, start, round, size, is_aside).inspect_err(|_| self.up.give_all_back())?;
            self.receive(streams)?;
        }
        Ok(())
    }

    /// # Safety
    /// Until [`Staging::catch_up`] returns, the target stays, and only `upload` uses it or queues anything.
    pub unsafe fn start_download(
        &mut self,
        streams: &mut Streams,
        address: u64,
        target: &mut [u8],
    ) -> Result<(), Failure> {
        let (total, size) = (target.len(), self.down.plan(target.len()));
        let start = target.as_mut_ptr() as usize;
        self.wanted.extend((0..total).step_by(size).map(|offset| Chunk {
            address: address + offset as u64,
            target: start + offset,
            bytes: size.min(total - offset),
            is_first: offset == 0,
            is_aside: total >= OVERLAPPED_BYTES,
        }));
        self.request(streams).inspect_err(|_| self.abandon())?;
        fault_in(target);
        Ok(())
    }

    /// Ends the downloads, well or not.
    pub fn catch_up(&mut self, streams: &mut Streams) -> Result<(), Failure> {
        while !self.wanted.is_empty() {
            self.receive(streams)?;
        }
        Ok(())
    }

    /// The GPU is idle.
    pub fn reset(&mut self) {
        self.up.reset();
        self.down.reset();
    }

    fn send(
        &mut self,
        streams: &mut Streams,
        address: u64,
        round: &[u8],
        size: usize,
        is_aside: bool,
    ) -> Result<(), Failure> {
        let chunks = (address..).step_by(size).zip(round.chunks(size));
        let legs = chunks.map(|(at, chunk)| self.up.take(streams, at, chunk.len())).collect::<Result<Vec<_>, _>>()?;
        // SAFETY: the slots are distinct and free, and the source is borrowed throughout.
        let copier = unsafe {
            let slots = legs.iter().map(|(_, it)| from_raw_parts_mut(it.pinned as *mut u8, it.bytes));
            Copier::new(slots.zip(round.chunks(size).map(|it| Source(it.as_ptr() as usize))), copy_past_cache)
        };
        copier.open(legs.len());
        copier.run(|| {
            legs.iter().enumerate().try_for_each(|(chunk, &(slot, transfer))| {
                copier.complete(chunk);
                let command = Command::Upload(transfer);
                if is_aside { streams.submit_aside(&command) } else { streams.submit(&command) }?;
                self.up.give_back(slot);
                self.up.note_copy(streams, slot)
            })
        })
    }

    /// Asks for as many chunks as there are slots for.
    fn request(&mut self, streams: &mut Streams) -> Result<(), Failure> {
        for chunk in self.wanted.iter().take(self.down.count()).skip(self.requested.len()) {
            let (slot, transfer) = self.down.take(streams, chunk.address, chunk.bytes)?;
            match (Command::Download(transfer), chunk.is_aside) {
                (command, false) => streams.submit(&command),
                (command, true) if chunk.is_first => streams.submit_aside(&command),
                // Hazards know only whole blocks, and would make it take turns with an upload that follows it there.
                (command, true) => streams.continue_aside(&command),
            }?;
            self.down.note_copy(streams, slot)?;
            self.requested.push_back((slot, transfer));
        }
        Ok(())
    }

    /// Brings the next round home, if there is one.
    fn receive(&mut self, streams: &mut Streams) -> Result<(), Failure> {
        if self.wanted.is_empty() {
            return Ok(());
        }
        self.copy_out(streams).and_then(|()| self.request(streams)).inspect_err(|_| self.abandon())
    }

    fn copy_out(&mut self, streams: &mut Streams) -> Result<(), Failure> {
        let legs: Vec<_> = self.requested.drain(..self.down.round().min(self.requested.len())).collect();
        // The first chunk may lie behind a long kernel, which no other thread should spin through.
        self.down.await_copy(streams, legs[0].0)?;
        // SAFETY: the targets were promised to `start_download`. A chunk is opened once it has arrived in its slot.
        let copier = unsafe {
            let targets = self.wanted.drain(..legs.len()).map(|it| from_raw_parts_mut(it.target as *mut u8, it.bytes));
            Copier::new(targets.zip(legs.iter().map(|(_, it)| Source(it.pinned))), <[u8]>::copy_from_slice)
        };
        copier.run(|| {
            for (chunk, &(slot, _)) in legs.iter().enumerate() {
                self.down.await_copy(streams, slot)?;
                copier.open(chunk + 1);
            }
            (0..legs.len()).for_each(|chunk| copier.complete(chunk));
            legs.iter().for_each(|&(slot, _)| self.down.give_back(slot));
            Ok(())
        })
    }

    fn abandon(&mut self) {
        self.wanted.clear();
        self.requested.clear();
        self.down.give_all_back();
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
