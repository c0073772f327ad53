//! One call of an entry point: its arguments in, its results out, and all that it holds in between.

mod arguments;
mod functions;
mod memory;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};

use std::time::Instant;

use hetc_abi::call::{Call, Entry};
use hetc_abi::{Array, Element, Failure, Signature};

use crate::buffer::{Borrowed, Buffer, HostMemory};
use crate::layout::word;
use crate::{Device, Profile};
pub use arguments::{Argument, Spare, borrow_arguments, size_words};
use functions::Shared;
use memory::{Handle, Memory};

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
    argument_words: Vec<u64>,
    result_words: Vec<u64>,
    /// The arguments that are not by value.
    argument_buffers: Vec<Handle>,
    mutable_arguments: Vec<Returned<'a>>,
}

/// A buffer whose contents go to the caller.
#[derive(Clone)]
struct Returned<'a> {
    handle: Handle,
    element: &'a Element,
    shape: Vec<u64>,
    /// Where the caller expects it, if the caller keeps the memory.
    home: Option<Borrowed>,
}

impl<'a> Invocation<'a> {
    pub fn new(device: &'a Device, entry: &str, arguments: Vec<Argument>, is_timed: bool) -> Result<Self, Failure> {
        let (signature, code) = device.program.entry(entry)?;
        arguments::check(signature, &arguments)?;
        let mut memory = Memory::new(device, is_timed)?;
        let (mut argument_words, mut argument_buffers, mut mutable_arguments) = (Vec::new(), Vec::new(), Vec::new());
        for (parameter, Argument { shape, memory: contents, .. }) in signature.parameters.iter().zip(arguments) {
            if parameter.is_by_value() {
                argument_words.push(word(contents.bytes()));
                continue;
            }
            let home = if let HostMemory::Borrowed(borrowed) = contents { Some(borrowed) } else { None };
            let handle = memory.insert(Buffer::holding(contents));
            argument_buffers.push(handle);
            argument_words.push(handle.0);
            argument_words.extend(&shape);
            if parameter.mutable {
                mutable_arguments.push(Returned { handle, element: &parameter.element, shape, home });
            }
        }
        Ok(Self {
            shared: Shared::new(device.program.metadata(), memory.gpu().as_deref(), is_timed),
            memory: memory.into(),
            device,
            signature,
            code,
            argument_words,
            result_words: vec![0; signature.results.iter().map(|output| 1 + output.rank).sum()],
            argument_buffers,
            mutable_arguments,
        })
    }

    /// Runs the entry point to its end, GPU included. The results stay where they were made.
    pub fn run(&mut self) -> Result<(), Failure> {
        let mut results = std::mem::take(&mut self.result_words);
        let call = std::ptr::from_ref(self).cast::<Call>().cast_mut();
        // SAFETY: the words follow the entry point's signature, and the code changes the call only through cells.
        unsafe { (self.code)(call, self.argument_words.as_ptr(), results.as_mut_ptr()) };
        self.result_words = results;
        let on_gpu = self.memory.get_mut().gpu().map_or(Ok(()), |gpu| gpu.finish());
        match (on_gpu, self.shared.take_failure()) {
            // A check that failed in a kernel came before whatever stopped the host.
            (Err(Failure::Device(_)) | Ok(()), Some(failure)) | (Err(failure), _) => Err(failure),
            (Ok(()), None) => Ok(()),
        }
    }

    /// Gives each `mut` argument these contents again, and waits until the device has them.
    pub fn restore(&mut self, originals: &[Array]) -> Result<(), Failure> {
        let memory = self.memory.get_mut();
        for (argument, original) in self.mutable_arguments.iter().zip(originals) {
            memory.with(argument.handle, |buffer, gpu| buffer.restore(&original.bytes, gpu))?;
        }
        memory.gpu().map_or(Ok(()), |gpu| gpu.synchronize())
    }

    /// Runs once more, with the arguments already on the device, and gives the seconds. The results are dropped.
    pub fn run_timed(&mut self) -> Result<f64, Failure> {
        let memory = self.memory.get_mut();
        for &handle in &self.argument_buffers {
            memory.with(handle, |buffer, gpu| buffer.keep_on_device(gpu))?;
        }
        memory.gpu().map_or(Ok(()), |gpu| gpu.start_stopwatch(self.signature.results.len()))?;
        let start = Instant::now();
        self.run()?;
        let wall_seconds = start.elapsed().as_secs_f64();
        let memory = self.memory.get_mut();
        memory.free_all_but(&self.argument_buffers);
        memory.gpu().map_or(Ok(wall_seconds), |gpu| gpu.read_stopwatch())
    }

    /// After a successful run: the results, then each `mut` argument that does not lie in the caller's memory.
    pub fn take_results(&mut self) -> Result<Vec<Array>, Failure> {
        let mut words = self.result_words.iter().copied();
        let results = self.signature.results.iter().map(|output| {
            let handle = Handle(words.next().unwrap_or_default());
            let shape = words.by_ref().take(output.rank).collect();
            (output.is_by_value(), Returned { handle, element: &output.element, shape, home: None })
        });
        let all: Vec<_> =
            results.chain(self.mutable_arguments.iter().map(|returned| (false, returned.clone()))).collect();
        let buffers = || all.iter().filter(|(is_by_value, _)| !is_by_value).map(|(_, returned)| returned);
        let memory = self.memory.get_mut();
        memory.free_all_but(&buffers().map(|returned| returned.handle).collect::<Vec<_>>());
        // A caller's memory may hold another value by now, so all move out before any moves home.
        buffers().try_for_each(|it| memory.with(it.handle, |buffer, _| buffer.leave_borrowed_memory(it.home)))?;
        let mut arrays = Vec::new();
        for (is_by_value, Returned { handle, element, shape, home }) in all {
            match (element, home) {
                (&Element::Scalar(scalar), _) if is_by_value => {
                    arrays.push(Array::scalar(scalar, handle.0)?);
                }
                (_, Some(home)) => memory.with(handle, |buffer, gpu| buffer.store_at(home, gpu))?,
                (_, None) => {
                    let length = Array::size_in_bytes(element, &shape);
                    let bytes = memory.with(handle, |buffer, gpu| buffer.take_bytes(length, gpu))?;
                    arrays.push(Array { element: element.clone(), shape, bytes });
                }
            }
        }
        Ok(arrays)
    }

    pub fn profile(&mut self) -> Result<Profile, Failure> {
        let mut profile = Profile::default();
        match self.memory.get_mut().gpu() {
            Some(gpu) => profile = gpu.read_times().map(|()| gpu.profile().clone())?,
            None => self.shared.forks.report(&mut profile, &self.device.program.metadata().workers),
        }
        Ok(Profile { device: self.device.name().to_string(), ..profile })
    }
}

/// Turns a panic into a failure, where unwinding would reach C.
pub fn without_panic<T>(action: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    panic::catch_unwind(AssertUnwindSafe(action))
        .unwrap_or_else(|_| Err(Failure::Device("internal error in hetc's runtime".into())))
}
