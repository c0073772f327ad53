//! Turns users' names and text into C that is legal, and stays inert.

use std::collections::HashSet;

/// The keywords of C and C++, and the lower-case macros of their compilers and common headers.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await \
    co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue contract_assert \
    decltype default delete do double dynamic_cast else enum errno explicit export extern false float for friend goto \
    i386 if imaginary inline int linux long mutable namespace new noexcept noreturn not not_eq nullptr operator or \
    or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static \
    static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef \
    typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq";

/// Hands out the names of one scope.
#[derive(Default)]
pub struct Namer {
    taken: HashSet<String>,
}

impl Namer {
    /// One that never gives these names.
    pub fn without<'a>(reserved: impl Iterator<Item = &'a str>) -> Self {
        Self { taken: reserved.map(String::from).collect() }
    }

    /// The identifier for `wanted`, with underscores added while it is taken.
    pub fn unique(&mut self, wanted: &str) -> String {
        let mut name = identifier(wanted);
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    /// For a name that stands without a prefix of ours, and so could be a keyword, a type or a macro.
    pub fn bare(&mut self, wanted: &str) -> String {
        let name = identifier(wanted);
        let is_capitals = name.len() > 1 && !name.contains(|letter: char| letter.is_ascii_lowercase());
        if name.starts_with('_') || name.starts_with("het_") {
            self.unique(&format!("field_{}", name.trim_start_matches('_')))
        } else if is_capitals || name.ends_with("_t") || RESERVED.split(' ').any(|word| word == name) {
            self.unique(&format!("{name}_"))
        } else {
            self.unique(&name)
        }
    }
}

/// Other ASCII becomes `_`, and the rest of Unicode its code point, as in `u00e9`.
pub fn identifier(text: &str) -> String {
    let spell = |letter: char| match letter {
        _ if letter.is_ascii_alphanumeric() => letter.into(),
        _ if letter.is_ascii() => "_".into(),
        _ => format!("u{:04x}", letter as u32),
    };
    text.chars().map(spell).collect()
}

/// A block comment that nothing in `text` can end.
pub fn comment(text: &str) -> String {
    let inert = |line: &str| {
        let line = crate::excerpt::printable(line).replace("*/", "* /").replace("/*", "/ *").replace("??/", "?? /");
        line.trim().to_owned()
    };
    let lines: Vec<_> = text.trim().lines().map(inert).collect();
    format!("/* {} */\n", lines.join("\n * "))
}

pub fn string_literal(text: &str) -> String {
    format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>())
}
