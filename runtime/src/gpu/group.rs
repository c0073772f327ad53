//! Several devices behind one: the first GPU holds the others, and whatever waits or counts covers them all.

use std::borrow::Cow;

use hetc_abi::Failure;

use super::{Adapter, Gpu};
use crate::pool::size_class;
use crate::{DeviceName, Profile, threads};

/// A multiprocessor is taken to do the work of so many of the CPU's threads.
const THREADS_PER_PROCESSOR: u64 = 4;
/// Without a limit, this share of the memory is left to the driver, to other programs and to scratch arrays.
const RESERVE_DIVISOR: u64 = 8;

/// One of the devices that share a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    /// By its place among the GPUs.
    Gpu(usize),
    Cpu,
}

/// What decides a GPU's share of the work.
#[derive(Default)]
pub struct Standing {
    pub name: DeviceName,
    is_real: bool,
    memory_bytes: Option<u64>,
    pub limit: Option<u64>,
    /// The smallest block that the driver has refused in this call, when nothing idle was left.
    pub refused: Option<u64>,
}

/// What only the first GPU has.
#[derive(Default)]
pub struct Group {
    pub others: Vec<Gpu>,
    pub has_cpu: bool,
    /// Counts the rounds in which tasks start. Memory that the latest uses is not idle.
    pub round: u64,
}

impl Standing {
    pub fn new(name: DeviceName, adapter: &Adapter, limit: Option<u64>) -> Self {
        Self { name, is_real: adapter.is_real, memory_bytes: Some(adapter.memory_bytes), limit, refused: None }
    }
}

impl Gpu {
    /// The GPUs in order, and then the CPU if it was named.
    pub fn members(&self) -> Vec<Member> {
        (0..=self.group.others.len()).map(Member::Gpu).chain(self.group.has_cpu.then_some(Member::Cpu)).collect()
    }

    pub fn is_alone(&self) -> bool {
        self.group.others.is_empty() && !self.group.has_cpu
    }

    /// For what does not reach the driver.
    pub fn member(&mut self, index: usize) -> &mut Self {
        if index == 0 { self } else { &mut self.group.others[index - 1] }
    }

    pub fn with_member<T>(
        &mut self,
        index: usize,
        action: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Some(other) = index.checked_sub(1).map(|index| &mut self.group.others[index]) else { return action(self) };
        other.engine.driver().enter()?;
        let outcome = action(other);
        other.engine.driver().leave();
        outcome
    }

    /// Reports a kernel's failure, once, and clears it. Costs nothing unless one is possible.
    pub fn check_status(&mut self) -> Result<(), Failure> {
        self.on_each(Self::check_own_status)
    }

    /// Waits for all that is queued, and reports any failure in it.
    pub fn synchronize(&mut self) -> Result<(), Failure> {
        self.on_each(Self::synchronize_alone)
    }

    /// Adds the times to the profile of a call that has ended.
    pub fn read_times(&mut self) -> Result<(), Failure> {
        self.on_each(Self::read_own_times)
    }

    /// The counts so far.
    pub fn profile(&self) -> Cow<'_, Profile> {
        if self.is_alone() {
            return Cow::Borrowed(&self.profile);
        }
        let own = |gpu: &Self| Profile { device: gpu.standing.name.to_string(), ..gpu.profile.clone() };
        let mut all = Profile::default();
        std::iter::once(self).chain(&self.group.others).for_each(|gpu| all.add_device(own(gpu)));
        Cow::Owned(all)
    }

    /// A fixed guess at a member's speed. A measured one would make sums differ from run to run.
    pub fn weight(&mut self, member: Member) -> u64 {
        match member {
            Member::Gpu(index) if self.member(index).standing.is_real => {
                self.member(index).processors * THREADS_PER_PROCESSOR
            }
            _ => threads::count() as u64,
        }
    }

    /// The bytes that arrays should keep within.
    pub fn budget(&self) -> u64 {
        let usable = self.standing.memory_bytes.map_or(u64::MAX, |bytes| bytes - bytes / RESERVE_DIVISOR);
        usable.min(self.standing.limit.unwrap_or(u64::MAX)).saturating_sub(self.status_bytes)
    }

    /// What batches may take besides the bytes that each of them needs. Where those alone fill the budget, it is part of
    /// the reserve, since batches of a few rows would hardly ever end.
    pub fn room_beside(&self, bytes: u64) -> u64 {
        let all = self.standing.memory_bytes.unwrap_or(u64::MAX).min(self.standing.limit.unwrap_or(u64::MAX));
        self.budget().saturating_sub(bytes).max(all.saturating_sub(bytes.saturating_add(self.status_bytes)) / 2)
    }

    pub fn has_room_for(&self, bytes: u64) -> bool {
        (self.bytes_in_use - self.status_bytes).saturating_add(size_class(bytes)) <= self.budget()
    }

    /// The bytes that would be left under the limit, with a block of this class.
    pub fn left_under_limit(&self, class: u64) -> Result<u64, Failure> {
        let Some(limit) = self.standing.limit else { return Ok(u64::MAX) };
        let (free, name) = (limit.saturating_sub(self.bytes_in_use), self.standing.name);
        free.checked_sub(class).ok_or_else(|| {
            Failure::Device(format!(
                "out of device memory: cannot allocate {class} bytes on `{name}`, where {free} are free under the limit of {limit}"
            ))
        })
    }

    /// Copies between two GPUs' memories, or within one, if their driver can. Gives whether it did.
    pub fn copy_between(&mut self, source: (usize, u64), target: (usize, u64), bytes: u64) -> Result<bool, Failure> {
        let [Some(from), Some(_)] = [source.0, target.0].map(|index| {
            let gpu = self.member(index);
            gpu.engine.driver().peers().map(|peers| peers.identity())
        }) else {
            return Ok(false);
        };
        // Neither engine can order a command against the other's, so both are idle throughout.
        self.with_member(source.0, Self::synchronize_alone)?;
        self.with_member(target.0, |gpu| {
            gpu.engine.wait()?;
            gpu.profile.bytes_between_devices += bytes;
            let peers = gpu.engine.driver().peers();
            peers.map_or(Ok(false), |peers| peers.pull(target.1, from, source.1, bytes).map(|()| true))
        })
    }

    /// Lets large downloads go on beside later uploads, unless another device could read their targets.
    ///
    /// # Safety
    /// Until [`Gpu::catch_up`] returns, those targets stay, and are used only as the sources of uploads.
    pub unsafe fn let_downloads_lag(&mut self) {
        if self.is_alone() {
            unsafe { self.engine.let_downloads_lag() }
        }
    }

    pub fn catch_up(&mut self) -> Result<(), Failure> {
        self.engine.catch_up()
    }

    /// It goes on after a failure, which must not be left for a later call to find.
    pub(super) fn on_each(&mut self, action: impl Fn(&mut Self) -> Result<(), Failure>) -> Result<(), Failure> {
        let mut outcome = action(self);
        for index in 1..=self.group.others.len() {
            outcome = outcome.and(self.with_member(index, &action));
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::entries::{on_mock, stepper};

    #[test]
    fn batches_have_room_beside_an_array_that_fills_the_budget() {
        let (device, _) = on_mock(&stepper());
        let mut gpu = device.gpu.as_ref().unwrap().lock().unwrap();
        gpu.standing.memory_bytes = Some(80 << 30);
        assert_eq!(gpu.room_beside(0), gpu.budget());
        assert!((3 << 30..4 << 30).contains(&gpu.room_beside(72 << 30)));
        gpu.standing.limit = Some(1 << 30);
        assert_eq!([gpu.room_beside(0), gpu.room_beside(1 << 30)], [gpu.budget(), 0]);
    }
}
