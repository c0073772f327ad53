//! Element types and their C layout.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Scalar {
    pub const ALL: [Self; 13] = {
        use Scalar::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64]
    };

    pub fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"][self as usize]
    }

    /// The size in memory, which is also the alignment. A `bool` is one byte, 0 or 1.
    pub fn bytes(self) -> u64 {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Element {
    Scalar(Scalar),
    Struct(Struct),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub element: Element,
    /// Empty unless the field is an array.
    pub shape: Vec<u64>,
}

impl Element {
    pub fn name(&self) -> &str {
        match self {
            Self::Scalar(scalar) => scalar.name(),
            Self::Struct(record) => &record.name,
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Scalar(scalar) => scalar.bytes(),
            Self::Struct(record) => {
                let end = record.offsets().last().map_or(0, |(field, offset)| offset + field.bytes());
                end.next_multiple_of(self.alignment())
            }
        }
    }

    pub fn alignment(&self) -> u64 {
        match self {
            Self::Scalar(scalar) => scalar.bytes(),
            Self::Struct(record) => record.fields.iter().map(|field| field.element.alignment()).max().unwrap_or(1),
        }
    }
}

impl Struct {
    /// Each field with its offset in bytes.
    pub fn offsets(&self) -> impl Iterator<Item = (&Field, u64)> {
        self.fields.iter().scan(0, |end: &mut u64, field| {
            let offset = end.next_multiple_of(field.element.alignment());
            *end = offset + field.bytes();
            Some((field, offset))
        })
    }
}

impl Field {
    pub fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.element.bytes()
    }
}
