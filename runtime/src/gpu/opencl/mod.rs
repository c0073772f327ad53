//! OpenCL 1.2, on one in-order queue. Each kernel is compiled when it is first launched.
//!
//! Each `unsafe` block here queues a command on objects that [`OpenCl`] owns.

mod build;
mod cards;
mod memory;
mod signals;

use std::collections::HashMap;
use std::{ptr, slice};

use hetc_abi::{Failure, KernelParameter, Target};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue, enqueue_fill_buffer};
use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::memory::ClMem;
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};

use super::Api;
use super::driver::{Command, Driver, Launch, Mark};
use crate::{DeviceName, Program};
use build::{Compiler, Sources};
use cards::{Card, cannot, cards};
use memory::{Memory, Window};

pub const API: Api = Api {
    device: DeviceName::OpenCl,
    adapters: || Ok(cards()?.iter().map(|card| card.adapter.clone()).collect()),
    open: |index, program| Ok(Box::new(OpenCl::open(index, program)?)),
};

/// The host runs no further ahead, since each queued command holds memory.
const MAX_QUEUED: usize = 1024;
/// Some drivers count a dispatch's threads in 32 bits.
const MAX_DISPATCH_THREADS: u64 = 1 << 30;
const MAX_GROUPS: u64 = i32::MAX as u64;
/// Where a kernel's own arguments start, after the status block and the first group's number.
const OWN_ARGUMENTS: u32 = 2;
/// What a mark fills.
const MARK_BYTES: u64 = 4;

struct OpenCl {
    name: DeviceName,
    card: &'static Card,
    program: Program,
    queue: CommandQueue,
    memory: Memory,
    compiler: Compiler,
    kernels: Vec<Option<Kernel>>,
    /// The commands since the last wait.
    queued: usize,
    windows: Vec<Window>,
    events: HashMap<usize, Event>,
    stamps: Vec<Event>,
    marks: [Option<Event>; 2],
    mark_target: u64,
}

impl OpenCl {
    fn open(index: u32, program: &Program) -> Result<Self, Failure> {
        let card = &cards()?[index as usize];
        #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
        let queue = CommandQueue::create_default(card.context()?, CL_QUEUE_PROFILING_ENABLE);
        let mut memory = Memory::new(card);
        Ok(Self {
            name: DeviceName::OpenCl(index),
            card,
            program: program.clone(),
            queue: queue.map_err(cannot("create a queue"))?,
            mark_target: memory.allocate(MARK_BYTES)?,
            memory,
            compiler: Compiler::default(),
            kernels: program.metadata().kernels.iter().map(|_| None).collect(),
            queued: 0,
            windows: Vec::new(),
            events: HashMap::new(),
            stamps: Vec::new(),
            marks: [None, None],
        })
    }

    /// Compiles a kernel, and gives it its tables for good.
    fn load(&mut self, index: usize) -> Result<Kernel, Failure> {
        let program = self.program.clone();
        let about = &program.metadata().kernels[index];
        self.card.adapter.admit(self.name, about)?;
        let mut parts = program.module(Target::OpenCl, index)?.splitn(3, |byte| *byte == 0);
        let [listed_name, alone, tables] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let listing = program.module(Target::OpenCl, self.kernels.len())?;
        let kernel = self.compiler.build(self.card, about, Sources { alone, listing, listed_name })?;
        if !tables.is_empty() {
            let address = self.allocate(tables.len() as u64)?;
            let (buffer, _) = self.memory.find(address)?;
            unsafe { self.queue.enqueue_write_buffer(buffer, CL_BLOCKING, 0, tables, &[]) }
                .map_err(cannot("copy to the device"))?;
            unsafe { kernel.set_arg(OWN_ARGUMENTS + about.parameters.len() as u32, &self.memory.argument(address)) }
                .map_err(cannot("pass a kernel its constants"))?;
        }
        Ok(kernel)
    }

    fn fill(&mut self, address: u64, bytes: u64) -> Result<Event, Failure> {
        let (buffer, offset) = self.memory.find(address)?;
        let (buffer, bytes) = (buffer.get(), bytes as usize);
        // The pattern's size must divide both, and a wider one is faster.
        let (zeros, width) = (0u32, 1 << (offset | bytes | 4).trailing_zeros());
        let (queue, pattern) = (self.queue.get(), ptr::from_ref(&zeros).cast());
        let event = unsafe { enqueue_fill_buffer(queue, buffer, pattern, width, offset, bytes, 0, ptr::null()) };
        event.map(Event::new).map_err(|code| cannot("clear memory")(code.into()))
    }

    fn launch(&mut self, launch: &Launch) -> Result<(), Failure> {
        let Launch { kernel: index, groups, threads, status, ref words } = *launch;
        let about = &self.program.metadata().kernels[index];
        let (file, line) = (&about.file, about.line);
        if groups > MAX_GROUPS {
            return Err(Failure::Device(format!(
                "{file}:{line}: this needs {groups} groups, and the limit is {MAX_GROUPS}"
            )));
        }
        let kernel = self.kernels[index].as_ref().expect("`prepare` comes first");
        let dispatch = || unsafe {
            kernel.set_arg(0, &self.memory.argument(status))?;
            for ((position, parameter), &word) in (OWN_ARGUMENTS..).zip(&about.parameters).zip(words) {
                match parameter {
                    KernelParameter::Buffer { .. } => kernel.set_arg(position, &self.memory.argument(word)),
                    KernelParameter::Scalar { bytes: 1 } => kernel.set_arg(position, &(word as u8)),
                    KernelParameter::Scalar { bytes: 2 } => kernel.set_arg(position, &(word as u16)),
                    KernelParameter::Scalar { bytes: 4 } => kernel.set_arg(position, &(word as u32)),
                    KernelParameter::Scalar { .. } => kernel.set_arg(position, &word),
                }?;
            }
            let most_groups = MAX_DISPATCH_THREADS / threads;
            (0..groups).step_by(most_groups as usize).try_for_each(|first| {
                let (all, each) = (((groups - first).min(most_groups) * threads) as usize, threads as usize);
                kernel.set_arg(1, &(first as u32))?;
                self.queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &all, &each, &[]).map(drop)
            })
        };
        dispatch().map_err(cannot(format_args!("launch the kernel of {file}:{line} in groups of {threads} threads")))
    }

    /// Sends the queued commands on their way.
    fn submit(&mut self) -> Result<(), Failure> {
        self.queued += 1;
        if self.queued < MAX_QUEUED { self.queue.flush().map_err(cannot("run the kernels")) } else { self.wait() }
    }
}

impl Driver for OpenCl {
    fn processors(&self) -> u64 {
        self.card.processors
    }

    fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        self.memory.allocate(bytes)
    }

    fn free(&mut self, address: u64) -> Result<(), Failure> {
        self.memory.free(address);
        Ok(())
    }

    fn pin(&mut self, bytes: usize) -> Result<usize, Failure> {
        Ok(self.windows.push_mut(Window::new(self.card, &self.queue, bytes)?).start)
    }

    fn queue(&mut self, command: &Command) -> Result<(), Failure> {
        match *command {
            Command::Zero { address, bytes } => self.fill(address, bytes).map(drop),
            Command::Upload(it) => unsafe {
                let ((buffer, offset), source) =
                    (self.memory.find(it.address)?, slice::from_raw_parts(it.pinned as *const u8, it.bytes));
                self.queue
                    .enqueue_write_buffer(buffer, CL_NON_BLOCKING, offset, source, &[])
                    .map(drop)
                    .map_err(cannot("copy to the device"))
            },
            Command::Download(it) => unsafe {
                let ((buffer, offset), target) =
                    (self.memory.find(it.address)?, slice::from_raw_parts_mut(it.pinned as *mut u8, it.bytes));
                self.queue
                    .enqueue_read_buffer(buffer, CL_NON_BLOCKING, offset, target, &[])
                    .map(drop)
                    .map_err(cannot("copy from the device"))
            },
            Command::Launch(ref launch) => self.launch(launch),
        }?;
        self.submit()
    }

    fn signal(&mut self, event: usize) -> Result<(), Failure> {
        let marker = unsafe { self.queue.enqueue_marker_with_wait_list(&[]) }.map_err(cannot("queue an event"))?;
        self.events.insert(event, marker);
        self.submit()
    }

    fn wait_for(&mut self, event: usize) -> Result<(), Failure> {
        self.events.get(&event).map_or(Ok(()), Event::wait).map_err(cannot("run the kernels"))
    }

    fn prepare(&mut self, kernel: usize) -> Result<(), Failure> {
        if self.kernels[kernel].is_none() {
            self.kernels[kernel] = Some(self.load(kernel)?);
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Failure> {
        self.queue.finish().map_err(cannot("run the kernels"))?;
        self.queued = 0;
        Ok(())
    }

    /// A mark is a tiny fill, since drivers differ on what a marker's times mean.
    fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        self.marks[mark as usize] = Some(self.fill(self.mark_target, MARK_BYTES)?);
        self.submit()
    }

    fn seconds_between_marks(&mut self) -> Result<f64, Failure> {
        self.wait()?;
        let [Some(start), Some(end)] = &self.marks else { return Ok(0.0) };
        let nanoseconds = || Ok(end.profiling_command_start()?.saturating_sub(start.profiling_command_end()?));
        Ok(nanoseconds().map_err(cannot("time the kernels"))? as f64 / 1e9)
    }

    /// As a mark.
    fn stamp(&mut self, stamp: usize) -> Result<(), Failure> {
        let fill = self.fill(self.mark_target, MARK_BYTES)?;
        self.stamps.truncate(stamp);
        self.stamps.push(fill);
        self.submit()
    }

    fn read_stamps(&mut self, count: usize) -> Result<Vec<f64>, Failure> {
        let ends = self.stamps[..count].iter().map(Event::profiling_command_end);
        let ends: Vec<_> = ends.collect::<Result<_, _>>().map_err(cannot("time the kernels"))?;
        Ok(ends.iter().map(|end| end.saturating_sub(ends[0]) as f64 / 1e9).collect())
    }
}

impl Drop for OpenCl {
    /// An error can only repeat one that a call has reported.
    fn drop(&mut self) {
        self.windows.iter().for_each(|window| window.unmap(&self.queue));
        _ = self.wait();
    }
}
