//! Walking the C layout of arrays and structs, and converting one layout to another.

use hetc_abi::{Array, Element, Scalar, Struct};

use crate::number;

/// Up to eight little-endian bytes, zero-extended.
#[inline]
pub fn word(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}

/// Stores a scalar at the start of `bytes`.
#[inline]
pub fn store(scalar: Scalar, bits: u64, bytes: &mut [u8]) {
    let word = bits.to_le_bytes();
    // Constant lengths compile to single moves.
    match scalar.bytes() {
        1 => bytes[0] = word[0],
        2 => bytes[..2].copy_from_slice(&word[..2]),
        4 => bytes[..4].copy_from_slice(&word[..4]),
        _ => bytes[..8].copy_from_slice(&word),
    }
}

/// An array or a part of one.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub element: &'a Element,
    pub shape: &'a [u64],
    pub bytes: &'a [u8],
}

impl<'a> View<'a> {
    pub fn of(array: &'a Array) -> Self {
        Self { element: &array.element, shape: &array.shape, bytes: &array.bytes }
    }

    /// The part at an index of the first axis.
    pub fn at(self, index: u64) -> Self {
        let length = self.bytes.len() / self.shape[0] as usize;
        Self { element: self.element, shape: &self.shape[1..], bytes: &self.bytes[index as usize * length..][..length] }
    }

    /// The fields of a single struct, by name.
    pub fn fields(self, record: &'a Struct) -> impl Iterator<Item = (&'a str, Self)> {
        record.offsets().map(move |(field, offset)| {
            let bytes = &self.bytes[offset as usize..][..field.bytes() as usize];
            (field.name.as_str(), Self { element: &field.element, shape: &field.shape, bytes })
        })
    }
}

/// Consecutive scalars within an element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Run {
    pub scalar: Scalar,
    pub offset: usize,
    pub count: usize,
}

/// Every scalar of an element, in order.
pub fn runs(element: &Element) -> Vec<Run> {
    fn add(all: &mut Vec<Run>, element: &Element, offset: u64, count: u64) {
        match element {
            &Element::Scalar(scalar) => all.push(Run { scalar, offset: offset as usize, count: count as usize }),
            Element::Struct(record) => {
                for start in (0..count).map(|index| offset + index * element.bytes()) {
                    for (field, within) in record.offsets() {
                        add(all, &field.element, start + within, field.shape.iter().product());
                    }
                }
            }
        }
    }
    let mut all = Vec::new();
    add(&mut all, element, 0, 1);
    all
}

/// How to turn the elements of a file into those of an array, or back.
pub struct Conversion {
    pub source_bytes: usize,
    pub target_bytes: usize,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub source: Run,
    pub source_is_big_endian: bool,
    pub target: Run,
}

impl Conversion {
    /// Whether the bytes can be copied as they are. A `bool` cannot, since it must be checked.
    pub fn is_copy(&self) -> bool {
        let is_copy = |step: &Step| {
            step.source == step.target && !step.source_is_big_endian && step.source.scalar != Scalar::Bool
        };
        self.source_bytes == self.target_bytes && self.steps.iter().all(is_copy)
    }

    /// Converts consecutive elements, and leaves the target's padding alone. An error has the index of the element
    /// that does not fit, and names its value.
    pub fn apply(&self, source: &[u8], target: &mut [u8]) -> Result<(), (usize, String)> {
        for step in &self.steps {
            // Each constant pair of types gets a loop of its own: these are the ones that NumPy's defaults need.
            match (step.source.scalar, step.target.scalar) {
                (Scalar::F64, Scalar::F32) => self.apply_step(step, (Scalar::F64, Scalar::F32), source, target),
                (Scalar::F32, Scalar::F64) => self.apply_step(step, (Scalar::F32, Scalar::F64), source, target),
                (Scalar::I64, Scalar::I32) => self.apply_step(step, (Scalar::I64, Scalar::I32), source, target),
                types => self.apply_step(step, types, source, target),
            }?;
        }
        Ok(())
    }

    #[inline(always)]
    fn apply_step(
        &self,
        step: &Step,
        (from, to): (Scalar, Scalar),
        source: &[u8],
        target: &mut [u8],
    ) -> Result<(), (usize, String)> {
        let (from_width, to_width) = (from.bytes() as usize, to.bytes() as usize);
        let elements =
            source.chunks_exact(self.source_bytes.max(1)).zip(target.chunks_exact_mut(self.target_bytes.max(1)));
        for (element, (source, target)) in elements.enumerate() {
            for index in 0..step.source.count {
                let mut bits = word(&source[step.source.offset + index * from_width..][..from_width]);
                if step.source_is_big_endian {
                    bits = bits.swap_bytes() >> (64 - 8 * from_width);
                }
                let bits = number::convert(bits, from, to).map_err(|problem| (element, problem))?;
                store(to, bits, &mut target[step.target.offset + index * to_width..]);
            }
        }
        Ok(())
    }
}
