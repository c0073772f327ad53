//! Compiles several modules on as many threads as there are cores.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::{io, panic, thread};

use super::Result;
use super::machine::Job;

/// LLVM recurses along chains of instructions. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;
/// Each takes its stack's address space, and more would seldom find work.
const MAX_THREADS: usize = 16;

/// Each job's output, in their order. The longest start first, so that none is left to run alone at the end.
pub fn compile_together(jobs: &[Job]) -> Result<Vec<Vec<u8>>> {
    let mut waiting: Vec<_> = jobs.iter().enumerate().collect();
    waiting.sort_by_key(|(_, job)| Reverse(job.ir.len()));
    let waiting = Mutex::new(waiting.into_iter());
    let next = || waiting.lock().expect("nothing panics with the lock").next();
    let work = || std::iter::from_fn(next).map(|(at, job)| (at, job.compile())).collect::<Vec<_>>();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut outputs = thread::scope(|scope| {
        let start = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let threads: Vec<_> = (0..cores.min(MAX_THREADS).min(jobs.len())).map(start).collect::<io::Result<_>>()?;
        let finished = threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        Ok(finished.flatten().collect::<Vec<_>>())
    })
    .map_err(|error: io::Error| format!("cannot start a thread: {error}"))?;
    outputs.sort_by_key(|(at, _)| *at);
    outputs.into_iter().map(|(_, output)| output).collect()
}
