//! Which of a task's accesses can do with a window onto their array, when a part runs only some rows.

use hetc_abi::task::{Operator, TermId, Window, WindowRows};
use hetc_dialects::par::Access;
use hetc_dialects::{Kind, Loop, Op, Value};

use super::terms::Terms;
use crate::analysis::effects::{same_value, same_values};
use crate::analysis::linear::Ranges;

/// An access this far past its row still shares the row's window.
const MAX_REACH: i64 = 64;
/// The most windows onto one array that is only read.
const MAX_WINDOWS: usize = 6;

/// Accesses to one array that share a window.
pub struct Group {
    pub buffer: Value,
    pub accesses: Vec<Access>,
    pub anchor: Anchor,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    /// The window is the whole array.
    Whole,
    /// Each leading index is the row plus a small constant, and the window starts at the part's first row.
    Row,
    /// The window starts anywhere before the least leading index.
    Free,
}

/// One group or several for a buffer that the task takes.
pub fn groups(buffer: Value, task: Op, row: Value, terms: &mut Terms) -> Vec<Group> {
    let group = |anchor, accesses| Group { buffer, accesses, anchor };
    let is_bounded = |access: &Access, terms: &mut Terms| {
        let (index, size) = (access.address.indices[0], access.address.shape[0]);
        let sweeps = index != row && Loop::counting(index).is_some_and(|(_, trips)| same_value(trips, size));
        terms.of(index).filter(|_| !sweeps)
    };
    let accesses = accesses_in_rows(buffer, task).unwrap_or_default();
    let indices: Option<Vec<_>> = accesses.iter().map(|access| is_bounded(access, terms)).collect();
    if !indices.is_some_and(|indices| indices.into_iter().any(|index| terms.follows_row(index))) {
        return vec![group(Anchor::Whole, Vec::new())];
    }
    if accesses.iter().all(|access| distance(access, row).is_some()) {
        return vec![group(Anchor::Row, accesses)];
    }
    // `a[i]` and `a[n - 1 - i]` lie far apart.
    let (ranges, mut clusters) = (Ranges::default(), Vec::<Vec<Access>>::new());
    let form = |access: &Access| ranges.expansion(access.address.indices[0]);
    for access in &accesses {
        match clusters.iter_mut().find(|it| form(&it[0]).plus(&form(access), -1).as_constant().is_some()) {
            Some(cluster) => cluster.push(access.clone()),
            None => clusters.push(vec![access.clone()]),
        }
        if clusters.len() > MAX_WINDOWS || access.writes() {
            return vec![group(Anchor::Free, accesses)];
        }
    }
    clusters.into_iter().map(|cluster| group(Anchor::Free, cluster)).collect()
}

/// All uses of a buffer, if they are accesses that cut it into the same rows, whose sizes the host knows.
pub fn accesses_in_rows(buffer: Value, task: Op) -> Option<Vec<Access>> {
    let accesses: Vec<_> = buffer.users().into_iter().map(Access::of).collect::<Option<_>>()?;
    let layout = |access: &Access| {
        let (size, rest) = access.address.shape.split_first().filter(|_| access.ty.as_vector().is_none())?;
        let (constants, others): (Vec<Value>, Vec<Value>) = rest.iter().partition(|size| size.is_constant());
        let bytes = constants.iter().try_fold(access.ty.bytes() as i64, |all, it| all.checked_mul(it.as_int()?))?;
        let sizes = [&[*size], &others[..]].concat();
        sizes.iter().all(|size| is_fixed(*size, task)).then_some((sizes, bytes))
    };
    let (sizes, bytes) = layout(accesses.first()?)?;
    let is_alike = |access: &Access| layout(access).is_some_and(|own| same_values(&own.0, &sizes) && own.1 == bytes);
    accesses.iter().all(is_alike).then_some(accesses)
}

/// Whether the value is a constant or one of the task's arguments.
pub fn is_fixed(value: Value, task: Op) -> bool {
    value.is_constant() || value.definition().is_none() && value.block().owner() == task
}

/// How far past the row an access's leading index is, if that is a small constant.
pub fn distance(access: &Access, row: Value) -> Option<i64> {
    let index = access.address.indices[0];
    let sum = index.defined_by(Kind::AddI).filter(|sum| sum.operand(0) == row);
    let distance = if index == row { Some(0) } else { sum?.operand(1).as_int() };
    distance.filter(|distance| (0..=MAX_REACH).contains(distance))
}

/// The bytes in so many of an access's last axes.
pub fn bytes_in(access: &Access, axes: usize, terms: &mut Terms) -> Option<TermId> {
    let unit = terms.constant(access.ty.bytes() as i64);
    access.address.shape.iter().rev().take(axes).try_fold(unit, |bytes, size| {
        let size = terms.of(*size)?;
        Some(terms.apply(Operator::Multiply, bytes, size))
    })
}

impl Group {
    /// The leading size of a group that is not whole.
    pub fn size(&self) -> Value {
        self.accesses[0].address.shape[0]
    }

    pub fn window(&self, array: usize, reach: i64, terms: &mut Terms) -> Option<Window> {
        let Some(first) = self.accesses.first() else { return Some(Window { array, rows: None }) };
        let mut hull = |only_writes: bool| {
            let accesses = self.accesses.iter().filter(|access| !only_writes || access.writes());
            let indices: indexmap::IndexSet<_> = accesses.filter_map(|it| terms.of(it.address.indices[0])).collect();
            indices.into_iter().reduce(|all, index| terms.apply(Operator::Between, all, index))
        };
        let (touched, written) = (hull(false)?, hull(true));
        let (size, bytes) = (terms.of(self.size())?, bytes_in(first, first.address.shape.len() - 1, terms)?);
        let reach = (self.anchor == Anchor::Row).then_some(reach as u64);
        Some(Window { array, rows: Some(WindowRows { size, bytes, touched, written, reach }) })
    }
}
