//! Het's types in C.

use hetc_abi::{Element, Field, Scalar, Signature, Struct};
use indexmap::IndexMap;

use super::names::Namer;

/// The structs that the entry points use, with their C names.
pub struct Types<'a> {
    structs: IndexMap<&'a Element, (&'a Struct, String)>,
}

impl<'a> Types<'a> {
    pub fn new(entries: &'a [Signature], mut name: impl FnMut(&str) -> String) -> Self {
        let named = |(element, record): (_, &'a Struct)| (element, (record, name(&record.name)));
        Self { structs: structs_of(entries).into_iter().map(named).collect() }
    }

    pub fn name(&self, element: &Element) -> String {
        match element {
            Element::Struct(_) => self.structs[element].1.clone(),
            Element::Scalar(Scalar::Bool) => "bool".into(),
            Element::Scalar(Scalar::F32) => "float".into(),
            Element::Scalar(Scalar::F64) => "double".into(),
            Element::Scalar(scalar) => {
                format!("{}int{}_t", if scalar.is_signed() { "" } else { "u" }, 8 * scalar.bytes())
            }
        }
    }

    pub fn declarations(&self) -> String {
        let declare = |(record, name): &(&Struct, String)| {
            let mut namer = Namer::default();
            let mut fields: String = record.fields.iter().map(|field| self.field(field, &mut namer)).collect();
            if fields.is_empty() {
                fields = empty_field("empty", 1);
            }
            format!("typedef struct {name} {{\n{fields}}} {name};\n\n")
        };
        self.structs.values().map(declare).collect()
    }

    /// Makes the C compiler confirm that it lays the structs out as hetc does.
    pub fn layout_checks(&self) -> String {
        let check = |(element, (_, name)): (&&Element, &(_, String))| {
            format!("_Static_assert(sizeof({name}) == {}, \"the size of {name}\");\n", element.bytes())
        };
        self.structs.iter().map(check).collect()
    }

    fn field(&self, field: &Field, namer: &mut Namer) -> String {
        let name = namer.bare(&field.name);
        if field.bytes() == 0 {
            return empty_field(&name, field.element.alignment());
        }
        let sizes: String = field.shape.iter().map(|size| format!("[{size}]")).collect();
        format!("    {} {name}{sizes};\n", self.name(&field.element))
    }
}

/// The structs that the entry points use, each after those that it contains.
pub fn structs_of(entries: &[Signature]) -> IndexMap<&Element, &Struct> {
    fn add<'a>(element: &'a Element, structs: &mut IndexMap<&'a Element, &'a Struct>) {
        if let Element::Struct(record) = element
            && !structs.contains_key(element)
        {
            record.fields.iter().for_each(|field| add(&field.element, structs));
            structs.insert(element, record);
        }
    }
    let mut structs = IndexMap::new();
    for entry in entries {
        let parameters = entry.parameters.iter().map(|parameter| &parameter.element);
        let elements = parameters.chain(entry.results.iter().map(|result| &result.element));
        elements.for_each(|element| add(element, &mut structs));
    }
    structs
}

/// Standard C has nothing of size zero.
fn empty_field(name: &str, alignment: u64) -> String {
    format!("    __extension__ uint{}_t {name}[0];\n", 8 * alignment)
}
