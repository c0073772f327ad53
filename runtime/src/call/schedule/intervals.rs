//! The least and the greatest value that each of a task's terms takes in some rows.

use std::ops::Range;

use hetc_abi::task::{Operator, Term};

/// Both ends are included, and fit in an `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval(pub i128, pub i128);

const ANY: Interval = Interval(i64::MIN as i128, i64::MAX as i128);

/// No rows count as one.
pub fn evaluate(terms: &[Term], words: &[u64], rows: &Range<u64>) -> Vec<Interval> {
    let mut values: Vec<Interval> = Vec::with_capacity(terms.len());
    for term in terms {
        let value = match *term {
            Term::Constant(value) => Interval::point(value.into()),
            Term::Word(word, bits) => Interval::point(((words[word] as i64) << (64 - bits) >> (64 - bits)).into()),
            Term::Row => Interval(rows.start.into(), rows.end.saturating_sub(1).max(rows.start).into()),
            Term::Below(trips) => Interval(0, (values[trips].1 - 1).max(0)),
            Term::Narrow(wide, bits) => values[wide].wrapped(bits),
            Term::Choose(condition, then, otherwise) => match values[condition] {
                Interval(0, 0) => values[otherwise],
                Interval(1, 1) => values[then],
                _ => values[then].hull(values[otherwise]),
            },
            Term::Any => ANY,
            Term::Apply(operator, lhs, rhs) => apply(operator, values[lhs], values[rhs]),
        };
        values.push(value.wrapped(64));
    }
    values
}

fn apply(operator: Operator, x: Interval, y: Interval) -> Interval {
    let at_corners = |function: fn(i128, i128) -> i128| {
        let [low, high] = [x.0, x.1].map(|x| Interval::point(function(x, y.0)).hull(Interval::point(function(x, y.1))));
        low.hull(high)
    };
    match operator {
        Operator::Add => Interval(x.0 + y.0, x.1 + y.1),
        Operator::Subtract => Interval(x.0 - y.1, x.1 - y.0),
        Operator::Multiply => at_corners(|x, y| x * y),
        Operator::Divide if y.0 > 0 || y.1 < 0 => at_corners(|x, y| x / y),
        Operator::Remainder if y.0 > 0 && y.0 == y.1 && x.0 / y.0 == x.1 / y.0 => Interval(x.0 % y.0, x.1 % y.0),
        Operator::Remainder if y.0 > 0 => Interval(x.0.clamp(1 - y.1, 0), x.1.clamp(0, y.1 - 1)),
        Operator::Divide | Operator::Remainder => ANY,
        Operator::Min => Interval(x.0.min(y.0), x.1.min(y.1)),
        Operator::Max => Interval(x.0.max(y.0), x.1.max(y.1)),
        Operator::Less => Interval((x.1 < y.0).into(), (x.0 < y.1).into()),
        Operator::Equal => Interval((x.0 == x.1 && x == y).into(), (x.0 <= y.1 && y.0 <= x.1).into()),
        Operator::Between => x.hull(y),
    }
}

impl Interval {
    /// Its greatest value, as a count.
    pub fn most(self) -> u64 {
        self.1.max(0) as u64
    }

    /// Its part in a range of indices, or an empty range within that.
    pub fn within(self, range: &Range<u64>) -> Range<u64> {
        let [start, end] = [self.0, self.1 + 1].map(|end| end.clamp(range.start.into(), range.end.into()) as u64);
        start..end
    }

    fn point(value: i128) -> Self {
        Self(value, value)
    }

    fn hull(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    /// A value that may have wrapped may be anything.
    fn wrapped(self, bits: u32) -> Self {
        let half = 1 << (bits - 1);
        if -half <= self.0 && self.1 < half { self } else { Self(-half, half - 1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_lies_in_its_interval() {
        use Operator::*;
        let total = |y: i64| if y == 0 { 1 } else { y };
        type Exact<'a> = &'a dyn Fn(i64, i64) -> i64;
        let operators: [(Operator, Exact); 9] = [
            (Add, &i64::wrapping_add),
            (Subtract, &i64::wrapping_sub),
            (Multiply, &i64::wrapping_mul),
            (Divide, &|x, y| x.wrapping_div(total(y))),
            (Remainder, &|x, y| x.wrapping_rem(total(y))),
            (Min, &i64::min),
            (Max, &i64::max),
            (Less, &|x, y| (x < y).into()),
            (Equal, &|x, y| (x == y).into()),
        ];
        let starts = [i64::MIN, -9, -4, -1, 0, 1, 3, 7, 1 << 40, i64::MAX - 5];
        let ranges: Vec<_> = starts.into_iter().flat_map(|start| [0, 1, 5].map(|more| (start, start + more))).collect();
        for (operator, exact) in operators {
            for (x, y) in ranges.iter().flat_map(|x| ranges.iter().map(move |y| (*x, *y))) {
                let [lhs, rhs] = [x, y].map(|(low, high)| Interval(low.into(), high.into()));
                let Interval(low, high) = apply(operator, lhs, rhs).wrapped(64);
                let mut results = (x.0..=x.1).flat_map(|x| (y.0..=y.1).map(move |y| i128::from(exact(x, y))));
                assert!(results.all(|result| (low..=high).contains(&result)), "{operator:?} {x:?} {y:?}");
            }
        }
    }
}
