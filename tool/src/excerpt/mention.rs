//! Finds the access that a pass's note means. An operation knows only where it starts, and a variable that has
//! become a value knows only the arithmetic on it.

use std::ops::Range;

/// The characters of an access, with its indices and fields, to the variable that the note quotes.
pub fn find(line: &str, column: usize, note: &str) -> Option<Range<usize>> {
    let name: Vec<_> = note.split('`').nth(1)?.chars().collect();
    let letters: Vec<_> = line.chars().collect();
    let is_word = |at: Option<usize>| at.and_then(|at| letters.get(at)).is_some_and(|letter| is_in_word(*letter));
    let starts_access = |at: &usize| is_word(Some(*at)) && !is_word(at.checked_sub(1));
    let access = |start: usize| start..access_end(&letters, start);
    // An inlined function has its own name for an array.
    let own = Some(column).filter(starts_access).map(access);
    let mentions = (0..letters.len())
        .filter(|at| starts_access(at) && letters[*at..].starts_with(&name) && !is_word(Some(at + name.len())));
    let is_write = note.contains("writ");
    let rank = |found: &Range<usize>| {
        (found.start != column, is_assigned(&letters[found.end..]) != is_write, found.start.abs_diff(column))
    };
    own.filter(|own| letters[own.clone()].contains(&'[')).or_else(|| mentions.map(access).min_by_key(rank))
}

pub fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn access_end(letters: &[char], start: usize) -> usize {
    let mut depth = 0;
    let ends = |at: &usize| {
        match letters[*at] {
            '[' => depth += 1,
            ']' if depth > 0 => depth -= 1,
            '.' if letters[at - 1] != '.' && letters.get(at + 1).is_some_and(|next| is_in_word(*next)) => {}
            letter => return depth == 0 && !is_in_word(letter),
        }
        false
    };
    (start..letters.len()).find(ends).unwrap_or(letters.len())
}

/// Whether the text starts with `=`, `+=` or the like.
fn is_assigned(rest: &[char]) -> bool {
    let rest = rest.iter().skip_while(|letter| letter.is_whitespace());
    let operator: String = rest.take_while(|letter| "=+-*/%&|^<>".contains(**letter)).collect();
    operator.ends_with('=') && !["==", "<=", ">="].contains(&operator.as_str())
}
