//! The CUDA driver API, on one stream of a card's primary context.
//!
//! Each `unsafe` block here is a driver call on handles that [`Cuda`] owns, between `enter` and `leave`.

mod cards;

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cudarc::driver::sys::{self, CUcontext, CUevent, CUfunction, CUjit_option, CUmodule, CUresult, CUstream};
use hetc_abi::Failure;

use super::{Api, Driver, Mark};
use crate::{DeviceName, Program};
use cards::{Card, MAX_THREADS, OLDEST_SUPPORTED, cards, check, output, text};

pub const API: Api = Api {
    device: DeviceName::Cuda,
    adapters: || Ok(cards()?.iter().map(Card::adapter).collect()),
    open: |index, program| Ok(Box::new(Cuda::open(index, program)?)),
};

/// Copies up to this size pass through pinned memory, so that an upload need not wait for the stream.
const STAGED_COPY: usize = 32 << 10;
const STAGING_BYTES: usize = 8 * STAGED_COPY;
const MAX_GROUPS: u64 = i32::MAX as u64;

struct Cuda {
    card: Card,
    program: Program,
    context: CUcontext,
    stream: CUstream,
    marks: Vec<CUevent>,
    module: CUmodule,
    kernels: Vec<CUfunction>,
    allocations: HashSet<u64>,
    pinned: Vec<*mut c_void>,
    staging: *mut u8,
    /// How much of the staging memory queued copies may still use.
    staged: usize,
    parameters: Vec<*mut c_void>,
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
            stream: ptr::null_mut(),
            marks: Vec::new(),
            module: ptr::null_mut(),
            kernels: Vec::new(),
            allocations: HashSet::new(),
            pinned: Vec::new(),
            staging: ptr::null_mut(),
            staged: 0,
            parameters: Vec::new(),
        };
        cuda.enter()?;
        let prepared = cuda.prepare_stream().and_then(|()| program.ptx().map_or(Ok(()), |ptx| cuda.load(ptx)));
        cuda.leave();
        prepared.map(|()| cuda)
    }

    fn prepare_stream(&mut self) -> Result<(), Failure> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        self.stream = output("create a stream", |stream| unsafe { sys::cuStreamCreate(stream, flags) })?;
        for _ in [Mark::Start, Mark::End] {
            self.marks.push(output("create an event", |event| unsafe { sys::cuEventCreate(event, 0) })?);
        }
        self.staging = self.pin(STAGING_BYTES, 0)?.cast();
        Ok(())
    }

    fn load(&mut self, ptx: &CStr) -> Result<(), Failure> {
        let mut log = vec![0u8; 16 << 10];
        let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
        let loaded = output("load the program's PTX", |module| unsafe {
            sys::cuModuleLoadDataEx(module, ptx.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
        });
        self.module = loaded.map_err(|failure| Failure::Device(format!("{failure}\n{}", text(&log)).trim().into()))?;
        for kernel in &self.program.metadata().kernels {
            let name = CString::new(kernel.name.as_str()).unwrap_or_default();
            self.kernels.push(output(format_args!("find the kernel {name:?}"), |function| unsafe {
                sys::cuModuleGetFunction(function, self.module, name.as_ptr())
            })?);
        }
        Ok(())
    }

    fn pin(&mut self, bytes: usize, flags: u32) -> Result<*mut c_void, Failure> {
        let start = output("pin host memory", |start| unsafe { sys::cuMemHostAlloc(start, bytes, flags) })?;
        self.pinned.push(start);
        Ok(start)
    }

    /// Pinned memory that is the caller's until the next call, or the next `wait` after a copy is queued.
    fn stage(&mut self, bytes: usize) -> Result<*mut u8, Failure> {
        if self.staged + bytes > STAGING_BYTES {
            self.wait()?;
        }
        let start = self.staging.wrapping_add(self.staged);
        self.staged += bytes.next_multiple_of(16);
        Ok(start)
    }
}

impl Driver for Cuda {
    fn enter(&mut self) -> Result<(), Failure> {
        check("use the card", unsafe { sys::cuCtxPushCurrent_v2(self.context) })
    }

    fn leave(&mut self) {
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }

    fn processors(&self) -> u64 {
        self.card.processors
    }

    fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        let mut address = 0;
        let result = unsafe { sys::cuMemAlloc_v2(&mut address, bytes as usize) };
        if result == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            let (mut free, mut total, index) = (0, 0, self.card.index);
            unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) };
            return Err(Failure::Device(format!(
                "out of device memory: cannot allocate {bytes} bytes on `cuda:{index}`, \
                 where {free} of {total} are free"
            )));
        }
        check("allocate memory", result)?;
        self.allocations.insert(address);
        Ok(address)
    }

    fn free(&mut self, address: u64) -> Result<(), Failure> {
        self.wait()?;
        self.allocations.remove(&address);
        check("free memory", unsafe { sys::cuMemFree_v2(address) })
    }

    fn map(&mut self, bytes: u64) -> Result<Option<(usize, u64)>, Failure> {
        let start = self.pin(bytes as usize, sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
        unsafe { start.cast::<u8>().write_bytes(0, bytes as usize) };
        let address = output("map host memory", |at| unsafe { sys::cuMemHostGetDevicePointer_v2(at, start, 0) })?;
        Ok(Some((start as usize, address)))
    }

    fn zero(&mut self, address: u64, bytes: u64) -> Result<(), Failure> {
        check("clear memory", unsafe { sys::cuMemsetD8Async(address, 0, bytes as usize, self.stream) })
    }

    fn upload(&mut self, address: u64, source: &[u8]) -> Result<(), Failure> {
        let (bytes, mut start) = (source.len(), source.as_ptr());
        if bytes <= STAGED_COPY {
            let staged = self.stage(bytes)?;
            unsafe { staged.copy_from_nonoverlapping(start, bytes) };
            start = staged;
        }
        check("copy to the card", unsafe { sys::cuMemcpyHtoDAsync_v2(address, start.cast(), bytes, self.stream) })?;
        if bytes <= STAGED_COPY { Ok(()) } else { self.wait() }
    }

    fn download(&mut self, address: u64, target: &mut [u8]) -> Result<(), Failure> {
        let bytes = target.len();
        let start = if bytes <= STAGED_COPY { self.stage(bytes)? } else { target.as_mut_ptr() };
        check("copy from the card", unsafe { sys::cuMemcpyDtoHAsync_v2(start.cast(), address, bytes, self.stream) })?;
        self.wait()?;
        if bytes <= STAGED_COPY {
            unsafe { target.as_mut_ptr().copy_from_nonoverlapping(start, bytes) };
        }
        Ok(())
    }

    fn launch(&mut self, kernel: usize, groups: u64, threads: u64, status: u64, words: &[u64]) -> Result<(), Failure> {
        let line = self.program.metadata().kernels[kernel].line;
        if groups > MAX_GROUPS || threads > MAX_THREADS {
            return Err(Failure::Device(format!(
                "the loop on line {line} needs {groups} groups of {threads} threads, \
                 and CUDA's limit is {MAX_GROUPS} of {MAX_THREADS}"
            )));
        }
        // The driver takes the address of each parameter, and copies them all before it returns.
        self.parameters.clear();
        self.parameters.extend([&status].into_iter().chain(words).map(|word| ptr::from_ref(word).cast_mut().cast()));
        let (function, parameters) = (self.kernels[kernel], self.parameters.as_mut_ptr());
        let (groups, threads) = (groups as u32, threads as u32);
        check(format_args!("launch the loop on line {line}"), unsafe {
            sys::cuLaunchKernel(function, groups, 1, 1, threads, 1, 1, 0, self.stream, parameters, ptr::null_mut())
        })
    }

    fn is_idle(&mut self) -> Result<bool, Failure> {
        match unsafe { sys::cuStreamQuery(self.stream) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("run the kernels", result).map(|()| true),
        }
    }

    fn wait(&mut self) -> Result<(), Failure> {
        self.staged = 0;
        check("run the kernels", unsafe { sys::cuStreamSynchronize(self.stream) })
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        check("record an event", unsafe { sys::cuEventRecord(self.marks[mark as usize], self.stream) })
    }

    fn seconds_between_marks(&mut self) -> Result<f64, Failure> {
        let (start, end) = (self.marks[Mark::Start as usize], self.marks[Mark::End as usize]);
        check("run the kernels", unsafe { sys::cuEventSynchronize(end) })?;
        let milliseconds = output("time the kernels", |time| unsafe { sys::cuEventElapsedTime(time, start, end) })?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Cuda {
    /// Errors are dropped too: they can only repeat one that a call has reported.
    fn drop(&mut self) {
        if self.enter().is_err() {
            return;
        }
        unsafe {
            if !self.stream.is_null() {
                sys::cuStreamSynchronize(self.stream);
                sys::cuStreamDestroy_v2(self.stream);
            }
            if !self.module.is_null() {
                sys::cuModuleUnload(self.module);
            }
            self.marks.iter().for_each(|&event| _ = sys::cuEventDestroy_v2(event));
            self.allocations.iter().for_each(|&address| _ = sys::cuMemFree_v2(address));
            self.pinned.iter().for_each(|&start| _ = sys::cuMemFreeHost(start));
        }
        self.leave();
    }
}
