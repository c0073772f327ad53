//! Turns users' names and text into Rust that is legal, and stays inert.

use crate::c_api::{Namer, identifier};
use crate::excerpt::printable;

/// The keywords of every edition, and the names that a pattern or a glob import would take for the prelude's.
const RESERVED: &str = "_ Self abstract as async await become box break const continue crate do dyn else enum extern \
    false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static \
    struct super trait true try type typeof unsafe unsized use virtual where while yield Err None Ok Some";

/// What every module offers beside the program's items.
pub const OWN_TYPES: [(&str, &str); 6] = [
    ("argument", "InOut, Input"),
    ("array", "Array"),
    ("device_array", "DeviceArray"),
    ("element", "Bf16, Element, F16"),
    ("error", "Error, Result"),
    ("plan", "Call, KeepFastest, OnDevice, Plan, Submit, WarmUp"),
];

/// The other types that generated code names, and the module that holds it.
const USED_TYPES: &str = "Box Default bool f32 f64 hetc_binding i128 isize std str u128 usize char";

/// The methods of `Plan`, and those of the traits that it has.
const METHODS: &str = "clone clone_from close default_plan device drop fmt from into keep_fastest limit_memory move_to \
    new on_device submit take_profile time_kernels to_owned try_from try_into upload wait warm_up zeros";

pub fn fields() -> Namer {
    Namer::without(RESERVED.split(' '))
}

/// A parameter cannot have the name of a tuple struct.
pub fn parameters() -> Namer {
    Namer::without(RESERVED.split(' ').chain(["Bf16", "F16"]))
}

pub fn functions() -> Namer {
    Namer::without(RESERVED.split(' ').chain(METHODS.split(' ')).chain(["Bf16", "F16"]))
}

pub fn types() -> Namer {
    let own = OWN_TYPES.iter().flat_map(|(_, names)| names.split(", "));
    Namer::without(RESERVED.split(' ').chain(USED_TYPES.split(' ')).chain(own))
}

/// `group_by` becomes `GroupBy`.
pub fn camel_case(name: &str) -> String {
    let capitalise = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_ascii_uppercase() + rest);
    let camel: String = identifier(name).split('_').filter_map(capitalise).collect();
    if camel.starts_with(|letter: char| letter.is_ascii_digit()) { format!("_{camel}") } else { camel }
}

pub fn string_literal(text: &str) -> String {
    format!("\"{}\"", text.escape_default())
}

/// The lines of a doc comment that shows `text`. Of Markdown it keeps only paragraphs, lists and code spans, so rustdoc
/// finds in it no test to run, no HTML and no link.
pub fn documentation(text: &str) -> Vec<String> {
    let comment = |line: &str| format!("/// {}", inert_line(line)).trim_end().to_owned();
    printable(text).trim().lines().map(comment).collect()
}

fn inert_line(line: &str) -> String {
    // Four spaces would start a block of code.
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let parts: Vec<_> = line.split('`').collect();
    if parts.len() % 2 == 0 || line.contains("``") {
        return escaped(&line);
    }
    let span_or_text = |(index, part)| if index % 2 == 1 { format!("`{part}`") } else { escaped(part) };
    parts.into_iter().enumerate().map(span_or_text).collect()
}

fn escaped(text: &str) -> String {
    let escape = |letter| r"\`~*_[]<>#&|".contains(letter).then_some('\\').into_iter().chain([letter]);
    text.chars().flat_map(escape).collect()
}
