//! The CPU's persistent threads.
//!
//! A job's chunks are dealt into one lane for each thread. A thread runs its own lane first, so that a repeated loop
//! finds its data in that core's cache, and then helps with the others. The caller takes part and never waits for a
//! thread to wake: it waits only for those that are inside the job.

use std::num::NonZero;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use hetc_abi::Failure;

const MAX_THREADS: usize = 1024;
/// Workers keep constant-size arrays on their stacks. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 64 << 20;
/// Long enough to bridge the sequential code between two parallel loops.
const SPIN: Duration = Duration::from_micros(500);

static COUNT: LazyLock<Result<usize, Failure>> = LazyLock::new(|| match std::env::var_os("HETC_THREADS") {
    Some(text) if !text.is_empty() => {
        let count = text.to_str().and_then(|text| text.parse().ok()).filter(|count| (1..=MAX_THREADS).contains(count));
        count.ok_or_else(|| Failure::BadInput(format!("HETC_THREADS is {text:?}: expected 1 to {MAX_THREADS}")))
    }
    _ => Ok(thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)),
});

/// Whether some caller has the threads.
static TAKEN: AtomicBool = AtomicBool::new(false);
static JOB: AtomicPtr<Job> = AtomicPtr::new(ptr::null_mut());
static JOBS_POSTED: Watched = Watched::new();
/// The threads that may be looking at [`JOB`].
static INSIDE: Watched = Watched::new();

/// The threads that run a loop, the caller's included.
pub fn count() -> usize {
    COUNT.as_ref().map_or(1, |&count| count)
}

pub fn check_count() -> Result<(), Failure> {
    COUNT.clone().map(drop)
}

/// Runs `chunk` on each of `0..chunks`, in no order. A thread stops once it gets `false`. `chunk` must not panic.
pub fn run(chunks: u64, chunk: &(dyn Fn(u64) -> bool + Sync)) {
    // While another caller has the threads, this one works alone, and asks again after each chunk.
    for first in 0..chunks {
        if chunks - first > 1 && take() {
            let job = Job::new(first, chunks, chunk);
            return share(&job, || job.work(0));
        }
        if !chunk(first) {
            return;
        }
    }
}

/// Runs `lead` here while the other threads, if they are free, run `help` once each. `help` must not panic.
pub fn run_with_help<T>(help: &(dyn Fn() + Sync), lead: impl FnOnce() -> T) -> T {
    let once = |_| {
        help();
        false
    };
    if take() { share(&Job::new(0, count() as u64, &once), lead) } else { lead() }
}

/// Calls `work` with the index and the bytes of each piece, in parallel.
pub fn for_each_piece(bytes: &mut [u8], piece: usize, work: impl Fn(u64, &mut [u8]) + Sync) {
    let pieces: Vec<_> = bytes.chunks_mut(piece).map(Mutex::new).collect();
    run(pieces.len() as u64, &|index| {
        work(index, &mut lock(&pieces[index as usize]));
        true
    });
}

/// Has cache lines to itself, so that writing it does not slow the threads that use its neighbours.
#[derive(Default)]
#[repr(align(128))]
pub struct Apart<T>(pub T);

impl<T> Deref for Apart<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Ignores poison, since no lock here guards a state that a panic could leave unsafe.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Job<'a> {
    lanes: Vec<Lane>,
    chunk: &'a (dyn Fn(u64) -> bool + Sync),
}

#[repr(align(128))]
struct Lane {
    next: AtomicU64,
    end: u64,
}

impl<'a> Job<'a> {
    fn new(first: u64, end: u64, chunk: &'a (dyn Fn(u64) -> bool + Sync)) -> Self {
        let (chunks, lanes) = (end - first, (count() as u64).min(end - first));
        let start = |lane: u64| first + chunks / lanes * lane + lane.min(chunks % lanes);
        Self { lanes: (0..lanes).map(|lane| Lane { next: start(lane).into(), end: start(lane + 1) }).collect(), chunk }
    }

    fn work(&self, thread: usize) {
        let (others, own) = self.lanes.split_at(thread % self.lanes.len());
        for lane in own.iter().chain(others) {
            while lane.next.load(Relaxed) < lane.end {
                let index = lane.next.fetch_add(1, Relaxed);
                if index < lane.end && !(self.chunk)(index) {
                    return;
                }
            }
        }
    }
}

fn take() -> bool {
    count() > 1 && !TAKEN.load(Relaxed) && !TAKEN.swap(true, SeqCst)
}

/// Offers the job to the threads, which the caller has taken, while it does its own part. Then it gives them back.
fn share<T>(job: &Job, own_part: impl FnOnce() -> T) -> T {
    struct Withdrawal;
    impl Drop for Withdrawal {
        fn drop(&mut self) {
            JOB.store(ptr::null_mut(), SeqCst);
            INSIDE.wait_until(|threads| threads == 0);
            TAKEN.store(false, SeqCst);
        }
    }
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        for index in 1..count() {
            // The others take over the lane of a thread that the system refuses.
            let _ = thread::Builder::new().name("hetc".into()).stack_size(STACK_BYTES).spawn(move || serve(index));
        }
    });
    JOB.store(ptr::from_ref(job).cast_mut().cast(), SeqCst);
    JOBS_POSTED.value.fetch_add(1, SeqCst);
    JOBS_POSTED.notify();
    let _withdrawal = Withdrawal;
    own_part()
}

fn serve(index: usize) {
    let mut seen = 0;
    loop {
        seen = JOBS_POSTED.wait_until(|posted| posted != seen);
        INSIDE.value.fetch_add(1, SeqCst);
        // SAFETY: `share` withdraws the job and then waits for `INSIDE`, so a job that is seen here is still alive.
        if let Some(job) = unsafe { JOB.load(SeqCst).as_ref() } {
            job.work(index);
        }
        if INSIDE.value.fetch_sub(1, SeqCst) == 1 {
            INSIDE.notify();
        }
    }
}

/// A number that threads wait on, first spinning and then asleep.
#[repr(align(128))]
struct Watched {
    value: AtomicU64,
    sleepers: AtomicU64,
    gate: Mutex<()>,
    changed: Condvar,
}

impl Watched {
    const fn new() -> Self {
        Self { value: AtomicU64::new(0), sleepers: AtomicU64::new(0), gate: Mutex::new(()), changed: Condvar::new() }
    }

    fn wait_until(&self, wanted: impl Fn(u64) -> bool) -> u64 {
        let look = || Some(self.value.load(SeqCst)).filter(|&value| wanted(value));
        let mut since = None;
        loop {
            for _ in 0..1024 {
                if let Some(value) = look() {
                    return value;
                }
                std::hint::spin_loop();
            }
            if since.get_or_insert_with(Instant::now).elapsed() < SPIN {
                // The thread that is waited for may need this core.
                thread::yield_now();
            } else {
                self.sleepers.fetch_add(1, SeqCst);
                drop(self.changed.wait_while(lock(&self.gate), |_| look().is_none()));
                self.sleepers.fetch_sub(1, SeqCst);
            }
        }
    }

    fn notify(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            // A sleeper that has looked holds the gate until it really sleeps.
            drop(lock(&self.gate));
            self.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_runs_once_while_callers_compete() {
        let call_many_times = || {
            for chunks in (0..400).map(|round| round % 37) {
                let runs: Vec<_> = (0..chunks).map(|_| AtomicU64::new(0)).collect();
                run(chunks, &|index| runs[index as usize].fetch_add(1, Relaxed) < u64::MAX);
                assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(call_many_times))));
    }

    #[test]
    fn a_caller_outwaits_slow_chunks_and_sleeping_threads() {
        for _ in 0..3 {
            let mut bytes = [0; 4];
            for_each_piece(&mut bytes, 1, |index, piece| {
                thread::sleep(SPIN * 4 * index as u32);
                piece[0] = index as u8 + 1;
            });
            assert_eq!(bytes, [1, 2, 3, 4]);
            thread::sleep(SPIN * 4);
        }
    }

    #[test]
    fn a_failure_ends_the_loop() {
        let runs = AtomicU64::new(0);
        run(u64::MAX, &|_| runs.fetch_add(1, Relaxed) < 100);
        assert!(runs.into_inner() <= 100 + count() as u64);
    }
}
