//! The types and shapes of generated variables.

use std::fmt::{self, Display, Formatter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    Signed(u32),
    Unsigned(u32),
    Float(u32),
    BrainFloat,
    /// The struct that [`RECORD`] defines.
    Record,
}

pub const I64: Type = Type::Signed(64);
pub const RECORD: &str = "struct Record { tag: u8, weight: f32, parts: i16[3], total: i64, is_set: bool }";
pub const FIELDS: [(&str, Type); 6] = [
    ("tag", Type::Unsigned(8)),
    ("weight", Type::Float(32)),
    ("parts[0]", Type::Signed(16)),
    ("parts[2]", Type::Signed(16)),
    ("total", I64),
    ("is_set", Type::Bool),
];

/// The number of iterations of a loop, at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// One of [`SIZE_NAMES`].
    Named(usize),
    Constant(u64),
}

pub const SIZE_NAMES: [&str; 3] = ["n", "m", "k"];
/// An `i64` parameter from 0 to [`PADDING`]: an offset or a stride that the compiler cannot know.
pub const OFFSET: &str = "q";
pub const PADDING: u64 = 2;

/// The length of an array along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Plain(Size),
    /// Longer by [`PADDING`].
    Padded(Size),
    Doubled(Size),
    /// Two axes in one.
    Flat(Size, Size),
}

/// A value for each of [`SIZE_NAMES`].
pub type Sizes = [u64; 3];

impl Type {
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Signed(_) | Self::Unsigned(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_) | Self::BrainFloat)
    }

    pub fn is_half(self) -> bool {
        matches!(self, Self::Float(16) | Self::BrainFloat)
    }

    /// A number of exactly this type, whatever stands around it.
    pub fn literal(self, value: i128) -> String {
        match self {
            Self::Bool => (value != 0).to_string(),
            // After a further minus, the least would be read as a literal that does not fit.
            I64 if value == i64::MIN.into() => format!("({} - 1)", value + 1),
            I64 => value.to_string(),
            _ => format!("({value} as {self})"),
        }
    }

    pub fn with_shape(self, shape: &[Axis]) -> String {
        subscripted(&self.to_string(), shape)
    }
}

impl Size {
    pub fn value(self, sizes: Sizes) -> u64 {
        match self {
            Self::Named(which) => sizes[which],
            Self::Constant(value) => value,
        }
    }
}

impl Axis {
    /// The sizes that an index ranges over.
    pub fn sizes(self) -> Vec<Size> {
        match self {
            Self::Plain(size) | Self::Padded(size) | Self::Doubled(size) => vec![size],
            Self::Flat(rows, columns) => vec![rows, columns],
        }
    }

    pub fn length(self, sizes: Sizes) -> u64 {
        match self {
            Self::Plain(size) => size.value(sizes),
            Self::Padded(size) => size.value(sizes) + PADDING,
            Self::Doubled(size) => 2 * size.value(sizes),
            Self::Flat(rows, columns) => rows.value(sizes) * columns.value(sizes),
        }
    }
}

/// `base[a, b]`, or `base` alone.
pub fn subscripted(base: &str, items: &[impl Display]) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    if items.is_empty() { base.to_owned() } else { format!("{base}[{}]", items.join(", ")) }
}

impl Display for Type {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Bool => write!(out, "bool"),
            Self::Signed(bits) => write!(out, "i{bits}"),
            Self::Unsigned(bits) => write!(out, "u{bits}"),
            Self::Float(bits) => write!(out, "f{bits}"),
            Self::BrainFloat => write!(out, "bf16"),
            Self::Record => write!(out, "Record"),
        }
    }
}

impl Display for Size {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Named(which) => write!(out, "{}", SIZE_NAMES[*which]),
            Self::Constant(value) => write!(out, "{value}"),
        }
    }
}

impl Display for Axis {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Plain(size) => write!(out, "{size}"),
            Self::Padded(size) => write!(out, "{size} + {PADDING}"),
            Self::Doubled(size) => write!(out, "2 * {size}"),
            Self::Flat(rows, columns) => write!(out, "{rows} * {columns}"),
        }
    }
}
