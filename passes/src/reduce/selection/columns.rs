//! A selection over two loops, as for the closest pair, whose winner's number also says where in its row it is.
//!
//! The replay is then a few iterations for one thread. Otherwise the host must learn the row, and search it again.

use hetc_dialects::{Builder, Kind, Loop, Mapping, Value};

use super::Contest;
use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::written_buffers;

/// No row is longer, since none would end.
const LONGEST: i64 = (1 << 62) - 1;

#[derive(Clone, Copy)]
pub struct Columns {
    /// The low bits of the number that the rows leave over.
    pub bits: Value,
    /// The low bits of a column that do not fit those.
    lost: Value,
}

impl Columns {
    /// `b` stands before the nest, which has at most so many `rows`.
    pub fn of(b: Builder, contest: &Contest, rows: Value) -> Option<Self> {
        let (nest, inner) = (contest.nest.op(), contest.site.owner());
        let trips = Loop::of(inner)?.trips()[0];
        // The columns before the winner's must leave it nothing but the state.
        let is_alone = inner.result_count() == contest.held.len() && written_buffers(inner).is_empty();
        (is_alone && inner.parent() == Some(nest) && can_bound(trips, nest)).then_some(())?;
        let mut bounds = Bounds::new(b, nest);
        let most = b.min(b.max(bounds.of(trips).1, b.i64(0)), b.i64(LONGEST));
        let width = |count| b.minus(b.i64(64), b.unary(Kind::Ctlz, count));
        let bits = b.max(b.minus(b.i64(32), width(rows)), b.i64(0));
        let needed = width(b.select(bounds.are_valid, most, b.i64(LONGEST)));
        Some(Self { bits, lost: b.max(b.minus(needed, bits), b.i64(0)) })
    }

    /// Extends a row's number by the column of the iteration in which `b` stands.
    pub fn extend(&self, b: Builder, row: Value) -> Value {
        b.or(b.shift_left(row, self.bits), b.shift_right(b.block().argument(0), self.lost))
    }

    /// Has the inner loop of `source` that gives a slot run only the columns that a number may stand for.
    pub fn narrow(&self, source: Loop, slot: usize, number: Value) {
        let inner = source.body().yielded()[slot].definition().and_then(Loop::of).expect("the inner loop");
        let (b, one) = (Builder::before(inner.op()), Builder::before(inner.op()).i64(1));
        let first = b.shift_left(b.and(number, b.minus(b.shift_left(one, self.bits), one)), self.lost);
        let end = b.min(b.plus(first, b.shift_left(one, self.lost)), inner.trips()[0]);
        // The host would fetch the length of a `for`, to choose the task's threads by it.
        let goes_on = |b: Builder, state: &[Value]| b.less(state[0], end);
        let each = b.while_(&[vec![first], inner.inits()].concat(), goes_on, |b, state| {
            let next = b.clone_block(inner.body(), state, &mut Mapping::default());
            [vec![b.plus(state[0], one)], next].concat()
        });
        inner.op().replace_with(&each.results()[1..]);
    }
}
