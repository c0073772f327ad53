//! The buffers of one call, and its hold on the GPU and on the device's resident arrays.

use std::sync::MutexGuard;

use hetc_abi::Failure;

use super::Few;
use super::residents::{Resident, Residents, Storage, required};
use super::schedule::Stub;
use crate::Device;
use crate::buffer::Buffer;
use crate::gpu::{Gpu, Member};
use crate::threads::lock;

/// Kernels take an array to start at a multiple of this.
const KERNEL_ALIGNMENT: u64 = 64;

/// What compiled code holds as a [`hetc_abi::call::Buffer`]: one more than an index, so that it is never null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle(pub u64);

/// Dropping it returns the guests, and frees every other buffer.
pub struct Memory<'a> {
    buffers: Vec<Option<Buffer>>,
    vacant: Few<usize>,
    /// The resident arrays that are among the buffers, with their numbers.
    guests: Vec<(Handle, u64)>,
    pub device: &'a Device,
    /// Held along with a GPU. Calls on the CPU run side by side until one needs it.
    residents: Option<MutexGuard<'a, Residents>>,
    gpu: Option<MutexGuard<'a, Gpu>>,
    /// Present while a scheduled task's stub runs.
    pub stub: Option<Stub>,
    /// The work that each device has been given whole.
    pub loads: Vec<u64>,
}

impl<'a> Memory<'a> {
    pub fn new(device: &'a Device, is_timed: bool) -> Result<Self, Failure> {
        let residents = device.gpu.is_some().then(|| lock(&device.residents));
        let mut gpu = device.gpu.as_ref().map(lock);
        gpu.as_mut().map_or(Ok(()), |gpu| gpu.begin(is_timed))?;
        Ok(Self {
            buffers: Vec::new(),
            vacant: Few::new(),
            guests: Vec::new(),
            device,
            residents,
            gpu,
            stub: None,
            loads: Vec::new(),
        })
    }

    pub fn gpu(&mut self) -> Option<&mut Gpu> {
        self.gpu.as_deref_mut()
    }

    /// Acts on the GPU whose stub is running.
    pub fn with_own_gpu<T>(&mut self, action: impl FnOnce(&mut Gpu) -> Result<T, Failure>) -> Result<T, Failure> {
        let index = if let Some(Stub { member: Member::Gpu(index), .. }) = self.stub { index } else { 0 };
        required(self.gpu())?.with_member(index, action)
    }

    /// The call's buffers, the resident arrays that it does not use and that may move, and the GPU.
    pub fn all_buffers(
        &mut self,
    ) -> (impl Iterator<Item = &mut Buffer>, impl Iterator<Item = &mut Buffer>, Option<&mut Gpu>) {
        let residents = self.residents.iter_mut().flat_map(|residents| residents.values_mut());
        let private =
            residents.filter_map(|it| if let Storage::Private(buffer) = &mut it.storage { Some(buffer) } else { None });
        (self.buffers.iter_mut().flatten(), private, self.gpu.as_deref_mut())
    }

    pub fn residents(&mut self) -> (&mut Residents, Option<&mut Gpu>) {
        (self.residents.get_or_insert_with(|| lock(&self.device.residents)), self.gpu.as_deref_mut())
    }

    pub fn resident(&mut self, number: u64) -> Result<(&mut Resident, Option<&mut Gpu>), Failure> {
        let (residents, gpu) = self.residents();
        Ok((residents.get_mut(&number).ok_or_else(|| Failure::BadInput("the array's plan is closed".into()))?, gpu))
    }

    pub fn insert(&mut self, buffer: Buffer) -> Handle {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.buffers.push(None);
            self.buffers.len() - 1
        });
        self.buffers[index] = Some(buffer);
        let handle = Handle(index as u64 + 1);
        self.stub.iter_mut().for_each(|stub| stub.scratch.push(handle));
        handle
    }

    /// Makes a buffer of a resident array that is not shared on the host, until the call ends.
    pub fn admit(&mut self, number: u64) -> Result<Handle, Failure> {
        if let Some(&(handle, _)) = self.guests.iter().find(|(_, guest)| *guest == number) {
            return Ok(handle);
        }
        let (resident, gpu) = self.resident(number)?;
        let (buffer, is_misaligned) = match &mut resident.storage {
            Storage::Private(buffer) => (std::mem::replace(buffer, Buffer::zeros(0)), false),
            &mut Storage::SharedDevice { address, .. } => {
                required(gpu)?.admit_foreign(address, resident.length)?;
                (Buffer::foreign(address, resident.length), !address.is_multiple_of(KERNEL_ALIGNMENT))
            }
            Storage::SharedHost(_) => return Err(Failure::Device("internal error: a lent array as a guest".into())),
        };
        let handle = self.insert(buffer);
        self.guests.push((handle, number));
        if is_misaligned {
            self.with(handle, |buffer, gpu| buffer.leave_foreign_memory(None, gpu))?;
        }
        Ok(handle)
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

    pub fn take(&mut self, handle: Handle) -> Option<Buffer> {
        self.buffers.get_mut(handle.index())?.take().inspect(|_| self.vacant.push(handle.index()))
    }

    pub fn free(&mut self, handle: Handle) {
        self.stub.iter_mut().for_each(|stub| stub.scratch.retain(|other| *other != handle));
        if let Some(buffer) = self.take(handle) {
            buffer.free(self.gpu());
        }
    }

    /// Guests are kept too.
    pub fn free_all_but(&mut self, kept: &[Handle]) {
        for handle in (1..=self.buffers.len() as u64).map(Handle) {
            if self.buffers[handle.index()].is_some() && !kept.contains(&handle) && !self.is_guest(handle) {
                self.free(handle);
            }
        }
    }

    pub fn is_guest(&self, handle: Handle) -> bool {
        self.guests.iter().any(|(guest, _)| *guest == handle)
    }

    /// After a failure, a `swap` may have left a guest with memory that it cannot keep. Its contents are then
    /// unspecified anyway.
    fn return_guest(&mut self, handle: Handle, number: u64) {
        let Some((buffer, (resident, mut gpu))) = self.take(handle).zip(self.resident(number).ok()) else { return };
        if let Some((range, gpu)) = resident.shared_device().zip(gpu.as_deref_mut()) {
            gpu.dismiss_foreign(range.start);
        }
        match &mut resident.storage {
            Storage::Private(place) if buffer.can_stay(resident.length) => *place = buffer,
            Storage::Private(place) => {
                *place = Buffer::zeros(resident.length);
                buffer.free(gpu);
            }
            _ => buffer.free(gpu),
        }
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        while let Some((handle, number)) = self.guests.pop() {
            self.return_guest(handle, number);
        }
        self.free_all_but(&[]);
        self.gpu().into_iter().for_each(Gpu::end);
    }
}

impl Handle {
    fn index(self) -> usize {
        self.0.wrapping_sub(1) as usize
    }
}
