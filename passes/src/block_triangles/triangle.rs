//! The loops of a nest that are bounded by each other's variables.

use hetc_dialects::{Builder, Kind, Loop, Op, Predicate, Type, Value};
use indexmap::IndexSet;

use crate::analysis::effects::slice;
use crate::analysis::facts::Facts;
use crate::analysis::linear::{Linear, Ranges};

/// Below this, no arithmetic on a block's ends can wrap.
const MAX_EXTENT: i64 = 1 << 40;
/// The most sides around one store. Each doubles the phases.
pub const MAX_DEPTH: usize = 3;

pub struct Triangle {
    pub nest: Loop,
    /// In the order of the text. The nest itself is the first.
    pub sides: Vec<Side>,
    /// Every side's variable is from zero to below this, if `is_within_extent` holds.
    pub extent: Value,
    pub is_within_extent: Value,
}

pub struct Side {
    pub nest: Loop,
    pub variable: Value,
    /// The variable's value in the first iteration.
    pub first: Value,
    /// The variable is at least each of `lows`, and below each of `highs`.
    pub lows: Vec<Value>,
    pub highs: Vec<Value>,
    pub descends: bool,
}

impl Triangle {
    /// It adds arithmetic to the nest, and at `outside`.
    pub fn of(nest: Loop, outside: Builder) -> Option<Self> {
        let root = nest.op();
        let loops: Vec<_> = root.with_descendants().into_iter().filter_map(Loop::of).collect();
        let bounds: Vec<_> = loops.iter().flat_map(|inner| slice(inner.trips()[0], root)).collect();
        let is_side = |inner: &Loop| {
            let counter = inner.counters()[0];
            inner.trips()[0].is_defined_inside(root)
                || loops.iter().any(|other| other.trips() == [counter])
                || bounds.iter().any(|op| op.operands().contains(&counter))
        };
        if !is_side(&nest) || !bounds.iter().all(|op| op.kind().is_pure()) {
            return None;
        }
        let sides: Vec<_> =
            loops.iter().copied().filter(is_side).map(|inner| Side::of(inner, root, outside)).collect::<Option<_>>()?;
        let fixed = sides.iter().flat_map(|side| &side.highs).filter(|high| !high.is_defined_inside(root));
        let end = fixed.copied().collect::<IndexSet<_>>().into_iter().reduce(|x, y| outside.max(x, y))?;
        let triangle = Self {
            nest,
            sides,
            extent: outside.min(outside.max(end, outside.i64(0)), outside.i64(MAX_EXTENT)),
            is_within_extent: outside.less(end, outside.i64(MAX_EXTENT)),
        };
        let is_fine = |side: &Side| {
            let last = side.nest.body().terminator();
            let b = Builder::before(last);
            triangle.around(last).len() <= MAX_DEPTH
                && triangle.has_diagonal_edges(side)
                && is_ordered(b, b.i64(0), side.variable)
                && Facts::at(last).proves(b.less(side.variable, end))
        };
        triangle.sides.iter().all(is_fine).then_some(triangle)
    }

    /// Whether the steps go down.
    pub fn descends(&self) -> bool {
        self.sides[0].descends
    }

    pub fn side(&self, op: Op) -> Option<&Side> {
        self.sides.iter().find(|side| side.nest.op() == op)
    }

    /// The sides around an operation, from the outermost in.
    pub fn around(&self, op: Op) -> Vec<&Side> {
        let mut sides: Vec<_> = op.ancestors().filter_map(|outer| self.side(outer)).collect();
        sides.reverse();
        sides
    }

    /// Whether each side spans most of the extent, but for its diagonal edges. Every block sweeps all of it.
    pub fn is_dense(&self, outside: Builder) -> Value {
        let (b, is_fixed) = (outside, |bound: &&Value| !bound.is_defined_inside(self.nest.op()));
        b.all(self.sides.iter().map(|side| {
            let low = side.lows.iter().filter(is_fixed).fold(b.i64(0), |x, y| b.max(x, *y));
            let high = side.highs.iter().filter(is_fixed).fold(self.extent, |x, y| b.min(x, *y));
            b.less(low, b.minus(b.max(high, b.i64(0)), b.quotient(self.extent, b.i64(2))))
        }))
    }

    /// Whether each bound that varies keeps the side on one side of another. The bounds of a band do not.
    fn has_diagonal_edges(&self, side: &Side) -> bool {
        let (ranges, outer) = (Ranges::default(), self.around(side.nest.op()));
        let follows = |bound: &Value, is_fine: fn(i64) -> bool| {
            let shift =
                |other: &&Side| ranges.expansion(*bound).plus(&ranges.expansion(other.variable), -1).as_constant();
            !bound.is_defined_inside(self.nest.op()) || outer.iter().filter_map(shift).any(is_fine)
        };
        side.lows.iter().all(|low| follows(low, |shift| shift >= 0))
            && side.highs.iter().all(|high| follows(high, |shift| shift <= 1))
    }
}

impl Side {
    fn of(nest: Loop, root: Op, outside: Builder) -> Option<Self> {
        let trips = nest.trips()[0];
        let range = trips.defined_by(Kind::Trips);
        let [first, end, step] =
            range.map_or([outside.i64(0), trips, outside.i64(1)], |op| [0, 1, 2].map(|at| op.operand(at)));
        let descends = step.as_int().filter(|step| step.unsigned_abs() == 1)? < 0;
        let ranges = Facts::at(nest.op()).ranges;
        let next = |value: Value| {
            let b = if value.is_defined_inside(root) { Builder::before(nest.op()) } else { outside };
            (ranges.interval(value).high < i64::MAX.into()).then(|| b.plus(value, b.i64(1)))
        };
        let (low, high) = match (descends, range.is_some_and(|op| op.has("inclusive"))) {
            (false, false) => (first, end),
            (false, true) => (first, next(end)?),
            (true, false) => (next(end)?, next(first)?),
            (true, true) => (end, next(first)?),
        };
        let (lows, highs) =
            (leaves(&[low], |op| op.kind() == Kind::MaxSI), leaves(&[high], |op| op.kind() == Kind::MinSI));
        Some(Self { nest, variable: name_variable(nest, first, descends), first, lows, highs, descends })
    }
}

/// Whether `lesser` is surely at most `greater` at this point.
pub fn is_ordered(b: Builder, lesser: Value, greater: Value) -> bool {
    let anchor = b.effect(Kind::Fence, &[]);
    let is_proved = lesser == greater || Facts::at(anchor).proves(b.compare(Predicate::Sle, lesser, greater));
    anchor.erase();
    is_proved
}

/// What some values are made of, looking through the operations that `is_open` accepts.
pub fn leaves(values: &[Value], is_open: impl Fn(Op) -> bool) -> Vec<Value> {
    let opened = |value: &Value| value.definition().filter(|op| is_open(*op));
    let (mut found, mut next) = (values.iter().copied().collect::<IndexSet<_>>(), 0);
    while let Some(value) = found.get_index(next) {
        next += 1;
        found.extend(opened(value).into_iter().flat_map(Op::operands));
    }
    found.into_iter().filter(|value| opened(value).is_none()).collect()
}

/// Computes the source's variable first in the body, and makes that its only spelling.
fn name_variable(nest: Loop, first: Value, descends: bool) -> Value {
    let (b, counter, ranges) = (Builder::at_start(nest.body()), nest.counters()[0], Ranges::default());
    let wanted = ranges.expansion(first).plus(&Linear::atom(counter), if descends { -1 } else { 1 });
    let is_variable = |value: &Value| {
        value.ty() == Type::i64() && ranges.expansion(*value).plus(&wanted, -1).as_constant() == Some(0)
    };
    let spellings: Vec<_> = nest.body().iter().flat_map(Op::results).filter(is_variable).collect();
    let variable = if descends { b.minus(first, counter) } else { b.plus(first, counter) };
    spellings.into_iter().for_each(|spelling| spelling.replace_uses(variable));
    variable
}
