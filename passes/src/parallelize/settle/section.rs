//! The part of an array that a loop goes through: the whole of each axis along which an access moves.

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Loop, Op, Type, Value};
use indexmap::IndexSet;

use crate::analysis::effects::{same_value, same_values};
use crate::analysis::linear::Ranges;
use crate::nest::extent::spans;

pub struct Section {
    pub address: Address,
    pub ty: Type,
    /// The axes along which it extends. On the others, the address has its index.
    pub axes: Vec<usize>,
}

impl Section {
    /// `None` if the section could be far larger than what the loop touches. A nest that runs only once may risk that.
    pub fn of(access: &Access, nest: Op) -> Option<Self> {
        let is_deep = nest.descendants().iter().any(|inner| inner.kind().is_loop());
        Self::walked(access, nest, is_deep && !nest.ancestors().any(|outer| outer.kind().is_loop()))
    }

    /// As [`Section::of`]. With `may_be_partial`, the loop need not go through whole axes.
    pub fn walked(access: &Access, nest: Op, may_be_partial: bool) -> Option<Self> {
        let Address { indices, shape, .. } = &access.address;
        let axes: Vec<_> = (0..indices.len()).filter(|axis| indices[*axis].is_defined_inside(nest)).collect();
        let (ranges, mut used) = (Ranges::default(), IndexSet::new());
        let is_swept = |axis: &usize| {
            let steps = ranges.expansion(indices[*axis]).terms.into_iter().filter(|term| term.1.unsigned_abs() == 1);
            let counters = steps.map(|term| term.0).filter(|atom| atom.is_defined_inside(nest));
            let mut counters = counters.filter(|atom| Loop::counting(*atom).is_some()).collect::<Vec<_>>();
            counters.sort_by_key(|counter| std::cmp::Reverse(counter.block().owner().ancestors().count()));
            counters.into_iter().any(|it| (may_be_partial || spans(it, shape[*axis], nest, &ranges)) && used.insert(it))
        };
        (!axes.is_empty() && shape.iter().all(|size| !size.is_defined_inside(nest)) && axes.iter().all(is_swept))
            .then(|| Self { address: access.address.clone(), ty: access.ty, axes })
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.address, &other.address);
        (own.buffer, self.ty, &self.axes) == (theirs.buffer, other.ty, &other.axes)
            && same_values(&own.shape, &theirs.shape)
            && self.fixed_axes().all(|axis| same_value(own.indices[axis], theirs.indices[axis]))
    }

    pub fn fixed_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.address.indices.len()).filter(|axis| !self.axes.contains(axis))
    }

    pub fn shape(&self) -> Vec<Value> {
        self.select(&self.address.shape)
    }

    /// A new array that can hold the section.
    pub fn allocate(&self, b: Builder) -> Value {
        b.alloc(&source_name(self.address.buffer), &self.shape(), self.ty.bytes())
    }

    /// Where an element of the array lies in such a copy.
    pub fn within(&self, copy: Value, element: &Address) -> Address {
        Address::new(copy, &self.select(&element.indices), &self.shape())
    }

    fn select(&self, values: &[Value]) -> Vec<Value> {
        self.axes.iter().map(|axis| values[*axis]).collect()
    }
}
