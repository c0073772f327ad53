//! Marks the parts of a line that the shrinker may simplify: `«text¦simplest»`, which may nest.
//!
//! Parts with the same simplest form are of one kind, and any of them may stand for another.

const OPEN: char = '«';
const SEPARATOR: char = '¦';
const CLOSE: char = '»';

pub fn shrinkable(text: &str, simplest: &str) -> String {
    format!("{OPEN}{text}{SEPARATOR}{simplest}{CLOSE}")
}

/// The source text, without its marks.
pub fn plain(line: &str) -> String {
    let before_separator = |piece| str::split(piece, SEPARATOR).next().unwrap_or_default();
    line.split([OPEN, CLOSE]).map(before_separator).collect()
}

/// Each line that results from simplifying one part, outer parts first. Every one has fewer marks.
pub fn simplifications(line: &str) -> Vec<String> {
    let parts = parts(line);
    let mut lines = Vec::new();
    for part in &parts {
        let inner = parts.iter().filter(|inner| part.start < inner.start && inner.end < part.end);
        let inner = inner.filter(|inner| inner.simplest == part.simplest).map(|inner| &line[inner.start..inner.end]);
        let replace = |with| format!("{}{with}{}", &line[..part.start], &line[part.end..]);
        lines.extend(std::iter::once(part.simplest).chain(inner).map(replace));
    }
    lines
}

/// Whether the text holds this identifier.
pub fn mentions(text: &str, name: &str) -> bool {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').any(|word| word == name)
}

struct Part<'a> {
    start: usize,
    end: usize,
    simplest: &'a str,
}

fn parts(line: &str) -> Vec<Part<'_>> {
    let (mut parts, mut starts, mut simplest) = (Vec::new(), Vec::new(), 0);
    for (at, letter) in line.char_indices() {
        let end = at + letter.len_utf8();
        match letter {
            OPEN => starts.push(at),
            SEPARATOR => simplest = end,
            CLOSE => parts.extend(starts.pop().map(|start| Part { start, end, simplest: &line[simplest..at] })),
            _ => {}
        }
    }
    parts.sort_by_key(|part| part.start);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_gives_way_to_its_simplest_form_or_to_an_inner_part_of_its_kind() {
        let element = shrinkable(&format!("a[{}]", shrinkable("i", "0")), "1");
        let line = format!("x = {};", shrinkable(&format!("-{element}"), "1"));
        assert_eq!(plain(&line), "x = -a[i];");
        let simpler: Vec<_> = simplifications(&line).iter().map(|line| plain(line)).collect();
        assert_eq!(simpler, ["x = 1;", "x = a[i];", "x = -1;", "x = -a[0];"]);
    }
}
