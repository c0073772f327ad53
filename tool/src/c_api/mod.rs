//! The C interface of a shared library: its header, and the functions that pass each call on to the runtime.

mod function;
mod names;
mod types;

use hetc_abi::Signature;

use self::function::Function;
use self::names::{Namer, comment, identifier};
use self::types::Types;

pub struct CApi {
    prefix: String,
    header: String,
    definitions: String,
}

impl CApi {
    pub fn new(library: &str, entries: &[Signature]) -> Self {
        // `het_` keeps a file `clock` with a function `gettime` from replacing the C library's.
        let prefix = format!("het_{}", identifier(library));
        let mut namer = Namer::default();
        let mut global = |name: &str| namer.unique(&format!("{prefix}_{name}"));
        for in_template in ["use_device", "error", "free", "INCLUDED"] {
            global(in_template);
        }
        let names: Vec<_> = entries.iter().map(|entry| global(&entry.name)).collect();
        let types = Types::new(entries, global);
        let functions: Vec<_> =
            entries.iter().zip(names).map(|(entry, name)| Function::new(entry, name, &types)).collect();

        let declarations: String = functions.iter().map(Function::declaration).collect();
        let definitions: String = functions.iter().enumerate().map(|(number, it)| it.definition(number)).collect();
        let fill = |template: &str| template.replace("PREFIX", &prefix);
        let (opening, closing) = include_str!("header.h.in").split_once("DECLARATIONS\n").unwrap_or_default();
        let title = comment(&format!("The C interface of lib{library}.so, written by hetc."));
        Self {
            header: [title, fill(opening), types.declarations(), declarations, fill(closing)].concat(),
            definitions: [fill(include_str!("support.c.in")), types.layout_checks(), definitions].concat(),
            prefix,
        }
    }

    /// Every exported name is this, an underscore, and more.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn header(&self) -> &str {
        &self.header
    }

    /// A whole translation unit that defines what the header declares.
    pub fn source(&self) -> String {
        format!("{}\n{}\n{}", self.header, hetc_runtime::ffi::INTERFACE, self.definitions)
    }
}
