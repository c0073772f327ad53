//! Which devices run a task. The choice follows from the program and its sizes, never from a clock, so results repeat.

use std::ops::Range;
use std::sync::LazyLock;

use hetc_abi::Failure;
use hetc_abi::task::Joining;

use super::Job;
use super::needs::Needs;
use super::shares::Share;
use crate::buffer::Buffer;
use crate::gpu::Member;

/// The fewest iterations that are worth splitting. `HETC_SPLIT_WORK` sets it, for tests. Unstable.
static LEAST_SPLIT_WORK: LazyLock<u64> =
    LazyLock::new(|| std::env::var("HETC_SPLIT_WORK").ok().and_then(|text| text.parse().ok()).unwrap_or(1 << 16));
/// A device gets bins of its own only if there are fewer of their bytes than so many for each iteration.
const BIN_BYTES_PER_ITERATION: u64 = 4;

impl Job<'_> {
    /// A share for each device, if the task is large, and no two would write the same bytes.
    pub(super) fn split(&self) -> Result<Option<Vec<Share>>, Failure> {
        let can_split = self.work >= *LEAST_SPLIT_WORK && !self.task.may_outrun_failure && !self.gpu()?.is_alone();
        let Some(cut) = self.task.cut.as_ref().filter(|cut| can_split && cut.joining != Joining::Carry) else {
            return Ok(None);
        };
        let (mut members, mut weights, one_row) = (Vec::new(), Vec::new(), self.part_needs(cut, &(0..1)));
        for member in self.members()? {
            if self.fits(&one_row, member)? {
                members.push(member);
                weights.push(self.gpu()?.weight(member));
            }
        }
        let dealt = members.into_iter().zip(deal(self.rows, &weights)).filter(|(_, rows)| !rows.is_empty());
        let mut shares: Vec<_> = dealt.map(|(member, rows)| self.share(member, rows)).collect();

        let needs: Vec<_> = shares.iter().map(|share| self.part_needs(cut, &share.rows).blocks).collect();
        let mut contested = Vec::new();
        for (at, own) in needs.iter().enumerate() {
            let meeting = own.iter().filter(|need| needs[..at].iter().flatten().any(|other| need.writes_over(other)));
            contested.extend(meeting.map(|need| (at, need.array)));
        }
        let are_few_bins = |(_, array): &(usize, usize)| {
            self.task.arrays[*array].bins.is_some() && self.lengths[*array] / BIN_BYTES_PER_ITERATION <= self.work
        };
        if shares.len() < 2 || !contested.iter().all(are_few_bins) {
            return Ok(None);
        }
        for (at, array) in contested {
            shares[at].handles[array] = self.memory().insert(Buffer::zeros(self.lengths[array]));
        }
        Ok(Some(shares))
    }

    /// Of the devices with room for the task, the one that wrote most of its arrays, and else the least busy.
    pub(super) fn choose(&self) -> Result<Member, Failure> {
        let (needs, mut offers) = (self.whole_needs(), Vec::new());
        for (place, member) in self.members()?.into_iter().enumerate() {
            let mut made_here = 0u64;
            for (handle, length) in self.handles.iter().zip(&self.lengths) {
                let is_its_own = self.memory().with(*handle, |buffer, _| Ok(buffer.writer == Some(member)))?;
                made_here = made_here.saturating_add(if is_its_own { *length } else { 0 });
            }
            let load = self.memory().loads.get(place).map_or(self.work, |load| load.saturating_add(self.work));
            let (fits, weight) = (self.fits(&needs, member)?, self.gpu()?.weight(member));
            let rank = (!fits, u64::MAX - made_here, (u128::from(load) << 32) / u128::from(weight.max(1)));
            offers.push((rank, place, member, load));
        }
        let best = offers.into_iter().min_by_key(|(rank, ..)| *rank);
        let Some((_, place, member, load)) = best else { return Ok(Member::Gpu(0)) };
        let loads = &mut self.memory().loads;
        loads.resize(loads.len().max(place + 1), 0);
        loads[place] = load;
        Ok(member)
    }

    pub(super) fn fits(&self, needs: &Needs, member: Member) -> Result<bool, Failure> {
        let Member::Gpu(index) = member else { return Ok(true) };
        let mut first = self.gpu()?;
        let gpu = first.member(index);
        Ok(self.footprint(needs, index, gpu) <= gpu.budget())
    }

    pub(super) fn may_use_cpu(&self) -> Result<bool, Failure> {
        Ok(self.members()?.contains(&Member::Cpu))
    }

    fn members(&self) -> Result<Vec<Member>, Failure> {
        let mut members = self.gpu()?.members();
        members.retain(|member| *member != Member::Cpu || !self.task.needs_gpu);
        Ok(members)
    }
}

/// Consecutive runs of rows, about in proportion to the weights. Some may be empty.
fn deal(rows: u64, weights: &[u64]) -> Vec<Range<u64>> {
    let (all, mut before, mut start) = (weights.iter().sum::<u64>(), 0, 0);
    let next = |weight: &u64| {
        before += weight;
        // Loops of nearly the same length are cut at the same rows, and so find their arrays in place.
        let near = || rounded((u128::from(rows) * u128::from(before) / u128::from(all)) as u64);
        let end = if before == all { rows } else { near().min(rows) };
        std::mem::replace(&mut start, end)..end
    };
    weights.iter().map(next).collect()
}

/// To its six leading bits.
fn rounded(rows: u64) -> u64 {
    let grain = 1 << rows.max(1).ilog2().saturating_sub(5);
    (rows + grain / 2) / grain * grain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_have_each_row_once_however_unequal_the_devices() {
        for weights in [&[2, 2][..], &[2, 2, 2], &[528, 2], &[528, 528, 16], &[2, 528, 528], &[528, 528, 528, 528, 1]] {
            for rows in (0..5000).chain([67_000, 1 << 40, i64::MAX as u64]) {
                let shares = deal(rows, weights);
                let end = shares.iter().try_fold(0, |end, it| (it.start == end && it.end >= end).then_some(it.end));
                assert_eq!(end, Some(rows), "{weights:?} {shares:?}");
            }
        }
    }
}
