//! The typed tree: one instance of a function, with every name resolved and every type known.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::Span;
use crate::builtin::{Atomic, Builtin, Collective, Position};
use crate::number::{Binary, Comparison, Math, Number, Unary};
use crate::program::Constant;
use crate::types::{Element, Type};

/// Indexes [`Body::exprs`].
pub type ExprId = usize;
/// Indexes [`Body::locals`].
pub type LocalId = usize;
/// Indexes [`Body::calls`].
pub type CallId = usize;

/// A function with what it is used at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    pub function: usize,
    pub types: Vec<Element>,
    pub functions: Vec<Callee>,
}

/// What a call, or an argument for a function parameter, names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Function { function: usize, types: Vec<Element> },
    Builtin(Builtin),
    Unknown,
}

pub struct Function {
    /// Those that take data. The ones that take functions are resolved.
    pub parameters: Vec<(LocalId, Declared)>,
    pub results: Vec<Declared>,
    pub block: Block,
    pub body: Body,
}

/// A type as written, with its sizes.
pub struct Declared {
    pub ty: Type,
    pub sizes: Vec<Size>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Size {
    /// The first appearance of a size name.
    Binds(LocalId),
    Solves(Solution),
    Equals(ExprId),
    Any,
}

/// A size such as `n + 1`, which gives its name a value.
#[derive(Clone, Copy)]
pub struct Solution {
    pub name: LocalId,
    pub formula: ExprId,
    /// The name's value, in terms of the argument's size.
    pub value: ExprId,
    /// Whether the value is a quotient, which may leave the formula short of the size.
    pub divides: bool,
}

#[derive(Default)]
pub struct Body {
    pub exprs: Vec<Expr>,
    pub locals: Vec<Local>,
    pub calls: Vec<Call>,
    /// Each variable that is modified, after the offset in the source where that happens.
    pub writes: BTreeSet<(usize, LocalId)>,
    /// Each use of a built-in that only kernels have.
    pub kernel_builtins: Vec<(Builtin, Span)>,
    /// The place of each `%=`.
    pub remainder_updates: Vec<ExprId>,
}

pub struct Local {
    pub name: String,
    pub span: Span,
    pub ty: Type,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Let,
    Var,
    Shared,
    Parameter,
    MutParameter,
    Size,
    Counter,
}

pub struct Call {
    pub callee: Use,
    /// The callee among the program's instances, once it is entered there.
    pub instance: Option<usize>,
    /// For the parameters that take data.
    pub arguments: Vec<Argument>,
    pub results: Vec<Type>,
    pub launch: Option<Launch>,
    /// The attribute of the nearest loop around the call that is promised to be parallel.
    pub parallel: Option<Span>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub struct Argument {
    pub value: ExprId,
    pub mutable: bool,
}

pub struct Launch {
    pub groups: Vec<ExprId>,
    pub threads: Vec<ExprId>,
    pub threads_span: Span,
}

pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
}

pub enum ExprKind {
    /// Its exact value, which may not fit its type.
    Literal(Number),
    Constant(Rc<Constant>),
    Local(LocalId),
    Array(Vec<ExprId>),
    /// Each field's position and value, in the order written.
    Struct(Vec<(usize, ExprId)>),
    Unary(Unary, ExprId),
    Binary {
        operator: Binary,
        at: Span,
        lhs: ExprId,
        rhs: ExprId,
    },
    Compare(Comparison, ExprId, ExprId),
    /// Of a scalar, or of each element of an array.
    Cast(ExprId),
    /// Also `&&` and `||`.
    If {
        condition: ExprId,
        then: ExprId,
        otherwise: ExprId,
    },
    Math(Math, Vec<ExprId>),
    Index {
        base: ExprId,
        indices: Vec<ExprId>,
        range: Option<[ExprId; 2]>,
        unchecked: bool,
    },
    /// The missing upper bound of a range.
    End,
    Field(ExprId, usize),
    /// A size name of a split struct, as a variable of that struct's header.
    SizeName(ExprId, LocalId),
    Reshape(ExprId, Vec<ExprId>),
    Dim {
        array: ExprId,
        axis: ExprId,
    },
    Call(CallId),
    Atomic(Atomic, ExprId, Vec<ExprId>),
    Position(Position, ExprId),
    Collective(Collective, ExprId, Option<ExprId>),
    Error,
}

/// What a `let` or a `return` takes.
pub enum Values {
    List(Vec<ExprId>),
    Call(CallId),
}

pub struct Block {
    /// Those after one that diverges are there to be checked, and never run.
    pub statements: Vec<Statement>,
    pub span: Span,
}

pub struct Statement {
    pub kind: StatementKind,
    pub no_fusion: bool,
    /// Whether no path leads to the next statement.
    pub diverges: bool,
    pub span: Span,
}

pub enum StatementKind {
    /// A variable with no initialiser.
    Zeroed(LocalId, Declared),
    /// An array with one value in every element.
    Filled(LocalId, Declared, ExprId),
    Bind {
        locals: Vec<LocalId>,
        declared: Option<Declared>,
        values: Values,
    },
    Assign {
        place: ExprId,
        operator: Option<(Binary, Span)>,
        value: ExprId,
    },
    /// A value without a place is dropped.
    AssignAll(Vec<Option<ExprId>>, Values),
    Discard(Values),
    Swap(ExprId, ExprId),
    Print(Vec<String>, Vec<ExprId>),
    /// A message, if there is one, is pieces of text around values.
    Assert(ExprId, Vec<String>, Vec<ExprId>),
    Barrier,
    If {
        condition: ExprId,
        then: Block,
        otherwise: Block,
    },
    While {
        condition: ExprId,
        body: Block,
    },
    For(Box<For>),
    Break,
    Continue,
    Return(Values),
}

pub struct For {
    pub counter: LocalId,
    pub low: ExprId,
    pub high: ExprId,
    pub step: ExprId,
    pub inclusive: bool,
    pub promises: Promises,
    pub body: Block,
}

#[derive(Default)]
pub struct Promises {
    /// The attribute that says so.
    pub parallel: Option<Span>,
    pub reduce: Vec<ExprId>,
    pub expect_parallel: bool,
    pub sequential: bool,
}

impl Function {
    /// Each solved size after its parameter's position and its axis. A value uses only the names before it.
    pub fn solutions(&self) -> Vec<(usize, usize, Solution)> {
        let mut solutions = Vec::new();
        for (position, (_, declared)) in self.parameters.iter().enumerate() {
            for (axis, size) in declared.sizes.iter().enumerate() {
                if let Size::Solves(solution) = *size {
                    solutions.push((position, axis, solution));
                }
            }
        }
        solutions.sort_by_key(|(.., solution)| solution.name);
        solutions
    }
}

impl Values {
    /// The expression that gives one value alone.
    pub fn expr(&self, position: usize) -> Option<ExprId> {
        match self {
            Self::List(exprs) => exprs.get(position).copied(),
            Self::Call(_) => None,
        }
    }
}

impl Role {
    pub fn is_mutable(self) -> bool {
        matches!(self, Self::Var | Self::Shared | Self::MutParameter)
    }
}

impl Block {
    pub fn diverges(&self) -> bool {
        self.statements.iter().any(|statement| statement.diverges)
    }

    /// The statements that can run.
    pub fn reachable(&self) -> &[Statement] {
        let last = self.statements.iter().position(|statement| statement.diverges);
        last.map_or(&self.statements, |last| &self.statements[..=last])
    }
}

impl Body {
    /// An expression, then each larger one that it selects from.
    pub fn enclosing(&self, expr: ExprId) -> impl Iterator<Item = &ExprKind> {
        std::iter::successors(Some(&self.exprs[expr].kind), |kind| match **kind {
            ExprKind::Index { base, .. } | ExprKind::Field(base, _) | ExprKind::Reshape(base, _) => {
                Some(&self.exprs[base].kind)
            }
            _ => None,
        })
    }

    /// The variable that an expression is a part of, if it is a place.
    pub fn root(&self, expr: ExprId) -> Option<LocalId> {
        match self.enclosing(expr).last() {
            Some(&ExprKind::Local(local)) => Some(local),
            _ => None,
        }
    }

    /// The variables that the code in a span modifies, with repeats.
    pub fn written_in(&self, span: Span) -> impl Iterator<Item = LocalId> {
        self.writes.range((span.start, 0)..(span.end.max(span.start), 0)).map(|&(_, local)| local)
    }
}

impl Declared {
    /// The size expressions, each after its axis.
    pub fn constraints(&self) -> impl Iterator<Item = (usize, ExprId)> {
        self.sizes.iter().enumerate().filter_map(|(axis, size)| match *size {
            Size::Equals(expr) => Some((axis, expr)),
            _ => None,
        })
    }

    /// The size names that take their values here, each after its axis.
    pub fn bindings(&self) -> impl Iterator<Item = (usize, LocalId)> {
        self.sizes.iter().enumerate().filter_map(|(axis, size)| match *size {
            Size::Binds(local) => Some((axis, local)),
            _ => None,
        })
    }
}
