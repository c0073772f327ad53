//! Bytes with a copy on the host, on the GPU, or on both, and the rules for when they move.
//!
//! A side asks for a range, and gets only the bytes of it that it lacks. Bytes that nobody has written are *blank*:
//! each side makes those zeros for itself. Asking never takes anything from the other side, unless it is to write.

mod host_memory;
mod sharing;
mod spans;
#[cfg(test)]
mod tests;
mod windows;

use std::ops::Range;

use hetc_abi::call::Intent;
use hetc_abi::transfer::{LATENCY_BYTES, PATIENCE};
use hetc_abi::{Bytes, Failure};

use crate::gpu::{Gpu, Member};
use crate::host;
pub use host_memory::{Borrowed, HostMemory};
pub use spans::{Holder, Side};
use spans::{Spans, State};
pub use windows::Window;

pub const WHOLE: Range<u64> = 0..u64::MAX;

/// A buffer in more pieces than this is brought together on the side that next asks for it.
const MAX_SPANS: usize = 256;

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
    /// The round that last used that memory.
    device_round: u64,
    windows: Vec<Window>,
    /// The device of the last scheduled task that wrote it, unless several shared that task.
    pub writer: Option<Member>,
}

impl Buffer {
    pub fn zeros(length: u64) -> Self {
        let spans = Spans::new(length, State::BLANK);
        Self {
            length,
            host: None,
            device: None,
            spans,
            copies: [0; 2],
            stays_on_device: false,
            is_foreign: false,
            device_round: 0,
            windows: Vec::new(),
            writer: None,
        }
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
        self.spans.any(State::is_away)
    }

    /// Whether it is kept on the device, or the host lacks over half of it.
    pub fn is_mostly_away(&self) -> bool {
        let lacking = self.spans.within(WHOLE).filter(|(_, state)| state.is_away());
        self.stays_on_device || lacking.map(|(part, _)| part.end - part.start).sum::<u64>() > self.length / 2
    }

    /// The buffer's memory on the GPU, whatever it holds.
    pub fn device_address(&mut self, gpu: &mut Gpu) -> Result<u64, Failure> {
        match self.device {
            Some(address) => Ok(address),
            None => Ok(*self.device.insert(gpu.allocate(self.length)?)),
        }
    }

    /// Keeps the contents on the device, for calls that are timed. Scheduled tasks bring them there themselves.
    pub fn keep_on_device(&mut self, is_scheduled: bool, gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        self.stays_on_device = true;
        if is_scheduled { Ok(()) } else { self.ready(Side::Device, Intent::Read, WHOLE, gpu).map(drop) }
    }

    /// The contents, on the host.
    pub fn host_bytes(&mut self, will_write: bool, gpu: Option<&mut Gpu>) -> Result<&mut [u8], Failure> {
        self.ready(Side::Host, if will_write { Intent::Update } else { Intent::Read }, WHOLE, gpu)?;
        Ok(self.host.as_mut().ok_or_else(lost)?.bytes_mut())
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
    pub fn restore(&mut self, contents: &[u8], is_scheduled: bool, mut gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        self.write(contents, gpu.as_deref_mut())?;
        self.keep_on_device(is_scheduled, gpu)
    }

    /// Gives up the memory on the GPU, unless it holds the only copy of something.
    pub fn leave_device(&mut self, gpu: Option<&mut Gpu>) {
        if (self.device.is_some() || !self.windows.is_empty()) && !self.stays_on_device && !self.is_away() {
            self.free_device_memory(gpu);
            self.spans.change(0..self.length, State::without_gpus);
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

    fn free_device_memory(&mut self, mut gpu: Option<&mut Gpu>) {
        gpu.iter_mut().for_each(|gpu| self.free_windows(gpu));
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
