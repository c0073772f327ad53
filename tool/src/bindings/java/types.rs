//! The classes of Het's element types: an off-heap array for each, and a mirror for each struct.

use hetc_abi::{Element, Field, Signature, Struct};
use indexmap::IndexMap;

use super::Class;
use super::names::{Namer, doc_text, string_literal};
use super::scalars::{layout, primitive};

/// A class file holds no longer constant than 65535 bytes, and a character takes up to six.
const LITERAL_CHARACTERS: usize = 10_000;

pub struct Types<'a> {
    names: IndexMap<&'a Element, TypeNames>,
}

struct TypeNames {
    /// A primitive, or a mirror.
    single: String,
    array: String,
}

impl<'a> Types<'a> {
    pub fn new(entries: &'a [Signature], namer: &mut Namer) -> Self {
        let mut types = Self { names: IndexMap::new() };
        for entry in entries {
            let parameters = entry.parameters.iter().filter(|parameter| !parameter.is_by_value());
            let results = entry.results.iter().map(|result| &result.element);
            for element in parameters.map(|parameter| &parameter.element).chain(results) {
                types.add(element, namer);
            }
        }
        types
    }

    pub fn single(&self, element: &Element) -> &str {
        match element {
            Element::Scalar(scalar) => primitive(*scalar),
            Element::Struct(_) => &self.names[element].single,
        }
    }

    pub fn array(&self, element: &Element) -> &str {
        &self.names[element].array
    }

    pub fn classes(&self) -> Vec<Class> {
        let mirror = |element: &&Element| match element {
            Element::Struct(record) => Some(self.mirror(element, record)),
            Element::Scalar(_) => None,
        };
        self.names.keys().map(|element| self.array_class(element)).chain(self.names.keys().filter_map(mirror)).collect()
    }

    fn add(&mut self, element: &'a Element, namer: &mut Namer) {
        if self.names.contains_key(element) {
            return;
        }
        let single = match element {
            Element::Scalar(scalar) => primitive(*scalar).into(),
            Element::Struct(record) => namer.class(&record.name),
        };
        let array = namer.class(&format!("{}Array", element.name()));
        self.names.insert(element, TypeNames { single, array });
        if let Element::Struct(record) = element {
            let nested = record.fields.iter().filter(|field| matches!(field.element, Element::Struct(_)));
            nested.for_each(|field| self.add(&field.element, namer));
        }
    }

    fn array_class(&self, element: &Element) -> Class {
        let single = self.single(element);
        let (interfaces, methods, layout, read) = match element {
            Element::Scalar(scalar) => {
                (String::new(), include_str!("conversions.java.in"), layout(*scalar), self.read(element, "at"))
            }
            Element::Struct(_) => (
                format!(" implements Iterable<{single}>"),
                include_str!("iteration.java.in"),
                "null".into(),
                // Within a slice every offset is constant, so the JIT drops the fields' own bounds checks.
                format!("new {single}(memory.asSlice(at, {}L), 0)", element.bytes()),
            ),
        };
        let (name, bytes) = (string_literal(element.name()), element.bytes().to_string());
        let description = format!("{name}, {bytes}L,\n            {},\n            {layout}", json_expression(element));
        // Neither a name nor its JSON has a `$`, so no replacement makes another.
        let text = [
            ("$methods$", methods),
            ("$interfaces$", &interfaces),
            ("$Array$", self.array(element)),
            ("$Element$", single),
            ("$het$", &doc_text(element.name())),
            ("$bytes$", &bytes),
            ("$read$", &read),
            ("$write$", &self.write(element, "at")),
            ("$description$", &description),
        ]
        .iter()
        .fold(include_str!("array.java.in").to_owned(), |text, (blank, filling)| text.replace(blank, filling));
        Class { name: self.array(element).into(), text }
    }

    fn mirror(&self, element: &Element, record: &Struct) -> Class {
        let (name, array) = (self.single(element), self.array(element));
        let (het, bytes, alignment) = (doc_text(&record.name), element.bytes(), element.alignment());
        let mut namer = Namer::for_methods("asSegment");
        let accessors: String = record
            .offsets()
            .map(|(field, offset)| self.accessors(name, &namer.method(&field.name), field, offset))
            .collect();
        let text = format!(
            "import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Objects;

/** Het's struct {het}, which takes {bytes} bytes. One from an array or from another struct is a view of it. */
public final class {name} extends Mirror<{array}> {{
    /** A struct of zeros in memory of its own, which needs no closing. */
    public {name}() {{
        super(Arena.ofAuto().allocate({bytes}L, {alignment}), 0);
    }}

    {name}(MemorySegment memory, long offset) {{
        super(memory, offset);
    }}
{accessors}
    @Override
    ElementType<{array}> type$() {{
        return {array}.TYPE;
    }}
}}
"
        );
        Class { name: name.into(), text }
    }

    fn accessors(&self, mirror: &str, name: &str, field: &Field, offset: u64) -> String {
        let (mut at, mut stride) = (format!("offset + {offset}L"), field.element.bytes());
        for (axis, size) in field.shape.iter().enumerate().rev() {
            at += &format!(" + Objects.checkIndex(i{axis}, {size}L) * {stride}L");
            stride = stride.saturating_mul(*size).min(i64::MAX as u64);
        }
        let indices: Vec<_> = (0..field.shape.len()).map(|axis| format!("long i{axis}")).collect();
        let single = self.single(&field.element);
        let with_value = [&indices[..], &[format!("{single} value")]].concat().join(", ");
        let (indices, read, write) =
            (indices.join(", "), self.read(&field.element, &at), self.write(&field.element, &at));
        let shape = if field.shape.is_empty() { String::new() } else { format!("{:?}", field.shape) };
        let het = doc_text(&format!("{}: {}{shape}", field.name, field.element.name()));
        format!(
            "
    /** Reads from <code>{het}</code>. */
    public {single} {name}({indices}) {{
        return {read};
    }}

    /** Writes to <code>{het}</code>, and returns this struct. */
    public {mirror} {name}({with_value}) {{
        {write};
        return this;
    }}
"
        )
    }

    /// The element that lies `at` bytes into `memory`.
    fn read(&self, element: &Element, at: &str) -> String {
        match element {
            Element::Scalar(scalar) => format!("memory.get({}, {at})", layout(*scalar)),
            Element::Struct(_) => format!("new {}(memory, {at})", self.single(element)),
        }
    }

    /// Copies `value` to `at` bytes into `memory`.
    fn write(&self, element: &Element, at: &str) -> String {
        match element {
            Element::Scalar(scalar) => format!("memory.set({}, {at}, value)", layout(*scalar)),
            Element::Struct(_) => {
                format!("MemorySegment.copy(value.memory, value.offset, memory, {at}, {}L)", element.bytes())
            }
        }
    }
}

fn json_expression(element: &Element) -> String {
    let json: Vec<_> = serde_json::json!(element).to_string().chars().collect();
    let pieces: Vec<_> =
        json.chunks(LITERAL_CHARACTERS).map(|piece| string_literal(&piece.iter().collect::<String>())).collect();
    match &pieces[..] {
        [whole] => whole.clone(),
        _ => format!("String.join(\"\", {})", pieces.join(", ")),
    }
}
