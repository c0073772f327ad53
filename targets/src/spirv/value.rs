//! Typed SPIR-V values. Rust's operators on them append instructions; integers are unsigned unless a name says not.

use hetc_dialects::Type;
use rspirv::dr::Operand;
use rspirv::spirv::{Op, Word};

use super::writer::Writer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Void,
    Bool,
    Int(u32),
    Float(u32),
    /// A vector of integers: their width and number.
    Pack(u32, u32),
    /// A pointer, an array or a structure.
    Other(Word),
}

#[derive(Clone, Copy)]
pub struct Id<'w> {
    pub writer: &'w Writer,
    pub word: Word,
    pub ty: Ty,
}

/// A value, or a literal that takes the type of the value beside it.
pub trait Term<'w> {
    fn beside(self, other: Id<'w>) -> Id<'w>;
}

impl Ty {
    pub const U32: Self = Self::Int(32);
    pub const U64: Self = Self::Int(64);

    /// The type of one lane. Half floats are only moved and converted, so they are held as their bits.
    pub fn of(ty: Type) -> Self {
        match ty.lane() {
            lane if lane.is_float() && lane.bits() > 16 => Self::Float(lane.bits()),
            lane if lane == Type::bool() => Self::Bool,
            lane if lane.is_float() || lane.is_integer() => Self::Int(lane.bits()),
            _ => Self::U64,
        }
    }

    pub fn pack(bits: u32, lanes: u32) -> Self {
        if lanes == 1 { Self::Int(bits) } else { Self::Pack(bits, lanes) }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::Int(bits) | Self::Float(bits) => bits,
            Self::Pack(bits, lanes) => bits * lanes,
            Self::Void | Self::Other(_) => 0,
        }
    }
}

impl<'w> Id<'w> {
    pub fn operand(&self) -> Operand {
        Operand::IdRef(self.word)
    }

    pub fn convert(self, op: Op, ty: Ty) -> Self {
        if ty == self.ty { self } else { self.writer.compute(op, ty, &[self]) }
    }

    pub fn binary(self, op: Op, rhs: impl Term<'w>) -> Self {
        self.writer.compute(op, self.ty, &[self, rhs.beside(self)])
    }

    pub fn compare(self, op: Op, rhs: impl Term<'w>) -> Self {
        self.writer.compute(op, Ty::Bool, &[self, rhs.beside(self)])
    }

    pub fn equals(self, rhs: impl Term<'w>) -> Self {
        self.compare(self.by_type(Op::LogicalEqual, Op::IEqual, Op::FOrdEqual), rhs)
    }

    /// False of a NaN, like `below` and `above`.
    pub fn differs(self, rhs: impl Term<'w>) -> Self {
        self.compare(self.by_type(Op::LogicalNotEqual, Op::INotEqual, Op::FOrdNotEqual), rhs)
    }

    pub fn below(self, rhs: impl Term<'w>) -> Self {
        self.compare(if self.ty.is_float() { Op::FOrdLessThan } else { Op::ULessThan }, rhs)
    }

    pub fn above(self, rhs: impl Term<'w>) -> Self {
        rhs.beside(self).below(self)
    }

    pub fn select(self, then: Self, otherwise: impl Term<'w>) -> Self {
        self.writer.compute(Op::Select, then.ty, &[self, then, otherwise.beside(then)])
    }

    /// Truncates, or extends with zeros.
    pub fn resize(self, bits: u32) -> Self {
        match self.ty {
            _ if bits == self.ty.bits() => self,
            _ if bits == 1 => (self & 1).differs(0),
            Ty::Bool => self.select(self.writer.constant(Ty::Int(bits), 1), 0),
            _ => self.convert(Op::UConvert, Ty::Int(bits)),
        }
    }

    pub fn sign_extend(self, bits: u32) -> Self {
        match self.ty {
            Ty::Bool => self.select(self.writer.constant(Ty::Int(bits), u64::MAX), 0),
            _ => self.convert(Op::SConvert, Ty::Int(bits)),
        }
    }

    /// The integer that stands for it in memory.
    pub fn bits(self) -> Self {
        if self.ty == Ty::Bool { self.resize(8) } else { self.convert(Op::Bitcast, Ty::Int(self.ty.bits())) }
    }

    /// The value that these bits, or the low ones, stand for.
    pub fn read_as(self, ty: Ty) -> Self {
        if ty == Ty::Bool { self.differs(0) } else { self.resize(ty.bits()).convert(Op::Bitcast, ty) }
    }

    pub fn part(self, position: u32, ty: Ty) -> Self {
        self.writer.compute_with(Op::CompositeExtract, ty, vec![self.operand(), position.into()])
    }

    pub fn unpack(self) -> Vec<Self> {
        let Ty::Pack(bits, lanes) = self.ty else { return vec![self] };
        (0..lanes).map(|lane| self.part(lane, Ty::Int(bits))).collect()
    }

    pub fn pack(lanes: &[Self]) -> Self {
        match Ty::pack(lanes[0].ty.bits(), lanes.len() as u32) {
            Ty::Int(_) => lanes[0],
            ty => lanes[0].writer.compute(Op::CompositeConstruct, ty, lanes),
        }
    }

    /// The same little-endian bytes, as integers of another width.
    pub fn regroup(pieces: &[Self], bits: u32) -> Vec<Self> {
        let from = pieces[0].ty.bits();
        if from >= bits {
            let part = |piece: Self, shift| if shift == 0 { piece } else { piece >> u64::from(shift) }.resize(bits);
            let split = |piece| (0..from).step_by(bits as usize).map(move |shift| part(piece, shift));
            return pieces.iter().copied().flat_map(split).collect();
        }
        let add = |whole: Self, (at, piece): (u64, &Self)| whole | piece.resize(bits) << (at * u64::from(from));
        let join = |pieces: &[Self]| (1..).zip(&pieces[1..]).fold(pieces[0].resize(bits), add);
        pieces.chunks((bits / from) as usize).map(join).collect()
    }

    fn by_type(self, boolean: Op, integer: Op, float: Op) -> Op {
        match self.ty {
            Ty::Bool => boolean,
            Ty::Float(_) => float,
            _ => integer,
        }
    }
}

impl<'w> Term<'w> for Id<'w> {
    fn beside(self, _: Id<'w>) -> Id<'w> {
        self
    }
}

impl<'w> Term<'w> for u64 {
    fn beside(self, other: Id<'w>) -> Id<'w> {
        other.writer.constant(other.ty, self)
    }
}

impl<'w> Term<'w> for f64 {
    fn beside(self, other: Id<'w>) -> Id<'w> {
        if other.ty.bits() == 32 { (self as f32).to_bits().into() } else { self.to_bits() }.beside(other)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident: $boolean:ident $integer:ident $float:ident,)*) => {$(
        impl<'w, T: Term<'w>> std::ops::$name<T> for Id<'w> {
            type Output = Self;

            fn $method(self, rhs: T) -> Self {
                self.binary(self.by_type(Op::$boolean, Op::$integer, Op::$float), rhs)
            }
        }
    )*};
}

// `Nop` stands where an operator does not apply.
operators! {
    Add add: LogicalNotEqual IAdd FAdd,
    Sub sub: LogicalNotEqual ISub FSub,
    Mul mul: LogicalAnd IMul FMul,
    Div div: Nop UDiv FDiv,
    BitAnd bitand: LogicalAnd BitwiseAnd Nop,
    BitOr bitor: LogicalOr BitwiseOr Nop,
    BitXor bitxor: LogicalNotEqual BitwiseXor Nop,
    Shl shl: Nop ShiftLeftLogical Nop,
    Shr shr: Nop ShiftRightLogical Nop,
}

impl std::ops::Neg for Id<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.writer.compute(if self.ty.is_float() { Op::FNegate } else { Op::SNegate }, self.ty, &[self])
    }
}

impl std::ops::Not for Id<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.writer.compute(if self.ty == Ty::Bool { Op::LogicalNot } else { Op::Not }, self.ty, &[self])
    }
}
