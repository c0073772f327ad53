//! The Rust binding: one file, `NAME.rs`, that needs no crate and embeds the library. docs/rust.md is its manual.
//!
//! The files in `support/` are no part of hetc: each is copied into the binding as a module. `include!` must be able to
//! take the result, so it has no inner attribute, and it must compile in every edition from 2018.

mod function;
mod names;
#[cfg(clippy)]
mod support;
mod types;

use hetc_runtime::ffi::{INTERFACE_VERSION, fingerprint};

use self::function::{Function, Receiver};
use self::names::{OWN_TYPES, string_literal};
use self::types::Types;
use super::Library;

const SUPPORT: [(&str, &str); 8] = [
    ("plan", include_str!("support/plan.rs")),
    ("array", include_str!("support/array.rs")),
    ("device_array", include_str!("support/device_array.rs")),
    ("argument", include_str!("support/argument.rs")),
    ("element", include_str!("support/element.rs")),
    ("error", include_str!("support/error.rs")),
    ("call", include_str!("support/call.rs")),
    ("library", include_str!("support/library.rs")),
];

const OPENING: &str = r#"// The Rust interface of a Het program, written by hetc.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("hetc compiles programs for x86-64 Linux only");

#[allow(unused_imports, unreachable_pub)]
pub use self::hetc_binding::entries::*;

#[allow(unsafe_code, unused, unreachable_pub, missing_docs, nonstandard_style, rustdoc::all)]
#[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
"#;

pub fn source(library: &Library) -> String {
    let generated = [module("entries", &entries(library)), module("program", &program(library))];
    let modules: Vec<_> = generated.into_iter().chain(SUPPORT.map(|(name, text)| module(name, text))).collect();
    format!("{OPENING}mod hetc_binding {{\n{}}}\n", indented(&modules.join("\n")))
}

fn entries(library: &Library) -> String {
    let (mut type_names, mut function_names) = (names::types(), names::functions());
    let types = Types::new(library.entries, &mut type_names);
    let functions: Vec<_> = (library.entries.iter().enumerate())
        .map(|(index, entry)| Function::new(entry, index, function_names.unique(&entry.name), &types, &mut type_names))
        .collect();
    let methods = |receiver| {
        let methods: Vec<_> = functions.iter().map(|function| function.method(receiver)).collect();
        let lifetime = if receiver == Receiver::Plan { "" } else { "<'_>" };
        format!("impl {receiver:?}{lifetime} {{\n{}}}\n", indented(&methods.join("\n")))
    };

    let mut items = vec![OWN_TYPES.map(|(module, names)| format!("pub use super::{module}::{{{names}}};\n")).concat()];
    items.extend(functions.iter().map(Function::plain));
    items.extend(functions.iter().filter_map(Function::record_declaration));
    items.extend(types.declarations());
    items.extend(Receiver::ALL.map(methods));
    items.join("\n")
}

fn program(library: &Library) -> String {
    let (file, fingerprint) = (string_literal(&format!("lib{}.so", library.name)), fingerprint(library.entries));
    format!(
        "pub(super) static IMAGE: &[u8] = include_bytes!({file});
pub(super) const FILE_NAME: &str = {file};
pub(super) const INTERFACE_VERSION: u64 = {INTERFACE_VERSION};
pub(super) const FINGERPRINT: u64 = {fingerprint:#x};
"
    )
}

fn module(name: &str, body: &str) -> String {
    format!("pub mod {name} {{\n{}}}\n", indented(body))
}

fn indented(text: &str) -> String {
    text.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("    {line}\n") }).collect()
}
