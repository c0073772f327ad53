//! What the restatements of patterns share.

use hetc_dialects::par::{Access, Address, Reduction};
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use super::{histogram, search};
use crate::analysis::bounds::Bounds;
use crate::analysis::effects::between;
use crate::analysis::facts::Facts;
use crate::simplify::simplify;
use crate::{marks, nest, promote_scalars};

/// The iterations assumed of a loop whose length only the data decides.
const UNKNOWN_TRIPS: i64 = 32;

/// A branch that is always taken, around a loop that is being restated. Variables in it become values at the end.
pub struct Workshop {
    group: Op,
    variables: IndexSet<Value>,
}

/// A variable into which terms are combined.
pub struct Total {
    cell: Address,
    reduction: Reduction,
    ty: Type,
}

impl Workshop {
    pub fn around(op: Op) -> Self {
        let b = Builder::before(op);
        let group = b.create(Kind::If, &[b.bool(true)], &op.result_types(), &[], &[&[], &[]]);
        op.results().into_iter().zip(group.results()).for_each(|(old, new)| old.replace_uses(new));
        let [inside, unreached] = [0, 1].map(|side| b.inside(group.block(side)));
        inside.insert(op);
        inside.effect(Kind::Yield, &op.results());
        unreached.effect(Kind::Yield, &op.result_types().into_iter().map(|ty| unreached.zero(ty)).collect::<Vec<_>>());
        Self { group, variables: IndexSet::new() }
    }

    /// After all that it holds so far.
    pub fn end(&self) -> Builder {
        Builder::before(self.group.block(0).terminator())
    }

    /// Gives a result of the loop another value.
    pub fn set_result(&self, slot: usize, value: Value) {
        self.group.block(0).terminator().set_operand(slot, value);
    }

    /// It starts as zero.
    pub fn variable(&mut self, b: Builder, ty: Type) -> Address {
        let buffer = b.alloc("", &[], ty.bytes());
        self.variables.insert(buffer);
        Address::sole(buffer)
    }

    /// It starts as the neutral value.
    pub fn total(&mut self, b: Builder, reduction: Reduction, ty: Type) -> Total {
        let cell = self.variable(b, ty);
        b.store(b.constant(ty, reduction.neutral_bits(ty)), &cell);
        Total { cell, reduction, ty }
    }

    /// Makes values of some variables now. Loops and branches that store them become new operations.
    pub fn promote(&mut self, cells: &[Address]) {
        let buffers: IndexSet<_> = cells.iter().map(|cell| cell.buffer).collect();
        self.variables.retain(|buffer| !buffers.contains(buffer));
        promote_scalars::promote(&buffers, &self.group.block(0).ops());
    }

    pub fn finish(self) -> Op {
        promote_scalars::promote(&self.variables, &self.group.block(0).ops());
        simplify(self.group);
        self.group
    }
}

impl Total {
    pub fn add(&self, b: Builder, term: Value) {
        b.store(b.combine(&[self.reduction], &[self.get(b)], &[term])[0], &self.cell);
    }

    pub fn get(&self, b: Builder) -> Value {
        b.load(&self.cell, self.ty)
    }
}

/// Replaces a branch by both of its sides, and selections between their values.
pub fn run_both_sides(branch: Op) {
    let b = Builder::before(branch);
    let [then, otherwise] = [0, 1].map(|side| b.absorb_block(branch.block(side), &[]));
    let results: Vec<_> = then.into_iter().zip(otherwise).map(|(x, y)| b.select(branch.operand(0), x, y)).collect();
    branch.replace_with(&results);
}

/// Whether the operation stands in the copy of a loop that is there to find a failure.
pub fn is_likely_to_fail(op: Op) -> bool {
    op.has(marks::LIKELY_TO_FAIL) || op.ancestors().any(|outer| outer.has(marks::LIKELY_TO_FAIL))
}

/// Keeps a sequential loop, with all that it holds, from becoming parallel.
pub fn keep_in_order(op: Op) {
    nest::make_all_sequential(op);
    for inner in op.with_descendants() {
        [marks::INDEPENDENT, histogram::MARK, search::MARK].into_iter().for_each(|mark| inner.remove_attr(mark));
    }
}

/// The operations in a loop that print, or write to a buffer from outside it.
pub fn effects(nest: Op) -> Vec<Op> {
    let writes = |access: Access| access.writes() && !access.buffer().is_defined_inside(nest);
    nest.descendants()
        .into_iter()
        .filter(|op| op.kind() == Kind::Print || Access::of(*op).is_some_and(writes))
        .collect()
}

/// Whether a loop exchanges whole arrays, or uses what an atomic operation gives. Neither can be left out of a copy.
pub fn has_lasting_reads(nest: Op) -> bool {
    nest.descendants().into_iter().any(is_lasting_read)
}

pub fn is_lasting_read(op: Op) -> bool {
    matches!(op.kind(), Kind::Swap | Kind::Move | Kind::Cas) || op.kind() == Kind::Atomic && !op.is_unused()
}

/// Makes code safe to run where the program might not have. Each check that is not proved goes, and `on_failure` builds
/// in its place, given whether it would fail. An access that may then be out of bounds is skipped if it is.
pub fn soften(ops: &[Op], mut on_failure: impl FnMut(Builder, Value)) {
    // An access's shape may be larger than its buffer unless sizes agree, as in a `reshape`.
    let mut agreements: Vec<(Block, Value)> = Vec::new();
    let is_agreement = |test: &Op| Predicate::of(*test) == Predicate::Eq && test.operand(0).ty() == Type::i64();
    for op in ops.iter().copied() {
        let b = Builder::before(op);
        if op.kind() == Kind::Check {
            if !Facts::at(op).proves(op.operand(0)) {
                on_failure(b, b.invert(op.operand(0)));
                let test = op.operand(0).defined_by(Kind::CmpI).filter(is_agreement);
                agreements.extend(test.map(|test| (op.parent_block(), test.result(0))));
            }
            op.erase();
        } else {
            let earlier = agreements.iter().filter(|(block, _)| op.ancestor_in(*block).is_some());
            guard(op, earlier.map(|(_, holds)| *holds));
        }
    }
}

/// Has an access give zero, and do nothing, if it is out of bounds. Returns any operation's results as they then are.
pub fn keep_in_bounds(op: Op) -> Vec<Value> {
    guard(op, std::iter::empty())
}

/// As [`keep_in_bounds`], where the shape is only right under some conditions.
fn guard(op: Op, conditions: impl Iterator<Item = Value>) -> Vec<Value> {
    let Some(Access { address, .. }) = Access::of(op) else { return op.results() };
    let (b, facts) = (Builder::before(op), Facts::at(op));
    let tests = address.indices.iter().zip(&address.shape).map(|(at, size)| b.compare(Predicate::Ult, *at, *size));
    let exists = b.all(tests.filter(|test| !facts.proves(*test)).chain(conditions));
    if exists.as_int() == Some(-1) {
        return op.results();
    }
    let results = b.or_zeros(exists, |b| b.clone_op(op, &mut Mapping::default()).results());
    op.replace_with(&results);
    results
}

/// About how often the most deeply repeated statement runs in one iteration of a loop. `b` stands before that.
pub fn work(b: Builder, nest: Op) -> Value {
    let mut bounds = Bounds::new(b, nest);
    let mut most = b.i64(1);
    for inner in nest.descendants().into_iter().filter(|op| op.kind().is_loop()) {
        let mut factors = Vec::new();
        for repetition in between(inner, nest).chain([inner]).filter(|op| op.kind().is_loop()) {
            let trips = Loop::of(repetition).map_or_else(|| vec![b.i64(UNKNOWN_TRIPS)], Loop::trips);
            let mut estimate = |trips| bounds.greatest(trips).unwrap_or_else(|| b.i64(UNKNOWN_TRIPS));
            factors
                .extend(trips.into_iter().map(|trips| trips.as_int().map_or_else(|| estimate(trips), |it| b.i64(it))));
        }
        most = b.max(most, nest::iterations(b, &factors));
    }
    most
}
