//! Het's scalars as Java's primitives. An unsigned integer or a 16-bit float is the signed integer of the same bits.

use hetc_abi::Scalar;

pub fn primitive(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Bool => "boolean",
        Scalar::I8 | Scalar::U8 => "byte",
        Scalar::I16 | Scalar::U16 | Scalar::F16 | Scalar::Bf16 => "short",
        Scalar::I32 | Scalar::U32 => "int",
        Scalar::I64 | Scalar::U64 => "long",
        Scalar::F32 => "float",
        Scalar::F64 => "double",
    }
}

/// Unaligned, since a view may lie anywhere. It also spares each access a check.
pub fn layout(scalar: Scalar) -> String {
    let alignment = if scalar.bytes() > 1 { "_UNALIGNED" } else { "" };
    format!("ValueLayout.JAVA_{}{alignment}", primitive(scalar).to_uppercase())
}

/// The bits of `value`, zero-extended to a `long`.
pub fn to_word(scalar: Scalar, value: &str) -> String {
    match (scalar, scalar.bytes()) {
        (Scalar::Bool, _) => format!("{value} ? 1 : 0"),
        (Scalar::F32, _) => format!("Float.floatToRawIntBits({value}) & 0xffffffffL"),
        (Scalar::F64, _) => format!("Double.doubleToRawLongBits({value})"),
        (_, 8) => value.into(),
        (_, bytes) => format!("{value} & 0x{}L", "ff".repeat(bytes as usize)),
    }
}

pub fn from_word(scalar: Scalar, word: &str) -> String {
    match scalar {
        Scalar::Bool => format!("({word} & 1) != 0"),
        Scalar::F32 => format!("Float.intBitsToFloat((int) {word})"),
        Scalar::F64 => format!("Double.longBitsToDouble({word})"),
        Scalar::I64 | Scalar::U64 => word.into(),
        _ => format!("({}) {word}", primitive(scalar)),
    }
}
