//! An entry point's parameters in one Java overload, and the statements that pass them on.

use hetc_abi::{Element, Parameter, Signature, Size, SizeOperator};

use super::names::{Namer, string_literal};
use super::scalars::to_word;
use super::types::Types;

pub struct Overload<'a> {
    entry: &'a Signature,
    types: &'a Types<'a>,
    /// Whether it takes plain arrays rather than operands.
    pub is_plain: bool,
    /// A submitted call can write only to arrays on the device.
    is_submitted: bool,
    pub names: Vec<String>,
}

impl<'a> Overload<'a> {
    /// The plain overload comes first. Java cannot choose by the result, so the two must differ in a parameter.
    pub fn all(entry: &'a Signature, types: &'a Types<'a>, is_submitted: bool) -> Vec<Self> {
        let mut namer = Namer::for_variables();
        let names: Vec<_> = entry.parameters.iter().map(|parameter| namer.variable(&parameter.name)).collect();
        let [plain, off_heap] =
            [true, false].map(|is_plain| Self { entry, types, is_plain, is_submitted, names: names.clone() });
        let has_arrays = entry.parameters.iter().any(|parameter| !parameter.sizes.is_empty());
        if has_arrays && !entry.parameters.iter().any(|parameter| plain.is_plain_array(parameter)) {
            vec![off_heap]
        } else if plain.declarations() == off_heap.declarations() {
            vec![plain]
        } else {
            vec![plain, off_heap]
        }
    }

    pub fn declarations(&self) -> String {
        let declare = |(parameter, name)| format!("{} {name}", self.java_type(parameter));
        self.parameters().map(declare).collect::<Vec<_>>().join(", ")
    }

    /// The most that the arguments can take.
    pub fn words(&self) -> usize {
        self.entry.parameters.iter().map(|parameter| 2 + parameter.sizes.len()).sum()
    }

    pub fn statements(&self) -> Vec<String> {
        self.parameters()
            .map(|(parameter, name)| format!("call$.arguments.{};", self.adding(parameter, name)))
            .collect()
    }

    fn parameters(&self) -> impl Iterator<Item = (&Parameter, &String)> {
        self.entry.parameters.iter().zip(&self.names)
    }

    fn must_be_on_device(&self, parameter: &Parameter) -> bool {
        self.is_submitted && parameter.mutable
    }

    fn is_plain_array(&self, parameter: &Parameter) -> bool {
        let has_primitives = matches!(parameter.element, Element::Scalar(_));
        self.is_plain && has_primitives && !parameter.is_by_value() && !self.must_be_on_device(parameter)
    }

    fn java_type(&self, parameter: &Parameter) -> String {
        let (element, rank) = (&parameter.element, parameter.sizes.len());
        if self.must_be_on_device(parameter) {
            format!("DeviceArray<{}>", self.types.array(element))
        } else if self.is_plain_array(parameter) {
            format!("{}{}", self.types.single(element), "[]".repeat(rank.max(1)))
        } else if parameter.is_by_value() || self.is_plain && rank == 0 {
            self.types.single(element).into()
        } else {
            format!("Operand<{}>", self.types.array(element))
        }
    }

    fn adding(&self, parameter: &Parameter, name: &str) -> String {
        if let (Element::Scalar(scalar), true) = (&parameter.element, parameter.is_by_value()) {
            return format!("word({})", to_word(*scalar, name));
        }
        let (label, array) = (string_literal(&parameter.name), self.types.array(&parameter.element));
        let common = format!("{label}, {array}.TYPE, {name}, {}", parameter.mutable);
        if !self.is_plain_array(parameter) {
            return format!("operand({common}, {})", parameter.sizes.len());
        }
        // Even an empty array shows its first size.
        let expected = |(axis, size)| if axis == 0 { ", 0".into() } else { format!(", {}", self.expected(size)) };
        format!("plain({common}{})", parameter.sizes.iter().enumerate().map(expected).collect::<String>())
    }

    /// What the other arguments say of a size that `new float[0][]` leaves open. The entry point checks the guess.
    fn expected(&self, size: &Size) -> String {
        match size {
            Size::Constant(size) => format!("{size}L"),
            Size::Name(_) => {
                let plain = self.parameters().filter(|(parameter, _)| self.is_plain_array(parameter));
                let shown = plain.flat_map(|(parameter, name)| {
                    let axes = parameter.sizes.iter().enumerate().filter(|(_, other)| *other == size);
                    axes.map(move |(axis, _)| format!("PlainArray.size({name}, {axis})"))
                });
                // One array's axes are too few, since all may be empty; every array's would make the code quadratic.
                format!("PlainArray.firstKnown({})", shown.take(8).collect::<Vec<_>>().join(", "))
            }
            Size::Parameter(wanted) => {
                let found = self.parameters().find(|(parameter, _)| parameter.name == *wanted);
                match found.filter(|(parameter, _)| parameter.is_by_value()).map(|(it, name)| (&it.element, name)) {
                    Some((Element::Scalar(scalar), name)) if scalar.is_signed() => format!("(long) {name}"),
                    Some((Element::Scalar(scalar), name)) => format!("({})", to_word(*scalar, name)),
                    _ => "0L".into(),
                }
            }
            Size::Binary(operator, left, right) => {
                let (left, right) = (self.expected(left), self.expected(right));
                match operator {
                    SizeOperator::Add => format!("({left} + {right})"),
                    SizeOperator::Subtract => format!("({left} - {right})"),
                    SizeOperator::Multiply => format!("({left} * {right})"),
                    SizeOperator::Divide => format!("({left} / Math.max({right}, 1))"),
                    SizeOperator::Remainder => format!("({left} % Math.max({right}, 1))"),
                }
            }
            Size::Other(_) => "0L".into(),
        }
    }
}
