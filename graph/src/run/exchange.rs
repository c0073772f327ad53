//! Makes all copies of a vertex agree after a round, as Gluon does (Dathathri et al., PLDI 2018).
//!
//! Changed copies go to their owner, which combines them. Then the owner sends its value to each copy that lacks it.
//! Two ranks list their common vertices in the same order, so a value is addressed by its place in that list.

use std::mem::take;
use std::rc::Rc;

use hetc_abi::{Array, Element};

use crate::app::{App, COLLECT, COUNT_CHANGES, MERGE, REPLACE};
use crate::fragment::Fragment;
use crate::machine::{Machine, Operand};
use crate::pages::{u32_at, u64_at};
use crate::team::Team;
use crate::{Result, bad};

/// A parcel has values, their places if it is sparse, and then one of these.
const SPARSE: u8 = 0;
const DENSE: u8 = 1;

pub struct Exchange {
    copies: Border,
    originals: Border,
    element: Element,
    combines: bool,
    lists_updates: bool,
}

/// Vertices in common with each other rank, rank after rank.
struct Border {
    vertices: Vec<u32>,
    /// Where each rank's part starts, and the last ends.
    starts: Vec<u32>,
    on_device: Operand,
    /// The value that the other rank last saw.
    known: Operand,
}

#[derive(Default)]
pub struct Synchronised {
    pub has_updates: bool,
    /// Ascending. It stays empty unless the app takes it.
    pub updated: Vec<u32>,
    pub bytes_sent: u64,
}

/// What one rank sent. It goes to the device as it arrived.
struct Delivery {
    parcel: Rc<Vec<u8>>,
    /// Where the sender's part of the border starts.
    first: u32,
    count: usize,
    /// The places follow.
    value_bytes: usize,
}

impl Exchange {
    pub fn new(fragment: &mut Fragment, app: &App, machine: &Machine) -> Result<Self> {
        Ok(Self {
            copies: Border::new(take(&mut fragment.copies), machine)?,
            originals: Border::new(take(&mut fragment.originals), machine)?,
            element: app.value.clone(),
            combines: app.combine.is_some(),
            lists_updates: app.parameter("updated").is_some(),
        })
    }

    pub fn reset(&mut self, app: &App, machine: &Machine) -> Result<()> {
        for border in [&mut self.copies, &mut self.originals] {
            border.known = machine.zeros(app.value, &[border.vertices.len() as u64])?;
        }
        Ok(())
    }

    pub fn synchronise(&self, value: &Operand, is_first: bool, machine: &Machine, team: &Team) -> Result<Synchronised> {
        let mut outcome = Synchronised::default();
        let (copies, originals) = (&self.copies, &self.originals);
        if self.combines {
            let parcels = self.collect(copies, value, is_first, machine, &mut outcome)?;
            for delivery in self.deliveries(originals, team.exchange(parcels)?) {
                let results = originals.take_in(MERGE, &delivery, value, machine)?;
                if u64_at(&results[1].bytes, 0) > 0 {
                    return Err(bad(
                        "`combine(x, x)` is not `x`: to add values up, give it a third parameter, `before`",
                    ));
                }
                let changed = originals.vertices_of(&delivery).zip(results[0].bytes.iter());
                self.note(
                    changed.filter_map(|(vertex, &is_changed)| (is_changed != 0).then_some(vertex)),
                    &mut outcome,
                );
            }
            outcome.updated.sort();
            outcome.updated.dedup();
        } else if !is_first {
            let changes = machine.call(COUNT_CHANGES, &[&copies.on_device, &copies.known, value])?;
            if u64_at(&changes[0].bytes, 0) > 0 {
                return Err(bad("`inceval` changed the value of an outer vertex, but the app has no `pub fn combine`"));
            }
        }
        let parcels = self.collect(originals, value, is_first && !self.combines, machine, &mut outcome)?;
        for delivery in self.deliveries(copies, team.exchange(parcels)?) {
            copies.take_in(REPLACE, &delivery, value, machine)?;
            self.note(copies.vertices_of(&delivery), &mut outcome);
        }
        Ok(outcome)
    }

    fn note(&self, vertices: impl Iterator<Item = u32>, outcome: &mut Synchronised) {
        let mut vertices = vertices.peekable();
        outcome.has_updates |= vertices.peek().is_some();
        if self.lists_updates {
            outcome.updated.extend(vertices);
        }
    }

    /// A parcel for each rank, with the values that it has not seen, or with all.
    fn collect(
        &self,
        border: &Border,
        value: &Operand,
        all: bool,
        machine: &Machine,
        outcome: &mut Synchronised,
    ) -> Result<Vec<Vec<u8>>> {
        let found = machine.call(COLLECT, &[&border.on_device, &border.known, value, &Operand::Bits(all.into())])?;
        let (places, values, width) = (found[0].bytes.as_chunks().0, &found[1].bytes, self.element.bytes() as usize);
        let index_of = |start: u32| places.partition_point(|&place| u32::from_le_bytes(place) < start);
        let parcel = |part: &[u32]| {
            let (first, end) = (index_of(part[0]), index_of(part[1]));
            let is_dense = end - first == (part[1] - part[0]) as usize;
            let listed = if is_dense { &[] } else { &places[first..end] };
            let mut parcel = Vec::with_capacity((end - first) * width + 4 * listed.len() + 2);
            parcel.extend_from_slice(&values[first * width..end * width]);
            parcel.extend(listed.iter().flat_map(|&place| (u32::from_le_bytes(place) - part[0]).to_le_bytes()));
            outcome.bytes_sent += parcel.len() as u64;
            parcel.push(if is_dense { DENSE } else { SPARSE });
            parcel
        };
        Ok(border.starts.windows(2).map(parcel).collect())
    }

    fn deliveries(&self, border: &Border, parcels: Vec<Vec<u8>>) -> impl Iterator<Item = Delivery> {
        let width = self.element.bytes() as usize;
        let open = move |(mut parcel, &first): (Vec<u8>, &u32)| {
            let place_bytes = if parcel.pop() == Some(DENSE) { 0 } else { 4 };
            let count = parcel.len() / (width + place_bytes);
            Delivery { parcel: parcel.into(), first, count, value_bytes: count * width }
        };
        parcels.into_iter().zip(&border.starts).map(open).filter(|delivery| delivery.count > 0)
    }
}

impl Border {
    fn new(parts: Vec<Vec<u32>>, machine: &Machine) -> Result<Self> {
        let vertices = parts.concat();
        if vertices.len() > i32::MAX as usize {
            return Err(bad(format!(
                "a fragment's vertices have {} copies, and the limit is 2^31 - 1",
                vertices.len()
            )));
        }
        let starts = (0..=parts.len()).map(|rank| parts[..rank].iter().map(|part| part.len() as u32).sum()).collect();
        Ok(Self { on_device: machine.hold_numbers(&vertices)?, known: Operand::Bits(0), vertices, starts })
    }

    fn take_in(&self, entry: &str, delivery: &Delivery, value: &Operand, machine: &Machine) -> Result<Vec<Array>> {
        let Delivery { parcel, first, count, value_bytes } = delivery;
        let part = |bytes, count: usize| Operand::Received { parcel: parcel.clone(), bytes, shape: [count as u64] };
        let places = part(*value_bytes..parcel.len(), (parcel.len() - value_bytes) / 4);
        let (first, values) = (Operand::Bits((*first).into()), part(0..*value_bytes, *count));
        machine.call(entry, &[&self.on_device, &self.known, value, &first, &places, &values])
    }

    fn vertices_of(&self, delivery: &Delivery) -> impl Iterator<Item = u32> {
        let places = &delivery.parcel[delivery.value_bytes..];
        let place = move |index| if places.is_empty() { index } else { u32_at(places, index) as usize };
        (0..delivery.count).map(move |index| self.vertices[delivery.first as usize + place(index)])
    }
}
