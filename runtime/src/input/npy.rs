//! `.npy` arguments. npyz reads the header; the elements stream into place, so they never exist twice.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

use hetc_abi::{Array, Bytes, Element, Failure, Scalar};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use super::{Value, bad, check_rank, unreadable};
use crate::layout::{Conversion, Run, Step};
use crate::number::excerpt;

const MAX_HEADER_BYTES: u64 = 1 << 17;
/// The header's parser takes time exponential in the depth of its brackets. This allows structs six deep.
const MAX_HEADER_DEPTH: i32 = 14;
const BLOCK_BYTES: usize = 1 << 18;

pub fn read(mut file: File, element: &Element, rank: usize) -> Result<Value, Failure> {
    let mut start = Vec::new();
    (&mut file).take(MAX_HEADER_BYTES).read_to_end(&mut start).map_err(unreadable)?;
    let mut rest = &start[..];
    let header = read_header(&mut rest)?;
    let (dtype, shape) = (header.dtype(), header.shape());
    let mut steps = Vec::new();
    plan(&mut steps, (&dtype, 0), (element, 0), 1).map_err(bad)?;
    check_rank(shape, rank)?;

    let stride = dtype.num_bytes().unwrap_or(0);
    let needed = shape.iter().fold(stride as u64, |bytes, &size| bytes.saturating_mul(size));
    let truncated = || bad(format!("the file is cut short: shape {shape:?} takes {needed} bytes after the header"));
    let stored = file.metadata().map_err(unreadable)?;
    if stored.is_file() && stored.len().saturating_sub((start.len() - rest.len()) as u64) < needed {
        return Err(truncated());
    }
    let mut data = rest.chain(file);
    let mut fill = |bytes: &mut [u8]| {
        data.read_exact(bytes)
            .map_err(|it: io::Error| if it.kind() == ErrorKind::UnexpectedEof { truncated() } else { unreadable(it) })
    };

    let mut array = Array::zeros(element.clone(), shape.to_vec())?;
    let is_transposed = header.order() == Order::Fortran && rank > 1;
    let width = element.bytes() as usize;
    let conversion = Conversion { source_bytes: stride, target_bytes: width, steps };
    if array.bytes.is_empty() || (conversion.is_copy() && !is_transposed) {
        fill(&mut array.bytes)?;
        return Ok(array.into());
    }
    let (count, per_block) = (array.bytes.len() / width, BLOCK_BYTES.div_ceil(stride));
    let mut block = Bytes::zeroed((per_block * stride) as u64)?;
    let mut unordered = is_transposed.then(|| Bytes::zeroed((per_block * width) as u64)).transpose()?;
    let mut position = Position::new(shape);
    for first in (0..count).step_by(per_block) {
        let length = per_block.min(count - first);
        fill(&mut block[..length * stride])?;
        let target = unordered.as_deref_mut().unwrap_or(&mut array.bytes[first * width..]);
        let converted = conversion.apply(&block[..length * stride], target);
        converted.map_err(|(index, problem)| bad(format!("element {}: {problem}", first + index)))?;
        for element in unordered.iter().flat_map(|elements| elements.chunks(width).take(length)) {
            array.bytes[position.advance() * width..][..width].copy_from_slice(element);
        }
    }
    Ok(array.into())
}

fn read_header(bytes: &mut &[u8]) -> Result<NpyHeader, Failure> {
    // Past the magic string, version and length, which may hold any byte.
    let text = bytes.iter().skip(12).take_while(|&&byte| byte != b'\n');
    let mut depths = text.scan(0, |depth, byte| {
        // A brace costs the parser more than a bracket does.
        *depth += match byte {
            b'(' | b'[' => 1,
            b')' | b']' => -1,
            b'{' => 2,
            b'}' => -2,
            _ => 0,
        };
        Some(*depth)
    });
    if bytes.starts_with(b"\x93NUMPY") && depths.any(|depth| depth > MAX_HEADER_DEPTH) {
        return Err(bad(format!("the header's brackets nest beyond the limit of {MAX_HEADER_DEPTH}")));
    }
    NpyHeader::from_reader(bytes)
        .map_err(|error| bad(format!("expected an .npy header: {}", excerpt(&error.to_string()))))
}

/// Adds the steps for `count` consecutive values, each side from its offset. Fields are matched by name.
fn plan(steps: &mut Vec<Step>, source: (&DType, usize), target: (&Element, usize), count: usize) -> Result<(), String> {
    let ((dtype, from), (element, to)) = (source, target);
    let mismatch = || format!("expected {}, got dtype {}", element.name(), excerpt(&dtype.descr()));
    match (dtype, element) {
        (DType::Plain(stored), &Element::Scalar(scalar)) => steps.push(Step {
            source: Run { scalar: stored_scalar(stored).ok_or_else(mismatch)?, offset: from, count },
            source_is_big_endian: stored.endianness() == Endianness::Big,
            target: Run { scalar, offset: to, count },
        }),
        (DType::Record(stored), Element::Struct(record)) => {
            let is_known = |name: &str| name.is_empty() || record.fields.iter().any(|field| field.name == name);
            if let Some(extra) = stored.iter().find(|field| !is_known(&field.name)) {
                return Err(format!("unknown field `{}` of `{}`", excerpt(&extra.name), record.name));
            }
            let (stride, width) = (dtype.num_bytes().ok_or_else(mismatch)?, element.bytes() as usize);
            for (field, offset) in record.offsets() {
                let position = stored.iter().position(|stored| stored.name == field.name);
                let position =
                    position.ok_or_else(|| format!("missing field `{}` of `{}`", field.name, record.name))?;
                let within: usize = stored[..position].iter().filter_map(|field| field.dtype.num_bytes()).sum();
                let in_field = |problem| format!("field `{}`: {problem}", field.name);
                let inner = without_shape(&stored[position].dtype, &field.shape).map_err(in_field)?;
                for index in 0..count {
                    let source = (inner, from + index * stride + within);
                    let target = (&field.element, to + index * width + offset as usize);
                    plan(steps, source, target, field.shape.iter().product::<u64>() as usize).map_err(in_field)?;
                }
            }
        }
        _ => return Err(mismatch()),
    }
    Ok(())
}

/// The element type of an array field.
fn without_shape<'a>(mut dtype: &'a DType, expected: &[u64]) -> Result<&'a DType, String> {
    let mut shape = Vec::new();
    while let DType::Array(size, inner) = dtype {
        shape.push(*size);
        dtype = inner;
    }
    if shape == expected { Ok(dtype) } else { Err(format!("expected shape {expected:?}, got {shape:?}")) }
}

fn stored_scalar(stored: &TypeStr) -> Option<Scalar> {
    let is_of_kind = |scalar: Scalar| match stored.type_char() {
        TypeChar::Bool => scalar == Scalar::Bool,
        TypeChar::Int => scalar.is_signed(),
        TypeChar::Uint => scalar.is_unsigned(),
        TypeChar::Float => scalar.is_float() && scalar != Scalar::Bf16,
        _ => false,
    };
    Scalar::ALL.into_iter().find(|&scalar| is_of_kind(scalar) && scalar.bytes() == stored.size_field())
}

/// The row-major index of each element in turn, where the first axis runs fastest.
struct Position {
    index: usize,
    /// Each axis's size, row-major stride and current index.
    axes: Vec<(usize, usize, usize)>,
}

impl Position {
    fn new(shape: &[u64]) -> Self {
        let axis = |axis: usize| (shape[axis] as usize, shape[axis + 1..].iter().product::<u64>() as usize, 0);
        Self { index: 0, axes: (0..shape.len()).map(axis).collect() }
    }

    fn advance(&mut self) -> usize {
        let current = self.index;
        for (size, stride, at) in &mut self.axes {
            (*at, self.index) = (*at + 1, self.index + *stride);
            if at < size {
                break;
            }
            (*at, self.index) = (0, self.index - *size * *stride);
        }
        current
    }
}
