//! Integer operations, in the types that make C compute what the IR means.
//!
//! Whatever can overflow is done unsigned and at least 32 bits wide, since C promotes narrower types to `int`.

use hetc_dialects::{Kind, Op, Predicate, Value};

use super::expression::Expression;
use super::function::Function;
use super::types::Lane;

impl Function<'_, '_> {
    /// `None` if the operation is of another kind.
    pub(super) fn integer_operation(&mut self, op: Op) -> Option<Expression> {
        use Kind::*;
        let (kind, lane) = (op.kind(), Lane::of(op.result(0).ty()));
        let is_signed = matches!(kind, DivSI | RemSI | ShrSI | MinSI | MaxSI | ExtSI | SiToFp);
        let value = match kind {
            AndI | OrI | XorI if lane == Lane::Bool => return Some(self.logic(op)),
            CmpI => return Some(self.comparison(op)),
            AddI | SubI | MulI | ShlI => self.wrapping(op),
            AndI | OrI | XorI => {
                let (lhs, rhs) = (self.get(op.operand(0)), self.get(op.operand(1)));
                let lane = if lhs.is_literal() { rhs.ty.lane } else { lhs.ty.lane };
                infix(&lhs, operator(kind), &rhs, lane)
            }
            DivSI | DivUI | RemSI | RemUI => {
                let [lhs, rhs] = [0, 1].map(|position| self.integer(op.operand(position), is_signed));
                infix(&lhs, operator(kind), &rhs, lhs.ty.lane)
            }
            ShrSI | ShrUI => {
                let lhs = self.integer(op.operand(0), is_signed);
                lhs.infix(">>", &self.assigned(op.operand(1)), lhs.ty.lane.promoted())
            }
            MinSI | MinUI | MaxSI | MaxUI | CtPop | Ctlz | Cttz => {
                let operands: Vec<_> = op.operands().into_iter().map(|it| self.integer(it, is_signed)).collect();
                let lane = operands[0].ty.lane;
                let function = if kind == Cttz { self.trailing_zeros(lane) } else { operator(kind).into() };
                Expression::call(&function, &operands, lane)
            }
            ExtSI | ExtUI | SiToFp | UiToFp => self.integer(op.operand(0), is_signed).to(lane),
            TruncI => self.get(op.operand(0)),
            _ => return None,
        };
        Some(match lane {
            Lane::Bool => {
                let [zero, one] = [0, 1].map(|bit| Expression::constant(Lane::Signed(32), bit));
                value.infix("&", &one, value.ty).infix("!=", &zero, Lane::Bool)
            }
            _ if value.ty.lane.bits() == lane.bits() => value,
            _ => value.to(lane),
        })
    }

    /// The value in the type of its own width that has this sign. A signed `true` is -1.
    pub(super) fn integer(&mut self, value: Value, is_signed: bool) -> Expression {
        let (expression, lane) = (self.get(value), Lane::of(value.ty()));
        let expression =
            if lane == Lane::Bool && is_signed { expression.prefix("-", Lane::Signed(32)) } else { expression };
        expression.to(Lane::integer(lane.bits(), is_signed))
    }

    fn wrapping(&mut self, op: Op) -> Expression {
        let (lhs, rhs) = (self.get(op.operand(0)), self.get(op.operand(1)));
        let own = Lane::of(op.result(0).ty());
        let lane = Lane::Unsigned(own.bits().max(32));
        match (op.kind(), op.operand(1).as_int().and_then(i64::checked_neg)) {
            (Kind::AddI, Some(amount @ 1..)) => infix(&lhs, "-", &Expression::constant(lane, amount as u64), lane),
            (Kind::ShlI, _) => lhs.to(lane).infix("<<", &rhs.implicitly(own), lane),
            (kind, _) => infix(&lhs, operator(kind), &rhs, lane),
        }
    }

    fn logic(&mut self, op: Op) -> Expression {
        if let Some(operand) = op.result(0).negation_of() {
            return self.get(operand).not();
        }
        let (lhs, rhs) = (self.get(op.operand(0)), self.skippable(op.operand(1)));
        let operator = match op.kind() {
            Kind::AndI => "&&",
            Kind::OrI => "||",
            _ => "!=",
        };
        lhs.infix(operator, &rhs, Lane::Bool)
    }

    fn comparison(&mut self, op: Op) -> Expression {
        use Predicate::*;
        let (mut predicate, mut operands) = (Predicate::of(op), op.operands());
        if operands[0].is_constant() {
            predicate = predicate.swapped();
            operands.reverse();
        }
        let [lhs, rhs] = [0, 1].map(|position| match predicate {
            Eq | Ne => self.get(operands[position]),
            _ => self.integer(operands[position], matches!(predicate, Slt | Sle | Sgt | Sge)),
        });
        let operator = match predicate {
            Eq => "==",
            Ne => "!=",
            Slt | Ult => "<",
            Sle | Ule => "<=",
            Sgt | Ugt => ">",
            Sge | Uge => ">=",
        };
        lhs.infix(operator, &rhs.to(lhs.ty.lane).implicitly(lhs.ty.lane), Lane::Bool)
    }

    fn trailing_zeros(&mut self, lane: Lane) -> String {
        let definition = format!("static {lane} $({lane} x) {{\n    return popcount(({lane})(~x & (x - 1)));\n}}");
        self.unit.helper(&format!("trailing_zeros_{lane}"), &definition)
    }
}

/// An operation in the type `lane`, with no more casts than C needs to choose that type.
fn infix(lhs: &Expression, operator: &str, rhs: &Expression, lane: Lane) -> Expression {
    let follower = |operand: &Expression| match lane {
        Lane::Unsigned(32 | 64) if !operand.is_literal() => operand.clone(),
        _ => operand.to(lane).implicitly(lane),
    };
    match rhs.ty.lane == lane && !rhs.is_literal() {
        true => follower(lhs).infix(operator, rhs, lane.promoted()),
        false => lhs.to(lane).infix(operator, &follower(rhs), lane.promoted()),
    }
}

fn operator(kind: Kind) -> &'static str {
    use Kind::*;
    match kind {
        AddI => "+",
        SubI => "-",
        MulI => "*",
        DivSI | DivUI => "/",
        RemSI | RemUI => "%",
        AndI => "&",
        OrI => "|",
        XorI => "^",
        MinSI | MinUI => "min",
        MaxSI | MaxUI => "max",
        CtPop => "popcount",
        _ => "clz",
    }
}
