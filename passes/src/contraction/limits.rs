//! What the masks of a restated nest say about whole tiles: which hold a wanted cell, and which steps they need.
//!
//! The masks stay, so any part of this may be left out. Only affine tests of whole axes are used.

use hetc_dialects::{Builder, Kind, Loop, Predicate, Type, Value};

use super::Contraction;
use super::strides::Strides;

/// Within these, and with positions of 30 bits, no sum of a few terms can wrap.
const MAX_OFFSET: i64 = 1 << 48;
const MAX_SLOPE: i64 = 1 << 16;
const MAX_DEPTH: u32 = 4;
const MAX_LIMITS: usize = 8;
/// An offset with which a limit holds everywhere.
const NO_LIMIT: i64 = 1 << 60;

/// `greater - lesser - gap` is not negative, in whole numbers that do not wrap.
pub struct Order {
    pub greater: Value,
    pub lesser: Vec<Value>,
    pub gap: i64,
}

/// Where a mask holds, `offset` plus the counters times their `slopes` is not negative.
#[derive(Clone)]
pub struct Limit {
    offset: Value,
    /// For each counter of the nest and of its sum; in a contraction, for i, j and k.
    slopes: Vec<i64>,
}

/// What one tile must compute.
pub struct Reach {
    pub is_wanted: Value,
    /// They may lie anywhere, and cross.
    pub first_step: Value,
    pub end_step: Value,
}

impl Order {
    /// Those that hold where a test has this truth.
    pub fn implied_by(test: Value, truth: bool) -> Vec<Self> {
        if let Some(opposite) = test.negation_of() {
            return Self::implied_by(opposite, !truth);
        }
        if let Some(both) = test.defined_by(if truth { Kind::AndI } else { Kind::OrI }) {
            return both.operands().into_iter().flat_map(|part| Self::implied_by(part, truth)).collect();
        }
        let Some(comparison) = test.defined_by(Kind::CmpI) else { return Vec::new() };
        let (greater, gap) = match if truth { Predicate::of(comparison) } else { Predicate::of(comparison).negated() } {
            Predicate::Sge => (0, 0),
            Predicate::Sgt => (0, 1),
            Predicate::Sle => (1, 0),
            Predicate::Slt => (1, 1),
            _ => return Vec::new(),
        };
        vec![Self { greater: comparison.operand(greater), lesser: vec![comparison.operand(1 - greater)], gap }]
    }
}

impl Contraction {
    /// Whether some tiles may have less to do than others.
    pub fn is_limited(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Whether the steps that tiles need depend on i.
    pub fn has_uneven_rows(&self) -> bool {
        self.limits.iter().any(|limit| limit.slopes[2] != 0 && limit.slopes[0] != 0)
    }

    /// Whether tiles need more steps as they go along i or j.
    pub fn grows_along(&self, side: usize) -> bool {
        self.limits.iter().any(|limit| limit.slopes[2] != 0 && limit.slopes[side] > 0)
    }

    /// For the cells from `corner`, of which there are `cells` along i and j.
    pub fn reach(&self, b: Builder, corner: [Value; 2], cells: [Value; 2]) -> Reach {
        let mut reach = Reach { is_wanted: b.bool(true), first_step: b.i64(0), end_step: self.extents()[2] };
        for Limit { offset, slopes } in &self.limits {
            let most = (0..2).fold(*offset, |sum, side| {
                let inside = if slopes[side] > 0 { b.minus(cells[side], b.i64(1)) } else { b.i64(0) };
                b.plus(sum, b.times(b.plus(corner[side], inside), b.i64(slopes[side])))
            });
            match slopes[2] {
                0 => reach.is_wanted = b.and(reach.is_wanted, b.compare(Predicate::Sge, most, b.i64(0))),
                1 => reach.first_step = b.max(reach.first_step, b.minus(b.i64(0), most)),
                _ => reach.end_step = b.min(reach.end_step, b.plus(most, b.i64(1))),
            }
        }
        reach
    }

    /// Keeps those that concern only axes of one counter, and that differ between tiles.
    pub(super) fn limit_by(&mut self, limits: &[Limit]) {
        let counters = [self.rows.nest.counters(), self.rows.inner.counters()].concat();
        let on_axes = |limit: &Limit| {
            let mut slopes = vec![0; self.axes.len()];
            for (counter, slope) in counters.iter().zip(&limit.slopes).filter(|(_, slope)| **slope != 0) {
                slopes[self.axes.iter().position(|axis| axis.counters == [*counter])?] = *slope;
            }
            (slopes[..2] != [0, 0] && slopes[2].abs() <= 1).then_some(Limit { offset: limit.offset, slopes })
        };
        self.limits = limits.iter().filter_map(on_axes).take(MAX_LIMITS).collect();
    }
}

/// From what holds for each wanted cell of `nest`, and for each step of its `sum` that counts.
pub fn find(nest: Loop, sum: Loop, of_cells: &[Order], of_steps: &[Order]) -> Vec<Limit> {
    let (b, counters) = (Builder::before(nest.op()), &[nest.counters(), sum.counters()].concat());
    let of = |order| Sides { b, nest, counters, is_small: b.bool(true) }.limits(order).unwrap_or_default();
    // A cell is still wanted if none of its steps counts.
    let bounds_steps = |limit: &Limit| limit.slopes[nest.depth()..].iter().any(|slope| *slope != 0);
    of_cells.iter().flat_map(of).chain(of_steps.iter().flat_map(of).filter(bounds_steps)).collect()
}

/// Takes the sides of an order apart.
struct Sides<'a> {
    b: Builder,
    nest: Loop,
    counters: &'a [Value],
    is_small: Value,
}

impl Sides<'_> {
    fn limits(mut self, order: &Order) -> Option<Vec<Limit>> {
        let b = self.b;
        let mut limits = self.least_of(order.greater, 1, MAX_DEPTH)?;
        for value in &order.lesser {
            let parts = self.least_of(*value, -1, MAX_DEPTH)?;
            limits = self.sums(&limits, &parts)?;
        }
        let offset = |limit: &Limit| b.select(self.is_small, b.minus(limit.offset, b.i64(order.gap)), b.i64(NO_LIMIT));
        Some(limits.into_iter().map(|limit| Limit { offset: offset(&limit), ..limit }).collect())
    }

    /// The affine functions whose least is `value` times `sign`.
    fn least_of(&mut self, value: Value, sign: i64, depth: u32) -> Option<Vec<Limit>> {
        if let Some(strides) = Strides::of_value(self.b, value, self.nest.op(), self.counters) {
            return self.affine(&strides, sign).map(|only| vec![only]);
        }
        let op = value.definition().filter(|op| op.operands().len() == 2 && value.ty() == Type::i64())?;
        let signs = [sign, if op.kind() == Kind::SubI { -sign } else { sign }];
        let [lhs, rhs] = [0, 1].map(|side| self.least_of(op.operand(side), signs[side], depth.checked_sub(1)?));
        match (op.kind(), sign) {
            (Kind::AddI | Kind::SubI, _) => self.sums(&lhs?, &rhs?),
            (Kind::MinSI, 1) | (Kind::MaxSI, -1) => Some([lhs?, rhs?].concat()),
            _ => None,
        }
    }

    fn affine(&mut self, strides: &Strides, sign: i64) -> Option<Limit> {
        let slope = |counter| strides.along(counter).as_int().filter(|slope| (-MAX_SLOPE..MAX_SLOPE).contains(slope));
        let (b, slopes) = (self.b, self.counters.iter().map(|it| Some(slope(*it)? * sign)).collect::<Option<_>>()?);
        let is_small = b.compare(Predicate::Ult, b.plus(strides.offset, b.i64(MAX_OFFSET)), b.i64(2 * MAX_OFFSET));
        self.is_small = b.and(self.is_small, is_small);
        Some(Limit { offset: b.times(strides.offset, b.i64(sign)), slopes })
    }

    fn sums(&self, lhs: &[Limit], rhs: &[Limit]) -> Option<Vec<Limit>> {
        let sum = |lhs: &Limit, rhs: &Limit| Limit {
            offset: self.b.plus(lhs.offset, rhs.offset),
            slopes: lhs.slopes.iter().zip(&rhs.slopes).map(|(lhs, rhs)| lhs + rhs).collect(),
        };
        let each = lhs.iter().flat_map(|lhs| rhs.iter().map(|rhs| sum(lhs, rhs)));
        (lhs.len() * rhs.len() <= MAX_LIMITS).then(|| each.collect())
    }
}
