//! A triangular table that is filled diagonal by diagonal, as in `for len in 2..=n { for i in 0..=n - len { … } }`.
//!
//! Its inner loop is parallel already, but strides through memory, and takes a launch for each diagonal. The same cells
//! taken row by row, from the shortest on, make a band that can be tiled.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Loop, Mapping, Op, Value};
use indexmap::IndexSet;

use super::band::Band;
use super::forms::length;
use super::skewing::Distances;
use crate::analysis::dependence::Meeting;
use crate::simplify::simplify;

/// Builds the nest that goes by rows, before the band. It stands for the band if what this adds to `inputs` is small.
pub fn by_rows(band: &Band, inputs: &mut IndexSet<Value>) -> Option<Op> {
    let (&[diagonals], &[cells]) = (&band.outer[..], &band.pieces[..]) else { return None };
    let [width] = &band.forms.ceilings(&length(band.row_trips()), inputs)?[..] else { return None };
    let is_plain = !band.has_head() && !band.has_tail() && band.root().result_count() == 0;
    if !is_plain || width.factors != [-1, 0] {
        return None;
    }
    let distances = Distances::new(band);
    if distances.pairs().into_iter().any(|pair| may_leave_order(&distances, [diagonals, cells], pair)) {
        return None;
    }
    let b = Builder::before(band.root());
    let rows = width.at(b, &[]);
    let nest = b.repeat(rows, |b, row| {
        let place = b.minus(b.minus(rows, b.i64(1)), row);
        let end = b.min(b.plus(place, diagonals.trips()[0]), rows);
        b.at(cells.op().location()).repeat(b.trips(place, end, b.i64(1), false), |b, diagonal| {
            let mut mapping = Mapping::default();
            mapping.set(diagonals.counters()[0], diagonal);
            b.clone_ops(&band.free, &mut mapping);
            b.clone_block(cells.body(), &[place], &mut mapping);
        });
    });
    simplify(nest.op());
    Some(nest.op())
}

/// Whether a cell may depend on one in an earlier diagonal that the new order runs after it.
fn may_leave_order(distances: &Distances, loops: [Loop; 2], [first, second]: [&Access; 2]) -> bool {
    let meeting = distances.dependences.meeting_where(first, second, |problem, instances| {
        for level in loops {
            let [one, other] = instances.map(|instance| problem.exact(level.counters()[0], instance));
            problem.require(one.below(&other));
        }
    });
    meeting != Meeting::Never
}
