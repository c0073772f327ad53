//! Scalar operations. A scalar is one word that holds its bits, zero-extended.

use half::{bf16, f16};
use hetc_abi::Scalar;

pub type Unary = fn(u64) -> u64;
pub type Binary = fn(u64, u64) -> u64;
pub type Ternary = fn(u64, u64, u64) -> u64;

/// An operation on operands of one type.
#[derive(Clone, Copy)]
pub enum Operation {
    Unary(Unary),
    Binary(Binary),
    Ternary(Ternary),
}

/// The operator, comparison, built-in or atomic update of this name. Integer divisors must not be zero.
pub fn operation(name: &str, operand: Scalar) -> Option<Operation> {
    match (name, operand) {
        ("to_bits" | "from_bits", _) => Some(Operation::Unary(|bits| bits)),
        ("exchange", _) => Some(Operation::Binary(|_, new| new)),
        ("cas", _) => Some(Operation::Ternary(|old, expected, new| if old == expected { new } else { old })),
        (_, Scalar::Bool) => Integer::<1, false>::operation(name),
        (_, Scalar::I8) => Integer::<8, true>::operation(name),
        (_, Scalar::I16) => Integer::<16, true>::operation(name),
        (_, Scalar::I32) => Integer::<32, true>::operation(name),
        (_, Scalar::I64) => Integer::<64, true>::operation(name),
        (_, Scalar::U8) => Integer::<8, false>::operation(name),
        (_, Scalar::U16) => Integer::<16, false>::operation(name),
        (_, Scalar::U32) => Integer::<32, false>::operation(name),
        (_, Scalar::U64) => Integer::<64, false>::operation(name),
        (_, Scalar::F16) => f16::operation(name),
        (_, Scalar::Bf16) => bf16::operation(name),
        (_, Scalar::F32) => f32::operation(name),
        (_, Scalar::F64) => f64::operation(name),
    }
}

/// The source's `as`.
pub fn cast(bits: u64, from: Scalar, to: Scalar) -> u64 {
    let mask = u64::MAX >> (64 - 8 * to.bytes());
    let value = match from.float_value(bits) {
        Some(value) if to.is_float() => value,
        Some(value) if to.is_signed() => {
            let highest = (mask >> 1) as i64;
            return (value as i64).clamp(!highest, highest) as u64 & mask;
        }
        Some(value) => return (value as u64).min(mask),
        None if to == Scalar::F64 => from.integer_value(bits) as f64,
        None if to.is_float() => sticky_f64(from.integer_value(bits)),
        None => return from.integer_value(bits) as u64 & mask,
    };
    match to {
        Scalar::F16 => f16::from_f32(sticky_f32(value)).to_bits().into(),
        Scalar::Bf16 => bf16::from_f32(sticky_f32(value)).to_bits().into(),
        Scalar::F32 => f32::encode(value),
        _ => f64::encode(value),
    }
}

/// Rounds to odd: the last bit records any loss, so that rounding again to a narrower type gives what one
/// rounding would.
fn sticky_f32(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}

/// As [`sticky_f32`], for an integer of at most 64 bits.
fn sticky_f64(value: i128) -> f64 {
    let spare_bits = u64::BITS - f64::MANTISSA_DIGITS;
    let size = value.unsigned_abs() as u64;
    let exact = size >> f64::MANTISSA_DIGITS == 0 || size.trailing_zeros() >= spare_bits;
    let size = if exact { size } else { ((size >> spare_bits) | 1) << spare_bits };
    if value < 0 { -(size as f64) } else { size as f64 }
}

struct Integer<const BITS: u32, const SIGNED: bool>;

impl<const BITS: u32, const SIGNED: bool> Integer<BITS, SIGNED> {
    const UNUSED: u32 = 64 - BITS;

    fn wrap(bits: u64) -> u64 {
        bits & (u64::MAX >> Self::UNUSED)
    }

    fn value(bits: u64) -> i128 {
        if SIGNED { ((bits << Self::UNUSED) as i64 >> Self::UNUSED).into() } else { bits.into() }
    }

    fn min(a: u64, b: u64) -> u64 {
        if Self::value(a) < Self::value(b) { a } else { b }
    }

    fn max(a: u64, b: u64) -> u64 {
        if Self::value(a) > Self::value(b) { a } else { b }
    }

    fn operation(name: &str) -> Option<Operation> {
        use Operation::{Binary, Ternary, Unary};
        Some(match name {
            "neg" => Unary(|a| Self::wrap(a.wrapping_neg())),
            "not" => Unary(|a| Self::wrap(!a)),
            "abs" => Unary(|a| Self::wrap(Self::value(a).unsigned_abs() as u64)),
            "popcount" => Unary(|a| a.count_ones().into()),
            "leading_zeros" => Unary(|a| (a.leading_zeros() - Self::UNUSED).into()),
            "trailing_zeros" => Unary(|a| a.trailing_zeros().min(BITS).into()),
            "reverse_bits" => Unary(|a| a.reverse_bits() >> Self::UNUSED),
            "mul_hi" => Binary(|a, b| Self::wrap((Self::value(a).wrapping_mul(Self::value(b)) >> BITS) as u64)),
            "add" => Binary(|a, b| Self::wrap(a.wrapping_add(b))),
            "sub" => Binary(|a, b| Self::wrap(a.wrapping_sub(b))),
            "mul" => Binary(|a, b| Self::wrap(a.wrapping_mul(b))),
            "div" => Binary(|a, b| Self::wrap((Self::value(a) / Self::value(b)) as u64)),
            "rem" => Binary(|a, b| Self::wrap((Self::value(a) % Self::value(b)) as u64)),
            "and" => Binary(|a, b| a & b),
            "or" => Binary(|a, b| a | b),
            "xor" => Binary(|a, b| a ^ b),
            "shl" => Binary(|a, b| Self::wrap(a << (b % u64::from(BITS)))),
            "shr" => Binary(|a, b| Self::wrap((Self::value(a) >> (b % u64::from(BITS))) as u64)),
            "eq" => Binary(|a, b| (a == b).into()),
            "ne" => Binary(|a, b| (a != b).into()),
            "lt" => Binary(|a, b| (Self::value(a) < Self::value(b)).into()),
            "le" => Binary(|a, b| (Self::value(a) <= Self::value(b)).into()),
            "gt" => Binary(|a, b| (Self::value(a) > Self::value(b)).into()),
            "ge" => Binary(|a, b| (Self::value(a) >= Self::value(b)).into()),
            "min" => Binary(Self::min),
            "max" => Binary(Self::max),
            "clamp" => Ternary(|x, low, high| Self::min(Self::max(x, low), high)),
            _ => return None,
        })
    }
}

/// Every float computes in `f64`. That has over twice the digits of `f32`, so `+ - * /` and `sqrt` still round as
/// if once.
trait Float {
    fn decode(bits: u64) -> f64;

    /// Rounds an operation's result: to `f32` first, for a type that is narrower.
    fn encode(value: f64) -> u64;

    fn fused(a: f64, b: f64, c: f64) -> f64 {
        libm::fmaf(a as f32, b as f32, c as f32).into()
    }

    fn operation(name: &str) -> Option<Operation> {
        macro_rules! unary {
            ($function:expr) => {
                Operation::Unary(|a| Self::encode($function(Self::decode(a))))
            };
        }
        macro_rules! binary {
            ($function:expr) => {
                Operation::Binary(|a, b| Self::encode($function(Self::decode(a), Self::decode(b))))
            };
        }
        macro_rules! ternary {
            ($function:expr) => {
                Operation::Ternary(|a, b, c| Self::encode($function(Self::decode(a), Self::decode(b), Self::decode(c))))
            };
        }
        macro_rules! comparison {
            ($operator:tt) => {
                Operation::Binary(|a, b| (Self::decode(a) $operator Self::decode(b)).into())
            };
        }
        Some(match name {
            "neg" => unary!(std::ops::Neg::neg),
            "abs" => unary!(f64::abs),
            "sqrt" => unary!(f64::sqrt),
            "rsqrt" => unary!(reciprocal_root),
            "exp" => unary!(libm::exp),
            "exp2" => unary!(libm::exp2),
            "log" => unary!(libm::log),
            "log2" => unary!(libm::log2),
            "sin" => unary!(libm::sin),
            "cos" => unary!(libm::cos),
            "tan" => unary!(libm::tan),
            "asin" => unary!(libm::asin),
            "acos" => unary!(libm::acos),
            "atan" => unary!(libm::atan),
            "tanh" => unary!(libm::tanh),
            "erf" => unary!(libm::erf),
            "erfc" => unary!(libm::erfc),
            "log1p" => unary!(libm::log1p),
            "expm1" => unary!(libm::expm1),
            "floor" => unary!(f64::floor),
            "ceil" => unary!(f64::ceil),
            "round" => unary!(f64::round),
            "trunc" => unary!(f64::trunc),
            "is_nan" => Operation::Unary(|a| Self::decode(a).is_nan().into()),
            "add" => binary!(std::ops::Add::add),
            "sub" => binary!(std::ops::Sub::sub),
            "mul" => binary!(std::ops::Mul::mul),
            "div" => binary!(std::ops::Div::div),
            "rem" => binary!(libm::fmod),
            "pow" => binary!(libm::pow),
            "atan2" => binary!(libm::atan2),
            "min" => binary!(f64::min),
            "max" => binary!(f64::max),
            "eq" => comparison!(==),
            "ne" => comparison!(!=),
            "lt" => comparison!(<),
            "le" => comparison!(<=),
            "gt" => comparison!(>),
            "ge" => comparison!(>=),
            "fma" => ternary!(Self::fused),
            "clamp" => ternary!(clamp),
            _ => return None,
        })
    }
}

fn reciprocal_root(x: f64) -> f64 {
    x.sqrt().recip()
}

fn clamp(x: f64, low: f64, high: f64) -> f64 {
    x.max(low).min(high)
}

impl Float for f64 {
    fn decode(bits: u64) -> f64 {
        f64::from_bits(bits)
    }

    fn encode(value: f64) -> u64 {
        value.to_bits()
    }

    fn fused(a: f64, b: f64, c: f64) -> f64 {
        libm::fma(a, b, c)
    }
}

impl Float for f32 {
    fn decode(bits: u64) -> f64 {
        f32::from_bits(bits as u32).into()
    }

    fn encode(value: f64) -> u64 {
        (value as f32).to_bits().into()
    }
}

macro_rules! half_float {
    ($type:ty) => {
        impl Float for $type {
            fn decode(bits: u64) -> f64 {
                Self::from_bits(bits as u16).into()
            }

            fn encode(value: f64) -> u64 {
                Self::from_f32(value as f32).to_bits().into()
            }
        }
    };
}

half_float!(f16);
half_float!(bf16);
