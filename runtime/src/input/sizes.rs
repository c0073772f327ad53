//! Fitting the arguments' shapes to the declared sizes.

use std::collections::{HashMap, HashSet};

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
                if let Some(name) = known.solved_from(size) {
                    let (formula, problem) = (source_text(size), format!("which no `{name}` from 0 up gives"));
                    let problem = format!("expected size {formula} on axis {axis}, got shape {shape:?}, {problem}");
                    return Err(blame(parameter, bad(problem)));
                }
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
struct Known<'a> {
    values: HashMap<&'a str, (i64, &'a str)>,
    /// The names in the formulas of axes that are not open.
    mentioned: HashSet<&'a str>,
    /// Each formula that gave a name its value.
    solved: Vec<(&'a Size, &'a str)>,
}

struct Solution<'a> {
    name: &'a str,
    value: i64,
    divides: bool,
}

impl<'a> Known<'a> {
    fn new(signature: &'a Signature, values: &[Value]) -> Self {
        let (mut known, mut formulas) = (HashMap::new(), Vec::new());
        for (parameter, value) in signature.parameters.iter().zip(values) {
            let source = parameter.name.as_str();
            if let (Element::Scalar(scalar), []) = (&parameter.element, &parameter.sizes[..]) {
                known.insert(source, (scalar.integer_value(scalar.load(&value.bytes)) as i64, source));
            }
            for (size, &given) in parameter.sizes.iter().zip(&value.shape) {
                match size {
                    Size::Name(name) => _ = known.entry(name.as_str()).or_insert((given as i64, source)),
                    _ => formulas.push((size, given as i64, source)),
                }
            }
        }
        let mentioned = formulas.iter().flat_map(|&(size, ..)| names(size)).collect();
        let mut known = Self { values: known, mentioned, solved: Vec::new() };
        // As in the program, a product comes last: it says nothing if its other factor is zero.
        while let Some((solution, size, source)) = (formulas.iter())
            .filter_map(|&(size, given, source)| Some((known.solve(size, given)?, size, source)))
            .min_by_key(|(solution, ..)| solution.divides)
        {
            known.values.insert(solution.name, (solution.value.max(0), source));
            known.solved.push((size, solution.name));
        }
        known
    }

    fn solved_from(&self, size: &Size) -> Option<&'a str> {
        self.solved.iter().find(|&&(formula, _)| std::ptr::eq(formula, size)).map(|&(_, name)| name)
    }

    /// The one unknown name in a formula, and the value that brings the formula nearest to `result`.
    fn solve(&self, size: &'a Size, result: i64) -> Option<Solution<'a>> {
        let (operator, left, right) = match size {
            Size::Name(name) if !self.values.contains_key(name.as_str()) => {
                return Some(Solution { name, value: result, divides: false });
            }
            Size::Binary(operator, left, right) => (operator, left, right),
            _ => return None,
        };
        let (unknown, other, is_left) = match (self.evaluate(left), self.evaluate(right)) {
            (None, Some(other)) => (left, other, true),
            (Some(other), None) => (right, other, false),
            _ => return None,
        };
        let operand = match operator {
            SizeOperator::Add => result.wrapping_sub(other),
            SizeOperator::Subtract if is_left => result.wrapping_add(other),
            SizeOperator::Subtract => other.wrapping_sub(result),
            SizeOperator::Multiply => result.checked_div(other).unwrap_or(result),
            SizeOperator::Divide | SizeOperator::Remainder => return None,
        };
        let solution = self.solve(unknown, operand)?;
        Some(Solution { divides: solution.divides || matches!(operator, SizeOperator::Multiply), ..solution })
    }

    /// `None` where only the entry point can tell.
    fn evaluate(&self, size: &Size) -> Option<i64> {
        match size {
            Size::Constant(value) => Some(*value),
            Size::Name(name) | Size::Parameter(name) if let Some(known) = self.values.get(name.as_str()) => {
                Some(known.0)
            }
            // A name that no argument gives stands only on open axes.
            Size::Name(name) if !self.mentioned.contains(name.as_str()) => Some(0),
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
            Size::Name(_) | Size::Parameter(_) | Size::Other(_) => None,
        }
    }

    fn explain(&self, size: &Size, value: i64) -> String {
        match size {
            Size::Constant(_) => format!("size {value}"),
            Size::Name(name) if let Some((_, source)) = self.values.get(name.as_str()) => {
                format!("size {name} = {value} (as in `{source}`)")
            }
            _ => format!("size {} = {value}", source_text(size)),
        }
    }
}

fn names(size: &Size) -> Vec<&str> {
    match size {
        Size::Name(name) => vec![name],
        Size::Binary(_, left, right) => [names(left), names(right)].concat(),
        _ => Vec::new(),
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
