//! Turns users' names and text into Python that is legal, and stays inert.

use std::collections::HashSet;

use unicode_normalization::UnicodeNormalization;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// Python has these built in, or imports them before any module of ours runs. A file of such a name would be passed
/// over, or would break NumPy.
const TAKEN_MODULES: &str = "abc annotationlib array ast asyncio atexit binascii bisect builtins bz2 cmath codecs \
    collections contextlib contextvars copy copyreg ctypes dataclasses datetime dis encodings enum errno faulthandler \
    fcntl fnmatch functools gc genericpath glob grp hashlib hetc importlib inspect io ipaddress itertools json keyword \
    linecache locale lzma marshal math ntpath numbers numpy opcode operator os pathlib pickle platform posix posixpath \
    pwd random re reprlib runpy select selectors shutil signal site stat struct subprocess sys sysconfig syslog \
    tempfile textwrap threading time token tokenize types typing unicodedata urllib warnings weakref zipimport zlib";

/// Hands out the names of one scope.
pub struct Scope(HashSet<String>);

impl Scope {
    pub fn without(reserved: &str) -> Self {
        Self(KEYWORDS.split_whitespace().chain(reserved.split_whitespace()).map(String::from).collect())
    }

    /// A name that needs no change keeps its spelling, whatever comes before it.
    pub fn names(&mut self, wanted: &[impl AsRef<str>]) -> Vec<String> {
        let wanted = wanted.iter().map(AsRef::as_ref);
        let kept: Vec<_> = wanted.clone().map(|name| identifier(name) == name && self.0.insert(name.into())).collect();
        wanted.zip(kept).map(|(name, is_kept)| if is_kept { name.into() } else { self.unique(name) }).collect()
    }

    /// The identifier for `wanted`, with underscores added while it is taken.
    pub fn unique(&mut self, wanted: &str) -> String {
        let mut name = identifier(wanted);
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

pub fn module_name(stem: &str) -> String {
    Scope::without(&format!("{TAKEN_MODULES} {}", super::SUPPORT_PACKAGE)).unique(stem)
}

/// The names of a named tuple's fields, which may not start with an underscore.
pub fn field_names(wanted: &[&str]) -> Vec<String> {
    let public = |name: &&str| if identifier(name).starts_with('_') { format!("field{name}") } else { (*name).into() };
    Scope::without("").names(&wanted.iter().map(public).collect::<Vec<_>>())
}

pub fn camel_case(name: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    name.split('_').map(capitalised).collect()
}

/// Python compares names in NFKC, and gives those between double underscores meanings of its own.
pub fn identifier(text: &str) -> String {
    let name: String = text.nfkc().map(|it| if unicode_ident::is_xid_continue(it) { it } else { '_' }).collect();
    match name.chars().next() {
        _ if name.starts_with("__") && name.ends_with("__") => format!("het{name}"),
        Some(first) if first == '_' || unicode_ident::is_xid_start(first) => name,
        _ => format!("_{name}"),
    }
}

/// On one line. Python reads each of JSON's escapes alike.
pub fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The body of a function, which nothing in `text` can end.
pub fn docstring(text: &str) -> String {
    let inert = crate::excerpt::printable(text.trim()).replace('\\', "\\\\").replace('"', "\\\"");
    let lines: String = inert.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect();
    format!("    \"\"\"{}    \"\"\"\n", lines.trim_start())
}
