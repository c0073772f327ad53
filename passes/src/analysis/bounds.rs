//! Code, for before a loop, that computes the least and greatest values which an `i64` takes inside it.
//!
//! This is interval arithmetic at run time, in 128 bits. The bounds are valid only if no step can have wrapped.

use std::collections::HashMap;

use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Type, Value};

use super::facts::Path;

const MAX_DEPTH: u32 = 10;

/// Whether [`Bounds::of`] can bound the value.
pub fn can_bound(value: Value, nest: Op) -> bool {
    fn within(value: Value, nest: Op, depth: u32) -> bool {
        !value.is_defined_inside(nest)
            || depth > 0
                && parts(value).is_some_and(|parts| parts.into_iter().all(|part| within(part, nest, depth - 1)))
    }
    value.ty() == Type::i64() && within(value, nest, MAX_DEPTH)
}

pub struct Bounds {
    b: Builder,
    nest: Op,
    known: HashMap<Value, (Value, Value)>,
    /// Whether all the bounds so far are valid.
    pub are_valid: Value,
}

impl Bounds {
    /// `b` stands where every value from outside `nest` is available.
    pub fn new(b: Builder, nest: Op) -> Self {
        Self { b, nest, known: HashMap::new(), are_valid: b.bool(true) }
    }

    /// Whether the value is a sum or product that cannot have wrapped, if the bounds are valid.
    pub fn rules_out_wrapping(&self, value: Value) -> bool {
        self.known.contains_key(&value)
            && value.definition().is_some_and(|op| matches!(op.kind(), Kind::AddI | Kind::SubI | Kind::MulI))
    }

    /// The least and the greatest value, as `i64`s.
    pub fn of(&mut self, value: Value) -> (Value, Value) {
        if !value.is_defined_inside(self.nest) {
            return (value, value);
        }
        if let Some(known) = self.known.get(&value) {
            return *known;
        }
        let b = self.b;
        let widen = |value| b.convert(Kind::ExtSI, value, Type::int(128));
        let parts = parts(value).expect("`can_bound` was asked");
        let parts: Vec<_> =
            parts.into_iter().map(|part| self.of(part)).map(|(low, high)| (widen(low), widen(high))).collect();
        let (low, high) = combine(b, value, &parts);
        let [low, high] = [low, high].map(|wide| {
            let narrow = b.convert(Kind::TruncI, wide, Type::i64());
            self.are_valid = b.and(self.are_valid, b.compare(Predicate::Eq, widen(narrow), wide));
            narrow
        });
        self.known.insert(value, (low, high));
        (low, high)
    }
}

/// If the value is the variable of a source loop that counts up by one, that loop's `par.trips`.
fn source_range(value: Value) -> Option<Op> {
    let terms = value.defined_by(Kind::AddI)?.operands();
    let range_of = |counter: usize| {
        let trips = Loop::counting(terms[counter])?.1.defined_by(Kind::Trips)?;
        (trips.operand(0) == terms[1 - counter] && trips.operand(2).as_int() == Some(1)).then_some(trips)
    };
    range_of(0).or_else(|| range_of(1))
}

/// The values whose bounds give this one's.
fn parts(value: Value) -> Option<Vec<Value>> {
    if let Some((_, trips)) = Loop::counting(value) {
        return Some(vec![trips]);
    }
    let op = source_range(value).or(value.definition())?;
    let has_positive = |position| op.operand(position).as_int().is_some_and(|constant| constant > 0);
    match op.kind() {
        Kind::AddI | Kind::SubI | Kind::MulI | Kind::MinSI | Kind::MaxSI => Some(op.operands()),
        Kind::DivSI | Kind::RemSI if has_positive(1) => Some(op.operands()),
        Kind::Trips if has_positive(2) => Some(op.operands()),
        _ => None,
    }
}

fn combine(b: Builder, value: Value, parts: &[(Value, Value)]) -> (Value, Value) {
    let constant = |value| b.int(Type::int(128), value);
    let Some(op) = value.definition() else {
        return (constant(0), b.max(b.minus(parts[0].1, constant(1)), constant(0)));
    };
    let (x, y) = (parts[0], parts[1]);
    if let Some(range) = source_range(value) {
        return (x.0, b.max(x.0, b.minus(y.1, constant((!range.has("inclusive")).into()))));
    }
    match op.kind() {
        Kind::SubI => (b.minus(x.0, y.1), b.minus(x.1, y.0)),
        Kind::MulI => {
            let corners = [b.times(x.0, y.0), b.times(x.0, y.1), b.times(x.1, y.0), b.times(x.1, y.1)];
            corners
                .iter()
                .fold((corners[0], corners[0]), |(low, high), corner| (b.min(low, *corner), b.max(high, *corner)))
        }
        Kind::RemSI => {
            let most = b.minus(y.0, constant(1));
            (b.max(b.min(x.0, constant(0)), b.minus(constant(0), most)), b.min(b.max(x.1, constant(0)), most))
        }
        Kind::DivSI => {
            let divide = |wide| {
                b.binary(
                    Kind::DivSI,
                    b.convert(Kind::TruncI, wide, Type::i64()),
                    b.convert(Kind::TruncI, y.0, Type::i64()),
                )
            };
            (b.convert(Kind::ExtSI, divide(x.0), Type::int(128)), b.convert(Kind::ExtSI, divide(x.1), Type::int(128)))
        }
        Kind::Trips => {
            let [low, high, step] = [x.0, y.1, parts[2].0].map(|wide| b.convert(Kind::TruncI, wide, Type::i64()));
            (constant(0), b.convert(Kind::ExtSI, b.trips(low, high, step, op.has("inclusive")), Type::int(128)))
        }
        kind => (b.binary(kind, x.0, y.0), b.binary(kind, x.1, y.1)),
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
