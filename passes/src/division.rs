//! Float division by a divisor that is known early, or that many quotients share.
//!
//! With the correctly rounded reciprocal, three operations give the correctly rounded quotient (Brisebarre, Muller and
//! Raina, "Accelerating correctly rounded floating-point division when the divisor is known in advance"). That needs
//! moderate exponents, so other cases get an ordinary division.

use std::cell::Cell;

use hetc_dialects::{Block, Builder, FloatPredicate, Kind, Op, Value};

/// The greatest exponents of moderate numbers, in `f32` and `f64`. A product of two of them has a normal remainder.
const ATTEMPT_EXPONENTS: [i32; 2] = [30, 400];
const INVERSE_EXPONENTS: [i32; 2] = [39, 450];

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
    b.binary(Kind::DivF, float(b, divisor, 1.0), divisor)
}

/// A reciprocal that is NaN unless the divisor is moderate.
pub fn inverse(b: Builder, divisor: Value) -> Value {
    b.select(is_moderate(b, divisor, INVERSE_EXPONENTS), reciprocal(b, divisor), float(b, divisor, f64::NAN))
}

/// The quotient by an [`inverse`], and whether it is sure to be right.
pub fn quotient(b: Builder, dividend: Value, divisor: Value, inverse: Value) -> (Value, Value) {
    let (guess, quotient) = guess_and_correct(b, [dividend, divisor, inverse]);
    (quotient, is_moderate(b, guess, INVERSE_EXPONENTS))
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
        let (guess, quotient) = guess_and_correct(b, [dividend, divisor, reciprocal]);
        let is_zero = b.compare_floats(FloatPredicate::Oeq, dividend, b.zero(divisor.ty()));
        let suits = |value| is_moderate(b, value, ATTEMPT_EXPONENTS);
        let is_right = b.and(suits(divisor), b.or(is_zero, suits(guess)));
        self.are_right.set(b.and(self.are_right.get(), b.or(is_right, b.invert(matters))));
        // The correction would lose a zero's sign.
        b.select(is_zero, guess, quotient)
    }
}

fn guess_and_correct(b: Builder, [dividend, divisor, reciprocal]: [Value; 3]) -> (Value, Value) {
    let fma = |x, y, z| b.value(Kind::Fma, &[x, y, z], divisor.ty(), &[]);
    let guess = b.binary(Kind::MulF, dividend, reciprocal);
    (guess, fma(fma(b.unary(Kind::NegF, divisor), guess, dividend), reciprocal, guess))
}

fn is_moderate(b: Builder, value: Value, exponents: [i32; 2]) -> Value {
    let (limit, size) = (exponents[usize::from(value.ty().bits() == 64)], b.unary(Kind::AbsF, value));
    let [least, most] = [-limit, limit].map(|exponent| float(b, value, 2f64.powi(exponent)));
    b.and(b.compare_floats(FloatPredicate::Ogt, size, least), b.compare_floats(FloatPredicate::Olt, size, most))
}

fn float(b: Builder, like: Value, value: f64) -> Value {
    b.constant(like.ty(), if like.ty().bits() == 64 { value.to_bits() } else { (value as f32).to_bits().into() })
}
