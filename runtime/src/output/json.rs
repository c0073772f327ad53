//! Results as JSON, complete and exact.

use std::io::{self, Write};

use hetc_abi::{Array, Element, Scalar, Signature};
use serde::{Serialize, Serializer};

use super::result_names;
use crate::layout::View;

/// One object on one line, with a key for each of [`result_names`].
pub fn write_json(out: &mut dyn Write, signature: &Signature, results: &[Array]) -> io::Result<()> {
    let entries = result_names(signature).into_iter().zip(results.iter().map(View::of));
    serde_json::Serializer::new(&mut *out).collect_map(entries)?;
    writeln!(out)
}

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.shape.first(), self.element) {
            (Some(&size), _) => serializer.collect_seq((0..size).map(|index| self.at(index))),
            (None, Element::Struct(record)) => serializer.collect_map(self.fields(record)),
            (None, &Element::Scalar(scalar)) => {
                let bits = scalar.load(self.bytes);
                match scalar.float_value(bits) {
                    Some(value) if value.is_finite() => serializer.serialize_f64(value),
                    Some(_) => serializer.serialize_str(&scalar.render(bits)),
                    None if scalar == Scalar::Bool => serializer.serialize_bool(scalar.integer_value(bits) != 0),
                    None => serializer.serialize_i128(scalar.integer_value(bits)),
                }
            }
        }
    }
}
