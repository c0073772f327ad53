//! Het source to the `code` dialect. Unstable: only hetc's own crates use it.
//!
//! The phases, in order: `load` reads and parses the files; `program` enters their items; `instance` has
//! `infer` type each function at each of its uses; `fold` works out what constants decide; `kernel` checks
//! the rules of explicit kernels; `emit` builds the IR. Every phase but the last carries on past errors.
//!
//! The trees are walked by recursion, to the depths in `limits`, so run the frontend on a large stack.

mod builtin;
mod diagnostic;
mod emit;
mod fold;
mod graph;
mod habits;
mod infer;
mod instance;
mod kernel;
mod library;
mod limits;
mod load;
mod number;
mod program;
mod session;
mod source;
mod syntax;
mod typed;
mod types;

use std::io;
use std::path::Path;

pub use diagnostic::{Diagnostic, Label};
use hetc_dialects::Module;
pub use source::{SourceFile, Sources, Span, plain_text};

use crate::instance::Instances;
use crate::load::Loader;
use crate::program::Program;
use crate::session::Session;

/// Compiles a file and its imports. `sources` receives every file read, which the errors refer to.
pub fn compile(path: &Path, sources: &mut Sources) -> Result<Module, Vec<Diagnostic>> {
    let name = path.display().to_string();
    compile_text(&name, &load::read(path).map_err(|cause| unreadable(&name, cause))?, sources)
}

/// Compiles `text` as if it were the file `name`.
pub fn compile_text(name: &str, text: &str, sources: &mut Sources) -> Result<Module, Vec<Diagnostic>> {
    load::check_size(text.len()).map_err(|cause| unreadable(name, cause))?;
    let session = &mut Session::new(sources);
    let (mut loader, mut program) = (Loader::default(), Program::default());
    let root = loader.root(Path::new(name), text, session);
    session.errors.stop_if_any()?;

    program.declare_loaded(&mut loader, session);
    let mut instances = Instances::of(&mut program, &mut loader, session);
    instances.fold(&program, session);
    if let Some(order) = instances.callees_first(&program, session) {
        kernel::check(&program, &instances.list, &order, session);
    }
    session.errors.stop_if_any()?;
    Ok(emit::module(&program, &instances.list, root, session.sources))
}

fn unreadable(name: &str, cause: io::Error) -> Vec<Diagnostic> {
    vec![Diagnostic::unplaced(format!("cannot read `{name}`: {cause}"))]
}
