//! The elements of one buffer that some code is sure to store, and the accesses that come after such a store.

use std::collections::HashSet;

use hetc_dialects::par::Access;
use hetc_dialects::{Block, Kind, Loop, Op, Value};

use crate::analysis::effects::{same_value, same_values};
use crate::analysis::linear::{Linear, Ranges};
use crate::unflatten::may_leave_tail;

/// How many earlier covers an access is compared with.
const MAX_LOOK_BACK: usize = 32;
/// A loop bound within this of a size cannot have wrapped.
const SMALL: u64 = 1 << 32;

#[derive(Clone, Copy)]
pub enum Axis {
    Whole,
    At(Value),
    /// Part of a last axis of constant size, such as a struct's.
    Bytes(u64, u64),
}

/// For each value of the counters at which the conditions hold, the elements that the axes select.
#[derive(Clone)]
pub struct Cover {
    pub axes: Vec<Axis>,
    pub shape: Vec<Value>,
    pub unit: u64,
    /// Innermost first, with their trip counts.
    pub counters: Vec<(Value, Value)>,
    pub conditions: Vec<(Value, bool)>,
    /// They store these elements, and no others.
    pub stores: Vec<Op>,
    leaves_tail: bool,
}

pub struct Coverage {
    pub covers: Vec<Cover>,
    /// The accesses to elements that are sure to have been stored before.
    pub served: HashSet<Op>,
}

struct Walk {
    ranges: Ranges,
    /// The accesses, and the operations around them.
    relevant: HashSet<Op>,
    known: Vec<Cover>,
    served: HashSet<Op>,
}

impl Coverage {
    /// Of consecutive statements of one block, given all their accesses to the buffer.
    pub fn of(statements: &[Op], accesses: &[Access]) -> Self {
        let relevant = accesses.iter().flat_map(|access| access.op.ancestors().chain([access.op])).collect();
        let mut walk = Walk { ranges: Ranges::default(), relevant, known: Vec::new(), served: HashSet::new() };
        Self { covers: walk.statements(statements), served: walk.served }
    }

    /// Whether nothing that the buffer held before is read.
    pub fn serves_all(&self, accesses: &[Access]) -> bool {
        accesses.iter().all(|access| !access.reads() || self.served.contains(&access.op))
    }

    pub fn is_complete(&self) -> bool {
        self.covers.iter().any(|cover| cover.is_plain() && cover.is_whole())
    }
}

impl Cover {
    /// Whether it selects all of the buffer, not just of the shape.
    pub fn is_whole(&self) -> bool {
        !self.leaves_tail && self.axes.iter().all(|axis| matches!(axis, Axis::Whole))
    }

    pub fn row_bytes(&self) -> Option<u64> {
        u64::try_from(self.shape.last()?.as_int()?).ok()?.checked_mul(self.unit)
    }

    fn is_plain(&self) -> bool {
        self.counters.is_empty() && self.conditions.is_empty()
    }

    fn of(access: &Access) -> Self {
        let (axes, shape) = (access.address.indices.iter().copied().map(Axis::At).collect(), &access.address.shape);
        let mut cover = Self {
            axes,
            shape: shape.clone(),
            unit: access.ty.bytes(),
            counters: Vec::new(),
            conditions: Vec::new(),
            stores: vec![access.op],
            leaves_tail: may_leave_tail(&access.address),
        };
        access.address.indices.last().and_then(|index| index.as_int()).inspect(|first| _ = cover.end_with(*first, 1));
        cover
    }

    /// Makes the last axis so many elements from `first`, if its size is constant.
    fn end_with(&mut self, first: i64, count: i64) -> bool {
        let bytes = |count: i64| u64::try_from(count).ok()?.checked_mul(self.unit);
        let range = bytes(first).zip(first.checked_add(count).and_then(bytes));
        let range = range.filter(|(start, end)| start < end && self.row_bytes().is_some_and(|row| *end <= row));
        range.inspect(|(start, end)| self.end_with_bytes(*start, *end)).is_some()
    }

    fn end_with_bytes(&mut self, start: u64, end: u64) {
        let (last, is_whole) = (self.axes.len() - 1, start == 0 && Some(end) == self.row_bytes());
        self.axes[last] = if is_whole { Axis::Whole } else { Axis::Bytes(start, end) };
    }

    /// Whether the axes of both mean the same, apart from the last one's unit.
    fn is_laid_out_as(&self, other: &Self) -> bool {
        let leading = self.shape.len().saturating_sub(1);
        self.unit == other.unit && same_values(&self.shape, &other.shape)
            || self.shape.len() == other.shape.len()
                && self.row_bytes().is_some_and(|bytes| other.row_bytes() == Some(bytes))
                && same_values(&self.shape[..leading], &other.shape[..leading])
                && !matches!(self.axes[leading], Axis::At(_))
    }
}

impl Walk {
    fn statements(&mut self, statements: &[Op]) -> Vec<Cover> {
        let first = self.known.len();
        for op in statements {
            for mut cover in if self.relevant.contains(op) { self.statement(*op) } else { Vec::new() } {
                let recent = |known: &[Cover]| first.max(known.len().saturating_sub(MAX_LOOK_BACK))..known.len();
                while let Some(at) = recent(&self.known).find(|at| self.join(&mut cover, &self.known[*at])) {
                    self.known.remove(at);
                }
                self.known.push(cover);
            }
        }
        self.known.split_off(first)
    }

    fn block(&mut self, block: Block) -> Vec<Cover> {
        self.statements(&block.ops())
    }

    fn statement(&mut self, op: Op) -> Vec<Cover> {
        if let Some(access) = Access::of(op) {
            let cover = Cover::of(&access);
            if self.known.iter().rev().take(MAX_LOOK_BACK).any(|earlier| self.includes(earlier, &cover)) {
                self.served.insert(op);
            } else if !access.reads() {
                return vec![cover];
            }
            return Vec::new();
        }
        let mut inner: Vec<_> = op.blocks().into_iter().map(|block| self.block(block)).collect();
        match (op.kind(), Loop::of(op)) {
            (Kind::If, _) => self.branch(op.operand(0), inner.remove(0), inner.remove(0)),
            (_, Some(nest)) => inner.remove(0).into_iter().map(|cover| self.repeat(cover, nest)).collect(),
            _ => Vec::new(),
        }
    }

    fn branch(&self, condition: Value, mut then: Vec<Cover>, mut otherwise: Vec<Cover>) -> Vec<Cover> {
        if let Some(truth) = condition.as_int() {
            return if truth != 0 { then } else { otherwise };
        }
        for cover in &mut then {
            let is_same = |other: &Cover| {
                cover.is_plain() && other.is_plain() && self.includes(cover, other) && self.includes(other, cover)
            };
            match otherwise.iter().take(MAX_LOOK_BACK).position(is_same) {
                Some(at) => cover.stores.extend(otherwise.remove(at).stores),
                None => cover.conditions.push((condition, true)),
            }
        }
        otherwise.iter_mut().for_each(|cover| cover.conditions.push((condition, false)));
        [then, otherwise].concat()
    }

    fn repeat(&self, mut cover: Cover, nest: Loop) -> Cover {
        for (counter, trips) in nest.counters().into_iter().zip(nest.trips()).rev() {
            if !cover.conditions.is_empty() || !self.sweep(&mut cover, counter, trips) {
                cover.counters.push((counter, trips));
            }
        }
        cover
    }

    /// Restates the cover without the counter, if it can. Where another axis depends on the counter too, that axis
    /// keeps the cover from ever being of use.
    fn sweep(&self, cover: &mut Cover, counter: Value, trips: Value) -> bool {
        let rank = cover.axes.len();
        for axis in 0..rank {
            let Axis::At(index) = cover.axes[axis] else { continue };
            let (form, size) = (self.ranges.expansion(index), self.ranges.expansion(cover.shape[axis]));
            let step = form.coefficient(counter);
            let first = form.plus(&Linear::atom(counter), step.wrapping_neg());
            let starts_at_edge = step == 1 && first.as_constant() == Some(0)
                || step == -1 && first.clone().plus(&size, -1).as_constant() == Some(-1);
            if starts_at_edge && self.count(trips).plus(&size, -1).as_constant() == Some(0) {
                cover.axes[axis] = Axis::Whole;
                return true;
            }
            if axis + 1 < rank && splits(cover, axis, counter, trips) {
                cover.axes[axis..=axis + 1].fill(Axis::Whole);
                return true;
            }
            if let Some((first, count)) = first.as_constant().zip(trips.as_int())
                && (axis + 1, step) == (rank, 1)
            {
                return cover.end_with(first, count);
            }
        }
        false
    }

    /// A trip count, as a difference of the source's bounds where that is exact.
    fn count(&self, trips: Value) -> Linear {
        let difference = trips.defined_by(Kind::Trips).and_then(|op| {
            let step = op.operand(2).as_int().filter(|step| step.unsigned_abs() == 1)?;
            let [low, high] = if step == 1 { [0, 1] } else { [1, 0] }.map(|position| op.operand(position));
            let low = low.as_int().filter(|low| low.unsigned_abs() < SMALL)?;
            let offset = Linear { constant: i64::from(op.has("inclusive")) - low, terms: Vec::new() };
            Some(self.ranges.expansion(high).plus(&offset, 1))
        });
        difference.unwrap_or_else(|| self.ranges.expansion(trips))
    }

    /// Takes in a cover of neighbouring bytes of the same rows, such as the next field.
    fn join(&self, cover: &mut Cover, other: &Cover) -> bool {
        let (Some((&Axis::Bytes(start, end), rows)), Some((&Axis::Bytes(from, to), other_rows))) =
            (cover.axes.split_last(), other.axes.split_last())
        else {
            return false;
        };
        let is_same = |pair: (&Axis, &Axis)| match pair {
            (Axis::At(x), Axis::At(y)) => self.difference(*x, *y).as_constant() == Some(0),
            pair => matches!(pair, (Axis::Whole, Axis::Whole)),
        };
        let joins = start <= to
            && from <= end
            && cover.is_plain()
            && other.is_plain()
            && cover.is_laid_out_as(other)
            && rows.iter().zip(other_rows).all(is_same);
        if joins {
            cover.end_with_bytes(start.min(from), end.max(to));
            cover.stores.extend(&other.stores);
        }
        joins
    }

    /// Whether `cover` has every element of `part`, which is plain. A counter of `part`'s own loops may stand for
    /// one of the cover's that runs as far.
    fn includes(&self, cover: &Cover, part: &Cover) -> bool {
        if cover.is_plain() && cover.is_whole() {
            return true;
        }
        let mut unmatched = cover.counters.clone();
        let mut includes = |pair: (&Axis, &Axis)| match pair {
            (Axis::Whole, _) => true,
            (Axis::Bytes(start, end), Axis::Bytes(from, to)) => start <= from && to <= end,
            (Axis::At(x), Axis::At(y)) => match self.difference(*x, *y) {
                Linear { constant: 0, terms } => match terms[..] {
                    [] => true,
                    [(own, step), (other, back)] if step == back.wrapping_neg() => {
                        let reach = Loop::counting(other).map(|(_, trips)| trips);
                        let stands_for = |(counter, trips): &(Value, Value)| {
                            *counter == own && reach.is_some_and(|reach| same_value(reach, *trips))
                        };
                        unmatched.iter().position(stands_for).map(|at| unmatched.remove(at)).is_some()
                    }
                    _ => false,
                },
                _ => false,
            },
            _ => false,
        };
        cover.conditions.is_empty()
            && cover.is_laid_out_as(part)
            && cover.axes.iter().zip(&part.axes).all(&mut includes)
            && unmatched.is_empty()
    }

    fn difference(&self, x: Value, y: Value) -> Linear {
        self.ranges.expansion(x).plus(&self.ranges.expansion(y), -1)
    }
}

/// Whether two neighbouring axes are the quotient and the remainder of a counter that runs over both.
fn splits(cover: &Cover, axis: usize, counter: Value, trips: Value) -> bool {
    let (rows, columns) = (cover.shape[axis], cover.shape[axis + 1]);
    let is_made = |value: Value, kind, operands: [Value; 2]| {
        value.defined_by(kind).is_some_and(|op| same_values(&op.operands(), &operands))
    };
    let divides = |axis: Axis, kind| matches!(axis, Axis::At(index) if is_made(index, kind, [counter, columns]));
    let product = rows.as_int().zip(columns.as_int()).and_then(|(rows, columns)| rows.checked_mul(columns));
    divides(cover.axes[axis], Kind::DivSI)
        && divides(cover.axes[axis + 1], Kind::RemSI)
        && (is_made(trips, Kind::MulI, [rows, columns])
            || is_made(trips, Kind::MulI, [columns, rows])
            || product.is_some_and(|product| trips.as_int() == Some(product)))
}
