//! OpenCL C's types. The IR's integers have no sign, so each takes whichever its operation needs.

use std::fmt;

use hetc_dialects::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Bool,
    Signed(u32),
    Unsigned(u32),
    Float(u32),
}

/// A scalar, or a vector if it has several lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CType {
    pub lane: Lane,
    pub lanes: usize,
}

impl Lane {
    /// The usual type of a variable. Sixteen-bit floats are held as their bits.
    pub fn of(ty: Type) -> Self {
        match ty.lane() {
            ty if ty == Type::index() => Self::Signed(64),
            ty if ty.bits() == 1 => Self::Bool,
            ty if ty.bits() < 32 => Self::Unsigned(ty.bits()),
            ty if ty.is_float() => Self::Float(ty.bits()),
            ty => Self::Signed(ty.bits()),
        }
    }

    pub fn integer(bits: u32, is_signed: bool) -> Self {
        if is_signed { Self::Signed(bits) } else { Self::Unsigned(bits) }
    }

    /// The type in memory, in a vector and in a kernel's parameters, none of which may hold a `bool`.
    pub fn stored(self) -> Self {
        if self == Self::Bool { Self::Unsigned(8) } else { self }
    }

    /// The type in which C computes with it.
    pub fn promoted(self) -> Self {
        if self.bits() < 32 { Self::Signed(32) } else { self }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 8,
            Self::Signed(bits) | Self::Unsigned(bits) | Self::Float(bits) => bits,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits() as usize / 8
    }

    pub fn times(self, lanes: usize) -> CType {
        CType { lane: if lanes == 1 { self } else { self.stored() }, lanes }
    }
}

impl CType {
    pub fn of(ty: Type) -> Self {
        Lane::of(ty).times(ty.as_vector().map_or(1, |(_, lanes)| lanes))
    }
}

impl From<Lane> for CType {
    fn from(lane: Lane) -> Self {
        lane.times(1)
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let integer = ["char", "short", "int", "long"][self.bytes().ilog2() as usize];
        match self {
            Self::Bool => formatter.write_str("bool"),
            Self::Signed(_) => formatter.write_str(integer),
            Self::Unsigned(_) => write!(formatter, "u{integer}"),
            Self::Float(bits) => formatter.write_str(if *bits == 32 { "float" } else { "double" }),
        }
    }
}

impl fmt::Display for CType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.lanes == 1 { self.lane.fmt(formatter) } else { write!(formatter, "{}{}", self.lane, self.lanes) }
    }
}
