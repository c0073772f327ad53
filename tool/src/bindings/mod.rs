//! Modules through which other languages call a compiled library. Each stands on `runtime/src/ffi/interface.h`.

mod java;
pub mod python;
mod rust;

use std::path::Path;

use hetc_abi::Signature;

use crate::error::Result;
use crate::staging::Staging;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Binding {
    C,
    Python,
    Java,
    Rust,
}

/// What a binding is written for. It must check the library against `hetc_runtime::ffi::INTERFACE_VERSION` and
/// `hetc_runtime::ffi::fingerprint`.
pub struct Library<'a> {
    /// The source file's, without its extension.
    pub name: &'a str,
    pub entries: &'a [Signature],
    /// The linked `libNAME.so`, which will lie beside the binding.
    pub path: &'a Path,
}

impl Binding {
    pub fn write(self, library: &Library, staging: &Staging) -> Result<()> {
        match self {
            // The library is built from its header, which is therefore always written.
            Self::C => Ok(()),
            Self::Python => Ok(python::Module::new(library.name, library.entries).write(staging)?),
            Self::Java => java::write(library, staging),
            Self::Rust => Ok(staging.write(&format!("{}.rs", library.name), rust::source(library))?),
        }
    }
}
