//! Which reads and writes are spelt as parts of a reduction. Each is worked out when it is first asked for.

use std::rc::Rc;

use hetc_dialects::{Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::expression::{Spellings, written_places};
use super::trace;

/// An operation that reads or writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site(u32);

#[derive(Clone, Copy)]
pub struct Role {
    /// `None` if the value is only ever kept as it is.
    pub operator: Option<Operator>,
    /// If not, the value goes into a local struct or array, and only a later write to the place confirms the role.
    pub certain: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Sum,
    Product,
    And,
    Or,
    Xor,
    Min,
    Max,
    /// A minimum or maximum that is spelt with a comparison.
    Selection,
    Mixed,
}

impl Operator {
    pub fn is_extreme(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::Selection)
    }

    pub fn merge(self, other: Option<Self>) -> Self {
        match (self, other.unwrap_or(self)) {
            (a, b) if a == b => a,
            (Self::Selection, extreme) | (extreme, Self::Selection) if extreme.is_extreme() => extreme,
            _ => Self::Mixed,
        }
    }
}

pub struct Sites {
    ops: Vec<Op>,
    functions: Rc<FxHashMap<String, Op>>,
    spellings: Spellings,
    roles: FxHashMap<Site, Option<Role>>,
    decided_writes: FxHashSet<Op>,
    dependences: FxHashMap<(Site, Value), bool>,
}

impl Sites {
    pub fn new(functions: Rc<FxHashMap<String, Op>>) -> Self {
        let (ops, spellings, roles, decided_writes, dependences) = Default::default();
        Self { ops, functions, spellings, roles, decided_writes, dependences }
    }

    pub fn add(&mut self, op: Op) -> Site {
        self.ops.push(op);
        Site(self.ops.len() as u32 - 1)
    }

    pub fn op(&self, site: Site) -> Op {
        self.ops[site.0 as usize]
    }

    /// `None` for a plain read.
    pub fn role(&mut self, site: Site) -> Option<Role> {
        if let Some(&role) = self.roles.get(&site) {
            return role;
        }
        let traced = trace::role(self.op(site), &self.functions, &mut self.spellings);
        let (role, decided_writes) = traced.unzip();
        self.decided_writes.extend(decided_writes.into_iter().flatten());
        self.roles.insert(site, role);
        role
    }

    /// Whether a comparison that [`Sites::role`] has seen decides this write.
    pub fn follows_comparison(&self, site: Site) -> bool {
        self.decided_writes.contains(&self.op(site))
    }

    pub fn target_depends_on(&mut self, site: Site, value: Value) -> bool {
        let op = self.op(site);
        let mentions = || written_places(op).into_iter().any(|place| self.spellings.mentions(place, value));
        *self.dependences.entry((site, value)).or_insert_with(mentions)
    }
}
