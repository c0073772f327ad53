//! The state of a run. No function is recursive, so every value has one slot for the whole run.

use hetc_abi::Failure;
use hetc_dialects::{Op, Position};

use super::memory::{Address, Extent, Memory, Storage};
use super::promise::Promises;

const MAX_RANK: usize = 8;

pub struct Machine {
    /// The bits of each scalar value.
    pub words: Vec<u64>,
    pub places: Vec<Place>,
    pub memory: Memory,
    pub promises: Promises,
}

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
    Failed(Box<Failure>),
}

/// One resolved block.
pub struct Steps {
    pub steps: Vec<Step>,
    /// What the steps release in time, unless they are left early.
    pub owned: Vec<Storage>,
}

impl Steps {
    #[inline]
    pub fn run(&self, machine: &mut Machine) -> Flow {
        for step in &self.steps {
            if let Err(exit) = step(machine) {
                if !matches!(exit, Exit::Failed(_)) {
                    self.owned.iter().try_for_each(|&storage| machine.memory.release(storage))?;
                }
                return Err(exit);
            }
        }
        Ok(())
    }
}

impl Machine {
    pub fn shape(&self, slot: PlaceSlot) -> &[u64] {
        &self.places[slot.index].sizes[..slot.rank]
    }

    #[inline]
    pub fn extent(&self, slot: PlaceSlot) -> Extent {
        Extent { start: self.places[slot.index].start, length: bytes(self.shape(slot), slot.element_bytes) }
    }

    /// Makes `target` a copy of `source`, in `storage`.
    pub fn clone_place(&mut self, source: PlaceSlot, target: PlaceSlot, storage: Storage) -> Flow {
        let extent = self.extent(source);
        self.promises.cloned(extent, storage);
        self.places[target.index] = Place { start: Address::start(storage), ..self.places[source.index] };
        Ok(self.memory.set_to_clone(storage, extent)?)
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
    let Position { file, line, column } = op.position().unwrap_or_default();
    Failure::RunTime { file, line, column, message }.into()
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}
