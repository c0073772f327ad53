//! Tells a table's titles and header from its values. A row that might be either is never passed over.

use hetc_abi::Failure;

use super::rows::{Row, Rows};
use crate::input::bad;
use crate::number;

/// Values must start within so many rows.
const MAX_ROWS_ABOVE: usize = 1000;
/// Words that stand for an absent value, which must not pass for a header.
const ABSENT: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "?", "-", "--", "."];

/// The start of a table, as far as it had to be read.
#[derive(Default)]
pub struct Top {
    /// The last row of words above the values. It has no cells if there is none.
    pub header: Row,
    pub values: Vec<Row>,
}

/// For structs, whose header is the row that has these names.
pub fn with_names(rows: &mut Rows, names: &[&str]) -> Result<Top, Failure> {
    let (mut row, mut closest) = (Row::default(), (0, Row::default()));
    for _ in 0..MAX_ROWS_ABOVE {
        if !rows.read(&mut row)? {
            break;
        }
        let found = names.iter().filter(|name| row.has_all(&[name])).count();
        if found > closest.0 || closest.1.cells.is_empty() {
            closest = (found, row.clone());
        }
        // A row of values must not be lost, even if the header follows.
        if found == names.len() || row.texts().filter(|text| number::is_scalar(text)).count() >= names.len().max(2) {
            break;
        }
    }
    Ok(Top { header: closest.1, values: Vec::new() })
}

/// For scalars, whose header may be anything but values, or absent.
pub fn without_names(rows: &mut Rows) -> Result<Top, Failure> {
    let (mut above, mut row) = (Vec::<Row>::new(), Row::default());
    while above.len() < MAX_ROWS_ABOVE && rows.read(&mut row)? {
        above.push(row.clone());
        // A lone number at the very top, such as a year, is a title if a wider header follows.
        let is_lone = |first: &Row| first.cells.len() == 1 && is_values(first);
        let has_started = match &above[..] {
            [first] if is_lone(first) => false,
            [first, second] if is_lone(first) => second.cells.len() < 2 || !is_words(second),
            _ => is_values(&row),
        };
        if has_started {
            break;
        }
    }
    let width = above.last().map_or(0, |row| row.cells.len());
    let mut header: Option<usize> = None;
    let is_title = |at: usize, header: Option<usize>| {
        let (row, header_follows) = (&above[at], above[at + 1..].iter().any(is_words));
        let is_phrase = row.cells.len() == 1 && row.texts().any(|text| is_phrase(&text));
        let is_in_table = header.is_some_and(|header| above[header].cells.len() >= width);
        let is_gap = row.cells.is_empty() && header_follows;
        is_gap || row.cells.len() < width && !is_in_table && (header_follows || is_phrase)
    };
    let mut first = 0;
    while first < above.len() && (is_words(&above[first]) || is_title(first, header)) {
        header = is_words(&above[first]).then_some(first).or(header);
        first += 1;
    }
    let values = above.split_off(first);
    refuse_doubtful(&above, &values)?;
    Ok(Top { header: header.map(|at| above.swap_remove(at)).unwrap_or_default(), values })
}

fn refuse_doubtful(above: &[Row], values: &[Row]) -> Result<(), Failure> {
    match (above, values) {
        ([.., title, header], [first, ..])
            if (first.cells.len() == 1 || first.cells.len() == title.cells.len())
                && is_words(title)
                && !title.cells[0].starts_with(b"sep=")
                && title.line + 1 == header.line
                && header.line + 1 == first.line =>
        {
            Err(bad(format!(
                "line {}: `{}` may be a header or a bad value, since line {} is a header or a title: remove the title, \
                 or put an empty line below it",
                header.line,
                header.excerpt(),
                title.line
            )))
        }
        ([], [first, ..]) if first.texts().any(|text| text.contains(char::is_alphabetic) && !is_value(&text)) => {
            Err(bad(format!(
                "line {}: `{}` may be a title, a header or bad values: remove the line, or start each cell with a letter",
                first.line,
                first.excerpt()
            )))
        }
        _ => Ok(()),
    }
}

fn is_values(row: &Row) -> bool {
    !row.cells.is_empty() && row.texts().all(|text| number::is_scalar(&text))
}

/// Whether each cell is empty or a word, rather than a value or a misspelt one.
fn is_words(row: &Row) -> bool {
    let is_word = |text: &str| {
        let first = text.chars().find(|&letter| letter.is_alphanumeric() || letter == char::REPLACEMENT_CHARACTER);
        !first.is_some_and(char::is_numeric) && !is_value(text)
    };
    !row.cells.is_empty() && row.texts().all(|text| is_word(&text))
}

/// A scalar, or what stands in for one.
fn is_value(text: &str) -> bool {
    let is_spreadsheet_error = text.starts_with('#') && text.ends_with(['!', '?']);
    number::is_scalar(text) || is_spreadsheet_error || ABSENT.contains(&text.to_lowercase().as_str())
}

/// As in "2024 sales".
fn is_phrase(text: &str) -> bool {
    text.split_whitespace().skip(1).any(|word| word.starts_with(char::is_alphabetic) && !is_value(word))
}
