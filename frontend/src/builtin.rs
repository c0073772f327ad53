//! The names that every program starts with.

use hetc_abi::Scalar;
pub use hetc_dialects::code::{Atomic, Collective, ThreadPosition as Position};

use crate::number::Math;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Math(Math),
    Atomic(Atomic),
    Position(Position),
    Collective(Collective),
    Len,
    Dim,
    Reshape,
    Swap,
    Print,
    Assert,
    Barrier,
}

pub const CONSTANTS: [(&str, f64); 3] = [("PI", std::f64::consts::PI), ("INF", f64::INFINITY), ("NAN", f64::NAN)];

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|&(known, _)| known == name).map(|(_, builtin)| builtin)
    }

    pub fn name(self) -> &'static str {
        Self::all().find(|&(_, builtin)| builtin == self).expect("every built-in is listed").0
    }

    pub fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let math = MATH.iter().map(|&(name, kind)| (name, Self::Math(kind)));
        let atomics = ATOMICS.iter().map(|&(name, kind)| (name, Self::Atomic(kind)));
        let positions = Position::ALL.iter().map(|&kind| (kind.name(), Self::Position(kind)));
        let collectives = Collective::ALL.iter().map(|&kind| (kind.name(), Self::Collective(kind)));
        math.chain(atomics).chain(positions).chain(collectives).chain(OTHERS.iter().copied())
    }

    pub fn is_warp_operation(self) -> bool {
        use Collective::*;
        matches!(self, Self::Collective(WarpSum | WarpMin | WarpMax | WarpShuffle | WarpBallot))
    }

    /// Whether a second argument picks the thread whose value is the result.
    pub fn takes_thread(self) -> bool {
        matches!(self, Self::Collective(Collective::GroupBroadcast | Collective::WarpShuffle))
    }
}

#[rustfmt::skip]
const MATH: &[(&str, Math)] = {
    use Math::*;
    &[
        ("abs", Abs), ("min", Min), ("max", Max), ("clamp", Clamp), ("sqrt", Sqrt), ("rsqrt", Rsqrt), ("exp", Exp),
        ("exp2", Exp2), ("log", Log), ("log2", Log2), ("pow", Pow), ("sin", Sin), ("cos", Cos), ("tan", Tan),
        ("asin", Asin), ("acos", Acos), ("atan", Atan), ("atan2", Atan2), ("tanh", Tanh), ("erf", Erf),
        ("floor", Floor), ("ceil", Ceil), ("round", Round), ("trunc", Trunc), ("fma", Fma), ("is_nan", IsNan),
        ("popcount", Popcount), ("leading_zeros", LeadingZeros), ("trailing_zeros", TrailingZeros),
        ("log1p", Log1p), ("expm1", Expm1), ("erfc", Erfc), ("reverse_bits", ReverseBits), ("mul_hi", MulHi),
        ("to_bits", ToBits), ("f16_from_bits", FromBits(Scalar::F16)), ("bf16_from_bits", FromBits(Scalar::Bf16)),
        ("f32_from_bits", FromBits(Scalar::F32)), ("f64_from_bits", FromBits(Scalar::F64)),
    ]
};

#[rustfmt::skip]
const ATOMICS: &[(&str, Atomic)] = {
    use Atomic::*;
    &[
        ("atomic_add", Add), ("atomic_min", Min), ("atomic_max", Max), ("atomic_and", And), ("atomic_or", Or),
        ("atomic_exchange", Exchange), ("atomic_cas", Cas),
    ]
};

#[rustfmt::skip]
const OTHERS: &[(&str, Builtin)] = {
    use Builtin::*;
    &[
        ("len", Len), ("dim", Dim), ("reshape", Reshape), ("swap", Swap), ("print", Print), ("assert", Assert),
        ("barrier", Barrier),
    ]
};
