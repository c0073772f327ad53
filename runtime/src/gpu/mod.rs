//! What every GPU needs above its driver: pooled memory, the status block, printing, counting and timing.

mod adapter;
pub mod cuda;
mod log;
#[cfg(test)]
pub mod mock;
mod opencl;
mod ring;
mod stopwatch;
mod vulkan;

use std::time::Instant;

use hetc_abi::call::status;
use hetc_abi::{Failure, Kernel};

use crate::layout::word;
use crate::output::print_lines;
use crate::pool::{Pool, SLACK, size_class};
use crate::{Profile, Program, Transfers};
pub use adapter::{Adapter, Api};
use log::Log;
use ring::Ring;
use stopwatch::Stopwatch;

/// In the order in which `auto` prefers them.
pub const APIS: &[Api] = &[cuda::API, vulkan::API, opencl::API];

/// A host loop that never synchronises still learns of a failure within this many launches.
const LAUNCHES_BETWEEN_CHECKS: u64 = 1024;
/// Several times any GPU's L2 cache.
const FLUSH_BYTES: u64 = 256 << 20;

/// One in-order queue on one GPU, with one program's kernels. Dropping it frees all that it allocated.
pub trait Driver: Send {
    /// Lets this thread use the rest, until `leave`.
    fn enter(&mut self) -> Result<(), Failure> {
        Ok(())
    }
    fn leave(&mut self) {}
    fn processors(&self) -> u64;
    /// The address may be made up, but copies and `zero` take it plus any offset in the block.
    fn allocate(&mut self, bytes: u64) -> Result<u64, Failure>;
    /// Waits for the queue first.
    fn free(&mut self, address: u64) -> Result<(), Failure>;
    /// Zeroed host memory that kernels reach while they run: its addresses on the host and on the GPU.
    /// A driver of portable kernels has none, and they print through the [`log`] in place of the [`ring`].
    fn map(&mut self, _bytes: u64) -> Result<Option<(usize, u64)>, Failure> {
        Ok(None)
    }
    fn zero(&mut self, address: u64, bytes: u64) -> Result<(), Failure>;
    /// The source may change as soon as this returns.
    fn upload(&mut self, address: u64, source: &[u8]) -> Result<(), Failure>;
    /// Waits for the queue.
    fn download(&mut self, address: u64, target: &mut [u8]) -> Result<(), Failure>;
    /// Comes before each launch, so that compiling a kernel is not timed as running it.
    fn prepare(&mut self, _kernel: usize) -> Result<(), Failure> {
        Ok(())
    }
    fn launch(&mut self, kernel: usize, groups: u64, threads: u64, status: u64, words: &[u64]) -> Result<(), Failure>;
    /// Only the ring needs an answer without waiting.
    fn is_idle(&mut self) -> Result<bool, Failure> {
        self.wait().map(|()| true)
    }
    fn wait(&mut self) -> Result<(), Failure>;
    /// Queues a reading of the GPU's clock.
    fn mark(&mut self, mark: Mark) -> Result<(), Failure>;
    /// Waits for the latest `End`, and gives its distance from the latest `Start`.
    fn seconds_between_marks(&mut self) -> Result<f64, Failure>;
}

#[derive(Clone, Copy)]
pub enum Mark {
    Start,
    End,
}

pub struct Gpu {
    driver: Box<dyn Driver>,
    program: Program,
    transfers: Transfers,
    pool: Pool<u64>,
    bytes_in_use: u64,
    status: u64,
    /// Where any kernel prints, one of these two is present.
    ring: Option<Ring>,
    log: Option<Log>,
    flush_target: Option<u64>,
    /// Whether a kernel that can fail was queued since the status was last read.
    may_have_failed: bool,
    /// The counts of the current call.
    profile: Profile,
    /// Whether the profile takes times too. They use the same marks as the stopwatch, so a call has only one.
    is_timed: bool,
    stopwatch: Option<Stopwatch>,
}

impl Gpu {
    pub fn new(driver: Box<dyn Driver>, program: &Program) -> Result<Self, Failure> {
        let mut gpu = Self {
            driver,
            program: program.clone(),
            transfers: Transfers::Planned,
            pool: Pool::new(),
            bytes_in_use: 0,
            status: 0,
            ring: None,
            log: None,
            flush_target: None,
            may_have_failed: false,
            profile: Profile::default(),
            is_timed: false,
            stopwatch: None,
        };
        gpu.driver.enter()?;
        let prepared = gpu.prepare_status();
        gpu.driver.leave();
        prepared.map(|()| gpu)
    }

    /// Comes before the first call.
    pub fn with_transfers(self, transfers: Transfers) -> Result<Self, Failure> {
        if transfers == Transfers::Unified {
            return Err(Failure::Device("`--transfers unified` needs managed memory, which this device lacks".into()));
        }
        Ok(Self { transfers, ..self })
    }

    #[allow(dead_code)]
    pub fn transfers(&self) -> Transfers {
        self.transfers
    }

    /// Starts a call on this thread. [`Gpu::end`] must follow.
    pub fn begin(&mut self, is_timed: bool) -> Result<(), Failure> {
        self.profile = Profile { peak_device_bytes: self.bytes_in_use, ..Profile::default() };
        (self.is_timed, self.stopwatch) = (is_timed, None);
        self.driver.enter()
    }

    pub fn end(&mut self) {
        self.driver.leave();
    }

    pub fn processors(&self) -> u64 {
        self.driver.processors()
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        let class = size_class(bytes);
        let address = match self.pool.take(class) {
            Some(address) => address,
            None => self.allocate_fresh(class, SLACK).or_else(|_| self.allocate_fresh(class, 0))?,
        };
        self.bytes_in_use += class;
        self.profile.peak_device_bytes = self.profile.peak_device_bytes.max(self.bytes_in_use);
        Ok(address)
    }

    /// Queued kernels may still use the memory, since its next user queues behind them.
    pub fn free(&mut self, address: u64, bytes: u64) {
        self.bytes_in_use -= size_class(bytes);
        self.pool.put(size_class(bytes), address);
    }

    pub fn zero(&mut self, address: u64, bytes: u64) -> Result<(), Failure> {
        if bytes == 0 { Ok(()) } else { self.queue().zero(address, bytes) }
    }

    pub fn upload(&mut self, address: u64, source: &[u8]) -> Result<(), Failure> {
        if source.is_empty() {
            return Ok(());
        }
        self.profile.transfers_to_device += 1;
        self.profile.bytes_to_device += source.len() as u64;
        self.transfer(|gpu| gpu.queue().upload(address, source))
    }

    /// Fails if a kernel has, since the bytes would then mean nothing.
    pub fn download(&mut self, address: u64, target: &mut [u8]) -> Result<(), Failure> {
        if target.is_empty() {
            return Ok(());
        }
        self.check_status()?;
        self.fetch(address, target)
    }

    pub fn launch(&mut self, index: usize, groups: u64, threads: u64, words: &[u64]) -> Result<(), Failure> {
        if groups == 0 {
            return Ok(());
        }
        let Kernel { can_fail, prints, .. } = self.program.metadata().kernels[index];
        self.driver.prepare(index)?;
        if self.is_timed {
            self.driver.mark(Mark::Start)?;
        }
        let status = self.status;
        self.queue().launch(index, groups, threads, status, words)?;
        self.profile.kernel_launches += 1;
        self.may_have_failed |= can_fail;
        if self.is_timed {
            self.driver.mark(Mark::End)?;
        }
        if let Some(ring) = self.ring.as_mut().filter(|_| prints) {
            ring.drain(self.driver.as_mut(), &self.program.metadata().messages, print_lines)?;
        }
        if let Some(log) = self.log.as_ref().filter(|_| prints) {
            print_lines(&log.drain(self.driver.as_mut(), &self.program.metadata().messages)?);
        }
        if self.is_timed {
            self.profile.kernel_seconds += self.driver.seconds_between_marks()?;
        }
        if self.profile.kernel_launches.is_multiple_of(LAUNCHES_BETWEEN_CHECKS) { self.check_status() } else { Ok(()) }
    }

    /// Reports a kernel's failure, once, and clears it. Costs nothing unless one is possible.
    pub fn check_status(&mut self) -> Result<(), Failure> {
        if !std::mem::take(&mut self.may_have_failed) {
            return Ok(());
        }
        let mut failed = [0; 8];
        self.fetch(self.status + 8 * status::FAILED, &mut failed)?;
        let Some(index) = word(&failed).checked_sub(1) else { return Ok(()) };
        self.zero(self.status + 8 * status::FAILED, 8)?;
        let message = self.program.metadata().messages.get(index as usize).cloned();
        let message = message.ok_or_else(|| Failure::Device("a kernel wrote outside its arrays".into()))?;
        let mut values = vec![0; 8 * message.types.len()];
        if !values.is_empty() {
            self.fetch(self.status + 8 * status::VALUES, &mut values)?;
        }
        Err(message.failure(&values.chunks(8).map(word).collect::<Vec<_>>()))
    }

    /// Waits for all that is queued, and reports any failure in it.
    pub fn finish(&mut self) -> Result<(), Failure> {
        self.stopwatch.as_mut().map_or(Ok(()), |stopwatch| stopwatch.stop(self.driver.as_mut()))?;
        self.check_status()?;
        self.driver.wait()
    }

    /// Flushes the L2 cache, and times what follows up to [`Gpu::finish`]. The flush is only queued, so the host
    /// runs ahead of the GPU, as it would in a stream of calls.
    pub fn start_stopwatch(&mut self, results: usize) -> Result<(), Failure> {
        let target = match self.flush_target {
            Some(address) => address,
            None => *self.flush_target.insert(self.driver.allocate(FLUSH_BYTES)?),
        };
        self.driver.zero(target, FLUSH_BYTES)?;
        self.stopwatch = Some(Stopwatch::start(self.driver.as_mut(), results)?);
        Ok(())
    }

    pub fn read_stopwatch(&mut self) -> Result<f64, Failure> {
        self.stopwatch.take().map_or(Ok(0.0), |stopwatch| stopwatch.seconds(self.driver.as_mut()))
    }

    fn prepare_status(&mut self) -> Result<(), Failure> {
        let metadata = self.program.metadata();
        let values = metadata.messages.iter().map(|message| message.types.len() as u64).max().unwrap_or(0);
        let prints = metadata.kernels.iter().any(|kernel| kernel.prints);
        let bytes = 8 * (status::VALUES + values);
        let ring = if prints { Ring::new(self.driver.as_mut(), values)? } else { None };
        let has_log = prints && ring.is_none();
        self.status = self.driver.allocate(bytes + if has_log { log::BYTES } else { 0 })?;
        self.bytes_in_use = size_class(bytes);
        self.driver.zero(self.status, bytes)?;
        if let Some((ring, address)) = ring {
            self.driver.upload(self.status + 8 * status::RING, &address.to_le_bytes())?;
            self.ring = Some(ring);
        }
        self.log = has_log.then(|| Log::new(self.driver.as_mut(), self.status, values)).transpose()?;
        Ok(())
    }

    fn allocate_fresh(&mut self, class: u64, keep: u64) -> Result<u64, Failure> {
        self.pool.evict(keep).into_iter().try_for_each(|address| self.driver.free(address))?;
        self.driver.allocate(class)
    }

    /// The driver, for work that the stopwatch counts.
    fn queue(&mut self) -> &mut dyn Driver {
        self.stopwatch.iter_mut().for_each(Stopwatch::resume);
        self.driver.as_mut()
    }

    fn fetch(&mut self, address: u64, target: &mut [u8]) -> Result<(), Failure> {
        self.profile.transfers_to_host += 1;
        self.profile.bytes_to_host += target.len() as u64;
        self.transfer(|gpu| match &mut gpu.stopwatch {
            Some(stopwatch) => stopwatch.download(gpu.driver.as_mut(), address, target),
            None => gpu.driver.download(address, target),
        })
    }

    fn transfer(&mut self, copy: impl FnOnce(&mut Self) -> Result<(), Failure>) -> Result<(), Failure> {
        if !self.is_timed {
            return copy(self);
        }
        self.driver.wait()?;
        let start = Instant::now();
        copy(self)?;
        self.driver.wait()?;
        self.profile.transfer_seconds += start.elapsed().as_secs_f64();
        Ok(())
    }
}
