//! Loads, stores and private arrays, for a block of lanes. Each element of a private array is a vector.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Op, Predicate, Value};

use super::{Lanes, Mask, across};

impl Lanes<'_> {
    pub(super) fn allocate(&self, b: Builder, op: Op) -> Value {
        let bytes = op.get("element_bytes").as_i64() as u64 * self.plan.lanes as u64;
        b.alloc(&op.get("title").as_string(), &self.values.get_all(&op.operands()), bytes)
    }

    pub(super) fn access(&self, b: Builder, access: &Access, mask: Mask) -> Vec<Value> {
        let varying = &self.plan.varying;
        if varying.is_scattered(access) {
            return self.one_by_one(b, access.op, mask, false);
        }
        let mut address = access.address.mapped(&self.values);
        let Some((axis, steps)) = varying.run(access) else {
            return self.whole(b, access, &self.in_lane(b, address, b.i64(0)), mask);
        };
        let first = self.plan.counters_at(b, self.first);
        let last = self.plan.counters_at(b, b.plus(self.first, b.i64(self.plan.lanes as i64 - 1)));
        let mut conditions = Vec::from_iter(mask.map(|mask| across(b, "and", mask)));
        let start = self.unclamped(b, &steps, first[0], b.minus(last[0], first[0]), &mut conditions);
        address.indices.truncate(axis);
        address.indices.extend([&[start], &first[1..]].concat());
        if conditions.is_empty() {
            return self.whole(b, access, &address, None);
        }
        b.branch(b.all(conditions), |b, is_whole| match is_whole {
            true => self.whole(b, access, &address, None),
            false => self.one_by_one(b, access.op, mask, true),
        })
    }

    /// One lane's part of an element of a private array.
    pub(super) fn in_lane(&self, b: Builder, mut address: Address, lane: Value) -> Address {
        address.indices.push(lane);
        address.shape.push(b.i64(self.plan.lanes as i64));
        address
    }

    /// An access to one whole vector. With a mask, a store puts back what the other lanes held.
    fn whole(&self, b: Builder, access: &Access, address: &Address, mask: Mask) -> Vec<Value> {
        let load = || b.load(address, self.vector_type(access.ty));
        if !access.writes() {
            return vec![load()];
        }
        let value = self.vector(b, access.op.operand(0));
        b.store(mask.map_or(value, |mask| b.select(mask, value, load())), address);
        Vec::new()
    }

    /// What the steps make of the counter `start`, under the conditions that none clamps it or the next `span` values.
    fn unclamped(&self, b: Builder, steps: &[Op], mut start: Value, span: Value, conditions: &mut Vec<Value>) -> Value {
        for step in steps {
            let fixed = self.values.get(step.operand(usize::from(self.varies(step.operand(0)))));
            let (end, at_most) = (b.plus(start, span), |lhs, rhs| b.compare(Predicate::Sle, lhs, rhs));
            match step.kind() {
                Kind::MinSI => conditions.extend([at_most(start, end), at_most(end, fixed)]),
                Kind::MaxSI => conditions.extend([at_most(start, end), at_most(fixed, start)]),
                kind => start = b.binary(kind, start, fixed),
            }
        }
        start
    }
}
