//! JSON arguments, streamed straight into the parameter's type. Numbers are converted from their own text.

use std::fmt;
use std::io::{self, Read};

use hetc_abi::{Array, Element, Failure, Scalar, Struct};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Value, bad, grow, into_bytes};
use crate::layout::store;
use crate::number::{self, excerpt};

const SPELLING: &str = r#"; in JSON, write "nan", "inf" or "-inf", with quotes that the shell does not remove"#;

pub fn read(text: impl Read, element: &Element, rank: usize) -> Result<Value, Failure> {
    let mut draft = Draft::new(rank);
    parse(text, draft.part(element))?;
    draft.finish()
}

/// Hands all of a text to `seed`.
pub(super) fn parse(text: impl Read, seed: impl for<'de> DeserializeSeed<'de, Value = ()>) -> Result<(), Failure> {
    let mut text = Recent { text, last: 0 };
    let mut parser = serde_json::Deserializer::from_reader(&mut text);
    let Err(error) = seed.deserialize(&mut parser).and_then(|()| parser.end()) else { return Ok(()) };
    let hint = if error.is_syntax() && text.meets_special_float() { SPELLING } else { "" };
    Err(bad(format!("{error}{hint}")))
}

/// An argument that is being read.
pub(super) struct Draft {
    sizes: Vec<Option<u64>>,
    elements: Vec<u8>,
}

impl Draft {
    pub fn new(rank: usize) -> Self {
        Self { sizes: vec![None; rank], elements: Vec::new() }
    }

    pub fn part<'a>(&'a mut self, element: &'a Element) -> Part<'a> {
        Part { element, sizes: &mut self.sizes, elements: &mut self.elements }
    }

    pub fn finish(self) -> Result<Value, Failure> {
        Ok(Value { shape: self.sizes.into_iter().flatten().collect(), bytes: into_bytes(self.elements)? })
    }
}

/// A value written on the command line. A scalar needs no JSON spelling, since a shell strips the quotes of `"nan"`.
pub fn read_word(word: &str, element: &Element, rank: usize) -> Result<Value, Failure> {
    match element {
        &Element::Scalar(scalar) if rank == 0 && number::is_scalar(word) => {
            Array::scalar(scalar, number::parse(word, scalar).map_err(bad)?).map(Value::from)
        }
        _ if number::is_scalar(word) || word.trim_start().starts_with(|first: char| "[{\"-".contains(first)) => {
            read(word.as_bytes(), element, rank)
        }
        _ => Err(bad(format!(
            "expected JSON, a .npy, .json, .csv or .png file, zeros:SHAPE or random:SHAPE, got `{}`",
            excerpt(word)
        ))),
    }
}

/// Remembers the last bytes read, since the parser's errors do not show them.
struct Recent<R> {
    text: R,
    last: u64,
}

impl<R: Read> Recent<R> {
    /// Whether reading has stopped within a bare `NaN` or `Infinity`, in any spelling.
    fn meets_special_float(self) -> bool {
        let mut near = self.last.to_be_bytes().to_vec();
        _ = self.text.take(2).read_to_end(&mut near);
        near.to_ascii_lowercase().windows(4).any(|word| matches!(&word[1..], b"nan" | b"inf") && word[0] != b'"')
    }
}

impl<R: Read> Read for Recent<R> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.last = buffer[..count].iter().fold(self.last, |last, byte| last << 8 | u64::from(*byte));
        Ok(count)
    }
}

/// Appends an array of `sizes`, or one element if there are none. The first array on an axis sets an unknown size.
pub(super) struct Part<'a> {
    element: &'a Element,
    sizes: &'a mut [Option<u64>],
    elements: &'a mut Vec<u8>,
}

struct Record<'a> {
    record: &'a Struct,
    bytes: &'a mut [u8],
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if !self.sizes.is_empty() {
            return parser.deserialize_seq(self);
        }
        let start = self.elements.len();
        grow(self.elements, self.element.bytes()).map_err(de::Error::custom)?;
        let bytes = &mut self.elements[start..];
        match *self.element {
            Element::Struct(ref record) => parser.deserialize_map(Record { record, bytes }),
            Element::Scalar(scalar) => {
                let text = Box::<RawValue>::deserialize(parser)?;
                store(scalar, parse_scalar(text.get(), scalar).map_err(de::Error::custom)?, bytes);
                Ok(())
            }
        }
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "an array of rank {}", self.sizes.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { element, sizes, elements } = self;
        let mut count = 0;
        while items.next_element_seed(Part { element, sizes: &mut sizes[1..], elements })?.is_some() {
            count += 1;
        }
        match *sizes[0].get_or_insert(count) {
            size if size == count => Ok(()),
            size => Err(de::Error::custom(format!("expected an array of size {size}, got one of size {count}"))),
        }
    }
}

impl<'de> Visitor<'de> for Record<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "an object with the fields of `{}`", self.record.name)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let refuse = |problem: &str, name: &str| {
            de::Error::custom(format!("{problem} field `{}` of `{}`", excerpt(name), self.record.name))
        };
        let mut unread: Vec<_> = self.record.offsets().collect();
        while let Some(name) = entries.next_key::<String>()? {
            let Some(position) = unread.iter().position(|(field, _)| field.name == name) else {
                let is_known = self.record.fields.iter().any(|field| field.name == name);
                return Err(refuse(if is_known { "repeated" } else { "unknown" }, &name));
            };
            let (field, offset) = unread.remove(position);
            let (mut sizes, mut elements) = (field.shape.iter().copied().map(Some).collect::<Vec<_>>(), Vec::new());
            entries.next_value_seed(Part { element: &field.element, sizes: &mut sizes, elements: &mut elements })?;
            self.bytes[offset as usize..][..elements.len()].copy_from_slice(&elements);
        }
        unread.first().map_or(Ok(()), |(field, _)| Err(refuse("missing", &field.name)))
    }
}

fn parse_scalar(json: &str, scalar: Scalar) -> Result<u64, String> {
    match json {
        r#""nan""# | r#""inf""# | r#""-inf""# => number::parse(json.trim_matches('"'), scalar),
        _ if json.starts_with('[') => Err(format!("expected {}, got an array: the rank is too high", scalar.name())),
        _ if scalar.is_float()
            && json.starts_with('"')
            && json.trim_matches('"').parse::<f64>().is_ok_and(|value| !value.is_finite()) =>
        {
            Err(format!(r#"expected {}, whose only strings are "nan", "inf" or "-inf", got `{json}`"#, scalar.name()))
        }
        _ => number::parse(json, scalar),
    }
}
