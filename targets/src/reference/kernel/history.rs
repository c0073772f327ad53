//! What some parties, which nothing orders, have done to each scalar. A party is one thread or one group.

use hetc_dialects::Op;
use rustc_hash::FxHashMap;

use crate::reference::memory::Address;

pub struct History {
    threads_per_party: u64,
    cells: FxHashMap<Address, Vec<Access>>,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub op: Op,
    pub thread: u64,
    pub time: u64,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Read,
    Store(u64),
    Atomic,
}

impl History {
    pub fn new(threads_per_party: u64) -> Self {
        Self { threads_per_party, cells: FxHashMap::default() }
    }

    pub fn clear(&mut self) {
        self.cells.clear();
    }

    /// Gives the earlier access that this one races with.
    ///
    /// Two accesses of each kind, by different parties or with different values, speak for all the others. One
    /// more, the latest store, lets a party read back a value that others store too.
    pub fn record(&mut self, address: Address, access: Access) -> Result<(), Access> {
        let party = |access: &Access| access.thread / self.threads_per_party;
        let is_own = |earlier: &Access| party(earlier) == party(&access);
        let cell = self.cells.entry(address).or_insert_with(|| Vec::with_capacity(1));
        let is_own_store = |it: &Access| is_own(it) && matches!(it.action, Action::Store(_)) && it.time < access.time;
        if access.action == Action::Read && cell.iter().any(is_own_store) {
            return Ok(());
        }
        if let Some(&rival) = cell.iter().find(|it| !is_own(it) && it.action.races_with(access.action)) {
            return Err(rival);
        }
        if cell.iter().any(|it| is_own(it) && it.action == access.action) {
            return Ok(());
        }
        let is_alike = |it: &Access| std::mem::discriminant(&it.action) == std::mem::discriminant(&access.action);
        match cell.iter_mut().filter(|it| is_alike(it)).nth(2) {
            Some(latest) => *latest = access,
            None => cell.push(access),
        }
        Ok(())
    }
}

impl Action {
    pub fn participle(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Store(_) => "written",
            Self::Atomic => "updated atomically",
        }
    }

    fn races_with(self, other: Self) -> bool {
        self != other && [self, other].iter().any(|action| matches!(action, Self::Store(_)))
    }
}
