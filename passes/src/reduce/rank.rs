//! A *rank* is a signed integer of 32 or 64 bits that is greater for a better value, whatever the value's type.

use hetc_abi::Scalar;
use hetc_dialects::{Builder, FloatPredicate, Kind, Type, Value};

use crate::analysis::accumulator::Extreme;

/// The two zeros have one rank. That of a NaN means nothing.
pub fn rank(b: Builder, value: Value, is_minimum: bool, is_unsigned: bool) -> Value {
    let ty = word(value.ty());
    if value.ty().is_float() {
        let bits = b.convert(Kind::Bitcast, widen(b, value), ty);
        let magnitude = b.and(bits, b.invert(least(b, ty)));
        let sides = [magnitude, b.minus(b.zero(ty), magnitude)];
        return b.select(b.less(bits, b.zero(ty)), sides[usize::from(!is_minimum)], sides[usize::from(is_minimum)]);
    }
    let signed = match is_unsigned {
        true => b.binary(Kind::XorI, b.convert(Kind::ExtUI, value, ty), least(b, ty)),
        false => b.convert(Kind::ExtSI, value, ty),
    };
    if is_minimum { b.invert(signed) } else { signed }
}

/// The float that has a rank. Its zero is positive.
pub fn float_of(b: Builder, rank: Value, is_minimum: bool, ty: Type) -> Value {
    let negated = b.minus(b.zero(rank.ty()), rank);
    let (signed, opposite) = if is_minimum { (negated, rank) } else { (rank, negated) };
    let bits = b.select(b.less(signed, b.zero(rank.ty())), b.or(opposite, least(b, rank.ty())), signed);
    b.convert(Kind::TruncF, b.convert(Kind::Bitcast, bits, wide_float(ty)), ty)
}

/// The integer of at least 32 bits that holds a value.
pub fn word(ty: Type) -> Type {
    Type::int(ty.bits().max(32))
}

pub fn wide_float(ty: Type) -> Type {
    if ty.bits() < 32 { Type::scalar(Scalar::F32) } else { ty }
}

pub fn widen(b: Builder, float: Value) -> Value {
    b.convert(Kind::ExtF, float, wide_float(float.ty()))
}

/// The least signed integer, which as a float's bits is -0.
pub fn least(b: Builder, ty: Type) -> Value {
    b.constant(ty, 1 << (ty.bits() - 1))
}

/// The infinity that every number beats.
pub fn farthest(b: Builder, extreme: Extreme, ty: Type) -> Value {
    let infinity = if extreme.is_minimum { f32::INFINITY } else { f32::NEG_INFINITY };
    let single = b.constant(Type::scalar(Scalar::F32), infinity.to_bits().into());
    b.convert(if ty.bits() < 32 { Kind::TruncF } else { Kind::ExtF }, single, ty)
}

pub fn is_nan(b: Builder, value: Value) -> Value {
    b.compare_floats(FloatPredicate::Une, value, value)
}

pub fn is_negative_zero(b: Builder, value: Value) -> Value {
    let ty = Type::int(value.ty().bits());
    b.equal(b.convert(Kind::Bitcast, value, ty), least(b, ty))
}
