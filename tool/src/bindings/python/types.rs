//! How Het's types are spelled in the module and in its stub.

use std::collections::HashSet;

use hetc_abi::{Element, Output, Parameter, Scalar, Signature, Struct};

use super::names::{identifier, string};

pub struct Types<'a> {
    /// Each struct, with the name of its dtype.
    structs: Vec<(&'a Struct, String)>,
    /// Those of the program's names that can hide a built-in type from an annotation.
    declared: HashSet<String>,
}

impl<'a> Types<'a> {
    pub fn new(structs: Vec<(&'a Struct, String)>, entries: &[Signature]) -> Self {
        let results = entries.iter().flat_map(|entry| &entry.results).filter_map(|output| output.name.as_ref());
        let names = entries.iter().map(|entry| &entry.name).chain(structs.iter().map(|(_, name)| name)).chain(results);
        Self { declared: names.flat_map(|name| name.split('.')).map(identifier).collect(), structs }
    }

    pub fn definitions(&self) -> String {
        let define = |(record, name): &(&Struct, String)| {
            let json = serde_json::to_string(record).expect("a struct is plain data");
            format!("{name} = _library.struct({})\n", string(&json))
        };
        self.structs.iter().map(define).collect()
    }

    pub fn declarations(&self) -> String {
        self.structs.iter().map(|(_, name)| format!("{name}: _np.dtype[_np.void]\n")).collect()
    }

    /// The support package's object for an element.
    pub fn element(&self, element: &Element) -> String {
        let named = self.structs.iter().find(|(record, _)| matches!(element, Element::Struct(it) if it == *record));
        format!("_element({})", named.map_or_else(|| string(element.name()), |(_, name)| name.clone()))
    }

    pub fn of_parameter(&self, parameter: &Parameter) -> String {
        match &parameter.element {
            element if parameter.mutable => format!("_hetc.Mutable[{}]", numpy_type(element)),
            element if !parameter.sizes.is_empty() => format!("_hetc.Input[{}]", numpy_type(element)),
            Element::Struct(_) => "_hetc.Record".into(),
            Element::Scalar(Scalar::Bool) => format!("{} | _np.bool_ | Array", self.built_in("bool")),
            Element::Scalar(scalar) if scalar.is_float() => "_typing.SupportsFloat | Array".into(),
            Element::Scalar(_) => "_typing.SupportsIndex | Array".into(),
        }
    }

    pub fn of_output(&self, output: &Output) -> String {
        match &output.element {
            element if output.rank > 0 => format!("_npt.NDArray[{}]", numpy_type(element)),
            Element::Struct(_) => "_np.void".into(),
            Element::Scalar(Scalar::Bool) => self.built_in("bool"),
            Element::Scalar(scalar) => self.built_in(if scalar.is_float() { "float" } else { "int" }),
        }
    }

    pub fn built_in(&self, name: &str) -> String {
        if self.declared.contains(name) { format!("_builtins.{name}") } else { name.into() }
    }
}

fn numpy_type(element: &Element) -> String {
    match *element {
        Element::Struct(_) => "_np.void".into(),
        Element::Scalar(Scalar::Bool) => "_np.bool_".into(),
        Element::Scalar(Scalar::Bf16) => "_np.float32".into(),
        Element::Scalar(scalar) if scalar.is_float() => format!("_np.float{}", 8 * scalar.bytes()),
        Element::Scalar(scalar) if scalar.is_signed() => format!("_np.int{}", 8 * scalar.bytes()),
        Element::Scalar(scalar) => format!("_np.uint{}", 8 * scalar.bytes()),
    }
}
