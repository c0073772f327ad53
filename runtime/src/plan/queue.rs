//! The thread that runs a plan's submitted calls, in order.
//!
//! It waits for the GPU only after a call that a caller has asked for, or when no other follows soon. It ends when it has been idle for a while.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hetc_abi::Failure;

use super::input::Operand;
use super::origin::Origin;
use super::{DeviceArray, Plan};
use crate::call::{Few, without_panic};
use crate::threads::{Apart, lock};

/// A caller that is this many calls ahead waits for half of them.
const MAX_WAITING: u64 = 4096;
/// Calls hold copies of their host arguments. After each *round* of so many bytes, a caller waits for the round before.
pub const ROUND_BYTES: u64 = 256 << 20;
/// Waking a thread costs more than a short call, so both sides look for a while before they sleep.
const SPIN: Duration = Duration::from_micros(50);
const LINGER: Duration = Duration::from_secs(1);
/// As much as a main thread has, for the compiled code's own arrays.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Queue {
    state: Apart<Mutex<State>>,
    has_work: Condvar,
    has_finished: Condvar,
    submitted: Apart<AtomicU64>,
    finished: Apart<AtomicU64>,
    /// The first position that a caller is known to wait for.
    awaited: AtomicU64,
    round_bytes: AtomicU64,
    round_start: AtomicU64,
    /// The process that has had the thread. A fork's child has its state, perhaps locked, but not the thread.
    pub origin: Origin,
}

#[derive(Default)]
struct State {
    jobs: Vec<(Job, Arc<Outcome>)>,
    has_thread: bool,
    is_asleep: bool,
    failed: Vec<Arc<Outcome>>,
}

/// Its operands borrow nothing from the caller.
pub struct Job {
    pub entry: usize,
    pub operands: Few<Operand>,
    pub results: Few<DeviceArray>,
}

#[derive(Default)]
pub struct Outcome {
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

impl Outcome {
    /// Gives the failure only if nobody has been told of it.
    pub fn report(&self) -> Option<Failure> {
        self.failure.get().filter(|_| !self.is_reported.swap(true, Relaxed)).cloned()
    }
}

impl Submitted {
    pub fn is_done(&self) -> bool {
        self.plan.0.queue.has_reached(self.position) || self.plan.0.queue.ask_for(self.position)
    }

    pub fn wait(&self) -> Result<(), Failure> {
        self.plan.check_process()?;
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

    pub fn is_idle(&self) -> bool {
        self.has_reached(self.submitted.load(SeqCst))
    }

    pub fn take_unreported(&self) -> Option<Failure> {
        let failed = std::mem::take(&mut lock(&self.state).failed);
        failed.iter().find_map(|outcome| outcome.report())
    }

    /// Waits until there is room for a call that holds so many bytes.
    pub fn make_room(&self, bytes: u64) {
        let submitted = self.submitted.load(Relaxed);
        if !self.has_reached(submitted.saturating_sub(MAX_WAITING - 1)) {
            self.wait_until(submitted - MAX_WAITING / 2);
        }
        if bytes > 0 && self.round_bytes.fetch_add(bytes, Relaxed) + bytes >= ROUND_BYTES {
            self.round_bytes.store(0, Relaxed);
            self.wait_until(self.round_start.swap(submitted, Relaxed));
        }
    }

    fn has_reached(&self, position: u64) -> bool {
        self.finished.load(SeqCst) >= position || self.origin.is_inherited()
    }

    /// Either this sees the position reached, or the thread sees the request when it reaches it.
    fn ask_for(&self, position: u64) -> bool {
        if self.awaited.load(SeqCst) > position {
            self.awaited.fetch_min(position, SeqCst);
        }
        self.has_reached(position)
    }

    fn wait_until(&self, position: u64) {
        if !self.has_reached(position) && !spin_until(|| self.ask_for(position)) {
            drop(self.has_finished.wait_while(lock(&self.state), |_| !self.ask_for(position)));
        }
    }

    /// Whether the thread, having started so many calls, should start the next before it waits for the GPU.
    fn runs_ahead(&self, position: u64, taken: u64) -> bool {
        let is_awaited = || self.awaited.load(Relaxed) <= position;
        let has_next = || position < taken || position < self.submitted.load(Acquire);
        spin_until(|| is_awaited() || has_next()) && !is_awaited() && has_next()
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
        state.has_thread = !batch.is_empty();
    }

    fn finish(&self, outcomes: &mut Vec<Arc<Outcome>>) {
        let count = outcomes.len() as u64;
        outcomes.retain(|outcome| outcome.failure.get().is_some());
        if !outcomes.is_empty() {
            let failed = &mut lock(&self.state).failed;
            failed.retain(|outcome| !outcome.is_reported.load(Relaxed));
            // Nobody can wait for a call whose handle is gone, so only the first such failure will ever be told.
            let is_settled = failed.iter().any(|outcome| Arc::strong_count(outcome) == 1);
            failed.extend(outcomes.drain(..).filter(|_| !is_settled));
        }
        if self.finished.fetch_add(count, SeqCst) + count >= self.awaited.load(SeqCst) {
            // Each sleeper asks again, under this lock.
            let state = lock(&self.state);
            self.awaited.store(u64::MAX, SeqCst);
            drop(state);
            self.has_finished.notify_all();
        }
    }
}

impl Plan {
    pub(super) fn enqueue(&self, job: Job) -> Result<Submitted, Failure> {
        let (queue, outcome) = (&self.0.queue, Arc::<Outcome>::default());
        queue.make_room(job.operands.iter().map(Operand::host_bytes).sum());
        let mut state = lock(&queue.state);
        if !state.has_thread {
            queue.origin.claim();
            queue.awaited.store(u64::MAX, SeqCst);
            let (plan, thread) = (self.clone(), std::thread::Builder::new().name("hetc-plan".into()));
            let started = thread.stack_size(STACK_BYTES).spawn(move || plan.serve());
            started.map_err(|error| Failure::Device(format!("cannot start a thread: {error}")))?;
            state.has_thread = true;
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
        let (queue, mut batch, mut begun) = (&self.0.queue, Vec::new(), Vec::new());
        let mut position = queue.finished.load(Relaxed);
        loop {
            queue.take_jobs(&mut batch);
            if batch.is_empty() {
                return;
            }
            // If the plan moves meanwhile, this costs only time.
            let has_gpu = self.on_device(|device| Ok(device.gpu.is_some())).unwrap_or(false);
            let taken = position + batch.len() as u64;
            for (mut job, outcome) in batch.drain(..) {
                if let Err(failure) = without_panic(|| self.run_job(&mut job, &outcome)) {
                    outcome.failure.get_or_init(|| failure);
                }
                drop(job);
                begun.push(outcome);
                position += 1;
                if has_gpu && queue.runs_ahead(position, taken) {
                    continue;
                }
                // Each call has read its own checks, so this is the device failing, and no call is known to have ended.
                if let Err(failure) = without_panic(|| self.finish_jobs()) {
                    begun.iter().for_each(|outcome| _ = outcome.failure.set(failure.clone()));
                }
                queue.finish(&mut begun);
                self.tidy();
            }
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
