//! Operations that only compute: floats, conversions, vectors and calls.

use hetc_abi::Scalar;
use hetc_dialects::{Attr, FloatPredicate, Kind, Op, Value};

use super::expression::Expression;
use super::function::Function;
use super::types::{CType, Lane};
use super::{Result, unsupported};

// Without `cl_khr_fp16`, a `half` exists only in memory. A vector of bytes may be accessed as any type.
const FROM_HALF: &str = "\
static float $(ushort bits) {
    uchar2 bytes = as_uchar2(bits);
    return vload_half(0, (const half *)&bytes);
}";
const TO_HALF: &str = "\
static ushort $(float x) {
    uchar2 bytes;
    vstore_half_rte(x, 0, (half *)&bytes);
    return as_ushort(bytes);
}";

// No dispatch has an offset, but a driver's compiler cannot know that.
const OPAQUE: &str = "\
static FLOAT $(FLOAT x) {
    return as_FLOAT(as_BITS(x) ^ (uint)get_global_offset(0));
}";

impl Function<'_, '_> {
    pub(super) fn arithmetic(&mut self, op: Op) -> Result {
        if !is_fused_into_its_user(op) {
            let value = self.integer_operation(op).or_else(|| self.other_operation(op));
            self.define(op.result(0), value.ok_or_else(|| unsupported(op))?);
        }
        Ok(())
    }

    fn other_operation(&mut self, op: Op) -> Option<Expression> {
        use Kind::*;
        let (ty, operands) = (CType::of(op.result(0).ty()), op.operands());
        let is_half = |value: Value| value.ty().as_scalar() == Some(Scalar::F16);
        Some(match op.kind() {
            Constant => Expression::constant(ty.lane, op.get("value").try_bits()?),
            IndexCast => self.get(operands[0]),
            Select => self.select(op, ty),
            Call => {
                let arguments: Vec<_> = operands.iter().map(|operand| self.assigned(*operand)).collect();
                Expression::call(self.unit.callees.get(&op.callee())?, &arguments, ty)
            }
            Extract => {
                let lane = *op.get("static_position").as_i64s().first()?;
                self.atom(operands[0]).postfix(&format!(".s{lane:x}"), ty)
            }
            FromElements | Broadcast => {
                let lanes: Vec<_> = operands.iter().map(|operand| self.get(*operand).to(ty.lane)).collect();
                Expression::vector(&lanes, ty)
            }
            Bitcast if ty.lane.bits() < 32 => self.get(operands[0]),
            Bitcast => Expression::call(&format!("as_{ty}"), &[self.get(operands[0])], ty),
            ExtF if is_half(operands[0]) => {
                let function = self.unit.helper("from_half", FROM_HALF);
                Expression::call(&function, &[self.get(operands[0])], Lane::Float(32)).to(ty.lane)
            }
            TruncF if is_half(op.result(0)) && operands[0].ty().bits() == 32 => {
                Expression::call(&self.unit.helper("to_half", TO_HALF), &[self.get(operands[0])], ty)
            }
            _ => return self.float_operation(op, ty),
        })
    }

    fn float_operation(&mut self, op: Op, ty: CType) -> Option<Expression> {
        use Kind::*;
        if !op.operands().iter().all(|operand| matches!(Lane::of(operand.ty()), Lane::Float(_))) {
            return None;
        }
        if let Some((position, product)) = fused_product(op) {
            let [mut lhs, rhs] = [0, 1].map(|factor| self.get(product.operand(factor)));
            let mut addend = self.get(op.operand(1 - position));
            if op.kind() == SubF {
                let subtrahend = if position == 0 { &mut addend } else { &mut lhs };
                *subtrahend = subtrahend.prefix("-", ty);
            }
            return Some(Expression::call("fma", &[lhs, rhs, addend], ty));
        }
        let operands: Vec<_> = op.operands().into_iter().map(|operand| self.get(operand)).collect();
        let infix = |operator| operands[0].infix(operator, &operands[1], ty);
        let call = |function: &str| Expression::call(function, &operands, ty);
        Some(match op.kind() {
            AddF => infix("+"),
            SubF => infix("-"),
            MulF => infix("*"),
            DivF => infix("/"),
            NegF => operands[0].prefix("-", ty),
            CmpF => self.float_comparison(op, operands, ty)?,
            MinNumF => call("fmin"),
            MaxNumF => call("fmax"),
            Sqrt => call("sqrt"),
            Fma => call("fma"),
            AbsF => call("fabs"),
            Floor => call("floor"),
            Ceil => call("ceil"),
            Trunc => call("trunc"),
            ExtF | TruncF if matches!(ty.lane, Lane::Float(_)) => operands[0].to(ty.lane),
            Saturate => {
                let lane = Lane::integer(ty.lane.bits(), !op.has("is_unsigned"));
                Expression::call(&self.saturation(operands[0].ty.lane, lane), &operands, lane)
            }
            _ => return None,
        })
    }

    fn float_comparison(&mut self, op: Op, mut operands: Vec<Expression>, ty: CType) -> Option<Expression> {
        let operator = match FloatPredicate::of(op)? {
            FloatPredicate::Oeq => "==",
            FloatPredicate::Une => "!=",
            FloatPredicate::Ogt => ">",
            FloatPredicate::Oge => ">=",
            FloatPredicate::Olt => "<",
            FloatPredicate::Ole => "<=",
        };
        if let Some(side) = crate::zeros::side_to_hide(op) {
            let float = operands[0].ty;
            let bits = Lane::Unsigned(float.lane.bits()).times(float.lanes);
            let definition = OPAQUE.replace("FLOAT", &float.to_string()).replace("BITS", &bits.to_string());
            let function = self.unit.helper(&format!("opaque_{float}"), &definition);
            operands[side] = Expression::call(&function, &operands[side..=side], float);
        }
        Some(operands[0].infix(operator, &operands[1], ty))
    }

    fn select(&mut self, op: Op, ty: CType) -> Expression {
        let condition = self.get(op.operand(0));
        let [then, otherwise] = [1, 2].map(|position| self.skippable(op.operand(position)));
        let lane = if then.is_literal() { otherwise.ty.lane } else { then.ty.lane };
        let (then, otherwise) = (then.to(lane), otherwise.to(lane));
        match lane {
            Lane::Signed(..32) | Lane::Unsigned(..32) if ty.lanes == 1 => {
                condition.choose(&then, &otherwise, lane.promoted().into()).to(lane)
            }
            _ => condition.choose(&then, &otherwise, lane.times(ty.lanes)),
        }
    }

    /// Drivers' own saturating conversions go wrong at NaN and at the ends of the range.
    fn saturation(&mut self, from: Lane, to: Lane) -> String {
        let bits = to.bits();
        let (least, beyond) =
            if let Lane::Signed(_) = to { (-1 << (bits - 1), 1i128 << (bits - 1)) } else { (0, 1 << bits) };
        let [lowest, highest] = [least, beyond - 1].map(|limit| Expression::constant(to, limit as u64).implicitly(to));
        let suffix = if from.bits() == 32 { "f" } else { "" };
        let definition = format!(
            "static {to} $({from} x) {{\n    \
             if (x != x) return 0;\n    \
             if (x <= {least}.0{suffix}) return {lowest};\n    \
             if (x >= {beyond}.0{suffix}) return {highest};\n    \
             return ({to})x;\n}}"
        );
        self.unit.helper(&format!("{from}_to_{to}"), &definition)
    }
}

/// The operand of an addition or a subtraction that is a product which it may fuse with.
fn fused_product(sum: Op) -> Option<(usize, Op)> {
    let may_contract = |op: Op| op.attr("fastmath") == Some(Attr::parse("#arith.fastmath<contract>"));
    if !matches!(sum.kind(), Kind::AddF | Kind::SubF) || !may_contract(sum) {
        return None;
    }
    (0..2).find_map(|position| {
        let product = sum.operand(position).defined_by(Kind::MulF)?;
        let is_private = product.parent_block() == sum.parent_block() && product.result(0).uses().len() == 1;
        (is_private && may_contract(product)).then_some((position, product))
    })
}

fn is_fused_into_its_user(op: Op) -> bool {
    let fuses = |user: &Op| fused_product(*user).is_some_and(|(_, product)| product == op);
    op.kind() == Kind::MulF && op.result(0).users().first().is_some_and(fuses)
}
