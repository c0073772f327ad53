//! Building upstream's arithmetic. Integer operations fold as they are built.

use crate::{Attr, Builder, Kind, Op, Type, Value};

/// `arith.cmpi`'s predicates, in upstream's numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predicate {
    Eq,
    Ne,
    Slt,
    Sle,
    Sgt,
    Sge,
    Ult,
    Ule,
    Ugt,
    Uge,
}

/// The predicates of `arith.cmpf` that hetc uses, in upstream's numbering. Only `Une` holds of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatPredicate {
    Oeq = 1,
    Ogt = 2,
    Oge = 3,
    Olt = 4,
    Ole = 5,
    Une = 13,
}

impl Predicate {
    pub fn of(op: Op) -> Self {
        use Predicate::*;
        [Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge][op.get("predicate").as_i64() as usize]
    }

    pub fn negated(self) -> Self {
        use Predicate::*;
        [Ne, Eq, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult][self as usize]
    }

    /// The predicate that says the same of exchanged operands.
    pub fn swapped(self) -> Self {
        use Predicate::*;
        [Eq, Ne, Sgt, Sge, Slt, Sle, Ugt, Uge, Ult, Ule][self as usize]
    }
}

impl FloatPredicate {
    pub fn of(op: Op) -> Option<Self> {
        use FloatPredicate::*;
        [Oeq, Ogt, Oge, Olt, Ole, Une].into_iter().find(|known| *known as i64 == op.get("predicate").as_i64())
    }
}

impl Value {
    /// An integer constant of at most 64 bits, sign-extended; so `true` is -1.
    pub fn as_int(self) -> Option<i64> {
        let bits = self.defined_by(Kind::Constant)?.get("value").try_bits()?;
        let spare = 64u32.checked_sub(self.ty().is_integer().then(|| self.ty().bits())?)?;
        Some((bits as i64) << spare >> spare)
    }

    pub fn is_constant(self) -> bool {
        self.defined_by(Kind::Constant).is_some()
    }

    /// `x`, if this is `!x`.
    pub fn negation_of(self) -> Option<Value> {
        self.defined_by(Kind::XorI).filter(|op| op.operand(1).as_int() == Some(-1)).map(|op| op.operand(0))
    }
}

macro_rules! binary_operators {
    ($($name:ident => $kind:ident),*) => {
        $(pub fn $name(self, lhs: Value, rhs: Value) -> Value {
            self.binary(Kind::$kind, lhs, rhs)
        })*
    };
}

impl Builder {
    // Division is of sizes and counters, which are not negative, by a divisor that is positive.
    binary_operators!(plus => AddI, minus => SubI, times => MulI, quotient => DivUI, remainder => RemUI, and => AndI,
        or => OrI, min => MinSI, max => MaxSI, shift_left => ShlI, shift_right => ShrUI);

    /// The scalar with these low bits.
    pub fn constant(self, ty: Type, bits: u64) -> Value {
        self.value(Kind::Constant, &[], ty, &[("value", Attr::number(ty, bits))])
    }

    pub fn int(self, ty: Type, value: i64) -> Value {
        self.constant(ty, value as u64)
    }

    pub fn i64(self, value: i64) -> Value {
        self.int(Type::i64(), value)
    }

    pub fn bool(self, value: bool) -> Value {
        self.constant(Type::bool(), value.into())
    }

    pub fn zero(self, ty: Type) -> Value {
        let zero = self.constant(ty.lane(), 0);
        ty.as_vector().map_or(zero, |(_, lanes)| self.pack(&vec![zero; lanes]))
    }

    pub fn unary(self, kind: Kind, input: Value) -> Value {
        self.value(kind, &[input], input.ty(), &[])
    }

    pub fn binary(self, kind: Kind, lhs: Value, rhs: Value) -> Value {
        let constant_last = kind.is_commutative() && lhs.is_constant();
        self.folded(kind, &if constant_last { [rhs, lhs] } else { [lhs, rhs] }, lhs.ty(), &[])
    }

    /// A conversion of any kind, which is nothing between equal types.
    pub fn convert(self, kind: Kind, input: Value, ty: Type) -> Value {
        if input.ty() == ty { input } else { self.folded(kind, &[input], ty, &[]) }
    }

    pub fn compare(self, predicate: Predicate, lhs: Value, rhs: Value) -> Value {
        self.folded(Kind::CmpI, &[lhs, rhs], Type::bool(), &[("predicate", Attr::i64(predicate as i64))])
    }

    pub fn compare_floats(self, predicate: FloatPredicate, lhs: Value, rhs: Value) -> Value {
        self.value(Kind::CmpF, &[lhs, rhs], Type::bool(), &[("predicate", Attr::i64(predicate as i64))])
    }

    pub fn less(self, lhs: Value, rhs: Value) -> Value {
        self.compare(Predicate::Slt, lhs, rhs)
    }

    pub fn equal(self, lhs: Value, rhs: Value) -> Value {
        self.compare(Predicate::Eq, lhs, rhs)
    }

    pub fn invert(self, input: Value) -> Value {
        self.binary(Kind::XorI, input, self.int(input.ty(), -1))
    }

    pub fn select(self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.folded(Kind::Select, &[condition, then, otherwise], then.ty(), &[])
    }

    pub fn all(self, conditions: impl IntoIterator<Item = Value>) -> Value {
        conditions.into_iter().fold(self.bool(true), |all, next| self.and(all, next))
    }

    pub fn product(self, factors: &[Value]) -> Value {
        factors.iter().fold(self.i64(1), |product, factor| self.times(product, *factor))
    }

    /// Rounds up, and is right for any count that is not negative.
    pub fn divide_up(self, count: Value, divisor: Value) -> Value {
        self.quotient(self.plus(count, self.minus(divisor, self.i64(1))), divisor)
    }

    /// The position of row-major `indices` in an array of `shape`.
    pub fn linearize(self, indices: &[Value], shape: &[Value]) -> Value {
        indices.iter().zip(shape).fold(self.i64(0), |sum, (index, size)| self.plus(self.times(sum, *size), *index))
    }

    /// The inverse of [`Builder::linearize`], for sizes that are positive.
    pub fn delinearize(self, mut position: Value, shape: &[Value]) -> Vec<Value> {
        let mut indices = Vec::new();
        for size in shape.iter().skip(1).rev() {
            let outer = self.quotient(position, *size);
            indices.push(self.minus(position, self.times(outer, *size)));
            position = outer;
        }
        indices.extend(shape.first().map(|_| position));
        indices.reverse();
        indices
    }

    pub fn broadcast(self, scalar: Value, lanes: usize) -> Value {
        self.value(Kind::Broadcast, &[scalar], Type::vector(scalar.ty(), lanes), &[])
    }

    pub fn extract(self, vector: Value, lane: usize) -> Value {
        self.value(Kind::Extract, &[vector], vector.ty().lane(), &[("static_position", Attr::i64s(&[lane as i64]))])
    }

    pub fn pack(self, lanes: &[Value]) -> Value {
        self.value(Kind::FromElements, lanes, Type::vector(lanes[0].ty(), lanes.len()), &[])
    }

    pub(crate) fn folded(self, kind: Kind, operands: &[Value], ty: Type, attrs: &[(&str, Attr)]) -> Value {
        let op = self.create(kind, operands, &[ty], attrs, &[]);
        op.fold().inspect(|_| op.erase()).unwrap_or(op.result(0))
    }
}
