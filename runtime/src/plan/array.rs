//! Arrays that live on a plan's device.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use hetc_abi::{Array, Element, Failure};

use super::Plan;
use super::queue::Outcome;
use crate::buffer::{Buffer, HostMemory, Side};
use crate::call::{Memory, Owner, Resident, Storage};
use crate::gpu::Gpu;
use crate::threads::lock;
use crate::{DeviceName, host};

/// It goes up when a kernel first needs it, and comes down only when it is read. Clones name the same array.
#[derive(Clone)]
pub struct DeviceArray {
    /// A copy, since callers keep writing the cache line of the original.
    number: u64,
    identity: Arc<Identity>,
}

struct Identity {
    plan: Plan,
    /// Its key among the device's residents.
    number: u64,
    element: Element,
    rank: usize,
    is_writable: bool,
    /// The last submitted call that should have changed it, and was refused. The contents are intact, but a reader that
    /// has not heard of it expects others.
    refusal: Mutex<Option<Arc<Outcome>>>,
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
        self.on_device(|_| Ok(self.adopt(element, Resident::new(shape.into(), length, Storage::Private(buffer)), true)))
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
        let length = length_of(element, shape)?;
        let storage = match length {
            0 => Storage::Private(Buffer::zeros(0)),
            _ => Storage::SharedDevice { address, owner: Owner::Foreign },
        };
        self.on_device(|device| match device.name() {
            here if here == DeviceName::Cuda(ordinal) => {
                Ok(self.adopt(element, Resident::new(shape.into(), length, storage), is_writable))
            }
            here => Err(Failure::BadInput(format!("it is on `cuda:{ordinal}`, and the plan is on `{here}`"))),
        })
    }

    /// An array whose resident a call is yet to make.
    pub(super) fn name_array(&self, element: &Element, rank: usize, is_writable: bool) -> DeviceArray {
        let (plan, element, number) = (self.clone(), element.clone(), self.0.arrays_made.fetch_add(1, Relaxed));
        let identity = Arc::new(Identity { plan, number, element, rank, is_writable, refusal: Mutex::default() });
        DeviceArray { number, identity }
    }

    /// The caller keeps the plan from moving or closing.
    fn adopt(&self, element: &Element, resident: Resident, is_writable: bool) -> DeviceArray {
        let array = self.name_array(element, resident.shape.len(), is_writable);
        lock(&self.0.changes).push((array.number(), Some(resident.into())));
        array
    }
}

impl DeviceArray {
    pub fn element(&self) -> &Element {
        &self.identity.element
    }

    pub fn rank(&self) -> usize {
        self.identity.rank
    }

    pub fn shape(&self) -> Result<Vec<u64>, Failure> {
        self.with(|resident, _| resident.check().map(|()| resident.shape.clone()))
    }

    pub fn read(&self, target: &mut [u8]) -> Result<(), Failure> {
        self.with(|resident, gpu| {
            self.check_contents(resident).and(check_length(resident.length, target))?;
            resident.read(target, gpu)
        })
    }

    pub fn to_host(&self) -> Result<Array, Failure> {
        let mut array = Array::zeros(self.element().clone(), self.shape()?)?;
        self.read(&mut array.bytes).map(|()| array)
    }

    pub fn write(&self, source: &[u8]) -> Result<(), Failure> {
        if !self.identity.is_writable {
            return Err(Failure::BadInput("the array is read-only".into()));
        }
        self.with(|resident, gpu| {
            // The result of a failed call has no shape to fill.
            if resident.shape.len() != self.rank() || length_of(self.element(), &resident.shape)? != resident.length {
                resident.check()?;
            }
            check_length(resident.length, source)?;
            lock(&self.identity.refusal).take();
            resident.write(source, gpu)
        })
    }

    /// On a CUDA plan the device's memory, and else the host's.
    pub fn lend(&self) -> Result<Loan, Failure> {
        self.with_memory(|memory| {
            let cuda = if let DeviceName::Cuda(ordinal) = memory.device.name() { Some(ordinal) } else { None };
            let (resident, gpu) = memory.resident(self.number())?;
            self.check_contents(resident)?;
            let address = resident.share(if cuda.is_some() { Side::Device } else { Side::Host }, gpu)?;
            let ordinal = cuda.filter(|_| resident.shared_device().is_some());
            Ok(Loan { address, ordinal, _claim: resident.loans.clone(), _array: self.clone() })
        })
    }

    pub(super) fn note_refusal(&self, call: &Arc<Outcome>) {
        *lock(&self.identity.refusal) = Some(call.clone());
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn is_writable(&self) -> bool {
        self.identity.is_writable
    }

    pub(super) fn belongs_to(&self, plan: &Plan) -> bool {
        Arc::ptr_eq(&self.identity.plan.0, &plan.0)
    }

    fn check_contents(&self, resident: &Resident) -> Result<(), Failure> {
        resident.check()?;
        lock(&self.identity.refusal).as_ref().and_then(|call| call.report()).map_or(Ok(()), Err)
    }

    fn with<T>(
        &self,
        action: impl FnOnce(&mut Resident, Option<&mut Gpu>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.with_memory(|memory| memory.resident(self.number()).and_then(|(resident, gpu)| action(resident, gpu)))
    }

    fn with_memory<T>(&self, action: impl FnOnce(&mut Memory) -> Result<T, Failure>) -> Result<T, Failure> {
        let plan = &self.identity.plan;
        plan.0.queue.drain();
        plan.on_device(|device| {
            let mut memory = plan.memory(device)?;
            let outcome = action(&mut memory)?;
            plan.count_copies(&mut memory).map(|()| outcome)
        })
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        if self.plan.check_process().is_ok() {
            lock(&self.plan.0.changes).push((self.number, None));
            self.plan.tidy();
        }
    }
}

fn length_of(element: &Element, shape: &[u64]) -> Result<u64, Failure> {
    Array::size_in_bytes(element, shape).ok_or_else(|| Failure::BadInput(crate::call::bad_sizes(shape)))
}

fn check_length(length: u64, bytes: &[u8]) -> Result<(), Failure> {
    let wrong = || Failure::BadInput(format!("the array has {length} bytes, and {} were given", bytes.len()));
    if bytes.len() as u64 == length { Ok(()) } else { Err(wrong()) }
}
