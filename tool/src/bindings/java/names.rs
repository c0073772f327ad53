//! Turns users' names and text into Java that is legal, and stays inert.

use std::collections::HashSet;

const KEYWORDS: &str = "_ abstract assert boolean break byte case catch char class const continue default do double \
    else enum extends false final finally float for goto if implements import instanceof int interface long native \
    new null package private protected public return short static strictfp super switch synchronized this throw \
    throws transient true try void volatile while yield";

const OBJECT_METHODS: &str = "clone equals finalize getClass hashCode notify notifyAll toString wait";

/// The classes of the package that no Het name gives, and those of the JDK that it uses.
const CLASSES: &str = "BuiltFor Call DeviceArray DeviceException Downcalls ElementType HetException HostArray \
    HostCalls HostStorage Mirror NativeArguments NativeCall NativeLibrary OnDeviceCalls OpenPlans Operand \
    PlainArray Plan SubmittedCalls TimedCalls WarmUpCalls \
    Arena AutoCloseable Class Double Error Float IllegalArgumentException IllegalStateException Integer Iterable \
    Iterator Long Math MemorySegment NoSuchElementException NullPointerException Object Objects OutOfMemoryError \
    Override Runnable Runtime RuntimeException String SuppressWarnings System Thread Throwable UnsatisfiedLinkError \
    ValueLayout Void WrongThreadException";

/// A class's name is part of a file's, which has at most 255 bytes, and a nested class's file has two.
const MAX_CLASS_NAME: usize = 80;

/// Hands out the names of one scope. None has a `$`, which generated code keeps for itself.
pub struct Namer {
    taken: HashSet<String>,
}

impl Namer {
    pub fn for_classes() -> Self {
        Self::without(&[CLASSES])
    }

    /// For the methods of a class that has the methods `own` too.
    pub fn for_methods(own: &str) -> Self {
        Self::without(&[KEYWORDS, OBJECT_METHODS, own])
    }

    pub fn for_variables() -> Self {
        Self::without(&[KEYWORDS])
    }

    /// Always starts with an ASCII capital, and is all ASCII, since the locale decides which file names work.
    pub fn class(&mut self, wanted: &str) -> String {
        let mut name = camel_case(&spelled(wanted, |letter| letter.is_ascii_alphanumeric()));
        name.truncate(MAX_CLASS_NAME);
        match name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            true => name[..1].make_ascii_uppercase(),
            false => name.insert_str(0, "Het"),
        }
        self.unique(name)
    }

    pub fn method(&mut self, wanted: &str) -> String {
        self.unique(camel_case(&spelled(wanted, is_java_letter)))
    }

    /// Never starts with an ASCII capital, so that it hides no class.
    pub fn variable(&mut self, wanted: &str) -> String {
        let mut letters = wanted.chars();
        let first = letters.next().map(|first| first.to_ascii_lowercase());
        self.method(&first.into_iter().chain(letters).collect::<String>())
    }

    fn without(lists: &[&str]) -> Self {
        Self { taken: lists.iter().flat_map(|list| list.split_whitespace()).map(String::from).collect() }
    }

    fn unique(&mut self, mut name: String) -> String {
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

pub fn package(library: &str) -> String {
    let mut name = spelled(library, |letter| letter.is_ascii_alphanumeric());
    name.truncate(MAX_CLASS_NAME);
    if name.starts_with(|first: char| first.is_ascii_digit()) {
        name.insert(0, '_');
    }
    format!("het.{}", Namer::for_variables().unique(name))
}

/// Text for a doc comment. It cannot end the comment, nor hold a tag, markup or a Unicode escape.
pub fn doc_text(text: &str) -> String {
    let inert = |letter: char| match letter {
        '\\' | '/' | '@' | '<' | '>' | '&' | '{' | '}' => format!("&#{};", letter as u32),
        _ => letter.into(),
    };
    crate::excerpt::printable(text).chars().map(inert).collect()
}

pub fn string_literal(text: &str) -> String {
    let inert = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_ascii_control() => format!("\\{:03o}", letter as u32),
        _ => letter.into(),
    };
    format!("\"{}\"", text.chars().map(inert).collect::<String>())
}

/// A JDK knows only its own version of Unicode, so this keeps to scripts that have long been complete.
fn is_java_letter(letter: char) -> bool {
    letter.is_alphanumeric() && matches!(letter as u32, 0..=0x7ff | 0x3041..=0x30ff | 0x4e00..=0x9fff | 0xac00..=0xd7a3)
}

/// Other ASCII becomes `_`, and the rest of Unicode its code point, as in `u00e9`.
fn spelled(text: &str, is_kept: fn(char) -> bool) -> String {
    let spell = |letter: char| match letter {
        _ if is_kept(letter) => letter.into(),
        _ if letter.is_ascii() => "_".into(),
        _ => format!("u{:04x}", letter as u32),
    };
    text.chars().map(spell).collect()
}

/// Drops only an underscore that a capital can stand for, so `x_1` and `_x` stay as they are.
fn camel_case(name: &str) -> String {
    let mut joined = String::new();
    for letter in name.chars() {
        let follows_word = joined.strip_suffix('_').is_some_and(|before| before.ends_with(char::is_alphanumeric));
        if follows_word && letter.is_ascii_lowercase() {
            joined.pop();
            joined.push(letter.to_ascii_uppercase());
        } else {
            joined.push(letter);
        }
    }
    joined
}
