//! What every GPU needs above its engine: pooled memory, the status block, printing, counting and timing.

mod adapter;
pub mod cuda;
mod driver;
mod engine;
mod group;
mod log;
mod managed;
#[cfg(test)]
pub mod mock;
mod opencl;
mod ring;
mod stopwatch;
#[cfg(test)]
mod tests;
mod vulkan;

use hetc_abi::call::status;
use hetc_abi::{Arch, Failure, Kernel};
use std::collections::BTreeMap;

use crate::layout::word;
use crate::output::print_lines;
use crate::pool::{Pool, SLACK, size_class};
use crate::{Profile, Program, Transfers};
pub use adapter::{Adapter, Api};
use driver::{Driver, Launch};
use engine::{Engine, SMALL_COPY};
use group::Group;
pub use group::{Member, Standing};
use log::Log;
use managed::Managed;
use ring::Ring;
use stopwatch::Stopwatch;

/// In the order in which `auto` prefers them.
pub const APIS: &[Api] = &[cuda::API, vulkan::API, opencl::API];

/// A host loop that never synchronises still learns of a failure within this many launches.
const LAUNCHES_BETWEEN_CHECKS: u64 = 1024;
/// Several times any GPU's L2 cache.
const FLUSH_BYTES: u64 = 256 << 20;

pub struct Gpu {
    pub standing: Standing,
    pub group: Group,
    engine: Engine,
    program: Program,
    transfers: Transfers,
    /// Present for unified transfers.
    managed: Option<Managed>,
    processors: u64,
    arch: Arch,
    matrices: u64,
    pool: Pool<u64>,
    bytes_in_use: u64,
    /// For each block in use that is of a larger class than was asked for, by how much.
    surplus: BTreeMap<u64, u64>,
    status: u64,
    status_bytes: u64,
    /// Where any kernel prints, one of these two is present.
    ring: Option<Ring>,
    log: Option<Log>,
    flush_target: Option<u64>,
    /// Whether a kernel that can fail was queued since the status was last read.
    may_have_failed: bool,
    /// The counts of the current call.
    profile: Profile,
    stopwatch: Option<Stopwatch>,
}

impl Gpu {
    pub fn new(mut driver: Box<dyn Driver>, program: &Program, transfers: Transfers) -> Result<Self, Failure> {
        driver.enter()?;
        let mut gpu = Self {
            standing: Standing::default(),
            group: Group::default(),
            processors: driver.processors(),
            arch: driver.arch(),
            matrices: driver.matrices(),
            engine: Engine::new(driver, program)?,
            program: program.clone(),
            transfers,
            managed: None,
            pool: Pool::new(),
            bytes_in_use: 0,
            surplus: BTreeMap::new(),
            status: 0,
            status_bytes: 0,
            ring: None,
            log: None,
            flush_target: None,
            may_have_failed: false,
            profile: Profile::default(),
            stopwatch: None,
        };
        let prepared = gpu.prepare_status().and_then(|()| {
            gpu.managed = (transfers == Transfers::Unified).then(|| Managed::new(gpu.engine.driver())).transpose()?;
            Ok(())
        });
        gpu.end();
        prepared.map(|()| gpu)
    }

    pub fn transfers(&self) -> Transfers {
        self.transfers
    }

    /// Starts a call on this thread. [`Gpu::end`] must follow.
    pub fn begin(&mut self, is_timed: bool) -> Result<(), Failure> {
        self.on_each(|gpu| {
            gpu.profile = Profile::default();
            gpu.note_peaks();
            (gpu.stopwatch, gpu.standing.refused) = (None, None);
            gpu.engine.set_timed(is_timed);
            Ok(())
        })?;
        self.engine.driver().enter()
    }

    pub fn end(&mut self) {
        self.engine.driver().leave();
    }

    pub fn arch(&self) -> Arch {
        self.arch
    }

    pub fn matrices(&self) -> u64 {
        self.matrices
    }

    pub fn processors(&self) -> u64 {
        self.processors
    }

    fn read_own_times(&mut self) -> Result<(), Failure> {
        let (timeline, kernels) = (self.engine.take_timeline()?, &self.program.metadata().kernels);
        self.profile.set_times(timeline, |number| (kernels[number].file.clone(), kernels[number].line));
        Ok(())
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        let class = size_class(bytes);
        let left = self.left_under_limit(class)?;
        // The newest block is likeliest to be in the cache, but an upload into it would wait for its last kernel.
        let pooled = if self.engine.is_copying() { self.pool.take_oldest(class) } else { self.pool.take(class) };
        let address = match pooled.or_else(|| self.take_larger(class)) {
            Some(address) => address,
            None => self.allocate_fresh(class, SLACK.min(left)).or_else(|_| self.allocate_fresh(class, 0))?,
        };
        self.engine.assign(address, bytes);
        self.bytes_in_use += class;
        self.note_peaks();
        Ok(address)
    }

    /// Not under a limit, which the surplus would count against.
    fn take_larger(&mut self, class: u64) -> Option<u64> {
        let (larger, address) = self.standing.limit.is_none().then(|| self.pool.take_larger(class))??;
        self.surplus.insert(address, larger - class);
        Some(address)
    }

    fn note_peaks(&mut self) {
        let held = self.bytes_in_use + self.surplus.values().sum::<u64>() + self.pool.bytes();
        self.profile.peak_device_bytes = self.profile.peak_device_bytes.max(self.bytes_in_use);
        self.profile.peak_held_bytes = self.profile.peak_held_bytes.max(held);
    }

    /// Queued kernels may still use the memory, since its next user queues behind them.
    pub fn free(&mut self, address: u64, bytes: u64) {
        self.bytes_in_use -= size_class(bytes);
        self.pool.put(size_class(bytes) + self.surplus.remove(&address).unwrap_or(0), address);
    }

    pub fn wait_for_others(&mut self) -> Result<(), Failure> {
        self.engine.wait()?;
        self.engine.driver().wait_for_others()
    }

    /// Lets commands use memory that another library also uses, until `dismiss_foreign`.
    pub fn admit_foreign(&mut self, address: u64, bytes: u64) -> Result<(), Failure> {
        self.wait_for_others().map(|()| self.engine.assign(address, bytes))
    }

    pub fn dismiss_foreign(&mut self, address: u64) {
        // If the wait fails, so will the device's next use.
        let _ = self.engine.forget(address);
    }

    pub fn with_foreign(
        &mut self,
        address: u64,
        bytes: u64,
        action: impl FnOnce(&mut Self) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.admit_foreign(address, bytes)?;
        action(self).and(self.engine.forget(address))
    }

    pub fn zero(&mut self, address: u64, bytes: u64) -> Result<(), Failure> {
        if bytes == 0 { Ok(()) } else { self.queue().zero(address, bytes) }
    }

    pub fn upload(&mut self, address: u64, source: &[u8]) -> Result<(), Failure> {
        if source.is_empty() {
            return Ok(());
        }
        if let Some(managed) = self.managed.as_mut() {
            self.engine.wait()?;
            return managed.part(address, source.len()).map(|part| part.copy_from_slice(source));
        }
        self.profile.transfers_to_device += u64::from(self.queue().upload(address, source)?);
        self.profile.bytes_to_device += source.len() as u64;
        Ok(())
    }

    /// Fails if a kernel has, since the bytes would then mean nothing.
    pub fn download(&mut self, address: u64, target: &mut [u8]) -> Result<(), Failure> {
        if target.is_empty() {
            return Ok(());
        }
        if self.managed.is_some() {
            self.synchronize_alone()?;
        }
        if let Some(managed) = self.managed.as_mut() {
            return managed.part(address, target.len()).map(|part| target.copy_from_slice(part));
        }
        if !self.may_have_failed || target.len() > SMALL_COPY {
            self.check_own_status()?;
            return self.fetch(&mut [(address, target)]);
        }
        // A loop that reads a scalar at each step waits once for both.
        let mut failed = [0; 8];
        self.may_have_failed = false;
        self.fetch(&mut [(self.status + 8 * status::FAILED, &mut failed), (address, target)])?;
        self.report(failed)
    }

    pub fn launch(&mut self, kernel: usize, groups: u64, threads: u64, words: &[u64]) -> Result<(), Failure> {
        if groups == 0 {
            return Ok(());
        }
        let Kernel { can_fail, prints, .. } = self.program.metadata().kernels[kernel];
        let launch = Launch { kernel, groups, threads, status: self.status, words: words.to_vec() };
        self.queue().launch(launch)?;
        self.profile.kernel_launches += 1;
        self.may_have_failed |= can_fail;
        if let Some(ring) = self.ring.as_mut().filter(|_| prints) {
            ring.drain(&mut self.engine, &self.program.metadata().messages, print_lines)?;
        }
        if let Some(log) = self.log.as_ref().filter(|_| prints) {
            print_lines(&log.drain(&mut self.engine, &self.program.metadata().messages)?);
        }
        if self.profile.kernel_launches.is_multiple_of(LAUNCHES_BETWEEN_CHECKS) {
            self.check_own_status()
        } else {
            Ok(())
        }
    }

    fn check_own_status(&mut self) -> Result<(), Failure> {
        if !std::mem::take(&mut self.may_have_failed) {
            return Ok(());
        }
        let mut failed = [0; 8];
        self.fetch(&mut [(self.status + 8 * status::FAILED, &mut failed)])?;
        self.report(failed)
    }

    fn synchronize_alone(&mut self) -> Result<(), Failure> {
        let checked = self.check_own_status();
        checked.and(self.engine.wait())
    }

    /// As `synchronize`, at the end of a call.
    pub fn finish(&mut self) -> Result<(), Failure> {
        self.stopwatch.as_mut().map_or(Ok(()), |stopwatch| stopwatch.stop(&mut self.engine))?;
        self.synchronize()
    }

    /// Flushes the L2 cache, and times what follows up to [`Gpu::finish`]. The flush is only queued, so the host
    /// runs ahead of the GPU, as it would in a stream of calls.
    pub fn start_stopwatch(&mut self, results: usize) -> Result<(), Failure> {
        let target = match self.flush_target {
            Some(address) => address,
            None => *self.flush_target.insert(self.engine.allocate(FLUSH_BYTES)?),
        };
        self.engine.zero(target, FLUSH_BYTES)?;
        self.stopwatch = Some(Stopwatch::start(&mut self.engine, results)?);
        Ok(())
    }

    pub fn read_stopwatch(&mut self) -> Result<f64, Failure> {
        self.stopwatch.take().map_or(Ok(0.0), |stopwatch| stopwatch.seconds(&mut self.engine))
    }

    fn prepare_status(&mut self) -> Result<(), Failure> {
        let metadata = self.program.metadata();
        let values = metadata.messages.iter().map(|message| message.types.len() as u64).max().unwrap_or(0);
        let prints = metadata.kernels.iter().any(|kernel| kernel.prints);
        let bytes = 8 * (status::VALUES + values);
        let ring = if prints { Ring::new(self.engine.driver(), values)? } else { None };
        let has_log = prints && ring.is_none();
        self.status = self.engine.allocate(bytes + if has_log { log::BYTES } else { 0 })?;
        (self.bytes_in_use, self.status_bytes) = (size_class(bytes), size_class(bytes));
        self.engine.zero(self.status, bytes)?;
        if let Some((ring, address)) = ring {
            self.engine.upload(self.status + 8 * status::RING, &address.to_le_bytes())?;
            self.ring = Some(ring);
        }
        self.log = has_log.then(|| Log::new(&mut self.engine, self.status, values)).transpose()?;
        self.engine.wait()
    }

    fn report(&mut self, failed: [u8; 8]) -> Result<(), Failure> {
        let Some(index) = word(&failed).checked_sub(1) else { return Ok(()) };
        self.zero(self.status + 8 * status::FAILED, 8)?;
        let message = self.program.metadata().messages.get(index as usize).cloned();
        let message = message.ok_or_else(|| Failure::Device("a kernel wrote outside its arrays".into()))?;
        let mut values = vec![0; 8 * message.types.len()];
        if !values.is_empty() {
            self.fetch(&mut [(self.status + 8 * status::VALUES, &mut values)])?;
        }
        Err(message.failure(&values.chunks(8).map(word).collect::<Vec<_>>()))
    }

    fn allocate_fresh(&mut self, class: u64, keep: u64) -> Result<u64, Failure> {
        let outgrown = self.standing.limit.is_none().then(|| self.pool.take_outgrown(class)).flatten();
        for address in outgrown.into_iter().chain(self.pool.evict(keep)) {
            self.managed.iter_mut().for_each(|managed| managed.forget(address));
            self.engine.free(address)?;
        }
        match &mut self.managed {
            Some(managed) => managed.allocate(self.engine.driver(), class),
            None => self.engine.allocate(class),
        }
    }

    /// The engine, for work that the stopwatch counts.
    fn queue(&mut self) -> &mut Engine {
        self.stopwatch.iter_mut().for_each(Stopwatch::resume);
        &mut self.engine
    }

    fn fetch(&mut self, parts: &mut [(u64, &mut [u8])]) -> Result<(), Failure> {
        self.profile.transfers_to_host += parts.len() as u64;
        self.profile.bytes_to_host += parts.iter().map(|(_, target)| target.len() as u64).sum::<u64>();
        match &mut self.stopwatch {
            Some(stopwatch) => stopwatch.download(&mut self.engine, parts),
            None => self.engine.download(parts),
        }
    }
}
