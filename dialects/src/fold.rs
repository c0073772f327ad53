//! Local simplification of integer arithmetic. Floats are left to the emitters' back ends.

use crate::{Builder, Kind, Op, Predicate, Type, Value};

impl Op {
    /// A simpler value for the operation's result, built before it if need be.
    pub fn fold(self) -> Option<Value> {
        match self.kind() {
            Kind::Select => fold_select(self),
            Kind::CmpI => fold_comparison(self),
            Kind::Trips => fold_trips(self),
            Kind::ExtSI | Kind::TruncI => Some(constant_like(self, self.operand(0).as_int()?)),
            Kind::ExtUI => {
                let value = unsigned(self.operand(0).as_int()?, self.operand(0).ty());
                (self.result(0).ty().bits() <= 64).then(|| constant_like(self, value as i64))
            }
            kind if (Kind::AddI as u8..=Kind::MaxUI as u8).contains(&(kind as u8)) => fold_binary(self),
            _ => None,
        }
    }
}

fn constant_like(op: Op, value: i64) -> Value {
    Builder::before(op).int(op.result(0).ty(), value)
}

fn unsigned(value: i64, ty: Type) -> u64 {
    value as u64 & u64::MAX >> (64 - ty.bits())
}

fn fold_binary(op: Op) -> Option<Value> {
    use Kind::*;
    let (kind, lhs, rhs) = (op.kind(), op.operand(0), op.operand(1));
    let b = Builder::before(op);
    match (kind, lhs.as_int(), rhs.as_int()) {
        (_, Some(x), Some(y)) => evaluate(kind, x, y, lhs.ty()).map(|value| constant_like(op, value)),
        (_, Some(_), None) if kind.is_commutative() && !rhs.is_constant() => Some(b.binary(kind, rhs, lhs)),
        (AddI | SubI | OrI | XorI | ShlI | ShrSI | ShrUI, _, Some(0))
        | (MulI | DivSI | DivUI, _, Some(1))
        | (AndI, _, Some(-1)) => Some(lhs),
        (MulI | AndI, _, Some(0)) | (OrI, _, Some(-1)) => Some(rhs),
        (RemSI | RemUI, _, Some(1)) => Some(constant_like(op, 0)),
        (SubI, _, Some(y)) => Some(b.plus(lhs, constant_like(op, y.wrapping_neg()))),
        (AddI | XorI, _, Some(_)) => {
            let inner = lhs.defined_by(kind).filter(|inner| inner.operand(1).as_int().is_some())?;
            Some(b.binary(kind, inner.operand(0), b.binary(kind, inner.operand(1), rhs)))
        }
        (AndI | OrI | MinSI | MaxSI | MinUI | MaxUI, ..) if lhs == rhs => Some(lhs),
        (AndI | OrI, ..) => fold_opposites(op, lhs, rhs).or_else(|| fold_opposites(op, rhs, lhs)),
        (SubI | XorI, ..) if lhs == rhs && lhs.ty().is_integer() => Some(constant_like(op, 0)),
        (SubI, ..) => {
            let terms = lhs.defined_by(AddI)?.operands();
            Some(terms[1 - terms.iter().position(|term| *term == rhs)?])
        }
        _ => None,
    }
}

/// `x | !x` and `x | (!x & y)`, and the same with `&` and `|` exchanged.
fn fold_opposites(op: Op, x: Value, other: Value) -> Option<Value> {
    let (dual, full) = if op.kind() == Kind::OrI { (Kind::AndI, -1) } else { (Kind::OrI, 0) };
    if other.negation_of() == Some(x) {
        return Some(constant_like(op, full));
    }
    let halves = other.defined_by(dual).filter(|inner| inner.attrs().is_empty())?.operands();
    let y = halves[1 - halves.iter().position(|half| half.negation_of() == Some(x))?];
    op.attrs().is_empty().then(|| Builder::before(op).binary(op.kind(), x, y))
}

fn evaluate(kind: Kind, x: i64, y: i64, ty: Type) -> Option<i64> {
    let (ux, uy) = (unsigned(x, ty), unsigned(y, ty));
    let count = || u32::try_from(uy).ok().filter(|count| *count < ty.bits());
    Some(match kind {
        Kind::AddI => x.wrapping_add(y),
        Kind::SubI => x.wrapping_sub(y),
        Kind::MulI => x.wrapping_mul(y),
        Kind::DivSI => x.checked_div(y)?,
        Kind::RemSI => x.checked_rem(y)?,
        Kind::DivUI => ux.checked_div(uy)? as i64,
        Kind::RemUI => ux.checked_rem(uy)? as i64,
        Kind::AndI => x & y,
        Kind::OrI => x | y,
        Kind::XorI => x ^ y,
        Kind::ShlI => x << count()?,
        Kind::ShrSI => x >> count()?,
        Kind::ShrUI => (ux >> count()?) as i64,
        Kind::MinSI => x.min(y),
        Kind::MaxSI => x.max(y),
        Kind::MinUI => ux.min(uy) as i64,
        Kind::MaxUI => ux.max(uy) as i64,
        _ => return None,
    })
}

fn fold_comparison(op: Op) -> Option<Value> {
    use Predicate::*;
    let (lhs, rhs, predicate) = (op.operand(0), op.operand(1), Predicate::of(op));
    if lhs.ty() == Type::bool() && matches!(predicate, Eq | Ne) {
        let b = Builder::before(op);
        let differs = b.binary(Kind::XorI, lhs, rhs);
        return Some(if predicate == Eq { b.invert(differs) } else { differs });
    }
    if let Some(test) = fold_bit_test(op) {
        return Some(test);
    }
    let (x, y) = if lhs == rhs && lhs.ty().is_integer() { (0, 0) } else { (lhs.as_int()?, rhs.as_int()?) };
    // Sign extension keeps the unsigned order.
    let order = if matches!(predicate, Ult | Ule | Ugt | Uge) { (x as u64).cmp(&(y as u64)) } else { x.cmp(&y) };
    Some(Builder::before(op).bool(match predicate {
        Eq => order.is_eq(),
        Ne => order.is_ne(),
        Slt | Ult => order.is_lt(),
        Sle | Ule => order.is_le(),
        Sgt | Ugt => order.is_gt(),
        Sge | Uge => order.is_ge(),
    }))
}

/// Spells `(x >> s) & 1 == 0` as `x & 1 << s == 0`, which relates it to the indices that `1 << s` moves.
fn fold_bit_test(op: Op) -> Option<Value> {
    let (bit, predicate) = (op.operand(0), Predicate::of(op));
    let wanted =
        op.operand(1).as_int().filter(|it| matches!((predicate, it), (Predicate::Eq | Predicate::Ne, 0 | 1)))?;
    let mask = bit.defined_by(Kind::AndI).filter(|it| it.operand(1).as_int() == Some(1) && bit.uses().len() == 1)?;
    let shift = mask.operand(0).definition().filter(|it| matches!(it.kind(), Kind::ShrSI | Kind::ShrUI))?;
    (bit.ty() == Type::i64() && !shift.operand(1).is_constant()).then_some(())?;
    let b = Builder::before(op);
    let masked = b.and(shift.operand(0), b.binary(Kind::ShlI, mask.operand(1), shift.operand(1)));
    Some(b.compare(if wanted == 0 { predicate } else { predicate.negated() }, masked, b.int(bit.ty(), 0)))
}

fn fold_select(op: Op) -> Option<Value> {
    let (condition, then, otherwise) = (op.operand(0), op.operand(1), op.operand(2));
    let b = Builder::before(op);
    if let Some(known) = condition.as_int().or((then == otherwise).then_some(0)) {
        return Some(if known == 0 { otherwise } else { then });
    }
    if let Some(positive) = condition.negation_of() {
        return Some(b.select(positive, otherwise, then));
    }
    if let Some(inner) = then.defined_by(Kind::Select) {
        let (test, sides) = (inner.operand(0), [inner.operand(1), inner.operand(2)]);
        if test == condition {
            return Some(b.select(condition, sides[0], otherwise));
        }
        if sides[1] == otherwise && then.uses().len() == 1 {
            return Some(b.select(b.and(condition, test), sides[0], otherwise));
        }
    }
    if let Some(inner) = otherwise.defined_by(Kind::Select).filter(|inner| inner.operand(0) == condition) {
        return Some(b.select(condition, then, inner.operand(2)));
    }
    match (then.ty() == Type::bool()).then(|| (then.as_int(), otherwise.as_int()))? {
        (_, Some(0)) => Some(b.and(condition, then)),
        (Some(-1), _) => Some(b.or(condition, otherwise)),
        (Some(_), _) => Some(b.and(b.invert(condition), otherwise)),
        (_, Some(_)) => Some(b.or(b.invert(condition), then)),
        _ => None,
    }
}

fn fold_trips(op: Op) -> Option<Value> {
    let [low, high, step] = [0, 1, 2].map(|position| op.operand(position).as_int().map(i128::from));
    let (low, step, inclusive) = (low?, step?, op.has("inclusive"));
    // A loop takes a negative count as none.
    let Some(high) = high else { return (low == 0 && step == 1 && !inclusive).then(|| op.operand(1)) };
    let span = (high - low) * step.signum() + i128::from(inclusive);
    let trips = if span > 0 && step != 0 { (span - 1) / step.abs() + 1 } else { 0 };
    Some(constant_like(op, trips.try_into().unwrap_or(i64::MAX)))
}
