//! The time of one call on a GPU, as a benchmark counts it.
//!
//! It runs on the GPU's clock to the end of the last queued work, and on the host's clock from there to the return.
//! Fetching the status and the scalar results after that work is left out, as downloading array results is.

use std::time::{Duration, Instant};

use hetc_abi::Failure;

use super::driver::Mark;
use super::engine::Engine;

/// A larger download is an array that the host goes on to compute with.
const SCALAR_BYTES: usize = 256;

pub struct Stopwatch {
    /// How many fetches after the last work are left out.
    excused_fetches: usize,
    state: State,
}

enum State {
    OnGpu,
    /// The end is marked, and nothing was queued since.
    OnHost {
        since: Instant,
        fetches: usize,
    },
    Stopped {
        on_host: Duration,
    },
}

impl Stopwatch {
    pub fn start(engine: &mut Engine, results: usize) -> Result<Self, Failure> {
        engine.mark(Mark::Start)?;
        Ok(Self { excused_fetches: results + 1, state: State::OnGpu })
    }

    /// Notes that more work is queued, so the end must be marked again.
    pub fn resume(&mut self) {
        if let State::OnHost { .. } = self.state {
            self.state = State::OnGpu;
        }
    }

    pub fn download(&mut self, engine: &mut Engine, parts: &mut [(u64, &mut [u8])]) -> Result<(), Failure> {
        if parts.iter().any(|(_, target)| target.len() > SCALAR_BYTES) {
            self.resume();
            return engine.download(parts);
        }
        if let State::OnGpu = self.state {
            engine.mark(Mark::End)?;
        }
        let start = Instant::now();
        engine.download(parts)?;
        match &mut self.state {
            State::OnGpu => self.state = State::OnHost { since: Instant::now(), fetches: 1 },
            State::OnHost { since, fetches } if *fetches < self.excused_fetches => {
                *since += start.elapsed();
                *fetches += 1;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn stop(&mut self, engine: &mut Engine) -> Result<(), Failure> {
        let on_host = match self.state {
            State::OnGpu => engine.mark(Mark::End).map(|()| Duration::ZERO)?,
            State::OnHost { since, .. } => since.elapsed(),
            State::Stopped { on_host } => on_host,
        };
        self.state = State::Stopped { on_host };
        Ok(())
    }

    pub fn seconds(self, engine: &mut Engine) -> Result<f64, Failure> {
        let on_host = if let State::Stopped { on_host } = self.state { on_host } else { Duration::ZERO };
        Ok(engine.driver().seconds_between_marks()? + on_host.as_secs_f64())
    }
}
