//! PNG arguments: 8- or 16-bit samples as `[height, width, channels]`, or `[height, width]` if grey.

use std::fs::File;
use std::io::BufReader;

use hetc_abi::{Array, Bytes, Element, Failure, Scalar};
use png::{BitDepth, Decoder, Transformations};

use super::{Value, bad};
use crate::layout::{Conversion, Run, Step};

pub fn read(file: File, element: &Element, rank: usize) -> Result<Value, Failure> {
    let &Element::Scalar(scalar) = element else {
        return Err(bad(format!("expected structs `{}`, got an image", element.name())));
    };
    let damaged = |error| bad(format!("expected a PNG image: {error}"));
    let mut decoder = Decoder::new(BufReader::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    let mut reader = decoder.read_info().map_err(damaged)?;
    let ((width, height), (color, depth)) = (reader.info().size(), reader.output_color_type());
    let mut shape = vec![height.into(), width.into(), color.samples() as u64];
    if rank == 2 && color.samples() == 1 {
        shape.pop();
    }
    if shape.len() != rank {
        return Err(bad(format!("expected rank {rank}, got an image with [height, width, channels] = {shape:?}")));
    }
    let sample = if depth == BitDepth::Sixteen { Scalar::U16 } else { Scalar::U8 };
    let mut samples = Array::zeros(Element::Scalar(sample), shape)?;
    reader.next_frame(&mut samples.bytes).map_err(damaged)?;
    if (sample, scalar) == (Scalar::U8, Scalar::U8) {
        return Ok(samples.into());
    }
    let [source, target] = [sample, scalar].map(|scalar| Run { scalar, offset: 0, count: 1 });
    let [source_bytes, target_bytes] = [sample, scalar].map(|scalar| scalar.bytes() as usize);
    let steps = vec![Step { source, source_is_big_endian: true, target }];
    let mut bytes = Bytes::zeroed((samples.bytes.len() / source_bytes * target_bytes) as u64)?;
    let converted = Conversion { source_bytes, target_bytes, steps }.apply(&samples.bytes, &mut bytes);
    converted.map_err(|(_, problem)| bad(problem))?;
    Ok(Value { shape: samples.shape, bytes })
}
