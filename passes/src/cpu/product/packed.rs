//! Copies a part of an operand into the order in which tiles read it, whatever its layout or however it is computed.

use hetc_dialects::par::Address;
use hetc_dialects::plan::{UNCOPIED, UNROLL};
use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use super::{keep_rolled, scratch};
use crate::analysis::effects::holds;
use crate::contraction::{Contraction, Reach};

/// The most rows of memory that are read side by side. More would evict each other where strides are powers of two.
const STREAMS: i64 = 8;

/// Consecutive positions on one axis.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: Value,
    pub count: Value,
}

/// *Panels*, each as wide as a tile and stored step by step. The last is padded, and its extra cells are dropped.
pub struct Packed<'a> {
    contraction: &'a Contraction,
    side: usize,
    width: i64,
    buffer: Value,
    shape: [Value; 3],
}

impl Span {
    pub fn whole(b: Builder, count: Value) -> Self {
        Self { first: b.i64(0), count }
    }

    /// One of the parts of this length into which `whole` is cut. The last may be shorter.
    pub fn part(b: Builder, whole: Self, number: Value, length: Value) -> Self {
        let before = b.times(number, length);
        Self { first: b.plus(whole.first, before), count: b.min(length, b.minus(whole.count, before)) }
    }

    /// The steps of this span that a tile needs, counted from its start. There may be none.
    pub fn needed(self, b: Builder, reach: &Reach) -> Self {
        let [first, end] = [reach.first_step, reach.end_step]
            .map(|step| b.min(b.max(b.minus(step, self.first), b.i64(0)), self.count));
        Self { first, count: b.max(b.minus(end, first), b.i64(0)) }
    }

    /// `body` gets each part's number and the part.
    pub fn each_part(self, b: Builder, length: Value, body: impl FnOnce(Builder, Value, Self)) {
        b.repeat(b.divide_up(self.count, length), |b, number| body(b, number, Self::part(b, self, number, length)));
    }
}

impl<'a> Packed<'a> {
    /// Has room for `length` positions, a multiple of `width`, at each of `steps`.
    pub fn new(b: Builder, contraction: &'a Contraction, side: usize, width: i64, length: Value, steps: Value) -> Self {
        let shape = [b.quotient(length, b.i64(width)), steps, b.i64(width)];
        Self { contraction, side, width, buffer: scratch(b, "packed", &shape, contraction.operand_type(side)), shape }
    }

    pub fn address(&self, panel: Value, step: Value, lane: Value) -> Address {
        Address::new(self.buffer, &[panel, step, lane], &self.shape)
    }

    pub fn fill(&self, b: Builder, batch: &[Value], positions: Span, steps: Span) {
        let fetch = |b: Builder, position, step| {
            self.contraction.operand(b, self.side, batch, b.plus(positions.first, position), b.plus(steps.first, step))
        };
        match self.contraction.operands[self.side].is_along_depth {
            true => self.transpose(b, positions.count, steps.count, fetch),
            false => self.copy(b, positions.count, steps.count, fetch),
        }
    }

    /// Gathers a vector from a few rows at each step. Beyond the edge, the last row repeats.
    fn transpose(&self, b: Builder, count: Value, steps: Value, fetch: impl Fn(Builder, Value, Value) -> Value) {
        let group = (1..=STREAMS).rfind(|lanes| self.width % lanes == 0).unwrap_or(1);
        let (width, last) = (b.i64(self.width), b.minus(count, b.i64(1)));
        b.repeat(b.divide_up(count, width), |b, panel| {
            keep_rolled(b.repeat(b.i64(self.width / group), |b, turn| {
                let lane = b.times(turn, b.i64(group));
                let first = b.plus(b.times(panel, width), lane);
                let rows: Vec<_> = (0..group).map(|row| b.min(b.plus(first, b.i64(row)), last)).collect();
                let each_step = b.repeat(steps, |b, step| {
                    let values: Vec<_> = rows.iter().map(|row| fetch(b, *row, step)).collect();
                    b.store(b.pack(&values), &self.address(panel, step, lane));
                });
                // A triangle tests each row, and seldom fails.
                match self.contraction.is_limited() && holds(each_step.op(), &[Kind::If]) {
                    true => each_step.op().set_attr(UNCOPIED, Attr::unit()),
                    false => each_step.op().set_attr(UNROLL, Attr::i64(2)),
                }
            }));
        });
    }

    /// Goes along a few steps' rows at a time. Beyond the edge there are zeros.
    fn copy(&self, b: Builder, count: Value, steps: Value, fetch: impl Fn(Builder, Value, Value) -> Value) {
        let width = b.i64(self.width);
        let (whole, rest) = (b.quotient(count, width), b.remainder(count, width));
        let line = |b: Builder, panel, step, lanes| {
            keep_rolled(b.repeat(lanes, |b, lane| {
                b.store(fetch(b, b.plus(b.times(panel, width), lane), step), &self.address(panel, step, lane));
            }));
        };
        Span::whole(b, steps).each_part(b, b.i64(STREAMS), |b, _, few| {
            b.repeat(whole, |b, panel| {
                keep_rolled(b.repeat(few.count, |b, step| line(b, panel, b.plus(few.first, step), width)));
            });
        });
        let zeros = b.zero(Type::vector(self.contraction.operand_type(self.side), self.width as usize));
        keep_rolled(b.repeat(b.select(b.equal(rest, b.i64(0)), b.i64(0), steps), |b, step| {
            b.store(zeros, &self.address(whole, step, b.i64(0)));
            line(b, whole, step, rest);
        }));
    }
}
