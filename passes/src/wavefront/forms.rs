//! A nest's integers as affine functions of its *position*.
//!
//! A position has one coordinate for each loop: its counter. Where the innermost range starts at a place that moves
//! with the outer loops, as in a triangle or a band, the last coordinate counts from a fixed place instead.

use hetc_dialects::{Builder, Kind, Loop, Op, Type, Value};
use indexmap::IndexSet;

use crate::analysis::linear::{Linear, Ranges};

/// While no input of a bound is further from zero than this, nothing that is computed from the bounds wraps.
pub const MAX_INPUT: i64 = 1 << 31;
const MAX_FACTOR: u64 = 4;
const MAX_CEILINGS: usize = 4;

#[derive(Clone)]
pub struct Affine {
    /// For each coordinate.
    pub factors: Vec<i64>,
    /// Its atoms are defined before the nest.
    pub fixed: Linear,
}

pub struct Forms {
    /// What the last coordinate adds to the innermost counter.
    pub shift: Linear,
    root: Op,
    outer: Vec<Value>,
    inner: Vec<Value>,
    ranges: Ranges,
}

impl Forms {
    pub fn new(outer: &[Loop], innermost: &[Loop]) -> Self {
        let (root, counters) = (outer[0].op(), |loops: &[Loop]| loops.iter().map(|it| it.counters()[0]).collect());
        let moving = unit_range(innermost[0].trips()[0]).filter(|(range, _)| range.operand(0).is_defined_inside(root));
        let terms = moving.map(|(range, step)| (range.operand(0), step)).into_iter().collect();
        let shift = Linear { constant: 0, terms };
        Self { shift, root, outer: counters(outer), inner: counters(innermost), ranges: Ranges::default() }
    }

    /// A function that is congruent to a sum of values.
    pub fn affine(&self, sum: &Linear) -> Option<Affine> {
        let form = self.expanded(sum);
        let last: i64 = self.inner.iter().map(|counter| form.coefficient(*counter)).fold(0, i64::wrapping_add);
        let mut fixed = form.plus(&self.expanded(&self.shift), last.wrapping_neg());
        let factors: Vec<_> = self.outer.iter().map(|counter| fixed.coefficient(*counter)).chain([last]).collect();
        fixed.terms.retain(|(atom, _)| !self.outer.contains(atom) && !self.inner.contains(atom));
        let is_affine = fixed.terms.iter().all(|(atom, _)| !atom.is_defined_inside(self.root));
        (is_affine && factors.iter().all(|it| it.unsigned_abs() <= MAX_FACTOR)).then_some(Affine { factors, fixed })
    }

    /// Functions of which a sum of values is the least, provided that what this adds to `inputs` is small.
    pub fn ceilings(&self, sum: &Linear, inputs: &mut IndexSet<Value>) -> Option<Vec<Affine>> {
        let (mut pending, mut found) = (vec![sum.clone()], Vec::new());
        while let Some(sum) = pending.pop() {
            for form in sum.terms.iter().map(|(value, _)| self.ranges.expansion(*value)) {
                let is_small = form.constant.unsigned_abs() <= MAX_INPUT as u64
                    && form.terms.iter().all(|(_, factor)| factor.unsigned_abs() <= MAX_FACTOR);
                is_small.then_some(())?;
                inputs.extend(form.terms.iter().map(|term| term.0).filter(|it| !it.is_defined_inside(self.root)));
            }
            let form = self.expanded(&sum);
            let choice = form.terms.iter().find_map(|&(atom, factor)| {
                let op = atom.defined_by(if factor > 0 { Kind::MinSI } else { Kind::MaxSI })?;
                (atom.is_defined_inside(self.root) && atom.ty() == Type::i64()).then_some((op, factor))
            });
            match choice {
                Some((op, factor)) => {
                    let rest = form.plus(&Linear::atom(op.result(0)), -factor);
                    pending.extend(op.operands().into_iter().map(|it| rest.clone().plus(&Linear::atom(it), factor)));
                }
                None => found.push(self.affine(&form)?),
            }
            (pending.len() + found.len() <= MAX_CEILINGS).then_some(())?;
        }
        Some(found)
    }

    fn expanded(&self, sum: &Linear) -> Linear {
        let start = Linear { constant: sum.constant, terms: Vec::new() };
        sum.terms.iter().fold(start, |form, (value, factor)| form.plus(&self.ranges.expansion(*value), *factor))
    }
}

impl Affine {
    /// The value at the first coordinates that are given, with zeros for the rest.
    pub fn at(&self, b: Builder, position: &[Value]) -> Value {
        let terms = position.iter().copied().zip(self.factors.iter().copied());
        let terms = self.fixed.terms.iter().copied().chain(terms).collect();
        Linear { constant: self.fixed.constant, terms }.evaluate(b)
    }
}

/// A sum of values that equals a loop's trip count, unless it is negative.
pub fn length(trips: Value) -> Linear {
    let Some((range, step)) = unit_range(trips) else { return Linear::atom(trips) };
    let start = Linear { constant: range.has("inclusive").into(), terms: Vec::new() };
    start.plus(&Linear::atom(range.operand(1)), step).plus(&Linear::atom(range.operand(0)), -step)
}

/// The `par.trips` of a source loop that steps by one, and its direction.
fn unit_range(trips: Value) -> Option<(Op, i64)> {
    let range = trips.defined_by(Kind::Trips)?;
    Some((range, range.operand(2).as_int().filter(|step| step.unsigned_abs() == 1)?))
}
