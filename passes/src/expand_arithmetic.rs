//! `expand-arithmetic`: spells out trip counts, the corners of division, arithmetic on half floats, and
//! conversions of `bf16`.
//!
//! Afterwards no division traps, an `f16` is only moved or converted to and from `f32`, and a `bf16` is only moved.
//! Kernels for sm_80 and later keep their conversions to `bf16`.

use hetc_abi::Scalar;
use hetc_dialects::{Builder, FloatPredicate, Kind, Module, Op, Predicate, Type, Value, nv};

use crate::{Options, Outcome, scan};

pub fn run(module: Module, _: &Options) -> Outcome {
    use Kind::*;
    let (single, brain) = (Type::scalar(Scalar::F32), Type::scalar(Scalar::Bf16));
    scan::combiners::remove(module);
    for op in module.op().descendants() {
        let b = Builder::before(op);
        let value = match op.kind() {
            Trips => trips(b, op),
            Size => op.operand(0),
            DivSI | RemSI | DivUI | RemUI if op.operand(1).as_int().is_none_or(|divisor| matches!(divisor, 0 | -1)) => {
                total_division(b, op)
            }
            ExtF if op.operand(0).ty().lane() == brain => b.convert(ExtF, widen(b, op.operand(0)), op.result(0).ty()),
            TruncF if op.ancestors().any(|outer| outer.kind() == GpuFunc && nv::arch_of(outer).is_some()) => continue,
            TruncF if op.operand(0).ty() == single && op.result(0).ty() == brain => narrow(b, op.operand(0), brain),
            AddF | SubF | MulF | DivF | NegF | MinNumF | MaxNumF | CmpF if op.operand(0).ty().lane().bits() == 16 => {
                let (wide, ty): (Vec<_>, _) =
                    (op.operands().into_iter().map(|half| widen(b, half)).collect(), op.result(0).ty());
                match op.attr("predicate") {
                    Some(predicate) => b.value(CmpF, &wide, ty, &[("predicate", predicate)]),
                    None => narrow(b, b.value(op.kind(), &wide, single, &[]), ty),
                }
            }
            _ => continue,
        };
        op.replace_with(&[value]);
    }
    Ok(())
}

/// Until now a division could move away from the check or the branch that guarded it.
fn total_division(b: Builder, op: Op) -> Value {
    let (lhs, rhs) = (op.operand(0), op.operand(1));
    let constant = |value| b.int(rhs.ty(), value);
    if matches!(op.kind(), Kind::DivUI | Kind::RemUI) {
        let divisor = b.binary(Kind::MaxUI, rhs, constant(1));
        // LLVM's strength reduction hoists nothing from a loop that it can trace to such a division. This hides it.
        let if_less = if op.kind() == Kind::DivUI { constant(0) } else { lhs };
        return b.select(b.compare(Predicate::Ult, lhs, divisor), if_less, b.binary(op.kind(), lhs, divisor));
    }
    let is_minus_one = b.equal(rhs, constant(-1));
    let result = b.binary(op.kind(), lhs, b.select(b.or(b.equal(rhs, constant(0)), is_minus_one), constant(1), rhs));
    if op.kind() == Kind::DivSI { b.select(is_minus_one, b.minus(constant(0), lhs), result) } else { result }
}

fn trips(b: Builder, op: Op) -> Value {
    let (low, high, step) = (op.operand(0), op.operand(1), op.operand(2));
    let rises = b.less(b.i64(0), step);
    let (from, to) = (b.select(rises, low, high), b.select(rises, high, low));
    let stride = b.binary(Kind::MaxUI, b.select(rises, step, b.minus(b.i64(0), step)), b.i64(1));
    let (runs, gap) = if op.has("inclusive") { (Predicate::Sle, 0) } else { (Predicate::Slt, 1) };
    let last = b.binary(Kind::MinUI, b.quotient(b.minus(b.minus(to, from), b.i64(gap)), stride), b.i64(i64::MAX - 1));
    b.select(b.compare(runs, from, to), b.plus(last, b.i64(1)), b.i64(0))
}

fn widen(b: Builder, half: Value) -> Value {
    let lanes = half.ty().as_vector().map(|(_, lanes)| lanes);
    let convert = |kind, value, ty| b.value(kind, &[value], lanes.map_or(ty, |lanes| Type::vector(ty, lanes)), &[]);
    let single = Type::scalar(Scalar::F32);
    if half.ty().lane() == Type::scalar(Scalar::F16) {
        return convert(Kind::ExtF, half, single);
    }
    let bits = convert(Kind::ExtUI, convert(Kind::Bitcast, half, Type::int(16)), Type::int(32));
    let count = b.int(Type::int(32), 16);
    let count = lanes.map_or(count, |lanes| b.broadcast(count, lanes));
    convert(Kind::Bitcast, b.value(Kind::ShlI, &[bits, count], bits.ty(), &[]), single)
}

fn narrow(b: Builder, single: Value, ty: Type) -> Value {
    if ty == Type::scalar(Scalar::F16) {
        return b.convert(Kind::TruncF, single, ty);
    }
    let bits = b.convert(Kind::Bitcast, single, Type::int(32));
    let constant = |value| b.int(bits.ty(), value);
    let bias = b.plus(b.and(b.shift_right(bits, constant(16)), constant(1)), constant(0x7fff));
    let nearest = b.shift_right(b.plus(bits, bias), constant(16));
    let rounded = b.select(b.compare_floats(FloatPredicate::Une, single, single), constant(0x7fc0), nearest);
    b.convert(Kind::Bitcast, b.convert(Kind::TruncI, rounded, Type::int(16)), ty)
}
