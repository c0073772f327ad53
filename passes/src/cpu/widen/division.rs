//! Vectors have no integer division, and few have conversions of 64-bit integers. Small values do without them.

use hetc_abi::Scalar;
use hetc_dialects::{Builder, Kind, Op, Predicate, Type, Value};

use super::{Lanes, across};

/// An `f64` holds each integer below this in the low bits of their sum, and rounds no quotient of two up to a whole.
const EXACT: i64 = 1 << 52;

pub fn divides(op: Op) -> bool {
    matches!(op.kind(), Kind::DivSI | Kind::DivUI | Kind::RemSI | Kind::RemUI)
}

pub fn converts_long(op: Op) -> bool {
    op.kind() == Kind::SiToFp && op.operand(0).ty() == Type::i64()
}

impl Lanes<'_> {
    pub(super) fn divide(&self, b: Builder, op: Op) -> Vec<Value> {
        let [longs, doubles] = [Type::i64(), Type::scalar(Scalar::F64)].map(|ty| self.vector_type(ty));
        let extend = if matches!(op.kind(), Kind::DivSI | Kind::RemSI) { Kind::ExtSI } else { Kind::ExtUI };
        let [x, y] = [0, 1].map(|side| b.convert(extend, self.vector(b, op.operand(side)), longs));
        let both = b.or(x, b.minus(y, self.spread(b, b.i64(1))));
        let are_small = self.compare(b, Predicate::Ult, both, self.spread(b, b.i64(EXACT / 2)));
        b.branch(across(b, "and", are_small), |b, are_small| {
            if !are_small {
                return self.one_by_one(b, op, None, true);
            }
            let bits = self.spread(b, b.i64((EXACT as f64).to_bits() as i64));
            let offset = b.convert(Kind::Bitcast, bits, doubles);
            let [x, y] =
                [x, y].map(|it| b.binary(Kind::SubF, b.convert(Kind::Bitcast, b.or(it, bits), doubles), offset));
            let quotient = b.unary(Kind::Trunc, b.binary(Kind::DivF, x, y));
            let result = match op.kind() {
                Kind::DivSI | Kind::DivUI => quotient,
                _ => b.binary(Kind::SubF, x, b.binary(Kind::MulF, quotient, y)),
            };
            let result = b.minus(b.convert(Kind::Bitcast, b.binary(Kind::AddF, result, offset), longs), bits);
            vec![b.convert(Kind::TruncI, result, self.vector_type(op.result(0).ty()))]
        })
    }

    pub(super) fn convert_long(&self, b: Builder, op: Op) -> Vec<Value> {
        let long = self.vector(b, op.operand(0));
        let [half, whole] = [1 << 31, 1 << 32].map(|count| self.spread(b, b.i64(count)));
        let fit = self.compare(b, Predicate::Ult, b.plus(long, half), whole);
        b.branch(across(b, "and", fit), |b, all_fit| {
            let source = if all_fit { b.convert(Kind::TruncI, long, self.vector_type(Type::int(32))) } else { long };
            vec![b.convert(Kind::SiToFp, source, self.vector_type(op.result(0).ty()))]
        })
    }
}
