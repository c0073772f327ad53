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

/// Each dividend comes with whether its quotient matters.
pub fn quotients(b: Builder, dividends: &[[Value; 2]], divisor: Value, reciprocal: Value) -> Vec<Value> {
    let (fma, mut are_right) = (|x, y, z| b.value(Kind::Fma, &[x, y, z], divisor.ty(), &[]), b.bool(true));
    let quick = |[dividend, matters]: &[Value; 2]| {
        let guess = b.binary(Kind::MulF, *dividend, reciprocal);
        are_right = b.and(are_right, b.or(is_moderate(b, guess), b.invert(*matters)));
        fma(fma(b.unary(Kind::NegF, divisor), guess, *dividend), reciprocal, guess)
    };
    let quick: Vec<_> = dividends.iter().map(quick).collect();
    b.branch(are_right, |b, are_right| match are_right {
        true => quick.clone(),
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
