//! The files of `lib/`, which are part of the compiler and are imported as `std/…`.

use crate::{Diagnostic, Span};

/// The implementation of the float built-ins.
pub const MATH: &str = "std/math.het";

macro_rules! bundled {
    ($($name:literal),*) => {
        &[$((concat!("std/", $name, ".het"), include_str!(concat!("../lib/", $name, ".het")))),*]
    };
}

/// The paths and texts of the files that docs/library.md describes.
const MODULES: &[(&str, &str)] = bundled!("histogram", "nn", "random", "reduce", "scan", "select", "sort");
const UNSTABLE: &[(&str, &str)] = bundled!(
    "math",
    "internal/layers",
    "internal/number",
    "internal/philox",
    "internal/radix",
    "internal/search",
    "internal/sums",
    "internal/tile"
);

pub fn text(path: &str) -> Option<&'static str> {
    MODULES.iter().chain(UNSTABLE).find(|(name, _)| *name == path).map(|(_, text)| *text)
}

pub fn missing(path: &str, span: Span) -> Diagnostic {
    let paths: Vec<_> = MODULES.iter().map(|(path, _)| format!("`{path}`")).collect();
    Diagnostic::new(span, format!("the bundled library has no `{path}`")).help(format!("it has {}", paths.join(", ")))
}
