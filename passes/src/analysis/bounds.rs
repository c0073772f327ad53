//! Code, for before a loop, that computes the least and greatest values which an `i64` takes inside it.
//!
//! This is interval arithmetic at run time. The bounds are valid only if no step can have wrapped.

use std::collections::HashMap;

use hetc_dialects::{Builder, Kind, Loop, Op, Type, Value};

use super::facts::Path;
use super::linear::{Interval, Ranges};

const MAX_DEPTH: u32 = 10;
/// With a longer step, how far a loop has gone might wrap while its variable does not.
const MAX_STEP: u64 = 1 << 16;

/// Whether [`Bounds::of`] can bound the value.
pub fn can_bound(value: Value, nest: Op) -> bool {
    fn within(value: Value, nest: Op, depth: u32) -> bool {
        !value.is_defined_inside(nest)
            || value.is_constant()
            || depth > 0
                && parts(value, nest).is_some_and(|parts| parts.into_iter().all(|part| within(part, nest, depth - 1)))
    }
    value.ty() == Type::i64() && within(value, nest, MAX_DEPTH)
}

pub struct Bounds {
    b: Builder,
    nest: Op,
    known: HashMap<Value, (Value, Value)>,
    /// Of the bounds themselves, most of which plainly cannot overflow.
    ranges: Ranges,
    /// Whether all the bounds so far are valid.
    pub are_valid: Value,
}

impl Bounds {
    /// `b` stands where every value from outside `nest` is available.
    pub fn new(b: Builder, nest: Op) -> Self {
        Self { b, nest, known: HashMap::new(), ranges: Ranges::default(), are_valid: b.bool(true) }
    }

    /// Whether the value is a sum or product that cannot have wrapped, if the bounds are valid.
    pub fn rules_out_wrapping(&self, value: Value) -> bool {
        self.known.contains_key(&value)
            && value.definition().is_some_and(|op| matches!(op.kind(), Kind::AddI | Kind::SubI | Kind::MulI))
    }

    /// The greatest value, unless it cannot be bounded.
    pub fn greatest(&mut self, value: Value) -> Option<Value> {
        can_bound(value, self.nest).then(|| self.of(value).1)
    }

    /// The least and the greatest value, as `i64`s.
    pub fn of(&mut self, value: Value) -> (Value, Value) {
        if !value.is_defined_inside(self.nest) {
            return (value, value);
        }
        if let Some(constant) = value.as_int().map(|constant| self.b.i64(constant)) {
            return (constant, constant);
        }
        if let Some(known) = self.known.get(&value) {
            return *known;
        }
        let parts: Vec<_> =
            parts(value, self.nest).expect("`can_bound` was asked").into_iter().map(|it| self.of(it)).collect();
        let ends = self.combine(value, &parts);
        self.known.insert(value, ends);
        ends
    }

    fn combine(&mut self, value: Value, parts: &[(Value, Value)]) -> (Value, Value) {
        let (b, zero) = (self.b, self.b.i64(0));
        let Some(op) = value.definition() else { return (zero, b.plus(b.max(parts[0].1, b.i64(1)), b.i64(-1))) };
        let (x, y) = (parts[0], parts[1]);
        if let Some(range) = source_range(value, self.nest) {
            let gap = b.i64((!range.has("inclusive")).into());
            return match range.operand(2).as_int() > Some(0) {
                true => (x.0, b.max(x.0, self.checked(Kind::SubI, y.1, gap))),
                false => (b.min(x.1, self.checked(Kind::AddI, y.0, gap)), x.1),
            };
        }
        match op.kind() {
            Kind::AddI => (self.checked(Kind::AddI, x.0, y.0), self.checked(Kind::AddI, x.1, y.1)),
            Kind::SubI => (self.checked(Kind::SubI, x.0, y.1), self.checked(Kind::SubI, x.1, y.0)),
            Kind::MulI => self.at_corners(x, y, |this, x, y| this.checked(Kind::MulI, x, y)),
            Kind::RemSI => {
                let most = b.max(b.plus(b.max(y.1, b.i64(1)), b.i64(-1)), b.invert(b.min(y.0, b.i64(-1))));
                (b.max(b.min(x.0, zero), b.minus(zero, most)), b.min(b.max(x.1, zero), most))
            }
            Kind::DivSI => {
                let (low, high) = self.at_corners(x, y, |_, x, y| b.binary(Kind::DivSI, x, y));
                let is_positive = b.less(zero, y.0);
                if is_positive.as_int() == Some(-1) {
                    return (low, high);
                }
                let most = b.max(x.1, self.checked(Kind::SubI, zero, x.0));
                (b.select(is_positive, low, b.minus(zero, most)), b.select(is_positive, high, most))
            }
            Kind::Trips => {
                let (low, high) = if op.operand(2).as_int() > Some(0) { (x.0, y.1) } else { (x.1, y.0) };
                (zero, b.trips(low, high, parts[2].0, op.has("inclusive")))
            }
            kind => (b.binary(kind, x.0, y.0), b.binary(kind, x.1, y.1)),
        }
    }

    /// The bounds of a function that is monotonic in each argument.
    fn at_corners(
        &mut self,
        x: (Value, Value),
        y: (Value, Value),
        function: impl Fn(&mut Self, Value, Value) -> Value,
    ) -> (Value, Value) {
        let ends = |(low, high): (Value, Value)| if low == high { vec![low] } else { vec![low, high] };
        let pairs = ends(x).into_iter().flat_map(|x| ends(y).into_iter().map(move |y| (x, y)));
        let corners: Vec<_> = pairs.map(|(x, y)| function(self, x, y)).collect();
        let widen = |(low, high), corner: &Value| (self.b.min(low, *corner), self.b.max(high, *corner));
        corners[1..].iter().fold((corners[0], corners[0]), widen)
    }

    /// A sum, difference or product, on whose not wrapping the bounds then depend.
    fn checked(&mut self, kind: Kind, x: Value, y: Value) -> Value {
        let (b, result) = (self.b, self.b.binary(kind, x, y));
        let (left, right) = (self.ranges.interval(x), self.ranges.interval(y));
        let reach = match kind {
            Kind::AddI => Interval { low: left.low + right.low, high: left.high + right.high },
            Kind::SubI => Interval { low: left.low - right.high, high: left.high - right.low },
            _ => left.times(right),
        };
        if !reach.is_within(Interval::of_type(Type::i64())) {
            let zeros = |value: Value| match value.as_int() {
                Some(constant) => b.i64(constant.unsigned_abs().leading_zeros().into()),
                None => b.unary(Kind::Ctlz, b.max(value, b.minus(b.i64(0), value))),
            };
            let fits = match kind {
                Kind::AddI => b.equal(b.less(result, x), b.less(y, b.i64(0))),
                Kind::SubI => b.equal(b.less(x, result), b.less(y, b.i64(0))),
                _ => b.less(b.i64(64), b.plus(zeros(x), zeros(y))),
            };
            self.are_valid = b.and(self.are_valid, fits);
        }
        result
    }
}

pub fn is_loop_variable(value: Value, nest: Op) -> bool {
    Loop::counting(value).is_some() || source_range(value, nest).is_some()
}

/// If the value is the variable of a source loop, and the loop's ends bound it best, that loop's `par.trips`.
fn source_range(value: Value, nest: Op) -> Option<Op> {
    let terms = value.defined_by(Kind::AddI)?.operands();
    let range_of = |progress: usize| {
        let product = terms[progress].defined_by(Kind::MulI);
        let (counter, step) = product.map_or((terms[progress], Some(1)), |op| (op.operand(0), op.operand(1).as_int()));
        let trips = Loop::counting(counter)?.1.defined_by(Kind::Trips)?;
        // With a longer step and a fixed start, the counter tells where the last iteration is.
        let is_best = step?.unsigned_abs() == 1
            || (2..=MAX_STEP).contains(&step?.unsigned_abs()) && trips.operand(0).is_defined_inside(nest);
        (is_best && trips.operand(0) == terms[1 - progress] && trips.operand(2).as_int() == step).then_some(trips)
    };
    range_of(0).or_else(|| range_of(1))
}

/// The values whose bounds give this one's.
fn parts(value: Value, nest: Op) -> Option<Vec<Value>> {
    if let Some((_, trips)) = Loop::counting(value) {
        return Some(vec![trips]);
    }
    let op = source_range(value, nest).or(value.definition())?;
    match op.kind() {
        Kind::AddI | Kind::SubI | Kind::MulI | Kind::MinSI | Kind::MaxSI | Kind::DivSI | Kind::RemSI => {
            Some(op.operands())
        }
        Kind::Trips if op.operand(2).as_int().is_some_and(|step| step != 0) => Some(op.operands()),
        _ => None,
    }
}

/// False if the conditions and trip counts that are fixed throughout `nest` keep `op` from ever running.
pub fn may_be_reached(b: Builder, op: Op, nest: Op) -> Value {
    let path = Path::to(op, nest);
    let is_fixed = |value: &Value| !value.is_defined_inside(nest);
    let trips = path.counters.into_iter().filter_map(Loop::counting).map(|(_, trips)| trips).filter(is_fixed);
    let conditions = path.conditions.into_iter().filter(|(condition, _)| is_fixed(condition));
    b.all(
        trips
            .map(|trips| b.less(b.i64(0), trips))
            .chain(conditions.map(|(condition, truth)| if truth { condition } else { b.invert(condition) })),
    )
}
