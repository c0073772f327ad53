//! One value for all the fields of a struct with run-time sizes, which the signature lists as `name.field`.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, Read};
use std::path::Path;

use hetc_abi::{Bytes, Element, Failure, Field, Parameter, Size, Struct};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::json::{self, Draft};
use super::{Value, bad, decoded, unreadable, within};
use crate::number::excerpt;

/// The rest of a parameter's name, if it lies within the struct at `path`.
pub fn field_of<'a>(parameter: &'a Parameter, path: &str) -> Option<&'a str> {
    parameter.name.strip_prefix(path)?.strip_prefix('.')
}

/// The fields that a value gives, each after its position among the parameters.
pub fn read(parameters: &[Parameter], path: &str, value: &str) -> Result<Vec<(usize, Value)>, Failure> {
    let fields = if Path::new(value).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        json_file(parameters, path, value)
    } else if value.trim_start().starts_with('{') {
        object(parameters, path, value.as_bytes())
    } else {
        table(parameters, path, value)
    };
    fields.map_err(|failure| within(&format!("argument `{path}`"), failure))
}

/// An object of fields, or a table as a list of rows.
fn json_file(parameters: &[Parameter], path: &str, name: &str) -> Result<Vec<(usize, Value)>, Failure> {
    let refuse = |error| within(name, unreadable(error));
    let mut text = decoded(File::open(name).map_err(refuse)?);
    if text.fill_buf().map_err(refuse)?.trim_ascii_start().starts_with(b"[") {
        return table(parameters, path, name);
    }
    object(parameters, path, text).map_err(|failure| within(name, failure))
}

fn object(parameters: &[Parameter], path: &str, text: impl Read) -> Result<Vec<(usize, Value)>, Failure> {
    let mut found = Found::default();
    let parsed = json::parse(text, Object { parameters, path: path.to_owned(), found: &mut found });
    parsed.map_err(|failure| match found.open {
        Some(position) => within(&format!("field `{}`", parameters[position].name), failure),
        None => failure,
    })?;
    found.drafts.into_iter().map(|(position, draft)| Ok((position, draft.finish()?))).collect()
}

/// Fields that are vectors of one size are the columns of what would be an array of structs.
fn table(parameters: &[Parameter], path: &str, value: &str) -> Result<Vec<(usize, Value)>, Failure> {
    let all = parameters.iter().enumerate().filter_map(|(position, it)| Some((position, it, field_of(it, path)?)));
    // Some field of such a struct is an array. Its scalars are given apart.
    let columns: Vec<_> = all.filter(|(_, it, _)| !it.sizes.is_empty()).collect();
    let is_table = columns.iter().all(|(_, it, _)| it.sizes.len() == 1 && it.sizes == columns[0].1.sizes);
    if !is_table {
        let forms =
            format!("a JSON object, on the line or in a file, or each field as in `{}=VALUE`", columns[0].1.name);
        let reason = "only vectors of one size make a table";
        return Err(bad(format!("expected {forms}, got `{}`: {reason}", excerpt(value))));
    }
    let fields = columns.iter().map(|&(_, it, name)| Field {
        name: name.into(),
        element: it.element.clone(),
        shape: Vec::new(),
    });
    let record = Struct { name: path.into(), fields: fields.collect() };
    let (element, sizes) = (Element::Struct(record.clone()), vec![Size::Other("_".into())]);
    let stride = element.bytes() as usize;
    let rows = super::read(&Parameter { name: path.into(), element, sizes, mutable: false }, value)?;
    let column = |(&(position, ..), (field, offset)): (&(usize, _, _), (&Field, u64))| {
        let width = field.bytes() as usize;
        let mut bytes = Bytes::zeroed((rows.bytes.len() / stride * width) as u64)?;
        for (cell, row) in bytes.chunks_exact_mut(width).zip(rows.bytes.chunks_exact(stride)) {
            cell.copy_from_slice(&row[offset as usize..][..width]);
        }
        Ok((position, Value { shape: rows.shape.clone(), bytes }))
    };
    columns.iter().zip(record.offsets()).map(column).collect()
}

#[derive(Default)]
struct Found {
    drafts: Vec<(usize, Draft)>,
    /// The field that is being read.
    open: Option<usize>,
}

struct Object<'a> {
    parameters: &'a [Parameter],
    path: String,
    found: &'a mut Found,
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "an object with the fields of `{}`", self.path)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Self { parameters, found, path: whole } = self;
        while let Some(key) = entries.next_key::<String>()? {
            let path = format!("{whole}.{key}");
            let refuse = |problem: &str| Err(de::Error::custom(format!("{problem} field `{}`", excerpt(&path))));
            match parameters.iter().position(|parameter| parameter.name == path) {
                Some(position) if found.drafts.iter().any(|&(other, _)| other == position) => {
                    return refuse("repeated");
                }
                Some(position) => {
                    let mut draft = Draft::new(parameters[position].sizes.len());
                    found.open = Some(position);
                    entries.next_value_seed(draft.part(&parameters[position].element))?;
                    found.open = None;
                    found.drafts.push((position, draft));
                }
                None if parameters.iter().any(|parameter| field_of(parameter, &path).is_some()) => {
                    entries.next_value_seed(Object { parameters, path, found })?;
                }
                None => return refuse("unknown"),
            }
        }
        Ok(())
    }
}
