//! PNG results: 8- or 16-bit samples as `[height, width, channels]`, or `[height, width]` if grey.

use std::borrow::Cow;
use std::io::{self, Write};

use hetc_abi::{Array, Element, Scalar};
use png::{BitDepth, ColorType, Encoder};

/// By the number of channels, from one.
const COLOURS: [ColorType; 4] = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];

pub fn may_be_picture(element: &Element, rank: usize) -> bool {
    matches!(element, Element::Scalar(Scalar::U8 | Scalar::U16)) && matches!(rank, 2 | 3)
}

/// For an array that [`may_be_picture`].
pub fn write_png(out: &mut dyn Write, array: &Array) -> io::Result<()> {
    let shape = &array.shape;
    let refuse = |rule: &str| io::Error::other(format!("a picture has {rule}, and this has the shape {shape:?}"));
    let side = |size: u64| i32::try_from(size).ok().filter(|size| *size > 0).map(i32::unsigned_abs);
    let (height, width) = side(shape[0]).zip(side(shape[1])).ok_or_else(|| refuse("sides of 1 to 2^31 - 1 pixels"))?;
    let channels = shape.get(2).map_or(1, |channels| *channels as usize);
    let colour = COLOURS.get(channels.wrapping_sub(1)).ok_or_else(|| refuse("1 to 4 channels on its last axis"))?;
    let (depth, samples) = match array.element.bytes() {
        1 => (BitDepth::Eight, Cow::Borrowed(&array.bytes[..])),
        _ => (BitDepth::Sixteen, array.bytes.chunks_exact(2).flat_map(|pair| [pair[1], pair[0]]).collect()),
    };
    let mut encoder = Encoder::new(out, width, height);
    encoder.set_color(*colour);
    encoder.set_depth(depth);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&samples)?;
    Ok(writer.finish()?)
}
