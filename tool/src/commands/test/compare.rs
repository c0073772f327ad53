//! Compares results with what a case expects.

use serde_json::Value;

/// Near zero, the absolute error may be this fraction of the tolerance.
const ABSOLUTE_SHARE: f64 = 1e-2;
const LONGEST_QUOTE: usize = 60;

/// Describes the first place where `got` departs from `wanted`. Keys that `wanted` lacks are not compared.
pub fn difference(got: &Value, wanted: &Value, tolerance: f64) -> Option<String> {
    locate(got, wanted, tolerance).map(|found| format!("results{found}"))
}

fn locate(got: &Value, wanted: &Value, tolerance: f64) -> Option<String> {
    match (got, wanted) {
        (Value::Object(got), Value::Object(wanted)) => wanted.iter().find_map(|(key, wanted)| match got.get(key) {
            Some(got) => locate(got, wanted, tolerance).map(|found| format!(".{key}{found}")),
            None => Some(format!(" has no `{key}`")),
        }),
        (Value::Array(got), Value::Array(wanted)) if got.len() != wanted.len() => {
            Some(format!(" has {} elements, expected {}", got.len(), wanted.len()))
        }
        (Value::Array(got), Value::Array(wanted)) => (got.iter().zip(wanted).enumerate())
            .find_map(|(index, (got, wanted))| locate(got, wanted, tolerance).map(|found| format!("[{index}]{found}"))),
        _ if agrees(got, wanted, tolerance) => None,
        _ => Some(format!(" is {:.LONGEST_QUOTE$}, expected {:.LONGEST_QUOTE$}", got.to_string(), wanted.to_string())),
    }
}

/// Only a number that is written as a float has a tolerance.
fn agrees(got: &Value, wanted: &Value, tolerance: f64) -> bool {
    match (got.as_f64(), wanted.as_f64()) {
        (Some(x), Some(y)) if wanted.is_f64() => (x - y).abs() <= tolerance * x.abs().max(y.abs()).max(ABSOLUTE_SHARE),
        (Some(x), Some(y)) if got.is_f64() => x == y,
        _ => got == wanted,
    }
}
