//! Vulkan compute, on one queue of a logical device. `hetc_abi::shader` describes the kernels' interface.
//!
//! Each `unsafe` block here records a command on buffers that live until the queue is drained.

mod cards;
mod clock;
mod matrices;
mod memory;
mod pipelines;
mod queue;
mod quirks;

use std::collections::HashMap;
use std::sync::Arc;

use ash::vk;
use hetc_abi::call::status;
use hetc_abi::shader::{Factors, PUSHED_WORDS, Setting};
use hetc_abi::{Failure, Kernel, Target};

use super::Api;
use super::driver::{Command, Driver, Launch, Mark};
use crate::layout::word;
use crate::{DeviceName, Program};
use cards::{Card, cards};
use clock::Clock;
use memory::{Heap, Window};
use pipelines::Pipelines;
use queue::{KERNEL, Queue, TRANSFER};

pub const API: Api = Api {
    device: DeviceName::Vulkan,
    adapters: || Ok(cards()?.iter().map(|card| card.adapter.clone()).collect()),
    open: |index, program| Ok(Box::new(Vulkan::open(index, program)?)),
};

const STAGING_BYTES: usize = 256 << 10;
const MAX_GROUPS: u64 = i32::MAX as u64;

/// Fields drop in order, so the queue is idle before the rest goes.
struct Vulkan {
    queue: Queue,
    clock: Clock,
    pipelines: Pipelines,
    heap: Heap,
    windows: Vec<Window>,
    /// How many batches come before each event.
    events: HashMap<usize, u64>,
    /// For the copies that this driver makes of its own accord.
    staging: Window,
    /// How much of the staging memory queued copies may still use.
    staged: usize,
    /// See [`Setting::LoopAlarm`].
    alarm: Option<Window>,
    /// Where the words go that are not pushed.
    overflow: u64,
    /// The latest launch's status block.
    status: u64,
    /// Whether nothing was launched since the start was marked.
    is_at_start: bool,
    program: Program,
    context: Arc<Context>,
}

/// A logical device, which every object made on it keeps alive.
struct Context {
    device: ash::Device,
    card: &'static Card,
    name: DeviceName,
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: nothing that was made on the device is left.
        unsafe { self.device.destroy_device(None) };
    }
}

impl Vulkan {
    fn open(index: u32, program: &Program) -> Result<Self, Failure> {
        let (card, name) = (&cards()?[index as usize], DeviceName::Vulkan(index));
        if let Some(lack) = card.lack {
            return Err(Failure::Device(format!(
                "hetc needs {lack}, which `{name}` ({}) lacks",
                card.adapter.description
            )));
        }
        let context = Arc::new(Context { device: card.open()?, card, name });
        let mut alarm = context.is_lavapipe().then(|| Window::new(&context, 8)).transpose()?;
        alarm.iter_mut().for_each(|alarm| alarm.part(0, 8).fill(0));
        let mut heap = Heap::new(&context);
        let most_words = program.metadata().kernels.iter().map(|kernel| kernel.parameters.len()).max().unwrap_or(0);
        Ok(Self {
            queue: Queue::new(&context)?,
            clock: Clock::new(&context)?,
            pipelines: Pipelines::new(&context)?,
            overflow: heap.allocate(8 * most_words as u64)?,
            heap,
            staging: Window::new(&context, STAGING_BYTES)?,
            staged: 0,
            windows: Vec::new(),
            events: HashMap::new(),
            alarm,
            status: 0,
            is_at_start: false,
            program: program.clone(),
            context,
        })
    }

    fn compile(&mut self, index: usize) -> Result<vk::Pipeline, Failure> {
        let (program, context) = (self.program.clone(), self.context.clone());
        let kernel = &program.metadata().kernels[index];
        context.admit(kernel)?;
        let mut tables = 0;
        if !kernel.shader.tables.is_empty() {
            tables = self.heap.allocate(kernel.shader.tables.len() as u64)?;
            self.upload(tables, &kernel.shader.tables)?;
        }
        let alarm = self.alarm.as_ref().map_or(0, |alarm| alarm.block.address);
        let settings = Setting::ALL.map(|setting| context.setting(setting, alarm, tables));
        let pipeline = self.pipelines.compile(index, kernel, program.module(Target::Spirv, index)?, settings)?;
        // Compiling is no part of a kernel's time.
        if self.is_at_start {
            self.mark(Mark::Start)?;
        }
        Ok(pipeline)
    }

    /// The offset of staging memory that is the caller's until the queue is next drained.
    fn stage(&mut self, bytes: usize) -> Result<usize, Failure> {
        if self.staged + bytes > STAGING_BYTES {
            self.drain()?;
        }
        let offset = self.staged;
        self.staged += bytes.next_multiple_of(16);
        Ok(offset)
    }

    fn copy(&mut self, from: (vk::Buffer, u64), to: (vk::Buffer, u64), bytes: usize) -> Result<(), Failure> {
        let region = vk::BufferCopy { src_offset: from.1, dst_offset: to.1, size: bytes as u64 };
        self.queue
            .work(TRANSFER, |device, commands| unsafe { device.cmd_copy_buffer(commands, from.0, to.0, &[region]) })
    }

    fn zero(&mut self, address: u64, bytes: u64) -> Result<(), Failure> {
        // A fill takes whole aligned words.
        let head = (address.next_multiple_of(4) - address).min(bytes);
        let (tail, (buffer, offset)) = ((bytes - head) % 4, self.heap.locate(address));
        if bytes > head + tail {
            self.queue.work(TRANSFER, |device, commands| unsafe {
                device.cmd_fill_buffer(commands, buffer, offset + head, bytes - head - tail, 0);
            })?;
        }
        self.upload(address, &[0; 4][..head as usize])?;
        self.upload(address + bytes - tail, &[0; 4][..tail as usize])
    }

    fn upload(&mut self, address: u64, source: &[u8]) -> Result<(), Failure> {
        for (address, piece) in (address..).step_by(STAGING_BYTES).zip(source.chunks(STAGING_BYTES)) {
            let offset = self.stage(piece.len())?;
            self.staging.part(offset, piece.len()).copy_from_slice(piece);
            self.copy((self.staging.block.buffer, offset as u64), self.heap.locate(address), piece.len())?;
        }
        Ok(())
    }

    fn launch(&mut self, launch: &Launch) -> Result<(), Failure> {
        let Launch { kernel, groups, status, ref words, .. } = *launch;
        if groups > MAX_GROUPS {
            let Kernel { file, line, .. } = &self.program.metadata().kernels[kernel];
            return Err(Failure::Device(format!(
                "{file}:{line}: this needs {groups} groups, and the limit is {MAX_GROUPS}"
            )));
        }
        let pipeline = self.pipelines.get(kernel).map_or_else(|| self.compile(kernel), Ok)?;
        (self.status, self.is_at_start) = (status, false);
        let mut pushed: Vec<_> = [0, status].iter().chain(words).map(|word| word.to_le_bytes()).collect();
        if pushed.len() > PUSHED_WORDS {
            self.upload(self.overflow, pushed.split_off(PUSHED_WORDS - 1).as_flattened())?;
            pushed.push(self.overflow.to_le_bytes());
        }
        pushed.resize(PUSHED_WORDS, [0; 8]);
        let (layout, most) = (self.pipelines.layout, self.context.card.limits.max_compute_work_group_count[0]);
        self.queue.work(KERNEL, |device, commands| unsafe {
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline);
            for first in (0..groups).step_by(most as usize) {
                pushed[0] = first.to_le_bytes();
                device.cmd_push_constants(commands, layout, vk::ShaderStageFlags::COMPUTE, 0, pushed.as_flattened());
                device.cmd_dispatch(commands, (groups - first).min(most.into()) as u32, 1, 1);
            }
        })
    }

    /// The buffer that holds pinned memory, and the offset in it.
    fn locate_pinned(&self, start: usize) -> (vk::Buffer, u64) {
        self.windows.iter().find_map(|window| window.locate(start)).expect("memory that was pinned")
    }

    fn drain(&mut self) -> Result<(), Failure> {
        self.staged = 0;
        self.queue.drain()
    }
}

impl Driver for Vulkan {
    fn processors(&self) -> u64 {
        self.context.card.processors
    }

    fn matrices(&self) -> u64 {
        self.context.card.matrices.factors().map(Factors::bit).sum()
    }

    fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        self.heap.allocate(bytes)
    }

    fn free(&mut self, address: u64) -> Result<(), Failure> {
        self.heap.free(address);
        Ok(())
    }

    fn pin(&mut self, bytes: usize) -> Result<usize, Failure> {
        Ok(self.windows.push_mut(Window::new(&self.context, bytes)?).start())
    }

    fn queue(&mut self, command: &Command) -> Result<(), Failure> {
        match *command {
            Command::Zero { address, bytes } => self.zero(address, bytes),
            Command::Upload(it) => self.copy(self.locate_pinned(it.pinned), self.heap.locate(it.address), it.bytes),
            Command::Download(it) => self.copy(self.heap.locate(it.address), self.locate_pinned(it.pinned), it.bytes),
            Command::Launch(ref launch) => self.launch(launch),
        }
    }

    fn signal(&mut self, event: usize) -> Result<(), Failure> {
        self.queue.publish().map(|batches| _ = self.events.insert(event, batches))
    }

    fn wait_for(&mut self, event: usize) -> Result<(), Failure> {
        self.queue.wait_for_batches(self.events.get(&event).copied().unwrap_or(0))
    }

    fn prepare(&mut self, kernel: usize) -> Result<(), Failure> {
        self.pipelines.get(kernel).map_or_else(|| self.compile(kernel), Ok).map(drop)
    }

    fn wait(&mut self) -> Result<(), Failure> {
        self.drain()?;
        let Some(alarm) = self.alarm.as_mut().map(|alarm| alarm.part(0, 8)) else { return Ok(()) };
        let Some(kernel) = word(alarm).checked_sub(1) else { return Ok(()) };
        alarm.fill(0);
        // What the kernels reported or printed since may rest on wrong values.
        [status::FAILED, status::PRINTED].into_iter().try_for_each(|field| self.zero(self.status + 8 * field, 8))?;
        Err(self.context.loops_were_cut(&self.program.metadata().kernels[kernel as usize]))
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        self.is_at_start = matches!(mark, Mark::Start);
        if self.is_at_start { self.clock.start(&mut self.queue) } else { self.clock.end(&mut self.queue) }
    }

    fn seconds_between_marks(&mut self) -> Result<f64, Failure> {
        self.clock.seconds(&mut self.queue)
    }

    fn stamp(&mut self, stamp: usize) -> Result<(), Failure> {
        self.clock.stamp(&mut self.queue, stamp)
    }

    fn read_stamps(&mut self, count: usize) -> Result<Vec<f64>, Failure> {
        self.clock.read_stamps(count)
    }
}
