//! Expressions as text, which know their type and when they need parentheses.

use std::fmt;

use super::types::{CType, Lane};

#[derive(Clone, Debug)]
pub struct Expression {
    text: String,
    level: Level,
    pub ty: CType,
    /// The bits of an integer literal, which can be spelled anew in another type.
    literal: Option<u64>,
    /// Whether its value depends on where it stands among the statements.
    pub reads_memory: bool,
}

/// How tightly the outermost operator binds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Conditional,
    Logical,
    Comparison,
    Bitwise,
    Sum,
    Product,
    Prefix,
    Postfix,
    /// A name or a literal, which costs nothing to repeat.
    Atom,
}

impl Expression {
    pub fn name(text: &str, ty: impl Into<CType>) -> Self {
        Self::new(text.into(), Level::Atom, ty, &[])
    }

    pub fn constant(lane: Lane, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - lane.bits()));
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let text = match lane {
            Lane::Bool => (bits & 1 == 1).to_string(),
            Lane::Float(32) if single.is_finite() => format!("{single:?}f"),
            Lane::Float(32) => format!("as_float({bits:#x}u)"),
            Lane::Float(_) if double.is_finite() => format!("{double:?}"),
            Lane::Float(_) => format!("as_double({bits:#x}ul)"),
            Lane::Signed(32) | Lane::Unsigned(32) | Lane::Signed(64) | Lane::Unsigned(64) => suffixed(lane, bits),
            _ => format!("({lane}){}", number(lane, bits)),
        };
        let literal = matches!(lane, Lane::Signed(_) | Lane::Unsigned(_)).then_some(bits);
        Self { literal, ..Self::name(&text, lane) }
    }

    pub fn call(function: &str, arguments: &[Self], ty: impl Into<CType>) -> Self {
        let list: Vec<_> = arguments.iter().map(Self::to_string).collect();
        Self::new(format!("{function}({})", list.join(", ")), Level::Postfix, ty, &arguments.iter().collect::<Vec<_>>())
    }

    /// A vector, from its lanes or from shorter vectors.
    pub fn vector(parts: &[Self], ty: CType) -> Self {
        Self { level: Level::Prefix, ..Self::call(&format!("({ty})"), parts, ty) }
    }

    pub fn prefix(&self, operator: &str, ty: impl Into<CType>) -> Self {
        let least = if self.text.starts_with('-') { None } else { Some(Level::Prefix) };
        let operand = least.map_or_else(|| format!("({self})"), |least| self.within(least));
        Self::new(format!("{operator}{operand}"), Level::Prefix, ty, &[self])
    }

    /// An index or a member.
    pub fn postfix(&self, suffix: &str, ty: impl Into<CType>) -> Self {
        Self::new(format!("{}{suffix}", self.within(Level::Postfix)), Level::Postfix, ty, &[self])
    }

    /// Parentheses also stand wherever C's precedence is hard to remember.
    pub fn infix(&self, operator: &str, rhs: &Self, ty: impl Into<CType>) -> Self {
        let (level, left, right) = match operator {
            "*" | "/" | "%" => (Level::Product, Level::Product, Level::Prefix),
            "+" | "-" => (Level::Sum, Level::Sum, Level::Product),
            "&" | "|" | "^" | "<<" | ">>" => (Level::Bitwise, Level::Prefix, Level::Prefix),
            "&&" | "||" => (Level::Logical, Level::Comparison, Level::Comparison),
            _ => (Level::Comparison, Level::Sum, Level::Sum),
        };
        Self::new(format!("{} {operator} {}", self.within(left), rhs.within(right)), level, ty, &[self, rhs])
    }

    pub fn choose(&self, then: &Self, otherwise: &Self, ty: CType) -> Self {
        let [condition, yes, no] = [self, then, otherwise].map(|part| part.within(Level::Logical));
        Self::new(format!("{condition} ? {yes} : {no}"), Level::Conditional, ty, &[self, then, otherwise])
    }

    pub fn not(&self) -> Self {
        match self.text.strip_prefix('!').filter(|_| self.level == Level::Prefix) {
            Some(operand) => Self::new(operand.into(), Level::Prefix, Lane::Bool, &[self]),
            None => self.prefix("!", Lane::Bool),
        }
    }

    /// The value in exactly this scalar type, converted as C converts.
    pub fn to(&self, lane: Lane) -> Self {
        match self.literal {
            _ if self.ty.lane == lane => self.clone(),
            Some(bits) if matches!(lane, Lane::Signed(_) | Lane::Unsigned(_)) => {
                Self::constant(lane, number(self.ty.lane, bits) as u64)
            }
            _ => self.prefix(&format!("({lane})"), lane),
        }
    }

    /// Spelled for a place that converts it to this integer type unasked: a small literal loses its suffix.
    pub fn implicitly(&self, lane: Lane) -> Self {
        match self.literal.map(|bits| number(lane, bits)) {
            Some(number) if number.unsigned_abs() <= i32::MAX as u128 => {
                Self::name(&number.to_string(), Lane::Signed(32))
            }
            Some(_) => self.to(lane),
            None => self.clone(),
        }
    }

    pub fn is_atom(&self) -> bool {
        self.level == Level::Atom
    }

    pub fn is_literal(&self) -> bool {
        self.literal.is_some()
    }

    pub fn length(&self) -> usize {
        self.text.len()
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_').any(|it| it == name)
    }

    fn new(text: String, level: Level, ty: impl Into<CType>, parts: &[&Self]) -> Self {
        Self { text, level, ty: ty.into(), literal: None, reads_memory: parts.iter().any(|part| part.reads_memory) }
    }

    fn within(&self, least: Level) -> String {
        if self.level < least { format!("({self})") } else { self.text.clone() }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn number(lane: Lane, bits: u64) -> i128 {
    let spare = 64 - lane.bits();
    if let Lane::Signed(_) = lane { ((bits as i64) << spare >> spare).into() } else { bits.into() }
}

/// An integer of 32 or 64 bits. The least has no literal, since its negation does not fit.
fn suffixed(lane: Lane, bits: u64) -> String {
    let (number, long) = (number(lane, bits), if lane.bits() == 64 { "L" } else { "" });
    match lane {
        Lane::Signed(32) if number == i32::MIN.into() => "INT_MIN".into(),
        Lane::Signed(64) if number == i64::MIN.into() => "LONG_MIN".into(),
        Lane::Signed(_) => format!("{number}{long}"),
        _ if number > 0xffff => format!("{number:#x}U{long}"),
        _ => format!("{number}U{long}"),
    }
}
