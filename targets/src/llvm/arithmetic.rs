//! Operations that only compute.

use hetc_abi::Scalar;
use hetc_dialects::{Attr, FloatPredicate, Kind, Op, Predicate};

use super::{Function, Platform, Result, compute, symbol, type_name, unsupported};

impl Function<'_> {
    pub(super) fn arithmetic(&mut self, platform: &impl Platform, op: Op) -> Result {
        use Kind::*;
        let (result, operands) = (op.result(0), op.operands());
        let (ty, flags) = (type_name(result.ty()), fast_math(op));
        let mut typed: Vec<_> = operands.iter().map(|operand| self.typed(*operand)).collect();
        let pair = || format!("{}, {}", typed[0], self.get(operands[1]));
        let name = match (op.kind(), spelling(op)) {
            (Constant, _) => constant(op),
            (CmpI, _) => compute!(self, "icmp {} {}", format!("{:?}", Predicate::of(op)).to_lowercase(), pair()),
            (CmpF, _) => {
                let predicate = FloatPredicate::of(op).ok_or_else(|| unsupported(op))?;
                let [lhs, rhs] = [0, 1].map(|side| match crate::zeros::side_to_hide(op) == Some(side) {
                    true => platform.hide(self, operands[side]),
                    false => self.get(operands[side]).to_owned(),
                });
                let compared = type_name(operands[0].ty());
                compute!(self, "fcmp {} {compared} {lhs}, {rhs}", format!("{predicate:?}").to_lowercase())
            }
            (Select, _) => compute!(self, "select {}", typed.join(", ")),
            (NegF, _) => compute!(self, "fneg {}", typed[0]),
            (TruncF, _) if result.ty().as_scalar() == Some(Scalar::Bf16) => {
                let rounded = compute!(self, "fptrunc {} to bfloat", typed[0]);
                compute!(self, "bitcast bfloat {rounded} to {ty}")
            }
            (Sqrt, _) => platform.root(self, op).unwrap_or_else(|| self.intrinsic("sqrt", &ty, &typed)),
            (Saturate, Some(Spelling::Intrinsic(name))) => {
                platform.saturate(self, op).unwrap_or_else(|| self.intrinsic(name, &ty, &typed))
            }
            (IndexCast, _) => self.get(operands[0]).to_owned(),
            (Call, _) => compute!(self, "call {ty} {}({})", symbol(&op.callee()), typed.join(", ")),
            (Extract, _) => platform.extract(self, op).unwrap_or_else(|| {
                compute!(self, "extractelement {}, i64 {}", typed[0], op.get("static_position").as_i64s()[0])
            }),
            (FromElements, _) => typed.iter().enumerate().fold("poison".into(), |vector, (lane, element)| {
                compute!(self, "insertelement {ty} {vector}, {element}, i64 {lane}")
            }),
            (Broadcast, _) => {
                let first = compute!(self, "insertelement {ty} poison, {}, i64 0", typed[0]);
                let lanes = result.ty().as_vector().map_or(1, |(_, lanes)| lanes);
                compute!(self, "shufflevector {ty} {first}, {ty} poison, <{lanes} x i32> zeroinitializer")
            }
            (Reduce, _) => {
                let is_kind = |kind: &str| op.get("kind") == Attr::parse(&format!("#vector.kind<{kind}>"));
                let known = [("or", "or"), ("and", "and"), ("maxsi", "smax")].into_iter().find(|it| is_kind(it.0));
                let (_, name) = known.filter(|_| typed.len() == 1).ok_or_else(|| unsupported(op))?;
                self.intrinsic(&format!("vector.reduce.{name}"), &ty, &typed)
            }
            (_, Some(Spelling::Binary(name))) => compute!(self, "{name} {flags} {}", pair()),
            (_, Some(Spelling::Cast(name))) => compute!(self, "{name} {} to {ty}", typed[0]),
            (kind, Some(Spelling::Intrinsic(name))) => {
                // The counts of zeros are defined for zero.
                typed.extend(matches!(kind, Ctlz | Cttz).then(|| "i1 false".into()));
                self.intrinsic(name, &format!("{flags} {ty}"), &typed)
            }
            (_, None) => return Err(unsupported(op)),
        };
        self.set(result, name);
        Ok(())
    }
}

enum Spelling {
    Binary(&'static str),
    Cast(&'static str),
    Intrinsic(&'static str),
}

fn spelling(op: Op) -> Option<Spelling> {
    use {Kind::*, Spelling::*};
    Some(match op.kind() {
        AddI => Binary("add"),
        SubI => Binary("sub"),
        MulI => Binary("mul"),
        DivSI => Binary("sdiv"),
        DivUI => Binary("udiv"),
        RemSI => Binary("srem"),
        RemUI => Binary("urem"),
        AndI => Binary("and"),
        OrI => Binary("or"),
        XorI => Binary("xor"),
        ShlI => Binary("shl"),
        ShrSI => Binary("ashr"),
        ShrUI => Binary("lshr"),
        AddF => Binary("fadd"),
        SubF => Binary("fsub"),
        MulF => Binary("fmul"),
        DivF => Binary("fdiv"),
        ExtSI => Cast("sext"),
        ExtUI => Cast("zext"),
        TruncI => Cast("trunc"),
        ExtF => Cast("fpext"),
        TruncF => Cast("fptrunc"),
        SiToFp => Cast("sitofp"),
        UiToFp => Cast("uitofp"),
        Bitcast => Cast("bitcast"),
        MinSI => Intrinsic("smin"),
        MaxSI => Intrinsic("smax"),
        MinUI => Intrinsic("umin"),
        MaxUI => Intrinsic("umax"),
        // These ignore a signalling NaN too, unlike `minnum`.
        MinNumF => Intrinsic("minimumnum"),
        MaxNumF => Intrinsic("maximumnum"),
        Fma => Intrinsic("fma"),
        AbsF => Intrinsic("fabs"),
        Floor => Intrinsic("floor"),
        Ceil => Intrinsic("ceil"),
        Trunc => Intrinsic("trunc"),
        CtPop => Intrinsic("ctpop"),
        Ctlz => Intrinsic("ctlz"),
        Cttz => Intrinsic("cttz"),
        Saturate if op.has("is_unsigned") => Intrinsic("fptoui.sat"),
        Saturate => Intrinsic("fptosi.sat"),
        _ => return None,
    })
}

fn constant(op: Op) -> String {
    let (ty, bits) = (op.result(0).ty(), op.get("value").as_i64());
    match type_name(ty) {
        name if name.starts_with('i') => bits.to_string(),
        name => format!("bitcast (i{} {bits} to {name})", ty.bits()),
    }
}

fn fast_math(op: Op) -> &'static str {
    let is =
        |flags: &str| op.attr("fastmath").is_some_and(|attr| attr == Attr::parse(&format!("#arith.fastmath<{flags}>")));
    match op.kind() {
        // The language leaves the sign of a zero minimum open.
        Kind::MinNumF | Kind::MaxNumF => "nsz",
        _ if is("contract") => "contract",
        _ if is("reassoc,contract") => "reassoc contract",
        _ => "",
    }
}
