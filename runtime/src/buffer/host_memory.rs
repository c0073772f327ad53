//! A buffer's memory on the host.

use hetc_abi::{Bytes, Failure};

use crate::host;

pub enum HostMemory {
    Owned(Bytes),
    Borrowed(Borrowed),
}

/// Memory of the call's caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Borrowed(*mut u8, usize);

// SAFETY: it is only an address. Whoever made it answers for the memory, on any thread.
unsafe impl Send for Borrowed {}

impl Borrowed {
    /// # Safety
    /// The memory is not null, outlives the call, and is writable if the call writes it.
    pub unsafe fn new(start: *mut u8, length: usize) -> Self {
        Self(start, length)
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn length(self) -> u64 {
        self.1 as u64
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.1 > 0 && other.1 > 0 && self.0 < other.0.wrapping_add(other.1) && other.0 < self.0.wrapping_add(self.1)
    }
}

impl HostMemory {
    pub fn bytes(&self) -> &[u8] {
        match *self {
            Self::Owned(ref bytes) => bytes,
            // SAFETY: promised to `Borrowed::new`.
            Self::Borrowed(Borrowed(start, length)) => unsafe { std::slice::from_raw_parts(start, length) },
        }
    }

    pub fn copy(&self) -> Result<Self, Failure> {
        let mut bytes = host::allocate(self.bytes().len() as u64, false)?;
        bytes.copy_from_slice(self.bytes());
        Ok(Self::Owned(bytes))
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match *self {
            Self::Owned(ref mut bytes) => bytes,
            // SAFETY: promised to `Borrowed::new`.
            Self::Borrowed(Borrowed(start, length)) => unsafe { std::slice::from_raw_parts_mut(start, length) },
        }
    }

    pub fn address(&self) -> u64 {
        match self {
            Self::Owned(bytes) => bytes.address() as u64,
            Self::Borrowed(borrowed) => borrowed.address(),
        }
    }
}
