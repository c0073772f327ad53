//! Copies of watched places. Making one reads nothing: using a scalar of it reads that scalar of the original.

use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::{Address, Extent, Storage};

/// `Moment` is whatever the watcher wants to remember of the time when the original was copied.
pub struct Snapshots<Moment>(FxHashMap<Storage, Snapshot<Moment>>);

struct Snapshot<Moment> {
    source: Address,
    overwritten: FxHashSet<usize>,
    moment: Moment,
}

impl<Moment: Clone> Snapshots<Moment> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    /// `now` is `None` unless the source itself is watched.
    pub fn cloned(&mut self, source: Extent, storage: Storage, now: Option<Moment>) {
        let snapshot = match (self.0.get(&source.start.storage), now) {
            (Some(parent), _) => {
                let inside = parent.overwritten.iter().filter(|offset| source.range().contains(offset));
                let overwritten = inside.map(|offset| offset - source.start.offset).collect();
                Snapshot { source: parent.source.plus(source.start.offset), overwritten, moment: parent.moment.clone() }
            }
            (None, Some(moment)) => Snapshot { source: source.start, overwritten: FxHashSet::default(), moment },
            (None, None) => {
                self.0.remove(&storage);
                return;
            }
        };
        self.0.insert(storage, snapshot);
    }

    pub fn written(&mut self, address: Address) {
        if let Some(snapshot) = self.0.get_mut(&address.storage) {
            snapshot.overwritten.insert(address.offset);
        }
    }

    /// The watched place whose old value a read of `address` gets, if there is one.
    pub fn origin(&self, address: Address) -> Option<(Address, &Moment)> {
        let snapshot = self.0.get(&address.storage).filter(|it| !it.overwritten.contains(&address.offset))?;
        Some((snapshot.source.plus(address.offset), &snapshot.moment))
    }
}
