//! Het's types in Rust.

use hetc_abi::{Element, Field, Output, Scalar, Signature, Struct};
use indexmap::IndexMap;

use super::names::{self, string_literal};
use crate::c_api::{Namer, structs_of};

/// A struct result beyond this is boxed, since it could overflow the caller's stack.
const LARGEST_ON_STACK: u64 = 4096;

/// The structs that the entry points use, with their Rust names.
pub struct Types<'a> {
    structs: IndexMap<&'a Element, (&'a Struct, String)>,
}

impl<'a> Types<'a> {
    pub fn new(entries: &'a [Signature], namer: &mut Namer) -> Self {
        let named = |(element, record): (_, &'a Struct)| (element, (record, namer.unique(&record.name)));
        Self { structs: structs_of(entries).into_iter().map(named).collect() }
    }

    pub fn name<'b>(&'b self, element: &'b Element) -> &'b str {
        match element {
            Element::Struct(_) => &self.structs.get(element).expect("an entry point uses it").1,
            Element::Scalar(Scalar::F16) => "F16",
            Element::Scalar(Scalar::Bf16) => "Bf16",
            Element::Scalar(scalar) => scalar.name(),
        }
    }

    /// A result's type on the host, and the method of `Results` that takes it.
    pub fn on_host(&self, result: &Output) -> (String, &'static str) {
        let element = self.name(&result.element);
        match result.rank {
            0 if result.is_by_value() => (element.into(), "scalar"),
            0 if result.element.bytes() <= LARGEST_ON_STACK => (element.into(), "record"),
            0 => (format!("Box<{element}>"), "large_record"),
            rank => (format!("Array<{element}, {rank}>"), "array"),
        }
    }

    /// A whole call gives its scalars by value.
    pub fn on_device(&self, result: &Output) -> (String, &'static str) {
        if result.is_by_value() { self.on_host(result) } else { self.submitted(result) }
    }

    pub fn submitted(&self, result: &Output) -> (String, &'static str) {
        (format!("DeviceArray<{}, {}>", self.name(&result.element), result.rank), "device_array")
    }

    pub fn declarations(&self) -> Vec<String> {
        self.structs.iter().map(|(element, (record, name))| self.declaration(element, record, name)).collect()
    }

    fn declaration(&self, element: &Element, record: &Struct, name: &str) -> String {
        let mut namer = names::fields();
        let (mut fields, mut repairs) = (String::new(), String::new());
        for field in &record.fields {
            let (field_name, scalar) = (namer.unique(&field.name), self.name(&field.element));
            let nested = field.shape.iter().rev().fold(scalar.to_owned(), |inner, size| format!("[{inner}; {size}]"));
            fields += &format!("    pub {field_name}: {nested},\n");
            if holds_bool(field) {
                let count = field.bytes() / field.element.bytes();
                let start = format!("(&raw mut (*value).{field_name}).cast()");
                repairs += &format!("        unsafe {{ super::element::repair::<{scalar}>({start}, {count}) }};\n");
            }
        }
        if !repairs.is_empty() {
            repairs = format!(
                "    const HAS_BOOL: bool = true;\n\n    unsafe fn repair(value: *mut Self) {{\n{repairs}    }}\n"
            );
        }
        let json = serde_json::to_string(element).expect("an element is plain data");
        let (description, bytes) = (string_literal(&format!("{json}\0")), element.bytes());
        format!(
            "/// A struct of the program. Its default is all zeros.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct {name} {{
{fields}}}

const _: () = assert!(::std::mem::size_of::<{name}>() == {bytes});

impl Default for {name} {{
    fn default() -> Self {{
        unsafe {{ ::std::mem::zeroed() }}
    }}
}}

unsafe impl Element for {name} {{
    const DESCRIPTION: &'static str = {description};
{repairs}}}
"
        )
    }
}

fn holds_bool(field: &Field) -> bool {
    field.bytes() > 0
        && match &field.element {
            Element::Scalar(scalar) => *scalar == Scalar::Bool,
            Element::Struct(record) => record.fields.iter().any(holds_bool),
        }
}
