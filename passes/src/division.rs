//! Float division by a divisor that is known early, or that many quotients share.
//!
//! With the correctly rounded reciprocal, three operations give the correctly rounded quotient (Brisebarre, Muller and
//! Raina, "Accelerating correctly rounded floating-point division when the divisor is known in advance"). That needs
//! moderate exponents, so other cases get an ordinary division.

use std::cell::Cell;

use hetc_dialects::{Block, Builder, FloatPredicate, Kind, Op, Value};

/// Builds quick divisions in one block, and notes whether all were right.
pub struct Attempt {
    block: Block,
    are_right: Cell<Value>,
}

/// Whether the operation is such a division. Some devices round a fused multiply and add twice, so strict code has none.
pub fn suits(op: Op, strict_float: bool) -> bool {
    op.kind() == Kind::DivF && op.result(0).ty().bits() >= 32 && !strict_float
}

pub fn reciprocal(b: Builder, divisor: Value) -> Value {
    b.binary(Kind::DivF, power_of_two(b, divisor, 0), divisor)
}

/// Builds some arithmetic with quick divisions, and again without them for when one was wrong.
pub fn attempt(b: Builder, build: impl Fn(Builder, Option<&Attempt>) -> Vec<Value>) -> Vec<Value> {
    let attempt = Attempt { block: b.block(), are_right: Cell::new(b.bool(true)) };
    let (quick, are_right) = (build(b, Some(&attempt)), attempt.are_right.get());
    if are_right.is_constant() {
        return quick;
    }
    b.branch(are_right, |b, are_right| if are_right { quick.clone() } else { build(b, None) })
}

impl Attempt {
    pub fn can_divide(&self, b: Builder) -> bool {
        b.block() == self.block
    }

    pub fn divide(&self, b: Builder, [dividend, divisor, reciprocal]: [Value; 3], matters: Value) -> Value {
        let fma = |x, y, z| b.value(Kind::Fma, &[x, y, z], divisor.ty(), &[]);
        let guess = b.binary(Kind::MulF, dividend, reciprocal);
        let quotient = fma(fma(b.unary(Kind::NegF, divisor), guess, dividend), reciprocal, guess);
        let is_zero = b.compare_floats(FloatPredicate::Oeq, dividend, b.zero(divisor.ty()));
        let is_right = b.and(is_moderate(b, divisor), b.or(is_zero, is_moderate(b, guess)));
        self.are_right.set(b.and(self.are_right.get(), b.or(is_right, b.invert(matters))));
        // The correction would lose a zero's sign.
        b.select(is_zero, guess, quotient)
    }
}

fn is_moderate(b: Builder, value: Value) -> Value {
    let (limit, size) = (if value.ty().bits() == 64 { 400 } else { 30 }, b.unary(Kind::AbsF, value));
    let [least, most] = [-limit, limit].map(|exponent| power_of_two(b, value, exponent));
    b.and(b.compare_floats(FloatPredicate::Ogt, size, least), b.compare_floats(FloatPredicate::Olt, size, most))
}

fn power_of_two(b: Builder, like: Value, exponent: i32) -> Value {
    let power = 2f64.powi(exponent);
    b.constant(like.ty(), if like.ty().bits() == 64 { power.to_bits() } else { (power as f32).to_bits().into() })
}
