//! Bytes with a copy on the host, on the GPU, or on both, and the rules for when they move.
//!
//! A side asks for a range, and gets only the bytes of it that it lacks. Bytes that nobody has written are *blank*:
//! each side makes those zeros for itself. Asking never takes anything from the other side, unless it is to write.

mod host_memory;
mod sharing;
mod spans;
#[cfg(test)]
mod tests;

use std::ops::Range;

use hetc_abi::call::Intent;
use hetc_abi::{Bytes, Failure};

use crate::gpu::Gpu;
use crate::host;
pub use host_memory::{Borrowed, HostMemory};
pub use spans::Side;
use spans::{Spans, State};

pub const WHOLE: Range<u64> = 0..u64::MAX;

/// A buffer in more pieces than this is brought together on the side that next asks for it.
const MAX_SPANS: usize = 256;
/// After so many separate copies one way, the rest follows in one, once that would have been the cheaper course.
const PATIENCE: u64 = 128;
/// The bytes that could move in the time that it takes to start a copy.
const LATENCY_BYTES: u64 = 64 << 10;

pub struct Buffer {
    length: u64,
    host: Option<HostMemory>,
    device: Option<u64>,
    spans: Spans,
    /// The copies to each side since the other side last wrote.
    copies: [u64; 2],
    stays_on_device: bool,
    /// Whether its memory on the device is someone else's.
    is_foreign: bool,
}

impl Buffer {
    pub fn zeros(length: u64) -> Self {
        let spans = Spans::new(length, State::BLANK);
        Self { length, host: None, device: None, spans, copies: [0; 2], stays_on_device: false, is_foreign: false }
    }

    pub fn holding(memory: HostMemory) -> Self {
        let length = memory.bytes().len() as u64;
        Self { host: Some(memory), spans: Spans::new(length, State::written_by(Side::Host)), ..Self::zeros(length) }
    }

    /// Readies the part of `range` that lies in the buffer, and gives the buffer's address on that side.
    /// Without a GPU, the device is the host.
    pub fn ready(
        &mut self,
        side: Side,
        intent: Intent,
        range: Range<u64>,
        mut gpu: Option<&mut Gpu>,
    ) -> Result<u64, Failure> {
        let side = if gpu.is_some() { side } else { Side::Host };
        let mut range = range.start.min(self.length)..range.end.min(self.length);
        let address = match gpu.as_deref_mut().filter(|_| side == Side::Device) {
            Some(gpu) => self.device_address(gpu)?,
            None => self.host_address(intent != Intent::Overwrite && range == (0..self.length))?,
        };
        if range.is_empty() {
            return Ok(address);
        }
        let copies = self.copies[side as usize];
        if self.spans.count() > MAX_SPANS {
            range = 0..self.length;
            self.fill(side, range.clone(), gpu)?;
        } else if intent != Intent::Overwrite {
            let is_piecemeal = copies >= PATIENCE && copies * LATENCY_BYTES >= self.length;
            self.fill(side, if is_piecemeal { 0..self.length } else { range.clone() }, gpu)?;
        }
        if intent != Intent::Read {
            self.spans.change(range, |_| State::written_by(side));
            self.copies[side.other() as usize] = 0;
        }
        Ok(address)
    }

    /// Whether the host lacks something that the device wrote.
    pub fn is_away(&self) -> bool {
        self.spans.any(|state| !state.is_on(Side::Host) && !state.is_blank)
    }

    /// The buffer's memory on the GPU, whatever it holds.
    pub fn device_address(&mut self, gpu: &mut Gpu) -> Result<u64, Failure> {
        match self.device {
            Some(address) => Ok(address),
            None => Ok(*self.device.insert(gpu.allocate(self.length)?)),
        }
    }

    /// Puts the contents on the device for good, for calls that are timed.
    pub fn keep_on_device(&mut self, gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        self.stays_on_device = true;
        self.ready(Side::Device, Intent::Read, WHOLE, gpu).map(drop)
    }

    /// Fills `target` with its first bytes.
    pub fn read(&mut self, target: &mut [u8], gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        self.ready(Side::Host, Intent::Read, 0..target.len() as u64, gpu)?;
        host::copy(self.host.as_ref().and_then(|memory| memory.bytes().get(..target.len())).ok_or_else(lost)?, target);
        Ok(())
    }

    /// Replaces its first bytes.
    pub fn write(&mut self, source: &[u8], gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        self.ready(Side::Host, Intent::Overwrite, 0..source.len() as u64, gpu)?;
        host::copy(source, self.host.as_mut().and_then(|it| it.bytes_mut().get_mut(..source.len())).ok_or_else(lost)?);
        Ok(())
    }

    /// Replaces the contents, on both sides.
    pub fn restore(&mut self, contents: &[u8], mut gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        self.write(contents, gpu.as_deref_mut())?;
        self.keep_on_device(gpu)
    }

    /// Gives up the memory on the GPU, unless it holds the only copy of something.
    pub fn leave_device(&mut self, gpu: Option<&mut Gpu>) {
        if self.device.is_some() && !self.stays_on_device && !self.is_away() {
            self.free_device_memory(gpu);
            self.spans.change(0..self.length, |state| state.with(Side::Device, false));
        }
    }

    /// Copies the whole buffer up, needed or not.
    pub fn send_all(&mut self, gpu: &mut Gpu) -> Result<(), Failure> {
        self.ready(Side::Host, Intent::Read, WHOLE, Some(gpu))?;
        let address = self.device_address(gpu)?;
        gpu.upload(address, self.host.as_ref().ok_or_else(lost)?.bytes())
    }

    /// Copies the whole buffer down, needed or not.
    pub fn fetch_all(&mut self, is_written: bool, gpu: &mut Gpu) -> Result<(), Failure> {
        let address = self.device_address(gpu)?;
        match self.host.as_mut().ok_or_else(lost)? {
            // The caller's memory may be read-only.
            HostMemory::Borrowed(_) if !is_written => {
                let mut spare = host::allocate(self.length, false)?;
                gpu.download(address, &mut spare)?;
                host::release(spare);
            }
            memory => gpu.download(address, memory.bytes_mut())?,
        }
        self.spans = Spans::new(self.length, State::written_by(Side::Host));
        Ok(())
    }

    /// Leaves any caller's memory but `home`, which `swap` may have brought here, and keeps the contents.
    pub fn leave_borrowed_memory(&mut self, home: Option<Borrowed>) -> Result<(), Failure> {
        let Some(memory @ HostMemory::Borrowed(borrowed)) = &self.host else { return Ok(()) };
        if Some(*borrowed) != home {
            let mut own = host::allocate(self.length, false)?;
            self.copy_host_spans(memory.bytes(), &mut own);
            self.host = Some(HostMemory::Owned(own));
        }
        Ok(())
    }

    /// Puts the contents in `home`, which no other buffer may still be using.
    pub fn store_at(&mut self, home: Borrowed, gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        if home.length() != self.length {
            return Err(lost());
        }
        let mut memory = HostMemory::Borrowed(home);
        if let Some(HostMemory::Owned(bytes)) = self.host.take() {
            self.copy_host_spans(&bytes, memory.bytes_mut());
            host::release(bytes);
        }
        self.host = Some(memory);
        self.ready(Side::Host, Intent::Read, WHOLE, gpu).map(drop)
    }

    /// Hands over the first `length` bytes, after which the buffer may only be freed.
    pub fn take_bytes(&mut self, length: Option<u64>, gpu: Option<&mut Gpu>) -> Result<Bytes, Failure> {
        self.ready(Side::Host, Intent::Read, WHOLE, gpu)?;
        match (self.host.take(), length) {
            (Some(HostMemory::Owned(mut bytes)), Some(length)) if length <= self.length => {
                bytes.set_length(length as usize);
                Ok(bytes)
            }
            _ => Err(lost()),
        }
    }

    pub fn free(mut self, gpu: Option<&mut Gpu>) {
        self.free_device_memory(gpu);
        if let Some(HostMemory::Owned(bytes)) = self.host {
            host::release(bytes);
        }
    }

    fn free_device_memory(&mut self, gpu: Option<&mut Gpu>) {
        if let Some((address, gpu)) = self.device.take().zip(gpu).filter(|_| !self.is_foreign) {
            gpu.free(address, self.length);
        }
        self.is_foreign = false;
    }

    fn host_address(&mut self, wants_all: bool) -> Result<u64, Failure> {
        if let Some(memory) = &self.host {
            return Ok(memory.address());
        }
        // Fresh memory is zero already, which only the allocator knows.
        let zeroed = wants_all && !self.is_away();
        let address = self.host.insert(HostMemory::Owned(host::allocate(self.length, zeroed)?)).address();
        if zeroed {
            self.spans.change(0..self.length, |state| state.with(Side::Host, true));
        }
        Ok(address)
    }

    /// Gives a side, which has its memory, what it lacks of a range.
    fn fill(&mut self, side: Side, range: Range<u64>, mut gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        for (part, state) in self.spans.within(range.clone()).filter(|(_, state)| !state.is_on(side)) {
            let on_gpu = self.device.map(|address| address + part.start).zip(gpu.as_deref_mut());
            self.copies[side as usize] += u64::from(!state.is_blank);
            match (side, &mut self.host, on_gpu) {
                (Side::Host, Some(memory), _) if state.is_blank => host::clear(&mut memory.bytes_mut()[indices(part)]),
                (Side::Device, _, Some((at, gpu))) if state.is_blank => gpu.zero(at, part.end - part.start)?,
                (Side::Host, Some(memory), Some((at, gpu))) => {
                    gpu.download(at, &mut memory.bytes_mut()[indices(part)])?
                }
                (Side::Device, Some(memory), Some((at, gpu))) => gpu.upload(at, &memory.bytes()[indices(part)])?,
                _ => return Err(lost()),
            }
        }
        self.spans.change(range, |state| state.with(side, true));
        Ok(())
    }

    fn copy_host_spans(&self, source: &[u8], target: &mut [u8]) {
        for (part, _) in self.spans.within(WHOLE).filter(|(_, state)| state.is_on(Side::Host)) {
            target[indices(part.clone())].copy_from_slice(&source[indices(part)]);
        }
    }
}

fn indices(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

fn lost() -> Failure {
    Failure::Device("internal error: a buffer was used after its contents had gone".into())
}
