//! The state of a run. No function is recursive, so every value has one slot in the host's frame, or in that of
//! each thread of a kernel.

use std::mem;
use std::rc::Rc;

use hetc_abi::Failure;
use hetc_dialects::{Op, Position};

use super::kernel::{Launch, Meeting};
use super::memory::{Address, Extent, Memory, Storage};
use super::promise::{Promises, Watch};

const MAX_RANK: usize = 8;

/// Its first fields are the running frame.
pub struct Machine {
    /// The bits of each scalar value.
    pub words: Vec<u64>,
    pub places: Vec<Place>,
    pub storages: Vec<Storage>,
    /// Where a thread stopped in each block and loop, innermost first. It is empty once the thread is under way.
    pub trail: Vec<usize>,
    pub memory: Memory,
    pub promises: Promises,
    pub launch: Option<Box<Launch>>,
}

/// What belongs to the host or to one thread, while something else runs.
#[derive(Default)]
pub struct Frame {
    pub words: Vec<u64>,
    pub places: Vec<Place>,
    storages: Vec<Storage>,
    pub trail: Vec<usize>,
    watches: Vec<Watch>,
}

/// Where a frame keeps one of its storages.
#[derive(Clone, Copy)]
pub struct StorageSlot(pub usize);

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub start: Address,
    /// The slot's rank says how many of these count.
    pub sizes: [u64; MAX_RANK],
}

/// Where a place is kept, and what its type says about it.
#[derive(Clone, Copy)]
pub struct PlaceSlot {
    pub index: usize,
    pub rank: usize,
    pub element_bytes: usize,
}

/// One resolved operation.
pub type Step = Box<dyn Fn(&mut Machine) -> Flow>;
pub type Flow = Result<(), Exit>;

/// Why a block did not reach its end.
pub enum Exit {
    Break,
    Continue,
    Return,
    /// The thread waits for the rest of its group.
    Wait(Rc<Meeting>),
    /// The thread has read undefined memory. The others may go on, to look for the cause.
    Undefined(Box<Failure>),
    Failed(Box<Failure>),
}

/// One resolved block.
pub struct Steps {
    pub steps: Vec<Step>,
    /// What the steps release in time, unless they are left early.
    pub owned: Vec<StorageSlot>,
}

impl Steps {
    #[inline]
    pub fn run(&self, machine: &mut Machine) -> Flow {
        let first = machine.trail.pop().unwrap_or(0);
        for (position, step) in (first..).zip(&self.steps[first..]) {
            if let Err(exit) = step(machine) {
                return self.leave(machine, position, exit);
            }
        }
        Ok(())
    }

    fn leave(&self, machine: &mut Machine, position: usize, exit: Exit) -> Flow {
        match exit {
            // The thread goes on after the meeting itself, but inside each step around it.
            Exit::Wait(_) => machine.trail.push(position + usize::from(machine.trail.is_empty())),
            Exit::Break | Exit::Continue | Exit::Return => self.owned.iter().try_for_each(|&it| machine.release(it))?,
            Exit::Undefined(_) | Exit::Failed(_) => {}
        }
        Err(exit)
    }
}

impl Machine {
    pub fn new(promises: Promises) -> Self {
        let (words, places, storages, trail, memory, launch) = Default::default();
        Self { words, places, storages, trail, memory, promises, launch }
    }

    /// Runs `frame` from now on, and puts the present one in its place.
    pub fn exchange(&mut self, frame: &mut Frame) {
        mem::swap(&mut self.words, &mut frame.words);
        mem::swap(&mut self.places, &mut frame.places);
        mem::swap(&mut self.storages, &mut frame.storages);
        mem::swap(&mut self.trail, &mut frame.trail);
        mem::swap(&mut self.promises.watches, &mut frame.watches);
    }

    pub fn add_storage(&mut self) -> StorageSlot {
        self.storages.push(self.memory.add_storage());
        StorageSlot(self.storages.len() - 1)
    }

    pub fn release(&mut self, slot: StorageSlot) -> Flow {
        Ok(self.memory.release(self.storages[slot.0])?)
    }

    /// Shows something to the launch, if one is running.
    #[inline]
    pub fn in_launch(&mut self, action: impl FnOnce(&mut Launch, &Memory) -> Flow) -> Flow {
        self.launch.as_mut().map_or(Ok(()), |launch| action(launch, &self.memory))
    }

    pub fn shape(&self, slot: PlaceSlot) -> &[u64] {
        &self.places[slot.index].sizes[..slot.rank]
    }

    #[inline]
    pub fn extent(&self, slot: PlaceSlot) -> Extent {
        Extent { start: self.places[slot.index].start, length: bytes(self.shape(slot), slot.element_bytes) }
    }

    /// Makes `target` a copy of `source`, in `storage`.
    pub fn clone_place(&mut self, source: PlaceSlot, target: PlaceSlot, storage: StorageSlot) -> Flow {
        let (extent, storage) = (self.extent(source), self.storages[storage.0]);
        self.promises.cloned(extent, storage);
        if let Some(launch) = &mut self.launch {
            launch.races.cloned(extent, storage);
        }
        self.places[target.index] = Place { start: Address::start(storage), ..self.places[source.index] };
        Ok(self.memory.set_to_clone(storage, extent)?)
    }
}

impl Frame {
    /// A frame with the same constants, and storage of its own.
    pub fn fork(&self, memory: &mut Memory) -> Self {
        let storages = self.storages.iter().map(|_| memory.add_storage()).collect();
        Self { words: self.words.clone(), places: self.places.clone(), storages, ..Self::default() }
    }
}

impl Place {
    pub fn new(start: Address, shape: impl IntoIterator<Item = u64>) -> Self {
        let mut sizes = [0; MAX_RANK];
        sizes.iter_mut().zip(shape).for_each(|(slot, size)| *slot = size);
        Self { start, sizes }
    }
}

/// The product can only wrap on its way to zero.
#[inline]
pub fn bytes(shape: &[u64], element_bytes: usize) -> usize {
    shape.iter().fold(element_bytes, |bytes, &size| bytes.wrapping_mul(size as usize))
}

#[cold]
pub fn run_time_error(op: Op, message: String) -> Exit {
    run_time_failure(op, message).into()
}

pub fn run_time_failure(op: Op, message: String) -> Failure {
    let Position { file, line, column } = op.position().unwrap_or_default();
    Failure::RunTime { file, line, column, message }
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}
