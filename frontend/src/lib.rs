//! Het source to the `code` dialect. Unstable: only hetc's own crates use it.
#![allow(dead_code)]

mod diagnostic;
mod limits;
mod source;

use std::path::Path;

pub use diagnostic::{Diagnostic, Label};
use hetc_dialects::Module;
pub use source::{SourceFile, Sources, Span};

/// Compiles a file and its imports. `sources` receives every file read, which the errors refer to.
pub fn compile(path: &Path, sources: &mut Sources) -> Result<Module, Vec<Diagnostic>> {
    let text = std::fs::read_to_string(path).map_err(|error| vec![Diagnostic::unplaced(error.to_string())])?;
    compile_text(&path.display().to_string(), &text, sources)
}

/// Compiles `text` as if it were the file `name`.
pub fn compile_text(name: &str, text: &str, sources: &mut Sources) -> Result<Module, Vec<Diagnostic>> {
    sources.add(name.to_owned(), text, false);
    Err(vec![Diagnostic::unplaced("this build cannot compile Het source")])
}
