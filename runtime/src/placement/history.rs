//! The times of one size of call on each side, and which side they give the next.

use crate::buffer::Side;

/// A side's first call loads its code and takes its memory, so only the second tells anything.
pub const TRIAL_CALLS: u32 = 2;
/// The host's caches and the GPU's pinned blocks take about so many calls in a row to fill.
const WARMING_CALLS: u32 = 5;

#[derive(Clone, Copy, Default)]
pub struct History {
    sides: [Record; 2],
    /// The calls of the faster side since it became so, and of the other.
    lead_calls: u32,
    retry_calls: u32,
}

#[derive(Clone, Copy)]
struct Record {
    calls: u32,
    /// The latest times, as multiples of the estimate. The least counts, since noise only adds.
    errors: [f64; WARMING_CALLS as usize],
}

/// The model's seconds for each side.
pub type Estimates = [f64; 2];

impl Default for Record {
    fn default() -> Self {
        Self { calls: 0, errors: [f64::INFINITY; WARMING_CALLS as usize] }
    }
}

impl History {
    pub fn calls(&self, side: Side) -> u32 {
        self.sides[side as usize].calls
    }

    pub fn measured(&self, side: Side, estimates: Estimates) -> f64 {
        self.sides[side as usize].errors.into_iter().fold(f64::INFINITY, f64::min) * estimates[side as usize]
    }

    /// The faster side, once both have had their trial.
    pub fn leader(&self, estimates: Estimates) -> Option<Side> {
        let is_host_faster = self.measured(Side::Host, estimates) <= self.measured(Side::Device, estimates);
        let has_tried_both = self.sides.iter().all(|record| record.calls >= TRIAL_CALLS);
        has_tried_both.then_some(if is_host_faster { Side::Host } else { Side::Device })
    }

    /// Mostly the leader. The other side may have been cold or disturbed, so it gets enough calls in a row to warm up:
    /// ever more rarely, and the later the further it is behind.
    pub fn next(&self, estimates: Estimates) -> Option<Side> {
        let leader = self.leader(estimates)?;
        let gap = self.measured(leader.other(), estimates) / self.measured(leader, estimates);
        let wait = f64::from(WARMING_CALLS) * gap * gap * 4f64.powf((self.retry_calls / WARMING_CALLS).into());
        let is_due = !self.retry_calls.is_multiple_of(WARMING_CALLS) || f64::from(self.lead_calls) > wait;
        Some(if is_due { leader.other() } else { leader })
    }

    pub fn note(&mut self, side: Side, seconds: f64, estimates: Estimates) {
        let (leader, record) = (self.leader(estimates), &mut self.sides[side as usize]);
        record.errors.rotate_right(1);
        (record.calls, record.errors[0]) = (record.calls.saturating_add(1), seconds / estimates[side as usize]);
        if leader.is_none() || leader != self.leader(estimates) {
            (self.lead_calls, self.retry_calls) = (0, 0);
        } else if leader == Some(side) {
            self.lead_calls = self.lead_calls.saturating_add(1);
        } else {
            self.retry_calls += 1;
        }
    }

    /// Gives the side no more calls.
    pub fn rule_out(&mut self, side: Side) {
        self.sides[side as usize] = Record { calls: TRIAL_CALLS, ..Record::default() };
        self.retry_calls = 0;
    }
}
