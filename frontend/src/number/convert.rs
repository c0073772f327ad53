//! Conversions between scalar types, and to and from their bits.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use half::{bf16, f16};
use hetc_abi::Scalar;

use super::Number;

impl Number {
    /// The language's `as`.
    pub fn cast(self, to: Scalar) -> Self {
        match (self, to) {
            (Self::Integer(value), Scalar::F64) => Self::float(value as f64),
            (Self::Integer(value), _) if to.is_float() => {
                let single = value as f32;
                narrow(single, value.cmp(&(single as i128)), to)
            }
            (Self::Integer(value), _) => {
                let range = Self::range_of(to);
                let count = range.end() - range.start() + 1;
                Self::Integer(value.wrapping_sub(*range.start()).rem_euclid(count) + range.start())
            }
            (Self::Float { double, .. }, Scalar::F64) => Self::float(double),
            (Self::Float { single, excess, .. }, _) if to.is_float() => narrow(single, excess, to),
            (Self::Float { double, whole, .. }, _) => {
                let truncated = if double < 0.0 { -i128::from(whole) } else { whole.into() };
                Self::Integer(truncated.clamp(*Self::range_of(to).start(), *Self::range_of(to).end()))
            }
        }
    }

    /// A literal in the type that it takes, unless it does not fit.
    pub fn adapt(self, to: Scalar) -> Option<Self> {
        let adapted = self.cast(to);
        let fits = match (self, adapted) {
            (Self::Float { double: exact, .. }, Self::Float { double, .. }) => double.is_finite() == exact.is_finite(),
            _ => adapted == self,
        };
        fits.then_some(adapted)
    }

    /// The bits of a number that has the type `ty`, extended with zeros.
    pub fn to_bits(self, ty: Scalar) -> u64 {
        match (self, ty) {
            (Self::Integer(value), _) => value as u64 & (u64::MAX >> (64 - 8 * ty.bytes())),
            (Self::Float { single, .. }, Scalar::F16) => f16::from_f32(single).to_bits().into(),
            (Self::Float { single, .. }, Scalar::Bf16) => bf16::from_f32(single).to_bits().into(),
            (Self::Float { single, .. }, Scalar::F32) => single.to_bits().into(),
            (Self::Float { double, .. }, _) => double.to_bits(),
        }
    }

    pub(super) fn from_bits(bits: u64, float: Scalar) -> Self {
        Self::float(match float {
            Scalar::F16 => f16::from_bits(bits as u16).into(),
            Scalar::Bf16 => bf16::from_bits(bits as u16).into(),
            Scalar::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        })
    }

    /// An operation's wide result in its type. A half-width float goes by way of `f32`.
    pub(super) fn rounded(self, ty: Option<Scalar>) -> Self {
        match ty {
            Some(half @ (Scalar::F16 | Scalar::Bf16)) => self.cast(Scalar::F32).cast(half),
            Some(ty) => self.cast(ty),
            None => self,
        }
    }

    /// The least and the greatest finite value of a type.
    pub fn limits_of(ty: Scalar) -> [Self; 2] {
        let greatest = Self::float(match ty {
            Scalar::F16 => f16::MAX.into(),
            Scalar::Bf16 => bf16::MAX.into(),
            Scalar::F32 => f32::MAX.into(),
            Scalar::F64 => f64::MAX,
            _ => return [*Self::range_of(ty).start(), *Self::range_of(ty).end()].map(Self::Integer),
        });
        [greatest.negated(), greatest]
    }

    /// The values of an integer type or of `bool`.
    pub fn range_of(ty: Scalar) -> RangeInclusive<i128> {
        let count = if ty == Scalar::Bool { 2 } else { 1 << (8 * ty.bytes()) };
        if ty.is_signed() { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
    }
}

/// Rounds to a float of at most 32 bits, given the nearest `f32` and how the exact value compares with it.
/// Moving an inexact value to the odd neighbour keeps the second rounding from seeing a false tie.
fn narrow(nearest: f32, exact: Ordering, to: Scalar) -> Number {
    let odd = match exact {
        Ordering::Less if nearest.to_bits() & 1 == 0 => nearest.next_down(),
        Ordering::Greater if nearest.to_bits() & 1 == 0 => nearest.next_up(),
        _ => nearest,
    };
    Number::float(match to {
        Scalar::F16 => f16::from_f32(odd).into(),
        Scalar::Bf16 => bf16::from_f32(odd).into(),
        _ => nearest.into(),
    })
}
