//! One call of an entry point: its arguments in, its results out, and all that it holds in between.

mod arguments;
mod functions;
mod memory;
mod residents;
mod results;
mod room;
mod schedule;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::time::Instant;

use hetc_abi::call::{Call, Entry};
use hetc_abi::{Array, Failure, Signature};
use smallvec::SmallVec;

use crate::buffer::Buffer;
use crate::gpu::Gpu;
use crate::layout::word;
use crate::threads::lock;
use crate::{Device, DeviceName, Profile};
pub use arguments::{Argument, Spare, bad_sizes, both_mutable, check_count, refuse, separate, size_words};
use functions::Shared;
use memory::Handle;
pub use memory::Memory;
pub use residents::{Owner, Resident, Residents, Storage};
use results::{Home, Returned};

/// A list with an item for each argument or axis. Allocating them all would take as long as the rest of a small call.
pub type Few<T> = SmallVec<[T; 4]>;

/// An entry point with its arguments. It may run many times; `mut` arguments then carry their values on,
/// unless they are restored.
/// Compiled code holds its address as a [`Call`], which is why it starts with one.
#[repr(C)]
pub struct Invocation<'a> {
    shared: Shared<'a>,
    /// Only the calling thread touches it.
    memory: RefCell<Memory<'a>>,
    pub device: &'a Device,
    signature: &'a Signature,
    code: Entry,
    is_timed: bool,
    argument_words: Vec<u64>,
    result_words: Vec<u64>,
    /// The arguments that are not by value.
    argument_buffers: Few<Handle>,
    mutable_arguments: Vec<Returned<'a>>,
}

/// An argument that fits its parameter.
pub enum Passed {
    Scalar(u64),
    Host(Box<Argument>),
    /// By its number among the device's residents.
    Resident(u64),
}

impl Passed {
    pub fn on_host(&mut self) -> Option<&mut Argument> {
        if let Self::Host(argument) = self { Some(argument) } else { None }
    }
}

impl<'a> Invocation<'a> {
    pub fn new(device: &'a Device, entry: usize, arguments: Vec<Argument>, is_timed: bool) -> Result<Self, Failure> {
        arguments::check(device.program.entry(entry).0, &arguments)?;
        let arguments = arguments.into_iter().map(|argument| Passed::Host(argument.into()));
        Self::with(Memory::new(device, is_timed)?, entry, arguments, is_timed)
    }

    pub fn with(
        mut memory: Memory<'a>,
        entry: usize,
        arguments: impl IntoIterator<Item = Passed>,
        is_timed: bool,
    ) -> Result<Self, Failure> {
        let device = memory.device;
        let (signature, code) = device.program.entry(entry);
        let mut argument_words = Vec::with_capacity(signature.parameters.iter().map(|it| 1 + it.sizes.len()).sum());
        let (mut argument_buffers, mut mutable_arguments) = (Few::new(), Vec::new());
        for (parameter, argument) in signature.parameters.iter().zip(arguments) {
            let (handle, shape, home) = match argument {
                Passed::Scalar(bits) => {
                    argument_words.push(bits);
                    continue;
                }
                Passed::Host(argument) if parameter.is_by_value() => {
                    argument_words.push(word(argument.memory.bytes()));
                    continue;
                }
                Passed::Host(argument) => {
                    let Argument { shape, memory: contents, home, .. } = *argument;
                    (memory.insert(Buffer::holding(contents)), shape.into(), home.map_or(Home::New, Home::Host))
                }
                Passed::Resident(number) => {
                    let (handle, (resident, _)) = (memory.admit(number)?, memory.resident(number)?);
                    let on_device = |range: Range<u64>| Home::Device { address: range.start, length: resident.length };
                    let home = resident.shared_device().map_or(Home::Resident, on_device);
                    (handle, Few::from_slice(&resident.shape), home)
                }
            };
            argument_buffers.push(handle);
            argument_words.push(handle.0);
            argument_words.extend_from_slice(&shape);
            if parameter.mutable {
                mutable_arguments.push(Returned { handle, element: &parameter.element, shape, home });
            }
        }
        let shared = Shared::new(device.program.metadata(), memory.gpu().as_deref(), is_timed);
        let (buffers, _, gpu) = memory.all_buffers();
        let bytes = buffers.filter(|buffer| !buffer.is_foreign()).map(|buffer| buffer.length()).sum::<u64>();
        if gpu.is_some_and(|gpu| !gpu.is_alone() || gpu.standing.limit.is_some() || bytes > gpu.budget()) {
            shared.start_scheduling();
        }
        Ok(Self {
            shared,
            memory: memory.into(),
            device,
            signature,
            code,
            is_timed,
            argument_words,
            result_words: vec![0; signature.results.iter().map(|output| 1 + output.rank).sum()],
            argument_buffers,
            mutable_arguments,
        })
    }

    /// Runs the entry point to its end, GPU included. The results stay where they were made.
    pub fn run(&mut self) -> Result<(), Failure> {
        self.run_then(Gpu::finish)
    }

    /// As `run`, but it waits for the GPU only if a kernel can fail.
    pub fn run_ahead(&mut self) -> Result<(), Failure> {
        self.run_then(Gpu::check_status)
    }

    fn as_call(&self) -> *mut Call {
        std::ptr::from_ref(self).cast::<Call>().cast_mut()
    }

    fn run_then(&mut self, finish: fn(&mut Gpu) -> Result<(), Failure>) -> Result<(), Failure> {
        let mut results = std::mem::take(&mut self.result_words);
        // SAFETY: the words follow the entry point's signature, and the code changes the call only through cells.
        unsafe { (self.code)(self.as_call(), self.argument_words.as_ptr(), results.as_mut_ptr()) };
        self.result_words = results;
        let on_gpu = self.memory.get_mut().gpu().map_or(Ok(()), finish);
        match (on_gpu, self.shared.take_failure()) {
            // A check that failed in a kernel came before whatever stopped the host.
            (Err(Failure::Device(_)) | Ok(()), Some(failure)) | (Err(failure), _) => Err(failure),
            (Ok(()), None) => Ok(()),
        }
    }

    /// Gives each `mut` argument these contents again, and waits until the device has them.
    pub fn restore(&mut self, originals: &[Array]) -> Result<(), Failure> {
        let (memory, is_scheduled) = (self.memory.get_mut(), self.shared.is_scheduled());
        for (argument, original) in self.mutable_arguments.iter().zip(originals) {
            memory.with(argument.handle, |buffer, gpu| buffer.restore(&original.bytes, is_scheduled, gpu))?;
        }
        memory.gpu().map_or(Ok(()), |gpu| gpu.synchronize())
    }

    /// Runs once more, with the arguments already on the device, and gives the seconds. The results are dropped.
    pub fn run_timed(&mut self) -> Result<f64, Failure> {
        let (memory, is_scheduled) = (self.memory.get_mut(), self.shared.is_scheduled());
        for &handle in &self.argument_buffers {
            memory.with(handle, |buffer, gpu| buffer.keep_on_device(is_scheduled, gpu))?;
        }
        // No one GPU's clock sees all of a scheduled call.
        memory
            .gpu()
            .filter(|_| !is_scheduled)
            .map_or(Ok(()), |gpu| gpu.start_stopwatch(self.signature.results.len()))?;
        let start = Instant::now();
        self.run()?;
        let wall_seconds = start.elapsed().as_secs_f64();
        let memory = self.memory.get_mut();
        memory.free_all_but(&self.argument_buffers);
        memory.gpu().filter(|_| !is_scheduled).map_or(Ok(wall_seconds), |gpu| gpu.read_stopwatch())
    }

    pub fn profile(&mut self) -> Result<Profile, Failure> {
        let on_cpu = || {
            let mut profile = Profile::new(DeviceName::Cpu);
            self.shared.forks.report(&mut profile, &self.device.program.metadata().workers);
            profile
        };
        let Some(gpu) = self.memory.get_mut().gpu() else { return Ok(on_cpu()) };
        if self.is_timed {
            gpu.read_times()?;
        }
        let mut profile = gpu.profile().into_owned();
        if gpu.group.has_cpu {
            profile.add_device(on_cpu());
        }
        Ok(Profile { device: self.device.label.clone(), ..profile })
    }

    /// Adds its profile to that of earlier calls. A plain call on one GPU need not make one.
    pub fn count(&mut self, total: &Mutex<Profile>) -> Result<(), Failure> {
        let Some(gpu) = self.memory.get_mut().gpu().filter(|gpu| gpu.is_alone() && !self.is_timed) else {
            return self.profile().map(|profile| lock(total).add(&profile));
        };
        let mut total = lock(total);
        total.add(&gpu.profile());
        total.device.clone_from(&self.device.label);
        Ok(())
    }
}

/// Whether the failure is a shortage of memory that a program with code for every loop's parts might not have.
pub fn lacks_parts(failure: &Failure) -> bool {
    matches!(failure, Failure::Device(message) if message.ends_with(schedule::LACKS_PARTS))
}

/// Turns a panic into a failure, where unwinding would reach C.
pub fn without_panic<T>(action: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    panic::catch_unwind(AssertUnwindSafe(action))
        .unwrap_or_else(|_| Err(Failure::Device("internal error in hetc's runtime".into())))
}
