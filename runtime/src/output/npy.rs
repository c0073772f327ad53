//! Results as `.npy`: structs as aligned records, and `bf16`, which NumPy lacks, as `f32`.

use std::io::{self, Write};

use hetc_abi::{Array, Element, Field, Scalar, Struct};
use npyz::{DType, WriteOptions, WriterBuilder};

use crate::layout::{Conversion, Step, runs};

/// npyz panics on a header past 64 KiB.
const MAX_DESCRIPTION: usize = 60_000;
const BLOCK_BYTES: usize = 1 << 16;

pub fn write_npy(out: &mut dyn Write, array: &Array) -> io::Result<()> {
    let stored = widened(&array.element);
    let dtype = dtype(&stored);
    if dtype.descr().len() > MAX_DESCRIPTION {
        return Err(io::Error::other(format!("`{}` has too many fields for an .npy header", stored.name())));
    }
    WriteOptions::new_header_only().dtype(dtype).shape(&array.shape).writer(&mut *out).write_header_only()?;
    if array.bytes.is_empty() || matches!(array.element, Element::Scalar(scalar) if scalar != Scalar::Bf16) {
        return out.write_all(&array.bytes);
    }
    // Structs go this way too, so that their padding is written as zeros.
    let pairs = runs(&array.element).into_iter().zip(runs(&stored));
    let steps = pairs.map(|(source, target)| Step { source, source_is_big_endian: false, target });
    let [source_bytes, target_bytes] = [&array.element, &stored].map(|element| element.bytes() as usize);
    let conversion = Conversion { source_bytes, target_bytes, steps: steps.collect() };
    let per_block = BLOCK_BYTES.div_ceil(target_bytes);
    let mut converted = vec![0; per_block * target_bytes];
    array.bytes.chunks(per_block * source_bytes).try_for_each(|block| {
        conversion.apply(block, &mut converted).map_err(|(_, problem)| io::Error::other(problem))?;
        out.write_all(&converted[..block.len() / source_bytes * target_bytes])
    })
}

fn widened(element: &Element) -> Element {
    match element {
        Element::Scalar(Scalar::Bf16) => Element::Scalar(Scalar::F32),
        Element::Scalar(_) => element.clone(),
        Element::Struct(Struct { name, fields }) => {
            let fields = fields.iter().map(|field| Field { element: widened(&field.element), ..field.clone() });
            Element::Struct(Struct { name: name.clone(), fields: fields.collect() })
        }
    }
}

fn dtype(element: &Element) -> DType {
    let record = match element {
        Element::Struct(record) => record,
        Element::Scalar(scalar) => {
            // NumPy's letters for the kinds are the first letters of Het's names.
            return plain(&scalar.name()[..1], scalar.bytes());
        }
    };
    // Padding is a field of raw bytes with no name.
    let padding = |bytes| (bytes > 0).then(|| npyz::Field { name: String::new(), dtype: plain("V", bytes) });
    let (mut fields, mut end) = (Vec::new(), 0);
    for (field, offset) in record.offsets() {
        let dtype = field.shape.iter().rfold(dtype(&field.element), |inner, &size| DType::Array(size, inner.into()));
        fields.extend(padding(offset - end));
        fields.push(npyz::Field { name: field.name.clone(), dtype });
        end = offset + field.bytes();
    }
    fields.extend(padding(element.bytes() - end));
    DType::Record(fields)
}

fn plain(kind: &str, bytes: u64) -> DType {
    let order = if bytes == 1 || kind == "V" { '|' } else { '<' };
    DType::Plain(format!("{order}{kind}{bytes}").parse().expect("NumPy has every scalar but bf16"))
}
