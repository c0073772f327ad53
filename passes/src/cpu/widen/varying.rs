//! Which values may differ between the active lanes, and which accesses nevertheless touch neighbouring elements.

use std::collections::HashSet;

use hetc_dialects::par::Access;
use hetc_dialects::{Kind, Loop, Op, Value};

use crate::analysis::effects::{between, same_value};

pub struct Varying {
    nest: Loop,
    counters: Vec<Value>,
    /// Private arrays are among them.
    values: HashSet<Value>,
}

impl Varying {
    /// For lanes that share so many of the nest's last counters, one or two.
    pub fn of(nest: Loop, shared: usize) -> Self {
        let counters = nest.counters().split_off(nest.depth() - shared);
        let mut this = Self { nest, values: counters.iter().copied().chain(nest.carried()).collect(), counters };
        let (ops, mut known) = (nest.op().descendants(), 0);
        while this.values.len() > known {
            known = this.values.len();
            ops.iter().for_each(|op| this.visit(*op));
        }
        this
    }

    pub fn counters(&self) -> &[Value] {
        &self.counters
    }

    pub fn contains(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    /// Whether lanes may disagree on a branch, or on the length of a loop.
    pub fn diverges(&self, op: Op) -> bool {
        match op.kind() {
            Kind::If => self.contains(op.operand(0)),
            Kind::For => self.contains(op.operand(1)),
            Kind::While => self.contains(op.block(0).yielded()[0]),
            _ => false,
        }
    }

    pub fn is_masked(&self, op: Op) -> bool {
        between(op, self.nest.op()).any(|outer| self.diverges(outer))
    }

    /// Whether all lanes take the same element, each of its own private array.
    pub fn is_private_run(&self, access: &Access) -> bool {
        self.contains(access.buffer()) && !access.address.operands()[1..].iter().any(|value| self.contains(*value))
    }

    /// If the lanes take neighbouring elements, except where an index is clamped: the axis of the first counter, and
    /// the steps from that to its index.
    pub fn run(&self, access: &Access) -> Option<(usize, Vec<Op>)> {
        let (indices, shape) = (&access.address.indices, &access.address.shape);
        let axis = indices.len().checked_sub(self.counters.len())?;
        let is_whole = |counter: &Value| {
            let trips = self.nest.trips()[self.nest.depth() - 1];
            indices[axis + 1] == *counter && same_value(shape[axis + 1], trips)
        };
        let is_fixed = [&[access.buffer()], &indices[..axis], shape].concat().iter().all(|it| !self.contains(*it));
        (is_fixed && self.counters.get(1).is_none_or(is_whole)).then_some((axis, self.steps(indices[axis])?))
    }

    /// Whether the access takes the lanes one by one wherever it runs.
    pub fn is_scattered(&self, access: &Access) -> bool {
        let varies = access.op.operands().into_iter().any(|value| self.contains(value));
        varies && (access.ty.bits() == 1 || !self.is_private_run(access) && self.run(access).is_none())
    }

    fn steps(&self, index: Value) -> Option<Vec<Op>> {
        if index == self.counters[0] {
            return Some(Vec::new());
        }
        let is_step = |op: &Op| matches!(op.kind(), Kind::AddI | Kind::SubI | Kind::MinSI | Kind::MaxSI);
        let op = index.definition().filter(is_step)?;
        let side = match [0, 1].map(|side| self.contains(op.operand(side))) {
            [true, false] => 0,
            [false, true] if op.kind() != Kind::SubI => 1,
            _ => return None,
        };
        Some([self.steps(op.operand(side))?, vec![op]].concat())
    }

    fn visit(&mut self, op: Op) {
        let results = op.results();
        if self.diverges(op) || op.kind() == Kind::Alloc {
            self.values.extend(&results);
        }
        match op.kind() {
            Kind::If => op.blocks().into_iter().for_each(|side| self.flow(&side.yielded(), &results)),
            Kind::For => {
                let (carried, yielded) = (op.block(0).arguments().split_off(1), op.block(0).yielded());
                [&op.operands()[3..], &yielded, &results].into_iter().for_each(|from| self.flow(from, &carried));
                self.flow(&carried, &results);
            }
            // The lanes that go on may agree on a value, such as a counter, that each left with at another time.
            Kind::While => {
                let (test, body) = (op.block(0), op.block(1));
                [op.operands(), body.yielded()].iter().for_each(|from| self.flow(from, &test.arguments()));
                [body.arguments(), results].iter().for_each(|to| self.flow(&test.yielded()[1..], to));
            }
            _ if op.operands().into_iter().any(|value| self.contains(value)) => self.values.extend(results),
            _ => {}
        }
    }

    fn flow(&mut self, senders: &[Value], receivers: &[Value]) {
        for (sender, receiver) in senders.iter().zip(receivers) {
            if self.contains(*sender) {
                self.values.insert(*receiver);
            }
        }
    }
}
