//! Runs each device's share of a task, in as many batches as its memory demands.
//!
//! In each *round*, every share with rows left starts one part. Only then does the last round's part go home, so while
//! a kernel runs, the link brings the batch before it down and, at the same time, takes the batch after it up.

use std::ops::Range;

use hetc_abi::Failure;
use hetc_abi::task::{Cut, Joining};

use super::part::Part;
use super::{Job, totals};
use crate::call::memory::Handle;
use crate::call::room::Setback;
use crate::gpu::Member;

/// Larger batches would only leave the GPU idle for longer before the first.
const MAX_BATCH_BYTES: u64 = 256 << 20;

pub struct Share {
    member: Member,
    /// Those that have yet to start.
    pub rows: Range<u64>,
    /// The task's arrays, or bins of its own in their place.
    pub handles: Vec<Handle>,
    is_batched: bool,
    /// The most rows in a batch, which shortages lower.
    most: u64,
    is_done: bool,
    /// The round of its latest batch.
    latest: Option<u64>,
    /// The buffer in which that batch leaves its totals.
    pending: Option<Handle>,
    /// Those of the batches before.
    totals: Option<Vec<u64>>,
}

/// Ends the downloads that lag where a failure cuts the rounds short, before their arrays can be freed.
struct Lag<'a, 'b>(&'a Job<'b>);

impl Drop for Lag<'_, '_> {
    fn drop(&mut self) {
        let _ = self.0.gpu().and_then(|mut gpu| gpu.catch_up());
    }
}

impl Share {
    pub fn in_batches(self) -> Self {
        Self { is_batched: true, ..self }
    }

    /// After a part of so many rows ran short of memory. The CPU, if it may, takes over where one row is too many.
    fn shrink(&mut self, rows: u64, setback: Setback, may_use_cpu: bool) -> Result<(), Failure> {
        match setback {
            Setback::Shortage(_) if rows > 1 || !self.is_batched => {
                (self.most, self.is_batched) = (rows.div_ceil(2), true)
            }
            Setback::Shortage(_) if may_use_cpu => self.member = Member::Cpu,
            Setback::Shortage(failure) | Setback::Failure(failure) => return Err(failure),
        }
        Ok(())
    }
}

impl Job<'_> {
    pub(super) fn share(&self, member: Member, rows: Range<u64>) -> Share {
        let handles = self.handles.clone();
        Share {
            member,
            rows,
            handles,
            is_batched: false,
            most: u64::MAX,
            is_done: false,
            latest: None,
            pending: None,
            totals: None,
        }
    }

    /// The shares are in the order of their rows, and the CPU's, which the host waits for, is the last.
    pub(super) fn run_shares(&self, cut: &Cut, mut shares: Vec<Share>) -> Result<(), Failure> {
        let _lag = Lag(self);
        while shares.iter().any(|share| !share.is_done) {
            let (round, mut started) = (self.memory().next_round()?, Vec::new());
            for share in shares.iter_mut().filter(|share| !share.is_done) {
                let rows = self.next_rows(cut, share)?;
                match self.place_part(cut, share.member, rows.clone(), &share.handles, !share.is_batched) {
                    Ok(part) => started.push((share, part)),
                    Err(setback) => share.shrink(rows.end - rows.start, setback, self.may_use_cpu()?)?,
                }
            }
            // No part reads what another writes, so all can take their bytes before any has to be waited for.
            started.iter().try_for_each(|(_, part)| self.fill(part))?;
            self.gpu()?.catch_up()?;
            for (share, part) in &mut started {
                self.start_batch(cut, share, part, round)?;
            }
        }
        self.gpu()?.catch_up()?;
        self.join(cut, shares)
    }

    fn start_batch(&self, cut: &Cut, share: &mut Share, part: &Part, round: u64) -> Result<(), Failure> {
        if cut.joining == Joining::Carry {
            self.collect(cut, share)?;
        }
        if let Err(setback) = self.start_part(cut, part, share.totals.as_deref()) {
            part.totals.iter().for_each(|(handle, _)| self.memory().free(*handle));
            return share.shrink(part.rows.end - part.rows.start, setback, self.may_use_cpu()?);
        }
        (share.rows.start, share.is_done) = (part.rows.end, part.rows.end == share.rows.end);
        self.collect(cut, share)?;
        share.pending = part.totals.map(|(handle, _)| handle);
        if let (Member::Gpu(gpu), Some(last)) = (share.member, share.latest.replace(round)) {
            // SAFETY: until `run_shares` catches up, it only places and fills the next part, which frees no array.
            unsafe { self.gpu()?.let_downloads_lag() };
            while self.memory().evict_oldest(gpu, last..round, true)? {}
        }
        Ok(())
    }

    /// All that are left if they fit. Otherwise two batches fit at once, with a little room for scratch arrays.
    fn next_rows(&self, cut: &Cut, share: &mut Share) -> Result<Range<u64>, Failure> {
        let Member::Gpu(index) = share.member else { return Ok(share.rows.clone()) };
        let (mut first, start) = (self.gpu()?, share.rows.start);
        let gpu = first.member(index);
        let bytes = |count: u64| self.footprint(&self.part_needs(cut, &(start..start + count)), index, gpu);
        let left = (share.rows.end - start).min(share.most);
        share.is_batched = share.is_batched || bytes(left) > gpu.budget();
        let allowed = bytes(1).saturating_add((gpu.room_beside(bytes(1)) / 16 * 7).min(MAX_BATCH_BYTES));
        let fits = |count: u64| bytes(count) <= allowed.min(u64::MAX - 1);
        if !share.is_batched || left <= 1 || fits(left) {
            return Ok(start..start + left);
        }
        let (mut fitting, mut too_many) = (1, left);
        while too_many - fitting > 1 {
            let middle = fitting.midpoint(too_many);
            *if fits(middle) { &mut fitting } else { &mut too_many } = middle;
        }
        // Batches of one size take over each other's blocks, where a short last one would need the driver for its own.
        let batches = (share.rows.end - start).div_ceil(fitting);
        Ok(start..start + (share.rows.end - start).div_ceil(batches))
    }

    /// Takes in the totals of a share's latest batch.
    fn collect(&self, cut: &Cut, share: &mut Share) -> Result<(), Failure> {
        let Some(handle) = share.pending.take() else { return Ok(()) };
        let mut memory = self.memory();
        let later = memory.with(handle, |buffer, gpu| totals::read(&cut.totals, buffer, gpu))?;
        memory.free(handle);
        share.totals =
            Some(share.totals.take().map_or(later.clone(), |earlier| totals::combine(&cut.totals, &earlier, &later)));
        Ok(())
    }

    fn join(&self, cut: &Cut, mut shares: Vec<Share>) -> Result<(), Failure> {
        if let Joining::Combine(array) = cut.joining {
            shares.iter_mut().try_for_each(|share| self.collect(cut, share))?;
            let each = shares.iter_mut().filter_map(|share| share.totals.take());
            let all = each.reduce(|earlier, later| totals::combine(&cut.totals, &earlier, &later)).unwrap_or_default();
            self.memory().with(self.handles[array], |buffer, gpu| totals::write(&cut.totals, &all, buffer, gpu))?;
        }
        let mut memory = self.memory();
        for share in shares {
            share.pending.into_iter().for_each(|handle| memory.free(handle));
            for ((own, shared), array) in share.handles.into_iter().zip(&self.handles).zip(&self.task.arrays) {
                let Some(scalar) = array.bins.filter(|_| own != *shared) else { continue };
                let Some(mut own) = memory.take(own) else { continue };
                let outcome = memory.with(*shared, |bins, gpu| totals::add_bins(scalar, &mut own, bins, gpu));
                own.free(memory.gpu());
                outcome?;
            }
        }
        Ok(())
    }
}
