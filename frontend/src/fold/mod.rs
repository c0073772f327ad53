//! Works out what constants decide: the values of expressions and the sizes of arrays.
//!
//! One walk serves constants, which must have a value, and function bodies, where it reports the literals
//! that do not fit and the sizes that cannot agree. A variable never has a value here, even one declared with
//! `let`. An expression that has a value has no effect and cannot fail, so `emit` may put the value in its place.

mod aggregate;
mod call;
mod expression;
mod overlap;
mod statement;

use std::collections::HashMap;
use std::rc::Rc;

use crate::instance::Instance;
use crate::number::Number;
use crate::program::Program;
use crate::session::Session;
use crate::typed::{Body, Declared, ExprId, LocalId};
use crate::{Diagnostic, Span, limits};

#[derive(Clone, Debug)]
pub enum Value {
    Number(Number),
    /// A struct's fields, or all of an array's elements in row-major order.
    Parts(Rc<[Value]>),
}

/// An array's sizes, where constants decide them.
pub type Shape = Vec<Option<i64>>;

#[derive(Clone, Debug, Default)]
pub struct Fact {
    pub shape: Shape,
    pub value: Option<Value>,
}

/// The fact of each expression of a body.
pub type Facts = Vec<Fact>;

pub struct Folder<'a, 's> {
    program: &'a Program,
    instances: &'a [Instance],
    body: &'a Body,
    session: &'a mut Session<'s>,
    facts: Facts,
    locals: HashMap<LocalId, Fact>,
    /// The results that the function declares.
    results: &'a [Declared],
    is_kernel: bool,
    obstacle: Option<Obstacle>,
}

/// Why an expression has no value, other than that it depends on a variable.
enum Obstacle {
    /// It has an error that is reported, or a type that is not known.
    Excused,
    /// It would fail when run, which is a compile error only where a constant is due.
    Fault(Diagnostic),
}

impl Fact {
    pub fn number(&self) -> Option<Number> {
        match self.value {
            Some(Value::Number(number)) => Some(number),
            _ => None,
        }
    }

    /// The value as the `i64` that an index or a size is cast to.
    pub fn integer(&self) -> Option<i64> {
        match self.number()? {
            Number::Integer(value) => Some(value as i64),
            Number::Float { .. } => None,
        }
    }

    /// The sizes, if all are known.
    pub fn sizes(&self) -> Option<Vec<i64>> {
        self.shape.iter().copied().collect()
    }

    pub fn size(&self, axis: usize) -> Option<i64> {
        self.shape.get(axis).copied().flatten()
    }

    fn scalar(number: Option<Number>) -> Self {
        Self { shape: Shape::new(), value: number.map(Value::Number) }
    }

    fn of_size(size: Option<i64>) -> Self {
        Self::scalar(size.map(|size| Number::Integer(size.into())))
    }

    fn shaped(shape: Shape) -> Self {
        Self { shape, value: None }
    }

    fn parts(&self) -> Option<&Rc<[Value]>> {
        match &self.value {
            Some(Value::Parts(parts)) => Some(parts),
            _ => None,
        }
    }
}

impl<'a, 's> Folder<'a, 's> {
    pub fn new(program: &'a Program, instances: &'a [Instance], body: &'a Body, session: &'a mut Session<'s>) -> Self {
        let (facts, locals) = Default::default();
        Self { program, instances, body, session, facts, locals, results: &[], is_kernel: false, obstacle: None }
    }

    /// The fact of a constant's definition. It has no value after an error.
    pub fn constant(mut self, value: ExprId, declared: Option<&Declared>) -> Fact {
        let fact = self.required(value, "this");
        if let Some(declared) = declared {
            let shape = self.constant_shape(declared, "a constant's size");
            if self.body.exprs[value].ty.rank < declared.ty.rank {
                return shape
                    .zip(fact.value)
                    .map_or_else(Fact::default, |(shape, it)| self.filled(declared, &shape, it));
            }
            self.check_declared(declared, &fact, self.span(value));
        }
        fact
    }

    /// The sizes of a type that must have constant ones. `what` names such a size.
    pub fn constant_shape(&mut self, declared: &Declared, what: &str) -> Option<Vec<u64>> {
        let sizes = declared.constraints().map(|(_, expr)| {
            let size = self.required(expr, what).integer()?;
            if size < 0 {
                self.error(Diagnostic::new(self.span(expr), format!("{what} cannot be negative, and this is {size}")));
            }
            u64::try_from(size).ok()
        });
        sizes.collect::<Vec<_>>().into_iter().collect()
    }

    /// Folds an expression that must be a constant.
    fn required(&mut self, expr: ExprId, what: &str) -> Fact {
        self.obstacle = None;
        let fact = self.fold(expr);
        match self.obstacle.take() {
            _ if fact.value.is_some() => {}
            Some(Obstacle::Excused) => self.obstacle = Some(Obstacle::Excused),
            Some(Obstacle::Fault(error)) => self.error(error),
            None => {
                let error = Diagnostic::new(self.span(expr), format!("{what} must be a constant"));
                self.error(error.help("build it from literals and `const` items"));
            }
        }
        fact
    }

    /// A declared type's shape.
    fn declared_shape(&mut self, declared: &Declared) -> Shape {
        let mut shape = vec![None; declared.sizes.len()];
        for (axis, expr) in declared.constraints() {
            shape[axis] = self.fold(expr).integer().filter(|&size| size >= 0);
        }
        shape
    }

    /// Compares a value's shape with a declared one, and gives what the two together say.
    fn check_declared(&mut self, declared: &Declared, found: &Fact, span: Span) -> Shape {
        let mut shape = self.declared_shape(declared);
        self.check_shapes(&shape, declared.span, &found.shape, span);
        for (axis, size) in shape.iter_mut().enumerate() {
            *size = size.or(found.size(axis));
        }
        shape
    }

    fn check_shapes(&mut self, expected: &[Option<i64>], cause: Span, found: &[Option<i64>], span: Span) -> bool {
        let conflict = expected.iter().zip(found).enumerate().find_map(|(axis, sizes)| match sizes {
            (Some(expected), Some(found)) if expected != found => Some((axis, expected, found)),
            _ => None,
        });
        if let Some((axis, &expected, &found)) = conflict {
            self.error(size_mismatch(axis, (expected, cause), (found, span)));
        }
        conflict.is_none()
    }

    /// Whether a value of this many scalars may be built.
    fn may_build(&mut self, scalars: u64, span: Span) -> bool {
        if scalars > limits::CONSTANT_SCALARS as u64 {
            self.fault(span, format!("a constant holds at most {} scalars", limits::CONSTANT_SCALARS));
            return false;
        }
        self.afford(4 * scalars as usize, span)
    }

    fn afford(&mut self, amount: usize, span: Span) -> bool {
        let is_afforded = self.session.afford(amount, span);
        if !is_afforded {
            self.obstacle = Some(Obstacle::Excused);
        }
        is_afforded
    }

    fn fault(&mut self, span: Span, message: impl Into<String>) {
        self.obstacle.get_or_insert_with(|| Obstacle::Fault(Diagnostic::new(span, message)));
    }

    fn error(&mut self, error: Diagnostic) {
        self.obstacle = Some(Obstacle::Excused);
        self.session.errors.push(error);
    }

    fn span(&self, expr: ExprId) -> Span {
        self.body.exprs[expr].span
    }
}

/// The number of elements of a shape.
fn count(sizes: &[i64]) -> u64 {
    sizes.iter().fold(1, |count, &size| count.saturating_mul(size as u64))
}

fn size_mismatch(axis: usize, (expected, cause): (i64, Span), (found, span): (i64, Span)) -> Diagnostic {
    Diagnostic::new(span, format!("size mismatch: expected {expected} on axis {axis}, found {found}"))
        .here(format!("this has size {found}"))
        .and(cause, format!("this calls for size {expected}"))
}
