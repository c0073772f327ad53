//! Values in host memory.

use std::alloc::{self, Layout};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use crate::{Element, Failure, MAX_ARRAY_SIZE, Scalar};

/// An argument or a result: row-major, little-endian, in C layout.
#[derive(Debug, PartialEq)]
pub struct Array {
    pub element: Element,
    /// Empty for a scalar or a struct.
    pub shape: Vec<u64>,
    pub bytes: Bytes,
}

impl Array {
    /// Fails as bad input beyond [`MAX_ARRAY_SIZE`], and as a device error when memory runs out.
    pub fn zeros(element: Element, shape: Vec<u64>) -> Result<Self, Failure> {
        let bytes = Self::size_in_bytes(&element, &shape).ok_or_else(|| {
            let name = element.name();
            Failure::BadInput(format!("{name}{shape:?} is beyond the limit of {MAX_ARRAY_SIZE} bytes or elements"))
        })?;
        Ok(Self { element, shape, bytes: Bytes::zeroed(bytes)? })
    }

    pub fn scalar(scalar: Scalar, bits: u64) -> Result<Self, Failure> {
        let bytes = Bytes::copied(&bits.to_le_bytes()[..scalar.bytes() as usize])?;
        Ok(Self { element: Element::Scalar(scalar), shape: Vec::new(), bytes })
    }

    /// `None` if a size or the total is beyond [`MAX_ARRAY_SIZE`].
    pub fn size_in_bytes(element: &Element, shape: &[u64]) -> Option<u64> {
        let limit = MAX_ARRAY_SIZE as u64;
        let total = shape.iter().fold(element.bytes(), |total, &size| total.saturating_mul(size));
        (total <= limit && shape.iter().all(|&size| size <= limit)).then_some(total)
    }

    pub fn try_clone(&self) -> Result<Self, Failure> {
        Ok(Self { element: self.element.clone(), shape: self.shape.clone(), bytes: Bytes::copied(&self.bytes)? })
    }
}

/// Owned memory that starts as zeros, is aligned to [`Bytes::ALIGNMENT`] and never moves.
pub struct Bytes {
    start: NonNull<u8>,
    length: usize,
    capacity: usize,
}

// SAFETY: `Bytes` owns its memory, as a `Box<[u8]>` does.
unsafe impl Send for Bytes {}
unsafe impl Sync for Bytes {}

impl Bytes {
    pub const ALIGNMENT: usize = 64;
    /// From this size on, memory comes straight from the kernel, and takes no room until it is touched.
    pub const MAPPED: usize = 1 << 20;

    pub fn zeroed(length: u64) -> Result<Self, Failure> {
        let exhausted = || Failure::Device(format!("out of host memory: cannot allocate {length} bytes"));
        let capacity = isize::try_from(length).map_err(|_| exhausted())? as usize;
        // SAFETY: the layout is not empty.
        let start =
            if capacity >= Self::MAPPED { map(capacity) } else { unsafe { alloc::alloc_zeroed(layout(capacity)) } };
        Ok(Self { start: NonNull::new(start).ok_or_else(exhausted)?, length: capacity, capacity })
    }

    pub fn copied(source: &[u8]) -> Result<Self, Failure> {
        let mut bytes = Self::zeroed(source.len() as u64)?;
        bytes.copy_from_slice(source);
        Ok(bytes)
    }

    /// The start, for code that keeps it while no slice is borrowed.
    pub fn address(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The length at allocation.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Shows or hides bytes, up to the capacity, without changing them.
    pub fn set_length(&mut self, length: usize) {
        self.length = length.min(self.capacity);
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: all of the capacity is owned and initialised.
        unsafe { std::slice::from_raw_parts(self.address(), self.length) }
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.address(), self.length) }
    }
}

impl Drop for Bytes {
    fn drop(&mut self) {
        // SAFETY: the capacity says how `zeroed` got the memory.
        unsafe {
            if self.capacity >= Self::MAPPED {
                libc::munmap(self.address().cast(), self.capacity);
            } else {
                alloc::dealloc(self.address(), layout(self.capacity));
            }
        }
    }
}

impl PartialEq for Bytes {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(formatter)
    }
}

fn layout(capacity: usize) -> Layout {
    Layout::from_size_align(capacity.max(1), Bytes::ALIGNMENT).expect("the size is below `Bytes::MAPPED`")
}

/// Fresh pages, huge ones where the kernel grants them, or null.
fn map(length: usize) -> *mut u8 {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping aliases nothing, and the advice changes no contents.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), length, access, kind, -1, 0);
        if start == libc::MAP_FAILED {
            return ptr::null_mut();
        }
        libc::madvise(start, length, libc::MADV_HUGEPAGE);
        start.cast()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_start_zeroed_and_aligned() {
        for length in [0, 1, 100, Bytes::MAPPED as u64 + 1] {
            let bytes = Bytes::zeroed(length).unwrap();
            assert_eq!((bytes.len() as u64, bytes.address() as usize % Bytes::ALIGNMENT), (length, 0));
            assert!(bytes.iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn impossible_sizes_are_failures() {
        let float = Element::Scalar(Scalar::F32);
        assert_eq!(Bytes::zeroed(1 << 62).unwrap_err().exit_status(), 4);
        assert_eq!(Array::zeros(float.clone(), vec![1 << 40, 1 << 40]).unwrap_err().exit_status(), 2);
        assert!(Array::zeros(float, vec![1 << 40, 1 << 40, 0]).unwrap().bytes.is_empty());
    }
}
