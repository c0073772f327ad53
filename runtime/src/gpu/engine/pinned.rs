//! Host memory that queued copies use.

use hetc_abi::Failure;

use crate::gpu::driver::{Driver, Transfer};

/// It belongs to a driver, and must not be used once that is gone.
pub struct Pinned {
    start: usize,
    bytes: usize,
}

impl Pinned {
    pub fn new(driver: &mut dyn Driver, bytes: usize) -> Result<Self, Failure> {
        Ok(Self { start: driver.pin(bytes)?, bytes })
    }

    /// No queued copy may be using this part.
    pub fn part(&mut self, offset: usize, bytes: usize) -> &mut [u8] {
        assert!(offset + bytes <= self.bytes);
        // SAFETY: the range lies in what the driver pinned, and the engine that holds this holds the driver.
        unsafe { std::slice::from_raw_parts_mut((self.start + offset) as *mut u8, bytes) }
    }

    pub fn transfer(&self, address: u64, offset: usize, bytes: usize) -> Transfer {
        Transfer { address, pinned: self.start + offset, bytes }
    }
}
