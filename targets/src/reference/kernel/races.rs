//! Finds races on the memory that threads share, and reads of `shared` memory that nothing has written.

use std::cell::RefCell;
use std::rc::Rc;

use hetc_abi::Element;
use hetc_dialects::{Op, Value};
use rustc_hash::FxHashMap;

use super::Launch;
use super::grid::Grid;
use super::history::{Access, Action, History};
use crate::reference::machine::{Exit, Flow, run_time_error, run_time_failure};
use crate::reference::memory::{Address, Extent, Memory, Storage, for_each_scalar};
use crate::reference::promise::variable_name;
use crate::reference::snapshot::Snapshots;

pub struct Races {
    grid: Grid,
    variables: Vec<Variable>,
    between_groups: History,
    now: Moment,
    /// When each scalar of this group's `shared` arrays was first written.
    defined: FxHashMap<Address, u64>,
    snapshots: Snapshots<Moment>,
}

/// A `mut` parameter of the kernel, or a `shared` array.
struct Variable {
    value: Value,
    /// The declaration of a `shared` array.
    declaration: Option<Op>,
    extent: Extent,
    shape: Vec<u64>,
}

#[derive(Clone)]
struct Moment {
    /// Counts the writes.
    time: u64,
    /// What this group's threads do between the two barriers around this time.
    between_threads: Rc<RefCell<History>>,
}

impl Launch {
    pub fn read(&mut self, address: Address, op: Op) -> Flow {
        let races = &mut self.races;
        let (address, moment) = races.snapshots.origin(address).unwrap_or((address, &races.now));
        let moment = moment.clone();
        races.record(address, Access { op, thread: self.thread, time: moment.time, action: Action::Read }, &moment)
    }

    pub fn write(&mut self, address: Address, bits: u64, op: Op) -> Flow {
        self.modify(address, Action::Store(bits), op)
    }

    pub fn atomic(&mut self, address: Address, op: Op) -> Flow {
        if self.races.snapshots.origin(address).is_some() {
            self.read(address, op)?;
        }
        self.modify(address, Action::Atomic, op)
    }

    /// Comes before the bytes move.
    pub fn copy(&mut self, source: Extent, target: Address, element: &Element, memory: &Memory, op: Op) -> Flow {
        for_each_scalar(element, 0, source.length, &mut |offset, length| {
            let start = source.start.plus(offset);
            self.read(start, op)?;
            self.write(target.plus(offset), memory.load(Extent { start, length }), op)
        })
    }

    /// Comes before the bytes move.
    pub fn swap(&mut self, lhs: Extent, rhs: Extent, element: &Element, memory: &Memory, op: Op) -> Flow {
        for_each_scalar(element, 0, rhs.length, &mut |offset, _| self.read(rhs.start.plus(offset), op))?;
        self.copy(lhs, rhs.start, element, memory, op)?;
        self.copy(rhs, lhs.start, element, memory, op)
    }

    fn modify(&mut self, address: Address, action: Action, op: Op) -> Flow {
        let (now, races) = (self.races.now.clone(), &mut self.races);
        races.snapshots.written(address);
        races.now.time += 1;
        races.record(address, Access { op, thread: self.thread, time: now.time, action }, &now)
    }
}

impl Races {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            variables: Vec::new(),
            between_groups: History::new(grid.group_size()),
            now: Moment { time: 0, between_threads: Rc::new(RefCell::new(History::new(1))) },
            defined: FxHashMap::default(),
            snapshots: Snapshots::new(),
        }
    }

    /// Whether the variable is new.
    pub fn watch(&mut self, value: Value, extent: Extent, shape: &[u64]) -> bool {
        let is_new = self.variables.iter().all(|variable| variable.value != value);
        if is_new {
            self.variables.push(Variable { value, declaration: value.definition(), extent, shape: shape.to_vec() });
        }
        is_new
    }

    pub fn begin_group(&mut self) {
        self.variables.retain(|variable| variable.declaration.is_none());
        self.defined.clear();
        self.barrier();
    }

    pub fn barrier(&mut self) {
        match Rc::get_mut(&mut self.now.between_threads) {
            Some(history) => history.get_mut().clear(),
            // A snapshot has yet to say which scalars it read.
            None => self.now.between_threads = Rc::new(RefCell::new(History::new(1))),
        }
    }

    pub fn cloned(&mut self, source: Extent, storage: Storage) {
        let is_watched = self.variables.iter().any(|variable| variable.extent.overlaps(source));
        self.snapshots.cloned(source, storage, is_watched.then(|| self.now.clone()));
    }

    fn record(&mut self, address: Address, access: Access, moment: &Moment) -> Flow {
        let scalar = Extent { start: address, length: 1 };
        let Some(variable) = self.variables.iter().find(|it| it.extent.overlaps(scalar)) else { return Ok(()) };
        let grid = self.grid;
        let account = || {
            let (place, action) = (variable.describe(address), access.action.participle());
            format!("`{place}` is {action} here by {}", grid.describe(access.thread))
        };
        let race = |rival: Access, remark: &str| {
            let (action, there) = (rival.action.participle(), rival.op.position().unwrap_or_default());
            let thread = grid.describe(rival.thread);
            run_time_error(access.op, format!("a race: {}, and {action} at {there} by {thread}{remark}", account()))
        };
        let within_group = moment.between_threads.borrow_mut().record(address, access);
        within_group.map_err(|rival| race(rival, ", with no barrier between"))?;
        let Some(declaration) = variable.declaration else {
            return self.between_groups.record(address, access).map_err(|rival| race(rival, ""));
        };
        if let Action::Store(_) = access.action {
            self.defined.entry(address).or_insert(access.time);
        } else if self.defined.get(&address).is_none_or(|&time| access.time <= time) {
            let there = declaration.position().unwrap_or_default();
            let message = format!(
                "an undefined read: {}, and nothing has written it since its declaration at {there}",
                account()
            );
            return Err(Exit::Undefined(Box::new(run_time_failure(access.op, message))));
        }
        Ok(())
    }
}

impl Variable {
    /// The element that holds an address, as in `tile[2, 3]`.
    fn describe(&self, address: Address) -> String {
        let name = variable_name(self.value).unwrap_or_default();
        let (offset, mut stride) = ((address.offset - self.extent.start.offset) as u64, self.extent.length as u64);
        let index = |&size: &u64| {
            stride /= size;
            (offset / stride % size).to_string()
        };
        let indices: Vec<_> = self.shape.iter().map(index).collect();
        if indices.is_empty() { name } else { format!("{name}[{}]", indices.join(", ")) }
    }
}
