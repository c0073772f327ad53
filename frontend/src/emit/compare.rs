//! Comparisons. Integers of two types compare by their values.

use hetc_abi::Scalar;
use hetc_dialects::{self as ir, Value};

use super::{Emitter, scalar_of};
use crate::Span;
use crate::number::{Binary, Comparison, Number};
use crate::typed::ExprId;

impl Emitter<'_> {
    pub(super) fn compare(&mut self, comparison: Comparison, sides: [ExprId; 2], span: Span) -> Value {
        let (code, values) = (self.at(span), sides.map(|side| self.scalar(side)));
        let types = sides.map(|side| scalar_of(self.body.exprs[side].ty.element));
        let compare_as = |ty| {
            let [lhs, rhs] = values.map(|value| code.cast(value, ir::Type::scalar(ty)));
            code.compare(comparison, lhs, rhs)
        };
        if let Some(ty) = common_type(types) {
            return compare_as(ty);
        }
        // One side is a `u64`, and the other signed. If that is negative, it is the lesser whatever the bits say.
        let signed = values[usize::from(types[1].is_signed())];
        let [lhs, rhs] = types.map(|ty| Number::Integer(if ty.is_signed() { -1 } else { 0 }));
        let (join, sign) = match lhs.compare(comparison, rhs) == Ok(Number::truth(true)) {
            true => (Binary::Or, Comparison::Lt),
            false => (Binary::And, Comparison::Ge),
        };
        code.binary(join, code.compare(sign, signed, code.constant(signed.ty(), 0)), compare_as(Scalar::U64))
    }
}

/// The narrowest type that holds all the values of both.
fn common_type([first, second]: [Scalar; 2]) -> Option<Scalar> {
    if first == second {
        return Some(first);
    }
    let holds = |ty: Scalar, part: Scalar| {
        let (whole, part) = (Number::range_of(ty), Number::range_of(part));
        whole.contains(part.start()) && whole.contains(part.end())
    };
    let integers = Scalar::ALL.into_iter().filter(|ty| ty.is_integer());
    integers.filter(|&ty| holds(ty, first) && holds(ty, second)).min_by_key(|ty| ty.bytes())
}
