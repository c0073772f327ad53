//! Buffers whose memory on the GPU comes from, or goes to, someone else.

use hetc_abi::Failure;
use hetc_abi::call::Intent;

use super::spans::{Spans, State};
use super::{Buffer, Side, WHOLE, lost};
use crate::gpu::Gpu;

impl Buffer {
    /// The contents of a block of the pool, which the buffer now owns.
    pub fn in_block(address: u64, length: u64) -> Self {
        let spans = Spans::new(length, State::written_by(Side::Device));
        Self { device: Some(address), spans, ..Self::zeros(length) }
    }

    /// The contents of memory that the buffer uses but never frees.
    pub fn foreign(address: u64, length: u64) -> Self {
        Self { is_foreign: true, ..Self::in_block(address, length) }
    }

    /// Hands over the block that holds the contents, with its length. The buffer may then only be freed.
    pub fn take_block(&mut self, gpu: &mut Gpu) -> Result<(u64, u64), Failure> {
        self.ready(Side::Device, Intent::Read, WHOLE, Some(gpu))?;
        gpu.synchronize()?;
        Ok((self.device.take().ok_or_else(lost)?, self.length))
    }

    /// Leaves any foreign memory but `home`, and keeps the contents.
    pub fn leave_foreign_memory(&mut self, home: Option<u64>, gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        if self.is_foreign && self.device != home {
            self.move_to_host(gpu)?;
        }
        Ok(())
    }

    /// Puts the contents in the foreign memory at `home`, which no other buffer may still be using.
    pub fn store_on_device(&mut self, home: u64, length: u64, gpu: &mut Gpu) -> Result<(), Failure> {
        if length != self.length {
            return Err(lost());
        }
        if self.device != Some(home) {
            self.move_to_host(Some(gpu))?;
            (self.device, self.is_foreign) = (Some(home), true);
        }
        self.ready(Side::Device, Intent::Read, WHOLE, Some(gpu))?;
        gpu.synchronize()
    }

    /// Whether it holds at least `length` bytes, in memory that outlives the call.
    pub fn can_stay(&self, length: u64) -> bool {
        self.length >= length && !self.is_foreign && !matches!(self.host, Some(super::HostMemory::Borrowed(_)))
    }

    fn move_to_host(&mut self, mut gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        self.ready(Side::Host, Intent::Update, WHOLE, gpu.as_deref_mut())?;
        self.free_device_memory(gpu);
        Ok(())
    }
}
