//! Divides by a float whose inverse is at hand, with three dependent operations in place of about fifteen.
//!
//! One correction of the product by its exact remainder gives the correctly rounded quotient (Markstein; Brisebarre,
//! Muller and Raina), provided that nothing overflows or underflows and that the dividend is not a zero.

use hetc_dialects::{Builder, FloatPredicate, Kind, Type, Value};

/// It is NaN if the divisor is too large or too small.
pub fn inverse(b: Builder, divisor: Value) -> Value {
    let [one, nan] = [1.0, f64::NAN].map(|value| float(b, divisor.ty(), value));
    b.select(is_moderate(b, divisor), b.binary(Kind::DivF, one, divisor), nan)
}

/// The quotient, and whether it is sure to be right.
pub fn quotient(b: Builder, dividend: Value, divisor: Value, inverse: Value) -> (Value, Value) {
    let fma = |x, y, z| b.value(Kind::Fma, &[x, y, z], dividend.ty(), &[]);
    let near = b.binary(Kind::MulF, dividend, inverse);
    let remainder = fma(b.unary(Kind::NegF, divisor), near, dividend);
    (fma(remainder, inverse, near), is_moderate(b, near))
}

/// A product of two such numbers has a normal remainder.
fn is_moderate(b: Builder, value: Value) -> Value {
    let (size, power) = (b.unary(Kind::AbsF, value), if value.ty().bits() == 32 { 39 } else { 450 });
    let [least, most] = [-power, power].map(|power| float(b, value.ty(), 2f64.powi(power)));
    b.and(b.compare_floats(FloatPredicate::Olt, least, size), b.compare_floats(FloatPredicate::Olt, size, most))
}

fn float(b: Builder, ty: Type, value: f64) -> Value {
    b.constant(ty, if ty.bits() == 32 { (value as f32).to_bits().into() } else { value.to_bits() })
}
