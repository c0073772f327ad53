//! Operations that only compute.

use hetc_abi::Scalar;
use hetc_dialects::{Attr, FloatPredicate, Kind, Op, Predicate, Type, Value};
use rspirv::spirv::{GlslStd450Op as Glsl, Op as Spv};

use super::function::Function;
use super::hiding::{hidden, hidden_zero};
use super::value::{Id, Term, Ty};
use super::{floats, hazards};

impl<'w> Function<'w> {
    /// A vector is computed lane by lane.
    pub fn arithmetic(&self, op: Op) -> Option<Vec<Id<'w>>> {
        let ty = op.results().first()?.ty();
        let lanes = 0..ty.as_vector().map_or(1, |(_, lanes)| lanes);
        match op.kind() {
            Kind::Constant => Some(vec![self.writer.constant(Ty::of(ty), op.get("value").try_bits()?); lanes.len()]),
            Kind::Extract => {
                Some(vec![self.lane(op.operand(0), *op.get("static_position").as_i64s().first()? as usize)])
            }
            Kind::FromElements => Some(self.get_all(&op.operands())),
            _ => lanes.map(|lane| self.contracted(op, lane).or_else(|| self.guarded(op, lane))).collect(),
        }
    }

    /// A sum or difference together with its product, if both allow that.
    fn contracted(&self, op: Op, lane: usize) -> Option<Id<'w>> {
        if !matches!(op.kind(), Kind::AddF | Kind::SubF) || !may_contract(op) {
            return None;
        }
        let product = |value: Value| value.defined_by(Kind::MulF).filter(|product| may_contract(*product));
        let (side, product) = (0..2).find_map(|side| Some((side, product(op.operand(side))?)))?;
        let signed = |value, side| match self.lane(value, lane) {
            term if side == 1 && op.kind() == Kind::SubF => -self.veiled(term),
            term => term,
        };
        let (factor, addend) = (signed(product.operand(0), side), signed(op.operand(1 - side), 1 - side));
        Some(self.writer.glsl(Glsl::Fma, &[factor, self.lane(product.operand(1), lane), addend]))
    }

    fn guarded(&self, op: Op, lane: usize) -> Option<Id<'w>> {
        let value = self.scalar(op, lane)?;
        Some(if hazards::must_hide(op, value.ty.bits()) { hidden(value) } else { value })
    }

    fn scalar(&self, op: Op, lane: usize) -> Option<Id<'w>> {
        use Kind::*;
        let x: Vec<_> = op.operands().into_iter().map(|operand| self.lane(operand, lane)).collect();
        let (w, first, ty) = (self.writer, *x.first()?, Ty::of(op.result(0).ty()));
        let is = |value: Value, scalar| value.ty().lane() == Type::scalar(scalar);
        Some(match op.kind() {
            Broadcast | IndexCast => first,
            Select => first.select(x[1], x[2]),
            Bitcast => first.convert(Spv::Bitcast, ty),
            // Mesa 22.3 miscompares such a value with a constant.
            ExtSI if ty == Ty::U64 => self.veiled(first.sign_extend(64)),
            ExtSI => first.sign_extend(ty.bits()),
            ExtUI | TruncI => first.resize(ty.bits()),
            AddI => first + x[1],
            SubI => first - x[1],
            MulI => first * x[1],
            AndI => first & x[1],
            OrI => first | x[1],
            XorI => first ^ x[1],
            ExtF if is(op.operand(0), Scalar::F16) => floats::widen_half(first).convert(Spv::FConvert, ty),
            TruncF if is(op.operand(0), Scalar::F32) && is(op.result(0), Scalar::F16) => floats::narrow_to_half(first),
            _ if op.operands().into_iter().chain(op.results()).any(is_half) => return None,
            ExtF | TruncF => first.convert(Spv::FConvert, ty),
            SiToFp => first.sign_extend(first.ty.bits().max(32)).convert(Spv::ConvertSToF, ty),
            UiToFp => first.resize(first.ty.bits().max(32)).convert(Spv::ConvertUToF, ty),
            Saturate => floats::saturate(first, ty.bits(), op.has("is_unsigned")),
            AddF => first + x[1],
            SubF => first - self.veiled(x[1]),
            MulF => first * x[1],
            DivF => floats::divide(first, x[1]),
            NegF => -self.veiled(first),
            Sqrt => floats::sqrt(first),
            Fma if may_contract(op) => w.glsl(Glsl::Fma, &x),
            Fma => floats::fma(first, x[1], x[2]),
            MinNumF => w.glsl(Glsl::NMin, &x),
            MaxNumF => w.glsl(Glsl::NMax, &x),
            AbsF => floats::abs(first),
            Floor => floats::round(first, Glsl::Floor),
            Ceil => floats::round(first, Glsl::Ceil),
            Trunc => floats::round(first, Glsl::Trunc),
            CmpF => first.compare(float_comparison(FloatPredicate::of(op)?), x[1]),
            CtPop => count_ones(first),
            Cttz => trailing_zeros(first),
            Ctlz => leading_zeros(first),
            _ if first.ty == Ty::Bool => {
                // Extending by the sign keeps both orders.
                let wide: Vec<_> = x.iter().map(|bit| bit.sign_extend(32)).collect();
                integer(op, wide[0], *wide.get(1)?)?.resize(1)
            }
            _ => integer(op, first, *x.get(1)?)?,
        })
    }
}

/// The binary operations that SPIR-V does not have for booleans.
fn integer<'w>(op: Op, lhs: Id<'w>, rhs: Id<'w>) -> Option<Id<'w>> {
    let first_if = |comparison| lhs.compare(comparison, rhs).select(lhs, rhs);
    let power_of_two = op
        .operand(1)
        .as_int()
        .filter(|divisor| *divisor > 0 && divisor.count_ones() == 1)
        .map(|divisor| u64::from(divisor.ilog2()));
    let quotient = |lhs: Id<'w>, rhs: Id<'w>| {
        if lhs.ty != Ty::U64 || power_of_two.is_some() {
            return lhs / rhs;
        }
        // NVIDIA's driver 580 has made 0 of `5 / 5` in 64 bits where it could see the divisor.
        let wide = || match op.operand(1).is_constant() {
            true => lhs / (rhs ^ -hidden_zero(lhs.writer).resize(64)),
            false => lhs / rhs,
        };
        // GPUs take far longer to divide in 64 bits, and most indices fit in 32.
        lhs.writer.choose(((lhs | rhs) >> 32).equals(0), || (lhs.resize(32) / rhs.resize(32)).resize(64), wide)
    };
    // NVIDIA's driver 580 gets some signed divisions by a constant wrong, so this divides magnitudes.
    let signed_quotient = || {
        let sign = |x: Id<'w>| x.binary(Spv::ShiftRightArithmetic, u64::from(x.ty.bits() - 1));
        let negated_if = |x: Id<'w>, sign: Id<'w>| (x ^ sign) - sign;
        negated_if(quotient(negated_if(lhs, sign(lhs)), negated_if(rhs, sign(rhs))), sign(lhs ^ rhs))
    };
    Some(match op.kind() {
        Kind::CmpI => lhs.compare(comparison(Predicate::of(op)), rhs),
        Kind::DivSI => signed_quotient(),
        Kind::RemSI => lhs - signed_quotient() * rhs,
        Kind::DivUI if let Some(shift) = power_of_two => lhs >> shift,
        Kind::DivUI => quotient(lhs, rhs),
        Kind::RemUI if let Some(shift) = power_of_two => lhs & ((1 << shift) - 1),
        Kind::RemUI => lhs - quotient(lhs, rhs) * rhs,
        Kind::ShlI => lhs << rhs,
        Kind::ShrSI => lhs.binary(Spv::ShiftRightArithmetic, rhs),
        Kind::ShrUI => lhs >> rhs,
        Kind::MinSI => first_if(Spv::SLessThan),
        Kind::MaxSI => first_if(Spv::SGreaterThan),
        Kind::MinUI => first_if(Spv::ULessThan),
        Kind::MaxUI => first_if(Spv::UGreaterThan),
        _ => return None,
    })
}

/// Vulkan counts bits only in 32-bit integers. NVIDIA's compiler counts stray bits if it sees that one was narrower.
fn words(x: Id) -> Vec<Id> {
    if x.ty.bits() < 32 { vec![hidden(x.resize(32))] } else { Id::regroup(&[x], 32) }
}

fn count_ones(x: Id) -> Id {
    let counts = words(x).into_iter().map(|word| x.writer.compute(Spv::BitCount, Ty::U32, &[word]));
    counts.fold(x.writer.u32(0), |total, count| total + count).resize(x.ty.bits())
}

fn trailing_zeros(x: Id) -> Id {
    let mut zeros = x.writer.u32(x.ty.bits());
    for (at, word) in words(x).into_iter().enumerate().rev() {
        zeros = word.differs(0).select(x.writer.glsl(Glsl::FindILsb, &[word]) + 32 * at as u64, zeros);
    }
    zeros.resize(x.ty.bits())
}

fn leading_zeros(x: Id) -> Id {
    let mut zeros = x.writer.u32(x.ty.bits());
    for (word, below) in words(x).into_iter().zip([0, 32]) {
        let top = u64::from(x.ty.bits() - 1 - below).beside(word);
        zeros = word.differs(0).select(top - x.writer.glsl(Glsl::FindUMsb, &[word]), zeros);
    }
    zeros.resize(x.ty.bits())
}

fn is_half(value: Value) -> bool {
    value.ty().lane().is_float() && value.ty().lane().bits() == 16
}

fn may_contract(op: Op) -> bool {
    op.attr("fastmath") == Some(Attr::parse("#arith.fastmath<contract>"))
}

fn comparison(predicate: Predicate) -> Spv {
    match predicate {
        Predicate::Eq => Spv::IEqual,
        Predicate::Ne => Spv::INotEqual,
        Predicate::Slt => Spv::SLessThan,
        Predicate::Sle => Spv::SLessThanEqual,
        Predicate::Sgt => Spv::SGreaterThan,
        Predicate::Sge => Spv::SGreaterThanEqual,
        Predicate::Ult => Spv::ULessThan,
        Predicate::Ule => Spv::ULessThanEqual,
        Predicate::Ugt => Spv::UGreaterThan,
        Predicate::Uge => Spv::UGreaterThanEqual,
    }
}

fn float_comparison(predicate: FloatPredicate) -> Spv {
    match predicate {
        FloatPredicate::Oeq => Spv::FOrdEqual,
        FloatPredicate::Ogt => Spv::FOrdGreaterThan,
        FloatPredicate::Oge => Spv::FOrdGreaterThanEqual,
        FloatPredicate::Olt => Spv::FOrdLessThan,
        FloatPredicate::Ole => Spv::FOrdLessThanEqual,
        FloatPredicate::Une => Spv::FUnordNotEqual,
    }
}
