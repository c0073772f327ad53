//! Managed memory for `--transfers unified`, kept within what the card has free. More could hang the GPU.

use std::collections::BTreeMap;

use hetc_abi::Failure;

use super::driver::{Driver, ManagedMemory};

/// Left for the driver's page tables and the kernels' stacks, as a share of what is free.
const RESERVE_DIVISOR: u64 = 16;
/// The driver backs managed memory in such units.
const GRAIN: u64 = 2 << 20;

pub struct Managed {
    /// The driver counts no page as taken until it moves, so what it says is free is not limit enough.
    limit: u64,
    /// Each block's size, by its address.
    blocks: BTreeMap<u64, u64>,
    bytes: u64,
}

impl Managed {
    pub fn new(driver: &mut dyn Driver) -> Result<Self, Failure> {
        let free = memory(driver)?.free_bytes()?;
        Ok(Self { limit: free - free / RESERVE_DIVISOR, blocks: BTreeMap::new(), bytes: 0 })
    }

    pub fn allocate(&mut self, driver: &mut dyn Driver, bytes: u64) -> Result<u64, Failure> {
        let memory = memory(driver)?;
        // Other programs may have taken some since the limit was set.
        let free = memory.free_bytes()?.min(self.limit - self.bytes);
        if footprint(bytes) > free {
            return Err(Failure::Device(format!(
                "out of device memory: cannot allocate {bytes} bytes of managed memory, where {free} are free"
            )));
        }
        let address = memory.allocate_managed(bytes)?;
        self.blocks.insert(address, bytes);
        self.bytes += footprint(bytes);
        Ok(address)
    }

    pub fn forget(&mut self, address: u64) {
        self.bytes -= self.blocks.remove(&address).map_or(0, footprint);
    }

    /// No queued command may be using it.
    pub fn part(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], Failure> {
        match self.blocks.range(..=address).next_back() {
            // SAFETY: the range lies in a live block, which the host can reach at this address.
            Some((start, size)) if address - start + bytes as u64 <= *size => unsafe {
                Ok(std::slice::from_raw_parts_mut(address as *mut u8, bytes))
            },
            _ => Err(Failure::Device("internal error: a stray address".into())),
        }
    }
}

/// Small blocks share a unit.
fn footprint(bytes: u64) -> u64 {
    if bytes < GRAIN / 2 { bytes.next_power_of_two() } else { bytes.div_ceil(GRAIN).saturating_mul(GRAIN) }
}

fn memory(driver: &mut dyn Driver) -> Result<&mut dyn ManagedMemory, Failure> {
    driver.managed_memory().ok_or_else(|| {
        Failure::Device("`--transfers unified` needs CUDA's managed memory, which this device lacks".into())
    })
}
