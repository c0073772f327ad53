use std::marker::PhantomData;

use super::array::{Array, element_count};
use super::element::{Element, repair};
use super::error::{Error, Result};
use super::library::Handle;
use super::plan::Plan;

const MAX_RANK: usize = 8;

/// An array that stays on its plan's device from call to call.
///
/// Each method waits for the calls that were submitted before it. If one that wrote the array failed, reading it gives
/// that error.
#[derive(Debug)]
pub struct DeviceArray<T: Element, const RANK: usize> {
    pub(super) handle: Handle,
    // Keeps the plan open.
    _plan: Plan,
    element: PhantomData<T>,
}

impl<T: Element, const RANK: usize> DeviceArray<T, RANK> {
    pub(super) fn adopt(plan: &Plan, id: u64) -> Self {
        Self { handle: Handle { library: plan.handle.library, id }, _plan: plan.clone(), element: PhantomData }
    }

    /// The size of each axis.
    pub fn shape(&self) -> Result<[usize; RANK]> {
        let (Handle { library, id }, mut rank, mut sizes) = (&self.handle, 0, [0; MAX_RANK]);
        // SAFETY: there is room for every size.
        library.check(unsafe { (library.array_shape)(*id, &mut rank, sizes.as_mut_ptr()) })?;
        Ok(std::array::from_fn(|axis| sizes[axis] as usize))
    }

    /// Copies the array to the host.
    pub fn read(&self) -> Result<Array<T, RANK>> {
        let (shape, mut elements) = (self.shape()?, Vec::new());
        let Some(count) = element_count(&shape).filter(|&count| elements.try_reserve_exact(count).is_ok()) else {
            return Err(Error::Device(format!("the host has no room for an array of the shape {shape:?}")));
        };
        // SAFETY: the vector has room for `count` elements, and a read that succeeds fills them all.
        unsafe {
            self.read_to(elements.as_mut_ptr(), count)?;
            repair::<T>(elements.as_mut_ptr().cast(), count);
            elements.set_len(count);
        }
        Array::new(elements, shape)
    }

    /// Copies the array into a slice of as many elements.
    pub fn read_into(&self, target: &mut [T]) -> Result<()> {
        let (count, start) = (target.len(), target.as_mut_ptr());
        // SAFETY: the slice is ours to write, and is valid again before anything else sees it.
        unsafe {
            let outcome = self.read_to(start, count);
            repair::<T>(start.cast(), count);
            outcome
        }
    }

    /// Replaces the contents by as many elements.
    pub fn write(&mut self, elements: &[T]) -> Result<()> {
        let Handle { library, id } = &self.handle;
        // SAFETY: the library reads only the bytes that it is told of.
        library.check(unsafe { (library.array_write)(*id, elements.as_ptr().cast(), size_of_val(elements) as u64) })
    }

    /// Frees the array once no submitted call needs it, as dropping it does.
    pub fn close(self) {}

    // SAFETY: `count` elements at `target` may be written.
    unsafe fn read_to(&self, target: *mut T, count: usize) -> Result<()> {
        let Handle { library, id } = &self.handle;
        library.check(unsafe { (library.array_read)(*id, target.cast(), (count * size_of::<T>()) as u64) })
    }
}

impl<T: Element> DeviceArray<T, 0> {
    /// Copies the one scalar or struct to the host.
    pub fn value(&self) -> Result<T> {
        Ok(self.read()?[0])
    }
}
