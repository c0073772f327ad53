//! OpenCL's buffers, which have no addresses, under made-up ones.

use std::collections::BTreeMap;
use std::ptr;

use hetc_abi::Failure;
use opencl3::command_queue::CommandQueue;
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, cl_mem};

use super::cards::{Card, cannot};

const ALIGNMENT: u64 = 256;

pub struct Memory {
    card: &'static Card,
    /// Each with its size, by its address.
    buffers: BTreeMap<u64, (Buffer<u8>, u64)>,
    bytes: u64,
}

/// A mapped buffer of the driver's own host memory, which is how OpenCL pins.
pub struct Window {
    buffer: Buffer<u8>,
    pub start: usize,
}

impl Window {
    pub fn new(card: &'static Card, queue: &CommandQueue, bytes: usize) -> Result<Self, Failure> {
        let (kind, access) = (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, CL_MAP_READ | CL_MAP_WRITE);
        let mut start = ptr::null_mut();
        // SAFETY: no host memory is lent, and the whole of the new buffer is mapped.
        unsafe {
            let buffer =
                Buffer::create(card.context()?, kind, bytes, ptr::null_mut()).map_err(cannot("pin host memory"))?;
            queue
                .enqueue_map_buffer(&buffer, CL_BLOCKING, access, 0, bytes, &mut start, &[])
                .map_err(cannot("map host memory"))?;
            Ok(Self { buffer, start: start as usize })
        }
    }

    /// Comes last.
    pub fn unmap(&self, queue: &CommandQueue) {
        // SAFETY: `new` mapped the buffer there.
        _ = unsafe { queue.enqueue_unmap_mem_object(self.buffer.get(), self.start as *mut _, &[]) };
    }
}

impl Memory {
    pub fn new(card: &'static Card) -> Self {
        Self { card, buffers: BTreeMap::new(), bytes: 0 }
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64, Failure> {
        let Card { adapter, max_buffer_bytes, .. } = self.card;
        let refusal = |why: String| {
            Failure::Device(format!(
                "out of device memory: cannot allocate {bytes} bytes on {}, {why}",
                adapter.description
            ))
        };
        // Drivers take the memory only on first use, when it is too late to make room.
        let free = adapter.memory_bytes.saturating_sub(self.bytes);
        if bytes > free {
            return Err(refusal(format!("where {free} of {} are free", adapter.memory_bytes)));
        }
        // SAFETY: no host memory is lent.
        let created =
            unsafe { Buffer::create(self.card.context()?, CL_MEM_READ_WRITE, bytes as usize, ptr::null_mut()) };
        let buffer =
            created.map_err(|error| refusal(format!("whose limit on one buffer is {max_buffer_bytes} ({error})")))?;
        let end = self.buffers.last_key_value().map_or(ALIGNMENT, |(address, (_, bytes))| address + bytes);
        let address = end.next_multiple_of(ALIGNMENT);
        self.buffers.insert(address, (buffer, bytes));
        self.bytes += bytes;
        Ok(address)
    }

    pub fn free(&mut self, address: u64) {
        self.bytes -= self.buffers.remove(&address).map_or(0, |(_, bytes)| bytes);
    }

    /// The buffer that holds an address, and the offset in it. The driver checks the range of each copy.
    pub fn find(&mut self, address: u64) -> Result<(&mut Buffer<u8>, usize), Failure> {
        let found = self.buffers.range_mut(..=address).next_back();
        let (start, (buffer, _)) = found.ok_or_else(|| Failure::Device("internal error: a stray address".into()))?;
        Ok((buffer, (address - start) as usize))
    }

    /// Null for a buffer that is not on the device, which the kernel then does not touch.
    pub fn argument(&self, address: u64) -> cl_mem {
        self.buffers.get(&address).map_or(ptr::null_mut(), |(buffer, _)| buffer.get())
    }
}
