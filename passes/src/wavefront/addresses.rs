//! Restates the addresses in a tile's inner loops, whose indices have grown long by then.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Mapping, Op, Value};
use indexmap::IndexSet;

use super::forms::evaluate;
use crate::analysis::linear::{Linear, Ranges};
use crate::simplify::simplify;

/// Splits indices into sums whose terms always come in one order, so that equal indices become one value.
struct Splitter {
    repetition: Op,
    ranges: Ranges,
    order: IndexSet<Value>,
}

/// What cancels in the indices goes, so that cells come to share their loads.
pub fn share_loads(repetition: Op) {
    let mut splitter = Splitter::new(repetition);
    for access in Access::within(repetition) {
        let (b, mut address) = (Builder::before(access.op), access.address.clone());
        for index in &mut address.indices {
            let (fixed, varying, constant) = splitter.split(b, *index);
            *index = b.plus(b.plus(fixed, varying), b.i64(constant));
        }
        access.redirect(&address);
    }
    simplify(repetition);
}

/// Gives each access one start, which LLVM cannot see through because `zero` is in it. Its strength reduction would
/// otherwise take the start apart, and put it together again in each iteration.
pub fn fix_starts(repetition: Op, zero: Value) {
    let mut splitter = Splitter::new(repetition);
    for access in Access::within(repetition).into_iter().filter(|access| !access.address.shape.is_empty()) {
        let (b, Address { buffer, indices, shape }) = (Builder::before(access.op), &access.address);
        let (mut starts, mut moves) = (Vec::new(), Vec::new());
        for (axis, index) in indices.iter().enumerate() {
            let (fixed, varying, constant) = splitter.split(b, *index);
            let is_last = axis == indices.len() - 1;
            starts.push(b.plus(fixed, b.i64(if is_last { 0 } else { constant })));
            moves.push(b.plus(varying, b.i64(if is_last { constant } else { 0 })));
        }
        let start = b.linearize(&starts, shape);
        let start = if start.is_constant() { start } else { b.binary(Kind::XorI, start, zero) };
        access.redirect(&Address::new(*buffer, &[b.plus(start, b.linearize(&moves, shape))], &[b.product(shape)]));
    }
}

impl Splitter {
    fn new(repetition: Op) -> Self {
        Self { repetition, ranges: Ranges::default(), order: IndexSet::new() }
    }

    /// The terms that are fixed in the loop, those that are not, and the constant.
    fn split(&mut self, b: Builder, index: Value) -> (Value, Value, i64) {
        let Linear { constant, mut terms } = self.ranges.expansion(index);
        self.order.extend(terms.iter().map(|term| term.0));
        terms.sort_by_key(|(atom, _)| self.order.get_index_of(atom));
        let (varying, fixed) = terms.into_iter().partition(|(atom, _)| atom.is_defined_inside(self.repetition));
        let sum = |terms| evaluate(b, &Linear { constant: 0, terms }, &Mapping::default());
        (sum(fixed), sum(varying), constant)
    }
}
