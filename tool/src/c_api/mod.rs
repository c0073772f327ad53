//! The C interface of a shared library: its header, and the functions that pass each call on to the runtime.
//! docs/c.md is its manual.

mod function;
mod globals;
mod names;
mod on_plan;
mod types;

use hetc_abi::Signature;

use self::globals::{Functions, Globals};
pub use self::names::{Namer, identifier};
use self::names::{comment, string_literal};
use self::on_plan::OnPlan;
use self::types::Types;
pub use self::types::structs_of;

pub struct CApi {
    prefix: String,
    header: String,
    definitions: String,
}

impl CApi {
    pub fn new(library: &str, entries: &[Signature]) -> Self {
        let mut globals = Globals::new(library);
        let (opening, closing) = include_str!("header.h.in").split_once("DECLARATIONS\n").unwrap_or_default();
        let title = comment(&format!("The C interface of lib{library}.so, written by hetc."));
        let mut out = Functions { declarations: title + &globals.fill(opening), definitions: String::new() };
        let names: Vec<_> = entries.iter().map(|entry| globals.unique(&entry.name)).collect();
        let types = Types::new(entries, |name| globals.unique(name));

        out.declarations += &types.declarations();
        out.definitions += &(globals.fill(include_str!("support.c.in")) + &types.layout_checks());
        for (index, (entry, name)) in entries.iter().zip(&names).enumerate() {
            function::add_plain(&mut out, entry, index, name, &types);
        }

        let foreign = format!("lib{library}.so does not have the entry points of this {library}.h; compile both again");
        let fingerprint = hetc_runtime::ffi::fingerprint(entries);
        out.declarations +=
            &globals.fill(include_str!("plans.h.in")).replace("(VALUE)", &format!("({fingerprint:#x})"));
        out.definitions += &format!("static const char foreign_library[] = {};\n", string_literal(&foreign));
        out.definitions += &globals.fill(include_str!("plans.c.in"));
        let in_memory = entries.iter().flat_map(|entry| &entry.parameters).filter(|parameter| !parameter.is_by_value());
        let elements = in_memory.map(|parameter| &parameter.element).collect();
        let mut on_plan = OnPlan { out: &mut out, globals: &mut globals, types: &types, elements };
        on_plan.add_constructors();
        entries.iter().enumerate().for_each(|(index, entry)| on_plan.add_calls(entry, index));
        Self { prefix: globals.prefix, header: out.declarations + closing, definitions: out.definitions }
    }

    /// Every name in the header is this, an underscore, and more.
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
