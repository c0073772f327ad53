//! Het's arithmetic in terms of upstream's, with every corner defined.

use hetc_abi::Scalar;
use hetc_dialects::code::{Binary, Builtin, Code, Comparison, Unary};
use hetc_dialects::{Attr, Builder, FloatPredicate, Kind, Op, Predicate, Type, Value};

use super::bits;

/// The library function that an operation needs, if any.
pub fn library_symbol(op: Op) -> Option<String> {
    use Builtin::*;
    if !matches!(op.kind(), Kind::CodeBinary | Kind::CodeBuiltin) || !op.result(0).ty().is_float() {
        return None;
    }
    let name = match op.code()? {
        Code::Binary { kind: Binary::Rem, .. } => "fmod",
        Code::Builtin { kind: Abs | Min | Max | Clamp | Sqrt | Floor | Ceil | Trunc | Fma | FromBits, .. } => {
            return None;
        }
        Code::Builtin { kind, .. } => kind.name(),
        _ => return None,
    };
    Some(format!("math.{name}_f{}", op.result(0).ty().bits().max(32)))
}

/// Lowers an operation on scalars, given its lowered operands.
pub fn lower(b: Builder, op: Op, code: &Code, inputs: &[Value], may_contract: bool) -> Value {
    let scalar = |value: Value| value.ty().as_scalar().expect("the verifier allows only scalars");
    let (from, to) = (scalar(op.operand(0)), scalar(op.result(0)));
    if let Some(symbol) = library_symbol(op) {
        return in_single_precision(b, inputs, |wide| b.call(&symbol, wide, &[wide[0].ty()])[0]);
    }
    match *code {
        Code::Unary { kind: Unary::Not, .. } => b.invert(inputs[0]),
        Code::Unary { .. } if from.is_float() => b.unary(Kind::NegF, inputs[0]),
        Code::Unary { .. } => negate(b, inputs[0]),
        Code::Binary { kind, .. } if from.is_float() => float_binary(b, kind, inputs[0], inputs[1], may_contract),
        Code::Binary { kind, .. } => integer_binary(b, kind, inputs[0], inputs[1], from.is_signed()),
        Code::Compare { kind, .. } => compare(b, kind, inputs[0], inputs[1], from),
        Code::Builtin { kind, .. } => builtin(b, kind, inputs, from, to),
        _ => cast(b, inputs[0], from, to),
    }
}

fn single() -> Type {
    Type::scalar(Scalar::F32)
}

fn in_single_precision(b: Builder, inputs: &[Value], compute: impl FnOnce(&[Value]) -> Value) -> Value {
    let wide: Vec<_> =
        inputs.iter().map(|x| if x.ty().bits() < 32 { b.convert(Kind::ExtF, *x, single()) } else { *x }).collect();
    b.convert(Kind::TruncF, compute(&wide), inputs[0].ty())
}

fn negate(b: Builder, input: Value) -> Value {
    b.minus(b.zero(input.ty()), input)
}

fn float_binary(b: Builder, kind: Binary, lhs: Value, rhs: Value, may_contract: bool) -> Value {
    let kind = match kind {
        Binary::Add => Kind::AddF,
        Binary::Sub => Kind::SubF,
        Binary::Mul => Kind::MulF,
        _ => return b.binary(Kind::DivF, lhs, rhs),
    };
    let flags =
        if may_contract && lhs.ty().bits() >= 32 { "#arith.fastmath<contract>" } else { "#arith.fastmath<none>" };
    b.value(kind, &[lhs, rhs], lhs.ty(), &[("fastmath", Attr::parse(flags))])
}

fn integer_binary(b: Builder, kind: Binary, lhs: Value, rhs: Value, signed: bool) -> Value {
    let count = || b.and(rhs, b.int(rhs.ty(), i64::from(rhs.ty().bits()) - 1));
    match kind {
        Binary::Add => b.plus(lhs, rhs),
        Binary::Sub => b.minus(lhs, rhs),
        Binary::Mul => b.times(lhs, rhs),
        Binary::And => b.and(lhs, rhs),
        Binary::Or => b.or(lhs, rhs),
        Binary::Xor => b.binary(Kind::XorI, lhs, rhs),
        Binary::Shl => b.shift_left(lhs, count()),
        Binary::Shr => b.binary(if signed { Kind::ShrSI } else { Kind::ShrUI }, lhs, count()),
        Binary::Div => divide(b, if signed { Kind::DivSI } else { Kind::DivUI }, lhs, rhs),
        Binary::Rem => divide(b, if signed { Kind::RemSI } else { Kind::RemUI }, lhs, rhs),
    }
}

fn divide(b: Builder, kind: Kind, lhs: Value, rhs: Value) -> Value {
    b.check(b.compare(Predicate::Ne, rhs, b.zero(rhs.ty())), "division by zero", &[]);
    b.binary(kind, lhs, rhs)
}

fn compare(b: Builder, kind: Comparison, lhs: Value, rhs: Value, ty: Scalar) -> Value {
    use {FloatPredicate::*, Predicate::*};
    let (signed, unsigned, float) = match kind {
        Comparison::Eq => (Eq, Eq, Oeq),
        Comparison::Ne => (Ne, Ne, Une),
        Comparison::Lt => (Slt, Ult, Olt),
        Comparison::Le => (Sle, Ule, Ole),
        Comparison::Gt => (Sgt, Ugt, Ogt),
        Comparison::Ge => (Sge, Uge, Oge),
    };
    if ty.is_float() {
        b.compare_floats(float, lhs, rhs)
    } else {
        b.compare(if ty.is_signed() { signed } else { unsigned }, lhs, rhs)
    }
}

fn builtin(b: Builder, kind: Builtin, inputs: &[Value], from: Scalar, to: Scalar) -> Value {
    let by_type = |signed, unsigned, float| {
        if from.is_float() {
            float
        } else if from.is_signed() {
            signed
        } else {
            unsigned
        }
    };
    let (min, max) =
        (by_type(Kind::MinSI, Kind::MinUI, Kind::MinNumF), by_type(Kind::MaxSI, Kind::MaxUI, Kind::MaxNumF));
    let float = |kind| in_single_precision(b, inputs, |wide| b.value(kind, wide, wide[0].ty(), &[]));
    let x = inputs[0];
    match kind {
        Builtin::Abs if from.is_float() => float(Kind::AbsF),
        Builtin::Abs if from.is_signed() => b.max(x, negate(b, x)),
        Builtin::Abs => x,
        Builtin::Min => b.binary(min, x, inputs[1]),
        Builtin::Max => b.binary(max, x, inputs[1]),
        Builtin::Clamp => b.binary(min, b.binary(max, x, inputs[1]), inputs[2]),
        Builtin::Sqrt => float(Kind::Sqrt),
        Builtin::Floor => float(Kind::Floor),
        Builtin::Ceil => float(Kind::Ceil),
        Builtin::Trunc => float(Kind::Trunc),
        Builtin::Fma => float(Kind::Fma),
        Builtin::IsNan => b.compare_floats(FloatPredicate::Une, x, x),
        Builtin::Popcount => b.unary(Kind::CtPop, x),
        Builtin::LeadingZeros => b.unary(Kind::Ctlz, x),
        Builtin::TrailingZeros => b.unary(Kind::Cttz, x),
        Builtin::ReverseBits => bits::reverse(b, x),
        Builtin::MulHi => bits::high_product(b, x, inputs[1], from.is_signed()),
        Builtin::ToBits | Builtin::FromBits => b.convert(Kind::Bitcast, x, Type::scalar(to).signless()),
        _ => unreachable!("the library implements `{}`", kind.name()),
    }
}

fn cast(b: Builder, input: Value, from: Scalar, to: Scalar) -> Value {
    let ty = Type::scalar(to).signless();
    let to_float = |input, ty| b.convert(if from.is_signed() { Kind::SiToFp } else { Kind::UiToFp }, input, ty);
    match (from.is_float(), to.is_float()) {
        (false, false) if ty.bits() < input.ty().bits() => b.convert(Kind::TruncI, input, ty),
        (false, false) => b.convert(if from.is_signed() { Kind::ExtSI } else { Kind::ExtUI }, input, ty),
        (false, true) if to.bytes() > 2 => to_float(input, ty),
        // What `f32` cannot hold exactly is far beyond the range of `f16`.
        (false, true) if to == Scalar::F16 || from.bytes() <= 2 => resize_float(b, to_float(input, single()), ty),
        (false, true) => resize_float(b, to_float(odd_in_53_bits(b, input, from), Type::scalar(Scalar::F64)), ty),
        (true, false) => {
            let wide = if from.bytes() == 2 { resize_float(b, input, single()) } else { input };
            b.create(Kind::Saturate, &[wide], &[ty], &[], &[]).with_flag("is_unsigned", !to.is_signed()).result(0)
        }
        (true, true) => resize_float(b, input, ty),
    }
}

/// Half floats convert only to and from `f32`. Rounding to odd on the way there avoids rounding twice.
fn resize_float(b: Builder, input: Value, ty: Type) -> Value {
    let middle = match (input.ty().bits(), ty.bits()) {
        (64, 64) => return input,
        (64, 16) => odd_single(b, input),
        (64, _) => b.convert(Kind::TruncF, input, single()),
        _ => b.convert(Kind::ExtF, input, single()),
    };
    b.convert(if ty.bits() == 16 { Kind::TruncF } else { Kind::ExtF }, middle, ty)
}

fn odd_single(b: Builder, input: Value) -> Value {
    let nearest = b.convert(Kind::TruncF, input, single());
    let (exact, rounded) =
        (b.unary(Kind::AbsF, input), b.unary(Kind::AbsF, b.convert(Kind::ExtF, nearest, input.ty())));
    let [grew, shrank] = [FloatPredicate::Ogt, FloatPredicate::Olt]
        .map(|predicate| b.convert(Kind::ExtUI, b.compare_floats(predicate, rounded, exact), Type::int(32)));
    let towards_zero = b.minus(b.convert(Kind::Bitcast, nearest, Type::int(32)), grew);
    b.convert(Kind::Bitcast, b.or(towards_zero, b.or(grew, shrank)), single())
}

fn odd_in_53_bits(b: Builder, input: Value, from: Scalar) -> Value {
    if from.bytes() < 8 {
        return input;
    }
    let magnitude = if from.is_signed() { b.max(input, negate(b, input)) } else { input };
    let sticky = b.plus(b.and(input, b.i64(0x7ff)), b.i64(0x7ff));
    b.select(b.compare(Predicate::Ult, magnitude, b.i64(1 << 53)), input, b.and(b.or(input, sticky), b.i64(!0x7ff)))
}
