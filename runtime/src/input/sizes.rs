//! Fitting the arguments' shapes to the declared sizes.

use std::collections::HashMap;

use hetc_abi::{Array, Element, Failure, Parameter, Signature, Size, SizeOperator};

use super::{Value, bad, blame};

/// Fills in the sizes that empty arrays left open, and refuses shapes that cannot fit.
pub fn settle(signature: &Signature, values: Vec<Value>) -> Result<Vec<Array>, Failure> {
    let known = Known::new(signature, &values);
    let settle = |(parameter, Value { mut shape, bytes }): (&Parameter, Value)| {
        let expected: Vec<_> = parameter.sizes.iter().map(|size| known.evaluate(size)).collect();
        shape.extend(expected[shape.len()..].iter().map(|size| size.unwrap_or(0).max(0) as u64));
        for (axis, (size, &given)) in parameter.sizes.iter().zip(&shape).enumerate() {
            if let Some(expected) = expected[axis].filter(|&expected| expected != given as i64) {
                let reason = known.explain(size, expected);
                return Err(blame(parameter, bad(format!("expected {reason} on axis {axis}, got shape {shape:?}"))));
            }
        }
        Ok(Array { element: parameter.element.clone(), shape, bytes })
    };
    signature.parameters.iter().zip(values).map(settle).collect()
}

/// As in `saxpy(a: f32, x: f32[n], mut y: f32[n])`.
pub fn heading(signature: &Signature) -> String {
    format!("{}({})", signature.name, signature.parameters.iter().map(declaration).collect::<Vec<_>>().join(", "))
}

pub fn declaration(parameter: &Parameter) -> String {
    let sizes = parameter.sizes.iter().map(source_text).collect::<Vec<_>>().join(", ");
    let sizes = if sizes.is_empty() { sizes } else { format!("[{sizes}]") };
    format!("{}{}: {}{sizes}", if parameter.mutable { "mut " } else { "" }, parameter.name, parameter.element.name())
}

/// The value of each size name and integer parameter, with the argument that gave it.
struct Known<'a>(HashMap<&'a str, (i64, &'a str)>);

impl<'a> Known<'a> {
    fn new(signature: &'a Signature, values: &[Value]) -> Self {
        let mut known = HashMap::new();
        for (parameter, value) in signature.parameters.iter().zip(values) {
            let source = parameter.name.as_str();
            if let (Element::Scalar(scalar), []) = (&parameter.element, &parameter.sizes[..]) {
                known.insert(source, (scalar.integer_value(scalar.load(&value.bytes)) as i64, source));
            }
            for (size, &given) in parameter.sizes.iter().zip(&value.shape) {
                if let Size::Name(name) = size {
                    known.entry(name.as_str()).or_insert((given as i64, source));
                }
            }
        }
        Self(known)
    }

    /// `None` where only the entry point can tell.
    fn evaluate(&self, size: &Size) -> Option<i64> {
        match size {
            Size::Constant(value) => Some(*value),
            // A name that no argument gives stands only on open axes.
            Size::Name(name) => Some(self.0.get(name.as_str()).map_or(0, |known| known.0)),
            Size::Parameter(name) => Some(self.0.get(name.as_str())?.0),
            Size::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                match operator {
                    SizeOperator::Add => Some(left.wrapping_add(right)),
                    SizeOperator::Subtract => Some(left.wrapping_sub(right)),
                    SizeOperator::Multiply => Some(left.wrapping_mul(right)),
                    SizeOperator::Divide => left.checked_div(right),
                    SizeOperator::Remainder => left.checked_rem(right),
                }
            }
            Size::Other(_) => None,
        }
    }

    fn explain(&self, size: &Size, value: i64) -> String {
        match size {
            Size::Constant(_) => format!("size {value}"),
            Size::Name(name) if let Some((_, source)) = self.0.get(name.as_str()) => {
                format!("size {name} = {value} (as in `{source}`)")
            }
            _ => format!("size {} = {value}", source_text(size)),
        }
    }
}

fn source_text(size: &Size) -> String {
    let operand = |size: &Size| match size {
        Size::Binary(..) => format!("({})", source_text(size)),
        _ => source_text(size),
    };
    match size {
        Size::Constant(value) => value.to_string(),
        Size::Name(text) | Size::Parameter(text) | Size::Other(text) => text.clone(),
        Size::Binary(operator, left, right) => {
            let symbol = match operator {
                SizeOperator::Add => '+',
                SizeOperator::Subtract => '-',
                SizeOperator::Multiply => '*',
                SizeOperator::Divide => '/',
                SizeOperator::Remainder => '%',
            };
            format!("{} {symbol} {}", operand(left), operand(right))
        }
    }
}
