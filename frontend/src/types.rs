//! Types, as checking sees them: an element and a rank. Sizes are values, which `fold` compares.

use hetc_abi::Scalar;

use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Scalar(Scalar),
    Struct(usize),
    /// A struct with run-time sizes. It has no storage of its own: each field is a separate value.
    Split(usize),
    /// A function's type parameter. It appears only in a [`Signature`].
    Generic(usize),
    /// Being inferred. None is left once a body is checked.
    Variable(usize),
    /// A number that keeps its exact value: a constant that adapts, or a literal that is cast.
    Exact,
    /// Stands in after an error, and for a type parameter before any use. It agrees with every type and rank.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub element: Element,
    pub rank: usize,
}

/// The type of a function.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    pub results: Vec<(Type, Span)>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub mutable: bool,
    pub takes: Takes,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Takes {
    Data(Type),
    Function(Signature),
}

impl Element {
    pub fn scalar(self) -> Option<Scalar> {
        match self {
            Self::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// The struct, of either kind.
    pub fn record(self) -> Option<usize> {
        match self {
            Self::Struct(id) | Self::Split(id) => Some(id),
            _ => None,
        }
    }

    pub fn with_rank(self, rank: usize) -> Type {
        Type { element: self, rank }
    }

    fn substitute(self, arguments: &[Self]) -> Self {
        match self {
            Self::Generic(position) => arguments[position],
            _ => self,
        }
    }
}

impl Type {
    pub const UNKNOWN: Self = Self { element: Element::Unknown, rank: 0 };
    pub const BOOL: Self = Self::of(Scalar::Bool);
    pub const I64: Self = Self::of(Scalar::I64);

    pub const fn of(scalar: Scalar) -> Self {
        Self { element: Element::Scalar(scalar), rank: 0 }
    }

    pub fn is_unknown(self) -> bool {
        self.element == Element::Unknown
    }

    /// Whether it is an array or a struct, rather than a scalar.
    pub fn is_aggregate(self) -> bool {
        self.rank > 0 || self.element.record().is_some()
    }

    pub fn is_split(self) -> bool {
        matches!(self.element, Element::Split(_))
    }
}

impl Signature {
    pub fn takes_functions(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter.takes, Takes::Function(_)))
    }

    /// The signature with its type parameters replaced.
    pub fn substitute(&self, arguments: &[Element]) -> Self {
        let data = |ty: Type| ty.element.substitute(arguments).with_rank(ty.rank);
        let parameters = self.parameters.iter().map(|parameter| {
            let takes = match &parameter.takes {
                Takes::Data(ty) => Takes::Data(data(*ty)),
                Takes::Function(signature) => Takes::Function(signature.substitute(arguments)),
            };
            Parameter { takes, ..*parameter }
        });
        let results = self.results.iter().map(|&(ty, span)| (data(ty), span));
        Self { parameters: parameters.collect(), results: results.collect() }
    }
}

/// The unsigned integer as wide as a float.
pub fn bits_of(float: Scalar) -> Scalar {
    match float.bytes() {
        2 => Scalar::U16,
        4 => Scalar::U32,
        _ => Scalar::U64,
    }
}
