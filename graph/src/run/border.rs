//! The vertices in common with one other rank, and the parcels in which their values travel.

use std::mem::take;
use std::rc::Rc;

use hetc_abi::{Array, Bytes, Element};

use crate::app::{COUNT_CHANGES, LIST, MARK, MERGE, REPLACE};
use crate::machine::{Machine, Operand};
use crate::pages::{u32_at, u64_at};
use crate::{Result, bad};

/// A parcel has values, their places if it is sparse, and then one of these.
const SPARSE: u8 = 0;
const DENSE: u8 = 1;

pub struct Border {
    vertices: Vec<u32>,
    on_device: Operand,
    /// The values that the other rank last saw.
    known: Operand,
    /// Of a value.
    width: usize,
}

/// Which values go into a parcel.
#[derive(Clone, Copy, PartialEq)]
pub enum Changes {
    All,
    Exact,
    /// All, once 99 in 100 have changed: that is fewer bytes than those with their places.
    Rounded,
}

impl Border {
    pub fn new(vertices: Vec<u32>, element: &Element, machine: &Machine) -> Result<Self> {
        let (on_device, width) = (machine.hold_numbers(&vertices)?, element.bytes() as usize);
        Ok(Self { vertices, on_device, known: Operand::Bits(0), width })
    }

    pub fn forget(&mut self, element: &Element, machine: &Machine) -> Result<()> {
        self.known = machine.zeros(element, &[self.vertices.len() as u64])?;
        Ok(())
    }

    pub fn has_changed(&self, value: &Operand, machine: &Machine) -> Result<bool> {
        let operands = [&self.on_device, &self.known, value];
        Ok(!self.vertices.is_empty() && u64_at(&machine.call(COUNT_CHANGES, &operands)?[0].bytes, 0) > 0)
    }

    /// Gives the bytes of the values and their places.
    pub fn pack(&self, value: &Operand, changes: Changes, parcel: &mut Vec<u8>, machine: &Machine) -> Result<u64> {
        let (length, all) = (self.vertices.len(), Operand::Bits((changes == Changes::All).into()));
        let marked = match length {
            0 => Vec::new(),
            _ => machine.call_keeping(MARK, &[&self.on_device, &self.known, value, &all])?,
        };
        let count = if let [_, Operand::Bits(count)] = marked[..] { count as usize } else { 0 };
        let is_dense = count > 0 && length - count <= if changes == Changes::Rounded { length / 100 } else { 0 };
        parcel.resize(if is_dense { length * self.width } else { count * (self.width + 4) }, 0);
        if is_dense {
            machine.read_into(&self.known, parcel)?;
        } else if count > 0 {
            let listed = machine.call_keeping(LIST, &[&marked[0], &self.known, &marked[1]])?;
            let (values, places) = parcel.split_at_mut(count * self.width);
            machine.read_into(&listed[0], values)?;
            machine.read_into(&listed[1], places)?;
        }
        let bytes = parcel.len() as u64;
        parcel.push(if is_dense { DENSE } else { SPARSE });
        Ok(bytes)
    }

    /// Gives a `bool` for each value of the parcel: whether it changed its vertex.
    pub fn merge(&self, parcel: &mut Vec<u8>, value: &Operand, machine: &Machine) -> Result<Bytes> {
        match <[Array; 2]>::try_from(self.take_in(MERGE, parcel, value, machine)?) {
            Ok([_, not_idempotent]) if u64_at(&not_idempotent.bytes, 0) > 0 => {
                Err(bad("`combine(x, x)` is not `x`: to add values up, give it a third parameter, `before`"))
            }
            Ok([is_changed, _]) => Ok(is_changed.bytes),
            Err(_) => Bytes::zeroed(0),
        }
    }

    pub fn replace(&self, parcel: &mut Vec<u8>, value: &Operand, machine: &Machine) -> Result<()> {
        self.take_in(REPLACE, parcel, value, machine).map(drop)
    }

    pub fn vertices_of(&self, parcel: &[u8]) -> impl Iterator<Item = u32> {
        let count = self.count_in(parcel);
        let places = &parcel[count * self.width..parcel.len() - 1];
        let place = move |index| if places.is_empty() { index } else { u32_at(places, index) as usize };
        (0..count).map(move |index| self.vertices[place(index)])
    }

    fn count_in(&self, parcel: &[u8]) -> usize {
        if parcel.last() == Some(&DENSE) { self.vertices.len() } else { (parcel.len() - 1) / (self.width + 4) }
    }

    /// The parcel goes to the device as it arrived. An empty one gives no results.
    fn take_in(&self, entry: &str, parcel: &mut Vec<u8>, value: &Operand, machine: &Machine) -> Result<Vec<Array>> {
        let (count, end) = (self.count_in(parcel), parcel.len() - 1);
        if count == 0 {
            return Ok(Vec::new());
        }
        let (lent, middle) = (Rc::new(take(parcel)), count * self.width);
        let part = |bytes, count: usize| Operand::Received { parcel: lent.clone(), bytes, shape: [count as u64] };
        let parts = [part(middle..end, (end - middle) / 4), part(0..middle, count)];
        let results = machine.call(entry, &[&self.on_device, &self.known, value, &parts[0], &parts[1]]);
        drop(parts);
        *parcel = Rc::unwrap_or_clone(lent);
        results
    }
}
