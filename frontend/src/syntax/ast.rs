//! The syntax tree. Its constructors refuse excessive depth, so every walk over it may recurse.

use hetc_abi::Scalar;

use crate::number::{Binary, Comparison, Number, Unary};
use crate::{Diagnostic, Span, limits};

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// `name` or `file::name`.
#[derive(Clone, Debug)]
pub struct Path {
    pub file: Option<Name>,
    pub name: Name,
}

pub enum Item {
    Import { path: String, span: Span },
    Constant(Constant),
    Struct(Struct),
    Function(Function),
}

pub struct Constant {
    pub name: Name,
    pub declared: Option<Type>,
    pub value: Expr,
}

pub struct Struct {
    pub name: Name,
    pub fields: Vec<(Name, Type)>,
}

pub struct Function {
    pub doc: String,
    pub attributes: Vec<Attribute>,
    pub public: bool,
    pub kernel: bool,
    pub name: Name,
    pub generics: Vec<Name>,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Type>,
    /// Of the results that have one.
    pub result_names: Vec<Name>,
    pub body: Block,
}

/// In a function type, the name is `_`.
pub struct Parameter {
    pub mutable: bool,
    pub name: Name,
    pub declared: ParameterType,
}

pub enum ParameterType {
    Data(Type),
    Function { parameters: Vec<Parameter>, results: Vec<Type>, span: Span, depth: usize },
}

pub struct Type {
    pub element: ElementName,
    pub sizes: Vec<Expr>,
    pub span: Span,
}

pub enum ElementName {
    Scalar(Scalar),
    Named(Path),
}

pub struct Attribute {
    pub name: Name,
    pub arguments: Vec<Expr>,
    pub span: Span,
}

pub struct Block {
    pub statements: Vec<Statement>,
    pub span: Span,
    depth: usize,
}

pub struct Statement {
    pub attributes: Vec<Attribute>,
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Let,
    Var,
    Shared,
}

pub enum StatementKind {
    Declare { storage: Storage, names: Vec<Name>, declared: Option<Type>, value: Option<Expr> },
    Assign { place: Expr, operator: Option<(Binary, Span)>, value: Expr },
    AssignAll { places: Vec<Expr>, value: Expr },
    Constant(Constant),
    Expr(Expr),
    If { condition: Expr, then: Block, otherwise: Option<Block> },
    While { condition: Expr, body: Block },
    For(Box<For>),
    Break,
    Continue,
    Return(Option<Expr>),
    Launch { kernel: Path, arguments: Vec<Argument>, groups: Clause, threads: Clause },
}

pub struct For {
    pub variable: Name,
    pub low: Expr,
    pub high: Expr,
    pub inclusive: bool,
    pub step: Option<Expr>,
    pub body: Block,
}

/// `groups(…)` or `threads(…)`.
pub struct Clause {
    pub sizes: Vec<Expr>,
    pub span: Span,
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    depth: usize,
}

pub enum ExprKind {
    Number(Number),
    Bool(bool),
    String(String),
    /// `_`
    Hole,
    Path(Path),
    Array(Vec<Expr>),
    Tuple(Vec<Expr>),
    Unary(Unary, Box<Expr>),
    Binary {
        operator: Operator,
        at: Span,
        lhs: Box<Expr>,
        rhs: Box<Expr>,
    },
    Cast {
        value: Box<Expr>,
        target: ElementName,
        at: Span,
    },
    If {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Call {
        callee: Path,
        arguments: Vec<Argument>,
    },
    Index {
        base: Box<Expr>,
        indices: Vec<Index>,
    },
    Field {
        base: Box<Expr>,
        name: Name,
    },
}

#[derive(Clone, Copy)]
pub enum Operator {
    Arithmetic(Binary),
    Compare(Comparison),
    And,
    Or,
}

pub struct Argument {
    pub label: Option<Name>,
    pub value: Expr,
}

pub enum Index {
    One(Expr),
    Range { low: Option<Expr>, high: Option<Expr>, span: Span },
}

impl Item {
    pub fn function(function: Function) -> Result<Self, Diagnostic> {
        let Function { name, generics, parameters, results, .. } = &function;
        if generics.len().max(parameters.len()).max(results.len()) > limits::PARAMETERS {
            let message = format!("`{}` passes the limit of {} parameters or results", name.text, limits::PARAMETERS);
            return Err(Diagnostic::new(name.span, message));
        }
        Ok(Self::Function(function))
    }
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Arithmetic(operator) => match operator {
                Binary::Add => "+",
                Binary::Sub => "-",
                Binary::Mul => "*",
                Binary::Div => "/",
                Binary::Rem => "%",
                Binary::And => "&",
                Binary::Or => "|",
                Binary::Xor => "^",
                Binary::Shl => "<<",
                Binary::Shr => ">>",
            },
            Self::Compare(comparison) => match comparison {
                Comparison::Eq => "==",
                Comparison::Ne => "!=",
                Comparison::Lt => "<",
                Comparison::Le => "<=",
                Comparison::Gt => ">",
                Comparison::Ge => ">=",
            },
            Self::And => "&&",
            Self::Or => "||",
        }
    }
}

impl Name {
    pub fn is_ignored(&self) -> bool {
        self.text == "_"
    }
}

impl Path {
    pub fn span(&self) -> Span {
        self.file.as_ref().unwrap_or(&self.name).span.to(self.name.span)
    }

    /// The name, unless it is another file's.
    pub fn bare(&self) -> Option<&str> {
        self.file.is_none().then_some(&self.name.text)
    }
}

impl ParameterType {
    pub fn function(parameters: Vec<Parameter>, results: Vec<Type>, span: Span) -> Result<Self, Diagnostic> {
        let depths = parameters.iter().map(|parameter| match parameter.declared {
            Self::Data(_) => 0,
            Self::Function { depth, .. } => depth,
        });
        let depth = deeper(depths, limits::FUNCTION_TYPE_DEPTH, span, "function types")?;
        Ok(Self::Function { parameters, results, span, depth })
    }

    pub fn span(&self) -> Span {
        match self {
            Self::Data(Type { span, .. }) | Self::Function { span, .. } => *span,
        }
    }
}

impl Block {
    pub fn new(statements: Vec<Statement>, span: Span) -> Result<Self, Diagnostic> {
        let depths = statements.iter().map(|statement| match &statement.kind {
            StatementKind::If { then, otherwise, .. } => then.depth.max(otherwise.as_ref().map_or(0, |it| it.depth)),
            StatementKind::While { body, .. } => body.depth,
            StatementKind::For(counted) => counted.body.depth,
            _ => 0,
        });
        let depth = deeper(depths, limits::BLOCK_DEPTH, span, "blocks and `else if` chains")?;
        Ok(Self { statements, span, depth })
    }
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Result<Self, Diagnostic> {
        let depths = kind.children().into_iter().map(|child| child.depth);
        let depth = deeper(depths, limits::EXPRESSION_DEPTH, span, "expressions and chains of operators")?;
        Ok(Self { kind, span, depth })
    }

    pub fn bare_name(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Path(path) => path.bare(),
            _ => None,
        }
    }
}

impl ExprKind {
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Number(_) | Self::Bool(_) | Self::String(_) | Self::Hole | Self::Path(_) => Vec::new(),
            Self::Array(parts) | Self::Tuple(parts) => parts.iter().collect(),
            Self::Unary(_, value) | Self::Cast { value, .. } | Self::Field { base: value, .. } => vec![value],
            Self::Binary { lhs, rhs, .. } => vec![lhs, rhs],
            Self::If { condition, then, otherwise } => vec![condition, then, otherwise],
            Self::Call { arguments, .. } => arguments.iter().map(|argument| &argument.value).collect(),
            Self::Index { base, indices } => {
                let bounds = indices.iter().flat_map(|index| match index {
                    Index::One(index) => [Some(index), None],
                    Index::Range { low, high, .. } => [low.as_ref(), high.as_ref()],
                });
                [&**base].into_iter().chain(bounds.flatten()).collect()
            }
        }
    }
}

/// One more than the deepest child.
fn deeper(children: impl Iterator<Item = usize>, limit: usize, span: Span, what: &str) -> Result<usize, Diagnostic> {
    match children.max().unwrap_or(0) + 1 {
        depth if depth <= limit => Ok(depth),
        _ => {
            let start = Span { end: span.start, ..span };
            Err(Diagnostic::new(start, format!("{what} nest deeper than the limit of {limit} levels")))
        }
    }
}
