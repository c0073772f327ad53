//! Where the source writes and reads the variables that a loop carries, which values no longer show.

use hetc_dialects::{Attr, Kind, Op, Position};

/// On a source loop, until it has its verdict: for each variable, the line and column of its last store and first load.
pub const MENTIONS: &str = "mentions";

/// Records the variables that a loop is about to carry, given the loads and stores of each.
pub fn record(nest: Op, variables: impl Iterator<Item = Vec<Op>>) {
    let Some(home) = nest.position() else { return };
    let places = |accesses: Vec<Op>| {
        let write = accesses.iter().rfind(|op| op.kind() == Kind::Store)?.position()?;
        let read = accesses.iter().find(|op| op.kind() == Kind::Load)?.position()?;
        (write.file == home.file && read.file == home.file)
            .then(|| [write.line, write.column, read.line, read.column].map(i64::from).to_vec())
    };
    let mut all = nest.attr(MENTIONS).map(Attr::as_array).unwrap_or_default();
    all.resize(nest.result_count(), Attr::i64s(&[]));
    all.extend(variables.map(|accesses| Attr::i64s(&places(accesses).unwrap_or_default())));
    nest.set_attr(MENTIONS, Attr::array(all));
}

/// Where a carried variable is written, and where it is read.
pub fn of(nest: Op, slot: usize) -> Option<[Position; 2]> {
    let (numbers, file) = (nest.attr(MENTIONS)?.as_array().get(slot)?.as_i64s(), nest.position()?.file);
    let place = |pair: &[i64]| Position { file: file.clone(), line: pair[0] as u32, column: pair[1] as u32 };
    numbers.chunks_exact(2).map(place).collect::<Vec<_>>().try_into().ok()
}
