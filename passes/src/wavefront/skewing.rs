//! Finds *skewed* coordinates in which no dependence goes backwards along any axis (Wolf and Lam).
//!
//! Each is a position's coordinate plus multiples of the skewed ones before it. Cells may then run in any order that
//! puts a cell after those which are nowhere greater, and so may tiles.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Value};

use super::band::Band;
use super::forms::length;
use crate::analysis::dependence::{Dependences, Meeting};
use crate::analysis::linear::Linear;
use crate::analysis::problem::{Instance, Problem, Sum};

const MAX_SLOPE: i64 = 3;

/// For each axis, the multiple of each earlier axis.
#[derive(Clone)]
pub struct Skew(Vec<Vec<i64>>);

/// Asks isl about the cells that touch one place.
pub struct Distances<'a> {
    band: &'a Band,
    pub dependences: Dependences,
}

impl Skew {
    /// The least skew that serves.
    pub fn find(distances: &Distances) -> Option<Self> {
        let (mut skew, mut pairs) = (Self(vec![Vec::new()]), distances.pairs());
        for axis in 1..distances.band.depth() {
            let mut candidates = (0..axis).fold(vec![Vec::new()], |all, _| {
                all.iter().flat_map(|start| (0..=MAX_SLOPE).map(|slope| [&start[..], &[slope]].concat())).collect()
            });
            candidates.sort_by_key(|slopes: &Vec<i64>| slopes.iter().sum::<i64>());
            let mut trials = candidates.into_iter().map(|slopes| Self([&skew.0[..], &[slopes]].concat()));
            skew = trials.find(|trial| {
                let spoiler = pairs.iter().position(|pair| distances.may_go_back(trial, *pair));
                // It will likely spoil the next trial too.
                spoiler.inspect(|at| pairs.swap(0, *at)).is_none()
            })?;
        }
        (!pairs.into_iter().any(|pair| distances.may_go_back_in_row(&skew, pair))).then_some(skew)
    }

    /// The skew with this slope, if it serves a band of two loops with one piece.
    pub fn with_slope(distances: &Distances, slope: i64) -> Option<Self> {
        let skew = Self(vec![Vec::new(), vec![slope]]);
        (!distances.pairs().into_iter().any(|pair| distances.may_go_back(&skew, pair))).then_some(skew)
    }

    pub fn is_none(&self) -> bool {
        self.0.iter().flatten().all(|slope| *slope == 0)
    }

    /// The position at some skewed coordinates.
    pub fn position(&self, b: Builder, skewed: &[Value]) -> Vec<Value> {
        let along = |(own, slopes): (&Value, &Vec<i64>)| {
            slopes.iter().zip(skewed).fold(*own, |rest, (slope, other)| b.minus(rest, b.times(*other, b.i64(*slope))))
        };
        skewed.iter().zip(&self.0).map(along).collect()
    }

    /// Restates the factors of a position's coordinates for the skewed ones.
    pub fn restate(&self, factors: &[i64]) -> Vec<i64> {
        let through_later =
            |axis: usize| (axis + 1..factors.len()).map(move |later| factors[later] * self.0[later][axis]);
        (0..factors.len()).map(|axis| factors[axis] - through_later(axis).sum::<i64>()).collect()
    }
}

impl<'a> Distances<'a> {
    pub fn new(band: &'a Band) -> Self {
        Self { band, dependences: Dependences::of(band.outer[0]) }
    }

    /// Each ordered pair of accesses to one buffer, of which one writes.
    pub fn pairs(&self) -> Vec<[&Access; 2]> {
        let all = self.dependences.accesses.values();
        let pairs = all.flat_map(|same| same.iter().flat_map(move |first| same.iter().map(move |it| [first, it])));
        pairs.filter(|[first, second]| first.writes() || second.writes()).collect()
    }

    /// Whether two accesses can touch one place. `require` narrows the question, given how far the second lies beyond
    /// the first along each axis that the skew has, and the second's instance.
    pub fn may_meet(
        &self,
        skew: &Skew,
        [first, second]: [&Access; 2],
        require: impl FnOnce(&mut Problem, &[Sum], Instance),
    ) -> bool {
        let meeting = self.dependences.meeting_where(first, second, |problem, [one, other]| {
            let mut distances: Vec<Sum> = Vec::new();
            for (axis, slopes) in skew.0.iter().enumerate() {
                let from = exact(problem, &self.coordinate(first, axis), one);
                let own = exact(problem, &self.coordinate(second, axis), other).plus(&from, -1);
                let earlier = slopes.iter().zip(&distances);
                distances.push(earlier.fold(own, |sum, (slope, other)| sum.plus(other, (*slope).into())));
            }
            require(problem, &distances, other);
        });
        meeting != Meeting::Never
    }

    /// Whether a dependence that the skew's earlier axes carry goes backwards along its last.
    fn may_go_back(&self, skew: &Skew, pair: [&Access; 2]) -> bool {
        self.may_meet(skew, pair, |problem, distances, _| {
            let (zero, (last, earlier)) = (Sum::constant(0), distances.split_last().expect("an axis"));
            earlier.iter().for_each(|distance| problem.require(zero.at_most(distance)));
            problem.require(zero.below(&earlier.iter().fold(zero.clone(), |sum, distance| sum.plus(distance, 1))));
            problem.require(last.below(&zero));
        })
    }

    /// Whether a piece depends on what an earlier one does further along the same row.
    fn may_go_back_in_row(&self, skew: &Skew, pair: [&Access; 2]) -> bool {
        let [first, second] = pair.map(|access| self.piece_of(access));
        first.zip(second).is_some_and(|(first, second)| first < second)
            && self.may_meet(skew, pair, |problem, distances, _| {
                let (zero, (last, earlier)) = (Sum::constant(0), distances.split_last().expect("an axis"));
                earlier.iter().for_each(|distance| problem.require(zero.equals(distance)));
                problem.require(last.below(&zero));
            })
    }

    fn piece_of(&self, access: &Access) -> Option<usize> {
        self.band.pieces.iter().position(|piece| piece.op().contains(access.op))
    }

    fn coordinate(&self, access: &Access, axis: usize) -> Linear {
        let band = self.band;
        if let Some(level) = band.outer.get(axis) {
            return Linear::atom(level.counters()[0]);
        }
        let counter = match self.piece_of(access) {
            Some(piece) => Linear::atom(band.pieces[piece].counters()[0]),
            None if band.tail.iter().any(|op| op.contains(access.op)) => length(band.row_trips()),
            None => Linear { constant: -1, terms: Vec::new() },
        };
        counter.plus(&band.forms.shift, 1)
    }
}

/// A sum of values, in a problem.
pub fn exact(problem: &mut Problem, sum: &Linear, instance: Instance) -> Sum {
    sum.terms.iter().fold(Sum::constant(sum.constant), |total, (value, factor)| {
        total.plus(&problem.exact(*value, instance), (*factor).into())
    })
}
