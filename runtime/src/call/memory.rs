//! The buffers of one call, and its hold on the GPU.

use std::sync::MutexGuard;

use hetc_abi::Failure;

use crate::Device;
use crate::buffer::Buffer;
use crate::gpu::Gpu;
use crate::threads::lock;

/// What compiled code holds as a [`hetc_abi::call::Buffer`]: one more than an index, so that it is never null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle(pub u64);

/// Dropping it frees every buffer.
pub struct Memory<'a> {
    buffers: Vec<Option<Buffer>>,
    vacant: Vec<usize>,
    gpu: Option<MutexGuard<'a, Gpu>>,
}

impl<'a> Memory<'a> {
    pub fn new(device: &'a Device, is_timed: bool) -> Result<Self, Failure> {
        let mut gpu = device.gpu.as_ref().map(lock);
        gpu.as_mut().map_or(Ok(()), |gpu| gpu.begin(is_timed))?;
        Ok(Self { buffers: Vec::new(), vacant: Vec::new(), gpu })
    }

    pub fn gpu(&mut self) -> Option<&mut Gpu> {
        self.gpu.as_deref_mut()
    }

    pub fn insert(&mut self, buffer: Buffer) -> Handle {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.buffers.push(None);
            self.buffers.len() - 1
        });
        self.buffers[index] = Some(buffer);
        Handle(index as u64 + 1)
    }

    pub fn with<T>(
        &mut self,
        handle: Handle,
        action: impl FnOnce(&mut Buffer, Option<&mut Gpu>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let buffer = self.buffers.get_mut(handle.index()).and_then(Option::as_mut);
        let buffer = buffer.ok_or_else(|| Failure::Device("internal error: the program used a freed buffer".into()))?;
        action(buffer, self.gpu.as_deref_mut())
    }

    pub fn swap(&mut self, first: Handle, second: Handle) {
        self.buffers.swap(first.index(), second.index());
    }

    pub fn free(&mut self, handle: Handle) {
        if let Some(buffer) = self.buffers.get_mut(handle.index()).and_then(Option::take) {
            buffer.free(self.gpu());
            self.vacant.push(handle.index());
        }
    }

    pub fn free_all_but(&mut self, kept: &[Handle]) {
        let handles = (1..=self.buffers.len() as u64).map(Handle);
        handles.filter(|handle| !kept.contains(handle)).for_each(|handle| self.free(handle));
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        self.free_all_but(&[]);
        self.gpu().into_iter().for_each(Gpu::end);
    }
}

impl Handle {
    fn index(self) -> usize {
        self.0.wrapping_sub(1) as usize
    }
}
