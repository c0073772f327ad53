//! Arrays that live on a plan's device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hetc_abi::{Array, Element, Failure};

use super::Plan;
use crate::buffer::{Buffer, HostMemory, Side};
use crate::call::{Owner, Resident, Storage};
use crate::gpu::Gpu;
use crate::threads::lock;
use crate::{DeviceName, host};

/// It goes up when a kernel first needs it, and comes down only when it is read. Clones name the same array.
#[derive(Clone)]
pub struct DeviceArray(Arc<Identity>);

struct Identity {
    plan: Plan,
    /// Its key among the device's residents.
    number: u64,
    element: Element,
    rank: usize,
    is_writable: bool,
}

/// Keeps an array's memory where it is, for another library.
pub struct Loan {
    pub address: u64,
    /// The CUDA device that has the memory, or `None` for the host.
    pub ordinal: Option<u32>,
    _claim: Arc<()>,
    _array: DeviceArray,
}

impl Plan {
    /// With a copy of `contents`, or zeros.
    pub fn array(&self, element: &Element, shape: &[u64], contents: Option<&[u8]>) -> Result<DeviceArray, Failure> {
        let length = length_of(element, shape)?;
        let buffer = match contents {
            None => Buffer::zeros(length),
            Some(contents) => {
                check_length(length, contents)?;
                let mut bytes = host::allocate(length, false)?;
                host::copy(contents, &mut bytes);
                Buffer::holding(HostMemory::Owned(bytes))
            }
        };
        self.adopt(element, Resident::new(shape.into(), length, Storage::Private(buffer)), true)
    }

    /// # Safety
    /// `address` is memory of that CUDA device which covers the shape, and outlives the array.
    pub unsafe fn borrow_cuda(
        &self,
        element: &Element,
        shape: &[u64],
        (ordinal, address): (u32, u64),
        is_writable: bool,
    ) -> Result<DeviceArray, Failure> {
        let (length, here) = (length_of(element, shape)?, self.on_device(|device| Ok(device.name()))?);
        if here != DeviceName::Cuda(ordinal) {
            return Err(Failure::BadInput(format!("it is on `cuda:{ordinal}`, and the plan is on `{here}`")));
        }
        let storage = match length {
            0 => Storage::Private(Buffer::zeros(0)),
            _ => Storage::SharedDevice { address, owner: Owner::Foreign },
        };
        self.adopt(element, Resident::new(shape.into(), length, storage), is_writable)
    }

    /// An array whose resident a call is yet to make.
    pub(super) fn name_array(&self, element: &Element, rank: usize, is_writable: bool) -> DeviceArray {
        let number = self.0.arrays_made.fetch_add(1, Relaxed);
        DeviceArray(Arc::new(Identity { plan: self.clone(), number, element: element.clone(), rank, is_writable }))
    }

    fn adopt(&self, element: &Element, resident: Resident, is_writable: bool) -> Result<DeviceArray, Failure> {
        self.on_device(|_| Ok(()))?;
        let array = self.name_array(element, resident.shape.len(), is_writable);
        lock(&self.0.changes).push((array.number(), Some(resident)));
        Ok(array)
    }
}

impl DeviceArray {
    pub fn element(&self) -> &Element {
        &self.0.element
    }

    pub fn rank(&self) -> usize {
        self.0.rank
    }

    pub fn shape(&self) -> Result<Vec<u64>, Failure> {
        self.with(|resident, _| resident.check().map(|()| resident.shape.clone()))
    }

    pub fn read(&self, target: &mut [u8]) -> Result<(), Failure> {
        self.with(|resident, gpu| {
            resident.check().and(check_length(resident.length, target))?;
            resident.read(target, gpu)
        })
    }

    pub fn to_host(&self) -> Result<Array, Failure> {
        let mut array = Array::zeros(self.element().clone(), self.shape()?)?;
        self.read(&mut array.bytes).map(|()| array)
    }

    pub fn write(&self, source: &[u8]) -> Result<(), Failure> {
        if !self.0.is_writable {
            return Err(Failure::BadInput("the array is read-only".into()));
        }
        self.with(|resident, gpu| {
            // The result of a failed call has no shape to fill.
            if resident.shape.len() != self.rank() || resident.length != source.len() as u64 {
                resident.check().and(check_length(resident.length, source))?;
            }
            resident.write(source, gpu)
        })
    }

    /// On a CUDA plan the device's memory, and else the host's.
    pub fn lend(&self) -> Result<Loan, Failure> {
        let name = self.0.plan.on_device(|device| Ok(device.name()))?;
        let cuda = if let DeviceName::Cuda(ordinal) = name { Some(ordinal) } else { None };
        self.with(|resident, gpu| {
            resident.check()?;
            let address = resident.share(if cuda.is_some() { Side::Device } else { Side::Host }, gpu)?;
            let ordinal = cuda.filter(|_| resident.shared_device().is_some());
            Ok(Loan { address, ordinal, _claim: resident.loans.clone(), _array: self.clone() })
        })
    }

    pub(super) fn number(&self) -> u64 {
        self.0.number
    }

    pub(super) fn is_writable(&self) -> bool {
        self.0.is_writable
    }

    pub(super) fn belongs_to(&self, plan: &Plan) -> bool {
        Arc::ptr_eq(&self.0.plan.0, &plan.0)
    }

    fn with<T>(
        &self,
        action: impl FnOnce(&mut Resident, Option<&mut Gpu>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let plan = &self.0.plan;
        plan.0.queue.drain();
        plan.on_device(|device| {
            let mut memory = plan.memory(device)?;
            let (resident, gpu) = memory.resident(self.number())?;
            let outcome = action(resident, gpu)?;
            plan.count_copies(&mut memory).map(|()| outcome)
        })
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        lock(&self.plan.0.changes).push((self.number, None));
        self.plan.tidy();
    }
}

fn length_of(element: &Element, shape: &[u64]) -> Result<u64, Failure> {
    Array::size_in_bytes(element, shape).ok_or_else(|| Failure::BadInput(crate::call::bad_sizes(shape)))
}

fn check_length(length: u64, bytes: &[u8]) -> Result<(), Failure> {
    let wrong = || Failure::BadInput(format!("the array has {length} bytes, and {} were given", bytes.len()));
    if bytes.len() as u64 == length { Ok(()) } else { Err(wrong()) }
}
