//! The built-in functions of scalars.

use hetc_abi::Scalar;

use super::{Fault, Number};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Math {
    Abs, Min, Max, Clamp,
    Sqrt, Rsqrt, Exp, Exp2, Log, Log2, Pow, Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Tanh, Erf,
    Log1p, Expm1, Erfc,
    Floor, Ceil, Round, Trunc, Fma, IsNan,
    Popcount, LeadingZeros, TrailingZeros, ReverseBits, MulHi,
    ToBits, FromBits(Scalar),
}

impl Math {
    pub fn arity(self) -> usize {
        match self {
            Self::Clamp | Self::Fma => 3,
            Self::Min | Self::Max | Self::Pow | Self::Atan2 | Self::MulHi => 2,
            _ => 1,
        }
    }

    /// Whether the bundled library implements it, as no device does well enough.
    pub fn is_in_library(self) -> bool {
        use Math::*;
        matches!(self, Exp | Exp2 | Expm1 | Log | Log2 | Log1p | Pow | Tanh | Erf | Erfc)
            || matches!(self, Rsqrt | Round | Sin | Cos | Tan | Asin | Acos | Atan | Atan2)
    }

    /// `ty` is the type of the inputs.
    pub fn apply(self, inputs: &[Number], ty: Option<Scalar>) -> Result<Number, Fault> {
        let (mut integers, mut floats) = (Vec::new(), Vec::new());
        for input in inputs {
            match *input {
                Number::Integer(value) => integers.push(value),
                Number::Float { double, .. } => floats.push(double),
            }
        }
        Ok(match (self, &integers[..], &floats[..]) {
            (Self::IsNan, [], [x]) => Number::truth(x.is_nan()),
            (Self::ToBits, [], [_]) => Number::Integer(inputs[0].to_bits(ty.unwrap_or(Scalar::F64)).into()),
            (Self::FromBits(float), &[bits], []) => Number::from_bits(bits as u64, float),
            (_, _, []) => Number::Integer(self.on_integers(&integers, ty.unwrap_or(Scalar::I64))?).rounded(ty),
            _ => Number::float(self.on_floats(&floats, ty.unwrap_or(Scalar::F64))?).rounded(ty),
        })
    }

    fn on_integers(self, inputs: &[i128], ty: Scalar) -> Result<i128, Fault> {
        let width = 8 * ty.bytes() as u32;
        let bits = |value| Number::Integer(value).to_bits(ty);
        let value = |bits: u64| ty.integer_value(bits);
        Ok(match (self, inputs) {
            (Self::Abs, &[x]) => x.checked_abs().ok_or(Fault::Overflow)?,
            (Self::Min, &[x, y]) => x.min(y),
            (Self::Max, &[x, y]) => x.max(y),
            (Self::Clamp, &[x, low, high]) => x.max(low).min(high),
            (Self::Popcount, &[x]) => bits(x).count_ones().into(),
            (Self::LeadingZeros, &[x]) => (bits(x).leading_zeros() - (64 - width)).into(),
            (Self::TrailingZeros, &[x]) => bits(x).trailing_zeros().min(width).into(),
            (Self::ReverseBits, &[x]) => value(bits(x).reverse_bits() >> (64 - width)),
            (Self::MulHi, &[x, y]) => value(bits(value(bits(x)).wrapping_mul(value(bits(y))) >> width)),
            _ => return Err(Fault::IllTyped),
        })
    }

    /// Uses `libm` so that a constant has the same bits on every host.
    fn on_floats(self, inputs: &[f64], ty: Scalar) -> Result<f64, Fault> {
        Ok(match (self, inputs) {
            (Self::Abs, &[x]) => x.abs(),
            (Self::Min, &[x, y]) => x.min(y),
            (Self::Max, &[x, y]) => x.max(y),
            (Self::Clamp, &[x, low, high]) => x.max(low).min(high),
            (Self::Sqrt, &[x]) => x.sqrt(),
            (Self::Rsqrt, &[x]) => x.sqrt().recip(),
            (Self::Exp, &[x]) => libm::exp(x),
            (Self::Exp2, &[x]) => libm::exp2(x),
            (Self::Log, &[x]) => libm::log(x),
            (Self::Log2, &[x]) => libm::log2(x),
            (Self::Pow, &[x, y]) => libm::pow(x, y),
            (Self::Sin, &[x]) => libm::sin(x),
            (Self::Cos, &[x]) => libm::cos(x),
            (Self::Tan, &[x]) => libm::tan(x),
            (Self::Asin, &[x]) => libm::asin(x),
            (Self::Acos, &[x]) => libm::acos(x),
            (Self::Atan, &[x]) => libm::atan(x),
            (Self::Atan2, &[y, x]) => libm::atan2(y, x),
            (Self::Tanh, &[x]) => libm::tanh(x),
            (Self::Erf, &[x]) => libm::erf(x),
            (Self::Log1p, &[x]) => libm::log1p(x),
            (Self::Expm1, &[x]) => libm::expm1(x),
            (Self::Erfc, &[x]) => libm::erfc(x),
            (Self::Floor, &[x]) => x.floor(),
            (Self::Ceil, &[x]) => x.ceil(),
            (Self::Round, &[x]) => x.round(),
            (Self::Trunc, &[x]) => x.trunc(),
            (Self::Fma, &[x, y, z]) if ty == Scalar::F64 => libm::fma(x, y, z),
            (Self::Fma, &[x, y, z]) => libm::fmaf(x as f32, y as f32, z as f32).into(),
            _ => return Err(Fault::IllTyped),
        })
    }
}
