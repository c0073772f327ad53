//! Bytes with a copy on the host, on the GPU, or on both, and the rules for when they move.
//!
//! A new buffer is *blank*: zeros, apart from a few scalars stored since. Either side can make such contents for
//! itself, so they never travel. While a buffer is blank, each side that has memory is current. Once it is not, at
//! least one side is.

mod host_memory;
#[cfg(test)]
mod tests;

use std::ops::Range;

use hetc_abi::call::Intent;
use hetc_abi::{Bytes, Failure};

use crate::gpu::Gpu;
use crate::host;
use crate::layout::word;
pub use host_memory::{Borrowed, HostMemory};

/// Stores beyond this many end a buffer's blankness, since each is a transfer of its own.
const MAX_PATCHES: usize = 64;
/// A buffer this small is sent whole rather than patched.
const UNPATCHED_BYTES: u64 = 256;

#[derive(Default)]
pub struct Buffer {
    length: u64,
    host: Option<HostMemory>,
    device: Option<u64>,
    host_is_current: bool,
    device_is_current: bool,
    /// The stores so far, while the buffer is blank.
    patches: Option<Vec<Patch>>,
}

struct Patch {
    range: Range<usize>,
    bits: u64,
}

impl Buffer {
    pub fn zeros(length: u64) -> Self {
        Self { length, patches: Some(Vec::new()), ..Self::default() }
    }

    pub fn holding(memory: HostMemory) -> Self {
        Self { length: memory.bytes().len() as u64, host: Some(memory), host_is_current: true, ..Self::default() }
    }

    pub fn on_host(&mut self, intent: Intent, gpu: Option<&mut Gpu>) -> Result<u64, Failure> {
        let must_fill = !self.host_is_current && intent != Intent::Overwrite;
        let memory = match &mut self.host {
            Some(memory) => memory,
            none => none.insert(HostMemory::Owned(host::allocate(self.length, must_fill && self.patches.is_some())?)),
        };
        match (&self.patches, self.device.zip(gpu)) {
            _ if !must_fill => {}
            (Some(patches), _) => patches.iter().for_each(|patch| patch.apply(memory.bytes_mut())),
            (None, Some((address, gpu))) => gpu.download(address, memory.bytes_mut())?,
            (None, None) => return Err(lost()),
        }
        self.host_is_current = true;
        if intent != Intent::Read {
            (self.device_is_current, self.patches) = (false, None);
        }
        Ok(memory.address())
    }

    pub fn on_device(&mut self, intent: Intent, gpu: Option<&mut Gpu>) -> Result<u64, Failure> {
        let Some(gpu) = gpu else { return self.on_host(intent, None) };
        let address = match self.device {
            Some(address) => address,
            None => *self.device.insert(gpu.allocate(self.length)?),
        };
        match (&self.patches, &self.host) {
            _ if self.device_is_current || intent == Intent::Overwrite => {}
            (Some(patches), _) => {
                gpu.zero(address, self.length)?;
                patches.iter().try_for_each(|patch| patch.send(gpu, address))?;
            }
            (None, Some(memory)) => gpu.upload(address, memory.bytes())?,
            (None, None) => return Err(lost()),
        }
        self.device_is_current = true;
        if intent != Intent::Read {
            (self.host_is_current, self.patches) = (false, None);
        }
        Ok(address)
    }

    pub fn read(&self, offset: u64, length: u64, gpu: Option<&mut Gpu>) -> Result<u64, Failure> {
        let range = self.scalar_range(offset, length)?;
        match (&self.host, &self.patches, self.device.zip(gpu)) {
            (Some(memory), ..) if self.host_is_current => Ok(word(&memory.bytes()[range])),
            (_, Some(patches), _) => {
                let byte = |at| patches.iter().rev().find_map(|patch| patch.byte_at(at)).unwrap_or(0);
                Ok(range.rev().fold(0, |bits, at| bits << 8 | u64::from(byte(at))))
            }
            (.., Some((address, gpu))) => {
                let mut bytes = [0; 8];
                gpu.download(address + offset, &mut bytes[..range.len()])?;
                Ok(word(&bytes))
            }
            _ => Err(lost()),
        }
    }

    pub fn write(&mut self, offset: u64, length: u64, bits: u64, gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        let patch = Patch { range: self.scalar_range(offset, length)?, bits };
        let is_patchable = gpu.is_some() && self.length > UNPATCHED_BYTES;
        match &self.patches {
            Some(patches) if patches.is_empty() && bits == 0 => return Ok(()),
            Some(patches) if !is_patchable || patches.len() == MAX_PATCHES => {
                if !self.device_is_current {
                    self.on_host(Intent::Read, None)?;
                }
                self.patches = None;
            }
            _ => {}
        }
        if let Some(memory) = self.host.as_mut().filter(|_| self.host_is_current) {
            patch.apply(memory.bytes_mut());
        }
        if let Some((address, gpu)) = self.device.zip(gpu).filter(|_| self.device_is_current) {
            patch.send(gpu, address)?;
        }
        if let Some(patches) = &mut self.patches {
            patches.push(patch);
        }
        Ok(())
    }

    /// Leaves any caller's memory but `home`, which `swap` may have brought here, and keeps the contents.
    pub fn leave_borrowed_memory(&mut self, home: Option<Borrowed>) -> Result<(), Failure> {
        let Some(memory @ HostMemory::Borrowed(borrowed)) = &self.host else { return Ok(()) };
        if Some(*borrowed) != home {
            self.host = self.host_is_current.then(|| memory.copy()).transpose()?;
        }
        Ok(())
    }

    /// Puts the contents in `home`, which no other buffer may still be using.
    pub fn store_at(&mut self, home: Borrowed, gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        if home.length() != self.length {
            return Err(lost());
        }
        if self.patches.is_some() {
            self.on_host(Intent::Update, None)?;
        }
        let mut memory = HostMemory::Borrowed(home);
        if let Some(HostMemory::Owned(bytes)) = self.host.take() {
            if self.host_is_current {
                memory.bytes_mut().copy_from_slice(&bytes);
            }
            host::release(bytes);
        }
        self.host = Some(memory);
        self.on_host(Intent::Read, gpu).map(drop)
    }

    /// Hands over the first `length` bytes, after which the buffer may only be freed.
    pub fn take_bytes(&mut self, length: Option<u64>, gpu: Option<&mut Gpu>) -> Result<Bytes, Failure> {
        self.on_host(Intent::Read, gpu)?;
        match (self.host.take(), length) {
            (Some(HostMemory::Owned(mut bytes)), Some(length)) if length <= self.length => {
                bytes.set_length(length as usize);
                Ok(bytes)
            }
            _ => Err(lost()),
        }
    }

    pub fn free(self, gpu: Option<&mut Gpu>) {
        if let Some(HostMemory::Owned(bytes)) = self.host {
            host::release(bytes);
        }
        if let Some((address, gpu)) = self.device.zip(gpu) {
            gpu.free(address, self.length);
        }
    }

    fn scalar_range(&self, offset: u64, length: u64) -> Result<Range<usize>, Failure> {
        let end = offset.checked_add(length).filter(|&end| end <= self.length && length <= 8);
        end.map(|end| offset as usize..end as usize)
            .ok_or_else(|| Failure::Device(format!("illegal access at byte {offset} of {}", self.length)))
    }
}

impl Patch {
    fn apply(&self, bytes: &mut [u8]) {
        bytes[self.range.clone()].copy_from_slice(&self.bits.to_le_bytes()[..self.range.len()]);
    }

    fn send(&self, gpu: &mut Gpu, address: u64) -> Result<(), Failure> {
        gpu.upload(address + self.range.start as u64, &self.bits.to_le_bytes()[..self.range.len()])
    }

    fn byte_at(&self, offset: usize) -> Option<u8> {
        self.range.contains(&offset).then(|| self.bits.to_le_bytes()[offset - self.range.start])
    }
}

fn lost() -> Failure {
    Failure::Device("internal error: a buffer was used after its contents had gone".into())
}
