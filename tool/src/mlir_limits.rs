//! Refuses MLIR text that would overflow the stack of MLIR's recursive parser and printer, or that its
//! aliases would blow up beyond memory.

use std::collections::HashMap;

/// The most bytes of input, and the most that it may come to with every alias written out.
pub const MAX_BYTES: usize = 256 << 20;
/// The deepest nesting of brackets, counted through aliases.
const MAX_DEPTH: usize = 8192;
/// The most tokens between two separators. Affine expressions nest without brackets.
const MAX_RUN: usize = 16_384;

/// The offset at which a limit is passed, and which one.
pub fn check(text: &str) -> Result<(), (usize, String)> {
    let mut scan = Scan::default();
    let mut offset = 0;
    while offset < text.len() {
        let rest = &text.as_bytes()[offset..];
        let (token, rest) = rest.split_at(token_length(rest));
        scan.take(token, rest);
        if let Some(limit) = scan.passed_limit() {
            return Err((offset, limit));
        }
        offset += token.len();
    }
    Ok(())
}

/// What an alias stands for.
#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

#[derive(Default)]
struct Scan<'a> {
    open: Vec<u8>,
    aliases: HashMap<&'a [u8], Extent>,
    /// The alias whose definition we are in.
    defining: Option<&'a [u8]>,
    previous: &'a [u8],
    bytes: usize,
    depth: usize,
    run: usize,
}

impl<'a> Scan<'a> {
    fn take(&mut self, token: &'a [u8], rest: &[u8]) {
        if token[0].is_ascii_whitespace() || token.starts_with(b"//") {
            return;
        }
        let mut extent = Extent { bytes: token.len(), depth: 0 };
        match token {
            [b'#' | b'!', ..] if self.open.is_empty() && next_token(rest) == b"=" => self.defining = Some(token),
            [b'#' | b'!', ..] => extent = self.aliases.get(token).copied().unwrap_or(extent),
            // A region ends the definitions before it.
            b"{" if self.open.is_empty() && self.previous != b"=" => {
                self.defining = None;
                self.open.push(b'{');
            }
            &[bracket @ (b'{' | b'[' | b'(' | b'<')] => self.open.push(bracket),
            b">" => drop(self.open.pop_if(|bracket| *bracket == b'<')),
            // A `<` that is still open was a comparison.
            b"}" | b"]" | b")" => while self.open.pop() == Some(b'<') {},
            _ => {}
        }
        self.run = if matches!(token, b"," | b"=" | b":" | b"{" | b"}") { 0 } else { self.run + 1 };
        self.previous = token;
        self.bytes += extent.bytes;
        self.depth = self.open.len() + extent.depth;
        if let Some(name) = self.defining {
            let alias = self.aliases.entry(name).or_default();
            *alias = Extent { bytes: alias.bytes + extent.bytes, depth: alias.depth.max(self.depth) };
        }
    }

    fn passed_limit(&self) -> Option<String> {
        if self.depth > MAX_DEPTH {
            Some(format!("the MLIR nests deeper than the limit of {MAX_DEPTH} levels"))
        } else if self.bytes > MAX_BYTES {
            Some(format!("with its aliases written out, the MLIR passes the limit of {} MiB", MAX_BYTES >> 20))
        } else if self.run > MAX_RUN {
            Some(format!("an expression in the MLIR passes the limit of {MAX_RUN} tokens"))
        } else {
            None
        }
    }
}

fn next_token(mut text: &[u8]) -> &[u8] {
    while text.first().is_some_and(u8::is_ascii_whitespace) || text.starts_with(b"//") {
        text = &text[token_length(text)..];
    }
    &text[..token_length(text)]
}

fn token_length(text: &[u8]) -> usize {
    let until = |end: fn(u8) -> bool| 1 + text[1..].iter().take_while(|&&byte| !end(byte)).count();
    match text {
        [] => 0,
        [b'/', b'/', ..] => until(|byte| matches!(byte, b'\n' | b'\r')),
        [b'-', b'>', ..] | [b'>', b'=', ..] => 2,
        [b'"', ..] => {
            let mut length = 1;
            while length < text.len() && !matches!(text[length], b'"' | b'\n') {
                length += if text[length] == b'\\' { 2 } else { 1 };
            }
            text.len().min(length + 1)
        }
        [b'#' | b'!', ..] => until(|byte| !byte.is_ascii_alphanumeric() && !b"_$.-".contains(&byte)),
        [first, ..] if first.is_ascii_alphanumeric() => until(|byte| !byte.is_ascii_alphanumeric()),
        _ => 1,
    }
}
