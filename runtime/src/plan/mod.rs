//! Execution plans: a program on chosen devices, with arrays that stay there between calls.
//!
//! All that a plan is asked to do happens in the order of asking. A submitted call runs on the [`queue`]'s thread.
//! Anything else waits for the calls submitted before it, and then runs on the caller's.

mod array;
mod calls;
mod input;
mod origin;
mod queue;
#[cfg(test)]
mod tests;
mod trials;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use hetc_abi::Failure;

use crate::call::{Memory, Resident};
use crate::threads::{Apart, lock};
use crate::{Device, Profile, Program, Transfers};
pub use array::{DeviceArray, Loan};
pub use calls::Value;
pub use input::Input;
use queue::Queue;
pub use queue::Submitted;

/// Cheap to clone. Threads may share it.
#[derive(Clone)]
pub struct Plan(Arc<Shared>);

struct Shared {
    program: Program,
    /// Calls hold it for reading.
    setting: Apart<RwLock<Setting>>,
    is_closed: AtomicBool,
    is_timed: AtomicBool,
    profile: Apart<Mutex<Profile>>,
    queue: Queue,
    arrays_made: Apart<AtomicU64>,
    /// Those since the device's table was last used. So making or dropping an array waits for no call.
    changes: Apart<Mutex<Vec<Change>>>,
}

/// The number of an array that was made, or with `None` dropped.
type Change = (u64, Option<Box<Resident>>);

struct Setting {
    devices: String,
    memory_limit: Option<u64>,
    /// `None` before the first use, and after the last.
    device: Option<Device>,
}

impl Plan {
    /// `devices` is what `--device` takes.
    pub fn open(program: &Program, devices: &str, memory_limit: Option<u64>) -> Result<Self, Failure> {
        let device = Some(open_device(program, devices, memory_limit)?);
        Ok(Self::with(program, Setting { devices: devices.into(), memory_limit, device }))
    }

    /// On `auto`, which loads no driver unless the plan is used before it is moved.
    pub fn automatic(program: &Program) -> Self {
        Self::with(program, Setting { devices: "auto".into(), memory_limit: None, device: None })
    }

    pub fn program(&self) -> &Program {
        &self.0.program
    }

    /// Where its arrays live: never `auto`.
    pub fn device(&self) -> Result<String, Failure> {
        self.on_device(|device| Ok(device.label.clone()))
    }

    /// The arrays come along. A failure keeps the earlier choice, as it does below.
    pub fn move_to(&self, devices: &str) -> Result<(), Failure> {
        self.reopen(|setting| (devices.into(), setting.memory_limit))
    }

    pub fn limit_memory(&self, memory_limit: Option<u64>) -> Result<(), Failure> {
        self.reopen(|setting| (setting.devices.clone(), memory_limit))
    }

    /// Waits for all submitted calls, and reports the first failure among them that no wait has reported.
    pub fn wait(&self) -> Result<(), Failure> {
        self.check_open()?;
        self.0.queue.drain();
        self.0.queue.take_unreported().map_or(Ok(()), Err)
    }

    /// Whether profiles have times too, which cost a little at every launch.
    pub fn time_kernels(&self, is_timed: bool) -> Result<(), Failure> {
        self.0.queue.drain();
        self.0.is_timed.store(is_timed, Relaxed);
        self.check_open()
    }

    /// All that the plan did since this was last called.
    pub fn take_profile(&self) -> Result<Profile, Failure> {
        self.0.queue.drain();
        let (device, profile) = (self.device()?, std::mem::take(&mut *lock(&self.0.profile)));
        Ok(if profile.device.is_empty() { Profile { device, ..profile } } else { profile })
    }

    /// Waits for its calls, and frees its device and its arrays, apart from what a [`Loan`] still needs.
    pub fn close(&self) {
        if self.check_process().is_err() {
            return;
        }
        self.0.queue.drain();
        self.0.is_closed.store(true, Relaxed);
        self.0.queue.drain();
        let mut setting = self.0.setting.write().unwrap_or_else(PoisonError::into_inner);
        let Some(device) = &setting.device else { return };
        if let Ok(mut memory) = self.memory(device) {
            let (residents, mut gpu) = memory.residents();
            let unshared = residents.extract_if(.., |_, resident| !resident.is_lent());
            unshared.for_each(|(_, resident)| resident.storage.free(gpu.as_deref_mut()));
        }
        if !lock(&device.residents).values().any(Resident::is_lent) {
            setting.device = None;
        }
        crate::host::trim();
    }

    fn with(program: &Program, setting: Setting) -> Self {
        Self(Arc::new(Shared {
            program: program.clone(),
            setting: Apart(setting.into()),
            is_closed: false.into(),
            is_timed: false.into(),
            profile: Apart::default(),
            queue: Queue::default(),
            arrays_made: Apart::default(),
            changes: Apart::default(),
        }))
    }

    /// Comes before any lock, which a thread of the parent may have held.
    fn check_process(&self) -> Result<(), Failure> {
        let problem = "the plan had submitted calls before this process was forked: open another";
        if self.0.queue.origin.is_inherited() { Err(Failure::BadInput(problem.into())) } else { Ok(()) }
    }

    fn check_open(&self) -> Result<(), Failure> {
        self.check_process()?;
        if self.0.is_closed.load(Relaxed) { Err(Failure::BadInput("the plan is closed".into())) } else { Ok(()) }
    }

    fn on_device<T>(&self, action: impl FnOnce(&Device) -> Result<T, Failure>) -> Result<T, Failure> {
        self.check_process()?;
        loop {
            let setting = self.0.setting.read().unwrap_or_else(PoisonError::into_inner);
            self.check_open()?;
            if let Some(device) = &setting.device {
                return action(device);
            }
            drop(setting);
            let mut setting = self.0.setting.write().unwrap_or_else(PoisonError::into_inner);
            if setting.device.is_none() && self.check_open().is_ok() {
                setting.device = Some(open_device(&self.0.program, &setting.devices, setting.memory_limit)?);
            }
        }
    }

    /// A hold on the device, whose table of arrays is up to date.
    fn memory<'a>(&self, device: &'a Device) -> Result<Memory<'a>, Failure> {
        let mut memory = Memory::new(device, self.0.is_timed.load(Relaxed))?;
        let (residents, mut gpu) = memory.residents();
        let changes = std::mem::take(&mut *lock(&self.0.changes));
        for (number, made) in changes {
            let dropped = match made {
                Some(resident) => residents.insert(number, *resident),
                None => residents.remove(&number),
            };
            dropped.into_iter().for_each(|resident| resident.storage.free(gpu.as_deref_mut()));
        }
        Ok(memory)
    }

    /// Frees the arrays that were dropped, unless a call is running or queued, which will then do it.
    fn tidy(&self) {
        if !self.0.queue.is_idle() {
            return;
        }
        let Ok(setting) = self.0.setting.try_read() else { return };
        let is_due = |device: &&Device| !lock(&self.0.changes).is_empty() && device.residents.try_lock().is_ok();
        if let Some(device) = setting.device.as_ref().filter(is_due) {
            let _ = self.memory(device);
        }
    }

    /// Adds what the GPU did during this hold to the profile.
    fn count_copies(&self, memory: &mut Memory) -> Result<(), Failure> {
        let Some(gpu) = memory.gpu() else { return Ok(()) };
        if self.0.is_timed.load(Relaxed) {
            gpu.read_times()?;
        }
        lock(&self.0.profile).add(&gpu.profile());
        Ok(())
    }

    fn reopen(&self, choose: impl FnOnce(&Setting) -> (String, Option<u64>)) -> Result<(), Failure> {
        self.check_process()?;
        self.0.queue.drain();
        let mut setting = self.0.setting.write().unwrap_or_else(PoisonError::into_inner);
        self.check_open()?;
        let (devices, memory_limit) = choose(&setting);
        if setting.device.is_some() && (&devices, memory_limit) == (&setting.devices, setting.memory_limit) {
            return Ok(());
        }
        let device = open_device(&self.0.program, &devices, memory_limit)?;
        if let Some(old) = &setting.device {
            let mut memory = self.memory(old)?;
            let (residents, mut gpu) = memory.residents();
            residents.values_mut().try_for_each(|resident| resident.leave_device(gpu.as_deref_mut()))?;
            self.count_copies(&mut memory)?;
            *lock(&device.residents) = std::mem::take(memory.residents().0);
        }
        *setting = Setting { devices, memory_limit, device: Some(device) };
        Ok(())
    }
}

fn open_device(program: &Program, devices: &str, memory_limit: Option<u64>) -> Result<Device, Failure> {
    Device::open_all(program, &devices.parse().map_err(Failure::BadInput)?, Transfers::Planned, memory_limit)
}
