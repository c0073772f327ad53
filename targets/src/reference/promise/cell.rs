//! What the iterations of one loop have done to one scalar, and which of those things may not meet.

use std::num::NonZeroU32;

use super::roles::{Operator, Site};

#[derive(Clone, Copy)]
pub struct Access {
    /// Counts from 1.
    pub iteration: NonZeroU32,
    pub site: Site,
}

/// An access by an earlier iteration that the present one may not meet, and what it did.
pub type Conflict = (Access, &'static str);

/// Iterations run in order, so the first access of a kind tells whether any earlier iteration made one.
#[derive(Default)]
pub struct Cell {
    read: Option<Access>,
    /// A read that serves a reduction.
    fold: Option<Access>,
    /// A write that serves a reduction.
    update: Option<Access>,
    atomic: Option<Access>,
    operator: Option<Operator>,
    pub stores: Option<Stores>,
}

/// The writes that are neither reductions nor atomics.
#[derive(Clone, Copy)]
pub struct Stores {
    pub first: Access,
    pub last: Access,
    pub iterations: u32,
    pub differ: bool,
    first_bits: u64,
}

impl Cell {
    /// Whether the iteration has stored here, so that it sees nothing of the others.
    pub fn is_overwritten_in(&self, iteration: NonZeroU32) -> bool {
        self.stores.is_some_and(|stores| stores.last.iteration == iteration)
    }

    pub fn read(&mut self, access: Access) -> Result<(), Conflict> {
        self.read.get_or_insert(access);
        apart(access, self.first_store(), "written")?;
        apart(access, self.update, "updated")
    }

    pub fn fold(&mut self, access: Access, operator: Operator) -> Result<(), Conflict> {
        self.fold.get_or_insert(access);
        self.reduce(access, operator, self.update)
    }

    pub fn update(&mut self, access: Access, operator: Operator) -> Result<(), Conflict> {
        self.update.get_or_insert(access);
        apart(access, self.read, "read")?;
        apart(access, self.atomic, "updated atomically")?;
        self.reduce(access, operator, self.fold)
    }

    pub fn atomic(&mut self, access: Access) -> Result<(), Conflict> {
        self.atomic.get_or_insert(access);
        apart(access, self.first_store(), "written")?;
        apart(access, self.update, "updated")
    }

    /// Stores of different values are judged when the loop ends, since the place may turn out to be scratch.
    pub fn store(&mut self, access: Access, bits: u64) -> Result<(), Conflict> {
        let first = Stores { first: access, last: access, iterations: 1, differ: false, first_bits: bits };
        let stores = self.stores.get_or_insert(first);
        stores.iterations += u32::from(stores.last.iteration != access.iteration);
        stores.differ |= stores.first_bits != bits;
        stores.last = access;
        apart(access, self.read, "read")?;
        apart(access, self.fold, "read")?;
        apart(access, self.update, "updated")?;
        apart(access, self.atomic, "updated atomically")
    }

    fn reduce(&mut self, access: Access, operator: Operator, partner: Option<Access>) -> Result<(), Conflict> {
        self.operator = Some(operator.merge(self.operator));
        apart(access, self.first_store(), "written")?;
        apart(access, partner.filter(|_| self.operator == Some(Operator::Mixed)), "updated, with mixed operators,")
    }

    fn first_store(&self) -> Option<Access> {
        self.stores.map(|stores| stores.first)
    }
}

fn apart(access: Access, earlier: Option<Access>, action: &'static str) -> Result<(), Conflict> {
    earlier.filter(|earlier| earlier.iteration != access.iteration).map_or(Ok(()), |earlier| Err((earlier, action)))
}
