//! The facts of scalar expressions.

use hetc_abi::Scalar;

use super::{Fact, Folder, Obstacle};
use crate::number::{Fault, Number};
use crate::typed::{Expr, ExprId, ExprKind};
use crate::{Diagnostic, Span, limits};

impl Folder<'_, '_> {
    pub(super) fn fold(&mut self, id: ExprId) -> Fact {
        let expr = &self.body.exprs[id];
        let mut fact = self.derive(expr);
        if expr.ty.is_unknown() || matches!(expr.kind, ExprKind::Error) {
            (fact, self.obstacle) = (Fact::default(), Some(Obstacle::Excused));
        }
        // Each field is emitted on its own.
        if expr.ty.is_split() {
            self.afford(self.program.layout(expr.ty.element).description, expr.span);
        }
        fact.shape.resize(expr.ty.rank, None);
        if self.facts.len() <= id {
            self.facts.resize_with(id + 1, Fact::default);
        }
        self.facts[id] = fact.clone();
        fact
    }

    pub(super) fn fold_all(&mut self, exprs: &[ExprId]) -> Vec<Fact> {
        exprs.iter().map(|&expr| self.fold(expr)).collect()
    }

    /// Reports a literal, or a number of a constant that adapts, which its type cannot hold.
    pub(super) fn does_not_fit(&mut self, number: Number, ty: Scalar, span: Span) {
        let (name, range) = (ty.name(), Number::range_of(ty));
        self.error(match number {
            Number::Integer(value) => Diagnostic::new(span, format!("{value} does not fit `{name}`")).here(format!(
                "`{name}` holds {} to {}",
                range.start(),
                range.end()
            )),
            Number::Float { double, .. } => Diagnostic::new(span, format!("{double:e} does not fit `{name}`")),
        });
    }

    fn derive(&mut self, expr: &Expr) -> Fact {
        let (span, ty) = (expr.span, expr.ty.element.scalar());
        match expr.kind {
            ExprKind::Literal(number) => self.literal(number, ty, span),
            ExprKind::Constant(ref constant) => self.named_constant(constant, ty, span),
            ExprKind::Local(local) => self.locals.get(&local).cloned().unwrap_or_default(),
            ExprKind::Array(ref elements) => self.array(elements, expr),
            ExprKind::Struct(ref fields) => self.struct_value(fields, expr),
            ExprKind::Unary(operator, input) => self.compute(&[input], span, |x| x[0].unary(operator, ty)),
            ExprKind::Binary { operator, at, lhs, rhs } => {
                self.compute(&[lhs, rhs], at, |x| x[0].binary(operator, x[1], ty))
            }
            ExprKind::Compare(comparison, lhs, rhs) => {
                self.compute(&[lhs, rhs], span, |x| x[0].compare(comparison, x[1]))
            }
            ExprKind::Cast(input) if expr.ty.rank > 0 => self.cast_array(input, ty, span),
            ExprKind::Cast(input) => {
                self.compute(&[input], span, |x| ty.map(|ty| x[0].cast(ty)).ok_or(Fault::IllTyped))
            }
            ExprKind::Math(math, ref inputs) => {
                let input = self.body.exprs[inputs[0]].ty.element.scalar();
                self.compute(inputs, span, |x| math.apply(x, input))
            }
            ExprKind::If { condition, then, otherwise } => self.choice(condition, [otherwise, then]),
            ExprKind::Index { base, ref indices, range, .. } => self.index(base, indices, range, span),
            ExprKind::Field(base, position) => self.field(base, position),
            ExprKind::SizeName(base, _) => self.opaque(base, &[]),
            ExprKind::Reshape(base, ref sizes) => self.reshape(base, sizes, span),
            ExprKind::Dim { array, axis } => self.dim(array, axis),
            ExprKind::Call(call) => self.call(call).pop().unwrap_or_default(),
            ExprKind::Atomic(_, first, ref rest) => self.opaque(first, rest),
            ExprKind::Collective(_, first, ref thread) => self.opaque(first, thread.as_slice()),
            ExprKind::Position(_, axis) => {
                self.axis(axis, 3);
                Fact::default()
            }
            ExprKind::End | ExprKind::Error => Fact::default(),
        }
    }

    fn literal(&mut self, number: Number, ty: Option<Scalar>, span: Span) -> Fact {
        let Some(ty) = ty else { return Fact::scalar(Some(number)) };
        let adapted = number.adapt(ty);
        if adapted.is_none() {
            self.does_not_fit(number, ty, span);
        }
        Fact::scalar(adapted)
    }

    fn compute(
        &mut self,
        inputs: &[ExprId],
        span: Span,
        operation: impl Fn(&[Number]) -> Result<Number, Fault>,
    ) -> Fact {
        let inputs: Option<Vec<_>> = self.fold_all(inputs).iter().map(Fact::number).collect();
        let result = inputs.map(|inputs| operation(&inputs));
        match result {
            Some(Err(Fault::ZeroDivisor)) => self.fault(span, "this constant divides by zero"),
            Some(Err(Fault::Overflow)) => {
                self.fault(span, "this constant overflows; give it a type, in which it wraps")
            }
            Some(Err(Fault::IllTyped)) => self.obstacle = Some(Obstacle::Excused),
            _ => {}
        }
        Fact::scalar(result.and_then(Result::ok))
    }

    /// `sides` are those for false and for true.
    fn choice(&mut self, condition: ExprId, sides: [ExprId; 2]) -> Fact {
        let Some(truth) = self.fold(condition).integer() else {
            let [first, second] = sides.map(|side| self.fold(side));
            let common = first.shape.iter().zip(&second.shape).map(|(a, b)| a.filter(|_| a == b));
            return Fact::shaped(common.collect());
        };
        let obstacle = self.obstacle.take();
        self.fold(sides[usize::from(truth == 0)]);
        self.obstacle = obstacle;
        self.fold(sides[usize::from(truth != 0)])
    }

    fn opaque(&mut self, first: ExprId, rest: &[ExprId]) -> Fact {
        self.fold(first);
        self.fold_all(rest);
        Fact::default()
    }

    fn dim(&mut self, array: ExprId, axis: ExprId) -> Fact {
        let fact = self.fold(array);
        let ty = self.body.exprs[array].ty;
        let axis = self.axis(axis, if ty.is_unknown() { limits::RANK } else { ty.rank });
        let mut whole = array;
        while let ExprKind::Field(base, _) = self.body.exprs[whole].kind {
            whole = base;
        }
        let cannot_fail = fact.value.is_some() || matches!(self.body.exprs[whole].kind, ExprKind::Local(_));
        Fact::of_size(axis.filter(|_| cannot_fail).and_then(|axis| fact.size(axis)))
    }

    fn axis(&mut self, expr: ExprId, axes: usize) -> Option<usize> {
        let axis = self.required(expr, "an axis").integer()?;
        let valid = usize::try_from(axis).ok().filter(|&axis| axis < axes);
        if valid.is_none() {
            self.error(Diagnostic::new(self.span(expr), format!("there is no axis {axis}; the last is {}", axes - 1)));
        }
        valid
    }
}
