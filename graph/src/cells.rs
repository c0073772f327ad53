//! The scalars within a user's type, each of which is one column of a file.

use half::{bf16, f16};
use hetc_abi::{Element, Scalar};

#[derive(Clone, Debug)]
pub struct Cell {
    /// As in `place.x` or `colour[2]`. It is empty if the type is a scalar.
    pub name: String,
    pub scalar: Scalar,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

pub fn of(element: &Element) -> Vec<Cell> {
    let record = match element {
        &Element::Scalar(scalar) => return vec![Cell { name: String::new(), scalar, offset: 0 }],
        Element::Struct(record) => record,
    };
    let mut cells = Vec::new();
    for (field, start) in record.offsets() {
        let within = of(&field.element);
        for index in 0..field.shape.iter().product() {
            let (name, offset) = (&field.name, (start + index * field.element.bytes()) as usize);
            let indices = subscript(&field.shape, index);
            cells.extend(within.iter().map(|cell| Cell {
                name: format!("{name}{indices}{}{}", if cell.name.is_empty() { "" } else { "." }, cell.name),
                scalar: cell.scalar,
                offset: offset + cell.offset,
            }));
        }
    }
    cells
}

fn subscript(shape: &[u64], index: u64) -> String {
    let along = |axis: usize| (index / shape[axis + 1..].iter().product::<u64>() % shape[axis]).to_string();
    if shape.is_empty() {
        String::new()
    } else {
        format!("[{}]", Vec::from_iter((0..shape.len()).map(along)).join(", "))
    }
}

impl Cell {
    pub fn get(&self, element: &[u8]) -> Number {
        let (mut word, width) = ([0; 8], self.scalar.bytes() as usize);
        word[..width].copy_from_slice(&element[self.offset..][..width]);
        let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * width);
        match self.scalar {
            Scalar::F64 => Number::Float(f64::from_bits(bits)),
            Scalar::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Scalar::F16 => Number::Float(f16::from_bits(bits as u16).into()),
            Scalar::Bf16 => Number::Float(bf16::from_bits(bits as u16).into()),
            scalar if scalar.is_signed() => Number::Integer(((bits << unused) as i64 >> unused).into()),
            _ => Number::Integer(bits.into()),
        }
    }

    /// Floats round. False if an integer cannot hold the number exactly.
    pub fn set(&self, element: &mut [u8], number: Number) -> bool {
        let number = match number {
            Number::Float(float) if !self.scalar.is_float() && float.fract() == 0.0 => Number::Integer(float as i128),
            _ => number,
        };
        self.set_wrapping(element, number);
        self.scalar.is_float() || self.get(element) == number
    }

    /// Adds as Het does. The sum of `bool`s is whether any is true.
    pub fn add(&self, total: &mut [u8], part: &[u8]) {
        let sum = match (self.get(total), self.get(part)) {
            (Number::Integer(a), Number::Integer(b)) => Number::Integer(a + b),
            (a, b) => Number::Float(a.to_float() + b.to_float()),
        };
        self.set_wrapping(total, sum);
    }

    fn set_wrapping(&self, element: &mut [u8], number: Number) {
        let bits = match (self.scalar, number) {
            (Scalar::F64, _) => number.to_float().to_bits(),
            (Scalar::F32, _) => (number.to_float() as f32).to_bits().into(),
            (Scalar::F16, _) => f16::from_f64(number.to_float()).to_bits().into(),
            (Scalar::Bf16, _) => bf16::from_f64(number.to_float()).to_bits().into(),
            (Scalar::Bool, _) => (number.to_float() != 0.0).into(),
            (_, Number::Integer(integer)) => integer as u64,
            (_, Number::Float(float)) => float as u64,
        };
        let width = self.scalar.bytes() as usize;
        element[self.offset..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
    }
}

impl Number {
    pub fn parse(field: &[u8]) -> Option<Self> {
        let text = str::from_utf8(field).ok()?;
        let truth = || text.to_ascii_lowercase().parse::<bool>().ok().map(|truth| Self::Integer(truth.into()));
        text.parse().map(Self::Integer).or_else(|_| text.parse().map(Self::Float)).ok().or_else(truth)
    }

    pub fn to_float(self) -> f64 {
        match self {
            // Processors convert only up to 64 bits.
            Self::Integer(integer) if integer == i128::from(integer as i64) => integer as i64 as f64,
            Self::Integer(integer) => wide_to_float(integer),
            Self::Float(float) => float,
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Integer(integer) => Self::Integer(integer.saturating_neg()),
            Self::Float(float) => Self::Float(-float),
        }
    }
}

#[cold]
#[inline(never)]
fn wide_to_float(integer: i128) -> f64 {
    integer as f64
}

impl std::fmt::Display for Number {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Integer(integer) => integer.fmt(formatter),
            Self::Float(float) => write!(formatter, "{float:?}"),
        }
    }
}
