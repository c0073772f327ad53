//! From the ids in the files to local numbers.

use std::cmp::Ordering;
use std::ops::Range;

use rayon::prelude::*;

use super::{MOST_VERTICES, ids_in, too_many_vertices};
use crate::Result;
use crate::pages::{self, Pages, u64_at};
use crate::progress::Progress;
use crate::read::Record;

/// New ids are sorted in once there are this many, and more than half as many as the known ones.
const LEAST_FRESH: usize = 1 << 18;

/// A sorted set of ids, with a directory by their leading bits, so that a search takes about two probes.
#[derive(Default)]
pub struct Numbering {
    ids: Vec<u64>,
    /// Slot `s` holds the ids whose distance from the least, shifted right, is `s`. This is where each slot starts.
    slots: Vec<u32>,
    shift: u32,
    /// The part of `ids` that this rank owns.
    pub inner: Range<usize>,
}

impl Numbering {
    pub fn new(numbered: Range<u64>, lists: &[(&[Pages], &Record)], progress: &Progress) -> Result<Self> {
        let (mut known, mut fresh) = (Self::default().with(&mut numbered.collect())?, Vec::new());
        for &(blocks, record) in lists {
            for batch in blocks.chunks(pages::batch(blocks.len())) {
                progress.note(|| format!("finding the vertices: {} so far", known.ids.len()));
                let unknown = |block: &Pages| {
                    let mut ids = Vec::new();
                    ids_in(block, record).filter(|&id| known.position(id).is_none()).for_each(|id| ids.push(id));
                    ids
                };
                batch.par_iter().map(unknown).collect::<Vec<_>>().into_iter().for_each(|ids| fresh.extend(ids));
                if fresh.len() > LEAST_FRESH.max(known.ids.len() / 2) {
                    pages::trim_heap();
                    known = known.with(&mut fresh)?;
                }
            }
        }
        known.with(&mut fresh)
    }

    /// `side` says whether an id is below, within or above this rank's range.
    pub fn with_inner(self, side: impl Fn(u64) -> Ordering) -> Self {
        let inner = self.ids.partition_point(|&id| side(id).is_lt())..self.ids.partition_point(|&id| side(id).is_le());
        Self { inner, ..self }
    }

    pub fn local(&self, id: u64) -> u32 {
        let position = self.position(id).expect("every id in the records was entered");
        (match position {
            _ if position < self.inner.start => position + self.inner.len(),
            _ if position < self.inner.end => position - self.inner.start,
            _ => position,
        }) as u32
    }

    pub fn inner_id(&self, vertex: usize) -> u64 {
        self.ids[self.inner.start + vertex]
    }

    /// Replaces the two ids of each edge with `u32`s.
    pub fn renumber(&self, mut blocks: Vec<Pages>, edge: &Record, progress: &Progress) -> Result<Vec<Pages>> {
        let (width, count) = (8 + edge.data_bytes, blocks.len());
        let renumber = |block: &mut Pages| {
            let mut narrow = pages::populated(block.len() / edge.bytes() * width)?;
            for (from, to) in block.chunks(edge.bytes()).zip(narrow.chunks_mut(width)) {
                to[..4].copy_from_slice(&self.local(u64_at(from, 0)).to_le_bytes());
                to[4..8].copy_from_slice(&self.local(u64_at(from, 1)).to_le_bytes());
                pages::copy_data(&mut to[8..], &from[16..]);
            }
            *block = narrow;
            Result::<()>::Ok(())
        };
        let batch = pages::batch(count);
        for (index, blocks) in blocks.chunks_mut(batch).enumerate() {
            progress.note(|| format!("numbering the edges' ends: {}%", index * batch * 100 / count));
            blocks.par_iter_mut().try_for_each(renumber)?;
        }
        Ok(blocks)
    }

    /// By local number.
    pub fn into_ids(mut self) -> Vec<u64> {
        self.ids[..self.inner.end].rotate_left(self.inner.start);
        self.ids
    }

    #[inline]
    fn position(&self, id: u64) -> Option<usize> {
        let slot = usize::try_from(id.checked_sub(*self.ids.first()?)? >> self.shift).ok()?;
        let &[start, end, ..] = self.slots.get(slot..)? else { return None };
        // Without a shift, a slot has room for one id only.
        if self.shift == 0 {
            return (start < end).then_some(start as usize);
        }
        self.ids[start as usize..end as usize].binary_search(&id).ok().map(|within| start as usize + within)
    }

    /// Takes in ids that are not yet known.
    fn with(self, fresh: &mut Vec<u64>) -> Result<Self> {
        let Self { mut ids, slots, .. } = self;
        drop(slots);
        fresh.par_sort_unstable();
        fresh.dedup();
        // They are merged from the top, in place.
        let mut old = ids.len();
        ids.reserve_exact(fresh.len());
        ids.resize(old + fresh.len(), 0);
        for to in (0..ids.len()).rev() {
            let Some(&greatest) = fresh.last() else { break };
            if old > 0 && ids[old - 1] > greatest {
                old -= 1;
                ids[to] = ids[old];
            } else {
                ids[to] = greatest;
                fresh.pop();
            }
        }
        fresh.shrink_to_fit();
        if ids.len() > MOST_VERTICES {
            return Err(too_many_vertices(ids.len() as u64));
        }
        let (Some(&least), Some(&greatest)) = (ids.first(), ids.last()) else { return Ok(Self::default()) };
        let shift = (0..63).find(|shift| (greatest - least) >> shift < 2 * ids.len() as u64).unwrap_or(63);
        let mut slots = vec![0; ((greatest - least) >> shift) as usize + 2];
        ids.iter().for_each(|id| slots[((id - least) >> shift) as usize + 1] += 1);
        (1..slots.len()).for_each(|slot| slots[slot] += slots[slot - 1]);
        Ok(Self { ids, slots, shift, inner: 0..0 })
    }
}
