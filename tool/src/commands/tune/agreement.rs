//! Whether a variant's result is the default's, but for the order in which floats were summed.

use hetc_abi::{Array, Element, Scalar};

pub fn holds(got: &Array, expected: &Array) -> bool {
    let agree = |(scalar, offset): (Scalar, usize)| {
        let stride = expected.element.bytes() as usize;
        field_agrees(
            scalar,
            [got, expected].map(|it| it.bytes.chunks(stride).map(move |it| scalar.load(&it[offset..]))),
        )
    };
    got.shape == expected.shape
        && (*got.bytes == *expected.bytes || fields(&expected.element, 0).into_iter().all(agree))
}

/// Terms may cancel, so a float's error is measured against its field's mean magnitude too.
fn field_agrees(scalar: Scalar, [got, expected]: [impl ExactSizeIterator<Item = u64> + Clone; 2]) -> bool {
    let tolerance = match scalar {
        Scalar::F64 => 1e-9,
        Scalar::F32 => 1e-3,
        Scalar::F16 => 4e-3,
        Scalar::Bf16 => 2e-2,
        _ => return got.eq(expected),
    };
    let (float, count) = (|bits| scalar.float_value(bits).unwrap_or_default(), expected.len() as f64);
    let mean: f64 = expected.clone().map(|bits| float(bits).abs() / count).filter(|size| size.is_finite()).sum();
    got.map(float).zip(expected.map(float)).all(|(x, y)| match y.is_finite() {
        true => (x - y).abs() <= tolerance * y.abs().max(mean),
        false => x == y || x.is_nan() && y.is_nan(),
    })
}

/// Each scalar of an element that starts at `start`, with its offset.
fn fields(element: &Element, start: u64) -> Vec<(Scalar, usize)> {
    match element {
        Element::Scalar(scalar) => vec![(*scalar, start as usize)],
        Element::Struct(record) => (record.offsets())
            .flat_map(|(field, offset)| {
                let starts = (0..field.shape.iter().product()).map(move |at: u64| offset + at * field.element.bytes());
                starts.flat_map(|within| fields(&field.element, start + within))
            })
            .collect(),
    }
}
