//! An entry point's parameters and results, as a caller needs them.
//!
//! A struct with run-time-sized fields is split: each field is a parameter or a result of its own, named by its path,
//! as in `graph.edges`.

use serde::{Deserialize, Serialize};

use crate::Element;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub doc: String,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub element: Element,
    /// Empty for a scalar or a struct.
    pub sizes: Vec<Size>,
    pub mutable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Either every result of an entry point has one, or none has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub element: Element,
    pub rank: usize,
}

/// A declared size. The entry point checks every size again, so a caller may skip those it cannot work out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Size {
    Constant(i64),
    /// A name that takes its value from the arguments' sizes. If it stands only in formulas, it is solved from one.
    Name(String),
    /// The value of the scalar parameter of this name.
    Parameter(String),
    /// Wrapping `i64` arithmetic.
    Binary(SizeOperator, Box<Size>, Box<Size>),
    /// Any other expression, as its source text.
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SizeOperator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Parameter {
    /// Whether the argument travels as its bits rather than in a buffer.
    pub fn is_by_value(&self) -> bool {
        !self.mutable && self.sizes.is_empty() && matches!(self.element, Element::Scalar(_))
    }
}

impl Output {
    /// Whether the result travels as its bits rather than in a buffer.
    pub fn is_by_value(&self) -> bool {
        self.rank == 0 && matches!(self.element, Element::Scalar(_))
    }
}
