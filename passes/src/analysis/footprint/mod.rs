//! Which bytes of a buffer a loop or a task needs, as code that runs before it.
//!
//! What it may read or write is bounded from above, by intervals ([`hull`]). What it is sure to store is bounded from
//! below ([`cover`], [`dense`]): those bytes' old contents matter only if something may read them first.

mod cover;
mod dense;
mod hull;
mod interleave;
mod ragged;

use cover::Cover;
pub use cover::Coverage;
use hetc_dialects::par::Access;
use hetc_dialects::plan::Intent;
use hetc_dialects::{Builder, Op, Value};
pub use hull::runs_once;

use crate::analysis::linear::Ranges;
use crate::marks;

/// A scope that stores more separate ranges than this is taken only to update them.
const MAX_COVERS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// All or nothing: an end that is zero or beyond any buffer's.
    WholeUpTo(Value),
    Part([Value; 2]),
}

/// What to ready, in this order, for all of the accesses that `scope` makes to one buffer. `b` stands before it.
pub fn needs(b: Builder, accesses: &[Access], scope: Op) -> Vec<(Intent, Extent)> {
    if scope.has(marks::LIKELY_TO_FAIL) {
        let intent = if accesses.iter().any(Access::writes) { Intent::Update } else { Intent::Read };
        return vec![(intent, hull::whole_if_reached(b, &accesses.iter().collect::<Vec<_>>(), scope))];
    }
    let Coverage { covers, served } = Coverage::of(&[scope], accesses);
    let first_touches = accesses.iter().filter(|access| !served.contains(&access.op));
    let (reads, mut writes): (Vec<_>, Vec<_>) =
        (first_touches.clone().filter(|it| it.reads()).collect(), first_touches.filter(|it| it.writes()).collect());
    let mut stored = Vec::new();
    let (covers, ranges) = (&covers[..covers.len().min(MAX_COVERS)], Ranges::default());
    let joined: Vec<_> = covers.iter().filter_map(|first| interleave::starting_at(first, covers, &ranges)).collect();
    let is_joined = |cover: &Cover| joined.iter().any(|(all, _)| all.stores.contains(&cover.stores[0]));
    let alone = covers.iter().filter(|cover| !is_joined(cover)).map(|cover| (cover, None));
    for (cover, run) in joined.iter().map(|(cover, run)| (cover, Some(*run))).chain(alone) {
        let Some((extent, is_exact)) = dense::stored_bytes(b, cover, run, scope) else { continue };
        writes.retain(|write| !is_exact || !cover.stores.contains(&write.op));
        stored.push(extent);
    }
    if stored.contains(&Extent::Whole) {
        (stored, writes) = (vec![Extent::Whole], Vec::new());
    }
    let [read, updated] = [reads, writes].map(|accesses| hull::touched_bytes(b, &accesses, scope));
    let is_whole = |extents: &[Extent]| extents == [Extent::Whole];
    if is_whole(&read) && (is_whole(&stored) || is_whole(&updated)) || is_whole(&updated) && stored.is_empty() {
        return vec![(Intent::Update, Extent::Whole)];
    }
    let each = [(Intent::Read, read), (Intent::Overwrite, stored), (Intent::Update, updated)].into_iter();
    each.flat_map(|(intent, extents)| extents.into_iter().map(move |extent| (intent, extent))).collect()
}

impl Extent {
    /// The bytes of one access.
    pub fn of(b: Builder, access: &Access) -> Self {
        let corners: Vec<_> = access.address.indices.iter().map(|index| [*index; 2]).collect();
        bytes_between(b, &corners, &access.address.shape, access.ty.bytes())
    }

    pub fn only_if(self, b: Builder, condition: Value) -> Self {
        let cut = |end| b.select(condition, end, b.i64(0));
        match self {
            _ if condition.as_int() == Some(-1) => self,
            Self::Whole => Self::WholeUpTo(cut(b.i64(i64::MAX))),
            Self::WholeUpTo(end) => Self::WholeUpTo(cut(end)),
            Self::Part([start, end]) => Self::Part([start, cut(end)]),
        }
    }

    fn whole_if(b: Builder, condition: Value) -> Self {
        Self::Whole.only_if(b, condition)
    }
}

/// From the element at each axis's first index to the one at each axis's last.
fn bytes_between(b: Builder, corners: &[[Value; 2]], shape: &[Value], unit: u64) -> Extent {
    let [first, last] = [0, 1].map(|end| b.linearize(&corners.iter().map(|it| it[end]).collect::<Vec<_>>(), shape));
    Extent::Part([first, b.plus(last, b.i64(1))].map(|position| b.times(position, b.i64(unit as i64))))
}
