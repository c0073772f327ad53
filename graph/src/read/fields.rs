//! The fields of a line.

const DELIMITERS: [u8; 3] = *b";|,";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    /// Runs of spaces and tabs.
    Blanks,
    Delimiter(u8),
}

impl Separator {
    /// A comma comes last, since beside another delimiter it belongs to a number or a name.
    pub fn of(line: &[u8]) -> Self {
        let line = before_comment(line);
        if !line.iter().fold(false, |found, byte| found | matches!(byte, b';' | b'|' | b',')) {
            return Self::Blanks;
        }
        DELIMITERS.into_iter().find(|delimiter| line.contains(delimiter)).map_or(Self::Blanks, Self::Delimiter)
    }

    /// Under a header, names may hold spaces and cells may be empty, so there a tab is a delimiter.
    pub fn of_header(line: &[u8]) -> Self {
        let unquoted = Vec::from_iter(line.split(|&byte| byte == b'"').step_by(2)).join(&b'"');
        let is_delimiter = |byte: &u8| DELIMITERS.contains(byte);
        // As in `edge #,source,target`, where it starts no comment.
        let after_hash =
            unquoted.windows(2).find(|pair| pair[0] == b'#' && (is_delimiter(&pair[1]) || pair[1] == b'\t'));
        let is_padded = unquoted.windows(2).any(|pair| pair.contains(&b'\t') && pair.iter().any(is_delimiter));
        match after_hash {
            Some(pair) => Self::Delimiter(pair[1]),
            None if unquoted.trim_ascii_end().contains(&b'\t') && !is_padded => Self::Delimiter(b'\t'),
            None => Self::of(&unquoted),
        }
    }

    /// Leaves out empty fields at the end, so that a spreadsheet's empty row has none. Nor has a comment.
    pub fn split<'a>(self, line: &'a [u8], fields: &mut Vec<&'a [u8]>) {
        fields.clear();
        match self {
            _ if matches!(line.trim_ascii_start(), [] | [b'#' | b'%', ..]) => {}
            Self::Blanks => {
                let words = before_comment(line).split(u8::is_ascii_whitespace);
                fields.extend(words.filter(|word| !word.is_empty()).map(unquoted));
            }
            Self::Delimiter(delimiter) => {
                let mut is_quoted = false;
                let ends_field = |&byte: &u8| {
                    is_quoted ^= byte == b'"';
                    byte == delimiter && !is_quoted
                };
                fields.extend(line.split(ends_field).map(|field| unquoted(field.trim_ascii())));
                while fields.pop_if(|field| field.is_empty()).is_some() {}
            }
        }
    }
}

/// Most lines of a large file are whole numbers with one separator between. If the first line is so, and has as many
/// as `numbers`, this reads them in one pass and gives the text that follows.
#[inline]
pub fn whole_numbers<'a>(mut text: &'a [u8], separator: Option<Separator>, numbers: &mut [u64]) -> Option<&'a [u8]> {
    const MOST_DIGITS: usize = 19;
    let separates = |byte| match separator {
        Some(Separator::Delimiter(delimiter)) => byte == delimiter,
        _ => matches!(byte, b' ' | b'\t'),
    };
    for (column, number) in numbers.iter_mut().enumerate() {
        if column > 0 {
            text = text.split_first().filter(|&(&byte, _)| separates(byte))?.1;
        }
        let digits = text.iter().take(MOST_DIGITS).take_while(|byte| byte.is_ascii_digit());
        let (value, count) =
            digits.fold((0, 0), |(value, count), digit| (10 * value + u64::from(digit - b'0'), count + 1));
        (*number, text) = (count > 0).then_some((value, &text[count..]))?;
    }
    text.strip_prefix(b"\n").or_else(|| text.strip_prefix(b"\r\n"))
}

/// What follows the mark, if the line is a comment.
pub fn comment(line: &[u8]) -> Option<&[u8]> {
    if let [b'#' | b'%', rest @ ..] = line.trim_ascii_start() { Some(rest) } else { None }
}

fn before_comment(line: &[u8]) -> &[u8] {
    &line[..line.iter().position(|&byte| byte == b'#').unwrap_or(line.len())]
}

fn unquoted(field: &[u8]) -> &[u8] {
    if let [b'"', inside @ .., b'"'] = field { inside.trim_ascii() } else { field }
}

/// Each rank parses only some of the lines, so none can know that it starts inside a cell.
pub fn check_quotes(fields: &[&[u8]]) -> Result<(), String> {
    let quotes = || fields.iter().copied().flatten().filter(|&&byte| byte == b'"').count();
    match fields.iter().any(|field| field.starts_with(b"\"")) && quotes() % 2 == 1 {
        true => Err("a quote is not closed on this line: take the line breaks out of the cells".into()),
        false => Ok(()),
    }
}

pub fn id(field: &[u8]) -> Result<u64, String> {
    // pandas writes whole numbers so once a column has had a gap.
    let id = digits(field.strip_suffix(b".0").unwrap_or(field)).or_else(|| exact_float(field));
    id.ok_or_else(|| format!("expected a vertex id, a whole number from 0 to 2^64 - 1, but found {}", quoted(field)))
}

fn digits(text: &[u8]) -> Option<u64> {
    let append = |id: u64, digit: &u8| id.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    text.iter().try_fold(0, append).filter(|_| !text.is_empty())
}

/// As NumPy saves it. A spreadsheet's `1.23E+11` has lost digits, and so may a float from 2^53 on.
/// Without an exponent, `1.000` may be a thousand.
fn exact_float(field: &[u8]) -> Option<u64> {
    let text = str::from_utf8(field).ok()?;
    let (mantissa, exponent) = text.split_once("e+").or(text.split_once("E+"))?;
    let (whole, fraction) = mantissa.split_once('.')?;
    let (moved, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    digits([whole, moved].concat().as_bytes()).filter(|id| *id < 1 << 53 && rest.bytes().all(|digit| digit == b'0'))
}

pub fn looks_numeric(field: &[u8]) -> bool {
    matches!(field, [b'0'..=b'9', ..] | [b'-' | b'+' | b'.', b'0'..=b'9', ..])
}

/// For a message: short, and free of control characters.
pub fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 40;
    let text = String::from_utf8_lossy(text.trim_ascii());
    let shown: String = text.chars().take(SHOWN).flat_map(char::escape_debug).collect();
    if text.is_empty() {
        "nothing".into()
    } else {
        format!("`{shown}{}`", text.chars().nth(SHOWN).map_or("", |_| "…"))
    }
}
