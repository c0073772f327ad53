//! Replaces each read of a temporary by the iteration of its producer that writes that element. This fuses what
//! cannot merge: readers of neighbours, gathers, and nests of another range or depth.

use hetc_dialects::par::{Access, source_name};
use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Op, Predicate, Value};

use super::order::NO_FUSION;
use super::report::Reports;
use super::reshapes;
use super::temporaries::{Axis, Slicing, is_new, is_plain};
use crate::analysis::effects::{between, holds, is_unconditional, same_value, slice, written_buffers};
use crate::analysis::facts::Facts;
use crate::analysis::linear::{Linear, Ranges};
use crate::analysis::stride::Variation;
use crate::contraction::Contraction;
use crate::promote_scalars;
use crate::simplify::simplify;

/// Storing an element and loading it again takes about as long as this much [`weight`].
const MAX_EXTRA_WEIGHT: i64 = 64;
/// Nothing says how often a gather visits an element, and each of the producer's loads would be scattered.
const GATHER_VISITS: i64 = 12;
const MAX_READS: usize = 32;

struct Producer {
    nest: Loop,
    array: Value,
    slicing: Slicing,
    reads: Vec<Access>,
}

pub fn in_function(function: Op, reports: &mut Reports) {
    let before = reports.fusions();
    visit(function.block(0), reports);
    if reports.fusions() > before {
        simplify(function);
    }
}

fn visit(block: Block, reports: &mut Reports) {
    for op in block.ops() {
        let Some(nest) = Loop::of(op).filter(|_| op.kind() != Kind::For) else {
            op.blocks().into_iter().for_each(|inner| visit(inner, reports));
            continue;
        };
        let Some(producer) = Producer::of(nest).or_else(|| Producer::in_readers_shape(nest)) else { continue };
        let op = producer.nest.op();
        let mut readers: Vec<_> = producer.reads.iter().filter_map(|read| reader(read.op, block)).collect();
        readers.dedup();
        match producer.check() {
            Ok(()) => {
                producer.reads.iter().for_each(|read| producer.recompute(read));
                for reader in readers {
                    promote_scalars::promote_in(reader);
                    simplify(reader);
                    reports.fuse(op, reader, reader);
                }
                op.erase();
            }
            Err(reason) => readers.into_iter().for_each(|reader| reports.refuse(op, reader, reason.clone())),
        }
    }
}

/// The outermost nest around a read, in or below `block`.
fn reader(read: Op, block: Block) -> Option<Op> {
    between(read, block.owner()).filter(|outer| outer.kind() == Kind::ParFor).last()
}

impl Producer {
    /// Replaces a nest whose temporary is next read through a `reshape` by one that fills it in that shape.
    fn in_readers_shape(nest: Loop) -> Option<Self> {
        let op = Some(nest.op()).filter(|op| nest.is_parallel() && op.result_count() == 0)?;
        let [array] = written_buffers(op).into_iter().collect::<Vec<_>>()[..] else { return None };
        let later = std::iter::successors(op.next(), |op| op.next()).take(super::MAX_DISTANCE);
        let readers: Vec<_> =
            array.users().into_iter().filter_map(|user| user.ancestor_in(op.parent_block())).collect();
        let reader = later.take_while(|op| !reshapes::holds_reshape(*op)).find(|op| readers.contains(op))?;
        let copy = reshapes::recut(nest, Loop::parallel(reader)?.op(), op)?;
        let users = array.users().into_iter().filter(|user| !op.contains(*user)).collect();
        let producer = Self::among(copy, users);
        if producer.is_some() { op } else { copy.op() }.erase();
        producer
    }

    fn of(nest: Loop) -> Option<Self> {
        Self::among(nest, written_buffers(nest.op()).first()?.users())
    }

    /// A plain nest that only fills one temporary, whose other `users` are reads in later nests.
    fn among(nest: Loop, users: Vec<Op>) -> Option<Self> {
        let (op, block) = (nest.op(), nest.op().parent_block());
        let is_simple = |inner: &Op| {
            inner.kind().is_pure()
                || is_plain(*inner)
                || matches!(inner.kind(), Kind::If | Kind::Yield | Kind::ParYield | Kind::For | Kind::ParFor)
        };
        let [array] = written_buffers(op).into_iter().collect::<Vec<_>>()[..] else { return None };
        let alloc = array.defined_by(Kind::Alloc)?;
        if !nest.is_parallel() || op.result_count() > 0 || !op.descendants().iter().all(is_simple) {
            return None;
        }
        let accesses: Vec<_> = users.iter().map(|user| Access::of(*user)).collect::<Option<_>>()?;
        let (own, reads): (Vec<_>, Vec<_>) = accesses.iter().cloned().partition(|access| op.contains(access.op));
        let is_later_read = |read: &Access| {
            read.op.kind() == Kind::Load
                && read.op.ancestor_in(block).is_some_and(|statement| op.is_before(statement))
                && reader(read.op, block).is_some()
                && !read.op.ancestors().any(|outer| outer.kind() == Kind::Kernel)
        };
        let slicing =
            Slicing::of_any_shape(alloc, nest, &own).filter(|it| accesses.iter().all(|access| it.is_scalar(access)))?;
        let fits =
            (1..=MAX_READS).contains(&reads.len()) && reads.iter().all(is_later_read) && is_new(alloc, nest, &users);
        let has_loops = op.descendants().iter().any(|inner| inner.kind().is_loop());
        Some(Self { nest, array, slicing, reads }).filter(|it| fits && (!has_loops || it.is_only_cropped()))
    }

    /// Whether one element-wise nest reads a box of the array, once. A producer with loops is mapped as well in there.
    fn is_only_cropped(&self) -> bool {
        let (ranges, [read]) = (Ranges::default(), &self.reads[..]) else { return false };
        let Some(outer) = read.op.parent().and_then(Loop::parallel) else { return false };
        let is_shifted = |(axis, counter): (&Axis, Value)| {
            let offset = ranges.expansion(read.address.indices[axis.position]).plus(&Linear::atom(counter), -1);
            offset.terms.iter().all(|(atom, _)| !atom.is_defined_inside(outer.op()))
        };
        outer.op().parent_block() == self.nest.op().parent_block()
            && outer.op().result_count() == 0
            && outer.depth() == self.nest.depth()
            && !outer.op().descendants().iter().any(|op| op.kind().is_loop() || op.kind() == Kind::Atomic)
            && self.slicing.axes.iter().zip(outer.counters()).all(is_shifted)
            && (0..self.nest.depth()).all(|counter| self.covers(counter, &self.slicing.shape))
    }

    fn check(&self) -> Result<(), String> {
        let (op, name) = (self.nest.op(), source_name(self.array));
        let statements = self.reads.iter().filter_map(|read| read.op.ancestor_in(op.parent_block()));
        let last = statements.fold(op, |last, other| if last != other && last.is_before(other) { other } else { last });
        let inputs = Access::within(op);
        for statement in std::iter::successors(op.next(), |op| if *op == last { None } else { op.next() }) {
            if holds(statement, &[Kind::Fence]) {
                return Err(NO_FUSION.into());
            }
            let written = written_buffers(statement);
            if let Some(input) = inputs.iter().find(|input| written.contains(&input.buffer())) {
                let input = source_name(input.buffer());
                return Err(format!(
                    "`{input}` changes before the second has read all that the first computes from it"
                ));
            }
        }
        let visits = self.reads.iter().map(|read| self.visits(read)).fold(0, i64::saturating_add);
        let weight: i64 = op.descendants().into_iter().map(weight).sum();
        if (visits - 1).saturating_mul(weight.max(1)) > MAX_EXTRA_WEIGHT {
            return Err(format!("computing `{name}` anew for each read would cost more than storing it"));
        }
        Ok(())
    }

    /// About how often a read fetches each element.
    fn visits(&self, read: &Access) -> i64 {
        let block = self.nest.op().parent_block();
        let outer = reader(read.op, block).and_then(Loop::parallel).expect("a nest reads it");
        if Contraction::of(outer).is_some() && read.op.parent() != Some(outer.op()) {
            let is_once = between(outer.op(), block.owner()).all(|around| around.kind() == Kind::If);
            return if is_once && self.only_converts() { 1 } else { i64::MAX };
        }
        let loops = between(read.op, block.owner()).filter(|around| around.kind().is_loop());
        let Some(loops) = loops.map(Loop::of).collect::<Option<Vec<_>>>() else { return i64::MAX };
        let counts = |each: &Loop| each.counters().into_iter().zip(each.trips());
        let mut counters: Vec<_> = loops
            .iter()
            .flat_map(counts)
            .map(|(counter, trips)| (counter, trips.as_int().unwrap_or(i64::MAX)))
            .collect();
        counters.sort_by_key(|(_, trips)| std::cmp::Reverse(*trips));
        // The longest loops that move the read go through the array once. All others repeat that.
        let mut axes_left = self.slicing.axes.len();
        counters.retain(|(counter, _)| {
            let variation = Variation::of(*counter);
            let walks = axes_left > 0 && read.address.indices.iter().any(|index| variation.contains(*index));
            axes_left -= usize::from(walks);
            !walks
        });
        let sources = read.address.indices.iter().flat_map(|index| slice(*index, outer.op()));
        let once = if { sources }.all(|source| source.kind().is_pure()) { 1 } else { GATHER_VISITS };
        counters.into_iter().fold(once, |visits, (_, trips)| visits.saturating_mul(trips.max(1)))
    }

    /// Whether it fills the whole array with another's elements, perhaps rearranged or widened. A product's tiles
    /// fetch such an operand as fast as a stored one.
    fn only_converts(&self) -> bool {
        let ops = self.nest.body().statements();
        let is_free = |op: &Op| is_plain(*op) || matches!(op.kind(), Kind::ExtF | Kind::ExtSI | Kind::ExtUI);
        ops.iter().all(is_free)
            && ops.iter().filter(|op| is_plain(**op)).all(|op| is_unconditional(*op, self.nest.op()))
            && (0..self.nest.depth()).all(|counter| self.covers(counter, &self.slicing.shape))
    }

    fn covers(&self, counter: usize, shape: &[Value]) -> bool {
        let axis = &self.slicing.axes[counter];
        axis.index == self.nest.counters()[counter] && same_value(self.nest.trips()[counter], shape[axis.position])
    }

    /// Runs the element's iteration on a slice of its own. An element that no iteration writes stays zero.
    fn recompute(&self, read: &Access) {
        let (b, nest) = (Builder::before(read.op), self.nest);
        let mut origin = Mapping::default();
        origin.set_all(&nest.counters(), &vec![b.i64(0); nest.depth()]);
        let (mut counters, mut tests) = (Vec::new(), Vec::new());
        for (at, axis) in self.slicing.axes.iter().enumerate() {
            b.clone_ops(&slice(axis.index, nest.op()), &mut origin);
            let (wanted, first) = (read.address.indices[axis.position], origin.get(axis.index));
            let counter = if axis.is_reversed { b.minus(first, wanted) } else { b.minus(wanted, first) };
            counters.push(counter);
            if !self.covers(at, &read.address.shape) {
                tests.extend([b.compare(Predicate::Sle, b.i64(0), counter), b.less(counter, nest.trips()[at])]);
            }
        }
        let facts = Facts::at(read.op);
        let own = self.slicing.allocate(b);
        b.when(b.all(tests.into_iter().filter(|test| !facts.proves(*test))), |b| {
            let mut mapping = Mapping::default();
            mapping.set_all(&nest.counters(), &counters);
            for op in nest.body().statements() {
                let accesses = Access::within(b.clone_op(op, &mut mapping));
                for access in accesses.iter().filter(|access| access.buffer() == self.array) {
                    access.redirect(&self.slicing.within(own, access));
                }
            }
        });
        read.redirect(&self.slicing.within(own, read));
    }
}

/// Roughly an operation's time, in additions.
fn weight(op: Op) -> i64 {
    match op.kind() {
        Kind::Store | Kind::Constant | Kind::Yield | Kind::ParYield => 0,
        Kind::Load => 4,
        Kind::DivF | Kind::Sqrt => 8,
        Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI if op.operand(1).is_constant() => 6,
        Kind::Call | Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI => 24,
        _ => 1,
    }
}
