//! Demands on types, and the wording of the errors when they are not met.

use hetc_abi::Scalar;

use super::Checker;
use super::table::Open;
use crate::typed::{ExprId, ExprKind};
use crate::types::{Element, Signature, Takes, Type};
use crate::{Diagnostic, Span};

/// A set of scalar types.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Scalar,
    Number,
    Signed,
    Integer,
    Bits,
    Float,
    AtomicInteger,
    AtomicNumber,
}

pub struct Rule {
    pub need: Need,
    pub ty: Type,
    pub span: Span,
    /// What makes the demand, such as "`+`" or "an index".
    pub user: String,
}

/// The second place of a mismatch, with its label.
pub type Cause<'a> = Option<(Span, &'a str)>;

impl Need {
    pub fn admits(self, scalar: Scalar) -> bool {
        match self {
            Self::Scalar => true,
            Self::Number => scalar != Scalar::Bool,
            Self::Signed => scalar.is_signed() || scalar.is_float(),
            Self::Integer => scalar.is_integer(),
            Self::Bits => !scalar.is_float(),
            Self::Float => scalar.is_float(),
            Self::AtomicInteger => scalar.is_integer() && scalar.bytes() >= 4,
            Self::AtomicNumber => scalar.bytes() >= 4,
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Scalar => "a scalar",
            Self::Number => "a number",
            Self::Signed => "a signed integer or a float",
            Self::Integer => "an integer",
            Self::Bits => "an integer or a `bool`",
            Self::Float => "a float",
            Self::AtomicInteger => "a 32- or 64-bit integer",
            Self::AtomicNumber => "a 32- or 64-bit integer or float",
        }
    }
}

impl Checker<'_, '_> {
    /// Demands that an expression's type is in a set, and gives that type.
    pub(super) fn require(&mut self, expr: ExprId, need: Need, user: impl Into<String>) -> Type {
        let ty = self.ty(expr);
        if self.enforce(Rule { need, ty, span: self.span(expr), user: user.into() }) { ty } else { Type::UNKNOWN }
    }

    pub(super) fn enforce(&mut self, rule: Rule) -> bool {
        let element = self.table.resolve(rule.ty.element);
        let open = self.table.open(element);
        let holds = match (element, open) {
            (Element::Unknown, _) => true,
            _ if rule.ty.rank > 0 => false,
            (_, Some(open)) => Scalar::ALL.into_iter().any(|scalar| open.admits(scalar) && rule.need.admits(scalar)),
            (Element::Scalar(scalar), _) => rule.need.admits(scalar),
            _ => element == Element::Exact,
        };
        if !holds {
            let found = self.describe(rule.ty);
            let error = Diagnostic::new(rule.span, format!("{} needs {}", rule.user, rule.need.description()));
            let error = error.here(format!("this is {found}"));
            let error = match rule.need {
                Need::Float => self.suggest_cast(error, rule.span, rule.ty, Type::of(Scalar::F32)),
                Need::Integer => self.suggest_cast(error, rule.span, rule.ty, Type::I64),
                _ => error,
            };
            self.error(Diagnostic { message: format!("{}, found {found}", error.message), ..error });
        } else if open.is_some() {
            self.deferred.push(rule);
        }
        holds
    }

    /// Demands that an expression has a type.
    pub(super) fn expect(&mut self, expr: ExprId, expected: Type, cause: Cause) -> bool {
        self.adapt(expr, expected);
        let found = self.ty(expr);
        self.expect_type(self.span(expr), found, expected, cause)
    }

    pub(super) fn expect_type(&mut self, span: Span, found: Type, expected: Type, cause: Cause) -> bool {
        if self.table.unify(found, expected) {
            return true;
        }
        let (wanted, got) = (self.describe(expected), self.describe(found));
        let mut error = Diagnostic::new(span, format!("mismatched types: expected {wanted}, found {got}"));
        if let Some((place, label)) = cause {
            error = error.and(place, label);
        }
        let error = self.suggest_cast(error.here(format!("this is {got}")), span, found, expected);
        self.error(error);
        false
    }

    /// Demands that `later` has the type of `first`, and gives that type.
    pub(super) fn agree(&mut self, first: ExprId, later: ExprId) -> Type {
        self.adapt_together(&[first, later]);
        let (expected, found) = (self.ty(first), self.ty(later));
        if self.table.unify(expected, found) {
            return if found.is_unknown() { found } else { expected };
        }
        // Converting the integer to the float loses less than the reverse, and a literal is simplest to fix.
        let blames_first = self.is_float(found) && !self.is_float(expected)
            || matches!(self.body.exprs[first].kind, ExprKind::Literal(_)) && !self.is_float(expected);
        let (kept, blamed, ty) = if blames_first { (later, first, found) } else { (first, later, expected) };
        let label = format!("this is {}", self.describe(ty));
        self.expect(blamed, ty, Some((self.span(kept), &label)));
        Type::UNKNOWN
    }

    /// A type as a noun phrase.
    pub(super) fn describe(&mut self, ty: Type) -> String {
        match self.table.open(ty.element) {
            Some(Open::Integer) if ty.rank == 0 => "an integer".to_owned(),
            Some(Open::Float) if ty.rank == 0 => "a float".to_owned(),
            Some(Open::Any) if ty.rank == 0 => "a scalar or a struct".to_owned(),
            _ => format!("`{}`", self.spell(ty)),
        }
    }

    pub(super) fn spell_signature(&mut self, signature: &Signature) -> String {
        let parameters: Vec<_> = (signature.parameters.iter())
            .map(|parameter| match &parameter.takes {
                Takes::Data(ty) if parameter.mutable => format!("mut {}", self.spell(*ty)),
                Takes::Data(ty) => self.spell(*ty),
                Takes::Function(inner) => self.spell_signature(inner),
            })
            .collect();
        let results: Vec<_> = signature.results.iter().map(|&(ty, _)| self.spell(ty)).collect();
        let results = match &results[..] {
            [] => String::new(),
            [only] => format!(" -> {only}"),
            _ => format!(" -> ({})", results.join(", ")),
        };
        format!("fn({}){results}", parameters.join(", "))
    }

    fn spell(&mut self, ty: Type) -> String {
        let element = match self.table.open(ty.element) {
            Some(Open::Integer) => "{integer}",
            Some(Open::Float) => "{float}",
            _ => self.program.element_name(self.table.resolve(ty.element)),
        };
        if ty.rank == 0 { element.to_owned() } else { format!("{element}[{}]", vec!["_"; ty.rank].join(", ")) }
    }

    pub(super) fn is_float(&mut self, ty: Type) -> bool {
        self.table.open(ty.element) == Some(Open::Float)
            || self.table.resolve(ty.element).scalar().is_some_and(Scalar::is_float)
    }

    /// The decimal literal that makes one type an integer, where the other is a float.
    fn meant_as_float(&mut self, integer: Type, float: Type) -> Option<Span> {
        let literal = *self.literals.get(&self.table.resolve(integer.element))?;
        let is_decimal = self.session.sources.text(literal).bytes().all(|byte| byte.is_ascii_digit());
        (is_decimal && integer.rank == float.rank && self.is_float(float)).then_some(literal)
    }

    fn suggest_cast(&mut self, error: Diagnostic, span: Span, found: Type, expected: Type) -> Diagnostic {
        if let Some(literal) = self.meant_as_float(found, expected).or_else(|| self.meant_as_float(expected, found)) {
            let help = format!("write it as a float: `{}.0`", self.session.sources.text(literal));
            let is_shown = error.labels.iter().any(|label| label.span.end == literal.end);
            return if is_shown { error } else { error.and(literal, "the integer type comes from here") }.help(help);
        }
        let target = match self.table.open(expected.element) {
            Some(Open::Integer) => Some(Scalar::I64),
            Some(Open::Float) => Some(Scalar::F64),
            _ => self.table.resolve(expected.element).scalar(),
        };
        let is_scalar = found.rank + expected.rank == 0 && self.table.resolve(found.element).record().is_none();
        let Some(target) = target.filter(|_| is_scalar) else { return error };
        let text = Some(self.session.sources.text(span)).filter(|text| text.len() <= 60 && !text.contains('\n'));
        let text = text.unwrap_or("…");
        let operand = if is_operand(text) { text.to_owned() } else { format!("({text})") };
        match target {
            Scalar::Bool if self.is_float(found) => error.help(format!("compare it: `{operand} != 0.0`")),
            Scalar::Bool => error.help(format!("compare it: `{operand} != 0`")),
            _ => error.help(format!("convert it: `{operand} as {}`", target.name())),
        }
    }
}

/// Whether `as` after this text would apply to all of it.
fn is_operand(text: &str) -> bool {
    let mut depth = 0;
    text.chars().all(|character| {
        depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
        depth > 0 || character.is_alphanumeric() || "_.:)]".contains(character)
    })
}
