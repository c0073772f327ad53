//! The values that a store's sides take together, as bounds on their differences.

use hetc_dialects::Value;

use crate::analysis::linear::Ranges;
use crate::block_triangles::triangle::{Side, Triangle};

const ZERO: usize = 0;
const END: usize = 1;
const UNBOUNDED: i64 = 1 << 40;
const MAX_SHIFT: i64 = 1 << 20;

/// Its points are zero, the triangle's extent, and then the variables.
#[derive(Clone, PartialEq, Eq)]
pub struct Domain {
    variables: Vec<Value>,
    descends: bool,
    /// The most by which each point exceeds each other, as tight as the rest imply.
    excess: Vec<Vec<i64>>,
}

impl Domain {
    /// Each variable goes through the whole extent.
    pub fn whole(triangle: &Triangle, variables: &[Value]) -> Self {
        let points = 0..variables.len() + 2;
        let row = |x| points.clone().map(|y| if x == y { 0 } else { UNBOUNDED }).collect();
        let excess = points.clone().map(row).collect();
        let empty = Self { variables: variables.to_vec(), descends: triangle.descends(), excess };
        points.skip(2).fold(empty, |domain, point| domain.bound(ZERO, point, 0).bound(point, END, -1))
    }

    /// That of the sides around a store, if each bound is a constant away from one of the points.
    pub fn of(triangle: &Triangle, sides: &[&Side]) -> Option<Self> {
        let (ranges, variables) = (Ranges::default(), sides.iter().map(|side| side.variable).collect::<Vec<_>>());
        let shift = |value: Value, from: Value| {
            let shift = ranges.expansion(value).plus(&ranges.expansion(from), -1).as_constant();
            shift.filter(|shift| (-MAX_SHIFT..MAX_SHIFT).contains(shift))
        };
        let highs = triangle.sides.iter().flat_map(|side| &side.highs);
        let fixed: Vec<_> = highs.copied().filter(|high| !high.is_defined_inside(triangle.nest.op())).collect();
        let is_greatest = |end: &&Value| fixed.iter().all(|high| shift(*high, **end).is_some_and(|shift| shift <= 0));
        let end = *fixed.iter().find(is_greatest)?;
        let locate = |bound: Value| {
            let points = (END..).zip([end].into_iter().chain(variables.iter().copied()));
            let near_zero = bound.as_int().filter(|it| (0..=1).contains(it)).map(|it| (ZERO, it));
            near_zero.or_else(|| { points }.find_map(|(point, value)| Some((point, shift(bound, value)?))))
        };
        let mut domain = Self::whole(triangle, &variables);
        for (own, side) in (2..).zip(sides) {
            for low in &side.lows {
                let (point, shift) = locate(*low)?;
                domain = domain.bound(point, own, -shift);
            }
            for high in &side.highs {
                let (point, shift) = locate(*high)?;
                domain = domain.bound(own, point, shift - 1);
            }
        }
        Some(domain)
    }

    /// Keeps the part where `later` comes at least `gap` steps after `earlier`.
    pub fn ordered(self, earlier: Value, later: Value, gap: i64) -> Self {
        let point = |value| 2 + self.variables.iter().position(|known| *known == value).expect("a variable");
        let [lesser, greater] = if self.descends { [later, earlier] } else { [earlier, later] }.map(point);
        self.bound(lesser, greater, -gap)
    }

    fn bound(mut self, x: usize, y: usize, most: i64) -> Self {
        let old = self.excess.clone();
        for (from, row) in self.excess.iter_mut().enumerate() {
            for (to, excess) in row.iter_mut().enumerate() {
                if old[from][x] < UNBOUNDED && old[y][to] < UNBOUNDED {
                    *excess = (*excess).min(old[from][x] + most + old[y][to]);
                }
            }
        }
        self
    }
}
