//! From a list of edges to rows of neighbours.
//!
//! An *arc* is an edge as seen from an inner end: that vertex, the neighbour, and the edge's data. The arcs first go
//! into buckets of consecutive rows. Each bucket is then sorted into its part of the CSR, and freed.

use hetc_abi::{Array, Element, Scalar};
use rayon::prelude::*;

use super::Needs;
use crate::pages::{self, Pages, u32_at};
use crate::progress::Progress;
use crate::{Result, bad};

/// There are more only where rows would not fit the `u16` that numbers them within their bucket.
const BUCKETS: usize = 512;
/// An arc is its neighbour, its row and then its data.
const ARC_HEAD: usize = 6;

pub struct Csr {
    pub offsets: Array,
    pub edges: Array,
    pub data: Option<Array>,
}

/// Gives the outgoing and the incoming CSR, as far as the app takes them.
pub fn build(
    mut blocks: Vec<Pages>,
    inner: usize,
    needs: &Needs,
    is_directed: bool,
    progress: &Progress,
) -> Result<(Option<Csr>, Option<Csr>)> {
    let data = needs.edge_data.as_ref();
    let buckets = |is_needed: bool, ends| is_needed.then(|| Buckets::new(&blocks, ends, inner, data)).transpose();
    let (mut outgoing, mut incoming) = match is_directed {
        true => (buckets(needs.outgoing, &[0])?, buckets(needs.incoming, &[1])?),
        false => (buckets(needs.outgoing || needs.incoming, &[0, 1])?, None),
    };
    let (count, batch) = (blocks.len(), pages::batch(blocks.len()));
    for first in (0..count).step_by(batch) {
        progress.note(|| format!("grouping the edges: {}%", first * 100 / count));
        let batch = Vec::from_iter(blocks.drain(..batch.min(blocks.len())));
        outgoing.iter_mut().chain(&mut incoming).for_each(|buckets| buckets.add(&batch, first));
        batch.into_par_iter().for_each(drop);
    }
    progress.note(|| "sorting the edges".into());
    let sorted = |buckets: Option<Buckets>| buckets.map(|buckets| buckets.into_csr(data)).transpose();
    Ok((sorted(outgoing)?, sorted(incoming)?))
}

struct Buckets {
    arcs: Arcs,
    /// Each with the bytes that are filled.
    buckets: Vec<(Pages, usize)>,
    /// The arcs that each block has for each bucket.
    shares: Vec<Vec<u32>>,
}

#[derive(Clone, Copy)]
struct Arcs {
    /// The ends of an edge that list it: 0 is its source and 1 its target.
    ends: &'static [usize],
    inner: usize,
    /// Of an arc.
    width: usize,
    /// From a row to its bucket.
    shift: u32,
}

impl Arcs {
    /// Gives each arc's bucket, its row and neighbour, and its data. A self-loop is one arc.
    #[inline]
    fn for_each(self, block: &[u8], mut visit: impl FnMut(usize, [u32; 2], &[u8])) {
        for edge in block.chunks_exact(8 + self.width - ARC_HEAD) {
            for (turn, &end) in self.ends.iter().enumerate() {
                let (row, neighbour) = (u32_at(edge, end), u32_at(edge, 1 - end));
                if (row as usize) < self.inner && (turn == 0 || row != neighbour) {
                    visit(row as usize >> self.shift, [row, neighbour], &edge[8..]);
                }
            }
        }
    }
}

impl Buckets {
    fn new(blocks: &[Pages], ends: &'static [usize], inner: usize, data: Option<&Element>) -> Result<Self> {
        let shift = inner.div_ceil(BUCKETS).next_power_of_two().ilog2().min(u16::BITS);
        let arcs = Arcs { ends, inner, width: ARC_HEAD + data.map_or(0, Element::bytes) as usize, shift };
        let mut counts = vec![0; inner.div_ceil(1 << shift)];
        let share = |block: &Pages| {
            let mut share = vec![0; counts.len()];
            arcs.for_each(block, |bucket, _, _| share[bucket] += 1);
            share
        };
        let shares: Vec<Vec<u32>> = blocks.par_iter().map(share).collect();
        shares
            .iter()
            .flat_map(|share| share.iter().enumerate())
            .for_each(|(bucket, &it)| counts[bucket] += it as usize);
        if counts.iter().any(|&count| count > u32::MAX as usize) {
            return Err(bad(format!("{} consecutive vertices have over 2^32 edges: use more ranks", 1u64 << shift)));
        }
        let buckets = counts.iter().map(|count| Ok((pages::zeroed(count * arcs.width)?, 0))).collect::<Result<_>>()?;
        Ok(Self { arcs, buckets, shares })
    }

    /// Takes the blocks from number `first` on. Each has its own stretch of every bucket, so they go in at once.
    fn add(&mut self, blocks: &[Pages], first: usize) {
        let (arcs, shares) = (self.arcs, &self.shares[first..][..blocks.len()]);
        let mut stretches = Vec::from_iter(blocks.iter().map(|_| Vec::with_capacity(self.buckets.len())));
        for (bucket, (pages, filled)) in self.buckets.iter_mut().enumerate() {
            let mut free = &mut pages[*filled..];
            for (stretches, share) in stretches.iter_mut().zip(shares) {
                let bytes = share[bucket] as usize * arcs.width;
                stretches.push(free.split_off_mut(..bytes).expect("the arcs were counted"));
                *filled += bytes;
            }
        }
        blocks.par_iter().zip(stretches).for_each(|(block, mut stretches)| {
            arcs.for_each(block, |bucket, [row, neighbour], data| {
                let arc = stretches[bucket].split_off_mut(..arcs.width).expect("the arcs were counted");
                arc[..4].copy_from_slice(&neighbour.to_le_bytes());
                arc[4..ARC_HEAD].copy_from_slice(&((row & ((1 << arcs.shift) - 1)) as u16).to_le_bytes());
                pages::copy_data(&mut arc[ARC_HEAD..], data);
            });
        });
    }

    fn into_csr(self, data: Option<&Element>) -> Result<Csr> {
        let Arcs { inner, width, shift, .. } = self.arcs;
        let count = self.buckets.iter().map(|(_, filled)| (filled / width) as u64).sum();
        let mut csr = Csr {
            offsets: Array::zeros(Element::Scalar(Scalar::I64), vec![inner as u64 + 1])?,
            edges: Array::zeros(Element::Scalar(Scalar::I32), vec![count])?,
            data: data.map(|element| Array::zeros(element.clone(), vec![count])).transpose()?,
        };
        let (mut edges, mut first_arc) = (&mut csr.edges.bytes[..], 0);
        let mut data = csr.data.as_mut().map_or(&mut [][..], |data| &mut data.bytes[..]);
        let row_ends = csr.offsets.bytes[8..].chunks_mut(8 << shift);
        let parts = self.buckets.into_iter().zip(row_ends).map(|((arcs, _), row_ends)| {
            let count = arcs.len() / width;
            let edges = edges.split_off_mut(..4 * count).expect("the arcs were counted");
            let data = data.split_off_mut(..(width - ARC_HEAD) * count).expect("the arcs were counted");
            first_arc += count;
            Part { arcs, first_arc: first_arc - count, row_ends, edges, data }
        });
        // Taken in order, the buckets fill the CSR's huge pages one after another.
        parts.par_bridge().try_for_each(|part| part.sort(width))?;
        Ok(csr)
    }
}

/// A bucket, and where it goes.
struct Part<'a> {
    arcs: Pages,
    first_arc: usize,
    row_ends: &'a mut [u8],
    edges: &'a mut [u8],
    data: &'a mut [u8],
}

impl Part<'_> {
    fn sort(self, width: usize) -> Result<()> {
        let row_of = |arc: &[u8]| usize::from(u16::from_le_bytes([arc[4], arc[5]]));
        let mut next = vec![0; self.row_ends.len() / 8 + 1];
        self.arcs.chunks_exact(width).for_each(|arc| next[row_of(arc) + 1] += 1);
        (1..next.len()).for_each(|row| next[row] += next[row - 1]);

        // A key is the neighbour, above the arc's index.
        let mut keys = pages::populated(8 * next[next.len() - 1])?;
        let keys = keys.as_chunks_mut::<8>().0;
        for (index, arc) in self.arcs.chunks_exact(width).enumerate() {
            let place = &mut next[row_of(arc)];
            keys[*place] = (u64::from(u32_at(arc, 0)) << 32 | index as u64).to_le_bytes();
            *place += 1;
        }
        let mut start = 0;
        for (&end, row_end) in next.iter().zip(self.row_ends.as_chunks_mut().0) {
            keys[start..end].sort_unstable_by_key(|&key| u64::from_le_bytes(key));
            *row_end = ((self.first_arc + end) as u64).to_le_bytes();
            start = end;
        }
        for (key, edge) in keys.iter().zip(self.edges.as_chunks_mut().0) {
            *edge = u32_at(key, 1).to_le_bytes();
        }
        for (key, data) in keys.iter().zip(self.data.chunks_exact_mut((width - ARC_HEAD).max(1))) {
            pages::copy_data(data, &self.arcs[u32_at(key, 0) as usize * width..][ARC_HEAD..width]);
        }
        Ok(())
    }
}
