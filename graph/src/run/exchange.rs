//! Makes all copies of a vertex agree after a round, as Gluon does (Dathathri et al., PLDI 2018).
//!
//! Changed copies go to their owner, which combines them. Then the owner sends its value to each copy that lacks it.
//! Two ranks list their common vertices in the same order, so a value is addressed by its place in that list.

use std::mem::take;

use hetc_abi::Element;

use super::border::{Border, Changes};
use crate::app::App;
use crate::fragment::Fragment;
use crate::machine::{Machine, Operand};
use crate::team::Team;
use crate::{Result, bad};

pub struct Exchange {
    /// For each rank: the outer vertices that it owns, and the inner ones that it has copies of.
    copies: Vec<Border>,
    originals: Vec<Border>,
    sent: Vec<Vec<u8>>,
    received: Vec<Vec<u8>>,
    element: Element,
    combines: bool,
    lists_updates: bool,
}

#[derive(Default)]
pub struct Synchronised {
    pub has_updates: bool,
    /// Ascending. It stays empty unless the app takes it.
    pub updated: Vec<u32>,
    pub bytes_sent: u64,
}

impl Exchange {
    pub fn new(fragment: &mut Fragment, app: &App, machine: &Machine) -> Result<Self> {
        let borders = |parts: Vec<Vec<u32>>| {
            parts.into_iter().map(|part| Border::new(part, app.value, machine)).collect::<Result<Vec<_>>>()
        };
        let parcels = vec![Vec::new(); fragment.copies.len()];
        Ok(Self {
            copies: borders(take(&mut fragment.copies))?,
            originals: borders(take(&mut fragment.originals))?,
            sent: parcels.clone(),
            received: parcels,
            element: app.value.clone(),
            combines: app.combine.is_some(),
            lists_updates: app.parameter("updated").is_some(),
        })
    }

    pub fn reset(&mut self, machine: &Machine) -> Result<()> {
        self.copies.iter_mut().chain(&mut self.originals).try_for_each(|border| border.forget(&self.element, machine))
    }

    pub fn synchronise(
        &mut self,
        value: &Operand,
        is_first: bool,
        machine: &Machine,
        team: &Team,
    ) -> Result<Synchronised> {
        let Self { copies, originals, sent, received, combines, lists_updates, .. } = self;
        let (mut outcome, mut bytes_sent) = (Synchronised::default(), 0);
        let mut send = |borders: &[Border], changes, received: &mut [Vec<u8>]| {
            for (border, parcel) in borders.iter().zip(&mut *sent) {
                bytes_sent += border.pack(value, changes, parcel, machine)?;
            }
            team.exchange_into(sent, received)
        };
        if *combines {
            send(copies, if is_first { Changes::All } else { Changes::Exact }, received)?;
            for (border, parcel) in originals.iter().zip(&mut *received) {
                let is_changed = border.merge(parcel, value, machine)?;
                let changed = border.vertices_of(parcel).zip(is_changed.iter()).filter(|&(_, &it)| it != 0);
                outcome.note(changed.map(|(vertex, _)| vertex), *lists_updates);
            }
            outcome.updated.sort();
            outcome.updated.dedup();
        } else if !is_first {
            for border in copies.iter() {
                if border.has_changed(value, machine)? {
                    return Err(bad(
                        "`inceval` changed the value of an outer vertex, but the app has no `pub fn combine`",
                    ));
                }
            }
        }
        let changes = match (is_first && !*combines, *lists_updates) {
            (true, _) => Changes::All,
            (false, true) => Changes::Exact,
            (false, false) => Changes::Rounded,
        };
        send(originals, changes, received)?;
        for (border, parcel) in copies.iter().zip(received) {
            border.replace(parcel, value, machine)?;
            outcome.note(border.vertices_of(parcel), *lists_updates);
        }
        Ok(Synchronised { bytes_sent, ..outcome })
    }
}

impl Synchronised {
    fn note(&mut self, vertices: impl Iterator<Item = u32>, lists_updates: bool) {
        let mut vertices = vertices.peekable();
        self.has_updates |= vertices.peek().is_some();
        if lists_updates {
            self.updated.extend(vertices);
        }
    }
}
