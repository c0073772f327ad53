//! Which rank owns a vertex.
//!
//! The ranges are cut at the quantiles of a sample of the edges' ends. So they have like sums of degrees, and
//! neighbouring ids, which are often neighbouring vertices, stay together.

use std::ops::Range;

use super::ids_in;
use crate::Result;
use crate::pages::{self, Pages, u64_at};
use crate::progress::Progress;
use crate::read::Record;
use crate::team::Team;

const SAMPLES_PER_RANK: u64 = 4096;
/// How many blocks a rank sends in one exchange.
const BATCH: usize = 8;

pub struct Partition {
    /// The least id of each rank but the first.
    starts: Vec<u64>,
}

impl Partition {
    pub fn new(lists: &[(&[Pages], &Record)], numbered_vertices: u64, team: &Team) -> Result<Self> {
        if team.ranks == 1 {
            return Ok(Self { starts: Vec::new() });
        }
        let blocks = || lists.iter().flat_map(|&(blocks, record)| blocks.iter().map(move |block| (block, record)));
        let count = blocks().map(|(block, record)| (block.len() / record.bytes() * record.ids) as u64).sum();
        // An odd stride takes sources and targets in turn.
        let stride = ((team.sum(count)? + numbered_vertices) / (SAMPLES_PER_RANK * team.ranks as u64)) as usize | 1;
        let own: Vec<_> = blocks().flat_map(|(block, record)| ids_in(block, record)).step_by(stride).collect();
        let mut sample = team.share_words(&own)?;
        sample.extend((1..=numbered_vertices).step_by(stride));
        sample.sort_unstable();
        let start = |rank| sample.get(sample.len() * rank / team.ranks).copied().unwrap_or(0);
        Ok(Self { starts: (1..team.ranks).map(start).collect() })
    }

    pub fn owner(&self, id: u64) -> usize {
        self.starts.partition_point(|&start| start <= id)
    }

    /// Those of the ids from 1 to `last` that a rank owns.
    pub fn share_of(&self, last: u64, rank: usize) -> Range<u64> {
        let start = rank.checked_sub(1).map_or(0, |before| self.starts[before]);
        start.max(1)..self.starts.get(rank).map_or(last + 1, |&end| end.min(last + 1))
    }

    /// Sends each record to the owners of its vertices, a few blocks at a time.
    pub fn deal(
        &self,
        mut blocks: Vec<Pages>,
        record: &Record,
        team: &Team,
        progress: &Progress,
    ) -> Result<Vec<Pages>> {
        if team.ranks == 1 {
            return Ok(blocks);
        }
        let (batches, mut received) = (team.max(blocks.len().div_ceil(BATCH) as u64)?, Vec::new());
        for batch in 0..batches {
            progress.note(|| format!("dealing the graph out to the ranks: {}%", batch * 100 / batches));
            let mut parcels = vec![Vec::new(); team.ranks];
            for block in blocks.drain(blocks.len().saturating_sub(BATCH)..) {
                for row in block.chunks(record.bytes()) {
                    let [first, last] = [0, record.ids - 1].map(|end| self.owner(u64_at(row, end)));
                    parcels[first].extend_from_slice(row);
                    if last != first {
                        parcels[last].extend_from_slice(row);
                    }
                }
            }
            received.push(pages::copied(&team.exchange(parcels)?.concat())?);
        }
        Ok(received)
    }
}
