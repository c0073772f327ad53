//! Het's arithmetic at compile time.
//!
//! Each operation takes the type that it works in. `None` is the type of a constant that adapts: its
//! integers are exact and its floats are `f64`.

mod convert;
mod decimal;
mod math;

pub use hetc_dialects::code::{Binary, Comparison, Unary};
pub use math::Math;

use std::cmp::Ordering;

use hetc_abi::Scalar;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Also a `bool`, as 0 or 1.
    Integer(i128),
    /// Keeps enough of a literal's exact value to convert it once, since rounding `double` again can differ.
    Float {
        double: f64,
        single: f32,
        /// How the exact value compares with `single`.
        excess: Ordering,
        /// The integer part of the exact magnitude, saturated.
        whole: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    ZeroDivisor,
    /// An exact integer outgrew 128 bits.
    Overflow,
    /// The operands do not suit the operation, which type checking has reported.
    IllTyped,
}

impl Number {
    pub fn float(double: f64) -> Self {
        let single = double as f32;
        let excess = double.partial_cmp(&single.into()).unwrap_or(Ordering::Equal);
        Self::Float { double, single, excess, whole: double.abs() as u64 }
    }

    pub fn truth(value: bool) -> Self {
        Self::Integer(value.into())
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Integer(value) => Self::Integer(value.saturating_neg()),
            Self::Float { double, single, excess, whole } => {
                Self::Float { double: -double, single: -single, excess: excess.reverse(), whole }
            }
        }
    }

    pub fn unary(self, operator: Unary, ty: Option<Scalar>) -> Result<Self, Fault> {
        let result = match (operator, self) {
            (Unary::Neg, Self::Integer(value)) => Self::Integer(value.checked_neg().ok_or(Fault::Overflow)?),
            (Unary::Neg, _) => self.negated(),
            (Unary::Not, Self::Integer(value)) => Self::Integer(!value),
            (Unary::Not, _) => return Err(Fault::IllTyped),
        };
        Ok(result.rounded(ty))
    }

    pub fn binary(self, operator: Binary, rhs: Self, ty: Option<Scalar>) -> Result<Self, Fault> {
        let result = match (self, rhs) {
            (Self::Integer(lhs), Self::Integer(rhs)) => Self::Integer(on_integers(operator, lhs, rhs, ty)?),
            (Self::Float { double: lhs, .. }, Self::Float { double: rhs, .. }) => {
                Self::float(on_floats(operator, lhs, rhs)?)
            }
            _ => return Err(Fault::IllTyped),
        };
        Ok(result.rounded(ty))
    }

    pub fn compare(self, comparison: Comparison, rhs: Self) -> Result<Self, Fault> {
        let order = match (self, rhs) {
            (Self::Integer(lhs), Self::Integer(rhs)) => lhs.partial_cmp(&rhs),
            (Self::Float { double: lhs, .. }, Self::Float { double: rhs, .. }) => lhs.partial_cmp(&rhs),
            _ => return Err(Fault::IllTyped),
        };
        Ok(Self::truth(order.map_or(comparison == Comparison::Ne, |order| match comparison {
            Comparison::Eq => order.is_eq(),
            Comparison::Ne => order.is_ne(),
            Comparison::Lt => order.is_lt(),
            Comparison::Le => order.is_le(),
            Comparison::Gt => order.is_gt(),
            Comparison::Ge => order.is_ge(),
        })))
    }
}

fn on_integers(operator: Binary, lhs: i128, rhs: i128, ty: Option<Scalar>) -> Result<i128, Fault> {
    let count = match ty {
        Some(ty) => Some(rhs.rem_euclid(8 * i128::from(ty.bytes())) as u32),
        None => u32::try_from(rhs).ok(),
    };
    let result = match operator {
        Binary::Div | Binary::Rem if rhs == 0 => return Err(Fault::ZeroDivisor),
        Binary::Add => lhs.checked_add(rhs),
        Binary::Sub => lhs.checked_sub(rhs),
        Binary::Mul if ty.is_some() => Some(lhs.wrapping_mul(rhs)),
        Binary::Mul => lhs.checked_mul(rhs),
        Binary::Div => lhs.checked_div(rhs),
        Binary::Rem => lhs.checked_rem(rhs),
        Binary::And => Some(lhs & rhs),
        Binary::Or => Some(lhs | rhs),
        Binary::Xor => Some(lhs ^ rhs),
        Binary::Shl => count.and_then(|count| lhs.checked_mul(2_i128.checked_pow(count)?)),
        Binary::Shr => count.map(|count| lhs >> count.min(127)),
    };
    result.ok_or(Fault::Overflow)
}

/// An `f64` has so many more bits than an `f32` that rounding these results again is harmless.
fn on_floats(operator: Binary, lhs: f64, rhs: f64) -> Result<f64, Fault> {
    Ok(match operator {
        Binary::Add => lhs + rhs,
        Binary::Sub => lhs - rhs,
        Binary::Mul => lhs * rhs,
        Binary::Div => lhs / rhs,
        Binary::Rem => libm::fmod(lhs, rhs),
        _ => return Err(Fault::IllTyped),
    })
}
