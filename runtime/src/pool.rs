//! Freed blocks of memory, kept for later allocations of the same size class.
//!
//! Arrays that grow from call to call would leave a block in each class that they pass. So a block also serves classes
//! down to half its size, and replaces one of those when it is made.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

/// What a pool may keep while new memory is taken. A run's peak exceeds its arrays by no more than this.
pub const SLACK: u64 = 96 << 20;

/// The classes that stand in for each other. Smaller blocks add up to little, and larger ones would waste too much.
const FLEXIBLE: RangeInclusive<u64> = 256 << 10..=SLACK;

pub struct Pool<Block> {
    idle: BTreeMap<u64, VecDeque<Block>>,
    bytes: u64,
}

/// The size of the block that holds `bytes`: a multiple of 256 that wastes at most an eighth, and under 2 MiB.
pub fn size_class(bytes: u64) -> u64 {
    let grain = ((1 << bytes.max(1).ilog2()) / 8).clamp(256, 2 << 20);
    bytes.max(1).checked_next_multiple_of(grain).unwrap_or(bytes)
}

impl<Block> Pool<Block> {
    pub const fn new() -> Self {
        Self { idle: BTreeMap::new(), bytes: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The one that was put last.
    pub fn take(&mut self, class: u64) -> Option<Block> {
        let block = self.idle.get_mut(&class)?.pop_back()?;
        self.bytes -= class;
        Some(block)
    }

    pub fn take_oldest(&mut self, class: u64) -> Option<Block> {
        let block = self.idle.get_mut(&class)?.pop_front()?;
        self.bytes -= class;
        Some(block)
    }

    /// The smallest that is larger and may stand in, with its class.
    pub fn take_larger(&mut self, class: u64) -> Option<(u64, Block)> {
        FLEXIBLE.contains(&class).then_some(())?;
        let larger = self.classes(class + 1..=2 * class).next()?;
        Some((larger, self.take(larger)?))
    }

    /// The largest for which a new block of this class will stand in.
    pub fn take_outgrown(&mut self, class: u64) -> Option<Block> {
        FLEXIBLE.contains(&class).then_some(())?;
        let smaller = self.classes(class / 2..=class - 1).next_back()?;
        self.take(smaller)
    }

    fn classes(&self, range: RangeInclusive<u64>) -> impl DoubleEndedIterator<Item = u64> {
        let stocked = self.idle.range(range).filter(|(class, blocks)| FLEXIBLE.contains(class) && !blocks.is_empty());
        stocked.map(|(class, _)| *class)
    }

    pub fn put(&mut self, class: u64, block: Block) {
        self.bytes += class;
        self.idle.entry(class).or_default().push_back(block);
    }

    /// Gives up blocks, largest first, until at most `keep` bytes remain.
    pub fn evict(&mut self, keep: u64) -> Vec<Block> {
        let mut evicted = Vec::new();
        while self.bytes > keep
            && let Some(&class) = self.idle.keys().next_back()
        {
            match self.take(class) {
                Some(block) => evicted.push(block),
                None => drop(self.idle.remove(&class)),
            }
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_waste_little_and_are_their_own_class() {
        for bytes in (0..46).flat_map(|shift| [(1u64 << shift) - 1, 1 << shift, (1 << shift) + 1, 3 << shift]) {
            let class = size_class(bytes);
            assert!(class >= bytes && class - bytes <= (bytes / 8).clamp(256, 2 << 20), "{bytes} takes {class}");
            assert_eq!((class % 256, size_class(class)), (0, class));
        }
    }

    #[test]
    fn the_largest_blocks_leave_first() {
        let mut pool = Pool::new();
        [(256, 'a'), (1024, 'b'), (512, 'c')].into_iter().for_each(|(class, block)| pool.put(class, block));
        assert_eq!(pool.evict(600), ['b', 'c']);
        assert_eq!((pool.take(512), pool.take(256), pool.take(256)), (None, Some('a'), None));
    }
}
