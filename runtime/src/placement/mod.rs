//! Under `auto`, chooses for each call between the GPU and the host's own threads.
//!
//! The [`cost`] model chooses first. It knows neither this machine nor the data, so calls of one size are also timed.
//! If the other side might be as fast, it gets its turn, and from then on the measured times decide.

mod calls;
mod cost;

use std::collections::HashMap;
use std::sync::Mutex;

use cost::Cost;
use hetc_abi::estimate::Estimate;

use crate::buffer::Side;
use crate::threads::{self, lock};

/// A side's first call loads its code and takes its memory, so only the second tells.
const TRIAL_CALLS: u32 = 2;
/// A side that is predicted to be this many times slower is not tried.
const DOUBT: f64 = 3.0;
/// The model can be far out, so after many long calls the doubt grows, by one for so many of them, up to a limit.
const CALLS_PER_DOUBT: f64 = 8.0;
const MOST_DOUBT: f64 = 30.0;
const LONG_SECONDS: f64 = 5e-4;
/// Calls are of one size if their estimates agree to a quarter of an octave.
const CLASSES_PER_OCTAVE: f64 = 4.0;

pub struct Placement {
    gpu_processors: u64,
    records: Mutex<HashMap<Class, [Record; 2]>>,
}

/// What the model says of one call, for each [`Side`].
pub struct Forecast {
    entry: usize,
    costs: [Cost; 2],
    is_guess: bool,
    has_tasks: bool,
}

type Class = (usize, [i32; 2]);

#[derive(Clone, Copy, Default)]
struct Record {
    calls: u32,
    /// The last two times, as multiples of the estimate. The lesser counts, since noise only adds.
    errors: [f64; 2],
}

impl Placement {
    pub fn new(gpu_processors: u64) -> Self {
        Self { gpu_processors, records: Mutex::default() }
    }

    pub fn forecast(&self, entry: usize, estimate: &Estimate, words: &[u64]) -> Forecast {
        let mut costs = [Cost::default(); 2];
        costs[Side::Host as usize] = Cost::of(estimate, words, threads::count() as u64, false);
        costs[Side::Device as usize] = Cost::of(estimate, words, self.gpu_processors, true);
        Forecast { entry, costs, is_guess: estimate.is_guess, has_tasks: !estimate.tasks.is_empty() }
    }

    pub fn choose(&self, forecast: &Forecast) -> Side {
        let records = lock(&self.records).get(&forecast.class()).copied().unwrap_or_default();
        let (first, cost) = (forecast.favourite(), |side: Side| forecast.costs[side as usize]);
        let (second, record) = (first.other(), |side: Side| records[side as usize]);
        if record(first).calls < TRIAL_CALLS || !forecast.has_tasks {
            return first;
        }
        let measured = |side: Side| record(side).errors[0].min(record(side).errors[1]) * cost(side).seconds();
        // If the work was misjudged on one side, say the turns of a `while`, it was on the other too.
        // Where the work is known, a slow call says only that this side is slow.
        let scale = (measured(first) - cost(first).edges).max(0.0) / cost(first).work;
        let scale = if forecast.is_guess { scale } else { scale.min(1.0) };
        let may_win = measured(first) > cost(second).edges.max(LONG_SECONDS);
        let earned = if may_win { f64::from(record(first).calls) / CALLS_PER_DOUBT } else { 0.0 };
        let expected = cost(second).edges + cost(second).work * scale;
        // A side that should win may have been still warming up, or disturbed. It gets more calls, ever more rarely.
        let is_owed = expected < measured(first)
            && measured(second).is_finite()
            && record(second).calls <= TRIAL_CALLS + record(first).calls.ilog2();
        let is_better = match record(second).calls < TRIAL_CALLS {
            true => expected < earned.clamp(DOUBT, MOST_DOUBT) * measured(first),
            false => is_owed || measured(second) < measured(first),
        };
        if is_better { second } else { first }
    }

    pub fn record(&self, forecast: &Forecast, side: Side, seconds: f64) {
        let mut records = lock(&self.records);
        let record = &mut records.entry(forecast.class()).or_default()[side as usize];
        let error = seconds / forecast.costs[side as usize].seconds();
        *record = Record { calls: record.calls.saturating_add(1), errors: [record.errors[1], error] };
    }

    /// Whether the GPU is about to get its first call of this size, although the host has run such calls.
    pub fn is_gamble(&self, forecast: &Forecast, side: Side) -> bool {
        let calls = |side: Side| lock(&self.records).get(&forecast.class()).map_or(0, |it| it[side as usize].calls);
        side == Side::Device && calls(Side::Device) == 0 && calls(Side::Host) > 0
    }

    /// Keeps calls of this size from a GPU that could not run one.
    pub fn rule_out_gpu(&self, forecast: &Forecast) {
        (0..TRIAL_CALLS).for_each(|_| self.record(forecast, Side::Device, f64::INFINITY));
    }
}

impl Forecast {
    /// The sides worth timing when the arrays already live where they are used.
    pub fn contenders_when_resident(&self) -> Vec<Side> {
        let work = |side: Side| self.costs[side as usize].work;
        [Side::Host, Side::Device].into_iter().filter(|side| work(*side) <= DOUBT * work(side.other())).collect()
    }

    fn favourite(&self) -> Side {
        let seconds = |side: Side| self.costs[side as usize].seconds();
        if seconds(Side::Host) <= seconds(Side::Device) { Side::Host } else { Side::Device }
    }

    fn class(&self) -> Class {
        (self.entry, self.costs.map(|cost| (cost.seconds().log2() * CLASSES_PER_OCTAVE) as i32))
    }
}

#[cfg(test)]
mod tests {
    use Side::{Device, Host};

    use super::*;

    fn sides(estimated: [f64; 2], edges: f64, actual: [f64; 2], is_guess: bool) -> Vec<Side> {
        sides_of(6, estimated, edges, actual, is_guess)
    }

    /// The sides of some calls, given each side's estimated work and its true seconds. A side's first call is slow.
    fn sides_of(calls: usize, estimated: [f64; 2], edges: f64, actual: [f64; 2], is_guess: bool) -> Vec<Side> {
        let mut costs = [Cost::default(); 2];
        costs[Host as usize] = Cost { edges: 0.0, work: estimated[0] };
        costs[Device as usize] = Cost { edges, work: estimated[1] };
        let (placement, forecast, mut sides) =
            (Placement::new(100), Forecast { entry: 0, costs, is_guess, has_tasks: true }, Vec::new());
        for _ in 0..calls {
            let side = placement.choose(&forecast);
            let warming = if sides.contains(&side) { 0.0 } else { 100.0 };
            placement.record(&forecast, side, actual[usize::from(side == Device)] + warming);
            sides.push(side);
        }
        sides
    }

    #[test]
    fn a_clear_favourite_keeps_every_call() {
        assert_eq!(sides([1.0, 0.1], 5.0, [1.0, 5.1], false), [Host; 6]);
        assert_eq!(sides([50.0, 1.0], 1.0, [50.0, 2.0], false), [Device; 6]);
    }

    #[test]
    fn a_close_call_goes_to_the_side_that_measures_faster() {
        assert_eq!(sides([2.0, 1.0], 2.0, [2.0, 1.5], false), [Host, Host, Device, Device, Device, Device]);
        assert_eq!(sides([2.0, 1.0], 2.0, [2.0, 3.0], false), [Host, Host, Device, Device, Host, Host]);
    }

    #[test]
    fn more_work_than_estimated_can_repay_the_transfers() {
        assert_eq!(sides([1.0, 0.1], 5.0, [30.0, 8.0], true), [Host, Host, Device, Device, Device, Device]);
    }

    #[test]
    fn many_calls_earn_a_trial_of_a_side_that_may_be_misjudged() {
        let on_gpu = |estimated, edges, actual| {
            sides_of(300, estimated, edges, actual, false).into_iter().filter(|side| *side == Device).count()
        };
        assert!(on_gpu([1.0, 10.0], 0.1, [1.0, 0.5]) > 200);
        assert_eq!(on_gpu([1.0, 10.0], 0.1, [1.0, 10.1]), 2);
        assert_eq!(on_gpu([1.0, 0.1], 5.0, [1.0, 5.1]), 0);
        assert_eq!(on_gpu([1.0, 50.0], 0.1, [1.0, 50.1]), 0);
    }

    #[test]
    fn a_side_that_should_win_gets_more_calls() {
        let sides = sides_of(1000, [1.0, 0.1], 4.0, [8.0, 9.0], false);
        assert_eq!(sides[..7], [Host, Host, Device, Device, Device, Device, Host]);
        assert_eq!(sides.iter().filter(|side| **side == Device).count(), 12);
    }

    #[test]
    fn a_slow_gpu_call_does_not_send_heavy_work_to_the_host() {
        assert_eq!(sides([50.0, 1.0], 1.0, [5000.0, 101.0], true), [Device; 6]);
    }

    #[test]
    fn a_gpu_far_slower_than_the_model_loses_known_work() {
        assert_eq!(sides([50.0, 1.0], 1.0, [50.0, 101.0], false), [Device, Device, Host, Host, Host, Host]);
    }
}
