//! The CUDA driver API, on streams of a card's primary context.
//!
//! Each `unsafe` block here is a driver call on handles that [`Cuda`] owns, between `enter` and `leave`.

mod cards;
mod courier;
mod extended;
mod graphs;
mod overlap;
mod peers;
mod streams;

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cudarc::driver::sys::{self, CUcontext, CUfunction, CUjit_option, CUmodule, CUresult, CUtensorMap};
use hetc_abi::{Arch, Failure};

use super::Api;
use super::driver::{Command, Driver, Graphs, Launch, ManagedMemory, ManyStreams, Mark, Peers};
use crate::{DeviceName, Program};
use cards::{Card, MAX_THREADS, OLDEST_SUPPORTED, cards, check, output, text};
use courier::Courier;
use graphs::Graph;
use streams::{Events, Streams};

pub const API: Api = Api {
    device: DeviceName::Cuda,
    adapters: || Ok(cards()?.iter().map(Card::adapter).collect()),
    open: |index, program| Ok(Box::new(Cuda::open(index, program)?)),
};

/// That of a card, if it is here.
pub fn arch(index: u32) -> Option<Arch> {
    Some(cards().ok()?.get(index as usize)?.arch)
}

const MAX_GROUPS: u64 = i32::MAX as u64;

struct Cuda {
    card: Card,
    program: Program,
    context: CUcontext,
    streams: Streams,
    events: Events,
    marks: Events,
    stamps: Events,
    graphs: Vec<Graph>,
    courier: Courier,
    modules: Vec<CUmodule>,
    /// Null until the kernel's module is loaded.
    kernels: Vec<CUfunction>,
    /// For each kernel, whether it waits for the earlier ones by itself.
    starts_early: Vec<bool>,
    allocations: HashSet<u64>,
    /// The contexts whose memory it has asked to reach.
    peers: HashSet<usize>,
    pinned: Vec<*mut c_void>,
    parameters: Vec<*mut c_void>,
    tensor_maps: Vec<CUtensorMap>,
}

// SAFETY: the driver's handles work on any thread that has entered their context.
unsafe impl Send for Cuda {}

impl Cuda {
    fn open(index: u32, program: &Program) -> Result<Self, Failure> {
        let card = cards()?.swap_remove(index as usize);
        if !card.is_supported() {
            let (major, minor) = OLDEST_SUPPORTED;
            return Err(Failure::Device(format!("`cuda:{index}` is a {card}; hetc needs sm_{major}{minor} or later")));
        }
        // Never released: a context takes far longer to make than a program takes to load.
        let context =
            output("open the card", |context| unsafe { sys::cuDevicePrimaryCtxRetain(context, card.handle) })?;
        let mut cuda = Self {
            card,
            program: program.clone(),
            context,
            streams: Streams::default(),
            events: Events::untimed(),
            marks: Events::timed(),
            stamps: Events::timed(),
            graphs: Vec::new(),
            courier: Courier::default(),
            modules: Vec::new(),
            kernels: vec![ptr::null_mut(); program.metadata().kernels.len()],
            starts_early: vec![false; program.metadata().kernels.len()],
            allocations: HashSet::new(),
            peers: HashSet::new(),
            pinned: Vec::new(),
            parameters: Vec::new(),
            tensor_maps: Vec::new(),
        };
        cuda.enter()?;
        let prepared = cuda.streams.select(0).and_then(|()| program.ptx().map_or(Ok(()), |ptx| cuda.load_main(ptx)));
        cuda.leave();
        prepared.map(|()| cuda)
    }

    fn load_main(&mut self, ptx: &CStr) -> Result<(), Failure> {
        let Some((ptx, waiting)) = (self.card.arch == Arch::Sm90a).then(|| overlap::turn_on(ptx)).flatten() else {
            return self.load(ptx, None);
        };
        self.starts_early = self.program.metadata().kernels.iter().map(|it| waiting.contains(&*it.name)).collect();
        self.load(&ptx, None)
    }

    /// The main module, or the extension for an architecture.
    fn load(&mut self, ptx: &CStr, arch: Option<Arch>) -> Result<(), Failure> {
        let mut log = vec![0u8; 16 << 10];
        let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
        let loaded = output("load the program's PTX", |module| unsafe {
            sys::cuModuleLoadDataEx(module, ptx.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
        });
        let module = loaded.map_err(|failure| Failure::Device(format!("{failure}\n{}", text(&log)).trim().into()))?;
        self.modules.push(module);
        let kernels = self.program.metadata().kernels.iter().zip(&mut self.kernels);
        let kernels = kernels.filter(|(kernel, _)| kernel.shader.matrices.is_none());
        for (kernel, function) in kernels.filter(|(kernel, _)| kernel.extended.as_ref().map(|it| it.arch) == arch) {
            let name = CString::new(kernel.name.as_str()).unwrap_or_default();
            *function = output(format_args!("find the kernel {name:?}"), |function| unsafe {
                sys::cuModuleGetFunction(function, module, name.as_ptr())
            })?;
            kernel.extended.iter().try_for_each(|it| unsafe { extended::allow_shared_memory(*function, it) })?;
        }
        Ok(())
    }

    fn pin_with(&mut self, bytes: usize, flags: u32) -> Result<*mut c_void, Failure> {
        let start = output("pin host memory", |start| unsafe { sys::cuMemHostAlloc(start, bytes, flags) })?;
        self.pinned.push(start);
        Ok(start)
    }

    fn allocate_with(&mut self, bytes: u64, allocate: impl FnOnce(&mut u64) -> CUresult) -> Result<u64, Failure> {
        let mut address = 0;
        // The driver takes a tenth of a second to refuse a vast size.
        let result =
            if bytes > self.card.memory_bytes { CUresult::CUDA_ERROR_OUT_OF_MEMORY } else { allocate(&mut address) };
        if result == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            let (free, total, index) = (self.free_bytes()?, self.card.memory_bytes, self.card.index);
            return Err(Failure::Device(format!(
                "out of device memory: cannot allocate {bytes} bytes on `cuda:{index}`, \
                 where {free} of {total} are free"
            )));
        }
        check("allocate memory", result)?;
        self.allocations.insert(address);
        Ok(address)
    }

    /// The driver takes the address of each parameter, and copies them all before it returns.
    fn point_at_parameters(&mut self, launch: &Launch) -> Result<*mut *mut c_void, Failure> {
        let extended = self.program.metadata().kernels[launch.kernel].extended.as_ref();
        self.tensor_maps = extended.map_or(Ok(Vec::new()), |it| extended::tensor_maps(it, &launch.words))?;
        let words = [&launch.status].into_iter().chain(&launch.words);
        self.parameters.clear();
        self.parameters.extend(words.map(|word| ptr::from_ref(word).cast_mut().cast()));
        self.parameters.extend(self.tensor_maps.iter_mut().map(|map| ptr::from_mut(map).cast()));
        Ok(self.parameters.as_mut_ptr())
    }

    fn launch_shared_bytes(&self, kernel: usize) -> u32 {
        self.program.metadata().kernels[kernel].extended.as_ref().map_or(0, |it| it.shared_bytes as u32)
    }

    fn launch(&mut self, launch: &Launch) -> Result<(), Failure> {
        let Launch { kernel, groups, threads, .. } = *launch;
        let line = self.program.metadata().kernels[kernel].line;
        if groups > MAX_GROUPS || threads > MAX_THREADS {
            return Err(Failure::Device(format!(
                "the loop on line {line} needs {groups} groups of {threads} threads, \
                 and CUDA's limit is {MAX_GROUPS} of {MAX_THREADS}"
            )));
        }
        let (it, stream) = (self.describe(launch)?, self.streams.selected());
        let (groups, threads, shared) = (it.gridDimX, it.blockDimX, it.sharedMemBytes);
        let result = match self.starts_early[kernel] {
            true => unsafe { overlap::launch_early(&it, stream) },
            false => unsafe {
                sys::cuLaunchKernel(it.func, groups, 1, 1, threads, 1, 1, shared, stream, it.kernelParams, it.extra)
            },
        };
        check(format_args!("launch the loop on line {line}"), result)
    }
}

impl Driver for Cuda {
    fn enter(&mut self) -> Result<(), Failure> {
        check("use the card", unsafe { sys::cuCtxPushCurrent_v2(self.context) })
    }

    fn leave(&mut self) {
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }

    fn wait_for_others(&mut self) -> Result<(), Failure> {
        check("wait for other libraries' work", unsafe { sys::cuCtxSynchronize() })
    }

    fn processors(&self) -> u64 {
        self.card.processors
    }

    fn arch(&self) -> Arch {
        self.card.arch
    }

    /// An extension is compiled only if one of its kernels runs.
    fn prepare(&mut self, kernel: usize) -> Result<(), Failure> {
        if !self.kernels[kernel].is_null() {
            return Ok(());
        }
        let metadata = self.program.metadata();
        let arch = metadata.kernels[kernel].extended.as_ref().map(|it| it.arch);
        let extension = metadata.extensions.iter().find(|extension| Some(extension.arch) == arch);
        let ptx = extension.and_then(|extension| CString::new(extension.ptx.as_str()).ok());
        self.load(&ptx.ok_or_else(|| Failure::Device(format!("the program lacks the PTX of kernel {kernel}")))?, arch)
    }

    fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        self.allocate_with(bytes, |address| unsafe { sys::cuMemAlloc_v2(address, bytes as usize) })
    }

    fn free(&mut self, address: u64) -> Result<(), Failure> {
        self.allocations.remove(&address);
        check("free memory", unsafe { sys::cuMemFree_v2(address) })
    }

    fn pin(&mut self, bytes: usize) -> Result<usize, Failure> {
        self.pin_with(bytes, 0).map(|start| start as usize)
    }

    fn map(&mut self, bytes: u64) -> Result<Option<(usize, u64)>, Failure> {
        let start = self.pin_with(bytes as usize, sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
        unsafe { start.cast::<u8>().write_bytes(0, bytes as usize) };
        let address = output("map host memory", |at| unsafe { sys::cuMemHostGetDevicePointer_v2(at, start, 0) })?;
        Ok(Some((start as usize, address)))
    }

    fn queue(&mut self, command: &Command) -> Result<(), Failure> {
        let stream = self.streams.selected();
        match *command {
            Command::Zero { address, bytes } => {
                check("clear memory", unsafe { sys::cuMemsetD8Async(address, 0, bytes as usize, stream) })
            }
            Command::Upload(it) => check("copy to the card", unsafe {
                sys::cuMemcpyHtoDAsync_v2(it.address, it.pinned as *const c_void, it.bytes, stream)
            }),
            Command::Download(it) => self.download(it),
            Command::Launch(ref launch) => self.launch(launch),
        }
    }

    fn wait(&mut self) -> Result<(), Failure> {
        check("run the kernels", unsafe { sys::cuStreamSynchronize(self.streams.selected()) })
    }

    fn signal(&mut self, event: usize) -> Result<(), Failure> {
        self.events.record(event, &self.streams)
    }

    fn wait_for(&mut self, event: usize) -> Result<(), Failure> {
        self.events.wait_for(event)
    }

    fn has_happened(&mut self, event: usize) -> Result<bool, Failure> {
        self.events.has_happened(event)
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        self.marks.record(mark as usize, &self.streams)
    }

    fn seconds_between_marks(&mut self) -> Result<f64, Failure> {
        self.marks.wait_for(Mark::End as usize)?;
        self.marks.seconds_between(Mark::Start as usize, Mark::End as usize)
    }

    fn stamp(&mut self, stamp: usize) -> Result<(), Failure> {
        self.stamps.record(stamp, &self.streams)
    }

    /// The driver answers in `f32`, so a long distance from stamp zero would swamp a short kernel.
    fn read_stamps(&mut self, count: usize) -> Result<Vec<f64>, Failure> {
        let mut times = vec![0.0];
        for stamp in 1..count {
            times.push(times[stamp - 1] + self.stamps.seconds_between(stamp - 1, stamp)?);
        }
        Ok(times)
    }

    fn streams(&mut self) -> Option<&mut dyn ManyStreams> {
        Some(self)
    }

    fn graphs(&mut self) -> Option<&mut dyn Graphs> {
        Some(self)
    }

    fn peers(&mut self) -> Option<&mut dyn Peers> {
        Some(self)
    }

    fn managed_memory(&mut self) -> Option<&mut dyn ManagedMemory> {
        self.card.has_managed_memory.then_some(self)
    }
}

impl ManyStreams for Cuda {
    fn select(&mut self, stream: usize) -> Result<(), Failure> {
        self.streams.select(stream)
    }

    fn follow(&mut self, event: usize) -> Result<(), Failure> {
        self.events.hold_back(event, &self.streams)
    }
}

impl ManagedMemory for Cuda {
    fn free_bytes(&mut self) -> Result<u64, Failure> {
        output("count the free memory", |free| unsafe { sys::cuMemGetInfo_v2(free, &mut 0) }).map(|free| free as u64)
    }

    fn allocate_managed(&mut self, bytes: u64) -> Result<u64, Failure> {
        let flags = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        self.allocate_with(bytes, |address| unsafe { sys::cuMemAllocManaged(address, bytes as usize, flags) })
    }
}

impl Drop for Cuda {
    /// Errors are dropped too: they can only repeat one that a call has reported.
    fn drop(&mut self) {
        if self.enter().is_err() {
            return;
        }
        self.streams.destroy();
        [&mut self.events, &mut self.marks, &mut self.stamps].into_iter().for_each(Events::destroy);
        self.graphs.clear();
        unsafe {
            self.modules.iter().for_each(|&module| _ = sys::cuModuleUnload(module));
            self.allocations.iter().for_each(|&address| _ = sys::cuMemFree_v2(address));
            self.pinned.iter().for_each(|&start| _ = sys::cuMemFreeHost(start));
        }
        self.leave();
    }
}
