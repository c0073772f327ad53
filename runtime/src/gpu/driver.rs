//! What a GPU's interface must offer. Drivers only translate: the [`super::engine`] decides what runs where and when.

use hetc_abi::{Arch, Failure};

/// How many clock readings a driver holds.
pub const STAMPS: usize = 4096;

/// In-order streams on one GPU, with one program's kernels. Dropping it frees all that it allocated.
///
/// Whatever is queued goes to the selected stream. Events and stamps are named by small numbers.
pub trait Driver: Send {
    /// Lets this thread use the rest, until `leave`.
    fn enter(&mut self) -> Result<(), Failure> {
        Ok(())
    }
    fn leave(&mut self) {}
    fn processors(&self) -> u64;
    fn arch(&self) -> Arch {
        Arch::Sm70
    }
    /// As [`hetc_abi::call::Call::matrices`].
    fn matrices(&self) -> u64 {
        0
    }

    /// The address may be made up, but commands take it plus any offset in the block.
    fn allocate(&mut self, bytes: u64) -> Result<u64, Failure>;
    /// Nothing queued uses the block.
    fn free(&mut self, address: u64) -> Result<(), Failure>;
    /// The address of host memory that queued copies can use.
    fn pin(&mut self, bytes: usize) -> Result<usize, Failure>;
    /// Zeroed host memory that kernels reach while they run: its addresses on the host and on the GPU.
    /// A driver of portable kernels has none, and they print through the log in place of the ring.
    fn map(&mut self, _bytes: u64) -> Result<Option<(usize, u64)>, Failure> {
        Ok(None)
    }

    /// Comes before each launch, so that compiling a kernel is not timed as running it.
    fn prepare(&mut self, _kernel: usize) -> Result<(), Failure> {
        Ok(())
    }
    fn queue(&mut self, command: &Command) -> Result<(), Failure>;
    /// Waits for the selected stream.
    fn wait(&mut self) -> Result<(), Failure>;
    /// Waits for all that other libraries have queued on the GPU, if they can share its memory.
    fn wait_for_others(&mut self) -> Result<(), Failure> {
        Ok(())
    }
    /// Queues an event, in place of any earlier one with its number.
    fn signal(&mut self, event: usize) -> Result<(), Failure>;
    fn wait_for(&mut self, event: usize) -> Result<(), Failure>;
    /// Only the ring and replays need an answer without waiting.
    fn has_happened(&mut self, event: usize) -> Result<bool, Failure> {
        self.wait_for(event).map(|()| true)
    }

    /// Queues a reading of the GPU's clock, for a benchmark.
    fn mark(&mut self, mark: Mark) -> Result<(), Failure>;
    /// Waits for the latest `End`, and gives its distance from the latest `Start`.
    fn seconds_between_marks(&mut self) -> Result<f64, Failure>;
    /// Queues a reading of the GPU's clock, for a profile. Stamps count up from zero, and stay below [`STAMPS`].
    fn stamp(&mut self, stamp: usize) -> Result<(), Failure>;
    /// The seconds from stamp zero to each of the first `count`, which have all been taken.
    fn read_stamps(&mut self, count: usize) -> Result<Vec<f64>, Failure>;

    fn streams(&mut self) -> Option<&mut dyn ManyStreams> {
        None
    }
    fn graphs(&mut self) -> Option<&mut dyn Graphs> {
        None
    }
    fn peers(&mut self) -> Option<&mut dyn Peers> {
        None
    }
    fn managed_memory(&mut self) -> Option<&mut dyn ManagedMemory> {
        None
    }
}

/// Streams that run side by side. The first is selected at the start.
pub trait ManyStreams {
    fn select(&mut self, stream: usize) -> Result<(), Failure>;
    /// Holds the selected stream back until the event, as it is queued now, has happened.
    fn follow(&mut self, event: usize) -> Result<(), Failure>;
}

/// Sequences of launches and fills that are queued as one. They are numbered as they are recorded.
pub trait Graphs {
    /// A loop that spends longer than this on each command gains too little from a graph.
    fn launch_bound_seconds(&self) -> f64;
    fn record(&mut self, commands: &[Command]) -> Result<(), Failure>;
    /// Gives one launch other words and groups, from the next replay on.
    fn revise(&mut self, graph: usize, position: usize, launch: &Launch) -> Result<(), Failure>;
    fn replay(&mut self, graph: usize) -> Result<(), Failure>;
}

/// Copies that need not pass through the host. Only one kind of driver has them, so any two that do are peers.
pub trait Peers {
    /// What its peers know it by.
    fn identity(&self) -> usize;
    /// Copies from a peer's memory, or its own, and waits for the copy. Nothing queued on either uses these bytes.
    fn pull(&mut self, target: u64, peer: usize, source: u64, bytes: u64) -> Result<(), Failure>;
}

/// Memory with one address on the host and the GPU, whose pages move as either touches them.
pub trait ManagedMemory {
    /// It does not count managed pages that have yet to move to the GPU.
    fn free_bytes(&mut self) -> Result<u64, Failure>;
    /// [`Driver::free`] frees it.
    fn allocate_managed(&mut self, bytes: u64) -> Result<u64, Failure>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Zero { address: u64, bytes: u64 },
    Upload(Transfer),
    Download(Transfer),
    Launch(Launch),
}

/// A copy between a block and memory from [`Driver::pin`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub address: u64,
    pub pinned: usize,
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub kernel: usize,
    pub groups: u64,
    pub threads: u64,
    pub status: u64,
    pub words: Vec<u64>,
}

#[derive(Clone, Copy)]
pub enum Mark {
    Start,
    End,
}
