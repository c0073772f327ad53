//! Which columns of a file hold a record.

use super::Record;

/// Words by which a header names a column, as in `source`, `src_id` or `FromNodeId`.
const SOURCE: &[&str] = &["source", "src", "from", "start", "origin"];
const TARGET: &[&str] = &["target", "dst", "dest", "destination", "tgt", "to", "end"];
const VERTEX: &[&str] = &["id", "vertex", "node"];
const WEIGHT: &[&str] = &["weight", "weights", "length", "cost", "distance"];
/// Words that may stand beside those of a vertex.
const NOISE: &[&str] = &["id", "node", "vertex"];
/// Names of columns that hold no vertex, though they may come first. pandas calls a row's number `Unnamed: 0`.
const ROW_NUMBER: &[&str] = &["", "index", "unnamed0"];
const OF_AN_EDGE: &[&str] = &["id", "edge", "edgeid", "key", "label", "type", "time", "timestamp", "date"];

#[derive(Debug)]
pub struct Columns {
    pub ids: Vec<usize>,
    /// One for each cell, or none where every weight is 1.
    pub data: Vec<usize>,
    pub count: usize,
}

impl Columns {
    /// The ids come first, then the data.
    pub fn in_order(record: &Record, count: usize) -> Result<Self, String> {
        let needed = if record.is_weighted() && count <= record.ids { 0 } else { record.cells.len() } + record.ids;
        if count < needed {
            let ids = if record.ids == 1 { "an id" } else { "a source and a target" };
            let data = if needed > record.ids { format!(", then {}", wanted(record)) } else { String::new() };
            return Err(format!("expected {needed} fields ({ids}{data}), but found {count}"));
        }
        Ok(Self { ids: (0..record.ids).collect(), data: (record.ids..needed).collect(), count })
    }

    pub fn named(record: &Record, names: &[&[u8]]) -> Result<Self, String> {
        let (names, count) = (plain(names), names.len());
        let ids = match id_columns(record, &names) {
            Some(ids) if ids[0] >= 2 && names[ids[0]] == "start" => {
                return Err(
                    "`start` and `end` may be vertices or times: name the vertices `source` and `target`".into()
                );
            }
            Some(ids) => ids,
            None if count < record.ids => return Self::in_order(record, count),
            None if ROW_NUMBER.contains(&&*names[0]) || record.ids == 2 && is_partly_named(&names) => {
                let expected = if record.ids == 1 { "`id`" } else { "`source` and `target`" };
                return Err(format!("the header does not say which columns hold vertices: name them {expected}"));
            }
            None => (0..record.ids).collect(),
        };
        let others: Vec<_> = (0..count).filter(|column| !ids.contains(column) && !names[*column].is_empty()).collect();
        let find = |is_wanted: &dyn Fn(&str) -> bool| others.iter().copied().find(|&it| is_wanted(&names[it]));
        let data = if record.is_weighted() {
            let may_be_weight = |name: &str| !ROW_NUMBER.contains(&name) && !OF_AN_EDGE.contains(&name);
            let candidates: Vec<_> = others.iter().copied().filter(|&column| may_be_weight(&names[column])).collect();
            // It may be a duration or a date.
            let is_clear = candidates.len() <= 1 && find(&|name| name == "time").is_none();
            let named = WEIGHT.iter().find_map(|word| find(&|name| name == *word));
            named.map(|column| vec![column]).or(is_clear.then_some(candidates))
        } else {
            let name_of = |cell: &crate::cells::Cell| letters(if cell.name.is_empty() { "data" } else { &cell.name });
            let named: Vec<_> = record.cells.iter().map(|cell| find(&|name| name == name_of(cell))).collect();
            let goes_by_order = others.len() == named.len() && named.iter().all(Option::is_none);
            if goes_by_order { Some(others.clone()) } else { named.into_iter().collect() }
        };
        let data = data.ok_or_else(|| format!("the header does not say which columns hold {}", wanted(record)))?;
        Ok(Self { ids, data, count })
    }

    pub fn names_vertices(record: &Record, names: &[&[u8]]) -> bool {
        id_columns(record, &plain(names)).is_some()
    }

    pub fn names_vertices_in_order(record: &Record, names: &[&[u8]]) -> bool {
        id_columns(record, &plain(names)).is_some_and(|ids| ids.into_iter().eq(0..record.ids))
    }

    /// Whether words name the two vertices side by side, as no sentence does, and other than in the first two places.
    pub fn names_vertices_elsewhere(record: &Record, names: &[&[u8]]) -> bool {
        matches!(id_columns(record, &plain(names)).as_deref(), Some(&[a, b]) if a.abs_diff(b) == 1 && (a, b) != (0, 1))
    }

    /// Whether a word only goes on with the name before it, as in `From Node` or `length (km)`.
    pub fn continues_name(word: &[u8]) -> bool {
        matches!(word, [b'(' | b'[', ..]) || NOISE.contains(&&*plain(&[word])[0])
    }

    /// Tells `weight from to` from `Roads from A to B`.
    pub fn starts_with_a_known_name(names: &[&[u8]]) -> bool {
        let first = plain(&names[..names.len().min(1)]);
        [SOURCE, TARGET, VERTEX, WEIGHT, OF_AN_EDGE].iter().any(|words| column_of(words, &first).is_some())
    }
}

fn id_columns(record: &Record, names: &[String]) -> Option<Vec<usize>> {
    let kinds: &[_] = if record.ids == 1 { &[VERTEX] } else { &[SOURCE, TARGET] };
    kinds.iter().map(|words| column_of(words, names)).collect()
}

fn column_of(words: &[&str], names: &[String]) -> Option<usize> {
    let is_named = |name: &str, word: &str| {
        name.contains(word) && NOISE.iter().fold(name.replacen(word, "", 1), |rest, it| rest.replace(it, "")).is_empty()
    };
    words.iter().find_map(|word| names.iter().position(|name| is_named(name, word)))
}

/// Whether the header gainsays that the source and the target come first.
fn is_partly_named(names: &[String]) -> bool {
    let is_elsewhere = |words, column| column_of(words, names).is_some_and(|found| found != column);
    let is_other = |name: &String| WEIGHT.contains(&&**name) || names.len() > 2 && OF_AN_EDGE.contains(&&**name);
    is_elsewhere(SOURCE, 0) || is_elsewhere(TARGET, 1) || names[..2].iter().any(is_other)
}

fn wanted(record: &Record) -> String {
    match &record.cells[..] {
        _ if record.is_weighted() => "`weight`".into(),
        [only] if only.name.is_empty() => "`data`".into(),
        cells => Vec::from_iter(cells.iter().map(|cell| format!("`{}`", cell.name))).join(", "),
    }
}

fn plain(names: &[&[u8]]) -> Vec<String> {
    names.iter().map(|name| letters(&String::from_utf8_lossy(name))).collect()
}

fn letters(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
