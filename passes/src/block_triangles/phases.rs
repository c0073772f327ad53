//! Builds the loop over blocks, and the copies of the nest in it.

use std::collections::HashMap;

use hetc_dialects::{Block, Builder, Kind, Loop, Mapping, Op, Predicate, Value};

use super::operands;
use super::order::Statement;
use super::triangle::{MAX_DEPTH, Side, Triangle, is_ordered};
use crate::marks;

/// The steps in a block. A product wants enough of them to repay reading its cells, and a panel's work grows with
/// their square. A matrix-vector product wants long stretches of each row.
const MATRIX_BLOCK: i64 = 64;
const VECTOR_BLOCK: i64 = 256;

/// The values from `start` to below `end`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: Value,
    pub end: Value,
}

/// Builds the stores that run before all blocks.
pub fn start(b: Builder, triangle: &Triangle, statements: &[Statement]) {
    let starts = statements.iter().filter(|it| it.step.is_none()).map(|it| it.store.op).collect();
    let parts = vec![Part::Many(Span { start: b.i64(0), end: triangle.extent }); MAX_DEPTH];
    Phase::new(triangle, starts, parts).copy(b, triangle.nest.op(), 0, &mut Mapping::default());
}

/// Builds the others, and returns the steps in a block.
pub fn build(b: Builder, triangle: &Triangle, statements: &[Statement]) -> i64 {
    let root = triangle.nest.op();
    let loops_around =
        |it: &Statement| it.store.op.ancestors().filter(|op| op.kind() == Kind::For && root.contains(*op)).count();
    let has_products = statements.iter().any(|statement| loops_around(statement) > 2);
    let depth = statements.iter().map(|statement| statement.sides.len()).max().unwrap_or(0);
    let size = if has_products { MATRIX_BLOCK } else { VECTOR_BLOCK };
    let whole = Span { start: b.i64(0), end: triangle.extent };
    each_block(b, whole, size, triangle.descends(), |b, block, beyond| {
        let mut phases = Phase::all(triangle, statements, depth, Part::Many(block), beyond).into_iter();
        // With three sides, only single steps leave anything parallel in the diagonal block.
        if depth > 2 && phases.next().is_some() {
            each_block(b, block, 1, triangle.descends(), |b, step, beyond| {
                for mut phase in Phase::all(triangle, statements, depth, Part::One(step.start), beyond) {
                    phase.copy(b, root, 0, &mut Mapping::default());
                }
            });
        }
        for mut phase in phases {
            let before = b.block().last();
            phase.copy(b, root, 0, &mut Mapping::default());
            let copy = b.block().last().filter(|last| has_products && Some(*last) != before).and_then(Loop::of);
            copy.into_iter().for_each(|copy| operands::set_apart(copy, &phase.spans, block));
        }
    });
    size
}

/// A loop that stays in order. Its body gets a block, and the rest of `whole` that comes after it.
fn each_block(b: Builder, whole: Span, size: i64, descends: bool, body: impl FnOnce(Builder, Span, Span)) {
    let size = b.i64(size);
    let blocks = b.repeat(b.trips(whole.start, whole.end, size, false), |b, number| {
        let done = b.times(number, size);
        if descends {
            let end = b.minus(whole.end, done);
            let start = b.max(b.minus(end, size), whole.start);
            body(b, Span { start, end }, Span { end: start, ..whole });
        } else {
            let start = b.plus(whole.start, done);
            let end = b.min(b.plus(start, size), whole.end);
            body(b, Span { start, end }, Span { start: end, ..whole });
        }
    });
    blocks.op().with_flag(marks::IN_ORDER, true);
}

/// The values that a side keeps in one phase.
#[derive(Clone, Copy)]
enum Part {
    Many(Span),
    One(Value),
}

struct Phase<'a> {
    triangle: &'a Triangle,
    stores: Vec<Op>,
    /// For the sides at each depth.
    parts: Vec<Part>,
    /// What each new variable stays within.
    spans: HashMap<Value, Span>,
}

impl<'a> Phase<'a> {
    fn new(triangle: &'a Triangle, stores: Vec<Op>, parts: Vec<Part>) -> Self {
        Self { triangle, stores, parts, spans: HashMap::new() }
    }

    /// The phases of one block, in order. In the first, every side is inside it.
    fn all(triangle: &'a Triangle, statements: &[Statement], depth: usize, inside: Part, beyond: Span) -> Vec<Self> {
        let phase = |choice: usize| {
            let is_beyond = |at: usize| choice >> (depth - 1 - at) & 1 == 1;
            let is_due = |it: &&Statement| {
                it.step.is_some_and(|step| !is_beyond(step)) && !(it.sides.len()..depth).any(is_beyond)
            };
            let parts = (0..depth).map(|at| if is_beyond(at) { Part::Many(beyond) } else { inside });
            Self::new(triangle, statements.iter().filter(is_due).map(|it| it.store.op).collect(), parts.collect())
        };
        (0..1 << depth).map(phase).collect()
    }

    /// Copies an operation that has `depth` sides around it.
    fn copy(&mut self, b: Builder, op: Op, depth: usize, mapping: &mut Mapping) {
        let (b, is_wanted) = (b.at(op.location()), self.stores.iter().any(|store| op.contains(*store)));
        match (op.kind(), self.triangle.side(op)) {
            (Kind::For | Kind::Store, _) if !is_wanted => {}
            (_, Some(side)) => self.copy_side(b, side, depth, mapping),
            (Kind::For, _) => {
                b.repeat(mapping.get(op.operand(1)), |b, counter| {
                    mapping.set(op.block(0).argument(0), counter);
                    self.copy_block(b, op.block(0), depth, mapping);
                });
            }
            (Kind::If, _) => {
                let results = b.branch(mapping.get(op.operand(0)), |b, is_then| {
                    let block = op.block(usize::from(!is_then));
                    self.copy_block(b, block, depth, mapping);
                    mapping.get_all(&block.yielded())
                });
                mapping.set_all(&op.results(), &results);
            }
            _ if op.results().into_iter().any(|result| mapping.contains(result)) => {}
            _ => _ = b.clone_op(op, mapping),
        }
    }

    fn copy_block(&mut self, b: Builder, block: Block, depth: usize, mapping: &mut Mapping) {
        block.statements().into_iter().for_each(|op| self.copy(b, op, depth, mapping));
    }

    fn copy_side(&mut self, b: Builder, side: &Side, depth: usize, mapping: &mut Mapping) {
        let (lows, highs, part) = (mapping.get_all(&side.lows), mapping.get_all(&side.highs), self.parts[depth]);
        let span = match part {
            Part::Many(span) => span,
            Part::One(value) => Span { start: value, end: b.plus(value, b.i64(1)) },
        };
        let ends = || highs.iter().chain([&span.end]);
        if lows.iter().chain([&span.start]).any(|low| ends().any(|high| is_ordered(b, *high, *low))) {
            return;
        }
        let low = tightest(span.start, &lows, |x, y| is_ordered(b, y, x), |x, y| b.max(x, y));
        let high = tightest(span.end, &highs, |x, y| is_ordered(b, x, y), |x, y| b.min(x, y));
        let mut body = |b: Builder, variable: Value| {
            let first = mapping.get(side.first);
            let counter = if side.descends { b.minus(first, variable) } else { b.minus(variable, first) };
            mapping.set_all(&[side.nest.counters()[0], side.variable], &[counter, variable]);
            self.spans.insert(variable, span);
            self.copy_block(b, side.nest.body(), depth + 1, mapping);
        };
        match part {
            Part::One(value) if [low, high] == [span.start, span.end] => body(b, value),
            Part::One(value) => {
                b.when(b.and(b.compare(Predicate::Sle, low, value), b.less(value, high)), |b| body(b, value))
            }
            Part::Many(_) if side.descends => {
                let last = b.minus(high, b.i64(1));
                let trips = b.trips(last, low, b.i64(-1), true);
                b.repeat(trips, |b, counter| body(b, b.minus(last, counter)));
            }
            Part::Many(_) => _ = b.repeat(b.trips(low, high, b.i64(1), false), |b, it| body(b, b.plus(low, it))),
        }
    }
}

/// The tightest of some bounds, spelt with as few of them as can be proved to suffice.
fn tightest(
    own: Value,
    others: &[Value],
    implies: impl Fn(Value, Value) -> bool,
    both: impl Fn(Value, Value) -> Value,
) -> Value {
    let mut kept = vec![own];
    for other in others {
        if !kept.iter().any(|known| implies(*known, *other)) {
            kept.retain(|known| !implies(*other, *known));
            kept.push(*other);
        }
    }
    kept.into_iter().reduce(both).unwrap_or(own)
}
