//! Arrays that outlive a call.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hetc_abi::call::Intent;
use hetc_abi::{Bytes, Failure};

use crate::buffer::{Borrowed, Buffer, HostMemory, Side};
use crate::gpu::Gpu;
use crate::host;

pub type Residents = BTreeMap<u64, Resident>;

pub struct Resident {
    pub shape: Vec<u64>,
    /// The bytes that the shape covers. A result's buffer may be longer.
    pub length: u64,
    pub storage: Storage,
    /// That of a submitted call which should have written it.
    pub failure: Option<Failure>,
    /// Each loan of its memory holds a clone.
    pub loans: Arc<()>,
}

pub enum Storage {
    /// Only calls reach it, so it moves as they need.
    Private(Buffer),
    /// Others may change these at any time between calls, so no copy of them is kept.
    SharedHost(Bytes),
    SharedDevice {
        address: u64,
        owner: Owner,
    },
}

pub enum Owner {
    /// A block of the pool, allocated with this length.
    Pool(u64),
    Foreign,
}

impl Resident {
    pub fn new(shape: Vec<u64>, length: u64, storage: Storage) -> Self {
        Self { shape, length, storage, failure: None, loans: Arc::default() }
    }

    pub fn failed(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::new(Vec::new(), 0, Storage::Private(Buffer::zeros(0))) }
    }

    pub fn check(&self) -> Result<(), Failure> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub fn is_lent(&self) -> bool {
        Arc::strong_count(&self.loans) > 1
    }

    /// Where others see it in the host's memory, if they do.
    pub fn shared_host(&self) -> Option<Borrowed> {
        let Storage::SharedHost(bytes) = &self.storage else { return None };
        // SAFETY: the bytes never move, and a call holds its arrays.
        Some(unsafe { Borrowed::new(bytes.address(), bytes.len()) })
    }

    pub fn shared_device(&self) -> Option<Range<u64>> {
        let Storage::SharedDevice { address, .. } = self.storage else { return None };
        Some(address..address + self.length)
    }

    /// `target` has the array's length, as `source` has below.
    pub fn read(&mut self, target: &mut [u8], gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        match (&mut self.storage, gpu) {
            (Storage::Private(buffer), gpu) => buffer.read(target, gpu)?,
            (Storage::SharedHost(bytes), _) => host::copy(bytes, target),
            (Storage::SharedDevice { address, .. }, gpu) => {
                required(gpu)?.with_foreign(*address, self.length, |gpu| gpu.download(*address, target))?;
            }
        }
        Ok(())
    }

    pub fn write(&mut self, source: &[u8], gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        match (&mut self.storage, gpu) {
            (Storage::Private(buffer), gpu) => buffer.write(source, gpu)?,
            (Storage::SharedHost(bytes), _) => host::copy(source, bytes),
            (Storage::SharedDevice { address, .. }, gpu) => {
                required(gpu)?.with_foreign(*address, self.length, |gpu| gpu.upload(*address, source))?;
            }
        }
        self.failure = None;
        Ok(())
    }

    /// Gives its memory on one side a lasting address.
    pub fn share(&mut self, side: Side, mut gpu: Option<&mut Gpu>) -> Result<u64, Failure> {
        if let Storage::Private(buffer) = &mut self.storage {
            let shared = match side {
                Side::Host => Storage::SharedHost(buffer.take_bytes(Some(self.length), gpu.as_deref_mut())?),
                Side::Device => {
                    let (address, length) = buffer.take_block(required(gpu.as_deref_mut())?)?;
                    Storage::SharedDevice { address, owner: Owner::Pool(length) }
                }
            };
            std::mem::replace(&mut self.storage, shared).free(gpu);
        }
        Ok(self.shared_host().map(Borrowed::address).or(self.shared_device().map(|it| it.start)).unwrap_or_default())
    }

    /// Takes its memory back if the last loan has ended.
    pub fn reclaim(&mut self, gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        if self.is_lent() {
            return Ok(());
        }
        match &mut self.storage {
            Storage::SharedHost(bytes) => {
                let bytes = std::mem::replace(bytes, Bytes::zeroed(0)?);
                self.storage = Storage::Private(Buffer::holding(HostMemory::Owned(bytes)));
            }
            &mut Storage::SharedDevice { address, owner: Owner::Pool(length) } => {
                required(gpu)?.admit_foreign(address, length)?;
                self.storage = Storage::Private(Buffer::in_block(address, length));
            }
            _ => {}
        }
        Ok(())
    }

    /// Brings the contents to the host, and gives up the GPU's memory.
    pub fn leave_device(&mut self, mut gpu: Option<&mut Gpu>) -> Result<(), Failure> {
        self.reclaim(gpu.as_deref_mut())?;
        match &mut self.storage {
            Storage::Private(buffer) => {
                if buffer.is_away() {
                    buffer.ready(Side::Host, Intent::Read, crate::buffer::WHOLE, gpu.as_deref_mut())?;
                }
                buffer.leave_device(gpu);
                Ok(())
            }
            Storage::SharedHost(_) => Ok(()),
            Storage::SharedDevice { .. } => {
                Err(Failure::BadInput("the plan shares an array's memory on its GPU with another library".into()))
            }
        }
    }
}

impl Storage {
    pub fn free(self, gpu: Option<&mut Gpu>) {
        match (self, gpu) {
            (Self::Private(buffer), gpu) => buffer.free(gpu),
            (Self::SharedHost(bytes), _) => host::release(bytes),
            (Self::SharedDevice { address, owner: Owner::Pool(length) }, Some(gpu)) => {
                // The borrower may have kernels queued. If the wait fails, so will the device's next use.
                let _ = gpu.wait_for_others();
                gpu.free(address, length);
            }
            (Self::SharedDevice { .. }, _) => {}
        }
    }
}

pub fn required(gpu: Option<&mut Gpu>) -> Result<&mut Gpu, Failure> {
    gpu.ok_or_else(no_gpu)
}

pub fn no_gpu() -> Failure {
    Failure::Device("internal error: a GPU's work without a GPU".into())
}
