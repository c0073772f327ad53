//! Results as JSON, complete and exact.

use std::io::{self, Write};

use hetc_abi::{Array, Element, Scalar, Signature};
use serde::{Serialize, Serializer};

use super::result_names;
use crate::layout::View;

/// One object on one line, with a key for each of [`result_names`]. The fields of a split struct form an object.
pub fn write_json(out: &mut dyn Write, signature: &Signature, results: &[Array]) -> io::Result<()> {
    let names = result_names(signature);
    let named = names.iter().zip(results).map(|(name, array)| (name.split('.').collect(), array));
    serde_json::to_writer(&mut *out, &Members { named: &named.collect::<Vec<_>>(), depth: 0 })?;
    writeln!(out)
}

/// The results whose paths start with the same `depth` names.
struct Members<'a> {
    named: &'a [(Vec<&'a str>, &'a Array)],
    depth: usize,
}

impl Serialize for Members<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let depth = self.depth;
        if let Some((path, array)) = self.named.first()
            && path.len() == depth
        {
            return View::of(array).serialize(serializer);
        }
        let members = self.named.chunk_by(|(a, _), (b, _)| a.get(depth) == b.get(depth));
        serializer.collect_map(members.map(|named| (named[0].0[depth], Members { named, depth: depth + 1 })))
    }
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
