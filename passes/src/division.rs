//! Float division by a divisor that is known early, or that many quotients share.
//!
//! With the correctly rounded reciprocal, three operations give the correctly rounded quotient (Brisebarre, Muller and
//! Raina, "Accelerating correctly rounded floating-point division when the divisor is known in advance"). That needs
//! moderate exponents, so other cases get an ordinary division.

use hetc_dialects::{Builder, FloatPredicate, Kind, Op, Value};

/// Whether the operation is such a division. Some devices round a fused multiply and add twice, so strict code has none.
pub fn suits(op: Op, strict_float: bool) -> bool {
    op.kind() == Kind::DivF && op.result(0).ty().bits() >= 32 && !strict_float
}

/// It is zero if the divisor is extreme.
pub fn reciprocal(b: Builder, divisor: Value) -> Value {
    let exact = b.binary(Kind::DivF, power_of_two(b, divisor, 0), divisor);
    b.select(is_moderate(b, divisor), exact, b.zero(divisor.ty()))
}

/// The quotient, and whether it is right.
pub fn quick(b: Builder, dividend: Value, divisor: Value, reciprocal: Value) -> [Value; 2] {
    let (fma, zero) = (|x, y, z| b.value(Kind::Fma, &[x, y, z], divisor.ty(), &[]), b.zero(divisor.ty()));
    let guess = b.binary(Kind::MulF, dividend, reciprocal);
    let quotient = fma(fma(b.unary(Kind::NegF, divisor), guess, dividend), reciprocal, guess);
    // The correction would lose a zero's sign.
    let is_zero = b.compare_floats(FloatPredicate::Oeq, dividend, zero);
    let is_exact = b.and(is_zero, b.compare_floats(FloatPredicate::Une, reciprocal, zero));
    [b.select(is_zero, guess, quotient), b.or(is_exact, is_moderate(b, guess))]
}

/// Each dividend comes with whether its quotient matters.
pub fn quotients(b: Builder, dividends: &[[Value; 2]], divisor: Value, reciprocal: Value) -> Vec<Value> {
    let attempts: Vec<_> = dividends.iter().map(|[dividend, _]| quick(b, *dividend, divisor, reciprocal)).collect();
    let are_right =
        attempts.iter().zip(dividends).map(|([_, is_right], [_, matters])| b.or(*is_right, b.invert(*matters)));
    b.branch(b.all(are_right), |b, are_right| match are_right {
        true => attempts.iter().map(|[quotient, _]| *quotient).collect(),
        false => dividends.iter().map(|[dividend, _]| b.binary(Kind::DivF, *dividend, divisor)).collect(),
    })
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
