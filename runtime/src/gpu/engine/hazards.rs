//! Which earlier commands a new one must follow.
//!
//! Commands are numbered from one, across all streams. The record is kept for each of the driver's blocks, not for
//! each array, so it also orders a pooled block's new user after its old one.

use std::collections::BTreeMap;

use hetc_abi::{Kernel, KernelParameter};

use super::streams::STREAMS;
use crate::gpu::driver::{Command, Launch};

/// For each stream, the number of one of its commands, which stands for those before it too.
pub type Progress = [u64; STREAMS];

#[derive(Default)]
pub struct Hazards {
    blocks: BTreeMap<u64, Block>,
}

#[derive(Default)]
struct Block {
    /// What its present user asked for.
    bytes: u64,
    touched: Progress,
    written: Progress,
}

/// An address anywhere in a block.
#[derive(Clone, Copy)]
pub struct Access {
    address: u64,
    is_write: bool,
}

impl Hazards {
    /// Adds a block, or gives it a new user.
    pub fn assign(&mut self, address: u64, bytes: u64) {
        self.blocks.entry(address).or_default().bytes = bytes;
    }

    pub fn remove(&mut self, address: u64) {
        self.blocks.remove(&address);
    }

    pub fn starts_block(&self, address: u64) -> bool {
        self.blocks.contains_key(&address)
    }

    pub fn needs(&self, accesses: &[Access]) -> Progress {
        let mut needs = Progress::default();
        for access in accesses {
            if let Some((_, block)) = self.blocks.range(..=access.address).next_back() {
                advance(&mut needs, if access.is_write { &block.touched } else { &block.written });
            }
        }
        needs
    }

    pub fn note(&mut self, accesses: &[Access], stream: usize, number: u64) {
        for access in accesses {
            if let Some((_, block)) = self.blocks.range_mut(..=access.address).next_back() {
                block.touched[stream] = number;
                if access.is_write {
                    block.written[stream] = number;
                }
            }
        }
    }

    /// The sizes of the distinct buffers that a launch is given.
    pub fn buffer_bytes(&self, launch: &Launch, kernel: &Kernel) -> u64 {
        let addresses = || buffers(launch, kernel).map(|access| access.address);
        let is_first = |&(index, address): &(usize, u64)| !addresses().take(index).any(|other| other == address);
        addresses().enumerate().filter(is_first).filter_map(|(_, at)| self.blocks.get(&at)).map(|it| it.bytes).sum()
    }
}

/// Every kernel reads the status block, and one that may report writes it. So the failure that is reported is the
/// first in the program's order, and no kernel starts that an earlier failure should have stopped.
pub fn add_accesses(accesses: &mut Vec<Access>, command: &Command, kernels: &[Kernel]) {
    match command {
        &Command::Zero { address, .. } => accesses.push(Access { address, is_write: true }),
        Command::Upload(transfer) => accesses.push(Access { address: transfer.address, is_write: true }),
        Command::Download(transfer) => accesses.push(Access { address: transfer.address, is_write: false }),
        Command::Launch(launch) => {
            let kernel = &kernels[launch.kernel];
            accesses.push(Access { address: launch.status, is_write: kernel.can_fail || kernel.prints });
            accesses.extend(buffers(launch, kernel));
        }
    }
}

pub fn advance(progress: &mut Progress, other: &Progress) {
    progress.iter_mut().zip(other).for_each(|(number, other)| *number = (*number).max(*other));
}

fn buffers(launch: &Launch, kernel: &Kernel) -> impl Iterator<Item = Access> {
    kernel.parameters.iter().zip(&launch.words).filter_map(|(parameter, &address)| match *parameter {
        KernelParameter::Buffer { is_written } => Some(Access { address, is_write: is_written }),
        KernelParameter::Scalar { .. } => None,
    })
}
