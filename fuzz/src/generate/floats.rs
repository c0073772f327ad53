//! Float expressions whose results are the same on every device.
//!
//! Every float is a whole number, an infinity or a NaN, so none is subnormal; nothing divides or uses an
//! approximate built-in; and nothing here shows the sign of a zero. That is enough under `--strict-float`.
//!
//! Otherwise sums may be regrouped and products fused, so neither may round. Only *factors* are multiplied, and a
//! statement adds at most one *term* to a value, which therefore stays below 2^24. Half floats are never summed.

use super::Generator;
use super::cases::MAX_WORK;
use crate::markup::shrinkable;
use crate::types::Type;

const MAX_FACTOR: u64 = 8;
const _: () = assert!(MAX_FACTOR * MAX_FACTOR * MAX_WORK < 1 << f32::MANTISSA_DIGITS);

impl Generator {
    pub(super) fn float(&mut self, ty: Type, depth: u32) -> String {
        let inner = depth.saturating_sub(1);
        let text = match self.below(5) {
            _ if depth == 0 => self.unsummed(ty, 0),
            0..=2 if self.strict_float => {
                format!("({} {} {})", self.float(ty, inner), self.pick(&["+", "-", "*"]), self.float(ty, inner))
            }
            0..=2 if self.can_sum(ty) => {
                format!("({} {} {})", self.unsummed(ty, inner), self.pick(&["+", "-"]), self.term(ty, inner))
            }
            _ => self.unsummed(ty, depth),
        };
        shrinkable(&text, &ty.literal(3))
    }

    pub(super) fn can_sum(&self, ty: Type) -> bool {
        self.strict_float || !ty.is_half()
    }

    /// Something to add to a number of any type.
    pub(super) fn term(&mut self, ty: Type, depth: u32) -> String {
        if !ty.is_float() || self.strict_float {
            return self.value(ty, depth);
        }
        let text = match self.below(6) {
            0 | 1 => format!("({} * {})", self.factor(ty), self.factor(ty)),
            2 if depth > 0 => self.choice(0, |this| this.term(ty, depth - 1)),
            _ => self.factor(ty),
        };
        shrinkable(&text, &ty.literal(2))
    }

    pub(super) fn factor(&mut self, ty: Type) -> String {
        let text = match self.below(10) {
            0 => ty.literal(self.pick(&[-8, -1, 0, 1, 2, 5])),
            1 => format!("(({} % 9 - {}) as {ty})", self.number(), self.below(5)),
            _ => {
                let (text, from) = self.load(ty);
                self.as_factor(&text, from, ty)
            }
        };
        shrinkable(&text, &ty.literal(1))
    }

    pub(super) fn as_factor(&self, text: &str, from: Type, to: Type) -> String {
        let small = match self.below(4) {
            _ if from == Type::Bool || text.starts_with("floor(") => text.into(),
            _ if from.is_integer() => format!("({text} % {})", MAX_FACTOR + 1),
            0 => format!("({text} % {}.0)", MAX_FACTOR + 1),
            1 => format!("(({text} as i32 % {}) as {from})", MAX_FACTOR + 1),
            _ => format!("clamp({text}, -{MAX_FACTOR}.0, {MAX_FACTOR}.0)"),
        };
        if from == to { small } else { format!("({small} as {to})") }
    }

    /// A value that is no greater than a term, or than some value before it.
    fn unsummed(&mut self, ty: Type, depth: u32) -> String {
        let operand = |this: &mut Self| this.unsummed(ty, depth.saturating_sub(1));
        let text = match self.below(if depth == 0 { 6 } else { 13 }) {
            0 => self.factor(ty),
            1..=5 => {
                let (text, from) = self.load(ty);
                self.convert(&text, from, ty)
            }
            6 => format!("{}({}, {})", self.pick(&["min", "max"]), operand(self), operand(self)),
            7 => format!("({}({}))", self.pick(&["-", "abs"]), operand(self)),
            8 => format!("({}({} * 0.25))", self.pick(&["floor", "ceil", "round", "trunc"]), operand(self)),
            9 => self.choice(depth - 1, operand),
            10 => format!("fma({}, {}, {})", self.factor(ty), ty.literal(self.pick(&[-3, 7])), self.factor(ty)),
            11 if self.chance(30) => format!("(if {} {{ NAN }} else {{ {} }})", self.condition(0), operand(self)),
            _ => {
                let from = self.any_scalar();
                let text = if from.is_float() { self.unsummed(from, depth - 1) } else { self.value(from, depth - 1) };
                self.convert(&text, from, ty)
            }
        };
        shrinkable(&text, &ty.literal(4))
    }
}
