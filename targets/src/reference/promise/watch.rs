//! The accesses of one run of one promised loop.

use std::num::NonZeroU32;

use hetc_dialects::{Op, Value};
use rustc_hash::FxHashMap;

use super::cell::{Access, Cell, Conflict, Stores};
use super::expression::variable_name;
use super::roles::{Operator, Role, Site, Sites};
use crate::reference::machine::{Exit, Flow, run_time_error};
use crate::reference::memory::{Address, Extent, Storage};
use crate::reference::snapshot::Snapshots;

pub struct Watch {
    promised: Op,
    low_and_step: (i64, i64),
    variables: Vec<Variable>,
    reduced: Vec<Extent>,
    cells: FxHashMap<Address, Cell>,
    clones: Snapshots<()>,
    iteration: NonZeroU32,
    /// This iteration's reads of accumulators that it has not yet written back.
    pending: FxHashMap<Address, Pending>,
    /// Whether this iteration has compared against a running extreme.
    selecting: bool,
}

/// A place from outside the loop that the loop may write.
pub struct Variable {
    value: Value,
    storage: Storage,
    /// Whether an iteration has read what it stored itself.
    read_back: bool,
}

struct Pending {
    role: Role,
    site: Site,
    bits: u64,
}

impl Variable {
    pub fn new(value: Value, storage: Storage) -> Self {
        Self { value, storage, read_back: false }
    }
}

impl Watch {
    pub fn new(promised: Op, low_and_step: (i64, i64), variables: Vec<Variable>, reduced: Vec<Extent>) -> Self {
        let (cells, pending) = Default::default();
        let (clones, iteration) = (Snapshots::new(), NonZeroU32::MIN);
        Self { promised, low_and_step, variables, reduced, cells, clones, iteration, pending, selecting: false }
    }

    pub fn cloned(&mut self, source: Extent, storage: Storage) {
        self.clones.cloned(source, storage, self.variable(source.start).map(drop));
    }

    /// The place whose value a read of `address` gets.
    pub fn origin(&self, address: Address) -> Address {
        self.clones.origin(address).map_or(address, |(source, ())| source)
    }

    pub fn read(&mut self, address: Address, bits: u64, site: Site, sites: &mut Sites) -> Flow {
        let address = self.origin(address);
        let Some(variable) = self.watched(address) else { return Ok(()) };
        if self.cells.get(&address).is_some_and(|cell| cell.is_overwritten_in(self.iteration)) {
            self.variables[variable].read_back = true;
            return Ok(());
        }
        let Some(mut role) = sites.role(site) else { return self.record(address, site, "read", sites, Cell::read) };
        if let Some(earlier) = self.pending.remove(&address) {
            role.operator = role.operator.or(earlier.role.operator);
            self.abandon(address, &earlier, sites)?;
        }
        self.pending.insert(address, Pending { role, site, bits });
        let Some(operator) = role.operator.filter(|_| role.certain) else { return Ok(()) };
        self.selecting |= operator.is_extreme();
        self.record(address, site, "read", sites, |cell, access| cell.fold(access, operator))
    }

    pub fn write(&mut self, address: Address, bits: u64, site: Site, sites: &Sites) -> Flow {
        if !self.is_shared_write(address) {
            return Ok(());
        }
        let pending = self.pending.remove(&address);
        let overwritten = self.cells.get(&address).is_some_and(|cell| cell.is_overwritten_in(self.iteration));
        let follows_extreme = self.selecting && !overwritten && sites.follows_comparison(site);
        let operator = pending.as_ref().and_then(|pending| pending.role.operator);
        if let Some(operator) = operator.or(follows_extreme.then_some(Operator::Selection)) {
            return self.record(address, site, "updated", sites, |cell, access| cell.update(access, operator));
        }
        match pending {
            Some(pending) if pending.bits == bits => return Ok(()),
            Some(pending) => self.abandon(address, &pending, sites)?,
            None => {}
        }
        self.record(address, site, "written", sites, |cell, access| cell.store(access, bits))
    }

    pub fn atomic(&mut self, address: Address, bits: u64, site: Site, sites: &mut Sites) -> Flow {
        let overwritten = self.cells.get(&address).is_some_and(|cell| cell.is_overwritten_in(self.iteration));
        if overwritten || self.watched(address).is_none() {
            self.read(address, bits, site, sites)?;
            return self.write(address, bits, site, sites);
        }
        self.record(address, site, "updated atomically", sites, Cell::atomic)
    }

    pub fn end_iteration(&mut self, sites: &Sites) -> Flow {
        for (address, pending) in std::mem::take(&mut self.pending) {
            self.abandon(address, &pending, sites)?;
        }
        self.selecting = false;
        self.iteration = self.iteration.saturating_add(1);
        Ok(())
    }

    pub fn end(self, sites: &mut Sites) -> Flow {
        let stores = self.cells.iter().filter_map(|(&address, cell)| Some((address, cell.stores?)));
        let mut rivals = stores.filter(|(_, stores)| stores.differ && stores.iterations > 1);
        match rivals.find(|(address, stores)| !self.is_scratch(*address, stores, sites)) {
            Some((address, Stores { first, last, .. })) => {
                Err(self.broken(address, (last, "written"), (first, "given another value"), sites))
            }
            None => Ok(()),
        }
    }

    /// Whether each iteration could have a variable of its own: one that it reads only after writing, at positions
    /// that do not depend on which iteration it is.
    fn is_scratch(&self, address: Address, stores: &Stores, sites: &mut Sites) -> bool {
        let Some(variable) = self.variable(address).map(|position| &self.variables[position]) else { return false };
        let is_scalar = variable.value.ty().as_place().is_some_and(|(_, rank)| rank == 0);
        let always_written = stores.iterations == self.iteration.get() - 1;
        (variable.read_back || is_scalar && always_written)
            && !sites.target_depends_on(stores.first.site, self.promised.block(0).argument(0))
    }

    /// A read that only might have served a reduction has turned out to be a plain one.
    fn abandon(&mut self, address: Address, pending: &Pending, sites: &Sites) -> Flow {
        if pending.role.certain { Ok(()) } else { self.record(address, pending.site, "read", sites, Cell::read) }
    }

    fn is_shared_write(&mut self, address: Address) -> bool {
        self.clones.written(address);
        self.watched(address).is_some()
    }

    fn variable(&self, address: Address) -> Option<usize> {
        self.variables.iter().position(|variable| variable.storage == address.storage)
    }

    fn watched(&self, address: Address) -> Option<usize> {
        let is_reduced = || self.reduced.iter().any(|extent| extent.overlaps(Extent { start: address, length: 1 }));
        self.variable(address).filter(|_| !is_reduced())
    }

    fn record(
        &mut self,
        address: Address,
        site: Site,
        action: &'static str,
        sites: &Sites,
        note: impl FnOnce(&mut Cell, Access) -> Result<(), Conflict>,
    ) -> Flow {
        let access = Access { iteration: self.iteration, site };
        note(self.cells.entry(address).or_default(), access)
            .map_err(|earlier| self.broken(address, (access, action), earlier, sites))
    }

    fn broken(
        &self,
        address: Address,
        (now, action): Conflict,
        (then, earlier_action): Conflict,
        sites: &Sites,
    ) -> Exit {
        let name = self.variable(address).and_then(|position| variable_name(self.variables[position].value));
        let name = name.map_or("one place".into(), |name| format!("one place in `{name}`"));
        let counter = self.promised.get("title").as_string();
        let (low, step) = self.low_and_step;
        let [i, j] =
            [now, then].map(|access| low.wrapping_add(step.wrapping_mul(i64::from(access.iteration.get() - 1))));
        let [promise, there] = [self.promised, sites.op(then.site)].map(|op| op.position().unwrap_or_default());
        let message = format!(
            "the loop at {promise} breaks its promise to be parallel: {name} is {action} here when {counter} = {i}, \
             and {earlier_action} at {there} when {counter} = {j}"
        );
        run_time_error(sites.op(now.site), message)
    }
}
