//! Arguments from the command line: each `NAME=VALUE` becomes an array of the parameter's type.

mod csv;
mod generated;
mod json;
mod npy;
mod png;
mod sizes;
mod split;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use hetc_abi::{Array, Bytes, Element, Failure, Parameter, Signature};

use crate::number::excerpt;
use crate::{FileUse, result_names};
pub use sizes::heading;

/// Reads one array for each parameter, in order, from `NAME=VALUE` words, and checks their sizes together.
pub fn bind(signature: &Signature, words: &[impl AsRef<str>]) -> Result<Vec<Array>, Failure> {
    let names = result_names(signature);
    let roots: Vec<_> = names.iter().filter_map(|name| name.split('.').next()).collect();
    let (results, mutable) = roots.split_at(signature.results.len());
    if let Some(name) = mutable.iter().find(|name| results.contains(name)) {
        return Err(bad(format!("the `mut` parameter `{name}` has the name of a result: rename it")));
    }
    let read = |(parameter, given)| match given {
        Given::Text(value) => read(parameter, value).map_err(|failure| blame(parameter, failure)),
        Given::Field(value) => Ok(value),
    };
    let values = signature.parameters.iter().zip(values(signature, words)?).map(read).collect::<Result<_, _>>()?;
    sizes::settle(signature, values)
}

/// The files among `NAME=VALUE` words.
pub(crate) fn files(words: &[String]) -> Vec<FileUse> {
    let named = words.iter().filter_map(|word| word.split_once('=')).filter(|(_, value)| file_reader(value).is_some());
    named.map(|(name, path)| FileUse::new(path, format!("the file of argument `{name}`"))).collect()
}

/// The entry points, for `--help`.
pub(crate) fn usage(entries: &[Signature]) -> String {
    let describe = |entry: &Signature| {
        let doc: String = entry.doc.lines().map(|line| format!("\n      {}", line.trim())).collect();
        format!("\n  {}{doc}", heading(entry))
    };
    format!("Entry points:{}", entries.iter().map(describe).collect::<String>())
}

/// An argument as read. Its shape stops short of the rank where an empty array leaves the later sizes open.
struct Value {
    shape: Vec<u64>,
    bytes: Bytes,
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self { shape: array.shape, bytes: array.bytes }
    }
}

enum Given<'a> {
    /// What follows `=`.
    Text(&'a str),
    /// Read with the rest of its struct.
    Field(Value),
}

fn values<'a>(signature: &Signature, words: &'a [impl AsRef<str>]) -> Result<Vec<Given<'a>>, Failure> {
    let refuse = |problem: String| bad(format!("{problem}; the entry point is `{}`", heading(signature)));
    let parameters = &signature.parameters;
    let mut values: Vec<_> = parameters.iter().map(|_| None).collect();
    for word in words.iter().map(AsRef::as_ref) {
        let (name, value) =
            word.split_once('=').ok_or_else(|| refuse(format!("expected NAME=VALUE, got `{}`", excerpt(word))))?;
        let given = if let Some(position) = parameters.iter().position(|parameter| parameter.name == name) {
            vec![(position, Given::Text(value))]
        } else if parameters.iter().any(|parameter| split::field_of(parameter, name).is_some()) {
            let fields = split::read(parameters, name, value)?;
            fields.into_iter().map(|(position, value)| (position, Given::Field(value))).collect()
        } else {
            return Err(refuse(format!("there is no parameter `{}`", excerpt(name))));
        };
        for (position, given) in given {
            if values[position].replace(given).is_some() {
                return Err(bad(format!("argument `{}` is given twice", parameters[position].name)));
            }
        }
    }
    let absent = signature.parameters.iter().zip(&values).filter(|(_, value)| value.is_none());
    let absent: Vec<_> = absent.map(|(parameter, _)| format!("`{}`", parameter.name)).collect();
    if !absent.is_empty() {
        return Err(refuse(format!("missing a value for {}", absent.join(", "))));
    }
    Ok(values.into_iter().flatten().collect())
}

fn read(parameter: &Parameter, value: &str) -> Result<Value, Failure> {
    let (element, rank) = (&parameter.element, parameter.sizes.len());
    match (file_reader(value), value.split_once(':')) {
        (Some(reader), _) => {
            let read = File::open(value).map_err(unreadable).and_then(|file| reader(file, element, rank));
            read.map_err(|failure| within(value, failure))
        }
        (_, Some(("zeros", shape))) => generated::zeros(shape, element, rank).map(Value::from),
        (_, Some(("random", shape))) => generated::random(shape, element, rank, &parameter.name).map(Value::from),
        _ => json::read_word(value, element, rank),
    }
}

type FileReader = fn(File, &Element, usize) -> Result<Value, Failure>;

fn file_reader(path: &str) -> Option<FileReader> {
    Some(match Path::new(path).extension()?.to_string_lossy().to_lowercase().as_str() {
        "npy" => npy::read,
        "png" => png::read,
        "csv" => |file, element, rank| csv::read(decoded(file), element, rank),
        "json" => |file, element, rank| json::read(decoded(file), element, rank),
        _ => return None,
    })
}

/// The file as UTF-8, whatever its byte-order mark says.
fn decoded(file: File) -> BufReader<impl Read> {
    BufReader::with_capacity(1 << 16, DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
}

fn check_rank(shape: &[u64], rank: usize) -> Result<(), Failure> {
    if shape.len() == rank {
        return Ok(());
    }
    Err(bad(format!("expected rank {rank}, got rank {} with shape {shape:?}", shape.len())))
}

/// Appends `count` zeros to elements whose number was not known ahead.
fn grow(elements: &mut Vec<u8>, count: u64) -> Result<(), Failure> {
    elements.try_reserve(count as usize).map_err(|_| Failure::Device("out of host memory".into()))?;
    elements.resize(elements.len() + count as usize, 0);
    Ok(())
}

/// Moves the elements a piece at a time, so that they never exist twice.
fn into_bytes(mut elements: Vec<u8>) -> Result<Bytes, Failure> {
    let mut bytes = Bytes::zeroed(elements.len() as u64)?;
    while !elements.is_empty() {
        let start = elements.len().saturating_sub(1 << 24);
        bytes[start..elements.len()].copy_from_slice(&elements[start..]);
        elements.truncate(start);
        elements.shrink_to_fit();
    }
    Ok(bytes)
}

fn blame(parameter: &Parameter, failure: Failure) -> Failure {
    within(&format!("argument `{}`", sizes::declaration(parameter)), failure)
}

fn within(place: &str, failure: Failure) -> Failure {
    match failure {
        Failure::BadInput(message) => Failure::BadInput(format!("{place}: {message}")),
        Failure::Device(message) => Failure::Device(format!("{place}: {message}")),
        Failure::RunTime { .. } => failure,
    }
}

fn unreadable(error: io::Error) -> Failure {
    bad(format!("cannot read the file: {error}"))
}

fn bad(message: impl ToString) -> Failure {
    Failure::BadInput(message.to_string())
}
