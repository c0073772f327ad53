//! Counts and times the loops that one call runs on the CPU's threads.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hetc_abi::Place;

use super::{Activity, Profile, Span, Timeline};
use crate::threads::lock;

pub struct Forks {
    count: AtomicU64,
    /// When the call began, if it is timed.
    origin: Option<Instant>,
    timeline: Mutex<Timeline>,
}

impl Forks {
    pub fn new(is_timed: bool) -> Self {
        Self { count: AtomicU64::new(0), origin: is_timed.then(Instant::now), timeline: Mutex::default() }
    }

    /// The answer is for [`Forks::end`].
    pub fn begin(&self) -> Option<f64> {
        self.count.fetch_add(1, Relaxed);
        self.now()
    }

    pub fn end(&self, worker: usize, start: Option<f64>) {
        if let Some((start, end)) = start.zip(self.now()) {
            let activity = Activity::Kernel(worker);
            lock(&self.timeline).add(Span { activity, track: "parallel loops", start, seconds: end - start, bytes: 0 });
        }
    }

    pub fn report(&self, profile: &mut Profile, workers: &[Place]) {
        profile.kernel_launches = self.count.load(Relaxed);
        let timeline = std::mem::take(&mut *lock(&self.timeline));
        profile.set_times(timeline, |number| (workers[number].file.clone(), workers[number].line));
    }

    fn now(&self) -> Option<f64> {
        self.origin.map(|origin| origin.elapsed().as_secs_f64())
    }
}
