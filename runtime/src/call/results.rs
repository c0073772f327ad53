//! Hands a call's results and `mut` arguments over.

use hetc_abi::{Array, Element, Failure};

use super::memory::Handle;
use super::residents::{Resident, Storage, required};
use super::{Few, Invocation};
use crate::buffer::{Borrowed, Buffer, HostMemory};

/// A buffer whose contents go to the caller.
#[derive(Clone)]
pub struct Returned<'a> {
    pub handle: Handle,
    pub element: &'a Element,
    pub shape: Few<u64>,
    pub home: Home,
}

/// Where the caller expects a buffer's contents.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// In a new array.
    New,
    /// The handle is the scalar itself.
    Word,
    Host(Borrowed),
    /// In a resident array, wherever that lies.
    Resident,
    Device {
        address: u64,
        length: u64,
    },
}

impl<'a> Invocation<'a> {
    /// After a successful run: the results, then each `mut` argument that has no home.
    pub fn take_results(&mut self) -> Result<Vec<Array>, Failure> {
        let homeless = self.send_home()?;
        let memory = self.memory.get_mut();
        let take = |Returned { handle, element, shape, home }| match (element, home) {
            (&Element::Scalar(scalar), Home::Word) => Array::scalar(scalar, handle.0),
            _ => {
                let length = Array::size_in_bytes(element, &shape);
                let bytes = memory.with(handle, |buffer, gpu| buffer.take_bytes(length, gpu))?;
                Ok(Array { element: element.clone(), shape: shape.into_vec(), bytes })
            }
        };
        homeless.into_iter().map(take).collect()
    }

    /// As `take_results`, but each stays where it was made, and becomes the resident array of one of these numbers.
    pub fn keep_results(&mut self, numbers: impl Iterator<Item = u64>) -> Result<(), Failure> {
        for (Returned { handle, element, shape, home }, number) in self.send_home()?.into_iter().zip(numbers) {
            let memory = self.memory.get_mut();
            let buffer = match (element, home) {
                (&Element::Scalar(scalar), Home::Word) => {
                    Some(Buffer::holding(HostMemory::Owned(Array::scalar(scalar, handle.0)?.bytes)))
                }
                _ => memory.take(handle),
            };
            let (buffer, length) = (buffer.zip(Array::size_in_bytes(element, &shape)))
                .ok_or_else(|| Failure::Device("internal error: a result is missing".into()))?;
            memory.residents().0.insert(number, Resident::new(shape.into_vec(), length, Storage::Private(buffer)));
        }
        Ok(())
    }

    /// Stores whatever has a home, and gives the rest.
    fn send_home(&mut self) -> Result<Vec<Returned<'a>>, Failure> {
        let mut words = self.result_words.iter().copied();
        let results = self.signature.results.iter().map(|output| {
            let handle = Handle(words.next().unwrap_or_default());
            let shape = words.by_ref().take(output.rank).collect();
            let home = if output.is_by_value() { Home::Word } else { Home::New };
            Returned { handle, element: &output.element, shape, home }
        });
        let mut homeless: Vec<_> = results.collect();
        let buffers = || homeless.iter().chain(&self.mutable_arguments).filter(|returned| returned.home != Home::Word);
        let memory = self.memory.get_mut();
        memory.free_all_but(&buffers().map(|returned| returned.handle).collect::<Few<_>>());
        // A caller's memory may hold another value by now, so all move out before any moves home.
        for Returned { handle, home, .. } in buffers() {
            memory.with(*handle, |buffer, gpu| {
                buffer.leave_borrowed_memory(if let Home::Host(home) = *home { Some(home) } else { None })?;
                buffer.leave_foreign_memory(
                    if let Home::Device { address, .. } = *home { Some(address) } else { None },
                    gpu,
                )
            })?;
        }
        for Returned { handle, home, .. } in buffers() {
            memory.with(*handle, |buffer, gpu| match *home {
                Home::Host(home) => buffer.store_at(home, gpu),
                Home::Device { address, length } => buffer.store_on_device(address, length, required(gpu)?),
                Home::New | Home::Word | Home::Resident => Ok(()),
            })?;
        }
        homeless.extend(self.mutable_arguments.iter().filter(|returned| returned.home == Home::New).cloned());
        Ok(homeless)
    }
}
