//! How an access moves through memory as one counter advances.

use std::collections::HashSet;

use hetc_dialects::par::Access;
use hetc_dialects::{Loop, Op, Value};

use super::effects::captured;
use super::linear::Ranges;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stride {
    Fixed,
    /// To the next element.
    Unit,
    /// By a few elements, so that neighbours still share a cache line.
    Short,
    Far,
}

/// The values in a loop that depend on one of its counters.
pub struct Variation {
    counter: Value,
    values: HashSet<Value>,
    ranges: Ranges,
}

impl Variation {
    pub fn of(counter: Value) -> Self {
        let mut variation = Self { counter, values: HashSet::from([counter]), ranges: Ranges::default() };
        counter.block().iter().for_each(|op| variation.visit(op));
        variation
    }

    pub fn contains(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    pub fn stride(&self, access: &Access) -> Stride {
        let indices = &access.address.indices;
        let moving: Vec<_> = (0..indices.len()).filter(|axis| self.contains(indices[*axis])).collect();
        let [axis] = moving[..] else { return if moving.is_empty() { Stride::Fixed } else { Stride::Far } };
        let form = self.ranges.expansion(indices[axis]);
        let is_affine = form.terms.iter().all(|term| term.0 == self.counter || !self.contains(term.0));
        let inner =
            access.address.shape[axis + 1..].iter().try_fold(1i64, |product, size| product.checked_mul(size.as_int()?));
        match inner.and_then(|inner| inner.checked_mul(form.coefficient(self.counter))).filter(|_| is_affine) {
            Some(1) => Stride::Unit,
            Some(-8..=8) => Stride::Short,
            _ => Stride::Far,
        }
    }

    /// How well neighbouring values of the counter share memory in these accesses; more is better.
    pub fn locality(&self, accesses: &[Access]) -> i64 {
        let score = |access: &Access| {
            let repeats = access.op.ancestors().filter(|outer| outer.kind().is_loop()).count().min(12) as u32;
            let weight = 4i64.pow(repeats) * if access.writes() { 3 } else { 2 };
            weight * [0, 2, 1, -2][self.stride(access) as usize]
        };
        accesses.iter().map(score).sum()
    }

    fn visit(&mut self, op: Op) {
        if captured(&[op]).iter().any(|value| self.contains(*value)) {
            self.values.extend(op.results());
            let counters = Loop::of(op).map(Loop::counters).unwrap_or_default();
            for block in op.blocks() {
                self.values.extend(block.arguments().into_iter().filter(|argument| !counters.contains(argument)));
                block.iter().for_each(|inner| self.visit(inner));
            }
        }
    }
}
