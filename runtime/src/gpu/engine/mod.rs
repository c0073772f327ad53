//! One in-order queue, as its user sees it, that keeps a GPU and its link as busy as the order allows.
//!
//! Launches and fills pass through [`recurring`] and [`replay`], large copies through [`staging`], and small ones
//! through one pinned arena. All then reach [`streams`], which asks [`hazards`] what each must follow.

mod copier;
mod hazards;
#[cfg(test)]
mod model;
mod pinned;
mod recurring;
mod replay;
mod slots;
mod staging;
mod streams;
#[cfg(test)]
mod tests;
mod timer;

use hetc_abi::Failure;

use super::driver::{Command, Driver, Launch, Mark, Transfer};
use crate::Program;
use crate::profile::Timeline;
use pinned::Pinned;
use recurring::Recurring;
use staging::{OVERLAPPED_BYTES, Staging};
use streams::{FIRST_FREE_EVENT, Streams};

/// The most that a copy through the arena takes.
pub const SMALL_COPY: usize = 32 << 10;
const ARENA_BYTES: usize = 8 * SMALL_COPY;
const ARENA_ALIGNMENT: usize = 16;

const PROBE_EVENT: usize = FIRST_FREE_EVENT;
const DRAIN_EVENT: usize = FIRST_FREE_EVENT + 1;
const FIRST_SLOT_EVENT: usize = FIRST_FREE_EVENT + 2;

pub struct Engine {
    streams: Streams,
    replay: Recurring,
    staging: Staging,
    arena: Pinned,
    /// How much of the arena queued copies may still use.
    arena_used: usize,
    /// Where the latest command ended, if it was a small upload.
    upload_end: Option<u64>,
    /// The small uploads since then, each of which began where the last ended.
    held_upload: Option<Transfer>,
    may_lag: bool,
}

impl Engine {
    /// The driver has been entered.
    pub fn new(mut driver: Box<dyn Driver>, program: &Program) -> Result<Self, Failure> {
        let arena = Pinned::new(driver.as_mut(), ARENA_BYTES).inspect_err(|_| driver.leave())?;
        let (replay, staging) = (Recurring::default(), Staging::new());
        let streams = Streams::new(driver, program);
        Ok(Self { streams, replay, staging, arena, arena_used: 0, upload_end: None, held_upload: None, may_lag: false })
    }

    /// For what neither queues nor waits.
    pub fn driver(&mut self) -> &mut dyn Driver {
        self.streams.driver.as_mut()
    }

    /// Comes between a block's allocation and its use, and again whenever it gets a new user.
    pub fn assign(&mut self, address: u64, bytes: u64) {
        self.streams.hazards.assign(address, bytes);
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        self.driver().allocate(bytes).inspect(|&address| self.assign(address, bytes))
    }

    pub fn free(&mut self, address: u64) -> Result<(), Failure> {
        self.forget(address)?;
        self.driver().free(address)
    }

    /// Waits, and then takes the address to start no block.
    pub fn forget(&mut self, address: u64) -> Result<(), Failure> {
        self.wait().map(|()| self.streams.hazards.remove(address))
    }

    pub fn zero(&mut self, address: u64, bytes: u64) -> Result<(), Failure> {
        self.staging.catch_up(&mut self.streams)?;
        self.release_upload()?;
        self.replay.submit(&mut self.streams, Command::Zero { address, bytes })
    }

    pub fn launch(&mut self, launch: Launch) -> Result<(), Failure> {
        self.staging.catch_up(&mut self.streams)?;
        self.release_upload()?;
        self.driver().prepare(launch.kernel)?;
        self.replay.submit(&mut self.streams, Command::Launch(launch))
    }

    /// The source may change as soon as this returns. Gives whether it took a transfer of its own.
    ///
    /// A lone small upload starts at once. Those that go on from where it ended travel together.
    pub fn upload(&mut self, address: u64, source: &[u8]) -> Result<bool, Failure> {
        let bytes = source.len();
        if bytes > SMALL_COPY {
            self.release_held()?;
            return self.staging.upload(&mut self.streams, address, source).map(|()| true);
        }
        let goes_on = self.upload_end == Some(address) && !self.streams.hazards.starts_block(address);
        if let Some(held) = self.held_upload.as_mut().filter(|_| goes_on && self.arena_used + bytes <= ARENA_BYTES) {
            self.arena.part(self.arena_used, bytes).copy_from_slice(source);
            held.bytes += bytes;
            (self.arena_used, self.upload_end) = (self.arena_used + bytes, Some(address + bytes as u64));
            return Ok(false);
        }
        self.settle()?;
        let offset = self.reserve(bytes)?;
        self.arena.part(offset, bytes).copy_from_slice(source);
        let transfer = self.arena.transfer(address, offset, bytes);
        match goes_on {
            true => self.held_upload = Some(transfer),
            false => self.streams.submit(&Command::Upload(transfer))?,
        }
        self.upload_end = Some(address + bytes as u64);
        Ok(true)
    }

    /// Fills each target from its address. If all are small, they share one wait.
    pub fn download(&mut self, parts: &mut [(u64, &mut [u8])]) -> Result<(), Failure> {
        if let [(address, target)] = parts
            && self.may_lag
            && target.len() >= OVERLAPPED_BYTES
        {
            self.release_held()?;
            // SAFETY: promised to `let_downloads_lag`, and all but these copies catch up before they queue anything.
            return unsafe { self.staging.start_download(&mut self.streams, *address, target) };
        }
        self.settle()?;
        let room = |target: &[u8]| target.len().next_multiple_of(ARENA_ALIGNMENT);
        let total = parts.iter().map(|(_, target)| room(target)).sum();
        if total > 2 * SMALL_COPY {
            for (address, target) in parts {
                // SAFETY: it ends here.
                unsafe { self.staging.start_download(&mut self.streams, *address, target) }?;
                self.staging.catch_up(&mut self.streams)?;
                self.streams.wait_for_latest()?;
            }
        } else {
            let first = self.reserve(total)?;
            parts.iter().try_fold(first, |offset, (address, target)| {
                let transfer = self.arena.transfer(*address, offset, target.len());
                self.streams.submit(&Command::Download(transfer)).map(|()| offset + room(target))
            })?;
            if parts.len() == 1 { self.streams.wait_for_latest() } else { self.streams.wait() }?;
            parts.iter_mut().fold(first, |offset, (_, target)| {
                target.copy_from_slice(self.arena.part(offset, target.len()));
                offset + room(target)
            });
        }
        self.reclaim_if_idle();
        Ok(())
    }

    /// Lets large downloads return at once, and go on beside later uploads.
    ///
    /// # Safety
    /// Until [`Engine::catch_up`] returns, their targets stay, and are used only as the sources of uploads.
    pub unsafe fn let_downloads_lag(&mut self) {
        self.may_lag = true;
    }

    pub fn catch_up(&mut self) -> Result<(), Failure> {
        self.may_lag = false;
        self.staging.catch_up(&mut self.streams)
    }

    pub fn wait(&mut self) -> Result<(), Failure> {
        self.settle()?;
        self.streams.wait()?;
        self.reclaim_if_idle();
        Ok(())
    }

    /// Starts a wait that [`Engine::has_drained`] polls.
    pub fn start_draining(&mut self) -> Result<(), Failure> {
        self.settle()?;
        self.streams.join()?;
        self.driver().signal(DRAIN_EVENT)
    }

    pub fn has_drained(&mut self) -> Result<bool, Failure> {
        self.driver().has_happened(DRAIN_EVENT)
    }

    /// Whether more uploads are likely to come while the kernels that are queued now still run.
    pub fn is_copying(&self) -> bool {
        self.streams.is_copying()
    }

    pub fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        self.settle()?;
        self.streams.mark(mark)
    }

    /// While commands are timed, none is replayed.
    pub fn set_timed(&mut self, is_timed: bool) {
        self.streams.set_timed(is_timed);
    }

    pub fn take_timeline(&mut self) -> Result<Timeline, Failure> {
        self.settle()?;
        self.streams.take_timeline()
    }

    /// Ends the downloads that lag, and queues whatever is held back.
    fn settle(&mut self) -> Result<(), Failure> {
        self.staging.catch_up(&mut self.streams)?;
        self.release_held()
    }

    fn release_held(&mut self) -> Result<(), Failure> {
        self.release_upload()?;
        self.replay.interrupt(&mut self.streams)
    }

    fn release_upload(&mut self) -> Result<(), Failure> {
        self.upload_end = None;
        self.held_upload.take().map_or(Ok(()), |transfer| self.streams.submit(&Command::Upload(transfer)))
    }

    /// The offset of a part of the arena that is the caller's until the GPU is next idle.
    fn reserve(&mut self, bytes: usize) -> Result<usize, Failure> {
        if self.arena_used.next_multiple_of(ARENA_ALIGNMENT) + bytes > ARENA_BYTES {
            self.wait()?;
        }
        let offset = self.arena_used.next_multiple_of(ARENA_ALIGNMENT);
        self.arena_used = offset + bytes;
        Ok(offset)
    }

    fn reclaim_if_idle(&mut self) {
        if self.streams.is_idle() {
            self.arena_used = 0;
            self.staging.reset();
        }
    }
}
