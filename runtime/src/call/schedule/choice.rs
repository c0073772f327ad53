//! Which devices run a task. The choice follows from the program and its sizes, never from a clock, so results repeat.

use std::sync::LazyLock;

use hetc_abi::Failure;
use hetc_abi::task::Joining;

use super::Job;
use super::needs::Needs;
use super::shares::{Share, rounded};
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
        let (mut members, one_row) = (Vec::new(), self.part_needs(cut, &(0..1)));
        for member in self.members()? {
            if self.fits(&one_row, member)? {
                members.push((member, u128::from(self.gpu()?.weight(member))));
            }
        }
        let (all, mut before, mut start) = (members.iter().map(|(_, weight)| weight).sum::<u128>(), 0, 0);
        let mut shares = Vec::new();
        for (member, weight) in members {
            before += weight;
            // Loops of nearly the same length are cut at the same rows, and so find their arrays in place.
            let end = if before == all { self.rows } else { rounded((u128::from(self.rows) * before / all) as u64) };
            shares.extend((start < end).then(|| self.share(member, start..end)));
            start = end;
        }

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
