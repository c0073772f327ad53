//! The `code` dialect, typed. `tablegen/Code.td` says what each operation means.
//!
//! [`CodeBuilder`] makes operations, and [`crate::Op::code`] takes one apart.

mod build;
mod view;

pub use build::CodeBuilder;
pub use view::Code;

use crate::{Value, keywords};

/// What a source `for` says, apart from its body.
#[derive(Clone, Debug)]
pub struct ForHeader {
    pub name: String,
    pub low: Value,
    pub high: Value,
    pub step: Value,
    pub inclusive: bool,
    pub parallel: bool,
    pub expect_parallel: bool,
    pub sequential: bool,
    /// The places that `@reduce` names.
    pub reduce: Vec<Value>,
}

keywords! {
    Unary {
        Neg = "neg", Not = "not",
    }
}

keywords! {
    Binary {
        Add = "add", Sub = "sub", Mul = "mul", Div = "div", Rem = "rem", And = "and", Or = "or", Xor = "xor",
        Shl = "shl", Shr = "shr",
    }
}

keywords! {
    Comparison {
        Eq = "eq", Ne = "ne", Lt = "lt", Le = "le", Gt = "gt", Ge = "ge",
    }
}

keywords! {
    Builtin {
        Abs = "abs", Min = "min", Max = "max", Clamp = "clamp", Sqrt = "sqrt", Rsqrt = "rsqrt", Exp = "exp",
        Exp2 = "exp2", Log = "log", Log2 = "log2", Pow = "pow", Sin = "sin", Cos = "cos", Tan = "tan", Asin = "asin",
        Acos = "acos", Atan = "atan", Atan2 = "atan2", Tanh = "tanh", Erf = "erf", Floor = "floor", Ceil = "ceil",
        Round = "round", Trunc = "trunc", Fma = "fma", IsNan = "is_nan", Popcount = "popcount",
        LeadingZeros = "leading_zeros", TrailingZeros = "trailing_zeros", ToBits = "to_bits", FromBits = "from_bits",
        Log1p = "log1p", Expm1 = "expm1", Erfc = "erfc", ReverseBits = "reverse_bits", MulHi = "mul_hi",
    }
}

keywords! {
    Atomic {
        Add = "add", Min = "min", Max = "max", And = "and", Or = "or", Xor = "xor", Exchange = "exchange",
        Cas = "cas",
    }
}

keywords! {
    ThreadPosition {
        GlobalId = "global_id", LocalId = "local_id", GroupId = "group_id", GroupSize = "group_size",
        GroupCount = "group_count",
    }
}

keywords! {
    Collective {
        GroupSum = "group_sum", GroupMin = "group_min", GroupMax = "group_max", GroupScan = "group_scan",
        GroupBroadcast = "group_broadcast", WarpSum = "warp_sum", WarpMin = "warp_min", WarpMax = "warp_max",
        WarpShuffle = "warp_shuffle", WarpBallot = "warp_ballot",
    }
}
