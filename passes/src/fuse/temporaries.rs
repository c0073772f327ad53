//! Removes the arrays that fusion has made needless, or shrinks them to what one iteration uses.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Kind, Loop, Op, Value};

use super::moves::is_move;
use super::reshapes::is_view;
use crate::analysis::effects::{between, same_values, written_buffers};
use crate::analysis::linear::Ranges;
use crate::analysis::private::is_always_served;
use crate::promote_scalars;
use crate::rows::is_row_chain;
use crate::simplify::simplify;

/// How a nest divides an array: each iteration has the *slice* at its own position on some axes.
pub struct Slicing {
    alloc: Op,
    /// In which the nest sees the array.
    pub shape: Vec<Value>,
    /// For each counter.
    pub axes: Vec<Axis>,
}

pub struct Axis {
    pub position: usize,
    /// The counter, or its negation, plus something fixed.
    pub index: Value,
    pub is_reversed: bool,
}

/// Erases whatever fills a local array that nothing reads.
pub fn drop_unread(function: Op) {
    for alloc in function.descendants().into_iter().rev().filter(|op| op.kind() == Kind::Alloc) {
        let (buffer, users) = (alloc.result(0), alloc.result(0).users());
        if users.iter().all(|user| user.kind() == Kind::Store || is_move(*user) && user.operand(0) != buffer) {
            users.into_iter().for_each(Op::erase);
        }
    }
}

/// Moves into a nest the arrays that nothing else uses, where they become values or one row.
/// The statements from `since` up to the nest may yet move behind it.
pub fn shrink(nest: Loop, since: Op, users: impl Fn(Value) -> Vec<Op>) {
    let (mut has_changed, inside) = (false, Access::within(nest.op()));
    let later = std::iter::successors(nest.op().next(), |op| op.next()).take(super::MAX_DISTANCE);
    let replaced: Vec<_> = later.filter(|op| is_move(*op)).map(|op| op.operand(1)).collect();
    for buffer in written_buffers(nest.op()).into_iter().filter(|buffer| !buffer.is_defined_inside(nest.op())) {
        if replaced.contains(&buffer) && is_replaced_unread(buffer, users(buffer), nest.op(), since) {
            buffer.users().into_iter().filter(|user| nest.op().contains(*user)).for_each(Op::erase);
            has_changed = true;
            continue;
        }
        // Only the joins on trial may have further copies of its accesses.
        let most = 2 * super::MAX_TRIALS * inside.iter().filter(|access| access.buffer() == buffer).count();
        let Some(alloc) = buffer.defined_by(Kind::Alloc).filter(|_| buffer.users().len() <= most) else { continue };
        let users = users(buffer);
        let own = |user: &Op| Access::of(*user).filter(|_| is_plain(*user) && nest.op().contains(*user));
        let Some(accesses) = users.iter().map(own).collect::<Option<Vec<_>>>() else { continue };
        if accesses.iter().all(Access::writes) {
            users.into_iter().for_each(Op::erase);
            has_changed = true;
            continue;
        }
        let pays = |slicing: &Slicing| accesses.iter().all(|access| slicing.is_scalar(access)) || is_row_chain(nest);
        if let Some(slicing) =
            Slicing::of_any_shape(alloc, nest, &accesses).filter(|it| pays(it) && is_new(alloc, nest, &users))
        {
            let slice = slicing.allocate(Builder::at_start(nest.body()));
            accesses.iter().for_each(|access| access.redirect(&slicing.within(slice, access)));
            has_changed = true;
        }
    }
    if has_changed {
        promote_scalars::promote_in(nest.op());
        simplify(nest.op());
    }
}

/// Whether the nest only stores to the array, and the next statement to touch that gives it new contents.
fn is_replaced_unread(buffer: Value, users: Vec<Op>, nest: Op, since: Op) -> bool {
    let (inside, outside): (Vec<_>, Vec<_>) = users.into_iter().partition(|user| nest.contains(*user));
    let statements = outside.into_iter().filter_map(|user| user.ancestor_in(nest.parent_block()));
    let next = statements.filter(|op| since.is_before(*op)).reduce(|x, y| if x != y && y.is_before(x) { y } else { x });
    inside.iter().all(|user| user.kind() == Kind::Store)
        && next.is_some_and(|op| nest.is_before(op) && is_move(op) && op.operand(0) != buffer)
}

pub fn is_plain(access: Op) -> bool {
    matches!(access.kind(), Kind::Load | Kind::Store)
}

/// Whether the array's users could as well find it all zeros, each time that the nest starts.
pub fn is_new(alloc: Op, nest: Loop, users: &[Op]) -> bool {
    let repetition = between(nest.op(), alloc.parent_block().owner()).find(|outer| outer.kind().is_loop());
    repetition.is_none_or(|outer| is_always_served(outer, users))
}

impl Slicing {
    pub fn of(alloc: Op, nest: Loop, accesses: &[Access]) -> Option<Self> {
        Self::in_shape(alloc, alloc.operands(), nest, accesses)
    }

    /// Also of an array that the nest sees only through one `reshape`.
    pub fn of_any_shape(alloc: Op, nest: Loop, accesses: &[Access]) -> Option<Self> {
        Self::of(alloc, nest, accesses).or_else(|| {
            let view =
                accesses.first().filter(|it| !has_shape(it, &alloc.operands()) && is_view(it, nest.op(), nest.op()))?;
            let is_struct = view.ty.bytes() as i64 != alloc.get("element_bytes").as_i64();
            let rank = view.address.shape.len().checked_sub(is_struct.into())?;
            Self::in_shape(alloc, view.address.shape[..rank].to_vec(), nest, accesses)
        })
    }

    fn in_shape(alloc: Op, shape: Vec<Value>, nest: Loop, accesses: &[Access]) -> Option<Self> {
        let ranges = Ranges::default();
        if !accesses.iter().all(|access| has_shape(access, &shape)) {
            return None;
        }
        let axis = |counter: Value| {
            (0..shape.len()).find_map(|position| {
                let index = accesses.first()?.address.indices[position];
                let form = ranges.expansion(index);
                let is_own = matches!(form.coefficient(counter), 1 | -1)
                    && form.terms.iter().all(|term| term.0 == counter || !term.0.is_defined_inside(nest.op()))
                    && accesses.iter().all(|access| access.address.indices[position] == index);
                is_own.then_some(Axis { position, index, is_reversed: form.coefficient(counter) < 0 })
            })
        };
        let axes = nest.counters().into_iter().map(axis).collect::<Option<_>>()?;
        Some(Self { alloc, shape, axes })
    }

    pub fn allocate(&self, b: Builder) -> Value {
        let (name, bytes) = (self.alloc.get("title").as_string(), self.alloc.get("element_bytes").as_i64());
        b.alloc(&name, &self.without_axes(&self.shape), bytes as u64)
    }

    /// Where an access to the array falls in its slice.
    pub fn within(&self, slice: Value, access: &Access) -> Address {
        Address::new(slice, &self.without_axes(&access.address.indices), &self.without_axes(&access.address.shape))
    }

    /// Whether the access is to a fixed place in a slice of fixed size, and so can become a value.
    pub fn is_scalar(&self, access: &Access) -> bool {
        has_shape(access, &self.shape)
            && self.within(access.buffer(), access).operands()[1..].iter().all(|operand| operand.is_constant())
    }

    fn without_axes(&self, values: &[Value]) -> Vec<Value> {
        let is_kept = |position: &usize| self.axes.iter().all(|axis| axis.position != *position);
        (0..values.len()).filter(is_kept).map(|position| values[position]).collect()
    }
}

/// A struct's fields add an axis.
fn has_shape(access: &Access, shape: &[Value]) -> bool {
    access.address.shape.get(..shape.len()).is_some_and(|own| same_values(own, shape))
}
