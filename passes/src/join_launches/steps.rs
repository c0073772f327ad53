//! A copy of a host loop, rid of what only the host can do.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Op, Type, Value};

use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{captured, holds, slice};
use crate::analysis::footprint::Coverage;
use crate::simplify::simplify;
use crate::spread_rows::SPREAD;
use crate::{marks, nest, outline};

/// The most steps after which swaps may bring each buffer back.
const MAX_PERIOD: usize = 3;
/// The most operations in a period.
const MAX_WEIGHT: usize = 600;
const MAX_ARRAY_BYTES: i64 = 1 << 24;

pub struct Steps {
    /// It stands before the original.
    pub repetition: Op,
    /// The arrays that each step declared, which now stand before it.
    pub arrays: Vec<Op>,
    /// After so many steps, each buffer is back in its place.
    pub period: usize,
    /// The copy does what the original does only if this holds.
    pub is_valid: Value,
}

impl Steps {
    pub fn copy(original: Op, on_gpu: bool) -> Option<Self> {
        let b = Builder::before(original);
        let is_valid = b.bool(true);
        let mut steps =
            Self { repetition: b.clone_op(original, &mut Mapping::default()), arrays: Vec::new(), period: 1, is_valid };
        if steps.prepare(on_gpu) {
            return Some(steps);
        }
        steps.erase();
        None
    }

    pub fn erase(&self) {
        self.repetition.erase();
        self.arrays.iter().for_each(|alloc| alloc.erase());
    }

    pub fn body(&self) -> Block {
        self.repetition.block(self.repetition.region_count() - 1)
    }

    /// The swaps that a step makes by exchanging the buffers' names.
    pub fn swaps(&self) -> Vec<Op> {
        self.body().iter().filter(|op| op.kind() == Kind::Swap).collect()
    }

    /// Copies the body, and returns what it yields. The mapping says which buffer has each name.
    pub fn clone_step(&self, b: Builder, arguments: &[Value], mapping: &mut Mapping) -> Vec<Value> {
        mapping.set_all(&self.body().arguments(), arguments);
        for op in self.body().statements() {
            match op.kind() {
                Kind::Swap => rename(op, mapping),
                _ => _ = b.clone_op(op, mapping),
            }
        }
        mapping.get_all(&self.body().yielded())
    }

    fn prepare(&mut self, on_gpu: bool) -> bool {
        let repetition = self.repetition;
        let each = |kind| repetition.descendants().into_iter().filter(move |op| op.kind() == kind);
        if !on_gpu {
            assume_cpu(repetition);
        }
        each(Kind::If).filter(|op| op.has(SPREAD)).for_each(|op| op.set_operand(0, Builder::before(op).bool(false)));
        each(Kind::Processors).for_each(|op| Builder::before(repetition).insert(op));
        simplify(repetition);
        each(Kind::If).chain(each(Kind::Check)).for_each(|op| self.assume_success(op));
        let is_hosts = |op: &Op| !op.ancestors().any(|outer| outer.kind() == Kind::ParFor);
        for small in each(Kind::ParFor).filter(|op| is_hosts(op) && !super::is_nest(*op)).filter_map(Loop::of) {
            nest::make_sequential(small);
        }
        if holds(repetition, &[Kind::Kernel]) || !each(Kind::Alloc).filter(is_hosts).all(|it| self.declare_once(it)) {
            return false;
        }
        let period = self.find_period();
        let is_renamed = |swap: &Op| period.is_some() && swap.parent_block() == self.body();
        each(Kind::Swap).filter(|swap| !is_renamed(swap)).for_each(outline::swap_by_elements);
        self.period = period.unwrap_or(1);
        each(Kind::ParFor).filter(is_hosts).filter_map(Loop::of).for_each(|found| _ = nest::arrange(found));
        simplify(repetition);
        repetition.descendants().len() * self.period <= MAX_WEIGHT
    }

    /// Leaves to the original loop the sizes at which a test that never changes fails.
    fn assume_success(&mut self, test: Op) {
        let (b, condition) = (Builder::before(self.repetition), test.operand(0));
        let is_due = test.has(marks::VERSIONED) || test.kind() == Kind::Check && test.parent_block() == self.body();
        if is_due && !condition.is_defined_inside(self.repetition) {
            self.is_valid = b.and(self.is_valid, condition);
            test.set_operand(0, b.bool(true));
        }
    }

    /// Moves an array before the loop, at its largest, and clears it where it stood.
    fn declare_once(&mut self, alloc: Op) -> bool {
        let (sizes, buffer, repetition) = (alloc.operands(), alloc.result(0), self.repetition);
        let is_swapped = buffer.users().iter().any(|user| user.kind() == Kind::Swap);
        if !sizes.iter().all(|size| can_bound(*size, repetition) && !(is_swapped && size.is_defined_inside(repetition)))
        {
            return false;
        }
        let element_bytes = alloc.get("element_bytes").as_i64();
        if may_be_read_blank(alloc) {
            let (b, unit) = (Builder::before(alloc), 1 << (element_bytes | 8).trailing_zeros());
            let count = b.times(b.product(&sizes), b.i64(element_bytes / unit));
            b.par_for(&[count], &[], &[], |b, index, _| {
                b.store(b.zero(Type::int(8 * unit as u32)), &Address::new(buffer, index, &[count]));
                Vec::new()
            });
        }
        let b = Builder::before(repetition);
        let mut bounds = Bounds::new(b, repetition);
        let largest: Vec<_> = sizes.iter().map(|size| b.max(bounds.of(*size).1, b.i64(0))).collect();
        let bytes = nest::iterations(b, &[&largest[..], &[b.i64(element_bytes)]].concat());
        self.is_valid = b.all([self.is_valid, bounds.are_valid, b.less(bytes, b.i64(MAX_ARRAY_BYTES))]);
        alloc.set_operands(&largest);
        b.insert(alloc);
        self.arrays.push(alloc);
        true
    }

    fn find_period(&self) -> Option<usize> {
        let (swaps, mut mapping) = (self.swaps(), Mapping::default());
        let operands = || swaps.iter().flat_map(|swap| swap.operands());
        let is_back = |_: &usize| {
            swaps.iter().for_each(|swap| rename(*swap, &mut mapping));
            operands().all(|operand| mapping.get(operand) == operand)
        };
        (1..=MAX_PERIOD).find(is_back).filter(|_| operands().all(|it| !it.is_defined_inside(self.repetition)))
    }
}

fn rename(swap: Op, mapping: &mut Mapping) {
    let [lhs, rhs] = [0, 1].map(|side| swap.operand(side));
    mapping.set_all(&[lhs, rhs], &mapping.get_all(&[rhs, lhs]));
}

/// Computes anew, inside the loop, what depends on whether there is a GPU. The ways to its kernels then fold away.
fn assume_cpu(repetition: Op) {
    let Some(entry) = repetition.ancestors().find(|outer| outer.kind() == Kind::Func) else { return };
    for block in repetition.blocks() {
        let (b, inputs, mut mapping) = (Builder::at_start(block), captured(&block.ops()), Mapping::default());
        let sources = inputs.iter().flat_map(|input| slice(*input, entry)).chain(repetition.descendants());
        for op in sources.collect::<indexmap::IndexSet<_>>() {
            let is_outside = !repetition.contains(op);
            if op.kind() == Kind::Processors && op.has(marks::GPU_ONLY) {
                match is_outside {
                    true => mapping.set(op.result(0), b.i64(0)),
                    false => op.result(0).replace_uses(Builder::before(op).i64(0)),
                }
            } else if is_outside && op.kind().is_pure() && op.operands().iter().any(|it| mapping.contains(*it)) {
                b.clone_op(op, &mut mapping);
            }
        }
        for input in inputs.into_iter().filter(|input| mapping.contains(*input)) {
            block.iter().for_each(|op| input.replace_uses_inside(op, mapping.get(input)));
        }
    }
}

/// Whether anything may see the zeros with which an array starts.
fn may_be_read_blank(alloc: Op) -> bool {
    let (block, users) = (alloc.parent_block(), alloc.result(0).users());
    let swaps: Vec<_> =
        users.iter().filter(|it| it.kind() == Kind::Swap).filter_map(|it| it.ancestor_in(block)).collect();
    let earlier: Vec<_> = block.iter().take_while(|op| !swaps.contains(op)).collect();
    let is_earlier = |user: &Op| user.ancestor_in(block).is_some_and(|statement| earlier.contains(&statement));
    let accesses: Vec<_> = users.into_iter().filter(is_earlier).filter_map(Access::of).collect();
    let coverage = Coverage::of(&earlier, &accesses);
    !coverage.serves_all(&accesses) || !swaps.is_empty() && !coverage.is_complete()
}
