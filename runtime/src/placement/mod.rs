//! Under `auto`, chooses for each call between the GPU and the host's own threads.
//!
//! The [`cost`] model chooses first. It knows neither this machine nor the data, so calls of one size are also timed.
//! If the other side might be as fast, it gets its turn, and from then on their [`history`] decides.

mod calls;
mod cost;
mod history;

use std::collections::HashMap;
use std::sync::Mutex;

use cost::Cost;
use hetc_abi::estimate::Estimate;
use history::{Estimates, History, TRIAL_CALLS};

use crate::buffer::Side;
use crate::threads::{self, lock};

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
    histories: Mutex<HashMap<Class, History>>,
}

/// What the model says of one call, for each [`Side`].
pub struct Forecast {
    entry: usize,
    costs: [Cost; 2],
    is_guess: bool,
    has_tasks: bool,
}

type Class = (usize, [i32; 2]);

impl Placement {
    pub fn new(gpu_processors: u64) -> Self {
        Self { gpu_processors, histories: Mutex::default() }
    }

    pub fn forecast(&self, entry: usize, estimate: &Estimate, words: &[u64]) -> Forecast {
        let mut costs = [Cost::default(); 2];
        costs[Side::Host as usize] = Cost::of(estimate, words, threads::count() as u64, false);
        costs[Side::Device as usize] = Cost::of(estimate, words, self.gpu_processors, true);
        Forecast { entry, costs, is_guess: estimate.is_guess, has_tasks: !estimate.tasks.is_empty() }
    }

    pub fn choose(&self, forecast: &Forecast) -> Side {
        let (history, first) = (self.history(forecast), forecast.favourite());
        if history.calls(first) < TRIAL_CALLS || !forecast.has_tasks {
            return first;
        }
        if let Some(side) = history.next(forecast.estimates()) {
            return side;
        }
        let (second, cost) = (first.other(), |side: Side| forecast.costs[side as usize]);
        let measured = history.measured(first, forecast.estimates());
        // If the work was misjudged on one side, say the turns of a `while`, it was on the other too.
        // Where the work is known, a slow call says only that this side is slow.
        let scale = (measured - cost(first).edges).max(0.0) / cost(first).work;
        let scale = if forecast.is_guess { scale } else { scale.min(1.0) };
        let may_win = measured > cost(second).edges.max(LONG_SECONDS);
        let earned = if may_win { f64::from(history.calls(first)) / CALLS_PER_DOUBT } else { 0.0 };
        let expected = cost(second).edges + cost(second).work * scale;
        if expected < earned.clamp(DOUBT, MOST_DOUBT) * measured { second } else { first }
    }

    pub fn record(&self, forecast: &Forecast, side: Side, seconds: f64) {
        lock(&self.histories).entry(forecast.class()).or_default().note(side, seconds, forecast.estimates());
    }

    /// Whether the GPU is about to be tried, although the host runs such calls.
    pub fn is_gamble(&self, forecast: &Forecast, side: Side) -> bool {
        let history = self.history(forecast);
        let is_first = history.calls(Side::Device) == 0 && history.calls(Side::Host) > 0;
        side == Side::Device && (is_first || history.leader(forecast.estimates()) == Some(Side::Host))
    }

    /// Keeps calls of this size from a GPU that could not run one.
    pub fn rule_out_gpu(&self, forecast: &Forecast) {
        lock(&self.histories).entry(forecast.class()).or_default().rule_out(Side::Device);
    }

    fn history(&self, forecast: &Forecast) -> History {
        lock(&self.histories).get(&forecast.class()).copied().unwrap_or_default()
    }
}

impl Forecast {
    /// The sides worth timing when the arrays already live where they are used.
    pub fn contenders_when_resident(&self) -> Vec<Side> {
        let work = |side: Side| self.costs[side as usize].work;
        [Side::Host, Side::Device].into_iter().filter(|side| work(*side) <= DOUBT * work(side.other())).collect()
    }

    fn estimates(&self) -> Estimates {
        self.costs.map(Cost::seconds)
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

    fn sides_of(calls: usize, estimated: [f64; 2], edges: f64, actual: [f64; 2], is_guess: bool) -> Vec<Side> {
        sides_over_time(calls, estimated, edges, |_| actual, is_guess)
    }

    /// The sides of some calls, given each side's estimated work and its true seconds after the earlier calls.
    /// A side's first call is slow.
    fn sides_over_time(
        calls: usize,
        estimated: [f64; 2],
        edges: f64,
        actual: impl Fn(&[Side]) -> [f64; 2],
        is_guess: bool,
    ) -> Vec<Side> {
        let mut costs = [Cost::default(); 2];
        costs[Host as usize] = Cost { edges: 0.0, work: estimated[0] };
        costs[Device as usize] = Cost { edges, work: estimated[1] };
        let (placement, forecast, mut sides) =
            (Placement::new(100), Forecast { entry: 0, costs, is_guess, has_tasks: true }, Vec::new());
        for _ in 0..calls {
            let side = placement.choose(&forecast);
            let warming = if sides.contains(&side) { 0.0 } else { 100.0 };
            placement.record(&forecast, side, actual(&sides)[usize::from(side == Device)] + warming);
            sides.push(side);
        }
        sides
    }

    fn count(sides: &[Side], wanted: Side) -> usize {
        sides.iter().filter(|side| **side == wanted).count()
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
        let on_gpu = |estimated, edges, actual| count(&sides_of(300, estimated, edges, actual, false), Device);
        assert!(on_gpu([1.0, 10.0], 0.1, [1.0, 0.5]) > 200);
        assert_eq!(on_gpu([1.0, 10.0], 0.1, [1.0, 10.1]), 2);
        assert_eq!(on_gpu([1.0, 0.1], 5.0, [1.0, 5.1]), 0);
        assert_eq!(on_gpu([1.0, 50.0], 0.1, [1.0, 50.1]), 0);
    }

    #[test]
    fn a_side_that_was_disturbed_wins_again() {
        for (disturbed, host_work) in [(0..3, 2.0), (50..70, 2.0), (2..4, 4.0)] {
            let actual = |earlier: &[Side]| [if disturbed.contains(&earlier.len()) { 5.0 } else { 1.5 }, 3.5];
            let sides = sides_over_time(200, [host_work, 1.0], 2.0, actual, false);
            assert!(count(&sides[disturbed.start..disturbed.end + 6], Device) > 3, "{sides:?}");
            assert!(count(&sides[120..], Device) <= 5, "{sides:?}");
        }
    }

    #[test]
    fn a_side_that_is_fast_only_when_warm_wins() {
        for winner in [Host, Device] {
            let actual = |earlier: &[Side]| {
                let own = if earlier.ends_with(&[winner; 4]) { 1.5 } else { 5.0 };
                if winner == Host { [own, 3.5] } else { [3.5, own] }
            };
            let sides = sides_over_time(200, [2.0, 1.0], 2.0, actual, false);
            assert!(count(&sides[20..], winner) >= 170, "{sides:?}");
        }
    }

    #[test]
    fn the_slower_side_gets_ever_fewer_calls() {
        for (actual, slower) in [([6.0, 3.0], Host), ([3.0, 6.0], Device)] {
            assert_eq!(count(&sides_of(1000, [2.0, 1.0], 2.0, actual, false), slower), 2 + 3 * 5);
        }
    }

    #[test]
    fn a_gpu_that_fails_a_retry_gets_no_more() {
        let costs = [Cost { edges: 0.0, work: 1.0 }; 2];
        let (placement, forecast) =
            (Placement::new(100), Forecast { entry: 0, costs, is_guess: false, has_tasks: true });
        for side in [Host, Host, Device, Device, Device] {
            placement.record(&forecast, side, if side == Host { 1.0 } else { 1.1 });
        }
        assert!(placement.is_gamble(&forecast, placement.choose(&forecast)));
        placement.rule_out_gpu(&forecast);
        for _ in 0..100 {
            assert_eq!(placement.choose(&forecast), Host);
            placement.record(&forecast, Host, 1.0);
        }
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
