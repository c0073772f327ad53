//! The thread that runs a plan's submitted calls, in order.
//!
//! It takes all the calls that are waiting, and waits for the GPU once, after the last. It ends when it has been idle
//! for a while.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hetc_abi::Failure;

use super::input::Operand;
use super::{DeviceArray, Plan};
use crate::call::without_panic;
use crate::threads::lock;

/// A caller that is this many calls ahead waits for them, since each may hold a copy of its arguments.
const MAX_WAITING: u64 = 4096;
/// Waking a thread costs more than a short call, so both sides look for a while before they sleep.
const SPIN: Duration = Duration::from_micros(50);
const LINGER: Duration = Duration::from_secs(1);
/// As much as a main thread has, for the compiled code's own arrays.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
    has_finished: Condvar,
    submitted: AtomicU64,
    finished: AtomicU64,
}

#[derive(Default)]
struct State {
    jobs: Vec<(Job, Arc<Outcome>)>,
    /// The process that has the thread. A fork's child has the state but not the thread.
    running_in: Option<u32>,
    is_asleep: bool,
    failed: Vec<Arc<Outcome>>,
}

/// Its operands borrow nothing from the caller.
pub struct Job {
    pub entry: usize,
    pub operands: Vec<Operand>,
    pub results: Vec<DeviceArray>,
}

#[derive(Default)]
struct Outcome {
    failure: OnceLock<Failure>,
    is_reported: AtomicBool,
}

/// A call in a plan's queue, or one that has left it.
#[derive(Clone)]
pub struct Submitted {
    plan: Plan,
    /// How many calls have finished once this one has.
    position: u64,
    outcome: Arc<Outcome>,
}

impl Submitted {
    pub fn is_done(&self) -> bool {
        self.plan.0.queue.finished.load(Acquire) >= self.position
    }

    pub fn wait(&self) -> Result<(), Failure> {
        self.plan.0.queue.wait_until(self.position);
        self.outcome.is_reported.store(true, Relaxed);
        self.outcome.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Queue {
    /// Waits for the calls that were submitted so far.
    pub fn drain(&self) {
        self.wait_until(self.submitted.load(Acquire));
    }

    pub fn take_unreported(&self) -> Option<Failure> {
        let failed = std::mem::take(&mut lock(&self.state).failed);
        failed.iter().find(|outcome| !outcome.is_reported.load(Relaxed))?.failure.get().cloned()
    }

    fn wait_until(&self, position: u64) {
        let is_reached = || self.finished.load(Acquire) >= position;
        if !spin_until(is_reached) {
            drop(self.has_finished.wait_while(lock(&self.state), |_| !is_reached()));
        }
    }

    /// Leaves `batch` empty if the thread is to end.
    fn take_jobs(&self, batch: &mut Vec<(Job, Arc<Outcome>)>) {
        spin_until(|| self.submitted.load(Acquire) > self.finished.load(Relaxed));
        let mut state = lock(&self.state);
        state.is_asleep = true;
        let waited = self.has_work.wait_timeout_while(state, LINGER, |state| state.jobs.is_empty());
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_asleep = false;
        std::mem::swap(&mut state.jobs, batch);
        if batch.is_empty() {
            state.running_in = None;
        }
    }

    fn finish(&self, outcomes: Vec<Arc<Outcome>>) {
        let (mut state, count) = (lock(&self.state), outcomes.len() as u64);
        state.failed.retain(|outcome| !outcome.is_reported.load(Relaxed));
        // Nobody can wait for a call whose handle is gone, so only the first such failure will ever be told.
        let is_settled = state.failed.iter().any(|outcome| Arc::strong_count(outcome) == 1);
        state.failed.extend(outcomes.into_iter().filter(|outcome| !is_settled && outcome.failure.get().is_some()));
        self.finished.fetch_add(count, Release);
        drop(state);
        self.has_finished.notify_all();
    }
}

impl Plan {
    pub(super) fn enqueue(&self, job: Job) -> Result<Submitted, Failure> {
        let (queue, outcome) = (&self.0.queue, Arc::<Outcome>::default());
        queue.wait_until(queue.submitted.load(Relaxed).saturating_sub(MAX_WAITING));
        let mut state = lock(&queue.state);
        let may_lack_thread = state.is_asleep || state.running_in.is_none();
        if may_lack_thread && state.running_in != Some(std::process::id()) {
            let (plan, thread) = (self.clone(), std::thread::Builder::new().name("hetc-plan".into()));
            let started = thread.stack_size(STACK_BYTES).spawn(move || plan.serve());
            started.map_err(|error| Failure::Device(format!("cannot start a thread: {error}")))?;
            state.running_in = Some(std::process::id());
        }
        state.jobs.push((job, outcome.clone()));
        let position = queue.submitted.fetch_add(1, Release) + 1;
        let was_asleep = std::mem::take(&mut state.is_asleep);
        drop(state);
        if was_asleep {
            queue.has_work.notify_one();
        }
        Ok(Submitted { plan: self.clone(), position, outcome })
    }

    fn serve(&self) {
        let mut batch = Vec::new();
        loop {
            self.0.queue.take_jobs(&mut batch);
            if batch.is_empty() {
                return;
            }
            let run = |(job, outcome): (Job, Arc<Outcome>)| {
                if let Err(failure) = without_panic(|| self.run_job(job)) {
                    outcome.failure.get_or_init(|| failure);
                }
                outcome
            };
            let outcomes: Vec<_> = batch.drain(..).map(run).collect();
            // Each call has read its own checks, so this is the device failing, and no call is known to have ended.
            if let Err(failure) = without_panic(|| self.finish_jobs()) {
                outcomes.iter().for_each(|outcome| _ = outcome.failure.set(failure.clone()));
            }
            self.0.queue.finish(outcomes);
        }
    }
}

fn spin_until(is_met: impl Fn() -> bool) -> bool {
    if is_met() {
        return true;
    }
    let start = Instant::now();
    while start.elapsed() < SPIN && !is_met() {
        std::thread::yield_now();
    }
    is_met()
}
