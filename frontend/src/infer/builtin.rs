//! The types of the built-in functions.

use hetc_abi::Scalar;

use super::Checker;
use super::call::{Outcome, wrong_count};
use super::mismatch::Need;
use super::table::Open;
use crate::builtin::{Atomic, Builtin, Collective};
use crate::diagnostic::counted;
use crate::number::{Math, Number};
use crate::syntax::ast;
use crate::typed::{ExprId, ExprKind, StatementKind};
use crate::types::{Parameter, Signature, Takes, Type, bits_of};
use crate::{Diagnostic, Span, limits};

impl Checker<'_, '_> {
    pub(super) fn call_builtin(&mut self, builtin: Builtin, arguments: &[ast::Argument], span: Span) -> Outcome {
        self.refuse_labels(arguments);
        let is_pure = matches!(builtin, Builtin::Math(_) | Builtin::Len | Builtin::Dim | Builtin::Reshape);
        if !is_pure && !self.allows_effect(builtin.name(), span) {
            return self.abandon(arguments);
        }
        match (builtin, arguments) {
            (Builtin::Print, [format, values @ ..]) => match self.message(&format.value, values, "`print`") {
                Some((pieces, values)) => Outcome::Effect(StatementKind::Print(pieces, values)),
                None => Outcome::Unknown,
            },
            (Builtin::Assert, [condition, format, values @ ..]) => {
                let condition = self.condition(&condition.value);
                // Without values, a `{}` is plain text.
                let message = match values {
                    [] => self.string(&format.value).map(|text| (vec![text], Vec::new())),
                    _ => self.message(&format.value, values, "`assert`"),
                };
                let (pieces, values) = message.unwrap_or_default();
                Outcome::Effect(StatementKind::Assert(condition, pieces, values))
            }
            _ => {
                let values: Vec<_> = arguments.iter().map(|argument| self.expr(&argument.value)).collect();
                self.apply_builtin(builtin, &values, span)
            }
        }
    }

    /// Calls a built-in that was passed for a parameter of this type.
    pub(super) fn apply_builtin_as(
        &mut self,
        builtin: Builtin,
        values: &[ExprId],
        declared: &Signature,
        span: Span,
    ) -> Outcome {
        let modified = match builtin {
            Builtin::Swap => 2,
            Builtin::Atomic(_) => 1,
            _ => 0,
        };
        if let Some(parameter) = declared.parameters.iter().take(modified).find(|parameter| !parameter.mutable) {
            self.error(Diagnostic::new(
                parameter.span,
                format!("`{}` needs this parameter to be `mut`", builtin.name()),
            ));
        }
        match (self.apply_builtin(builtin, values, span), &declared.results[..]) {
            (Outcome::Value(value), &[(ty, place)]) => {
                self.expect(value, ty, Some((place, "expected because of this")));
                Outcome::Value(value)
            }
            (outcome @ Outcome::Unknown, _) | (outcome @ Outcome::Effect(_), []) => outcome,
            (_, results) => {
                let (name, results) = (builtin.name(), counted(results.len(), "value"));
                self.error(Diagnostic::new(span, format!("`{name}` does not return {results}")));
                Outcome::Unknown
            }
        }
    }

    /// As much of the type of a built-in passed as an argument as inference needs. The rest is checked at its calls.
    pub(super) fn builtin_signature(&mut self, builtin: Builtin, span: Span) -> Option<Signature> {
        let Builtin::Math(math) = builtin else { return None };
        let ty = self.table.fresh(Open::Any).with_rank(0);
        let input = if let Math::FromBits(float) = math { Type::of(bits_of(float)) } else { ty };
        let parameters = vec![Parameter { mutable: false, takes: Takes::Data(input), span }; math.arity()];
        Some(Signature { parameters, results: vec![(self.math_result(math, ty, span), span)] })
    }

    fn apply_builtin(&mut self, builtin: Builtin, values: &[ExprId], span: Span) -> Outcome {
        if let Some(error) = count_error(builtin, values.len(), span) {
            self.error(error);
            return Outcome::Unknown;
        }
        if matches!(builtin, Builtin::Position(_) | Builtin::Collective(_) | Builtin::Barrier) {
            self.body.kernel_builtins.push((builtin, span));
        }
        let user = format!("`{}`", builtin.name());
        let (kind, ty) = match builtin {
            Builtin::Math(math) => self.math(math, values, &user, span),
            Builtin::Atomic(atomic) => self.atomic(atomic, values, &user),
            Builtin::Collective(collective) => self.collective(collective, values, &user),
            Builtin::Position(position) => {
                self.require(values[0], Need::Integer, "an axis");
                (ExprKind::Position(position, values[0]), Type::I64)
            }
            Builtin::Len | Builtin::Dim => {
                let axis = values.get(1).copied().unwrap_or_else(|| self.literal(Number::Integer(0), span));
                self.require(axis, Need::Integer, "an axis");
                let is_array = !self.require_array(values[0], &user).is_unknown();
                (if is_array { ExprKind::Dim { array: values[0], axis } } else { ExprKind::Error }, Type::I64)
            }
            Builtin::Reshape => {
                for &size in &values[1..] {
                    self.require(size, Need::Integer, "a size");
                }
                let element = self.require_array(values[0], &user).element;
                (ExprKind::Reshape(values[0], values[1..].to_vec()), element.with_rank(values.len() - 1))
            }
            Builtin::Swap => {
                values.iter().for_each(|&place| self.modify(place, "swap"));
                self.agree(values[0], values[1]);
                return Outcome::Effect(StatementKind::Swap(values[0], values[1]));
            }
            Builtin::Assert => {
                self.expect(values[0], Type::BOOL, None);
                return Outcome::Effect(StatementKind::Assert(values[0], Vec::new(), Vec::new()));
            }
            Builtin::Barrier => return Outcome::Effect(StatementKind::Barrier),
            Builtin::Print => unreachable!("its count is always refused"),
        };
        Outcome::Value(self.add(kind, ty, span))
    }

    fn math(&mut self, math: Math, values: &[ExprId], user: &str, span: Span) -> (ExprKind, Type) {
        if let Math::FromBits(float) = math {
            self.expect(values[0], Type::of(bits_of(float)), None);
            return (ExprKind::Math(math, values.to_vec()), Type::of(float));
        }
        let input = self.operands(values, need_of(math), user);
        (ExprKind::Math(math, values.to_vec()), self.math_result(math, input, span))
    }

    fn math_result(&mut self, math: Math, input: Type, span: Span) -> Type {
        match (math, self.table.resolve(input.element).scalar()) {
            (Math::IsNan, _) => Type::BOOL,
            (Math::FromBits(float), _) => Type::of(float),
            (Math::ToBits, Some(float)) => Type::of(bits_of(float)),
            (Math::ToBits, None) => {
                let bits = self.table.fresh(Open::Integer);
                self.bit_patterns.push((input.element, bits, span));
                bits.with_rank(0)
            }
            _ => input,
        }
    }

    fn atomic(&mut self, atomic: Atomic, values: &[ExprId], user: &str) -> (ExprKind, Type) {
        self.modify(values[0], "update");
        let takes_floats = matches!(atomic, Atomic::Add | Atomic::Min | Atomic::Max);
        let ty = self.operands(values, if takes_floats { Need::AtomicNumber } else { Need::AtomicInteger }, user);
        (ExprKind::Atomic(atomic, values[0], values[1..].to_vec()), ty)
    }

    fn collective(&mut self, collective: Collective, values: &[ExprId], user: &str) -> (ExprKind, Type) {
        let ty = if collective == Collective::WarpBallot {
            self.expect(values[0], Type::BOOL, None);
            Type::of(Scalar::U32)
        } else if Builtin::Collective(collective).takes_thread() {
            self.require(values[1], Need::Integer, "a thread's number");
            self.require(values[0], Need::Scalar, user)
        } else {
            self.require(values[0], Need::Number, user)
        };
        (ExprKind::Collective(collective, values[0], values.get(1).copied()), ty)
    }

    /// The pieces of text around each `{}`, and the values that go there.
    fn message(
        &mut self,
        format: &ast::Expr,
        arguments: &[ast::Argument],
        user: &str,
    ) -> Option<(Vec<String>, Vec<ExprId>)> {
        let Some(text) = self.string(format) else {
            self.abandon(arguments);
            return None;
        };
        let values: Vec<_> = arguments.iter().map(|argument| self.expr(&argument.value)).collect();
        for &value in &values {
            self.require(value, Need::Scalar, user);
        }
        let pieces: Vec<_> = text.split("{}").map(str::to_owned).collect();
        if pieces.len() != values.len() + 1 {
            let message = format!("this text has {} `{{}}`, but {}", pieces.len() - 1, counted(values.len(), "value"));
            self.error(Diagnostic::new(format.span, message));
        }
        Some((pieces, values))
    }

    fn string(&mut self, expr: &ast::Expr) -> Option<String> {
        let ast::ExprKind::String(text) = &expr.kind else {
            self.error(Diagnostic::new(expr.span, "expected a string"));
            return None;
        };
        Some(text.clone())
    }

    fn require_array(&mut self, expr: ExprId, user: &str) -> Type {
        let ty = self.ty(expr);
        if ty.rank > 0 || ty.is_unknown() {
            return ty;
        }
        let message = format!("{user} needs an array, found {}", self.describe(ty));
        self.error(Diagnostic::new(self.span(expr), message));
        Type::UNKNOWN
    }
}

fn need_of(math: Math) -> Need {
    match math {
        Math::Abs | Math::Min | Math::Max | Math::Clamp => Need::Number,
        Math::Popcount | Math::LeadingZeros | Math::TrailingZeros | Math::ReverseBits | Math::MulHi => Need::Integer,
        _ => Need::Float,
    }
}

fn count_error(builtin: Builtin, count: usize, span: Span) -> Option<Diagnostic> {
    let expected = match builtin {
        Builtin::Print => return Some(Diagnostic::new(span, "`print` takes a string, then one scalar for each `{}`")),
        Builtin::Assert => {
            return (count != 1).then(|| Diagnostic::new(span, "`assert` takes a condition and an optional message"));
        }
        Builtin::Reshape => {
            let error = || Diagnostic::new(span, format!("`reshape` takes an array and 1 to {} sizes", limits::RANK));
            return (!(2..=limits::RANK + 1).contains(&count)).then(error);
        }
        Builtin::Math(math) => math.arity(),
        Builtin::Atomic(Atomic::Cas) => 3,
        Builtin::Atomic(_) | Builtin::Dim | Builtin::Swap => 2,
        Builtin::Collective(_) if builtin.takes_thread() => 2,
        Builtin::Collective(_) | Builtin::Position(_) | Builtin::Len => 1,
        Builtin::Barrier => 0,
    };
    (count != expected).then(|| wrong_count(builtin.name(), expected, count, span))
}
