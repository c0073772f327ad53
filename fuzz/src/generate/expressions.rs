//! Expressions of integers and truth values. Each is a name, a literal or a call, or else is in brackets.

use super::Generator;
use crate::markup::shrinkable;
use crate::types::{I64, OFFSET, Type};

const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

impl Generator {
    /// Something that a variable of this scalar type may hold.
    pub(super) fn value(&mut self, ty: Type, depth: u32) -> String {
        match ty {
            Type::Bool => self.condition(depth),
            _ if ty.is_float() => self.float(ty, depth),
            _ => self.integer(ty, depth),
        }
    }

    pub(super) fn any_value(&mut self, ty: Type) -> String {
        self.value(ty, self.pick(&[0, 1, 1, 2, 2, 3]))
    }

    pub(super) fn integer(&mut self, ty: Type, depth: u32) -> String {
        let text = if depth == 0 { self.integer_leaf(ty) } else { self.integer_operation(ty, depth - 1) };
        shrinkable(&text, &ty.literal(1))
    }

    pub(super) fn condition(&mut self, depth: u32) -> String {
        let (comparison, inner) = (self.pick(&COMPARISONS), depth.saturating_sub(1));
        let text = match self.below(if depth == 0 { 8 } else { 12 }) {
            0..=2 => {
                let (left, right) = (self.number(), self.number());
                let right = self.pick(&[right.clone(), format!("{right} - 1"), format!("{right} / 2"), "2".into()]);
                format!("({left} {comparison} {right})")
            }
            3 => format!("({} % {} == {})", self.number(), self.pick(&[2, 3, 5]), self.below(2)),
            4..=7 => match self.load(self.scalar()) {
                (text, Type::Bool) => text,
                (text, ty) => format!("({text} {comparison} {})", ty.literal(self.pick(&[0, 2, 4, 7, 50, 97]))),
            },
            8 => format!("(!{})", self.condition(inner)),
            9 => {
                let ty = self.scalar();
                format!("({} {comparison} {})", self.value(ty, inner), self.value(ty, inner))
            }
            _ => {
                let operator = self.pick(&["&&", "&&", "||", "||", "&", "|", "^"]);
                format!("({} {operator} {})", self.condition(inner), self.condition(inner))
            }
        };
        shrinkable(&text, "true")
    }

    /// A counter, a size or the offset.
    pub(super) fn number(&self) -> String {
        let counter = self.pick_any(self.scope.counters.iter()).filter(|_| self.chance(75));
        counter.map_or_else(|| self.pick(&[self.size().to_string(), OFFSET.into()]), |counter| counter.name)
    }

    /// Converts a scalar to something that a variable of type `to` may hold.
    pub(super) fn convert(&self, text: &str, from: Type, to: Type) -> String {
        match to {
            _ if from == to => text.into(),
            Type::Bool => format!("({text} > {})", from.literal(3)),
            _ if to.is_float() && from.is_integer() && !self.strict_float => format!("(({text} % 101) as {to})"),
            _ => format!("({text} as {to})"),
        }
    }

    pub(super) fn choice(&mut self, depth: u32, mut side: impl FnMut(&mut Self) -> String) -> String {
        format!("(if {} {{ {} }} else {{ {} }})", self.condition(depth), side(self), side(self))
    }

    fn integer_leaf(&mut self, ty: Type) -> String {
        match self.below(10) {
            0 | 1 => self.integer_literal(ty),
            2 | 3 => self.convert(&self.number(), I64, ty),
            _ => {
                let (text, from) = self.load(ty);
                self.convert(&text, from, ty)
            }
        }
    }

    fn integer_literal(&self, ty: Type) -> String {
        let (least, most) = match ty {
            Type::Signed(bits) => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
            Type::Unsigned(bits) => (0, (1 << bits) - 1),
            _ => (0, 1),
        };
        ty.literal(self.pick(&[0, 1, 1, 2, 3, 5, 8, 31, 100, -1, -7, least, most, most / 3]).max(least))
    }

    fn integer_operation(&mut self, ty: Type, depth: u32) -> String {
        let operand = |this: &mut Self| this.integer(ty, this.below(depth as usize + 1) as u32);
        match self.below(21) {
            0..=8 => {
                let operator = self.pick(&["+", "+", "+", "-", "-", "*", "*", "&", "|", "^"]);
                format!("({} {operator} {})", operand(self), operand(self))
            }
            9 | 10 => {
                let divisor = match self.below(2) {
                    _ if self.chance(self.hazard * 8) => format!("({} ^ {OFFSET} as {ty})", operand(self)),
                    0 => format!("({} | 1)", operand(self)),
                    _ => ty.literal(self.pick(&[1, 2, 3, 7, 16])),
                };
                format!("({} {} {divisor})", operand(self), self.pick(&["/", "%"]))
            }
            11 => {
                let (text, from) = if self.chance(50) { (self.number(), I64) } else { self.load(ty) };
                let divisor = self.convert(&text, from, ty);
                format!("(if {divisor} != 0 {{ {} / {divisor} }} else {{ {} }})", operand(self), operand(self))
            }
            12 => format!("{}({}, {})", self.pick(&["min", "max"]), operand(self), operand(self)),
            13 => format!("clamp({}, {}, {})", operand(self), operand(self), operand(self)),
            14 => format!("{}({})", self.pick(&["abs", "popcount", "leading_zeros", "trailing_zeros"]), operand(self)),
            15 => format!(
                "({}{})",
                if matches!(ty, Type::Signed(_)) && self.chance(60) { "-" } else { "!" },
                operand(self)
            ),
            16 => self.choice(depth, operand),
            17 => format!("({} as {} as {ty})", operand(self), self.any_scalar_but_bool()),
            18 => {
                let count = self.integer(self.scalar_where(Type::is_integer), 0);
                format!("({} {} {count})", operand(self), self.pick(&["<<", ">>"]))
            }
            _ => format!("({} as {ty})", self.value(self.any_scalar(), depth)),
        }
    }

    fn any_scalar_but_bool(&self) -> Type {
        Some(self.any_scalar()).filter(|ty| *ty != Type::Bool).unwrap_or(I64)
    }
}
