use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{fmt, slice};

use super::element::{Element, repair};
use super::error::{Error, Result};
use super::library::Library;

/// A row-major array in host memory. It dereferences to a slice of all its elements.
pub struct Array<T: Element, const RANK: usize> {
    storage: Storage<T>,
    shape: [usize; RANK],
}

enum Storage<T> {
    Vec(Vec<T>),
    Result(Allocation<T>),
}

// A call's result, where the library left it.
struct Allocation<T> {
    library: &'static Library,
    address: u64,
    start: NonNull<T>,
    length: usize,
}

// SAFETY: it owns its elements as a `Vec` does, and any thread may free it.
unsafe impl<T: Element> Send for Allocation<T> {}
unsafe impl<T: Element> Sync for Allocation<T> {}

impl<T: Element, const RANK: usize> Array<T, RANK> {
    /// Gives a shape to as many elements as it holds.
    pub fn new(elements: Vec<T>, shape: [usize; RANK]) -> Result<Self> {
        check_shape(elements.len(), &shape).map_err(Error::BadInput)?;
        Ok(Self { storage: Storage::Vec(elements), shape })
    }

    /// The size of each axis.
    pub fn shape(&self) -> [usize; RANK] {
        self.shape
    }

    // SAFETY: `address` is an array of this type and shape, which the library gave away.
    pub(super) unsafe fn adopt(library: &'static Library, address: u64, shape: [usize; RANK]) -> Self {
        let length = element_count(&shape).unwrap_or(0);
        let start = NonNull::new(address as *mut T).filter(|_| length > 0).unwrap_or(NonNull::dangling());
        unsafe { repair::<T>(start.as_ptr().cast(), length) };
        Self { storage: Storage::Result(Allocation { library, address, start, length }), shape }
    }
}

impl<T> Drop for Allocation<T> {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the elements any more.
        unsafe { (self.library.free)(self.address as *mut _) }
    }
}

impl<T: Element, const RANK: usize> Deref for Array<T, RANK> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.storage {
            Storage::Vec(elements) => elements,
            // SAFETY: see `adopt`.
            Storage::Result(result) => unsafe { slice::from_raw_parts(result.start.as_ptr(), result.length) },
        }
    }
}

impl<T: Element, const RANK: usize> DerefMut for Array<T, RANK> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.storage {
            Storage::Vec(elements) => elements,
            // SAFETY: see `adopt`.
            Storage::Result(result) => unsafe { slice::from_raw_parts_mut(result.start.as_ptr(), result.length) },
        }
    }
}

impl<T: Element, const RANK: usize> AsRef<[T]> for Array<T, RANK> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Element, const RANK: usize> AsMut<[T]> for Array<T, RANK> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Element, const RANK: usize> Clone for Array<T, RANK> {
    fn clone(&self) -> Self {
        Self { storage: Storage::Vec(self.to_vec()), shape: self.shape }
    }
}

impl<T: Element + fmt::Debug, const RANK: usize> fmt::Debug for Array<T, RANK> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Array").field("shape", &self.shape).field("elements", &&self[..]).finish()
    }
}

impl<T: Element + PartialEq, const RANK: usize> PartialEq for Array<T, RANK> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && self[..] == other[..]
    }
}

impl<'a, T: Element, const RANK: usize> IntoIterator for &'a Array<T, RANK> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Element, const RANK: usize> From<Array<T, RANK>> for Vec<T> {
    fn from(array: Array<T, RANK>) -> Self {
        match array.storage {
            Storage::Vec(elements) => elements,
            Storage::Result(_) => array.to_vec(),
        }
    }
}

pub(super) fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(1, |count: usize, &size| count.checked_mul(size)) }
}

pub(super) fn check_shape(length: usize, shape: &[usize]) -> Result<(), String> {
    match element_count(shape) {
        Some(count) if count == length => Ok(()),
        _ => Err(format!("{length} elements cannot have the shape {shape:?}")),
    }
}
